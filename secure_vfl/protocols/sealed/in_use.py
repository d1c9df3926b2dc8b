"""The model in use takes the same test as a new one, so that a worse one need not replace it."""

from dataclasses import replace
from typing import Annotated, cast

import numpy as np
from msgspec import Meta, structs

from secure_vfl.crypto.fixed_point import quantise
from secure_vfl.net.messages import Message
from secure_vfl.protocols import review
from secure_vfl.protocols.assessment import Earlier
from secure_vfl.protocols.sealed.judging import Judge
from secure_vfl.protocols.sealed.passes import helper
from secure_vfl.protocols.sealed.roles import Party
from secure_vfl.protocols.sizes import MAX_FEATURES
from secure_vfl.runtime.cases import BETWEEN_PROGRAMS
from secure_vfl.runtime.views import Declaration, Leak, Stake, Who
from secure_vfl.stores.linear import SHARE_BITS, Hidden, Linear
from secure_vfl.stores.parts import ModelPart
from secure_vfl.tables.features.target import Target
from secure_vfl.tables.table import Table


class InUse(Message, frozen=True):
    run: str
    """Empty if this party has no model that can score today's rows."""
    width: Annotated[int, Meta(ge=0, le=MAX_FEATURES + 1)]


DECLARATION = Declaration(
    {Who.PARTY: (InUse,)},
    Leak(
        "model-in-use",
        Who.PARTY,
        Stake.SIZES,
        "whether each party has a model in use that can score the new test rows; if all do, the "
        "label party gets its test figures too",
        worst="That a party has dropped or changed a column.",
    ),
    when=BETWEEN_PROGRAMS,
)


def _offered(me: Party, part: ModelPart | None, table: Table) -> InUse:
    if not part or not review.can_score(part, me.job, table):
        return InUse("", 0)
    width, *others = {len(fit.encoding.features) + me.has_label for fit in part.fits}
    same = part.job.first_partner == me.job.first_partner and not others
    return InUse(part.run, width) if same else InUse("", 0)


def _in_shares(me: Party, fit: Linear, widths: list[int]) -> Linear:
    """Coefficients that their owner has are a block whose other share is zero."""
    session, shares = me.session, dict(fit.shares)
    for owner, width in zip(session.parties, widths, strict=True):
        if me.name in (session.hub, helper(session, owner)):
            shares.setdefault(owner, bytes(8 * width))
    if fit.hidden:
        return structs.replace(fit, shares=shares, spread=None)
    q = np.array([*fit.plain, fit.intercept] if me.has_label else fit.plain)
    size = max(float(np.linalg.norm(q)), 1)
    shares[me.name] = quantise(q / size, SHARE_BITS).astype("<i8").tobytes()
    hidden = Hidden.of(0 * q, size * np.eye(len(q)), 0)
    return Linear(encoding=fit.encoding, coefficients=None, hidden=hidden, shares=shares)


async def tested(me: Party, part: ModelPart | None, table: Table, judge: Judge) -> Earlier | None:
    """At A, its figures on the rows of this `judge`, if every party can score them with it."""
    offers = await me.session.post.everyones(_offered(me, part, table))
    if not part or {offer.run for offer in offers} != {part.run}:
        return None
    widths, held_out = [offer.width for offer in offers], judge.held_out
    if held_out:  # Its margins are in the label's units of that time.
        then = cast(Target, part.target)
        alone = then.margins(held_out.target.scores(held_out.alone))
        held_out = replace(held_out, target=then, alone=alone)
    fits = [_in_shares(me, fit, widths) for fit in part.fits]
    found = await replace(judge, widths=widths, held_out=held_out).test(fits)
    if not (found and held_out):
        return None
    return Earlier(found, sum(widths) / (part.rows or len(held_out.data.table)))
