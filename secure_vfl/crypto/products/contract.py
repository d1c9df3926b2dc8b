"""The `products` tier: one party's encrypted matrix times another's plain one, modulo 2⁶⁴.

The key's owner encrypts E once. The other party multiplies it by M as often as it likes, and each
time they end with shares of E·M. The owner learns nothing of M, and the other nothing of E.
"""

from abc import ABC, abstractmethod
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from secure_vfl.arrays import Rows, Words
from secure_vfl.crypto.scheme import BaseScheme, Integers, Secret
from secure_vfl.errors import ProtocolError

C = TypeVar("C")
"""A scheme's own type for a matrix that it has loaded."""


class Shape(NamedTuple):
    """E has `rows` × `inner` words, and M has `inner` × `columns` integers. None of these is 0."""

    rows: int
    inner: int
    columns: int
    bits: int = 64
    """Each of M's integers is below 2^(bits-1) in magnitude or, for 64, is any int64."""
    uses: int = 1
    """About how many products will follow. It may guide the packing."""


class Traffic(NamedTuple):
    """Of one message."""

    ciphertexts: int
    length: int


class ProductKey(ABC, Generic[C]):
    @abstractmethod
    def to_bytes(self) -> bytes: ...

    @abstractmethod
    def traffic(self, shape: Shape) -> tuple[Traffic, Traffic]:
        """Of the encrypted matrix, and of each reply. `CapacityError` if the key will not do."""

    @abstractmethod
    def load(self, data: bytes, shape: Shape) -> C:
        """Raises `ProtocolError` unless the bytes are an encrypted matrix of this shape."""

    @abstractmethod
    def multiply(self, encrypted: C, multipliers: Rows, shape: Shape) -> tuple[bytes, Words]:
        """A reply for the key's owner, and the multiplier's own share of E·M.

        Even with the secret key and E's randomness, the reply must show only uniform words.
        """


class ProductSecret(Secret, ABC):
    public: ProductKey[Any]

    @abstractmethod
    def encrypt(self, words: Words, shape: Shape) -> bytes:
        """With fresh randomness."""

    @abstractmethod
    def decrypt(self, reply: bytes, shape: Shape) -> Words:
        """The owner's share of E·M. Raises `ProtocolError` for a reply of another shape."""

    def readable(self, reply: bytes, shape: Shape) -> Integers:
        """All that the key can read in a reply, such as spare slots or noise. The kit calls it."""
        return self.decrypt(reply, shape)


class ProductScheme(BaseScheme):
    tier = "products"

    @abstractmethod
    def generate(self) -> ProductSecret: ...

    @abstractmethod
    def load_public(self, data: bytes) -> ProductKey[Any]: ...


def check_length(data: bytes, length: int) -> None:
    if len(data) != length:
        raise ProtocolError("a message holds the wrong number of ciphertexts")


def digits(values: Rows, bits: int, count: int) -> Rows:
    """Signed digits along a new first axis, the lowest first. The last takes all that is left."""
    found, half = np.empty((count, *values.shape), np.int64), 1 << bits - 1
    for place in range(count - 1):
        found[place] = (values + half & 2 * half - 1) - half
        values = values - found[place] >> bits
    found[-1] = values
    return found


def joined(products: Words, bits: int) -> Words:
    """From the products with each digit, along the first axis, those with the whole numbers."""
    return np.asarray(np.add.reduce([x << bits * place for place, x in enumerate(products)]))
