"""Σ c·x·xᵀ over some rows, whose weights c are secret and whose columns stay with their owners."""

import math
from asyncio import to_thread
from collections.abc import Sequence
from dataclasses import replace
from typing import cast

import numpy as np

from secure_vfl.mpc.arithmetic import multiply
from secure_vfl.mpc.holders import Holders
from secure_vfl.mpc.products import hold, product
from secure_vfl.mpc.shared import Input, Shared, concatenate


def _partner_of(session: Holders, x: Shared) -> str:
    return x.pair.other(session.hub)


async def _own(session: Holders, c: Shared | None, x: Shared) -> Shared:
    """The owner multiplies its columns in pairs, and those multiply c."""
    width = x.shape[1]
    if c is None:
        return await product(x.T, x)
    upper = np.triu_indices(width)
    words = np.broadcast_to(np.uint64(0), (len(x), len(upper[0])))
    if session.name == x.owner:
        words = await to_thread(lambda: x.words[:, upper[0]] * x.words[:, upper[1]])
    pairs = replace(x, words=words, bits=2 * x.bits, bound=x.bound**2)
    places = np.zeros((width, width), np.int64)
    places[upper] = places.T[upper] = np.arange(len(upper[0]))
    return (await product(c, pairs))[places]


async def _with_the_hub(c: Shared | None, x: Shared, y: Shared) -> Shared:
    """Each holder multiplies its own columns by its share of c, and those by the other's."""
    if c is None:
        return await product(x.T, y)

    async def term(ours: Shared, theirs: Shared) -> Shared:
        words = c.pair.local(ours.shape, lambda: c.words[:, None] * ours.words)
        left = replace(ours, words=words, bits=c.bits + ours.bits, bound=math.inf)
        like = Input(str(theirs.owner), theirs.shape, theirs.bound, theirs.bits)
        return await product(await hold(left.T, like), theirs)

    if c.owner:
        return await term(x, y) if c.owner == x.owner else (await term(y, x)).T
    first, second = await c.pair.post.turns.together(term(x, y), term(y, x))
    return cast(Shared, first + second.T)


async def _of_two_partners(session: Holders, c: Shared | None, x: Shared, y: Shared) -> Shared:
    """Only the hub and the session's partner get shares of either's columns."""
    if c is not None:
        await x.pair.connect()
        spread = replace(c, words=np.broadcast_to(c.words[:, None], x.shape))
        x = await multiply(spread, x)
    x, y = await session.post.turns.together(session.move(x), session.move(y))
    return await product(x.T, y)


async def gram(session: Holders, weights: Shared | None, columns: Sequence[Shared]) -> Shared:
    """Given each party's input, which is held with the hub. No `weights` are all ones.

    Its bound is for the caller to state.
    """
    # The hub comes last and its partner before it, so that as few columns as possible move.
    order = sorted(range(len(columns)), key=lambda k: columns[k].pair is session.pair)
    order = [k for k in order if columns[k].shape[1]]
    blocks: dict[tuple[int, int], Shared] = {}
    for place, k in enumerate(order):
        x, partner = columns[k], _partner_of(session, columns[k])
        c = None if weights is None else await session.move(weights, partner)
        blocks[k, k] = await session.move(await _own(session, c, x))
        for other in order[place + 1 :]:
            if (y := columns[other]).owner == session.hub:
                block = await _with_the_hub(c, x, await session.move(y, partner))
            else:
                block = await _of_two_partners(session, c, x, y)
            blocks[k, other] = await session.move(block)
            blocks[other, k] = blocks[k, other].T
    present = sorted(order)
    return concatenate([concatenate([blocks[k, j] for j in present], 1) for k in present])
