"""The server's and the key holder's two jobs, and the skeleton's steps for a party."""

import math
from asyncio import to_thread
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from secure_vfl.agreed.job import Job
from secure_vfl.arrays import Floats
from secure_vfl.models.optimisers import Verdict
from secure_vfl.net.messages import Message
from secure_vfl.protocols import (
    repeats,
    several_fits,
    skeleton,
    split,
    workflow,
)
from secure_vfl.protocols.flags import DataFlags
from secure_vfl.protocols.listener import to_label_party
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
from secure_vfl.protocols.results import ModelName
from secure_vfl.protocols.several_fits import Choice
from secure_vfl.protocols.sizes import Workload
from secure_vfl.protocols.split import VALIDATION_FRACTION, OwnRows, Partition, apart
from secure_vfl.protocols.workflow import Counts, PartyInput, Predictions, Result
from secure_vfl.runtime.costs import Costs
from secure_vfl.runtime.views import Declaration, Leak, Stake, Who
from secure_vfl.stores.linear import Linear, margins_of
from secure_vfl.stores.parts import ModelPart
from secure_vfl.tables.cells import Text
from secure_vfl.tables.features.local_data import LocalData
from secure_vfl.tables.matching import Matched
from secure_vfl.tables.table import Table

_VIEWS = skeleton.Views(
    (keys.DECLARATION, secure_sum.DECLARATION, alignment.DECLARATION),
    (prediction.DECLARATION,),
    Declaration({Who.SERVER: (ModelName, OwnRows)}),
)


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
    found = [resume.FINGERPRINTS, resume.STEPS, setup.DECLARATION]
    if sampled:
        found += samplers.sampler_for(job.settings).declarations
    found += [trainers.DECLARATION, *trainer_for(job.settings).declarations, ENDING]
    found += [row_weights.DECLARATION, *([refinement.DECLARATION] if sampled else [])]
    return _VIEWS.of_training(
        job, [*found, several_fits.DECLARATION], tested or bool(job.settings.lambdas)
    )


async def server(me: Server) -> Result:
    """Steers training. It ends with the coreset, and the model on standardised columns."""
    settings = me.settings
    blinded_ids = await alignment.server(me) if settings.align == "private" else []
    if settings.repeated_ids and settings.align == "private":
        await repeats.send(me.parties[:-1], await repeats.receive(me.parties[-1]))
    me.meter.enter("setup", "preparing columns")
    if me.job.networked:
        await resume.server(me)
    rows, _ = await split.split_key(me)
    validation_rows, test_rows = apart(rows, settings, await split.later_rows(me, rows))
    training_rows = rows - validation_rows - test_rows
    offered, coreset, pilot, workloads, every = await fits.server(me, training_rows)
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
    most = math.inf if settings.out_of_time else (kept * held_out + 1) / (1 - held_out)
    tested = await prediction.key_holder(me, most, settings.targets)
    return Result(me.run, Counts(rows, tested, sampled))


@dataclass
class Steps(skeleton.Steps):
    me: Party

    async def intersect(self, ids: Text) -> Matched:
        return await alignment.party(self.me, ids)

    async def resume(self, table: Table) -> None:
        if self.me.job.networked:
            await resume.party(self.me, table)

    async def fit(self, data: LocalData) -> skeleton.Fitted:
        return skeleton.Fitted(*await fits.party(self.me, data))

    async def score(self, fits: Sequence[Linear], table: Table) -> Floats | None:
        margins = await to_thread(margins_of, fits, table)
        whole = await prediction.party(self.me, margins.ravel())  # Several travel as one vector.
        return None if whole is None else whole.reshape(margins.shape)

    async def ending(self, choice: int, rows: Partition) -> tuple[None, Verdict | None]:
        return None, (await self.me.server.receive(Ending)).verdict if self.me.has_label else None


async def party(me: Party, given: PartyInput) -> Result:
    """Trains on its own table. It ends with its part of the model and any test figures."""
    return await skeleton.train(Steps(me), given)


def cost(costs: Costs, workload: Workload) -> None:
    keys.cost(costs)
    if costs.settings.align == "private":
        costs.phase = "align"
        alignment.cost(costs, workload.blinded_ids)
    costs.phase = "setup"
    split.split_cost(costs, workload.common_rows, costs.parties)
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
    await skeleton.check_one_model(me)
    if me.settings.align == "private":
        await alignment.server(me, needed=False)
    await prediction.server(me, rows := await split.count_rows(me), me.settings.targets)
    await to_label_party(me, DataFlags)
    return Predictions(me.run, rows)


async def key_holder_predicts(me: KeyHolder) -> Predictions:
    """Opens the scores under the label party's mask."""
    return Predictions(me.run, await prediction.key_holder(me, fits=me.settings.targets))


async def party_predicts(me: Party, given: tuple[ModelPart, Table]) -> Predictions:
    """Adds its part of each common row's margin. Only the label party gets the scores."""
    return await skeleton.predict(Steps(me), *given)


def _roles(at_server: Any, at_key_holder: Any, at_party: Any, inputs: Mapping[str, Any]) -> Any:
    parties = {name: partial(at_party, given=given) for name, given in inputs.items()}
    return keys.after_keys(at_server, at_key_holder, parties)


async def _idle(me: KeyHolder) -> None:
    """Alignment needs no key holder."""


def _aligning(ids: Mapping[str, Any]) -> Any:
    parties = {name: partial(alignment.party, ids=listed) for name, listed in ids.items()}
    return keys.after_keys(alignment.server, _idle, parties)


WORKFLOW = workflow.Workflow(
    partial(_roles, server, key_holder, party),
    partial(_roles, server_predicts, key_holder_predicts, party_predicts),
    training_view,
    _VIEWS.of_prediction,
    cost,
    fits.draws,
    lambda settings, rows, draws: samplers.sampler_for(settings).expected(rows, draws),
    _aligning,
)
