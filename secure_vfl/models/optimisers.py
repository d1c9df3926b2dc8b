"""Proximal quasi-Newton methods with no learning rate. Each evaluation is an encrypted round.

The caller evaluates the smooth loss at `point`, reports it with `tell`, and repeats until
`converged`. The same reports always give the same points.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from secure_vfl.arrays import Floats
from secure_vfl.models.objective import Penalty
from secure_vfl.models.quadratic import minimise_quadratic

COEFFICIENT_CAP = 2.0**16
"""The public bound on ‖q‖₁, from which slot widths follow."""
CAUTION = 10  # The model's predicted decrease can understate what is left by about this much.
MOST_OVERSHOT = 0.01  # A bound of first order. On our data sets the true gain is a tenth of it.
ABOVE_NOISE = 30  # Two losses say something of a step's curvature only this far above their noise.
DOUBT, OVERFITTED = 0.7, 3  # Both were chosen on the benchmarks' data sets.
STALLED = 2.0**-3  # The reach after three failed steps in a row.


class Limit(IntEnum):
    """The setting that cut a fit short."""

    NEITHER, ROUNDS, PASSES = range(3)


class Verdict(NamedTuple):
    """How a fit went."""

    rounds: int
    converged: bool
    passes: int = 0
    """Further rounds, over all rows."""
    gap: float | None = None
    """The estimated excess over the optimum on all rows, as a share of that optimum."""
    limit: Limit = Limit.NEITHER

    @classmethod
    def together(cls, fits: Sequence["Verdict"], most_rounds: int, most_passes: int) -> "Verdict":
        """For a model of several classes: their rounds in all, and the worst of their gaps."""
        rounds, converged, passes, gaps, _ = zip(*fits, strict=True)
        gap = max((own for own in gaps if own is not None), default=None)
        short, limit = [own for own in fits if not own.converged], Limit.NEITHER
        if any(own.passes >= most_passes > 1 for own in short):
            limit = Limit.PASSES
        elif any(own.rounds >= most_rounds and own.passes < 2 for own in short):
            limit = Limit.ROUNDS
        return cls(sum(rounds), all(converged), sum(passes), gap, limit)


def _negligible(loss: float) -> float:
    """Separable classes drive an objective to zero, and noise may take it below."""
    return 1e-5 * abs(loss) + 1e-12


def _bfgs_update(hessian: Floats, step: Floats, change: Floats) -> Floats:
    pushed = hessian @ step
    removed = np.outer(pushed, pushed / (step @ pushed))
    return hessian - removed + np.outer(change, change / (step @ change))


class Optimiser(ABC):
    """`point` is the next model to evaluate, and `best` is the one that training returns."""

    point: Floats

    def __init__(self, hessian: Floats, penalty: Penalty, tolerance: float) -> None:
        self._hessian, self._penalty, self._tolerance = hessian, penalty, tolerance
        self.best = np.zeros(len(hessian))
        self.converged = self._inherited = False

    @property
    def hessian(self) -> Floats:
        """What it has made of the curvature so far."""
        return self._hessian

    def go_on_from(self, earlier: "Optimiser") -> None:
        """Tries its best point first, and starts with the curvature that it learned."""
        self.point, self._hessian, self._inherited = earlier.best, earlier._hessian, True

    @abstractmethod
    def tell(self, loss: float, gradient: Floats) -> None: ...

    def _plan(self, gradient: Floats, reach: float = 1) -> float:
        """Sets the next point, and gives the decrease that a full step promises."""
        goal = minimise_quadratic(self._hessian, gradient, self.best, self._penalty)
        step = goal - self.best
        room = COEFFICIENT_CAP - np.abs(self.best).sum()
        self.point = self.best + step * min(reach, room / (np.abs(step).sum() + 1))
        smooth = gradient @ step + step @ self._hessian @ step / 2
        return float(self._penalty(self.best) - self._penalty(goal) - smooth)


class ScaledBfgs(Optimiser):
    """Starts from the loss, gradient and Hessian at zero, which one Gram matrix gives."""

    def __init__(
        self,
        loss: float,
        gradient: Floats,
        hessian: Floats,
        penalty: Penalty,
        tolerance: float,
        noise: float = 0,
    ) -> None:
        """`noise` is how far a reported loss may be off, as a share of the objective."""
        super().__init__(hessian, penalty, tolerance)
        self._noise, self.first = noise, (loss, hessian)
        self.bulk: Floats | None = None
        """If its coordinates are columns: the share of each one's spread that is not due to a few
        extreme values. It then checks them one by one for what the curvature may hide."""
        self._loss, self._gradient, self._reach = loss, gradient, 1.0
        self._negligible, self._settled_at = _negligible(loss), math.inf
        self._left = self._plan(gradient)

    @property
    def objective(self) -> float:
        """At the best point."""
        return max(self._loss + self._penalty(self.best), self._negligible)

    @property
    def gap(self) -> float:
        """½·gᵀH⁻¹g there, as a share of what it would leave of the objective."""
        return float(max(self._left, 0) / max(self.objective - self._left, self.objective / 100))

    def tell(self, loss: float, gradient: Floats) -> None:
        step, change, objective = self.point - self.best, gradient - self._gradient, self.objective
        decrease = objective - loss - self._penalty(self.point)
        curvature, modelled = float(step @ change), float(step @ self._hessian @ step)
        # The long step from zero to an inherited point would only blur the curvature there.
        if min(curvature, modelled) > 1e-12 * objective and not self._inherited:
            if decrease >= 0 and curvature > ABOVE_NOISE * self._noise * objective:
                # A cubic through both losses gives the curvature at the step's end, not its mean.
                cubic = 6 * (self._loss - loss) + 3 * float((self._gradient + gradient) @ step)
                change = change * min(max(1 + cubic / curvature, 0.3), 2)
            # Curvature falls in all directions as margins grow, so shrink the unexplored ones too.
            shrink = min(1, float(step @ change) / modelled) ** 0.5
            self._hessian = _bfgs_update(self._hessian * shrink, step, change)
        if decrease >= 0:
            self.best, self._loss, self._gradient, self._reach = self.point, loss, gradient, 1.0
        else:
            self._reach /= 2
        self._left, self._inherited = self._plan(self._gradient, self._reach), False
        left, overshot = abs(decrease) + CAUTION * self._left, 0.0
        if self.bulk is not None:
            left, overshot = left + self._hidden(self.bulk), self._overshot()
        allowed, within = max(MOST_OVERSHOT, CAUTION * self._tolerance), self._tolerance * objective
        self.converged = left < within and overshot < allowed * objective
        if left < within:
            self._settled_at = objective
        # A noisy gradient always shows some overshoot. Failed steps then show that there is none.
        if self._noise and self._reach <= STALLED and self._settled_at - self.objective < within:
            self.converged = True

    def _overshot(self) -> float:
        """The most that shrinking any coefficients towards zero could gain, by convexity.

        Once a rare column's rows are fitted the loss is flat along it, and the updates may not have
        found that out. The penalty then pulls back a long way with a small slope.
        """
        q, penalty = self.best, self._penalty
        slope = self._gradient + 2 * penalty.l2 * q + penalty.l1 * np.sign(q)
        return float(np.maximum(slope * q, 0).sum())

    def _hidden(self, bulk: Floats) -> float:
        """What is left along columns with extreme values, if those rows no longer bend the loss."""
        if not (own := bulk < 1).any():
            return 0
        flattest = self._hessian[-1, -1] * bulk[own] ** 2  # The last column is all ones.
        penalty = Penalty(self._penalty.l1[own], self._penalty.l2[own])
        start, slope = self.best[own], self._gradient[own]
        curved, pull = flattest + 2 * penalty.l2, flattest * start - slope
        goal = np.sign(pull) * np.maximum(np.abs(pull) - penalty.l1, 0) / curved
        step = goal - start
        return penalty(start) - penalty(goal) - float(step @ (slope + flattest * step / 2))


class RefiningBfgs(ScaledBfgs):
    """Goes on over all rows from a coreset's model, with the curvature that was learned there.

    It keeps only a point that a pass has shown to be better.
    """

    def __init__(
        self, start: Floats, hessian: Floats, penalty: Penalty, tolerance: float, noise: float = 0
    ) -> None:
        super().__init__(0, 0 * start, hessian, penalty, tolerance, noise)
        self.point = self.best = start
        self._checked = False

    def tell(self, loss: float, gradient: Floats) -> None:
        if not self._checked:
            self._loss, self._gradient, self._checked = loss, gradient, True
            self._negligible, self._left = _negligible(loss), self._plan(gradient)
            return
        # All rows bend more than a sample that was fitted, in the unexplored directions too.
        step = self.point - self.best
        if (modelled := float(step @ self._hessian @ step)) > 0:
            found = float(step @ (gradient - self._gradient))
            self._hessian = self._hessian * math.sqrt(max(1, found / modelled))
        super().tell(loss, gradient)


class DoubtingBfgs(RefiningBfgs):
    """For a coreset that its model may overfit, which shows when all rows exceed its objective.

    Such a coreset is too flat, so some of the Hessian at zero is added. If it is far too flat, its
    model is a worse start than zero. That model is then only kept until a fresh fit beats it.
    """

    def __init__(self, start: Floats, hessian: Floats, promised: float, fresh: ScaledBfgs) -> None:
        """`promised` is the coreset's own objective. `fresh` is a fit on all rows, yet to begin."""
        super().__init__(start, hessian, fresh._penalty, fresh._tolerance, fresh._noise)
        self.bulk, self._promised, self._fresh, self._afresh = fresh.bulk, promised, fresh, False

    def tell(self, loss: float, gradient: Floats) -> None:
        if self._afresh:
            self._follow(loss, gradient)
            return
        first = not self._checked
        super().tell(loss, gradient)
        if not first:
            return
        between = math.sqrt(self._promised * self.objective)  # The optimum is near this.
        self._afresh = self.objective > OVERFITTED * self._promised
        if self._afresh:
            self.point, self._left = self._fresh.point, self.objective - between
        else:
            (at_zero, steepest), doubt = self._fresh.first, 1 - self._promised / self.objective
            self._hessian = self._hessian + DOUBT * max(0, doubt) * between / at_zero * steepest
            self._left = self._plan(gradient)

    def _follow(self, loss: float, gradient: Floats) -> None:
        (fresh := self._fresh).tell(loss, gradient)
        if loss + self._penalty(self.point) < self.objective:
            self.best, self._loss = self.point, loss
        if fresh.converged or self.best is fresh.best:
            self._left = self.objective - fresh.objective + fresh._left
        self.point, self.converged = fresh.point, fresh.converged


