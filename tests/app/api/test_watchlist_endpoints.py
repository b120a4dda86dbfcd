"""Watchlists and the safe defaults of enrollment, through a real server and the Python client."""

import numpy as np
import pytest

import eigenvox
from eigenvox.app.scopes import Scope
from eigenvox.app.store.database import STORE_FILE, Database
from eigenvox.app.store.keys import ApiKeyRepository
from tests.support.api import ANN_SECOND_WAV, BOB_WAV, get_error
from tests.support.server import UNREACHABLE_URL
from tests.support.stores import TEST_ACTOR
from tests.support.streams import stream_samples
from tests.support.voices import SAMPLE_RATE, synthesize_speech, synthesize_wav

EVE_WAV, EVE_SECOND_WAV = (synthesize_wav("eve", 8, index) for index in range(2))


@pytest.fixture
def api(server, monkeypatch):
    """A Python client, with `eve` on the list `fraud`."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    assert server.client.put("/v1/watchlists/fraud").json()["false_alarm_rate"] == 0.02
    with eigenvox.Client(server.url, server.key) as api:
        assert api.enroll_member("fraud", "eve", EVE_WAV).created
        yield api
        api.delete_watchlist("fraud")


def create_headers(server, name, scope):
    with Database.open(server.data_dir / STORE_FILE) as database:
        return {"Authorization": f"Bearer {ApiKeyRepository(database).create_key(name, [scope], TEST_ACTOR)}"}


def test_lists_and_members_can_be_managed(api, client):
    assert client.post("/v1/watchlists/fraud/members/eve/enrollments", content=EVE_WAV).status_code == 200
    added = api.enroll_member("fraud", "bob", BOB_WAV)
    assert api.put_watchlist("fraud", false_alarm_rate=0.001) == api.get_watchlist("fraud")
    assert [(entry.false_alarm_rate, entry.member_count) for entry in api.list_watchlists().watchlists] == [(0.001, 2)]
    page = api.list_members("fraud", limit=1)
    assert (page.members, page.next) == ([api.get_member("fraud", "bob")], "bob")
    assert [member.member_id for member in api.list_members("fraud", after=page.next).members] == ["eve"]

    api.delete_member_enrollment("fraud", "bob", added.enrollment_id)
    assert api.get_member("fraud", "bob").status == "enrolling"
    api.delete_member("fraud", "bob")
    assert get_error(client.delete("/v1/watchlists/fraud/members/bob")) == (404, "member_not_found")
    for body in ({"false_alarm_rate": 0}, {"false_alarm_rates": 0.1}):
        assert get_error(client.put("/v1/watchlists/fraud", json=body)) == (422, "invalid_request")
    assert "Content-Type" in client.put("/v1/watchlists/fraud", content='{"false_alarm_rate": 0.1}').json()["detail"]


def test_verify_identify_and_enrollment_are_screened_and_audited(api, client):
    genuine = api.verify("ann", ANN_SECOND_WAV, watchlist="fraud")
    assert (genuine.decision, genuine.watchlist.risk) == ("accept", "low")
    assert "watchlist" not in client.post("/v1/speakers/ann/verify", content=ANN_SECOND_WAV).json()
    assert api.verify("ann", EVE_SECOND_WAV, watchlist="fraud").watchlist.member_id == "eve"
    assert api.identify(EVE_SECOND_WAV, watchlist="fraud").watchlist.member_id == "eve"
    response = client.post("/v1/speakers/new/enrollments?watchlist=fraud&force=true", content=EVE_SECOND_WAV)
    assert get_error(response) == (409, "watchlist_match")
    assert client.get("/v1/speakers/new").status_code == 404
    hits = api.list_audit_events(action="watchlist_hit", limit=3).events
    assert [(hit.outcome, hit.speaker_id, hit.watchlist_member_id) for hit in hits[::2]] == [
        ("enroll", "new", "eve"),
        ("verify", "ann", "eve"),
    ]


def test_unknown_list_or_group_is_not_found(api, client):
    for path in ("speakers/ann/verify", "identify", "speakers/new/enrollments"):
        response = client.post(f"/v1/{path}?watchlist=missing", content=BOB_WAV)
        assert get_error(response) == (404, "watchlist_not_found")
    assert get_error(client.post("/v1/identify?group=missing", content=BOB_WAV)) == (404, "group_not_found")
    with pytest.raises(eigenvox.NotFoundError, match="no watchlist missing"):
        api.open_stream(watchlist="missing", sample_rate=SAMPLE_RATE).finish()


def test_stream_keeps_screening_after_an_early_accept(api, server):
    ann, eve = (synthesize_speech(voice, 8, 3) for voice in ("ann", "eve"))
    results = stream_samples(server, ann, speaker_id="ann", watchlist="fraud")
    first_accept = next(result for result in results if result["speaker"]["decision"] == "accept")
    assert (first_accept["final"], first_accept["watchlist"]["risk"]) == (False, "low")
    assert (results[-1]["ended"], results[-1]["speaker"]) == ("stopped", first_accept["speaker"])
    assert results[-1]["watchlist"]["llr"] != first_accept["watchlist"]["llr"]

    assert stream_samples(server, eve, watchlist="fraud")[-1]["ended"] == "decided"
    results = stream_samples(server, eve, watchlist="fraud", early=False, call_id="eve-call")
    assert [result["watchlist"]["member_id"] for result in results[-2:]] == ["eve", "eve"]
    assert len(api.list_audit_events(action="watchlist_hit", call_id="eve-call").events) == 1
    assert api.identify(call_id="eve-call", watchlist="fraud").watchlist.member_id == "eve"
    assert not api.enroll_member("fraud", "eve", call_id="eve-call").created
    api.delete_member("fraud", "eve")
    with pytest.raises(eigenvox.NotFoundError):
        api.get_call("eve-call")


@pytest.mark.parametrize("path", ["speakers/ann/verify", "identify", "speakers/new/enrollments"])
def test_erasing_a_member_erases_a_call_that_matched_by_call_id(api, server, client, path):
    stream_samples(server, synthesize_speech("eve", 6, 3), call_id="screened")
    assert "eve" in client.post(f"/v1/{path}?call_id=screened&watchlist=fraud").text
    api.delete_member("fraud", "eve")
    assert get_error(client.get("/v1/calls/screened")) == (404, "call_not_found")


def test_erasing_a_member_ends_the_stream_that_matched(api):
    with api.open_stream(watchlist="fraud", early=False, sample_rate=SAMPLE_RATE) as stream:
        stream.send_audio(synthesize_speech("eve", 8, 3))
        while not (stream.result and stream.result.watchlist.member_id):
            assert stream.receive_result(60)
        api.delete_member("fraud", "eve")
        with pytest.raises(eigenvox.ServiceError) as exception_info:
            stream.finish()
    assert exception_info.value.code == "call_deleted"


def test_force_and_removal_need_the_admin_scope(api, server, client):
    headers = create_headers(server, "analyst", Scope.ENROLL)
    member_path = "/v1/watchlists/fraud/members/eve"
    assert client.post(f"{member_path}/enrollments", content=EVE_SECOND_WAV, headers=headers).status_code == 201
    for response in (
        client.post(f"{member_path}/enrollments?force=true", content=BOB_WAV, headers=headers),
        client.post("/v1/speakers/ann/enrollments?force=true", content=BOB_WAV, headers=headers),
        client.put("/v1/watchlists/fraud", headers=headers),
        client.delete(member_path, headers=headers),
        client.delete("/v1/watchlists/fraud", headers=headers),
    ):
        assert get_error(response) == (403, "forbidden")


def test_new_ids_cannot_consist_only_of_dots(api, server, client):
    for response in (
        client.post("/v1/speakers/%2E%2E/enrollments", content=BOB_WAV),
        client.post("/v1/speakers/new/enrollments?group=..", content=BOB_WAV),
        client.put("/v1/speakers/ann/groups/%2E"),
        client.put("/v1/watchlists/..."),
        client.put("/v1/webhooks/...", json={"url": UNREACHABLE_URL, "events": ["watchlist.hit"]}),
        client.post("/v1/watchlists/fraud/members/%2E/enrollments", content=BOB_WAV),
    ):
        assert get_error(response) == (422, "invalid_request")
        assert "other than a dot" in response.json()["detail"]
    assert client.get("/v1/speakers/new").status_code == 404
    assert stream_samples(server, np.zeros(800), call_id="..")[-1]["error"]["code"] == "invalid_request"
    with pytest.raises(eigenvox.InvalidRequestError, match="other than a dot"):
        create_headers(server, "..", Scope.SCORE)
