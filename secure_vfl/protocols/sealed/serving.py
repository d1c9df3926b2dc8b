"""A service's two conversations: one makes tables, and the other asks about people in them.

A table is one run of `lookup.listed`, whose keys are values of a PRF that is fresh for it.
"""

from asyncio import to_thread
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Literal, NamedTuple

import numpy as np
from msgspec import Meta

from secure_vfl.arrays import Rows, Words
from secure_vfl.crypto import oprf
from secure_vfl.crypto.blinding import POINT_BYTES
from secure_vfl.mpc.pair import nothing
from secure_vfl.net.messages import Message
from secure_vfl.protocols import intersection, skeleton
from secure_vfl.protocols.flags import DataFlags
from secure_vfl.protocols.listener import to_label_party
from secure_vfl.protocols.sealed import lookup
from secure_vfl.protocols.sealed.alignment import counts_of
from secure_vfl.protocols.sealed.lookup import Found, Listing
from secure_vfl.protocols.sealed.roles import Party
from secure_vfl.runtime.views import Declaration, Who
from secure_vfl.stores.parts import ModelPart
from secure_vfl.tables.cells import TEXT, Text
from secure_vfl.tables.spelling.ids import spelled_singly
from secure_vfl.tables.table import Table

MOST_ASKED = 1000  # In one query. That takes each side up to a fifth of a second.
Run = Annotated[str, Meta(pattern="^([0-9a-f]{32})?$")]
Point = Annotated[bytes, Meta(min_length=POINT_BYTES, max_length=POINT_BYTES)]


class InService(Message, frozen=True):
    table: Run
    """The one that the label party has, if any."""


class Holding(Message, frozen=True):
    run: Run
    """That of its model."""
    has_key: bool
    outdated: bool
    """Whether its file or its model has changed since that table."""
    refused: bool
    """Whether it could not use its latest file or model."""


class Renewal(Message, frozen=True):
    now: bool


class PrfKey(Message, frozen=True):
    public: Point


class Query(Message, frozen=True):
    table: Run
    points: Annotated[bytes, Meta(min_length=POINT_BYTES, max_length=MOST_ASKED * POINT_BYTES)]


class Answer(Message, frozen=True):
    data: bytes
    refusal: Literal["", "cap", "table"] = ""


DECLARATION = Declaration(
    {
        Who.LABEL_PARTY: (Holding, PrfKey, Answer),
        Who.FEATURE_PARTY: (InService, Renewal, Query),
    }
)


@dataclass(frozen=True, repr=False)
class Served:
    """One table, at the label party."""

    name: str
    part: ModelPart
    """With its coefficients."""
    listing: Listing
    public_keys: Mapping[str, bytes]
    strictness: int
    flags: Mapping[str, list[str]]


class Asking(NamedTuple):
    """About some people, in one table."""

    served: Served
    questions: dict[str, oprf.Question]

    @classmethod
    def about(cls, served: Served, ids: Text) -> "Asking":
        ids = spelled_singly(ids, served.strictness, served.part.id_stand_ins)
        digests = lookup.digests_of(served.name, ids)
        return cls(served, {name: oprf.Question(digests) for name in served.public_keys})

    def query(self, partner: str) -> Query:
        return Query(self.served.name, self.questions[partner].points)

    def keys(self, partner: str, answer: Answer) -> Words:
        return self.questions[partner].values(answer.data, self.served.public_keys[partner])

    def found(self, keys: Mapping[str, Words]) -> Found:
        return self.served.listing.read(keys)


async def label_party(me: Party, part: ModelPart) -> Served:
    """It gets a new table of its partners' rows."""
    await skeleton.check_one_model(me, part)
    strictness, _ = await intersection.spelled_alike(me, np.empty(0, TEXT), part.id_strictness)
    counts, keys = await counts_of(me, 0), {}
    for name, channel in zip(me.session.parties, me.onward, strict=False):
        keys[name] = (await channel.receive(PrfKey)).public

    async def no_keys_yet(partner: str, digests: Words) -> tuple[Words, Rows]:
        return digests, np.arange(0)

    part, listing = await lookup.listed(me, part, None, nothing(0, 2), counts, no_keys_yet)
    flags = {name: x.raised for name, x in (await to_label_party(me, DataFlags)).items()}
    return Served(me.run, part, listing, keys, strictness, flags)


async def partner(me: Party, part: ModelPart, table: Table, flags: DataFlags) -> oprf.Key:
    """It lists all its rows, and keeps the key by which it will answer."""
    await skeleton.check_one_model(me, part)
    _, ids = await intersection.spelled_alike(me, table.ids)
    counts, key = await counts_of(me, len(ids)), oprf.Key()
    await me.onward[0].send(PrfKey(key.public))

    async def keying(partner: str, digests: Words) -> tuple[Words, Rows]:
        return await to_thread(key.values, digests), np.arange(len(digests))

    digests = await to_thread(lookup.digests_of, me.run, ids)
    await lookup.listed(me, part, table, digests, counts, keying)
    await to_label_party(me, DataFlags, flags)
    return key
