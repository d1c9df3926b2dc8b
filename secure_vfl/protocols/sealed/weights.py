"""Each pick's weight w = 1/Σπ, and ⟨w·x⟩. Neither A nor B learns a weight.

If the label party weighs its rows by ω, the weight is w·ω.
"""

import math
from functools import partial

import numpy as np

from secure_vfl.arrays import Floats, Rows, Words, bits_of
from secure_vfl.coresets.guided import LEVELS_AN_OCTAVE
from secure_vfl.protocols.sealed import shares
from secure_vfl.protocols.sealed.pair import Pair
from secure_vfl.protocols.sealed.ranges import ROW, WEIGHT, Ranges, whole_bits


def spans(ranges: Ranges) -> tuple[tuple[int, int], tuple[int, int]]:
    """Of a weight's level, and of that of a sum of probabilities less one party's level."""
    parties, top = len(ranges.counts), ranges.top_level(-1)
    lowest = -math.ceil(LEVELS_AN_OCTAVE * math.log2(parties)) - parties  # Each sum may round down.
    one, most = ranges.weight_levels if ranges.sizes.spread else (0, 0)
    return (lowest - one, top + most - one), (lowest - ranges.top_level(0), top)


def rounded(ranges: Ranges, own: Floats, dithers: Floats) -> Rows:
    """ω, rounded at random without bias: to a level for a draw, and otherwise to WEIGHT bits."""
    if not ranges.drawn:
        return np.asarray(np.floor(np.ldexp(own, WEIGHT) + dithers), np.int64)
    one, most = ranges.weight_levels
    steps = np.exp2((np.arange(most + 1) - one) / LEVELS_AN_OCTAVE)
    return np.asarray(np.floor(np.interp(own, steps, np.arange(most + 1)) + dithers), np.int64)


def weight_bits(ranges: Ranges) -> int:
    return int(ranges.heaviest * 2**WEIGHT + 1).bit_length()


def ring_bits(ranges: Ranges) -> int:
    return whole_bits(ranges.weighted_cell) + ranges.weighted_bits + WEIGHT + 2


def _change(dither: Floats, gaps: Rows) -> Floats:
    """level(π + π′) - level(π), from level(π) - level(π′). It rounds at random, without bias."""
    exact = -LEVELS_AN_OCTAVE * np.logaddexp2(0, gaps / LEVELS_AN_OCTAVE)
    return np.asarray(np.floor(exact + dither[:, None]))


async def weights(pair: Pair, ranges: Ranges, levels: Words, own: Words, dithers: Floats) -> Words:
    """XOR shares of w, given ⟨the levels⟩ of each π and of any ω.

    The dithers are A's: a number in [0, 1) for each pick and partner.
    """
    (totals, gaps), total = spans(ranges), levels[:, -1]
    for level, dither in zip(levels.T[:-1], dithers.T, strict=True):
        change = partial(_change, dither)
        total = total + await shares.look_up(pair, total - level, gaps, change, np.uint16)

    if ranges.sizes.spread:
        total = total + own - pair.constant(ranges.weight_levels[0])

    def weight(level: Rows) -> Floats:
        return np.asarray(np.rint(np.exp2(level / LEVELS_AN_OCTAVE + WEIGHT).clip(max=2**32 - 1)))

    return await shares.look_up(pair, total, totals, weight, np.uint32, xor=True)


async def weighted(pair: Pair, ranges: Ranges, w: Words, rows: Words) -> Words:
    """⟨w·x⟩, by one `select` for each bit of w. A higher bit needs fewer of the product's."""
    ring, bits = ring_bits(ranges), bits_of(w, weight_bits(ranges))
    # Shifted shares are right in a smaller ring, which is all that is needed here.
    short = (rows >> np.uint64(ROW - ranges.weighted_bits)) + pair.constant(1)
    total = np.zeros_like(rows)
    for first in range(0, bits.shape[1], 8):
        flags = bits[:, first : first + 8]
        doubled = short[:, None] << np.arange(flags.shape[1], dtype=np.uint64)[:, None]
        total += (await shares.select(pair, flags, doubled, ring - first)).sum(1) << np.uint64(
            first
        )
    return await shares.truncate(pair, total, WEIGHT, ring)


async def times_own(pair: Pair, ranges: Ranges, own: Words, values: Words, spare: int = 0) -> Words:
    """⟨ω·v⟩ with `spare` fewer fraction bits, by Gilboa's product. B's `own` is all zeros."""
    bits = bits_of(own, weight_bits(ranges))
    doubled = values[:, None] << np.arange(bits.shape[1], dtype=np.uint64)[:, None]
    crossed = (await pair.times(await pair.pick(bits, by_a=True), doubled, 64)).sum(axis=1)
    return await shares.truncate(pair, own[:, None] * values + crossed, WEIGHT + spare)
