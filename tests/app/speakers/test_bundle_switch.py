"""A store that moves to another extractor keeps scoring everyone, each with the best bundle that they have."""

import json
import shutil
from pathlib import Path

import pytest
from fastapi.testclient import TestClient

from eigenvox.app.application import Application
from eigenvox.app.errors import ConflictError
from eigenvox.app.service import Service
from eigenvox.app.settings import Settings
from eigenvox.app.speakers import model_loader
from eigenvox.app.speakers.voice_options import VoiceOptions
from eigenvox.app.startup import format_startup_messages
from eigenvox.app.store.audit import Actor
from eigenvox.app.store.consent import Consent
from eigenvox.app.store.schema import get_utc_now
from eigenvox.app.streaming.results import CallResult
from eigenvox.engine.audio.decode import decode_audio
from eigenvox.engine.diarization.diarizer import Diarizer
from eigenvox.engine.errors import WeightsUnavailableError
from eigenvox.engine.speaker.decision import Costs
from tests.support.server import KEY
from tests.support.stores import TEST_ACTOR, enroll, enroll_member, extract_sample, identify, screen, verify
from tests.support.voices import SAMPLE_RATE, synthesize_speech, synthesize_wav

RELEASE = Path(__file__).parents[2] / "fixtures" / "release-0.1.0"


@pytest.fixture
def old(open_service, monkeypatch):
    monkeypatch.setenv("EIGENVOX_API_KEY", KEY)
    service = open_service()
    enroll(service, "ann", groups=["gold"], consent=Consent("form-1"))
    service.watchlists.put_watchlist("fraud", None, TEST_ACTOR)
    enroll_member(service, "eve")
    return service


@pytest.fixture
def migrating(old, open_service, other_extractor_bundle, monkeypatch):
    monkeypatch.setenv("EIGENVOX_MIGRATE_ON_VERIFY", "true")
    return open_service(other_extractor_bundle)


def verify_call(service, voice, seconds=16, **query):
    """Verify an upload against `ann`, and return her record."""
    client = TestClient(Application(service), headers={"Authorization": f"Bearer {KEY}"})
    client.post("/v1/speakers/ann/verify", params=query, content=synthesize_wav(voice, seconds, 5)).raise_for_status()
    return service.speakers.reader.get_speaker("ann")


def test_each_speaker_and_member_is_scored_by_their_own_bundle(old, open_service, other_extractor_bundle):
    new = open_service(other_extractor_bundle)
    old_bundle, new_bundle = old.speakers.fingerprint, new.speakers.fingerprint
    assert enroll(new, "bob", groups=["gold"]).bundle == enroll_member(new, "cy").bundle == new_bundle
    assert verify(new, "ann") == verify(old, "ann")
    assert screen(new, "eve").llr == screen(old, "eve").llr
    assert [(screen(new, voice).member_id, screen(new, voice).bundle) for voice in ("eve", "cy")] == [
        ("eve", old_bundle),
        ("cy", new_bundle),
    ]
    result = identify(new, "ann", group="gold")
    assert (result.speaker_id, result.gallery_size, result.unscored_count) == ("ann", 2, 0)
    assert {candidate.speaker_id: candidate.bundle for candidate in result.candidates} == {
        "ann": old_bundle,
        "bob": new_bundle,
    }
    assert (identify(old, "ann").unscored_count, screen(old, "eve").unscored_count) == (1, 1)

    for options in (VoiceOptions(exclude=["bob", "ann"]), VoiceOptions(exclude_groups=["gold"])):
        diarizer = options.create_diarizer(new.speakers)
        voiceprints = (extract_sample(new, voice, 9).voiceprint for voice in ("ann", "bob", "cy"))
        matches = [diarizer.selection.match_excluded(diarizer.system, part.list_voices()) for part in voiceprints]
        assert matches == [["ann"], ["bob"], [None]]


def test_speaker_moves_with_enough_new_speech_of_the_same_voice(old, open_service, other_extractor_bundle):
    new = open_service(other_extractor_bundle)
    with pytest.raises(ConflictError, match="would reject"):
        enroll(new, "ann", "bob")
    short = enroll(new, "ann", utterance_index=1, seconds=3)
    assert (short.status, short.bundle) == ("enrolled", verify(new, "ann").bundle)
    assert short.bundle == old.speakers.fingerprint

    long = enroll(new, "ann", utterance_index=2)
    result = identify(new, "ann")
    assert (result.gallery_size, result.candidates[0].bundle) == (1, new.speakers.fingerprint)
    assert new.speakers.select_system("ann").extractor is new.speakers.bundles[0].system.extractor

    new.speakers.writer.delete_enrollment("ann", long.enrollment_id, TEST_ACTOR)
    assert identify(new, "ann").candidates[0].bundle == old.speakers.fingerprint


def test_each_bundle_has_its_own_margin_sample(old, open_service, other_extractor_bundle):
    new = open_service(other_extractor_bundle)
    enroll(new, "bob")
    enroll(new, "cy")
    assert [len(bundle.margin_tracker.sync().estimate.speaker_margins) for bundle in new.speakers.bundles] == [2, 1]


def test_earlier_bundle_is_not_loaded_once_everyone_has_moved(old, open_service, other_extractor_bundle):
    new = open_service(other_extractor_bundle)
    enroll(new, "ann")
    assert len(open_service(other_extractor_bundle).speakers.bundles) == 2
    enroll_member(new, "eve")
    assert len(open_service(other_extractor_bundle).speakers.bundles) == 1


