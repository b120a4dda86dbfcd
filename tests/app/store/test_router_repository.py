"""Conditional writes of routers, from several replicas."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from eigenvox.app.errors import PreconditionFailedError
from eigenvox.app.preconditions import UNCONDITIONAL, Preconditions
from eigenvox.app.settings import Settings
from eigenvox.app.store.database import Database
from eigenvox.app.store.router_repository import RouterRepository
from eigenvox.engine.language.routing import NamedRouter
from tests.support.stores import TEST_ACTOR


def test_only_one_of_concurrent_writes_with_the_same_etag_succeeds(database_url):
    with ExitStack() as stack:
        settings = Settings(database_url=database_url)
        replicas = [RouterRepository(stack.enter_context(Database.open(settings))) for _ in range(4)]
        etag = replicas[0].put_router(TEST_ACTOR, NamedRouter(name="desk", routes={"en": "old"}), UNCONDITIONAL).etag

        def try_put_router(index):
            router = NamedRouter(name="desk", routes={"en": f"queue-{index}"})
            try:
                return replicas[index].put_router(TEST_ACTOR, router, Preconditions.from_headers([etag], None))
            except PreconditionFailedError:
                return None

        with ThreadPoolExecutor(4) as pool:
            stored_routers = list(filter(None, pool.map(try_put_router, range(4))))
        assert stored_routers == replicas[1].list_routers()
