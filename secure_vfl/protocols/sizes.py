"""The public numbers of a job, and the bounds that follow from them."""

import math
from typing import Annotated, NamedTuple, TypeAlias

import numpy as np
from msgspec import Meta

from secure_vfl.arrays import Floats, blocks
from secure_vfl.crypto.fixed_point import quantise
from secure_vfl.crypto.scheme import Integers
from secure_vfl.errors import CapacityError
from secure_vfl.net.messages import Message
from secure_vfl.tables.sheets import MAX_ROWS

MAX_FEATURES = 2_000
BLOCK_ROWS = 8_192  # Vectors with a ciphertext for each row travel in blocks of this many.
WEIGHT_BITS = 16
WEIGHT_SLACK = 256  # The weights' sum is n on average, and may be this many times that.

RowCount: TypeAlias = Annotated[int, Meta(ge=0, le=MAX_ROWS)]
Width: TypeAlias = Annotated[int, Meta(ge=0)]


class Sizes(Message, frozen=True):
    rows: RowCount
    """n, the training rows."""
    sampled: RowCount
    """Those that training runs on."""
    widths: tuple[Width, ...]
    """Each party's features. The label party's come last, and end with the intercept."""
    spread: Annotated[int, Meta(ge=0)] = 0
    """Zero unless the label party weighs its rows. Under sealed, a bound on those weights."""

    @property
    def columns(self) -> int:
        return sum(self.widths)

    def own(self, place: int) -> slice:
        return slice(sum(self.widths[:place]), sum(self.widths[: place + 1]))

    @property
    def blocks(self) -> list[slice]:
        return blocks(self.sampled, BLOCK_ROWS)

    @property
    def weight_bits(self) -> int:
        return WEIGHT_BITS if self.sampled < self.rows or self.spread else 0

    @property
    def peak(self) -> float:
        """A bound on any cell: a standardised value is at most √n, and a class's target is 2."""
        return math.sqrt(self.rows) + 2

    @property
    def product_bound(self) -> float:
        """A bound on Σ w·|a·b| for any columns a and b. Unweighted, Cauchy–Schwarz gives it."""
        return self.rows * (WEIGHT_SLACK * self.peak**2 if self.weight_bits else 5)

    def check_columns(self, block: Floats) -> None:
        """What `peak` and `product_bound` rely on."""
        squares = np.einsum("ij,ij->j", block, block)
        if not (np.abs(block).max(initial=0) <= self.peak and (squares < 5 * self.rows).all()):
            raise CapacityError("a standardised column is beyond its bound", "rescale or drop it")

    def quantise_weights(self, weights: Floats) -> Integers:
        whole: Integers = np.maximum(quantise(weights, self.weight_bits), 1)
        if whole.sum(dtype=float) > WEIGHT_SLACK * self.rows << self.weight_bits:
            raise CapacityError(
                "the draw gave extreme weights", "run again with a larger ⟨coreset⟩"
            )
        return whole


class FitWorkload(NamedTuple):
    sizes: Sizes
    rounds: int
    passes: int = 0
    refined_widths: tuple[int, ...] = ()
    """If more columns have support on all rows than in the sample."""

    @property
    def refined(self) -> Sizes:
        sizes = self.sizes
        return Sizes(sizes.rows, sizes.rows, self.refined_widths or sizes.widths, sizes.spread)


class Workload(NamedTuple):
    """The public numbers of a whole job, from which its cost follows."""

    offered: Sizes
    """Before any row or column is left out."""
    pilot: FitWorkload | None
    final: FitWorkload
    test_rows: int
    blinded_ids: list[int]
    every: tuple[FitWorkload, ...] = ()
    """Of several fits: class by class, and for each the largest λ first."""
    validation_rows: int = 0

    @property
    def fits(self) -> tuple[FitWorkload, ...]:
        return self.every or (self.final,)

    @property
    def common_rows(self) -> int:
        return self.offered.rows + self.validation_rows + self.test_rows
