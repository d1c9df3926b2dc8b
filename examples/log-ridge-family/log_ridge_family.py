"""Ridge regression on the logarithm of a positive label, such as a price or a claim's size."""

import numpy as np

from secure_vfl.plugins import Family, SquaredLoss, regression

FAMILY = Family(
    read=lambda labels: np.log(np.where(labels > 0, labels, np.nan)),
    predict=np.exp,
    loss=lambda y, v: (v - y) ** 2,
    slope=lambda y, v: 2 * (v - y),
    curvature=lambda y, v: np.full_like(v, 2),
    quadratic=SquaredLoss(curvature=2.0, constant=0.0),
    metrics=regression,
    penalties=("l2",),
)
