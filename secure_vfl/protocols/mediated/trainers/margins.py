"""What both forms of a `shuffled` round share: the shuffle, the margins, and their slopes."""

from asyncio import to_thread
from collections.abc import Callable
from typing import Any, NamedTuple, Self, TypeVar, cast

import numpy as np

from secure_vfl.agreed.settings import Settings
from secure_vfl.arrays import Floats, Rows
from secure_vfl.crypto.fixed_point import quantise
from secure_vfl.crypto.randomness import Stream
from secure_vfl.crypto.scheme import Integers
from secure_vfl.models.optimisers import COEFFICIENT_CAP
from secure_vfl.net.messages import Encrypted, Message
from secure_vfl.protocols.mediated.secure_sum import SecureSum
from secure_vfl.protocols.sizes import Sizes
from secure_vfl.protocols.split import StreamKey

FEATURE_BITS, MARGIN_BITS, SLOPE_BITS = 16, 26, 26
SLOPE, LOSS = 0, 1  # The two columns of the key holder's reply.
THREAD_CELLS = 1 << 17
T = TypeVar("T")


class Shuffle(Message, frozen=True):
    key: StreamKey


class ShuffledMargins(Encrypted, frozen=True):
    """Margins in this round's order, with this round's signs."""


class Shuffling(NamedTuple):
    """What follows from a `Shuffle`, at the server and the parties."""

    key: bytes
    order: Rows
    signs: Integers

    @classmethod
    def of(cls, key: bytes, rows: int) -> Self:
        stream = Stream(key)
        return cls(key, stream.permutation(rows), stream.signs(rows))

    def applied(self, values: Floats) -> Floats:
        return np.asarray(self.signs * values[self.order])


async def computed(sizes: Sizes, function: Callable[..., T], *arguments: Any) -> T:
    """In a thread, unless the sample is so small that handing it over would take longer."""
    if sizes.sampled * sizes.columns < THREAD_CELLS:
        return function(*arguments)
    return await to_thread(function, *arguments)


def margin_sum(settings: Settings, sizes: Sizes) -> SecureSum:
    bound, step = sizes.peak * COEFFICIENT_CAP, settings.margin_step or 0
    return SecureSum(ShuffledMargins, sizes.sampled, bound, MARGIN_BITS, step)


def fraction_bits(sizes: Sizes) -> int:
    """Of a column times a weight times a slope."""
    return FEATURE_BITS + SLOPE_BITS + sizes.weight_bits


def slopes_and_losses(settings: Settings, v: Floats) -> Integers:
    """ℓ′(v) and ℓ(v), side by side."""
    losses, slopes = cast(Any, settings.family.even_part)(v)
    if settings.margin_step:  # The tangent at a rounded margin is off by the error squared.
        losses = losses - slopes * v
    return quantise(np.column_stack([slopes, losses]), SLOPE_BITS)
