"""Private ID alignment: Diffie–Hellman set intersection, the label party against each other one.

The server compares doubly blinded IDs, and tells each party only which of its own are everyone's.
"""

import asyncio
import hashlib
from asyncio import to_thread

import msgspec
import numpy as np

from secure_vfl.arrays import Rows, blocks, span, views
from secure_vfl.crypto.blinding import POINT_BYTES, blind, blind_again, points_of
from secure_vfl.crypto.randomness import Stream, fresh_key
from secure_vfl.net.channel import Channel
from secure_vfl.net.messages import Message
from secure_vfl.protocols.mediated.roles import Party, Server
from secure_vfl.protocols.sizes import RowCount
from secure_vfl.runtime import cases
from secure_vfl.runtime.costs import Costs
from secure_vfl.runtime.views import Declaration, Leak, Stake, When, Who
from secure_vfl.tables.ids import canonical_order, first_repeat, loosened, no_common_ids
from secure_vfl.tables.sheets import TEXT, Text

BLOCK_IDS = 1 << 15


class Spelling(Message, frozen=True):
    exact: bool
    """Whether `007` and `7` are two people."""


class IdCounts(Message, frozen=True):
    counts: list[RowCount]


class BlindedIds(Message, frozen=True):
    points: bytes


class CommonIds(Message, frozen=True):
    flags: bytes


DECLARATION = Declaration(
    {Who.SERVER | Who.PARTY: (Spelling, IdCounts, BlindedIds), Who.PARTY: (CommonIds,)},
    Leak(
        "common-ids",
        Who.PARTY,
        Stake.ROWS,
        "which of its own IDs are also in all the other files",
        worst="By listing an ID that it does not hold, it can test whether the others know that "
        "person.",
        remedy="No option removes it. Agree beforehand whose IDs may be listed.",
    ),
    Leak(
        "id-spelling",
        Who.SERVER | Who.PARTY,
        Stake.SIZES,
        "whether any file has two IDs for one number, such as 007 and 7",
        worst="One yes or no about how the IDs are written.",
    ),
    Leak(
        "label-party-id-count",
        Who.FEATURE_PARTY,
        Stake.SIZES,
        "how many IDs the label party has, and whether all sets are equal",
        worst="The size of the label party's file.",
    ),
    Leak(
        "id-counts",
        Who.LABEL_PARTY | Who.SERVER,
        Stake.SIZES,
        "how many IDs each party has",
        worst="The size of each party's file.",
    ),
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
        worst="Which organisations know a named person, even one who is not trained on.",
        remedy=cases.INDEPENDENT_SERVER,
        when=cases.LABEL_PARTY_HOSTS & cases.MORE_PARTIES,
    ),
    Leak(
        "shared-id-holders",
        Who.HOST,
        Stake.ROWS,
        "which of its own IDs the label party has and, for each of those, who else has it",
        worst="Which organisations know a named person, even one who is not trained on.",
        remedy=cases.INDEPENDENT_SERVER,
        when=cases.PARTNER_HOSTS & cases.MORE_PARTIES,
    ),
    when=When(
        "roles on their own machines, or --align private",
        lambda job: job.settings.align == "private",
    ),
)


async def _receive_points(channel: Channel, count: int) -> bytes:
    points = (await channel.receive(BlindedIds)).points
    if len(points) != count * POINT_BYTES:
        raise channel.breach("the wrong number of blinded IDs")
    return points


async def _receive_list(channel: Channel) -> list[bytes]:
    counts = (await channel.receive(IdCounts)).counts
    if len(counts) != 1:
        raise channel.breach("several counts of its IDs")
    return [await _receive_points(channel, span(block)) for block in blocks(counts[0], BLOCK_IDS)]


