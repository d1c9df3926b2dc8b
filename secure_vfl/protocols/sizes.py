"""The public numbers of a job, how they are announced, and the bounds that follow from them."""

import math
from typing import Annotated, TypeAlias

import numpy as np
from msgspec import Meta

from secure_vfl.arrays import Floats
from secure_vfl.crypto.fixed_point import quantise
from secure_vfl.crypto.scheme import Integers
from secure_vfl.errors import CapacityError, DataError
from secure_vfl.net.messages import Message
from secure_vfl.protocols.bill import Bill
from secure_vfl.protocols.roles import Client, Party, Server
from secure_vfl.protocols.views import Declaration, Leak, Stake, Who

MAX_ROWS, MAX_FEATURES = 100_000_000, 2_000
BLOCK_ROWS = 8_192  # Vectors with a ciphertext for each row travel in blocks of this many.
WEIGHT_BITS = 16
WEIGHT_SLACK = 256  # The weights' sum is n on average, and may be this many times that.

RowCount: TypeAlias = Annotated[int, Meta(ge=0, le=MAX_ROWS)]
Width: TypeAlias = Annotated[int, Meta(ge=0)]


class OwnWidth(Message, frozen=True):
    columns: Width


class Sizes(Message, frozen=True):
    rows: RowCount
    """n, the training rows."""
    sampled: RowCount
    """Those that training runs on."""
    widths: tuple[Width, ...]
    """Each party's features. The label party's come last, and end with the intercept."""

    @property
    def columns(self) -> int:
        return sum(self.widths)

    def own(self, place: int) -> slice:
        return slice(sum(self.widths[:place]), sum(self.widths[: place + 1]))

    @property
    def weight_bits(self) -> int:
        return WEIGHT_BITS if self.sampled < self.rows else 0

    @property
    def peak(self) -> float:
        """A bound on any cell: a standardised value is at most √n, and a logistic target is 2."""
        return math.sqrt(self.rows) + 2

    @property
    def product_bound(self) -> float:
        """A bound on Σ w·|a·b| for any columns a and b. Unweighted, Cauchy–Schwarz gives it."""
        return self.rows * (WEIGHT_SLACK * self.peak**2 if self.weight_bits else 5)

    def check_columns(self, block: Floats) -> None:
        """What `peak` and `product_bound` rely on."""
        squares = np.einsum("ij,ij->j", block, block)
        if not (np.abs(block).max(initial=0) <= self.peak and (squares < 5 * self.rows).all()):
            raise CapacityError("a standardised column is beyond its bound", "rescale or drop it")

    def quantise_weights(self, weights: Floats) -> Integers:
        whole: Integers = np.maximum(quantise(weights, self.weight_bits), 1)
        if whole.sum(dtype=float) > WEIGHT_SLACK * self.rows << self.weight_bits:
            raise CapacityError(
                "the draw gave extreme weights", "run again with a larger --coreset"
            )
        return whole


DECLARATION = Declaration(
    {Who.SERVER: (OwnWidth,), Who.PARTY | Who.KEY_HOLDER: (Sizes,)},
    (
        Leak(
            "sizes",
            Who.EVERYONE,
            Stake.SIZES,
            "the number of rows, of each party's columns, and of rounds",
            worst="How many of each party's columns and levels are too rare to be used.",
        ),
    ),
)


async def server(me: Server, rows: int, sampled: int) -> Sizes:
    widths = tuple([(await channel.receive(OwnWidth)).columns for channel in me.parties])
    if sum(widths) > MAX_FEATURES + 1:
        raise DataError(
            f"the parties have {sum(widths) - 1:,} features, and the limit is {MAX_FEATURES:,}",
            "leave some columns out with --drop",
        )
    await me.tell_everyone(sizes := Sizes(rows, sampled, widths))
    return sizes


async def listen(me: Client) -> Sizes:
    sizes = await me.server.receive(Sizes)
    fitting = len(sizes.widths) == me.party_count and 0 < sizes.columns <= MAX_FEATURES + 1
    if not (fitting and 0 < sizes.sampled <= sizes.rows):
        raise me.server.breach("sizes that do not fit the job")
    return sizes


async def party(me: Party, rows: int, sampled: int, features: int) -> Sizes:
    await me.server.send(OwnWidth(width := features + me.has_label))
    sizes = await listen(me)
    if (sizes.rows, sizes.sampled, sizes.widths[me.place]) != (rows, sampled, width):
        raise me.server.breach("sizes that do not fit this party's data")
    return sizes


def cost(bill: Bill, sizes: Sizes) -> None:
    bill.note(OwnWidth(max(sizes.widths)), bill.parties)
    bill.note(sizes, bill.parties + 1)
    bill.wait(2)
