"""Fits a model to a weighted sample, by the training protocol that the settings name."""

from asyncio import to_thread
from typing import NamedTuple, Protocol

from secure_vfl.arrays import Floats, Rows
from secure_vfl.crypto.scheme import Integers
from secure_vfl.models.optimisers import COEFFICIENT_CAP
from secure_vfl.parties.encoding import Encoding
from secure_vfl.parties.holding import Holding
from secure_vfl.protocols import fitting, gradient, gram, noisy_gram, products, shuffled
from secure_vfl.protocols import sizes as announce
from secure_vfl.protocols.bill import Bill
from secure_vfl.protocols.coreset import Coreset
from secure_vfl.protocols.fitting import Coefficients, Fit
from secure_vfl.protocols.roles import KeyHolder, Party, Server
from secure_vfl.protocols.sizes import Sizes
from secure_vfl.protocols.views import Declaration
from secure_vfl.settings import Settings


class Trainer(Protocol):
    """What each training protocol's module has."""

    async def server(self, me: Server, sizes: Sizes, weights: Integers) -> Fit: ...

    async def party(self, me: Party, sizes: Sizes, block: Floats) -> None: ...

    async def key_holder(self, me: KeyHolder, sizes: Sizes) -> None: ...

    def cost(self, bill: Bill, sizes: Sizes, rounds: int) -> None: ...


class Course(NamedTuple):
    """The public numbers of one fit."""

    sizes: Sizes
    rounds: int


class Fitted(NamedTuple):
    """A party's part of a fit."""

    encoding: Encoding
    """The columns that had support."""
    coefficients: list[float]
    intercept: float


_ROUNDS = fitting.ROUNDS_DECLARATION, products.DECLARATION
_TRAINERS: dict[str, tuple[Trainer, tuple[Declaration, ...]]] = {
    "gram": (gram, (gram.DECLARATION,)),
    "gradient": (gradient, (*_ROUNDS, gradient.DECLARATION)),
    "shuffled": (shuffled, (gram.DECLARATION, *_ROUNDS, shuffled.DECLARATION)),
}
_PRIVATE: tuple[Trainer, tuple[Declaration, ...]]
_PRIVATE = noisy_gram, (gram.DECLARATION, noisy_gram.DECLARATION)


def _chosen(settings: Settings) -> tuple[Trainer, tuple[Declaration, ...]]:
    return _PRIVATE if settings.private else _TRAINERS[settings.protocol]


def declarations(settings: Settings) -> list[Declaration]:
    return [fitting.DECLARATION, *_chosen(settings)[1]]


def starts_warm(settings: Settings) -> bool:
    """Only `shuffled` saves rounds by starting from a pilot's model."""
    return settings.protocol == "shuffled"


async def server(
    me: Server, rows: int, coreset: Coreset, piloted: bool = False
) -> tuple[Sizes, Fit]:
    sizes = await announce.server(me, rows, len(coreset.rows))
    me.seat.checkpoint.fit_to(sizes.columns)
    if piloted and starts_warm(me.settings):
        for channel, width in zip(me.parties, sizes.widths, strict=True):
            own = await fitting.receive_coefficients(channel, width, COEFFICIENT_CAP)
            me.seat.checkpoint.state.start += own.tolist()
    await to_thread(me.seat.checkpoint.save)  # The sample and its starting point, together.
    fit = await _chosen(me.settings)[0].server(me, sizes, sizes.quantise_weights(coreset.weights))
    await fitting.send_coefficients(me, sizes, fit.coefficients)
    return sizes, fit


async def party(me: Party, holding: Holding, sample: Rows, pilot: Fitted | None = None) -> Fitted:
    holding.check_classes(sample, "the coreset drew", "raise --coreset, or use none")
    sampled, least = holding.table.take(sample), 0 if holding.public else me.settings.min_support
    encoding = await to_thread(holding.encoding.supported, sampled, least)
    features = len(encoding.features)
    sizes = await announce.party(me, len(holding.table), len(sample), features)
    if pilot and starts_warm(me.settings):
        known = dict(
            zip((x.name for x in pilot.encoding.features), pilot.coefficients, strict=True)
        )
        start = [known.get(feature.name, 0.0) for feature in encoding.features]
        await me.server.send(Coefficients(start + [pilot.intercept] * me.has_label))
    block = await to_thread(holding.block, encoding, sampled)
    sizes.check_columns(block)
    await _chosen(me.settings)[0].party(me, sizes, block)
    q = await fitting.receive_coefficients(me.server, sizes.widths[me.place])
    return Fitted(encoding, q[:features].tolist(), float(q[features:].sum()))


async def key_holder(me: KeyHolder, offered: Sizes, most: int) -> Sizes:
    sizes = await announce.listen(me)
    if sizes.rows != offered.rows or sizes.sampled > most or sizes.columns > offered.columns:
        raise me.server.breach("sizes beyond those of the agreed job")
    await _chosen(me.settings)[0].key_holder(me, sizes)
    return sizes


def cost(bill: Bill, course: Course, piloted: bool = False) -> None:
    announce.cost(bill, course.sizes)
    if piloted and starts_warm(bill.settings):
        fitting.coefficients_cost(bill, course.sizes)
    _chosen(bill.settings)[0].cost(bill, *course)
    fitting.coefficients_cost(bill, course.sizes)
