"""A curve's ⟨f(z)⟩ and ⟨H(z)⟩ from ⟨z⟩, in three round trips and with no comparison.

Shares that are shifted right are still shares of the high bits, give or take a carry. So A can
tabulate a function of z for each value of a few bits of B's share, and B takes its entry blindly.
Four such tables say whether z is in the middle, within about ±14, or above it. In the middle a
fifth gives polynomials for z's cell of width one. The result is middle·polynomial + above.
"""

from functools import cache

import numpy as np

from secure_vfl.arrays import Words, bits_of
from secure_vfl.crypto.fixed_point import quantise
from secure_vfl.crypto.transfer.lookups import Values, pack_flags
from secure_vfl.protocols.sealed import shares
from secure_vfl.protocols.sealed.curves import CELL_BITS, START_BITS, Curve
from secure_vfl.protocols.sealed.pair import Pair
from secure_vfl.protocols.sealed.ranges import MARGIN

SCALES, ZOOM, RANGE_BITS = 4, 5, 7  # Each range table has 2^7 cells, 2^5 times the last one's.
LARGEST = 125 << ZOOM * (SCALES - 1)
"""The tables are right for any |z| below this."""


@cache
def _range_tables() -> Words:
    """By scale and by A's eight bits: the flags for each of B's seven, which leave out the lowest.

    The two sum to s units, with z in [s, s + 3). A coarse scale's middle is within ±3 of its
    units, or ±96 of the next finer one's, whose table is right up to ±125.
    """
    sums = (np.arange(256)[:, None] + 2 * np.arange(128) + 128) % 256 - 128
    edges = [(-15, 14), *[(-3, 1)] * (SCALES - 1)]
    flags = [np.stack([(low <= sums) & (sums < high), high <= sums], 1) for low, high in edges]
    return pack_flags(np.array(flags))


@cache
def _joining_tables() -> Words:
    """By A's shares of all the flags. The coarsest scale that is not in its middle decides."""
    every = np.arange(1 << 2 * SCALES)
    flags = bits_of(every[:, None] ^ every, 2 * SCALES) == 1
    middle, above = np.ones(flags.shape[:2], bool), np.zeros(flags.shape[:2], bool)
    for scale in reversed(range(SCALES)):
        above |= middle & flags[..., 2 * scale + 1]
        middle &= flags[..., 2 * scale]
    return pack_flags(np.stack([middle, above], 1))


def _cell_tables(curve: Curve, z: Words) -> Values:
    fraction, cell = z >> MARGIN - START_BITS & (1 << START_BITS) - 1, z >> MARGIN
    cells = cell[:, None] + np.arange(1 << CELL_BITS, dtype=np.uint64) & (1 << CELL_BITS) - 1
    return np.asarray(curve.polynomials[fraction[:, None], cells])


def _powers(curve: Curve, z: Words) -> list[Values]:
    """Each power of u, plus one, in its bits."""
    u = np.ldexp((z & (1 << MARGIN) - 1).astype(float), 1 - MARGIN) - 1
    rounded = [
        (np.rint(np.ldexp(u**k + 1, bits - 1)), bits) for k, bits in enumerate(curve.power_bits, 1)
    ]
    return [own.clip(0, (1 << bits) - 1).astype(curve.dtype) for own, bits in rounded]


async def through(pair: Pair, curve: Curve, z: Words, fraction_bits: int) -> Words:
    """Two columns: f and H."""
    rows, scales, terms, dtype = len(z), np.arange(SCALES), curve.terms, curve.dtype
    units, powers = z[:, None] >> (MARGIN + ZOOM * scales).astype(np.uint64), _powers(curve, z)
    by_range = await pair.pick(bits_of(units.ravel() >> 1, RANGE_BITS))
    by_cell = await pair.pick(bits_of(z >> MARGIN, CELL_BITS))
    by_power = [
        await pair.pick(bits_of(*own)) for own in zip(powers, curve.power_bits, strict=True)
    ]

    flags = await pair.flags(
        by_range, lambda: _range_tables()[scales, units & 255].reshape(rows * SCALES, 2, -1), 2
    )
    entries = await pair.entry(by_cell, lambda: _cell_tables(curve, z), sum(terms), dtype)
    pair.me.holds("entries", entries)
    values, *coefficients = np.split(entries.copy(), np.cumsum(terms[:-1]), axis=1)
    for batch, own, power, bits in zip(
        by_power, coefficients, powers, curve.power_bits, strict=True
    ):
        # B's power multiplies B's share of a coefficient at B, and A's by transfer.
        doubled = own[:, None] << np.arange(bits, dtype=dtype)[:, None]
        crossed = (await pair.times(batch, doubled, curve.ring)).sum(axis=1, dtype=dtype)
        known = (0 if pair.is_a else power[:, None]) - np.full(1, 1 << bits - 1, dtype)
        values[:, : own.shape[1]] += crossed + own * known

    flags = flags.reshape(rows, 2 * SCALES)
    joining = await pair.pick(flags)
    widen = await shares.truncation(
        pair, values.astype(np.uint64), curve.value_bits - fraction_bits, curve.ring
    )
    index = flags @ (1 << np.arange(2 * SCALES, dtype=np.uint64))
    middle, above = (await pair.flags(joining, lambda: _joining_tables()[index], 2)).T
    tops = quantise(np.array(curve.above, float), fraction_bits).view(np.uint64) * pair.constant(1)
    choices = np.column_stack([await widen(), np.tile(tops, (rows, 1))])

    flags = np.column_stack([middle, middle, *[above] * len(tops)])
    chosen = (await shares.select(pair, flags, choices[..., None]))[..., 0]
    chosen[:, : len(tops)] += chosen[:, 2:]
    return chosen[:, :2]
