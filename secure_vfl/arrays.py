"""Names for the array types that recur."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Rows: TypeAlias = NDArray[np.int64]
"""Row numbers."""


def blocks(length: int, most: int) -> list[slice]:
    """Cuts a range into the fewest even runs of at most `most`."""
    count = -(-length // most)
    return [slice(length * k // count, length * (k + 1) // count) for k in range(count)]


def views(array: NDArray[Any], most: int) -> list[NDArray[Any]]:
    return [array[block] for block in blocks(len(array), most)]


def span(block: slice) -> int:
    return int(block.stop - block.start)
