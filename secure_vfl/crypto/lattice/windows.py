"""How matrices lie in polynomials, so that one product of two gives many inner products.

This is the packing of Huang, Lu, Hong and Ding, "Cheetah: lean and fast secure two-party deep
neural network inference". A window of I × J cells of E meets one of J × K multipliers, with
I·J·K ≤ 8192. Cell (i, j) is the coefficient of X^(i·K·J + j), and multiplier (j, k) that of
X^(k·J - j). So their product has entry (i, k) of E·M at X^((i·K + k)·J).
"""

import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from secure_vfl.arrays import Rows
from secure_vfl.crypto.lattice.ring import DEGREE, LIMB_BITS, LIMBS, NOISE_BOUND
from secure_vfl.crypto.products.contract import Shape

KEPT_LIMBS = 5  # Of a reply. The rest are below its noise.
LOUDEST_REPLY = 1 << 78  # Beyond it the multipliers go in halves. See `Windows.noise`.
HALF_BITS = 32
# Time, as the bytes that 1 Gbit/s carries in it: for a ciphertext, a reply, and a limb's product.
CIPHERTEXT_TIME, REPLY_TIME, PRODUCT_TIME = 150_000, 200_000, 15_000


def _up(length: Any, step: Any) -> Any:
    return -(-length // step)


class Windows(NamedTuple):
    """While they are being chosen, the last three fields are arrays of candidates."""

    shape: Shape
    halves: int
    """Two if each multiplier is cut into two columns."""
    rows: Any
    inner: Any
    columns: Any

    @property
    def blocks(self) -> tuple[Any, Any, Any]:
        """How many windows cover E's rows, its columns, and the columns of M."""
        rows, inner, columns, *_ = self.shape
        return (
            _up(rows, self.rows),
            _up(inner, self.inner),
            _up(self.halves * columns, self.columns),
        )

    @property
    def bits(self) -> int:
        return self.shape.bits if self.halves == 1 else HALF_BITS

    @property
    def limbs(self) -> int:
        return -(-self.bits // LIMB_BITS)

    @property
    def sent(self) -> Any:
        """The coefficients of a ciphertext's b on which some entry of E·M depends."""
        return np.where(self.columns == 1, self.rows * self.inner, DEGREE)[()]

    @property
    def entries(self) -> slice:
        return slice(0, self.rows * self.inner * self.columns, self.inner)

    @property
    def ciphertexts(self) -> Any:
        return self.blocks[0] * self.blocks[1]

    @property
    def replies(self) -> Any:
        return self.blocks[0] * self.blocks[2]

    @property
    def lengths(self) -> tuple[Any, Any]:
        """The bytes of all ciphertexts, and of all replies to one product."""
        reply = 2 * KEPT_LIMBS * (DEGREE + self.rows * self.columns)
        return self.ciphertexts * 2 * LIMBS * self.sent, self.replies * reply

    @property
    def noise(self) -> int:
        """A bound on the mean size of the noise, before the flood, summed over a product's entries.

        Each has E's noise times a window's multipliers, and the noise of a fresh zero.
        """
        root = math.isqrt(NOISE_BOUND * self.shape.inner * int(self.columns) // 2) + 1
        entries = int(self.replies * self.rows * self.columns)
        return entries * ((root << self.bits - 1) + 2 * DEGREE * NOISE_BOUND)

    def cell_places(self) -> Rows:
        starts = np.arange(self.rows)[:, None] * self.inner * self.columns
        return np.asarray(starts + np.arange(self.inner)).ravel()

    def multiplier_places(self) -> Rows:
        """By j and k. A negative place stands for minus the coefficient 8192 higher."""
        return np.asarray(np.arange(self.columns) * self.inner - np.arange(self.inner)[:, None])


def cut(matrices: NDArray[Any], rows: int, columns: int) -> NDArray[Any]:
    """The last two axes, filled with zeros, become four: the window's place, and that within it."""
    *outer, height, width = matrices.shape
    filled = np.zeros((*outer, height + -height % rows, width + -width % columns), matrices.dtype)
    filled[..., :height, :width] = matrices
    return filled.reshape(*outer, -1, rows, _up(width, columns), columns).swapaxes(-3, -2)


def _even_sizes(length: int) -> Rows:
    """Each size that cuts a length into some number of runs with the least to spare."""
    return np.unique(_up(length, _up(length, np.arange(1, min(length, DEGREE) + 1))))


def _cheapest(shape: Shape, halves: int) -> Windows:
    """In whole numbers, so that every machine chooses the same."""
    rows, columns = np.meshgrid(_even_sizes(shape.rows), _even_sizes(halves * shape.columns))
    rows, columns = rows[fitting := rows * columns <= DEGREE], columns[fitting]
    inner = _up(shape.inner, _up(shape.inner, DEGREE // (rows * columns)))
    every = Windows(shape, halves, rows, inner, columns)
    once = every.lengths[0] + CIPHERTEXT_TIME * every.ciphertexts
    products = every.replies * every.blocks[1] * every.limbs
    each = every.lengths[1] + REPLY_TIME * every.replies + PRODUCT_TIME * products
    best = np.argmin(once + shape.uses * each)
    return Windows(shape, halves, int(rows[best]), int(inner[best]), int(columns[best]))


@lru_cache(256)
def windows_for(shape: Shape) -> Windows:
    whole = _cheapest(shape, 1)
    return _cheapest(shape, 2) if whole.noise > LOUDEST_REPLY and shape.bits > HALF_BITS else whole
