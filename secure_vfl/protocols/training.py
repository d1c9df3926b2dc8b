"""A whole training job: align, split, sample, fit, and test."""

from asyncio import to_thread
from collections.abc import Callable
from typing import NamedTuple

from secure_vfl.arrays import Floats, Rows
from secure_vfl.models import metrics
from secure_vfl.models.metrics import Metrics
from secure_vfl.parties.holding import Holding
from secure_vfl.parties.model_part import ModelPart
from secure_vfl.parties.table import Table
from secure_vfl.protocols import (
    alignment,
    keys,
    prediction,
    resume,
    sampling,
    secure_sum,
    sizes,
    split,
    trainers,
)
from secure_vfl.protocols.bill import Bill
from secure_vfl.protocols.coreset import Coreset
from secure_vfl.protocols.fitting import Fit
from secure_vfl.protocols.roles import KeyHolder, Party, Server
from secure_vfl.protocols.sizes import Sizes
from secure_vfl.protocols.trainers import Course
from secure_vfl.protocols.views import Declaration
from secure_vfl.settings import Job, Schema


def declarations(job: Job, sampled: bool = True, tested: bool = True) -> list[Declaration]:
    return [
        keys.DECLARATION,
        secure_sum.DECLARATION,
        *([alignment.DECLARATION] if job.settings.align == "private" else []),
        *([resume.FINGERPRINTS] if job.networked else []),
        resume.STEPS,
        split.DECLARATION,
        sizes.DECLARATION,
        *(sampling.declarations(job.settings) if sampled else []),
        *trainers.declarations(job.settings),
        *([prediction.DECLARATION] if tested else []),
    ]


class Counts(NamedTuple):
    """Every role knows these at the end."""

    rows: int
    test_rows: int
    coreset_rows: int

    def declarations(self, job: Job, predicts: bool = False) -> list[Declaration]:
        """Of the protocols that ran and, if the model `predicts` later, of that too."""
        return declarations(job, self.coreset_rows < self.rows, predicts or self.test_rows > 0)


class Extent(NamedTuple):
    """The public numbers of a whole job, from which its cost follows."""

    offered: Sizes
    pilot: Course | None
    final: Course
    test_rows: int
    blinded_ids: list[int]


class Trained(NamedTuple):
    """What the server has at the end."""

    extent: Extent
    coreset: Coreset
    fit: Fit

    @property
    def sizes(self) -> Sizes:
        return self.extent.final.sizes

    @property
    def counts(self) -> Counts:
        return Counts(self.sizes.rows, self.extent.test_rows, self.sizes.sampled)


class Share(NamedTuple):
    """What a party has at the end."""

    part: ModelPart
    constant: list[str]
    left_out: list[str]
    notes: list[str]
    warnings: list[str]
    test: Metrics
    counts: Counts


async def server(me: Server) -> Trained:
    blinded_ids = await alignment.server(me) if me.settings.align == "private" else []
    me.meter.enter("setup", "preparing columns")
    if me.seat.job.networked:
        await resume.server(me)
    rows, test_rows = await split.server(me)
    offered, coreset, pilot = await sampling.server(me, rows)
    me.meter.enter("train", f"on {len(coreset.rows):,} rows")
    shape, fit = await trainers.server(me, rows, coreset, piloted=bool(pilot))
    await prediction.server(me, test_rows)
    extent = Extent(offered, pilot, Course(shape, fit.rounds), test_rows, blinded_ids)
    return Trained(extent, coreset, fit)


async def key_holder(me: KeyHolder) -> Counts:
    offered, held_out = await sampling.key_holder(me), me.settings.test_fraction
    most = sampling.draws_for(me.settings, offered) or offered.rows
    sampled = (await trainers.key_holder(me, offered, most)).sampled
    tested = await prediction.key_holder(me, most=(offered.rows * held_out + 1) / (1 - held_out))
    return Counts(offered.rows, tested, sampled)


def cost(bill: Bill, extent: Extent) -> None:
    keys.cost(bill)
    if bill.settings.align == "private":
        bill.phase = "align"
        alignment.cost(bill, extent.blinded_ids)
    bill.phase = "setup"
    split.cost(bill, extent.offered.rows + extent.test_rows)
    sampling.cost(bill, extent.offered, extent.final.sizes.sampled, extent.pilot)
    bill.phase = "train"
    trainers.cost(bill, extent.final, piloted=bool(extent.pilot))
    bill.phase = "predict" if extent.test_rows else "train"
    prediction.cost(bill, extent.test_rows)


async def party(
    me: Party,
    table: Table,
    id_column: str,
    hold: Callable[[Table, str, Schema | None], Holding] = Holding,
) -> Share:
    aligned = await alignment.party(me, table.ids) if me.settings.align == "private" else None
    table = table.anonymous() if aligned is None else table.anonymous().matched(aligned)
    if me.seat.job.networked:
        await resume.party(me, table)
    train, test = (table.take(rows) for rows in await split.party(me, len(table)))
    holding = await to_thread(hold, train, me.seat.name, me.settings.schema)
    sample, pilot = await sampling.party(me, holding)
    encoding, coefficients, intercept = await trainers.party(me, holding, sample, pilot)
    part = ModelPart(
        run=me.run,
        party=me.seat.name,
        job=me.seat.job,
        id_column=id_column,
        encoding=encoding,
        coefficients=coefficients,
        intercept=intercept,
        target=holding.target,
    )

    full = holding.encoding
    margins = await prediction.party(me, await to_thread(part.margins, test))
    constant = [name for name in table.columns if name not in full.kinds]
    notes = [*table.notes, *await to_thread(full.notes, table)]
    notes += [f"left out constant columns: {', '.join(constant)}"] if constant else []
    warnings = _thin_class(holding, sample, me.settings.min_support)
    warnings += await to_thread(prediction.decoding_warnings, part.job, part.party, encoding, train)
    quality, counts = _measure(part, test, margins), Counts(len(train), len(test), len(sample))
    return Share(part, constant, full.left_out(encoding), notes, warnings, quality, counts)


def _thin_class(holding: Holding, sample: Rows, least: int) -> list[str]:
    rarer = holding.rarer_class(sample)
    if rarer is None or rarer >= least:
        return []
    return [
        f"only {rarer} of the rows trained on are in the rarer class, so the server sees little "
        "more than those records themselves; raise --coreset"
    ]


def _measure(part: ModelPart, test: Table, margins: Floats | None) -> Metrics:
    if margins is None or not (len(margins) and part.target and test.labels):
        return {}
    offset, factor = part.target.margin_units
    measure = metrics.classification if part.target.classes else metrics.regression
    return measure(test.labels.values, offset + factor * margins)
