"""Private ID alignment: Diffie–Hellman set intersection, the label party against each other one.

The server compares doubly blinded IDs, and tells each party only which of its own are everyone's.
"""

import asyncio
from asyncio import to_thread
from functools import partial

import numpy as np

from secure_vfl.arrays import blocks, span
from secure_vfl.crypto.blinding import POINT_BYTES, blind_again
from secure_vfl.net.channel import Channel
from secure_vfl.protocols.intersection import (
    BLOCK_IDS,
    PRIVATELY,
    IdCounts,
    Spelling,
    common_rows,
    spelled_alike,
)
from secure_vfl.protocols.mediated.blinded_lists import (
    BlindedIds,
    CommonIds,
    common_places,
    receive_flags,
    receive_list,
    receive_points,
    send_list,
    unshuffled,
)
from secure_vfl.protocols.mediated.roles import Party, Server
from secure_vfl.runtime import cases
from secure_vfl.runtime.costs import Costs
from secure_vfl.runtime.views import Declaration, Leak, Stake, Who
from secure_vfl.tables.cells import Flags, Text
from secure_vfl.tables.matching import Matched
from secure_vfl.tables.spelling.ids import no_common_ids

DECLARATION = Declaration(
    {Who.SERVER | Who.PARTY: (BlindedIds,), Who.PARTY: (CommonIds,)},
    Leak(
        "id-overlaps",
        Who.SERVER,
        Stake.SIZES,
        "how many of the label party's IDs each group of parties shares",
        worst="How many people two organisations have in common, but not who.",
    ),
    Leak(
        "id-holders",
        Who.HOST,
        Stake.ROWS,
        "for each of its own IDs, which other parties have it",
        brief="which others know each of its people",
        worst="Which organisations know a named person, even one who is not trained on.",
        remedy=cases.INDEPENDENT_SERVER,
        when=cases.LABEL_PARTY_HOSTS & cases.MORE_PARTIES,
    ),
    Leak(
        "shared-id-holders",
        Who.HOST,
        Stake.ROWS,
        "which of its own IDs the label party has and, for each of those, who else has it",
        brief="which others know each of its people",
        worst="Which organisations know a named person, even one who is not trained on.",
        remedy=cases.INDEPENDENT_SERVER,
        when=cases.PARTNER_HOSTS & cases.MORE_PARTIES,
    ),
    when=PRIVATELY,
)


async def _have_blinded(channel: Channel, lists: list[list[bytes]]) -> list[bytes]:
    await channel.send(IdCounts([sum(map(len, parts)) // POINT_BYTES for parts in lists]))
    results = []
    for parts in lists:
        returned = []
        for part in parts:
            await channel.send(BlindedIds(part))
            returned.append(await receive_points(channel, len(part) // POINT_BYTES))
        results.append(b"".join(returned))
    return results


async def _server_match(me: Server) -> list[Flags]:
    *others, label = me.parties
    # a. Blind
    *lists, label_list = await asyncio.gather(*map(receive_list, me.parties))
    # b. Blind again
    theirs, *ours = await asyncio.gather(
        _have_blinded(label, lists), *(_have_blinded(channel, [label_list]) for channel in others)
    )
    flags = await to_thread(common_places, [points for (points,) in ours], theirs)
    for channel, common in zip(me.parties, flags, strict=True):
        # c. Compare
        await channel.send(CommonIds(np.packbits(common).tobytes()))
    return flags


async def _party_match(me: Party, ids: Text) -> tuple[Flags, int]:
    """Which of these every party has. The scalar and the order serve this one match."""
    # a. Blind
    scalar, order = await send_list(me.server, ids)
    counts = (await me.server.receive(IdCounts)).counts
    if len(counts) != (me.party_count - 1 if me.has_label else 1):
        raise me.server.breach("more lists to blind than the job has")
    for block in (block for count in counts for block in blocks(count, BLOCK_IDS)):
        points = await receive_points(me.server, span(block))
        # b. Blind again
        await me.server.send(BlindedIds(await to_thread(blind_again, scalar, points)))
    # c. Compare
    return unshuffled(await receive_flags(me.server, len(ids)), order), min(len(ids), *counts)


async def server(me: Server, needed: bool = True) -> list[int]:
    """Compares blinded IDs. Gives how many each party blinded: none if their sets are equal."""
    me.meter.enter("align", "comparing the sets of IDs")
    await spelled_alike(me)
    # 2. Equal sets
    if (await _server_match(me))[-1].all():
        return []
    me.meter.report("intersecting the IDs")
    # 3. Intersect
    flags = await _server_match(me)
    if needed and not flags[-1].any():
        raise no_common_ids(me.job.roster.parties)
    return [len(common) for common in flags]


async def party(me: Party, ids: Text) -> Matched:
    """This party's rows of the common IDs."""
    return await common_rows(me, ids, partial(_party_match, me))


def cost(costs: Costs, counts: list[int]) -> None:
    costs.note(Spelling(0), 2 * costs.parties)
    for *others, label in filter(None, [[1] * costs.parties, counts]):
        costs.note(IdCounts(others))
        costs.note(IdCounts([label]), len(others))
        # A list goes to the server, then there and back for each party that blinds it again.
        for count, blinders in [*((count, 1) for count in others), (label, len(others))]:
            costs.note(IdCounts([count]))
            for block in blocks(count, BLOCK_IDS):
                costs.note(BlindedIds(b""), 1 + 2 * blinders, POINT_BYTES * span(block))
            costs.note(CommonIds(b""), payload=-(-count // 8))
            costs.compute("blind", count * (1 + blinders))
        costs.wait(4 + 2 * sum(-(-count // BLOCK_IDS) for count in others))
