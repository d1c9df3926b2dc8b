"""⟨σ(z)⟩ and the binary entropy ⟨H(σ(z))⟩ from ⟨z⟩, in three round trips and with no comparison.

Shares that are shifted right are still shares of the high bits, give or take a carry. So A can
tabulate a function of z for each value of a few bits of B's share, and B takes its entry blindly.
Four such tables say whether z is in the middle, within about ±14, or above it. In the middle a
fifth gives polynomials for z's cell of width one. The result is middle·polynomial + above.
"""

from functools import cache

import numpy as np
from scipy.special import entr, expit

from secure_vfl.arrays import Floats, Words, bits_of
from secure_vfl.crypto.transfer.lookups import Values, pack_flags
from secure_vfl.protocols.sealed import shares
from secure_vfl.protocols.sealed.pair import Pair
from secure_vfl.protocols.sealed.ranges import MARGIN

SCALES, ZOOM, RANGE_BITS = 4, 5, 7  # Each range table has 2^7 cells, 2^5 times the last one's.
LARGEST = 125 << ZOOM * (SCALES - 1)
"""The tables are right for any |z| below this."""
CELL_BITS, START_BITS = 5, 13  # 32 cells, which start at A's fraction to 13 bits.
POWER_BITS = 12, 9, 7  # Of u, u² and u³, for B's fraction u in [-1, 1).
TERMS = 2, 2, 2, 1  # How many polynomials have each power: σ is a cubic, and H a quadratic.
RING, VALUE_BITS = 32, 29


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


def entropy(z: Floats) -> Floats:
    return np.asarray(entr(expit(z)) + entr(expit(-z)))


@cache
def _polynomials() -> Values:
    """By where z's cell starts: the coefficients, power by power, through Chebyshev's nodes."""
    half = 1 << CELL_BITS - 1
    starts = ((np.arange(1 << CELL_BITS + START_BITS) + 0.5) / 2**START_BITS + half) % (
        2 * half
    ) - half
    fitted = []
    for function, count in [(expit, 4), (entropy, 3)]:
        nodes = np.polynomial.chebyshev.chebpts1(count)
        solving = np.linalg.inv(np.vander(nodes, increasing=True))
        fitted.append(solving @ function(starts + (nodes[:, None] + 1) / 2))
    scales = [VALUE_BITS, *(VALUE_BITS + 1 - bits for bits in POWER_BITS)]
    scaled = [
        np.ldexp(own[k], scales[k]) for k, terms in enumerate(TERMS) for own in fitted[:terms]
    ]
    by_start = np.rint(scaled).astype(np.int64).astype(np.uint32).T
    return np.ascontiguousarray(by_start.reshape(2 * half, -1, sum(TERMS)).swapaxes(0, 1))


def _cell_tables(z: Words) -> Values:
    fraction, cell = z >> MARGIN - START_BITS & (1 << START_BITS) - 1, z >> MARGIN
    cells = cell[:, None] + np.arange(1 << CELL_BITS, dtype=np.uint64) & (1 << CELL_BITS) - 1
    return np.asarray(_polynomials()[fraction[:, None], cells])


def _powers(z: Words) -> list[Values]:
    """Each power of u, plus one, in its bits."""
    u = np.ldexp((z & (1 << MARGIN) - 1).astype(float), 1 - MARGIN) - 1
    rounded = [
        (np.rint(np.ldexp(u**k + 1, bits - 1)), bits) for k, bits in enumerate(POWER_BITS, 1)
    ]
    return [own.clip(0, (1 << bits) - 1).astype(np.uint32) for own, bits in rounded]


async def sigmoid_and_entropy(pair: Pair, z: Words, fraction_bits: int) -> Words:
    """Two columns. σ is within 1e-4 of the truth, and H within 2e-3."""
    rows, scales = len(z), np.arange(SCALES)
    units, powers = z[:, None] >> (MARGIN + ZOOM * scales).astype(np.uint64), _powers(z)
    by_range = await pair.pick(bits_of(units.ravel() >> 1, RANGE_BITS))
    by_cell = await pair.pick(bits_of(z >> MARGIN, CELL_BITS))
    by_power = [await pair.pick(bits_of(*own)) for own in zip(powers, POWER_BITS, strict=True)]

    flags = await pair.flags(
        by_range, lambda: _range_tables()[scales, units & 255].reshape(rows * SCALES, 2, -1), 2
    )
    entries = await pair.entry(by_cell, lambda: _cell_tables(z), sum(TERMS), np.uint32)
    pair.me.holds("entries", entries)
    values, *coefficients = np.split(entries.copy(), np.cumsum(TERMS[:-1]), axis=1)
    for batch, own, power, bits in zip(by_power, coefficients, powers, POWER_BITS, strict=True):
        # B's power multiplies B's share of a coefficient at B, and A's by transfer.
        doubled = own[:, None] << np.arange(bits, dtype=np.uint32)[:, None]
        crossed = (await pair.times(batch, doubled, RING)).sum(axis=1, dtype=np.uint32)
        known = (0 if pair.is_a else power[:, None]) - np.full(1, 1 << bits - 1, np.uint32)
        values[:, : own.shape[1]] += crossed + own * known

    flags = flags.reshape(rows, 2 * SCALES)
    joining = await pair.pick(flags)
    widen = await shares.truncation(
        pair, values.astype(np.uint64), VALUE_BITS - fraction_bits, RING
    )
    index = flags @ (1 << np.arange(2 * SCALES, dtype=np.uint64))
    middle, above = (await pair.flags(joining, lambda: _joining_tables()[index], 2)).T
    choices = np.column_stack([await widen(), np.full(rows, pair.constant(1 << fraction_bits))])

    chosen = await shares.select(pair, np.column_stack([middle, middle, above]), choices[..., None])
    return np.column_stack([chosen[:, 0, 0] + chosen[:, 2, 0], chosen[:, 1, 0]])
