"""The voiceprint depends neither on the chunk sizes nor on how often a partial result is requested."""

from dataclasses import dataclass, field, replace

import numpy as np
import pytest

from eigenvox.engine.bundle import Bundle
from eigenvox.engine.errors import BundleError
from eigenvox.engine.extractors.component import Component
from eigenvox.engine.extractors.voiceprint import AccumulatedStats, Voiceprint
from eigenvox.engine.extractors.windows import Windowing
from eigenvox.engine.speaker.system import SpeakerSystem
from tests.support.voices import synthesize_speech

TONE_HZ = 6000


@dataclass(frozen=True, eq=False)
class WindowRecorder(Component):
    """A wideband component with 3 s windows, whose sum changes with any shift of a window's boundary."""

    calls: list = field(default_factory=list)
    windowing = Windowing(3, is_wideband=True)

    def extract_window(self, speech, sample_rate):
        self.calls.append((speech, sample_rate))
        return AccumulatedStats({"moment": np.array([np.arange(len(speech)) @ np.square(speech, dtype=np.float64)])})

    def get_output_settings(self):
        return {}


@pytest.fixture(scope="module")
def system():
    return SpeakerSystem.load(Bundle.load("speaker-fast"))


@pytest.fixture
def recorder():
    return WindowRecorder(None)


@pytest.fixture
def extractor(system, recorder):
    return replace(system.extractor, components=system.extractor.components | {"recorder": recorder})


@pytest.mark.parametrize(("sample_rate", "max_chunk"), [(8000, 700), (8000, 200_000), (16000, 5000), (44100, 90_000)])
def test_any_chunking_gives_the_whole_file_voiceprint(extractor, sample_rate, max_chunk):
    samples = synthesize_speech(seconds=50, sample_rate=sample_rate)
    expected = extractor.extract([samples], sample_rate)
    boundaries = np.cumsum(np.random.default_rng(max_chunk).integers(0, max_chunk, 4000))
    stream = extractor.create_stream(sample_rate)
    for index, chunk in enumerate(np.split(samples, boundaries[boundaries < len(samples)])):
        stream.accept_waveform(chunk)
        if index % 100 == 0:
            stream.get_partial_voiceprint()
    chunked = stream.finalize()
    assert chunked.seconds == expected.seconds > 36
    assert chunked.quality.bandwidth_hz == expected.quality.bandwidth_hz
    assert set(chunked.stats.sums) == {"occupancy", "first", "moment"}
    for name, total in expected.stats.sums.items():
        np.testing.assert_allclose(chunked.stats.sums[name], total, atol=0.01, rtol=1e-6)


@pytest.mark.parametrize("sample_rate", [8000, 16000, 48000])
def test_component_with_its_own_windows_leaves_the_other_parts_unchanged(system, extractor, recorder, sample_rate):
    samples = synthesize_speech(seconds=30, sample_rate=sample_rate)
    expected, actual = (candidate.extract([samples], sample_rate) for candidate in (system.extractor, extractor))
    np.testing.assert_array_equal(actual.stats.sums["first"], expected.stats.sums["first"])
    assert {rate for _, rate in recorder.calls} == {min(sample_rate, 16000)}
    durations = [len(speech) / rate for speech, rate in recorder.calls]
    assert set(durations[:-1]) == {3} and 1.5 <= durations[-1] < 4.5
    assert sum(durations) == pytest.approx(actual.seconds)


def test_wideband_speech_is_the_same_frames_with_their_upper_band(extractor, recorder):
    speech = synthesize_speech(seconds=10, sample_rate=16000)
    tone = np.float32(0.01) * np.sin(2 * np.pi * TONE_HZ / 16000 * np.arange(len(speech)), dtype=np.float32)
    pause = 3e-4 * np.random.default_rng(0).standard_normal(5 * 16000, np.float32)
    extractor.extract([pause, speech + tone, pause, speech + tone, pause], 16000)
    frames = np.concatenate([window for window, _ in recorder.calls]).reshape(-1, 160)
    tone_amplitudes = np.abs(np.fft.rfft(frames))[:, TONE_HZ // 100] / 80
    assert len(frames) > 1500
    assert np.mean(tone_amplitudes > 0.005) > 0.95  # a third of the recording is pauses, which have no tone


def test_partial_results_extract_each_whole_window_about_once(extractor, recorder):
    stream = extractor.create_stream(8000)
    for second in synthesize_speech(seconds=60).reshape(60, 8000):
        stream.accept_waveform(second)
        stream.get_partial_voiceprint()
    speech_seconds = stream.finalize().seconds
    whole_window_count = sum(len(speech) == 3 * 8000 for speech, _ in recorder.calls)
    assert 3 * whole_window_count < 1.5 * speech_seconds


def test_repeated_partial_result_extracts_nothing(extractor, recorder):
    stream = extractor.create_stream(8000)
    stream.accept_waveform(synthesize_speech(seconds=14))
    first = stream.get_partial_voiceprint()
    recorder.calls.clear()
    assert stream.finalize().stats.sums["moment"] == first.stats.sums["moment"]
    assert not recorder.calls


@pytest.mark.parametrize("sample_rate", [8000, 22050])
@pytest.mark.parametrize("length", [0, 1, 255, 256, 500, 8000])
def test_silence_of_any_length_has_no_speech(extractor, length, sample_rate):
    voiceprint = extractor.extract([np.zeros(length, np.float32)], sample_rate)
    assert (voiceprint.seconds, voiceprint.stats.sums) == (0, {})


def test_serialized_voiceprint_and_model_keep_their_score(system):
    enrolled, test = (system.extractor.extract([synthesize_speech(utterance_index=index)], 8000) for index in (0, 1))
    original, restored = system.enroll([[enrolled]]), system.enroll([[Voiceprint.from_bytes(enrolled.to_bytes())]])
    restored, tests = type(restored).from_bytes([restored.to_bytes()]), system.prepare_tests([test])
    assert system.compute_llr(restored, tests).item() == pytest.approx(
        system.compute_llr(original, tests).item(), abs=0.03
    )


def test_changed_front_end_fails_the_self_test(monkeypatch):
    monkeypatch.setattr("eigenvox.engine.features.deltas.compute_deltas", lambda frames, _: np.gradient(frames, axis=0))
    with pytest.raises(BundleError, match="test signal"):
        SpeakerSystem.load(Bundle.load("speaker-fast"))
