"""Two-stage sampling: train a pilot on a first coreset, then draw the rows that it fits worst."""

from asyncio import to_thread

import numpy as np
from msgspec import structs

from secure_vfl.arrays import Rows
from secure_vfl.coresets import second_stage
from secure_vfl.coresets.samplers import PAPERS_SAMPLERS
from secure_vfl.models.objective import sigmoid
from secure_vfl.net.messages import Encrypted
from secure_vfl.parties.holding import Holding
from secure_vfl.protocols import coreset, trainers
from secure_vfl.protocols.bill import Bill
from secure_vfl.protocols.coreset import Coreset, Sample
from secure_vfl.protocols.fitting import Coefficients
from secure_vfl.protocols.roles import KeyHolder, Party, Server
from secure_vfl.protocols.secure_sum import SecureSum
from secure_vfl.protocols.sizes import Sizes
from secure_vfl.protocols.trainers import Course, Fitted
from secure_vfl.protocols.views import LOGISTIC, TWO_PARTIES, Declaration, Leak, Stake, When, Who
from secure_vfl.settings import Settings

LEVERAGE = "ridge-leverage"
# These only steer the draw, so clipping and coarse steps cost no correctness.
MARGIN_BOUND, MARGIN_BITS, LEVERAGE_BOUND, LEVERAGE_BITS = 1022.0, 10, 65_534.0, 2
HAZARD_BITS = 40
PILOT_TOLERANCES = {"gram": 0.0, "gradient": 1e-5, "shuffled": 1e-2}


class PilotMargins(Encrypted, frozen=True):
    pass


class Leverages(Encrypted, frozen=True):
    pass


class Hazards(Encrypted, frozen=True):
    pass


CHOSEN = When("--sampler two-stage")
REMEDY = "Use another --sampler."
DECLARATION = Declaration(
    {Who.SERVER: (PilotMargins, Leverages, Hazards, Sample)},
    (
        Leak(
            "pilot-labels",
            Who.SERVER,
            Stake.LABELS,
            "TWO-STAGE: from the pilot's weights, its labels and roughly each class's size",
            worst="The label of nearly every row in the pilot.",
            remedy=REMEDY,
            when=CHOSEN & LOGISTIC,
            metrics=("auc",),
        ),
        Leak(
            "pilot-misfit",
            Who.SERVER,
            Stake.LABELS,
            "TWO-STAGE: how badly the pilot model fits each coreset row, from its weight",
            worst="Which rows have a label that their columns would not suggest.",
            remedy=REMEDY,
            when=CHOSEN,
        ),
        Leak(
            "balanced-sample",
            Who.SERVER | Who.FEATURE_PARTY,
            Stake.LABELS,
            "TWO-STAGE: labels, because the rare class makes up about half of the pilot and "
            "much of the rest",
            worst="A list of people that holds much of the rare class, or all of it.",
            remedy=REMEDY,
            when=CHOSEN & LOGISTIC,
            metrics=("precision",),
        ),
        Leak(
            "second-sample",
            Who.FEATURE_PARTY,
            Stake.LABELS,
            "TWO-STAGE: which rows the pilot model fits worst",
            worst="Which people have a label that their columns would not suggest.",
            remedy=REMEDY,
            when=CHOSEN,
            metrics=("precision",),
        ),
        Leak(
            "pilot-margins",
            Who.LABEL_PARTY,
            Stake.RECORDS,
            "TWO-STAGE: every training row's score under the pilot model, and how unusual the "
            "others' columns are in it (their summed leverage)",
            worst="Where those columns are categories, many people's whole records, once it knows "
            "a few. --score-step rounds the score, but the leverage still matches a person to "
            "known ones with the same record.",
            remedy=REMEDY,
            when=CHOSEN,
            metrics=("records_from_the_pilot",),
        ),
        Leak(
            "partner-pilot-margins",
            Who.LABEL_PARTY,
            Stake.ROWS,
            "TWO-STAGE: the other party's own part of every pilot score and leverage",
            worst="If that party has one column, each person's value in it, up to its unit.",
            remedy=REMEDY,
            when=CHOSEN & TWO_PARTIES,
        ),
        Leak(
            "pilot-training",
            Who.EVERYONE,
            Stake.TOTALS,
            "TWO-STAGE: all that training shows it, once more for the pilot",
            worst="What the entries on training allow, on a second and smaller set of rows.",
            remedy=REMEDY,
            when=CHOSEN,
        ),
    ),
)
WARM_START = Declaration({Who.SERVER: (Coefficients,)})


def margin_sum(settings: Settings, rows: int) -> SecureSum:
    step = max(settings.score_step, 2.0**-MARGIN_BITS) if settings.score_step else 0
    return SecureSum(PilotMargins, rows, MARGIN_BOUND, MARGIN_BITS, step)


