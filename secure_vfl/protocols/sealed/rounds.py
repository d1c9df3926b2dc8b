"""A steers the optimiser, and the partners serve it."""

from asyncio import to_thread
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import TypeAlias, cast

import numpy as np

from secure_vfl.arrays import Floats
from secure_vfl.mpc import Session, Shared
from secure_vfl.mpc.messages import Shares
from secure_vfl.protocols.sealed import leaks
from secure_vfl.protocols.sealed.descent import optimise, refine
from secure_vfl.protocols.sealed.leaks import NextPass, NextRound
from secure_vfl.protocols.sealed.objective import Objective
from secure_vfl.protocols.sealed.passes import Passes
from secure_vfl.protocols.sealed.prepare import Prepared, first_residuals
from secure_vfl.protocols.sealed.roles import Party
from secure_vfl.protocols.workflow import Fit

Evaluate: TypeAlias = Callable[[Floats | None], Awaitable[Floats | None]]
"""From A's point to the sums that it is shown. Other parties give and get None."""


async def _opened(session: Session, sums: Awaitable[Shared], leak: str) -> Floats | None:
    return await session.open(await sums, session.hub, leak)


async def a_round(objective: Objective, t: Floats | None) -> Floats | None:
    return await _opened(objective.session, objective.at(t), leaks.ROTATED_GRADIENTS.name)


async def a_pass(passes: Passes, t: Floats | None) -> Floats | None:
    return await _opened(passes.source.session, passes.at(t), leaks.PASS_GRADIENTS.name)


async def the_anchor(passes: Passes, residuals: Floats | None) -> Floats | None:
    return await _opened(passes.source.session, passes.anchor(residuals), leaks.ANCHOR.name)


async def steer(
    me: Party, objective: Objective, prepared: Prepared, passes: Passes | None, name: str
) -> Fit:
    """At A. The fit's coefficients are t, in the basis that it does not know.

    There are `passes` if there is a coreset.
    """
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
        session.report(
            f"starting round {len(saved) + (not passes)} on {ranges.sizes.sampled:,} rows"
        )
        await tell([session.partner], NextRound(another=True))

    async def at_start(_: Floats | None) -> Floats | None:
        residuals = await to_thread(first_residuals, prepared, ranges, objective.lasso)
        return await the_anchor(cast(Passes, passes), residuals)

    start_pass, anchor = partial(tell, session.parties[:-1], NextPass(another=True)), None
    if passes:
        _, anchor = await report(start_pass, at_start, 0, np.zeros(d))
        await tell(session.parties[:-1], NextPass(another=False))
    rounds = partial(report, start_round, partial(a_round, objective), 1 if ranges.linked else 0)
    fit = await optimise(me.settings, ranges, prepared, rounds, anchor)
    await tell(session.parties[:-1], NextRound(another=False))
    if passes and me.settings.passes(ranges.sizes.rows):
        me.context.meter.enter("refine", f"on all {ranges.sizes.rows:,} rows")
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
    rows = objective.ranges.sizes.rows
    if passes:
        await _serve(me, NextPass, partial(the_anchor, passes), 1, "anchors")
    if not me.is_first_partner:  # Else it would take the fit for finished, and keep its pad.
        me.session.report(f"waiting for {me.session.hub} and {me.session.partner}")
    rounds = me.settings.max_rounds if me.is_first_partner else 0
    await _serve(me, NextRound, partial(a_round, objective), rounds, "rounds")
    if passes and (most := me.settings.passes(rows)):
        me.context.meter.enter("refine", f"on all {rows:,} rows")
        await _serve(me, NextPass, partial(a_pass, passes), most, "passes")
