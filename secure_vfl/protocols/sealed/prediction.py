"""Joint prediction: the label party gets the sum of its partners' rounded parts, and no more."""

import numpy as np

from secure_vfl.agreed.settings import Settings
from secure_vfl.arrays import Floats
from secure_vfl.crypto.fixed_point import quantise
from secure_vfl.errors import CapacityError
from secure_vfl.protocols.sealed.roles import Party, Shares, receive_words, send_words
from secure_vfl.protocols.sealed.shares import signed
from secure_vfl.runtime.views import Declaration, Who

EXACT_UNIT, LARGEST = 2.0**-32, 2.0**59  # Fewer than 16 parts of this size fit a word.
DECLARATION = Declaration({Who.LABEL_PARTY: (Shares,)})


def unit(settings: Settings) -> float:
    return settings.score_step or EXACT_UNIT


async def party(me: Party, margins: Floats) -> Floats | None:
    """Adds its part of each margin. The label party gets the whole margins, and the others None."""
    # 17. Score
    if me.has_label:
        if len(margins):
            me.context.meter.enter("predict", f"scoring {len(margins):,} rows")
        parts = [await receive_words(me.towards(name), len(margins)) for name in me.order[:-1]]
        me.holds("parts", parts)
        me.holds("scores", whole := margins + unit(me.settings) * signed(np.add.reduce(parts)))
        return np.asarray(whole)
    if not (np.abs(scaled := margins / unit(me.settings)) < LARGEST).all():
        raise CapacityError(
            f"{me.name}: its part of a score is beyond its agreed bound",
            "look for a cell that is far outside its column's usual range",
        )
    words = quantise(scaled, 0).view(np.uint64)
    for name, pad in me.pads.items():  # Each pad cancels in the sum.
        words = words + pad.words(len(words)) if me.name < name else words - pad.words(len(words))
    await send_words(me.label_party, words)
    return None
