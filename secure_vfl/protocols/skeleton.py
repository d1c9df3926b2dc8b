"""The two jobs of every program. To train: align, split, fit and test. To predict: align and score.

A program fills in `Steps` for its parties. A server takes the same turns as a listening party.
"""

from abc import ABC, abstractmethod
from asyncio import to_thread
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from secure_vfl.agreed.job import Job
from secure_vfl.arrays import Floats
from secure_vfl.models.metrics import Metrics
from secure_vfl.models.optimisers import Verdict
from secure_vfl.protocols import (
    flags,
    intersection,
    repeats,
    results,
    scores,
    settling,
    several_fits,
)
from secure_vfl.protocols.assessment import Assessment, Earlier
from secure_vfl.protocols.flags import DataFlags
from secure_vfl.protocols.listener import collected, to_label_party
from secure_vfl.protocols.results import ModelName
from secure_vfl.protocols.roles import BaseRole
from secure_vfl.protocols.split import OUT_OF_TIME, Partition, count_rows, later_rows, split_key
from secure_vfl.protocols.workflow import (
    Aligned,
    Counts,
    Local,
    PartyInput,
    Predictions,
    Result,
    Trained,
)
from secure_vfl.runtime.views import Declaration
from secure_vfl.stores.linear import Linear
from secure_vfl.stores.parts import ModelPart
from secure_vfl.tables.cells import Text
from secure_vfl.tables.features import drift
from secure_vfl.tables.features.local_data import LocalData
from secure_vfl.tables.matching import Matched
from secure_vfl.tables.table import Table


class Fitted(NamedTuple):
    every: list[Linear]
    """Its part of each fit: class by class, and for each the largest λ first."""
    sampled: int
    warnings: list[str]


class Finished(NamedTuple):
    fits: list[Linear]
    """Its part of the model, as it will keep it."""
    assessment: Assessment | None
    warnings: list[str]
    in_use: Earlier | None = None


class Steps(ABC):
    """One party's side of what the programs do differently."""

    me: BaseRole

    @abstractmethod
    async def intersect(self, ids: Text) -> Matched:
        """Its rows of the IDs that every party has."""

    @abstractmethod
    async def resume(self, table: Table) -> None:
        """Takes up a broken run's checkpoint, if all the data is as it was."""

    @abstractmethod
    async def fit(self, data: LocalData) -> Fitted: ...

    @abstractmethod
    async def score(self, fits: Sequence[Linear], table: Table) -> Floats | None:
        """Adds its part of each margin. The label party gets the whole ones, and others None."""

    @abstractmethod
    async def ending(self, choice: int, rows: Partition) -> tuple[Trained | None, Verdict | None]:
        """How training went: in full if this party steered it, or else as it was told."""

    async def align(self, ids: Text) -> Matched:
        if self.me.settings.align == "private":
            return await self.intersect(ids)
        return Matched(np.arange(len(ids)))

    async def ready_to_score(self, fits: Sequence[Linear]) -> Sequence[Linear]:
        """After this, the label party has its own coefficients."""
        return fits

    async def choose(self, local: Local) -> tuple[int, Sequence[Metrics]]:
        """At the label party, the best λ's place in the list, and each one's figures."""
        if (margins := await self.score(local.every, table := local.rows.validation)) is None:
            return 0, []
        found = await to_thread(several_fits.compared, local.data, self.me.settings, table, margins)
        return several_fits.least_loss(found), found

    async def finish(self, local: Local, fits: list[Linear]) -> Finished:
        """Tests the fits that were chosen."""
        margins = await self.score(fits, local.rows.test)
        if margins is None or not len(margins):
            return Finished(fits, None, [])
        return Finished(fits, await to_thread(results.tested, local, self.me.settings, margins), [])


class Views(NamedTuple):
    """A program's own declarations, to which the skeleton's are added."""

    every_job: Iterable[Declaration]
    scoring: Iterable[Declaration]
    predicting: Declaration

    def of_training(
        self, job: Job, fitting: Iterable[Declaration], scored: bool
    ) -> list[Declaration]:
        found = [intersection.DECLARATION, *self.every_job, repeats.DECLARATION, *fitting]
        found += [several_fits.CHOOSING, OUT_OF_TIME]
        if scored:
            found += [scores.DECLARATION, *self.scoring, several_fits.SCORES]
        return [declared for declared in found if declared.when.holds(job)]

    def of_prediction(self, job: Job, unaligned: Sequence[Declaration] = ()) -> list[Declaration]:
        """A program that can score rows without aligning them gives its declarations for that."""
        found = [*unaligned] or [intersection.DECLARATION, *self.every_job, scores.WHO_IS_SCORED]
        found += [self.predicting, scores.DECLARATION, *self.scoring, several_fits.SCORES]
        found += [flags.DECLARATION, settling.DECLARATION]
        return [declared for declared in found if declared.when.holds(job)]


async def check_one_model(me: BaseRole, part: ModelPart | None = None) -> None:
    """The listener goes on only if every party's part is of one run."""
    if names := await collected(me, ModelName, ModelName(part.run) if part else None):
        results.check_one_model([name.run for name in names])


async def train(steps: Steps, given: PartyInput) -> Result:
    """A party trains on its own table. It ends with its part of the model and any test figures."""
    me, settings = steps.me, steps.me.settings
    matched = await repeats.aligned(me, given.table.ids, steps.align)
    table = matched.of(given.table.anonymous())
    me.context.meter.enter("setup", "preparing columns")
    await steps.resume(table)
    _, key = await split_key(me, len(table))
    if (later := await later_rows(me, len(table), table.labels)) is None:
        partition = Partition.of(len(table), settings, key, table.people)
    else:
        partition = Partition.out_of_time(later, settings, key, table.people)
    rows = Aligned(table, matched.rows, partition)
    data = await to_thread(given.prepare, table.take(rows.partition.train), me.name, settings)
    every, sampled, warnings = await steps.fit(data)
    local = Local(data, rows, every, await to_thread(results.own_fits, data, settings, given, rows))
    choice, compared = await steps.choose(local) if settings.lambdas else (0, ())
    if settings.lambdas:
        choice = await several_fits.tell_choice(me, choice)
    trained, verdict = await steps.ending(choice, rows.partition)
    chosen = every[choice :: len(settings.strengths)]
    fits, assessment, more, in_use = await steps.finish(local, chosen)
    part = await to_thread(results.model_part, me, given, local, fits, choice, assessment)
    result = await to_thread(
        results.of_training, part, local, warnings + more, assessment, compared
    )
    counts = Counts(len(data.table), len(rows.partition.test), sampled)
    return Result(me.run, counts, trained, result._replace(in_use=in_use), verdict)


async def predict(steps: Steps, part: ModelPart, table: Table) -> Predictions:
    """A party adds its part of each common row's margin. Only the label party gets the scores."""
    me = steps.me
    # 1. Match
    await check_one_model(me, part)
    matched = await steps.align(table.ids)
    await count_rows(me, len(table := matched.of(table.anonymous())))
    if len(table):
        part = part.with_fits(await steps.ready_to_score(part.fits))
    margins = await steps.score(part.fits, table)
    # 4. Flag
    watched = await to_thread(drift.watch, part.widest, table)
    heard = await to_label_party(me, DataFlags, DataFlags.of(watched.concerns))
    return results.of_prediction(me, part, table, matched.rows, margins, watched, heard)
