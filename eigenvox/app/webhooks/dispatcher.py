"""Delivers the outbox's messages from a thread with its own event loop, so that no receiver can delay a request."""

import asyncio
import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import Context
from functools import cached_property

import httpx2

from eigenvox import __version__
from eigenvox.app.errors import UnavailableError
from eigenvox.app.store.database import Database
from eigenvox.app.store.webhook_outbox import message_listeners
from eigenvox.app.webhooks.queue import LEASE_DURATION, Attempt, LeasedMessage, MessageQueue
from eigenvox.app.webhooks.signature import build_signed_headers

logger = logging.getLogger(__name__)

POLL_INTERVAL_SECONDS = 5  # for retries and other processes' messages; this process's messages are sent at once
ATTEMPT_TIMEOUT_SECONDS = LEASE_DURATION.total_seconds() / 2  # from connecting to the end of the response headers
MAX_CONCURRENT_ATTEMPTS = 16  # for each webhook, in each worker
STOP_TIMEOUT_SECONDS = 2


class WebhookDispatcher:
    """Runs one task for each webhook that has messages due, so that a slow endpoint delays only its own messages."""

    def __init__(self, database: Database) -> None:
        self._queue = MessageQueue(database)
        self._store_executor = ThreadPoolExecutor(1, "webhook-store")  # the loop's own executor can be busy with DNS
        self._tasks: dict[str, asyncio.Task[None]] = {}  # by webhook name; `asyncio.run` cancels those that remain
        self._due_names: set[str] = set()
        self._stop_signal: Future[None] = Future()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._run_loop()), name="webhooks", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        """Cancel the attempts in progress. Their messages are retried when the leases expire."""
        if self._thread.is_alive():
            self._stop_signal.set_result(None)
            self._thread.join(STOP_TIMEOUT_SECONDS)
        self._store_executor.shutdown(wait=False, cancel_futures=True)

    @cached_property
    def _client(self) -> httpx2.AsyncClient:
        return httpx2.AsyncClient(
            headers={"user-agent": f"eigenvox/{__version__}"},
            follow_redirects=False,
            timeout=None,
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=0),
        )

    async def _run_loop(self) -> None:
        loop, stopped = asyncio.get_running_loop(), asyncio.wrap_future(self._stop_signal)

        def schedule_threadsafe(names: Sequence[str]) -> None:
            with suppress(RuntimeError):  # the loop has just closed
                loop.call_soon_threadsafe(self._schedule_deliveries, names, context=Context())

        message_listeners.add(schedule_threadsafe)
        while not stopped.done():
            with _suppress_errors():
                self._schedule_deliveries(await self._call_store(self._queue.list_due_webhooks))
            await asyncio.wait([stopped], timeout=POLL_INTERVAL_SECONDS)
        message_listeners.remove(schedule_threadsafe)

    def _schedule_deliveries(self, names: Sequence[str]) -> None:
        self._due_names.update(names)
        for name in names:
            if name not in self._tasks:
                self._tasks[name] = asyncio.create_task(self._deliver_due_messages(name))

    async def _deliver_due_messages(self, name: str) -> None:
        """Deliver batches while more may be due. After a batch without a success, wait for a poll or a new message."""
        with _suppress_errors():
            while name in self._due_names:
                self._due_names.remove(name)
                if messages := await self._call_store(self._queue.lease_messages, name, MAX_CONCURRENT_ATTEMPTS):
                    attempts = await asyncio.gather(*map(self._post_message, messages))
                    await self._call_store(self._queue.record_attempts, name, attempts)
                    if len(attempts) == MAX_CONCURRENT_ATTEMPTS and not all(attempt.error for attempt in attempts):
                        self._due_names.add(name)
        del self._tasks[name]

    async def _post_message(self, message: LeasedMessage) -> Attempt:
        """Send `message` once. The response body is not read."""
        headers = build_signed_headers(message.secret, message.id, message.body)
        try:
            async with (
                asyncio.timeout(ATTEMPT_TIMEOUT_SECONDS),
                self._client.stream("POST", message.url, content=message.body, headers=headers) as response,
            ):
                if response.is_success:
                    return Attempt(message, None)
                retry_after = response.headers.get("retry-after", "")
                retry_after_seconds = float(retry_after) if retry_after.isdecimal() else 0
                return Attempt(message, f"HTTP {response.status_code}", retry_after_seconds)
        except TimeoutError:
            return Attempt(message, f"No response within {ATTEMPT_TIMEOUT_SECONDS:g} s")
        except Exception as error:  # any failure must count as an attempt, or the message would never expire
            return Attempt(message, f"{type(error).__name__}: {error}"[:200])

    async def _call_store[*Ts, T](self, function: Callable[[*Ts], T], *args: *Ts) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._store_executor, function, *args)


@contextmanager
def _suppress_errors() -> Iterator[None]:
    """Keep the dispatcher running: the next poll retries. `Database` logs its own outages."""
    try:
        yield
    except UnavailableError:
        pass
    except Exception:
        logger.exception("webhook dispatch failed")
