"""The two whole jobs. To train: align, split, sample, fit and test. To predict: align and score."""

from asyncio import to_thread
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from secure_vfl.agreed.job import Job
from secure_vfl.models.optimisers import Verdict
from secure_vfl.net.messages import Message
from secure_vfl.protocols import (
    flags,
    intersection,
    repeats,
    results,
    scores,
    settling,
    several_fits,
    workflow,
)
from secure_vfl.protocols.flags import DataFlags
from secure_vfl.protocols.mediated import (
    alignment,
    fits,
    keys,
    prediction,
    refinement,
    resume,
    row_weights,
    samplers,
    secure_sum,
    setup,
    trainers,
)
from secure_vfl.protocols.mediated.roles import KeyHolder, Party, Server
from secure_vfl.protocols.mediated.trainers import trainer_for
from secure_vfl.protocols.results import Aligned, ModelName
from secure_vfl.protocols.several_fits import Choice
from secure_vfl.protocols.sizes import Workload
from secure_vfl.protocols.split import VALIDATION_FRACTION, OwnRows
from secure_vfl.protocols.workflow import Counts, PartyInput, Predictions, Result
from secure_vfl.runtime.costs import Costs
from secure_vfl.runtime.views import Declaration, Leak, Stake, Who
from secure_vfl.stores.parts import ModelPart
from secure_vfl.tables.cells import Text
from secure_vfl.tables.features import drift
from secure_vfl.tables.matching import Matched
from secure_vfl.tables.table import Table

_EVERY_JOB = (
    keys.DECLARATION,
    secure_sum.DECLARATION,
    intersection.DECLARATION,
    alignment.DECLARATION,
)
_SCORING = scores.DECLARATION, prediction.DECLARATION
_OF_NEW_ROWS = flags.DECLARATION, settling.DECLARATION


class Ending(Message, frozen=True):
    verdict: Verdict


ENDING = Declaration(
    {Who.LABEL_PARTY: (Ending,)},
    Leak(
        "verdict",
        Who.LABEL_PARTY,
        Stake.SIZES,
        "whether training converged and, with --refine, the estimated gap to the best model",
        worst="Nothing about any row.",
    ),
)


def training_view(job: Job, sampled: bool = True, tested: bool = True) -> list[Declaration]:
    sampled = sampled and bool(job.settings.sampler)
    found = [*_EVERY_JOB, repeats.DECLARATION, resume.FINGERPRINTS, resume.STEPS, setup.DECLARATION]
    found += samplers.sampler_for(job.settings).declarations if sampled else []
    found += [trainers.DECLARATION, *trainer_for(job.settings).declarations, ENDING]
    found += [
        row_weights.DECLARATION,
        *[refinement.DECLARATION] * sampled,
        several_fits.DECLARATION,
    ]
    found += (*_SCORING, several_fits.SCORES) * (tested or bool(job.settings.lambdas))
    return [own for own in found if own.when.holds(job)]


def prediction_view(job: Job) -> list[Declaration]:
    names = Declaration({Who.SERVER: (ModelName, OwnRows)})
    found = *_EVERY_JOB, names, *_SCORING, several_fits.SCORES, *_OF_NEW_ROWS
    return [own for own in found if own.when.holds(job)]


async def server(me: Server) -> Result:
    """Steers training. It ends with the coreset, and the model on standardised columns."""
    settings = me.settings
    blinded_ids = await alignment.server(me) if settings.align == "private" else []
    if settings.repeated_ids and settings.align == "private":
        await repeats.send(me.parties[:-1], await repeats.receive(me.parties[-1]))
    me.meter.enter("setup", "preparing columns")
    if me.job.networked:
        await resume.server(me)
    rows, validation_rows, test_rows = await setup.server_split(me)
    offered, coreset, pilot, workloads, every = await fits.server(me, rows)
    choice = Choice(0)
    if settings.lambdas:
        await prediction.server(me, validation_rows, len(every))
        choice = await several_fits.receive_choice(me.parties[-1], settings)
        for channel in me.parties[:-1]:
            await channel.send(choice)
    final, fit = workloads[choice.place], every[choice.place]
    workload = Workload(
        offered, pilot, final, test_rows, blinded_ids, (*workloads,), validation_rows
    )
    trained = workflow.Trained(workload, coreset, fit, every, choice.place)
    await me.parties[-1].send(Ending(trained.verdict(settings)))
    await prediction.server(me, test_rows, settings.targets)
    return Result(me.run, trained.counts, trained)


async def key_holder(me: KeyHolder) -> Result:
    """Decrypts what the agreed job calls for and no more. It ends with the counts."""
    (rows, sampled), settings, held_out = (
        await fits.key_holder(me),
        me.settings,
        me.settings.test_fraction,
    )
    kept = rows
    if settings.lambdas:
        most = (rows * VALIDATION_FRACTION + 1) / (1 - VALIDATION_FRACTION)
        kept += await prediction.key_holder(me, most, settings.targets * len(settings.strengths))
    most = (kept * held_out + 1) / (1 - held_out)
    tested = await prediction.key_holder(me, most, settings.targets)
    return Result(me.run, Counts(rows, tested, sampled))


