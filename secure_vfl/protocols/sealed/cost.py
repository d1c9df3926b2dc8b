"""What a sealed job costs, from its public numbers. It follows the steps one by one."""

import math
from itertools import permutations

from secure_vfl.arrays import blocks, span
from secure_vfl.coresets.scores import ridge_leverage
from secure_vfl.crypto.blinding import POINT_BYTES
from secure_vfl.crypto.randomness import KEY_BYTES
from secure_vfl.crypto.scheme import Layout
from secure_vfl.crypto.signatures import SIGNATURE_BYTES
from secure_vfl.crypto.transfer import base
from secure_vfl.crypto.transfer.extension import choice_bytes
from secure_vfl.errors import CapacityError
from secure_vfl.net.messages import Encrypted, Message
from secure_vfl.protocols.intersection import BLOCK_IDS, BlindedIds, CommonIds, IdCounts, Spelling
from secure_vfl.protocols.roles import NONCE_BYTES, Nonce
from secure_vfl.protocols.sealed import gather, objective, passes, sigmoid, weights
from secure_vfl.protocols.sealed.agreement import Extremes, Weighing
from secure_vfl.protocols.sealed.curves import CELL_BITS, Curve
from secure_vfl.protocols.sealed.fits import groups_of
from secure_vfl.protocols.sealed.keys import OwnKeys
from secure_vfl.protocols.sealed.pair import SeedReply, SeedRequest, Transfers
from secure_vfl.protocols.sealed.products import (
    LIMB_BITS,
    LIMBS,
    EncryptedShare,
    MaskedProduct,
    layout_for,
)
from secure_vfl.protocols.sealed.ranges import (
    MARGIN,
    POINT,
    ROTATION,
    ROW,
    WEIGHT,
    Ranges,
    check_cells,
)
from secure_vfl.protocols.sealed.roles import BLOCK_WORDS, Shares
from secure_vfl.protocols.sealed.rounds import NextPass, NextRound
from secure_vfl.protocols.sealed.shares import depth_for
from secure_vfl.protocols.several_fits import Choice
from secure_vfl.protocols.sizes import FitWorkload, Workload
from secure_vfl.protocols.split import OwnRows, OwnWidth, Split
from secure_vfl.runtime.costs import Costs

PREPARING = 10  # The label party's own fit takes about as long as so many leverage passes.


def _to_everyone(costs: Costs, message: Message) -> None:
    costs.note(message, costs.parties * (costs.parties - 1))
    costs.wait(2)


def _words(costs: Costs, count: int, copies: int = 1) -> None:
    for block in blocks(count, BLOCK_WORDS):
        costs.note(Shares(b""), copies, 8 * span(block))


def _ciphered(costs: Costs) -> bool:
    return all(own.assumption for own in costs.settings.schemes(linear=True).values())


def _sent(costs: Costs, length: int) -> None:
    """One part of a `Transfers` message."""
    costs.part(length)
    costs.compute("transferred", length)


def _flights(costs: Costs, count: int) -> None:
    costs.note(Transfers([]), count)
    costs.wait(count)


def _pick(costs: Costs, count: int) -> None:
    costs.part(choice_bytes(count) * _ciphered(costs))
    costs.compute("transfer", count * _ciphered(costs))


