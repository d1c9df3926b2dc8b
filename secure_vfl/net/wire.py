"""A link over a connection, with heartbeats.

A sender may be ahead by its `Backlog` and no more. So the receiver never stops reading, and
hears of a failure however busy its role is.
"""

import asyncio
import contextlib
import time

from secure_vfl.errors import ConnectionLostError, ProtocolError
from secure_vfl.net.frames import (
    MAX_FRAME,
    MAX_MESSAGE,
    MAX_REASON,
    FrameError,
    Kind,
    frame,
    frames_of,
    read_frame,
)
from secure_vfl.net.links import Backlog

PULSE, LINGER = 0.2, 0.5  # seconds
RESTART = "start every role again to resume"


class Wire:
    def __init__(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, peer: str, timeout: float
    ) -> None:
        self.peer, self._reader, self._writer, self._timeout = peer, reader, writer, timeout
        self._inbox: asyncio.Queue[bytes | None] = asyncio.Queue()
        self._sent, self._received = Backlog(), Backlog()
        self.silence, self._lost, self.failed = 0.0, False, False
        self.done = asyncio.Event()

    def _put(self, data: bytes) -> None:
        if not self._writer.is_closing():
            self._writer.write(data)

    async def write(self, payload: bytes) -> None:
        if len(payload) > MAX_MESSAGE:
            raise ProtocolError("a message is too large to send", "use a smaller ⟨coreset⟩")
        await self._sent.add(len(payload))
        with contextlib.suppress(OSError):  # `watch` finds out why, and says so.
            for data in frames_of(payload):
                self._put(data)
                await self._writer.drain()

    async def read(self) -> bytes:
        if (payload := await self._inbox.get()) is None:
            raise ProtocolError(
                f"{self.peer} finished too early", "check that it runs the same job"
            )
        self._received.remove()
        self._put(frame(Kind.TAKEN))
        return payload

    async def _read_exactly(self, count: int) -> bytes:
        """On a slow link one frame may take longer than the timeout. Any byte ends a silence."""
        data = bytearray()
        while len(data) < count:
            if not (more := await self._reader.read(count - len(data))):
                raise EOFError
            data += more
            self.silence = 0.0
        return bytes(data)

    async def _listen(self, until_done: bool) -> None:
        parts: list[bytes] = []
        while not (until_done and self.done.is_set()):
            kind, body = await read_frame(self._read_exactly)
            if kind in (Kind.PART, Kind.LAST):
                parts.append(body)
                if (len(parts) - 1) * MAX_FRAME + len(body) > MAX_MESSAGE:
                    raise FrameError("an oversized message")
            if kind == Kind.LAST:
                if not self._received.has_room(len(message := b"".join(parts))):
                    raise FrameError("a message out of turn")
                await self._received.add(len(message))
                self._inbox.put_nowait(message)
                parts.clear()
            elif kind == Kind.TAKEN:
                if not self._sent:
                    raise FrameError("a frame out of turn")
                self._sent.remove()
            elif kind == Kind.ABORT:
                raise ProtocolError(f"{self.peer} says: {body.decode(errors='replace')}")
            elif kind == Kind.DONE and not self.done.is_set():
                self._inbox.put_nowait(None)
                self.done.set()

    async def watch(self, until_done: bool = True) -> None:
        """Raises if the peer fails, misbehaves or falls silent."""
        listening = asyncio.create_task(self._listen(until_done))
        try:
            while self.silence < self._timeout:
                start = time.monotonic()
                if (await asyncio.wait([listening], timeout=PULSE))[0]:
                    return listening.result()
                # Time in which this process itself stood still is not the peer's silence.
                self.silence += min(time.monotonic() - start, 2 * PULSE)
            self._lost = True
            raise ProtocolError(f"{self.peer} was silent for {self._timeout:g} s", RESTART)
        except FrameError as error:
            raise ProtocolError(
                f"{self.peer} sent {error}", "check that it runs secure-vfl"
            ) from None
        except (OSError, EOFError):
            raise ConnectionLostError(f"the connection to {self.peer} was lost", RESTART) from None
        finally:
            self.failed = self._lost or (listening.done() and not self.done.is_set())
            listening.cancel()

    async def pulse(self) -> None:
        while True:
            self._put(frame(Kind.HEARTBEAT))
            await asyncio.sleep(PULSE)

    def finish(self) -> None:
        self._put(frame(Kind.DONE))

    def abort(self, reason: str) -> None:
        self._put(frame(Kind.ABORT, reason.encode()[:MAX_REASON]))

    async def close(self) -> None:
        """Lets the last frame arrive: a socket closed on unread data would reset."""
        self._writer.close()
        with contextlib.suppress(OSError):
            async with asyncio.timeout(0 if self._lost else LINGER):
                await self._writer.wait_closed()
        self._writer.transport.abort()
