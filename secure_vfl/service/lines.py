"""The label party's line to one partner, on which any number of queries are under way at once."""

import asyncio
import time
from collections import deque

from secure_vfl.errors import PartnerError
from secure_vfl.net.channel import Channel
from secure_vfl.net.wire import Wire
from secure_vfl.protocols.sealed.serving import Answer, Query

_FAULTS = {
    "down": ("is not connected", "start its service, and it will connect by itself"),
    "frozen": ("does not answer in time", "check its machine and the link"),
    "cap": ("has too little left of today's cap of queries", "it begins again at 00:00 UTC"),
    "table": ("has no table in service yet", "wait until it has made one"),
    "model": ("has another model in use", "have every party `promote` the same run"),
}


def fault(kind: str, party: str) -> PartnerError:
    cause, remedy = _FAULTS[kind]
    return PartnerError(f"{party} {cause}", remedy, kind, party)


class Line:
    def __init__(self, channel: Channel, wire: Wire, timeout: float) -> None:
        self._channel, self._wire, self._timeout = channel, wire, timeout
        self._outbox: asyncio.Queue[Query] = asyncio.Queue()
        self._asked: deque[tuple[float, asyncio.Future[Answer | None]]] = deque()

    @property
    def is_frozen(self) -> bool:
        """Then nothing more is sent, so a long freeze piles up no queries."""
        waited = time.monotonic() - self._asked[0][0] if self._asked else 0
        return max(waited, self._wire.silence) >= self._timeout

    def ask(self, query: Query) -> asyncio.Future[Answer | None]:
        """It gives None if the connection ends first."""
        self._asked.append((time.monotonic(), future := asyncio.get_running_loop().create_future()))
        self._outbox.put_nowait(query)
        return future

    async def send_all(self) -> None:
        while True:
            await self._channel.send(await self._outbox.get())

    async def receive_all(self) -> None:
        """Answers come in the order of the queries."""
        while True:
            answer = await self._channel.receive(Answer)
            if not self._asked:
                raise self._channel.breach("an answer to no query")
            self._asked.popleft()[1].set_result(answer)

    def close(self) -> None:
        while self._asked:
            self._asked.popleft()[1].set_result(None)
