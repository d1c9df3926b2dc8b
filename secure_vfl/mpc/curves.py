"""Functions of a margin z, as a polynomial for each cell of width one.

With f the mean that z predicts, a row's residual is f - y and its loss (f - y)·z + H, where
H(z) = ∫f - z·f. For counts, a term in y alone is added.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.polynomial import chebyshev

from secure_vfl.arrays import Floats, Words
from secure_vfl.crypto.fields import Fields

CELL_BITS, START_BITS = 5, 13  # 32 cells, which start at the first holder's fraction to 13 bits.
CEILING = 5.0  # Above it, the exponential is constant and the loss a straight line.


@dataclass(frozen=True)
class Series:
    """One function, as c₀ + Σ c_k·T_k(u), for Chebyshev's T_k and a fraction u in [-1, 1).

    Each bit of a coefficient costs four bytes a row, and so does each bit of a T_k.
    """

    function: Callable[[Floats], Floats]
    precision: int
    """The fraction bits of c_k. c₀ has one more."""
    term_bits: tuple[int, ...]
    """Those of each T_k, with its sign."""
    centre: float
    whole_bits: int
    """The function is less than 2 to this power from its centre."""
    above: float
    """Its value above the cells. Below them it is zero."""

    @property
    def scales(self) -> list[int]:
        """The fraction bits of each term."""
        return [self.precision + 1, *(self.precision + bits - 1 for bits in self.term_bits)]

    @property
    def widths(self) -> list[int]:
        return [scale + self.whole_bits + 2 for scale in self.scales]

    def coefficients(self, starts: Floats) -> Words:
        """Whole numbers, for a T_k that comes as ⌊(T_k + 1)·2^(bits-1)⌋. c₀ makes up for that."""
        nodes = chebyshev.chebpts1(len(self.scales))
        solving = np.linalg.inv(chebyshev.chebvander(nodes, len(self.term_bits)))
        fitted = np.ldexp(
            solving @ self.function(starts + (nodes[:, None] + 1) / 2), self.precision
        )
        fitted[1:] = np.rint(fitted[1:])
        fitted[0] += (np.exp2(-np.array(self.term_bits)) - 1) @ fitted[1:]
        fitted[0] = np.rint(2 * (fitted[0] - np.ldexp(self.centre, self.precision)))
        return np.asarray(fitted.astype(np.int64).view(np.uint64))


@dataclass(frozen=True)
class Curve:
    """Functions that are taken together. The first has the most terms, and the longest."""

    series: tuple[Series, ...]

    @cached_property
    def fields(self) -> Fields:
        return Fields([width for series in self.series for width in series.widths])

    @cached_property
    def entries(self) -> Words:
        """By word, and by a start's fraction and its cell: all the coefficients, joined."""
        cells, half = np.arange(1 << CELL_BITS), 1 << CELL_BITS - 1
        fractions = (np.arange(1 << START_BITS) + 0.5) / 2**START_BITS
        starts = np.add.outer(fractions, (cells + half) % (2 * half) - half).ravel()
        return self.fields.join(np.concatenate([x.coefficients(starts) for x in self.series]))


def _logistic(z: Floats) -> Floats:
    return np.asarray(1 / (1 + np.exp(-z)))


def _entropy(z: Floats) -> Floats:
    return np.asarray(np.log1p(np.exp(z)) - z * _logistic(z))


def _capped(z: Floats) -> Floats:
    return np.asarray(np.exp(z.clip(max=CEILING)))


def _capped_rest(z: Floats) -> Floats:
    return np.asarray(_capped(z) * (1 - z.clip(max=CEILING)))


_TOP = float(np.exp(CEILING))
SIGMOID = Curve(
    (Series(_logistic, 18, (12, 8, 5), 0.5, 0, 1), Series(_entropy, 17, (8, 5), 0.375, -1, 0))
)
"""σ is within 1e-4 of the truth and H within 2e-3. Beyond ±10, both are within 3e-5."""
EXPONENTIAL = Curve(
    (
        Series(_capped, 24, (16, 13, 10, 7), 0, 8, _TOP),
        Series(_capped_rest, 24, (16, 13, 10, 7), 0, 10, _TOP * (1 - CEILING)),
    )
)
"""e^z is within 2e-4 of its own size, up to one below the ceiling."""

SLOPE = Curve((Series(lambda z: _logistic(z) * _logistic(-z), 24, (14, 11, 8), 0.125, -2, 0),))
"""σ′ is within 1e-3 of its own size, up to ±10. Beyond ±14 it is zero."""

MANTISSA_CELLS = 16
MANTISSA = Curve(
    (
        Series(lambda z: np.log(1.5 + z / MANTISSA_CELLS), 20, (13, 7), 0, 0, 1),
        Series(lambda z: 1 / (1.5 + z / MANTISSA_CELLS), 20, (13, 7), 1.25, 0, 0),
    )
)
"""log(m) and 1/m, for m = 1.5 + z/16 between 1 and 2."""
