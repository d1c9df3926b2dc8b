"""The link on which the label party A and the first partner B compute on shares.

Both run the same steps, each on its own share. What a step sends waits in an outbox until its
sender must itself wait, so the steps of one flight make one message.
"""

from asyncio import to_thread
from collections import deque
from collections.abc import Callable
from typing import Annotated, Any, TypeAlias

import numpy as np
from msgspec import Meta

from secure_vfl.arrays import Words
from secure_vfl.crypto.blinding import POINT_BYTES
from secure_vfl.crypto.randomness import Stream, fresh_key, fresh_words
from secure_vfl.crypto.transfer import base
from secure_vfl.crypto.transfer.extension import Chooser, Sender, choice_bytes
from secure_vfl.crypto.transfer.lookups import Choice, Offer, Values
from secure_vfl.crypto.transfer.pads import NoPads, Pads
from secure_vfl.net.channel import Channel
from secure_vfl.net.messages import Message
from secure_vfl.protocols.sealed.roles import Party

Batch: TypeAlias = Offer | Choice


class SeedRequest(Message, frozen=True):
    points: Annotated[bytes, Meta(min_length=base.REQUEST_BYTES, max_length=base.REQUEST_BYTES)]


class SeedReply(Message, frozen=True):
    point: Annotated[bytes, Meta(min_length=POINT_BYTES, max_length=POINT_BYTES)]


class Transfers(Message, frozen=True):
    parts: Annotated[list[bytes], Meta(min_length=1)]


class Pair:
    def __init__(self, me: Party) -> None:
        self.me, self.is_a = me, me.has_label
        self.other = me.job.first_partner if self.is_a else me.order[-1]
        self._channel, self._outbox, self._inbox = (
            me.towards(self.other),
            list[bytes](),
            deque[bytes](),
        )
        self._ends: tuple[Chooser, Sender] | None = None
        self._choosing: Pads = NoPads(b"")
        self._sending: Pads = NoPads(b"")

    async def connect(self) -> None:
        """Fresh base transfers in both directions. Without a cipher there are none, and no pads."""
        if not self.me.context.schemes[-1].assumption:
            return
        request = await to_thread(base.ask, Stream(fresh_key()))
        await self._channel.send(SeedRequest(request.points))
        asked = (await self._channel.receive(SeedRequest)).points
        reply, every_seed = await to_thread(base.answer, asked, Stream(fresh_key()))
        await self._channel.send(SeedReply(reply))
        answered = (await self._channel.receive(SeedReply)).point
        seeds = await to_thread(request.seeds, answered)
        self._ends = Chooser(every_seed), Sender(seeds, request.forgone)
        self._choosing, self._sending = Pads(asked + reply), Pads(request.points + answered)

    async def _flush(self) -> None:
        if self._outbox:
            parts, self._outbox = self._outbox, []
            await self._channel.send(Transfers(parts))

    async def _take(self, length: int) -> bytes:
        if not self._inbox:
            await self._flush()
            self._inbox += (await self._channel.receive(Transfers)).parts
        if len(part := self._inbox.popleft()) != length:
            raise self._channel.breach("a transfer of the wrong size")
        return part

    async def channel(self) -> Channel:
        """For any other message, once the transfers so far are on their way."""
        if self._inbox:
            raise self._channel.breach("more transfers than were due")
        await self._flush()
        return self._channel

    def constant(self, value: Any) -> Any:
        """Its share of a public number."""
        return np.asarray(value, np.uint64) * np.uint64(self.is_a)

    async def pick(self, bits: Words, by_a: bool = False) -> Batch:
        """B, or else A, chooses by its bits. The other's give only the shape."""
        zeros = np.zeros((*bits.shape, 2), np.uint64)
        if self.is_a == by_a:
            message, keys = self._ends[0].choose(bits) if self._ends else (b"", zeros)
            self._outbox.append(message)
            return Choice(self._choosing, keys, bits)
        message = await self._take(choice_bytes(bits.size) if self._ends else 0)
        if not self._ends:
            return Offer(self._sending, zeros, np.zeros(2, np.uint64))
        return Offer(self._sending, self._ends[1].keys(message, bits.shape), self._ends[1].delta)

    async def times(self, batch: Batch, values: Values, bits: int) -> Values:
        """Shares modulo 2^bits of each chosen bit times the sender's vector of values."""
        width = -(-bits // 8)
        if isinstance(batch, Offer):
            message, share = batch.times(values, width)
            self._outbox.append(message)
            self.me.holds("offers", (values, width))
            return share
        self.me.holds("offered", message := await self._take(values.size * width))
        return batch.times(message, values.shape[-1], values.dtype, width)

    async def entry(
        self, batch: Batch, tables: Callable[[], Values], count: int, dtype: Any, xor: bool = False
    ) -> Values:
        """Shares of the chosen entry, of `count` values, in each of the sender's tables."""
        rows, depth, _ = batch.keys.shape
        if isinstance(batch, Offer):
            share = fresh_words(rows, 1, count).astype(dtype)
            self._outbox.append(batch.table(tables() ^ share if xor else tables() - share))
            return share[:, 0]
        message = await self._take(rows * count * np.dtype(dtype).itemsize << depth)
        return batch.table(message, count, dtype)

    async def flags(self, batch: Batch, tables: Callable[[], Words], count: int) -> Words:
        """XOR shares of the chosen bit in each of the sender's `count` packed tables."""
        rows, depth, _ = batch.keys.shape
        if isinstance(batch, Offer):
            own = fresh_words(rows, count) & np.uint64(1)
            self._outbox.append(batch.flags(tables() ^ -own[..., None]))
            return own
        return batch.flags(await self._take(rows * count << depth - 3), count)
