"""The skeleton's steps under sealed. Every party runs the same functions, on its own table."""

from asyncio import to_thread
from dataclasses import dataclass, field
from functools import partial
from typing import cast

from msgspec import structs

from secure_vfl.agreed.job import Job
from secure_vfl.arrays import Floats
from secure_vfl.crypto.products.contract import Shape
from secure_vfl.models.row_weights import too_light
from secure_vfl.protocols import several_fits, skeleton
from secure_vfl.protocols.coreset_size import saves_traffic
from secure_vfl.protocols.results import ModelName
from secure_vfl.protocols.sealed import agreement, alignment, leaks, objective, prediction, roles
from secure_vfl.protocols.sealed.cost import cost
from secure_vfl.protocols.sealed.fits import Fits
from secure_vfl.protocols.sealed.ranges import WEIGHT, Ranges, check_cells, size_for_partners
from secure_vfl.protocols.sealed.roles import Party, after_keys
from secure_vfl.protocols.sizes import FitWorkload, Sizes, Workload
from secure_vfl.protocols.split import OwnRows, Partition
from secure_vfl.protocols.workflow import Fit, PartyInput, Predictions, Result, Trained, Workflow
from secure_vfl.runtime.views import Declaration, Who
from secure_vfl.stores.checkpoint import SealedState
from secure_vfl.stores.parts import Linear, ModelPart
from secure_vfl.tables.cells import Text
from secure_vfl.tables.features.local_data import LocalData
from secure_vfl.tables.matching import Matched
from secure_vfl.tables.table import Table

PICKS_A_COLUMN = 5  # As many as `min_support` asks by default.
_VIEWS = skeleton.Views(
    (roles.KEYS, alignment.DECLARATION, alignment.STORES),
    prediction.DECLARATION,
    Declaration({Who.LABEL_PARTY: (ModelName, OwnRows)}),
)


def training_view(job: Job, sampled: bool = True, tested: bool = True) -> list[Declaration]:
    found = [agreement.RESUMING, agreement.DECLARATION, leaks.BASE_TRANSFERS]
    found += [agreement.WEIGHING, agreement.EXTREMES]
    if sampled:
        found += [leaks.GATHER, leaks.GATHER_BASE_TRANSFERS, leaks.TRAINING, leaks.PASSES]
    else:
        found += [leaks.TRAINING]
    found += [leaks.FURTHER_PARTIES, several_fits.DECLARATION, leaks.ROTATIONS]
    return _VIEWS.of_training(job, found, tested)


def draws(job: Job, offered: Sizes) -> int | None:
    size = job.settings.draws(offered.rows, offered.columns - 1)
    if not size or job.settings.coreset != "auto":
        return size
    # By default no partner's draw is thin, however unevenly the columns are spread.
    *partners, _ = offered.widths
    size = max(size, size_for_partners(PICKS_A_COLUMN * max(partners), len(partners)))
    return size if size < offered.rows and saves_traffic(job, cost, offered, size) else None


@dataclass
class Steps(skeleton.Steps):
    me: Party
    id_counts: list[int] = field(default_factory=list)
    fits: list[Fit] = field(default_factory=list)
    """At the label party."""
    offered: Sizes = field(init=False)
    sizes: Sizes = field(init=False)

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
        self.offered, scale = await agreement.sizes(me, data, encoding)
        self.sizes = structs.replace(self.offered, sampled=draws(me.job, self.offered) or count)
        ranges = Ranges.of(self.sizes, settings.family)
        check_cells(self.sizes.sampled, self.sizes.columns)
        for key in me.session.keys.public.values():  # It refuses a key that is too short.
            key.traffic(Shape(1, objective.BLOCK_ROWS, 1, 32))
        secrets = cast(SealedState, me.context.checkpoint.state.sealed)
        coefficients, self.fits = await Fits(me, ranges, scale, secrets).run(data)
        warnings = leaks.thin_draws(me.job, ranges) if me.has_label else []
        for place in range(settings.targets) if me.has_label and settings.weighs else ():
            warnings += too_light(data.of_target(place).weights(), WEIGHT)
        every = [Linear.of(encoding, q) for q in coefficients]
        return skeleton.Fitted(every, self.sizes.sampled, [*dict.fromkeys(warnings)])

    async def score(self, margins: Floats) -> Floats | None:
        return await prediction.scored(self.me.session, self.me.settings, margins)

    async def ending(self, choice: int, rows: Partition) -> tuple[Trained | None, None]:
        if not self.me.has_label:
            return None, None
        work = tuple(FitWorkload(self.sizes, fit.rounds, fit.passes) for fit in self.fits)
        tested, validated = len(rows.test), len(rows.validation)
        workload = Workload(
            self.offered, None, work[choice], tested, self.id_counts, work, validated
        )
        return Trained(workload, None, self.fits[choice], self.fits, choice), None


async def party(me: Party, given: PartyInput) -> Result:
    """Trains on its own table. It ends with its part of the model and any test figures."""
    return await skeleton.train(Steps(me), given)


async def party_predicts(me: Party, given: tuple[ModelPart, Table]) -> Predictions:
    """Adds its part of each common row's margin. Only the label party gets the scores."""
    return await skeleton.predict(Steps(me), *given)


async def _id_counts(me: Party, ids: Text) -> list[int]:
    return (await alignment.aligned(me, ids))[1]


WORKFLOW = Workflow(
    partial(after_keys, party, True),
    partial(after_keys, party_predicts, False),
    training_view,
    _VIEWS.of_prediction,
    cost,
    draws,
    align=partial(after_keys, _id_counts, False),
    notes=leaks.draw_notes,
)
