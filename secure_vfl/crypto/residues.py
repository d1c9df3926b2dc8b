"""What the factoring-based schemes share: a ciphertext is g^m times noise, modulo some M.

Adding plaintexts multiplies ciphertexts, and scaling a plaintext raises its ciphertext.
"""

import os
import secrets
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import IntEnum

import gmpy2
import numpy as np

from secure_vfl.crypto.bigint import batch
from secure_vfl.crypto.bigint.ring import Flat, Modulus, byte_length, flatten, unflatten
from secure_vfl.crypto.packing import pack, plaintexts_per_row, split, unpack
from secure_vfl.crypto.scheme import (
    GROWTH_BITS,
    STATISTICAL_BITS,
    Integers,
    Layout,
    LinearKey,
    SecretKey,
    Size,
    check_range,
)
from secure_vfl.errors import ProtocolError
from secure_vfl.workers import side_by_side


class Trace(IntEnum):
    """What a ciphertext's noise could give away, and so what `export` must add."""

    NONE = 0  # fresh: nothing to add
    ORIGIN = 1  # received or summed: fresh noise unlinks it from its inputs
    WEIGHTS = 2  # scaled: fresh noise hides the weights from anyone without the key
    MULTIPLIERS = 3  # full-length noise hides them from the key's owner too


@dataclass(frozen=True)
class Residues:
    """An encrypted matrix: its ciphertexts row by row, in one flat buffer."""

    flat: Flat = field(repr=False)
    layout: Layout
    trace: Trace


