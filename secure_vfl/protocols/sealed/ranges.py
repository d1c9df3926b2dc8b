"""The proof that nothing wraps modulo 2⁶⁴, from public numbers alone.

Before it sends any row, each party checks that none is longer than `peak` once whitened, that their
mean square is at most `mean_square`, and that its penalty rows are within `penalty`. No probability
is below `floors`, and a pick's weight is at most 1/π for every party's π. If the label party weighs
its rows, those weights ω have a mean of at most one, and none is above `Sizes.spread`.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import starmap
from typing import NamedTuple

import numpy as np

from secure_vfl.arrays import Floats
from secure_vfl.coresets.guided import LEVELS_AN_OCTAVE
from secure_vfl.errors import CapacityError
from secure_vfl.models.families import Family
from secure_vfl.mpc.curves import CEILING, EXPONENTIAL, SIGMOID, Curve
from secure_vfl.protocols.sizes import Sizes

# Fraction bits: of a cell as it is gathered and once it is shared, of R, of w, and of t.
GATHERED, ROW, ROTATION, WEIGHT, POINT = 8, 18, 20, 8, 22
MARGIN = ROW + POINT
MOST_RESIDUAL, FEWEST_RESIDUAL, MOST_WEIGHTED = 20, 10, 12

FLOOR = 16  # The label party whitens as if each row had at least 1/FLOOR of the mean curvature.
REACH = 64  # ‖t‖ is at most this.
OFFSET_SIZE = 256  # The root mean square of a classifier's offsets is at most this.
COUNT_OFFSET_SIZE, WEIGHTED_OFFSET_SIZE = 32, 4  # Likewise for counts, and for weighted numbers.
RAREST = 32  # No π is below the mean π over this, so that no weight is large.
SPREAD = 8  # Nor is it below a row's share of the squared lengths over this: no w·ℓ² is large.
LABEL_SHARE = 0.55  # Of the picks. The anchor leaves the error that partners' columns cause.
LEEWAY = 1.01  # On the bounds that a party checks, for its floating point.
SLACK = 1.25  # On every bound that follows from those, for all the rounding.
MOST_ROWS, MOST_CELLS = 10_000_000, 30_000_000


class Bound(NamedTuple):
    """On the lengths of some columns' part of each of the n rows."""

    peak: float
    mean_square: float

    def holds(self, lengths: Floats) -> bool:
        within = lengths.max(initial=0) <= LEEWAY * self.peak
        return bool(within and np.mean(lengths**2) <= LEEWAY * self.mean_square)

    def check(self, lengths: Floats, what: str) -> None:
        if not self.holds(lengths):
            cause = f"{what} are beyond their public bound"
            raise CapacityError(cause, "drop columns that nearly repeat others, or raise ⟨lambda⟩")


def whole_bits(bound: float) -> int:
    """A magnitude up to the bound, with its slack, is below 2 to this power."""
    return math.ceil(math.log2(SLACK * bound))


def check_cells(rows: int, columns: int) -> None:
    """A limit of memory, not of range: every cell is kept three times under a cipher."""
    if (rows + columns) * columns > MOST_CELLS:
        cause = f"{rows:,} rows of {columns:,} columns are over {MOST_CELLS:,} cells to seal"
        raise CapacityError(cause, "use a smaller ⟨coreset⟩, or fewer columns")


def partner_picks(size: int, partners: int) -> int:
    return max(1, round((1 - LABEL_SHARE) * size / partners))


def size_for_partners(picks: int, partners: int) -> int:
    """A size at which each partner has so many picks."""
    return math.ceil(picks * partners / (1 - LABEL_SHARE))


