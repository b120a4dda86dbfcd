"""Bounds the number of request bodies that are being received, without letting slow clients exclude the others."""

import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass

from starlette.requests import Request

from eigenvox.app import metrics
from eigenvox.app.api.interruption import allow_interruption
from eigenvox.app.errors import UnavailableError

MIN_BYTES_PER_SECOND = 64_000
GRACE_SECONDS = 1


@dataclass(frozen=True, eq=False)
class _Transfer:
    request: Request
    started_at: float
    interrupt: Callable[[], None]

    @property
    def deadline(self) -> float:
        """The time at which the average rate falls below MIN_BYTES_PER_SECOND, if no more data arrives."""
        received_bytes: int = self.request.state.received_bytes
        return self.started_at + GRACE_SECONDS + received_bytes / MIN_BYTES_PER_SECOND


class UploadLimiter:
    """`capacity` slots, reported as `eigenvox_queued{lane=name}`. Not thread-safe."""

    def __init__(self, name: str, capacity: int) -> None:
        self._capacity = capacity
        self._transfers: set[_Transfer] = set()
        self._gauge = metrics.QUEUED.labels(name)

    @asynccontextmanager
    async def acquire_slot(self, request: Request) -> AsyncIterator[None]:
        """Hold a slot while the block reads the body of `request`.

        If none is free, a transfer below MIN_BYTES_PER_SECOND is evicted. Raises UnavailableError if there is no such
        transfer, or if this one is evicted.
        """
        if len(self._transfers) >= self._capacity:
            self._evict_slowest_transfer()
        eviction_error = UnavailableError(
            f"The service is busy, and this upload was slower than {MIN_BYTES_PER_SECOND // 1000} kB/s. "
            "Send it again, or send live audio to /v1/stream.",
            "overloaded",
        )
        async with allow_interruption(eviction_error) as interrupt:
            transfer = _Transfer(request, time.monotonic(), interrupt)
            self._transfers.add(transfer)
            try:
                with self._gauge.track_inprogress():
                    yield
            finally:
                self._transfers.discard(transfer)

    def _evict_slowest_transfer(self) -> None:
        slowest = min(self._transfers, key=lambda transfer: transfer.deadline)
        if slowest.deadline > time.monotonic():
            raise UnavailableError("Too many uploads are in progress. Try again shortly.", "overloaded")
        self._transfers.remove(slowest)
        slowest.interrupt()
