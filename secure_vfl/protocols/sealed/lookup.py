"""Scoring that names nobody. Each partner scores all its rows, on shares, and lists its shares
under keys that the label party can get only for the IDs that it asks about.
"""

from asyncio import to_thread
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from secure_vfl.arrays import Floats, Rows, Words, signed
from secure_vfl.crypto.cuckoo import WAYS
from secure_vfl.crypto.digests import MANY, of_ids
from secure_vfl.crypto.randomness import Stream, fresh_key
from secure_vfl.mpc import listing
from secure_vfl.mpc.batched_prf import BatchedPrf, public_coins
from secure_vfl.mpc.messages import BaseTransfers, Choices, Codes, Shares, Store
from secure_vfl.protocols import intersection, results, scores, skeleton
from secure_vfl.protocols.flags import DataFlags
from secure_vfl.protocols.intersection import IdCounts, Spelling
from secure_vfl.protocols.listener import to_label_party
from secure_vfl.protocols.results import LABEL_PARTYS_COEFFICIENTS
from secure_vfl.protocols.sealed import model
from secure_vfl.protocols.sealed.alignment import counts_of
from secure_vfl.protocols.sealed.prediction import Scorer, check_rows, unit
from secure_vfl.protocols.sealed.roles import Party
from secure_vfl.protocols.workflow import Predictions
from secure_vfl.runtime import cases
from secure_vfl.runtime.views import Declaration, Leak, Stake, Who
from secure_vfl.stores.parts import ModelPart
from secure_vfl.tables.cells import Text
from secure_vfl.tables.features import drift
from secure_vfl.tables.table import Table

KNOWN_IDS = Leak(
    "known-ids",
    Who.LABEL_PARTY,
    Stake.ROWS,
    "for each ID that it asks about, whether every partner has it",
    brief="whether the people it asks about are in every other file",
    worst="It can ask about people who are not its customers, and so test whether the partners "
    "know them, and get their scores.",
    remedy="A partner sees how many are asked about, and in a service can cap that with "
    "--max-queries. Agree beforehand whose IDs may be asked about.",
)
DECLARATION = Declaration(
    {
        Who.PARTY: (Spelling, IdCounts, BaseTransfers, Shares),
        Who.LABEL_PARTY: (Choices, Store),
        Who.FEATURE_PARTY: (Codes,),
    },
    KNOWN_IDS,
    Leak(
        "queries",
        Who.FEATURE_PARTY,
        Stake.SIZES,
        "how many people the label party asks about and, in a service, when; but not who they are, "
        "whether it knows them, or whether one was asked about before",
        brief="how many people are asked about, and when, but not who",
        worst="If it knows from elsewhere when someone applied, it can guess that a query at that "
        "moment was about them.",
        remedy="Score in batches, or ask about more people than need scores.",
        metrics=("asked_found",),
    ),
    Leak(
        "renewals",
        Who.LABEL_PARTY,
        Stake.ROWS,
        "in a service, whose file or model has changed, or was refused; the partners see only that "
        "a table is made anew",
        brief="when a partner's data changes",
        worst="If one partner's file has changed, the label party knows that a change in a "
        "person's score, or in whether they are known, is that partner's.",
        remedy="Several partners can replace their files together, at agreed times.",
    ),
    intersection.SPELLING,
    intersection.ID_COUNTS,
    Leak(
        "partners-together",
        Who.LABEL_PARTY,
        Stake.SIZES,
        "with further partners, lists whose entries are random until all are added up",
        worst="Nothing alone. With all the other partners, the label party could read the last "
        "one's part of a score, and whether it has an ID.",
        when=cases.MORE_PARTIES,
    ),
    when=intersection.PRIVATELY,
)

Keying: TypeAlias = Callable[[str, Words], Awaitable[tuple[Words, Rows]]]
"""Given a partner and this party's digests: keys, and the digest of each."""


class Found(NamedTuple):
    rows: Rows
    """Of the IDs that were asked about, those that every partner has."""
    margins: Floats
    """The partners' summed part of each, with a column for each fit if there are several."""


@dataclass(frozen=True, repr=False)
class Listing:
    """What the label party holds of its partners' rows."""

    counts: Mapping[str, int]
    stores: Mapping[str, Words]
    shares: Mapping[str, Words]
    """By a row's place in its owner's secret order, and by fit."""
    step: float

    def read(self, keys: Mapping[str, Words]) -> Found:
        """An entry has a place for each partner, and then a share for each fit."""
        places, units = np.split(listing.summed(self.stores, keys), [len(self.counts)], axis=1)
        rows = np.flatnonzero((places < np.array([*self.counts.values()], np.uint64)).all(1))
        units = units[rows]
        for name, own in zip(self.counts, places[rows].T, strict=True):
            units += self.shares[name][own]
        margins = np.asarray(self.step * signed(units), float)
        return Found(rows, margins if margins.shape[1] > 1 else margins[:, 0])


