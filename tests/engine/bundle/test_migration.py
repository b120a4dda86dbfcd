"""Bundles of format 1, as release 0.1.0 wrote them, open as format 2 and keep their voice scores."""

import json
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

from eigenvox.engine.audio.decode import decode_audio
from eigenvox.engine.bundle import Bundle, Header
from eigenvox.engine.errors import BundleError
from eigenvox.engine.extractors.voiceprint import Voiceprint
from eigenvox.engine.speaker.system import SpeakerSystem

FIXTURES = Path(__file__).parents[2] / "fixtures" / "release-0.1.0-all-kinds"
BUNDLE_NAMES = ["speaker-discount", "speaker-plain", "language-whisper", "language-gmm"]


def load_bundle(name):
    return Bundle.load(FIXTURES / f"{name}.eigenvox")


def read_unmigrated(name):
    arrays = safetensors.numpy.load_file(FIXTURES / f"{name}.eigenvox")
    return Header(**json.loads(arrays.pop("header").tobytes())), arrays


@pytest.mark.parametrize("name", BUNDLE_NAMES)
def test_migrated_bundle_keeps_its_extractor_fingerprint_through_a_round_trip(name):
    original, migrated = read_unmigrated(name)[0], load_bundle(name)
    assert (original.format, migrated.header.format) == (1, 2)
    assert migrated.header.extractor_fingerprint == original.extractor_fingerprint
    assert Bundle.from_bytes(migrated.to_bytes()).header == migrated.header


@pytest.mark.parametrize("name", BUNDLE_NAMES[1:])
def test_bundle_with_unchanged_scores_keeps_its_fingerprint_and_card(name):
    original, migrated = read_unmigrated(name)[0], load_bundle(name).header
    assert (migrated.fingerprint, migrated.card) == (original.fingerprint, original.card)


def test_bundle_with_dropped_scorers_gets_a_new_fingerprint_and_loses_its_measurements():
    (original, arrays), migrated = read_unmigrated("speaker-discount"), load_bundle("speaker-discount")
    assert original.fingerprint != migrated.header.fingerprint == "e12f860db07b245a"
    assert original.card.measured and migrated.header.card == original.card.model_copy(update={"measured": []})
    kinds = [scorer["kind"] for scorer in migrated.header.recipe["scorers"]]
    assert kinds == ["supervector", "exact", "vector", "vector", "vector", "spaces"]
    expected_weights = np.delete(arrays["calibration.weights"], [1, 7, 8, 9], axis=0)
    np.testing.assert_array_equal(migrated.arrays["calibration.weights"], expected_weights)


@pytest.mark.usefixtures("tiny_weights")
@pytest.mark.parametrize(
    ("name", "parts"),
    [
        ("speaker-discount", {"occupancy", "first", "neural", "onnx"}),
        ("speaker-plain", {"occupancy", "first", "onnx"}),
    ],
)
def test_migrated_extractor_reproduces_the_stored_voiceprint(name, parts):
    stored = Voiceprint.from_bytes((FIXTURES / f"{name}.voiceprint").read_bytes())
    extracted = SpeakerSystem.load(load_bundle(name)).extractor.extract_from_audio(
        decode_audio(FIXTURES / "caller.flac")
    )
    assert set(extracted.stats.sums) == parts
    for part in parts:
        expected = stored.stats.sums[part]
        tolerance = 0.1 if part == "neural" else 0.002  # int8 networks round differently on each kind of processor
        assert np.linalg.norm(extracted.stats.sums[part] - expected) < tolerance * np.linalg.norm(expected)


@pytest.mark.parametrize("position", [-1, -2000, 20_000])
def test_corrupted_format_1_bundle_is_rejected(position):
    content = bytearray((FIXTURES / "speaker-plain.eigenvox").read_bytes())
    content[position] ^= 1
    with pytest.raises(BundleError, match="Copy it again"):
        Bundle.from_bytes(bytes(content))
