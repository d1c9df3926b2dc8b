"""The objectives: a weighted sum of losses plus a penalty that spares the intercept."""

from dataclasses import dataclass

import numpy as np

from secure_vfl.arrays import Floats


@dataclass(frozen=True)
class Penalty:
    """Σ l1_j·|q_j| + l2_j·q_j²."""

    l1: Floats
    l2: Floats

    @classmethod
    def of(cls, kind: str, strength: float, size: int, intercept: int) -> "Penalty":
        each = np.where(np.arange(size) == intercept, 0.0, strength)
        return cls(each, 0 * each) if kind == "l1" else cls(0 * each, each)

    def __call__(self, q: Floats) -> float:
        return float(self.l1 @ np.abs(q) + self.l2 @ q**2)


@dataclass(frozen=True)
class SquaredLoss:
    """(curvature / 2)·(margin - target)² + constant, for a target made from the label."""

    curvature: float
    constant: float

    def at_zero(self, total_weight: float, target_squares: float) -> float:
        return self.curvature / 2 * target_squares + self.constant * total_weight


RIDGE = SquaredLoss(2.0, 0.0)
# With a target of ±2 this is ln 2 ∓ v/2 + v²/8, the logistic loss to second order at v = 0.
TAYLOR = SquaredLoss(0.25, float(np.log(2)) - 0.5)
LOGISTIC_TARGET = 2.0


def centred_sigmoid(margins: Floats) -> Floats:
    """σ(v) - ½, odd to the last bit so that a flipped sign changes nothing."""
    odd: Floats = np.sign(margins) * np.tanh(np.abs(margins) / 2) / 2
    return odd


def even_loss(margins: Floats) -> Floats:
    """log(2·cosh(v/2)). The logistic loss is this minus (y - ½)·v."""
    even: Floats = np.abs(margins) / 2 + np.log1p(np.exp(-np.abs(margins)))
    return even


def sigmoid(margins: Floats) -> Floats:
    probabilities: Floats = np.exp(-np.logaddexp(0, -margins))
    return probabilities
