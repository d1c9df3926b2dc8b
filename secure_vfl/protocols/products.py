"""The second half of a round: each party multiplies an encrypted vector by its own columns."""

import numpy as np

from secure_vfl.crypto.scheme import Integers, Layout
from secure_vfl.net.messages import Encrypted
from secure_vfl.protocols.roles import KeyHolder, Server
from secure_vfl.protocols.secure_sum import open_masked, reveal
from secure_vfl.protocols.views import Declaration, Who


class WeightedResiduals(Encrypted, frozen=True):
    pass


class GradientPart(Encrypted, frozen=True):
    pass


DECLARATION = Declaration({Who.PARTY: (WeightedResiduals,), Who.SERVER: (GradientPart,)})


async def collect(me: Server, layouts: list[Layout]) -> Integers:
    """Opens each party's product, and stacks them."""
    parts = [
        await reveal(me, me.cipher, await me.cipher.receive(channel, GradientPart, layout))
        for channel, layout in zip(me.parties, layouts, strict=True)
    ]
    return np.concatenate(parts)


async def open_all(me: KeyHolder, layouts: list[Layout]) -> None:
    for layout in layouts:
        await open_masked(me, layout)
