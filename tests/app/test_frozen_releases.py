"""The data that each release stored still opens, and gives the same scores."""

import asyncio
import json
import shutil
from pathlib import Path

import pytest

from eigenvox.app.enrollment_sample import EnrollmentSample
from eigenvox.app.errors import ConflictError
from eigenvox.app.service import Service
from eigenvox.app.settings import Settings
from eigenvox.app.speakers.scoring_models import prune_models
from eigenvox.app.store.database import Database
from eigenvox.app.store.transfer import import_store
from eigenvox.engine.audio.decode import decode_audio
from eigenvox.engine.bundle.removed_settings import REMOVED_SCORER_KINDS
from eigenvox.engine.extractors.voiceprint import Voiceprint
from eigenvox.engine.speaker import scoring
from eigenvox.engine.speaker.decision import Costs
from tests.support.server import Server
from tests.support.stores import TEST_ACTOR

FIXTURES = Path(__file__).parents[1] / "fixtures"
RELEASES = ["0.1.0"]
ALL_KINDS = FIXTURES / "release-0.1.0-all-kinds"


@pytest.fixture(params=RELEASES)
def release(request):
    return FIXTURES / f"release-{request.param}"


def assert_store_matches(service, release):
    expected = json.loads((release / "expected.json").read_text())
    speakers = service.speakers
    enrolled, caller = (
        EnrollmentSample.from_audio(speakers.system.extractor, decode_audio(release / name))
        for name in ("enrolled.flac", "caller.flac")
    )
    assert [event.outcome for event in service.audit.list_events(9, speaker_id="di", action="delete")] == ["deleted"]
    for _ in ("stored models", "models rebuilt from the voiceprints"):
        llrs = {name: speakers.verify(name, caller.voiceprint, Costs(), TEST_ACTOR).llr for name in expected["llrs"]}
        assert llrs == pytest.approx(expected["llrs"], abs=0.05)
        assert speakers.identify(caller.voiceprint, Costs(), TEST_ACTOR, group="gold").speaker_id == "ann"
        assert prune_models(service.database, "no such back end") == 2
    assert speakers.verify("cy", caller.voiceprint, Costs(), TEST_ACTOR).reason == "still_enrolling"
    assert speakers.writer.enroll("ann", enrolled, TEST_ACTOR).enrollment_id == expected["enrollment_id"]
    with pytest.raises(ConflictError, match="opted out"):
        speakers.writer.enroll("di", enrolled, TEST_ACTOR)
    assert asyncio.run(service.authenticator.authenticate(expected["key_of_this_store_only"])).name == "ivr"


@pytest.mark.parametrize("uses_bundle_file", [False, True])
def test_store_opens_with_its_saved_bundle_or_the_bundle_file(release, tmp_path, uses_bundle_file):
    shutil.copy(release / "store.db", tmp_path / "eigenvox.db")
    bundle = str(release / "speaker.eigenvox") if uses_bundle_file else None
    with Service.open(Settings(data_dir=tmp_path, speaker_bundle=bundle, language_bundle="none")) as service:
        assert_store_matches(service, release)


def test_export_imports(release, open_service, database_url):
    with Database.open(Settings(database_url=database_url)) as database:
        import_store(release / "store.db", database, TEST_ACTOR)
    assert_store_matches(open_service(None), release)


def read_expected(name):
    return json.loads((ALL_KINDS / f"{name}.json").read_text())


@pytest.mark.usefixtures("tiny_weights")
@pytest.mark.parametrize("name", ["speaker-discount", "speaker-plain"])
def test_stored_voiceprints_keep_the_score_of_every_voice_scorer(name, open_service, database_url):
    with Database.open(Settings(database_url=database_url)) as database:
        import_store(ALL_KINDS / f"{name}.db", database, TEST_ACTOR)
    speakers = open_service(None).speakers
    extracted = speakers.system.extractor.extract_from_audio(decode_audio(ALL_KINDS / "caller.flac"))
    stored = Voiceprint.from_bytes((ALL_KINDS / f"{name}.voiceprint").read_bytes())
    stored.stats.frame_features.update(
        extracted.stats.frame_features
    )  # GMM-UBM scoring needs frames, which are not stored
    tests = speakers.system.prepare_tests([stored])
    scorers = [scorer for scorer in read_expected(name)["scorers"] if scorer["kind"] not in REMOVED_SCORER_KINDS]
    for speaker_id in ("ann", "bob"):
        models = speakers.models.load_models([speaker_id])[speaker_id]
        scores = scoring.compute_normalized_scores(speakers.system.scorers, models, tests).ravel()
        assert scores == pytest.approx([scorer["scores"][speaker_id] for scorer in scorers], abs=0.01)


@pytest.mark.usefixtures("tiny_weights")
@pytest.mark.parametrize("name", ["speaker-discount", "speaker-plain"])
def test_served_store_keeps_its_speakers_and_its_enrolled_language(name, tmp_path):
    expected = read_expected(name)
    shutil.copy(ALL_KINDS / f"{name}.db", tmp_path / "eigenvox.db")
    with Server(tmp_path, "--language-bundle", ALL_KINDS / expected["language_bundle"]) as server:

        def post(path, file_name):
            return server.client.post(path, content=(ALL_KINDS / file_name).read_bytes()).raise_for_status().json()

        llrs = {speaker: post(f"/v1/speakers/{speaker}/verify", "caller.flac")["llr"] for speaker in expected["llrs"]}
        languages = post("/v1/languages/identify", "klingon.flac")["languages"]
    if name == "speaker-plain":
        assert llrs == pytest.approx(expected["llrs"], abs=0.05)
    else:  # its LLRs no longer have the discount
        assert llrs["ann"] > 5 and llrs["bob"] < -3
    probabilities = {entry["language"]: entry["probability"] for entry in languages}
    assert probabilities["tlh"] == pytest.approx(expected["language_probabilities"]["tlh"], rel=0.3)
    assert probabilities == pytest.approx(expected["language_probabilities"], abs=0.05)
