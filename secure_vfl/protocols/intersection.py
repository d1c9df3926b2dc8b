"""What both programs' ID alignment shares: Diffie–Hellman set intersection on shuffled lists."""

import hashlib
from asyncio import to_thread
from collections.abc import Awaitable, Callable, Sequence
from typing import Annotated

import msgspec
import numpy as np

from secure_vfl.arrays import Rows, blocks, span, views
from secure_vfl.crypto.blinding import POINT_BYTES, blind, points_of
from secure_vfl.crypto.randomness import Stream, fresh_key
from secure_vfl.net.channel import Channel
from secure_vfl.net.messages import Message
from secure_vfl.protocols.sizes import RowCount
from secure_vfl.runtime.views import Declaration, Leak, Stake, When, Who
from secure_vfl.tables.cells import TEXT, Flags, Text
from secure_vfl.tables.matching import FEW, Matched, few_matched, own_cause, prefix_warning
from secure_vfl.tables.spelling.ids import EXACT, LOOSE, loosest, ranks, spelled

BLOCK_IDS = 1 << 15


class Spelling(Message, frozen=True):
    strictness: Annotated[int, msgspec.Meta(ge=LOOSE, le=EXACT)]
    """Whether `a1` and `A1` are two people and, beyond that, `007` and `7`."""


class IdCounts(Message, frozen=True):
    counts: list[RowCount]


class BlindedIds(Message, frozen=True):
    points: bytes


class CommonIds(Message, frozen=True):
    flags: bytes


PRIVATELY = When(
    "roles on their own machines, or --align private",
    lambda job: job.settings.align == "private",
)
DECLARATION = Declaration(
    {Who.SERVER | Who.PARTY: (Spelling, IdCounts, BlindedIds)},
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
        "whether any file has two IDs that differ only in spelling, as a1 and A1, or 007 and 7",
        worst="Next to nothing: how strictly the IDs must be compared.",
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
    when=PRIVATELY,
)


async def ask_spelling(channel: Channel, own: int) -> int:
    await channel.send(Spelling(own))
    return (await channel.receive(Spelling)).strictness


async def send_list(channels: Sequence[Channel], ids: Text) -> tuple[bytes, Rows]:
    """Shuffles and blinds the IDs, and gives the scalar and the order. They serve one match."""
    scalar, order = fresh_key(), Stream(fresh_key()).permutation(len(ids))
    for channel in channels:
        await channel.send(IdCounts([len(ids)]))
    for rows in views(order, BLOCK_IDS):
        points = await to_thread(blind, scalar, ids[rows].tolist())
        for channel in channels:
            await channel.send(BlindedIds(points))
    return scalar, order


async def receive_flags(channel: Channel, count: int) -> Flags:
    flags = (await channel.receive(CommonIds)).flags
    if len(flags) != -(-count // 8):
        raise channel.breach("flags for the wrong number of IDs")
    return np.unpackbits(np.frombuffer(flags, np.uint8), count=count).astype(bool)


def unshuffled(flags: Flags, order: Rows) -> Flags:
    return flags[np.argsort(order)]


async def receive_points(channel: Channel, count: int) -> bytes:
    points = (await channel.receive(BlindedIds)).points
    if len(points) != count * POINT_BYTES:
        raise channel.breach("the wrong number of blinded IDs")
    return points


async def receive_list(channel: Channel) -> list[bytes]:
    counts = (await channel.receive(IdCounts)).counts
    if len(counts) != 1:
        raise channel.breach("several counts of its IDs")
    return [await receive_points(channel, span(block)) for block in blocks(counts[0], BLOCK_IDS)]


def common_places(ours: list[bytes], theirs: list[bytes]) -> list[Flags]:
    """For each party, which places in its list hold an ID of all. The label party is last."""
    matches = []
    for label_points, own_points in zip(ours, theirs, strict=True):
        places = {point: place for place, point in enumerate(points_of(own_points))}
        matches.append(np.array([places.get(point, -1) for point in points_of(label_points)]))
    everywhere = np.min(matches, axis=0) >= 0
    lengths = [len(points) // POINT_BYTES for points in theirs]
    flags = [np.isin(np.arange(n), m[everywhere]) for n, m in zip(lengths, matches, strict=True)]
    return [*flags, everywhere]


def _set_digest(ids: Text, order: Rows) -> Text:
    digest = hashlib.sha256()
    for rows in views(order, BLOCK_IDS):
        digest.update(msgspec.msgpack.encode(ids[rows].tolist()))
    return np.array([digest.hexdigest()], TEXT)


async def common_rows(
    ids: Text,
    agree: Callable[[int], Awaitable[int]],
    match: Callable[[Text], Awaitable[tuple[Flags, int]]],
) -> Matched:
    """A party's rows of the common IDs, of which there may be none.

    `agree` gives the greatest strictness of any party's. `match` says which of some texts every
    party has, and how short the shortest list is of those that this party saw.
    """
    own, keys = await to_thread(loosest, ids)
    # 1. Spelling
    strictness = max(own, await agree(own))
    keys = keys if strictness == own else await to_thread(spelled, ids, strictness)
    order = await to_thread(lambda: np.argsort(ranks(keys)[0]))
    # 2. Equal sets
    if (await match(await to_thread(_set_digest, keys, order)))[0].all():
        return Matched(order)
    # 3. Intersect
    flags, fewest = await match(keys)
    if len(common := order[flags[order]]) < FEW * fewest:
        return Matched(common, few_matched(len(common), fewest, own_cause(keys, strictness)))
    return Matched(common, prefix_warning(keys, common))
