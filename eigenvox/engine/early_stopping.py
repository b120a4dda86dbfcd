"""The schedule of a stream's interim results, and the rules for stopping early.

If successive interim LLRs formed one exact likelihood ratio process, Ville's inequality would bound an impostor's
probability of ever reaching a threshold t by exp(-t), for any number of interim results. Each LLR is calibrated only
for its own duration, so an interim result must exceed the threshold by a fixed offset before it is accepted.
"""

from dataclasses import dataclass, replace
from math import ceil, exp
from typing import Protocol

import numpy as np

from eigenvox.engine.arrays import Floats
from eigenvox.engine.language.routing import Router
from eigenvox.engine.quality import MIN_SPEECH_SECONDS
from eigenvox.engine.speaker.decision import Costs

UPDATE_INTERVAL_SECONDS = 1.0  # the minimum amount of speech between interim results
MAX_UPDATE_INTERVAL_SECONDS = 3.0
UPDATE_TOLERANCE_SECONDS = 0.25
MAX_SCORE_INTERVAL_SECONDS = 10  # of speech, for a task that cannot stop early
VAD_REVISION_SECONDS = 0.5  # the VAD rarely revises its decisions on older speech
MIN_CALLER_SECONDS = 2.0  # of speech after a prompt, which is enough to show a change of language
MIN_AUDIBLE_SECONDS = 6.0  # of speech at a normal level, before a stream may stop with a negative result
MIN_AUDIBLE_LEVEL_DB = -32  # of the loudest frames, relative to full scale; those of telephone speech are near -18
LEVEL_FRAMES_PER_SECOND = 10


class UpdateScheduler:
    """Schedules interim results. Speech grows no faster than audio, so `is_due` need not be called for every frame."""

    def __init__(self) -> None:
        self.audio_seconds_needed = MIN_SPEECH_SECONDS  # seconds of further audio before `is_due` can return True
        self._next_update_seconds = MIN_SPEECH_SECONDS

    def is_due(self, speech_seconds: float, interval_ratio: float) -> bool:
        """Return whether an interim result is due at `speech_seconds`, and if so schedule the next.

        `interval_ratio` is the interval between results as a fraction of `speech_seconds`, before clipping.
        """
        interval = min(max(interval_ratio * speech_seconds, UPDATE_INTERVAL_SECONDS), MAX_UPDATE_INTERVAL_SECONDS)
        is_due = speech_seconds >= self._next_update_seconds
        if is_due:
            self._next_update_seconds = speech_seconds + interval - UPDATE_TOLERANCE_SECONDS
        self.audio_seconds_needed = min(self._next_update_seconds - speech_seconds + UPDATE_TOLERANCE_SECONDS, interval)
        return is_due


class ScoreScheduler:
    """Schedules the scores of a task that cannot stop early, in seconds of speech.

    A score that ends inside a network's window extracts speech that a later score must extract again. So after its
    first second, a task is scored where a window ends, and also in the middle of its first window if it is undecided.

    A recording's last window absorbs a remainder of under half a window, and is then extracted again. That would add
    much to a short call, so the first two windows wait for that half, except the first of an undecided task.
    """

    def __init__(self, window_seconds: float) -> None:
        self._half_period = window_seconds / ceil(window_seconds / MAX_SCORE_INTERVAL_SECONDS) / 2
        self._max_excess_seconds = 0.0  # the speech after a window's end that the next score may leave out
        self.due_seconds = MIN_SPEECH_SECONDS

    def get_covered_seconds(self, speech_seconds: float) -> float:
        """Return how much of `speech_seconds`, which is at least `due_seconds`, to score."""
        excess_seconds = speech_seconds % (2 * self._half_period)
        return speech_seconds - excess_seconds if excess_seconds < self._max_excess_seconds else speech_seconds

    def schedule_next(self, covered_seconds: float, meets_stopping_rule: bool) -> None:
        """Set `due_seconds`, given the score of `covered_seconds` of speech."""
        half_count = int(covered_seconds / self._half_period + 1e-6) + 1
        if meets_stopping_rule or half_count > 1:
            half_count += half_count % 2
        self.due_seconds, self._max_excess_seconds = half_count * self._half_period, 0
        if half_count % 2 == 0:
            waits_for_half = half_count == 4 or (half_count == 2 and meets_stopping_rule)
            delay_seconds = self._half_period if waits_for_half else VAD_REVISION_SECONDS
            self.due_seconds += delay_seconds
            self._max_excess_seconds = delay_seconds + self._half_period


