"""BFV through TenSEAL, for secure sums. It rests on lattices, not on factoring.

A plaintext modulus cannot exceed 60 bits, so a wide value travels as its residues modulo up to
three primes, each under a key of its own. Unlike digits, whose carries would show, the sums of
residues say nothing beyond the total.

TenSEAL repeats a short vector through all of a ciphertext's slots, where the key's owner could read
the copies. So every vector has full length here, and a mask covers every slot.
"""

import math
import secrets
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import msgspec
import numpy as np
import tenseal
from tenseal import sealapi

from secure_vfl.arrays import blocks, span
from secure_vfl.crypto import scheme
from secure_vfl.crypto.scheme import Integers, Layout, PublicKey, Scheme, SecretKey, Size
from secure_vfl.errors import ProtocolError

DEGREE, COEFFICIENT_BITS = 4096, 109  # SEAL's default for 128 bits of security.
PRIMES = (1099511480321, 1099511390209, 1099511259137)  # Just below 2^40, and 1 mod 2·DEGREE.
# SEAL compresses a ciphertext to some 88,550 bytes, give or take 100. Each is padded to this.
CIPHERTEXT_BYTES, LENGTH_BYTES = 90_000, 4
_SEAL_ERRORS = ValueError, RuntimeError


@dataclass(frozen=True)
class Vectors:
    parts: list[Any] = field(repr=False)
    layout: Layout
    fresh: bool = False