class QuadraticBfgs(Optimiser):
    """For a quadratic loss, from gradients alone. In exact arithmetic d + 1 of them fix it.

    Each step is made conjugate to the earlier ones, so an update forgets nothing. One that lies
    almost within them would magnify the gradients' rounding, so it starts a new run of such steps
    if less than `least_new` of its squared length is new.
    """

    def __init__(
        self, curvature: float, size: int, penalty: Penalty, tolerance: float, least_new: float = 0
    ) -> None:
        super().__init__(curvature * np.eye(size), penalty, tolerance)
        self.point, self._scale, self._least_new = self.best, curvature, least_new
        self._gradient: Floats | None = None
        self._pairs: list[tuple[Floats, Floats]] = []

    def _conjugated(self, step: Floats, change: Floats) -> tuple[Floats, Floats]:
        for earlier, its_change in self._pairs:
            overlap = its_change @ step / (its_change @ earlier)
            step, change = step - overlap * earlier, change - overlap * its_change
        return step, change

    def _learn(self, step: Floats, change: Floats) -> None:
        new, its_change = self._conjugated(step, change)
        if new @ its_change <= 0 or new @ new < self._least_new * step @ step:
            self._pairs.clear()
            new, its_change = step, change
        if new @ its_change > 1e-13 * self._scale * step @ step:  # Less is rounding.
            self._pairs.append((new, its_change))
            self._hessian = _bfgs_update(self._hessian, new, its_change)

    def tell(self, loss: float, gradient: Floats) -> None:
        if self._gradient is None:
            self.best, self._gradient, decrease = self.point, gradient, 0.0
        else:
            step = self.point - self.best
            decrease = self._penalty(self.best) - self._penalty(self.point)
            decrease -= float((self._gradient + gradient) @ step / 2)
            self._learn(step, gradient - self._gradient)
            if decrease >= 0:
                self.best, self._gradient = self.point, gradient
        left = CAUTION * self._plan(self._gradient)
        self.converged = abs(decrease) + left < self._tolerance * loss
