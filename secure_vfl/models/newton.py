"""Fits columns that are all in one place."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from secure_vfl.arrays import Floats, blocks
from secure_vfl.models.families import Family
from secure_vfl.models.objective import Penalty
from secure_vfl.models.quadratic import minimise_quadratic

MOST_STEPS, BLOCK_ROWS = 300, 1 << 14
LEAST_DAMPING, MOST_DAMPING = 1e-8, 1e6  # As a share of the mean curvature at the start.


def weighted_gram(x: Floats, weights: Floats) -> Floats:
    parts = (x[rows] * np.sqrt(weights[rows])[:, None] for rows in blocks(len(x), BLOCK_ROWS))
    return sum((part.T @ part for part in parts), np.zeros((x.shape[1], x.shape[1])))


class Examples(NamedTuple):
    x: Floats
    """The intercept comes last."""
    y: Floats
    weights: Floats | float = 1.0
    offsets: Floats | float = 0.0


def _expansion(
    parts: Iterable[Examples], family: Family, q: Floats
) -> tuple[float, Floats, Floats]:
    """The loss, its gradient and its Hessian."""
    loss, gradient, hessian = 0.0, np.zeros(len(q)), np.zeros((len(q), len(q)))
    with np.errstate(over="ignore", invalid="ignore"):  # A step that long is then refused.
        for x, y, weights, offsets in parts:
            margins = x @ q + offsets
            loss += float(np.sum(weights * family.loss(y, margins)))
            gradient += x.T @ (weights * family.slope(y, margins))
            hessian += weighted_gram(x, weights * family.curvature(y, margins))
    return loss, gradient, hessian


def _log_rate(parts: Iterable[Examples]) -> float:
    sums = [(np.sum(w * y), np.sum(w * np.exp(offsets + 0 * y))) for _, y, w, offsets in parts]
    return float(np.log(np.divide(*np.sum(sums, axis=0))))


def newton(
    parts: Callable[[], Iterable[Examples]], family: Family, penalty: Penalty, tol: float = 1e-10
) -> Floats:
    """By damped proximal Newton steps. Each call of `parts` is a pass over the rows."""
    q: Floats = np.zeros(len(penalty.l1))
    q[-1] = _log_rate(parts()) if family.counts else 0
    loss, gradient, hessian = _expansion(parts(), family, q)
    damping, unit = 0.0, np.eye(len(q)) * hessian.diagonal().mean()
    for _ in range(MOST_STEPS):
        value, step = loss + penalty(q), minimise_quadratic(hessian, gradient, q, penalty) - q
        if penalty(q) - penalty(q + step) - step @ (gradient + hessian @ step / 2) <= tol * value:
            break
        # Along a column whose rows are all far from the boundary, a plain step has no end.
        if damping:
            step = minimise_quadratic(hessian + damping * unit, gradient, q, penalty) - q
        if (there := _expansion(parts(), family, q + step))[0] + penalty(q + step) < value:
            q, (loss, gradient, hessian), damping = q + step, there, damping / 10
        elif (damping := max(30 * damping, LEAST_DAMPING)) > MOST_DAMPING:
            break
    return q
