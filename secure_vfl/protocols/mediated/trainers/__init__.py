"""A trainer fits a model to a weighted sample. These are the steps around any of them.

A module here that defines a named `Trainer` is found without being listed.
"""

from asyncio import to_thread
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import cast

import numpy as np

from secure_vfl.agreed.job import AnyJob
from secure_vfl.agreed.settings import Settings
from secure_vfl.arrays import Floats, Rows
from secure_vfl.coresets.draw import Coreset
from secure_vfl.crypto.scheme import Integers
from secure_vfl.errors import ProtocolError, require
from secure_vfl.models.objective import Penalty, SquaredLoss
from secure_vfl.models.optimisers import COEFFICIENT_CAP
from secure_vfl.net.channel import Channel
from secure_vfl.net.messages import Message
from secure_vfl.protocols.mediated import row_weights, setup
from secure_vfl.protocols.mediated.roles import KeyHolder, Party, Server
from secure_vfl.protocols.methods import Method, method_for
from secure_vfl.protocols.results import LABEL_PARTYS_COEFFICIENTS, OWN_COEFFICIENTS
from secure_vfl.protocols.sizes import FitWorkload, Sizes
from secure_vfl.protocols.workflow import Fit
from secure_vfl.runtime.costs import Costs
from secure_vfl.runtime.views import Declaration, Leak, Stake, When, Who, receivable
from secure_vfl.stores.checkpoint import MAIN_FIT, Checkpoint
from secure_vfl.stores.linear import Linear
from secure_vfl.tables.features.local_data import LocalData

FEATURE_BITS = 26  # Collinear columns need this many at a small λ.


@dataclass(frozen=True)
class Trainer(Method):
    """A protocol of the mediated program."""

    server: Callable[[Server, Sizes, Integers], Awaitable[Fit]]
    party: Callable[[Party, Sizes, Floats], Awaitable[None]]
    key_holder: Callable[[KeyHolder, Sizes], Awaitable[None]]
    cost: Callable[[Costs, Sizes, int], None]
    declarations: Sequence[Declaration]
    _: KW_ONLY
    pilot_tolerance: float = 0
    starts_warm: bool = False
    """Whether a pilot's model saves it rounds."""
    feature_bits: int = FEATURE_BITS

    def __post_init__(self) -> None:
        listed = isinstance(self.declarations, list | tuple)
        require(listed, "a trainer's declarations are no list", "put them in brackets")
        sent = {kind.__name__ for kind in receivable(self.declarations, Who.EVERYONE)}
        counted = callable(self.rounds) or (self.rounds is None and "Round" not in sent)
        require(counted, "a trainer in rounds does not say how many", "give `rounds` a function")


def trainer_for(settings: Settings) -> Trainer:
    return cast(Trainer, method_for(settings))  # Only those name the mediated program.


class Coefficients(Message, frozen=True):
    values: list[float]


def _may_stop(job: AnyJob) -> bool:
    return job.settings.family.binary and not job.settings.private


DECLARATION = Declaration(
    {Who.PARTY: (Coefficients,)},
    Leak(
        "coefficients",
        Who.SERVER,
        Stake.TOTALS,
        "the model's coefficients on standardised columns",
        worst="The whole model, though without the columns' names and units.",
    ),
    OWN_COEFFICIENTS,
    LABEL_PARTYS_COEFFICIENTS,
    Leak(
        "one-class-stop",
        Who.SERVER | Who.FEATURE_PARTY,
        Stake.LABELS,
        "that the drawn rows are all of one class, if the label party stops the job for that",
        brief="the sampled people's outcome, if all have the same",
        worst="The label of every drawn row.",
        remedy="With a coreset, raise its size until the draw holds both classes.",
        when=When("two classes; without --epsilon", _may_stop),
    ),
    linear=True,
)


def squared_loss(settings: Settings) -> SquaredLoss:
    return cast(SquaredLoss, settings.family.quadratic)  # The trainer's `supports` has checked.


def penalty_for(settings: Settings, sizes: Sizes) -> Penalty:
    return Penalty.of(settings.penalty, settings.strength, sizes.columns, sizes.columns - 1)


async def send_coefficients(me: Server, sizes: Sizes, q: Floats) -> None:
    """Gives each party its own part of q, and no other."""
    for place, channel in enumerate(me.parties):
        await channel.send(Coefficients(q[sizes.own(place)].tolist()))