class AudibleSpeechMeter:
    """Measures how much of a stream's speech is at a normal level.

    A faint or brief first voice may be the other party's leakage or a prompt. Stopping on it with `reject` or a
    language fallback would end the stream before the caller speaks.
    """

    def __init__(self, sample_rate: int) -> None:
        self._frame_length = sample_rate // LEVEL_FRAMES_PER_SECOND
        self._peak_power = 0.0  # since the last `update`
        self._speech_seconds = 0.0
        self._audible_seconds = 0.0

    @property
    def allows_negative_stop(self) -> bool:
        return self._audible_seconds >= MIN_AUDIBLE_SECONDS

    def accept_waveform(self, samples: Floats) -> None:
        """Append mono `samples`."""
        if frame_count := len(samples) // self._frame_length:
            frames = samples[: frame_count * self._frame_length].reshape(frame_count, -1)
            self._peak_power = max(self._peak_power, float(np.var(frames, axis=1).max()))

    def update(self, speech_seconds: float) -> None:
        """Attribute the growth of the stream's `speech_seconds` to the samples since the last call."""
        if self._peak_power >= 10 ** (MIN_AUDIBLE_LEVEL_DB / 10):
            self._audible_seconds += speech_seconds - self._speech_seconds
        self._speech_seconds, self._peak_power = speech_seconds, 0


@dataclass(frozen=True)
class SpeakerStoppingRule:
    """Stops a verification once the LLR leaves the interval given by `get_bounds`."""

    accept_offset: float = 1.0  # LLR above the request's threshold, which includes the site's margin
    reject_offset: float = 3.0  # LLR below an upload's rejection bound; Ville's inequality gives under 5% misses

    def get_interim_costs(self, costs: Costs) -> Costs:
        """Return `costs` with the threshold raised to what an interim result must reach."""
        return replace(costs, cost_false_accept=costs.cost_false_accept * exp(self.accept_offset))

    def get_bounds(self, costs: Costs) -> tuple[float, float]:
        """Return the lower and upper LLR between which the stream continues."""
        return min(costs.threshold, 0) - self.reject_offset, self.get_interim_costs(costs).threshold

    def should_stop(self, llr: float, costs: Costs) -> bool:
        lower_bound, upper_bound = self.get_bounds(costs)
        return not lower_bound < llr < upper_bound


class RoutingResult(Protocol):
    @property
    def route(self) -> str | None: ...
    @property
    def language(self) -> str | None: ...
    @property
    def reason(self) -> str | None: ...
    @property
    def route_probability(self) -> float | None: ...
    @property
    def other_probability(self) -> float | None: ...


@dataclass(frozen=True)
class LanguageStoppingRule:
    """Stops language identification once the probability of a wrong route is low enough.

    The limit starts low, when further speech helps most, and doubles every `doubling_seconds` of speech. The router's
    own minimum probability always applies as well.
    """

    initial_max_error_probability: float = 0.04  # of a wrong route, at the first result
    doubling_seconds: float = 3.0
    max_other_probability: float = 0.35
    out_of_set_timeout_seconds: float = 10.0  # of speech, before a call is reported as none of the candidates

    def should_stop(self, result: RoutingResult, speech_seconds: float) -> bool:
        if result.route_probability is None or result.other_probability is None:
            return result.reason != "not_enough_speech"
        if result.reason:
            return result.reason == "none_of_the_candidates" and speech_seconds >= self.out_of_set_timeout_seconds
        doubling_count = min((speech_seconds - MIN_SPEECH_SECONDS) / self.doubling_seconds, 10)
        return (
            1 - result.route_probability <= self.initial_max_error_probability * 2**doubling_count
            and result.other_probability <= self.max_other_probability
        )


def may_be_prompt(result: RoutingResult, router: Router, speech_seconds: float) -> bool:
    """Return whether the prompt of `router` would give `result`, and could account for `speech_seconds`."""
    if router.prompt_language not in router.routes or speech_seconds >= router.prompt_seconds + MIN_CALLER_SECONDS:
        return False
    return (result.route or result.language) == (router.routes[router.prompt_language] or router.prompt_language)
