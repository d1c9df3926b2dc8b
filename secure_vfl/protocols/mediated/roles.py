"""What each role has in hand while it runs a protocol. No role's holds another's data."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

from secure_vfl.crypto.scheme import SecretKey
from secure_vfl.models.optimisers import Optimiser
from secure_vfl.net.channel import Channel
from secure_vfl.net.messages import Message
from secure_vfl.net.meter import Meter
from secure_vfl.programs import KEY_HOLDER, SERVER
from secure_vfl.protocols.roles import BaseRole
from secure_vfl.runtime.cipher import Cipher
from secure_vfl.stores.checkpoint import FitState


@dataclass(frozen=True)
class Role(BaseRole):
    ciphers: list[Cipher]

    @property
    def sums(self) -> Cipher:
        return self.ciphers[0]

    @property
    def cipher(self) -> Cipher:
        """For training."""
        return self.ciphers[-1]

    def with_settings(self, **changes: Any) -> Self:
        """This role in a fit that differs from the job's, such as a pilot."""
        changes = {"lambdas": None} | changes
        return replace(self, context=replace(self.context, job=self.job.changed(**changes)))


@dataclass(frozen=True)
class Server(Role):
    saved: FitState = field(default_factory=FitState)
    """The checkpoint of the fit that is under way."""
    earlier: Optimiser | None = None
    """That of a finished fit, if this one goes on from it."""

    @property
    def parties(self) -> list[Channel]:
        """In the order of their columns, so the label party is last."""
        return self.onward

    @property
    def key_holder(self) -> Channel:
        return self.context.channels[KEY_HOLDER]

    @property
    def meter(self) -> Meter:
        return self.context.meter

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
        return self.context.channels[SERVER]


@dataclass(frozen=True)
class Party(Client):
    """One that holds data."""


@dataclass(frozen=True)
class KeyHolder(Client):
    secrets: list[SecretKey[Any]]
    seeds_seen: set[bytes] = field(default_factory=set)
    """The signatures of those that the run's fits have used."""

    def secret(self, cipher: Cipher) -> SecretKey[Any]:
        return self.secrets[self.ciphers.index(cipher)]
