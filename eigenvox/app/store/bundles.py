"""The store's copies of its bundles, which keep its voiceprints usable when the package's starters change."""

from sqlalchemy import Column, Connection, ForeignKey, LargeBinary, String, Table, Text, delete, insert, select, update

from eigenvox.app.errors import UnavailableError
from eigenvox.app.store.audit import STARTUP, Actor, record_events
from eigenvox.app.store.database import Database
from eigenvox.app.store.schema import Hex, UtcDateTime, get_utc_now, metadata
from eigenvox.app.store.speaker_tables import voiceprints
from eigenvox.engine.bundle import Bundle, Header, Task

bundles = Table(
    "bundles",
    metadata,
    Column("fingerprint", Hex, primary_key=True),
    Column("task", String(16), nullable=False),
    Column("header", Text, nullable=False),
    Column("content", LargeBinary, nullable=False),
    Column("deactivated_at", UtcDateTime),  # when an operator last switched from it to another bundle
)
bundles_in_use = Table(
    "bundles_in_use",
    metadata,
    Column("task", String(16), primary_key=True),
    Column("fingerprint", Hex, ForeignKey("bundles.fingerprint"), nullable=False),
    Column("note", Text),  # non-null only for a fallback: why the default starter was unavailable
)


class BundleRepository:
    """The saved bundles, and the active one of each task."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def load_bundle(self, task: Task, name: str | None) -> Bundle | None:
        """Load the bundle that `name` gives by saved fingerprint, starter name or path; without it, the active one.

        An active bundle whose fingerprint changes in a format migration is replaced by the migrated bundle.
        """
        query = select(bundles.c.fingerprint, bundles.c.content)
        active_fingerprint = select(bundles_in_use.c.fingerprint).filter_by(task=task).scalar_subquery()
        query = query.where(bundles.c.fingerprint == (name or active_fingerprint))
        with self._database.connect() as connection:
            row = connection.execute(query).first()
        if row:
            bundle = Bundle.from_bytes(row.content, f"The store's copy of bundle {row.fingerprint}")
        elif name:
            bundle = Bundle.load(name)
        else:
            return None
        bundle.require_task(task)
        if row and not name:
            self.replace_active(row.fingerprint, bundle, "format_migrated")
        return bundle

    def get_active_fingerprint(self, task: Task) -> str | None:
        """Return the fingerprint of the active bundle."""
        with self._database.connect() as connection:
            return _get_active_fingerprint(connection, task)

    def get_fallback_note(self, fingerprint: str) -> str | None:
        """Return the reason for the fallback if `fingerprint` is active as one."""
        with self._database.connect() as connection:
            query = select(bundles_in_use.c.note).filter_by(fingerprint=fingerprint)
            return connection.execute(query).scalar_one_or_none()

    def list_headers(self) -> list[Header]:
        """Return the headers as they were saved, without migration."""
        with self._database.connect() as connection:
            headers = connection.scalars(select(bundles.c.header).order_by(bundles.c.task, bundles.c.fingerprint))
            return [Header.model_validate_json(header) for header in headers]

    def list_speaker_headers_by_recency(self) -> list[Header]:
        """Return the saved headers: the active bundle's, then those active most recently, then all others."""
        query = (
            select(bundles.c.header)
            .outerjoin_from(bundles, bundles_in_use)
            .where(bundles.c.task == "speaker")
            .order_by(bundles_in_use.c.task.is_(None), bundles.c.deactivated_at.desc().nulls_last())
            .order_by(bundles.c.fingerprint)
        )
        with self._database.connect() as connection:
            return [Header.model_validate_json(header) for header in connection.scalars(query)]

    def save_bundle(self, bundle: Bundle, note: str | None = None) -> None:
        """Save `bundle`. The first one of a task becomes active, as a fallback if `note` is given."""
        task, fingerprint = bundle.header.task, bundle.header.fingerprint
        with self._database.begin_write() as connection:
            _upsert_bundle(connection, bundle)
            if _get_active_fingerprint(connection, task) is None:
                connection.execute(insert(bundles_in_use).values(task=task, fingerprint=fingerprint, note=note))

    def activate_bundle(self, header: Header, actor: Actor) -> None:
        """Activate a saved bundle by the operator's choice, so that it is not a fallback."""
        with self._database.begin_write() as connection:
            if (previous := _get_active_fingerprint(connection, header.task)) != header.fingerprint:
                connection.execute(update(bundles).filter_by(fingerprint=previous), {"deactivated_at": get_utc_now()})
                record_events(connection, actor.create_event("switch_bundle", header.fingerprint))
            values = {"fingerprint": header.fingerprint, "note": None}
            connection.execute(update(bundles_in_use).filter_by(task=header.task), values)

    def replace_active(self, fingerprint: str, successor: Bundle, outcome: str) -> None:
        """Activate `successor` if `fingerprint` is still active and has the same extractor, and audit `outcome`."""
        if successor.header.fingerprint == fingerprint:
            return
        with self._database.begin_write() as connection:
            query = select(bundles.c.header).filter_by(fingerprint=fingerprint).join(bundles_in_use)
            header = connection.scalar(query)
            extractor_fingerprint = header and Header.model_validate_json(header).extractor_fingerprint
            if extractor_fingerprint == successor.header.extractor_fingerprint:
                _activate_successor(connection, successor, outcome)

    def get_replaceable_fallback(self) -> Header | None:
        """Return the active speaker bundle's header if it is a fallback and the store has no voiceprints."""
        with self._database.connect() as connection:
            return _get_replaceable_fallback(connection)

    def update_fallback(self, fingerprint: str, successor: Bundle | None, note: str | None) -> None:
        """If `fingerprint` is still the replaceable fallback, set its `note` and replace it with any `successor`.

        A replaced fallback is deleted, which makes `require_saved_bundle` fail on replicas that still run it.
        """
        with self._database.begin_write() as connection:
            fallback = _get_replaceable_fallback(connection)
            if fallback is None or fallback.fingerprint != fingerprint:
                return
            connection.execute(update(bundles_in_use).filter_by(task="speaker").values(note=note))
            if successor:
                _activate_successor(connection, successor, "fallback_replaced")
                connection.execute(delete(bundles).filter_by(fingerprint=fingerprint))

    def require_saved(self, fingerprint: str) -> None:
        with self._database.connect() as connection:
            require_saved_bundle(connection, fingerprint)