def test_speakers_of_an_unloadable_bundle_are_counted(old, open_service, other_extractor_bundle, monkeypatch):
    load_system = model_loader.load_speaker_system

    def fail_for_old_bundle(bundle, progress):
        if bundle.header.fingerprint == old.speakers.fingerprint:
            raise WeightsUnavailableError("No weights.")
        return load_system(bundle, progress)

    with monkeypatch.context() as patch:
        patch.setattr(model_loader, "load_speaker_system", fail_for_old_bundle)
        new = open_service(other_extractor_bundle)
    assert verify(new, "ann").reason == identify(new, "ann").reason == "needs_reenrolling"
    assert (identify(new, "ann").unscored_count, screen(new, "eve").unscored_count) == (1, 1)
    assert "re-enrolling: 1." in "".join(format_startup_messages(new))

    complete = open_service(other_extractor_bundle)
    call_voiceprint = extract_sample(new, "ann", 9).voiceprint
    assert complete.speakers.verify("ann", call_voiceprint, Costs(), TEST_ACTOR).reason == "needs_reenrolling"
    assert complete.screener.screen("fraud", call_voiceprint).unscored_count == 1


def test_verification_migrates_only_if_enabled_and_certain(old, open_service, other_extractor_bundle, monkeypatch):
    assert verify_call(open_service(other_extractor_bundle), "ann").bundle == old.speakers.fingerprint
    monkeypatch.setenv("EIGENVOX_MIGRATE_ON_VERIFY", "true")
    new = open_service(other_extractor_bundle)
    assert len(verify_call(new, "bob", cost_miss=1e6, cost_false_accept=1e-6).enrollments) == 1
    assert len(verify_call(new, "ann", seconds=6).enrollments) == 1
    speaker = verify_call(new, "ann")
    assert speaker.bundle == new.speakers.fingerprint
    assert [enrollment.consent_reference for enrollment in speaker.enrollments] == ["form-1", "form-1"]
    assert len(verify_call(new, "ann", seconds=17).enrollments) == 2
    assert new.audit.list_events(1, action="enroll")[0].outcome == "migrated"


def test_migrated_recording_counts_once_and_stays_erased(old, migrating):
    enrollment_id = verify_call(migrating, "ann").enrollments[1].enrollment_id
    repeated = enroll(migrating, "ann", utterance_index=5, seconds=16)
    assert (repeated.duplicate, repeated.enrollment_id) == (True, enrollment_id)
    migrating.speakers.writer.delete_enrollment("ann", enrollment_id, TEST_ACTOR)
    assert len(verify_call(migrating, "ann").enrollments) == 1


def test_migration_uses_the_stream_itself_and_not_a_deleted_one(old, migrating):
    speakers, calls = migrating.speakers, migrating.calls.repository
    voiceprint = Diarizer(speakers.system).extract([synthesize_speech("ann", 16, 5)], SAMPLE_RATE)

    def start_stream(stream_id):
        calls.insert_call(CallResult(call_id="reused", stream_id=stream_id, started_at=get_utc_now()))
        return Actor("tester", call_id="reused", stream_id=stream_id)

    deleted = start_stream("0")
    calls.delete_call("reused", TEST_ACTOR)
    speakers.migrate_from_stream("ann", voiceprint, Costs(), deleted)
    assert len(speakers.reader.get_speaker("ann").enrollments) == 1

    earlier, later = start_stream("1"), start_stream("2")
    speakers.migrate_from_stream("ann", voiceprint, Costs(), earlier)
    reasons = [speakers.verify("ann", voiceprint, Costs(), actor).reason for actor in (earlier, later)]
    assert reasons == [None, "replay_detected"]


def test_released_store_moves_to_another_bundle(tmp_path, other_extractor_bundle):
    shutil.copy(RELEASE / "store.db", tmp_path / "eigenvox.db")
    expected_llrs = json.loads((RELEASE / "expected.json").read_text())["llrs"]
    settings = Settings(data_dir=tmp_path, speaker_bundle=str(other_extractor_bundle), language_bundle="none")
    with Service.open(settings) as service:
        speakers = service.speakers
        voiceprint = speakers.system.extractor.extract_from_audio(decode_audio(RELEASE / "caller.flac"))
        llrs = {name: speakers.verify(name, voiceprint, Costs(), TEST_ACTOR).llr for name in expected_llrs}
        assert llrs == pytest.approx(expected_llrs, abs=0.05)
        assert speakers.reader.count_needing_reenrollment() == 0


@pytest.mark.usefixtures("tiny_weights")
@pytest.mark.parametrize("name", ["speaker-plain", "speaker-discount"])
def test_every_released_scorer_kind_gives_the_same_llr_as_an_earlier_bundle(tmp_path, speaker_bundle, name):
    fixtures, llrs = RELEASE.with_name("release-0.1.0-all-kinds"), []
    shutil.copy(fixtures / f"{name}.db", tmp_path / "eigenvox.db")
    for bundle in (None, str(speaker_bundle)):
        with Service.open(Settings(data_dir=tmp_path, speaker_bundle=bundle, language_bundle="none")) as service:
            voiceprint = service.speakers.system.extractor.extract_from_audio(decode_audio(fixtures / "caller.flac"))
            llrs.append(service.speakers.verify("ann", voiceprint, Costs(), TEST_ACTOR).llr)
    assert llrs[0] is not None
    assert llrs[1] == pytest.approx(llrs[0], abs=0.01)
