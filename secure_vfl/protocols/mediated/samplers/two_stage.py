"""Two-stage sampling: train a pilot on a first coreset, then draw the rows that it fits worst."""

from asyncio import to_thread
from typing import TypeVar, cast

import numpy as np

from secure_vfl.agreed.settings import LARGEST_STRENGTH, Settings
from secure_vfl.arrays import Rows
from secure_vfl.coresets import second_stage
from secure_vfl.coresets.draw import Coreset, distinct
from secure_vfl.coresets.scores import Score, ridge_leverage
from secure_vfl.net.messages import Encrypted
from secure_vfl.protocols.mediated import trainers
from secure_vfl.protocols.mediated.roles import KeyHolder, Party, Role, Server
from secure_vfl.protocols.mediated.samplers import Sample, Sampler, receive_sample, scored
from secure_vfl.protocols.mediated.secure_sum import SecureSum
from secure_vfl.protocols.mediated.trainers import Coefficients, trainer_for
from secure_vfl.protocols.methods import SAMPLERS
from secure_vfl.protocols.sizes import FitWorkload, Sizes, Workload
from secure_vfl.runtime import cases
from secure_vfl.runtime.costs import Costs
from secure_vfl.runtime.views import Declaration, Leak, Stake, When, Who
from secure_vfl.stores.linear import Linear
from secure_vfl.tables.features.local_data import LocalData

R = TypeVar("R", bound=Role)
# These only steer the draw, so clipping and coarse steps cost no correctness.
MARGIN_BOUND, MARGIN_BITS, LEVERAGE_BOUND, LEVERAGE_BITS = 1022.0, 10, 65_534.0, 2
HAZARD_BITS = 40


class PilotMargins(Encrypted, frozen=True):
    """A party's part of every row's margin under the pilot."""


class Leverages(Encrypted, frozen=True):
    """A party's ridge leverage of every row."""


class Hazards(Encrypted, frozen=True):
    """A party's part of each drawn row's hazard."""


REMEDY = "Use another --sampler."
DECLARATION = Declaration(
    {Who.SERVER: (PilotMargins, Leverages, Hazards, Sample)},
    Leak(
        "pilot-labels",
        Who.SERVER,
        Stake.LABELS,
        "TWO-STAGE: the pilot rows' labels and roughly each class's size, from their weights",
        brief="often the sampled people's outcomes",
        worst="The label of nearly every row in the pilot.",
        remedy=REMEDY,
        when=cases.CLASSES,
        metrics=("auc",),
    ),
    Leak(
        "pilot-misfit",
        Who.SERVER,
        Stake.LABELS,
        "TWO-STAGE: how badly the pilot model fits each coreset row, from its weight",
        brief="often the sampled people's outcomes",
        worst="Which rows have a label that their columns would not suggest.",
        remedy=REMEDY,
    ),
    Leak(
        "balanced-sample",
        Who.SERVER | Who.FEATURE_PARTY,
        Stake.LABELS,
        "TWO-STAGE: labels, because the rare class makes up about half of the pilot and much of "
        "the rest",
        brief="often the sampled people's outcomes",
        worst="A list of people that holds much of the rare class, or all of it.",
        remedy=REMEDY,
        when=cases.CLASSES,
        metrics=("precision",),
    ),
    Leak(
        "second-sample",
        Who.FEATURE_PARTY,
        Stake.LABELS,
        "TWO-STAGE: which rows the pilot model fits worst",
        brief="who is sampled, which hints at their outcomes",
        worst="Which people have a label that their columns would not suggest.",
        remedy=REMEDY,
        metrics=("precision",),
    ),
    Leak(
        "pilot-margins",
        Who.LABEL_PARTY,
        Stake.RECORDS,
        "TWO-STAGE: every training row's score under the pilot model, and how unusual the others' "
        "columns are in it (their summed leverage)",
        brief="a trial score for everyone, which can show whole records",
        worst="Where those columns are categories, many people's whole records, once it knows a "
        "few. --score-step rounds the score, but the leverage still matches a person to known "
        "ones with the same record.",
        remedy=REMEDY,
        metrics=("records_from_the_pilot",),
    ),
    Leak(
        "partner-pilot-margins",
        Who.LABEL_PARTY,
        Stake.ROWS,
        "TWO-STAGE: the other party's own part of every pilot score and leverage",
        brief="a trial score for everyone, which can show whole records",
        worst="If that party has one column, each person's value in it, up to its unit.",
        remedy=REMEDY,
        when=cases.TWO_PARTIES,
    ),
    Leak(
        "pilot-training",
        Who.EVERYONE,
        Stake.TOTALS,
        "TWO-STAGE: what the entries on training list, a second time, for the pilot model",
        worst="What the entries on training allow, on a second and smaller set of rows.",
        remedy=REMEDY,
    ),
    when=When("--sampler two-stage"),
)
_WARM = When("a trainer that starts warm", lambda job: trainer_for(job.settings).starts_warm)
WARM_START = Declaration({Who.SERVER: (Coefficients,)}, when=_WARM)


def margin_sum(settings: Settings, rows: int) -> SecureSum:
    step = max(settings.score_step, 2.0**-MARGIN_BITS) if settings.score_step else 0
    return SecureSum(PilotMargins, rows, MARGIN_BOUND, MARGIN_BITS, step)


def leverage_sum(rows: int) -> SecureSum:
    return SecureSum(Leverages, rows, LEVERAGE_BOUND, LEVERAGE_BITS)


