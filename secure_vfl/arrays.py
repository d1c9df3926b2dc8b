"""Names for the array types that recur."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Rows: TypeAlias = NDArray[np.int64]
"""Row numbers."""
Words: TypeAlias = NDArray[np.uint64]
"""Integers modulo 2⁶⁴."""


def blocks(length: int, most: int) -> list[slice]:
    """Cuts a range into the fewest even runs of at most `most`."""
    return even_runs(length, -(-length // most))


def even_runs(length: int, count: int) -> list[slice]:
    return [slice(length * k // count, length * (k + 1) // count) for k in range(count)]


def views(array: NDArray[Any], most: int) -> list[NDArray[Any]]:
    return [array[block] for block in blocks(len(array), most)]


def span(block: slice) -> int:
    return int(block.stop - block.start)


def bits_of(values: NDArray[Any], count: int) -> Words:
    """The lowest bits of each value along a new last axis, the lowest first."""
    return values.astype(np.uint64)[..., None] >> np.arange(count, dtype=np.uint64) & np.uint64(1)


def take_rows(parts: Sequence[NDArray[Any]], rows: Rows) -> NDArray[Any]:
    """`np.concatenate(parts)[rows]`, without the copy."""
    starts = np.cumsum([0, *map(len, parts)])
    places = np.searchsorted(starts, rows, side="right") - 1
    return np.array([parts[k][row - starts[k]] for k, row in zip(places, rows, strict=True)])
