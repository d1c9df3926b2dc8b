"""A curve's ⟨f(z)⟩ and ⟨H(z)⟩ from ⟨z⟩, in three round trips and with no comparison.

Shares that are shifted right are still shares of the high bits, give or take a carry. So the first
holder A can tabulate a function of z for each value of a few bits of B's share, and B takes its
entry blindly. A few such tables say whether z is in the middle, within about ±14, or above it. In
the middle one more gives polynomials for z's cell of width one. The result is
middle·polynomial + above.
"""

from functools import cache
from itertools import accumulate, pairwise

import numpy as np
from numpy.polynomial import chebyshev

from secure_vfl.arrays import Planes, Words, blocks, planes_of, signed
from secure_vfl.crypto.fixed_point import quantise
from secure_vfl.crypto.transfer.lookups import packed_flags
from secure_vfl.mpc.arithmetic import chosen, rescaled
from secure_vfl.mpc.comparison import decided
from secure_vfl.mpc.curves import CELL_BITS, START_BITS, Curve
from secure_vfl.mpc.pair import Batch, Pair
from secure_vfl.mpc.post import block_size
from secure_vfl.mpc.shared import Shared, check_room

ZOOM, RANGE_BITS = 5, 7  # A range table has 2^7 cells, each 2^5 times as wide as the last one's.
PIECE_ROWS = 8192  # While one piece travels, the next is worked on, or travels the other way.


def _range_bits(bound: float) -> list[int]:
    """Of each scale. A table of b bits is right for any |z| below 2^b - 3 of its units."""
    bits, units = [RANGE_BITS], bound
    while units >= 2 ** bits[-1] - 3:
        units /= 2**ZOOM
        needed = int(units + 3).bit_length()
        bits.append(max(needed, 3) if needed <= RANGE_BITS + 1 else RANGE_BITS)
    return bits


@cache
def _range_tables(bits: int, finest: bool) -> Words:
    """By A's bits: the verdict for each of B's, which leave out the lowest.

    The two sum to s units, with z in [s, s + 3). A coarse scale's middle is within ±3 of its
    units, or ±96 of the next finer one's.
    """
    size = 1 << bits
    sums = (np.arange(2 * size)[:, None] + 2 * np.arange(size) + size) % (2 * size) - size
    low, high = (-15, 14) if finest else (-3, 1)
    return packed_flags(np.stack([(low <= sums) & (sums < high), high <= sums]))


async def _range(pair: Pair, z: Shared, batches: list[Batch]) -> Planes:
    """XOR shares of two flags: z is in the middle, and z is above it."""

    async def verdict(scale: int, batch: Batch) -> Planes:
        tables, shift = _range_tables(len(batch.bits), not scale), z.bits + ZOOM * scale
        last = tables.shape[-1] - 1
        return await pair.flags(batch, lambda rows: tables[..., z.words[rows] >> shift & last], 2)

    verdicts = await pair.post.turns.together(*map(verdict, range(len(batches)), batches))
    return await decided(pair, np.stack(verdicts))


def _terms(curve: Curve, z: Shared) -> Words:
    """Each T_k of B's fraction, as `Series.coefficients` expects it."""
    bits = np.array(curve.series[0].term_bits)[:, None]
    u = np.ldexp((z.words & (1 << z.bits) - 1).astype(float), 1 - z.bits) - 1
    whole = np.ldexp(chebyshev.chebvander(u, len(bits)).T[1:] + 1, bits - 1).astype(np.int64)
    return np.asarray(whole.clip(0, (1 << bits) - 1).view(np.uint64))


