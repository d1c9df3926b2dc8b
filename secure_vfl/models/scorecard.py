"""A scorecard's arithmetic: points, weight of evidence, and gains."""

import math
from collections.abc import Sequence
from typing import TypedDict

import numpy as np

from secure_vfl.arrays import Floats


def points_scale(base: float, odds: float, doubling: float) -> tuple[float, float]:
    """The points at log-odds of zero, and for each unit of them. The positive class is the bad."""
    factor = doubling / math.log(2)
    return base - factor * math.log(odds), -factor


def evidence(bad: Floats, good: Floats) -> tuple[Floats, float]:
    """Each bin's weight of it, and the information value. A bin of one class gains half of each."""
    extra = 0.5 * (np.minimum(bad, good) == 0)
    bad, good = (bad + extra) / bad.sum(), (good + extra) / good.sum()
    weights = np.log(good / bad)
    return weights, float((good - bad) @ weights)


class Gain(TypedDict):
    """Of the rows whose probability is at least the `cut_off`."""

    cut_off: float
    rows: float
    positives: float
    """Their shares of all rows, and of all positive rows."""
    rate: float
    rate_below: float | None
    lift: float


def gains(cut_offs: Sequence[float], rows: Floats, positives: Floats) -> list[Gain]:
    """From the weight at or above each, the highest first. The last takes in every row."""
    if not positives[-1] > 0:
        return []
    return [
        Gain(
            cut_off=float(cut_off),
            rows=float(above / rows[-1]),
            positives=float(found / positives[-1]),
            rate=float(found / above),
            rate_below=float((positives[-1] - found) / (rows[-1] - above))
            if above < rows[-1]
            else None,
            lift=float(found / above * rows[-1] / positives[-1]),
        )
        for cut_off, above, found in zip(cut_offs, rows, positives, strict=True)
    ]


def gains_of_scores(labels: Floats, probabilities: Floats, weights: Floats | None) -> list[Gain]:
    """At each tenth of the rows. Equal scores stay together."""
    each = np.ones(len(labels)) if weights is None else weights
    distinct, places = np.unique(-probabilities, return_inverse=True)
    rows, positives = (np.bincount(places, x).cumsum() for x in (each, each * labels))
    ends = np.unique(np.abs(rows[:, None] / rows[-1] - np.arange(1, 11) / 10).argmin(0))
    return gains(-distinct[ends], rows[ends], positives[ends])
