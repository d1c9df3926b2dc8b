"""An L1 penalty as logistic rows, which survive the rotation.

The row k·e_j with the label ½ and the weight 2λ/k has the loss (2λ/k)·log(2·cosh(k·q_j/2)), which
tends to λ·|q_j|. It is kept as root·e_j, so that it has the bounds of an L2 penalty's row.
"""

import math
from typing import NamedTuple

import numpy as np

from secure_vfl.arrays import Floats
from secure_vfl.mpc import SIGMOID, Session, Shared
from secure_vfl.protocols.sealed.ranges import Ranges

SHARPNESS_BITS = 9  # k = 512. With twice that, a fit takes about a tenth more rounds.
LEAST_COEFFICIENT = 3 / 2**SHARPNESS_BITS  # A smaller one has a pull of under 0.9·λ, and is zero.
WEAKEST = 2.0**-20  # The rows of a weaker penalty round to nothing.


class Lasso(NamedTuple):
    strength: float
    """λ, on the objective's scale."""

    @classmethod
    def of(cls, ranges: Ranges, strength: float) -> "Lasso | None":
        return (
            cls(min(strength, ranges.strongest)) if ranges.sparse and strength >= WEAKEST else None
        )

    @property
    def _root_bits(self) -> int:
        return math.floor(math.log2(2 * self.strength) / 2)

    @property
    def root(self) -> float:
        """The power of two at or below √(2λ)."""
        return 2.0**self._root_bits

    def clear_residuals(self, margins: Floats) -> Floats:
        z = np.ldexp(margins, SHARPNESS_BITS - self._root_bits)
        return np.asarray(self.strength / self.root * np.tanh(z / 2))

    async def residuals(self, session: Session, margins: Shared, ranges: Ranges) -> list[Shared]:
        """⟨Each row's residual⟩, and ⟨their loss less Σ residual·margin⟩."""
        z = margins.doubled(SHARPNESS_BITS - self._root_bits)
        mean, entropy = await session.curve(z, SIGMOID)
        r = (2 * mean - 1).times(self.strength / self.root, 20)
        rest = entropy.sum().times(math.ldexp(2 * self.strength, -SHARPNESS_BITS), 10)
        return await session.together(
            session.truncate(r, ranges.residual_bits), session.truncate(rest, ranges.sum_bits)
        )
