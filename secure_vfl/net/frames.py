"""What travels inside TLS: one byte of kind, four of length, and a bounded body."""

import struct
from collections.abc import Awaitable, Callable, Iterator
from enum import IntEnum

HEADER = struct.Struct(">BI")
MAX_FRAME, MAX_REASON, MAX_MESSAGE = 1 << 18, 1 << 10, 1 << 26


class Kind(IntEnum):
    PART = 1
    LAST = 2  # It completes a message.
    TAKEN = 3  # The receiver has used one message, and has room for another.
    HEARTBEAT = 4
    DONE = 5
    ABORT = 6


_LONGEST = {Kind.PART: MAX_FRAME, Kind.LAST: MAX_FRAME, Kind.ABORT: MAX_REASON}


class FrameError(Exception):
    """Its text completes "the peer sent"."""


def frame(kind: Kind, body: bytes = b"") -> bytes:
    return HEADER.pack(kind, len(body)) + body


def frames_of(message: bytes) -> Iterator[bytes]:
    for start in range(0, len(message) or 1, MAX_FRAME):
        kind = Kind.PART if start + MAX_FRAME < len(message) else Kind.LAST
        yield frame(kind, message[start : start + MAX_FRAME])


async def read_frame(read_exactly: Callable[[int], Awaitable[bytes]]) -> tuple[Kind, bytes]:
    """Checks the header before it reads, or makes room for, any of the body."""
    code, length = HEADER.unpack(await read_exactly(HEADER.size))
    if code not in list(Kind):
        raise FrameError("a malformed frame")
    if length > _LONGEST.get(kind := Kind(code), 0):
        raise FrameError("an oversized frame")
    if kind == Kind.PART and length < MAX_FRAME:
        raise FrameError("a malformed frame")
    return kind, await read_exactly(length)
