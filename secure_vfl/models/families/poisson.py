"""Poisson regression. For a count y, the loss is half the deviance: e^v - y·v + y·log(y) - y."""

import numpy as np
import scipy

from secure_vfl.models.families import Family
from secure_vfl.models.metrics import counts

POISSON = Family(
    name="poisson",
    counts=True,
    loss=lambda y, v: np.exp(v) - y * v + scipy.special.xlogy(y, y) - y,
    slope=lambda y, v: np.exp(v) - y,
    curvature=lambda y, v: np.exp(v),
    read=lambda labels: np.where(labels >= 0, labels, np.nan),
    predict=np.exp,
    metrics=counts,
    penalties=("l2",),
)
