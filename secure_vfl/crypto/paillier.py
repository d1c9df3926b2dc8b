"""Paillier's cryptosystem on `phe`'s keys: c = (1 + N)^m · noise mod N².

Fresh noise is (h^N)^α for a public h = -x² and a random α of half the length of N, as in
Damgård, Jurik and Nielsen, "A generalization of Paillier's public-key system with
applications to electronic voting". That paper's generalisation puts N^s for N, and s is
`degree` here.
"""

import math
import secrets
from functools import lru_cache, partial
from typing import ClassVar

import gmpy2
from phe import PaillierPrivateKey, PaillierPublicKey

from secure_vfl.crypto.bigint import batch
from secure_vfl.crypto.bigint.primes import random_prime
from secure_vfl.crypto.bigint.ring import Flat, Modulus, byte_length, flatten, unflatten
from secure_vfl.crypto.residues import ResidueKey, Residues, ResidueSecret
from secure_vfl.crypto.scheme import Integers, Scheme
from secure_vfl.errors import ProtocolError
from secure_vfl.workers import side_by_side

_public_power = lru_cache(maxsize=4)(gmpy2.powmod)  # Roles in one process load the same key.


class PaillierKey(ResidueKey):
    degree: ClassVar[int] = 1

    def __init__(self, key: PaillierPublicKey, h: int) -> None:
        self.phe_key, self._h, self.n = key, h, gmpy2.mpz(key.n)
        self.modulus = self.ciphertext_modulus(self.n)
        self.plaintext_modulus = self.noise_power = self.n**self.degree
        self.capacity_bits = self.degree * (self.n.bit_length() - 1)
        self.noise_base = _public_power(h, self.noise_power, self.modulus.value)
        self.noise_bits = self.n.bit_length() // 2

    def ciphertext_modulus(self, root: int) -> Modulus:
        return Modulus(root, squared=True)

    def logarithm(self, power: int, prime: int) -> int:
        """log(power) / prime modulo prime^degree, for a power ≡ 1 modulo the prime."""
        return power // prime

    def to_bytes(self) -> bytes:
        return flatten([self.n, self._h], byte_length(self.n)).tobytes()

    def embed(self, plaintexts: list[int]) -> Flat:
        n = self.n  # (1 + N)^m = 1 + mN mod N²
        return flatten([1 + plaintext % n * n for plaintext in plaintexts], self.modulus.width)


class PaillierSecret(ResidueSecret):
    """Works modulo each prime's power apart, and joins the halves by Chinese remainders."""

    public: PaillierKey

    def __init__(self, key: PaillierPrivateKey, public: PaillierKey) -> None:
        self.phe_key, self.public = key, public
        self._primes = gmpy2.mpz(key.p), gmpy2.mpz(key.q)
        self._moduli = [public.ciphertext_modulus(prime) for prime in self._primes]

    def _plaintexts_modulo(self, p: int, modulus: Modulus, ciphertexts: list[int]) -> list[int]:
        public, order = self.public, p**self.public.degree
        # The power p - 1 removes the noise, and leaves (1 + N)^(m·(p - 1)).
        reduced = flatten([c % modulus.value for c in ciphertexts], modulus.width)
        powers = unflatten(batch.power(modulus, reduced, p - 1))
        factor = gmpy2.invert((p - 1) * public.logarithm((1 + public.n) % modulus.value, p), order)
        return [public.logarithm(power, p) * factor % order for power in powers]

    def plaintexts(self, flat: Flat) -> list[int]:
        ciphertexts, halves = unflatten(flat), zip(self._primes, self._moduli, strict=True)
        by_prime = side_by_side(
            *(partial(self._plaintexts_modulo, *x, ciphertexts) for x in halves)
        )
        return _join(by_prime, [p**self.public.degree for p in self._primes])

    def _fresh_noise(self, count: int) -> Flat:
        exponents, base = self.public.random_exponents(count), self.public.noise_base

        def modulo(modulus: Modulus) -> list[int]:
            return unflatten(batch.fixed_powers(modulus, base % modulus.value, exponents))

        by_prime = side_by_side(*(partial(modulo, modulus) for modulus in self._moduli))
        return flatten(_join(by_prime, [m.value for m in self._moduli]), self.public.modulus.width)

    def encrypt(self, values: Integers, bits: int) -> Residues:
        return self.public.encrypt_with(self._fresh_noise, values, bits)


def _join(residues: list[list[int]], moduli: list[int]) -> list[int]:
    a, b = moduli
    inverse = gmpy2.invert(a, b)
    return [x + (y - x) * inverse % b * a for x, y in zip(*residues, strict=True)]


class Paillier(Scheme):
    tier, assumption = "linear", "decisional composite residuosity"
    public_type: ClassVar[type[PaillierKey]] = PaillierKey
    secret_type: ClassVar[type[PaillierSecret]] = PaillierSecret

    def generate(self) -> PaillierSecret:
        # With p ≡ q ≡ 3 mod 4 and gcd(p - 1, q - 1) = 2, the residues of Jacobi symbol 1
        # are a cyclic group, in which h has a large order.
        p = q = random_prime(self.key_bits // 2)
        while math.gcd(p - 1, q - 1) != 2:
            q = random_prime(self.key_bits // 2)
        key = PaillierPublicKey(p * q)
        h = -((1 + secrets.randbelow(key.n - 1)) ** 2) % key.n
        return self.secret_type(PaillierPrivateKey(key, p, q), self.public_type(key, h))

    def load_public(self, data: bytes) -> PaillierKey:
        width = self.key_bits // 8
        n, h = int.from_bytes(data[:width], "little"), int.from_bytes(data[width:], "little")
        well_formed = len(data) == 2 * width and n.bit_length() == self.key_bits and n % 4 == 1
        if not (well_formed and 1 < h < n - 1 and gmpy2.jacobi(h, n) == 1):
            raise ProtocolError(f"the public key is not a Paillier key of {self.key_bits} bits")
        return self.public_type(PaillierPublicKey(n), h)
