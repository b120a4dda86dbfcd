"""Group commit: one thread writes the items of all concurrent requests in one transaction, with one disk sync."""

import asyncio
import logging
import threading
from collections.abc import AsyncIterator, Callable, Sequence
from concurrent.futures import Future, wait
from contextlib import asynccontextmanager
from contextvars import ContextVar
from queue import SimpleQueue

from eigenvox.app.errors import UnavailableError

logger = logging.getLogger(__name__)

COMMIT_TIMEOUT_SECONDS = 5

_deferred_commits: ContextVar[list[Future[None]] | None] = ContextVar("deferred_commits", default=None)


class GroupCommitter[Item]:
    """Calls `write_batch` with all the items that were queued during its previous call."""

    def __init__(self, write_batch: Callable[[list[Item]], None]) -> None:
        self._write_batch = write_batch
        self._queue: SimpleQueue[tuple[Sequence[Item], Future[None]] | None] = SimpleQueue()
        self._thread = threading.Thread(target=self._run_loop, name="group-commit", daemon=True)
        self._thread.start()

    def commit(self, items: Sequence[Item]) -> None:
        """Block until `items` are durable, or raise UnavailableError. Inside `defer_commits`, only queue them."""
        future: Future[None] = Future()
        self._queue.put((items, future))
        if (deferred := _deferred_commits.get()) is not None:
            deferred.append(future)
        elif wait([future], COMMIT_TIMEOUT_SECONDS).done:
            future.result()
        else:
            future.cancel()
            raise _create_unwritable_error()

    def close(self) -> None:
        self._queue.put(None)
        self._thread.join(COMMIT_TIMEOUT_SECONDS)

    def _run_loop(self) -> None:
        while True:
            entries = [self._queue.get()]
            entries += [self._queue.get() for _ in range(self._queue.qsize())]
            if batch := [entry for entry in entries if entry and entry[1].set_running_or_notify_cancel()]:
                self._commit_batch(batch)
            if None in entries:
                return

    def _commit_batch(self, batch: list[tuple[Sequence[Item], Future[None]]]) -> None:
        try:
            self._write_batch([item for items, _ in batch for item in items])
        except Exception as error:
            if not isinstance(error, UnavailableError):
                logger.exception("group commit failed")
            for _, future in batch:
                future.set_exception(_create_unwritable_error())
        else:
            for _, future in batch:
                future.set_result(None)


@asynccontextmanager
async def defer_commits() -> AsyncIterator[None]:
    """Make `GroupCommitter.commit` non-blocking in this context, and await the commits when the block exits.

    Executors inherit the context, so a scoring thread starts its next job while the disk syncs.
    """
    with _deferred_commits.set([]):
        try:
            yield
        finally:
            await wait_for_commits()


async def wait_for_commits() -> None:
    """Wait until the commits deferred so far are durable, or raise UnavailableError."""
    deferred = _deferred_commits.get()
    while deferred:
        try:
            await asyncio.wait_for(asyncio.wrap_future(deferred.pop(0)), COMMIT_TIMEOUT_SECONDS)
        except TimeoutError, UnavailableError:
            while deferred:
                deferred.pop().cancel()
            raise _create_unwritable_error() from None


def _create_unwritable_error() -> UnavailableError:
    return UnavailableError(
        "The audit trail cannot be written, so no decision is given. The database is full, locked or unreachable.",
        "database_unavailable",
    )
