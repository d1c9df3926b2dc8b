"""Makes a sampling score of a function that somebody else wrote."""

import inspect
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from secure_vfl.arrays import Floats
from secure_vfl.coresets.scores import OwnColumns, Score
from secure_vfl.errors import require


def as_score(name: str, function: Callable[..., ArrayLike]) -> Score:
    """The function takes a party's matrix and, if it names them, the columns' `strengths`.

    Its scores are scaled to sum to the number of columns, as leverage does, so that the cap of 1
    and the floor of 1/n mean the same for every sampler.
    """
    penalised = "strengths" in inspect.signature(function).parameters

    def score(own: OwnColumns) -> Floats:
        x = np.vstack([*own.x(np.asarray)])
        if not x.size:
            return np.zeros(len(x))
        given = np.asarray(function(x, **{"strengths": own.strengths} if penalised else {}))
        require(
            given.shape == (len(x),)
            and given.dtype.kind in "biuf"
            and bool((np.isfinite(given) & (given >= 0)).all()),
            f"the sampler {name} did not give each row one finite score of 0 or more",
            "correct its function",
        )
        scores = given.astype(float) / (given.max() or 1)
        return np.asarray(scores * x.shape[1] / (scores.sum() or 1))

    return score
