"""The coreset's objective as A and B hold it: in shares, and in a basis that only B knows."""

import math
from asyncio import to_thread
from dataclasses import dataclass
from typing import NamedTuple, cast

import numpy as np

from secure_vfl.arrays import Floats, Rows, Words, blocks, span
from secure_vfl.crypto.fixed_point import quantise
from secure_vfl.crypto.randomness import Stream
from secure_vfl.protocols.sealed import products, shares, weights
from secure_vfl.protocols.sealed.gather import Sample
from secure_vfl.protocols.sealed.pair import Pair
from secure_vfl.protocols.sealed.products import LIMB_BITS, LIMBS
from secure_vfl.protocols.sealed.ranges import MARGIN, POINT, REACH, ROTATION, ROW, WEIGHT, Ranges
from secure_vfl.protocols.sealed.sigmoid import through
from secure_vfl.runtime.cipher import Cipher, Ciphertexts

BLOCK_ROWS, BLOCK_CELLS, BLOCK_BYTES = 4096, 1 << 18, 1 << 25
ROTATION_BITS, POINT_BITS = ROTATION + 2, POINT + REACH.bit_length() + 1  # With their signs.


class Shapes(NamedTuple):
    """How the matrices are cut and packed. It follows from public numbers."""

    rotation_slot: int
    margin_slot: int
    sum_slot: int
    blocks: list[slice]
    pieces: list[slice]
    """Of the weighted rows' columns."""
    heights: list[int]
    """How many vectors multiply each. The last has the weights, and so serves the entropy too."""


