"""The two whole jobs. Every party runs the same function, on its own table."""

from asyncio import to_thread
from functools import partial

import numpy as np

from secure_vfl.arrays import Floats, Rows
from secure_vfl.crypto.randomness import Stream
from secure_vfl.protocols import intersection, results, scores
from secure_vfl.protocols.results import ModelName
from secure_vfl.protocols.sealed import (
    agreement,
    alignment,
    gather,
    keys,
    leaks,
    objective,
    prediction,
    prepare,
    rounds,
)
from secure_vfl.protocols.sealed.cost import cost
from secure_vfl.protocols.sealed.pair import Pair
from secure_vfl.protocols.sealed.prepare import Prepared
from secure_vfl.protocols.sealed.ranges import Ranges
from secure_vfl.protocols.sealed.roles import Party, from_everyone
from secure_vfl.protocols.sizes import FitWorkload, Sizes, Workload
from secure_vfl.protocols.split import OwnRows
from secure_vfl.protocols.workflow import (
    Counts,
    Fit,
    PartyInput,
    Predictions,
    Result,
    Trained,
    Workflow,
)
from secure_vfl.runtime.views import Declaration, Who
from secure_vfl.settings import Job
from secure_vfl.stores.checkpoint import SealedState
from secure_vfl.stores.model_part import ModelPart
from secure_vfl.tables.local_data import LocalData
from secure_vfl.tables.sheets import Text
from secure_vfl.tables.table import Table

_EVERY_JOB = keys.DECLARATION, intersection.DECLARATION, alignment.DECLARATION
_SCORING = scores.DECLARATION, prediction.DECLARATION


def training_view(job: Job, sampled: bool = True, tested: bool = True) -> list[Declaration]:
    found = [*_EVERY_JOB, agreement.RESUMING, agreement.DECLARATION, leaks.BASE_TRANSFERS]
    found += [*[leaks.GATHER] * sampled, leaks.TRAINING, leaks.FURTHER_PARTIES, *_SCORING * tested]
    return [own for own in found if own.when.holds(job)]


def prediction_view(job: Job) -> list[Declaration]:
    names = Declaration({Who.PARTY: (ModelName, OwnRows)})
    return [own for own in (*_EVERY_JOB, names, *_SCORING) if own.when.holds(job)]


async def aligned(me: Party, ids: Text) -> tuple[Rows, list[int]]:
    """Its rows of the common IDs and, at the label party, how many each party blinded."""
    # 2. Align
    if me.settings.align != "private":
        return np.arange(len(ids)), []
    if me.has_label:
        return await alignment.label_party(me, ids)
    return await alignment.partner(me, ids), []


async def _draw(
    me: Party, data: LocalData, own: Prepared, ranges: Ranges, key: bytes
) -> tuple[Rows, Rows]:
    me.context.meter.enter("coreset", f"drawing {ranges.sizes.sampled:,} of {len(own.x):,} rows")
    levels, picks = await to_thread(prepare.draw, own, data, me.settings, ranges, me.place, key)
    saved = me.context.checkpoint.state
    saved.rows = saved.rows or picks.tolist()
    picks = np.array(saved.rows, np.int64)
    data.check_classes(picks, "its own draw has", "raise ⟨coreset⟩, or use ⟨sampler=guided⟩")
    me.holds("draw", (levels, picks))
    return levels, picks


