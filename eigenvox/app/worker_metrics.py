"""Upkeep of the memory-mapped files in which several worker processes keep their metrics."""

import os
import socket
from pathlib import Path

import uvicorn
from prometheus_client import multiprocess
from uvicorn.supervisors import Multiprocess

FILE_PREFIXES = ("counter", "histogram", "gauge_livesum")
FILE_BYTES = 512 * 1024  # several times the size with every route and status


class WorkerSupervisor(Multiprocess):
    """Uvicorn's supervisor, which also removes the gauges of each worker that has exited."""

    def __init__(self, config: uvicorn.Config, sockets: list[socket.socket]) -> None:
        super().__init__(config, sockets)
        self._worker_pids: set[int | None] = set()

    def init_processes(self) -> None:
        super().init_processes()
        self._remove_stale_gauges()

    def keep_subprocess_alive(self) -> None:
        super().keep_subprocess_alive()
        self._remove_stale_gauges()

    def _remove_stale_gauges(self) -> None:
        worker_pids = {process.pid for process in self.processes}
        for pid in self._worker_pids - worker_pids:
            multiprocess.mark_process_dead(pid)  # type: ignore[no-untyped-call]
        self._worker_pids = worker_pids


def preallocate_metric_files() -> None:
    """Reserve disk blocks for this worker's files. They are sparse otherwise, and a full disk then causes SIGBUS."""
    if hasattr(os, "posix_fallocate") and (directory := os.environ.get("PROMETHEUS_MULTIPROC_DIR")):
        for prefix in FILE_PREFIXES:
            with Path(directory, f"{prefix}_{os.getpid()}.db").open("ab") as file:
                os.posix_fallocate(file.fileno(), 0, FILE_BYTES)
