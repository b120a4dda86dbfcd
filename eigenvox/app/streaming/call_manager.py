"""Synchronizes this process's streamed calls with the database, and reads the calls of any replica from it.

One loop, at up to 10 Hz, serves all calls: it writes the changed results, polls for voiceprint requests and deletions,
and reads the calls that requests are waiting for. The query rate therefore does not grow with the number of calls.
"""

import asyncio
import contextvars
import logging
import time
from collections.abc import Callable, Collection, Coroutine
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, Protocol

from eigenvox.app.errors import ConflictError, UnavailableError
from eigenvox.app.executors import ConcurrencyLimiter, Executors
from eigenvox.app.settings import Settings
from eigenvox.app.store.calls import HEARTBEAT_TIMEOUT, CallNotFoundError, CallRepository
from eigenvox.app.store.database import Database
from eigenvox.app.streaming.admission import AdmissionController
from eigenvox.app.streaming.results import CallResult
from eigenvox.engine.extractors.voiceprint import Voiceprint

log = logging.getLogger(__name__)

SYNC_INTERVAL_SECONDS = 0.1
SYNC_RETRY_SECONDS = 1
SINGLE_WORKER_POLL_SECONDS = 2  # with one worker on SQLite, other processes rarely request voiceprints
HEARTBEAT_INTERVAL_SECONDS = HEARTBEAT_TIMEOUT.total_seconds() / 6
VOICEPRINT_TIMEOUT_SECONDS = 5


class ActiveCall(Protocol):
    """The manager's view of a `StreamSession`, which alone changes the call's state."""

    @property
    def result(self) -> CallResult:
        """The latest result."""

    def compute_voiceprint(self) -> Voiceprint | None:
        """Return the speaker voiceprint of the audio so far. CPU-bound and thread-safe."""

    def notify_deleted(self) -> None:
        """Tell the session that the call's database row has been deleted."""


@dataclass
class _SyncState:
    """How far the database reflects one active call."""

    call: ActiveCall
    stored_result: CallResult
    stored_at: float  # time.monotonic()
    handled_request_number: int = 0
    final_write_failed: bool = False

    def needs_write(self, timestamp: float) -> bool:
        if self.call.result.final:
            return self.final_write_failed  # otherwise `finish_call` writes it, with the voiceprint
        return self.call.result is not self.stored_result or timestamp - self.stored_at > HEARTBEAT_INTERVAL_SECONDS


@dataclass(frozen=True)
class _StoredCall:
    result: CallResult
    answered_request_number: int


