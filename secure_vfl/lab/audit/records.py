"""Decodes whole records from a weighted Gram matrix, given only what the server has.

If column j is `a` in every row but r, then G[j] - a·G[1] = w_r·(z_rj - a)·z_r, which is the
whole of row r. The server knows the weights, so it can tell when it has isolated one row.
"""

from collections.abc import Iterator
from itertools import combinations

import numpy as np

from secure_vfl.arrays import Floats
from secure_vfl.models.families import CLASS_TARGET

ONE, TARGET = -2, -1  # The last two columns.
LONGEST_GROUP = 500


class Decoder:
    def __init__(
        self,
        gram: Floats,
        weights: Floats,
        rows: int,
        feature_bits: int,
        binary: bool,
        rebuilt: bool = False,
    ) -> None:
        """A matrix that was `rebuilt` from gradients is less exact."""
        self._error = 1e-8 if rebuilt else 1e-11
        self._gram, self._weights, self._rows = gram, np.unique(weights), rows
        self._step, self._binary = 2.0**-feature_bits, binary
        self._levels: dict[int, tuple[float, float]] = {}
        self._all_weights = weights
        self._indicators = {
            j: x for j in range(len(gram) - 2) if (x := self._indicator(j)) is not None
        }

    def _indicator(self, j: int) -> Floats | None:
        """Σ w·z over the rows where column j is high, if it takes two values.

        Standardised, k ones among n are -√(k/(n-k)) and √((n-k)/k), and then x² is linear in x.
        """
        gram, n = self._gram, self._rows
        total, first, second = gram[ONE, ONE], gram[j, ONE], gram[j, j]
        slope = (second - total) / first if first else 0  # low + high
        low = (slope - np.sqrt(slope**2 + 4)) / 2
        nearest = round(n * low**2 / (1 + low**2))
        k = np.arange(max(1, nearest - 300), min(n, nearest + 300))
        lows, highs = (
            np.rint(x / self._step) * self._step
            for x in (-np.sqrt(k / (n - k)), np.sqrt((n - k) / k))
        )
        misfit = np.abs(second - (lows + highs) * first + lows * highs * total)
        if not len(k) or misfit.min() > self._error * (second + total):
            return None
        best = misfit.argmin()
        self._levels[j] = lows[best], highs[best]
        return np.asarray((gram[j] - lows[best] * gram[ONE]) / (highs[best] - lows[best]))

    def _single(self, sums: Floats) -> Iterator[Floats]:
        """The record, if these are the weighted sums of just one."""
        weight = abs(sums[ONE])
        nearest = self._weights[np.abs(self._weights - weight).argmin()]
        if abs(weight - nearest) < 1e-4 * nearest:
            record = sums / sums[ONE]
            if not self._binary or abs(abs(record[TARGET]) - CLASS_TARGET) < 1e-3:
                yield record

    def _from_a_quantity(self, j: int) -> Iterator[Floats]:
        """Each weight that the odd row might have gives two candidates for the common value."""
        gram, w = self._gram, self._weights[self._weights < self._gram[ONE, ONE]]
        total = gram[ONE, ONE]
        mean = gram[j, ONE] / total
        scatter = max(gram[j, j] - total * mean**2, 0)
        if not scatter:
            return
        for sign in (-1, 1):
            gap = sign * np.sqrt(scatter * total / (w * (total - w)))  # z_rj - a
            common = mean - w * gap / total
            records = (gram[j] - common[:, None] * gram[ONE]) / (w * gap)[:, None]
            if self._binary:  # A true record's target is ±2.
                records = records[
                    np.abs(np.abs(records[:, TARGET]) - CLASS_TARGET) < 1e5 * self._error
                ]
            yield from records if self._binary or len(w) == 1 else ()

    def from_single_columns(self) -> Iterator[Floats]:
        """Also from what a run of sibling one-hot columns leaves over."""
        everything = self._gram[ONE]
        for j in range(len(self._gram) - 2):
            yield from self._from_a_quantity(j)
            if j not in self._indicators:
                continue
            yield from self._single(self._indicators[j])
            rest = everything.copy()
            for sibling in range(j, j + LONGEST_GROUP):
                if sibling not in self._indicators or rest[ONE] < 0:
                    break
                rest = rest - self._indicators[sibling]
                yield from self._single(rest)

    def from_differences(self) -> Iterator[Floats]:
        """Two indicators that differ, or that mirror each other, in all rows but one."""
        for a, b in combinations(self._indicators.values(), 2):
            yield from self._single(a - b)
            yield from self._single(self._gram[ONE] - a - b)

    def lone_pairs(self) -> Iterator[tuple[int, int, int]]:
        """Two indicators whose rows in common weigh exactly what one row does, and that row."""
        for a, b in combinations(self._indicators, 2):
            (low, high), sums = self._levels[b], self._indicators[a]
            shared = (sums[b] - low * sums[ONE]) / (high - low)
            rows = np.flatnonzero(np.abs(self._all_weights - shared) < 2.0**-20)
            yield from [(a, b, int(rows[0]))] if len(rows) == 1 else []


def recovered(candidates: Iterator[Floats], truth: Floats, within: float = 0.01) -> set[int]:
    """The rows that a candidate matches in every standardised column."""
    found = set()
    for record in candidates:
        errors = np.abs(truth - record).max(axis=1)
        found |= {int(errors.argmin())} if errors.min() < within else set()
    return found
