"""A cryptographic random stream for draws and shuffles, which roles can derive from one key."""

import hashlib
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


class Stream:
    """ChaCha20's key stream, read as numbers. It is the same on every platform."""

    def __init__(self, key: bytes, nonce: int = 0) -> None:
        start = bytes(8) + nonce.to_bytes(8, "little")  # The block counter comes first.
        self._cipher = Cipher(algorithms.ChaCha20(key, start), mode=None).encryptor()

    def words(self, count: int) -> NDArray[np.uint64]:
        return np.frombuffer(self._cipher.update(bytes(8 * count)), "<u8")

    def uniform(self, count: int) -> NDArray[np.float64]:
        return np.ldexp((self.words(count) >> 11).astype(np.float64), -53)

    def signs(self, count: int) -> NDArray[np.int64]:
        return 1 - 2 * (self.words(count) & 1).astype(np.int64)

    def permutation(self, count: int) -> NDArray[np.int64]:
        return np.argsort(self.words(count), kind="stable")
