"""The base of every message. On the wire it is a MessagePack array: its name, then its fields."""

import msgspec


class Message(msgspec.Struct, frozen=True, array_like=True, tag=True, forbid_unknown_fields=True):
    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"  # Some hold secrets.


class Encrypted(Message, frozen=True):
    """An exported matrix. The receiver works out its layout from public numbers."""

    ciphertexts: int
    data: bytes


class Padded(Message, frozen=True):
    """A piece of an array under a one-time pad. Its shape follows from public numbers too."""

    data: bytes


def wire_bytes(message: Message, payload: int = 0) -> int:
    """`payload` is the length of a field of bytes that the message leaves empty."""
    header = 0 if payload < 1 << 8 else 1 if payload < 1 << 16 else 3  # It grows with the field.
    return len(msgspec.msgpack.encode(message)) + header + payload
