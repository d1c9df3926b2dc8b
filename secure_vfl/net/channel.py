"""The one channel: it serialises, checks types, and refuses what was not declared."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import msgspec

from secure_vfl.errors import ProtocolError
from secure_vfl.net.links import Link
from secure_vfl.net.messages import Message

M = TypeVar("M", bound=Message)


class Delivery(NamedTuple):
    sender: str
    receiver: str
    message: Message
    size: int


@dataclass(frozen=True)
class Channel:
    link: Link
    own: str
    peer: str
    declared: Collection[type[Message]]
    """The messages that this end may receive."""
    watch: Callable[[Delivery], None] | None = None

    async def send(self, message: Message) -> None:
        payload = msgspec.msgpack.encode(message)
        if self.watch:
            self.watch(Delivery(self.own, self.peer, message, len(payload)))
        await self.link.write(payload)

    async def receive(self, kind: type[M]) -> M:
        if kind not in self.declared:
            raise ProtocolError(f"{kind.__name__} is not in the declared view of {self.own}")
        payload = await self.link.read()
        try:
            message = msgspec.msgpack.decode(payload, type=kind)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            raise self.breach(f"something other than the {kind.__name__} that was due") from None
        if self.watch:
            self.watch(Delivery(self.peer, self.own, message, len(payload)))
        return message

    def breach(self, what: str) -> ProtocolError:
        return ProtocolError(f"{self.peer} sent {what}", "check that it runs the same job")
