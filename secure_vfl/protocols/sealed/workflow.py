"""The skeleton's steps under sealed. Every party runs the same functions, on its own table."""

from asyncio import to_thread
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import cast

import numpy as np
from msgspec import structs

from secure_vfl.agreed.job import Job
from secure_vfl.arrays import Floats
from secure_vfl.crypto.products.contract import Shape
from secure_vfl.errors import CapacityError, DataError, spell
from secure_vfl.models.metrics import Metrics
from secure_vfl.models.row_weights import too_light
from secure_vfl.protocols import exposure, skeleton
from secure_vfl.protocols.coreset_size import saves_traffic
from secure_vfl.protocols.intersection import PRIVATELY
from secure_vfl.protocols.results import LABEL_PARTYS_COEFFICIENTS, ModelName
from secure_vfl.protocols.sealed import (
    agreement,
    alignment,
    in_use,
    leaks,
    lookup,
    model,
    objective,
    prediction,
    release,
    roles,
)
from secure_vfl.protocols.sealed.cost import cost
from secure_vfl.protocols.sealed.fits import Fits
from secure_vfl.protocols.sealed.held_out import TOO_FEW, HeldOut
from secure_vfl.protocols.sealed.judging import Judge
from secure_vfl.protocols.sealed.prediction import Scorer
from secure_vfl.protocols.sealed.ranges import WEIGHT, Ranges, check_cells, size_for_partners
from secure_vfl.protocols.sealed.roles import Party, after_keys
from secure_vfl.protocols.sealed.standard_errors import Scales
from secure_vfl.protocols.sizes import FitWorkload, Sizes, Workload
from secure_vfl.protocols.split import OwnRows, Partition
from secure_vfl.protocols.workflow import (
    Fit,
    Local,
    PartyInput,
    Predictions,
    Result,
    Trained,
    Workflow,
)
from secure_vfl.runtime.costs import Costs
from secure_vfl.runtime.views import Declaration, Who
from secure_vfl.stores.checkpoint import SealedState
from secure_vfl.stores.linear import Linear, margins_of
from secure_vfl.stores.parts import ModelPart
from secure_vfl.tables.cells import Text
from secure_vfl.tables.features.local_data import LocalData
from secure_vfl.tables.features.target import Target
from secure_vfl.tables.matching import Matched
from secure_vfl.tables.table import Table

PICKS_A_COLUMN = 5  # As many as `min_support` asks by default.
ENOUGH_PASSES = 4  # With fewer, a coreset grows to about the traffic that they would have had:
LARGER_PICKS_A_COLUMN, LARGER_PICKS, LARGER_CELLS = 1000, 50_000, 5_000_000
_VIEWS = skeleton.Views(
    (roles.KEYS, alignment.DECLARATION, alignment.STORES),
    (leaks.SCORING, leaks.SCORING_ON_SHARES),
    Declaration({Who.LABEL_PARTY: (ModelName, OwnRows)}),
)


def training_view(job: Job, sampled: bool = True, tested: bool = True) -> list[Declaration]:
    found = [agreement.RESUMING, agreement.DECLARATION, leaks.BASE_TRANSFERS]
    found += [agreement.WEIGHING, agreement.EXTREMES, leaks.TRAINING]
    if sampled:
        found += [leaks.GATHER, leaks.GATHER_BASE_TRANSFERS, leaks.ANCHORING, leaks.PASSES]
    if tested or job.settings.lambdas:
        found += [leaks.TESTING, in_use.DECLARATION]
    found += [leaks.FURTHER_PARTIES, leaks.ROTATIONS, leaks.RELEASE, leaks.STANDARD_ERRORS]
    return _VIEWS.of_training(job, found, tested and job.settings.open_test_scores)


def prediction_view(job: Job) -> list[Declaration]:
    hidden = [roles.KEYS, lookup.DECLARATION] if PRIVATELY.holds(job) else []
    return _VIEWS.of_prediction(job, hidden)


