"""Private set intersection among all the parties. See protocols/alignment.md.

The hub and its partner compare the values of a batched oblivious PRF. Further parties join by the
reduction of Nevo, Trieu and Yanai, "Simple, fast malicious multiparty private set intersection".
"""

from asyncio import to_thread
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from secure_vfl.arrays import Words
from secure_vfl.crypto import cuckoo, key_value
from secure_vfl.crypto.cuckoo import WAYS
from secure_vfl.crypto.digests import MANY, Ids, of_ids
from secure_vfl.crypto.fields import from_bytes, packed_bytes, to_bytes
from secure_vfl.crypto.randomness import Stream, fresh_key
from secure_vfl.crypto.transfer.pads import BLOCK_BYTES, permuted
from secure_vfl.errors import DataError
from secure_vfl.mpc.batched_prf import BatchedPrf, public_coins
from secure_vfl.mpc.holders import Holders
from secure_vfl.mpc.messages import Store, Tags
from secure_vfl.mpc.pair import nothing
from secure_vfl.mpc.post import Step

FALSE_MATCH_BITS = 40


def _tag_widths(one: int, other: int) -> list[int]:
    """So that no two of so many tags a side are equal by chance."""
    return [64, max(0, FALSE_MATCH_BITS + (one * other).bit_length() - 64)]


def _listed(tags: Words, widths: list[int]) -> bytes:
    """Sorted, so that their order says nothing of bins or files."""
    return to_bytes(tags[np.argsort(tags[:, 0])].T, widths)


def _among(tags: Words, data: bytes, widths: list[int], count: int) -> NDArray[np.bool_]:
    (first, rest), found = from_bytes(data, widths, count), np.zeros(len(tags), bool)
    order = np.argsort(tags[:, 0])  # A search in order stays in the cache.
    ours, our_rest = tags[order, 0], tags[order, 1] & (1 << widths[1]) - 1
    places = np.searchsorted(first, ours)
    for place in (places.clip(max=count - 1), (places + 1).clip(max=count - 1)) if count else ():
        found[order] |= (first[place] == ours) & (rest[place] == our_rest)
    return found


class _Intersection:
    """One run. The `coins` are public, and fresh."""

    def __init__(self, session: Holders, counts: Mapping[str, int], coins: Stream) -> None:
        self.session, self.post, self.counts = session, session.post, counts
        self.salt = coins.key(BLOCK_BYTES)
        self._store_keys = [coins.key(BLOCK_BYTES) for _ in range(2)]
        self._prf = BatchedPrf(session, session.partner, counts[session.hub], coins)

    async def with_others(self, digests: Words) -> Words:
        """Equal at the hub and its partner only for an ID that every further party has too.

        Each of those stores F(ID) under its IDs, for a key to F that only it and the partner have.
        """
        session, joined = self.session, digests.copy()
        for name in session.parties[:-1]:
            if name == session.partner:
                continue
            cells, key = key_value.cell_count(self.counts.get(name, 0)), b""
            if session.name in (name, session.partner):
                key = session.keys.pads[name if session.name != name else session.partner].key()
            self.post.work("stored ID", self.counts.get(name, 0))

            def make(key: bytes = key) -> tuple[bytes, None]:
                hashes, values = cuckoo.hashed(digests, self._store_keys), permuted(key, digests)
                return key_value.encoded(hashes, values, Stream(fresh_key())).tobytes(), None

            def read(data: bytes) -> Words:
                store = np.frombuffer(data, np.uint64).reshape(-1, 2)
                return key_value.decoded(store, cuckoo.hashed(digests, self._store_keys))

            values = await self.post.send(
                Step(Store, name, session.hub, BLOCK_BYTES * cells), make, read
            )
            if session.name == session.partner:
                values = await to_thread(permuted, key, digests)
            if values is not None:
                joined ^= values
        return joined

    async def matched(self, items: Words) -> Any:
        """At the hub, which of its items the partner has too."""
        session, hub, partner = self.session, self.session.hub, self.session.partner
        tags, owners = await self._prf.tags(items)
        count = WAYS * self.counts.get(partner, 0)
        widths = _tag_widths(self.counts[hub], count)
        found = await self.post.send(
            Step(Tags, partner, hub, packed_bytes(widths, count)),
            lambda: (_listed(tags, widths), None),
            lambda data: _among(tags, data, widths, count),
        )
        if session.name != hub:
            return None
        flags = np.zeros(len(items), bool)
        flags[owners] = found
        return flags

    async def told(self, name: str, digests: Words, flags: Any) -> Any:
        """That partner finds its own common IDs among their digests, which random ones fill up."""
        ours, theirs = self.counts[self.session.hub], self.counts.get(name, 0)
        count, widths = min(ours, theirs), _tag_widths(ours, theirs)

        def make() -> tuple[bytes, Any]:
            filling = Stream(fresh_key()).words(2 * count).reshape(count, 2)
            return _listed(np.concatenate([digests[flags], filling])[:count], widths), flags

        step = Step(Tags, self.session.hub, name, packed_bytes(widths, count))
        return await self.post.send(step, make, lambda data: _among(digests, data, widths, count))


async def common(session: Holders, ids: Ids, counts: Mapping[str, int]) -> Any:
    """Which of its IDs every party has."""
    if session.name and len(ids) != counts[session.name]:
        raise DataError(
            f"{session.name} has another number of IDs than it declared", "count them again"
        )
    run = _Intersection(session, counts, await public_coins(session))
    session.post.work("intersected ID", counts[session.hub] + counts.get(session.partner, 0))
    digests = nothing(0, 2)
    if len(ids):
        digests = await to_thread(of_ids, ids, run.salt, len(ids) >= MANY)
    ordered = digests[np.argsort(digests[:, 0])]
    if (ordered[1:] == ordered[:-1]).all(axis=1).any():  # Its tags would show that.
        raise DataError(f"{session.name} lists an ID twice", "list each once")
    flags = await run.matched(await run.with_others(digests))
    for name in session.parties[:-1]:
        found = await run.told(name, digests, flags)
        flags = found if session.name == name else flags
    return flags
