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
    for step in (1 << k for k in reversed(range((top - 1).bit_length()))):
        small = await is_negative(both[..., 0] - 2.0 ** (1 - step))
        more, counted = await pair.post.turns.together(
            select(small, both * ((1 << step) - 1)),
            select(small, constant(pair, np.full(by.shape, step), 0)),
        )
        both, doublings = replace(both + more, bound=2.0), doublings + counted
    both = await truncate(both, BITS)
    log, inverse = await through((both[..., 0] - 1.5) * MANTISSA_CELLS, MANTISSA, BITS)
    ratios = replace(await truncate(await multiply(both[..., 1:], inverse), BITS), bound=1.001)
    return ratios, log + (top - 1 - by.bits - doublings).times(math.log(2), BITS)


async def logarithm(x: Shared) -> Shared:
    """Of values that are not negative. See `divide`."""
    return (await divide(x[..., None], x))[1]
