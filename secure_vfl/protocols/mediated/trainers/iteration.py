"""What trainers that work in rounds share: the loop, and the products that end each round."""

from asyncio import to_thread
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import contextmanager

import numpy as np

from secure_vfl.arrays import Floats
from secure_vfl.crypto.fixed_point import dequantise
from secure_vfl.crypto.scheme import Layout
from secure_vfl.errors import CapacityError
from secure_vfl.models.optimisers import COEFFICIENT_CAP, Optimiser
from secure_vfl.net.messages import Encrypted, Message
from secure_vfl.protocols.mediated import trainers
from secure_vfl.protocols.mediated.roles import Client, KeyHolder, Party, Server
from secure_vfl.protocols.mediated.secure_sum import open_masked, reveal, reveal_cost
from secure_vfl.protocols.sizes import Sizes
from secure_vfl.protocols.workflow import Fit
from secure_vfl.runtime import cases
from secure_vfl.runtime.costs import Costs
from secure_vfl.runtime.views import Declaration, Leak, Stake, When, Who


class Round(Message, frozen=True):
    another: bool


class WeightedResiduals(Encrypted, frozen=True):
    """[[W·r]], for residuals or slopes r."""


class GradientPart(Encrypted, frozen=True):
    """X_jᵀ·[[W·r]]."""


DECLARATION = Declaration(
    {
        Who.PARTY | Who.KEY_HOLDER: (Round,),
        Who.PARTY: (WeightedResiduals,),
        Who.SERVER: (GradientPart,),
    },
    Leak(
        "round-coefficients",
        Who.PARTY,
        Stake.LABELS,
        "its own coefficients in every round, not only the last",
        brief="how the model weighs its columns, which hints at people's outcomes",
        worst="The early ones can predict the label better than its final ones do.",
        remedy="Use --protocol gram, which makes a single pass.",
        metrics=("auc",),
    ),
    Leak(
        "residual-equations",
        Who.HOST,
        Stake.LABELS,
        "in every round, one linear equation in the rows' residuals for each of its columns",
        brief="people's outcomes, if it has nearly as many columns as rows",
        worst="With about as many columns as rows trained on, it can solve for each row's "
        "residual, and so for its label.",
        remedy=cases.INDEPENDENT_SERVER,
    ),
    when=When("a trainer in rounds, such as gradient or shuffled"),
)


async def optimise(
    me: Server,
    sizes: Sizes,
    optimiser: Optimiser,
    evaluate: Callable[[], Awaitable[tuple[float, Floats]]],
) -> Fit:
    """Each round announces a point, then runs `evaluate` for the loss and gradient there."""
    if me.earlier:
        optimiser.go_on_from(me.earlier)
    reports = me.saved.reports
    for loss, gradient in reports:  # The same reports lead the optimiser to the same point.
        await to_thread(optimiser.tell, loss, np.array(gradient))
    while len(reports) < me.settings.max_rounds and not optimiser.converged:
        if not np.abs(optimiser.point).sum() < COEFFICIENT_CAP:
            raise CapacityError(
                "the optimiser has diverged", "raise ⟨lambda⟩, or shorten its steps"
            )
        me.meter.report(f"starting round {len(reports) + 1} on {sizes.sampled:,} rows")
        await me.tell_everyone(Round(another=True))
        await trainers.send_coefficients(me, sizes, optimiser.point)
        loss, slope = await evaluate()
        reports.append((float(loss), slope.tolist()))
        await to_thread(me.context.checkpoint.save)
        await to_thread(optimiser.tell, loss, slope)
    await me.tell_everyone(Round(another=False))
    return Fit(optimiser.best, len(reports), bool(optimiser.converged), optimiser)


async def rounds(me: Client) -> AsyncIterator[int]:
    """Follows the server's rounds, and refuses more than were agreed."""
    done = 0
    while (await me.server.receive(Round)).another:
        if (done := done + 1) > me.settings.max_rounds:
            raise me.server.breach("more rounds than were agreed")
        yield done


async def points(me: Party, sizes: Sizes) -> AsyncIterator[Floats]:
    """This party's coefficients, round by round."""
    async for _ in rounds(me):
        yield await trainers.receive_coefficients(
            me.server, sizes.widths[me.place], COEFFICIENT_CAP
        )


@contextmanager
def each_round(costs: Costs, sizes: Sizes, count: int) -> Iterator[None]:
    costs.note(Round(another=False), costs.parties + 1)
    with costs.repeated(count):
        costs.note(Round(another=True), costs.parties + 1)
        trainers.coefficients_cost(costs, sizes)
        yield


async def collect_products(me: Server, layouts: list[Layout], fraction_bits: int) -> Floats:
    """Opens each party's product, and stacks them."""
    parts = [
        await reveal(me, me.cipher, await me.cipher.receive(channel, GradientPart, layout))
        for channel, layout in zip(me.parties, layouts, strict=True)
    ]
    return me.decrypted(GradientPart, dequantise(np.concatenate(parts), fraction_bits))


async def open_products(me: KeyHolder, layouts: list[Layout]) -> None:
    """The key holder's side of `collect_products`."""
    for layout in layouts:
        await open_masked(me, me.cipher, layout)


def block_cost(costs: Costs, sizes: Sizes, block: Layout, layouts: list[Layout], bits: int) -> None:
    """Weighing one block of rows, sending it on, and multiplying it by factors of `bits` bits."""
    costs.weigh(block, sizes.weight_bits, sizes.rows / sizes.sampled)
    costs.send(costs.cipher, WeightedResiduals, block, costs.parties)
    for layout in layouts:
        costs.multiply(block, layout.rows, bits)
    costs.wait(1)


def products_cost(costs: Costs, layouts: list[Layout]) -> None:
    costs.wait(1)
    for layout in layouts:
        costs.work(costs.cipher, "conceal", layout)
        costs.send(costs.cipher, GradientPart, layout)
        reveal_cost(costs, costs.cipher, layout, "encrypt")
