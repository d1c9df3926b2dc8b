"""Diffie–Hellman set intersection on shuffled lists: what the parties send, and what matches."""

from asyncio import to_thread

import numpy as np

from secure_vfl.arrays import Rows, blocks, span, views
from secure_vfl.crypto.blinding import POINT_BYTES, blind, points_of
from secure_vfl.crypto.randomness import Stream, fresh_key
from secure_vfl.net.channel import Channel
from secure_vfl.net.messages import Message
from secure_vfl.protocols.intersection import BLOCK_IDS, IdCounts
from secure_vfl.tables.cells import Flags, Text


class BlindedIds(Message, frozen=True):
    points: bytes


class CommonIds(Message, frozen=True):
    flags: bytes


async def send_list(channel: Channel, ids: Text) -> tuple[bytes, Rows]:
    """Shuffles and blinds the IDs, and gives the scalar and the order. They serve one match."""
    scalar, order = fresh_key(), Stream(fresh_key()).permutation(len(ids))
    await channel.send(IdCounts([len(ids)]))
    for rows in views(order, BLOCK_IDS):
        await channel.send(BlindedIds(await to_thread(blind, scalar, ids[rows].tolist())))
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