def digests_of(run: str, ids: Text) -> Words:
    return of_ids(ids, run.encode(), len(ids) >= MANY)


async def _shares(me: Party, owner: str, count: int, part: ModelPart, rows: Table | None) -> Words:
    scorer = Scorer(me.session, unit(me.settings), count, rows)
    return np.column_stack([await scorer.steps(owner, fit) for fit in part.fits])


async def _listed(
    me: Party, part: ModelPart, table: Table, digests: Words, keying: Keying, copies: int
) -> None:
    """A partner's side."""
    partners, order = me.session.parties[:-1], Stream(fresh_key()).permutation(len(table))
    shuffled = await to_thread(table.anonymous().take, order)
    words = np.zeros((len(table), len(partners) + len(part.fits)), np.uint64)
    words[order, partners.index(me.name)] = np.arange(len(table))
    words[order, len(partners) :] = await _shares(me, me.name, len(table), part, shuffled)
    del shuffled
    entries = listing.Entries(digests, words, *await keying(me.name, digests))
    await listing.store(me.session, me.name, copies * len(table), words.shape[1], entries)


async def listed(
    me: Party,
    part: ModelPart,
    table: Table | None,
    digests: Words,
    counts: Mapping[str, int],
    keying: Keying,
    copies: int = 1,
) -> tuple[ModelPart, Listing]:
    """Each partner lists its `table`, with so many `copies` of a row. Only A gets their lists.

    A's part then has its coefficients.
    """
    session, partners = me.session, me.session.parties[:-1]
    # 3. Open
    opened = await model.opened(session, part.fits, session.hub, LABEL_PARTYS_COEFFICIENTS.name)
    part, stores, shares = part.with_fits(opened), {}, {}
    session.post.meter.enter("predict", "listing the partners' rows")
    for leak in (scores.SCORES, KNOWN_IDS):
        session.disclose(session.hub, leak.name)

    async def receive(name: str) -> None:
        # 4. Score
        shares[name] = await _shares(me, name, counts[name], part, None)
        # 5. Key
        await keying(name, digests)
        # 6. List
        width = len(partners) + len(part.fits)
        cells = await listing.store(session, name, copies * counts[name], width, None)
        stores.update({} if cells is None else {name: cells})

    if me.has_label:
        await session.together(*map(receive, partners))
    elif table:
        await _listed(me, part, table, digests, keying, copies)
    held = {name: counts[name] for name in partners if name in stores}
    return part, Listing(held, stores, shares, unit(me.settings))


async def predict(me: Party, part: ModelPart, table: Table) -> Predictions:
    """The label party gets the scores of a whole file, and no partner learns who is in it."""
    session, keys = me.session, {}
    if not me.has_label:
        await to_thread(check_rows, me.settings, part.fits, table)
    # 1. Match
    await skeleton.check_one_model(me, part)
    me.context.meter.enter("align", "agreeing on how IDs are spelled")
    # 2. Spell
    strictness, ids = await intersection.spelled_alike(me, table.ids, part.id_strictness)
    counts, coins = await counts_of(me, len(ids)), await public_coins(session)
    digests = await to_thread(digests_of, me.run, ids)
    prfs = {x: BatchedPrf(session, x, counts[session.hub], coins) for x in session.parties[:-1]}

    async def keying(partner: str, digests: Words) -> tuple[Words, Rows]:
        tags, owners = await prfs[partner].tags(digests)
        if me.has_label:
            keys[partner] = tags[np.argsort(owners)]
        return tags, owners

    part, lists = await listed(me, part, table, digests, counts, keying, WAYS)
    rows, margins = None, None
    if me.has_label:
        # 7. Read
        rows, theirs = await to_thread(lists.read, keys)
        table = intersection.matched(ids, rows, min(counts.values()), strictness).of(table)
        margins = await to_thread(part.margins, table) + theirs
    # 8. Flag
    watched = await to_thread(drift.watch, part.usual, table)
    heard = await to_label_party(me, DataFlags, DataFlags.of(watched.concerns))
    found = results.of_prediction(me, part, table, rows, margins, watched, heard)
    return found if me.has_label else found._replace(scored=counts[session.hub])
