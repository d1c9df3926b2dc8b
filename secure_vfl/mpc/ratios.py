"""Quotients and logarithms. A number is doubled until it lies in [1, 2), where curves give both."""

import math
from dataclasses import replace

import numpy as np

from secure_vfl.mpc.arithmetic import multiply, select, truncate
from secure_vfl.mpc.comparison import is_negative
from secure_vfl.mpc.curves import MANTISSA, MANTISSA_CELLS
from secure_vfl.mpc.shared import Shared, aligned, check_room, concatenate, constant, whole_bits
from secure_vfl.mpc.sigmoid import through

BITS = 24  # Of the results.
FEW, DIGIT_BITS = 1024, 3  # For so few numbers, more comparisons at once cost less than the waits.


async def _doubled(both: Shared, step: int, most: int) -> tuple[Shared, Shared]:
    """Doubles `step` times over, up to `most` times, while the first of the last axis stays below
    2. It also gives the number of doublings."""
    pair, lengths = both.pair, step * np.arange(most)
    small = await is_negative(both[..., :1] - np.ldexp(2.0, -step - lengths))
    # The flags are set up to some point, so the rises that they select add up to one product.
    rises = [(both * (((1 << step) - 1) << int(length)))[..., None, :] for length in lengths]
    more, counted = await pair.post.turns.together(
        select(small, concatenate(rises, -2)),
        select(small, constant(pair, np.full((*both.shape[:-1], most), step), 0)),
    )
    return replace(both + more.sum(-2), bound=2.0), counted.sum(-1)


async def divide(values: Shared, by: Shared) -> tuple[Shared, Shared]:
    """values / by, to 1e-4 of its size, and log(by), to 1e-4. It needs 0 ≤ values ≤ by.

    `values` has one more axis than `by`, at the end. `by` is raised by a unit, so that it is not 0.
    """
    values, by = aligned([values, by])
    by, pair = by + 2.0**-by.bits, by.pair
    check_room(by.bound, by.bits, 61)
    top = max(2, whole_bits(by.bound, by.bits))
    # Its words now stand for a number below 2.
    both = replace(concatenate([by[..., None], values], -1), bits=top - 1, bound=2.0)
    doublings = constant(pair, np.zeros(by.shape), 0)
    digit = DIGIT_BITS if by.words.size <= FEW else 1
    for place in reversed(range(0, (top - 1).bit_length(), digit)):
        step = 1 << place
        both, count = await _doubled(both, step, min((1 << digit) - 1, (top - 1) // step))
        doublings += count
    both = await truncate(both, BITS)
    log, inverse = await through((both[..., 0] - 1.5) * MANTISSA_CELLS, MANTISSA, BITS)
    ratios = replace(await truncate(await multiply(both[..., 1:], inverse), BITS), bound=1.001)
    return ratios, log + (top - 1 - by.bits - doublings).times(math.log(2), BITS)


async def logarithm(x: Shared) -> Shared:
    """Of values that are not negative. See `divide`."""
    return (await divide(x[..., None], x))[1]
