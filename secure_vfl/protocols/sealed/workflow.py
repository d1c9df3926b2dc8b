"""The two whole jobs. Every party runs the same function, on its own table."""

from asyncio import to_thread
from functools import partial

import numpy as np
from msgspec import structs

from secure_vfl.agreed.job import Job
from secure_vfl.models.row_weights import too_light
from secure_vfl.protocols import (
    flags,
    intersection,
    repeats,
    results,
    scores,
    settling,
    several_fits,
)
from secure_vfl.protocols.coreset_size import saves_traffic
from secure_vfl.protocols.flags import DataFlags
from secure_vfl.protocols.results import ModelName
from secure_vfl.protocols.sealed import (
    agreement,
    alignment,
    keys,
    leaks,
    objective,
    prediction,
)
from secure_vfl.protocols.sealed.cost import cost
from secure_vfl.protocols.sealed.fits import Fits
from secure_vfl.protocols.sealed.ranges import WEIGHT, Ranges, check_cells, size_for_partners
from secure_vfl.protocols.sealed.roles import Party, from_everyone
from secure_vfl.protocols.sizes import FitWorkload, Sizes, Workload
from secure_vfl.protocols.split import OwnRows
from secure_vfl.protocols.workflow import (
    Counts,
    PartyInput,
    Predictions,
    Result,
    Trained,
    Workflow,
)
from secure_vfl.runtime.views import Declaration, Who
from secure_vfl.stores.parts import Linear, ModelPart
from secure_vfl.tables.cells import Text
from secure_vfl.tables.features import drift
from secure_vfl.tables.matching import Matched
from secure_vfl.tables.table import Table

PICKS_A_COLUMN = 5  # As many as `min_support` asks by default.
_EVERY_JOB = keys.DECLARATION, intersection.DECLARATION, alignment.DECLARATION
_SCORING = scores.DECLARATION, prediction.DECLARATION
_OF_NEW_ROWS = flags.DECLARATION, settling.DECLARATION


def training_view(job: Job, sampled: bool = True, tested: bool = True) -> list[Declaration]:
    found = [
        *_EVERY_JOB,
        repeats.DECLARATION,
        agreement.RESUMING,
        agreement.DECLARATION,
        leaks.BASE_TRANSFERS,
    ]
    found += [agreement.WEIGHING, agreement.EXTREMES, *[leaks.GATHER] * sampled, leaks.TRAINING]
    found += [*[leaks.PASSES] * sampled, leaks.FURTHER_PARTIES]
    found += [several_fits.DECLARATION, leaks.ROTATIONS]
    found += (*_SCORING, several_fits.SCORES) * (tested or bool(job.settings.lambdas))
    return [own for own in found if own.when.holds(job)]


def prediction_view(job: Job) -> list[Declaration]:
    names = Declaration({Who.PARTY: (ModelName, OwnRows)})
    return [
        own
        for own in (*_EVERY_JOB, names, *_SCORING, several_fits.SCORES, *_OF_NEW_ROWS)
        if own.when.holds(job)
    ]


def draws(job: Job, offered: Sizes) -> int | None:
    size = job.settings.draws(offered.rows, offered.columns - 1)
    if not size or job.settings.coreset != "auto":
        return size
    # By default no partner's draw is thin, however unevenly the columns are spread.
    *partners, _ = offered.widths
    size = max(size, size_for_partners(PICKS_A_COLUMN * max(partners), len(partners)))
    return size if size < offered.rows and saves_traffic(job, cost, offered, size) else None


async def aligned(me: Party, ids: Text) -> tuple[Matched, list[int]]:
    """Its rows of the common IDs and, at the label party, how many each party blinded."""
    # 2. Align
    if me.settings.align != "private":
        return Matched(np.arange(len(ids))), []
    if me.has_label:
        return await alignment.label_party(me, ids)
    return await alignment.partner(me, ids), []


