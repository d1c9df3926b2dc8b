"""Before any row is sent: whether to resume, and the sizes."""

import hashlib
import math
from asyncio import to_thread
from typing import Annotated

import msgspec

from secure_vfl.arrays import Floats
from secure_vfl.crypto.randomness import fresh_key, key_from_seed
from secure_vfl.errors import DataError
from secure_vfl.models.bulk import halvings_to_bulk
from secure_vfl.models.row_weights import scale_of
from secure_vfl.net.messages import Message
from secure_vfl.protocols import split
from secure_vfl.protocols.listener import announced, collected
from secure_vfl.protocols.sealed.prepare import row_weights
from secure_vfl.protocols.sealed.roles import Party
from secure_vfl.protocols.sizes import Sizes
from secure_vfl.protocols.split import OwnRows, OwnWidth, Split
from secure_vfl.runtime.cases import BETWEEN_PROGRAMS
from secure_vfl.runtime.views import Declaration, Leak, Stake, When, Who
from secure_vfl.stores.checkpoint import SealedState, State
from secure_vfl.tables.features.encoding import Encoding
from secure_vfl.tables.features.local_data import LocalData
from secure_vfl.tables.table import Table


class SavedFit(Message, frozen=True):
    name: str
    """Empty without a checkpoint of this job on this data."""


MOST_SCALE = 256


class Weighing(Message, frozen=True):
    """The weights' mean is at most 2^scale, and the largest at most 2^spread times that."""

    scale: Annotated[int, msgspec.Meta(ge=-MOST_SCALE, le=MOST_SCALE)]
    spread: Annotated[int, msgspec.Meta(ge=0, le=32)]


WEIGHED = When(
    "--weight, --class-weight, or a model of counts",
    lambda job: job.settings.weighs or job.settings.family.counts,
)
WEIGHING = Declaration(
    {Who.FEATURE_PARTY: (Weighing,)},
    Leak(
        "weight-range",
        Who.FEATURE_PARTY,
        Stake.TOTALS,
        "the mean and the largest of the label party's weights, each within a factor of two. A "
        "row of weight 0 looks like one that the label party lacks",
        worst="With --class-weight, roughly how rare the rarer class is. With counts, roughly the "
        "mean count and the largest.",
    ),
    when=WEIGHED,
)
DECLARATION = Declaration(
    {Who.LABEL_PARTY: (OwnRows,), Who.PARTY: (OwnWidth,), Who.FEATURE_PARTY: (Split,)}, split.SIZES
)
RESUMING = Declaration(
    {Who.PARTY: (SavedFit,)},
    Leak(
        "resumable",
        Who.PARTY,
        Stake.SIZES,
        "after a break, whether each party still has the same data and its checkpoint",
        worst="That a party's data has changed, but not how.",
    ),
    when=BETWEEN_PROGRAMS,
)
AFRESH = "Started afresh: some party has other data, or no checkpoint of this fit."
RESUMED = "Resumed, with the same draw."


class Extremes(Message, frozen=True):
    halvings: Annotated[int, msgspec.Meta(ge=0, le=127)]
    """The most of any of its columns: see `halvings_to_bulk`."""


EXTREMES = Declaration(
    {Who.LABEL_PARTY: (Extremes,)},
    Leak(
        "extreme-values",
        Who.LABEL_PARTY,
        Stake.SIZES,
        "whether some column of a partner owes nearly all its spread to a few extreme values, and "
        "roughly how much; but not which column, or which rows",
        worst="That a partner has far outliers.",
        remedy="With --bins no column has any.",
    ),
    when=When(
        "a model of classes or counts",
        lambda job: job.settings.family.binary or job.settings.family.counts,
    ),
)


def _name_of(saved: SealedState) -> str:
    return f"{saved.fit}, after {len(saved.kept)}" if saved.kept else saved.fit


async def resume(me: Party, table: Table) -> None:
    """Takes up a broken fit's secrets, if every party has that same one. Else all begin anew."""
    checkpoint = me.context.checkpoint
    if me.job.networked:
        # 3. Resume
        inputs = msgspec.msgpack.encode([me.job, await to_thread(table.digest)], order="sorted")
        checkpoint.open(hashlib.sha256(inputs).digest())
        saved = checkpoint.state.sealed
        fits = await me.session.post.everyones(SavedFit(_name_of(saved) if saved else ""))
        if len({fit.name for fit in fits}) > 1:
            checkpoint.state, checkpoint.note = State(inputs=checkpoint.state.inputs), AFRESH
        elif saved and not me.has_label:  # Only the label party keeps the rounds.
            checkpoint.note = RESUMED
        if checkpoint.note:
            me.context.meter.note(f"checkpoint: {checkpoint.note}")
    checkpoint.state.sealed = checkpoint.state.sealed or SealedState(
        fit=me.run,
        draw_key=key_from_seed(me.job.draw_seed, f"draw/{me.name}"),
        rotation_key=fresh_key() if me.is_first_partner else b"",
    )


def _range_of_weights(data: LocalData, targets: int) -> Weighing:
    every = (row_weights(data.of_target(place)) for place in range(targets))
    scales, largest = zip(*((scale_of(weights), weights.max()) for weights in every), strict=True)
    if abs(max(scales)) > MOST_SCALE:
        raise DataError("the weights or counts are too large or too small", "scale them to about 1")
    return Weighing(max(scales), max(0, math.ceil(math.log2(max(largest)) - max(scales))))


async def widths_of_all(me: Party, encoding: Encoding) -> tuple[int, ...]:
    """Tells its own, and refuses a job with too many columns."""
    width = len(encoding.features) + 1 if me.has_label else len(encoding.features)
    widths = tuple(message.columns for message in await me.session.post.everyones(OwnWidth(width)))
    split.check_width(sum(widths))
    return widths


async def sizes(me: Party, data: LocalData, encoding: Encoding) -> tuple[Sizes, int]:
    """Tells its width. It gives the sizes before sampling, and the weights' scale."""
    # 4. Split
    rows, widths = len(data.table), await widths_of_all(me, encoding)
    if not WEIGHED.holds(me.job):
        return Sizes(rows, rows, widths), 0
    ours = await to_thread(_range_of_weights, data, me.settings.targets) if me.has_label else None
    told = await announced(me, Weighing, ours)
    return Sizes(rows, rows, widths, 1 << told.spread), told.scale


async def extremes(me: Party, columns: Floats) -> int:
    """Tells A how extreme its columns are. At A it gives the most of any party's."""
    if not EXTREMES.when.holds(me.job):
        return 0
    halvings = await to_thread(lambda: max(map(halvings_to_bulk, columns.T), default=0))
    came = await collected(me, Extremes, Extremes(halvings))
    return max((message.halvings for message in came), default=halvings)
