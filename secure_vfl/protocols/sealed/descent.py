"""Which points A tries, and when it stops. All that it has are noisy losses and gradients."""

import math
from asyncio import to_thread
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from secure_vfl.agreed.settings import Settings
from secure_vfl.arrays import Floats
from secure_vfl.crypto.fixed_point import dequantise, quantise
from secure_vfl.models.objective import Penalty
from secure_vfl.models.optimisers import (
    ABOVE_NOISE,
    Optimiser,
    QuadraticBfgs,
    RefiningBfgs,
    ScaledBfgs,
)
from secure_vfl.protocols.sealed.prepare import Prepared
from secure_vfl.protocols.sealed.ranges import POINT, REACH, Ranges
from secure_vfl.protocols.workflow import Fit

ROW_NOISE = 1e-3  # The sigmoid's error in one row's loss, as a share of it. They average out.
COUNT_NOISE = 1e-4  # The exponential's, as a share of the row's weight.
FINEST_TOLERANCE = 1e-7  # Below it, its errors in the gradient would keep a classifier going.
FINEST_PASS = 1e-5  # A pass is too dear to spend on less.
STEADYING = {True: 2.0**-16, False: 2.0**-24}  # By whether the rows were gathered.
HIDDEN_GAIN, MOST_PROBES, STRETCH = 0.02, 6, 8
DAMPING = 0.2  # Of c·n. All rows bend more than a coreset where it has few rows of a column.
ANCHORED_TOLERANCE, MOST_ANCHORING = 1e-4, 12  # A coreset is seldom nearer to all rows than that.
FINEST_HIDDEN = 1e-3  # The gradient is too noisy to rule out less along a flat column.

Report = Callable[[Floats], Awaitable[tuple[float, Floats]]]


def allowed(point: Floats) -> Floats:
    """The nearest point that the bounds allow."""
    within = point / max(1, 1.001 * float(np.linalg.norm(point)) / REACH)
    return dequantise(quantise(within, POINT), POINT)


class Probing:
    """Looks for a flat direction before it trusts the optimiser's belief that little is left.

    Each side is whitened alone. So where two parties' columns nearly agree, their difference has
    almost no curvature, and a small gradient can stand for a large gain. So it is along a column
    with a few extreme values, once their rows are fitted.
    """

    def __init__(self, steady: Penalty, tolerance: float, flattest: float) -> None:
        self._steady, self._allowed = steady, max(HIDDEN_GAIN, 10 * tolerance)
        self._slope, self._stretch, self._probes = math.inf, 1, 0
        self._flattest, self._tolerance = flattest, max(tolerance, FINEST_HIDDEN)

    def _slope_at(self, point: Floats, gradient: Floats) -> float:
        return float(np.linalg.norm(gradient + 2 * self._steady.l2 * point))

    def is_sure(self, point: Floats, loss: float, gradient: Floats) -> bool:
        """That little is left even if the whole gradient lies along a column of extreme values."""
        gain = self._slope_at(point, gradient) ** 2 / (2 * self._flattest)
        return gain <= self._tolerance * abs(loss)

    def goes_on(self, optimiser: Optimiser, loss: float, gradient: Floats) -> bool:
        """Given the best point's loss and gradient. It may lengthen the next step."""
        slope = self._slope_at(optimiser.best, gradient)
        stalled = slope > self._slope / 2 and slope != self._slope  # Equal: the same best point.
        self._slope = slope
        if not optimiser.converged:
            self._stretch, self._probes = 1, 0
            return True
        self._stretch = self._stretch * STRETCH if stalled else 1
        self._probes += 1
        optimiser.point = optimiser.best + self._stretch * (optimiser.point - optimiser.best)
        if not self.is_sure(optimiser.best, loss, gradient):
            return self._probes <= 2 * MOST_PROBES
        # Within the reach, a quadratic falls by at most half the slope times that distance.
        return slope * REACH / 2 > self._allowed * loss and self._probes <= MOST_PROBES


@dataclass
class _Walk:
    """Takes an optimiser's steps, and keeps what was reported at its best point."""

    optimiser: Optimiser
    report: Report
    loss: float
    gradient: Floats
    blur: float
    """A change in the loss below this is lost in noise."""
    least: float
    """The optimiser is told no smaller loss, as its tolerance is a share of it."""

    async def step(self) -> None:
        optimiser = self.optimiser
        point = optimiser.point = allowed(optimiser.point)
        loss, gradient = await self.report(point)
        # Over a short step, two gradients give the loss's change better than two noisy losses do.
        change = float((point - optimiser.best) @ (self.gradient + gradient)) / 2
        if max(abs(change), abs(loss - self.loss)) < self.blur:
            loss = self.loss + change
        await to_thread(optimiser.tell, max(loss, self.least), gradient)
        if optimiser.best is point:
            self.loss, self.gradient = loss, gradient

    @property
    def at_the_bound(self) -> bool:
        return bool(np.linalg.norm(self.optimiser.best) > 0.99 * REACH)


def _steadying(ranges: Ranges, prepared: Prepared) -> Penalty:
    """The real penalty is among the rows. This one is as small as their rounding, and keeps t from
    following that where two parties have the same column. It is the same in every basis.
    """
    n, d = ranges.sizes.rows, ranges.sizes.columns
    return Penalty(np.zeros(d), np.full(d, prepared.curvature * n * STEADYING[ranges.drawn] / 2))


