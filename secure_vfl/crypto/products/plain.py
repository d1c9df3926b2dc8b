"""Products under `insecure-plain`: the matrix travels as it is."""

import numpy as np

from secure_vfl.arrays import Rows, Words
from secure_vfl.crypto.products.contract import (
    ProductKey,
    ProductScheme,
    ProductSecret,
    Shape,
    Traffic,
    check_length,
)
from secure_vfl.crypto.randomness import fresh_words
from secure_vfl.crypto.scheme import check_range


def _matrix(data: bytes, rows: int, columns: int) -> Words:
    check_length(data, 8 * rows * columns)
    return np.frombuffer(data, np.uint64).reshape(rows, columns)


class ClearKey(ProductKey[Words]):
    def to_bytes(self) -> bytes:
        return b""

    def traffic(self, shape: Shape) -> tuple[Traffic, Traffic]:
        return Traffic(0, 8 * shape.rows * shape.inner), Traffic(0, 8 * shape.rows * shape.columns)

    def load(self, data: bytes, shape: Shape) -> Words:
        return _matrix(data, shape.rows, shape.inner)

    def multiply(self, encrypted: Words, multipliers: Rows, shape: Shape) -> tuple[bytes, Words]:
        if shape.bits < 64:
            check_range(multipliers, shape.bits)
        masks = fresh_words(shape.rows, shape.columns)  # Truncation needs shares that are uniform.
        return (encrypted @ multipliers.view(np.uint64) - masks).tobytes(), masks


class ClearSecret(ProductSecret):
    public = ClearKey()

    def encrypt(self, words: Words, shape: Shape) -> bytes:
        return words.tobytes()

    def decrypt(self, reply: bytes, shape: Shape) -> Words:
        return _matrix(reply, shape.rows, shape.columns)


class Clear(ProductScheme):
    def generate(self) -> ClearSecret:
        return ClearSecret()

    def load_public(self, data: bytes) -> ClearKey:
        check_length(data, 0)
        return ClearKey()
