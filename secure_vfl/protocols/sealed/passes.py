"""A pass: the objective over all rows, in which each party multiplies only its own columns.

The point s = Rᵀt stays in shares, so nobody sees coefficients or an unrotated gradient.
"""

import math
from asyncio import to_thread
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from secure_vfl.arrays import Rows, Words, blocks, span
from secure_vfl.crypto.fixed_point import quantise
from secure_vfl.net.channel import Channel
from secure_vfl.protocols.sealed import gather, objective, products, shares, weights
from secure_vfl.protocols.sealed.objective import Objective
from secure_vfl.protocols.sealed.prepare import Prepared
from secure_vfl.protocols.sealed.products import Between
from secure_vfl.protocols.sealed.ranges import MARGIN, POINT, ROTATION, WEIGHT, Ranges, whole_bits
from secure_vfl.protocols.sealed.roles import Party, receive_words, send_words
from secure_vfl.runtime.cipher import Cipher, Ciphertexts

BLOCK_ROWS, BLOCK_CELLS = 8192, 1 << 21
BLURRED_BITS = 4  # Of the opened gradient, so that it is no exact sum over R.


class Slots(NamedTuple):
    """How one owner's products are packed. It follows from public numbers."""

    cell_bits: int
    """Of its multipliers, with their signs."""
    margin: int
    total: int


def slots_for(ranges: Ranges, place: int) -> Slots:
    sizes, unit, bound = ranges.sizes, 1.02 * 2**ranges.weighted_bits, ranges.columns[place]
    (norm, start), own = ranges.penalty, place == len(sizes.widths) - 1
    longest = unit * max(bound.peak, norm)
    # ‖v‖₁ ≤ √(its length)·‖v‖₂, for a row and for a column. The offsets are a column of A's.
    squares = sizes.rows * max(bound.mean_square, own * ranges.offsets.mean_square)
    column = unit * math.sqrt((sizes.rows + sizes.columns) * (squares + max(norm, start) ** 2))
    row = longest * math.sqrt(max(sizes.widths[place], 1))
    return Slots(int(longest).bit_length() + 1, *map(products.slot_bits, (row, column)))


