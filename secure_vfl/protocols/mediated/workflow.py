"""The two whole jobs. To train: align, split, sample, fit and test. To predict: align and score."""

from asyncio import to_thread
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from secure_vfl.arrays import Rows
from secure_vfl.errors import spell
from secure_vfl.protocols import intersection, results, scores, workflow
from secure_vfl.protocols.mediated import (
    alignment,
    keys,
    prediction,
    resume,
    samplers,
    secure_sum,
    setup,
    trainers,
)
from secure_vfl.protocols.mediated.roles import KeyHolder, Party, Server
from secure_vfl.protocols.mediated.trainers import trainer_for
from secure_vfl.protocols.results import ModelName
from secure_vfl.protocols.sizes import Workload
from secure_vfl.protocols.split import OwnRows
from secure_vfl.protocols.workflow import Counts, PartyInput, Predictions, Result
from secure_vfl.runtime.costs import Costs
from secure_vfl.runtime.views import Declaration, Who
from secure_vfl.settings import Job
from secure_vfl.stores.model_part import ModelPart
from secure_vfl.tables.local_data import LocalData
from secure_vfl.tables.table import Table

_EVERY_JOB = (
    keys.DECLARATION,
    secure_sum.DECLARATION,
    intersection.DECLARATION,
    alignment.DECLARATION,
)
_SCORING = scores.DECLARATION, prediction.DECLARATION


def training_view(job: Job, sampled: bool = True, tested: bool = True) -> list[Declaration]:
    found = [*_EVERY_JOB, resume.FINGERPRINTS, resume.STEPS, setup.DECLARATION]
    found += samplers.sampler_for(job.settings).declarations if sampled else []
    found += [trainers.DECLARATION, *trainer_for(job.settings).declarations]
    return [own for own in (*found, *_SCORING * tested) if own.when.holds(job)]


def prediction_view(job: Job) -> list[Declaration]:
    names = Declaration({Who.SERVER: (ModelName, OwnRows)})
    return [own for own in (*_EVERY_JOB, names, *_SCORING) if own.when.holds(job)]


async def server(me: Server) -> Result:
    """Steers training. It ends with the coreset, and the model on standardised columns."""
    blinded_ids = await alignment.server(me) if me.settings.align == "private" else []
    me.meter.enter("setup", "preparing columns")
    if me.job.networked:
        await resume.server(me)
    rows, test_rows = await setup.server_split(me)
    offered, coreset, pilot = await samplers.server(me, rows)
    me.meter.enter("train", f"on {len(coreset.rows):,} rows")
    final, fit = await trainers.server(me, rows, coreset, piloted=bool(pilot))
    await prediction.server(me, test_rows)
    trained = workflow.Trained(
        Workload(offered, pilot, final, test_rows, blinded_ids), coreset, fit
    )
    return Result(me.run, trained.counts, trained)


async def key_holder(me: KeyHolder) -> Result:
    """Decrypts what the agreed job calls for and no more. It ends with the counts."""
    (offered, most), held_out = await samplers.key_holder(me), me.settings.test_fraction
    sampled = (await trainers.key_holder(me, offered, most)).sampled
    tested = await prediction.key_holder(me, most=(offered.rows * held_out + 1) / (1 - held_out))
    return Result(me.run, Counts(offered.rows, tested, sampled))


async def party(me: Party, own: PartyInput) -> Result:
    """Trains on its own table. It ends with its part of the model and any test figures."""
    table = own.table.anonymous()
    if me.settings.align == "private":
        table = table.matched(await alignment.party(me, own.table.ids))
    if me.job.networked:
        await resume.party(me, table)
    train, test = (table.take(rows) for rows in await setup.party_split(me, len(table)))
    data = await to_thread(own.prepare, train, me.name, me.settings.schema)
    sample, pilot = await samplers.party(me, data)
    encoding, coefficients, intercept = await trainers.party(me, data, sample, pilot)
    part = results.model_part(me.context, me.run, own, data, encoding, coefficients, intercept)
    margins = await prediction.party(me, await to_thread(part.margins, test))
    warnings = _thin_class(data, sample, me.settings.min_support)
    result = await to_thread(results.of_training, part, data, table, test, margins, warnings)
    return Result(me.run, Counts(len(train), len(test), len(sample)), party=result)


def _thin_class(data: LocalData, sample: Rows, least: int) -> list[str]:
    rarer = data.rarer_class(sample)
    if rarer is None or rarer >= least:
        return []
    seen = "so the server sees little more than those records themselves; raise ⟨coreset⟩"
    return [spell(f"only {rarer} of the rows trained on are in the rarer class, {seen}")]


def cost(costs: Costs, workload: Workload) -> None:
    keys.cost(costs)
    if costs.settings.align == "private":
        costs.phase = "align"
        alignment.cost(costs, workload.blinded_ids)
    costs.phase = "setup"
    setup.split_cost(costs, workload.offered.rows + workload.test_rows)
    samplers.cost(costs, workload)
    costs.phase = "train"
    trainers.cost(costs, workload.final, piloted=bool(workload.pilot))
    costs.phase = "predict" if workload.test_rows else "train"
    prediction.cost(costs, workload.test_rows)


async def server_predicts(me: Server) -> Predictions:
    """Checks that the parts are of one model, and relays scores that it cannot read."""
    # 1. Match
    results.check_one_model([(await channel.receive(ModelName)).run for channel in me.parties])
    if me.settings.align == "private":
        await alignment.server(me)
    await prediction.server(me, rows := await setup.count_rows(me))
    return Predictions(me.run, rows)


async def key_holder_predicts(me: KeyHolder) -> Predictions:
    """Opens the scores under the label party's mask."""
    return Predictions(me.run, await prediction.key_holder(me))


async def party_predicts(me: Party, own: tuple[ModelPart, Table]) -> Predictions:
    """Adds its part of each common row's margin. Only the label party gets the scores."""
    (part, table), private = own, me.settings.align == "private"
    # 1. Match
    await me.server.send(ModelName(part.run))
    rows = await alignment.party(me, table.ids) if private else np.arange(len(table))
    table = table.matched(rows)
    await me.server.send(OwnRows(len(table)))
    margins = await prediction.party(me, await to_thread(part.margins, table))
    return results.of_prediction(me.job, me.run, part, table, rows, margins)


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
    lambda settings, rows, draws: samplers.sampler_for(settings).expected(rows, draws),
    _aligning,
)
