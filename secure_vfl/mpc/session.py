"""One party's side of a computation on shares. Every party runs the same program on its own."""

from collections.abc import Collection, Coroutine, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from secure_vfl.arrays import Floats, Words, signed
from secure_vfl.crypto.digests import Ids
from secure_vfl.crypto.fixed_point import dequantise
from secure_vfl.errors import ProtocolError
from secure_vfl.mpc import (
    arithmetic,
    comparison,
    gather,
    intersection,
    products,
    ratios,
    shared,
    sigmoid,
    tally,
)
from secure_vfl.mpc.holders import Holders
from secure_vfl.mpc.keys import Keys
from secure_vfl.mpc.post import Post
from secure_vfl.mpc.shared import Input, Shared, check_room


class Session(Holders):
    """The hub and its `partner` hold the shares. Other parties give inputs, and may get outputs.

    If there is a list of what is `declared`, as pairs of a party and a leak, nothing else opens.
    """

    def __init__(
        self,
        post: Post,
        keys: Keys,
        partner: str,
        covered: bool = True,
        declared: Collection[tuple[str, str]] | None = None,
    ) -> None:
        super().__init__(post, keys, partner, covered)
        self.ledger: dict[str, list[str]] = {name: [] for name in post.parties}
        """For each party, the leaks that this session has caused."""
        self._declared = declared

    within = staticmethod(shared.within)
    concatenate = staticmethod(shared.concatenate)
    hold = staticmethod(products.hold)
    product = staticmethod(products.product)
    multiply = staticmethod(arithmetic.multiply)
    truncate = staticmethod(arithmetic.truncate)
    blur = staticmethod(arithmetic.blur)
    select = staticmethod(arithmetic.select)
    scale = staticmethod(arithmetic.scale)
    lookup = staticmethod(arithmetic.lookup)
    lookup_bits = staticmethod(arithmetic.lookup_bits)
    round = staticmethod(comparison.rounded)
    is_negative = staticmethod(comparison.is_negative)
    positive_part = staticmethod(comparison.positive_part)
    minimum = staticmethod(comparison.minimum)
    clip = staticmethod(comparison.clip)
    largest = staticmethod(comparison.largest)
    divide = staticmethod(ratios.divide)
    logarithm = staticmethod(ratios.logarithm)
    curve = staticmethod(sigmoid.through)
    gather = gather.gather
    tally = tally.tally

    def constant(self, value: float | Floats, bits: int = 0) -> Shared:
        return shared.constant(self.pair, value, bits)

    async def together(self, *steps: Coroutine[Any, Any, Any]) -> list[Any]:
        """Their results. They share their round trips."""
        return await self.post.turns.together(*steps)

    def blocks(self, length: int, most: int, alike: int | None = None) -> Iterator[slice]:
        """Even runs of at most `most`. A count takes one for all that end within `alike`."""
        return self.post.blocks(length, most, alike)

    def report(self, doing: str) -> None:
        self.post.meter.report(doing)

    def disclose(self, name: str, leak: str) -> None:
        """Enters in the ledger that this party learns something, if that is declared."""
        if self._declared is not None and (name, leak) not in self._declared:
            raise ProtocolError(f"the ledger does not say that {name} learns {leak}")
        if leak not in self.ledger[name]:
            self.ledger[name].append(leak)

    async def open(self, x: Shared, to: str, leak: str) -> Floats | None:
        """One party gets the values, and the others None. `leak` is its entry in the ledger."""
        check_room(x.bound, x.bits, 63)
        self.disclose(to, leak)
        if to not in x.pair.holders:
            x = await self.move(x, self.partner if to == self.hub else to)
        came = await self.send_words(x.pair.other(to), to, x.words)
        if self.name != to:
            return None
        values = np.asarray(dequantise(signed(np.add(x.words, came)), x.bits))
        self.post.watch(f"opened {leak}", values)
        return values

    async def open_sum(
        self, like: Input, values: Floats | None, leak: str, shared: Sequence[Shared] = ()
    ) -> Floats | None:
        """The hub gets the sum of the other parties' values, each of which is like this input.

        Each two add pads that cancel, so only all the others together could find one's part. A
        party may have its part `shared` with the hub, on the same scale, and then gives zeros.
        """
        partners = self.parties[:-1]
        words = self.words(
            like._replace(owner=self.name if self.name in partners else partners[0]), values
        )
        words = sum((x.words for x in shared), words)
        check_room(len(partners) * like.largest + sum(x.bound for x in shared), like.bits, 63)
        self.disclose(self.hub, leak)
        for name, stream in self.keys.pads.items():
            pad = stream.words(words.size).reshape(words.shape)
            words = words + pad if self.name < name else words - pad
        parts: list[Words] = await self.together(
            *(self.send_words(x, self.hub, words) for x in partners)
        )
        if self.name != self.hub:
            return None
        self.post.watch("parts", parts)
        return dequantise(signed(np.add.reduce(parts) + words), like.bits)

    async def intersect(self, ids: Ids, counts: Mapping[str, int], leak: str) -> Any:
        """A flag for each of its IDs, which are distinct: whether every party has it.

        `counts` has the number of IDs of each party. A partner needs only its own and the hub's.
        """
        for name in self.parties:
            self.disclose(name, leak)
        return await intersection.common(self, ids, counts)
