"""Each partner lists some words under each of its IDs, and the hub gets the lists whole.

It can read an entry only with that partner's key for the ID. Even then the entry looks random, and
only the sum of every partner's is the sum of their words. See protocols/serving.md.
"""

from collections.abc import Mapping
from typing import NamedTuple, cast

import numpy as np

from secure_vfl.arrays import Rows, Words
from secure_vfl.crypto import cuckoo, key_value
from secure_vfl.crypto.randomness import Stream, fresh_key
from secure_vfl.crypto.transfer.pads import BLOCK_BYTES
from secure_vfl.mpc.holders import Holders
from secure_vfl.mpc.messages import Store
from secure_vfl.mpc.post import Step

PLACING_WORDS = 4


class Entries(NamedTuple):
    """One partner's. An ID may have several keys, and then has an entry under each."""

    digests: Words
    """Of its IDs, as every partner would find them."""
    words: Words
    keys: Words
    owners: Rows
    """Each key's ID."""


def _stretched(keys: Words, width: int) -> tuple[Words, Words]:
    """Where each key's entry lies, and its mask."""
    public = [bytes([k]) * BLOCK_BYTES for k in range((PLACING_WORDS + width + 1) // 2)]
    words = cuckoo.hashed(keys, public)
    words.reshape(len(keys), -1, 2)[:] ^= keys[:, None]  # So that no part gives the key away.
    return words[:, :PLACING_WORDS], words[:, PLACING_WORDS : PLACING_WORDS + width]


def _padded(session: Holders, entries: Entries) -> Words:
    """For each ID, each two partners add pads that cancel."""
    words, width = entries.words, entries.words.shape[1]
    for name, stream in session.keys.pads.items():
        keys = [stream.key(BLOCK_BYTES) for _ in range((width + 1) // 2)]
        pad = cuckoo.hashed(entries.digests, keys)[:, :width]
        words = words + pad if session.name < name else words - pad
    return words


async def store(
    session: Holders, partner: str, count: int, width: int, entries: Entries | None
) -> Words | None:
    """The hub gets that partner's, which has `count` keys."""

    def make() -> tuple[bytes, None]:
        own = cast(Entries, entries)
        hashes, masks = _stretched(own.keys, width)
        masks ^= _padded(session, own)[own.owners]
        return key_value.encoded(hashes, masks, Stream(fresh_key())).tobytes(), None

    step = Step(Store, partner, session.hub, 8 * width * key_value.cell_count(count))
    return await session.post.send(
        step, make, lambda data: np.frombuffer(data, np.uint64).reshape(-1, width)
    )


def entry(cells: Words, keys: Words) -> Words:
    hashes, masks = _stretched(keys, cells.shape[1])
    return key_value.decoded(cells, hashes) ^ masks


def summed(stores: Mapping[str, Words], keys: Mapping[str, Words]) -> Words:
    """Of each ID's entries. It is random unless every partner has that ID."""
    return np.asarray(np.add.reduce([entry(cells, keys[name]) for name, cells in stores.items()]))
