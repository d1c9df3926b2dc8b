"""From each party's own rows to shares of the picked ones, without showing which those are."""

import math
from asyncio import to_thread
from collections.abc import Mapping, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from secure_vfl.arrays import Rows, Words, even_runs, span
from secure_vfl.crypto.fixed_point import quantise
from secure_vfl.crypto.randomness import fresh_integers
from secure_vfl.crypto.scheme import STATISTICAL_BITS, PublicKey
from secure_vfl.net.messages import Encrypted
from secure_vfl.protocols.sealed import shares
from secure_vfl.protocols.sealed.packing import Packing, field_widths
from secure_vfl.protocols.sealed.pair import Pair
from secure_vfl.protocols.sealed.prepare import Prepared
from secure_vfl.protocols.sealed.ranges import GATHERED, ROW, Ranges
from secure_vfl.protocols.sealed.roles import Party, exchange, receive_words, send_words
from secure_vfl.runtime.cipher import Ciphertexts

STEP_BYTES, STEP_PICKS = 1 << 22, 4096
Shape = tuple[int, ...]


class AllRows(Encrypted, frozen=True):
    """Some of an owner's stream, under its key."""


class MaskedPicks(Encrypted, frozen=True):
    """The ciphertexts of that stream which hold a picker's rows, masked and rerandomised."""


class Sample(NamedTuple):
    """A share of it. For a fit, the penalty's rows follow the picks."""

    rows: Words
    """The whitened columns, and the offset."""
    labels: Words
    levels: Words
    """Of each party's π, for each pick."""
    weights: Words
    """Any ω, as `weights.rounded` gives it. Without a draw, A's share is the whole."""


class Schedule(NamedTuple):
    """By party, in the order of the columns. It follows from public numbers."""

    packings: list[Packing]
    streams: list[list[slice]]
    """The groups of rows in each step of its stream."""
    picks: list[list[slice]]

    def involving(self, party: int) -> list[tuple[int, int]]:
        """The pairs of an owner and a picker for which it deals a share."""
        return [(a, b) for a, b in product(range(len(self.picks)), repeat=2) if party in (a, b)]

    def dealt(self, owner: int, picker: int, step: int) -> Shape:
        """For another's pick: each row of its group, and a last field that marks the right one."""
        packing, count = self.packings[owner], span(self.picks[picker][step])
        fields = len(packing.widths)
        return (count, fields) if owner == picker else (count, packing.together, fields + 1)


