"""Fits columns that are all in one place."""

import numpy as np

from secure_vfl.arrays import Floats, blocks
from secure_vfl.models.families import Family
from secure_vfl.models.objective import Penalty
from secure_vfl.models.quadratic import minimise_quadratic

MOST_STEPS, BLOCK_ROWS = 200, 1 << 14


def weighted_gram(x: Floats, weights: Floats) -> Floats:
    parts = (x[rows] * np.sqrt(weights[rows])[:, None] for rows in blocks(len(x), BLOCK_ROWS))
    return sum((part.T @ part for part in parts), np.zeros((x.shape[1], x.shape[1])))


def newton(x: Floats, y: Floats, family: Family, penalty: Penalty, tol: float = 1e-10) -> Floats:
    """By proximal Newton steps with backtracking."""

    def objective(q: Floats) -> float:
        return float(family.loss(y, x @ q).sum()) + penalty(q)

    q: Floats = np.zeros(x.shape[1])
    value = objective(q)
    for _ in range(MOST_STEPS):
        margins = x @ q
        hessian = weighted_gram(x, family.curvature(y, margins))
        step = minimise_quadratic(hessian, x.T @ family.slope(y, margins), q, penalty) - q
        for reach in 0.5 ** np.arange(30):
            if (lower := objective(q + reach * step)) < value:
                break
        if lower > value * (1 - tol):
            break
        q, value = q + reach * step, lower
    return q
