"""The two jobs of every program. To train: align, split, fit and test. To predict: align and score.

A program fills in `Steps` for its parties. A server takes the same turns as a listening party.
"""

from abc import ABC, abstractmethod
from asyncio import to_thread
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from secure_vfl.agreed.job import Job
from secure_vfl.arrays import Floats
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
from secure_vfl.protocols.flags import DataFlags
from secure_vfl.protocols.listener import collected, to_label_party
from secure_vfl.protocols.results import Aligned, ModelName
from secure_vfl.protocols.roles import BaseRole
from secure_vfl.protocols.split import Partition, count_rows, split_key
from secure_vfl.protocols.workflow import Counts, PartyInput, Predictions, Result, Trained
from secure_vfl.runtime.views import Declaration
from secure_vfl.stores.parts import Linear, ModelPart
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
    async def score(self, margins: Floats) -> Floats | None:
        """Adds its part of each margin. The label party gets the whole ones, and others None."""

    @abstractmethod
    async def ending(self, choice: int, rows: Partition) -> tuple[Trained | None, Verdict | None]:
        """How training went: in full if this party steered it, or else as it was told."""

    async def align(self, ids: Text) -> Matched:
        if self.me.settings.align == "private":
            return await self.intersect(ids)
        return Matched(np.arange(len(ids)))


class Views(NamedTuple):
    """A program's own declarations, to which the skeleton's are added."""

    every_job: Iterable[Declaration]
    scoring: Declaration
    predicting: Declaration

    def of_training(
        self, job: Job, fitting: Iterable[Declaration], tested: bool
    ) -> list[Declaration]:
        found = [intersection.DECLARATION, *self.every_job, repeats.DECLARATION, *fitting]
        if tested or job.settings.lambdas:
            found += [scores.DECLARATION, self.scoring, several_fits.SCORES]
        return [declared for declared in found if declared.when.holds(job)]

    def of_prediction(self, job: Job) -> list[Declaration]:
        found = [intersection.DECLARATION, *self.every_job, self.predicting, scores.DECLARATION]
        found += [self.scoring, several_fits.SCORES, flags.DECLARATION, settling.DECLARATION]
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
    rows = Aligned(table, matched.rows, Partition.of(len(table), settings, key, table.people))
    data = await to_thread(given.prepare, table.take(rows.partition.train), me.name, settings)
    every, sampled, warnings = await steps.fit(data)
    choice, compared = await several_fits.choose(me, steps.score, data, every, rows.validation)
    trained, verdict = await steps.ending(choice, rows.partition)
    part = results.model_part(me, given, data, every, choice)
    margins = await several_fits.scored(steps.score, await to_thread(part.margins, rows.test))
    result = await to_thread(
        results.of_training, part, data, rows, margins, warnings, given.keeps_own_model
    )
    counts = Counts(len(data.table), len(rows.partition.test), sampled)
    return Result(me.run, counts, trained, result._replace(validation=compared), verdict)


async def predict(steps: Steps, part: ModelPart, table: Table) -> Predictions:
    """A party adds its part of each common row's margin. Only the label party gets the scores."""
    me = steps.me
    # 1. Match
    await check_one_model(me, part)
    matched = await steps.align(table.ids)
    await count_rows(me, len(table := matched.of(table.anonymous())))
    margins = await several_fits.scored(steps.score, await to_thread(part.margins, table))
    # 4. Flag
    concerns = await to_thread(drift.concerns, part.widest, table)
    heard = await to_label_party(me, DataFlags, DataFlags.of(concerns))
    return results.of_prediction(me, part, table, matched.rows, margins, concerns, heard)
