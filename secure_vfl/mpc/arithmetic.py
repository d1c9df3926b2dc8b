"""Arithmetic on shares by oblivious transfer. ⟨v⟩ is a pair of words that add to v."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from secure_vfl.arrays import Floats, Planes, Words, planes_of, signed
from secure_vfl.crypto.fields import Fields
from secure_vfl.errors import ProtocolError
from secure_vfl.mpc.pair import Pair
from secure_vfl.mpc.shared import (
    Bits,
    Shared,
    check_room,
    same_pair,
    signed_bits,
    whole_bits,
    within,
)


def planes(pair: Pair, words: Words, depth: int) -> Planes:
    found: Planes = pair.local((depth, *words.shape), lambda: planes_of(words, depth), np.uint8)
    return found


async def widened(pair: Pair, share: Words, rings: Sequence[int], shifts: Sequence[int]) -> Words:
    """From ⟨v⟩ modulo 2^ring, with |v| < 2^(ring-2), to ⟨v / 2^shift⟩ modulo 2⁶⁴, for each row.

    It is rounded down, and is one less still if the low bits of the two shares carry.
    """
    ring, shift = (np.array(x, np.uint64)[:, None] for x in (rings, shifts))
    # v + 2^(ring-2) has no top bit. So its shares wrap exactly if either has one.
    lift = pair.constant(np.uint64(1) << ring - 2)
    lifted = pair.local(share.shape, lambda: share + lift & ~np.uint64(0) >> 64 - ring)
    top = pair.local((1, share.size), lambda: (lifted >> ring - 1).reshape(1, -1))
    batch = await pair.pick(pair.second, planes(pair, top[0], 1))
    both = await pair.times(batch, top, [int((64 - ring + shift).max())])

    def unwrapped() -> Words:
        wraps = (top - both).reshape(share.shape)
        return np.asarray((lifted >> shift) - (wraps << ring - shift) - (lift >> shift))

    return np.asarray(pair.local(share.shape, unwrapped))


async def rescaled(pair: Pair, share: Words, rings: Sequence[int], shifts: Sequence[int]) -> Words:
    """As `widened`, but rounded at random without bias: ⌊(v - 1)/2^shift⌋ + 1 - carry."""
    one = pair.constant(1)
    wide = await widened(pair, pair.local(share.shape, lambda: share - one), rings, shifts)
    return np.asarray(pair.local(share.shape, lambda: wide + one))


async def truncate(x: Shared, bits: int) -> Shared:
    """To so many fraction bits. It rounds up or down at random, without bias."""
    if bits >= x.bits:
        return x.finer(bits)
    check_room(x.bound + 2.0**-x.bits, x.bits, 62)
    shift, bound = x.bits - bits, x.bound + 2.0**-bits
    if x.owner:  # It rounds to the nearest, alone.
        half = 1 << shift - 1
        return x.mapped(
            lambda v: (signed(v) + half >> shift).view(np.uint64), bits=bits, bound=bound
        )
    words = await rescaled(x.pair, x.words.reshape(1, -1), [64], [shift])
    return Shared(words.reshape(x.shape), bits, bound, x.pair)


def _dropped(x: Shared, shift: int) -> Words:
    """Shares modulo 2^(64-shift) of x / 2^shift, rounded as by `rescaled`, with no transfer."""
    one = x.pair.constant(1)
    return x.mapped(lambda words: (words - one >> shift) + one).words


def blur(x: Shared, bits: int) -> Shared:
    """Rounds at random to so many fraction bits, with no message. The scale stays as it was."""
    shift = x.bits - bits
    rounded = replace(x, words=_dropped(x, shift), bound=x.bound + 2.0**-bits, owner=None)
    return rounded.mapped(lambda words: words << shift)


def _by_row(x: Shared, leading: tuple[int, ...]) -> Words:
    if x.shape[: len(leading)] != leading:
        cause = f"an array of shape {x.shape} cannot be multiplied by one of {leading}"
        raise ProtocolError(cause, "give the second the first's shape, or its leading axes")
    return x.words.reshape(math.prod(leading), math.prod(x.shape[len(leading) :])).T


async def chosen(
    pair: Pair, bits: Planes, values: Words, ring: int, owner: str | None = None
) -> Words:
    """⟨w·v⟩ modulo 2^ring, for w in XOR shares. For each bit, (a ⊕ b)·v = a·v + b·(1 - 2a)·v.

    If the values have an `owner`, the other's share of them is zero, and one direction will do.
    """
    signs = pair.local(bits.shape, lambda: 1 - 2 * bits.astype(np.uint64))

    async def crossed(sender: str) -> Words:
        batch = await pair.pick(pair.other(sender), bits)
        return await pair.times(batch, values, [ring] * len(values), signs)

    terms = await pair.post.turns.together(*map(crossed, [owner] if owner else pair.holders))
    powers = np.uint64(1) << np.arange(len(bits), dtype=np.uint64)
    return np.asarray(pair.local(values.shape, lambda: sum(terms, powers @ bits * values)))


def _flat(w: Bits) -> Planes:
    return w.planes.reshape(len(w.planes), math.prod(w.shape))


async def select(w: Bits, x: Shared) -> Shared:
    """w·x, exactly. For a flag that is x or zero. w has x's shape, or its leading axes."""
    words = await chosen(same_pair([w, x]), _flat(w), _by_row(x, w.shape), 64, x.owner)
    return Shared(words.T.reshape(x.shape), w.bits + x.bits, w.bound * x.bound, x.pair)


