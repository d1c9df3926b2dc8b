"""Two models on the same test rows: how sure their difference is, and the curves to look at."""

from collections.abc import Callable
from typing import TypedDict

import numpy as np

from secure_vfl.arrays import Floats, Rows
from secure_vfl.models.metrics import Metrics, flagged
from secure_vfl.workers import in_threads

GROUPS, STUDENTS_T = 20, 2.093  # For 95%, at 19 degrees of freedom.
MOST_RESAMPLED, DECILES, CURVE_STEP = 60_000, 10, 0.004


class Difference(TypedDict):
    value: float | None
    low: float | None
    high: float | None


class Decile(TypedDict):
    rows: int
    predicted: float
    observed: float


def interval(value: float, reach: float) -> Difference:
    """NaN is what is undefined."""
    middle, low, high = (None if np.isnan(x) else x for x in (value, value - reach, value + reach))
    return Difference(value=middle, low=low, high=high)


def differences(
    people: Rows, measure: Callable[[Rows], tuple[Metrics, Metrics]]
) -> dict[str, Difference]:
    """The first model's metrics less the second's, each with a 95% interval.

    It is the delete-a-group jackknife, which serves any metric. A metric that some group's absence
    leaves undefined gets no interval, and none does on fewer people than there are groups. `people`
    numbers each row's person, whose rows are not independent and so go together.
    """

    def on(some: Rows) -> dict[str, float]:
        first, second = measure(some)
        pairs = np.array([[first[name], second[name]] for name in first], float).reshape(-1, 2)
        return dict(zip(first, (pairs[:, 0] - pairs[:, 1]).tolist(), strict=True))

    distinct, person = np.unique(people, return_inverse=True)
    turn = np.argsort(np.random.default_rng(0).permutation(count := len(distinct)))[person]
    # The variance falls as 1/people, so a part of a long table gives it well enough.
    used = min(count, MOST_RESAMPLED * count // len(people) or 1)
    groups = ((np.flatnonzero((turn < used) & (turn % GROUPS != k)),) for k in range(GROUPS))
    without = [*in_threads(on, groups)] if used >= GROUPS else []
    found = {}
    for name, value in on(np.arange(len(people))).items():
        variance = (GROUPS - 1) * np.var([own[name] for own in without] or [np.nan])
        reach = STUDENTS_T * float(np.sqrt(variance * used / count))
        found[name] = interval(value, reach)
    return found


def calibration(observed: Floats, predicted: Floats, weights: Floats | None) -> list[Decile]:
    """Means in each tenth of the rows, the lowest predictions first. Equal ones stay together."""
    each = np.ones(len(observed)) if weights is None else weights
    mass = np.bincount(places := np.unique(predicted, return_inverse=True)[1], each)
    tenths = (DECILES * (mass.cumsum() - mass / 2) / mass.sum()).astype(int).clip(max=DECILES - 1)
    return [
        Decile(
            rows=int(rows.sum()),
            predicted=float(np.average(predicted[rows], weights=each[rows])),
            observed=float(np.average(observed[rows], weights=each[rows])),
        )
        for rows in (tenths[places] == tenth for tenth in np.unique(tenths))
    ]


def rates(counted: Floats) -> Floats:
    """From running counts of negatives and positives, enough points to draw. None for one class."""
    if not counted[-1].all():
        return counted[:0]
    shares = counted / counted[-1]
    moves = np.diff(shares.sum(axis=1) // CURVE_STEP) > 0
    return np.asarray(shares[np.append(moves, True) | np.append(True, moves)])


def roc_curve(labels: Floats, scores: Floats, weights: Floats | None) -> Floats:
    """The false and the true positive rate."""
    return rates(np.column_stack(flagged(labels, scores, weights)[:2]))