class CallManager:
    """Registry of this process's active calls, and access to all calls by call id. Use it on the event loop only."""

    def __init__(
        self, settings: Settings, database: Database, extractor_fingerprint: str, executors: Executors
    ) -> None:
        retention = timedelta(seconds=settings.keep_calls_seconds)
        self.repository = CallRepository(database, extractor_fingerprint, retention)
        self.stream_limiter = ConcurrencyLimiter("stream", settings.max_streams)
        self.admission = AdmissionController(executors, settings.stream_capacity_scale)
        self.unauthenticated_limiter = ConcurrencyLimiter("unauthenticated stream", settings.max_streams)
        self._long_poll_limiter = ConcurrencyLimiter("waiting", 2 * settings.max_streams)
        self._executors = executors
        self._poll_interval_seconds = SINGLE_WORKER_POLL_SECONDS if settings.workers == 1 and database.is_sqlite else 0
        self._next_poll_at = 0.0
        self._sync_states: dict[str, _SyncState] = {}  # by stream id
        self._pending_reads: dict[str, asyncio.Future[_StoredCall | None]] = {}  # by call id
        self._sync_task: asyncio.Task[None] | None = None
        self._sync_requested = asyncio.Event()
        self._background_tasks: set[asyncio.Task[None]] = set()

    async def register_call(self, call: ActiveCall) -> None:
        """Store the result of `call` under its call id, and keep it synchronized until `finish_call`."""
        result = call.result
        await self._executors.store.execute(self.repository.insert_call, result)
        self._sync_states[result.stream_id] = _SyncState(call, result, time.monotonic())
        self.request_sync()

    async def finish_call(self, result: CallResult, voiceprint: Voiceprint | None) -> bool:
        """Store the final `result` and `voiceprint` of a registered call. Return False if it has been deleted."""
        has_call_id = result.call_id != result.stream_id  # without one, no client will ask for the voiceprint
        serialized = voiceprint.to_bytes() if voiceprint and has_call_id else None
        try:
            exists = await self._executors.store.execute(self.repository.store_final_result, result, serialized)
        except UnavailableError:
            self._sync_states[result.stream_id].final_write_failed = True  # the loop retries, without the voiceprint
            return True
        del self._sync_states[result.stream_id]
        return exists

    async def get_result(self, call_id: str, timeout_seconds: float = 0, since: datetime | None = None) -> CallResult:
        """Wait up to `timeout_seconds` for the final result of `call_id`, and return the latest result.

        The stream need not have started yet. A stream that started before `since` is ignored.
        """

        def is_recent(stored: _StoredCall) -> bool:
            return since is None or stored.result.started_at >= since

        def is_final(stored: _StoredCall | None) -> bool:
            return stored is not None and is_recent(stored) and stored.result.final

        stored = await self._poll_call(call_id, is_final, timeout_seconds)
        if stored is None or not is_recent(stored):
            raise CallNotFoundError(call_id)
        return stored.result

    async def fetch_voiceprint(self, call_id: str) -> tuple[str, Voiceprint]:
        """Return the stream id of `call_id` and its speaker voiceprint so far, whichever replica serves the stream."""
        result = await self.get_result(call_id)
        stream_id, state = result.stream_id, self._sync_states.get(result.stream_id)
        local_call = state.call if state and not state.call.result.final else None
        if local_call and (voiceprint := await self._executors.short.run(local_call.compute_voiceprint)):
            return stream_id, voiceprint
        if not result.final:
            result = await self._request_voiceprint(result)
        if result.error:
            raise ConflictError(f"The stream of call {call_id} failed. {result.error.detail}", "call_failed")
        if serialized := await self._executors.store.run(self.repository.get_voiceprint, stream_id):
            return stream_id, Voiceprint.from_bytes(serialized)
        raise ConflictError(
            f"Call {call_id} has no voiceprint that this replica can use: its stream gave no call_id and has ended, "
            "or the replicas run different speaker bundles, or one that cannot stream. Send audio instead.",
            "call_without_voiceprint",
        )

    async def link_speaker(self, stream_id: str, speaker_id: str) -> None:
        """Record that the call concerns `speaker_id`, so that deleting the speaker deletes the call."""
        await self._executors.store.run(self.repository.link_speaker, stream_id, speaker_id)

    async def is_speaker_linked(self, stream_id: str, speaker_id: str) -> bool:
        """Return whether the call has been linked to `speaker_id`."""
        return await self._executors.store.run(self.repository.is_speaker_linked, stream_id, speaker_id)

    async def _request_voiceprint(self, result: CallResult) -> CallResult:
        """Wait until the process that serves the stream has stored its voiceprint. Return the latest result."""
        request_number = await self._executors.store.run(self.repository.request_voiceprint, result.stream_id)

        def has_response(stored: _StoredCall | None) -> bool:
            if stored is None or stored.result.stream_id != result.stream_id:
                raise CallNotFoundError(result.call_id)
            return stored.result.final or stored.answered_request_number >= request_number

        stored = await self._poll_call(result.call_id, has_response, VOICEPRINT_TIMEOUT_SECONDS)
        if stored is None or not has_response(stored):
            raise UnavailableError(
                f"The worker process that serves call {result.call_id} did not respond within "
                f"{VOICEPRINT_TIMEOUT_SECONDS} s. Try again shortly.",
                "call_busy",
            )
        return stored.result

    async def _poll_call(
        self, call_id: str, predicate: Callable[[_StoredCall | None], bool], timeout_seconds: float
    ) -> _StoredCall | None:
        """Read the call until `predicate` is true or the timeout passes. Return the last value read."""
        stored = (await self._executors.store.run(self._load_calls, [call_id])).get(call_id)
        if predicate(stored) or not timeout_seconds:
            return stored
        deadline = time.monotonic() + timeout_seconds
        with self._long_poll_limiter.acquire_slot():
            while not predicate(stored) and (remaining_seconds := deadline - time.monotonic()) > 0:
                next_read = self._pending_reads.setdefault(call_id, asyncio.get_running_loop().create_future())
                self.request_sync()
                await asyncio.wait([next_read], timeout=remaining_seconds)  # does not cancel the shared future
                if next_read.done():
                    stored = next_read.result()
        return stored

    def _load_calls(self, call_ids: Collection[str]) -> dict[str, _StoredCall]:
        """Read and parse calls. Blocks on the database."""
        stored_calls = {}
        for call_id, record in self.repository.get_calls(call_ids).items():
            result = CallResult.model_validate_json(record.result_json)
            if record.is_lost:
                detail = "The worker process that served this stream has stopped. Stream the call again."
                result = result.with_error("call_lost", detail)
            stored_calls[call_id] = _StoredCall(result, record.answered_request_number)
        return stored_calls

    def request_sync(self) -> None:
        """Run the sync loop within SYNC_INTERVAL_SECONDS, for example because a call's result has changed."""
        self._sync_requested.set()
        if not self._sync_task or self._sync_task.done():
            # An empty context keeps the current request id out of the loop's log records.
            self._sync_task = asyncio.create_task(self._run_sync_loop(), context=contextvars.Context())

    async def _run_sync_loop(self) -> None:
        while self._sync_states or self._pending_reads:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._sync_requested.wait(), self._next_poll_at - time.monotonic())
            await asyncio.sleep(SYNC_INTERVAL_SECONDS)
            self._sync_requested.clear()
            await _run_with_backoff(self._write_results())
            await _run_with_backoff(self._poll_voiceprint_requests())
            await _run_with_backoff(self._complete_pending_reads())

    async def _write_results(self) -> None:
        timestamp = time.monotonic()
        writes = [(state, state.call.result) for state in self._sync_states.values() if state.needs_write(timestamp)]
        if writes:
            await self._executors.store.execute(self.repository.update_results, [result for _, result in writes])
        for state, result in writes:
            state.stored_result, state.stored_at = result, timestamp
            if result.final:
                del self._sync_states[result.stream_id]

    async def _poll_voiceprint_requests(self) -> None:
        """Start a response to each new voiceprint request, and notify the calls whose rows have been deleted."""
        states = dict(self._sync_states)
        if not states or time.monotonic() < self._next_poll_at:
            return
        self._next_poll_at = time.monotonic() + self._poll_interval_seconds
        request_numbers = await self._executors.store.execute(self.repository.list_pending_requests, list(states))
        for stream_id, state in states.items():
            request_number = request_numbers.get(stream_id)
            if request_number is None:
                state.call.notify_deleted()
            elif request_number > state.handled_request_number and not state.call.result.final:
                state.handled_request_number = request_number
                task = asyncio.create_task(_run_with_backoff(self._publish_voiceprint(state.call, request_number)))
                self._background_tasks.add(task)
                task.add_done_callback(self._background_tasks.discard)

    async def _publish_voiceprint(self, call: ActiveCall, request_number: int) -> None:
        voiceprint = await self._executors.short.execute(call.compute_voiceprint)
        serialized = voiceprint.to_bytes() if voiceprint else None
        await self._executors.store.execute(
            self.repository.store_voiceprint_response, call.result.stream_id, request_number, serialized
        )

    async def _complete_pending_reads(self) -> None:
        if call_ids := list(self._pending_reads):
            stored_calls = await self._executors.store.execute(self._load_calls, call_ids)
            for call_id in call_ids:
                self._pending_reads.pop(call_id).set_result(stored_calls.get(call_id))


async def _run_with_backoff(step: Coroutine[Any, Any, None]) -> None:
    """Await `step`. If it fails, pause instead of raising, so that the sync loop continues."""
    try:
        await step
    except UnavailableError:
        await asyncio.sleep(SYNC_RETRY_SECONDS)
    except Exception:
        log.exception("call synchronization failed")
        await asyncio.sleep(SYNC_RETRY_SECONDS)