def leverage_sum(rows: int) -> SecureSum:
    return SecureSum(Leverages, rows, LEVERAGE_BOUND, LEVERAGE_BITS)


def hazard_sum(sampled: int, draws: int) -> SecureSum:
    return SecureSum(Hazards, sampled, draws + second_stage.LARGEST_HAZARD, HAZARD_BITS)


def pilot_settings(settings: Settings) -> Settings:
    strength = min(second_stage.PILOT_PENALTY * settings.strength, 1e100)
    tolerance = max(settings.tol, PILOT_TOLERANCES[settings.protocol])
    return structs.replace(settings, strength=strength, tol=tolerance)


async def server(me: Server, rows: int, draws: int) -> tuple[Coreset, Course]:
    first = second_stage.pilot_draws(draws)
    await coreset.server_total(me, rows)  # 1.
    pilot = await coreset.server_draw(me, rows, first, total=1)
    sizes, fit = await trainers.server(me.aside(pilot_settings(me.settings)), rows, pilot)  # 2.
    me.meter.report(f"the pilot's margins on {rows:,} rows")
    await margin_sum(me.settings, rows).relay(me)  # 3.
    await leverage_sum(rows).relay(me)
    new = await coreset.receive_sample(me.parties[-1], rows)  # 4.
    sample = np.union1d(pilot.rows, new)
    await coreset.announce(me, sample, new)
    hazards = await hazard_sum(len(sample), draws).collect(me)  # 5.
    if not (hazards > 0).all():
        raise me.parties[-1].breach("a row that had no chance of being drawn")
    return Coreset(sample, second_stage.weights(hazards)), Course(sizes, fit.rounds)


async def party(me: Party, holding: Holding, draws: int) -> tuple[Rows, Fitted]:
    settings, table, target = me.settings, holding.table, holding.target
    rows, first = len(table), second_stage.pilot_draws(draws)
    scores = await to_thread(holding.scores, PAPERS_SAMPLERS[settings.model], settings.strength)
    total = await coreset.party_total(me, scores)  # 1.
    chances = second_stage.pilot_chances(scores, total, holding.strata)
    pilot = await coreset.party_draw(me, chances, first, total=1)
    model = await trainers.party(me.aside(pilot_settings(settings)), holding, pilot)

    margins = (
        await to_thread(model.encoding.margins, table, model.coefficients) + model.intercept
    )  # 3.
    margins = margins.clip(-MARGIN_BOUND, MARGIN_BOUND)
    leverage = rows * await to_thread(holding.scores, LEVERAGE, settings.strength)
    leverage, hazards = np.minimum(leverage, LEVERAGE_BOUND), first * chances
    if target and table.labels:
        margins = await margin_sum(settings, rows).contribute_and_learn(me, margins)
        leverage = await leverage_sum(rows).contribute_and_learn(me, leverage)
        fitted = sigmoid(margins) if target.classes else target.mean + target.scale * margins
        start = float(coreset.draw_stream(me, "second stage").uniform(1)[0])
        drawn, second = await to_thread(  # 4.
            second_stage.draw, fitted - table.labels.values, margins, leverage, draws - first, start
        )
        await me.server.send(Sample.of(np.setdiff1d(drawn, pilot)))
        hazards += second
    else:
        await margin_sum(settings, rows).contribute(me, margins)
        await leverage_sum(rows).contribute(me, leverage)
    sample = np.union1d(pilot, await coreset.receive_sample(me.server, rows))
    await hazard_sum(len(sample), draws).contribute(me, hazards[sample])  # 5.
    return sample, model


async def key_holder(me: KeyHolder, offered: Sizes, draws: int) -> None:
    first = second_stage.pilot_draws(draws)
    await coreset.key_holder(me, offered.rows, first)  # 1.
    await trainers.key_holder(me.aside(pilot_settings(me.settings)), offered, first)  # 2.
    await margin_sum(me.settings, offered.rows).open(me)  # 3.
    await leverage_sum(offered.rows).open(me)
    await hazard_sum(await coreset.sample_size(me, draws), draws).open(me)  # 5.


def cost(bill: Bill, offered: Sizes, draws: int, sampled: int, pilot: Course) -> None:
    rows, new = offered.rows, sampled - pilot.sizes.sampled
    for sampler in {PAPERS_SAMPLERS[bill.settings.model], LEVERAGE}:
        bill.compute(sampler, rows * offered.columns)
    coreset.cost(bill, rows, second_stage.pilot_draws(draws), pilot.sizes.sampled)
    trainers.cost(bill, pilot)
    margin_sum(bill.settings, rows).cost(bill, Who.LABEL_PARTY)
    leverage_sum(rows).cost(bill, Who.LABEL_PARTY)
    bill.note(Sample(b""), payload=4 * new)
    coreset.announce_cost(bill, sampled, new)
    hazard_sum(sampled, draws).cost(bill)
