"""Finds the structure of a categorical table in exact scores, with no coefficient or schema.

Such a score is a sum of a few coefficients, so the commonest gaps between scores are differences
of coefficients. A walk along those gaps gives each row whole-number coordinates, which are its
record up to one linear map.
"""

import heapq
from collections import Counter, defaultdict
from typing import TypeAlias

import numpy as np

from secure_vfl.arrays import Floats, Rows

MOST_GAPS, RECURRING = 500, 6  # A gap counts once this many pairs of scores have it.
MOST_COMPARED, MOST_WALKED = 2_500, 10_000
SLACK = 2.5  # The parties' roundings add up to about this many last places.

Place: TypeAlias = tuple[int, ...]


def _distinct(scores: Floats, most: int) -> Floats:
    """The commonest values, ascending. Those that differ only by rounding are one."""
    ordered = np.sort(scores)
    starts = np.flatnonzero(np.diff(ordered, prepend=-np.inf) > SLACK)
    counts = np.diff(starts, append=len(ordered))
    ties = np.random.default_rng(0).random(len(counts))
    return np.asarray(ordered[np.sort(starts[np.argsort(-counts - ties)[:most]])])


def _common_gaps(values: Floats) -> Floats:
    """The commonest first."""
    gaps = np.sort((values - values[:, None])[np.triu_indices(len(values), 1)])
    starts = np.flatnonzero(np.diff(gaps, prepend=-np.inf) > 1)
    counts = np.diff(starts, append=len(gaps))
    best = np.flatnonzero(counts >= RECURRING)
    best = best[np.argsort(-counts[best], kind="stable")[:MOST_GAPS]]
    return np.array([gaps[starts[k] :][: counts[k]].mean() for k in best])


def _nearest(ascending: Floats, wanted: Floats, slack: float) -> tuple[Rows, Rows]:
    """Which of the wanted values are there, and where."""
    at = np.searchsorted(ascending, wanted - slack).clip(max=len(ascending) - 1)
    found = np.flatnonzero(np.abs(ascending[at] - wanted) <= slack)
    return found, at[found]


def _moves(gaps: Floats) -> Rows:
    """A gap is a new direction, unless it is the sum of two commoner ones."""
    moves, rank = np.zeros((len(gaps), len(gaps)), np.int64), 0
    for k, gap in enumerate(gaps):
        order = np.argsort(earlier := np.r_[gaps[:k], -gaps[:k], np.inf])[:-1]
        theirs = np.r_[moves[:k, :rank], -moves[:k, :rank]][order]
        a, b = _nearest(earlier[order], gap - earlier[order], 1)
        if len(a):
            moves[k, :rank] = Counter(map(tuple, theirs[a] + theirs[b])).most_common(1)[0][0]
        else:
            moves[k, rank], rank = 1, rank + 1
    return moves[:, :rank]


def _walk(nodes: Floats, gaps: Floats, moves: Rows, mirrored: bool) -> dict[int, Place]:
    """Places nodes outwards from the best connected, the place with the most votes first.

    If the nodes are `mirrored` about zero, only one of each pair is a true score.
    """
    start = max(range(len(nodes)), key=lambda i: len(_nearest(nodes, nodes[i] + gaps, SLACK)[0]))
    placed: dict[int, Place] = {}
    votes: defaultdict[int, Counter[Place]] = defaultdict(Counter)
    queue = [(-1, start, (0,) * moves.shape[1])]
    while queue:
        _, i, place = heapq.heappop(queue)
        if i in placed or (mirrored and len(nodes) - 1 - i in placed):
            continue
        placed[i] = place
        by, neighbours = _nearest(nodes, nodes[i] + gaps, SLACK)
        for j, there in zip(neighbours.tolist(), (moves[by] + place).tolist(), strict=True):
            if j not in placed:
                votes[j][there := tuple(there)] += 1
                heapq.heappush(queue, (-votes[j][there], j, there))
    return placed


def coordinates(scores: Floats, unit: float, signed: bool) -> Floats:
    """A row for each score, or NaN if the walk did not reach it. `unit` is their last place."""
    scores = np.rint((scores if signed else np.abs(scores)) / unit)
    gaps, nodes = _common_gaps(_distinct(scores, MOST_COMPARED)), _distinct(scores, MOST_WALKED)
    moves, nodes = _moves(gaps), nodes if signed else np.r_[-nodes[::-1], nodes]
    placed = _walk(nodes, np.r_[gaps, -gaps], np.r_[moves, -moves], mirrored=not signed)
    places = np.full((len(nodes), moves.shape[1] + 1), np.nan)
    places[list(placed)] = [(*place, 1) for place in placed.values()]
    found = np.full((len(scores), places.shape[1]), np.nan)
    for sign in (1,) if signed else (1, -1):
        rows, at = _nearest(nodes, sign * scores, SLACK + 1)
        found[rows] = np.where(np.isnan(places[at]), found[rows], places[at])
    return found
