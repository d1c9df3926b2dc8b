"""The model in shares: how it is kept, and how a block of it is opened.

Each party's block of s = Rᵀt is held by that party and A, and A's own by A and B.
"""

from collections.abc import Sequence
from dataclasses import replace

from secure_vfl.arrays import Floats
from secure_vfl.mpc import Session, Shared
from secure_vfl.mpc.pair import nothing
from secure_vfl.protocols.sealed.leaks import OWN_ERRORS
from secure_vfl.protocols.sealed.objective import Objective
from secure_vfl.protocols.sealed.passes import helper
from secure_vfl.protocols.sealed.ranges import REACH, SLACK
from secure_vfl.stores.linear import SHARE_BITS, Linear
from secure_vfl.stores.uncertainty import SPREAD_BITS


async def kept(objective: Objective, t: Floats | None) -> dict[str, bytes]:
    """By owner, this party's shares of Rᵀt. Only A has `t`."""
    session, sizes = objective.session, objective.ranges.sizes
    # 16. Keep
    s = await session.truncate(await objective.turned_back(t), SHARE_BITS)
    moving = (
        session.move(s[sizes.own(place)], helper(session, owner))
        for place, owner in enumerate(session.parties)
    )
    blocks = zip(session.parties, await session.together(*moving), strict=True)
    return {owner: x.words.astype("<u8").tobytes() for owner, x in blocks if x.pair.is_mine}


def block_of(session: Session, owner: str, width: int, fit: Linear | None) -> Shared:
    pair = session.between(session.hub, helper(session, owner))
    words = fit.words(owner) if fit and pair.is_mine else nothing(width)
    return Shared(words, SHARE_BITS, SLACK * REACH, pair)


async def opened(session: Session, fits: Sequence[Linear], owner: str, leak: str) -> list[Linear]:
    """The owner gets its coefficients, if they are in shares. Only their holders take part."""
    found = [*fits]
    for place, fit in enumerate(fits):
        if owner in fit.shares:
            shared, spread = block_of(session, owner, 0, fit), None
            block = await session.open(shared, owner, leak)
            if fit.spread:
                shared = replace(shared, words=fit.spread.words(owner), bits=SPREAD_BITS)
                spread = await session.open(shared, owner, OWN_ERRORS.name)
            found[place] = fit.without(owner) if block is None else fit.opened(owner, block, spread)
    return found
