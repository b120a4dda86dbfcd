"""Routes 8 kHz calls as the service does by default, without a server."""

from collections.abc import Sequence
from typing import NamedTuple

from benchmarks.support.streams import iter_interim_results
from eigenvox.engine.arrays import Floats
from eigenvox.engine.audio.resampling import TELEPHONE_SAMPLE_RATE
from eigenvox.engine.early_stopping import LanguageStoppingRule, may_be_prompt
from eigenvox.engine.language.routing import Router
from eigenvox.engine.language.system import LanguageSystem

OUTCOME_TITLES = ("Correct %", "Fallback %", "Misrouted %")


class OutcomePercentages(NamedTuple):
    correct: float
    fallback: float
    misrouted: float


def route_upload(system: LanguageSystem, router: Router, samples: Floats) -> str | None:
    return system.identify(system.extractor.extract([samples], TELEPHONE_SAMPLE_RATE), router).route


def route_stream(system: LanguageSystem, router: Router, samples: Floats) -> str | None:
    """Return the route at which a stream of `samples` stops early, or else the route at its end."""
    for interim in iter_interim_results(system.extractor, samples):
        decision, seconds = system.identify(interim.voiceprint, router), interim.voiceprint.seconds
        if LanguageStoppingRule().should_stop(decision, seconds) and not may_be_prompt(decision, router, seconds):
            return decision.route
    return route_upload(system, router, samples)


def compute_outcome_percentages(routes: Sequence[str | None], expected_route: str) -> OutcomePercentages:
    """A route of None is the fallback."""
    counts = routes.count(expected_route), routes.count(None)
    return OutcomePercentages(*(100 * count / len(routes) for count in (*counts, len(routes) - sum(counts))))
