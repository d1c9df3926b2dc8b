"""The name of a run, to which every role contributes, so that no old key can be replayed."""

import hashlib
import secrets
from typing import Annotated

import msgspec

from secure_vfl.net.messages import Message

NONCE_BYTES, RUN_BYTES = 16, 16
NonceBytes = Annotated[bytes, msgspec.Meta(min_length=NONCE_BYTES, max_length=NONCE_BYTES)]


class Nonce(Message, frozen=True):
    value: NonceBytes


def fresh_nonce() -> bytes:
    return secrets.token_bytes(NONCE_BYTES)


def run_name(nonces: list[bytes]) -> str:
    return hashlib.sha256(b"".join(nonces)).digest()[:RUN_BYTES].hex()
