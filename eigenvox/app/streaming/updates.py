"""Decides when a stream has an interim result, and scores its tasks for that result."""

from dataclasses import dataclass
from typing import Any, Protocol

from eigenvox.app.streaming.tasks import StreamTask
from eigenvox.engine.arrays import Floats
from eigenvox.engine.early_stopping import (
    MAX_UPDATE_INTERVAL_SECONDS,
    UPDATE_INTERVAL_SECONDS,
    AudibleSpeechMeter,
    ScoreScheduler,
    UpdateScheduler,
)
from eigenvox.engine.extractors.online_extractor import OnlineExtractor
from eigenvox.engine.quality import MIN_SPEECH_SECONDS, Condition

PROGRESS_INTERVAL_RATIO = 0.3  # the audio between updates that score nothing, as a fraction of the audio so far
MIN_PROGRESS_SECONDS = 0.5  # of new speech, for an interim result without a new score
CHECK_DELAY_SECONDS = 0.5  # of audio, after the earliest time at which a score can be due, to allow for pauses


@dataclass(eq=False)
class TaskState[Result]:
    """One task of a stream, and its latest result."""

    task: StreamTask[Result]
    online_extractor: OnlineExtractor
    condition: Condition | None
    result: Result | None = None

    def score(self, speech_seconds: float = 0) -> bool:
        """Score all speech so far, or its first `speech_seconds`. Return whether the stopping rule is met."""
        voiceprint = self.online_extractor.get_partial_voiceprint(speech_seconds).with_condition(self.condition)
        self.result, meets_stopping_rule = self.task.compute_interim_result(voiceprint)
        return meets_stopping_rule


class Updater(Protocol):
    speech_seconds: float  # at the last `update`

    @property
    def audio_seconds_needed(self) -> float:
        """The audio to pass to the extractors before the next `update`."""

    def accept_waveform(self, samples: Floats) -> None:
        """Note that the extractors have received `samples`."""

    def update(self) -> bool:
        """Score the tasks that are due. Return whether there is an interim result."""


class SpeechUpdater:
    """Scores all speech so far for every interim result.

    `speaker_extractor` measures the speech of a stream without tasks. If `may_stop_early` is set, each task that stops
    is removed from `tasks`.
    """

    def __init__(
        self,
        tasks: list[TaskState[Any]],
        speaker_extractor: OnlineExtractor | None,
        sample_rate: int,
        may_stop_early: bool,
    ) -> None:
        self._may_stop_early = may_stop_early
        self._tasks, self._speaker_extractor = tasks, speaker_extractor
        self._scheduler = UpdateScheduler()
        self._audible_speech = AudibleSpeechMeter(sample_rate)
        self.speech_seconds = 0.0

    @property
    def audio_seconds_needed(self) -> float:
        return self._scheduler.audio_seconds_needed

    def accept_waveform(self, samples: Floats) -> None:
        self._audible_speech.accept_waveform(samples)

    def update(self) -> bool:
        extractor = self._tasks[0].online_extractor if self._tasks else self._speaker_extractor
        self.speech_seconds = extractor.get_speech_seconds() if extractor else 0
        self._audible_speech.update(self.speech_seconds)
        interval_ratio = min((state.task.extractor.update_interval_ratio for state in self._tasks), default=0)
        if not self._scheduler.is_due(self.speech_seconds, interval_ratio):
            return False
        for state in list(self._tasks):
            if (
                state.score()
                and self._may_stop_early
                and (self._audible_speech.allows_negative_stop or not state.task.is_negative(state.result))
            ):
                self._tasks.remove(state)
        return True


class WindowUpdater:
    """Scores each of `tasks`, which cannot stop early, when its `ScoreScheduler` says so.

    In between, an interim result reports the growth of the last task's speech, and repeats the tasks' results.
    """

    def __init__(self, tasks: list[TaskState[Any]], sample_rate: int) -> None:
        self._schedulers = {state: ScoreScheduler(state.task.extractor.network_window_seconds) for state in tasks}
        self._last_task = tasks[-1]
        # Speech grows no faster than audio, so a task's VAD need not run before these seconds of audio.
        self._check_seconds = dict.fromkeys(tasks, 0.0)
        self._sample_rate = sample_rate
        self._audio_seconds = 0.0
        self._reported_seconds = MIN_SPEECH_SECONDS  # so that no result precedes the first scores
        self.speech_seconds = 0.0
        self.audio_seconds_needed = MIN_SPEECH_SECONDS

    def accept_waveform(self, samples: Floats) -> None:
        self._audio_seconds += len(samples) / self._sample_rate

    def update(self) -> bool:
        self.speech_seconds = self._last_task.online_extractor.get_speech_seconds()
        scored_count = sum(map(self._score_if_due, self._schedulers))
        seconds_to_check = min(self._check_seconds.values()) - self._audio_seconds + CHECK_DELAY_SECONDS
        progress_seconds = max(PROGRESS_INTERVAL_RATIO * self._audio_seconds, UPDATE_INTERVAL_SECONDS)
        self.audio_seconds_needed = min(seconds_to_check, progress_seconds, MAX_UPDATE_INTERVAL_SECONDS)
        if not scored_count and self.speech_seconds < self._reported_seconds + MIN_PROGRESS_SECONDS:
            return False
        self._reported_seconds = self.speech_seconds
        return True

    def _score_if_due(self, state: TaskState[Any]) -> bool:
        """The first scores are all due together, so that every interim result has a result for each task."""
        if self._audio_seconds < self._check_seconds[state]:
            return False
        scheduler = self._schedulers[state]
        speech_seconds = self.speech_seconds if state.result is None else state.online_extractor.get_speech_seconds()
        if is_due := speech_seconds >= scheduler.due_seconds:
            covered_seconds = scheduler.get_covered_seconds(speech_seconds)
            meets_stopping_rule = state.score(covered_seconds if covered_seconds < speech_seconds else 0)
            scheduler.schedule_next(covered_seconds, meets_stopping_rule)
        self._check_seconds[state] = self._audio_seconds + scheduler.due_seconds - speech_seconds
        return is_due
