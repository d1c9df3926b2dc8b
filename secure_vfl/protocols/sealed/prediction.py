"""Joint prediction: the label party gets the sum of its partners' rounded parts, and no more."""

import numpy as np

from secure_vfl.agreed.settings import Settings
from secure_vfl.arrays import Floats
from secure_vfl.errors import CapacityError
from secure_vfl.mpc import Input, Session
from secure_vfl.mpc.messages import Shares
from secure_vfl.protocols.scores import SCORES
from secure_vfl.runtime.views import Declaration, Who

EXACT_UNIT, LARGEST = 2.0**-32, 2.0**59  # Fewer than 16 parts of this size fit a word.
DECLARATION = Declaration({Who.LABEL_PARTY: (Shares,)})


def unit(settings: Settings) -> float:
    return settings.score_step or EXACT_UNIT


async def summed(session: Session, count: int, units: Floats | None) -> Floats | None:
    # 17. Score
    return await session.open_sum(Input(session.name, (count,), LARGEST), units, SCORES.name)


async def scored(session: Session, settings: Settings, margins: Floats) -> Floats | None:
    """Adds its part of each margin. The label party gets the whole margins, and the others None."""
    is_partner, units = session.name != session.hub, margins / unit(settings)
    if not len(margins):
        return None if is_partner else margins
    session.post.meter.enter("predict", f"scoring {len(margins):,} rows")
    if is_partner and not (np.abs(units) < LARGEST).all():
        raise CapacityError(
            f"{session.name}: its part of a score is beyond its agreed bound",
            "look for a cell that is far outside its column's usual range",
        )
    if (theirs := await summed(session, len(margins), units)) is None:
        return None
    session.post.watch("scores", whole := margins + unit(settings) * theirs)
    return whole
