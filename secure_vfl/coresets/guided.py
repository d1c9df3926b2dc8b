"""The mathematics of a hidden draw: each party's scores, its probabilities, and its picks."""

import numpy as np

from secure_vfl.arrays import Floats, Rows

LEVELS_AN_OCTAVE = 8
"""A probability is π = 2^(-level / 8), for a whole level."""


def _mixed(*terms: tuple[float, Floats]) -> Floats:
    return np.asarray(sum(share * term / (term.sum() or 1) for share, term in terms))


def for_classes(sizes: Floats, misfit: Floats, y: Floats, leverage: Floats) -> Floats:
    """The label party's. A row's pull on the model is its residual times its whitened size."""
    by_class = np.where(y > 0, 1 / y.sum(), 1 / (1 - y).sum())
    return _mixed((0.8, np.abs(misfit) * sizes), (0.1, by_class), (0.1, leverage))


def for_numbers(sizes: Floats, misfit: Floats) -> Floats:
    """The label party's. The second term is the leverage with the label as a column."""
    with_label = sizes**2 + misfit**2 / (np.mean(misfit**2) or 1)
    return _mixed((0.8, np.abs(misfit) * sizes), (0.2, with_label))


def probabilities(levels: Rows) -> Floats:
    return np.asarray(np.exp2(-levels / LEVELS_AN_OCTAVE))


def levels_for(scores: Floats, floors: Floats, count: int, ties: Rows) -> Rows:
    """In proportion to the scores, within [floor, 1], rounded up, and summing to just `count`.

    The floors must leave room: rounded up, they sum to less than that. `ties` orders the rows.
    """
    logs, lowest = np.log2(scores + 1e-12 * (scores.mean() or 1)), np.log2(floors.clip(max=1))
    logs -= logs.max()

    def at(scale: float) -> Rows:
        rounded = np.floor(-LEVELS_AN_OCTAVE * (logs + scale).clip(lowest, 0))
        return np.asarray(rounded, np.int64)

    low, high = float(lowest.min()), float(-logs.min())
    while high - low > 0.01:
        middle = (low + high) / 2
        low, high = (middle, high) if probabilities(at(middle)).sum() <= count else (low, middle)
    # Many rows may cross a level together. As many of them go up as there is room for.
    levels, higher = at(low), at(high)
    rising = ties[(higher < levels)[ties]]
    gains = np.cumsum(probabilities(higher[rising]) - probabilities(levels[rising]))
    raised = rising[gains <= count - probabilities(levels).sum()]
    levels[raised] = higher[raised]
    return levels


def systematic(levels: Rows, order: Rows, start: float) -> Rows:
    """One pick in each unit of probability along the order, from a start in [0, 1). Ascending."""
    reached = np.floor(np.cumsum(probabilities(levels[order])) + start)
    return np.sort(order[np.diff(reached, prepend=0) > 0])
