"""Moves a session's messages. Every party takes every step, and acts only in those that name it.

The hub is connected to each of the others, and passes on what they send each other. A post that
belongs to no party sends nothing, and counts what the others would.
"""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from secure_vfl.errors import ProtocolError
from secure_vfl.mpc.turns import Turns
from secure_vfl.net.channel import Channel
from secure_vfl.net.messages import Encrypted, Message, wire_bytes
from secure_vfl.net.meter import Meter

M = TypeVar("M", bound=Message)
T = TypeVar("T")
CHUNK_BYTES = 1 << 23
NOBODY = ""


class Step(NamedTuple):
    kind: type[Encrypted]
    sender: str
    receiver: str
    length: int
    ciphertexts: int = 0

    def chunks(self) -> Iterator[tuple[slice, int]]:
        """Each message's bytes. The first counts all the ciphertexts."""
        for start in range(0, self.length or 1, CHUNK_BYTES):
            yield (
                slice(start, min(start + CHUNK_BYTES, self.length)),
                0 if start else self.ciphertexts,
            )


@dataclass
class Count:
    bytes: int = 0
    ciphertexts: int = 0
    hops: int = 0
    """Messages that each wait for the one before. A round trip is two."""
    crossing: int = 0
    """Those of the bytes that travel while others come the opposite way."""
    work: Counter[Hashable] = field(default_factory=Counter)


class Timeline:
    """For a count: a clock that runs in bytes, on a link that carries them both ways at once."""

    def __init__(self, hub: str) -> None:
        self._hub, self._now, self._free = hub, Counter[str](), {True: 0, False: 0}

    def send(self, sender: str, size: int) -> tuple[int, int]:
        """When the message arrives, and how much longer it keeps the link busy."""
        outward, before = sender == self._hub, max(self._free.values())
        self._free[outward] = max(self._free[outward], self._now[sender]) + size
        return self._free[outward], max(self._free.values()) - before

    def receive(self, receiver: str, arrival: int) -> None:
        self._now[receiver] = max(self._now[receiver], arrival)


