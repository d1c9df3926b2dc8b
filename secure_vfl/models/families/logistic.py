"""Logistic regression. For a label y of 0 or 1, the loss is log(2·cosh(v/2)) - (y - ½)·v."""

import numpy as np

from secure_vfl.arrays import Floats
from secure_vfl.models.families import Family
from secure_vfl.models.metrics import classification, softplus
from secure_vfl.models.objective import SquaredLoss


def sigmoid(margins: Floats) -> Floats:
    return np.asarray(np.exp(-softplus(-margins)))


def _loss(labels: Floats, margins: Floats) -> Floats:
    return softplus((1 - 2 * labels) * margins)


def _even_part(margins: Floats) -> tuple[Floats, Floats]:
    """The slope σ(v) - ½ is odd to the last bit, so that a flipped sign changes nothing."""
    size = np.abs(margins)
    return size / 2 + np.log1p(np.exp(-size)), np.sign(margins) * np.tanh(size / 2) / 2


LOGISTIC = Family(
    name="logistic",
    binary=True,
    loss=_loss,
    slope=lambda y, v: sigmoid(v) - y,
    curvature=lambda y, v: (p := sigmoid(v)) * (1 - p),
    quadratic=SquaredLoss(0.25, float(np.log(2)) - 0.5),  # ln 2 ∓ v/2 + v²/8, for a target of ±2.
    even_part=_even_part,
    predict=sigmoid,
    metrics=classification,
    penalties=("l1", "l2"),
    sampler="aug-lewis",
)
