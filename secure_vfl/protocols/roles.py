"""What each role has in hand while it runs a protocol. No role's holds another's data."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from secure_vfl.crypto.scheme import SecretKey
from secure_vfl.net.channel import Channel
from secure_vfl.net.messages import Message
from secure_vfl.net.meter import Meter
from secure_vfl.protocols.cipher import Cipher
from secure_vfl.settings import KEY_HOLDER, SERVER, Job, Settings


@dataclass(frozen=True)
class Seat:
    """A role's place in a job, before there are keys."""

    job: Job
    name: str
    channels: Mapping[str, Channel]
    meter: Meter


@dataclass(frozen=True)
class Role:
    seat: Seat
    cipher: Cipher

    @property
    def settings(self) -> Settings:
        return self.seat.job.settings

    @property
    def party_count(self) -> int:
        return len(self.seat.job.roster.parties)


@dataclass(frozen=True)
class Server(Role):
    @property
    def parties(self) -> list[Channel]:
        """In the order of their columns, so the label party is last."""
        return [self.seat.channels[name] for name in self.seat.job.roster.order]

    @property
    def key_holder(self) -> Channel:
        return self.seat.channels[KEY_HOLDER]

    @property
    def meter(self) -> Meter:
        return self.seat.meter

    async def tell_parties(self, message: Message) -> None:
        for channel in self.parties:
            await channel.send(message)

    async def tell_everyone(self, message: Message) -> None:
        await self.tell_parties(message)
        await self.key_holder.send(message)


@dataclass(frozen=True)
class Client(Role):
    @property
    def server(self) -> Channel:
        return self.seat.channels[SERVER]


@dataclass(frozen=True)
class Party(Client):
    run: str
    """A name for this run, which marks the parts of one model."""

    @property
    def place(self) -> int:
        return self.seat.job.roster.order.index(self.seat.name)

    @property
    def has_label(self) -> bool:
        return self.seat.name == self.seat.job.roster.label_party


@dataclass(frozen=True)
class KeyHolder(Client):
    secret: SecretKey[Any]
