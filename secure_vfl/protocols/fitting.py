"""What the training protocols share: the objective, the coefficients and the rounds."""

from asyncio import to_thread
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from secure_vfl.arrays import Floats
from secure_vfl.models.objective import RIDGE, TAYLOR, Penalty, SquaredLoss
from secure_vfl.models.optimisers import COEFFICIENT_CAP, Optimiser
from secure_vfl.net.channel import Channel
from secure_vfl.net.messages import Message
from secure_vfl.protocols.bill import Bill
from secure_vfl.protocols.roles import Client, Party, Server
from secure_vfl.protocols.sizes import Sizes
from secure_vfl.protocols.views import INDEPENDENT_SERVER, Declaration, Leak, Stake, When, Who
from secure_vfl.settings import AnyJob, Settings


class Round(Message, frozen=True):
    another: bool


class Coefficients(Message, frozen=True):
    values: list[float]


class Fit(NamedTuple):
    coefficients: Floats
    rounds: int
    converged: bool


def _may_stop(job: AnyJob) -> bool:
    return job.settings.model == "logistic" and not job.settings.private


DECLARATION = Declaration(
    {Who.PARTY: (Coefficients,)},
    (
        Leak(
            "coefficients",
            Who.SERVER,
            Stake.TOTALS,
            "the model's coefficients on standardised columns",
            worst="The whole model, though without the columns' names and units.",
        ),
        Leak(
            "own-coefficients",
            Who.PARTY,
            Stake.LABELS,
            "its own coefficients, which show how its columns relate to the label",
            worst="It can guess each person's label as well as its own columns allow. A level "
            "that few people have points to their labels.",
            remedy="No option removes it. A higher --min-support protects small groups.",
            metrics=("auc",),
        ),
        Leak(
            "one-class-stop",
            Who.SERVER | Who.FEATURE_PARTY,
            Stake.LABELS,
            "that the drawn rows are all of one class, if the label party stops the job for that",
            worst="The label of every drawn row.",
            remedy="Raise --coreset, so that the draw holds both classes.",
            when=When("logistic without --epsilon", _may_stop),
        ),
    ),
)
IN_ROUNDS = When("gradient or shuffled")
ROUNDS_DECLARATION = Declaration(
    {Who.PARTY | Who.KEY_HOLDER: (Round,)},
    (
        Leak(
            "round-coefficients",
            Who.PARTY,
            Stake.LABELS,
            "its own coefficients in every round, not only the last",
            worst="The early ones can predict the label better than its final ones do.",
            remedy="Use --protocol gram, which makes a single pass.",
            when=IN_ROUNDS,
            metrics=("auc",),
        ),
        Leak(
            "residual-equations",
            Who.HOST,
            Stake.LABELS,
            "in every round, one linear equation in the rows' residuals for each of its columns",
            worst="With about as many columns as rows trained on, it can solve for each row's "
            "residual, and so for its label.",
            remedy=INDEPENDENT_SERVER,
            when=IN_ROUNDS,
        ),
    ),
    linear=True,
)


def squared_loss(settings: Settings) -> SquaredLoss:
    return RIDGE if settings.model == "ridge" else TAYLOR


def penalty_for(settings: Settings, sizes: Sizes) -> Penalty:
    return Penalty.of(settings.penalty, settings.strength, sizes.columns, sizes.columns - 1)


async def send_coefficients(me: Server, sizes: Sizes, q: Floats) -> None:
    for place, channel in enumerate(me.parties):
        await channel.send(Coefficients(q[sizes.own(place)].tolist()))


async def receive_coefficients(channel: Channel, count: int, cap: float = np.inf) -> Floats:
    q = np.array((await channel.receive(Coefficients)).values)
    if len(q) != count or not np.abs(q).sum() < cap:
        raise channel.breach("coefficients of the wrong number or size")
    return q


async def optimise(
    me: Server,
    sizes: Sizes,
    optimiser: Optimiser,
    evaluate: Callable[[], Awaitable[tuple[float, Floats]]],
) -> Fit:
    """Each round announces a point, then runs `evaluate` for the loss and gradient there."""
    checkpoint = me.seat.checkpoint
    reports = checkpoint.state.reports
    for loss, gradient in reports:  # The same reports lead the optimiser to the same point.
        await to_thread(optimiser.tell, loss, np.array(gradient))
    while len(reports) < me.settings.max_rounds and not optimiser.converged:
        me.meter.report(f"starting round {len(reports) + 1} on {sizes.sampled:,} rows")
        await me.tell_everyone(Round(another=True))
        await send_coefficients(me, sizes, optimiser.point)
        loss, slope = await evaluate()
        reports.append((float(loss), slope.tolist()))
        await to_thread(checkpoint.save)
        await to_thread(optimiser.tell, loss, slope)
    await me.tell_everyone(Round(another=False))
    return Fit(optimiser.best, len(reports), bool(optimiser.converged))


async def rounds(me: Client) -> AsyncIterator[int]:
    done = 0
    while (await me.server.receive(Round)).another:
        if (done := done + 1) > me.settings.max_rounds:
            raise me.server.breach("more rounds than were agreed")
        yield done


async def points(me: Party, sizes: Sizes) -> AsyncIterator[Floats]:
    """This party's coefficients, round by round."""
    async for _ in rounds(me):
        yield await receive_coefficients(me.server, sizes.widths[me.place], COEFFICIENT_CAP)


def coefficients_cost(bill: Bill, sizes: Sizes) -> None:
    for width in sizes.widths:
        bill.note(Coefficients([0.5] * width))
    bill.wait(1)


@contextmanager
def each_round(bill: Bill, sizes: Sizes, count: int) -> Iterator[None]:
    bill.note(Round(another=False), bill.parties + 1)
    with bill.repeated(count):
        bill.note(Round(another=True), bill.parties + 1)
        coefficients_cost(bill, sizes)
        yield
