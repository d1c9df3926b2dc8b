"""Secure sums with no homomorphic encryption: pairwise masks that cancel in the total.

Every two members agree on a key by X25519. In each sum the earlier adds their ChaCha20 stream
and the later subtracts it, as in Bonawitz et al., "Practical secure aggregation for
privacy-preserving machine learning". The key holder is the last member and has no value, so a
total stays hidden until it opens it. Keys last one job, and the nonce counts the job's sums.
"""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

from secure_vfl.crypto import scheme, wide
from secure_vfl.crypto.agreement import agreed_key, point_of
from secure_vfl.crypto.randomness import Stream, fresh_key
from secure_vfl.crypto.scheme import Integers, Layout, PublicKey, Scheme, SecretKey, Size
from secure_vfl.errors import ProtocolError

NONCE_BYTES, POINT_BYTES = 8, 32
NOBODY = bytes(POINT_BYTES)


def _padded(words: Integers, key: bytes, nonce: int = 0, subtract: bool = False) -> Integers:
    pad = Stream(key, nonce).words(words.size).reshape(words.shape)
    return wide.add_words(words, pad, subtract)


def _value_bytes(bits: int) -> int:
    return -(-bits // 8)


def _to_bytes(words: Integers, bits: int) -> bytes:
    return wide.to_cells(words, _value_bytes(bits)).tobytes()


def _to_words(data: bytes, layout: Layout) -> Integers:
    rows, columns, width = layout.rows, layout.columns, _value_bytes(layout.bits)
    if len(data) != rows * columns * width:
        raise ProtocolError("a message holds the wrong number of values")
    cells = np.frombuffer(data, np.uint8).reshape(rows, columns, width)
    return wide.from_cells(cells, wide.word_count(layout.bits))


def _decode(words: Integers, layout: Layout) -> Integers:
    return wide.from_words(_to_words(_to_bytes(words, layout.bits), layout))


@dataclass(frozen=True)
class Padded:
    words: Integers = field(repr=False)
    layout: Layout
    nonce: int
    summed: bool = False
    sealer: bytes = NOBODY
    """A one-time key that shares one more pad with the key holder, so no two exports agree."""


class MaskingKey(PublicKey[Padded]):
    capacity_bits = 1024  # Any width would do.

    def __init__(self, holder: bytes) -> None:
        self._holder, self._private = holder, X25519PrivateKey.generate()
        self._nonces = itertools.count()
        self._pairs: list[tuple[bytes, bool]] = []
        self.parties: Sequence[bytes] = ()
        agreed_key(self._private, holder)

    def to_bytes(self) -> bytes:
        return self._holder

    def introduce(self) -> bytes:
        return point_of(self._private)

    def meet(self, introductions: Sequence[bytes]) -> None:
        self.parties, members = introductions, [*introductions, self._holder]
        if self.introduce() in members:
            own = members.index(self.introduce())
            others = [(place, point) for place, point in enumerate(members) if place != own]
            self._pairs = [
                (agreed_key(self._private, point), place < own) for place, point in others
            ]

    def size(self, layout: Layout) -> Size:
        length = layout.rows * layout.columns * _value_bytes(layout.bits)
        return Size(0, NONCE_BYTES + POINT_BYTES + length, length)

    def encrypt(self, values: Integers, bits: int) -> Padded:
        if not self._pairs:
            raise ProtocolError("this party's masking key is not among those that were announced")
        self.check_capacity(bits)
        scheme.check_range(values, bits)
        words, nonce = wide.to_words(values, wide.word_count(bits)), next(self._nonces)
        for key, later in self._pairs:
            words = _padded(words, key, nonce, subtract=later)
        return Padded(words, Layout(values.shape[0], values.shape[1], bits), nonce)

    def add(self, left: Padded, right: Padded) -> Padded:
        if left.nonce != right.nonce or {left.sealer, right.sealer} != {NOBODY}:
            raise ProtocolError("masked values of different sums were sent together")
        return replace(left, words=wide.add_words(left.words, right.words), summed=True)

    def mask(self, encrypted: Padded) -> tuple[Padded, Callable[[bytes], Integers]]:
        key, layout = fresh_key(), encrypted.layout

        def unmask(opened: bytes) -> Integers:
            return _decode(_padded(_to_words(opened, layout), key, subtract=True), layout)

        return replace(encrypted, words=_padded(encrypted.words, key)), unmask

    def export(self, encrypted: Padded) -> bytes:
        words, sealer = encrypted.words, encrypted.sealer
        if encrypted.summed:
            once = X25519PrivateKey.generate()
            words, sealer = _padded(words, agreed_key(once, self._holder)), point_of(once)
        nonce = encrypted.nonce.to_bytes(NONCE_BYTES, "little")
        return nonce + sealer + _to_bytes(words, encrypted.layout.bits)

    def load(self, data: bytes, layout: Layout) -> Padded:
        nonce, start = int.from_bytes(data[:NONCE_BYTES], "little"), NONCE_BYTES + POINT_BYTES
        words = _to_words(data[start:], layout)
        return Padded(words, layout, nonce, sealer=data[NONCE_BYTES:start])


class MaskingSecret(SecretKey[Padded]):
    public: MaskingKey

    def __init__(self) -> None:
        self._private = X25519PrivateKey.generate()
        self.public = MaskingKey(point_of(self._private))

    def _unpadded(self, total: Padded) -> Integers:
        words = total.words
        for party in self.public.parties:
            words = _padded(words, agreed_key(self._private, party), total.nonce, subtract=True)
        if total.sealer == NOBODY:
            return words
        return _padded(words, agreed_key(self._private, total.sealer), subtract=True)

    def decrypt(self, encrypted: Padded) -> Integers:
        return _decode(self._unpadded(encrypted), encrypted.layout)

    def open(self, masked: Padded) -> bytes:
        return _to_bytes(self._unpadded(masked), masked.layout.bits)


class Masking(Scheme):
    tier, assumption = "sums", "Diffie–Hellman on Curve25519, with ChaCha20"

    @property
    def security_bits(self) -> int:
        return 128

    def generate(self) -> MaskingSecret:
        return MaskingSecret()

    def load_public(self, data: bytes) -> MaskingKey:
        return MaskingKey(data)
