"""Ridge regression: least squares on the standardised label."""

import numpy as np

from secure_vfl.models.families import Family
from secure_vfl.models.metrics import regression
from secure_vfl.models.objective import SquaredLoss

RIDGE = Family(
    name="ridge",
    loss=lambda y, v: (v - y) ** 2,
    slope=lambda y, v: 2 * (v - y),
    curvature=lambda y, v: np.full_like(v, 2),
    quadratic=SquaredLoss(2.0, 0.0),
    metrics=regression,
    penalties=("l2",),
)
