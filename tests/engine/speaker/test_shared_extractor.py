"""One pass of the shared extractor gives each bundle the voiceprint of its own extractor."""

from dataclasses import replace

import numpy as np
import pytest
import soxr

from eigenvox.engine.bundle import Bundle
from eigenvox.engine.extractors.gmm_statistics import GmmStatistics
from eigenvox.engine.extractors.voiceprint import Voiceprint
from eigenvox.engine.speaker.shared_extractor import share_extractor
from eigenvox.engine.speaker.system import SpeakerSystem
from tests.support.voices import SAMPLE_RATE, synthesize_speech


@pytest.fixture(scope="module")
def systems(speaker_bundle, other_extractor_bundle):
    return [SpeakerSystem.load(Bundle.load(path)) for path in (speaker_bundle, other_extractor_bundle)]


def test_each_distinct_component_runs_once(systems, monkeypatch):
    first, second = systems
    shared, selectors = share_extractor([first, second, first, second])
    samples, extract_window, calls = synthesize_speech("ann", 6), GmmStatistics.extract_window, []
    with monkeypatch.context() as patch:
        patch.setattr(GmmStatistics, "extract_window", lambda *args: calls.append(args[0]) or extract_window(*args))
        voiceprint = shared.extractor.extract([samples], SAMPLE_RATE)
    assert len(calls) == 2

    for system, selector in zip(systems * 2, selectors, strict=True):
        expected = system.extractor.extract([samples], SAMPLE_RATE)
        assert selector.select_parts(voiceprint).to_bytes() == expected.to_bytes()
        assert selector.has_parts(Voiceprint.from_bytes(voiceprint.to_bytes()))
        assert selector.has_parts(expected) == (system is first)


def test_bundle_with_another_sample_rate_gets_speech_at_its_own(systems, monkeypatch):
    first, second = systems
    options = second.extractor.preprocessing.model_copy(update={"sample_rate": 16000})
    shared, _ = share_extractor(
        [first, replace(second, extractor=replace(second.extractor, preprocessing_options=options))]
    )
    extract_window, windows = GmmStatistics.extract_window, []

    def record_window(component, speech, sample_rate):
        windows.append((sample_rate, len(speech) / sample_rate))
        return extract_window(component, speech, sample_rate)

    monkeypatch.setattr(GmmStatistics, "extract_window", record_window)
    for input_rate in (8000, 16000):
        windows.clear()
        samples = soxr.resample(synthesize_speech("ann", 3), SAMPLE_RATE, input_rate).astype(np.float32)
        seconds = pytest.approx(shared.extractor.extract([samples], input_rate).seconds, abs=0.02)
        assert sorted(windows) == [(8000, seconds), (16000, seconds)]
