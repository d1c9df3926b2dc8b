"""What the training protocols share: the objective, the coefficients and the rounds."""

from asyncio import to_thread
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import NamedTuple

import numpy as np

from secure_vfl.arrays import Floats
from secure_vfl.models.objective import RIDGE, TAYLOR, Penalty, SquaredLoss
from secure_vfl.models.optimisers import COEFFICIENT_CAP, Optimiser
from secure_vfl.net.messages import Message
from secure_vfl.protocols.roles import Client, Party, Server
from secure_vfl.protocols.sizes import Sizes
from secure_vfl.protocols.views import Declaration, Leak, Who
from secure_vfl.settings import Settings


class Round(Message, frozen=True):
    another: bool


class Coefficients(Message, frozen=True):
    values: list[float]


class Fit(NamedTuple):
    coefficients: Floats
    rounds: int
    converged: bool


DECLARATION = Declaration(
    {Who.PARTY: (Coefficients,)},
    (
        Leak(Who.SERVER, "the model's coefficients on standardised columns, without their names"),
        Leak(Who.PARTY, "its own coefficients, which show how its columns relate to the label"),
    ),
)
ROUNDS_DECLARATION = Declaration(
    {Who.PARTY | Who.KEY_HOLDER: (Round,)},
    (Leak(Who.PARTY, "its own coefficients in every round, not only the last"),),
)


def squared_loss(settings: Settings) -> SquaredLoss:
    return RIDGE if settings.model == "ridge" else TAYLOR


def penalty_for(settings: Settings, sizes: Sizes) -> Penalty:
    return Penalty.of(settings.penalty, settings.strength, sizes.columns, sizes.columns - 1)


async def send_coefficients(me: Server, sizes: Sizes, q: Floats) -> None:
    for place, channel in enumerate(me.parties):
        await channel.send(Coefficients(q[sizes.own(place)].tolist()))


async def receive_coefficients(me: Party, sizes: Sizes, cap: float = np.inf) -> Floats:
    q = np.array((await me.server.receive(Coefficients)).values)
    if len(q) != sizes.widths[me.place] or not np.abs(q).sum() < cap:
        raise me.server.breach("coefficients of the wrong number or size")
    return q


async def optimise(
    me: Server,
    sizes: Sizes,
    optimiser: Optimiser,
    evaluate: Callable[[], Awaitable[tuple[float, Floats]]],
) -> Fit:
    """Each round announces a point, then runs `evaluate` for the loss and gradient there."""
    done = 0
    while done < me.settings.max_rounds and not optimiser.converged:
        done += 1
        me.meter.report(f"round {done} on {sizes.sampled:,} rows")
        await me.tell_everyone(Round(another=True))
        await send_coefficients(me, sizes, optimiser.point)
        await to_thread(optimiser.tell, *await evaluate())
    await me.tell_everyone(Round(another=False))
    return Fit(optimiser.best, done, bool(optimiser.converged))


async def rounds(me: Client) -> AsyncIterator[int]:
    done = 0
    while (await me.server.receive(Round)).another:
        if (done := done + 1) > me.settings.max_rounds:
            raise me.server.breach("more rounds than were agreed")
        yield done


async def points(me: Party, sizes: Sizes) -> AsyncIterator[Floats]:
    """This party's coefficients, round by round."""
    async for _ in rounds(me):
        yield await receive_coefficients(me, sizes, COEFFICIENT_CAP)
