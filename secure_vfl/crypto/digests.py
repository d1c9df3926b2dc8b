"""BLAKE2b of many short things, cut to 128 bits: two words for each."""

import hashlib
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from secure_vfl.arrays import Words, blocks
from secure_vfl.workers import each

AT_ONCE = 1 << 15
MANY = 600_000  # From here on, hashing repays starting other processes.

Ids: TypeAlias = Sequence[str] | NDArray[Any]


def _hashed(items: Sequence[bytes]) -> Words:
    digests = b"".join([hashlib.blake2b(item).digest() for item in items])
    return np.frombuffer(digests, np.uint64).reshape(-1, 8)[:, :2].copy()


def _of_ids(ids: Ids, salt: bytes) -> Words:
    texts = ids.tolist() if isinstance(ids, np.ndarray) else ids
    return _hashed([salt + text.encode() for text in texts])


def _of_rows(rows: Words) -> Words:
    return _hashed(rows.view(f"V{8 * rows.shape[1]}").ravel().tolist())


def _in_runs(function: Any, items: Any, spread: bool, *more: Any) -> Words:
    tasks = [(items[run], *more) for run in blocks(len(items), AT_ONCE)]
    found = each(function, tasks, holds_gil=True) if spread else (function(*x) for x in tasks)
    return np.concatenate([np.empty((0, 2), np.uint64), *found])


def of_ids(ids: Ids, salt: bytes, spread: bool) -> Words:
    """`spread` hands the work to other processes, or to Dask."""
    return _in_runs(_of_ids, ids, spread, salt)


def of_rows(rows: Words, spread: bool) -> Words:
    return _in_runs(_of_rows, rows, spread)
