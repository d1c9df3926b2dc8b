"""What roles tell an audit, which runs them all in one process. No other run keeps one."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

from secure_vfl.arrays import Floats
from secure_vfl.crypto.scheme import Integers, Layout, PublicKey
from secure_vfl.net.messages import Message


class Decryption(NamedTuple):
    """Values that a role has had decrypted, named by the message that they came in."""

    role: str
    kind: type[Message]
    values: Floats


class Contribution(NamedTuple):
    """A party's own part of a secure sum, before rounding."""

    role: str
    kind: type[Message]
    values: Floats


class Receipt(NamedTuple):
    """Ciphertexts as they arrived, with what their receiver knows about them."""

    role: str
    sender: str
    kind: type[Message]
    key: PublicKey[Any]
    layout: Layout
    data: bytes


class Opening(NamedTuple):
    """A masked matrix that the key holder decrypted."""

    role: str
    reply: bytes
    bits: int
    every_slot: Callable[[], Integers]


class Unmasking(NamedTuple):
    """What the mask's maker found under it."""

    role: str
    reply: bytes
    values: Integers


class Held(NamedTuple):
    """Something else that a role has, such as its draw or a share."""

    role: str
    what: str
    values: Any


Event: TypeAlias = Held | Decryption | Contribution | Receipt | Opening | Unmasking
Transcript: TypeAlias = Callable[[Event], None]
