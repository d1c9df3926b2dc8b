"""Names for the array types that recur."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Rows: TypeAlias = NDArray[np.int64]
"""Row numbers."""
Words: TypeAlias = NDArray[np.uint64]
"""Integers modulo 2⁶⁴."""
Planes: TypeAlias = NDArray[np.uint8]
"""Bits, each in a byte. Those of one number lie along the first axis, the lowest first."""


def blocks(length: int, most: int) -> list[slice]:
    """Cuts a range into the fewest even runs of at most `most`."""
    return even_runs(length, -(-length // most))


def even_runs(length: int, count: int) -> list[slice]:
    return [slice(length * k // count, length * (k + 1) // count) for k in range(count)]


def views(array: NDArray[Any], most: int) -> list[NDArray[Any]]:
    return [array[block] for block in blocks(len(array), most)]


def span(block: slice) -> int:
    return int(block.stop - block.start)


def planes_of(values: NDArray[Any], count: int) -> Planes:
    """The lowest bits of each value."""
    planes = np.empty((count, *values.shape), np.uint8)
    for bit in range(count):
        if bit % 8 == 0:
            byte = (values >> bit).astype(np.uint8)
        planes[bit] = byte >> bit % 8 & 1
    return planes


def signed(words: Words) -> Rows:
    return words.view(np.int64)
