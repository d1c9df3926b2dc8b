"""How much of a standardised column's spread is left without its most extreme values.

A few such values make the loss steep along that column, until the model fits their rows. Then the
curvature collapses to that of the other rows, and a small gradient can stand for a large gain.
"""

import math

import numpy as np

from secure_vfl.arrays import Floats

ORDINARY = 3  # So few halvings are not told apart from none.


def halvings_to_bulk(column: Floats) -> int:
    """The spread is 2 to this power times what it is with the furthest tenth of values capped."""
    away = np.abs(column - np.median(column))
    if not len(away := away[away > 0]):
        return 0
    capped = np.minimum(away, np.quantile(away, 0.9, method="lower"))
    # A sample has more than its share of extreme values. The whole column's spread is one.
    ratio = min(float(away @ away), len(column)) / max(float(capped @ capped), 1e-24)
    return halvings if (halvings := int(math.log2(ratio) / 2)) > ORDINARY else 0
