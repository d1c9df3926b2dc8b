"""The weights that the label party gives its rows."""

import math

import numpy as np

from secure_vfl.arrays import Floats, Rows

SEVERAL_ROWS = 5


def balancing_factors(labels: Floats, weights: Floats | None) -> Floats:
    """For each of two classes, what gives it half of the total weight, as in scikit-learn."""
    totals = np.bincount(labels.astype(np.int64), weights)
    return np.asarray(totals.sum() / (2 * totals))


def scale_of(weights: Floats) -> int:
    """Over 2 to this power, their mean is in (½, 1]. With λ over it too, no model changes."""
    return math.ceil(math.log2(weights.mean()) - 1e-12)


def too_light(weights: Floats | None, bits: int) -> list[str]:
    """A warning if several weights are lost in rounding to so many fraction bits of their mean."""
    if weights is None:
        return []
    if (count := int((weights < math.ldexp(1, scale_of(weights) + 1 - bits)).sum())) < SEVERAL_ROWS:
        return []
    light = f"{count:,} rows weigh under about 1/{2 ** (bits - 1):,} of the mean weight"
    harm = "so whatever only they bear on may be far off"
    return [f"{light} and are rounded coarsely, {harm}; cap the largest weights, or raise these"]


def by_person(terms: Floats, people: Rows | None) -> Floats:
    return terms if people is None else np.asarray(np.bincount(people, terms), float)


def people_in(terms: Floats, people: Rows | None) -> float:
    """In effect, how many make up the sum of these terms, none of which is negative."""
    each = by_person(terms / (terms.max(initial=0) or 1), people)
    return float(each.sum() ** 2 / (each @ each or 1)) + 1e-6
