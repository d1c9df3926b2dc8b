"""Spreads pure functions over the cores or, given a scheduler, over a Dask cluster."""

import multiprocessing
import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import (
    BrokenExecutor,
    CancelledError,
    Executor,
    Future,
    ThreadPoolExecutor,
    wait,
)
from contextvars import ContextVar, copy_context
from functools import cache
from itertools import chain, islice, pairwise, starmap
from multiprocessing import resource_tracker
from typing import Any, TypeVar

import loky

from secure_vfl.errors import SettingsError, WorkerError
from secure_vfl.workers import cluster as dask
from secure_vfl.workers.cluster import Cluster

T = TypeVar("T")

WORKERS, DASK = "SECURE_VFL_WORKERS", "SECURE_VFL_DASK"
# In modular multiplications: less is not worth handing over, more takes too much memory.
SMALLEST_PIECE, LARGEST_PIECE = 1_000, 500_000

LOOK_EVERY = 0.2  # seconds

STOP = ContextVar[threading.Event | None]("stop", default=None)
"""It is set once nobody needs the results of the job that this code works for."""
_in_worker = ContextVar("in_worker", default=False)
_users: list[threading.Event | None] = []
"""The `STOP` of each call that is handing out work."""


def check_needed() -> None:
    """Ends a thread's work for a job that has failed or been interrupted."""
    if (stop := STOP.get()) and stop.is_set():
        raise CancelledError


@cache
def _core_count() -> int:
    return int(loky.cpu_count())  # It respects CPU affinity and container quotas.


def cluster_address() -> str:
    """That of the Dask scheduler to which `each` would send its tasks, if there is one."""
    return "" if _in_worker.get() else os.environ.get(DASK, "")


def worker_count() -> int:
    if _in_worker.get():
        return 1
    wanted = os.environ.get(WORKERS, "")
    if wanted and not (wanted.isdecimal() and int(wanted) > 0):
        raise SettingsError(f"{WORKERS} is not a positive whole number", "correct it or unset it")
    if address := cluster_address():
        return dask.connected(address, os.getpid()).threads
    return int(wanted) if wanted else _core_count()


def _end_with(parent: int) -> None:
    """A worker would otherwise outlive a killed parent, and hold its standard output open."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(LOOK_EVERY)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent answers an interrupt.
    threading.Thread(target=watch, daemon=True).start()


class _Processes(loky.ProcessPoolExecutor):  # type: ignore[misc]
    def submit(self, *arguments: Any) -> Any:
        """A worker inherits blocked signals, so an interrupt cannot catch it starting."""
        if not hasattr(signal, "pthread_sigmask"):
            return super().submit(*arguments)
        resource_tracker.ensure_running()  # Starting that would unblock them.
        before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        try:
            return super().submit(*arguments)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)


@cache
def _local(workers: int, processes: bool, process: int) -> Executor:
    """A forked child needs its own, since its parent's threads are gone."""
    # A child of `multiprocessing` may start no process, or would wait for them for ever as it ends.
    if not processes or multiprocessing.parent_process():
        return ThreadPoolExecutor(workers)
    one_thread = dict.fromkeys(["OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"], "1")
    keep_caches = {"LOKY_MAX_MEMORY_LEAK_SIZE": "1e15"}  # Or a loaded data set passes for a leak.
    executor: Executor = _Processes(
        workers, initializer=_end_with, initargs=(process,), env=one_thread | keep_caches
    )
    return executor


def alone(function: Callable[..., T], *arguments: Any) -> T:
    """Runs a function that hands nothing on to other workers."""
    token = _in_worker.set(True)
    try:
        return function(*arguments)
    finally:
        _in_worker.reset(token)


def _result(future: Future[T], cluster: Cluster | None) -> T:
    """Dask itself would wait for ever for a scheduler or a worker to come back."""
    asked = working = time.monotonic()
    while not (wait([future], LOOK_EVERY).done or future.cancelled()):
        check_needed()
        if cluster and time.monotonic() - asked > dask.TIMEOUT / 10:
            working = time.monotonic() if cluster.is_working() else working
            if (asked := time.monotonic()) - working > dask.TIMEOUT:
                raise BrokenExecutor
    return future.result()


