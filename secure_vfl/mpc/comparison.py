"""Exact comparison and rounding. They come down to whether the low bits of two shares carry.

That is the millionaires' problem, solved digit by digit as in Rathee and others, "CrypTFlow2:
practical 2-party secure inference".
"""

from dataclasses import replace
from functools import cache

import numpy as np

from secure_vfl.arrays import Floats, Planes, Words, planes_of
from secure_vfl.crypto.transfer.lookups import packed_flags
from secure_vfl.mpc.arithmetic import chosen, planes, select, widened
from secure_vfl.mpc.pair import Pair
from secure_vfl.mpc.shared import Bits, Shared, check_room, concatenate, whole_bits

DIGIT_BITS, JOINED = 6, 4  # A table of 64 flags fills a word, and four verdicts index one of 256.


@cache
def _joining_tables(count: int) -> Words:
    """By the first holder's shares of so many verdicts, and then by the second's."""
    every = np.arange(1 << 2 * count)
    flags = planes_of(every[:, None] ^ every, 2 * count).reshape(count, 2, *every.shape * 2)
    undecided, above = flags[-1]
    for lower in flags[-2::-1]:
        undecided, above = undecided & lower[0], above | undecided & lower[1]
    return packed_flags(np.stack([undecided, above]))


async def _join(pair: Pair, verdicts: Planes) -> Planes:
    if len(verdicts) == 1:
        return np.asarray(verdicts[0])
    flags = verdicts.reshape(2 * len(verdicts), -1)
    weights, tables = 1 << np.arange(len(flags)), _joining_tables(len(verdicts))
    batch = await pair.pick(pair.second, flags)
    return await pair.flags(batch, lambda rows: tables[..., weights @ flags[:, rows]], 2)


async def decided(pair: Pair, verdicts: Planes) -> Planes:
    """Each verdict is two flags, undecided and above. The last that is decided stands."""
    while len(verdicts) > 1:
        groups = [verdicts[start : start + JOINED] for start in range(0, len(verdicts), JOINED)]
        verdicts = np.stack(await pair.post.turns.together(*(_join(pair, x) for x in groups)))
    return np.asarray(verdicts[0])


@cache
def _digit_tables() -> Words:
    sums = np.add.outer(*[np.arange(1 << DIGIT_BITS)] * 2) + 1
    return packed_flags(np.stack([sums == 1 << DIGIT_BITS, sums > 1 << DIGIT_BITS]))


async def _carries(pair: Pair, share: Words, bits: int) -> Planes:
    """XOR shares of whether the low bits of the two shares carry."""
    count = -(-bits // DIGIT_BITS)
    places = 64 - DIGIT_BITS * np.arange(count, 0, -1)[:, None]  # The lowest may be short.
    digits = (
        share << 64 - bits >> places.clip(0).view(np.uint64) << (-places).clip(0).view(np.uint64)
    )
    digits = digits.ravel() & (1 << DIGIT_BITS) - 1
    batch = await pair.pick(pair.second, planes(pair, digits, DIGIT_BITS))
    verdicts = await pair.flags(batch, lambda rows: _digit_tables()[..., digits[rows]], 2)
    return (await decided(pair, verdicts.reshape(2, count, len(share)).swapaxes(0, 1)))[1:]


async def is_negative(x: Shared) -> Bits:
    """A flag for each value. To compare two, pass their difference."""
    check_room(x.bound, x.bits, 63)
    share, sign = x.words.reshape(-1), max(1, whole_bits(x.bound, x.bits))
    flags = await _carries(x.pair, share, sign) ^ planes(x.pair, share >> np.uint64(sign), 1)
    return Bits(flags.reshape(1, *x.shape), x.pair)


async def rounded(x: Shared, bits: int = 0) -> Shared:
    """To the nearest multiple of 2^-bits, and a half upwards. It shows nothing of the shares."""
    if bits >= x.bits:
        return x.finer(bits)
    pair, shift, raised = x.pair, x.bits - bits, x + 2.0 ** -(bits + 1)
    check_room(raised.bound, x.bits, 62)
    share = raised.words.reshape(1, -1)

    async def carries() -> Words:
        ones = np.broadcast_to(pair.constant(1), share.shape)
        return await chosen(pair, await _carries(pair, share[0], shift), ones, 64, pair.first)

    down, up = await pair.post.turns.together(widened(pair, share, [64], [shift]), carries())
    return Shared((down + up).reshape(x.shape), bits, raised.bound, pair)


async def positive_part(x: Shared) -> Shared:
    return replace(x - await select(await is_negative(x), x), bound=x.bound)


async def minimum(x: Shared, y: Shared | float | Floats) -> Shared:
    y = y if isinstance(y, Shared) else x.constant(y)
    return replace(x - await positive_part(x - y), bound=max(x.bound, y.bound))


async def clip(x: Shared, low: float, high: float) -> tuple[Shared, Shared]:
    """x within these bounds; and along a new last axis, by how much it was below and above."""
    beyond = await positive_part(concatenate([(low - x)[..., None], (x - high)[..., None]], -1))
    bound = x.constant(np.array([low, high])).bound
    return replace(x + beyond[..., 0] - beyond[..., 1], bound=bound), beyond


async def largest(x: Shared) -> Shared:
    """Along the last axis."""
    while (count := x.shape[-1]) > 1:
        half = -(-count // 2)  # Of an odd count, the middle one meets itself.
        x = -await minimum(-x[..., :half], -x[..., count - half :])
    return x[..., 0]
