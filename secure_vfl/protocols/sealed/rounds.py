"""A steers the optimiser, B serves its rounds, and each party ends with its own coefficients."""

from asyncio import to_thread
from functools import partial

import numpy as np

from secure_vfl.arrays import Floats, Rows, Words
from secure_vfl.crypto.fixed_point import dequantise
from secure_vfl.net.messages import Message
from secure_vfl.protocols.sealed.descent import optimise, refine, whole
from secure_vfl.protocols.sealed.objective import Objective
from secure_vfl.protocols.sealed.passes import Passes, gradient_bits
from secure_vfl.protocols.sealed.prepare import Prepared
from secure_vfl.protocols.sealed.ranges import POINT, ROTATION
from secure_vfl.protocols.sealed.roles import Party, Shares, receive_words, send_words
from secure_vfl.protocols.sealed.shares import coarser, signed
from secure_vfl.protocols.workflow import Fit

DROPPED_BITS = ROTATION + 4
NOTHING: Rows = np.empty(0, np.int64)


class NextRound(Message, frozen=True):
    another: bool


class NextPass(Message, frozen=True):
    another: bool


async def steer(
    me: Party, objective: Objective, own: Prepared, passes: Passes | None, name: str
) -> Fit:
    """At A. The fit's coefficients are t, in the basis that it does not know."""
    pair, ranges, d = objective.pair, objective.ranges, objective.ranges.sizes.columns
    saved = me.context.checkpoint.of_fit(name).reports
    replayed = iter([*saved])  # The same reports lead the optimiser to the same points.

    async def opened(share: Words, bits: int, t: Rows, loss_factor: float) -> tuple[float, Floats]:
        whole = share + await receive_words(await pair.channel(), len(share))
        found = me.decrypted(Shares, dequantise(signed(whole), bits))
        me.holds("point", point := dequantise(t, POINT))
        loss = loss_factor * float(found[d:].sum() + point @ found[:d])
        saved.append((loss, found[:d].tolist()))
        await to_thread(me.context.checkpoint.save)
        return loss, found[:d]

    async def a_round(t: Rows) -> tuple[float, Floats]:
        if known := next(replayed, None):
            return known[0], np.array(known[1])
        me.context.meter.report(f"starting round {len(saved) + 1} on {ranges.sizes.sampled:,} rows")
        await (await pair.channel()).send(NextRound(another=True))
        return await opened(await objective.at(t), ranges.sum_bits, t, ranges.linked)

    async def announce(another: bool) -> None:
        await pair.channel()
        for partner in me.order[:-1]:
            await me.towards(partner).send(NextPass(another))

    async def a_pass(over: Passes, t: Rows) -> tuple[float, Floats]:
        if known := next(replayed, None):
            return known[0], np.array(known[1])
        await announce(another=True)
        bits = gradient_bits(over.ranges)
        return await opened(await over.at(t), bits, t, 1 if ranges.linked else 0.5)

    fit = await optimise(me.settings, ranges, own, a_round)
    await (await pair.channel()).send(NextRound(another=False))
    if passes:
        me.context.meter.enter("refine", f"on all {ranges.sizes.rows:,} rows")
        fit = await refine(me.settings, passes.ranges, own, fit, partial(a_pass, passes))
        await announce(another=False)
    return fit


async def serve(me: Party, objective: Objective) -> None:
    """At B, which refuses more rounds than were agreed."""
    done = 0
    while (await (channel := await objective.pair.channel()).receive(NextRound)).another:
        if (done := done + 1) > me.settings.max_rounds:
            raise channel.breach("more rounds than were agreed")
        share = await objective.at(NOTHING)
        await send_words(await objective.pair.channel(), share)


async def serve_passes(me: Party, passes: Passes) -> None:
    """At every partner, which likewise refuses more passes."""
    me.context.meter.enter("refine", f"on all {passes.ranges.sizes.rows:,} rows")
    done = 0
    while (await me.label_party.receive(NextPass)).another:
        if (done := done + 1) > (me.settings.refine or 0):
            raise me.label_party.breach("more passes than were agreed")
        share = await passes.at(NOTHING)
        if passes.sealed:
            await send_words(await passes.sealed.pair.channel(), share)


def _block_from(words: Words) -> Floats:
    return dequantise(signed(words), ROTATION + POINT)


async def _turned_back(objective: Objective, rotation: Rows, t: Rows) -> Words:
    """⟨Rᵀt⟩, coarser than t. From exact sums over R, lattice reduction would give B all of t."""
    return coarser(objective.pair, await objective.turned_back(rotation, t), DROPPED_BITS)


async def label_party_releases(me: Party, objective: Objective, point: Floats) -> Floats:
    """Gives each partner its block of Rᵀt, and ends with its own."""
    sizes, first = objective.ranges.sizes, me.job.first_partner
    # 16. Release
    share = await _turned_back(objective, NOTHING, whole(point))
    others = np.delete(np.arange(sizes.columns), sizes.own(me.order.index(first)))
    share[others] += await receive_words(me.towards(first), len(others))
    for place, name in enumerate(me.order[:-1]):
        await send_words(me.towards(name), share[sizes.own(place)])
    return _block_from(share[sizes.own(me.place)])


async def first_partner_releases(me: Party, objective: Objective, rotation: Rows) -> Floats:
    """Forgets R first: after several releases under one R, A would know its block of it."""
    sizes = objective.ranges.sizes
    me.context.checkpoint.discard()
    # 16. Release
    share = await _turned_back(objective, rotation, NOTHING)
    for name in me.other_partners:
        block = share[sizes.own(me.order.index(name))]
        block += me.pads[name].words(len(block))
    await send_words(me.label_party, np.delete(share, own := sizes.own(me.place)))
    return _block_from(share[own] + await receive_words(me.label_party, sizes.widths[me.place]))


async def other_partner_receives(me: Party, width: int) -> Floats:
    """Its block of Rᵀt, under a pad that A cannot read."""
    # 16. Release
    covered = await receive_words(me.label_party, width)
    return _block_from(covered - me.pads[me.job.first_partner].words(width))
