"""SpeakerService on each database, without HTTP."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import numpy as np
import pytest
from sqlalchemy import delete, func, insert, select

from eigenvox.app.errors import ConflictError, InvalidRequestError, NotFoundError, UnavailableError
from eigenvox.app.speakers import gallery
from eigenvox.app.speakers.scoring_models import ScoringModels, prune_models
from eigenvox.app.store.schema import get_utc_now, metadata
from eigenvox.app.store.speaker_tables import scoring_models
from eigenvox.engine.speaker.decision import Costs, compute_gallery_posteriors, get_unidentified_reason
from tests.support.stores import TEST_ACTOR, enroll, extract_sample, identify, verify


def get_candidate_ids(result):
    return [candidate.speaker_id for candidate in result.candidates]


def test_status_is_enrolled_when_total_speech_reaches_the_minimum(open_service):
    service = open_service()
    first = enroll(service, "ann", seconds=3)
    assert first.status == "enrolling"
    assert first.speech_seconds + first.speech_seconds_needed == pytest.approx(5, abs=0.011)
    assert (verify(service, "ann").reason, identify(service, "ann").reason) == ("still_enrolling", "empty_gallery")

    repeated = enroll(service, "ann", seconds=3)
    assert (repeated.duplicate, repeated.enrollment_id, repeated.status) == (True, first.enrollment_id, "enrolling")

    assert enroll(service, "ann", utterance_index=1, seconds=3).status == "enrolled"
    assert (verify(service, "ann").decision, verify(service, "ann", "bob").decision) == ("accept", "reject")

    service.speakers.writer.delete_enrollment("ann", first.enrollment_id, TEST_ACTOR)
    assert (verify(service, "ann").reason, get_candidate_ids(identify(service, "ann"))) == ("still_enrolling", [])


def test_llr_uses_only_the_remaining_enrollments(open_service):
    service = open_service()
    system = service.speakers.system
    ids = [enroll(service, "ann", utterance_index=utterance_index).enrollment_id for utterance_index in range(3)]
    service.speakers.writer.delete_enrollment("ann", ids[1], TEST_ACTOR)
    models = system.enroll([[extract_sample(service, "ann", utterance_index).voiceprint for utterance_index in (0, 2)]])
    expected = system.compute_llr(models, system.prepare_tests([extract_sample(service, "ann", 9).voiceprint])).item()
    assert verify(service, "ann").llr == pytest.approx(expected, abs=0.01)


def test_rejected_or_failed_enrollment_stores_nothing(open_service, monkeypatch):
    service = open_service()
    with pytest.raises(InvalidRequestError, match="at least 1 s"):
        enroll(service, "ann", seconds=0.5)
    monkeypatch.setattr(ScoringModels, "replace_models", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        enroll(service, "ann")
    monkeypatch.undo()
    enroll(service, "bob")  # commits on the same connection
    assert [speaker.speaker_id for speaker in service.speakers.reader.list_speakers(10).speakers] == ["bob"]


def test_mismatched_voice_requires_force(open_service):
    service = open_service()
    enroll(service, "ann")
    with pytest.raises(ConflictError) as error_info:
        enroll(service, "ann", "bob")
    assert error_info.value.code == "voice_mismatch"
    assert len(service.speakers.reader.get_speaker("ann").enrollments) == 1
    enroll(service, "ann", "bob", force=True)
    assert [event.outcome for event in service.audit.list_events(10)] == ["forced", "voice_mismatch", "enrolled"]


def test_identify_matches_verify_and_rejects_an_out_of_set_caller(open_service):
    service = open_service()
    names = ["ann", "bob", "cy", "di"]
    for name in names:
        enroll(service, name)
    result = identify(service, "bob")
    llrs = np.array([verify(service, name, "bob").llr for name in get_candidate_ids(result)])
    assert (result.speaker_id, sorted(get_candidate_ids(result))) == ("bob", names)
    assert [candidate.llr for candidate in result.candidates] == pytest.approx(sorted(llrs, reverse=True), abs=1e-3)
    joint = np.exp(llrs) * 0.5 / len(names)
    assert [c.probability for c in result.candidates] == pytest.approx(joint / (joint.sum() + 0.5), rel=1e-2)

    out_of_set_result = identify(service, "zoe")
    is_probably_enrolled = sum(candidate.probability for candidate in out_of_set_result.candidates) > 0.5
    assert (out_of_set_result.speaker_id, out_of_set_result.reason) == (
        None,
        "unsure" if is_probably_enrolled else "no_match",
    )
    enroll(service, "bob-again", "bob")
    duplicate_result = identify(service, "bob", top_k=1)
    assert (duplicate_result.speaker_id, duplicate_result.reason, len(duplicate_result.candidates)) == (
        None,
        "ambiguous",
        1,
    )


@pytest.mark.parametrize(
    ("ratios", "reason"),
    [([9901], None), ([9000, 901], "ambiguous"), ([9899], "unsure"), ([60, 41], "unsure"), ([99], "no_match")],
)
def test_unidentified_reason_for_likelihood_ratios_in_a_gallery_of_100(ratios, reason):
    assert get_unidentified_reason(compute_gallery_posteriors(np.log(ratios), 100, Costs.prior), Costs()) == reason


def test_a_large_gallery_is_shortlisted_and_rescored_exactly(open_service, monkeypatch):
    service = open_service()
    for index in range(20):
        enroll(service, f"p{index}", groups=["few"] if index < 4 else [])
    exhaustive = identify(service, "p3", top_k=1)
    monkeypatch.setattr(gallery, "MAX_EXHAUSTIVE_SIZE", 2)
    monkeypatch.setattr(gallery, "SHORTLIST_SIZE", 2)
    monkeypatch.setattr(gallery, "CHANGE_BATCH_SIZE", 3)
    replica = open_service()
    for group, size in ((None, 20), ("few", 4)):
        result = identify(replica, "p3", top_k=1, group=group)
        assert (get_candidate_ids(result), result.gallery_size) == (["p3"], size)
        assert result.candidates[0].llr == pytest.approx(exhaustive.candidates[0].llr, abs=1e-3)
    assert len(identify(replica, "p3", top_k=1000).candidates) == 20


def test_a_search_can_be_limited_to_a_group_or_to_ids(open_service):
    service = open_service()
    for name, groups in {"ann": ["gold", "uk"], "bob": ["gold"], "cy": []}.items():
        enroll(service, name, groups=groups)

    def search_ids(**filters):
        return sorted(get_candidate_ids(identify(service, "ann", **filters)))

    assert search_ids(group="gold") == ["ann", "bob"]
    assert search_ids(speaker_ids=["bob", "cy", "nobody"]) == ["bob", "cy"]
    assert search_ids(group="gold", speaker_ids=["bob", "cy"]) == ["bob"]
    assert search_ids(group="none") == search_ids(speaker_ids=[]) == []
    service.speakers.writer.set_membership("ann", "gold", TEST_ACTOR, is_member=False)
    service.speakers.writer.delete_speaker("bob", TEST_ACTOR)
    assert search_ids(group="gold") == []
    enroll(service, "di")  # reuses bob's index slot
    assert (search_ids(group="gold"), search_ids(group="uk")) == ([], ["ann"])


def test_replicas_see_changes_immediately(open_service):
    replica, other_replica = open_service(), open_service()
    enroll(replica, "ann")
    assert identify(other_replica, "ann").speaker_id == "ann"
    enroll(replica, "ann", utterance_index=1)
    assert identify(other_replica, "ann").candidates[0].llr == pytest.approx(verify(replica, "ann").llr, abs=1e-3)

    replica.speakers.writer.delete_speaker("ann", TEST_ACTOR)
    with pytest.raises(NotFoundError):
        verify(other_replica, "ann")
    enroll(replica, "ann", "bob")  # the id goes to someone else before the other replica has searched again
    assert (identify(other_replica, "ann").speaker_id, identify(other_replica, "bob").speaker_id) == (None, "ann")
    replica.speakers.writer.delete_speaker("ann", TEST_ACTOR)
    assert get_candidate_ids(identify(other_replica, "bob")) == []


@pytest.mark.parametrize("enrolled_since", [[], ["cy"], ["cy", "di", "eve"]])
def test_gallery_resyncs_after_a_database_restore(open_service, enrolled_since):
    service, other_replica = open_service(), open_service()
    enroll(service, "ann")
    with service.database.connect() as connection:
        backup = {table: connection.execute(select(table)).mappings().all() for table in metadata.sorted_tables}
    enroll(service, "bob")
    service.speakers.writer.delete_speaker("ann", TEST_ACTOR)
    assert get_candidate_ids(identify(service, "bob")) == ["bob"]

    with service.database.begin_write() as connection:
        for table in reversed(backup):
            connection.execute(delete(table))
        for table, rows in backup.items():
            for row in rows:
                connection.execute(insert(table), dict(row))
    for name in enrolled_since:
        enroll(other_replica, name)
    assert sorted(get_candidate_ids(identify(service, "bob"))) == ["ann", *enrolled_since]


def test_audit_events_contain_the_enrollment_id_and_the_group(open_service):
    service = open_service()
    writer, enrollment_id = service.speakers.writer, enroll(service, "ann", groups=["gold"]).enrollment_id
    for _ in range(2):  # the second changes nothing
        writer.set_membership("ann", "gold", TEST_ACTOR, is_member=False)
    writer.delete_enrollment("ann", enrollment_id, TEST_ACTOR)
    assert [(event.action, event.subject) for event in reversed(service.audit.list_events(9, speaker_id="ann"))] == [
        ("join_group", "gold"),
        ("enroll", enrollment_id),
        ("leave_group", "gold"),
        ("delete_enrollment", enrollment_id),
    ]


def test_concurrent_changes_are_applied_once_and_visible_to_all_replicas(open_service):
    replicas = [open_service() for _ in range(3)]
    samples = [extract_sample(replicas[0], "ann", utterance_index) for utterance_index in range(4)]

    def enroll_and_delete(index):
        writer, observer = replicas[index % 3].speakers.writer, replicas[(index + 1) % 3]
        duplicate = writer.enroll("ann", samples[index % 4], TEST_ACTOR).duplicate
        writer.enroll(f"p{index}", samples[0], TEST_ACTOR)
        assert f"p{index}" in get_candidate_ids(identify(observer, "ann", top_k=100))
        writer.delete_speaker(f"p{index}", TEST_ACTOR)
        assert f"p{index}" not in get_candidate_ids(identify(observer, "ann", top_k=100))
        return duplicate

    with ThreadPoolExecutor(6) as pool:
        assert sum(pool.map(enroll_and_delete, range(24))) == 20
    for utterance_index in range(4):
        enroll(replicas[0], "in-turn", "ann", utterance_index)
    assert verify(replicas[1], "ann").llr == pytest.approx(verify(replicas[1], "in-turn", "ann").llr, abs=1e-3)


def test_new_back_end_derives_models_from_stored_voiceprints(open_service, recalibrated_bundle):
    old = open_service()
    for name in ("ann", "bob"):
        enroll(old, name)
    new = open_service(recalibrated_bundle)
    assert verify(new, "ann").decision == "accept"
    assert verify(new, "ann").llr != verify(old, "ann").llr
    assert identify(new, "bob").speaker_id == "bob"

    enroll(old, "ann", utterance_index=1)  # a replica that has not been upgraded yet
    for utterance_index in (0, 1):
        enroll(new, "twin", "ann", utterance_index)
    assert [c.llr for c in identify(new, "ann", top_k=2).candidates] == pytest.approx(
        [verify(new, "twin", "ann").llr] * 2, abs=1e-3
    )

    assert prune_models(new.database, new.speakers.fingerprint) == 2
    with new.database.connect() as connection:
        assert connection.scalar(select(func.count()).select_from(scoring_models)) == 3
    assert verify(old, "bob").decision == "accept"


def test_switching_extractors_preserves_voiceprints(open_service, other_extractor_bundle):
    old = open_service()
    first = enroll(old, "ann")
    enroll(old, "bob")
    before = verify(old, "ann").llr

    new = open_service(other_extractor_bundle)
    assert verify(new, "ann").llr == before
    assert enroll(new, "ann").enrollment_id == first.enrollment_id
    assert verify(new, "ann").llr > 0
    assert [speaker.bundle for speaker in new.speakers.reader.list_speakers(10).speakers] == [
        new.speakers.fingerprint,
        old.speakers.fingerprint,
    ]

    assert open_service(None).speakers.fingerprint == old.speakers.fingerprint
    new.activate_named_bundles(TEST_ACTOR)
    assert open_service(None).speakers.fingerprint == new.speakers.fingerprint
    restored = open_service(old.speakers.fingerprint)
    assert (verify(restored, "ann").llr, restored.speakers.reader.count_needing_reenrollment()) == (before, 0)

    restored.speakers.writer.delete_enrollment("ann", first.enrollment_id, TEST_ACTOR)
    assert verify(new, "ann").reason == "still_enrolling"


def test_opt_out_blocks_enrollment_until_deleted(open_service):
    service = open_service()
    enroll(service, "ann")
    for name in ("ann", "never-enrolled"):
        service.speakers.writer.delete_speaker(name, TEST_ACTOR, opt_out=True)
        with pytest.raises(ConflictError, match="opted out"):
            enroll(service, name, force=True)
    assert service.speakers.reader.count_speakers() == 0
    service.speakers.writer.delete_opt_out("ann", TEST_ACTOR)
    assert enroll(service, "ann").status == "enrolled"


def test_only_unused_voiceprints_expire(open_service):
    service = open_service()
    for name in ("ann", "bob", "cy", "di"):
        enroll(service, name)
    cutoff = get_utc_now()
    verify(service, "ann")
    identify(service, "bob")
    enroll(service, "cy", utterance_index=1)
    assert service.speakers.writer.expire_speakers(cutoff) == 1
    assert sorted(get_candidate_ids(identify(service, "di"))) == ["ann", "bob", "cy"]
    assert [(event.speaker_id, event.outcome) for event in service.audit.list_events(9, actor="expiry")] == [
        ("di", "expired")
    ]

    service.audit.delete_events_before(cutoff)
    assert [event.action for event in service.audit.list_events(9, speaker_id="ann")] == ["verify"]


def test_slow_index_rebuild_fails_identify_but_not_verify(open_service, recalibrated_bundle, monkeypatch):
    enroll(open_service(), "ann")
    service, started, release = open_service(recalibrated_bundle), threading.Event(), threading.Event()
    derive = service.speakers.models.derive_models

    def derive_when_released(speaker_ids):
        if not started.is_set():
            started.set()
            release.wait(30)
        return derive(speaker_ids)

    monkeypatch.setattr(service.speakers.models, "derive_models", derive_when_released)
    monkeypatch.setattr(gallery, "SYNC_TIMEOUT_SECONDS", 0)
    with ThreadPoolExecutor(1) as pool:
        sync_future = pool.submit(service.speakers.gallery.sync)
        started.wait(30)
        with pytest.raises(UnavailableError, match="rebuilt"):
            identify(service, "ann")
        assert verify(service, "ann").decision == "accept"
        release.set()
        sync_future.result()
    assert identify(service, "ann").speaker_id == "ann"


@pytest.mark.parametrize(("llr", "is_refused"), [(-0.1, True), (0.1, False)])
def test_addition_is_refused_exactly_if_verify_rejects_it(open_service, monkeypatch, llr, is_refused):
    service = open_service()
    assert enroll(service, "ann").created
    monkeypatch.setattr(type(service.speakers.system), "compute_llr", lambda *_: np.full((1, 1), llr))
    assert (verify(service, "ann").decision == "reject") == is_refused
    with pytest.raises(ConflictError, match="would reject") if is_refused else nullcontext():
        assert not enroll(service, "ann", utterance_index=1).created
