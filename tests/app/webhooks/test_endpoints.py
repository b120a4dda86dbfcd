"""Webhooks through a real server and the Python client."""

import hashlib

import httpx
import pytest
from sqlalchemy import update

import eigenvox
from eigenvox.app.settings import Settings
from eigenvox.app.store.database import Database
from eigenvox.app.store.schema import get_utc_now
from eigenvox.app.store.webhook_outbox import webhook_messages
from tests.support.api import ANN_WAV, BOB_WAV, get_error, wait_until
from tests.support.server import UNREACHABLE_URL, Server, run_eigenvox
from tests.support.streams import stream_samples
from tests.support.voices import synthesize_speech, synthesize_wav
from tests.support.webhooks import Receiver


@pytest.fixture(scope="module")
def server(tmp_path_factory, speaker_bundle):
    with Server(tmp_path_factory.mktemp("store"), "--speaker-bundle", speaker_bundle, env={"no_proxy": "*"}) as server:
        yield server


@pytest.fixture
def client(server):
    with eigenvox.Client(server.url, server.key) as client:
        yield client
        for webhook in client.list_webhooks().webhooks:
            client.delete_webhook(webhook.name)


def test_secret_is_shown_only_when_it_is_new(server, client):
    created = client.put_webhook("crm", UNREACHABLE_URL)
    updated = client.put_webhook("crm", UNREACHABLE_URL, events=["watchlist.hit"])
    assert (len(created.events), updated.events, updated.secret) == (3, ["watchlist.hit"], None)
    assert [updated] == [client.get_webhook("crm")] == client.list_webhooks().webhooks
    assert client.put_webhook("crm", UNREACHABLE_URL, rotate_secret=True).secret not in (None, created.secret)
    assert created.secret not in server.output
    client.delete_webhook("crm")
    assert get_error(server.client.get("/v1/webhooks/crm")) == (404, "webhook_not_found")
    outcomes = [event.outcome for event in client.list_audit_events(subject="crm").events]
    assert outcomes == ["deleted", "secret_rotated", "replaced", "created"]


@pytest.mark.parametrize(
    "body",
    [
        {"url": "ftp://127.0.0.1:0/"},
        {"url": "http://user:password@127.0.0.1:0/"},
        {"url": UNREACHABLE_URL, "events": []},
        {"url": UNREACHABLE_URL, "events": ["call.started"]},
        {"url": UNREACHABLE_URL, "event": ["call.finished"]},
    ],
)
def test_invalid_settings_are_rejected(server, body):
    assert get_error(server.client.put("/v1/webhooks/invalid", json=body)) == (422, "invalid_request")


@pytest.mark.external
def test_webhooks_need_the_admin_scope(server):
    scopes = ("--scope", "score", "--scope", "enroll")
    key = run_eigenvox("keys", "create", "ivr", *scopes, "--data-dir", server.data_dir).stdout.strip()
    with httpx.Client(base_url=server.url, headers={"Authorization": f"Bearer {key}"}, trust_env=False) as client:
        for method, path in [("GET", ""), ("GET", "/a"), ("PUT", "/a"), ("DELETE", "/a")]:
            response = client.request(method, f"/v1/webhooks{path}", json={"url": UNREACHABLE_URL})
            assert get_error(response) == (403, "forbidden")


def test_final_call_result_and_erasures_are_delivered(server, client):
    with Receiver() as receiver:
        receiver.secret = client.put_webhook("all", receiver.url).secret
        enrollment_id = client.enroll("ann", ANN_WAV).enrollment_id
        final = stream_samples(server, synthesize_speech("ann", 4, 9), speaker_id="ann", call_id="call")[-1]
        [message] = receiver.wait_for_messages(1)
        assert (message["type"], message["data"]) == ("call.finished", final)

        client.delete_call("call")
        client.delete_enrollment("ann", enrollment_id)
        client.delete_speaker("ann")
        erasures = {message["data"]["kind"]: message["data"] for message in receiver.wait_for_messages(4)[1:]}
    assert erasures["call"]["call_id"] == "call"
    assert erasures["enrollment"]["enrollment_id"] == enrollment_id
    assert erasures["speaker"]["speaker_id"] == "ann"

    def has_no_payload_on_disk():
        return not any(b'"speaker_id":"ann"' in path.read_bytes() for path in server.data_dir.glob("eigenvox.db*"))

    wait_until(has_no_payload_on_disk)


def test_watchlist_hits_and_member_erasures_are_delivered(server, client):
    def wait_for_data(count):
        return receiver.wait_for_messages(count)[count - 1]["data"]

    client.put_watchlist("fraud")
    client.enroll_member("fraud", "eve", synthesize_wav("eve", 12))
    client.enroll("bob", BOB_WAV)
    with Receiver() as receiver:
        receiver.secret = client.put_webhook("hits", receiver.url, events=["watchlist.hit", "erasure.completed"]).secret
        assert client.verify("bob", synthesize_wav("bob", 4, 1), watchlist="fraud").watchlist.risk == "low"
        screening = client.verify("bob", synthesize_wav("eve", 8, 1), watchlist="fraud").watchlist
        hit = wait_for_data(1)
        assert (hit["speaker_id"], hit["watchlist_member_id"], hit["watchlist_llr"]) == ("bob", "eve", screening.llr)

        results = stream_samples(
            server, synthesize_speech("eve", 12, 2), watchlist="fraud", call_id="screened", early="false"
        )
        assert sum(result["watchlist"]["risk"] == "high" for result in results) > 1
        assert wait_for_data(2)["call_id"] == "screened"

        client.delete_member("fraud", "eve")
        assert (wait_for_data(3)["kind"], wait_for_data(3)["watchlist_member_id"]) == ("watchlist_member", "eve")
        client.delete_watchlist("fraud")
        assert wait_for_data(4)["kind"] == "watchlist"

        client.delete_speaker("bob", erase_id=True)
        assert wait_for_data(5)["speaker_id_sha256"] == hashlib.sha256(b"bob").hexdigest()


@pytest.mark.external
def test_message_survives_a_process_that_is_killed_during_its_delivery(tmp_path, database_url, speaker_bundle):
    options = (tmp_path, "--database-url", database_url, "--speaker-bundle", speaker_bundle)
    with Receiver(status=None) as receiver:
        with Server(*options) as server:
            receiver.secret = server.client.put("/v1/webhooks/crm", json={"url": receiver.url}).json()["secret"]
            final = stream_samples(server, synthesize_speech("ann", 2), call_id="call")[-1]
            receiver.wait_for_messages(1)
            server.stop(kill=True)
        with Database.open(Settings(database_url=database_url)) as database, database.begin_write() as connection:
            connection.execute(update(webhook_messages).values(next_attempt_at=get_utc_now()))  # the lease expires
        receiver.status = 200
        with Server(*options) as server:
            assert [message["data"] for message in receiver.wait_for_messages(2)] == [final, final]
            wait_until(lambda: server.client.get("/v1/webhooks/crm").json()["pending_count"] == 0)
    assert len({request.headers["webhook-id"] for request in receiver.requests}) == 1
