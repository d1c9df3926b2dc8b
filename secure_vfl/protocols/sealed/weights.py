"""Each pick's weight w = 1/Σπ, and ⟨w·x⟩. Neither A nor B learns a weight.

If the label party weighs its rows by ω, the weight is w·ω.
"""

import math

import numpy as np

from secure_vfl.arrays import Floats
from secure_vfl.coresets.guided import LEVELS_AN_OCTAVE
from secure_vfl.mpc import Bits, Session, Shared
from secure_vfl.protocols.sealed.ranges import SLACK, WEIGHT, Ranges
from secure_vfl.protocols.sealed.sample import Sample


def rounded(ranges: Ranges, weights: Floats, dithers: Floats) -> Floats:
    """ω, rounded at random without bias: to a level for a draw, and otherwise to WEIGHT bits."""
    if not ranges.drawn:
        return np.asarray(np.ldexp(np.floor(np.ldexp(weights, WEIGHT) + dithers), -WEIGHT))
    one, most = ranges.weight_levels
    steps = np.exp2((np.arange(most + 1) - one) / LEVELS_AN_OCTAVE)
    return np.asarray(np.floor(np.interp(weights, steps, np.arange(most + 1)) + dithers))


async def of_picks(session: Session, ranges: Ranges, picks: Sample, dithers: Floats) -> Bits:
    """The dithers are A's: a number in [0, 1) for each pick and partner."""
    parties, top = len(ranges.counts), ranges.top_level(-1)
    lowest = -math.ceil(LEVELS_AN_OCTAVE * math.log2(parties)) - parties  # Each sum may round down.
    # level(π + π′) - level(π) follows from level(π) - level(π′).
    gaps = np.arange(lowest - ranges.top_level(0), top + 1)
    changes = -LEVELS_AN_OCTAVE * np.logaddexp2(0, gaps / LEVELS_AN_OCTAVE)
    *partners, total = (level[:, 0] for level in picks.levels)
    for level, dither in zip(partners, dithers.T, strict=True):
        total += await session.lookup(total - level, changes, int(gaps[0]), dithers=dither)
    one, most = ranges.weight_levels if ranges.sizes.spread else (0, 0)
    if ranges.sizes.spread:
        total += picks.weights[:, 0] - one
    levels = np.arange(lowest - one, top + most - one + 1)
    weights = np.exp2(levels / LEVELS_AN_OCTAVE).clip(max=SLACK * ranges.heaviest)
    return await session.lookup_bits(total, weights, int(levels[0]), WEIGHT)


async def weighted(
    session: Session, ranges: Ranges, sample: Sample, rows: Shared, dithers: Floats
) -> Shared:
    """⟨w·ω·row⟩ for the sample's data rows."""
    bound, why = SLACK * ranges.weighted_cell, "no π is below its floor"
    if ranges.drawn:
        w = await of_picks(session, ranges, sample, dithers)
        return await session.scale(w, rows, ranges.weighted_bits, bound, why)
    if ranges.sizes.spread:
        rows = session.within(await session.multiply(rows, sample.weights[:, 0]), bound, why)
    return await session.truncate(rows, ranges.weighted_bits)
