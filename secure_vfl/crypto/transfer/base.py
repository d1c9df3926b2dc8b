"""Base transfers: of each group of seeds, the asker gets all but one, and hides which.

As in Even, Goldreich and Lempel, "A randomized protocol for signing contracts", it sends one public
key for each seed, and does not know the secret of the one that it forgoes. The keys are X25519's.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field

from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

from secure_vfl.crypto.blinding import POINT_BYTES, hash_to_curve, multiply, points_of
from secure_vfl.crypto.randomness import Stream

GROUPS, GROUP_BITS = 32, 4
GROUP_SIZE = 1 << GROUP_BITS
REQUEST_BYTES, SEED_BYTES = GROUPS * GROUP_SIZE * POINT_BYTES, 16
_GENERATOR = (9).to_bytes(POINT_BYTES, "little")


def _seed(place: int, point: bytes, reply: bytes, shared: bytes, binding: bytes) -> bytes:
    """`binding` is a key that only the two have, if another party passes their points on."""
    statement = b"secure-vfl/transfer/%d/" % place + point + reply + shared + binding
    return hashlib.sha256(statement).digest()[:SEED_BYTES]


@dataclass(frozen=True)
class Request:
    points: bytes
    forgone: Sequence[int] = field(repr=False)
    keys: Sequence[X25519PrivateKey] = field(repr=False)

    def seeds(self, reply: bytes, binding: bytes) -> list[bytes]:
        """Group by group. A forgone one is unrelated to the other side's."""
        pairs = enumerate(zip(points_of(self.points), self.keys, strict=True))
        return [_seed(k, point, reply, multiply(x, [reply]), binding) for k, (point, x) in pairs]


def ask(coins: Stream) -> Request:
    forgone = (coins.words(GROUPS) % GROUP_SIZE).tolist()
    keys = [*map(X25519PrivateKey.from_private_bytes, points_of(coins.key(REQUEST_BYTES)))]
    points = [key.public_key().public_bytes_raw() for key in keys]
    for group, missing in enumerate(forgone):
        # Nobody knows a hashed point's logarithm. The key moves it into the generator's subgroup.
        place, stranger = group * GROUP_SIZE + missing, hash_to_curve(coins.key(POINT_BYTES).hex())
        points[place] = multiply(keys[place], [stranger])
    return Request(b"".join(points), forgone, keys)


def answer(points: bytes, coins: Stream, binding: bytes) -> tuple[bytes, list[bytes]]:
    """The reply, and all the seeds."""
    asked, scalar = points_of(points), coins.key(POINT_BYTES)
    reply, *shared = points_of(multiply(scalar, [_GENERATOR, *asked]))
    pairs = enumerate(zip(asked, shared, strict=True))
    return reply, [_seed(k, point, reply, secret, binding) for k, (point, secret) in pairs]
