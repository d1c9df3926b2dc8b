"""Which points A tries, and when it stops. All that it has are noisy losses and gradients."""

import math
from asyncio import to_thread
from collections.abc import Awaitable, Callable

import numpy as np

from secure_vfl.arrays import Floats, Rows
from secure_vfl.crypto.fixed_point import dequantise, quantise
from secure_vfl.errors import CapacityError
from secure_vfl.models.objective import Penalty
from secure_vfl.models.optimisers import ABOVE_NOISE, NoisyQuadraticBfgs, Optimiser, ScaledBfgs
from secure_vfl.protocols.sealed.prepare import Prepared
from secure_vfl.protocols.sealed.ranges import POINT, REACH, Ranges
from secure_vfl.protocols.workflow import Fit
from secure_vfl.settings import Settings

ROW_NOISE = 1e-3  # The sigmoid's error in one row's loss, as a share of it. They average out.
FINEST_TOLERANCE = 1e-7  # Below it, its errors in the gradient would keep a classifier going.
STEADYING = {True: 2.0**-16, False: 2.0**-24}  # By whether the rows were gathered.
HIDDEN_GAIN, MOST_PROBES, STRETCH = 0.02, 6, 8


def whole(point: Floats) -> Rows:
    """The nearest point that the bounds allow."""
    return quantise(point / max(1, 1.001 * float(np.linalg.norm(point)) / REACH), POINT)


class Probing:
    """Looks for a flat direction before it trusts the optimiser's belief that little is left.

    Each side is whitened alone. So where two parties' columns nearly agree, their difference has
    almost no curvature, and a small gradient can stand for a large gain.
    """

    def __init__(self, steady: Penalty, tolerance: float) -> None:
        self._steady, self._allowed = steady, max(HIDDEN_GAIN, 10 * tolerance)
        self._slope, self._stretch, self._probes = math.inf, 1, 0

    def goes_on(self, optimiser: Optimiser, loss: float, gradient: Floats) -> bool:
        """Given the best point's loss and gradient. It may lengthen the next step."""
        slope = float(np.linalg.norm(gradient + 2 * self._steady.l2 * optimiser.best))
        stalled, self._slope = self._slope / 2 < slope != self._slope, slope
        if not optimiser.converged:
            self._stretch, self._probes = 1, 0
            return True
        self._stretch, self._probes = self._stretch * STRETCH if stalled else 1, self._probes + 1
        optimiser.point = optimiser.best + self._stretch * (optimiser.point - optimiser.best)
        # Within the reach, a quadratic falls by at most half the slope times that distance.
        return slope * REACH / 2 > self._allowed * loss and self._probes <= MOST_PROBES


async def optimise(
    settings: Settings,
    ranges: Ranges,
    own: Prepared,
    report: Callable[[Rows], Awaitable[tuple[float, Floats]]],
) -> Fit:
    """`report` runs a round, and gives the loss and the gradient at t."""
    n, d = ranges.sizes.rows, ranges.sizes.columns
    # The real penalty is among the rows. This one is as small as their rounding, and keeps t from
    # following that where two parties have the same column. It is the same in every basis.
    steady = Penalty(np.zeros(d), np.full(d, own.curvature * n * STEADYING[ranges.drawn] / 2))
    loss, gradient = await report(np.zeros(d, np.int64))
    optimiser: Optimiser
    if ranges.linked:
        hessian, tol = own.curvature * n * np.eye(d), max(settings.tol, FINEST_TOLERANCE)
        optimiser, least = ScaledBfgs(loss, gradient, hessian, steady, tol), 0.0
        blur = ABOVE_NOISE * ROW_NOISE * loss / math.sqrt(ranges.sizes.sampled)
    else:  # No loss is opened. That of its own fit is near enough to stop by.
        loss = float(own.offsets @ own.offsets + np.sum((own.roots * own.start) ** 2)) / 2
        least = max(loss / 100, n * d * 4.0**-ranges.residual_bits / settings.tol)
        optimiser, blur = NoisyQuadraticBfgs(n, d, steady, settings.tol), math.inf
        optimiser.tell(max(loss, least), gradient)
    rounds, best_loss, best_gradient, probing = 1, loss, gradient, Probing(steady, settings.tol)
    while probing.goes_on(optimiser, max(best_loss, least), best_gradient):
        if rounds == settings.max_rounds:
            return Fit(optimiser.best, rounds, False, optimiser)
        point = optimiser.point = dequantise(t := whole(optimiser.point), POINT)
        (loss, gradient), rounds = await report(t), rounds + 1
        # Over a short step, two gradients give the loss's change better than two noisy losses do.
        change = float((point - optimiser.best) @ (best_gradient + gradient)) / 2
        if max(abs(change), abs(loss - best_loss)) < blur:
            loss = best_loss + change
        await to_thread(optimiser.tell, max(loss, least), gradient)
        if optimiser.best is point:
            best_loss, best_gradient = loss, gradient
        if np.linalg.norm(optimiser.best) > 0.99 * REACH:
            cause = "the model has grown past the range that sealed can hold"
            remedy = "raise ⟨lambda⟩, or drop a column that gives the label away or nearly repeats"
            raise CapacityError(cause, f"{remedy} another party's")
    return Fit(optimiser.best, rounds, True, optimiser)
