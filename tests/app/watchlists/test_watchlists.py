"""Watchlists in a store: members are scored as speakers are, and are otherwise separate from them."""

from datetime import timedelta

import pytest

from eigenvox.app.errors import ConflictError, NotFoundError
from eigenvox.app.store.database import Database
from eigenvox.app.store.schema import get_utc_now
from eigenvox.app.store.transfer import export_store, import_store
from tests.support.stores import TEST_ACTOR, enroll, enroll_member, extract_sample, identify, screen, verify


@pytest.fixture
def service(open_service):
    service = open_service()
    service.watchlists.put_watchlist("fraud", None, TEST_ACTOR)
    return service


def test_member_is_flagged_on_another_replica_with_a_speakers_llr(service, open_service):
    replica = open_service()
    assert screen(replica, "eve").risk == "low"
    enroll_member(service, "eve")
    enroll_member(service, "bob")
    enroll(service, "eve-as-speaker", "eve")
    hit, miss = screen(replica, "eve"), screen(replica, "ann")
    assert (hit.risk, hit.member_id, hit.scored_count, hit.unscored_count) == ("high", "eve", 2, 0)
    assert hit.llr == pytest.approx(verify(replica, "eve-as-speaker", "eve").llr, abs=0.01)
    assert hit.probability > 0.9
    assert (miss.risk, miss.member_id) == ("low", None)

    service.watchlists.delete_member("fraud", "eve", TEST_ACTOR)
    assert (screen(replica, "eve").risk, screen(replica, "eve").scored_count) == ("low", 1)


def test_members_are_not_speakers(service):
    enroll_member(service, "eve")
    enroll_member(service, "ann", "bob")
    enroll(service, "ann")
    speakers = service.speakers
    assert [candidate.speaker_id for candidate in identify(service, "eve").candidates] == ["ann"]
    assert [speaker.speaker_id for speaker in speakers.reader.list_speakers(9).speakers] == ["ann"]
    assert speakers.reader.count_speakers() == len(speakers.margin_tracker.sync().estimate.speaker_margins) == 1
    assert screen(service, "ann").risk == "low"
    with pytest.raises(NotFoundError):
        verify(service, "eve")

    assert speakers.writer.expire_speakers(get_utc_now() + timedelta(1)) == 1
    assert [screen(service, voice).member_id for voice in ("eve", "bob")] == ["eve", "ann"]


def test_lists_are_independent_and_deleting_one_erases_its_members(service):
    service.watchlists.put_watchlist("other", None, TEST_ACTOR)
    enroll_member(service, "eve")
    enroll_member(service, "eve", "bob", name="other")
    assert screen(service, "bob").risk == "low"
    service.watchlists.delete_watchlist("fraud", TEST_ACTOR)
    assert screen(service, "bob", "other").member_id == "eve"
    with service.database.connect() as connection:
        assert connection.exec_driver_sql("SELECT count(*) FROM voiceprints").scalar() == 1
    for operation in (screen, enroll_member):
        with pytest.raises(NotFoundError, match="no watchlist fraud"):
            operation(service, "eve")


def test_those_who_cannot_be_scored_are_counted(service):
    enroll_member(service, "eve", seconds=3)
    enroll(service, "cy", seconds=3, groups=["gold"])
    result = screen(service, "eve")
    assert (result.risk, result.llr, result.unscored_count) == ("unknown", None, 1)
    filters = ({}, {"group": "gold"}, {"group": "silver"}, {"speaker_ids": ["cy"]}, {"speaker_ids": ["ann"]})
    assert [identify(service, "cy", **options).unscored_count for options in filters] == [1, 1, 0, 1, 0]

    enroll_member(service, "eve", utterance_index=1)
    service.speakers.writer.delete_speaker("cy", TEST_ACTOR)
    assert (screen(service, "eve").risk, screen(service, "eve").unscored_count) == ("high", 0)
    assert identify(service, "cy", group="gold").unscored_count == 0
    assert service.screener.screen("fraud", extract_sample(service, "eve", seconds=0.5).voiceprint).risk == "unknown"


def test_threshold_rises_with_the_size_a_lower_rate_and_repeated_tests(service):
    enroll_member(service, "eve")
    thresholds = [screen(service, "ann").threshold]
    enroll_member(service, "bob")
    thresholds.append(screen(service, "ann").threshold)
    service.watchlists.put_watchlist("fraud", 0.001, TEST_ACTOR)
    assert service.watchlists.put_watchlist("fraud", None, TEST_ACTOR).false_alarm_rate == 0.001
    thresholds += [screen(service, "ann").threshold, screen(service, "ann", is_interim=True).threshold]
    assert thresholds == sorted(set(thresholds))


def test_threshold_rises_on_a_site_whose_speakers_score_alike(service, monkeypatch):
    enroll_member(service, "eve")
    for index in range(8):
        enroll(service, f"speaker-{index}")
    before = screen(service, "ann").threshold
    system_type = type(service.speakers.system)
    compute_llr = system_type.compute_llr
    monkeypatch.setattr(system_type, "compute_llr", lambda *arguments: compute_llr(*arguments).clip(-2, 0) + 6)
    enroll(service, "speaker-8")
    service.speakers.margin_tracker.sync()
    assert screen(service, "ann").threshold > max(before, 6)


def test_members_addition_needs_the_same_voice(service):
    assert enroll_member(service, "eve").created
    with pytest.raises(ConflictError, match="reject this voice as eve"):
        enroll_member(service, "eve", "bob")
    assert not enroll_member(service, "eve", "bob", force=True).created


def test_export_and_import_keep_watchlists(service, open_service, tmp_path):
    service.watchlists.put_watchlist("fraud", 0.005, TEST_ACTOR)
    enroll_member(service, "eve")
    export_store(service.database, tmp_path / "export.db", TEST_ACTOR)
    with Database.open(tmp_path / "target.db") as target:
        import_store(tmp_path / "export.db", target, TEST_ACTOR)
    restored = open_service(url=f"sqlite:///{tmp_path / 'target.db'}")
    assert restored.watchlists.list_watchlists() == service.watchlists.list_watchlists()
    assert screen(restored, "eve") == screen(service, "eve")
