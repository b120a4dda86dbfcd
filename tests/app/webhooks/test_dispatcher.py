"""The outbox and its delivery, with real databases and receivers, without the HTTP API."""

from contextlib import ExitStack
from datetime import timedelta

import pytest
import standardwebhooks
from sqlalchemy import select, update

from eigenvox.app.settings import Settings
from eigenvox.app.store.audit import record_events
from eigenvox.app.store.database import Database
from eigenvox.app.store.schema import get_utc_now
from eigenvox.app.store.webhook_outbox import webhook_messages
from eigenvox.app.webhooks import dispatcher, queue
from eigenvox.app.webhooks.dispatcher import WebhookDispatcher
from eigenvox.app.webhooks.registry import WebhookRegistry
from eigenvox.app.webhooks.results import WebhookSettings
from tests.support.api import wait_until
from tests.support.server import UNREACHABLE_URL
from tests.support.stores import TEST_ACTOR
from tests.support.webhooks import Receiver


class Outbox:
    """One store, with the receivers and dispatchers that a test starts."""

    def __init__(self, stack, database_url):
        self._stack, self._settings = stack, Settings(database_url=database_url)
        self.database = stack.enter_context(Database.open(self._settings))
        self.registry = WebhookRegistry(self.database)

    def put_webhook(self, name, url, rotate_secret=False, **settings):
        settings = WebhookSettings(url=url, **settings)
        return self.registry.put_webhook(TEST_ACTOR, name, settings, rotate_secret=rotate_secret)

    def add_receiver(self, name, status=204, **response_headers):
        receiver = self._stack.enter_context(Receiver(status, **response_headers))
        receiver.secret = self.put_webhook(name, receiver.url).secret
        return receiver

    def start_dispatcher(self):
        replica = WebhookDispatcher(self._stack.enter_context(Database.open(self._settings)))
        self._stack.callback(replica.stop)
        replica.start()
        return replica

    def record_event(self, action, **fields):
        with self.database.begin_write() as connection:
            record_events(connection, TEST_ACTOR.create_event(action, None, **fields))

    def list_messages(self):
        with self.database.connect() as connection:
            return connection.execute(select(webhook_messages).order_by(webhook_messages.c.id)).all()

    def make_messages_due(self):
        with self.database.begin_write() as connection:
            connection.execute(update(webhook_messages).values(next_attempt_at=get_utc_now()))

    def wait_for_error(self, name):
        wait_until(lambda: self.registry.get_webhook(name).last_error)
        return self.registry.get_webhook(name).last_error


@pytest.fixture
def outbox(database_url, monkeypatch):
    monkeypatch.setattr(dispatcher, "POLL_INTERVAL_SECONDS", 0.02)
    monkeypatch.setattr(queue, "RETRY_DELAYS_SECONDS", (1000, 10_000))  # no retry unless a test makes it due
    with ExitStack() as stack:
        yield Outbox(stack, database_url)


def test_replicas_deliver_each_message_once_and_delete_it(outbox):
    receiver = outbox.add_receiver("fraud")
    outbox.put_webhook("calls", UNREACHABLE_URL, events=["call.finished"])
    speaker_ids = [f"speaker-{index:02}" for index in range(40)]
    for speaker_id in speaker_ids:
        outbox.record_event("delete", speaker_id=speaker_id)
    assert [webhook.pending_count for webhook in outbox.registry.list_webhooks()] == [0, 40]
    for _ in range(3):
        outbox.start_dispatcher()
    wait_until(lambda: not outbox.list_messages())
    assert sorted(message["data"]["speaker_id"] for message in receiver.wait_for_messages(40)) == speaker_ids
    request = receiver.requests[0]
    with pytest.raises(standardwebhooks.WebhookVerificationError):
        standardwebhooks.Webhook(receiver.secret).verify(request.body.replace(b"speaker-", b"x"), request.headers)


def test_new_message_and_backlog_are_delivered_without_a_poll(outbox, monkeypatch):
    monkeypatch.setattr(dispatcher, "POLL_INTERVAL_SECONDS", 3600)
    monkeypatch.setattr(dispatcher, "MAX_CONCURRENT_ATTEMPTS", 2)
    receiver = outbox.add_receiver("fraud")
    for _ in range(5):
        outbox.record_event("delete", speaker_id="ann")
    outbox.start_dispatcher()
    receiver.wait_for_messages(5)
    outbox.record_event("delete", speaker_id="bob")
    assert receiver.wait_for_messages(6)[-1]["data"]["speaker_id"] == "bob"


def test_rolled_back_event_enqueues_no_message(outbox):
    outbox.put_webhook("fraud", UNREACHABLE_URL)
    with pytest.raises(ZeroDivisionError), outbox.database.begin_write() as connection:
        record_events(connection, TEST_ACTOR.create_speaker_event("delete", "ann", "deleted"))
        assert connection.scalar(select(webhook_messages.c.type)) == "erasure.completed"
        raise ZeroDivisionError
    assert not outbox.list_messages()