def _primes(bits: int) -> tuple[int, ...]:
    return PRIMES[: bits // 40 + 1]


def _parts(layout: Layout) -> Iterator[tuple[int, slice]]:
    """For each ciphertext, which prime it is under and which values it holds."""
    for place in range(len(_primes(layout.bits))):
        for block in blocks(layout.rows * layout.columns, DEGREE):
            yield place, block


def _centred(values: Integers, modulus: int) -> Integers:
    centred: Integers = (values + modulus // 2) % modulus - modulus // 2
    return centred


def _filled(values: Integers, prime: int) -> list[int]:
    """A whole ciphertext's slots."""
    return [*_centred(values, prime).tolist(), *[0] * (DEGREE - len(values))]


def _random_slots(prime: int) -> Integers:
    return np.array([secrets.randbelow(prime) for _ in range(DEGREE)])


def _residues_shape(layout: Layout) -> tuple[int, int]:
    return len(_primes(layout.bits)), layout.rows * layout.columns


def _joined(residues: Integers) -> Integers:
    """By Chinese remainders, from a row for each prime."""
    product = math.prod(primes := PRIMES[: len(residues)])
    values: Integers = np.zeros(residues.shape[1], object)
    for prime, row in zip(primes, residues, strict=True):
        values += row.astype(object) * (product // prime * pow(product // prime, -1, prime))
    return _centred(values, product)


def _from_residues(residues: Integers, layout: Layout) -> Integers:
    values = _joined(residues).reshape(layout.rows, layout.columns)
    if (np.abs(values) >> layout.bits - 1).any():
        raise ProtocolError("a decrypted value is out of range", "a peer used another key")
    return values.astype(np.int64) if layout.bits <= 64 else values


class BfvKey(PublicKey[Vectors]):
    capacity_bits = math.prod(PRIMES).bit_length() - 1

    def __init__(self, data: bytes) -> None:
        self._data = data
        parts = msgspec.msgpack.decode(data, type=list[bytes])
        self._contexts = [tenseal.context_from(part, n_threads=1) for part in parts]
        for context, prime in zip(self._contexts, PRIMES, strict=True):
            level = context.seal_context().data.key_context_data()
            found = level.parms().poly_modulus_degree(), level.total_coeff_modulus_bit_count()
            expected = found == (DEGREE, COEFFICIENT_BITS) and context.has_public_key()
            if not expected or level.parms().plain_modulus().value() != prime:
                raise ValueError("other parameters than the agreed ones")
            if context.has_secret_key():
                raise ProtocolError("the public key holds the secret key", "make a new one")

    def to_bytes(self) -> bytes:
        return self._data

    def size(self, layout: Layout) -> Size:
        count = len(list(_parts(layout)))
        return Size(count, count * CIPHERTEXT_BYTES, 8 * math.prod(_residues_shape(layout)))

    def encrypt(self, values: Integers, bits: int) -> Vectors:
        self.check_capacity(bits)
        scheme.check_range(values, bits)
        layout, flat = Layout(values.shape[0], values.shape[1], bits), values.astype(object).ravel()
        parts = [
            tenseal.bfv_vector(self._contexts[place], _filled(flat[block], PRIMES[place]))
            for place, block in _parts(layout)
        ]
        return Vectors(parts, layout, fresh=True)

    def add(self, left: Vectors, right: Vectors) -> Vectors:
        return Vectors([a + b for a, b in zip(left.parts, right.parts, strict=True)], left.layout)

    def mask(self, encrypted: Vectors) -> tuple[Vectors, Callable[[bytes], Integers]]:
        layout, parts = encrypted.layout, []
        masks = np.zeros(_residues_shape(layout), np.int64)
        for part, (place, block) in zip(encrypted.parts, _parts(layout), strict=True):
            slots = _random_slots(PRIMES[place])
            masks[place, block] = slots[: span(block)]
            parts.append(part + _filled(slots, PRIMES[place]))

        def unmask(opened: bytes) -> Integers:
            if len(opened) != self.size(layout).opened_bytes:
                raise ProtocolError("a decryption has the wrong length")
            return _from_residues(np.frombuffer(opened, "<i8").reshape(masks.shape) - masks, layout)

        return replace(encrypted, parts=parts, fresh=False), unmask

    def export(self, encrypted: Vectors) -> bytes:
        if not encrypted.fresh:
            zeros = np.zeros(encrypted.layout[:2], np.int64)
            encrypted = self.add(encrypted, self.encrypt(zeros, encrypted.layout.bits))
        parts = [part.serialize() for part in encrypted.parts]
        framed = [len(part).to_bytes(LENGTH_BYTES, "little") + part for part in parts]
        return b"".join(part.ljust(CIPHERTEXT_BYTES, b"\0") for part in framed)

    def load(self, data: bytes, layout: Layout) -> Vectors:
        if len(data) != self.size(layout).exported_bytes:
            raise ProtocolError("a message holds the wrong number of ciphertexts")
        parts = []
        for k, (place, _) in enumerate(_parts(layout)):
            framed = data[k * CIPHERTEXT_BYTES : (k + 1) * CIPHERTEXT_BYTES]
            body = framed[LENGTH_BYTES:][: int.from_bytes(framed[:LENGTH_BYTES], "little")]
            try:
                part = tenseal.bfv_vector_from(self._contexts[place], body)
            except _SEAL_ERRORS:
                part = None
            if part is None or part.size() != DEGREE or len(part.ciphertext()) != 1:
                raise ProtocolError("a message holds something that is no BFV ciphertext")
            parts.append(part)
        return Vectors(parts, layout)


class BfvSecret(SecretKey[Vectors]):
    def __init__(self) -> None:
        kind = tenseal.SCHEME_TYPE.BFV
        self._contexts = [tenseal.context(kind, DEGREE, prime, n_threads=1) for prime in PRIMES]
        only_public = {
            "save_secret_key": False,
            "save_galois_keys": False,
            "save_relin_keys": False,
        }
        public = [context.serialize(**only_public) for context in self._contexts]
        self.public = BfvKey(msgspec.msgpack.encode(public))

    def _slots(self, part: Any, place: int) -> list[int]:
        """Through SEAL itself, which returns every slot whatever the vector's stated length."""
        context, plain = self._contexts[place], sealapi.Plaintext()
        seal = context.seal_context().data
        sealapi.Decryptor(seal, context.secret_key().data).decrypt(part.ciphertext()[0], plain)
        return list(sealapi.BatchEncoder(seal).decode_int64(plain))

    def _residues(self, encrypted: Vectors) -> Integers:
        residues = np.zeros(_residues_shape(encrypted.layout), "<i8")
        for part, (place, block) in zip(encrypted.parts, _parts(encrypted.layout), strict=True):
            residues[place, block] = self._slots(part, place)[: span(block)]
        return residues

    def decrypt(self, encrypted: Vectors) -> Integers:
        return _from_residues(self._residues(encrypted), encrypted.layout)

    def every_slot(self, encrypted: Vectors) -> Integers:
        pairs = zip(encrypted.parts, _parts(encrypted.layout), strict=True)
        slots = [self._slots(part, place) for part, (place, _) in pairs]
        return _joined(np.reshape(slots, (len(_primes(encrypted.layout.bits)), -1)))

    def open(self, masked: Vectors) -> bytes:
        return self._residues(masked).tobytes()


class Bfv(Scheme):
    tier, assumption = "sums", "ring learning with errors (post-quantum)"
    caveat = (
        "The key holder does not study BFV's noise. It is not flooded, and depends slightly on "
        "each party's values."
    )

    @property
    def security_bits(self) -> int:
        return 128

    def generate(self) -> BfvSecret:
        return BfvSecret()

    def load_public(self, data: bytes) -> BfvKey:
        try:
            return BfvKey(data)
        except (*_SEAL_ERRORS, msgspec.DecodeError):
            raise ProtocolError("the public key is not a BFV key of the agreed size") from None
