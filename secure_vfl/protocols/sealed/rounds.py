"""A steers the optimiser, B serves its rounds, and each party ends with its own coefficients."""

from asyncio import to_thread

import numpy as np

from secure_vfl.arrays import Floats, Rows, Words
from secure_vfl.crypto.fixed_point import dequantise
from secure_vfl.net.messages import Message
from secure_vfl.protocols.sealed.descent import optimise, whole
from secure_vfl.protocols.sealed.objective import Objective, hold_columns, times_point
from secure_vfl.protocols.sealed.prepare import Prepared
from secure_vfl.protocols.sealed.ranges import POINT, ROTATION
from secure_vfl.protocols.sealed.roles import Party, Shares, receive_words, send_words
from secure_vfl.protocols.sealed.shares import signed
from secure_vfl.protocols.workflow import Fit
from secure_vfl.stores.checkpoint import MAIN_FIT

DROPPED_BITS = ROTATION + 4
NOTHING: Rows = np.empty(0, np.int64)


class NextRound(Message, frozen=True):
    another: bool


async def steer(me: Party, objective: Objective, own: Prepared) -> Fit:
    """At A. The fit's coefficients are t, in the basis that it does not know."""
    pair, ranges, d = objective.pair, objective.ranges, objective.ranges.sizes.columns
    saved = me.context.checkpoint.of_fit(MAIN_FIT, d).reports
    replayed = iter([*saved])  # The same reports lead the optimiser to the same points.

    async def report(t: Rows) -> tuple[float, Floats]:
        if known := next(replayed, None):
            return known[0], np.array(known[1])
        me.context.meter.report(f"starting round {len(saved) + 1} on {ranges.sizes.sampled:,} rows")
        await (await pair.channel()).send(NextRound(another=True))
        share = await objective.at(t)
        whole = share + await receive_words(await pair.channel(), len(share))
        opened = me.decrypted(Shares, dequantise(signed(whole), ranges.sum_bits))
        me.holds("point", point := dequantise(t, POINT))
        loss = float(opened[d] + point @ opened[:d]) if ranges.linked else 0.0
        saved.append((loss, opened[:d].tolist()))
        await to_thread(me.context.checkpoint.save)
        return loss, opened[:d]

    fit = await optimise(me.settings, ranges, own, report)
    await (await pair.channel()).send(NextRound(another=False))
    return fit


async def serve(me: Party, objective: Objective) -> None:
    """At B, which refuses more rounds than were agreed."""
    done = 0
    while (await (channel := await objective.pair.channel()).receive(NextRound)).another:
        if (done := done + 1) > me.settings.max_rounds:
            raise channel.breach("more rounds than were agreed")
        share = await objective.at(NOTHING)
        await send_words(await objective.pair.channel(), share)


def _block_from(words: Words) -> Floats:
    return dequantise(signed(words) + (1 << DROPPED_BITS), ROTATION + POINT)


async def _turned_back(objective: Objective, rotation: Rows, t: Rows) -> Words:
    """⟨Rᵀt⟩, coarser than t. From exact sums over R, lattice reduction would give B all of t."""
    pair, bits, matrix = objective.pair, objective.shapes.margin_slot, rotation.T.view(np.uint64)
    share = await times_point(pair, matrix, await hold_columns(pair, matrix, bits), t, bits)
    return share >> np.uint64(DROPPED_BITS) << np.uint64(DROPPED_BITS)


async def label_party_releases(me: Party, objective: Objective, point: Floats) -> Floats:
    """Gives each partner its block of Rᵀt, and ends with its own."""
    sizes, first = objective.ranges.sizes, me.job.roster.first_partner
    # 15. Release
    zeros = np.zeros((sizes.columns, sizes.columns), np.int64)
    share = await _turned_back(objective, zeros, whole(point))
    others = np.delete(np.arange(sizes.columns), sizes.own(me.order.index(first)))
    share[others] += await receive_words(me.towards(first), len(others))
    for place, name in enumerate(me.order[:-1]):
        await send_words(me.towards(name), share[sizes.own(place)])
    return _block_from(share[sizes.own(me.place)])


async def first_partner_releases(me: Party, objective: Objective, rotation: Rows) -> Floats:
    """Forgets R first: after several releases under one R, A would know its block of it."""
    sizes = objective.ranges.sizes
    me.context.checkpoint.discard()
    # 15. Release
    share = await _turned_back(objective, rotation, NOTHING)
    for name in me.other_partners:
        block = share[sizes.own(me.order.index(name))]
        block += me.pads[name].words(len(block))
    await send_words(me.label_party, np.delete(share, own := sizes.own(me.place)))
    return _block_from(share[own] + await receive_words(me.label_party, sizes.widths[me.place]))


async def other_partner_receives(me: Party, width: int) -> Floats:
    """Its block of Rᵀt, under a pad that A cannot read."""
    # 15. Release
    covered = await receive_words(me.label_party, width)
    return _block_from(covered - me.pads[me.job.roster.first_partner].words(width))