def block_size(length: int, most: int) -> int:
    """Of each of `Post.blocks` but the last, which may be a little shorter."""
    return -(-length // -(-length // most)) if length else 1


def _unheeded(what: str, values: Any) -> None:
    """No audit is running."""


class Post:
    """The hub is the last of the `parties`. `watch` tells an audit what this party has."""

    def __init__(
        self,
        name: str,
        parties: Sequence[str],
        channels: Mapping[str, Channel],
        meter: Meter,
        watch: Callable[[str, Any], None] = _unheeded,
    ) -> None:
        self.name, self.parties, self.hub = name, list(parties), parties[-1]
        self.meter, self.watch, self.turns = meter, watch, Turns()
        self.counts: defaultdict[str, Count] = defaultdict(Count)
        """By phase, if it belongs to nobody."""
        self._channels, self._clocks = channels, dict.fromkeys(parties, 0)
        self._timeline = Timeline(self.hub)
        self._reading = {peer: asyncio.Lock() for peer in channels}

    @classmethod
    def counting(cls, parties: Sequence[str]) -> "Post":
        return cls(NOBODY, parties, {}, Meter())

    def channel_to(self, name: str) -> Channel:
        return self._channels[name if self.name == self.hub else self.hub]

    @contextmanager
    def repeated(self, times: int) -> Iterator[None]:
        """In a count, the steps within stand for so many like them."""
        before, self.turns.times = self.turns.times, self.turns.times * times
        yield
        self.turns.times = before

    def blocks(self, length: int, most: int, alike: int | None = None) -> Iterator[slice]:
        """Even runs of at most `most`. A count takes one for all that end within `alike`."""
        size, first = block_size(length, most), 0
        if self.name == NOBODY and (full := (length if alike is None else alike) // size):
            with self.repeated(full):
                yield slice(0, size)
            first = full * size
        for start in range(first, length, size):
            yield slice(start, min(start + size, length))

    def work(self, what: Hashable, amount: int) -> None:
        if self.name == NOBODY:
            self.counts[self.meter.phase].work[what] += self.turns.times * amount

    def _count(self, message: Message, payload: int = 0) -> None:
        count = self.counts[self.meter.phase]
        count.bytes += self.turns.times * wire_bytes(message, payload)
        if isinstance(message, Encrypted):
            count.ciphertexts += self.turns.times * message.ciphertexts

    def _arrive(self, receiver: str, sent_at: int) -> None:
        latest = max(self._clocks.values())
        self._clocks[receiver] = max(self._clocks[receiver], sent_at + self.turns.times)
        self.counts[self.meter.phase].hops += max(self._clocks.values()) - latest

    def note(self, message: Message, senders: Sequence[str], receivers: Sequence[str]) -> None:
        """Counts a message from each of some parties to each of some others."""
        sent_at = max(self._clocks[name] for name in senders)
        for receiver in receivers:
            for _ in set(senders) - {receiver}:
                self._count(message)
            self._arrive(receiver, sent_at)

    def note_everyones(self, message: Message) -> None:
        self.note(message, self.parties[:-1], [self.hub])
        self.note(message, self.parties, self.parties[:-1])

    async def _read(self, step: Step) -> bytes:
        channel, parts = self._channels[step.sender], []
        async with self._reading[step.sender]:
            for chunk, ciphertexts in step.chunks():
                message = await channel.receive(step.kind)
                if (len(message.data), message.ciphertexts) != (
                    chunk.stop - chunk.start,
                    ciphertexts,
                ):
                    raise channel.breach(f"a {step.kind.__name__} of the wrong size")
                parts.append(message.data)
        return b"".join(parts)

    async def _hop(self, step: Step, data: bytes) -> bytes:
        """The receiver reads in the background, so two that both send never wait for each other."""
        arriving, sent_at = None, self._clocks[step.sender]
        if self.name == step.receiver:
            arriving = asyncio.create_task(self._read(step))
            arriving.add_done_callback(lambda task: task.cancelled() or task.exception())
        for chunk, ciphertexts in step.chunks():
            if self.name == step.sender:
                await self._channels[step.receiver].send(step.kind(ciphertexts, data[chunk]))
            elif self.name == NOBODY:
                self._count(step.kind(ciphertexts, b""), chunk.stop - chunk.start)
        if self.name == NOBODY:
            size = self.turns.times * step.length
            arrival, added = self._timeline.send(step.sender, size)
            self.counts[self.meter.phase].crossing += size - added
        await self.turns.give_way()
        if self.name == NOBODY:
            self._timeline.receive(step.receiver, arrival)
            self._arrive(step.receiver, sent_at)
        return await arriving if arriving else b""

    async def send(
        self, step: Step, make: Callable[[], tuple[bytes, T]], read: Callable[[bytes], T]
    ) -> T | None:
        """The sender gets what `make` keeps, the receiver what it `read`s, and others None."""
        data, found = await asyncio.to_thread(make) if self.name == step.sender else (b"", None)
        if self.hub in (step.sender, step.receiver):
            data = await self._hop(step, data)
        else:
            data = await self._hop(step._replace(receiver=self.hub), data)
            data = await self._hop(step._replace(sender=self.hub), data)
        if self.name != step.receiver:
            return found
        self.watch(f"{step.kind.__name__} from {step.sender}", data)
        try:
            return await asyncio.to_thread(read, data)
        except ProtocolError as error:
            cause = f"{step.sender} sent a bad {step.kind.__name__} ({error})"
            raise ProtocolError(cause, "check that it runs the same job") from None

    async def everyones(self, message: M) -> list[M]:
        """Each party's message of this kind, in their order. Not to be run `together`."""
        kind, partners = type(message), self.parties[:-1]
        if self.name != self.hub:
            await (channel := self._channels[self.hub]).send(message)
            return [
                message if x == self.name else await channel.receive(kind) for x in self.parties
            ]
        every = [*[await self._channels[name].receive(kind) for name in partners], message]
        for name in partners:
            for sender, sent in zip(self.parties, every, strict=True):
                if sender != name:
                    await self._channels[name].send(sent)
        return every