async def _polynomials(
    curve: Curve, z: Shared, by_cell: Batch, by_term: list[Batch], terms: Words, bits: int
) -> Words:
    """⟨Each function less its centre⟩, as if z were in the middle."""
    pair, cells = z.pair, np.arange(1 << CELL_BITS)[:, None]

    def entries(rows: slice) -> Words:
        start = signed(z.words[rows] >> np.uint64(z.bits - START_BITS))
        places = (start >> START_BITS) + cells & len(cells) - 1
        return curve.entries.take(places + (start % (1 << START_BITS) << CELL_BITS), axis=1)

    found = await pair.entry(by_cell, len(cells), curve.fields, entries)
    pair.post.watch("entries", found)
    shares = np.split(found, [*accumulate(len(series.widths) for series in curve.series)][:-1])

    async def term(k: int, batch: Batch) -> dict[int, Words]:
        """B's T_k multiplies B's share of c_k at B, and A's by transfer."""
        users = {at: x for at, x in enumerate(curve.series) if k < len(x.scales)}
        values = np.stack([shares[at][k] for at in users])
        skips = [len(batch.bits) - series.term_bits[k - 1] for series in users.values()]
        crossed = await pair.times(
            batch, values, [x.widths[k] for x in users.values()], None, skips
        )
        if pair.post.name == pair.second:
            crossed += values * (terms[k - 1] >> np.array(skips, np.uint64)[:, None])
        return dict(zip(users, crossed, strict=True))

    products = await pair.post.turns.together(*map(term, range(1, len(by_term) + 1), by_term))
    sums, scales = [], [max(bits, *series.scales) for series in curve.series]
    for at, (series, scale) in enumerate(zip(curve.series, scales, strict=True)):
        parts = [shares[at][0], *(product[at] for product in products if at in product)]
        sums.append(sum(x << scale - had for x, had in zip(parts, series.scales, strict=True)))
    rings = [scale + x.whole_bits + 2 for scale, x in zip(scales, curve.series, strict=True)]
    return await rescaled(pair, np.stack(sums), rings, [scale - bits for scale in scales])


async def _piece(z: Shared, curve: Curve, bits: int) -> Words:
    pair = z.pair
    scales = len(range_bits := _range_bits(z.bound))
    term_bits = curve.series[0].term_bits
    terms = pair.local((len(term_bits), len(z)), lambda: _terms(curve, z))
    # The cell and the finest range share their transfers.
    depths = [1 + RANGE_BITS, *range_bits[1:], *term_bits]

    def choices() -> Planes:
        shifts = [z.bits, *(z.bits + ZOOM * scale + 1 for scale in range(1, scales))]
        numbers = [*(z.words >> shift for shift in shifts), *terms]
        return np.concatenate([*map(planes_of, numbers, depths)])

    batch = await pair.pick(pair.second, pair.local((sum(depths), len(z)), choices, np.uint8))
    units, *others = (batch.part(slice(*x)) for x in pairwise(accumulate(depths, initial=0)))
    by_range, by_term = [units.part(slice(1, None)), *others[: scales - 1]], others[scales - 1 :]
    flags, values = await pair.post.turns.together(
        _range(pair, z, by_range),
        _polynomials(curve, z, units.part(slice(CELL_BITS)), by_term, terms, bits),
    )

    def constants(numbers: list[float]) -> Words:
        words = pair.constant(quantise(np.array(numbers, float), bits).view(np.uint64))
        return np.broadcast_to(words[:, None], (len(words), len(z)))

    raised = [at for at, series in enumerate(curve.series) if series.above]
    steps = [chosen(pair, flags[:1], values + constants([x.centre for x in curve.series]), 64)]
    if raised:
        above = constants([curve.series[x].above for x in raised])
        steps.append(chosen(pair, flags[1:], above, 64, pair.first))
    words, *tops = await pair.post.turns.together(*steps)
    if pair.is_mine and raised:
        words[raised] += tops[0]
    return np.asarray(words)


async def through(z: Shared, curve: Curve, bits: int = 20) -> list[Shared]:
    """Each of the curve's functions of z, with so many fraction bits."""
    shape, pair, z = z.shape, z.pair, z.reshape(-1).finer(START_BITS)
    check_room(max(z.bound, 2**CELL_BITS), z.bits, 62)  # The tables read bits above the bound.
    runs = blocks(len(z), block_size(len(z), PIECE_ROWS)) or [slice(0)]
    pieces = await pair.post.turns.together(*(_piece(z[run], curve, bits) for run in runs))
    words = pair.local((len(curve.series), len(z)), lambda: np.concatenate(pieces, 1))
    bounds = (abs(series.centre) + 2.0**series.whole_bits for series in curve.series)
    return [Shared(x.reshape(shape), bits, b, pair) for x, b in zip(words, bounds, strict=True)]
