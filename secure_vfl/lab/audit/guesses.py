"""Ways to guess whole records from scores, given the records of some rows, and their marking."""

import math
from collections import Counter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from secure_vfl.arrays import Floats

KNOWN_SHARE, MOST_MARKED = 0.2, 2_000
MOST_SORTED, MOST_TRIED, MOST_WEIGHED = 1 << 20, 1 << 11, 16
EXACT = 2.0**-28  # Sums this close are one, as when two levels have the same coefficient.


class Challenge:
    """An attacker knows a fifth of the records, and is marked on others."""

    def __init__(self, records: Floats) -> None:
        order = np.random.default_rng(0).permutation(len(records))
        known, marked = np.split(order, [math.ceil(KNOWN_SHARE * len(records))])
        self.known, self.marked = known, marked[:MOST_MARKED]
        self.examples, self._answers = records[self.known], records[self.marked]
        gaps = [np.diff(np.unique(column)).min(initial=np.inf) for column in records.T]
        self._tolerance = np.clip(np.array(gaps) / 2, 0.01, 1)

    def mark(self, guesses: Floats) -> float:
        """The share of records that are right in every column."""
        right = (np.abs(guesses - self._answers) < self._tolerance).all(axis=1)
        return float(right.mean()) if self._answers.size else 0.0

    def unaided(self) -> float:
        """Always guessing the commonest record."""
        records, counts = np.unique(self.examples, axis=0, return_counts=True)
        return self.mark(records[counts.argmax()])

    def by_lookup(self, clues: Floats) -> float:
        """The commonest record among the known rows with the nearest clues."""
        points, at = np.unique(clues[self.known], axis=0, return_inverse=True)
        records, which = np.unique(self.examples, axis=0, return_inverse=True)
        commonest = dict(
            pair for pair, _ in Counter(zip(at, which, strict=True)).most_common()[::-1]
        )
        nearest = KDTree(points).query(clues[self.marked])[1]
        return self.mark(records[[commonest[point] for point in nearest]])

    def by_linear_map(self, coordinates: Floats) -> float:
        """Fitted by least absolute deviations, since some coordinates are wrong."""
        known = coordinates[self.known]
        placed = ~np.isnan(known).any(axis=1)
        x, y = known[placed][:MOST_MARKED], self.examples[placed][:MOST_MARKED]
        weights = np.ones((len(x), 1))
        for _ in range(25):
            linear = np.linalg.lstsq(x * weights, y * weights)[0]
            weights = np.maximum(np.abs(x @ linear - y).sum(axis=1, keepdims=True), 1e-3) ** -0.5
        return self.mark(coordinates[self.marked] @ linear)

    def by_search(self, scores: Floats, slack: float) -> tuple[float, float]:
        """The known rows give the coefficients. Each score is then a sum of known terms.

        The first share counts only scores that leave no choice, and the second all best guesses.
        """
        design = np.column_stack([self.examples, np.ones(len(self.known))])
        q = np.linalg.lstsq(design, scores[self.known])[0]
        found, sure = search(scores[self.marked] - q[-1], self.examples, q[:-1], slack)
        return self.mark(np.where(sure[:, None], found, np.nan)), self.mark(found)


class _Levels(NamedTuple):
    """What some neighbouring columns can be together."""

    columns: slice
    values: Floats
    log_shares: Floats


def _levels(examples: Floats) -> list[_Levels]:
    """A column joins its neighbours if it adds few combinations, as one category's 0/1s do."""

    def of(start: int, stop: int) -> _Levels:
        values, counts = np.unique(examples[:, start:stop], axis=0, return_counts=True)
        return _Levels(slice(start, stop), values, np.log(counts / len(examples)))

    groups: list[_Levels] = []
    for k in range(examples.shape[1]):
        groups.append(of(k, k + 1))
        if len(groups) > 1:
            joint = of(groups[-2].columns.start, k + 1)
            if len(joint.values) < sum(len(own.values) for own in groups[-2:]):
                groups[-2:] = [joint]
    return groups


def _all_sums(terms: list[Floats]) -> Floats:
    sums = np.zeros(1)
    for own in terms:
        sums = np.add.outer(sums, own).ravel()
    return sums


def search(
    scores: Floats, examples: Floats, q: Floats, slack: float
) -> tuple[Floats, NDArray[np.bool_]]:
    """For each score, the likeliest combination of the examples' levels that has it, or NaN; and
    whether no other sum is within `slack` of it.

    It meets in the middle: the sums of some columns are sorted, and those of the rest are tried.
    """
    distinct, places = np.unique(scores, return_inverse=True)
    found, sure = np.full((len(distinct), len(q)), np.nan), np.zeros(len(distinct), bool)
    groups = _levels(examples)
    sizes = [len(own.values) for own in groups]
    cut = sum(math.prod(sizes[: k + 1]) <= MOST_SORTED for k in range(len(sizes)))
    if not groups or math.prod(sizes[cut:]) > MOST_TRIED:
        return found[places], sure[places]
    terms, shares = [x.values @ q[x.columns] for x in groups], [x.log_shares for x in groups]
    sums, tried = _all_sums(terms[:cut]), _all_sums(terms[cut:])
    order = np.argsort(sums)
    sums, likely, likely_tried = (
        sums[order],
        _all_sums(shares[:cut])[order],
        _all_sums(shares[cut:]),
    )
    for row, score in enumerate(distinct):
        low, high = (np.searchsorted(sums, score - tried + edge) for edge in (-slack, slack))
        if not len(hits := np.flatnonzero(low < high)):
            continue
        sure[row] = np.ptp(sums[[low[hits], high[hits] - 1]] + tried[hits]) <= 2 * EXACT
        hits = hits[np.argsort(-likely_tried[hits])[:MOST_WEIGHED]]
        pairs = [(low[b] + likely[low[b] : high[b]].argmax(), b) for b in hits]
        a, b = max(pairs, key=lambda pair: likely[pair[0]] + likely_tried[pair[1]])
        picks = np.unravel_index(order[a] * len(tried) + b, sizes)
        found[row] = np.concatenate([x.values[k] for x, k in zip(groups, picks, strict=True)])
    return found[places], sure[places]