def _spread(
    function: Callable[..., T],
    tasks: Iterator[tuple[Any, ...]],
    executor: Executor,
    cluster: Cluster | None,
    most: int,
) -> Iterator[T]:
    running: deque[Future[T]] = deque()
    try:
        for task in tasks:
            check_needed()
            running.append(executor.submit(alone, function, *task))
            if len(running) >= most:
                yield _result(running.popleft(), cluster)
        while running:
            yield _result(running.popleft(), cluster)
    finally:
        for future in running:
            future.cancel()


def each(
    function: Callable[..., T], tasks: Iterable[tuple[Any, ...]], holds_gil: bool, ahead: int = 2
) -> Iterator[T]:
    """The results in order. Only `ahead` tasks a worker are in flight, which bounds memory."""
    tasks, workers = iter(tasks), worker_count()
    first, address = list(islice(tasks, 2)), cluster_address()
    if len(first) < 2 or (workers == 1 and not address):
        for task in chain(first, tasks):
            check_needed()
            yield function(*task)
        return
    cluster = dask.connected(address, os.getpid()) if address else None
    _users.append(stop := STOP.get())
    executor = cluster.executor if cluster else _local(workers, holds_gil, os.getpid())
    try:
        yield from _spread(function, chain(first, tasks), executor, cluster, ahead * workers)
    except Exception as error:
        if isinstance(executor, loky.ProcessPoolExecutor) and all(x and x.is_set() for x in _users):
            _local.cache_clear()
            executor.shutdown(wait=False, kill_workers=True)  # Their tasks may last seconds more.
        check_needed()
        of_dask = type(error).__module__.startswith("distributed")
        broken = isinstance(error, BrokenExecutor | CancelledError)
        if cluster and (of_dask or broken or not cluster.is_working()):
            raise cluster.lost() from None
        if not isinstance(error, BrokenExecutor):
            raise
        _local.cache_clear()  # The next job starts new workers.
        cause = "a worker process was killed, perhaps for lack of memory"
        raise WorkerError(cause, f"run it again, with a lower {WORKERS} if it recurs") from None
    finally:
        _users.remove(stop)


def in_threads(function: Callable[..., T], tasks: Iterable[tuple[Any, ...]]) -> Iterator[T]:
    """As `each`, for work on data that must stay in this process."""
    tasks = iter(tasks)
    first = list(islice(tasks, 2))
    if len(first) < 2 or (workers := min(worker_count(), _core_count())) == 1:
        return starmap(function, chain(first, tasks))
    return _spread(
        function, chain(first, tasks), _local(workers, False, os.getpid()), None, workers + 1
    )


def side_by_side(*actions: Callable[[], T], always: bool = False) -> list[T]:
    """Lets one action's Python run while another waits for the workers or the kernel.

    `always` holds even inside a worker, for work that the other workers are waiting for.
    """
    if not always and worker_count() == 1:
        return [action() for action in actions]
    threads = ThreadPoolExecutor(len(actions))
    running = [threads.submit(copy_context().run, action) for action in actions]
    threads.shutdown(wait=False)  # Nor does an interrupt or a failure wait for the others.
    return [_result(future, None) for future in running]


def pieces(count: int, cost_each: int, multiple: int = 8) -> list[slice]:
    """Cuts `count` items into even pieces. A `multiple` of eight keeps the kernel's lanes full."""
    work, units = count * cost_each, -(-count // multiple)
    workers = max(1, min(worker_count(), work // SMALLEST_PIECE))
    parts = max(1, min(units, workers * -(-work // (workers * LARGEST_PIECE))))
    cuts = [min(count, units * k // parts * multiple) for k in range(parts + 1)]
    return [slice(start, stop) for start, stop in pairwise(cuts)]
