"""SQL for named routers."""

import hashlib
import json

from sqlalchemy import Connection, delete, insert, select

from eigenvox.app.errors import NotFoundError
from eigenvox.app.identifiers import validate_new_identifier
from eigenvox.app.preconditions import Preconditions
from eigenvox.app.store.audit import Actor, record_events
from eigenvox.app.store.database import Database
from eigenvox.app.store.language_tables import routers
from eigenvox.engine.language.routing import NamedRouter


class RouterRepository:
    """Each write records its audit event in the same transaction."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def get_router(self, name: str) -> NamedRouter:
        """Return the router called `name`, or raise `NotFoundError`."""
        with self._database.connect() as connection:
            router = _find_router(connection, name)
        if router is None:
            raise _create_not_found_error(name)
        return router

    def list_routers(self) -> list[NamedRouter]:
        """Return all routers, sorted by name."""
        with self._database.connect() as connection:
            rows = connection.execute(select(routers).order_by(routers.c.name))
            return [_parse_router(name, settings) for name, settings in rows]

    def put_router(self, actor: Actor, router: NamedRouter, preconditions: Preconditions) -> NamedRouter:
        """Create `router`, or replace the router that has its name. Return it with its new ETag."""
        settings = router.model_dump_json(exclude={"name", "etag"})
        with self._database.begin_write() as connection:
            _check_preconditions(connection, router.name, preconditions)
            deleted_count = connection.execute(delete(routers).filter_by(name=router.name)).rowcount
            if not deleted_count:
                validate_new_identifier(router.name, "router name")
            connection.execute(insert(routers).values(name=router.name, settings=settings))
            record_events(
                connection, actor.create_event("put_router", router.name, "replaced" if deleted_count else "created")
            )
        return _parse_router(router.name, settings)

    def delete_router(self, actor: Actor, name: str, preconditions: Preconditions) -> None:
        """Delete the router called `name`, or raise `NotFoundError`."""
        with self._database.begin_write() as connection:
            _check_preconditions(connection, name, preconditions)
            if not connection.execute(delete(routers).filter_by(name=name)).rowcount:
                raise _create_not_found_error(name)
            record_events(connection, actor.create_event("delete_router", name, "deleted"))


def _parse_router(name: str, settings: str) -> NamedRouter:
    etag = hashlib.sha256(settings.encode()).hexdigest()[:32]
    return NamedRouter(name=name, etag=f'"{etag}"', **json.loads(settings))


def _find_router(connection: Connection, name: str) -> NamedRouter | None:
    settings = connection.scalar(select(routers.c.settings).filter_by(name=name))
    return None if settings is None else _parse_router(name, settings)


def _check_preconditions(connection: Connection, name: str, preconditions: Preconditions) -> None:
    """The caller holds the store's write lock, so no replica changes the router between this check and the write."""
    router = _find_router(connection, name)
    preconditions.check_etag(router.etag if router else None, f"Router {name}")


def _create_not_found_error(name: str) -> NotFoundError:
    return NotFoundError(f"Router {name} does not exist. Create it with PUT /v1/routers/{name}.", "unknown_router")
