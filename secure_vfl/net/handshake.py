"""Before any data moves, both ends of a connection check that they mean the same job."""

import hashlib
from collections.abc import Mapping

import msgspec

from secure_vfl.errors import MismatchError, ProtocolError
from secure_vfl.net.wire import Wire

PROTOCOL_VERSION = 6


class Hello(msgspec.Struct, frozen=True):
    """Every version must be able to read this one, so it allows unknown fields."""

    version: int
    digests: dict[str, bytes] = {}


def hello_of(agreed: Mapping[str, object]) -> Hello:
    """Given each thing that the two must agree on, by the name that an error would give it."""
    encoded = {name: msgspec.msgpack.encode(x, order="deterministic") for name, x in agreed.items()}
    return Hello(PROTOCOL_VERSION, {n: hashlib.sha256(x).digest() for n, x in encoded.items()})


async def greet(wire: Wire, ours: Hello) -> None:
    await wire.write(msgspec.msgpack.encode(ours))
    try:
        other = msgspec.msgpack.decode(await wire.read(), type=Hello)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        raise ProtocolError(
            f"{wire.peer} sent no greeting", "check that it runs secure-vfl"
        ) from None
    if other.version != ours.version:
        raise MismatchError(
            f"{wire.peer} speaks protocol version {other.version}, not {ours.version}",
            "install the same release everywhere",
        )
    if differing := [
        name for name, digest in ours.digests.items() if other.digests.get(name) != digest
    ]:
        raise MismatchError(
            f"{wire.peer} disagrees about {', '.join(differing)}",
            "give every role the same federation file and the same task",
        )
