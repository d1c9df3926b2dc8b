"""Paillier's cryptosystem on `phe`'s keys: c = (1 + mN) · noise mod N².

Fresh noise is (h^N)^α for a public h = -x² and a random α of half the length of N, as in
Damgård, Jurik and Nielsen, "A generalization of Paillier's public-key system with
applications to electronic voting".
"""

import math
import os
import secrets

import gmpy2
import numpy as np
from phe import PaillierPrivateKey, PaillierPublicKey

from secure_vfl.crypto.bigint import batch
from secure_vfl.crypto.bigint.primes import random_prime
from secure_vfl.crypto.bigint.ring import Flat, Modulus, byte_length, flatten, unflatten
from secure_vfl.crypto.residues import ResidueKey, Residues, ResidueSecret
from secure_vfl.crypto.scheme import Integers, Scheme
from secure_vfl.errors import ProtocolError


class PaillierKey(ResidueKey):
    def __init__(self, key: PaillierPublicKey, h: int) -> None:
        self.phe_key, self._h = key, h
        self.n = self.plaintext_modulus = gmpy2.mpz(key.n)
        self.modulus = Modulus(self.n, squared=True)
        self.capacity_bits = self.n.bit_length() - 1
        self.noise_base = gmpy2.powmod(h, self.n, self.modulus.value)

    def to_bytes(self) -> bytes:
        return flatten([self.n, self._h], byte_length(self.n)).tobytes()

    def embed(self, plaintexts: list[int]) -> Flat:
        n = self.n  # (1 + N)^m = 1 + mN mod N²
        return flatten([1 + plaintext % n * n for plaintext in plaintexts], self.modulus.width)

    def random_exponents(self, count: int) -> Flat:
        width = -(-self.n.bit_length() // 16)
        return np.frombuffer(os.urandom(count * width), np.uint8).reshape(count, width)

    def fresh_noise(self, count: int) -> Flat:
        return batch.fixed_powers(self.modulus, self.noise_base, self.random_exponents(count))

    def full_noise(self, count: int) -> Flat:
        roots = [1 + secrets.randbelow(self.n - 1) for _ in range(count)]
        return batch.power(self.modulus, flatten(roots, byte_length(self.n)), self.n)


class PaillierSecret(ResidueSecret):
    """Works modulo p² and q² apart, and joins the halves by the Chinese remainder theorem."""

    public: PaillierKey

    def __init__(self, key: PaillierPrivateKey, h: int) -> None:
        self.phe_key = key
        self.public = PaillierKey(key.public_key, h)
        self._p, self._q = (Modulus(gmpy2.mpz(prime), squared=True) for prime in (key.p, key.q))

    def _plaintexts_modulo(self, prime: Modulus, factor: int, ciphertexts: list[int]) -> list[int]:
        p, square = prime.root, prime.value
        powers = batch.power(prime, flatten([c % square for c in ciphertexts], prime.width), p - 1)
        return [power // p * factor % p for power in unflatten(powers)]

    def plaintexts(self, flat: Flat) -> list[int]:
        key, ciphertexts = self.phe_key, unflatten(flat)
        by_p = self._plaintexts_modulo(self._p, gmpy2.mpz(key.hp), ciphertexts)
        by_q = self._plaintexts_modulo(self._q, gmpy2.mpz(key.hq), ciphertexts)
        return _join(by_p, self._p.root, by_q, self._q.root)

    def _fresh_noise(self, count: int) -> Flat:
        exponents, base = self.public.random_exponents(count), self.public.noise_base
        by_p, by_q = (
            unflatten(batch.fixed_powers(prime, base % prime.value, exponents))
            for prime in (self._p, self._q)
        )
        return flatten(_join(by_p, self._p.value, by_q, self._q.value), self.public.modulus.width)

    def encrypt(self, values: Integers, bits: int) -> Residues:
        return self.public.encrypt_with(self._fresh_noise, values, bits)


def _join(by_a: list[int], a: int, by_b: list[int], b: int) -> list[int]:
    inverse = gmpy2.invert(a, b)
    return [x + (y - x) * inverse % b * a for x, y in zip(by_a, by_b, strict=True)]


class Paillier(Scheme):
    assumption = "decisional composite residuosity"

    def generate(self) -> PaillierSecret:
        # With p ≡ q ≡ 3 mod 4 and gcd(p - 1, q - 1) = 2, the residues of Jacobi symbol 1
        # are a cyclic group, in which h has a large order.
        p = q = random_prime(self.key_bits // 2)
        while math.gcd(p - 1, q - 1) != 2:
            q = random_prime(self.key_bits // 2)
        n = p * q
        h = -((1 + secrets.randbelow(n - 1)) ** 2) % n
        return PaillierSecret(PaillierPrivateKey(PaillierPublicKey(n), p, q), h)

    def load_public(self, data: bytes) -> PaillierKey:
        width = self.key_bits // 8
        n, h = int.from_bytes(data[:width], "little"), int.from_bytes(data[width:], "little")
        well_formed = len(data) == 2 * width and n.bit_length() == self.key_bits and n % 4 == 1
        if not (well_formed and 1 < h < n - 1 and gmpy2.jacobi(h, n) == 1):
            raise ProtocolError(f"the public key is not a Paillier key of {self.key_bits} bits")
        return PaillierKey(PaillierPublicKey(n), h)