def hazard_sum(sampled: int, draws: int) -> SecureSum:
    return SecureSum(Hazards, sampled, draws + second_stage.LARGEST_HAZARD, HAZARD_BITS)


def _in_the_pilot(me: R) -> R:
    strength = min(second_stage.PILOT_PENALTY * me.settings.strength, LARGEST_STRENGTH)
    tolerance = max(me.settings.tol, trainer_for(me.settings).pilot_tolerance)
    return me.with_settings(strength=strength, tol=tolerance)


def _first_score(settings: Settings) -> Score:
    return SAMPLERS[settings.family.sampler].score or ridge_leverage


async def server(me: Server, rows: int, draws: int) -> tuple[Coreset, FitWorkload]:
    """Fits the pilot, and learns both stages' rows and their weights."""
    first = second_stage.pilot_draws(draws)
    # 1. Pilot rows
    await scored.server_total(me, rows)
    pilot = await scored.server_draw(me, rows, first, total=1)
    # 2. Pilot model
    workload, _ = await trainers.server(_in_the_pilot(me), rows, pilot, name="")
    me.meter.report(f"the pilot's margins on {rows:,} rows")
    # 3. Margins
    await margin_sum(me.settings, rows).relay(me)
    await leverage_sum(rows).relay(me)
    # 4. Draw
    new = await receive_sample(me.parties[-1], rows)
    sample = np.union1d(pilot.rows, new)
    await scored.announce(me, sample, new)
    # 5. Weights
    hazards = await hazard_sum(len(sample), draws).collect(me)
    if not (hazards > 0).all():
        raise me.parties[-1].breach("a row that had no chance of being drawn")
    return Coreset(sample, second_stage.weights(hazards)), workload


async def party(me: Party, data: LocalData, draws: int) -> tuple[Rows, Linear]:
    """Gives both stages' rows and its part of the pilot. The label party draws the second stage."""
    settings, table, target = me.settings, data.table, data.target
    rows, first = len(table), second_stage.pilot_draws(draws)
    scores = await to_thread(data.scores, _first_score(settings), settings.strength)
    # 1. Pilot rows
    total = await scored.party_total(me, scores)
    chances = second_stage.pilot_chances(scores, total, data.strata)
    pilot = await scored.party_draw(me, chances, first, total=1)
    # 2. Pilot model
    model = await trainers.party(_in_the_pilot(me), data, pilot)

    # 3. Margins
    margins = (await to_thread(model.margins, table)).clip(-MARGIN_BOUND, MARGIN_BOUND)
    leverage = rows * await to_thread(data.scores, ridge_leverage, settings.strength)
    leverage, hazards = np.minimum(leverage, LEVERAGE_BOUND), first * chances
    if target and table.labels:
        margins = await margin_sum(settings, rows).contribute_and_learn(me, margins)
        leverage = await leverage_sum(rows).contribute_and_learn(me, leverage)
        fitted = settings.family.predict(margins) if target.classes else target.scores(margins)
        start = float(me.stream("second stage").uniform(1)[0])
        residuals = data.relative_weights() * (fitted - table.labels.values)
        # 4. Draw
        drawn, second = await to_thread(
            second_stage.draw, residuals, margins, leverage, draws - first, start
        )
        await me.server.send(Sample.of(np.setdiff1d(drawn, pilot)))
        hazards += second
    else:
        await margin_sum(settings, rows).contribute(me, margins)
        await leverage_sum(rows).contribute(me, leverage)
    sample = np.union1d(pilot, await receive_sample(me.server, rows))
    # 5. Weights
    await hazard_sum(len(sample), draws).contribute(me, hazards[sample])
    return sample, model


async def key_holder(me: KeyHolder, offered: Sizes, draws: int) -> None:
    """Serves the first draw, the pilot's fit and three more sums."""
    first = second_stage.pilot_draws(draws)
    # 1. Pilot rows
    await scored.key_holder_draw(me, offered, first)
    # 2. Pilot model
    await trainers.key_holder(_in_the_pilot(me), offered, first)
    # 3. Margins
    await margin_sum(me.settings, offered.rows).open(me)
    await leverage_sum(offered.rows).open(me)
    # 5. Weights
    await hazard_sum(await scored.sample_size(me, draws), draws).open(me)


def cost(costs: Costs, workload: Workload, draws: int) -> None:
    offered, sampled = workload.offered, workload.final.sizes.sampled
    pilot = cast(FitWorkload, workload.pilot)
    rows, new = offered.rows, sampled - pilot.sizes.sampled
    for score in {_first_score(costs.settings), ridge_leverage}:
        costs.compute(score, rows * offered.columns)
    scored.draw_cost(costs, rows, second_stage.pilot_draws(draws), pilot.sizes.sampled)
    trainers.cost(costs, pilot)
    margin_sum(costs.settings, rows).cost(costs, Who.LABEL_PARTY)
    leverage_sum(rows).cost(costs, Who.LABEL_PARTY)
    costs.note(Sample(b""), payload=4 * new)
    scored.announce_cost(costs, sampled, new)
    hazard_sum(sampled, draws).cost(costs)


SAMPLER = Sampler(
    server,
    party,
    key_holder,
    cost,
    [scored.DECLARATION, DECLARATION, WARM_START],
    name="two-stage",
    expected=lambda rows, draws: (draws, distinct(rows, second_stage.pilot_draws(draws))),
    fewest_draws=3,
)
