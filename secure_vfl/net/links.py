"""A link moves whole byte strings, in order, and nothing more."""

import asyncio
from collections import deque
from typing import NamedTuple, Protocol

ALWAYS_AHEAD, MOST_AHEAD, BYTES_AHEAD = 2, 256, 1 << 23


class Backlog:
    """The messages that have been sent and not yet used. Its limit bounds memory.

    A sender may be two messages ahead, or many small ones, which then share a round trip.
    """

    def __init__(self) -> None:
        self._sizes, self._changed = deque[int](), asyncio.Event()

    def __len__(self) -> int:
        return len(self._sizes)

    def has_room(self, size: int) -> bool:
        few = len(self) < MOST_AHEAD and sum(self._sizes) + size <= BYTES_AHEAD
        return few or len(self) < ALWAYS_AHEAD

    async def add(self, size: int) -> None:
        while not self.has_room(size):
            self._changed.clear()
            await self._changed.wait()
        self._sizes.append(size)

    def remove(self) -> None:
        self._sizes.popleft()
        self._changed.set()


class Link(Protocol):
    async def write(self, payload: bytes) -> None: ...

    async def read(self) -> bytes: ...


class _Way(NamedTuple):
    queue: asyncio.Queue[bytes]
    backlog: Backlog


class QueueLink(NamedTuple):
    outgoing: _Way
    incoming: _Way

    async def write(self, payload: bytes) -> None:
        await self.outgoing.backlog.add(len(payload))
        self.outgoing.queue.put_nowait(payload)

    async def read(self) -> bytes:
        payload = await self.incoming.queue.get()
        self.incoming.backlog.remove()
        return payload


def linked_pair() -> tuple[Link, Link]:
    """Both ends of a link within one process."""
    there, back = (_Way(asyncio.Queue(), Backlog()) for _ in range(2))
    return QueueLink(there, back), QueueLink(back, there)
