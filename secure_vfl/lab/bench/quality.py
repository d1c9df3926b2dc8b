"""The one measure by which a report judges a data set's models."""

from collections.abc import Sequence
from typing import NamedTuple

from secure_vfl.lab.bench.results import Group

ALLOWANCES = {"auc": 0.005, "deviance": 0.01, "rmse": 0.01, "train_loss": 0.01}
"""The first of these that a family has is used. It may lose so much, and still count as good."""


class Quality(NamedTuple):
    name: str
    reference: float
    """That of pooled training or, where no run has recorded it, of the best setting."""

    @classmethod
    def of(cls, groups: Sequence[Group]) -> "Quality":
        name = next(x for x in ALLOWANCES if all(own[x] is not None for own in groups))
        pooled = [x for own in groups if (x := own[f"pooled_{name}"]) is not None]
        best = max if name == "auc" else min
        return cls(name, best(pooled or [own[name] for own in groups]))

    @property
    def allowance(self) -> float:
        return ALLOWANCES[self.name]

    def shortfall(self, value: float) -> float:
        """A difference in AUC, and otherwise a share."""
        return self.reference - value if self.name == "auc" else value / (self.reference or 1) - 1

    def value(self, shortfall: float) -> float:
        if self.name == "auc":
            return self.reference - shortfall
        return self.reference * (1 + shortfall)