def draws(job: Job, offered: Sizes) -> int | None:
    settings, d = job.settings, offered.columns
    size = settings.draws(offered.rows, d - 1)
    if not size or settings.coreset != "auto":
        return size
    # By default no partner's draw is thin, however unevenly the columns are spread.
    *partners, _ = offered.widths
    size = max(size, size_for_partners(PICKS_A_COLUMN * max(partners), len(partners)))
    if settings.refine == "auto" and settings.passes(offered.rows) < min(
        ENOUGH_PASSES, settings.max_rounds
    ):
        size = max(size, min(LARGER_PICKS_A_COLUMN * d, LARGER_PICKS, LARGER_CELLS // d))
    return size if size < offered.rows and saves_traffic(job, cost, offered, size) else None


@dataclass
class Steps(skeleton.Steps):
    me: Party
    accepts_exposure: bool = True
    in_use: ModelPart | None = None
    id_counts: list[int] = field(default_factory=list)
    fits: list[Fit] = field(default_factory=list)
    """At the label party."""
    fitting: Fits = field(init=False)
    strength: float = 0
    """The λ that was chosen."""
    offered: Sizes = field(init=False)
    ranges: Ranges = field(init=False)

    async def intersect(self, ids: Text) -> Matched:
        rows, self.id_counts = await alignment.aligned(self.me, ids)
        return rows

    async def resume(self, table: Table) -> None:
        await agreement.resume(self.me, table)

    async def fit(self, data: LocalData) -> skeleton.Fitted:
        me, settings, count = self.me, self.me.settings, len(data.table)
        # Finding the columns that have support is slow where there are far too many.
        widths = await agreement.widths_of_all(me, await to_thread(lambda: data.encoding))
        check_cells(settings.draws(count, sum(widths) - 1) or count, sum(widths))
        encoding = await to_thread(data.supported, settings.min_support)
        judged = me.job, me.name, encoding, data.table
        if not self.accepts_exposure and await to_thread(exposure.is_searchable, *judged):
            raise DataError(
                f"the training rows of {me.name} differ so little that {me.session.hub} could find "
                "which are which by trying every way",
                f"add a column that varies more or, to accept that, {exposure.REMEDY}",
            )
        self.offered, scale = await agreement.sizes(me, data, encoding)
        sizes = structs.replace(self.offered, sampled=draws(me.job, self.offered) or count)
        self.ranges = Ranges.of(sizes, settings.family, settings.penalty)
        check_cells(sizes.sampled, sizes.columns)
        for key in me.session.keys.public.values():  # It refuses a key that is too short.
            key.traffic(Shape(1, objective.BLOCK_ROWS, 1, 32))
        secrets = cast(SealedState, me.context.checkpoint.state.sealed)
        if settings.standard_errors:
            Scales(self.ranges.of_a_pass)  # It refuses what is too large, before the fit.
        self.fitting, warnings = Fits(me, self.ranges, scale, secrets), []
        every, self.fits = await self.fitting.run(data)
        for place in range(settings.targets) if me.has_label and settings.weighs else ():
            warnings += too_light(data.of_target(place).weights(), WEIGHT)
        return skeleton.Fitted(every, sizes.sampled, [*dict.fromkeys(warnings)])

    async def ready_to_score(self, fits: Sequence[Linear]) -> list[Linear]:
        session = self.me.session
        return await model.opened(session, fits, session.hub, LABEL_PARTYS_COEFFICIENTS.name)

    async def score(self, fits: Sequence[Linear], table: Table) -> Floats | None:
        return await prediction.scored(self.me.session, self.me.settings, fits, table)

    def _judge(self, local: Local, table: Table) -> Judge:
        me, people, held_out = self.me, np.arange(len(table)), None
        if table.people is not None:
            people = np.unique(table.people, return_inverse=True)[1]
        if me.has_label:
            alone, target = margins_of(local.alone, table), cast(Target, local.data.target)
            held_out = HeldOut(local.data, me.settings, table, people, alone, target)
        scorer = Scorer(me.session, prediction.unit(me.settings), len(table), table)
        return Judge(me.settings, scorer, self.ranges.sizes.widths, people, held_out)

    async def choose(self, local: Local) -> tuple[int, Sequence[Metrics]]:
        judge = await to_thread(self._judge, local, local.rows.validation)
        choice, losses = await judge.choose(local.every)
        return choice, [{"loss": loss} for loss in losses] if self.me.has_label else []

    async def finish(self, local: Local, fits: list[Linear]) -> skeleton.Finished:
        me, table, warnings = self.me, local.rows.test, []
        found = earlier = None
        judge = await to_thread(self._judge, local, table) if len(table) else None
        if judge and me.job.networked:
            earlier = await in_use.tested(me, self.in_use, table, judge)
        if judge and not me.settings.open_test_scores:
            found = await judge.test(fits)
            if judge.held_out and me.job.networked:  # In one process the exact figures are shown.
                warnings = judge.held_out.warnings if found else [spell(TOO_FEW)]
        if me.settings.standard_errors:
            fits = await self.fitting.with_spread(local.data, fits, self.strength)
        if me.settings.release_coefficients:
            me.context.meter.enter("train", "releasing the coefficients")
            fits, withheld = await release.released(
                me, local.data, fits, self.ranges, self.fitting.misfits
            )
            warnings += withheld
        if len(table) and me.settings.open_test_scores:
            fits, found, *_ = await super().finish(local, await self.ready_to_score(fits))
        return skeleton.Finished(fits, found, warnings, earlier)

    def _computed_bytes(self, workload: Workload) -> tuple[int, int] | None:
        """Of this job, and of one that fits all rows in as many rounds as the coreset took."""
        rounds = (fit.rounds - fit.anchoring for fit in self.fits)
        whole = tuple(FitWorkload(self.offered, count) for count in rounds)
        key = self.me.session.keys.public[self.me.name]
        drawn, all_rows = (Costs(self.me.job, [], key) for _ in range(2))
        try:
            cost(all_rows, workload._replace(final=whole[0], every=whole))
        except CapacityError:  # There is no such job.
            return None
        cost(drawn, workload)
        return drawn.bytes, all_rows.bytes

    async def ending(self, choice: int, rows: Partition) -> tuple[Trained | None, None]:
        self.strength = self.me.settings.strengths[choice]
        if not self.me.has_label:
            return None, None
        work = tuple(FitWorkload(self.ranges.sizes, fit.rounds, fit.passes) for fit in self.fits)
        tested, validated = len(rows.test), len(rows.validation)
        workload = Workload(
            self.offered, None, work[choice], tested, self.id_counts, work, validated
        )
        computed = await to_thread(self._computed_bytes, workload) if self.ranges.drawn else None
        return Trained(workload, None, self.fits[choice], self.fits, choice, computed), None


async def party(me: Party, given: PartyInput) -> Result:
    """Trains on its own table. It ends with its part of the model and any test figures."""
    return await skeleton.train(Steps(me, given.accepts_exposure, given.in_use), given)


async def party_predicts(me: Party, given: tuple[ModelPart, Table]) -> Predictions:
    """Adds its part of each row's margin. Only the label party gets the scores."""
    if PRIVATELY.holds(me.job):
        return await lookup.predict(me, *given)
    return await skeleton.predict(Steps(me), *given)


async def _id_counts(me: Party, ids: Text) -> list[int]:
    return (await alignment.aligned(me, ids))[1]


WORKFLOW = Workflow(
    partial(after_keys, party, lambda job: True),
    partial(after_keys, party_predicts, leaks.SCORING_ON_SHARES.when.holds),
    training_view,
    prediction_view,
    cost,
    draws,
    align=partial(after_keys, _id_counts, lambda job: False),
)
