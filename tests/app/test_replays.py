"""Replay detection in uploads, streams and calls, and the storage of acoustic fingerprints."""

from dataclasses import replace

import numpy as np
import pytest
from sqlalchemy import delete, func, select

from eigenvox.app.enrollment_sample import EnrollmentSample
from eigenvox.app.store.schema import get_utc_now
from eigenvox.app.store.speaker_tables import acoustic_fingerprints
from eigenvox.app.store.transfer import export_store, import_store
from eigenvox.app.streaming.results import CallResult
from eigenvox.engine.audio.decode import decode_audio
from eigenvox.engine.diarization.diarizer import Diarizer
from eigenvox.engine.extractors.voiceprint import Voiceprint
from eigenvox.engine.speaker.decision import Costs
from tests.support.stores import TEST_ACTOR
from tests.support.voices import SAMPLE_RATE, encode_wav, synthesize_speech

ENROLLMENT = synthesize_speech("ann", 8)
EXCERPT = 0.5 * ENROLLMENT[12_345:]
NEW_CALL = synthesize_speech("ann", 8, 1)


def extract_sample(service, samples):
    return EnrollmentSample.from_audio(Diarizer(service.speakers.system), decode_audio(encode_wav(samples)))


def enroll(service, samples):
    return service.speakers.writer.enroll("ann", extract_sample(service, samples), TEST_ACTOR)


def verify(service, samples):
    return service.speakers.verify("ann", extract_sample(service, samples).voiceprint, Costs(), TEST_ACTOR)


def count_fingerprints(service):
    with service.database.connect() as connection:
        return connection.scalar(select(func.count()).select_from(acoustic_fingerprints))


def test_another_replica_rejects_a_replay_until_its_enrollment_is_deleted(open_service):
    service, replica = open_service(), open_service()
    enrollment_id = enroll(service, ENROLLMENT).enrollment_id
    enroll(service, synthesize_speech("ann", 8, 2))
    replay, new_call = verify(replica, EXCERPT), verify(replica, NEW_CALL)
    assert (replay.decision, replay.reason, replay.llr > replay.threshold) == ("reject", "replay_detected", True)
    assert (new_call.decision, new_call.reason) == ("accept", None)

    identification = replica.speakers.identify(extract_sample(replica, EXCERPT).voiceprint, Costs(), TEST_ACTOR)
    assert (identification.speaker_id, identification.reason) == (None, "replay_detected")
    assert identification.candidates[0].llr == pytest.approx(replay.llr, abs=0.01)

    service.speakers.writer.delete_enrollment("ann", enrollment_id, TEST_ACTOR)
    assert (verify(replica, EXCERPT).decision, count_fingerprints(replica)) == ("accept", 1)
    service.speakers.writer.delete_speaker("ann", TEST_ACTOR)
    assert count_fingerprints(replica) == 0


def test_enrollment_without_a_fingerprint_gets_one_when_it_is_sent_again(open_service):
    service = open_service()
    enroll(service, ENROLLMENT)
    with service.database.begin_write() as connection:
        connection.execute(delete(acoustic_fingerprints))
    assert verify(service, EXCERPT).decision == "accept"
    assert enroll(service, ENROLLMENT).duplicate
    assert verify(service, EXCERPT).reason == "replay_detected"


def test_call_that_migrated_its_speaker_is_no_replay(open_service, other_extractor_bundle, monkeypatch):
    enroll(open_service(), ENROLLMENT)
    monkeypatch.setenv("EIGENVOX_MIGRATE_ON_VERIFY", "true")
    service, samples = open_service(other_extractor_bundle), synthesize_speech("ann", 16, 5)
    call = CallResult(call_id="live", stream_id="0" * 32, started_at=get_utc_now())
    service.calls.repository.insert_call(call)
    voiceprint, actor = extract_sample(service, samples).voiceprint, replace(TEST_ACTOR, stream_id=call.stream_id)
    service.speakers.migrate_from_stream("ann", voiceprint, Costs(), actor)
    result = service.speakers.verify("ann", voiceprint, Costs(), actor)
    assert (result.decision, result.bundle) == ("accept", service.speakers.fingerprint)
    assert verify(service, samples).reason == "replay_detected"


def test_fingerprint_survives_export_and_import(open_service, tmp_path):
    source, target = open_service(url=f"sqlite:///{tmp_path / 'source.db'}"), open_service()
    enroll(source, ENROLLMENT)
    export_store(source.database, tmp_path / "export.db", TEST_ACTOR)
    import_store(tmp_path / "export.db", target.database, TEST_ACTOR)
    assert verify(target, EXCERPT).reason == "replay_detected"


def test_fingerprint_is_independent_of_chunking_and_survives_serialization(open_service):
    diarizer, samples = Diarizer(open_service().speakers.system), np.r_[ENROLLMENT, NEW_CALL]
    stream = diarizer.create_stream(SAMPLE_RATE)
    for chunk in np.array_split(samples, 7):
        stream.accept_waveform(chunk)
        stream.get_partial_voiceprint()
    streamed = Voiceprint.from_bytes(stream.finalize().to_bytes()).acoustic_fingerprint
    assert len(streamed) > 350
    assert streamed.to_bytes() == diarizer.extract([samples], SAMPLE_RATE).acoustic_fingerprint.to_bytes()
