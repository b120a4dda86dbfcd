"""The consumer's side of the outbox. A lease gives each message to one worker, and expires if that worker dies."""

import logging
import random
from collections.abc import Sequence
from datetime import timedelta
from typing import NamedTuple

from sqlalchemy import Connection, delete, exists, select, update

from eigenvox.app import metrics
from eigenvox.app.store.database import Database
from eigenvox.app.store.schema import get_utc_now
from eigenvox.app.store.webhook_outbox import get_min_message_id, webhook_messages, webhooks

logger = logging.getLogger(__name__)

LEASE_DURATION = timedelta(seconds=30)
MAX_MESSAGE_AGE = timedelta(days=3)
RETRY_DELAYS_SECONDS = (5, 20, 60, 300, 1200, 3600)  # the last one repeats
RETRY_JITTER = 0.2  # the largest addition to a delay, as a fraction of it


class LeasedMessage(NamedTuple):
    id: str
    type: str
    body: str
    attempt_count: int  # of earlier attempts
    url: str
    secret: str


class Attempt(NamedTuple):
    message: LeasedMessage
    error: str | None  # None if the message was delivered
    retry_after_seconds: float = 0  # from the response's Retry-After


class MessageQueue:
    """Every method blocks on the database."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def list_due_webhooks(self) -> Sequence[str]:
        """Return the names of the webhooks that have a message due. Takes no lock."""
        has_due_message = exists().where(
            webhook_messages.c.webhook == webhooks.c.name, webhook_messages.c.next_attempt_at <= get_utc_now()
        )
        with self._database.connect() as connection:
            return connection.scalars(select(webhooks.c.name).where(has_due_message)).all()

    def lease_messages(self, name: str, limit: int) -> list[LeasedMessage]:
        """Lease up to `limit` due messages of the webhook `name`, in the order in which they became due."""
        columns = webhook_messages.c
        with self._database.begin_write() as connection:
            timestamp = get_utc_now()
            query = (
                select(columns.id, columns.type, columns.body, columns.attempt_count, webhooks.c.url, webhooks.c.secret)
                .join_from(webhook_messages, webhooks)
                .where(columns.webhook == name, columns.next_attempt_at <= timestamp)
                .order_by(columns.next_attempt_at)
                .limit(limit)
            )
            messages = [LeasedMessage(*row) for row in connection.execute(query)]
            connection.execute(
                update(webhook_messages)
                .where(columns.id.in_([message.id for message in messages]))
                .values(next_attempt_at=timestamp + LEASE_DURATION, attempt_count=columns.attempt_count + 1)
            )
        return messages

    def record_attempts(self, name: str, attempts: Sequence[Attempt]) -> None:
        """Delete the delivered messages of the webhook `name`, and schedule a retry of each other one."""
        delivered = [attempt.message for attempt in attempts if not attempt.error]
        failures = [attempt for attempt in attempts if attempt.error]
        # An erasure's message contains the erased id, which must not stay in SQLite's write-ahead log.
        has_erasure = any(message.type == "erasure.completed" for message in delivered)
        with self._database.begin_secure_delete() if has_erasure else self._database.begin_write() as connection:
            if delivered:
                delivered_ids = [message.id for message in delivered]
                connection.execute(delete(webhook_messages).where(webhook_messages.c.id.in_(delivered_ids)))
                connection.execute(update(webhooks).filter_by(name=name).values(last_success_at=get_utc_now()))
            if failures:
                _record_failures(connection, name, failures)
        metrics.OUTCOMES.labels("webhook", "delivered").inc(len(delivered))
        metrics.OUTCOMES.labels("webhook", "failed").inc(len(failures))


def compute_retry_delay(attempt: Attempt) -> timedelta:
    backoff_seconds = RETRY_DELAYS_SECONDS[min(attempt.message.attempt_count, len(RETRY_DELAYS_SECONDS) - 1)]
    seconds = max(backoff_seconds, min(attempt.retry_after_seconds, RETRY_DELAYS_SECONDS[-1]))
    return timedelta(seconds=seconds * random.uniform(1, 1 + RETRY_JITTER))


def _record_failures(connection: Connection, name: str, failures: Sequence[Attempt]) -> None:
    """Schedule the retries, and discard the messages of the webhook `name` that are older than MAX_MESSAGE_AGE."""
    timestamp, error = get_utc_now(), failures[-1].error
    for attempt in failures:
        retry_at = timestamp + compute_retry_delay(attempt)
        connection.execute(update(webhook_messages).filter_by(id=attempt.message.id).values(next_attempt_at=retry_at))
    connection.execute(update(webhooks).filter_by(name=name).values(last_failure_at=timestamp, last_error=error))
    logger.warning("webhook delivery failed", extra={"webhook": name, "cause": error, "count": len(failures)})
    is_expired = webhook_messages.c.id < get_min_message_id(timestamp - MAX_MESSAGE_AGE)
    if expired_count := connection.execute(delete(webhook_messages).filter_by(webhook=name).where(is_expired)).rowcount:
        logger.error("webhook messages expired undelivered", extra={"webhook": name, "count": expired_count})
        metrics.OUTCOMES.labels("webhook", "expired").inc(expired_count)
