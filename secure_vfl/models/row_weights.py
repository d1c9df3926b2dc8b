"""The weights that the label party gives its rows."""

import math

import numpy as np

from secure_vfl.arrays import Floats


def balancing_factors(labels: Floats, weights: Floats | None) -> Floats:
    """For each of two classes, what gives it half of the total weight, as in scikit-learn."""
    totals = np.bincount(labels.astype(np.int64), weights)
    return np.asarray(totals.sum() / (2 * totals))


def scale_of(weights: Floats) -> int:
    """Over 2 to this power, their mean is in (½, 1]. With λ over it too, no model changes."""
    return math.ceil(math.log2(weights.mean()) - 1e-12)
