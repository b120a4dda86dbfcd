"""The CAM++ component in training, adaptation and serving, with a checkpoint of random weights."""

import numpy as np
import pytest
import soxr
from pydantic import ValidationError

from eigenvox.engine.audio.decode import decode_audio
from eigenvox.engine.bundle import Bundle
from eigenvox.engine.errors import WeightsUnavailableError
from eigenvox.engine.extractors.campplus.embedder import CampPlusEmbedder
from eigenvox.engine.runtime.weights import Weights
from eigenvox.engine.speaker import scoring
from eigenvox.engine.speaker.system import SpeakerSystem
from eigenvox.trainer.data.manifest import read_manifest
from eigenvox.trainer.data.shards import read_shards
from eigenvox.trainer.speaker.recipe import SpeakerRecipe
from eigenvox.trainer.speaker.train import train_speaker_system
from eigenvox.trainer.workspace import open_workspace
from tests.support.campplus import write_random_checkpoint
from tests.support.voices import synthesize_speech, write_corpus

PLAIN_COSINE = {
    "kind": "vector",
    "source": "campplus",
    "centering": False,
    "wccn": False,
    "scoring": "cosine",
    "normalisation": {"method": "none"},
}
WCCN_COSINE = PLAIN_COSINE | {"centering": True, "wccn": True}


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return tmp_path_factory.mktemp("campplus")


@pytest.fixture(scope="module")
def weights(directory):
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("EIGENVOX_WEIGHTS_DIR", str(directory))
        monkeypatch.setenv("EIGENVOX_CACHE_DIR", str(directory / "derived"))
        sha256 = write_random_checkpoint(directory / "tests/campplus/random.pt")
        yield Weights(repo="tests/campplus", file="random.pt", sha256=sha256)


@pytest.fixture(scope="module")
def recordings(directory):
    return read_manifest(
        write_corpus(directory / "corpus", 9, utterance_count=2, seconds=2, sample_rate=16000), "speaker"
    )


@pytest.fixture(scope="module")
def system(directory, weights, recordings):
    recipe = SpeakerRecipe(
        task="speaker",
        name="campplus",
        extractor={"campplus": {"weights": weights}},
        augmentation={"lines": 0},
        scorers=[PLAIN_COSINE, WCCN_COSINE],
        calibration={"lines": 0, "test_seconds": [5], "enrolment_seconds": [5]},
    )
    with open_workspace(directory / "cache", 1, quiet=True) as workspace:
        return SpeakerSystem.load(
            Bundle.from_bytes(train_speaker_system(recipe, recordings, None, workspace).to_bytes())
        )


def normalize(vector):
    return vector / np.linalg.norm(vector)


def test_only_the_trained_scorer_and_the_calibration_have_arrays(system):
    projection = {"branches.1.scorer.projection.centre", "branches.1.scorer.projection.matrix"}
    assert set(system.bundle.arrays) == {"calibration.weights", *projection}


@pytest.fixture
def network_calls(monkeypatch):
    """The samples, the sample rate and the embedding of each call of the network."""
    calls, compute_embedding = [], CampPlusEmbedder.compute_embedding

    def record_call(embedder, samples, sample_rate):
        calls.append((samples, sample_rate, compute_embedding(embedder, samples, sample_rate)))
        return calls[-1][2]

    monkeypatch.setattr(CampPlusEmbedder, "compute_embedding", record_call)
    return calls


def test_part_is_the_duration_weighted_sum_of_unit_embeddings(system, network_calls):
    speech = synthesize_speech(seconds=10)
    total = system.extractor.extract_from_speech(speech).sums["campplus"]
    for window, (samples, sample_rate, _) in zip(np.split(speech, [48_000]), network_calls, strict=True):
        assert sample_rate == 8000
        dither = samples * 10 ** (26 / 20) - (window - window.mean()) / window.std()
        assert 20 * np.log10(dither.std()) == pytest.approx(-32, abs=0.2)
    first, second = (normalize(embedding) for _, _, embedding in network_calls)
    np.testing.assert_allclose(total, 6 * first + 4 * second, atol=1e-5)


def test_upsampled_telephone_speech_reaches_the_network_at_8_khz(system, network_calls):
    speech = synthesize_speech(seconds=3)
    upsampled = soxr.resample(speech, 8000, 16000)
    quantization_noise = np.random.default_rng(0).uniform(-1, 1, len(upsampled)).astype(np.float32) / 2**16
    system.extractor.extract_from_speech(speech)
    system.extractor.extract_from_speech(speech, upsampled + quantization_noise)
    (expected, _, _), (actual, sample_rate, _) = network_calls
    assert sample_rate == 8000
    assert np.corrcoef(expected, actual)[0, 1] > 0.99


def test_plain_scorer_gives_the_cosine(system):
    enrolled, test = (system.extractor.extract([synthesize_speech(name, 2)], 8000) for name in "ab")
    scores = scoring.compute_normalized_scores(
        system.scorers, system.enroll([[enrolled]]), system.prepare_tests([test])
    )
    expected = normalize(enrolled.stats.sums["campplus"]) @ normalize(test.stats.sums["campplus"])
    assert scores[0].item() == pytest.approx(expected, abs=1e-5)


def test_trainer_and_service_give_the_network_the_same_wideband_speech(system, directory, recordings, network_calls):
    extractor = system.extractor
    with open_workspace(directory / "cache", 1, quiet=True) as workspace:
        [shard] = read_shards(workspace, recordings[:1], extractor.preprocessing, wideband=True)
    [utterance] = shard.iter_utterances()
    extractor.extract_from_audio(decode_audio(recordings[0].path))
    utterance.extract_voiceprint(extractor)
    (service_samples, service_rate, _), (trainer_samples, trainer_rate, _) = network_calls
    assert service_rate == trainer_rate == 16000
    np.testing.assert_allclose(trainer_samples, service_samples, atol=1e-4)
    crop = utterance.crop(1, np.random.default_rng(0))
    assert np.corrcoef(crop.speech, crop.wideband_speech[::2])[0, 1] > 0.95


def test_missing_weights_fail_the_load(system, tmp_path, monkeypatch):
    monkeypatch.setenv("EIGENVOX_WEIGHTS_DIR", str(tmp_path))
    with pytest.raises(WeightsUnavailableError):
        SpeakerSystem.load(system.bundle)


def test_wccn_without_centering_is_rejected():
    with pytest.raises(ValidationError, match="centering = false needs"):
        SpeakerRecipe(task="speaker", name="a", extractor={"campplus": {}}, scorers=[PLAIN_COSINE | {"wccn": True}])