def schedule_for(ranges: Ranges, key: PublicKey[object]) -> Schedule:
    places, counts = range(len(ranges.counts)), ranges.counts
    packings = [Packing(field_widths(ranges, place), key.capacity_bits) for place in places]
    groups = [-(-ranges.sizes.rows // own.together) for own in packings]
    each = [key.size(own.layout(1)).exported_bytes for own in packings]
    steps = math.ceil(max(map(math.prod, zip(groups, each, strict=True))) / STEP_BYTES)
    returns = math.ceil(ranges.sizes.sampled / min(STEP_PICKS, 4 * STEP_BYTES / max(each)))
    streams = [even_runs(own, min(steps, *groups)) for own in groups]
    return Schedule(packings, streams, [even_runs(own, min(returns, *counts)) for own in counts])


async def deal(
    me: Party, shapes: Sequence[Sequence[Shape]], own: Sequence[Words]
) -> list[list[Words]]:
    """Every party splits some arrays between A and B, who get their shares of each party's.

    A and B keep their own whole. For another partner's, B's share is their common pad.
    """
    flat, found = np.concatenate([part.ravel() for part in own]), []
    if me.name in me.other_partners:
        await send_words(me.label_party, flat - me.pads[me.job.first_partner].words(flat.size))
        return []
    for name, theirs in zip(me.order, shapes, strict=True):
        sizes = [math.prod(shape) for shape in theirs]
        if name not in me.other_partners:
            words = flat if name == me.name else np.zeros(sum(sizes), np.uint64)
        elif me.has_label:
            words = await receive_words(me.towards(name), sum(sizes))
        else:
            words = me.pads[name].words(sum(sizes))
        parts = np.split(words, np.cumsum(sizes[:-1], dtype=int))
        found.append([part.reshape(shape) for part, shape in zip(parts, theirs, strict=True)])
    return found


def fields_of(
    own: Prepared, ranges: Ranges, has_label: bool, rows: Rows | slice, bits: int
) -> Rows:
    """Its whitened cells and, at the label party, the offset, the label and any ω.

    A pass and a coreset have `ranges` of their own, and so give a label different fraction bits.
    """
    fields = [quantise(own.x[rows] @ own.basis, bits)]
    if has_label:
        fields.append(quantise(own.offsets[rows], bits))
    if len(own.labels):
        fields.append(quantise(own.labels[rows], ranges.label_bits[0]))
    if len(own.rounded_weights):
        fields.append(own.rounded_weights[rows])
    return np.column_stack(fields)


def streamed(
    own: Prepared, ranges: Ranges, has_label: bool, levels: Rows, rows: Rows | slice
) -> Rows:
    """These rows' fields, as `field_widths` lists them."""
    return np.column_stack([fields_of(own, ranges, has_label, rows, GATHERED), levels[rows]])


async def _stream(
    me: Party, ranges: Ranges, plan: Schedule, own: Prepared, levels: Rows
) -> dict[str, list[Ciphertexts]]:
    """Keeps all that the others stream, so nothing that it does yet depends on its picks."""
    cipher, packing = me.cipher_of(me.name), plan.packings[me.place]
    kept: dict[str, list[Ciphertexts]] = {name: [] for name in me.order if name != me.name}
    for step, groups in enumerate(plan.streams[me.place]):
        me.context.meter.report(f"streaming part {step + 1} of {len(plan.streams[0])}")
        rows = slice(groups.start * packing.together, groups.stop * packing.together)
        values = await to_thread(streamed, own, ranges, me.has_label, levels, rows)
        packed = await to_thread(packing.pack, values)
        encrypted = await cipher.encrypt(packed, packing.capacity, me.secret.encrypt)
        came = await exchange(me.context, AllRows, await cipher.message(AllRows, encrypted))
        for name, message in came.items():
            place = me.order.index(name)
            layout = plan.packings[place].layout(span(plan.streams[place][step]))
            kept[name].append(
                await me.cipher_of(name).load(me.towards(name), message, layout, name)
            )
    return kept


async def _return_picks(
    me: Party, plan: Schedule, step: int, kept: Mapping[str, list[Ciphertexts]], picks: Rows
) -> dict[tuple[int, int], Words]:
    """By owner and picker, its share of each group that holds a pick. A pick of -1 is padding."""
    found, outgoing, rows = {}, {}, picks.clip(0)
    for name, stream in kept.items():
        packing, cipher = plan.packings[owner := me.order.index(name)], me.cipher_of(name)
        chosen = await cipher.select(stream, rows // packing.together)
        masks = fresh_integers(packing.room + STATISTICAL_BITS, *chosen.layout[:2])
        outgoing[name] = await cipher.concealed(MaskedPicks, chosen, masks)
        marks = (rows[:, None] % packing.together == np.arange(packing.together)) & (
            picks[:, None] >= 0
        )
        found[owner, me.place] = np.dstack([-packing.unpack(masks), marks])
    packing, cipher = plan.packings[me.place], me.cipher_of(me.name)
    for name, message in (await exchange(me.context, MaskedPicks, outgoing)).items():
        layout = packing.layout(span(plan.picks[picker := me.order.index(name)][step]))
        masked = await cipher.load(me.towards(name), message, layout, name)
        plaintexts = await to_thread(me.secret.decrypt, masked.value)
        me.holds(f"picks of {name}", plaintexts)
        fields = packing.unpack(plaintexts) - packing.biases
        found[me.place, picker] = np.pad(fields, ((0, 0), (0, 0), (0, 1)))
    return found


async def _own_rows_of(pair: Pair, packing: Packing, by_picker: list[Words], owner: int) -> Words:
    """⟨One owner's fields⟩ of every pick: the marked row of each group, widened."""
    groups = np.concatenate(by_picker[:owner] + by_picker[owner + 1 :])
    marks, widths = groups[..., -1] & shares.ONE, np.array(packing.widths, np.uint64)
    rows = (await shares.select(pair, marks, groups[..., :-1], max(packing.widths))).sum(axis=1)
    wide, before = await shares.halve(pair, rows, widths), sum(map(len, by_picker[:owner]))
    return np.concatenate([wide[:before], by_picker[owner], wide[before:]])


async def _picked(
    me: Party, pair: Pair | None, ranges: Ranges, own: Prepared, levels: Rows, picks: Rows
) -> list[Words]:
    """⟨Each owner's fields⟩ of every pick. Padding is a row of zeros."""
    plan, places = schedule_for(ranges, me.ciphers[0].key), range(len(me.order))
    # 7. Gather
    kept = await _stream(me, ranges, plan, own, levels)
    padded = np.pad(picks, (0, ranges.counts[me.place] - len(picks)), constant_values=-1)
    involving = [plan.involving(place) for place in places]
    by_owner: list[list[Words]] = [[] for _ in places]
    for step, some in enumerate(padded[run] for run in plan.picks[me.place]):
        found = await _return_picks(me, plan, step, kept, some)
        values = streamed(own, ranges, me.has_label, levels, some) * (some[:, None] >= 0)
        found[me.place, me.place] = values.view(np.uint64)
        shapes = [[plan.dealt(*key, step) for key in keys] for keys in involving]
        dealt = await deal(me, shapes, [found[key] for key in involving[me.place]])
        if pair:
            held = [dict(zip(*x, strict=True)) for x in zip(involving, dealt, strict=True)]
            for owner, packing in enumerate(plan.packings):
                parts = [np.add.reduce([held[x][owner, by] for x in {owner, by}]) for by in places]
                by_owner[owner].append(await _own_rows_of(pair, packing, parts, owner))
            await pair.channel()
    return [np.concatenate(parts) for parts in by_owner if parts]


async def sample(
    me: Party, pair: Pair | None, ranges: Ranges, own: Prepared, drawn: tuple[Rows, Rows] | None
) -> Sample | None:
    """A and B end with shares of the picks or, without a draw, of all rows. Others get nothing."""
    sizes, labels = ranges.sizes, len(ranges.label_bits)
    cells = [*sizes.widths[:-1], sizes.widths[-1] + 1]
    if drawn:
        fields, bits = await _picked(me, pair, ranges, own, *drawn), GATHERED
    else:
        values, bits = await to_thread(fields_of, own, ranges, me.has_label, slice(None), ROW), ROW
        counts = [*cells[:-1], cells[-1] + labels + bool(sizes.spread)]
        dealt = await deal(me, [[(sizes.rows, x)] for x in counts], [values.view(np.uint64)])
        fields = [part for (part,) in dealt]
    if not pair:
        return None
    rows = np.column_stack([part[:, :count] for part, count in zip(fields, cells, strict=True)])
    rows <<= np.uint64(ROW - bits)
    extras, none = fields[-1][:, cells[-1] :], np.empty(0, np.uint64)
    levels = np.column_stack([part[:, -1] for part in fields]) if drawn else none.reshape(0, 0)
    weights = extras[:, labels] if sizes.spread else none
    return Sample(rows, extras[:, :labels] if labels else none, levels, weights)


async def penalised(
    me: Party, ranges: Ranges, own: Prepared, picks: Sample | None
) -> Sample | None:
    """The sample for one λ: each party deals its penalty's rows."""
    sizes, d = ranges.sizes, ranges.sizes.columns
    cells = [*sizes.widths[:-1], sizes.widths[-1] + 1]
    # 8. Penalty
    penalty = quantise(own.penalty_rows[:, : cells[me.place]], ROW).view(np.uint64)
    shapes = [[shape] for shape in zip(sizes.widths, cells, strict=True)]
    penalties = await deal(me, shapes, [penalty])
    if not picks:
        return None
    rows = np.zeros((d, d + 1), np.uint64)
    for place, (block,) in enumerate(penalties):
        first = sizes.own(place).start
        rows[sizes.own(place), first : first + cells[place]] = block
    me.holds("sample", found := picks._replace(rows=np.concatenate([picks.rows, rows])))
    return found
