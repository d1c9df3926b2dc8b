"""Minimises a penalised quadratic exactly. It runs in the clear, so it costs no rounds."""

import numpy as np

from secure_vfl.arrays import Floats
from secure_vfl.models.objective import Penalty

DAMPING = 1e-11  # Of the mean curvature: collinear columns must not make the system singular.
SLACK = 1e-9


def _active_set(hessian: Floats, linear: Floats, l1: Floats, start: Floats) -> Floats:
    """Minimises ½ q·hessian·q + linear·q + l1·|q|, which is smooth once q's signs are known."""
    q, signs = start.copy(), np.sign(start)
    for _ in range(20 * len(q) + 20):  # Every step descends; the cap only guards against ties.
        free = (signs != 0) | (l1 == 0)
        goal = np.zeros_like(q)
        goal[free] = np.linalg.solve(hessian[np.ix_(free, free)], -(linear + l1 * signs)[free])
        crossing = np.flatnonzero((goal * signs < 0) & (l1 > 0))
        if len(crossing):
            reach = q[crossing] / (q - goal)[crossing]
            q += reach.min() * (goal - q)
            stopped = crossing[reach == reach.min()]
            q[stopped] = signs[stopped] = 0
            continue
        q, slope = goal, hessian @ goal + linear
        entering = ~free & (np.abs(slope) > l1 + SLACK * (l1 + np.abs(linear)))
        if not entering.any():
            break
        signs[entering] = -np.sign(slope[entering])
    return q


def minimise_quadratic(hessian: Floats, gradient: Floats, at: Floats, penalty: Penalty) -> Floats:
    """The minimiser of the penalty plus the quadratic that has this gradient at `at`."""
    damping = DAMPING * hessian.diagonal().mean()
    damped = hessian + np.diag(2 * penalty.l2 + damping)
    q = at
    for _ in range(2):  # The damping pulls towards the last answer, so a repeat undoes its bias.
        q = _active_set(damped, gradient - hessian @ at - damping * q, penalty.l1, q)
    return q
