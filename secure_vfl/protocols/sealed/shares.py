"""Arithmetic on shares by oblivious transfer. ⟨v⟩ is a pair of words that add to v."""

from collections.abc import Awaitable, Callable
from typing import Any

import numpy as np

from secure_vfl.arrays import Rows, Words, bits_of
from secure_vfl.crypto.transfer.lookups import Values
from secure_vfl.protocols.sealed.pair import Pair

ONE = np.uint64(1)


def signed(words: Words) -> Rows:
    return words.view(np.int64)


def _lifted(pair: Pair, share: Words, ring: Any) -> tuple[Words, Words]:
    """Shares modulo 2^ring of v + 2^(ring-2), and their top bits.

    That sum has no top bit. So the shares wrap exactly if either has one.
    """
    lifted = (share + pair.constant(ONE << ring - 2)) & ~np.uint64(0) >> 64 - ring
    return lifted, lifted >> ring - ONE


def _shifted(pair: Pair, lifted: Words, wraps: Words, ring: Any, shift: Any) -> Words:
    return np.asarray(
        (lifted >> shift) - (wraps << ring - shift) - pair.constant(ONE << ring - 2 - shift)
    )


async def truncation(
    pair: Pair, share: Words, shift: Any, ring: int = 64
) -> Callable[[], Awaitable[Words]]:
    """From ⟨v⟩ modulo 2^ring, with |v| < 2^(ring-2), to ⟨v / 2^shift⟩ modulo 2⁶⁴.

    It rounds at random, without bias. Other steps may share its round trip before it is finished.
    """
    shifts, size = np.asarray(shift, np.uint64), np.uint64(ring)
    lifted, top = _lifted(pair, share, size)
    batch = await pair.pick(top)

    async def finish() -> Words:
        both = await pair.times(batch, top[..., None], 64 - ring + int(shifts.max()))
        return np.asarray(
            _shifted(pair, lifted, top - both[..., 0], size, shifts) + pair.constant(1)
        )

    return finish


async def truncate(pair: Pair, share: Words, shift: Any, ring: int = 64) -> Words:
    return await (await truncation(pair, share, shift, ring))()


def coarser(pair: Pair, share: Words, bits: int) -> Words:
    """Each drops its low bits, which rounds the value at random and without bias."""
    return np.asarray((share >> np.uint64(bits)) + pair.constant(1) << np.uint64(bits))


async def halve(pair: Pair, share: Words, rings: Words) -> Words:
    """As `truncate` by one bit, but rounding down exactly. Each column has a ring of its own."""
    lifted, top = _lifted(pair, share, rings)
    ends = np.stack([top, lifted & ONE])
    both_top, both_low = (await pair.times(await pair.pick(ends), ends[..., None], 64))[..., 0]
    return np.asarray(_shifted(pair, lifted, top - both_top, rings, ONE) + both_low)


async def select(pair: Pair, flags: Words, values: Words, bits: int = 64) -> Words:
    """⟨flag · vector⟩ modulo 2^bits, for flags in XOR shares: (a ⊕ b)·v = a·v + b·(1 - 2a)·v."""
    by_a, by_b = await pair.pick(flags, by_a=True), await pair.pick(flags)
    own = flags[..., None] * values
    turned = values - own - own
    return np.asarray(
        own + await pair.times(by_a, turned, bits) + await pair.times(by_b, turned, bits)
    )


async def sum_of_squares(pair: Pair, share: Words) -> Words:
    """⟨Σ v²⟩. The cross term is Gilboa's product: B's share enters bit by bit."""
    doubled = share[:, None] << np.arange(64, dtype=np.uint64) << ONE
    cross = await pair.times(await pair.pick(bits_of(share, 64)), doubled[..., None], 64)
    return np.asarray((share * share + cross.sum(axis=(1, 2))).sum(keepdims=True))


def depth_for(low: int, high: int) -> int:
    return (high - low).bit_length()


async def look_up(
    pair: Pair,
    share: Words,
    span: tuple[int, int],
    function: Callable[[Rows], Values],
    dtype: Any,
    xor: bool = False,
) -> Words:
    """Shares of function(v), for v in the span. A tabulates it for each share that B may have."""
    low, depth = span[0], depth_for(*span)

    def tables() -> Values:
        values = (signed(share)[:, None] + np.arange(1 << depth) - low) % (1 << depth) + low
        return function(values).astype(np.int64).astype(dtype)[..., None]

    batch = await pair.pick(bits_of(share, depth))
    return (await pair.entry(batch, tables, 1, dtype, xor))[:, 0].astype(np.uint64)
