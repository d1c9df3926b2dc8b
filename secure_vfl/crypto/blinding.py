"""Commutative blinding of IDs on Curve25519: b·(a·H(id)) = a·(b·H(id))."""

import hashlib
import itertools
from collections.abc import Sequence

import gmpy2
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey

from secure_vfl.errors import ProtocolError
from secure_vfl.workers import each, pieces

POINT_BYTES = 32
_P, _A = gmpy2.mpz(2**255 - 19), 486662
_COST = 25  # A scalar multiplication takes about as long as this many modular ones.


def hash_to_curve(identifier: str) -> bytes:
    """Hashes until u lies on the curve. Blinding keeps a point of the twist on the twist, so a
    single hash would show one bit of every ID."""
    for attempt in itertools.count():
        digest = hashlib.sha256(b"secure-vfl/id/%d/%s" % (attempt, identifier.encode())).digest()
        u = gmpy2.mpz.from_bytes(digest, "little") % _P
        if gmpy2.jacobi(u * (u * (u + _A) + 1), _P) == 1:
            break
    return bytes(u.to_bytes(POINT_BYTES, "little"))


def points_of(data: bytes) -> list[bytes]:
    return [data[at : at + POINT_BYTES] for at in range(0, len(data), POINT_BYTES)]


def multiply(scalar: bytes | X25519PrivateKey, points: Sequence[bytes]) -> bytes:
    # X25519 clears the cofactor, and refuses points of small order.
    key = X25519PrivateKey.from_private_bytes(scalar) if isinstance(scalar, bytes) else scalar
    load = X25519PublicKey.from_public_bytes
    try:
        return b"".join([key.exchange(load(point)) for point in points])
    except ValueError:
        raise ProtocolError("a blinded ID or a key is no point of the group") from None


def _blind(scalar: bytes, identifiers: Sequence[str]) -> bytes:
    return multiply(scalar, [*map(hash_to_curve, identifiers)])


def blind(scalar: bytes, identifiers: Sequence[str]) -> bytes:
    tasks = [(scalar, identifiers[piece]) for piece in pieces(len(identifiers), _COST)]
    return b"".join(each(_blind, tasks, holds_gil=len(identifiers) > 10_000))


def blind_again(scalar: bytes, data: bytes) -> bytes:
    points = points_of(data)
    tasks = [(scalar, points[piece]) for piece in pieces(len(points), _COST)]
    return b"".join(each(multiply, tasks, holds_gil=len(points) > 10_000))
