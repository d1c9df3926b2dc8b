"""One pass that opens ZᵀWZ to the server, for Z = (features, 1, target).

Columns travel in chunks of one ciphertext a row, and only the lower triangle is computed.
"""

from asyncio import to_thread
from typing import NamedTuple

import numpy as np

from secure_vfl.arrays import Floats, blocks, span
from secure_vfl.crypto.fixed_point import bits_for, dequantise, quantise
from secure_vfl.crypto.scheme import Integers, Layout
from secure_vfl.models.objective import SquaredLoss
from secure_vfl.models.quadratic import minimise_quadratic
from secure_vfl.net.messages import Encrypted
from secure_vfl.protocols.cipher import Cipher
from secure_vfl.protocols.fitting import Fit, penalty_for, squared_loss
from secure_vfl.protocols.roles import KeyHolder, Party, Server
from secure_vfl.protocols.secure_sum import open_masked, reveal
from secure_vfl.protocols.sizes import BLOCK_ROWS, Sizes
from secure_vfl.protocols.views import Declaration, Leak, Who

FEATURE_BITS = 26  # Collinear columns need this many at a small λ.


class RowParts(Encrypted, frozen=True):
    pass


class WeightedRows(Encrypted, frozen=True):
    pass


class GramRows(Encrypted, frozen=True):
    pass


DECLARATION = Declaration(
    {Who.SERVER: (RowParts, GramRows), Who.PARTY: (WeightedRows,)},
    (
        Leak(
            Who.SERVER,
            "the weighted Gram matrix: how every column, the label too, correlates with every "
            "other on the rows trained on",
        ),
    ),
)


class Chunk(NamedTuple):
    columns: slice
    bits: int
    inside: dict[int, slice]
    """For each party with columns in the chunk, those columns."""
    below: dict[int, slice]
    """For each party with columns in or after it, those columns."""

    def layout(self, rows: slice) -> Layout:
        return Layout(span(rows), span(self.columns), self.bits)


def chunks(cipher: Cipher, sizes: Sizes, feature_bits: int) -> list[Chunk]:
    bits = bits_for(sizes.product_bound, 2 * feature_bits + sizes.weight_bits)
    owned = [sizes.own(place) for place in range(len(sizes.widths))]
    owned[-1] = slice(owned[-1].start, sizes.columns + 1)  # The target.

    def overlaps(start: int, stop: int) -> dict[int, slice]:
        cut = [slice(max(own.start, start), min(own.stop, stop)) for own in owned]
        return {place: part for place, part in enumerate(cut) if span(part) > 0}

    return [
        Chunk(c, bits, overlaps(c.start, c.stop), overlaps(c.start, sizes.columns + 1))
        for c in blocks(sizes.columns + 1, cipher.slots(bits))
    ]


def _shifted(columns: slice, origin: int) -> slice:
    return slice(columns.start - origin, columns.stop - origin)


async def open_gram(me: Server, sizes: Sizes, weights: Integers, feature_bits: int) -> Floats:
    cipher, gram = me.cipher, np.zeros((sizes.columns + 1, sizes.columns + 1))
    plan = chunks(cipher, sizes, feature_bits)
    for number, chunk in enumerate(plan, 1):
        me.meter.report(f"Gram matrix of {sizes.sampled:,} rows, part {number} of {len(plan)}")
        senders, receivers = ([me.parties[j] for j in some] for some in (chunk.inside, chunk.below))
        for rows in blocks(sizes.sampled, BLOCK_ROWS):
            z = await cipher.receive_sum(senders, RowParts, chunk.layout(rows))  # 1.
            await cipher.send(receivers, WeightedRows, await cipher.scale_rows(weights[rows], z))
        for channel, own in zip(receivers, chunk.below.values(), strict=True):
            product = await cipher.receive(channel, GramRows, chunk.layout(own))  # 3.
            opened = await reveal(me, cipher, product)  # 4.
            gram[own, chunk.columns] = dequantise(opened, 2 * feature_bits + sizes.weight_bits)
    return np.tril(gram) + np.tril(gram, -1).T


async def party(me: Party, sizes: Sizes, block: Floats, feature_bits: int = FEATURE_BITS) -> None:
    cipher, z, origin = me.cipher, quantise(block, feature_bits), sizes.own(me.place).start
    for chunk in chunks(cipher, sizes, feature_bits):
        if me.place not in chunk.below:
            break
        product = None
        for rows in blocks(sizes.sampled, BLOCK_ROWS):
            if own := chunk.inside.get(me.place):  # 1. Zeros stand for the others' columns.
                part = np.zeros(chunk.layout(rows)[:2], np.int64)
                part[:, _shifted(own, chunk.columns.start)] = z[rows, _shifted(own, origin)]
                await cipher.send([me.server], RowParts, await cipher.encrypt(part, chunk.bits))
            weighted = await cipher.receive(me.server, WeightedRows, chunk.layout(rows))  # 2.
            factors = z[rows, _shifted(chunk.below[me.place], origin)]
            product = await cipher.add(product, await cipher.tdot(factors, weighted))
            if rows.stop == sizes.sampled:
                await cipher.send([me.server], GramRows, product)  # 3.


async def key_holder(me: KeyHolder, sizes: Sizes, feature_bits: int = FEATURE_BITS) -> None:
    for chunk in chunks(me.cipher, sizes, feature_bits):
        for own in chunk.below.values():
            await open_masked(me, chunk.layout(own))  # 4.


def expand_at_zero(gram: Floats, loss: SquaredLoss) -> tuple[float, Floats, Floats]:
    """The loss, its gradient and its Hessian at q = 0."""
    at_zero = loss.at_zero(total_weight=gram[-2, -2], target_squares=gram[-1, -1])
    return at_zero, -loss.curvature * gram[-1, :-1], loss.curvature * gram[:-1, :-1]


async def server(me: Server, sizes: Sizes, weights: Integers) -> Fit:
    gram = await open_gram(me, sizes, weights, FEATURE_BITS)
    _, gradient, hessian = expand_at_zero(gram, squared_loss(me.settings))
    penalty = penalty_for(me.settings, sizes)
    q = await to_thread(minimise_quadratic, hessian, gradient, 0 * gradient, penalty)  # 5.
    return Fit(q, rounds=1, converged=True)
