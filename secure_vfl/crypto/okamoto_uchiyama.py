"""Okamoto–Uchiyama: c = g^m · noise mod N, for N = p²q. Plaintexts live modulo the secret p.

So one decryption of a plaintext beyond p shows m mod p, and with it the key. Plaintexts stay
far below p, masks are statistical, and the key's owner checks the range before any reply.
"""

import secrets

import gmpy2

from secure_vfl.crypto.bigint import batch
from secure_vfl.crypto.bigint.primes import random_prime
from secure_vfl.crypto.bigint.ring import Flat, Modulus, byte_length, flatten, unflatten
from secure_vfl.crypto.residues import ResidueKey, ResidueSecret
from secure_vfl.crypto.scheme import STATISTICAL_BITS, Scheme
from secure_vfl.errors import ProtocolError

# The elliptic-curve method finds a factor p in exp(√(2 · ln p · ln ln p)) steps. That reaches
# 2^112 at 704 bits, so a third of 2048 is too short. A third of 3072 or 4096 is long enough.
SHORTEST_PRIME = 704


class OkamotoUchiyamaKey(ResidueKey):
    def __init__(self, n: int, g: int, prime_bits: int) -> None:
        self.n = self.noise_power = gmpy2.mpz(n)
        self._g, self.modulus = g, Modulus(self.n)
        # A plaintext that wrapped around p lands in this range once in 2^63 times.
        plaintext_bits = prime_bits - STATISTICAL_BITS - 1
        self.plaintext_modulus = 1 << plaintext_bits
        self.capacity_bits = plaintext_bits - STATISTICAL_BITS - 2
        self.noise_base = gmpy2.powmod(g, n, n)
        self.noise_bits = 2 * prime_bits + STATISTICAL_BITS  # Its order divides (p - 1)(q - 1).
        self._offset = flatten([gmpy2.powmod(g, -self.plaintext_modulus, n)], self.modulus.width)

    def to_bytes(self) -> bytes:
        return flatten([self.n, self._g], self.modulus.width).tobytes()

    def random_mask(self) -> int:
        return secrets.randbits(self.capacity_bits + STATISTICAL_BITS)

    def embed(self, plaintexts: list[int]) -> Flat:
        shift = self.plaintext_modulus  # The table takes no negative exponent.
        exponents = flatten([m + shift for m in plaintexts], byte_length(2 * shift))
        powers = batch.fixed_powers(self.modulus, self._g, exponents)
        return batch.multiply(self.modulus, powers, self._offset.repeat(len(powers), axis=0))


class OkamotoUchiyamaSecret(ResidueSecret):
    def __init__(self, p: int, q: int, g: int) -> None:
        self.public = OkamotoUchiyamaKey(p * p * q, g, p.bit_length())
        self._square = Modulus(gmpy2.mpz(p), squared=True)
        self._factor = gmpy2.invert(gmpy2.powmod(g, p - 1, p * p) // p, p)

    def plaintexts(self, flat: Flat) -> list[int]:
        square, p, limit = self._square, self._square.root, self.public.plaintext_modulus
        reduced = flatten([c % square.value for c in unflatten(flat)], square.width)
        powers = unflatten(batch.power(square, reduced, p - 1))
        shifted = [(power // p * self._factor + limit // 2) % p for power in powers]
        if any(m >= limit for m in shifted):
            raise ProtocolError(
                "a ciphertext holds an oversized value, whose decryption would give the key away",
                "check the server before running again",
            )
        return [(m - limit // 2) % limit for m in shifted]


class OkamotoUchiyama(Scheme):
    tier, assumption = "linear", "the p-subgroup problem modulo p²q"

    @property
    def _prime_bits(self) -> int:
        return max(8 * -(-self.key_bits // 24), SHORTEST_PRIME if self.security_bits else 0)

    def generate(self) -> OkamotoUchiyamaSecret:
        p, q = random_prime(self._prime_bits), random_prime(self._prime_bits)
        # A random g has an order divisible by p, except once in p times.
        return OkamotoUchiyamaSecret(p, q, 2 + secrets.randbelow(p * p * q - 3))

    def load_public(self, data: bytes) -> OkamotoUchiyamaKey:
        bits = 3 * self._prime_bits
        n, g = (int.from_bytes(x, "little") for x in (data[: bits // 8], data[bits // 8 :]))
        well_formed = len(data) == bits // 4 and n.bit_length() >= bits - 1 and n % 2
        if not (well_formed and 1 < g < n and gmpy2.gcd(g, n) == 1):
            raise ProtocolError(f"the public key is not an Okamoto–Uchiyama key of {bits} bits")
        return OkamotoUchiyamaKey(n, g, self._prime_bits)
