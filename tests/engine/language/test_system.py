"""Identification and enrollment of synthetic languages, with a tiny Whisper."""

import subprocess
import sys

import numpy as np
import pytest

from eigenvox.engine.bundle import Bundle
from eigenvox.engine.extractors.voiceprint import Voiceprint
from eigenvox.engine.language.identification import identify_language
from eigenvox.engine.language.routing import Router, UnknownLanguageError
from eigenvox.engine.language.system import LanguageSystem
from tests.support.languages import extract_voiceprints
from tests.support.tiny_whisper import TRAINED_LANGUAGES
from tests.support.voices import SAMPLE_RATE, synthesize_speech


@pytest.fixture
def system(language_bundle):
    return LanguageSystem.load(Bundle.load(language_bundle))


def test_posteriors_of_unseen_speakers_are_accurate_and_calibrated(system):
    voiceprints = [
        voiceprint for code in TRAINED_LANGUAGES for voiceprint in extract_voiceprints(system, code, range(10))
    ]
    posteriors = system.compute_posteriors(voiceprints, TRAINED_LANGUAGES)
    accuracy = np.mean(posteriors.argmax(axis=1) == np.repeat(range(6), 10))
    assert accuracy > 0.6  # chance is 0.17
    assert posteriors.max(axis=1).mean() == pytest.approx(accuracy, abs=0.15)


def test_language_is_enrolled_from_stored_voiceprints(system):
    enrollment = extract_voiceprints(system, "tlh", range(12))
    stored_voiceprints = [Voiceprint.from_bytes(voiceprint.to_bytes()) for voiceprint in enrollment]
    enrolled, candidates = [system.enroll("tlh", stored_voiceprints)], [*TRAINED_LANGUAGES, "tlh"]

    def count_identified_as_enrolled(language):
        voiceprints = extract_voiceprints(system, language, range(20, 30))
        results = [identify_language(system, voiceprint, candidates, enrolled) for voiceprint in voiceprints]
        return [result.languages[0].language for result in results].count("tlh")

    assert count_identified_as_enrolled("tlh") >= 7
    assert count_identified_as_enrolled("en") <= 2
    with pytest.raises(UnknownLanguageError, match="'tlh'"):
        identify_language(system, enrollment[0], candidates)


def test_identify_language_accepts_each_form_of_candidates(system):
    voiceprint = system.extractor.extract([synthesize_speech(seconds=10, language="es")], SAMPLE_RATE)
    result = identify_language(system, voiceprint, ["en", "es"])
    assert [candidate.language for candidate in result.languages] == ["es", "en"]
    assert (result.language, result.route, result.bundle) == ("es", None, system.bundle.header.fingerprint)
    assert identify_language(system, voiceprint, "en, es") == result
    assert identify_language(system, voiceprint, Router(routes={"en": "english", "es": "spanish"})).route == "spanish"
    assert len(identify_language(system, voiceprint).languages) == len(system.languages)
    with pytest.raises(UnknownLanguageError, match="candidates is empty"):
        identify_language(system, voiceprint, [])


def test_identification_imports_no_server_or_trainer_module():
    script = "import sys, eigenvox.engine.language.identification; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert "eigenvox.engine.language.results" in modules
    assert {"sqlalchemy", "fastapi", "eigenvox.app", "eigenvox.trainer"}.isdisjoint(modules)


def test_stream_result_matches_upload_result(system):
    samples, stream = synthesize_speech(seconds=15), system.extractor.create_stream(SAMPLE_RATE)
    for block in np.array_split(samples, 7):
        stream.accept_waveform(block)
        system.identify(stream.get_partial_voiceprint())
    stream_decision, upload_decision = map(
        system.identify, (stream.finalize(), system.extractor.extract([samples], SAMPLE_RATE))
    )
    assert stream_decision.segments == upload_decision.segments
    stream_llrs, upload_llrs = (
        {candidate.language: candidate.llr for candidate in decision.languages}
        for decision in (stream_decision, upload_decision)
    )
    assert stream_llrs == pytest.approx(upload_llrs, abs=1e-4)


def test_long_recording_is_sampled_over_its_whole_length(system):
    english, spanish = (synthesize_speech(seconds=10, language=code) for code in ("en", "es"))

    def identify_blocks(blocks):
        return system.identify(system.extractor.extract(blocks, SAMPLE_RATE), Router.from_candidates(["en", "es"]))

    decision = identify_blocks([english] * 13 + [spanish] * 100)
    assert (decision.language, decision.mixed) == ("es", False)
    decision = identify_blocks([english] * 30 + [spanish] * 30)
    first, second = decision.segments
    assert (decision.mixed, first.language, second.language) == (True, "en", "es")
    assert first.speech_seconds == pytest.approx(second.speech_seconds, rel=0.2)


def test_turns_shorter_than_a_scoring_window_are_mixed(system):
    turns = [synthesize_speech(seconds=4, language=code) for code in ("en", "es") * 4]
    voiceprint = system.extractor.extract(turns, SAMPLE_RATE)
    assert system.identify(voiceprint, Router.from_candidates(["en", "es"])).mixed
    expected_sums = system.stages[0].extractor.extract(turns, SAMPLE_RATE).stats.sums
    np.testing.assert_allclose(voiceprint.stats.sums["encoder"], expected_sums["encoder"], atol=1e-3)


def test_effective_speaker_count_of_long_enrollment_is_bounded(system):
    voiceprint = Voiceprint.from_bytes(
        system.extractor.extract([synthesize_speech(seconds=10)] * 60, SAMPLE_RATE).to_bytes()
    )
    assert system.enroll("tlh", [voiceprint])[0].speaker_counts == pytest.approx(12**0.5, rel=0.03)


def test_silence_and_ringback_tone_use_fallback(system):
    time = np.arange(8 * SAMPLE_RATE) / SAMPLE_RATE
    ringback = (0.2 * (np.sin(2 * np.pi * 440 * time) + np.sin(2 * np.pi * 480 * time)) * (time % 6 < 2)).astype("f")
    for samples in (np.zeros_like(ringback), ringback):
        decision = system.identify(
            system.extractor.extract([samples], SAMPLE_RATE), Router(routes={"en": "a"}, fallback="desk")
        )
        assert (decision.reason, decision.route, decision.languages) == ("not_enough_speech", "desk", ())
