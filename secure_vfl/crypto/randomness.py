"""A cryptographic random stream for draws and shuffles, which roles can derive from one key."""

import hashlib
import math
import os

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms
from numpy.typing import NDArray

KEY_BYTES = 32


def fresh_key() -> bytes:
    return os.urandom(KEY_BYTES)


def key_from_seed(seed: int | None, purpose: str) -> bytes:
    """A key that anyone with the seed can recompute or, without a seed, a fresh one."""
    if seed is None:
        return fresh_key()
    return hashlib.sha256(f"secure-vfl/{seed}/{purpose}".encode()).digest()


def fresh_words(*shape: int) -> NDArray[np.uint64]:
    return np.frombuffer(os.urandom(8 * math.prod(shape)), np.uint64).reshape(shape)


def fresh_integers(bits: int, *shape: int) -> NDArray[np.object_]:
    """Uniform below 2^bits."""
    count, length = math.prod(shape), -(-bits // 8)
    data, spare = os.urandom(count * length), 8 * length - bits
    starts = range(0, len(data), length)
    numbers = (int.from_bytes(data[at : at + length]) >> spare for at in starts)
    return np.fromiter(numbers, object, count).reshape(shape)


class Stream:
    """ChaCha20's key stream, read as numbers. It is the same on every platform."""

    def __init__(self, key: bytes, nonce: int = 0) -> None:
        start = bytes(8) + nonce.to_bytes(8, "little")  # The block counter comes first.
        self._cipher = Cipher(algorithms.ChaCha20(key, start), mode=None).encryptor()

    def words(self, count: int) -> NDArray[np.uint64]:
        return np.frombuffer(self._cipher.update(bytes(8 * count)), "<u8")

    def key(self, length: int = KEY_BYTES) -> bytes:
        return self._cipher.update(bytes(length))

    def uniform(self, count: int) -> NDArray[np.float64]:
        return np.ldexp((self.words(count) >> 11).astype(np.float64), -53)

    def normal(self, count: int) -> NDArray[np.float64]:
        """By Box and Muller."""
        radius, angle = self.uniform(count), self.uniform(count)
        return np.asarray(np.sqrt(-2 * np.log1p(-radius)) * np.cos(2 * np.pi * angle))

    def signs(self, count: int) -> NDArray[np.int64]:
        return 1 - 2 * (self.words(count) & 1).astype(np.int64)

    def permutation(self, count: int) -> NDArray[np.int64]:
        return np.argsort(self.words(count), kind="stable")
