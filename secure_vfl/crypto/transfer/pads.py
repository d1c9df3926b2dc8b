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
_COUNTER_BITS = 20  # Of a tweak. They count the blocks of one pad.


def raw(array: NDArray[Any]) -> memoryview:
    return array.reshape(-1).view(np.uint8).data


def permuted(key: bytes, blocks: Words) -> Words:
    """AES on each pair of words."""
    out = np.empty(blocks.size + 2, np.uint64)  # The library wants a block to spare.
    cipher = Cipher(algorithms.AES(key), modes.ECB()).encryptor()
    cipher.update_into(raw(np.ascontiguousarray(blocks)), raw(out))
    return out[:-2].reshape(blocks.shape)


class Pads:
    """Each direction between two parties has a π of its own."""

    def __init__(self, transcript: bytes) -> None:
        self._key = hashlib.sha256(b"secure-vfl/pads/" + transcript).digest()[:BLOCK_BYTES]

    def __call__(self, keys: Words, use: int, places: Words, count: int) -> Words:
        """For each key, which is a pair of words, `count` words along a new first axis.

        A tweak is the number of the `use` and the key's place in it, and must never recur.
        """
        inner, blocks = permuted(self._key, keys.reshape(-1, 2)), -(-count // 2)
        counters = np.arange(blocks, dtype=np.uint64) + np.uint64(use << _COUNTER_BITS)
        tweaked = np.empty((blocks, *inner.shape), np.uint64)
        np.bitwise_xor(inner[:, 0], counters[:, None], out=tweaked[..., 0])
        tweaked[..., 1] = inner[:, 1] ^ places.ravel()
        outer, words = permuted(self._key, tweaked), np.empty((count, len(inner)), np.uint64)
        np.bitwise_xor(outer[..., 0], inner[:, 0], out=words[0::2])
        np.bitwise_xor(outer[: count // 2, :, 1], inner[:, 1], out=words[1::2])
        return words.reshape(count, *keys.shape[:-1])


class NoPads(Pads):
    """For `insecure-plain`: every message goes uncovered."""

    def __call__(self, keys: Words, use: int, places: Words, count: int) -> Words:
        return np.zeros((count, *keys.shape[:-1]), np.uint64)
