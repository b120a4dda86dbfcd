"""Runs training steps and caches their results.

A step is a pure function of the trainer. Its result is stored under a hash of its name, its arguments, the source code
and the library versions. An interrupted run therefore resumes after the last completed step, and a changed recipe
recomputes only what depends on the change. Steps over shards run on local processes, or on a Dask cluster that shares
the cache directory.
"""

import dataclasses
import hashlib
import multiprocessing
import operator
import pickle
import uuid
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future, ProcessPoolExecutor
from contextlib import contextmanager
from functools import lru_cache, reduce
from pathlib import Path
from typing import Any

import joblib
import numpy as np
from pydantic import BaseModel
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn
from threadpoolctl import threadpool_limits

from eigenvox.engine.errors import EigenvoxError
from eigenvox.trainer.code_version import SOURCE_HASH, get_library_versions


@dataclasses.dataclass(frozen=True)
class CacheEntry[T]:
    """The pickle file that holds a step's result."""

    path: Path

    def load(self) -> T:
        with self.path.open("rb") as file:
            value: T = pickle.load(file)
        return value

    def save(self, value: T) -> None:
        """Write `value` atomically."""
        self.path.parent.mkdir(exist_ok=True)
        temp_path = self.path.with_suffix(f".{uuid.uuid4().hex}")
        with temp_path.open("wb") as file:
            pickle.dump(value, file, protocol=5)
        temp_path.replace(self.path)


