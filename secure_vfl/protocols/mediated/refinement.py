"""`--refine` under `shuffled`: the same optimiser goes on, with rounds over all rows."""

from asyncio import to_thread
from dataclasses import replace
from types import ModuleType
from typing import cast

import numpy as np

from secure_vfl.agreed.settings import Settings
from secure_vfl.arrays import Floats
from secure_vfl.coresets.draw import Coreset
from secure_vfl.models.optimisers import COEFFICIENT_CAP, DoubtingBfgs, ScaledBfgs
from secure_vfl.net.messages import Message
from secure_vfl.protocols.mediated import row_weights, setup, trainers
from secure_vfl.protocols.mediated.roles import KeyHolder, Party, Server
from secure_vfl.protocols.mediated.trainers import Coefficients, shuffled
from secure_vfl.protocols.mediated.trainers.encrypted_round import Targets
from secure_vfl.protocols.mediated.trainers.lean_round import TargetShares
from secure_vfl.protocols.sizes import FitWorkload, Sizes
from secure_vfl.protocols.workflow import Fit
from secure_vfl.runtime import cases
from secure_vfl.runtime.costs import Costs
from secure_vfl.runtime.views import Declaration, Leak, Stake, Who
from secure_vfl.stores.linear import Linear
from secure_vfl.tables.features.local_data import LocalData


class FormerPlaces(Message, frozen=True):
    places: list[int]
    """Of each of a party's columns, among those that the coreset's fit had, or -1."""


DECLARATION = Declaration(
    {Who.SERVER: (Coefficients, FormerPlaces, Targets, TargetShares)},
    Leak(
        "all-rows-rounds",
        Who.EVERYONE,
        Stake.RECORDS,
        "what the entries on rounds list, for all training rows and not only the coreset",
        brief="all this about everyone, and not only a sample",
        worst="The key holder gets every row's margin, so whatever margins show, they show of "
        "everyone. The server gets sums over all rows, and which columns were too rare in the "
        "coreset.",
        remedy="Use --margin-step 0.0625, or --protocol sealed, which opens no margin.",
        metrics=("records_from_margins", "share_linked"),
    ),
    when=cases.REFINED,
)


def form_of_passes(settings: Settings, sizes: Sizes) -> ModuleType:
    return shuffled.form_for(
        settings, sizes, settings.passes(sizes.rows) + 1
    )  # With the linear term.


async def _receive_start(me: Server, sizes: Sizes, sample: Sizes) -> tuple[Floats, list[int]]:
    """The coreset's model on the columns that have support on all rows, and their old places."""
    points, places = [], list[int]()
    for place, (channel, width) in enumerate(zip(me.parties, sizes.widths, strict=True)):
        points.append(await trainers.receive_coefficients(channel, width, COEFFICIENT_CAP))
        own = (await channel.receive(FormerPlaces)).places
        kept = [x for x in own if x != -1]
        if len(own) != width or len({*kept} & {*range(sample.widths[place])}) < len(kept):
            raise channel.breach("places that the coreset's fit did not have")
        places += [x if x < 0 else x + sample.own(place).start for x in own]
    return np.concatenate(points), places


def _widened(hessian: Floats, places: list[int]) -> Floats:
    new = np.array(places) < 0
    kept = hessian[np.ix_(places, places)] * np.outer(~new, ~new)
    return np.asarray(kept + np.diag(new * hessian[-1, -1]))


async def server(me: Server, workload: FitWorkload, fit: Fit, name: str) -> tuple[FitWorkload, Fit]:
    """Goes on from the coreset's `fit`, and sends each party its coefficients."""
    rows, most = workload.sizes.rows, me.settings.passes(workload.sizes.rows)
    me.meter.enter("refine", f"on all {rows:,} rows")
    # a. Start
    sizes = await setup.server_sizes(me, rows, rows)
    saved = me.context.checkpoint.of_fit(f"{name}, refined")
    me = replace(me, saved=saved, earlier=None).with_settings(max_rounds=most)
    me, weights = await row_weights.server(me, Coreset(np.arange(rows), np.ones(rows)))
    start, places = await _receive_start(me, sizes, workload.sizes)
    # b. Linear term
    whole = sizes.quantise_weights(weights)
    form = await form_of_passes(me.settings, sizes).AtServer.start(me, sizes, whole)
    linear = -trainers.squared_loss(me.settings).curvature * await form.targets()
    # c. Passes
    earlier, penalty = cast(ScaledBfgs, fit.optimiser), trainers.penalty_for(me.settings, sizes)
    (at_zero, steepest), noise = earlier.first, shuffled.rounding_noise(me)
    fresh = ScaledBfgs(at_zero, linear, _widened(steepest, places), penalty, me.settings.tol, noise)
    fresh.bulk = await shuffled.receive_bulks(me, sizes)
    optimiser = DoubtingBfgs(start, _widened(earlier.hessian, places), earlier.objective, fresh)
    passes = (await shuffled.server_rounds(form, linear, optimiser)).rounds
    await trainers.send_coefficients(me, sizes, optimiser.best)
    workload = workload._replace(passes=passes, refined_widths=sizes.widths)
    return workload, fit.refined(optimiser, passes, most)


async def party(me: Party, data: LocalData, fit: Linear) -> Linear:
    """Takes up every column that has support on all rows, and starts from the same margins."""
    rows, me = len(data.table), me.with_settings(max_rounds=me.settings.refine)
    # a. Start
    encoding = await to_thread(data.supported, me.settings.min_support)
    sizes = await setup.party_sizes(me, rows, rows, len(features := encoding.features))
    await row_weights.party(me, data, np.arange(rows))
    values, former = fit.in_own_units()[0], {x.name: k for k, x in enumerate(fit.encoding.features)}
    start = [values.get(feature.name, 0.0) * feature.scale for feature in features]
    await me.server.send(Coefficients(start + [fit.intercept] * me.has_label))
    places = [former.get(feature.name, -1) for feature in features]
    await me.server.send(FormerPlaces(places + [len(former)] * me.has_label))
    block = await to_thread(data.block, encoding, data.table)
    sizes.check_columns(block)
    # b. Linear term
    form = await shuffled.party_start(form_of_passes(me.settings, sizes), me, sizes, block)
    await form.targets(block[:, -1] if me.has_label else np.zeros(rows))
    # c. Passes
    await shuffled.party_rounds(form, block)
    q = await trainers.receive_coefficients(me.server, sizes.widths[me.place])
    return Linear.of(encoding, q)


async def key_holder(me: KeyHolder, offered: Sizes) -> None:
    """Serves no more passes than were agreed."""
    # a. Start
    sizes = await trainers.receive_sizes_within(me, offered, offered.rows)
    # b. Linear term
    me = me.with_settings(max_rounds=me.settings.refine)
    form = await form_of_passes(me.settings, sizes).AtKeyHolder.start(me, sizes)
    await form.targets()
    # c. Passes
    await shuffled.key_holder_rounds(form)


def cost(costs: Costs, workload: FitWorkload) -> None:
    setup.sizes_cost(costs, sizes := workload.refined)
    row_weights.cost(costs, sizes.rows)
    trainers.coefficients_cost(costs, sizes)
    for width in sizes.widths:
        costs.note(FormerPlaces([*range(width)]))
    (form := form_of_passes(costs.settings, sizes)).targets_cost(costs, sizes)
    shuffled.rounds_cost(form, costs, sizes, workload.passes)
    trainers.coefficients_cost(costs, sizes)
