"""Wall time of small samples of work."""

import time
from collections.abc import Callable

LONG_ENOUGH = 0.06  # seconds


def timed(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def best_time(action: Callable[[], object]) -> float:
    return min(timed(action) for _ in range(2))