def require_saved_bundle(connection: Connection, fingerprint: str) -> None:
    """Raise `UnavailableError` if another replica has replaced the fallback bundle `fingerprint`."""
    if connection.scalar(select(bundles.c.fingerprint).filter_by(fingerprint=fingerprint)) is None:
        raise UnavailableError("Another replica moved the store to a better speaker bundle. Restart this replica.")


def _get_active_fingerprint(connection: Connection, task: Task) -> str | None:
    return connection.execute(select(bundles_in_use.c.fingerprint).filter_by(task=task)).scalar_one_or_none()


def _get_replaceable_fallback(connection: Connection) -> Header | None:
    header = connection.scalar(
        select(bundles.c.header)
        .join(bundles_in_use)
        .where(bundles_in_use.c.task == "speaker", bundles_in_use.c.note.is_not(None), ~select(voiceprints).exists())
    )
    return Header.model_validate_json(header) if header else None


def _upsert_bundle(connection: Connection, bundle: Bundle) -> None:
    fingerprint, header = bundle.header.fingerprint, bundle.header.model_dump_json()
    saved_header = connection.scalar(select(bundles.c.header).filter_by(fingerprint=fingerprint))
    if saved_header != header:  # the model card can change without changing the fingerprint
        statement = update(bundles).filter_by(fingerprint=fingerprint) if saved_header else insert(bundles)
        connection.execute(
            statement.values(fingerprint=fingerprint, task=bundle.header.task, header=header, content=bundle.to_bytes())
        )


def _activate_successor(connection: Connection, successor: Bundle, outcome: str) -> None:
    header = successor.header
    _upsert_bundle(connection, successor)
    connection.execute(update(bundles_in_use).filter_by(task=header.task).values(fingerprint=header.fingerprint))
    record_events(connection, STARTUP.create_event("switch_bundle", header.fingerprint, outcome))
