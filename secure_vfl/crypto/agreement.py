"""A key for two roles whose messages pass through a third, by X25519."""

from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from secure_vfl.crypto.randomness import KEY_BYTES
from secure_vfl.errors import ProtocolError


def point_of(private: X25519PrivateKey) -> bytes:
    return private.public_key().public_bytes_raw()


def agreed_key(private: X25519PrivateKey, other: bytes) -> bytes:
    try:
        shared = private.exchange(X25519PublicKey.from_public_bytes(other))
    except ValueError:
        raise ProtocolError("a masking key is not an X25519 public key") from None
    context = b"secure-vfl/masking/" + b"".join(sorted([point_of(private), other]))
    return HKDF(SHA256(), KEY_BYTES, None, context).derive(shared)
