"""The fraction of streamed calls that are routed before their audio ends, their latency and their error rate.

    EIGENVOX_CORPUS=DIR python -m benchmarks.accuracy.stream_routing [BUNDLE] [--tune]

Each call of `language-eval-phone` is tested on several default routers, each with its language and two random others.
`--tune` compares rules on `language-calibration` with a simulated telephone channel instead.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import tee

import numpy as np

from benchmarks.support.cli import print_table, report_checks
from benchmarks.support.streams import InterimResult, StreamBenchmark, iter_interim_results
from eigenvox.engine.early_stopping import LanguageStoppingRule
from eigenvox.engine.language.routing import Router
from eigenvox.engine.language.system import LanguageSystem
from eigenvox.engine.loading import DEFAULT_LANGUAGE_STARTER

ROUTERS_PER_CALL = 5


@dataclass(frozen=True)
class RoutingOutcome:
    is_misrouted: bool
    speech_seconds: float
    audio_seconds: float


def main() -> None:
    benchmark = StreamBenchmark.from_command_line(__doc__, DEFAULT_LANGUAGE_STARTER)
    system = LanguageSystem.load(benchmark.bundle)
    recordings, rng = benchmark.recordings, np.random.default_rng(0)
    codes = sorted({recording.language for recording in recordings})
    default = LanguageStoppingRule()
    rules = {"Default": default}
    if benchmark.is_tuning:
        rules |= {
            f"Initial limit {limit}": replace(default, initial_max_error_probability=limit)
            for limit in (0.01, 0.02, 0.08)
        }
        rules |= {f"Other at most {limit}": replace(default, max_other_probability=limit) for limit in (0.2, 0.5)}

    outcomes: dict[str, list[RoutingOutcome | None]] = {title: [] for title in rules}
    for recording, samples in zip(recordings, benchmark.iter_calls(), strict=True):
        streams = iter(tee(iter_interim_results(system.extractor, samples), ROUTERS_PER_CALL * len(rules)))
        for _ in range(ROUTERS_PER_CALL):
            other_codes = rng.choice([code for code in codes if code != recording.language], 2, replace=False).tolist()
            router = Router(routes={code: code for code in sorted([recording.language, *other_codes])})
            for title, rule in rules.items():
                outcomes[title].append(route_call(system, router, rule, next(streams), recording.language))

    rows = {title: compute_metrics(routed) for title, routed in outcomes.items()}
    print(f"{benchmark.dataset_name}: {len(recordings)} calls, {ROUTERS_PER_CALL} routers each\n")
    titles = [benchmark.title, "Routed %", "Of those, misrouted %", "Median speech s", "Audio s"]
    print_table([titles, *([title, *(f"{value:.1f}" for value in row)] for title, row in rows.items())])
    routed_percent, misrouted_percent, seconds, _ = rows["Default"]
    report_checks(
        {
            "80% are routed": routed_percent >= 80,
            "at most 4% are misrouted": misrouted_percent <= 4,
            "within 4 s of speech": seconds <= 4,
        }
    )


def route_call(
    system: LanguageSystem,
    router: Router,
    rule: LanguageStoppingRule,
    interim_results: Iterable[InterimResult],
    true_language: str,
) -> RoutingOutcome | None:
    for interim in interim_results:
        decision = system.identify(interim.voiceprint, router)
        if rule.should_stop(decision, interim.voiceprint.seconds):
            return (
                None
                if decision.reason
                else RoutingOutcome(decision.route != true_language, interim.voiceprint.seconds, interim.audio_seconds)
            )
    return None


def compute_metrics(outcomes: list[RoutingOutcome | None]) -> tuple[float, float, float, float]:
    routed = [outcome for outcome in outcomes if outcome]
    return (
        100 * len(routed) / len(outcomes),
        100 * sum(outcome.is_misrouted for outcome in routed) / len(routed),
        float(np.median([outcome.speech_seconds for outcome in routed])),
        float(np.median([outcome.audio_seconds for outcome in routed])),
    )


if __name__ == "__main__":
    main()
