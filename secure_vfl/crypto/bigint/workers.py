"""Spreads batches over the cores."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from functools import cache
from itertools import pairwise
from typing import Any

import loky

from secure_vfl.crypto.bigint.backend import kernel
from secure_vfl.crypto.bigint.ring import Flat
from secure_vfl.errors import SettingsError

VARIABLE = "SECURE_VFL_WORKERS"
# In modular multiplications: less is not worth handing over, more takes too much memory.
SMALLEST_PIECE, LARGEST_PIECE = 4_000, 500_000


@cache
def _core_count() -> int:
    return int(loky.cpu_count())  # It respects CPU affinity and container quotas.


def worker_count() -> int:
    wanted = os.environ.get(VARIABLE, "")
    if wanted and not (wanted.isdecimal() and int(wanted) > 0):
        raise SettingsError(f"{VARIABLE} is not a positive whole number", "correct it or unset it")
    return int(wanted) if wanted else _core_count()


@cache
def _executor(workers: int) -> Executor:
    # The kernel releases the GIL. gmpy2's single products hold it, so they need processes.
    executor: Executor = (ThreadPoolExecutor if kernel() else loky.ProcessPoolExecutor)(workers)
    return executor


def pieces(count: int, cost_each: int, multiple: int = 8) -> list[slice]:
    """Cuts `count` items into even pieces. A `multiple` of eight keeps the kernel's lanes full."""
    work, units = count * cost_each, -(-count // multiple)
    workers = max(1, min(worker_count(), work // SMALLEST_PIECE))
    parts = max(1, min(units, workers * -(-work // (workers * LARGEST_PIECE))))
    cuts = [min(count, units * k // parts * multiple) for k in range(parts + 1)]
    return [slice(start, stop) for start, stop in pairwise(cuts)]


def run_all(function: Callable[..., Flat], tasks: Sequence[tuple[Any, ...]]) -> list[Flat]:
    if len(tasks) == 1 or worker_count() == 1:
        return [function(*task) for task in tasks]
    futures = [_executor(worker_count()).submit(function, *task) for task in tasks]
    return [future.result() for future in futures]
