"""Domain adaptation of a tiny Whisper bundle to a low-pass channel."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.signal
import soundfile

from eigenvox.engine.backend.language_metrics import compute_multiclass_cllr
from eigenvox.engine.bundle import Bundle
from eigenvox.engine.errors import DataError
from eigenvox.engine.language.system import LanguageSystem
from eigenvox.trainer.adaptation.language import adapt_language_bundle
from eigenvox.trainer.data.manifest import read_manifest
from eigenvox.trainer.workspace import open_workspace
from tests.support.voices import SAMPLE_RATE, synthesize_speech, write_corpus

BUILT_IN_LANGUAGES = ("en", "es", "fr")
NEW_LANGUAGE = "north"


def apply_low_pass(samples):
    return scipy.signal.lfilter([0.1], [1, -0.9], samples).astype(np.float32)


def remove_labels(recordings):
    return [replace(recording, language="") for recording in recordings]


def compute_held_out_cllr(bundle):
    """Return the multiclass Cllr of `bundle` on the low-pass channel, for speakers outside the adaptation data."""
    system, labels = LanguageSystem.load(bundle), np.repeat(range(len(BUILT_IN_LANGUAGES)), 12)
    recordings = (
        synthesize_speech(f"new{index}", 3, language=BUILT_IN_LANGUAGES[label]) for index, label in enumerate(labels)
    )
    voiceprints = [system.extractor.extract([apply_low_pass(samples)], SAMPLE_RATE) for samples in recordings]
    return compute_multiclass_cllr(system.compute_posteriors(voiceprints, BUILT_IN_LANGUAGES), labels)


@pytest.fixture(scope="module")
def recordings(tmp_path_factory):
    corpus = write_corpus(tmp_path_factory.mktemp("calls"), 48, 1, 3, (*BUILT_IN_LANGUAGES, NEW_LANGUAGE), "site")
    recordings = read_manifest(corpus, "language")
    for recording in recordings:
        soundfile.write(recording.path, apply_low_pass(soundfile.read(recording.path)[0]), SAMPLE_RATE)
    return recordings


@pytest.fixture(scope="module")
def executor(tmp_path_factory):
    with open_workspace(tmp_path_factory.mktemp("cache"), workers=1, quiet=True) as executor:
        yield executor


@pytest.fixture
def bundle(language_bundle):
    return Bundle.load(language_bundle)


def test_labeled_adaptation_lowers_cllr_and_keeps_extractor(bundle, recordings, executor):
    adapted, report = adapt_language_bundle(bundle, recordings, executor)
    (comparison,) = report.comparisons
    assert comparison.after["cllr"] < 0.6 * comparison.before["cllr"]
    assert compute_held_out_cllr(adapted) < 0.5 * compute_held_out_cllr(bundle)
    assert adapted.header.extractor_fingerprint == bundle.header.extractor_fingerprint
    assert adapted.header.recipe == bundle.header.recipe
    assert NEW_LANGUAGE in LanguageSystem.load(Bundle.from_bytes(adapted.to_bytes())).languages


def test_unlabeled_adaptation_lowers_cllr(bundle, recordings, executor):
    adapted, _ = adapt_language_bundle(bundle, remove_labels(recordings), executor)
    assert compute_held_out_cllr(adapted) < 0.9 * compute_held_out_cllr(bundle)


def test_too_few_speakers_is_reported(bundle, recordings, executor):
    with pytest.raises(DataError, match="two languages with 5 speakers each"):
        adapt_language_bundle(bundle, recordings[:12], executor)
    with pytest.raises(DataError, match="calls from 20 speakers, and the data has 12"):
        adapt_language_bundle(bundle, remove_labels(recordings[:12]), executor)
