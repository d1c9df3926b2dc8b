"""Chooses the rows to train on, by the protocol that the sampler calls for."""

from asyncio import to_thread
from typing import NamedTuple

import numpy as np

from secure_vfl.arrays import Rows
from secure_vfl.coresets.samplers import TWO_STAGE, UNIFORM
from secure_vfl.parties.holding import Holding
from secure_vfl.protocols import coreset, resume, two_stage
from secure_vfl.protocols import sizes as announce
from secure_vfl.protocols.bill import Bill
from secure_vfl.protocols.coreset import Coreset, Sample
from secure_vfl.protocols.roles import KeyHolder, Party, Server
from secure_vfl.protocols.sizes import Sizes
from secure_vfl.protocols.trainers import Course, Fitted, starts_warm
from secure_vfl.protocols.views import Declaration
from secure_vfl.settings import Settings


class Sampled(NamedTuple):
    offered: Sizes
    """Before any row or column is left out."""
    coreset: Coreset
    pilot: Course | None = None


def declarations(settings: Settings) -> list[Declaration]:
    if settings.sampler == UNIFORM:
        return [coreset.UNIFORM_DECLARATION]
    if settings.sampler != TWO_STAGE:
        return [coreset.DECLARATION]
    warm = [two_stage.WARM_START] if starts_warm(settings) else []
    return [coreset.DECLARATION, two_stage.DECLARATION, *warm]


def draws_for(settings: Settings, sizes: Sizes) -> int | None:
    return settings.draws(sizes.rows, sizes.columns - 1)


async def server(me: Server, rows: int) -> Sampled:
    offered, saved = await announce.server(me, rows, rows), me.seat.checkpoint.state
    draws, pilot = draws_for(me.settings, offered), None
    if draws is None:
        await resume.announce_step(me, needed=False)
        return Sampled(offered, Coreset(np.arange(rows), np.ones(rows)))
    me.meter.enter(
        "coreset", f"{'reusing' if saved.rows else 'drawing'} {draws:,} of {rows:,} rows"
    )
    if not await resume.announce_step(me, needed=not saved.rows):
        await me.tell_parties(Sample.of(sample := np.array(saved.rows)))
        return Sampled(offered, Coreset(sample, np.array(saved.weights)))
    if me.settings.sampler == UNIFORM:
        drawn = await coreset.server_uniform(me, rows, draws)
    elif me.settings.sampler == TWO_STAGE:
        drawn, pilot = await two_stage.server(me, rows, draws)
    else:
        drawn = await coreset.server_draw(me, rows, draws, await coreset.server_total(me, rows))
    saved.rows, saved.weights = drawn.rows.tolist(), drawn.weights.tolist()
    return Sampled(offered, drawn, pilot)


async def party(me: Party, holding: Holding) -> tuple[Rows, Fitted | None]:
    """The sample and, if there was one, the pilot."""
    rows, features = len(holding.table), await to_thread(lambda: holding.encoding.features)
    settings, offered = me.settings, await announce.party(me, rows, rows, len(features))
    draws, needed = draws_for(settings, offered), await resume.step_is_needed(me)
    if draws is None:
        return np.arange(rows), None
    if settings.sampler == UNIFORM or not needed:
        return await coreset.receive_sample(me.server, rows), None
    if settings.sampler == TWO_STAGE:
        return await two_stage.party(me, holding, draws)
    scores = await to_thread(holding.scores, settings.sampler, settings.strength)
    return await coreset.party_draw(me, scores, draws, await coreset.party_total(me, scores)), None


async def key_holder(me: KeyHolder) -> Sizes:
    offered = await announce.listen(me)
    draws, sampler = draws_for(me.settings, offered), me.settings.sampler
    if await resume.step_is_needed(me) and draws is not None:
        if sampler == TWO_STAGE:
            await two_stage.key_holder(me, offered, draws)
        elif sampler != UNIFORM:
            await coreset.key_holder(me, offered.rows, draws)
    return offered


def cost(bill: Bill, offered: Sizes, sampled: int, pilot: Course | None) -> None:
    announce.cost(bill, offered)
    draws, sampler = draws_for(bill.settings, offered), bill.settings.sampler
    bill.phase = bill.phase if draws is None else "coreset"
    resume.step_cost(bill)
    if draws is None:
        return
    if sampler == UNIFORM:
        bill.note(Sample(b""), bill.parties, payload=4 * sampled)
    elif pilot:
        two_stage.cost(bill, offered, draws, sampled, pilot)
    else:
        bill.compute(sampler, offered.rows * offered.columns)
        coreset.cost(bill, offered.rows, draws, sampled)
