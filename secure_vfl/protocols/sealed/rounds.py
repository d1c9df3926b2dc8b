"""A steers the optimiser, the partners serve it, and each party ends with its coefficients."""

from asyncio import to_thread
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import TypeAlias, cast

import numpy as np

from secure_vfl.arrays import Floats
from secure_vfl.mpc import Session, Shared
from secure_vfl.mpc.messages import Shares
from secure_vfl.protocols.results import OWN_COEFFICIENTS
from secure_vfl.protocols.sealed import leaks
from secure_vfl.protocols.sealed.descent import optimise, refine
from secure_vfl.protocols.sealed.leaks import NextPass, NextRound
from secure_vfl.protocols.sealed.objective import Objective
from secure_vfl.protocols.sealed.passes import Passes
from secure_vfl.protocols.sealed.prepare import Prepared
from secure_vfl.protocols.sealed.ranges import POINT
from secure_vfl.protocols.sealed.roles import Party
from secure_vfl.protocols.workflow import Fit

RELEASED_BITS = POINT - 4

Evaluate: TypeAlias = Callable[[Floats | None], Awaitable[Floats | None]]
"""From A's point to the sums that it is shown. Other parties give and get None."""


async def _opened(session: Session, sums: Awaitable[Shared], leak: str) -> Floats | None:
    return await session.open(await sums, session.hub, leak)


async def a_round(objective: Objective, t: Floats | None) -> Floats | None:
    return await _opened(objective.session, objective.at(t), leaks.ROTATED_GRADIENTS.name)


async def a_pass(passes: Passes, t: Floats | None) -> Floats | None:
    return await _opened(passes.source.session, passes.at(t), leaks.PASS_GRADIENTS.name)


async def steer(
    me: Party, objective: Objective, prepared: Prepared, passes: Passes | None, name: str
) -> Fit:
    """At A. The fit's coefficients are t, in the basis that it does not know."""
    session, ranges, d = me.session, objective.ranges, objective.ranges.sizes.columns
    saved = me.context.checkpoint.of_fit(name).reports
    replayed = iter([*saved])  # The same reports lead the optimiser to the same points.

    async def tell(partners: Sequence[str], message: NextRound | NextPass) -> None:
        for partner in partners:
            await session.post.channel_to(partner).send(message)

    async def report(
        start: Callable[[], Awaitable[None]], evaluate: Evaluate, loss_factor: float, t: Floats
    ) -> tuple[float, Floats]:
        if known := next(replayed, None):
            return known[0], np.array(known[1])
        await start()
        sums = me.decrypted(Shares, cast(Floats, await evaluate(t)))
        loss = loss_factor * float(sums[d:].sum() + t @ sums[:d])
        saved.append((loss, sums[:d].tolist()))
        await to_thread(me.context.checkpoint.save)
        return loss, sums[:d]

    async def start_round() -> None:
        session.report(f"starting round {len(saved) + 1} on {ranges.sizes.sampled:,} rows")
        await tell([session.partner], NextRound(another=True))

    rounds = partial(report, start_round, partial(a_round, objective), 1 if ranges.linked else 0)
    fit = await optimise(me.settings, ranges, prepared, rounds)
    await tell([session.partner], NextRound(another=False))
    if passes:
        me.context.meter.enter("refine", f"on all {ranges.sizes.rows:,} rows")
        start_pass = partial(tell, session.parties[:-1], NextPass(another=True))
        over_all = partial(report, start_pass, partial(a_pass, passes), 1 if ranges.linked else 0.5)
        fit = await refine(me.settings, passes.source.ranges, prepared, fit, over_all)
        await tell(session.parties[:-1], NextPass(another=False))
    return fit


async def _serve(
    me: Party, kind: type[NextRound | NextPass], evaluate: Evaluate, most: int, what: str
) -> None:
    channel, done = me.session.post.channel_to(me.session.hub), 0
    while (await channel.receive(kind)).another:
        if (done := done + 1) > most:
            raise channel.breach(f"more {what} than were agreed")
        me.session.report(f"serving {done} of at most {most} {what}")
        await evaluate(None)


async def serve(me: Party, objective: Objective, passes: Passes | None) -> None:
    """At a partner, which refuses more rounds or passes than were agreed."""
    if me.is_first_partner:
        await _serve(me, NextRound, partial(a_round, objective), me.settings.max_rounds, "rounds")
    else:
        me.session.report(f"waiting for {me.session.hub} and {me.session.partner}")
    if passes:
        me.context.meter.enter("refine", f"on all {objective.ranges.sizes.rows:,} rows")
        await _serve(me, NextPass, partial(a_pass, passes), me.settings.refine or 0, "passes")


async def release(objective: Objective, t: Floats | None) -> Floats | None:
    """Each party's block of Rᵀt. It is coarse: from exact sums over R, B could find all of t."""
    session, sizes = objective.session, objective.ranges.sizes
    # 16. Release
    s = session.blur(await objective.turned_back(t), RELEASED_BITS)
    opening = (
        session.open(s[sizes.own(place)], name, OWN_COEFFICIENTS.name)
        for place, name in enumerate(session.parties)
    )
    return next((block for block in await session.together(*opening) if block is not None), None)
