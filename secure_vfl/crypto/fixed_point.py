"""Real numbers as integers, at scales that are public and the same for a whole matrix."""

import math

import numpy as np
from numpy.typing import NDArray

from secure_vfl.crypto.scheme import Integers
from secure_vfl.errors import CapacityError


def quantise(values: NDArray[np.float64], fraction_bits: int) -> Integers:
    """Rounds half to even, so that quantise(-x) = -quantise(x)."""
    scaled = np.rint(np.ldexp(values, fraction_bits))
    if not np.isfinite(scaled).all():
        raise CapacityError("a computed value is not finite", "rescale the data, or raise ⟨lambda⟩")
    if np.abs(scaled).max(initial=0) < 2.0**63:
        return scaled.astype(np.int64)
    return np.array([int(value) for value in scaled.flat], object).reshape(scaled.shape)


def dequantise(values: Integers, fraction_bits: int) -> NDArray[np.float64]:
    return np.ldexp(values.astype(np.float64), -fraction_bits)


def bits_for(bound: float, fraction_bits: int = 0) -> int:
    """The `Layout.bits` that hold any value up to `bound`, with its sign and its rounding."""
    return (math.floor(bound) + 1).bit_length() + fraction_bits + 1
