"""API keys. Only their digests are stored; a key is random enough to need no slower hash."""

import hashlib
import os
import secrets
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from sqlalchemy import Column, Connection, String, Table, insert, select, update

from eigenvox.app.errors import ConflictError, NotFoundError
from eigenvox.app.identifiers import validate_new_identifier
from eigenvox.app.scopes import Scope
from eigenvox.app.store.audit import COMMAND_LINE, EXPIRY, Actor, record_events
from eigenvox.app.store.database import Database
from eigenvox.app.store.schema import Hex, Name, UtcDateTime, get_utc_now, metadata

FIRST_KEY_NAME = "first"
ENVIRONMENT_KEY_NAME = "EIGENVOX_API_KEY"
RESERVED_NAMES = (ENVIRONMENT_KEY_NAME, COMMAND_LINE.name, EXPIRY.name, "twilio")  # the other actors of the audit trail
KEY_CACHE_TTL_SECONDS = 1.0  # lifetime of a worker's key cache

api_keys = Table(
    "api_keys",
    metadata,
    Column("name", Name, primary_key=True),
    Column("digest", Hex, nullable=False, unique=True),
    Column("scopes", String(64), nullable=False),
    Column("created_at", UtcDateTime, nullable=False),
    Column("revoked_at", UtcDateTime),
)


@dataclass(frozen=True)
class ApiKey:
    name: str
    digest: str
    scopes: frozenset[Scope]
    created_at: datetime | None = None
    revoked_at: datetime | None = None

    def has_any_scope(self, *scopes: Scope) -> bool:
        """Return whether the key has the admin scope or any of `scopes`."""
        return not self.scopes.isdisjoint((Scope.ADMIN, *scopes))


def hash_secret(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


class ApiKeyRepository:
    def __init__(self, database: Database) -> None:
        self._database = database

    def list_keys(self) -> list[ApiKey]:
        with self._database.connect() as connection:
            rows = connection.execute(select(api_keys).order_by(api_keys.c.created_at))
            return [
                ApiKey(name, digest, frozenset(map(Scope, scopes.split())), *timestamps)
                for name, digest, scopes, *timestamps in rows
            ]

    def create_key(self, name: str, scopes: Iterable[Scope], actor: Actor) -> str:
        """Create a key and return its secret, which is not stored. Names stay reserved for the audit trail."""
        validate_new_identifier(name, "key's name")
        with self._database.begin_write() as connection:
            if name in RESERVED_NAMES or connection.scalar(select(api_keys.c.name).where(api_keys.c.name == name)):
                raise ConflictError(
                    f"The name {name} is taken by a current or revoked key, or is reserved. Choose another."
                )
            return _insert_key(connection, name, scopes, actor)

    def create_first_key(self, file: Path, actor: Actor) -> bool:
        """If the store has never had a key, create an admin key, write it to the private `file` and return True."""
        with self._database.begin_write() as connection:
            if connection.scalar(select(api_keys.c.name).limit(1)):
                return False
            file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            if file.exists():  # it may hold the key of another store
                file.replace(file.with_name(f"{file.name}-until-{get_utc_now():%Y%m%d-%H%M%S}"))
            file.touch(mode=0o600)
            with file.open("w") as output:
                output.write(_insert_key(connection, FIRST_KEY_NAME, [Scope.ADMIN], actor))
                output.flush()
                os.fsync(output.fileno())
            return True

    def revoke_key(self, name: str, actor: Actor) -> None:
        """Revoke the key `name`. Every worker rejects it once its key cache expires."""
        is_active = (api_keys.c.name == name) & api_keys.c.revoked_at.is_(None)
        with self._database.begin_write() as connection:
            if not connection.execute(update(api_keys).where(is_active).values(revoked_at=get_utc_now())).rowcount:
                raise NotFoundError(f"No live key is named {name}. `eigenvox keys list` shows their names.")
            record_events(connection, actor.create_event("revoke_key", name, "revoked"))


def _insert_key(connection: Connection, name: str, scopes: Iterable[Scope], actor: Actor) -> str:
    secret = f"evx_{secrets.token_hex(24)}"
    scope_names = " ".join(sorted(set(scopes)))
    connection.execute(
        insert(api_keys).values(name=name, digest=hash_secret(secret), scopes=scope_names, created_at=get_utc_now())
    )
    record_events(connection, actor.create_event("create_key", name, scope_names or "sign-in link"))
    return secret
