"""Unsigned numbers of any width up to 64 bits, with no bit to spare: in words, and on the wire."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from secure_vfl.arrays import Rows, Words

_PLANES = 64, 32, 16, 8


def packed_bytes(widths: Sequence[int], count: int) -> int:
    """Of `count` numbers of each width."""
    return sum(width // 8 * count + width % 8 * -(-count // 8) for width in widths)


def _planes(widths: Rows) -> Iterator[tuple[int, Rows, Words]]:
    """A width of 27 travels as 16 bits, 8 bits and three single ones, each for all the numbers.

    This gives the planes of whole bytes: their size, the rows that have one, and where it starts.
    """
    for size in _PLANES:
        if len(rows := np.flatnonzero(widths & size)):
            yield size, rows, (widths[rows, None] & -2 * size).astype(np.uint64)


def to_bytes(values: Words, widths: Sequence[int]) -> bytes:
    """The low bits of each row of values, as many as that row's width."""
    bits = np.array(widths, np.int64)
    parts = [
        (values[rows] >> start).astype(f"<u{size // 8}") for size, rows, start in _planes(bits)
    ]
    ragged = np.flatnonzero(bits % 8)
    last = (values[ragged] >> (bits[ragged, None] & -8).astype(np.uint64)).astype(np.uint8)
    for bit in range(max(bits % 8, default=0)):
        parts.append(np.packbits(last[bits[ragged] % 8 > bit] & 1 << bit, 1, "little"))
    return b"".join(part.tobytes() for part in parts)


def from_bytes(
    data: bytes | memoryview, widths: Sequence[int], count: int, wanted: Rows | None = None
) -> Words:
    """Undoes `to_bytes` for all `count` columns, or for those that are wanted."""
    bits, offset = np.array(widths, np.int64), 0
    values = np.zeros((len(bits), count if wanted is None else len(wanted)), np.uint64)
    for size, rows, start in _planes(bits):
        plane = np.frombuffer(data, f"<u{size // 8}", len(rows) * count, offset)
        offset += plane.nbytes
        plane = plane.reshape(len(rows), count)
        values[rows] |= (plane if wanted is None else plane[:, wanted]) << start
    last, length = np.zeros(values.shape, np.uint8), -(-count // 8)
    for bit in range(max(bits % 8, default=0)):
        rows = np.flatnonzero(bits % 8 > bit)
        plane = np.frombuffer(data, np.uint8, len(rows) * length, offset).reshape(len(rows), length)
        offset += plane.nbytes
        if wanted is None:
            last[rows] |= np.unpackbits(plane, 1, count, "little") << bit
        else:
            last[rows] |= (plane[:, wanted >> 3] >> (wanted & 7).astype(np.uint8) & 1) << bit
    return values | last << (bits[:, None] & 56).astype(np.uint64)


class Fields:
    """Several numbers side by side in a few words, each modulo 2 to the power of its width.

    The first axis of every array runs over the fields, or over the words.
    """

    def __init__(self, widths: Sequence[int]) -> None:
        self.widths = list(widths)
        self.used: list[int] = []
        """The bits of each word."""
        self._places: list[tuple[int, int]] = []
        for width in widths:
            fitting = (word for word, used in enumerate(self.used) if used + width <= 64)
            if (word := next(fitting, len(self.used))) == len(self.used):
                self.used.append(0)
            self._places.append((word, self.used[word]))
            self.used[word] += width

    def join(self, values: Words) -> Words:
        words = np.zeros((len(self.used), *values.shape[1:]), np.uint64)
        for field, width, (word, start) in zip(values, self.widths, self._places, strict=True):
            words[word] |= (field & (1 << width) - 1) << start
        return words

    def split(self, words: Words) -> Words:
        places = zip(self.widths, self._places, strict=True)
        return np.stack(
            [words[word] >> start & (1 << width) - 1 for width, (word, start) in places]
        )

    @cached_property
    def _tops(self) -> Words:
        return self.join(np.array([1 << width - 1 for width in self.widths], np.uint64))

    def minus(self, left: Words, right: Words) -> Words:
        """Field by field. Each top bit is set first, so that no field borrows from the next."""
        tops = self._tops.reshape(-1, *[1] * (left.ndim - 1))
        difference: Words = left | tops
        difference -= right & ~tops
        difference ^= (left ^ ~right) & tops
        return difference
