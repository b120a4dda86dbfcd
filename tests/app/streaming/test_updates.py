"""The interim results of a stream that cannot stop early, with an extractor that records its windows."""

from itertools import pairwise

import numpy as np
import pytest

from eigenvox.app.streaming.tasks import StreamTask
from eigenvox.app.streaming.updates import TaskState, WindowUpdater
from eigenvox.engine.extractors.online_extractor import Extractor, PreprocessingOptions
from eigenvox.engine.extractors.voiceprint import AccumulatedStats
from tests.support.voices import SAMPLE_RATE, synthesize_speech

SAMPLES = synthesize_speech(seconds=60)


class RecordingExtractor(Extractor):
    """Its sum changes with any shift of a window's boundary."""

    preprocessing = PreprocessingOptions(window_seconds=6)

    def __init__(self):
        self.extracted_seconds = 0

    def extract_window(self, speech):
        self.extracted_seconds += len(speech) / SAMPLE_RATE
        return AccumulatedStats({"moment": np.array([np.arange(len(speech)) @ np.square(speech, dtype=np.float64)])})


class DurationTask(StreamTask):
    """Its result is the duration of the scored speech."""

    extractor = None

    def __init__(self, meets_stopping_rule):
        self.meets_stopping_rule, self.extractor = meets_stopping_rule, RecordingExtractor()

    def compute_final_result(self, voiceprint):
        return voiceprint.seconds

    def compute_interim_result(self, voiceprint):
        return voiceprint.seconds, self.meets_stopping_rule

    def is_negative(self, result):
        return False


def run_stream(meets_stopping_rule, audio=SAMPLES):
    """Return the task's state, and the speech seconds and the task's result at each interim result."""
    task = DurationTask(meets_stopping_rule)
    state = TaskState(task, task.extractor.create_stream(SAMPLE_RATE), None)
    updater, position, results = WindowUpdater([state], SAMPLE_RATE), 0, []
    while position < len(audio):
        samples = audio[position : position + round(updater.audio_seconds_needed * SAMPLE_RATE)]
        position += len(samples)
        state.online_extractor.accept_waveform(samples)
        updater.accept_waveform(samples)
        if updater.update():
            results.append((updater.speech_seconds, state.result))
    return state, results


@pytest.mark.parametrize(("meets_stopping_rule", "max_ratio"), [(True, 1.2), (False, 1.35)])
def test_speech_is_extracted_about_once_and_results_stay_current(meets_stopping_rule, max_ratio):
    state, results = run_stream(meets_stopping_rule)
    final, upload = state.online_extractor.finalize(), RecordingExtractor().extract([SAMPLES], SAMPLE_RATE)
    assert final.stats.sums["moment"] == pytest.approx(upload.stats.sums["moment"], rel=1e-12)
    assert state.task.extractor.extracted_seconds < max_ratio * final.seconds
    assert results[0][0] == results[0][1] < 2
    assert all(later - earlier < 4 for (earlier, _), (later, _) in pairwise(results))
    assert all(0 <= speech_seconds - scored_seconds < 10 for speech_seconds, scored_seconds in results)


@pytest.mark.parametrize(("meets_stopping_rule", "expected_seconds"), [(True, [1]), (False, [1, 3])])
def test_task_is_scored_inside_a_window_only_early_and_while_undecided(meets_stopping_rule, expected_seconds):
    state, results = run_stream(meets_stopping_rule)
    scored_seconds = sorted({seconds for _, seconds in results})
    window_ends = list(range(6, int(state.online_extractor.get_speech_seconds() - 1), 6))
    assert set(window_ends) <= set(scored_seconds)
    assert [int(seconds) for seconds in scored_seconds if seconds % 6] == expected_seconds


@pytest.mark.parametrize("seconds", range(8, 20, 2))
def test_short_call_extracts_only_its_first_score_twice(seconds):
    state, _ = run_stream(meets_stopping_rule=True, audio=SAMPLES[: seconds * SAMPLE_RATE])
    final = state.online_extractor.finalize()
    assert state.task.extractor.extracted_seconds < final.seconds + 2
