"""Private ID alignment with no server: the label party compares the doubly blinded IDs.

The partners return its list in one order that it does not know. So it learns how many of its IDs
each of them has, but which only for those that all of them have.
"""

import asyncio
from asyncio import to_thread
from functools import partial

import numpy as np

from secure_vfl.arrays import views
from secure_vfl.crypto.blinding import POINT_BYTES, blind_again
from secure_vfl.crypto.randomness import KEY_BYTES, Stream, fresh_words
from secure_vfl.protocols import intersection
from secure_vfl.protocols.intersection import BLOCK_IDS, BlindedIds, CommonIds, Spelling
from secure_vfl.protocols.sealed.roles import Party, Shares, receive_words, send_words
from secure_vfl.runtime import cases
from secure_vfl.runtime.views import Declaration, Leak, Stake, When, Who
from secure_vfl.tables.cells import Flags, Text
from secure_vfl.tables.matching import Matched

KEY_WORDS = KEY_BYTES // 8
_RUNS_A_PARTNER = When(
    "the label party's operator also runs a partner",
    lambda job: job.roster.allies(job.roster.label_party),
)
DECLARATION = Declaration(
    {Who.PARTY: (CommonIds, Shares)},
    Leak(
        "overlap-sizes",
        Who.LABEL_PARTY,
        Stake.SIZES,
        "how many of its IDs each group of partners shares",
        worst="How many people it has in common with each organisation, but not who.",
        when=cases.MORE_PARTIES,
    ),
    Leak(
        "overlap-members",
        Who.LABEL_PARTY,
        Stake.ROWS,
        "for each of its own IDs, which partners have it",
        worst="Which organisations know a named person, even one who is not trained on.",
        remedy="Give each party an operator of its own.",
        when=cases.MORE_PARTIES & _RUNS_A_PARTNER,
    ),
    when=intersection.PRIVATELY,
)


def _flags(flags: Flags) -> CommonIds:
    return CommonIds(np.packbits(flags).tobytes())


async def _label_party_match(me: Party, counts: list[int], ids: Text) -> tuple[Flags, int]:
    channels = [me.towards(name) for name in me.order[:-1]]
    sending = intersection.send_list(channels, ids)
    receiving = asyncio.gather(*map(intersection.receive_list, channels))
    (scalar, order), lists = await asyncio.gather(sending, receiving)
    theirs = [await to_thread(blind_again, scalar, b"".join(parts)) for parts in lists]
    counts[:] = [*(len(points) // POINT_BYTES for points in theirs), len(ids)]
    sizes = [len(rows) for rows in views(order, BLOCK_IDS)]
    ours = [b"".join([await intersection.receive_points(x, n) for n in sizes]) for x in channels]
    *flags, own = await to_thread(intersection.common_places, ours, theirs)
    for channel, their_flags in zip(channels, flags, strict=True):
        await channel.send(_flags(their_flags))
    await (first := me.towards(me.job.first_partner)).send(_flags(own))
    own = await intersection.receive_flags(first, len(ids))
    return intersection.unshuffled(own, order), min(counts)


async def _partner_match(me: Party, shuffles: Stream, ids: Text) -> tuple[Flags, int]:
    channel = me.label_party
    sending, receiving = intersection.send_list([channel], ids), intersection.receive_list(channel)
    (scalar, order), parts = await asyncio.gather(sending, receiving)
    blinded = await to_thread(blind_again, scalar, b"".join(parts))
    points = np.frombuffer(blinded, np.uint8).reshape(-1, POINT_BYTES)
    shuffle = shuffles.permutation(len(points))
    for rows in views(shuffle, BLOCK_IDS):
        await channel.send(BlindedIds(points[rows].tobytes()))
    own = await intersection.receive_flags(channel, len(ids))
    if me.is_first_partner:
        shuffled = await intersection.receive_flags(channel, len(points))
        await channel.send(_flags(intersection.unshuffled(shuffled, shuffle)))
    return intersection.unshuffled(own, order), min(len(ids), len(points))


async def label_party(me: Party, ids: Text) -> tuple[Matched, list[int]]:
    """Its rows of the common IDs, and how many each party blinded: none if their sets are equal."""
    me.context.meter.enter("align", "comparing the sets of IDs")
    channels, counts = [me.towards(name) for name in me.order[:-1]], list[int]()
    for name in me.other_partners:
        covered = await receive_words(me.towards(me.job.first_partner), KEY_WORDS)
        await send_words(me.towards(name), covered)

    async def agree(own: int) -> int:
        strictness = max(own, *[(await x.receive(Spelling)).strictness for x in channels])
        for channel in channels:
            await channel.send(Spelling(strictness))
        return strictness

    match = partial(_label_party_match, me, counts)
    rows = await intersection.common_rows(ids, agree, match)
    return rows, counts if max(counts) > 1 else []


async def partner(me: Party, ids: Text) -> Matched:
    """Its rows of the common IDs. The first partner chooses the order that they all return."""
    if me.is_first_partner:
        key = fresh_words(KEY_WORDS)
        for name in me.other_partners:
            await send_words(me.label_party, key + me.pads[name].words(KEY_WORDS))
    else:
        pad = me.pads[me.job.first_partner].words(KEY_WORDS)
        key = await receive_words(me.label_party, KEY_WORDS) - pad
    agree = partial(intersection.ask_spelling, me.label_party)
    match = partial(_partner_match, me, Stream(key.tobytes()))
    return await intersection.common_rows(ids, agree, match)