def _times(costs: Costs, count: int, values: int, bits: int) -> None:
    _pick(costs, count)
    _sent(costs, count * values * -(-bits // 8))


def _table(costs: Costs, rows: int, depth: int, entry_bits: int) -> None:
    _pick(costs, rows * depth)
    _sent(costs, rows * entry_bits << depth >> 3)


def _truncate(costs: Costs, count: int, shift: int, ring: int = 64) -> None:
    _times(costs, count, 1, 64 - ring + shift)
    _flights(costs, 2)


def _select(costs: Costs, count: int, values: int, bits: int) -> None:
    for _ in range(2):
        _times(costs, count, values, bits)
    _flights(costs, 2)


def _curve(costs: Costs, curve: Curve, rows: int, fraction_bits: int) -> None:
    _table(costs, rows * sigmoid.SCALES, sigmoid.RANGE_BITS, 2)
    _table(costs, rows, CELL_BITS, sum(curve.terms) * curve.ring)
    for bits, terms in zip(curve.power_bits, curve.terms[1:], strict=True):
        _times(costs, rows * bits, terms, curve.ring)
    _flights(costs, 2)
    _table(costs, rows, 2 * sigmoid.SCALES, 2)
    _truncate(costs, 2 * rows, curve.value_bits - fraction_bits, curve.ring)
    _select(costs, (2 + len(curve.above)) * rows, 1, 64)


def _residuals(costs: Costs, ranges: Ranges, block: slice) -> None:
    rows, picks = span(block), max(0, min(block.stop, ranges.sizes.sampled) - block.start)
    if not ranges.linked:
        _truncate(costs, rows, MARGIN - ranges.residual_bits)
    elif picks:
        _curve(costs, ranges.curve, picks, ranges.residual_bits)
    if ranges.linked and picks < rows:
        _times(costs, 2 * (rows - picks), 1, MARGIN - ranges.root_bits)
        _times(costs, 64 * (rows - picks), 1, 64)
        _flights(costs, 2)


def _times_own(costs: Costs, ranges: Ranges, rows: int, columns: int, spare: int = 0) -> None:
    _times(costs, rows * weights.weight_bits(ranges), columns, 64)
    _flights(costs, 2)
    _truncate(costs, rows * columns, WEIGHT + spare)


def _encrypted(costs: Costs, kind: type[Encrypted], layout: Layout, copies: int = 1) -> None:
    costs.work(costs.cipher, "encrypt-as-owner", layout)
    costs.send(costs.cipher, kind, layout, copies)
    costs.kept_bytes += copies * costs.cipher.key.size(layout).exported_bytes


def _returned(costs: Costs, kind: type[Encrypted], layout: Layout, copies: int = 1) -> None:
    costs.work(costs.cipher, "flood", layout)
    costs.send(costs.cipher, kind, layout, copies)
    costs.work(costs.cipher, "decrypt", layout)


def _align(costs: Costs, counts: list[int]) -> None:
    costs.note(Spelling(0), 2 * (costs.parties - 1))
    _words(costs, KEY_BYTES // 8, 2 * (costs.parties - 2))
    for *others, label in filter(None, [[1] * costs.parties, counts]):
        # The label party's list goes to each partner and back, and its flags to the first and back.
        for count, out, back in [*((count, 1, 0) for count in others), (label, *[len(others)] * 2)]:
            costs.note(IdCounts([count]), out)
            for block in blocks(count, BLOCK_IDS):
                costs.note(BlindedIds(b""), out + back, POINT_BYTES * span(block))
            costs.note(CommonIds(b""), 1 + bool(back), -(-count // 8))
            costs.compute("blind", count * (1 + out))
        costs.wait(5 + 2 * (label // BLOCK_IDS))


def _gather(costs: Costs, ranges: Ranges) -> None:
    plan, parties = gather.schedule_for(ranges, costs.cipher.key), costs.parties
    last = parties - 1
    for packing, stream in zip(plan.packings, plan.streams, strict=True):
        for groups in stream:
            _encrypted(costs, gather.AllRows, packing.layout(span(groups)), last)
    costs.wait(2 * len(plan.streams[0]))
    for step in range(len(plan.picks[0])):
        counts = [span(runs[step]) for runs in plan.picks]
        for owner, picker in permutations(range(parties), 2):
            layout = plan.packings[owner].layout(counts[picker])
            _returned(costs, gather.MaskedPicks, layout, 1 + (last not in (owner, picker)))
        for dealer in range(1, last):
            _words(costs, sum(math.prod(plan.dealt(*x, step)) for x in plan.involving(dealer)))
        costs.wait(2 + (parties > 2))
        _flights(costs, 1)
        for packing, own in zip(plan.packings, counts, strict=True):
            picks, fields = sum(counts) - own, len(packing.widths)
            _select(costs, picks * packing.together, fields, max(packing.widths))
            _times(costs, 2 * picks * fields, 1, 64)
            _flights(costs, 2)


def _weigh(costs: Costs, ranges: Ranges, picks: int, rows: int, columns: int) -> None:
    (totals, gaps), ring = weights.spans(ranges), weights.ring_bits(ranges)
    for span_of, entry_bits in [*[(gaps, 16)] * (costs.parties - 1), (totals, 32)] * bool(picks):
        _table(costs, picks, depth_for(*span_of), entry_bits)
        _flights(costs, 2)
    for first in range(0, bits := weights.weight_bits(ranges), 8):
        _select(costs, rows * min(8, bits - first), columns, ring - first)
    _truncate(costs, rows * columns, WEIGHT, ring)


def _times_point(costs: Costs, held: Layout) -> None:
    costs.work(costs.cipher, "wide", held, bits=objective.POINT_BITS)
    _returned(costs, MaskedProduct, held._replace(rows=1))
    costs.wait(1)


def _rotate(costs: Costs, rows: int, d: int, bits: int) -> None:
    _encrypted(costs, EncryptedShare, layout := layout_for(costs.cipher, d, rows, bits))
    costs.work(costs.cipher, "wide", layout, bits=objective.ROTATION_BITS, columns=d)
    _returned(costs, MaskedProduct, layout)
    _truncate(costs, rows * d, ROTATION)


def _turn_back(costs: Costs, d: int, bits: int) -> None:
    _encrypted(costs, EncryptedShare, held := layout_for(costs.cipher, d, d, bits))
    _times_point(costs, held)


def _own_columns(costs: Costs, ranges: Ranges, place: int) -> None:
    """One owner's products in a pass."""
    cipher, slots, width = costs.cipher, passes.slots_for(ranges, place), ranges.sizes.widths[place]
    margins, totals = cipher.slots(slots.margin), cipher.slots(slots.total)
    sums = totals * (width + (place == costs.parties - 1))
    _encrypted(costs, EncryptedShare, point := Layout(margins * width, margins, slots.margin))
    further, kept = 0 < place < costs.parties - 1, costs.kept_bytes
    for rows in map(span, passes.blocks_of(ranges)):
        groups = -(-rows // margins)
        costs.work(cipher, "wide", point, bits=slots.cell_bits, columns=groups)
        _returned(costs, MaskedProduct, point._replace(rows=groups))
        _encrypted(costs, EncryptedShare, held := Layout(-(-rows // totals), totals, slots.total))
        costs.work(cipher, "tdot", held, bits=ranges.weighted_bits + 2, columns=sums)
        _words(costs, rows, 2 * further)
    _returned(costs, MaskedProduct, Layout(sums, totals, slots.total))
    _words(costs, width, 2 * further)
    costs.kept_bytes = kept  # No block is kept.


def _pass(costs: Costs, sampled: Ranges) -> None:
    ranges, shapes = sampled.of_a_pass, objective.shapes_for(sampled, costs.cipher)
    d = ranges.sizes.columns
    costs.note(NextPass(another=True), costs.parties - 1)
    _turn_back(costs, d, shapes.margin_slot)
    _truncate(costs, d, ROTATION + POINT - MARGIN + ranges.weighted_bits)
    for place in (place for place, width in enumerate(ranges.sizes.widths) if width):
        _own_columns(costs, ranges, place)
    for block in passes.blocks_of(ranges):
        _residuals(costs, ranges, block)
        if ranges.sizes.spread:
            _times_own(costs, ranges, span(block), 1 + ranges.linked)
        costs.wait(2)
    _truncate(costs, d + 1, ranges.sum_bits - passes.gradient_bits(ranges))
    _rotate(costs, 1, d, shapes.rotation_slot)
    _words(costs, d + 1)
    costs.wait(5)


def _train(costs: Costs, ranges: Ranges, rounds: int) -> None:
    cipher, d, m = costs.cipher, ranges.sizes.columns, ranges.sizes.sampled
    shapes, columns = objective.shapes_for(ranges, cipher), d + 2 * ranges.linked
    for block in shapes.blocks:
        rows, picks = span(block), max(0, min(block.stop, m) - block.start)
        _rotate(costs, rows, d, shapes.rotation_slot)
        if ranges.drawn:
            _weigh(costs, ranges, picks, rows, columns)
        elif ranges.sizes.spread:
            _times_own(costs, ranges, rows, columns, ROW - ranges.weighted_bits)
        elif spare := ROW - ranges.weighted_bits:
            _truncate(costs, rows * columns, spare)
        pieces = [layout_for(cipher, rows, span(own), shapes.sum_slot) for own in shapes.pieces]
        held = layout_for(cipher, d, rows, shapes.margin_slot)
        for layout in (*pieces, *pieces, held):
            _encrypted(costs, EncryptedShare, layout)
        costs.wait(2 + len(pieces))
        with costs.repeated(rounds):
            _times_point(costs, held)
            _residuals(costs, ranges, block)
            for layout, height in zip(pieces, shapes.heights, strict=True):
                costs.work(cipher, "tdot", layout, 2, bits=LIMB_BITS, columns=LIMBS * height)
    with costs.repeated(rounds):
        costs.note(NextRound(another=True))
        for piece, height in zip(shapes.pieces * 2, shapes.heights * 2, strict=True):
            sums = layout_for(cipher, LIMBS * height, span(piece), shapes.sum_slot)
            _returned(costs, MaskedProduct, sums)
        _words(costs, d + ranges.linked)
        costs.wait(1)
    costs.note(NextRound(another=False))


def _sample(costs: Costs, ranges: Ranges) -> None:
    sizes = ranges.sizes
    costs.compute(ridge_leverage, sizes.rows * (PREPARING * sizes.widths[-1] + sizes.columns))
    if ranges.drawn:
        costs.phase = "coreset"
        _gather(costs, ranges)
    for width in sizes.widths[1:-1]:
        _words(costs, 0 if ranges.drawn else sizes.rows * width)


def _fit(costs: Costs, ranges: Ranges, fit: FitWorkload) -> None:
    widths, d = ranges.sizes.widths, ranges.sizes.columns
    for width in widths[1:-1]:
        _words(costs, width * width)
    costs.phase = "train"
    _train(costs, ranges, fit.rounds)
    if fit.passes:
        costs.phase = "refine"
        with costs.repeated(fit.passes):
            _pass(costs, ranges)
        costs.note(NextPass(another=False), costs.parties - 1)
    _turn_back(costs, d, objective.shapes_for(ranges, costs.cipher).margin_slot)
    for count in (d - widths[0], *widths[:-1]):
        _words(costs, count)
    costs.wait(4)


def cost(costs: Costs, workload: Workload) -> None:
    """It takes the first partner's columns to come first."""
    sizes, partners, settings = workload.final.sizes, costs.parties - 1, costs.settings
    ranges = Ranges.of(sizes, settings.family)
    try:
        check_cells(ranges.sizes.sampled, ranges.sizes.columns)
    except CapacityError as error:
        costs.refusal = str(error)
    _to_everyone(costs, Nonce(bytes(NONCE_BYTES)))
    public = costs.cipher.key.to_bytes()
    _to_everyone(costs, OwnKeys(bytes(POINT_BYTES), public, bytes(SIGNATURE_BYTES)))
    if costs.settings.align == "private":
        costs.phase = "align"
        _align(costs, workload.blinded_ids)
    costs.phase = "setup"
    _to_everyone(costs, OwnRows(workload.common_rows))
    costs.note(Split(bytes(KEY_BYTES)), partners)
    for _ in range(2):  # Before and after `min_support`.
        _to_everyone(costs, OwnWidth(max(sizes.widths)))
    costs.note(Weighing(0, 0), partners * bool(sizes.spread))
    costs.note(Extremes(0), partners * ranges.linked)
    if _ciphered(costs):
        costs.note(SeedRequest(b""), 2, base.REQUEST_BYTES)
        costs.note(SeedReply(bytes(POINT_BYTES)), 2)
        costs.compute("blind", 6 * base.GROUPS * base.GROUP_SIZE)
        costs.wait(2)
    fits, kept = iter(workload.fits), costs.kept_bytes
    for group in groups_of(settings.strengths) * settings.targets:
        costs.kept_bytes = kept
        _sample(costs, ranges)
        gathered = costs.kept_bytes
        for _ in group:
            costs.kept_bytes = gathered  # One fit's ciphertexts go before the next one's come.
            _fit(costs, ranges, next(fits))
    scored = workload.validation_rows * len(workload.fits), workload.test_rows * settings.targets
    for count in filter(None, scored):
        costs.phase = "predict"
        _words(costs, count, partners)
        costs.wait(1)
    if settings.lambdas:
        costs.note(Choice(0), partners)