class ResidueKey(LinearKey[Residues]):
    n: int
    modulus: Modulus
    plaintext_modulus: int
    noise_power: int
    """Any unit to this power encrypts zero."""
    noise_base: int
    noise_bits: int
    """Fresh noise is `noise_base` to a random exponent of this length."""

    @abstractmethod
    def embed(self, plaintexts: list[int]) -> Flat:
        """g^m for each signed plaintext m."""

    def random_exponents(self, count: int, more_bits: int = 0) -> Flat:
        width = -(-(self.noise_bits + more_bits) // 8)
        return np.frombuffer(os.urandom(count * width), np.uint8).reshape(count, width)

    def fresh_noise(self, count: int) -> Flat:
        """Encryptions of zero."""
        return batch.fixed_powers(self.modulus, self.noise_base, self.random_exponents(count))

    def full_noise(self, count: int) -> Flat:
        """Encryptions of zero that are uniform among all of them."""
        roots = [1 + secrets.randbelow(self.n - 1) for _ in range(count)]
        return batch.power(self.modulus, flatten(roots, byte_length(self.n)), self.noise_power)

    def flooding_noise(self, count: int) -> Flat:
        """It drowns a product's noise, if all that went in was fresh.

        That noise is a power of `noise_base` with a bounded exponent, which a longer one hides.
        """
        exponents = self.random_exponents(count, GROWTH_BITS + STATISTICAL_BITS)
        return batch.fixed_powers(self.modulus, self.noise_base, exponents)

    def random_mask(self) -> int:
        return secrets.randbelow(self.plaintext_modulus)

    def size(self, layout: Layout) -> Size:
        count = layout.rows * plaintexts_per_row(layout, self.slots(layout.bits))
        return Size(count, count * self.modulus.width, count * self.plaintext_width)

    @property
    def plaintext_width(self) -> int:
        return byte_length(self.plaintext_modulus)

    def encrypt_with(self, noise: Callable[[int], Flat], values: Integers, bits: int) -> Residues:
        check_range(values, bits)
        layout = Layout(values.shape[0], values.shape[1], bits)
        count = self.size(layout).ciphertexts
        factors = side_by_side(
            lambda: noise(count), lambda: self.embed(pack(values, bits, self.slots(bits)))
        )
        return Residues(batch.multiply(self.modulus, *factors), layout, Trace.NONE)

    def encrypt(self, values: Integers, bits: int) -> Residues:
        return self.encrypt_with(self.fresh_noise, values, bits)

    def decode(self, plaintexts: list[int], layout: Layout) -> Integers:
        return unpack(plaintexts, layout, self.slots(layout.bits), self.plaintext_modulus)

    def add(self, left: Residues, right: Residues) -> Residues:
        if left.layout != right.layout:
            raise ValueError("only matrices of one layout can be added")
        flat = batch.multiply(self.modulus, left.flat, right.flat)
        return Residues(flat, left.layout, max(left.trace, right.trace, Trace.ORIGIN))

    def mask(self, encrypted: Residues) -> tuple[Residues, Callable[[bytes], Integers]]:
        layout, count = encrypted.layout, len(encrypted.flat)
        masks = [self.random_mask() for _ in range(count)]
        flat = batch.multiply(self.modulus, encrypted.flat, self.embed(masks))

        def unmask(opened: bytes) -> Integers:
            if len(opened) != self.size(layout).opened_bytes:
                raise ProtocolError("a decryption has the wrong length")
            numbers = unflatten(np.frombuffer(opened, np.uint8).reshape(-1, self.plaintext_width))
            return self.decode([x - mask for x, mask in zip(numbers, masks, strict=True)], layout)

        # A masked matrix is bound for the key's owner, from whom weights must be hidden too.
        trace = Trace.MULTIPLIERS if encrypted.trace >= Trace.WEIGHTS else Trace.ORIGIN
        return Residues(flat, layout, trace), unmask

    def scale_rows(self, weights: Integers, encrypted: Residues) -> Residues:
        per_row = self._check_multipliers(weights, encrypted.layout)
        flat = batch.scale(self.modulus, encrypted.flat, np.repeat(weights, per_row))
        return Residues(flat, encrypted.layout, max(encrypted.trace, Trace.WEIGHTS))

    def tdot(self, matrix: Integers, encrypted: Residues) -> Residues:
        per_row = self._check_multipliers(matrix, encrypted.layout)
        bases = [encrypted.flat[k::per_row] for k in range(per_row)]
        flat = np.stack([batch.multi_power(self.modulus, b, matrix) for b in bases], axis=1)
        layout = encrypted.layout._replace(rows=matrix.shape[1])
        return Residues(flat.reshape(-1, self.modulus.width), layout, Trace.MULTIPLIERS)

    def wide_tdot(self, matrix: Integers, encrypted: Residues, bits: int) -> Residues:
        per_row = self._check_multipliers(matrix, encrypted.layout)
        check_range(matrix, bits)
        bases = encrypted.flat.reshape(len(matrix), per_row, -1)
        flat = batch.shared_powers(self.modulus, bases, matrix, bits)
        return Residues(flat, encrypted.layout._replace(rows=matrix.shape[1]), Trace.MULTIPLIERS)

    def conceal(self, encrypted: Residues, masks: Integers, bits: int) -> bytes:
        cover = self.encrypt_with(self.flooding_noise, masks, bits)
        return self.add(encrypted, cover).flat.tobytes()

    def _check_multipliers(self, multipliers: Integers, layout: Layout) -> int:
        if len(multipliers) != layout.rows:
            raise ValueError("the multipliers need one row for each encrypted row")
        check_range(multipliers, batch.MULTIPLIER_BITS + 1)
        return plaintexts_per_row(layout, self.slots(layout.bits))

    def export(self, encrypted: Residues) -> bytes:
        flat = encrypted.flat
        if encrypted.trace != Trace.NONE:
            noise = self.full_noise if encrypted.trace == Trace.MULTIPLIERS else self.fresh_noise
            flat = batch.multiply(self.modulus, flat, noise(len(flat)))
        return flat.tobytes()

    def load(self, data: bytes, layout: Layout) -> Residues:
        if len(data) != self.size(layout).exported_bytes:
            raise ProtocolError("a message holds the wrong number of ciphertexts")
        flat = np.frombuffer(data, np.uint8).reshape(-1, self.modulus.width)
        # The product is a unit only if every factor is.
        if not batch.all_below(flat, self.modulus.value) or (
            gmpy2.gcd(batch.product(self.modulus, flat), self.n) != 1
        ):
            raise ProtocolError("a message holds a number that is no ciphertext under this key")
        return Residues(flat, layout, Trace.ORIGIN)


class ResidueSecret(SecretKey[Residues]):
    public: ResidueKey

    @abstractmethod
    def plaintexts(self, flat: Flat) -> list[int]:
        """Each ciphertext's plaintext, modulo the public key's `plaintext_modulus`."""

    def decrypt(self, encrypted: Residues) -> Integers:
        return self.public.decode(self.plaintexts(encrypted.flat), encrypted.layout)

    def every_slot(self, encrypted: Residues) -> Integers:
        public, bits = self.public, encrypted.layout.bits
        slots, modulus = public.capacity_bits // bits, public.plaintext_modulus
        return split(self.plaintexts(encrypted.flat), bits, slots, modulus)[0].ravel()

    def open(self, masked: Residues) -> bytes:
        return flatten(self.plaintexts(masked.flat), self.public.plaintext_width).tobytes()
