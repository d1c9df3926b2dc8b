"""Each party makes fresh keys and signs them for this run. The hub passes them on."""

from asyncio import to_thread
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import msgspec
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

from secure_vfl.crypto.agreement import agreed_key, point_of
from secure_vfl.crypto.blinding import POINT_BYTES
from secure_vfl.crypto.products.contract import ProductKey, ProductScheme, ProductSecret
from secure_vfl.crypto.randomness import Stream
from secure_vfl.crypto.signatures import SIGNATURE_BYTES, Credentials
from secure_vfl.mpc.messages import OwnKeys
from secure_vfl.mpc.post import Post
from secure_vfl.net.nonces import NONCE_BYTES, Nonce, fresh_nonce, run_name


@dataclass(frozen=True, repr=False)
class Keys:
    run: str
    public: Mapping[str, ProductKey[Any]]
    """Every party's, if the session makes products."""
    secret: ProductSecret | None = None
    pads: Mapping[str, Stream] = field(default_factory=dict)
    """At a partner, a stream that it shares with each other partner. Both read it in step."""
    bindings: Mapping[str, bytes] = field(default_factory=dict)
    """Likewise a key, which keeps the hub out of their transfers."""


async def exchanged(
    post: Post, scheme: ProductScheme | None, credentials: Credentials, agreed: object
) -> Keys:
    """Takes only keys that their owners signed for this very run, and for what is `agreed`."""
    secret = await to_thread(scheme.generate) if scheme else None
    private, partners = X25519PrivateKey.generate(), post.parties[:-1]
    run = run_name([nonce.value for nonce in await post.everyones(Nonce(fresh_nonce()))])

    def statement(point: bytes, public: bytes) -> bytes:
        return msgspec.msgpack.encode([agreed, run, point, public], order="deterministic")

    point, public = point_of(private), secret.public.to_bytes() if secret else b""
    signed = OwnKeys(point, public, credentials.sign(statement(point, public)))
    came = dict(zip(post.parties, await post.everyones(signed), strict=True))
    for name, keys in came.items():
        credentials.verify(name, statement(keys.point, keys.public), keys.signature)
    loaded = {name: scheme.load_public(keys.public) for name, keys in came.items() if scheme}
    others = [name for name in partners if name != post.name] if post.name in partners else []
    shared = {name: agreed_key(private, came[name].point) for name in others}
    pads = {name: Stream(key) for name, key in shared.items()}
    return Keys(run, loaded, secret, pads, {x: Stream(key, 1).key() for x, key in shared.items()})


def counted(post: Post, key: ProductKey[Any]) -> Keys:
    """The same in a count, where one key stands for everyone's."""
    signed = OwnKeys(bytes(POINT_BYTES), key.to_bytes(), bytes(SIGNATURE_BYTES))
    for message in (Nonce(bytes(NONCE_BYTES)), signed):
        post.note_everyones(message)
    return Keys("", dict.fromkeys(post.parties, key))
