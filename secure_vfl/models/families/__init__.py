"""A family is all that differs between kinds of model. A module here that defines one is found."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from secure_vfl.arrays import Floats
from secure_vfl.errors import require
from secure_vfl.models.metrics import Metrics
from secure_vfl.models.objective import SquaredLoss
from secure_vfl.registry import Registry, records

CLASS_TARGET = 2.0
"""Of two classes, the positive one has this target and the other minus this."""
RowWise: TypeAlias = Callable[[Floats, Floats], Floats]
"""Of labels and margins. Labels are 0 or 1 for two classes, and otherwise standardised."""


@dataclass(frozen=True, kw_only=True)
class Family:
    name: str = ""
    binary: bool = False
    """Whether the label is one of two classes, and not a number."""
    loss: RowWise
    slope: RowWise
    curvature: RowWise
    """With `slope`, the loss's two derivatives in the margin."""
    quadratic: SquaredLoss | None = None
    """The loss itself or its expansion at zero, for protocols that fit only squares."""
    even_part: Callable[[Floats], tuple[Floats, Floats]] | None = None
    """ℓ(v) ≤ 1 + |v| and |ℓ′(v)| ≤ 1, if the loss is an even ℓ plus `quadratic`'s linear term."""
    read: Callable[[Floats], Floats] = np.asarray
    """From a numeric label to the scale of the scores. NaN marks a label that is out of range."""
    predict: Callable[[Floats], Floats] = np.asarray
    """From a score to the label's units, or to the positive class's probability: ½ at zero."""
    metrics: Callable[[Floats, Floats], Metrics]
    """Of labels and scores."""
    penalties: tuple[str, ...] = ("l2", "l1")
    """The first is the default."""
    sampler: str = "ridge-leverage"
    protocol: str = "gram"

    def __post_init__(self) -> None:
        """Parts that disagree would give a wrong model in silence, so they are tried at once."""
        v, squared = np.append(0, np.outer([-1, 1], np.geomspace(0.01, 1e6, 25))), self.quadratic
        for label, target in [(0, -CLASS_TARGET), (1, CLASS_TARGET)][not self.binary :]:
            y, target = np.full_like(v, label), target if self.binary else label
            linear = -squared.curvature * target if squared else np.nan
            at_zero = self.slope(y, v)[0], self.curvature(y, v)[0]
            holds = not squared or np.allclose(at_zero, (linear, squared.curvature))
            require(holds, "`quadratic` is not the loss's expansion at zero", "correct one")
            if self.even_part:
                (even, odd), (mirrored, _) = self.even_part(v), self.even_part(-v)
                holds = np.allclose(even, mirrored) and np.allclose(odd + linear, self.slope(y, v))
                require(
                    holds, "`even_part` and `quadratic` do not add up to the loss", "correct one"
                )
                holds = bool((np.abs(even) <= 1 + np.abs(v)).all() and (np.abs(odd) <= 1).all())
                require(holds, "`even_part` is beyond its bounds", "scale the loss down")


FAMILIES: Registry[Family] = records("model", "secure_vfl.families", __name__, Family)
