"""`--protocol sealed` and `--sampler guided`: their defaults, and what they take."""

import numpy as np

from secure_vfl.models.families import Family
from secure_vfl.models.families.logistic import LOGISTIC
from secure_vfl.models.families.poisson import POISSON
from secure_vfl.programs import SEALED
from secure_vfl.protocols.methods import Method, Sampling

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


GUIDED = Sampling(name="guided", shows_labels=True)
METHOD = Method(
    name=SEALED,
    program=SEALED,
    supports=_supports,
    fits="the logistic, Poisson and squared losses",
    draws_by=lambda sampling: sampling.shows_labels or sampling.oblivious or sampling.score,
    true_loss=True,
    rounds=lambda features: 15,
    tolerance=1e-3,
    tolerance_for_squares=1e-10,
    takes_l1=lambda family: family.binary,
    penalty="l2",
    refines=True,
    sampler=GUIDED.name,
    fewest_draws=FEWEST_DRAWS,
    options=(
        "refine",
        "first_partner",
        "release_coefficients",
        "open_test_scores",
        "standard_errors",
    ),
)
