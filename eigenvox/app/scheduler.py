"""Periodic background tasks of one worker process."""

import logging
import threading
from collections.abc import Callable

from eigenvox.app.errors import UnavailableError

logger = logging.getLogger(__name__)

UNAVAILABLE_RETRY_SECONDS = 2
MIN_ERROR_RETRY_SECONDS = 10
JOIN_TIMEOUT_SECONDS = 2


class BackgroundScheduler:
    def __init__(self) -> None:
        self._stop_event = threading.Event()
        self._threads: list[threading.Thread] = []

    def schedule_periodic(self, interval_seconds: float, task: Callable[[], object]) -> None:
        """Run `task` on its own thread: now, and again `interval_seconds` after each run ends."""
        thread = threading.Thread(target=self._run_loop, args=(interval_seconds, task), daemon=True)
        self._threads.append(thread)
        thread.start()

    def schedule_once(self, task: Callable[[], object]) -> None:
        """Run `task` on its own thread. It is retried only if it raises UnavailableError."""
        self.schedule_periodic(threading.TIMEOUT_MAX, task)

    def stop(self) -> None:
        self._stop_event.set()
        for thread in self._threads:
            thread.join(JOIN_TIMEOUT_SECONDS)  # tasks write only in transactions, so abandoning one is safe

    def _run_loop(self, interval_seconds: float, task: Callable[[], object]) -> None:
        while True:
            delay_seconds = interval_seconds
            try:
                task()
            except UnavailableError:
                delay_seconds = UNAVAILABLE_RETRY_SECONDS
            except Exception:
                logger.exception("background task failed")
                delay_seconds = max(interval_seconds, MIN_ERROR_RETRY_SECONDS)
            if self._stop_event.wait(delay_seconds):
                return
