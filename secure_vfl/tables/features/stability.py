"""The population stability index: Σ (now - then)·ln(now / then), over the shares of some bins."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy

from secure_vfl.arrays import Floats, Rows
from secure_vfl.tables.columns.column import Column
from secure_vfl.tables.features.encoders import Category, Quantity
from secure_vfl.tables.remembered import Profile

FLAGGED = 0.25
BY_CHANCE = 1e-5  # So low, since every column of every short file is tested.
LEAST_BIN = 0.01  # Of the rows. The least value alone is no bin unless so many have it.


class Stability(NamedTuple):
    value: float
    moved: bool
    """Whether it has reached the usual limit, and by more than chance explains in so few rows."""


class Reference(NamedTuple):
    """How the rows of training lay in some bins."""

    shares: Floats
    rows: int
    """Zero if that is not known."""
    bins: Callable[[Column], Rows]

    @classmethod
    def of_numbers(cls, profile: Profile) -> "Reference":
        """The last bin is for empty cells."""
        edges, shares = np.array(profile.edges), np.array(profile.shares)
        kept = (shares < 1) & ((shares >= LEAST_BIN) | (len(edges) == 2))
        edges, shares = edges[kept], np.diff(shares[kept], prepend=0, append=1)

        def bins(column: Column) -> Rows:
            places = np.searchsorted(edges, column.values)
            return np.where(np.isnan(column.values), len(shares), places)

        return cls(np.append(shares * (1 - profile.empty), profile.empty), profile.rows, bins)

    @classmethod
    def of(cls, encoder: Quantity | Category) -> "Reference | None":
        """Dates have none, since next month's are always later."""
        if not (profile := encoder.profile) or encoder.kind == "date":
            return None
        if isinstance(encoder, Category):
            return cls(np.array([*encoder.shares.values()]), profile.rows, encoder.codes)
        return cls.of_numbers(profile) if profile.edges else None

    def of_bins(self, bins: Rows) -> Stability:
        """A share below half a row counts as that, or an empty bin would make it infinite."""
        counts, least = np.bincount(bins, minlength=len(self.shares)), 0.5 / len(bins)
        now, then = np.maximum(counts / len(bins), least), np.maximum(self.shares, least)
        value = float((now - then) @ np.log(now / then))
        # By chance it is about χ² times the sum of the reciprocals of both numbers of rows.
        noise = 1 / len(bins) + (1 / self.rows if self.rows else 0)
        chance = noise * scipy.special.chdtri(max(np.count_nonzero(self.shares) - 1, 1), BY_CHANCE)
        return Stability(value, bool(value >= max(FLAGGED, chance)))

    def stability(self, column: Column) -> Stability:
        return self.of_bins(self.bins(column))


def profile_at_deciles(points: Floats, shares: Floats, rows: int) -> Profile:
    """From the share of the rows up to each of some points, in order."""
    inside = np.flatnonzero((shares > 0) & (shares < 1))
    tenths = np.arange(1, 10)[:, None] / 10
    kept = np.unique(inside[np.abs(shares[inside] - tenths).argmin(1)]) if len(inside) else inside
    return Profile(edges=(*points[kept].tolist(),), shares=(*shares[kept].tolist(),), rows=rows)


def profile_of_scores(scores: Floats) -> Profile:
    """Its edges lie between scores, since the last digits of equal ones may differ."""
    distinct, counts = np.unique(scores.astype(np.float32).astype(float), return_counts=True)
    shares = counts.cumsum()[:-1] / len(scores)
    return profile_at_deciles((distinct[:-1] + distinct[1:]) / 2, shares, len(scores))
