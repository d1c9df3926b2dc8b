"""What any role has in hand once there are keys, and the name that ties those to one run."""

from dataclasses import dataclass

import msgspec

from secure_vfl.agreed.job import Job
from secure_vfl.agreed.settings import Settings
from secure_vfl.arrays import Floats
from secure_vfl.crypto.randomness import Stream, key_from_seed
from secure_vfl.net.channel import Channel
from secure_vfl.net.messages import Message
from secure_vfl.runtime.context import Context
from secure_vfl.runtime.transcript import Decryption, Held


def statement(context: Context, run: str, keys: list[bytes]) -> bytes:
    return msgspec.msgpack.encode([context.job, run, keys], order="deterministic")


@dataclass(frozen=True)
class BaseRole:
    context: Context
    run: str
    """A name for this run, which marks its records and the parts of its model."""

    @property
    def name(self) -> str:
        return self.context.name

    @property
    def job(self) -> Job:
        return self.context.job

    @property
    def settings(self) -> Settings:
        return self.job.settings

    @property
    def place(self) -> int:
        """A party's, in the order of the columns."""
        return self.job.roster.order.index(self.name)

    @property
    def has_label(self) -> bool:
        return self.name == self.job.roster.label_party

    @property
    def listens(self) -> bool:
        return self.name == self.job.roster.listener

    @property
    def onward(self) -> list[Channel]:
        """The listener's channels to the other parties, in order. Other roles have one, to it."""
        names = self.job.roster.order if self.listens else [self.job.roster.listener]
        return [self.context.channels[name] for name in names if name != self.name]

    def stream(self, purpose: str) -> Stream:
        """For draws, which a seed may fix. Never for a key or a mask."""
        return Stream(key_from_seed(self.job.draw_seed, f"{purpose}/{self.name}"))

    def decrypted(self, kind: type[Message], values: Floats) -> Floats:
        """Every decrypted value passes through here, so that an audit can record it."""
        if self.context.transcript:
            self.context.transcript(Decryption(self.name, kind, values.copy()))
        return values

    def holds(self, what: str, values: object) -> None:
        """Tells an audit of something else that it has."""
        if self.context.transcript:
            self.context.transcript(Held(self.name, what, values))

    @property
    def party_count(self) -> int:
        return len(self.job.roster.parties)
