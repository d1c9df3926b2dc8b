"""A family is all that differs between kinds of model. A module here that defines one is found."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from secure_vfl.arrays import Floats
from secure_vfl.errors import require
from secure_vfl.models.metrics import Metrics, macro_average, several_classes
from secure_vfl.models.objective import SquaredLoss
from secure_vfl.registry import Registry, records

CLASS_TARGET = 2.0
"""Of two classes, the positive one has this target and the other minus this."""
RowWise: TypeAlias = Callable[[Floats, Floats], Floats]
"""Of labels and margins. Labels are 0 or 1 for two classes. Numbers but counts are standardised."""


@dataclass(frozen=True, kw_only=True)
class Family:
    name: str = ""
    binary: bool = False
    """Whether the label is one of two classes, and not a number."""
    counts: bool = False
    """Whether a margin is the logarithm of the label's mean, to which an exposure's is added."""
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
    metrics: Callable[..., Metrics]
    """Of labels and scores and, if it names them, the rows' `weights` and a `threshold`."""
    penalties: tuple[str, ...] = ("l2", "l1")
    """The first that the protocol takes is the default."""
    sampler: str = "ridge-leverage"
    """The one that `--sampler paper` names."""
    protocol: str | None = None
    """The default, in place of `sealed`."""

    def predictions(self, scores: Floats) -> Floats:
        """With a column of scores for each class, their probabilities are scaled to sum to one."""
        if scores.ndim == 1:
            return self.predict(scores)
        each = np.maximum(self.predict(scores.ravel()).reshape(scores.shape), 1e-300)
        return np.asarray(each / each.sum(axis=1, keepdims=True))

    def measure(
        self,
        labels: Floats,
        scores: Floats,
        weights: Floats | None = None,
        threshold: float | None = None,
    ) -> Metrics:
        """`metrics` as plain numbers, which any file can hold."""
        if scores.ndim == 2:
            each = [self.measure(1.0 * (labels == k), x, weights) for k, x in enumerate(scores.T)]
            return macro_average(each) | several_classes(labels, self.predictions(scores), weights)
        given = {"weights": weights, "threshold": threshold}
        taken = inspect.signature(self.metrics).parameters
        options = {name: x for name, x in given.items() if x is not None and name in taken}
        with np.errstate(over="ignore", invalid="ignore"):
            found = self.metrics(labels, scores, **options).items()
        return {name: None if x is None or not np.isfinite(x) else float(x) for name, x in found}

    def __post_init__(self) -> None:
        """Parts that disagree would give a wrong model in silence, so they are tried at once."""
        _agree({*self.penalties} <= {"l1", "l2"}, "`penalties` is no tuple of 'l1' and 'l2'")
        if self.binary:
            p = self.predict(np.array([-20.0, -1, 0, 1, 20]))
            rising = np.isclose(p[2], 0.5) and (np.diff(p, prepend=0, append=1) >= 0).all()
            _agree(rising, "`predict` does not rise from 0 to 1, through ½ at a score of 0")
        for label, target in [(0, -CLASS_TARGET), (1, CLASS_TARGET)] if self.binary else [(1, 1)]:
            self._check_at(label, target)

    def _check_at(self, label: float, target: float) -> None:
        def at(function: RowWise, v: Floats) -> Floats:
            values = function(np.full_like(v, label), v)
            _agree(
                np.shape(values) == v.shape, "the loss or a derivative gives no value for each row"
            )
            return values

        v, h, zero = np.array([-7.3, -1.7, -0.2, 0.3, 1.9, 6.1]), 1e-5, np.zeros(1)
        for name, whole, part in [
            ("slope", self.loss, self.slope),
            ("curvature", self.slope, self.curvature),
        ]:
            derivative = (at(whole, v + h) - at(whole, v - h)) / (2 * h)
            _agree(
                np.allclose(at(part, v), derivative, 1e-4, 1e-6), f"`{name}` is not the derivative"
            )
        if squared := self.quadratic:
            linear = -squared.curvature * target
            expansion = np.append(at(self.slope, zero), at(self.curvature, zero))
            _agree(
                np.allclose(expansion, [linear, squared.curvature]),
                "`quadratic` is not the loss's expansion at zero",
            )
        if squared and self.even_part:
            v = np.outer([-1, 1], np.geomspace(0.01, 1e6, 25)).ravel()
            (even, odd), (mirrored, _) = self.even_part(v), self.even_part(-v)
            adds_up = np.allclose(even, mirrored) and np.allclose(odd + linear, at(self.slope, v))
            _agree(adds_up, "`even_part` and `quadratic` do not add up to the loss")
            bounded = (np.abs(even) <= 1 + np.abs(v)).all() and (np.abs(odd) <= 1).all()
            _agree(bounded, "`even_part` is beyond its bounds")


def _agree(holds: object, cause: str) -> None:
    require(bool(holds), f"in this family, {cause}", "see docs/extending.md")


FAMILIES: Registry[Family] = records("model", "secure_vfl.families", __name__, Family)
