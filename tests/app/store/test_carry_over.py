"""Enrollments carry over to a bundle whose components another saved bundle has."""

from pathlib import Path

import pytest

from eigenvox.app.settings import Settings
from eigenvox.app.store.carry_over import carry_over_voiceprints
from eigenvox.app.store.database import Database
from eigenvox.app.store.transfer import import_store
from eigenvox.engine.bundle import Bundle, ModelCard
from eigenvox.trainer.speaker.recipe import SpeakerRecipe
from tests.support.stores import TEST_ACTOR, enroll, identify, verify

FIXTURES = Path(__file__).parents[2] / "fixtures" / "release-0.1.0-all-kinds"
FULL_BUNDLE = FIXTURES / "speaker-plain.eigenvox"  # a GMM and an ONNX component; the last scorer reads the latter


@pytest.fixture(scope="module")
def gmm_only_bundle(tmp_path_factory):
    full, path = Bundle.load(FULL_BUNDLE), tmp_path_factory.mktemp("gmm-only") / "bundle"
    settings = full.header.recipe
    settings |= {"extractor": settings["extractor"] | {"onnx": None}, "scorers": settings["scorers"][:2]}
    arrays = {name: array for name, array in full.arrays.items() if "onnx" not in name and "branches.2" not in name}
    arrays["calibration.weights"] = arrays["calibration.weights"][[0, 1, 3]]
    Bundle.create(SpeakerRecipe(**settings), arrays, ModelCard()).save(path)
    return path


def test_enrollments_carry_over_and_score_as_new_ones(open_service, gmm_only_bundle, monkeypatch):
    monkeypatch.setattr("eigenvox.app.store.carry_over.SPEAKER_BATCH_SIZE", 2)
    full = open_service(FULL_BUNDLE)
    for speaker_id in ("ann", "bob", "cy"):
        enroll(full, speaker_id)
    original_llr = verify(full, "ann").llr

    subset = open_service(gmm_only_bundle)
    assert subset.speakers.models.extractor_fingerprint != full.speakers.models.extractor_fingerprint
    assert {candidate.speaker_id for candidate in identify(subset, "ann").candidates} == {"ann", "bob", "cy"}
    enroll(subset, "ann-2", "ann")
    assert verify(subset, "ann").llr == pytest.approx(verify(subset, "ann-2", "ann").llr)
    assert carry_over_voiceprints(subset.database, subset.speakers.system.bundle.header) == 0
    assert verify(open_service(FULL_BUNDLE), "ann").llr == original_llr


def test_later_enrollment_updates_the_model_on_a_running_replica(open_service, gmm_only_bundle):
    full, subset = open_service(FULL_BUNDLE), open_service(gmm_only_bundle)
    enroll(subset, "ann")
    previous_llr = identify(subset, "ann").candidates[0].llr
    enroll(full, "ann", utterance_index=1)
    assert carry_over_voiceprints(subset.database, subset.speakers.system.bundle.header) == 1
    assert identify(subset, "ann").candidates[0].llr == pytest.approx(verify(subset, "ann").llr, abs=1e-3)
    assert verify(subset, "ann").llr != pytest.approx(previous_llr, abs=0.05)


def test_nothing_carries_over_to_more_or_other_components(open_service, gmm_only_bundle, speaker_bundle):
    old = open_service(gmm_only_bundle)
    enroll(old, "ann")
    for bundle in (FULL_BUNDLE, speaker_bundle):
        result = verify(open_service(bundle), "ann")
        assert (result.bundle, result.llr) == (old.speakers.fingerprint, pytest.approx(verify(old, "ann").llr))


def test_enrollments_carry_over_from_a_saved_format_1_bundle(open_service, gmm_only_bundle, database_url):
    with Database.open(Settings(database_url=database_url)) as database:
        import_store(FIXTURES / "speaker-plain.db", database, TEST_ACTOR)
    service = open_service(gmm_only_bundle)
    assert verify(service, "ann").llr > verify(service, "bob", "ann").llr
