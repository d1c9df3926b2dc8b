"""The samplers: how a party turns its own columns into one score for each row."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from secure_vfl.arrays import Floats
from secure_vfl.coresets.scores import Blocks, leverage, lewis, whole
from secure_vfl.errors import SettingsError

UNIFORM, TWO_STAGE = "uniform", "two-stage"
PAPERS_SAMPLERS = {"logistic": "aug-lewis", "ridge": "ridge-leverage"}
BY_CLASS = "class-sqrt-leverage"


class Scored(NamedTuple):
    """What one party scores."""

    x: Blocks
    """Its standardised columns. The label party adds the intercept and, for ridge, the target."""
    strengths: Floats
    """λ for each column; zero for the intercept and the target."""
    classes: Floats | None = None
    """Only a benchmark gives every party these."""


def _leverage(own: Scored) -> Floats:
    return leverage(own.x, 0 * own.strengths)


def _sqrt_leverage_by_class(own: Scored) -> Floats:
    if own.classes is None:
        raise SettingsError(
            f"the sampler {BY_CLASS} needs the labels at every party, so it is benchmark-only",
            "use sqrt-leverage",
        )
    x, scores = np.vstack([*own.x(np.asarray)]), np.empty(len(own.classes))
    for value in np.unique(own.classes):
        rows = own.classes == value
        scores[rows] = np.sqrt(_leverage(own._replace(x=whole(x[rows]))))
    return scores


SCORERS: dict[str, Callable[[Scored], Floats]] = {
    "aug-lewis": lambda own: lewis(own.x, own.strengths),
    "ridge-leverage": lambda own: leverage(own.x, own.strengths),
    "lewis": lambda own: lewis(own.x, 0 * own.strengths),
    "leverage": _leverage,
    "sqrt-leverage": lambda own: np.sqrt(_leverage(own)),
    BY_CLASS: _sqrt_leverage_by_class,
}
SAMPLER_NAMES = (*SCORERS, UNIFORM, TWO_STAGE)
LARGEST_SCORE = 2.0


def score_rows(sampler: str, own: Scored) -> Floats:
    """Scores in [1/n, 2]. The floor, from the paper's Lemma 5.2, bounds the weights."""
    scores = SCORERS[sampler](own)
    np.minimum(scores, 1, out=scores)
    scores += 1 / len(scores)
    return scores
