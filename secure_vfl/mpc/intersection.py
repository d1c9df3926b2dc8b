"""Private set intersection among all the parties. See protocols/alignment.md.

The hub and its partner run the oblivious function of Kolesnikov, Kumaresan, Rosulek and Trieu,
"Efficient batched oblivious PRF with applications to private set intersection". Further parties
join by the reduction of Nevo, Trieu and Yanai, "Simple, fast malicious multiparty private set
intersection".
"""

import math
from asyncio import to_thread
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from secure_vfl.arrays import Rows, Words, planes_of, span
from secure_vfl.crypto import cuckoo, key_value
from secure_vfl.crypto.cuckoo import WAYS
from secure_vfl.crypto.digests import Ids, of_ids, of_rows
from secure_vfl.crypto.fields import from_bytes, packed_bytes, to_bytes
from secure_vfl.crypto.randomness import KEY_BYTES, Stream, fresh_key
from secure_vfl.crypto.transfer.extension import Streams, transposed
from secure_vfl.crypto.transfer.pads import BLOCK_BYTES, permuted
from secure_vfl.errors import DataError, ProtocolError
from secure_vfl.mpc.holders import Holders
from secure_vfl.mpc.messages import Codes, Store, Tags
from secure_vfl.mpc.pair import nothing
from secure_vfl.mpc.post import Step

CODE_WORDS = 8  # Two IDs' codes then differ in 128 bits or more, but for a chance of 2^-102.
BINS_AN_ID, SPARE_BINS = 1.27, 128  # The second in each third. An ID then lacks a bin once in 2^40.
FALSE_MATCH_BITS = 40
BLOCK_BINS = 1 << 17
MANY_IDS = 600_000  # From here on, hashing repays starting other processes.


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
        self._store_keys, self._bin_keys, self._code_keys = (
            [coins.key(BLOCK_BYTES) for _ in range(count)] for count in (2, 2, CODE_WORDS // 2)
        )
        self._third = 64 * math.ceil((BINS_AN_ID * counts[session.hub] / WAYS + SPARE_BINS) / 64)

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

    async def _streams(self) -> tuple[list[Streams], Words]:
        """The hub gets two for each bit of a code, and the partner one, chosen by its secret."""
        session, secret = self.session, Stream(fresh_key()).words(CODE_WORDS)
        pair = await session.between(session.hub, session.partner, covered=True).connect()
        batch = await pair.pick(session.partner, planes_of(secret, 64).T.reshape(1, -1))
        keys, rows = pair.keys_of(batch), slice(0, 64 * CODE_WORDS)
        if not pair.is_mine:
            return [], secret
        seeds = keys.both(rows, 2) if session.name == session.hub else [keys.chosen(rows, 2)]
        return [Streams([seed.tobytes() for seed in some[:, 0].T]) for some in seeds], secret

    def _by_bin(self, items: Words) -> tuple[Rows, Rows]:
        """Bins in order, and the item in each: the hub's once, and the partner's in all three."""
        choices = cuckoo.choices_of(cuckoo.hashed(items, self._bin_keys), self._third)
        if self.session.name == self.session.hub:
            choices = cuckoo.placed(choices, WAYS * self._third)[:, None]
        if (choices < 0).any():
            raise ProtocolError("an ID found no bin, by rare chance", "run it again")
        order = np.argsort(choices.ravel())
        return choices.ravel()[order], order // choices.shape[1]

    async def matched(self, items: Words) -> Any:
        """At the hub, which of its items the partner has too.

        For a bin in which the hub has x, it knows t, and the partner q = t ⊕ (code(x) ∧ secret).
        So the partner's tag for y, H(q ⊕ (code(y) ∧ secret)), is H(t) if y = x, and else random.
        """
        session, hub, partner = self.session, self.session.hub, self.session.partner
        streams, secret = await self._streams()
        bins, owners = await to_thread(self._by_bin, items) if streams else (nothing(0), nothing(0))
        tags, spread = np.zeros((len(bins), 2), np.uint64), len(items) >= MANY_IDS
        for words in self.post.blocks(WAYS * self._third // 64, BLOCK_BINS // 64):
            first, total = 64 * words.start, WAYS * self._third
            self.post.meter.report(f"comparing IDs, bin {first + 1:,} of {total:,}")
            some = slice(*np.searchsorted(bins, [first, 64 * words.stop]))

            def cover(words: slice = words, some: slice = some) -> tuple[bytes, Words]:
                zero, one = (stream.take(span(words)) for stream in streams)
                places, covered = bins[some] - 64 * words.start, transposed(zero ^ one)
                covered[places] ^= cuckoo.hashed(items[owners[some]], self._code_keys)
                return covered.tobytes(), transposed(zero)[places]

            def uncover(data: bytes, words: slice = words, some: slice = some) -> Words:
                places = bins[some] - 64 * words.start
                codes = np.frombuffer(data, np.uint64).reshape(-1, CODE_WORDS)[places]
                codes ^= cuckoo.hashed(items[owners[some]], self._code_keys)
                return np.asarray(codes & secret ^ transposed(streams[0].take(span(words)))[places])

            step = Step(Codes, hub, partner, 64 * span(words) * 8 * CODE_WORDS)
            if (keys := await self.post.send(step, cover, uncover)) is not None:
                tags[some] = await to_thread(
                    of_rows, np.column_stack([bins[some].view(np.uint64), keys]), spread
                )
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
    seed = fresh_key()
    for name in session.parties[:-1]:
        came = await session.send_words(session.hub, name, np.frombuffer(seed, np.uint64))
        seed = came.tobytes()[:KEY_BYTES] if session.name == name else seed
    run = _Intersection(session, counts, Stream(seed))
    session.post.work("intersected ID", counts[session.hub] + counts.get(session.partner, 0))
    digests = nothing(0, 2)
    if len(ids):
        digests = await to_thread(of_ids, ids, run.salt, len(ids) >= MANY_IDS)
    ordered = digests[np.argsort(digests[:, 0])]
    if (ordered[1:] == ordered[:-1]).all(axis=1).any():  # Its tags would show that.
        raise DataError(f"{session.name} lists an ID twice", "list each once")
    flags = await run.matched(await run.with_others(digests))
    for name in session.parties[:-1]:
        found = await run.told(name, digests, flags)
        flags = found if session.name == name else flags
    return flags
