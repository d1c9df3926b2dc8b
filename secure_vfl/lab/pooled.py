"""The objective on all columns in one place, as only a benchmark can have them."""

from dataclasses import dataclass

import numpy as np

from secure_vfl.arrays import Floats, blocks
from secure_vfl.models.families import Family
from secure_vfl.models.newton import Examples, newton
from secure_vfl.models.objective import Penalty

ADAM_RATES = np.geomspace(1e-3, 3, 8)


@dataclass(frozen=True)
class Pooled:
    x: Floats
    """Standardised columns, then ones."""
    y: Floats
    """0 or 1 for two classes, and otherwise the standardised label."""
    family: Family
    weights: Floats | None = None
    offsets: Floats | None = None

    def _weights(self, rows: np.ndarray | slice) -> Floats | float:
        return 1.0 if self.weights is None else self.weights[rows, None]

    def _margins(self, models: Floats, rows: np.ndarray | slice) -> Floats:
        return self.x[rows] @ models + (0 if self.offsets is None else self.offsets[rows, None])

    def losses(self, models: Floats, rows: np.ndarray | slice = slice(None)) -> Floats:
        """For each row, and each model in a column."""
        return self._weights(rows) * self.family.loss(
            self.y[rows, None], self._margins(models, rows)
        )

    def objectives(self, models: Floats, penalty: Penalty) -> Floats:
        total = sum(self.losses(models, rows).sum(axis=0) for rows in blocks(len(self.y), 1 << 14))
        return np.asarray(total + np.array([penalty(q) for q in models.T]))

    def objective(self, q: Floats, penalty: Penalty) -> float:
        return float(self.objectives(q[:, None], penalty)[0])

    def optimum(self, penalty: Penalty) -> Floats:
        weights = 1.0 if self.weights is None else self.weights
        examples = Examples(self.x, self.y, weights, 0.0 if self.offsets is None else self.offsets)
        return newton(lambda: [examples], self.family, penalty)

    def by_mini_batches(
        self, penalty: Penalty, batch: int, steps: int, surrogate: bool, rng: np.random.Generator
    ) -> Floats:
        """Proximal Adam with a falling rate. It gives a model for each of `ADAM_RATES`."""
        rows, width = self.x.shape
        q, mean, square = np.zeros((3, width, len(ADAM_RATES)))
        l1, l2 = penalty.l1[:, None] / rows, penalty.l2[:, None] / rows
        order = rng.permutation(rows)
        for step in range(1, steps + 1):
            picked = order[(step * batch + np.arange(batch)) % rows]
            x, y = self.x[picked], self.y[picked, None]
            family, at = self.family, np.zeros((batch, 1))  # The surrogate expands at zero.
            slopes = family.slope(y, at if surrogate else x @ q)
            slopes = slopes + family.curvature(y, at) * (x @ q) if surrogate else slopes
            gradient = x.T @ (self._weights(picked) * slopes) / batch + 2 * l2 * q
            mean, square = 0.9 * mean + 0.1 * gradient, 0.99 * square + 0.01 * gradient**2
            rate = (
                ADAM_RATES * (1 - (step - 1) / steps) / (np.sqrt(square / (1 - 0.99**step)) + 1e-8)
            )
            q = q - rate * mean / (1 - 0.9**step)
            q = np.sign(q) * np.maximum(np.abs(q) - rate * l1, 0)
        return np.asarray(q)
