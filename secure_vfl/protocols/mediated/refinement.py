"""`--refine` under `shuffled`: the same optimiser goes on, with rounds over all rows."""

from asyncio import to_thread
from dataclasses import replace
from typing import cast

import numpy as np

from secure_vfl.arrays import Floats, span
from secure_vfl.coresets.draw import Coreset
from secure_vfl.crypto.fixed_point import bits_for, quantise
from secure_vfl.crypto.scheme import Integers, Layout
from secure_vfl.models.optimisers import COEFFICIENT_CAP, DoubtingBfgs, ScaledBfgs
from secure_vfl.net.messages import Encrypted, Message
from secure_vfl.protocols.mediated import row_weights, setup, trainers
from secure_vfl.protocols.mediated.roles import KeyHolder, Party, Server
from secure_vfl.protocols.mediated.trainers import Coefficients, iteration, shuffled
from secure_vfl.protocols.mediated.trainers.iteration import GradientPart, WeightedResiduals
from secure_vfl.protocols.mediated.trainers.shuffled import FEATURE_BITS
from secure_vfl.protocols.sizes import FitWorkload, Sizes
from secure_vfl.protocols.workflow import Fit
from secure_vfl.runtime import cases
from secure_vfl.runtime.costs import Costs
from secure_vfl.runtime.views import Declaration, Leak, Stake, Who
from secure_vfl.stores.model_part import Linear
from secure_vfl.tables.local_data import LocalData


class FormerPlaces(Message, frozen=True):
    places: list[int]
    """Of each of a party's columns, among those that the coreset's fit had, or -1."""


class Targets(Encrypted, frozen=True):
    """[[t]], for every row's target of ±2."""


DECLARATION = Declaration(
    {Who.SERVER: (Coefficients, FormerPlaces, Targets)},
    Leak(
        "all-rows-rounds",
        Who.EVERYONE,
        Stake.RECORDS,
        "what the entries on rounds list, for all training rows and not only the coreset",
        worst="The key holder gets every row's margin, so whatever margins show, they show of "
        "everyone. The server gets sums over all rows, and which columns were too rare in the "
        "coreset.",
        remedy="Use --margin-step 0.0625, or --protocol sealed, which opens no margin.",
    ),
    when=cases.REFINED,
)


def _layout(sizes: Sizes, rows: int) -> Layout:
    return Layout(rows, 1, bits_for(sizes.product_bound, FEATURE_BITS + sizes.weight_bits))


def _products(sizes: Sizes) -> list[Layout]:
    return [_layout(sizes, width) for width in sizes.widths]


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


async def _linear_term(me: Server, sizes: Sizes, weights: Integers) -> Floats:
    for rows in sizes.blocks:
        targets = await me.cipher.receive(me.parties[-1], Targets, _layout(sizes, span(rows)))
        weighted = await me.cipher.scale_rows(weights[rows], targets)
        await me.cipher.send(me.parties, WeightedResiduals, weighted)
    sums = await iteration.collect_products(me, _products(sizes), FEATURE_BITS + sizes.weight_bits)
    return -trainers.squared_loss(me.settings).curvature * sums[:, 0]


async def server(me: Server, workload: FitWorkload, fit: Fit, name: str) -> tuple[FitWorkload, Fit]:
    """Goes on from the coreset's `fit`, and sends each party its coefficients."""
    rows, most = workload.sizes.rows, me.settings.refine or 0
    me.meter.enter("refine", f"on all {rows:,} rows")
    # a. Start
    sizes = await setup.server_sizes(me, rows, rows)
    saved = me.context.checkpoint.of_fit(f"{name}, refined", sizes.columns)
    me = replace(me, saved=saved, earlier=None).with_settings(max_rounds=most)
    me, weights = await row_weights.server(me, Coreset(np.arange(rows), np.ones(rows)))
    start, places = await _receive_start(me, sizes, workload.sizes)
    # b. Linear term
    linear = await _linear_term(me, sizes, whole := sizes.quantise_weights(weights))
    # c. Passes
    earlier, penalty = cast(ScaledBfgs, fit.optimiser), trainers.penalty_for(me.settings, sizes)
    (at_zero, steepest), noise = earlier.first, shuffled.rounding_noise(me)
    fresh = ScaledBfgs(at_zero, linear, _widened(steepest, places), penalty, me.settings.tol, noise)
    fresh.bulk = await shuffled.receive_bulks(me, sizes)
    optimiser = DoubtingBfgs(start, _widened(earlier.hessian, places), earlier.objective, fresh)
    passes = (await shuffled.server_rounds(me, sizes, whole, linear, optimiser)).rounds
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
    cipher, product = me.cipher, None
    for some in sizes.blocks:
        layout = _layout(sizes, span(some))
        if me.has_label:
            targets = await cipher.encrypt(quantise(block[some, -1:], 0), layout.bits)
            await cipher.send([me.server], Targets, targets)
        weighted = await cipher.receive(me.server, WeightedResiduals, layout)
        x = quantise(block[some, : sizes.widths[me.place]], FEATURE_BITS)
        product = await cipher.add(product, await cipher.tdot(x, weighted))
        if some.stop == rows:
            await cipher.send([me.server], GradientPart, product)
    # c. Passes
    await shuffled.party_rounds(me, sizes, block)
    q = await trainers.receive_coefficients(me.server, sizes.widths[me.place])
    return Linear.of(encoding, q)


async def key_holder(me: KeyHolder, offered: Sizes) -> None:
    """Serves no more passes than were agreed."""
    # a. Start
    sizes = await trainers.receive_sizes_within(me, offered, offered.rows)
    # b. Linear term
    await iteration.open_products(me, _products(sizes))
    # c. Passes
    await shuffled.key_holder_rounds(me.with_settings(max_rounds=me.settings.refine), sizes)


def cost(costs: Costs, workload: FitWorkload) -> None:
    setup.sizes_cost(costs, sizes := workload.refined)
    row_weights.cost(costs, sizes.rows)
    trainers.coefficients_cost(costs, sizes)
    for width in sizes.widths:
        costs.note(FormerPlaces([*range(width)]))
    for rows in sizes.blocks:
        costs.work(costs.cipher, "encrypt", block := _layout(sizes, span(rows)))
        costs.send(costs.cipher, Targets, block)
        iteration.block_cost(costs, sizes, block, _products(sizes), FEATURE_BITS)
    iteration.products_cost(costs, _products(sizes))
    shuffled.rounds_cost(costs, sizes, workload.passes)
    trainers.coefficients_cost(costs, sizes)
