"""Schema migrations. Revision files are numbered: `0001_name.py` holds `revision = "0001"`."""

from pathlib import Path

from sqlalchemy import Connection, inspect, text

MIGRATIONS_DIRECTORY = Path(__file__).parents[2] / "migrations"
VERSION_TABLE = "alembic_version"
REVISIONS = sorted(path.name.partition("_")[0] for path in MIGRATIONS_DIRECTORY.glob("versions/[0-9]*.py"))


def read_revision(connection: Connection) -> str | None:
    """Return the schema revision, or None for a database that has never been migrated."""
    if not inspect(connection).has_table(VERSION_TABLE):
        return None
    return connection.execute(text(f"SELECT version_num FROM {VERSION_TABLE}")).scalar()


def upgrade_schema(connection: Connection) -> None:
    """Apply all pending revisions in the open transaction of `connection`."""
    from alembic import command  # imported here because it would slow every start
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(MIGRATIONS_DIRECTORY).replace("%", "%%"))
    command.upgrade(config, "head")
