"""Polynomials modulo X^8192 + 1 and 2^208. A coefficient is 13 signed limbs of 16 bits.

Limbs are short enough that a floating-point Fourier transform multiplies them exactly.
"""

import math
from typing import Any, TypeAlias

import numpy as np
import scipy
from numpy.typing import NDArray

from secure_vfl.arrays import Rows
from secure_vfl.crypto.randomness import Stream
from secure_vfl.errors import CapacityError

DEGREE, LIMBS, LIMB_BITS = 8192, 13, 16
NOISE_BOUND = 21  # Noise is the difference of two sums of so many coins: a deviation of 3.24.
ROUNDING_SAMPLE, ROUNDING_LIMIT = 128, 1 / 32
"""The transform spreads its error evenly. If that of a few is this small, none comes near ½."""

Limbs: TypeAlias = NDArray[np.int16]
Spectra: TypeAlias = NDArray[np.complex128]

_HALF = DEGREE // 2
_TWIST = np.exp(1j * np.pi * np.arange(_HALF) / DEGREE)
_UNTWIST = _TWIST.conj()


def uniform(coins: Stream, *shape: int) -> Limbs:
    return np.frombuffer(coins.key(2 * math.prod(shape)), "<i2").reshape(shape)


def noise(coins: Stream, count: int) -> Rows:
    words, side = coins.words(count * DEGREE).reshape(count, DEGREE), (1 << NOISE_BOUND) - 1
    heads, tails = (np.bitwise_count(x & side).astype(np.int64) for x in (words, words >> 32))
    return np.asarray(heads - tails)


def ternary(coins: Stream, count: int) -> Rows:
    return (coins.words(count * DEGREE) % 3).view(np.int64).reshape(count, DEGREE) - 1


def spectra(polynomials: NDArray[Any]) -> Spectra:
    """Their values at half the roots of X^8192 + 1. Those at the others are the conjugates."""
    folded = np.empty((*polynomials.shape[:-1], _HALF), np.complex128)
    folded.real, folded.imag = polynomials[..., :_HALF], polynomials[..., _HALF:]
    folded *= _TWIST
    return np.asarray(scipy.fft.fft(folded, overwrite_x=True))


def coefficients(values: Spectra, wanted: slice = slice(None)) -> Rows:
    """Undoes `spectra`, in the memory of its argument."""
    folded = scipy.fft.ifft(values, overwrite_x=True)
    folded *= _UNTWIST
    sample = folded[..., :ROUNDING_SAMPLE].real
    if not np.abs(sample - np.rint(sample)).max() < ROUNDING_LIMIT or np.abs(sample).max() > 2**47:
        raise CapacityError("a product is too long to be exact", "multiply it in shorter blocks")
    whole = np.empty((*folded.shape[:-1], DEGREE), np.int64)
    np.rint(folded.real, out=whole[..., :_HALF], casting="unsafe")
    np.rint(folded.imag, out=whole[..., _HALF:], casting="unsafe")
    return whole[..., wanted]


def carried(sums: Rows) -> Limbs:
    """Limbs along the first axis, back to 16 bits each. The last carry falls out of the modulus."""
    limbs, total = np.empty(sums.shape, np.int16), np.zeros(sums.shape[1:], np.int64)
    for place, limb in enumerate(sums):
        total += limb
        limbs[place] = total
        total += 1 << LIMB_BITS - 1
        total >>= LIMB_BITS
    return limbs
