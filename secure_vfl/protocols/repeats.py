"""Several label rows for one ID. The IDs are matched once, and partners repeat their rows."""

from asyncio import to_thread
from collections.abc import Awaitable, Callable, Sequence

import numpy as np

from secure_vfl.arrays import Rows, views
from secure_vfl.net.channel import Channel
from secure_vfl.net.messages import Message
from secure_vfl.protocols.roles import BaseRole
from secure_vfl.runtime.views import Declaration, Leak, Stake, When, Who
from secure_vfl.tables.cells import Text
from secure_vfl.tables.matching import Matched
from secure_vfl.tables.sheets import MAX_ROWS
from secure_vfl.tables.spelling.ids import no_common_ids, people_of

BLOCK_COUNTS = 1 << 22


class Repeats(Message, frozen=True):
    counts: bytes
    """For each common ID in order, its rows. An empty message ends the list."""


DECLARATION = Declaration(
    {Who.SERVER | Who.FEATURE_PARTY: (Repeats,)},
    Leak(
        "rows-of-each-id",
        Who.FEATURE_PARTY,
        Stake.ROWS,
        "how many rows the label party has for each common ID",
        brief="how many rows each person has",
        worst="How many loans, claims or visits a named person has, which may hint at the label.",
        remedy="Give the label party one row for each ID.",
        metrics=("auc",),
    ),
    Leak(
        "rows-of-unnamed-ids",
        Who.SERVER,
        Stake.SIZES,
        "which rows belong to one ID, but not to which",
        worst="How many rows people have.",
    ),
    when=When("--repeated-ids", lambda job: job.settings.repeated_ids),
)


async def send(channels: Sequence[Channel], counts: Rows) -> None:
    for channel in channels:
        for block in (*views(counts, BLOCK_COUNTS), counts[:0]):
            await channel.send(Repeats(block.astype("<u4").tobytes()))


async def receive(channel: Channel) -> Rows:
    parts, total = [np.zeros(0, np.int64)], 0
    while data := (await channel.receive(Repeats)).counts:
        parts.append(counts := np.frombuffer(data, "<u4", len(data) // 4).astype(np.int64))
        if len(data) % 4 or not counts.all() or (total := total + counts.sum()) > MAX_ROWS:
            raise channel.breach("counts of rows that no file could have")
    return np.concatenate(parts)


async def aligned(
    me: BaseRole,
    ids: Text,
    align: Callable[[Text], Awaitable[Matched]],
) -> Matched:
    """Aligns for training."""
    repeated = me.settings.repeated_ids and me.settings.align == "private"
    has_repeats = repeated and me.has_label
    first, people = await to_thread(people_of, ids) if has_repeats else (slice(None), None)
    if not len((matched := await align(ids[first])).rows):
        raise no_common_ids(me.job.roster.parties)
    if not repeated:
        return matched
    # 4. Repeat
    if people is not None:
        await send(me.onward, np.asarray((matched := matched.every_row(people)).counts))
        return matched
    counts = await receive(me.onward[0])
    if len(counts) != len(matched.rows):
        raise me.onward[0].breach("counts of rows for the wrong number of IDs")
    return matched.repeated(counts)
