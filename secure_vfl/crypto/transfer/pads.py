"""From a transfer's 128-bit key to as many pseudorandom words as a message needs.

H(key, tweak) = π(π(key) ⊕ tweak) ⊕ π(key), with AES under a public key for π. It is from Guo, Katz,
Wang and Yu, "Efficient and secure multiparty computation from fixed-key block ciphers".
"""

import hashlib
from typing import Any

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from numpy.typing import NDArray

from secure_vfl.arrays import Words

BLOCK_BYTES = 16


def raw(array: NDArray[Any]) -> memoryview:
    return array.reshape(-1).view(np.uint8).data


class Pads:
    """Each direction has a π of its own, and both its ends count tweaks in step."""

    def __init__(self, session: bytes) -> None:
        key = hashlib.sha256(b"secure-vfl/pads/" + session).digest()[:BLOCK_BYTES]
        self._cipher, self._used = Cipher(algorithms.AES(key), modes.ECB()).encryptor(), 0

    def tweaks(self, *shape: int) -> Words:
        """Never the same one twice."""
        first, self._used = self._used, self._used + int(np.prod(shape))
        return np.arange(first, self._used, dtype=np.uint64).reshape(shape)

    def _permute(self, blocks: Words) -> Words:
        out = np.empty(blocks.size + 2, np.uint64)  # The library wants a block to spare.
        self._cipher.update_into(raw(np.ascontiguousarray(blocks)), raw(out))
        return out[:-2].reshape(blocks.shape)

    def __call__(self, keys: Words, tweaks: Words, count: int, dtype: Any) -> NDArray[Any]:
        """For each key, which is a pair of words, `count` values along a new last axis."""
        blocks = -(-count * np.dtype(dtype).itemsize // BLOCK_BYTES)
        inner = self._permute(keys.reshape(-1, 2))
        tweaked = np.empty((blocks, *inner.shape), np.uint64)  # Long rows keep numpy quick.
        tweaked[..., 0] = inner[:, 0] ^ np.arange(blocks, dtype=np.uint64)[:, None]
        tweaked[..., 1] = inner[:, 1] ^ tweaks.ravel()
        hashed = self._permute(tweaked)
        hashed ^= inner
        by_key = np.ascontiguousarray(hashed.view(f"V{BLOCK_BYTES}")[..., 0].T).reshape(-1)
        length = blocks * BLOCK_BYTES // np.dtype(dtype).itemsize
        return np.asarray(by_key.view(dtype).reshape(*tweaks.shape, length)[..., :count])


class NoPads(Pads):
    """For `insecure-plain`: every message goes uncovered."""

    def __call__(self, keys: Words, tweaks: Words, count: int, dtype: Any) -> NDArray[Any]:
        return np.zeros((*tweaks.shape, count), dtype)
