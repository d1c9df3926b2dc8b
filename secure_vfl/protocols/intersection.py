"""What both programs' ID alignment shares: the spelling of IDs, and a short cut for equal sets."""

import hashlib
from asyncio import to_thread
from collections.abc import Awaitable, Callable
from typing import Annotated

import msgspec
import numpy as np

from secure_vfl.arrays import Rows, views
from secure_vfl.net.messages import Message
from secure_vfl.protocols.listener import announced, collected
from secure_vfl.protocols.roles import BaseRole
from secure_vfl.protocols.sizes import RowCount
from secure_vfl.runtime.views import Declaration, Leak, Stake, When, Who
from secure_vfl.tables.cells import TEXT, Flags, Text
from secure_vfl.tables.matching import FEW, Matched, few_matched, own_cause, prefix_warning
from secure_vfl.tables.spelling.ids import BY_NUMBER, EXACT, LOOSE, loosest, ranks

BLOCK_IDS = 1 << 15


class Spelling(Message, frozen=True):
    strictness: Annotated[int, msgspec.Meta(ge=LOOSE, le=EXACT)]
    """Whether `a1` and `A1` are two people and, beyond that, `007` and `7`."""


class IdCounts(Message, frozen=True):
    counts: list[RowCount]


PRIVATELY = When(
    "between programs, or with --align private",
    lambda job: job.settings.align == "private",
)
COMMON_IDS = Leak(
    "common-ids",
    Who.PARTY,
    Stake.ROWS,
    "which of its own IDs are also in all the other files",
    brief="which of its own people are in every other file too",
    worst="By listing an ID that it does not hold, it can test whether the others know that "
    "person.",
    remedy="No option removes it. Agree beforehand whose IDs may be listed.",
)
SPELLING = Leak(
    "id-spelling",
    Who.SERVER | Who.PARTY,
    Stake.SIZES,
    "whether any file has two IDs that differ only in spelling, as a1 and A1, or 007 and 7; "
    "the role that listens also learns whose",
    worst="Next to nothing: how strictly the IDs must be compared.",
)
ID_COUNTS = Leak(
    "id-counts",
    Who.LABEL_PARTY | Who.SERVER,
    Stake.SIZES,
    "how many IDs each party has",
    worst="The size of each party's file.",
)
DECLARATION = Declaration(
    {Who.SERVER | Who.PARTY: (Spelling, IdCounts)},
    COMMON_IDS,
    SPELLING,
    Leak(
        "label-party-id-count",
        Who.FEATURE_PARTY,
        Stake.SIZES,
        "how many IDs the label party has, and whether all sets are equal",
        worst="The size of the label party's file.",
    ),
    ID_COUNTS,
    when=PRIVATELY,
)


def _set_digest(ids: Text, order: Rows) -> Text:
    digest = hashlib.sha256()
    for rows in views(order, BLOCK_IDS):
        digest.update(msgspec.msgpack.encode(ids[rows].tolist()))
    return np.array([digest.hexdigest()], TEXT)


async def spelled_alike(
    me: BaseRole, ids: Text | None = None, least: int = LOOSE
) -> tuple[int, Text]:
    """The least strictness that suits every party, and any IDs of its own under that."""
    keys: Text = np.empty(0, TEXT)
    strictness, needed = least, -1
    # 1. Spelling
    for _ in range(2):
        if ids is not None and needed < strictness:
            needed, keys = await to_thread(loosest, ids, strictness)
        asked = await collected(me, Spelling, None if ids is None else Spelling(needed))
        strictest = Spelling(max(message.strictness for message in asked)) if asked else None
        strictness = max(needed, (await announced(me, Spelling, strictest)).strictness)
        if strictness != BY_NUMBER:  # Only that level can merge what a looser one keeps apart.
            break
    return strictness, ids if ids is not None and strictness == EXACT else keys


async def common_rows(
    me: BaseRole,
    ids: Text,
    match: Callable[[Text], Awaitable[tuple[Flags, int]]],
) -> Matched:
    """A party's rows of the common IDs, of which there may be none.

    `match` says which of some texts every party has, and how short the shortest list is of those
    that this party saw.
    """
    strictness, keys = await spelled_alike(me, ids)
    order = await to_thread(lambda: np.argsort(ranks(keys)[0]))
    # 2. Equal sets
    if (await match(await to_thread(_set_digest, keys, order)))[0].all():
        return Matched(order)
    # 3. Intersect
    flags, fewest = await match(keys)
    return matched(keys, order[flags[order]], fewest, strictness)


def matched(keys: Text, common: Rows, fewest: int, strictness: int) -> Matched:
    """With a warning if the IDs look as if they are written in different ways."""
    if len(common) < FEW * fewest:
        return Matched(common, few_matched(len(common), fewest, own_cause(keys, strictness)))
    return Matched(common, prefix_warning(keys, common))