async def _aligned(me: Party, ids: Text) -> Matched:
    private = me.settings.align == "private"
    return await alignment.party(me, ids) if private else Matched(np.arange(len(ids)))


async def party(me: Party, own: PartyInput) -> Result:
    """Trains on its own table. It ends with its part of the model and any test figures."""
    settings = me.settings
    matched = await repeats.aligned(me, own.table.ids, partial(_aligned, me), [me.server])
    table = matched.of(own.table.anonymous())
    if me.job.networked:
        await resume.party(me, table)
    rows = Aligned(table, matched.rows, await setup.party_split(me, len(table), table.people))
    data = await to_thread(own.prepare, table.take(rows.partition.train), me.name, settings)
    every, sampled, warnings = await fits.party(me, data)
    scoring = partial(prediction.party, me)
    choice, compared = await several_fits.choose(
        me, scoring, [me.server], data, every, rows.validation
    )
    verdict = (await me.server.receive(Ending)).verdict if me.has_label else None
    part = results.model_part(me, own, data, every, choice)
    margins = await several_fits.scored(scoring, await to_thread(part.margins, rows.test))
    result = await to_thread(
        results.of_training, part, data, rows, margins, warnings, own.keeps_own_model
    )
    counts = Counts(len(data.table), len(rows.partition.test), sampled)
    return Result(me.run, counts, None, result._replace(validation=compared), verdict)


def cost(costs: Costs, workload: Workload) -> None:
    keys.cost(costs)
    if costs.settings.align == "private":
        costs.phase = "align"
        alignment.cost(costs, workload.blinded_ids)
    costs.phase = "setup"
    setup.split_cost(costs, workload.common_rows)
    fits.cost(costs, workload)
    if rows := workload.validation_rows:
        costs.phase = "predict"
        prediction.cost(costs, rows, len(workload.fits))
        costs.note(Choice(0), costs.parties)
    costs.note(Ending(Verdict(1, True, 0, 0.5 if costs.settings.refine else None)))
    costs.phase = "predict" if workload.test_rows else costs.phase
    prediction.cost(costs, workload.test_rows, costs.settings.targets)


async def server_predicts(me: Server) -> Predictions:
    """Checks that the parts are of one model, and relays scores that it cannot read."""
    # 1. Match
    results.check_one_model([(await channel.receive(ModelName)).run for channel in me.parties])
    if me.settings.align == "private":
        await alignment.server(me, needed=False)
    await prediction.server(me, rows := await setup.count_rows(me), me.settings.targets)
    # 4. Flag
    for channel in me.parties[:-1]:
        await me.parties[-1].send(await channel.receive(DataFlags))
    return Predictions(me.run, rows)


async def key_holder_predicts(me: KeyHolder) -> Predictions:
    """Opens the scores under the label party's mask."""
    return Predictions(me.run, await prediction.key_holder(me, fits=me.settings.targets))


async def party_predicts(me: Party, own: tuple[ModelPart, Table]) -> Predictions:
    """Adds its part of each common row's margin. Only the label party gets the scores."""
    part, table = own
    # 1. Match
    await me.server.send(ModelName(part.run))
    table = (matched := await _aligned(me, table.ids)).of(table.anonymous())
    await me.server.send(OwnRows(len(table)))
    own_margins = await to_thread(part.margins, table)
    margins = await several_fits.scored(partial(prediction.party, me), own_margins)
    # 4. Flag
    concerns, partners = (
        await to_thread(drift.concerns, part.widest, table),
        me.job.roster.order[:-1],
    )
    if not me.has_label:
        await me.server.send(DataFlags.of(concerns))
    heard = {name: await me.server.receive(DataFlags) for name in partners * me.has_label}
    return results.of_prediction(me, part, table, matched.rows, margins, concerns, heard)


def _roles(at_server: Any, at_key_holder: Any, at_party: Any, inputs: Mapping[str, Any]) -> Any:
    parties = {name: partial(at_party, own=own) for name, own in inputs.items()}
    return keys.after_keys(at_server, at_key_holder, parties)


async def _idle(me: KeyHolder) -> None:
    """Alignment needs no key holder."""


def _aligning(ids: Mapping[str, Any]) -> Any:
    parties = {name: partial(alignment.party, ids=own) for name, own in ids.items()}
    return keys.after_keys(alignment.server, _idle, parties)


WORKFLOW = workflow.Workflow(
    partial(_roles, server, key_holder, party),
    partial(_roles, server_predicts, key_holder_predicts, party_predicts),
    training_view,
    prediction_view,
    cost,
    fits.draws,
    lambda settings, rows, draws: samplers.sampler_for(settings).expected(rows, draws),
    _aligning,
)
