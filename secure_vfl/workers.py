"""Spreads pure functions over the cores or, given a scheduler, over a Dask cluster."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextvars import ContextVar
from functools import cache
from itertools import chain, islice, pairwise
from typing import Any, TypeVar

import loky

from secure_vfl.errors import SettingsError

T = TypeVar("T")

WORKERS, DASK = "SECURE_VFL_WORKERS", "SECURE_VFL_DASK"
# In modular multiplications: less is not worth handing over, more takes too much memory.
SMALLEST_PIECE, LARGEST_PIECE = 1_000, 500_000

_in_worker = ContextVar("in_worker", default=False)


@cache
def _core_count() -> int:
    return int(loky.cpu_count())  # It respects CPU affinity and container quotas.


@cache
def _cluster(address: str) -> tuple[Executor, int]:
    try:
        from distributed import Client
    except ImportError:
        remedy = "install the extra, with pip install '.[dask]' in the checkout"
        raise SettingsError("a Dask scheduler is named, but Dask is missing", remedy) from None
    try:
        client = Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError):
        raise SettingsError(
            f"no Dask scheduler answers at {address}", "check that address"
        ) from None
    if not (threads := sum(client.nthreads().values())):
        raise SettingsError(f"the Dask cluster at {address} has no workers", "start some")
    return client.get_executor(pure=False), threads


def worker_count() -> int:
    if _in_worker.get():
        return 1
    wanted = os.environ.get(WORKERS, "")
    if wanted and not (wanted.isdecimal() and int(wanted) > 0):
        raise SettingsError(f"{WORKERS} is not a positive whole number", "correct it or unset it")
    if address := os.environ.get(DASK):
        return _cluster(address)[1]
    return int(wanted) if wanted else _core_count()


@cache
def _local(workers: int, processes: bool) -> Executor:
    if not processes:
        return ThreadPoolExecutor(workers)
    one_thread = dict.fromkeys(["OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"], "1")
    keep_caches = {"LOKY_MAX_MEMORY_LEAK_SIZE": "1e15"}  # Or a loaded data set passes for a leak.
    executor: Executor = loky.ProcessPoolExecutor(workers, env=one_thread | keep_caches)
    return executor


def alone(function: Callable[..., T], *arguments: Any) -> T:
    """Runs a function that hands nothing on to other workers."""
    token = _in_worker.set(True)
    try:
        return function(*arguments)
    finally:
        _in_worker.reset(token)


def each(
    function: Callable[..., T], tasks: Iterable[tuple[Any, ...]], holds_gil: bool, ahead: int = 2
) -> Iterator[T]:
    """The results in order. Only `ahead` tasks a worker are in flight, which bounds memory."""
    tasks, workers = iter(tasks), worker_count()
    first, address = list(islice(tasks, 2)), "" if _in_worker.get() else os.environ.get(DASK)
    if len(first) < 2 or (workers == 1 and not address):
        yield from (function(*task) for task in chain(first, tasks))
        return
    executor = _cluster(address)[0] if address else _local(workers, holds_gil)
    running: deque[Future[T]] = deque()
    try:
        for task in chain(first, tasks):
            running.append(executor.submit(alone, function, *task))
            if len(running) >= ahead * workers:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        for future in running:
            future.cancel()


def side_by_side(*actions: Callable[[], T], always: bool = False) -> list[T]:
    """Lets one action's Python run while another waits for the workers or the kernel.

    `always` holds even inside a worker, for work that the other workers are waiting for.
    """
    if not always and worker_count() == 1:
        return [action() for action in actions]
    with ThreadPoolExecutor(len(actions)) as threads:
        return [future.result() for future in [threads.submit(action) for action in actions]]


def pieces(count: int, cost_each: int, multiple: int = 8) -> list[slice]:
    """Cuts `count` items into even pieces. A `multiple` of eight keeps the kernel's lanes full."""
    work, units = count * cost_each, -(-count // multiple)
    workers = max(1, min(worker_count(), work // SMALLEST_PIECE))
    parts = max(1, min(units, workers * -(-work // (workers * LARGEST_PIECE))))
    cuts = [min(count, units * k // parts * multiple) for k in range(parts + 1)]
    return [slice(start, stop) for start, stop in pairwise(cuts)]
