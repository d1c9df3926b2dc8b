"""Two parties who hold shares, and the oblivious transfers between them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from secure_vfl.arrays import Planes, Words
from secure_vfl.crypto.blinding import POINT_BYTES
from secure_vfl.crypto.fields import Fields
from secure_vfl.crypto.randomness import Stream, fresh_key
from secure_vfl.crypto.transfer import base
from secure_vfl.crypto.transfer.extension import Chooser, Sender, choice_bytes
from secure_vfl.crypto.transfer.lookups import BatchKeys, FlagTables, Table, Times, Use
from secure_vfl.crypto.transfer.pads import NoPads, Pads
from secure_vfl.mpc.keys import Keys
from secure_vfl.mpc.messages import BaseTransfers, Choices, Offers
from secure_vfl.mpc.post import Post, Step

_SEEDS = base.GROUPS * base.GROUP_SIZE


def nothing(*shape: int, dtype: Any = np.uint64) -> NDArray[Any]:
    """Zeros that take no memory: the share of a party that has none."""
    return np.broadcast_to(np.zeros((), dtype), shape)


@dataclass(frozen=True, repr=False)
class Batch:
    """Transfers by which one of the two has chosen a number for each row."""

    chooser: str
    bits: Planes
    keys: Words
    """By bit and row."""

    def part(self, bits: slice = slice(None), rows: slice = slice(None)) -> "Batch":
        return replace(self, bits=self.bits[bits, rows], keys=self.keys[bits, rows])


class Pair:
    """Without a cipher it is not `covered`: the same messages go, with no pads."""

    def __init__(self, post: Post, keys: Keys, first: str, second: str, covered: bool) -> None:
        self.post, self.keys, self.covered = post, keys, covered
        self.first, self.second, self.holders = first, second, (first, second)
        self.is_mine = post.name in self.holders
        self._chooser: Chooser | None = None
        self._sender: Sender | None = None
        self._pads: dict[str, Pads] = {}
        """By chooser."""
        self._uses, self._coins = count(), Stream(fresh_key())

    def other(self, name: str) -> str:
        return self.second if name == self.first else self.first

    def local(
        self, shape: Sequence[int], compute: Callable[[], Any], dtype: Any = np.uint64
    ) -> Any:
        """What a holder works out alone. Other parties have nothing, in that shape."""
        return compute() if self.is_mine else nothing(*shape, dtype=dtype)

    def constant(self, value: Any) -> Words:
        """Its share of public words."""
        words = np.asarray(value, np.uint64)
        return words if self.post.name == self.first else np.zeros_like(words)

    async def _base_transfers(self, chooser: str) -> None:
        """The later sender asks. The pads' key comes from both messages."""
        sender, binding = (
            self.other(chooser),
            self.keys.bindings.get(self.other(self.post.name), b""),
        )

        def ask() -> tuple[bytes, Any]:
            return (request := base.ask(Stream(fresh_key()))).points, request

        def answer() -> tuple[bytes, None]:
            reply, seeds = base.answer(asked, Stream(fresh_key()), binding)
            self._chooser, self._pads[chooser] = Chooser(seeds), Pads(asked + reply)
            return reply, None

        def finish(reply: bytes) -> None:
            self._sender = Sender(asked.seeds(reply, binding), asked.forgone)
            self._pads[chooser] = Pads(asked.points + reply)

        step = Step(BaseTransfers, sender, chooser, base.REQUEST_BYTES)
        asked: Any = await self.post.send(step, ask, bytes)
        await self.post.send(Step(BaseTransfers, chooser, sender, POINT_BYTES), answer, finish)

    async def connect(self) -> "Pair":
        """Makes base transfers in both directions, unless it has."""
        if self._pads:
            return self
        self._pads = dict.fromkeys(self.holders, NoPads(b""))
        if self.covered:
            self.post.work("connected pair", 1)
            await self.post.turns.together(*map(self._base_transfers, self.holders))
        elif self.is_mine:
            self._chooser = Chooser([b""] * _SEEDS)
            self._sender = Sender([b""] * _SEEDS, [0] * base.GROUPS)
        return self

    async def pick(self, chooser: str, bits: Planes) -> Batch:
        """The other's bits give only the shape."""
        choosing: Any = self._chooser
        sending: Any = self._sender
        step = Step(Choices, chooser, self.other(chooser), choice_bytes(bits.size))
        self.post.work("transferred", step.length)
        keys = await self.post.send(
            step, lambda: choosing.choose(bits), lambda data: sending.keys(data, bits.shape)
        )
        return Batch(chooser, bits, nothing(*bits.shape, 2) if keys is None else keys)

    def keys_of(self, batch: Batch) -> BatchKeys:
        """For one more use. Both ends number the uses alike."""
        sender = None if self.post.name == batch.chooser else self._sender
        secret = sender.delta if sender else batch.bits
        return BatchKeys(self._pads[batch.chooser], next(self._uses), batch.keys, secret)

    async def _spend(self, batch: Batch, use: Use, count: int) -> Words:
        keys, rows = self.keys_of(batch), batch.bits.shape[1]
        step = Step(Offers, self.other(batch.chooser), batch.chooser, use.length(rows))
        self.post.work("transferred", step.length)
        if self.post.name == step.sender:
            self.post.watch(f"uses for {batch.chooser}", (use, rows))
        share = await self.post.send(step, lambda: use.send(keys), lambda x: use.receive(keys, x))
        return nothing(count, rows) if share is None else share

    def _masks(self, batch: Batch, count: int) -> Words:
        rows = batch.bits.shape[1]
        if self.post.name != self.other(batch.chooser):
            return nothing(count, rows)
        return self._coins.words(count * rows).reshape(count, rows)

    async def times(
        self,
        batch: Batch,
        values: Words,
        rings: Sequence[int],
        signs: Words | None = None,
        skips: Sequence[int] = (0,),
    ) -> Words:
        """Shares of each chosen number times the sender's values for its row. See `Times`."""
        use = Times(len(batch.bits), values, rings, signs, skips)
        return await self._spend(batch, use, len(values))

    async def entry(
        self,
        batch: Batch,
        size: int,
        fields: Fields,
        entries: Callable[[slice], Words],
        xor: bool = False,
    ) -> Words:
        """Shares of the chosen entry in each of the sender's tables. See `Table`."""
        use = Table(size, fields, entries, self._masks(batch, len(fields.used)), xor)
        return await self._spend(batch, use, len(fields.widths))

    async def flags(self, batch: Batch, tables: Callable[[slice], Words], count: int) -> Planes:
        """XOR shares of the chosen bit in each of `count` tables. See `FlagTables`."""
        use = FlagTables(len(batch.bits), tables, self._masks(batch, count))
        return (await self._spend(batch, use, count)).astype(np.uint8)
