"""Ed25519 signatures between roles whose messages all pass through the listener."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from secure_vfl.errors import ProtocolError

SIGNATURE_BYTES = 64
_CONTEXT = b"secure-vfl/signature/"  # TLS signs with the same key, but never this prefix.


@dataclass(frozen=True)
class Credentials:
    own: Ed25519PrivateKey = field(repr=False)
    known: Mapping[str, Ed25519PublicKey]

    def sign(self, statement: bytes) -> bytes:
        return self.own.sign(_CONTEXT + statement)

    def verify(self, role: str, statement: bytes, signature: bytes) -> None:
        try:
            self.known[role].verify(signature, _CONTEXT + statement)
        except InvalidSignature:
            raise ProtocolError(
                f"a key was passed on that {role} did not sign for this job",
                "check the role that listens before running again",
            ) from None


def trial_credentials(roles: Collection[str]) -> dict[str, Credentials]:
    keys = {role: Ed25519PrivateKey.generate() for role in roles}
    known = {role: key.public_key() for role, key in keys.items()}
    return {role: Credentials(key, known) for role, key in keys.items()}
