"""Checks and scales a coreset that the caller brings."""

import math
from typing import Any

import numpy as np

from secure_vfl.coresets.draw import Coreset
from secure_vfl.errors import require
from secure_vfl.jobs.defaults import completed

_PAIR = "give row positions and as many weights, as `build_coreset` returns them"


def checked_coreset(given: Any, count: int) -> Coreset:
    """Among `count` rows. A repeated row's weights add up, and a weight of 0 drops its row."""
    require(len(given) == 2, "⟨coreset⟩ is no pair of rows and weights", _PAIR)
    rows, weights = map(np.asarray, given)
    typed = rows.dtype.kind in "iu" and weights.dtype.kind in "iuf"
    paired = rows.ndim == 1 and rows.shape == weights.shape
    require(typed and paired, "⟨coreset⟩ is no pair of rows and weights", _PAIR)
    known, fit = (rows >= 0) & (rows < count), np.isfinite(weights) & (weights >= 0)
    require(bool(known.all()), "⟨coreset⟩ names a row that X lacks", _PAIR)
    require(bool(fit.all()), "a weight in ⟨coreset⟩ is negative or not finite", _PAIR)
    kept = np.flatnonzero(summed := np.bincount(rows.astype(np.int64), weights, count))
    require(len(kept) >= 2, "⟨coreset⟩ has fewer than two rows", _PAIR)
    return Coreset(kept, summed[kept].astype(float))


def scaled(options: dict[str, Any], count: int) -> tuple[Coreset, dict[str, Any]]:
    """The fixed point expects weights that sum to about n. Scaling λ with them changes no model."""
    require("sampler" not in options, "⟨coreset⟩ gives the rows already", "leave out ⟨sampler⟩")
    cause = "a given ⟨coreset⟩ would break differential privacy"
    require("epsilon" not in options, cause, "give a size, with ⟨sampler=uniform⟩")
    rows, weights = options["coreset"]
    factor = 2.0 ** math.trunc(math.log2(count / weights.sum()))
    settings = completed(options | {"coreset": "none"})
    plain = not (settings.lambdas or settings.class_weight)
    require(plain, "a given ⟨coreset⟩ is for one fit, with its own weights", "give a size instead")
    strength = factor * settings.strength
    return Coreset(rows, factor * weights), options | {"coreset": len(rows), "lambda": strength}