async def receive_coefficients(channel: Channel, count: int, cap: float = np.inf) -> Floats:
    q = np.array((await channel.receive(Coefficients)).values)
    if len(q) != count or not np.abs(q).sum() < cap:
        raise channel.breach("coefficients of the wrong number or size")
    return q


def coefficients_cost(costs: Costs, sizes: Sizes) -> None:
    for width in sizes.widths:
        costs.note(Coefficients([0.5] * width))
    costs.wait(1)


async def server(
    me: Server,
    rows: int,
    coreset: Coreset,
    name: str = MAIN_FIT,
    piloted: bool = False,
    gram: bytes = b"",
) -> tuple[FitWorkload, Fit]:
    """Fits the coreset's rows, of `rows` in all, and sends each party its coefficients.

    Each fit of a job has a `name`, under which it is saved. One without a name is not saved.
    `gram` is that of an earlier fit to the same rows.
    """
    sizes = await setup.server_sizes(me, rows, len(coreset.rows))
    checkpoint, trainer = me.context.checkpoint if name else Checkpoint(), trainer_for(me.settings)
    context = replace(me.context, checkpoint=checkpoint)
    me = replace(me, context=context, saved=checkpoint.of_fit(name))
    me.saved.gram = me.saved.gram or gram
    me, weights = await row_weights.server(me, coreset)
    if piloted and trainer.starts_warm:
        for channel, width in zip(me.parties, sizes.widths, strict=True):
            me.saved.start += (await receive_coefficients(channel, width, COEFFICIENT_CAP)).tolist()
    await to_thread(checkpoint.save)  # The sample and its starting point, together.
    fit = await trainer.server(me, sizes, sizes.quantise_weights(weights))
    if np.shape(fit.coefficients) != (sizes.columns,) or not np.isfinite(fit.coefficients).all():
        cause = (
            f"the protocol {me.settings.protocol} did not give {sizes.columns} finite coefficients"
        )
        raise ProtocolError(cause, "use another ⟨protocol⟩")
    await send_coefficients(me, sizes, fit.coefficients)
    return FitWorkload(sizes, fit.rounds), fit


async def party(me: Party, data: LocalData, sample: Rows, pilot: Linear | None = None) -> Linear:
    """Leaves out columns with too little support, and gets coefficients for the rest."""
    remedy = "use ⟨protocol=sealed⟩, which draws by the labels, or raise ⟨coreset⟩"
    data.check_classes(sample, "the coreset drew", remedy)
    sampled, least = data.table.take(sample), 0 if data.public else me.settings.min_support
    encoding = await to_thread(data.encoding.supported, sampled, least)
    features = len(encoding.features)
    sizes = await setup.party_sizes(me, len(data.table), len(sample), features)
    await row_weights.party(me, data, sample)
    if pilot and trainer_for(me.settings).starts_warm:
        names = [feature.name for feature in pilot.encoding.features]
        known = dict(zip(names, pilot.plain, strict=True))
        start = [known.get(feature.name, 0.0) for feature in encoding.features]
        await me.server.send(Coefficients(start + [pilot.intercept] * me.has_label))
    block = await to_thread(data.block, encoding, sampled)
    sizes.check_columns(block)
    await trainer_for(me.settings).party(me, sizes, block)
    return Linear.of(encoding, await receive_coefficients(me.server, sizes.widths[me.place]))


async def receive_sizes_within(me: KeyHolder, offered: Sizes, most: int) -> Sizes:
    """Of a fit on at `most` so many rows, and on no more columns than were `offered`."""
    sizes = await setup.receive_sizes(me)
    if sizes.rows != offered.rows or sizes.sampled > most or sizes.columns > offered.columns:
        raise me.server.breach("sizes beyond those of the agreed job")
    return sizes


async def key_holder(me: KeyHolder, offered: Sizes, most: int) -> Sizes:
    """Serves one fit within those sizes."""
    sizes = await receive_sizes_within(me, offered, most)
    await trainer_for(me.settings).key_holder(me, sizes)
    return sizes


def cost(costs: Costs, workload: FitWorkload, piloted: bool = False) -> None:
    setup.sizes_cost(costs, workload.sizes)
    row_weights.cost(costs, workload.sizes.sampled)
    if piloted and trainer_for(costs.settings).starts_warm:
        coefficients_cost(costs, workload.sizes)
    trainer_for(costs.settings).cost(costs, workload.sizes, workload.rounds)
    coefficients_cost(costs, workload.sizes)
