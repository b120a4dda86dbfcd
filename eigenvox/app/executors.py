"""Thread pools with bounded queues, for all work that would block the event loop."""

import asyncio
import contextvars
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from eigenvox.app import metrics
from eigenvox.app.errors import UnavailableError
from eigenvox.app.settings import Settings
from eigenvox.engine.cancellation import cancel_event

MAX_THREADS = 8  # more threads only contend for the GIL; add worker processes instead
STORE_THREADS = 4
CHECK_THREADS = 2


class ConcurrencyLimiter:
    """A non-blocking semaphore of `capacity` slots, reported as `eigenvox_queued{lane=name}`. Not thread-safe."""

    def __init__(self, name: str, capacity: int) -> None:
        self._name = name
        self._free_slots = capacity
        self._gauge = metrics.QUEUED.labels(name)

    def require_free_slot(self) -> None:
        """Raise UnavailableError if no slot is free."""
        if not self._free_slots:
            raise UnavailableError(f"The queue for {self._name} requests is full. Try again shortly.", "overloaded")

    @contextmanager
    def acquire_slot(self) -> Iterator[None]:
        """Hold one slot for the duration of the block. Raises UnavailableError at once if none is free."""
        self.require_free_slot()
        self._free_slots -= 1
        self._gauge.inc()
        try:
            yield
        finally:
            self._free_slots += 1
            self._gauge.dec()


class BoundedExecutor(ConcurrencyLimiter):
    """A pool of `thread_count` threads that admits at most `capacity` requests, waiting or running."""

    def __init__(self, name: str, thread_count: int, capacity: int) -> None:
        super().__init__(name, capacity)
        self._pool = ThreadPoolExecutor(thread_count, name)

    async def run[**P, T](self, function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Acquire a slot, call `function` on a pool thread and return its result."""
        with self.acquire_slot():
            return await self.execute(function, *args, **kwargs)

    async def run_cancelable[*Ts, T](self, function: Callable[[*Ts], T], *args: *Ts) -> T:
        """Like `run`. If the caller is canceled, a running `function` stops at its next `raise_if_canceled`.

        The caller waits for that, so that the slot and the arguments are not released while they are in use.
        """
        with self.acquire_slot():
            context, event = contextvars.copy_context(), threading.Event()
            context.run(cancel_event.set, event)
            future = self._pool.submit(lambda: context.run(function, *args))
            try:
                return await asyncio.wrap_future(future)
            except asyncio.CancelledError:
                event.set()
                if not future.cancel():
                    await asyncio.gather(asyncio.wrap_future(future), return_exceptions=True)
                raise

    async def execute[**P, T](self, function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Like `run`, without acquiring a slot: the caller holds one, or is bounded by another limit."""
        context = contextvars.copy_context()  # carries the request id into log records
        return await asyncio.wrap_future(self._pool.submit(context.run, function, *args, **kwargs))  # type: ignore[arg-type]

    def close(self) -> None:
        """Cancel the queued calls, and wait for the running ones."""
        self._pool.shutdown(cancel_futures=True)


class Executors:
    """The executors of one worker process.

    Attributes:
        short: Decoding, extraction and scoring of short recordings.
        medium, long: The same for longer recordings, so that shorter ones do not wait behind them.
        streaming, finals: Interim and final results of live streams. A streamed recording uses `medium`.
        store: Database calls, which can wait for the disk and the write lock.
        checks: Key look-ups, readiness and metrics, which must not wait behind writers.
    """

    def __init__(self, settings: Settings) -> None:
        from joblib import cpu_count  # respects a container's CPU quota

        self.core_count: float = cpu_count() / settings.workers  # this worker's share
        thread_count = settings.threads or min(max(int(self.core_count), 1), MAX_THREADS)
        self.thread_count = thread_count
        self.short = BoundedExecutor("short", thread_count, settings.queue)
        self.medium = BoundedExecutor("medium", thread_count, settings.queue)
        self.long = BoundedExecutor("long", max(thread_count // 2, 1), settings.long_queue)
        self.streaming = BoundedExecutor("live", thread_count, settings.max_streams)
        self.finals = BoundedExecutor("final", thread_count, settings.max_streams)
        self.store = BoundedExecutor("store", STORE_THREADS, 2 * settings.queue)
        self.checks = BoundedExecutor("check", CHECK_THREADS, 2 * settings.queue)

    def close(self) -> None:
        """Shut down every executor."""
        for executor in (self.short, self.medium, self.long, self.streaming, self.finals, self.store, self.checks):
            executor.close()
