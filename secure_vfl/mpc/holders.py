"""Who holds shares, and how values reach them."""

from dataclasses import replace

import numpy as np

from secure_vfl.arrays import Floats, Words
from secure_vfl.errors import ProtocolError
from secure_vfl.mpc.keys import Keys
from secure_vfl.mpc.messages import Shares
from secure_vfl.mpc.pair import Pair, nothing
from secure_vfl.mpc.post import Post, Step
from secure_vfl.mpc.shared import Input, Shared


class Holders:
    def __init__(self, post: Post, keys: Keys, partner: str, covered: bool) -> None:
        self.post, self.keys, self.partner, self._covered = post, keys, partner, covered
        self.name, self.parties, self.hub = post.name, post.parties, post.hub
        self._pairs: dict[tuple[str, str, bool], Pair] = {}
        self.pair = self.between(self.hub, partner)

    def between(self, one: str, other: str, covered: bool = False) -> Pair:
        """The later of the two is its first holder. Some pairs must be `covered` in any session."""
        second, first = sorted([one, other], key=self.parties.index)
        if (key := (first, second, covered or self._covered)) not in self._pairs:
            self._pairs[key] = Pair(self.post, self.keys, *key)
        return self._pairs[key]

    def words(self, declared: Input, values: Floats | None) -> Words:
        if self.name != declared.owner:
            return nothing(*declared.shape)
        if (array := np.asarray(values, np.float64)).shape != declared.shape or values is None:
            cause = f"an input of {declared.owner} lacks its public shape, {declared.shape}"
            raise ProtocolError(cause, "declare the shape that it has")
        return np.asarray(declared.words(array))

    async def send_words(self, sender: str, receiver: str, words: Words) -> Words:
        """The receiver gets them. Its own give only the shape."""
        came = await self.post.send(
            Step(Shares, sender, receiver, 8 * words.size),
            lambda: (words.tobytes(), None),
            lambda data: np.frombuffer(data, np.uint64).reshape(words.shape),
        )
        return nothing(*words.shape) if came is None else came

    async def input(self, declared: Input, values: Floats | None, partner: str = "") -> Shared:
        """Only the owner's `values` are read. The hub and the `partner` end with shares of them."""
        partner, owner = partner or self.partner, declared.owner
        pair = self.between(self.hub, partner if owner == self.hub else owner)
        whole = Shared(self.words(declared, values), declared.bits, declared.largest, pair, owner)
        return await self.move(whole, partner)

    async def move(self, x: Shared, partner: str = "") -> Shared:
        """To the hub and a partner, by default the session's own.

        A holder that leaves sends the hub its share less a pad, and the partner adds that pad.
        """
        pair = self.between(self.hub, partner := partner or self.partner)
        leaving = [n for n in x.pair.holders if n not in pair.holders and x.owner in (None, n)]
        words = x.words
        for name in leaving:
            if self.name in (name, partner):
                pad = self.keys.pads[name if self.name == partner else partner].words(words.size)
                words = words + (pad if self.name == partner else -pad).reshape(words.shape)
            came = await self.send_words(name, self.hub, words)
            words = words + came if self.name == self.hub else words
        words = words if pair.is_mine else nothing(*x.shape)
        return replace(x, words=words, pair=pair, owner=None if leaving else x.owner)
