"""`--protocol sealed` and `--sampler guided`: their defaults, and what they refuse."""

from typing import Any

import numpy as np

from secure_vfl.errors import require, require_range
from secure_vfl.models.families import Family
from secure_vfl.models.families.logistic import LOGISTIC
from secure_vfl.models.families.poisson import POISSON
from secure_vfl.programs import SEALED
from secure_vfl.protocols.methods import Method, Sampling
from secure_vfl.protocols.scores import COARSE_STEP
from secure_vfl.settings import Settings

FEWEST_DRAWS = 30  # Then each of ten parties has a pick.
_MARGINS = np.outer([-1, 1], np.geomspace(0.01, 1e3, 20)).ravel()


def _supports(family: Family) -> bool:
    """The curves give the logistic and Poisson losses, and the identity a squared one."""
    for y in (np.zeros_like(_MARGINS), np.ones_like(_MARGINS)):
        kappa = family.quadratic.curvature if family.quadratic else np.nan
        wanted = LOGISTIC.slope(y, _MARGINS) if family.binary else kappa * (_MARGINS - y)
        with np.errstate(all="ignore"):
            wanted = POISSON.slope(y, _MARGINS) if family.counts else wanted
            if not np.allclose(family.slope(y, _MARGINS), wanted):
                return False
    return True


def _defaults(settings: Settings) -> dict[str, Any]:
    defaults = {"sampler": GUIDED.name, "penalty": "l2", "score_step": COARSE_STEP}
    linked = settings.family.binary or settings.family.counts
    return defaults if settings.tol or linked else defaults | {"tol": 1e-10}


def _check(settings: Settings) -> None:
    require(
        settings.penalty == "l2",
        "an l1 penalty does not survive the rotation that hides sealed's gradients",
        "use ⟨penalty=l2⟩, or ⟨protocol=shuffled⟩",
    )
    require(
        settings.sum_scheme == settings.scheme,
        "sealed makes no secure sums, so it has no use for a second scheme",
        "leave out ⟨sum_scheme⟩",
    )
    enough = isinstance(settings.coreset, str) or settings.coreset >= FEWEST_DRAWS
    require_range("coreset", enough, f"of {FEWEST_DRAWS} or more, or none")


GUIDED = Sampling(name="guided", shows_labels=True)
METHOD = Method(
    name=SEALED,
    program=SEALED,
    supports=_supports,
    fits="the logistic, Poisson and squared losses",
    draws_by=lambda own: own.shows_labels or own.oblivious or own.score,
    true_loss=True,
    rounds=lambda features: 15,
    tolerance=1e-3,
    defaults=_defaults,
    check=_check,
    options=("refine",),
)
