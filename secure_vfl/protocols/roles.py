"""What any role has in hand once there are keys, and the name that ties those to one run."""

import hashlib
import secrets
from dataclasses import dataclass
from typing import Annotated

import msgspec

from secure_vfl.agreed.job import Job
from secure_vfl.agreed.settings import Settings
from secure_vfl.arrays import Floats
from secure_vfl.crypto.randomness import Stream, key_from_seed
from secure_vfl.net.messages import Message
from secure_vfl.runtime.cipher import Cipher
from secure_vfl.runtime.context import Context
from secure_vfl.runtime.transcript import Decryption

NONCE_BYTES, RUN_BYTES = 16, 16
NonceBytes = Annotated[bytes, msgspec.Meta(min_length=NONCE_BYTES, max_length=NONCE_BYTES)]


class Nonce(Message, frozen=True):
    value: NonceBytes


def fresh_nonce() -> bytes:
    return secrets.token_bytes(NONCE_BYTES)


def run_name(nonces: list[bytes]) -> str:
    return hashlib.sha256(b"".join(nonces)).digest()[:RUN_BYTES].hex()


def statement(context: Context, run: str, keys: list[bytes]) -> bytes:
    return msgspec.msgpack.encode([context.job, run, keys], order="deterministic")


@dataclass(frozen=True)
class BaseRole:
    context: Context
    ciphers: list[Cipher]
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

    def stream(self, purpose: str) -> Stream:
        """For draws, which a seed may fix. Never for a key or a mask."""
        return Stream(key_from_seed(self.job.draw_seed, f"{purpose}/{self.name}"))

    def decrypted(self, kind: type[Message], values: Floats) -> Floats:
        """Every decrypted value passes through here, so that an audit can record it."""
        if self.context.transcript:
            self.context.transcript(Decryption(self.name, kind, values.copy()))
        return values

    @property
    def party_count(self) -> int:
        return len(self.job.roster.parties)