def shapes_for(ranges: Ranges, cipher: Cipher) -> Shapes:
    d, rows = ranges.sizes.columns, ranges.sizes.sampled + ranges.sizes.columns
    spread = 1.01 * math.sqrt(d)  # ‖v‖₁ ≤ √d·‖v‖₂
    rotation, margin = (products.slot_bits(spread * x) for x in (1 << ROTATION, REACH << POINT))
    columns, sums = d + 2 * ranges.linked, products.slot_bits(rows << LIMB_BITS - 1)
    row_bytes = cipher.key.size(products.layout_for(cipher, 1, columns, sums)).exported_bytes
    most = max(1, min(BLOCK_ROWS, BLOCK_CELLS // columns, BLOCK_BYTES // row_bytes))
    cut = (columns - 1) // cipher.slots(sums) * cipher.slots(sums) * ranges.linked
    pieces = [slice(0, cut)] * bool(cut) + [slice(cut, columns)]
    heights = [1] * bool(cut) + [1 + ranges.linked]
    return Shapes(rotation, margin, sums, blocks(rows, most), pieces, heights)


def rotation_from(key: bytes, size: int) -> Rows:
    """Uniform among orthogonal matrices: Q of a Gaussian matrix, with the signs that QR fixes."""
    q, r = np.linalg.qr(Stream(key).normal(size * size).reshape(size, size))
    return quantise(q * np.sign(r.diagonal()), ROTATION)


async def rotated(pair: Pair, x: Words, rotation: Rows, bits: int) -> Words:
    """⟨R·x⟩ for each row. A's `rotation` is empty."""
    if pair.is_a:
        await products.send_share(pair, x.T, bits)
        share = (await products.receive_product(pair, x.shape[1], len(x), bits, "rotated share")).T
    else:
        held = await products.receive_share(pair, x.T.shape, bits)
        product = await pair.me.cipher_of(pair.other).wide_tdot(rotation.T, held, ROTATION_BITS)
        share = (await products.send_product(pair, product, len(x))).T
        share += await to_thread(np.matmul, x, rotation.T.view(np.uint64))
    return await shares.truncate(pair, share, ROTATION)


async def hold_columns(pair: Pair, share: Words, bits: int) -> Ciphertexts | None:
    """A gets B's share of a matrix, encrypted down its columns."""
    if pair.is_a:
        return await products.receive_share(pair, share.T.shape, bits)
    await products.send_share(pair, share.T, bits)
    return None


async def times_point(
    pair: Pair, share: Words, held: Ciphertexts | None, t: Rows, bits: int
) -> Words:
    """⟨matrix·t⟩. B's `t` is empty."""
    if not held:
        return (await products.receive_product(pair, 1, len(share), bits, "margins")).ravel()
    product = await pair.me.cipher_of(pair.other).wide_tdot(t[:, None], held, POINT_BITS)
    masks = (await products.send_product(pair, product, len(share)))[0]
    return np.asarray(masks + share @ t.view(np.uint64))


async def residuals(pair: Pair, ranges: Ranges, z: Words, labels: Words) -> tuple[Words, Words]:
    """⟨r⟩, and with a curve ⟨H⟩ beside it. Also the penalty's ⟨½·Σ z²⟩ for the loss."""
    bits, linked, halved = ranges.residual_bits, len(labels), np.zeros(1, np.uint64)
    if not ranges.linked:
        return await shares.truncate(pair, z[:, None], MARGIN - bits), halved
    found, root_bits = np.zeros((len(z), 2), np.uint64), ranges.root_bits
    if penalised := linked < len(z):
        twice, shifts = z[linked:, None].repeat(2, axis=1), [MARGIN - bits, MARGIN - root_bits]
        finish = await shares.truncation(pair, twice, shifts)
    if linked:
        found[:linked] = await through(pair, ranges.curve, z[:linked], bits)
        found[:linked, : labels.shape[1]] -= labels << np.uint64(bits - ranges.label_bits[0])
    if penalised:
        found[linked:, 0], short = (await finish()).T
        spare = np.uint64(ranges.sum_bits - 1 - 2 * root_bits)
        halved = await shares.sum_of_squares(pair, short) << spare
    return found, halved


class Block(NamedTuple):
    """Its own shares of some rows, and the other's under the other's key."""

    rows: Words
    """R·x, and the offset."""
    weighted: Words
    """w·R·x and, with a curve, w·offset and w."""
    labels: Words
    """For the rows that pass through the curve. They come first."""
    their_rows: Ciphertexts | None
    their_weighted: list[Ciphertexts]


@dataclass(frozen=True)
class Objective:
    pair: Pair
    ranges: Ranges
    shapes: Shapes
    blocks: list[Block]

    async def turned_back(self, rotation: Rows, t: Rows) -> Words:
        """⟨Rᵀt⟩, exactly. A's `rotation` is empty, and so is B's `t`."""
        pair, bits, d = self.pair, self.shapes.margin_slot, self.ranges.sizes.columns
        matrix = np.zeros((d, d), np.uint64) if pair.is_a else rotation.T.view(np.uint64)
        return await times_point(pair, matrix, await hold_columns(pair, matrix, bits), t, bits)

    async def at(self, t: Rows) -> Words:
        """⟨The gradient⟩, then with a curve ⟨the loss less t·gradient⟩. B's `t` is empty."""
        pair, (_, margin_slot, sum_slot, _, pieces, heights) = self.pair, self.shapes
        cipher, d = pair.me.cipher_of(pair.other), self.ranges.sizes.columns
        totals, halved = np.zeros((heights[-1], pieces[-1].stop), np.uint64), np.zeros(1, np.uint64)
        crossed: list[Ciphertexts | None] = [None] * len(pieces)
        for block in self.blocks:
            # 12. Margins
            z = await times_point(pair, block.rows[:, :d], block.their_rows, t, margin_slot)
            z = z + (block.rows[:, d] << np.uint64(POINT))
            # 13. Sigmoid
            r, squares = await residuals(pair, self.ranges, z, block.labels)
            await pair.channel()
            # 14. Gradient
            totals, halved = totals + r.T @ block.weighted, halved + squares
            for k, (held, height) in enumerate(zip(block.their_weighted, heights, strict=True)):
                crossed[k] = await cipher.add(
                    crossed[k], await cipher.tdot(products.limbs(r[:, :height]), held)
                )
        for piece, height, product in zip(pieces, heights, crossed, strict=True):
            sums = await products.send_product(pair, cast(Ciphertexts, product), span(piece))
            totals[:height, piece] += products.joined(sums)
        for piece, height in zip(pieces, heights, strict=True):
            sums = await products.receive_product(
                pair, LIMBS * height, span(piece), sum_slot, "sums"
            )
            totals[:height, piece] += products.joined(sums)
        if not self.ranges.linked:
            return np.asarray(totals[0])
        # A row's loss is r·z + H, and a penalty row's r·z - z²/2. The terms are opened as one sum.
        return np.concatenate([totals[0, :d], totals[0, d : d + 1] + totals[1, d + 1 :] - halved])


async def _weighted(
    pair: Pair, ranges: Ranges, rows: Words, levels: Words, own: Words, dithers: Floats
) -> Words:
    ones = np.full(len(rows), pair.constant(1 << ROW))
    rows = np.column_stack([rows, ones]) if ranges.linked else rows[:, :-1]
    w = np.full(len(rows), pair.constant(1 << WEIGHT))  # That of a penalty row.
    if not ranges.drawn:
        spare, w[: len(own)] = ROW - ranges.weighted_bits, own
        if ranges.sizes.spread:
            return await weights.times_own(pair, ranges, w, rows, spare)
        return await shares.truncate(pair, rows, spare) if spare else rows
    if len(levels):
        w[: len(levels)] = await weights.weights(pair, ranges, levels, own, dithers)
    return await weights.weighted(pair, ranges, w, rows)


async def seal(
    pair: Pair, ranges: Ranges, sample: Sample, rotation: Rows, dithers: Floats
) -> Objective:
    """Rotates and weighs the sample, and exchanges the shares that the rounds multiply."""
    shapes, sealed = shapes_for(ranges, pair.me.ciphers[0]), []
    for count, block in enumerate(shapes.blocks, 1):
        pair.me.context.meter.report(f"sealing block {count} of {len(shapes.blocks)}")
        # 9. Rotate
        x, offsets = sample.rows[block, :-1], sample.rows[block, -1]
        rows = np.column_stack([await rotated(pair, x, rotation, shapes.rotation_slot), offsets])
        # 10. Weigh
        weighted = await _weighted(
            pair, ranges, rows, sample.levels[block], sample.weights[block], dithers[block]
        )
        # 11. Exchange
        theirs = []
        for piece in shapes.pieces:
            await products.send_share(pair, weighted[:, piece], shapes.sum_slot)
            theirs.append(
                await products.receive_share(pair, weighted[:, piece].shape, shapes.sum_slot)
            )
        held = await hold_columns(pair, rows[:, :-1], shapes.margin_slot)
        pair.me.holds("rotated", rows)
        sealed.append(Block(rows, weighted, sample.labels[block], held, theirs))
    return Objective(pair, ranges, shapes, sealed)
