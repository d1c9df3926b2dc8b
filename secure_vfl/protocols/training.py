"""A whole training job: split, sample, drop thin columns, fit, and test."""

from asyncio import to_thread
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from secure_vfl.arrays import Floats, Rows
from secure_vfl.crypto.randomness import key_from_seed
from secure_vfl.crypto.scheme import Integers
from secure_vfl.models import metrics
from secure_vfl.models.metrics import Metrics
from secure_vfl.parties.holding import Holding
from secure_vfl.parties.model_part import ModelPart
from secure_vfl.parties.table import Table
from secure_vfl.protocols import (
    fitting,
    gradient,
    gram,
    keys,
    prediction,
    products,
    sampling,
    secure_sum,
    shuffled,
    sizes,
    split,
)
from secure_vfl.protocols.coreset import Coreset
from secure_vfl.protocols.fitting import Fit
from secure_vfl.protocols.roles import KeyHolder, Party, Server
from secure_vfl.protocols.sizes import Sizes
from secure_vfl.protocols.views import Declaration
from secure_vfl.settings import Settings


class Trainer(NamedTuple):
    server: Callable[[Server, Sizes, Integers], Awaitable[Fit]]
    party: Callable[[Party, Sizes, Floats], Awaitable[None]]
    key_holder: Callable[[KeyHolder, Sizes], Awaitable[None]]
    declarations: tuple[Declaration, ...]


_ROUNDS = fitting.ROUNDS_DECLARATION, products.DECLARATION
TRAINERS = {
    "gram": Trainer(gram.server, gram.party, gram.key_holder, (gram.DECLARATION,)),
    "gradient": Trainer(
        gradient.server, gradient.party, gradient.key_holder, (*_ROUNDS, gradient.DECLARATION)
    ),
    "shuffled": Trainer(
        shuffled.server,
        shuffled.party,
        shuffled.key_holder,
        (gram.DECLARATION, *_ROUNDS, shuffled.DECLARATION),
    ),
}


def declarations(
    settings: Settings, sampled: bool = True, tested: bool = True
) -> list[Declaration]:
    return [
        keys.DECLARATION,
        secure_sum.DECLARATION,
        split.DECLARATION,
        sizes.DECLARATION,
        *(sampling.declarations(settings) if sampled else []),
        fitting.DECLARATION,
        *TRAINERS[settings.protocol].declarations,
        *([prediction.DECLARATION] if tested else []),
    ]


class Trained(NamedTuple):
    """What the server has at the end."""

    sizes: Sizes
    coreset: Coreset
    fit: Fit
    test_rows: int


class Share(NamedTuple):
    """What a party has at the end."""

    part: ModelPart
    constant: list[str]
    left_out: list[str]
    notes: list[str]
    warnings: list[str]
    test: Metrics


async def server(me: Server) -> Trained:
    rows, test_rows = await split.server(me, key_from_seed(me.settings.seed, "split"))
    coreset = await sampling.server(me, rows)
    me.meter.enter("train", "preparing columns")
    shape = await sizes.server(me, rows, len(coreset.rows))
    weights = shape.quantise_weights(coreset.weights)
    fit = await TRAINERS[me.settings.protocol].server(me, shape, weights)
    await fitting.send_coefficients(me, shape, fit.coefficients)
    await prediction.server(me, test_rows)
    return Trained(shape, coreset, fit, test_rows)


async def key_holder(me: KeyHolder) -> None:
    await sampling.key_holder(me)
    await TRAINERS[me.settings.protocol].key_holder(me, await sizes.listen(me))
    await prediction.key_holder(me)


async def party(
    me: Party, table: Table, id_column: str, hold: Callable[[Table], Holding] = Holding
) -> Share:
    train_rows, test_rows = await split.party(me, len(table))
    holding, test = await to_thread(hold, table.take(train_rows)), table.take(test_rows)
    sample = await sampling.party(me, holding)
    holding.check_classes(sample, "the coreset drew", "raise --coreset, or use none")

    full, sampled = holding.encoding, holding.table.take(sample)
    encoding = await to_thread(full.supported, sampled, me.settings.min_support)
    shape = await sizes.party(me, len(train_rows), len(sample), features := len(encoding.features))
    block = await to_thread(holding.block, encoding, sampled)
    await TRAINERS[me.settings.protocol].party(me, shape, block)
    q = await fitting.receive_coefficients(me, shape)
    part = ModelPart(
        run=me.run,
        party=me.seat.name,
        job=me.seat.job,
        id_column=id_column,
        encoding=encoding,
        coefficients=q[:features].tolist(),
        intercept=float(q[features:].sum()),
        target=holding.target,
    )

    margins = await prediction.party(me, await to_thread(part.margins, test))
    constant = [name for name in table.columns if name not in full.kinds]
    notes = [*table.notes, *full.notes(table)]
    notes += [f"left out constant columns: {', '.join(constant)}"] if constant else []
    warnings = _thin_class(holding, sample, me.settings.min_support)
    quality = _measure(part, test, margins)
    return Share(part, constant, full.left_out(encoding), notes, warnings, quality)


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
