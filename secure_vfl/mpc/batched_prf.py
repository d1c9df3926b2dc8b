"""An oblivious PRF for a whole list at once, with no curve arithmetic for each item.

It is that of Kolesnikov, Kumaresan, Rosulek and Trieu, "Efficient batched oblivious PRF with
applications to private set intersection". See protocols/alignment.md.
"""

import math
from asyncio import to_thread

import numpy as np

from secure_vfl.arrays import Rows, Words, planes_of, span
from secure_vfl.crypto import cuckoo
from secure_vfl.crypto.cuckoo import WAYS
from secure_vfl.crypto.digests import MANY, of_rows
from secure_vfl.crypto.randomness import KEY_BYTES, Stream, fresh_key
from secure_vfl.crypto.transfer.extension import Streams, transposed
from secure_vfl.crypto.transfer.pads import BLOCK_BYTES
from secure_vfl.errors import ProtocolError
from secure_vfl.mpc.holders import Holders
from secure_vfl.mpc.messages import Codes
from secure_vfl.mpc.pair import nothing
from secure_vfl.mpc.post import Step

CODE_WORDS = 8  # Two IDs' codes then differ in 128 bits or more, but for a chance of 2^-102.
BINS_AN_ID, SPARE_BINS = 1.27, 128  # The second in each third. An ID then lacks a bin once in 2^40.
BLOCK_BINS = 1 << 17


async def public_coins(session: Holders) -> Stream:
    """Fresh ones, which the hub chooses."""
    seed = fresh_key()
    for name in session.parties[:-1]:
        came = await session.send_words(session.hub, name, np.frombuffer(seed, np.uint64))
        seed = came.tobytes()[:KEY_BYTES] if session.name == name else seed
    return Stream(seed)


class BatchedPrf:
    """Between the hub, which has `count` items, and one partner. Each bin has its own function."""

    def __init__(self, session: Holders, partner: str, count: int, coins: Stream) -> None:
        self.session, self.partner = session, partner
        self._bin_keys, self._code_keys = (
            [coins.key(BLOCK_BYTES) for _ in range(keys)] for keys in (2, CODE_WORDS // 2)
        )
        self._third = 64 * math.ceil((BINS_AN_ID * count / WAYS + SPARE_BINS) / 64)

    async def _streams(self) -> tuple[list[Streams], Words]:
        """The hub gets two for each bit of a code, and the partner one, chosen by its secret."""
        session, secret = self.session, Stream(fresh_key()).words(CODE_WORDS)
        pair = await session.between(session.hub, self.partner, covered=True).connect()
        batch = await pair.pick(self.partner, planes_of(secret, 64).T.reshape(1, -1))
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

    async def tags(self, items: Words) -> tuple[Words, Rows]:
        """Values, and the item of each. The hub's for an item is one of the partner's three for it.

        For a bin in which the hub has x, it knows t, and the partner q = t ⊕ (code(x) ∧ secret).
        So the partner's tag for y, H(q ⊕ (code(y) ∧ secret)), is H(t) if y = x, and else random.
        """
        post, total = self.session.post, WAYS * self._third
        streams, secret = await self._streams()
        bins, owners = await to_thread(self._by_bin, items) if streams else (nothing(0), nothing(0))
        tags = np.zeros((len(bins), 2), np.uint64)
        for words in post.blocks(total // 64, BLOCK_BINS // 64):
            post.meter.report(f"comparing IDs, bin {64 * words.start + 1:,} of {total:,}")
            some = slice(*np.searchsorted(bins, [64 * words.start, 64 * words.stop]))

            def cover(words: slice = words, some: slice = some) -> tuple[bytes, Words]:
                zero, one = (stream.take(span(words)) for stream in streams)
                places, covered = bins[some] - 64 * words.start, transposed(zero ^ one)
                covered[places] ^= cuckoo.hashed(items[owners[some]], self._code_keys)
                return covered.tobytes(), transposed(zero)[places]

            def uncover(data: bytes, words: slice = words, some: slice = some) -> Words:
                places = bins[some] - 64 * words.start
                codes = np.frombuffer(data, np.uint64).reshape(-1, CODE_WORDS)[places]
                own = cuckoo.hashed(items[owners[some]], self._code_keys)
                post.watch("codes", (codes, own, owners[some]))
                return np.asarray(
                    (codes ^ own) & secret ^ transposed(streams[0].take(span(words)))[places]
                )

            step = Step(Codes, post.hub, self.partner, 64 * span(words) * 8 * CODE_WORDS)
            if (keys := await post.send(step, cover, uncover)) is not None:
                numbered = np.column_stack([bins[some].view(np.uint64), keys])
                tags[some] = await to_thread(of_rows, numbered, len(items) >= MANY)
        return tags, owners