def blocks_of(ranges: Ranges) -> list[slice]:
    """Of the n rows, followed by the penalty's."""
    n, d = ranges.sizes.rows, ranges.sizes.columns
    return blocks(n + d, min(BLOCK_ROWS, BLOCK_CELLS // d))


def gradient_bits(ranges: Ranges) -> int:
    """Its fraction bits while R multiplies it."""
    return min(62 - ROTATION - whole_bits(ranges.total), ranges.sum_bits - 1)


def _in_groups(rows: Rows | Words, count: int) -> Rows:
    """A row for each `count` rows. The last is filled with zeros."""
    filled = np.pad(rows, ((0, -len(rows) % count), (0, 0)))
    return np.asarray(filled.reshape(len(filled) // count, -1))


@dataclass(frozen=True)
class _Line:
    """From A to a further partner, or back."""

    me: Party
    other: str

    async def channel(self) -> Channel:
        return self.me.towards(self.other)


@dataclass
class _Columns:
    """One party's columns times a vector that it shares with a helper: A, or for A's own, B."""

    line: Between
    place: int
    ranges: Ranges
    _point: Ciphertexts | None = None
    _sums: Ciphertexts | None = None

    @property
    def owns(self) -> bool:
        return self.line.me.place == self.place

    @cached_property
    def _slots(self) -> Slots:
        return slots_for(self.ranges, self.place)

    @cached_property
    def _cipher(self) -> Cipher:
        return self.line.me.cipher_of(self.line.other if self.owns else self.line.me.name)

    async def take_point(self, share: Words) -> None:
        """Each entry goes into each slot, so that a product fills a ciphertext with margins."""
        count = self._cipher.slots(bits := self._slots.margin)
        diagonal = np.kron(np.eye(count, dtype=np.uint64), share[:, None])
        if self.owns:
            self._point = await products.receive_share(self.line, diagonal.shape, bits)
        else:
            await products.send_share(self.line, diagonal, bits)

    async def margins(self, cells: Rows, share: Words) -> Words:
        """A helper's `cells` give only the shape."""
        count, rows = self._cipher.slots(bits := self._slots.margin), len(cells)
        if not self._point:
            groups = -(-rows // count)
            found = await products.receive_product(self.line, groups, count, bits, "pass margins")
            return found.ravel()[:rows]
        grouped = _in_groups(cells, count).T
        product = await self._cipher.wide_tdot(grouped, self._point, self._slots.cell_bits)
        masks = (await products.send_product(self.line, product, count)).ravel()[:rows]
        return np.asarray(masks + cells.view(np.uint64) @ share)

    async def add(self, cells: Rows, residuals: Words) -> Words:
        """Adds some rows to the gradient, and gives the part of it that needs no cipher."""
        count = self._cipher.slots(bits := self._slots.total)
        packed = _in_groups(residuals[:, None], count).view(np.uint64)
        if not self.owns:
            await products.send_share(self.line, packed, bits)
            return np.zeros(cells.shape[1], np.uint64)
        held = await products.receive_share(self.line, packed.shape, bits)
        product = await self._cipher.tdot(_in_groups(cells, count), held)
        self._sums = await self._cipher.add(self._sums, product)
        return np.asarray(residuals @ cells.view(np.uint64))

    async def gradient(self, width: int) -> Words:
        """The rest. Of the product for a group's k-th rows, only the k-th slot is wanted."""
        count = self._cipher.slots(bits := self._slots.total)
        if self._sums:
            found = await products.send_product(self.line, self._sums, count)
        else:
            found = await products.receive_product(
                self.line, count * width, count, bits, "pass sums"
            )
        return np.asarray(np.trace(found.reshape(count, width, count), axis1=0, axis2=2))


@dataclass(frozen=True)
class Passes:
    """A further partner has no `sealed` objective. For its own columns it stands in for B."""

    me: Party
    ranges: Ranges
    own: Prepared
    sealed: Objective | None
    rotation: Rows

    def _fields(self, block: slice) -> tuple[Rows, Words, Words]:
        """Its cells, with A's offsets last. Then A's labels and weights, for which B has zeros."""
        me, ranges, sizes, bits = self.me, self.ranges, self.ranges.sizes, self.ranges.weighted_bits
        width, labels = sizes.widths[me.place] + me.has_label, len(ranges.label_bits)
        data = gather.fields_of(self.own, ranges, me.has_label, block, bits)
        penalty = np.zeros((sizes.columns, width), np.int64)
        penalty[sizes.own(me.place)] = quantise(self.own.penalty_rows[:, :width], bits)
        penalty = penalty[max(block.start - sizes.rows, 0) : max(block.stop - sizes.rows, 0)]
        extras = np.zeros((span(block), labels + 1), np.uint64)
        if me.has_label:
            extras[:, -1] = 1 << WEIGHT
            extras[: len(data), : data.shape[1] - width] = data[:, width:]
        cells = np.concatenate([data[:, :width], penalty])
        return cells, extras[: len(data) * ranges.linked, :labels], extras[:, -1]

    def _parts(self) -> list[_Columns]:
        """The columns that it owns or helps with, in one order for all."""
        me, found = self.me, []
        for place, name in enumerate(me.order):
            line: Between | None = self.sealed.pair if self.sealed else None
            if name in me.other_partners:
                other = name if me.has_label else me.order[-1]
                line = _Line(me, other) if me.has_label or name == me.name else None
            if line and self.ranges.sizes.widths[place]:
                found.append(_Columns(line, place, self.ranges))
        return found

    def _further(self) -> list[tuple[int, str]]:
        named = enumerate(self.me.order)
        return [(k, x) for k, x in named if x in self.me.other_partners and self._width(k)]

    def _width(self, place: int) -> int:
        return self.ranges.sizes.widths[place]

    def _pad(self, name: str, count: int) -> Words:
        """The same at B and at that further partner."""
        return self.me.pads[name if self.sealed else self.me.job.first_partner].words(count)

    async def _handed(self, share: Words, name: str) -> Words:
        """From shares at A and B to shares at A and that partner, who takes its pad with B."""
        if not self.sealed:
            return self._pad(name, len(share))
        channel = await self.sealed.pair.channel()
        if self.me.has_label:
            return share + await receive_words(channel, len(share))
        await send_words(channel, share - self._pad(name, len(share)))
        return share

    async def _handed_back(self, share: Words, name: str) -> Words:
        if (me := self.me).has_label:
            return share + await receive_words(me.towards(name), len(share))
        pad = self._pad(name, len(share))
        if not self.sealed:
            await send_words(me.label_party, share - pad)
        return pad

    def _involved(self) -> list[tuple[int, str]]:
        return [own for own in self._further() if self.sealed or own[1] == self.me.name]

    async def _residuals(self, z: Words, labels: Words, own: Words) -> tuple[Words, Words]:
        """⟨ω·r⟩, and these rows' part of the loss that the gradient does not give."""
        if not self.sealed:
            return z, np.zeros(1, np.uint64)
        pair, ranges = self.sealed.pair, self.ranges
        r, halved = await objective.residuals(pair, ranges, z, labels)
        if ranges.sizes.spread:
            r = await weights.times_own(pair, ranges, own, r)
        await pair.channel()
        return r[:, 0], (r[:, 1:].sum(keepdims=True)[0] << np.uint64(ranges.weighted_bits)) - halved

    async def _sums(self, s: Words) -> Words:
        """From ⟨s⟩ to ⟨the gradient⟩, with the rest of the loss last."""
        me, sizes, parts = self.me, self.ranges.sizes, self._parts()
        places = {k: sizes.own(k) for k in range(len(me.order))}
        sums = {**places, len(me.order) - 1: slice(-1 - sizes.widths[-1], None)}
        for place, name in self._involved():
            s[places[place]] = await self._handed(s[places[place]], name)
        for part in parts:
            await part.take_point(s[places[part.place]])
        totals, every = np.zeros(sizes.columns + 1, np.uint64), blocks_of(self.ranges)
        for count, block in enumerate(every, 1):
            me.context.meter.report(f"passing over block {count} of {len(every)}")
            cells, labels, own = await to_thread(self._fields, block)
            z, width = np.zeros(span(block), np.uint64), self._width(me.place)
            if me.has_label:
                z += cells[:, -1].view(np.uint64) << np.uint64(MARGIN - self.ranges.weighted_bits)
            # Each multiplies its own columns first, so that all work at once.
            for part in sorted(parts, key=lambda own: not own.owns):
                z += await part.margins(cells[:, :width], s[places[part.place]])
            for _, name in self._involved():
                z = z * me.is_first_partner + await self._handed_back(z, name)
            r, rest = await self._residuals(z, labels, own)
            totals[-1:] += rest
            theirs = {place: await self._handed(r, name) for place, name in self._involved()}
            for part in sorted(parts, key=lambda own: own.owns):
                known = await part.add(cells, theirs.get(part.place, r))
                totals[sums[part.place]] += known if part.owns else np.uint64(0)
        for part in sorted(parts, key=lambda own: not own.owns):
            totals[sums[part.place]] += await part.gradient(len(totals[sums[part.place]]))
        for place, name in self._involved():
            totals[sums[place]] = await self._handed_back(totals[sums[place]], name)
        return totals

    async def at(self, t: Rows) -> Words:
        """⟨R·gradient⟩ and ⟨the rest of the loss⟩, with `gradient_bits`. Only A has `t`."""
        # 15. Pass
        if not (sealed := self.sealed):
            return await self._sums(np.zeros(self.ranges.sizes.columns, np.uint64))
        pair = sealed.pair
        spare = ROTATION + POINT - MARGIN + self.ranges.weighted_bits
        s = await shares.truncate(pair, await sealed.turned_back(self.rotation, t), spare)
        await pair.channel()
        spare = self.ranges.sum_bits - gradient_bits(self.ranges)
        sums = await shares.truncate(pair, await self._sums(s), spare)
        slot = sealed.shapes.rotation_slot
        turned = await objective.rotated(pair, sums[None, :-1], self.rotation, slot)
        return shares.coarser(pair, np.append(turned, sums[-1]), BLURRED_BITS)
