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