def test_failed_message_is_retried_with_backoff_and_the_same_id(outbox):
    receiver = outbox.add_receiver("fraud", 500)
    outbox.record_event("delete", speaker_id="ann")
    outbox.start_dispatcher()
    for min_delay_seconds in (1000, 10_000, 10_000):
        wait_until(lambda: outbox.list_messages()[0].next_attempt_at > get_utc_now() + queue.LEASE_DURATION)
        delay = outbox.list_messages()[0].next_attempt_at - outbox.registry.get_webhook("fraud").last_failure_at
        assert 1 <= delay.total_seconds() / min_delay_seconds <= 1.2
        receiver.status = 500 if len(receiver.requests) < 3 else 200
        outbox.make_messages_due()
    wait_until(lambda: not outbox.list_messages())
    assert len(receiver.wait_for_messages(4)) == 4
    assert len({(request.headers["webhook-id"], request.body) for request in receiver.requests}) == 1


def test_retry_after_extends_the_delay(outbox):
    outbox.add_receiver("fraud", 429, retry_after="5000")
    outbox.record_event("delete", speaker_id="ann")
    outbox.start_dispatcher()
    assert outbox.wait_for_error("fraud") == "HTTP 429"
    assert outbox.list_messages()[0].next_attempt_at > get_utc_now() + timedelta(seconds=4000)


def test_redirect_is_a_failure_and_an_update_retries_with_the_new_secret(outbox):
    with Receiver() as target:
        outbox.add_receiver("fraud", 307, location=target.url)
        outbox.record_event("delete", speaker_id="ann")
        outbox.start_dispatcher()
        assert (outbox.wait_for_error("fraud"), target.requests) == ("HTTP 307", [])
        target.secret = outbox.put_webhook("fraud", target.url, rotate_secret=True).secret
        assert target.wait_for_messages(1)[0]["data"]["speaker_id"] == "ann"


def test_unresponsive_endpoint_delays_neither_other_endpoints_nor_shutdown(outbox, monkeypatch):
    monkeypatch.setattr(dispatcher, "ATTEMPT_TIMEOUT_SECONDS", 3600)
    monkeypatch.setattr(dispatcher, "STOP_TIMEOUT_SECONDS", 60)
    unresponsive, responsive = outbox.add_receiver("a", None), outbox.add_receiver("b")
    replica = outbox.start_dispatcher()
    for count in range(1, 4):
        outbox.record_event("delete", speaker_id="ann")
        unresponsive.wait_for_messages(1)
        responsive.wait_for_messages(count)
    replica.stop()
    assert not replica._thread.is_alive()
    assert outbox.registry.get_webhook("a").pending_count == 3


def test_timeout_and_connection_failure_are_reported(outbox, monkeypatch):
    monkeypatch.setattr(dispatcher, "ATTEMPT_TIMEOUT_SECONDS", 0.1)
    outbox.add_receiver("unresponsive", None)
    outbox.record_event("delete", speaker_id="ann")
    outbox.start_dispatcher()
    assert outbox.wait_for_error("unresponsive") == "No response within 0.1 s"
    monkeypatch.setattr(dispatcher, "ATTEMPT_TIMEOUT_SECONDS", 30)
    outbox.put_webhook("unreachable", UNREACHABLE_URL)
    outbox.record_event("delete", speaker_id="ann")
    assert outbox.wait_for_error("unreachable").startswith("ConnectError")


@pytest.mark.parametrize(("max_age_seconds", "pending_count"), [(-1, 0), (600, 1)])
def test_failing_message_expires_by_age(outbox, monkeypatch, max_age_seconds, pending_count):
    monkeypatch.setattr(queue, "MAX_MESSAGE_AGE", timedelta(seconds=max_age_seconds))
    outbox.add_receiver("fraud", 500)
    outbox.record_event("delete", speaker_id="ann")
    outbox.start_dispatcher()
    outbox.wait_for_error("fraud")
    assert len(outbox.list_messages()) == pending_count


@pytest.mark.parametrize(
    ("action", "fields", "remaining_call_ids"),
    [
        ("delete", {"speaker_id": "ann"}, ["2", "3"]),
        ("delete_call", {"call_id": "2"}, ["1", "3"]),
        ("delete_watchlist_member", {"watchlist": "fraud", "watchlist_member_id": "eve"}, ["3"]),
        ("delete_watchlist", {"watchlist": "abuse"}, ["1", "2"]),
    ],
)
def test_erasure_deletes_the_pending_messages_that_it_covers(outbox, action, fields, remaining_call_ids):
    outbox.put_webhook("fraud", UNREACHABLE_URL)
    for call_id, speaker_id, watchlist in [("1", "ann", "fraud"), ("2", "bob", "fraud"), ("3", None, "abuse")]:
        outbox.record_event(
            "watchlist_hit", call_id=call_id, speaker_id=speaker_id, watchlist=watchlist, watchlist_member_id="eve"
        )
    outbox.record_event(action, **fields)
    *hits, erasure = outbox.list_messages()
    assert ([hit.call_id for hit in hits], erasure.type) == (remaining_call_ids, "erasure.completed")
