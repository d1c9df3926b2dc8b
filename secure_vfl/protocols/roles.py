"""What each role has in hand while it runs a protocol. No role's holds another's data."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

from msgspec import structs

from secure_vfl.arrays import Floats
from secure_vfl.crypto.scheme import Scheme, SecretKey
from secure_vfl.crypto.signatures import Credentials
from secure_vfl.net.channel import Channel
from secure_vfl.net.messages import Message
from secure_vfl.net.meter import Meter
from secure_vfl.parties.checkpoint import Checkpoint
from secure_vfl.protocols.cipher import Cipher
from secure_vfl.protocols.witness import Sight, Witness
from secure_vfl.settings import KEY_HOLDER, SERVER, AnyJob, Settings


@dataclass(frozen=True)
class Seat:
    """A role's place in a job, before there are keys."""

    job: AnyJob
    name: str
    channels: Mapping[str, Channel]
    schemes: list[Scheme]
    credentials: Credentials
    meter: Meter = field(default_factory=Meter)
    checkpoint: Checkpoint = field(default_factory=Checkpoint)
    witness: Witness | None = None


@dataclass(frozen=True)
class Role:
    seat: Seat
    ciphers: list[Cipher]
    run: str
    """A name for this run, which marks its records and the parts of its model."""

    @property
    def sums(self) -> Cipher:
        return self.ciphers[0]

    @property
    def cipher(self) -> Cipher:
        """For training."""
        return self.ciphers[-1]

    @property
    def settings(self) -> Settings:
        settings: Settings = self.seat.job.settings
        return settings

    def aside(self, settings: Settings) -> Self:
        """This role in a side job, such as a pilot, of which no checkpoint is kept."""
        job = structs.replace(self.seat.job, settings=settings)
        return replace(self, seat=replace(self.seat, job=job, checkpoint=Checkpoint()))

    def sees(self, kind: type[Message], values: Floats, own: Floats | None = None) -> Floats:
        """Every decrypted value passes through here, so that an audit can record it."""
        if self.seat.witness:
            self.seat.witness(Sight(self.seat.name, kind, values.copy(), own))
        return values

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
    @property
    def place(self) -> int:
        return self.seat.job.roster.order.index(self.seat.name)

    @property
    def has_label(self) -> bool:
        return self.seat.name == self.seat.job.roster.label_party


@dataclass(frozen=True)
class KeyHolder(Client):
    secrets: list[SecretKey[Any]]

    def secret(self, cipher: Cipher) -> SecretKey[Any]:
        return self.secrets[self.ciphers.index(cipher)]