async def _fit(
    me: Party, data: LocalData, ranges: Ranges, secrets: SealedState
) -> tuple[Floats, Fit | None]:
    """Its coefficients and, at the label party, how the fit went."""
    settings, sizes, fit = me.settings, ranges.sizes, None
    # 5. Prepare
    chosen = settings.min_support, settings.model, settings.strength, ranges
    own = await to_thread(lambda: data.once(prepare.prepared, *chosen))
    await to_thread(prepare.check_bounds, own, ranges, me.place)
    me.holds("prepared", own)
    if pair := None if me.name in me.other_partners else Pair(me):
        await pair.connect()
    # 6. Draw
    drawn = await _draw(me, data, own, ranges, secrets.draw_key) if ranges.drawn else None
    await to_thread(me.context.checkpoint.save)
    sample = await gather.sample(me, pair, ranges, own, drawn)
    me.context.meter.enter("train", f"on {sizes.sampled:,} rows")
    dithers = Stream(secrets.draw_key, nonce=1).uniform(sizes.sampled * (me.party_count - 1))
    dithers = dithers.reshape(sizes.sampled, -1)
    if not (pair and sample):
        block = await rounds.other_partner_receives(me, sizes.widths[me.place])
    elif me.has_label:
        sealed = await objective.seal(pair, ranges, sample, rounds.NOTHING, dithers)
        fit = await rounds.steer(me, sealed, own)
        block = await rounds.label_party_releases(me, sealed, fit.coefficients)
    else:
        me.holds(
            "rotation", rotation := objective.rotation_from(secrets.rotation_key, sizes.columns)
        )
        await rounds.serve(
            me, sealed := await objective.seal(pair, ranges, sample, rotation, dithers)
        )
        block = await rounds.first_partner_releases(me, sealed, rotation)
    return own.start + own.basis @ block, fit


async def party(me: Party, own: PartyInput) -> Result:
    """Trains on its own table. It ends with its part of the model and any test figures."""
    rows, blinded_ids = await aligned(me, own.table.ids)
    table = own.table.anonymous().matched(rows)
    me.context.meter.enter("setup", "preparing columns")
    secrets = await agreement.own_secrets(me, table)
    train, test = (table.take(rows) for rows in await agreement.split_rows(me, len(table)))
    data = await to_thread(own.prepare, train, me.name, None)
    encoding = await to_thread(data.once, prepare.supported, me.settings.min_support)
    features = len(encoding.features)
    sizes = await agreement.sizes(me, len(train), features + me.has_label)
    ranges = Ranges(sizes, me.settings.family.binary)
    ranges.check_cells()
    objective.shapes_for(ranges, me.ciphers[0])  # It refuses a key that is too short.
    q, fit = await _fit(me, data, ranges, secrets)
    model = encoding, q[:features].tolist(), float(q[features:].sum())
    part = results.model_part(me.context, me.run, own, data, *model)
    margins = await prediction.party(me, await to_thread(part.margins, test))
    warnings = leaks.thin_draws(me.job, ranges) if me.has_label else []
    result = await to_thread(results.of_training, part, data, table, test, margins, warnings)
    counts = Counts(len(train), len(test), sizes.sampled)
    if not fit:
        return Result(me.run, counts, party=result)
    offered, final = Sizes(sizes.rows, sizes.rows, sizes.widths), FitWorkload(sizes, fit.rounds)
    workload = Workload(offered, None, final, len(test), blinded_ids)
    return Result(me.run, counts, Trained(workload, None, fit), result)


async def party_predicts(me: Party, own: tuple[ModelPart, Table]) -> Predictions:
    """Adds its part of each common row's margin. Only the label party gets the scores."""
    part, table = own
    results.check_one_model([x.run for x in await from_everyone(me.context, ModelName(part.run))])
    rows, _ = await aligned(me, table.ids)
    await agreement.count_rows(me, len(table := table.matched(rows)))
    margins = await prediction.party(me, await to_thread(part.margins, table))
    return results.of_prediction(me.job, me.run, part, table, rows, margins)


async def _blinded_ids(me: Party, ids: Text) -> list[int]:
    return (await aligned(me, ids))[1]


WORKFLOW = Workflow(
    partial(keys.after_keys, party, True),
    partial(keys.after_keys, party_predicts, False),
    training_view,
    prediction_view,
    cost,
    align=partial(keys.after_keys, _blinded_ids, False),
    notes=leaks.draw_notes,
)