def _blur(ranges: Ranges, loss: float) -> float:
    if not ranges.linked:
        return math.inf  # For a quadratic, two gradients give the change exactly.
    noise = ROW_NOISE * loss
    if ranges.exponential:
        noise += COUNT_NOISE * ranges.sizes.rows
    return ABOVE_NOISE * noise / math.sqrt(ranges.sizes.sampled)


def _damping(ranges: Ranges, prepared: Prepared) -> float:
    return DAMPING * prepared.curvature * ranges.sizes.rows


async def _anchored(
    walk: _Walk, error: Floats, damping: float, steady: Penalty, most: int
) -> tuple[Floats, int]:
    """Minimises the coreset's objective plus error·u + damping·‖u‖²/2, for u the way from its fit.

    It gives that point, and how many rounds it took.
    """
    start, hessian, rounds = walk.optimiser.best, walk.optimiser.hessian, 0

    async def tilted(t: Floats) -> tuple[float, Floats]:
        (loss, gradient), way = await walk.report(t), t - start
        return loss + float(way @ (error + damping * way / 2)), gradient + error + damping * way

    hessian = hessian + damping * np.eye(len(start))
    optimiser = RefiningBfgs(start, hessian, steady, ANCHORED_TOLERANCE)
    optimiser.tell(max(walk.loss, walk.least), walk.gradient + error)
    further = replace(walk, optimiser=optimiser, report=tilted, gradient=walk.gradient + error)
    while rounds < min(most, MOST_ANCHORING) and not (optimiser.converged or further.at_the_bound):
        await further.step()
        rounds += 1
    return optimiser.best, rounds


async def optimise(
    settings: Settings, ranges: Ranges, prepared: Prepared, report: Report, anchor: Floats | None
) -> Fit:
    """`report` runs a round, and gives the loss and the gradient at t.

    With a coreset, the `anchor` is the gradient of all rows at t = 0.
    """
    n, d, steady = ranges.sizes.rows, ranges.sizes.columns, _steadying(ranges, prepared)
    loss, gradient = await report(np.zeros(d))
    optimiser: Optimiser
    if ranges.linked:
        hessian, tol = prepared.curvature * n * np.eye(d), max(settings.tol, FINEST_TOLERANCE)
        optimiser, least = ScaledBfgs(loss, gradient, hessian, steady, tol), 0.0
    else:  # No loss is opened. That of its own fit is near enough to stop by.
        squares = (prepared.weights * prepared.offsets) @ prepared.offsets
        loss = float(squares + np.sum((prepared.roots * prepared.start) ** 2)) / 2
        least = max(loss / 100, n * d * 4.0**-ranges.residual_bits / settings.tol)
        optimiser = QuadraticBfgs(n, d, steady, settings.tol, least_new=1e-3)
        optimiser.tell(max(loss, least), gradient)
    walk = _Walk(optimiser, report, loss, gradient, _blur(ranges, loss), least)
    rounds, probing = 1, Probing(steady, settings.tol, prepared.flattest)
    while going := probing.goes_on(optimiser, max(walk.loss, least), walk.gradient):
        if rounds == settings.max_rounds:
            break
        await walk.step()
        rounds += 1
        if walk.at_the_bound:
            break
    converged = not going and probing.is_sure(optimiser.best, walk.loss, walk.gradient)
    fit = Fit(optimiser.best, rounds, converged, optimiser)
    if anchor is not None and not walk.at_the_bound:
        # The first residuals explain this share of the last, and so of the coreset's error in them.
        error = np.clip(walk.loss / (loss or 1), 0, 1) * (anchor - gradient)
        left = settings.max_rounds - rounds
        t, more = await _anchored(walk, error, _damping(ranges, prepared), steady, left)
        return fit._replace(coefficients=t, rounds=rounds + more, anchoring=more)
    if ranges.drawn or not settings.refine:
        return fit
    # Every round was on all rows, so the best one is the check.
    check = RefiningBfgs(optimiser.best, optimiser.hessian, steady, settings.tol)
    check.tell(max(walk.loss, least), walk.gradient)
    return fit._replace(gap=check.gap)


async def refine(
    settings: Settings, ranges: Ranges, prepared: Prepared, fit: Fit, report: Report
) -> Fit:
    """Goes on from a coreset's fit. `report` runs a pass."""
    start, most = allowed(fit.coefficients), settings.passes(ranges.sizes.rows)
    loss, gradient = await report(start)
    hessian, tol = cast(Optimiser, fit.optimiser).hessian, max(settings.tol, FINEST_PASS)
    if ranges.linked and most > 1:  # It spares the first step an overshoot, and so a pass.
        hessian = hessian + _damping(ranges, prepared) * np.eye(len(start))
    optimiser, passes = RefiningBfgs(start, hessian, steady := _steadying(ranges, prepared), tol), 1
    least = 0.0 if ranges.linked else ranges.sizes.rows * 2.0**-ranges.residual_bits
    optimiser.tell(max(loss, least), gradient)
    walk = _Walk(optimiser, report, loss, gradient, _blur(ranges, loss), least)
    probing = Probing(steady, tol, prepared.flattest)
    while passes < most and not (optimiser.converged or walk.at_the_bound):
        await walk.step()
        passes += 1
        optimiser.converged &= probing.is_sure(optimiser.best, walk.loss, walk.gradient)
    return fit.refined(optimiser, passes, most)