async def scale(w: Bits, x: Shared, bits: int, bound: float, why: str) -> Shared:
    """w·x with `bits` fraction bits, given a `bound` on it. Only the bits that it needs travel."""
    pair, x = same_pair([w, x]), x.finer(bits)
    check_room(bound, x.bits + w.bits, 62)
    ring, short = whole_bits(bound, bits + w.bits) + 2, replace(x, words=_dropped(x, x.bits - bits))
    product = await chosen(pair, _flat(w), _by_row(short, w.shape), ring)
    words = await rescaled(pair, product.reshape(1, -1), [ring], [w.bits])
    found = Shared(words.reshape(product.shape).T.reshape(x.shape), bits, math.inf, pair)
    return within(found, bound, why)


async def multiply(x: Shared, y: Shared) -> Shared:
    """x·y, cell by cell. y has x's shape, or its leading axes, and enters bit by bit."""
    pair, values, factors = same_pair([x, y]), _by_row(x, y.shape), y.words.reshape(-1)
    # An owner's y is short. Raised until it has no sign, it needs only so many transfers.
    depth = signed_bits(y.bound, y.bits) if y.owner else 64
    raised = np.uint64(1 << depth - 1 if y.owner else 0)

    async def crossed(chooser: str) -> Words:
        batch = await pair.pick(
            chooser, planes(pair, pair.local(factors.shape, lambda: factors + raised), depth)
        )
        term = await pair.times(batch, values, [64] * len(values))
        return term - raised * values if pair.post.name == pair.other(chooser) else term

    choosers = [name for name in pair.holders if name != x.owner and y.owner in (None, name)]
    if x is y and choosers:  # The two cross terms of a square are equal.
        terms = [await crossed(pair.second)] * 2
    else:
        terms = await pair.post.turns.together(*map(crossed, choosers))
    words = pair.local(values.shape, lambda: sum(terms, values * factors)).T.reshape(x.shape)
    return Shared(words, x.bits + y.bits, x.bound * y.bound, pair, None if choosers else x.owner)


async def _entries(
    x: Shared, table: Floats, first: int, width: int, dithers: Floats | None, xor: bool
) -> Words:
    """The first holder tabulates the result for each share that the second may have."""
    if x.bits:
        raise ProtocolError("a table's index has fraction bits", "`round` it first")
    pair, depth = x.pair, max(1, (len(table) - 1).bit_length())
    within(2 * (x - first) - (len(table) - 1), len(table) - 1, "an index lies within its table")
    places, index = np.arange(1 << depth)[:, None], signed(x.words).reshape(-1)
    filled = np.concatenate([table, np.zeros(len(places) - len(table))])

    def entries(rows: slice) -> Words:
        values = filled[index[rows] - first + places & len(places) - 1]
        values += 0.5 if dithers is None else dithers.reshape(-1)[rows]
        return np.asarray(np.floor(values[None]).astype(np.int64).view(np.uint64))

    batch = await pair.pick(pair.second, planes(pair, x.words.reshape(-1), depth))
    return await pair.entry(batch, len(places), Fields([width]), entries, xor)


async def lookup(
    x: Shared, table: Floats, first: int = 0, bits: int = 0, dithers: Floats | None = None
) -> Shared:
    """table[x - first], for whole numbers x that lie within a public table.

    It is rounded to `bits`: to the nearest, or by the first holder's `dithers` in [0, 1).
    """
    bound = float(np.abs(table).max()) + 2.0**-bits
    check_room(bound, bits, 62)
    width = whole_bits(bound, bits) + 2
    narrow = await _entries(x, np.ldexp(table, bits), first, width, dithers, xor=False)
    return Shared(
        (await widened(x.pair, narrow, [width], [0])).reshape(x.shape), bits, bound, x.pair
    )


async def lookup_bits(x: Shared, table: Floats, first: int = 0, bits: int = 0) -> Bits:
    """The same in XOR shares, for a table with no negative entry."""
    scaled = np.rint(np.ldexp(table, bits))
    depth = max(1, int(scaled.max()).bit_length())
    words = await _entries(x, scaled, first, depth, None, xor=True)
    return Bits(planes(x.pair, words.reshape(x.shape), depth), x.pair, bits, scaled.max() / 2**bits)