class Workspace:
    """A cache `directory` and a pool of `workers`. Without an `executor`, steps run in this process."""

    def __init__(self, directory: Path, executor: Executor | None, workers: int, console: Console) -> None:
        self.directory = directory
        self.console = console
        self._executor = executor
        self.workers = workers

    def run_cached[T](self, name: str, inputs: Any, compute: Callable[[], T]) -> T:
        """Return the cached result for `name` and `inputs`, or call `compute` in this process and cache its result.

        `inputs` must include every value that `compute` depends on.
        """
        entry = self._get_entry(name, (compute, inputs))
        if entry.path.exists():
            value: T = entry.load()
            return value
        value = compute()
        entry.save(value)
        return value

    def map[T](
        self, label: str, step: Callable[..., T], shards: Sequence[Any], *shared_args: Any
    ) -> list[CacheEntry[T]]:
        """Return the cache entry of `step(shard, *shared_args)` for each shard, computing those that are missing.

        `label` titles the progress bar, which is hidden if it is empty.
        """
        key = compute_hash((step, shared_args))
        entries = [self._get_entry(step.__name__, (shard, key)) for shard in shards]
        missing = [(shard, entry) for shard, entry in zip(shards, entries, strict=True) if not entry.path.exists()]
        if missing:
            with self._share_args(shared_args) as shared:
                jobs = [(step, shard, shared, entry) for shard, entry in missing]
                deque(self._run_with_progress(label, _save_step, jobs), maxlen=0)
        return entries

    def map_reduce[T](self, label: str, step: Callable[..., T], shards: Sequence[Any], *shared_args: Any) -> T:
        """Return the sum of `step(shard, *shared_args)` over `shards`, without caching it.

        Results are large, so each task returns the partial sum of several shards.
        """
        task_count = min(len(shards), 2 * self.workers)
        with self._share_args(shared_args) as shared:
            jobs = [(step, shards[task::task_count], shared) for task in range(task_count)]
            summed: T = reduce(operator.iadd, self._run_with_progress(label, _sum_steps, jobs))
        return summed

    def _get_entry(self, name: str, inputs: Any) -> CacheEntry[Any]:
        return CacheEntry(self.directory / name / compute_hash((SOURCE_HASH, get_library_versions(), inputs)))

    @contextmanager
    def _share_args(self, shared_args: tuple[Any, ...]) -> Iterator[CacheEntry[tuple[Any, ...]]]:
        """Write `shared_args` to a temporary cache entry, so that each worker loads them once."""
        entry = self._get_entry("shared", uuid.uuid4().hex)
        entry.save((SOURCE_HASH, shared_args))
        try:
            yield entry
        finally:
            entry.path.unlink()
            _load_shared_args.cache_clear()

    def _run_with_progress[T](self, label: str, task: Callable[..., T], jobs: Sequence[tuple[Any, ...]]) -> Iterator[T]:
        columns = ("{task.description:<40}", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
        with Progress(*columns, console=self.console, disable=not label) as progress:
            yield from progress.track(self._iter_results(task, jobs), len(jobs), description=label)

    def _iter_results[T](self, task: Callable[..., T], jobs: Iterable[tuple[Any, ...]]) -> Iterator[T]:
        """Yield results in job order, so that sums are reproducible, with few pending jobs, which bounds memory."""
        if self._executor is None:
            yield from (task(*job) for job in jobs)
            return
        pending: deque[Future[T]] = deque()
        for job in jobs:
            pending.append(self._executor.submit(task, *job))
            if len(pending) > 2 * self.workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


@contextmanager
def open_workspace(
    directory: Path, workers: int | None = None, scheduler: str | None = None, quiet: bool = False
) -> Iterator[Workspace]:
    """Open the cache in `directory`, with `workers` processes (default: one per core) or a Dask `scheduler`.

    A new directory is private to its owner, because it holds speech and is read with pickle. `quiet` hides progress.
    """
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    directory, console = directory.resolve(), Console(stderr=True, quiet=quiet)
    workers = workers or joblib.cpu_count()
    if scheduler:
        with _connect_cluster(scheduler) as (executor, threads):
            yield Workspace(directory, executor, threads, console)
    elif workers == 1:
        with threadpool_limits(1):
            yield Workspace(directory, None, 1, console)
    else:
        pool = ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"))
        try:
            yield Workspace(directory, pool, workers, console)
        finally:
            pool.shutdown(cancel_futures=True)


@contextmanager
def _connect_cluster(address: str) -> Iterator[tuple[Executor, int]]:
    try:
        from distributed import Client
    except ImportError as error:
        raise EigenvoxError("--scheduler needs Dask: install eigenvox with its `cluster` extra.") from error
    connect: Any = Client
    try:
        client = connect(address, timeout=10)
    except (OSError, ValueError) as error:
        raise EigenvoxError(f"No Dask scheduler answers at {address}: {error}") from error
    with client:
        client.wait_for_workers(1)
        yield client.get_executor(pure=False), sum(client.nthreads().values())


def compute_hash(value: Any) -> str:
    """Return a hash of `value` that is the same in every process. Functions are identified by qualified name."""
    sha256 = hashlib.sha256()
    _update_hash(sha256.update, value)
    return sha256.hexdigest()[:24]


def _update_hash(update: Callable[[bytes], None], value: Any) -> None:
    if isinstance(value, CacheEntry):
        update(value.path.name.encode())
    elif isinstance(value, BaseModel):
        update(f"{type(value).__name__}{value.model_dump_json()}".encode())
    elif isinstance(value, np.ndarray):
        update(f"{value.dtype}{value.shape}".encode() + value.tobytes())
    elif dataclasses.is_dataclass(value):
        _update_hash(
            update, [type(value).__name__, *(getattr(value, field.name) for field in dataclasses.fields(value))]
        )
    elif callable(value):
        update(f"{value.__module__}.{value.__qualname__},".encode())
    elif isinstance(value, dict):
        _update_hash(update, sorted(value.items()))
    elif isinstance(value, list | tuple):
        update(f"[{len(value)}".encode())
        for item in value:
            _update_hash(update, item)
    else:
        update(f"{value!r},".encode())


@lru_cache(maxsize=1)
def _load_shared_args(shared: CacheEntry[tuple[Any, ...]]) -> tuple[Any, ...]:
    threadpool_limits(1)  # there is already one worker per core
    source_hash, shared_args = shared.load()
    if source_hash != SOURCE_HASH:
        raise EigenvoxError(
            "A worker is running different eigenvox source code than the training process. "
            "Install the same version on every worker, restart the workers, and run the command again."
        )
    return tuple(shared_args)


def _save_step[T](
    step: Callable[..., T], shard: Any, shared: CacheEntry[tuple[Any, ...]], entry: CacheEntry[T]
) -> None:
    entry.save(step(shard, *_load_shared_args(shared)))


def _sum_steps[T](step: Callable[..., T], shards: Sequence[Any], shared: CacheEntry[tuple[Any, ...]]) -> T:
    shared_args = _load_shared_args(shared)
    return reduce(operator.iadd, (step(shard, *shared_args) for shard in shards))