async def party(me: Party, own: PartyInput) -> Result:
    """Trains on its own table. It ends with its part of the model and any test figures."""
    settings, blinded_ids = me.settings, list[int]()
    channels = [me.towards(x) for x in me.order[:-1]] if me.has_label else [me.label_party]

    async def align(ids: Text) -> Matched:
        found, blinded_ids[:] = await aligned(me, ids)
        return found

    matched = await repeats.aligned(me, own.table.ids, align, channels)
    table = matched.of(own.table.anonymous())
    me.context.meter.enter("setup", "preparing columns")
    secrets = await agreement.own_secrets(me, table)
    rows = results.Aligned(
        table, matched.rows, await agreement.partition(me, len(table), table.people)
    )
    data = await to_thread(own.prepare, table.take(rows.partition.train), me.name, settings)
    # Finding the columns that have support is slow where there are far too many.
    widths = await agreement.widths_of_all(
        me, await to_thread(lambda: len(data.encoding.features)) + me.has_label
    )
    count = len(data.table)
    check_cells(settings.draws(count, sum(widths) - 1) or count, sum(widths))
    encoding = await to_thread(data.supported, settings.min_support)
    offered, scale = await agreement.sizes(me, data, len(encoding.features) + me.has_label)
    sizes = structs.replace(offered, sampled=draws(me.job, offered) or offered.rows)
    ranges = Ranges.of(sizes, settings.family)
    check_cells(sizes.sampled, sizes.columns)
    objective.shapes_for(ranges, me.ciphers[0])  # It refuses a key that is too short.
    coefficients, fits = await Fits(me, ranges, scale, secrets).run(data)
    every, scoring = [Linear.of(encoding, q) for q in coefficients], partial(prediction.party, me)
    choice, compared = await several_fits.choose(
        me, scoring, channels, data, every, rows.validation
    )
    part = results.model_part(me, own, data, every, choice)
    margins = await several_fits.scored(scoring, await to_thread(part.margins, rows.test))
    warnings = leaks.thin_draws(me.job, ranges) if me.has_label else []
    for place in range(settings.targets * (me.has_label and settings.weighs)):
        warnings = [*dict.fromkeys(warnings + too_light(data.of_target(place).weights(), WEIGHT))]
    result = await to_thread(
        results.of_training, part, data, rows, margins, warnings, own.keeps_own_model
    )
    result, tested = result._replace(validation=compared), len(rows.partition.test)
    counts = Counts(sizes.rows, tested, sizes.sampled)
    if not fits:
        return Result(me.run, counts, party=result)
    work = tuple(FitWorkload(sizes, fit.rounds, fit.passes) for fit in fits)
    validated = len(rows.partition.validation)
    workload = Workload(offered, None, work[choice], tested, blinded_ids, work, validated)
    return Result(me.run, counts, Trained(workload, None, fits[choice], fits, choice), result)


async def party_predicts(me: Party, own: tuple[ModelPart, Table]) -> Predictions:
    """Adds its part of each common row's margin. Only the label party gets the scores."""
    part, table = own
    results.check_one_model([x.run for x in await from_everyone(me.context, ModelName(part.run))])
    matched, _ = await aligned(me, table.ids)
    await agreement.count_rows(me, len(table := matched.of(table.anonymous())))
    margins = await to_thread(part.margins, table)
    whole = await several_fits.scored(partial(prediction.party, me), margins)
    concerns = await to_thread(drift.concerns, part.widest, table)
    if not me.has_label:
        await me.label_party.send(DataFlags.of(concerns))
    heard = {x: await me.towards(x).receive(DataFlags) for x in me.order[:-1] * me.has_label}
    return results.of_prediction(me, part, table, matched.rows, whole, concerns, heard)


async def _blinded_ids(me: Party, ids: Text) -> list[int]:
    return (await aligned(me, ids))[1]


WORKFLOW = Workflow(
    partial(keys.after_keys, party, True),
    partial(keys.after_keys, party_predicts, False),
    training_view,
    prediction_view,
    cost,
    draws,
    align=partial(keys.after_keys, _blinded_ids, False),
    notes=leaks.draw_notes,
)
