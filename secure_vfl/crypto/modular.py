"""Additive shares and one-time pads: arrays of integers modulo 256^width, for a width up to 16."""

import math
from dataclasses import dataclass, field
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from secure_vfl.arrays import Words, blocks
from secure_vfl.crypto import wide
from secure_vfl.crypto.randomness import Stream
from secure_vfl.crypto.scheme import Integers

Cells: TypeAlias = NDArray[np.uint8]
"""The same numbers as they are sent and kept: little-endian bytes along a last axis."""

WORDS, HALF, LOW_HALF = 2, np.uint64(32), np.uint64(0xFFFFFFFF)
CACHED_BYTES = 1 << 15  # So many bytes of a matrix fit the cache as floats.


def random_cells(stream: Stream, *shape: int) -> Cells:
    return np.frombuffer(stream.key(math.prod(shape)), np.uint8).reshape(shape)


def _high_word(a: Words, b: Words) -> Words:
    """Of the product, from the factors' halves."""
    a_low, a_high, b_low, b_high = a & LOW_HALF, a >> HALF, b & LOW_HALF, b >> HALF
    first = a_high * b_low + (a_low * b_low >> HALF)
    second = a_low * b_high + (first & LOW_HALF)
    return np.asarray(a_high * b_high + (first >> HALF) + (second >> HALF))


@dataclass(frozen=True)
class Modular:
    """It computes modulo 2¹²⁸, which the modulus divides."""

    words: Words = field(repr=False)
    width: int

    @classmethod
    def of(cls, values: Integers, width: int) -> Self:
        return cls(wide.to_words(values, WORDS), width)

    @classmethod
    def from_cells(cls, cells: Cells) -> Self:
        return cls(wide.from_cells(cells, WORDS), cells.shape[-1])

    @classmethod
    def random(cls, stream: Stream, width: int, *shape: int) -> Self:
        return cls(stream.words(WORDS * math.prod(shape)).reshape(*shape, WORDS), width)

    @property
    def cells(self) -> Cells:
        return wide.to_cells(self.words, self.width)

    def signed(self) -> Integers:
        """The least in magnitude."""
        return wide.from_words(wide.from_cells(self.cells, WORDS))

    def __getitem__(self, rows: Any) -> "Modular":
        return Modular(self.words[rows], self.width)

    def __add__(self, other: "Modular") -> "Modular":
        return Modular(wide.add_words(self.words, other.words), self.width)

    def __sub__(self, other: "Modular") -> "Modular":
        return Modular(wide.add_words(self.words, other.words, subtract=True), self.width)

    def __mul__(self, other: "Modular") -> "Modular":
        (a, a_high), (b, b_high) = (np.moveaxis(own.words, -1, 0) for own in (self, other))
        high = _high_word(a, b) + a * b_high + a_high * b
        return Modular(np.stack([a * b, high], axis=-1), self.width)

    def dot(self, other: "Modular") -> "Modular":
        """Of two vectors, as a vector of one."""
        return tdot(self.cells[:, None], other)


def joined(*vectors: Modular) -> Modular:
    return Modular(np.concatenate([own.words for own in vectors]), vectors[0].width)


def tdot(matrix: Cells, vector: Modular) -> Modular:
    """matrixᵀ · vector. Bytes times 16-bit limbs sum exactly in floats, for up to 2²⁹ rows."""
    (rows, columns, width), limb_count = matrix.shape, -(-vector.width // 2)
    limbs = np.ascontiguousarray(vector.words).view("<u2")[:, :limb_count].astype(np.float64)
    sums, flat = np.zeros((limb_count, columns * width)), matrix.reshape(rows, columns * width)
    for some in blocks(rows, max(CACHED_BYTES // (columns * width or 1), 16)):
        sums += limbs[some].T @ flat[some].astype(np.float64)
    by_byte = np.zeros((columns, width), np.int64)
    for limb, own in enumerate(sums.astype(np.int64).reshape(limb_count, columns, width)):
        by_byte[:, 2 * limb :] += own[:, : width - 2 * limb]
    return Modular.of(by_byte.astype(object) @ (256 ** np.arange(width, dtype=object)), width)
