"""Many powers of one base, from a table: one multiplication for each window of the exponent."""

import threading
from functools import partial
from itertools import pairwise

import numpy as np

from secure_vfl.crypto.bigint.ring import Elements, Flat, Indices, Ring, flatten
from secure_vfl.workers import side_by_side

# One key has three tables, modulo N² and each prime's square: under 128 MB together.
TABLE_BYTES = 40_000_000
WIDEST_WINDOW = 12


def _digits(exponents: Flat, window: int) -> Indices:
    starts = np.arange(0, 8 * exponents.shape[1], window)
    padded = np.pad(exponents, ((0, 0), (0, 2))).astype(np.uint32)
    triples = padded[:, :-2] | padded[:, 1:-1] << 8 | padded[:, 2:] << 16
    digits: Indices = triples[:, starts // 8] >> (starts % 8).astype(np.uint32) & (1 << window) - 1
    return digits.astype(np.int64, order="C")


def _positions(bits: int, window: int) -> int:
    return -(-bits // window)


def best_window(ring: Ring, bits: int, count: int) -> int:
    """The affordable window for which the table and `count` powers cost least."""
    affordable = [
        window
        for window in range(1, WIDEST_WINDOW + 1)
        if (_positions(bits, window) << window) * ring.element_bytes <= TABLE_BYTES
    ]
    return min(affordable, key=lambda window: _positions(bits, window) * ((1 << window) + count))


class FixedBase:
    """The table starts small and is rebuilt wider as use repays it."""

    def __init__(self, ring: Ring, base: int, exponent_bytes: int) -> None:
        self._ring, self._bits = ring, 8 * exponent_bytes
        self._doublings, self._widest = [base], best_window(ring, self._bits, 1 << 30)
        self._lock = threading.Lock()
        self._used = self._window = 0
        self._table: Elements = np.empty(0)

    def _build(self, window: int) -> Elements:
        """Entry d * positions + k is base^(d * 2^(k * window))."""
        ring, positions, modulus = self._ring, _positions(self._bits, window), self._ring.modulus
        doublings = self._doublings  # A wider table needs only a few more.
        for _ in range(positions * window - len(doublings)):
            doublings.append(doublings[-1] ** 2 % modulus.value)
        by_bit = ring.load(flatten(doublings, modulus.width))
        table = np.empty_like(by_bit, shape=(positions << window, *by_bit.shape[1:]))
        table[:positions] = ring.load(flatten([1], modulus.width))

        def extend(bit: int, start: int, stop: int) -> None:
            step, known = (
                by_bit[np.arange(start, stop) % positions * window + bit],
                positions << bit,
            )
            table[known + start : known + stop] = ring.multiply(table[start:stop], step)

        for bit in range(window):
            halves = pairwise([0, (positions << bit) // 2, positions << bit])
            side_by_side(*(partial(extend, bit, *half) for half in halves), always=True)
        return table

    def powers(self, exponents: Flat) -> Elements:
        with self._lock:
            self._used += len(exponents)
            # Expect as much use again, three times over: training comes in rounds.
            window = best_window(self._ring, self._bits, 4 * self._used)
            if not self._window or window >= min(self._window + 2, self._widest) > self._window:
                self._window, self._table = window, self._build(window)
            window, table = self._window, self._table
        positions = _positions(self._bits, window)
        entries = _digits(exponents, window) * positions + np.arange(positions)
        offsets = np.arange(len(exponents) + 1) * positions
        return self._ring.products(table, entries.ravel(), offsets)
