"""A link moves whole byte strings, in order, and nothing more."""

import asyncio
from collections import deque
from typing import NamedTuple, Protocol

from secure_vfl.net.pacing import Lane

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


class _Way:
    """One direction of a link within one process. Without a lane, it takes no time."""

    def __init__(self, lane: Lane | None) -> None:
        self._lane, self._backlog = lane, Backlog()
        self._queue = asyncio.Queue[tuple[float, bytes]]()
        self.busy_until = 0.0

    async def put(self, payload: bytes) -> None:
        await self._backlog.add(len(payload))
        arrival = self._lane.arrival(len(payload)) if self._lane else 0.0
        self.busy_until = max(self.busy_until, arrival)
        self._queue.put_nowait((arrival, payload))

    async def get(self) -> bytes:
        arrival, payload = await self._queue.get()
        if not self._lane:
            self._backlog.remove()
            return payload
        loop = asyncio.get_running_loop()
        await asyncio.sleep(arrival - loop.time())
        # As on a wire, the news that there is room again has to travel back.
        heard = loop.time() + self._lane.speed.one_way
        self.busy_until = max(self.busy_until, heard)
        loop.call_at(heard, self._backlog.remove)
        return payload


class QueueLink(NamedTuple):
    outgoing: _Way
    incoming: _Way

    async def write(self, payload: bytes) -> None:
        await self.outgoing.put(payload)

    async def read(self) -> bytes:
        return await self.incoming.get()

    @property
    def is_busy(self) -> bool:
        """Whether anything is on its way."""
        return asyncio.get_running_loop().time() < max(way.busy_until for way in self)


def linked_pair(out: Lane | None = None, back: Lane | None = None) -> tuple[QueueLink, QueueLink]:
    """Both ends of a link within one process."""
    there, home = _Way(out), _Way(back)
    return QueueLink(there, home), QueueLink(home, there)
