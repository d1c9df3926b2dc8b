"""Private ID alignment with no server. Each party learns which of its IDs all have, and no more."""

from functools import partial

from secure_vfl.mpc.messages import BaseTransfers, Choices, Codes, Shares, Store, Tags
from secure_vfl.protocols import intersection
from secure_vfl.protocols.intersection import COMMON_IDS, IdCounts
from secure_vfl.protocols.listener import announced, collected
from secure_vfl.protocols.sealed.roles import Party
from secure_vfl.runtime import cases
from secure_vfl.runtime.views import Declaration, Leak, Stake, Who
from secure_vfl.tables.cells import Flags, Text
from secure_vfl.tables.matching import Matched

DECLARATION = Declaration(
    {
        Who.PARTY: (Tags,),
        Who.PAIR: (BaseTransfers,),
        Who.LABEL_PARTY: (Choices,),
        Who.FIRST_PARTNER: (Codes,),
        Who.FEATURE_PARTY: (Shares,),
    },
    when=intersection.PRIVATELY,
)
STORES = Declaration(
    {Who.LABEL_PARTY: (Store,)},
    Leak(
        "stored-ids",
        Who.LABEL_PARTY,
        Stake.SIZES,
        "each further partner's IDs in a table that looks random without a key, which only that "
        "partner and the first partner have",
        worst="Nothing alone. With the first partner, it could test whether a further partner "
        "knows any given ID.",
        remedy="Name as --first-partner one that the others trust not to collude with the label "
        "party.",
    ),
    when=intersection.PRIVATELY & cases.MORE_PARTIES,
)


def _count_in(me: Party, message: IdCounts) -> int:
    if len(message.counts) != 1:
        raise me.onward[0].breach("several counts of its IDs")
    return message.counts[0]


async def counts_of(me: Party, count: int) -> dict[str, int]:
    """Of each party's IDs. A partner is told only the label party's."""
    ours, session = IdCounts([count]), me.session
    came = dict(zip(session.parties, await collected(me, IdCounts, ours), strict=False))
    came |= {me.name: ours, session.hub: await announced(me, IdCounts, ours)}
    return {name: _count_in(me, message) for name, message in came.items()}


async def _match(me: Party, counts: dict[str, int], ids: Text) -> tuple[Flags, int]:
    counts |= await counts_of(me, len(ids))
    return await me.session.intersect(ids, counts, COMMON_IDS.name), min(counts.values())


async def aligned(me: Party, ids: Text) -> tuple[Matched, list[int]]:
    """Its rows of the common IDs, and the counts that it knows: none if all sets are equal."""
    me.context.meter.enter("align", "comparing the sets of IDs")
    counts: dict[str, int] = {}
    # 2. Align
    rows = await intersection.common_rows(me, ids, partial(_match, me, counts))
    return rows, [*counts.values()] if max(counts.values()) > 1 else []
