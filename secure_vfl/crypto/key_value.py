"""An oblivious key-value store: a key's value is the XOR of the cells that the key hashes to.

If the values look random, so does the whole store, and it shows nothing of its keys. A key has
three cells of a sparse part and about half of 64 more, as in Garimella, Pinkas, Rosulek, Trieu and
Yanai, "Oblivious key-value stores and amplification for private set intersection".
"""

import math

import numpy as np

from secure_vfl.arrays import Rows, Words, planes_of
from secure_vfl.crypto.cuckoo import WAYS, choices_of
from secure_vfl.crypto.randomness import Stream
from secure_vfl.errors import ProtocolError

CELLS_A_KEY, SPARE_CELLS, DENSE_CELLS = 1.3, 96, 64  # Peeling needs 1.23, and more for few keys.
_SUBSETS = planes_of(np.arange(256), 8)[:, None]  # Of eight dense cells.


def _third(keys: int) -> int:
    return math.ceil((CELLS_A_KEY * keys + SPARE_CELLS) / WAYS)


def cell_count(keys: int) -> int:
    return WAYS * _third(keys) + DENSE_CELLS


def _sparse(hashes: Words, cells: int) -> Rows:
    return choices_of(hashes, (cells - DENSE_CELLS) // WAYS)


def decoded(store: Words, hashes: Words) -> Words:
    """Each key is four pseudorandom words. A cell has as many as a value."""
    values = np.bitwise_xor.reduce(store[_sparse(hashes, len(store)).T])
    sums = np.bitwise_xor.reduce(store[-DENSE_CELLS:].reshape(8, 8, -1, 1) * _SUBSETS, axis=1)
    for byte, of_subsets in enumerate(sums):
        values ^= of_subsets.T[hashes[:, WAYS] >> 8 * byte & 255]
    return np.asarray(values)


def _peeled(sparse: Rows, cells: int) -> tuple[list[tuple[Rows, Rows]], Rows]:
    """In rounds, the keys that have a cell to themselves, and that cell. Then the others."""
    rounds: list[tuple[Rows, Rows]] = []
    left = np.arange(len(sparse))
    while True:
        alone = np.bincount(sparse[left].ravel(), minlength=cells)[sparse[left]] == 1
        if not (free := alone.any(1)).any():
            return rounds, left
        rounds.append((left[free], sparse[left[free], alone[free].argmax(1)]))
        left = left[~free]


def _solve(store: Words, hashes: Words, values: Words) -> None:
    """By Gaussian elimination, for the few keys that peeling leaves."""
    pivots: dict[int, tuple[int, Words]] = {}
    equations = _sparse(hashes, len(store)).tolist(), hashes[:, WAYS].tolist()
    for cells, dense, error in zip(*equations, values ^ decoded(store, hashes), strict=True):
        row = sum(1 << cell for cell in cells) | dense << len(store) - DENSE_CELLS
        for cell, (other, its_error) in pivots.items():
            if row >> cell & 1:
                row, error = row ^ other, error ^ its_error
        if not row:
            raise ProtocolError("two IDs could not be told apart, by rare chance", "run it again")
        pivots[row.bit_length() - 1] = row, error
    changes: dict[int, Words] = {}
    for cell, (row, error) in reversed(pivots.items()):
        changes[cell] = np.bitwise_xor.reduce(
            [error, *(v for x, v in changes.items() if row >> x & 1)]
        )
        store[cell] ^= changes[cell]


def encoded(hashes: Words, values: Words, coins: Stream) -> Words:
    """Uniform among the stores that give these keys these values."""
    cells = cell_count(len(hashes))
    store = coins.words(values.shape[1] * cells).reshape(cells, -1).copy()
    rounds, core = _peeled(_sparse(hashes, cells), cells)
    _solve(store, hashes[core], values[core])
    for keys, own_cells in reversed(rounds):
        store[own_cells] ^= values[keys] ^ decoded(store, hashes[keys])
    return store