async def _have_blinded(channel: Channel, lists: list[list[bytes]]) -> list[bytes]:
    await channel.send(IdCounts([sum(map(len, parts)) // POINT_BYTES for parts in lists]))
    results = []
    for parts in lists:
        returned = []
        for part in parts:
            await channel.send(BlindedIds(part))
            returned.append(await _receive_points(channel, len(part) // POINT_BYTES))
        results.append(b"".join(returned))
    return results


def _common(ours: list[bytes], theirs: list[bytes]) -> list[np.ndarray]:
    """For each party, which places in its list hold an ID of all. The label party is last."""
    matches = []
    for label_points, own_points in zip(ours, theirs, strict=True):
        places = {point: place for place, point in enumerate(points_of(own_points))}
        matches.append(np.array([places.get(point, -1) for point in points_of(label_points)]))
    everywhere = np.min(matches, axis=0) >= 0
    lengths = [len(points) // POINT_BYTES for points in theirs]
    flags = [np.isin(np.arange(n), m[everywhere]) for n, m in zip(lengths, matches, strict=True)]
    return [*flags, everywhere]


async def _server_match(me: Server) -> list[np.ndarray]:
    *others, label = me.parties
    # a. Blind
    *lists, label_list = await asyncio.gather(*map(_receive_list, me.parties))
    # b. Blind again
    theirs, *ours = await asyncio.gather(
        _have_blinded(label, lists), *(_have_blinded(channel, [label_list]) for channel in others)
    )
    flags = await to_thread(_common, [points for (points,) in ours], theirs)
    for channel, own in zip(me.parties, flags, strict=True):
        # c. Compare
        await channel.send(CommonIds(np.packbits(own).tobytes()))
    return flags


async def _party_match(me: Party, ids: Text) -> np.ndarray:
    """Which of these every party has. The scalar and the order serve this one match."""
    scalar, order = fresh_key(), Stream(fresh_key()).permutation(len(ids))
    await me.server.send(IdCounts([len(ids)]))
    for rows in views(order, BLOCK_IDS):
        # a. Blind
        await me.server.send(BlindedIds(await to_thread(blind, scalar, ids[rows].tolist())))
    counts = (await me.server.receive(IdCounts)).counts
    if len(counts) != (me.party_count - 1 if me.has_label else 1):
        raise me.server.breach("more lists to blind than the job has")
    for block in (block for count in counts for block in blocks(count, BLOCK_IDS)):
        points = await _receive_points(me.server, span(block))
        # b. Blind again
        await me.server.send(BlindedIds(await to_thread(blind_again, scalar, points)))
    # c. Compare
    flags = (await me.server.receive(CommonIds)).flags
    if len(flags) != -(-len(ids) // 8):
        raise me.server.breach("flags for the wrong number of IDs")
    common = np.zeros(len(ids), bool)
    common[order] = np.unpackbits(np.frombuffer(flags, np.uint8), count=len(ids))
    return common


async def server(me: Server) -> list[int]:
    """Compares blinded IDs. Gives how many each party blinded: none if their sets are equal."""
    me.meter.enter("align", "comparing the sets of IDs")
    # 1. Spelling
    exact = [(await channel.receive(Spelling)).exact for channel in me.parties]
    await me.tell_parties(Spelling(any(exact)))
    # 2. Equal sets
    if (await _server_match(me))[-1].all():
        return []
    me.meter.report("intersecting the IDs")
    # 3. Intersect
    flags = await _server_match(me)
    if not flags[-1].any():
        raise no_common_ids(list(me.job.roster.parties))
    return [len(own) for own in flags]


def _set_digest(ids: Text, order: Rows) -> Text:
    digest = hashlib.sha256()
    for rows in views(order, BLOCK_IDS):
        digest.update(msgspec.msgpack.encode(ids[rows].tolist()))
    return np.array([digest.hexdigest()], TEXT)


async def party(me: Party, ids: Text) -> Rows:
    """This party's rows of the common IDs, in the order that every party finds alike."""
    loose = await to_thread(loosened, ids)
    # 1. Spelling
    await me.server.send(Spelling(await to_thread(first_repeat, loose) is not None))
    keys = ids if (await me.server.receive(Spelling)).exact else loose
    order = await to_thread(canonical_order, keys)
    # 2. Equal sets
    if (await _party_match(me, await to_thread(_set_digest, keys, order))).all():
        return order
    # 3. Intersect
    common: Rows = order[(await _party_match(me, keys))[order]]
    if not len(common):
        raise no_common_ids(list(me.job.roster.parties))
    return common


def cost(costs: Costs, counts: list[int]) -> None:
    costs.note(Spelling(exact=False), 2 * costs.parties)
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
