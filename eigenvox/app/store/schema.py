"""The metadata and column types that all tables share."""

from datetime import UTC, datetime

from sqlalchemy import DateTime, Dialect, MetaData, String, TypeDecorator

from eigenvox.app.identifiers import MAX_IDENTIFIER_LENGTH

metadata = MetaData()

Name = String(MAX_IDENTIFIER_LENGTH).with_variant(
    String(MAX_IDENTIFIER_LENGTH, collation="C"), "postgresql"
)  # one sort order
Hex = String(64)  # fingerprints, digests and generated ids


class UtcDateTime(TypeDecorator[datetime]):
    """Stored as UTC without a zone, since SQLite has none."""

    impl = DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value.astimezone(UTC).replace(tzinfo=None) if value else None

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value.replace(tzinfo=UTC) if value else None


def get_utc_now() -> datetime:
    return datetime.now(UTC)
