"""`--release-coefficients`: each party gets its own, unless they would give away labels."""

from asyncio import to_thread
from collections.abc import Sequence

import numpy as np

from secure_vfl.agreed.settings import Settings
from secure_vfl.coresets.scores import leverage, whole
from secure_vfl.errors import spell
from secure_vfl.models.row_weights import by_person
from secure_vfl.protocols.listener import collected
from secure_vfl.protocols.methods import sampling_for
from secure_vfl.protocols.results import OWN_COEFFICIENTS
from secure_vfl.protocols.sealed import model
from secure_vfl.protocols.sealed.leaks import Withholding
from secure_vfl.protocols.sealed.ranges import SPREAD, Ranges
from secure_vfl.protocols.sealed.roles import Party
from secure_vfl.stores.linear import Linear
from secure_vfl.tables.features.local_data import LocalData

MOST_LEVERAGE = 0.4  # Either of two people who stand apart together has 0.5.
PEOPLE_A_COLUMN = 20
MISFITS_A_COLUMN, FEWEST_MISFITS = 2, 3  # With fewer, it could name many of those people.


def _stand_out(data: LocalData, fit: Linear) -> int:
    """How many people have nearly a direction of the columns to themselves.

    Along such a direction a coefficient follows that one person's residual, and so their label.
    """
    x = data.block(fit.encoding, data.table)
    each = by_person(leverage(whole(x), np.zeros(x.shape[1])), data.table.people)
    return int((each > MOST_LEVERAGE).sum())


def why_withheld(
    data: LocalData, fit: Linear, settings: Settings, ranges: Ranges, place: int
) -> str:
    """At a partner, from its own rows alone. It is empty if there is no reason."""
    sizes, width, people = ranges.sizes, ranges.sizes.widths[place], data.table.people
    count = sizes.rows if people is None else len(np.unique(people))
    sampled = ranges.drawn and settings.passes(sizes.rows) < 2
    if (rows := min(count, sizes.sampled) if sampled else count) < PEOPLE_A_COLUMN * width:
        more = "a larger ⟨coreset⟩" if sampled else "more rows"
        cause = f"its {width:,} columns are too many for the {rows:,} rows that were fitted"
        return f"{cause}; it takes {PEOPLE_A_COLUMN} rows for each, so use fewer, or {more}"
    # A level has a leverage of one, and so one column's picks. Under `uniform` only the floor's.
    needed = settings.min_support * (SPREAD if sampled and sampling_for(settings).oblivious else 1)
    if sampled and (picks := ranges.counts[place]) < needed * width:
        cause = f"it drew only {picks:,} rows for its {width:,} columns"
        return f"{cause}, and so few of a rare level; raise ⟨coreset⟩, or leave that out"
    if width and (alone := _stand_out(data, fit)):
        cause = f"its columns single out {alone:,} row(s)"
        remedy = "drop a column that nearly repeats another, or tame extreme values with ⟨bins⟩"
        return f"{cause}; {remedy}"
    return ""


async def _vetoed(me: Party, widths: Sequence[int], misfits: float) -> bool:
    """Whether A withholds this partner's. Its model would learn those few people by heart."""
    if not me.has_label:
        return (await me.onward[0].receive(Withholding)).withheld
    for channel, width in zip(me.onward, widths, strict=False):
        await channel.send(Withholding(misfits < MISFITS_A_COLUMN * width + FEWEST_MISFITS))
    return False


async def released(
    me: Party, data: LocalData, fits: Sequence[Linear], ranges: Ranges, misfits: float
) -> tuple[list[Linear], list[str]]:
    """Its part of each fit, and warnings about the partners whose coefficients stay in shares."""
    # 19. Release
    vetoed, why = await _vetoed(me, ranges.sizes.widths, misfits), ""
    if not me.has_label:
        why = await to_thread(why_withheld, data, fits[0], me.settings, ranges, me.place)
    if vetoed and not why:
        cause = "its columns are too many for the few people in a rare class or with extreme labels"
        why = f"{cause}; use fewer, or more rows"
    said = await collected(me, Withholding, Withholding(bool(why)))
    withheld = [name for name, x in zip(me.session.parties, said, strict=False) if x.withheld]
    for owner in me.session.parties:
        if owner not in withheld and not (why and owner == me.name):
            fits = await model.opened(me.session, fits, owner, OWN_COEFFICIENTS.name)
    harm = "stay in shares, as they could give away people's labels"
    if why:
        return [*fits], [spell(f"the coefficients of {me.name} {harm}: {why}")]
    told = [f"the coefficients of {name} {harm}; its own log says why" for name in withheld]
    return [*fits], told if me.job.networked else []