@dataclass(frozen=True)
class Ranges:
    sizes: Sizes
    linked: bool
    """Whether the margins pass through a curve."""
    exponential: bool = False
    passing: bool = False
    """Whether they are those of a pass, in which each party keeps its own rows."""
    sparse: bool = False
    """Whether the penalty is L1."""

    @classmethod
    def of(cls, sizes: Sizes, family: Family, penalty: str = "l2") -> "Ranges":
        return cls(sizes, family.binary or family.counts, family.counts, sparse=penalty == "l1")

    def __post_init__(self) -> None:
        rows, columns = self.sizes.rows, self.sizes.columns
        if rows > MOST_ROWS:  # Past it, a margin could outgrow its 64 bits.
            cause = f"sealed takes up to {MOST_ROWS:,} training rows, not {rows:,}"
            raise CapacityError(cause, "use fewer, or another ⟨protocol⟩")
        if self.residual_bits < FEWEST_RESIDUAL:
            cause = f"sums over {rows:,} rows of {columns:,} columns would not fit 64 bits"
            if self.sizes.spread > 2:
                uneven = f"one weight or count is about {self.sizes.spread:,} times their mean"
                raise CapacityError(f"{cause}, as {uneven}", "cap the largest, or use fewer rows")
            raise CapacityError(cause, "use fewer rows or columns")
        if self.heaviest >= 2 ** (32 - WEIGHT):
            cause = f"one of {self.sizes.sampled:,} picks could weigh more than 32 bits hold"
            raise CapacityError(cause, "raise ⟨coreset⟩, or cap any weights")

    @property
    def drawn(self) -> bool:
        return self.sizes.sampled < self.sizes.rows

    @property
    def curve(self) -> Curve:
        return EXPONENTIAL if self.exponential else SIGMOID

    @cached_property
    def of_a_pass(self) -> "Ranges":
        sizes = self.sizes
        every = Sizes(sizes.rows, sizes.rows, sizes.widths, sizes.spread)
        return replace(self, sizes=every, passing=True)

    @property
    def label_terms(self) -> int:
        """What is taken from f and from H: nothing, a class, or a count's two terms."""
        return 2 if self.exponential else 1 if self.linked else 0

    @property
    def label_bits(self) -> int:
        return self.residual_bits if self.exponential else 0

    @property
    def _weighing(self) -> float:
        """The most that ω multiplies a row by, once it is rounded up to a level."""
        return self.sizes.spread * 2 ** (1 / LEVELS_AN_OCTAVE) or 1

    @cached_property
    def counts(self) -> list[int]:
        """Each party's picks, in the order of the columns."""
        m, partners = self.sizes.sampled, len(self.sizes.widths) - 1
        each = partner_picks(m, partners)
        return [*[each] * partners, m - each * partners]

    @cached_property
    def columns(self) -> list[Bound]:
        """A leverage is at most one, and they sum to the width at most."""
        n, (*partners, label_party) = self.sizes.rows, self.sizes.widths
        uneven = self.linked or self.sizes.spread
        stretched = [*((1, max(x, 1)) for x in partners), (FLOOR if uneven else 1, label_party)]
        return [Bound(math.sqrt(stretch * n), stretch * width) for stretch, width in stretched]

    @property
    def offsets(self) -> Bound:
        """On the margins of the label party's own fit, which it shrinks until they are within this.

        For numbers they are its residuals, which without weights are shorter than the labels.
        """
        if self.linked:
            size = COUNT_OFFSET_SIZE if self.exponential else OFFSET_SIZE
            return Bound(max(self.columns[-1].peak, OFFSET_SIZE), size**2)
        size = WEIGHTED_OFFSET_SIZE if self.sizes.spread else 1
        return Bound(size * math.sqrt(self.sizes.rows), size**2)

    @property
    def penalty(self) -> tuple[float, float]:
        """On the norm of a party's penalty rows, and on that of their offsets.

        The first follows from the whitening. The second holds as the start is no worse than zero.
        """
        root = math.sqrt(self.sizes.rows)
        if self.exponential:
            return root, 8 * root
        return (root / 2, 1.2 * root) if self.linked else (root, root)

    @property
    def strongest(self) -> float:
        """An L1 penalty is cut to this. It is four times any entry of the loss's gradient."""
        return 4 * self.sizes.rows * math.sqrt(self._weighing) if self.sparse else math.inf

    @property
    def first_residual(self) -> float:
        """At t = 0, with its weight ω, or a penalty row's."""
        residual = self._largest_terms[0] if self.linked else self.offsets.peak
        pull = math.sqrt(2 * self.strongest) if self.sparse else self.penalty[1]
        return LEEWAY * max(self._weighing * residual, pull)

    def floors(
        self, place: int, lengths: Floats, offsets: Floats, weights: Floats | float = 1.0
    ) -> Floats:
        """On a party's probabilities. They take under a third of its count."""
        squares = (
            lengths**2 / self.columns[place].mean_square,
            offsets**2 / self.offsets.mean_square,
        )
        relative = np.maximum(np.maximum(*squares) / SPREAD, np.maximum(weights, 1) / RAREST)
        return np.asarray(self.counts[place] / self.sizes.rows * relative)

    def top_level(self, place: int) -> int:
        rarest = RAREST * self.sizes.rows / self.counts[place]
        return math.ceil(LEVELS_AN_OCTAVE * math.log2(rarest))

    @property
    def _heaviest_pick(self) -> float:
        return RAREST * self.sizes.rows / self.counts[-1] if self.drawn else 1

    @property
    def heaviest(self) -> float:
        """w·ω. The floor on π grows with ω, until π is one."""
        return self._weighing * max(self._heaviest_pick / (self.sizes.spread or 1), 1)

    @property
    def weight_levels(self) -> tuple[int, int]:
        """The levels of ω = 1 and of the largest ω. They count up from one that rounds to zero."""
        one = LEVELS_AN_OCTAVE * (math.ceil(math.log2(self._heaviest_pick)) + WEIGHT + 2)
        return one, one + math.ceil(LEVELS_AN_OCTAVE * math.log2(self.sizes.spread))

    def _one_pick(self, place: int, bound: Bound) -> float:
        """w·length², for a row whose π at this party is below one."""
        return SPREAD * self.sizes.rows * bound.mean_square / self.counts[place]

    def _energy(self, place: int, bound: Bound) -> float:
        """Σ w·ω·length² over the picks. A row with π = 1 weighs at most one, for each party."""
        once = self.sizes.rows * bound.mean_square
        if not self.drawn:
            return self._weighing * once
        picks = self.sizes.sampled * self._one_pick(place, bound)
        return self._weighing * (picks + len(self.counts) * once)

    @property
    def weighted_cell(self) -> float:
        """Any cell of w·ω·(R·x, offset, 1). A penalty row is no longer than a data row can be."""

        def longest(place: int, bound: Bound) -> float:
            rare = math.sqrt(self._heaviest_pick * self._one_pick(place, bound))
            return self._weighing * max(rare, bound.peak)

        row = math.hypot(*starmap(longest, enumerate(self.columns)))
        return max(row, longest(-1, self.offsets), self.heaviest)

    @property
    def longest_row(self) -> float:
        return math.hypot(*(bound.peak for bound in self.columns))

    @property
    def margin(self) -> float:
        return self.offsets.peak + REACH * self.longest_row

    @property
    def _largest_terms(self) -> tuple[float, float]:
        """Bounds on a residual, and on H with the term in y."""
        top = 1.1 * math.exp(CEILING)
        return (top, top * CEILING) if self.exponential else (1, 1)

    @property
    def total(self) -> float:
        """Any entry of the gradient, and the part of the loss that is opened. By Cauchy–Schwarz."""
        n, offsets = self.sizes.rows, self._energy(-1, self.offsets)
        rows = sum(starmap(self._energy, enumerate(self.columns)))
        if not self.linked:
            # With its penalty rows, each party's whitened block has a Gram matrix of at most n·I.
            rows = rows + n if self.drawn or self.sizes.spread else len(self.columns) * n
            gradient = rows * REACH + math.sqrt(rows * (offsets + n))
            loss = math.sqrt(rows * (offsets + n)) * REACH + offsets + n  # Only a pass opens it.
            return max(gradient, loss) if self.passing else gradient
        weight = self.sizes.sampled * self.heaviest if self.drawn else n
        (norm, start), (residual, rest) = self.penalty, self._largest_terms
        margins = REACH * norm + start  # The norm of the penalty rows' margins.
        if self.sparse:  # Or of their residuals, each of which is at most √(2λ).
            margins = max(margins, math.sqrt(2 * self.strongest * self.sizes.columns))
        gradient = residual * math.sqrt(weight * rows) + norm * margins
        loss = residual * math.sqrt(weight * offsets) + rest * weight
        return max(gradient, loss + margins * (start + margins / 2))

    @property
    def _spare_bits(self) -> int:
        """A pass truncates its sums, which needs one bit more than to open them."""
        return (62 if self.passing else 63) - whole_bits(SLACK * self.total)

    @cached_property
    def weighted_bits(self) -> int:
        """The fraction bits of w·x. Each one costs traffic, unless all weights are one."""
        most = MOST_WEIGHTED if self.drawn or self.passing else ROW
        return max(WEIGHT, min(most, self._spare_bits - MOST_RESIDUAL))

    @cached_property
    def residual_bits(self) -> int:
        return min(MOST_RESIDUAL, self._spare_bits - self.weighted_bits)

    @property
    def sum_bits(self) -> int:
        """The fraction bits of the gradient and the loss."""
        return self.weighted_bits + self.residual_bits

    @property
    def gradient_bits(self) -> int:
        """Those of a pass's gradient while R multiplies it."""
        return min(62 - ROTATION - whole_bits(SLACK * self.total), self.sum_bits - 1)

    @property
    def root_bits(self) -> int:
        """Those of a penalty row's margin, before it is squared and halved."""
        return (self.sum_bits - 1) // 2
