"""SQL for the registered webhooks. Each write records its audit event in the same transaction."""

from sqlalchemy import Connection, RowMapping, delete, func, insert, select, update

from eigenvox.app.errors import NotFoundError
from eigenvox.app.identifiers import validate_new_identifier
from eigenvox.app.store.audit import Actor, record_events
from eigenvox.app.store.database import Database
from eigenvox.app.store.schema import get_utc_now
from eigenvox.app.store.webhook_outbox import notify_listeners, webhook_messages, webhooks
from eigenvox.app.webhooks.results import Webhook, WebhookSettings
from eigenvox.app.webhooks.signature import generate_secret

SELECT_WEBHOOKS = select(
    webhooks,
    select(func.count()).where(webhook_messages.c.webhook == webhooks.c.name).scalar_subquery().label("pending_count"),
).order_by(webhooks.c.name)


class WebhookRegistry:
    def __init__(self, database: Database) -> None:
        self._database = database

    def list_webhooks(self) -> list[Webhook]:
        with self._database.connect() as connection:
            return [_parse_row(row) for row in connection.execute(SELECT_WEBHOOKS).mappings()]

    def get_webhook(self, name: str) -> Webhook:
        with self._database.connect() as connection:
            return _load_webhook(connection, name)

    def put_webhook(self, actor: Actor, name: str, settings: WebhookSettings, *, rotate_secret: bool) -> Webhook:
        """Create or update the webhook `name`, and make its pending messages due. Return the secret only if new."""
        timestamp, secret = get_utc_now(), generate_secret()
        columns = {"url": str(settings.url), "events": " ".join(sorted(set(settings.events)))}
        with self._database.begin_write() as connection:
            changes = columns | {"secret": secret} if rotate_secret else columns
            if exists := connection.execute(update(webhooks).filter_by(name=name).values(changes)).rowcount:
                connection.execute(update(webhook_messages).filter_by(webhook=name).values(next_attempt_at=timestamp))
                notify_listeners([name])
            else:
                validate_new_identifier(name, "webhook name")
                connection.execute(insert(webhooks).values(name=name, secret=secret, created_at=timestamp, **columns))
            outcome = "created" if not exists else "secret_rotated" if rotate_secret else "replaced"
            record_events(connection, actor.create_event("put_webhook", name, outcome))
            webhook = _load_webhook(connection, name)
        return webhook.model_copy(update={"secret": secret}) if rotate_secret or not exists else webhook

    def delete_webhook(self, actor: Actor, name: str) -> None:
        """Delete the webhook `name` with its pending messages, or raise NotFoundError."""
        with self._database.begin_secure_delete() as connection:
            if not connection.execute(delete(webhooks).filter_by(name=name)).rowcount:
                raise _create_not_found_error(name)
            record_events(connection, actor.create_event("delete_webhook", name, "deleted"))


def _load_webhook(connection: Connection, name: str) -> Webhook:
    if row := connection.execute(SELECT_WEBHOOKS.where(webhooks.c.name == name)).mappings().first():
        return _parse_row(row)
    raise _create_not_found_error(name)


def _parse_row(row: RowMapping) -> Webhook:
    return Webhook.model_validate({**row, "events": row["events"].split(), "secret": None})


def _create_not_found_error(name: str) -> NotFoundError:
    return NotFoundError(f"Webhook {name} does not exist. GET /v1/webhooks lists the webhooks.", "webhook_not_found")
