"""The functions that a margin z passes through, as a polynomial for each cell of width one.

With f the mean that z predicts, a row's residual is f - y and its loss (f - y)·z + H, where
H(z) = ∫f - z·f. For counts, a term in y alone is added.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from secure_vfl.arrays import Floats
from secure_vfl.crypto.transfer.lookups import Values
from secure_vfl.models.families.logistic import sigmoid
from secure_vfl.models.metrics import softplus

CELL_BITS, START_BITS = 5, 13  # 32 cells, which start at A's fraction to 13 bits.
CEILING = 5.0  # Above it, the exponential is constant and the loss a straight line.


@dataclass(frozen=True)
class Curve:
    functions: tuple[Callable[[Floats], Floats], Callable[[Floats], Floats]]
    """f and H."""
    degrees: tuple[int, int]
    power_bits: tuple[int, ...]
    """Of u, u² and so on, for B's fraction u in [-1, 1)."""
    dtype: Any
    value_bits: int
    above: tuple[float, ...]
    """The values of f, and of H unless it is zero, above the cells. Below them both are zero."""
    largest: tuple[float, float]
    """Bounds on a residual, and on H with the term in y."""

    @property
    def ring(self) -> int:
        return int(np.iinfo(self.dtype).bits)

    @property
    def terms(self) -> list[int]:
        """How many of the two polynomials have each power."""
        return [sum(k <= own for own in self.degrees) for k in range(self.degrees[0] + 1)]

    @cached_property
    def polynomials(self) -> Values:
        """By where z's cell starts: the coefficients, power by power, through Chebyshev's nodes."""
        half = 1 << CELL_BITS - 1
        starts = (np.arange(1 << CELL_BITS + START_BITS) + 0.5) / 2**START_BITS
        starts, fitted = (starts + half) % (2 * half) - half, []
        for function, degree in zip(self.functions, self.degrees, strict=True):
            nodes = np.polynomial.chebyshev.chebpts1(degree + 1)
            solving = np.linalg.inv(np.vander(nodes, increasing=True))
            fitted.append(solving @ function(starts + (nodes[:, None] + 1) / 2))
        scales = [self.value_bits, *(self.value_bits + 1 - bits for bits in self.power_bits)]
        scaled = [np.ldexp(x[k], scales[k]) for k, n in enumerate(self.terms) for x in fitted[:n]]
        by_start = np.rint(scaled).astype(np.int64).astype(self.dtype).T
        return np.ascontiguousarray(by_start.reshape(2 * half, -1, len(scaled)).swapaxes(0, 1))


def entropy(z: Floats) -> Floats:
    return np.asarray(softplus(z) - z * sigmoid(z))


def _capped(z: Floats) -> Floats:
    return np.asarray(np.exp(z.clip(max=CEILING)))


def _capped_rest(z: Floats) -> Floats:
    return np.asarray(_capped(z) * (1 - z.clip(max=CEILING)))


_TOP = float(np.exp(CEILING))
SIGMOID = Curve((sigmoid, entropy), (3, 2), (12, 9, 7), np.uint32, 29, (1,), (1, 1))
"""σ is within 1e-4 of the truth, and H within 2e-3."""
EXPONENTIAL = Curve(
    (_capped, _capped_rest),
    (4, 4),
    (16, 14, 12, 10),
    np.uint64,
    44,
    (_TOP, _TOP * (1 - CEILING)),
    (1.1 * _TOP, 1.1 * _TOP * CEILING),
)
"""e^z is within 2e-4 of its own size, up to one below the ceiling."""
