"""`insecure-plain`: the same integers with no cipher and no mask, for baselines and tests."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from secure_vfl.crypto import scheme, wide
from secure_vfl.crypto.scheme import Integers, Layout, LinearKey, Scheme, SecretKey, Size
from secure_vfl.errors import ProtocolError


class Clear(NamedTuple):
    values: Integers
    bits: int


class PlainKey(LinearKey[Clear]):
    def __init__(self, capacity_bits: int) -> None:
        self.capacity_bits = capacity_bits

    def to_bytes(self) -> bytes:
        return b""

    def size(self, layout: Layout) -> Size:
        length = layout.rows * layout.columns * 8 * wide.word_count(layout.bits)
        return Size(0, length, length)

    def encrypt(self, values: Integers, bits: int) -> Clear:
        self.check_capacity(bits)
        scheme.check_range(values, bits)
        return Clear(values, bits)

    def add(self, left: Clear, right: Clear) -> Clear:
        return Clear(wide.add(left.values, right.values), left.bits)

    def mask(self, encrypted: Clear) -> tuple[Clear, Callable[[bytes], Integers]]:
        rows, columns = encrypted.values.shape
        layout = Layout(rows, columns, encrypted.bits)
        return encrypted, lambda opened: self.load(opened, layout).values

    def scale_rows(self, weights: Integers, encrypted: Clear) -> Clear:
        return Clear(wide.scale_rows(weights, encrypted.values), encrypted.bits)

    def tdot(self, matrix: Integers, encrypted: Clear) -> Clear:
        return Clear(wide.tdot(matrix, encrypted.values), encrypted.bits)

    def export(self, encrypted: Clear) -> bytes:
        # A cipher would wrap around here unseen, so this is where a wrong bound shows.
        scheme.check_range(encrypted.values, encrypted.bits)
        return wide.to_words(encrypted.values, wide.word_count(encrypted.bits)).tobytes()

    def load(self, data: bytes, layout: Layout) -> Clear:
        if len(data) != self.size(layout).exported_bytes:
            raise ProtocolError("a message holds the wrong number of values")
        shape = layout.rows, layout.columns, wide.word_count(layout.bits)
        return Clear(wide.from_words(np.frombuffer(data, "<u8").reshape(shape)), layout.bits)


class PlainSecret(SecretKey[Clear]):
    def __init__(self, public: PlainKey) -> None:
        self.public = public

    def decrypt(self, encrypted: Clear) -> Integers:
        return encrypted.values

    def open(self, masked: Clear) -> bytes:
        return self.public.export(masked)


class InsecurePlain(Scheme):
    tier, assumption = "linear", None

    def generate(self) -> PlainSecret:
        return PlainSecret(self.load_public(b""))

    def load_public(self, data: bytes) -> PlainKey:
        if data:
            raise ProtocolError("insecure-plain has no public key, but one was sent")
        return PlainKey(self.key_bits - 1)  # As Paillier's, so both send the same messages.
