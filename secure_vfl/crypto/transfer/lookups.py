"""What a batch of transfers is spent on: a bit times a vector, or one entry of a table.

The product is the correlated transfer of Asharov, Lindell, Schneider and Zohner, "More efficient
oblivious transfer and extensions for faster secure computation". The tables follow Naor and Pinkas,
"Oblivious transfer and polynomial evaluation": one transfer for each bit of the index.
"""

from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from secure_vfl.arrays import Words, bits_of
from secure_vfl.crypto.transfer.pads import Pads

Values = NDArray[Any]
"""Unsigned integers, which wrap."""


def pack_flags(flags: Values) -> Words:
    """Tables of single bits, whose last axis is a multiple of 64 long."""
    return np.packbits(np.ascontiguousarray(flags, np.uint8), -1, "little").view(np.uint64)


@cache
def _entries_with(depth: int) -> Words:
    """For each bit of an index, the entries that have it set."""
    return pack_flags(bits_of(np.arange(1 << depth, dtype=np.uint64), depth).T)[:, None]


@dataclass(frozen=True)
class Offer:
    """The sender's end of a batch. Every use takes new tweaks, and so has new pads."""

    pads: Pads
    keys: Words = field(repr=False)
    delta: Words = field(repr=False)

    def _both(self, count: int, dtype: Any) -> tuple[Values, Values]:
        tweaks, other = self.pads.tweaks(*self.keys.shape[:-1]), self.keys.copy()
        for word in (0, 1):
            other[..., word] ^= self.delta[word]
        return self.pads(self.keys, tweaks, count, dtype), self.pads(other, tweaks, count, dtype)

    def times(self, values: Values, width: int) -> tuple[bytes, Values]:
        """A message, and its share of each bit times a vector, modulo 256^width."""
        zero, one = self._both(values.shape[-1], values.dtype)
        step = np.ascontiguousarray(zero + values - one).reshape(-1, 1)
        return step.view(np.uint8)[:, :width].tobytes(), -zero

    def flags(self, tables: Words) -> bytes:
        """Covers several packed tables for each index. Each bit has pads of its own."""
        (rows, count, words), depth = tables.shape, self.keys.shape[1]
        shape = rows, depth, count, words
        zero, one = (pad.reshape(shape) for pad in self._both(count * words, np.uint64))
        covers = zero ^ (zero ^ one) & _entries_with(depth)
        return bytes((tables ^ np.bitwise_xor.reduce(covers, axis=1)).tobytes())

    def table(self, tables: Values) -> bytes:
        """Covers each entry, a vector, under the sum of the keys that its index would choose."""
        (rows, size, count), (zero, one) = tables.shape, self._both(2, np.uint64)
        keys = np.empty((2, size, rows), np.uint64)
        keys[:, 0] = np.bitwise_xor.reduce(zero, axis=1).T
        for bit, step in enumerate((zero ^ one).transpose(1, 2, 0)):
            keys[:, 1 << bit : 2 << bit] = keys[:, : 1 << bit] ^ step[:, None]
        covers = self.pads(keys.T, self.pads.tweaks(rows, size), count, tables.dtype)
        return bytes((tables ^ covers).tobytes())


@dataclass(frozen=True)
class Choice:
    """The chooser's end. For a table, each row of `bits` is an index, the lowest bit first."""

    pads: Pads
    keys: Words = field(repr=False)
    bits: Words = field(repr=False)

    def _chosen(self, count: int, dtype: Any) -> Values:
        return self.pads(self.keys, self.pads.tweaks(*self.bits.shape), count, dtype)

    def _places(self) -> tuple[Values, Values]:
        index = self.bits.astype(np.int64) @ (1 << np.arange(self.bits.shape[1]))
        return np.arange(len(index)), index

    def times(self, message: bytes, count: int, dtype: Any, width: int) -> Values:
        step = np.zeros((self.bits.size * count, np.dtype(dtype).itemsize), np.uint8)
        step[:, :width] = np.frombuffer(message, np.uint8).reshape(-1, width)
        steps = step.view(dtype).reshape(*self.bits.shape, count)
        return np.asarray(self._chosen(count, dtype) + steps * self.bits[..., None].astype(dtype))

    def flags(self, message: bytes, count: int) -> Words:
        (rows, index), words = self._places(), 1 << self.bits.shape[1] - 6
        covers = np.bitwise_xor.reduce(self._chosen(count * words, np.uint64), axis=1)
        opened = (np.frombuffer(message, np.uint64) ^ covers.ravel()).reshape(-1, count, words)
        return np.asarray(
            opened[rows, :, index >> 6] >> (index & 63).astype(np.uint64)[:, None] & 1
        )

    def table(self, message: bytes, count: int, dtype: Any) -> Values:
        places, size = self._places(), 1 << self.bits.shape[1]
        keys = np.bitwise_xor.reduce(self._chosen(2, np.uint64), axis=1)
        covers = self.pads(keys, self.pads.tweaks(len(keys), size)[places], count, dtype)
        return np.asarray(np.frombuffer(message, dtype).reshape(-1, size, count)[places] ^ covers)
