"""A link moves whole byte strings, in order, and nothing more."""

import asyncio
from typing import NamedTuple, Protocol

BACKLOG = 2  # A sender this far ahead waits, which bounds memory.


class Link(Protocol):
    async def write(self, payload: bytes) -> None: ...

    async def read(self) -> bytes: ...


class QueueLink(NamedTuple):
    outbox: asyncio.Queue[bytes]
    inbox: asyncio.Queue[bytes]

    async def write(self, payload: bytes) -> None:
        await self.outbox.put(payload)

    async def read(self) -> bytes:
        return await self.inbox.get()


def linked_pair() -> tuple[Link, Link]:
    """Both ends of a link within one process."""
    there: asyncio.Queue[bytes] = asyncio.Queue(BACKLOG)
    back: asyncio.Queue[bytes] = asyncio.Queue(BACKLOG)
    return QueueLink(there, back), QueueLink(back, there)
