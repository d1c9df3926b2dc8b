"""Damgård–Jurik with s = 2: plaintexts modulo N², ciphertexts modulo N³.

A full ciphertext is 1.5 times its plaintext, where Paillier's is twice.
"""

from secure_vfl.crypto.bigint.ring import Flat, Modulus, flatten
from secure_vfl.crypto.paillier import Paillier, PaillierKey


class DamgardJurikKey(PaillierKey):
    degree = 2

    def ciphertext_modulus(self, root: int) -> Modulus:
        return Modulus(root**3)

    def logarithm(self, power: int, prime: int) -> int:
        x = power // prime  # log(1 + xp) = xp - (xp)²/2 mod p³
        return x - x * x * (prime + 1) // 2 % prime * prime

    def embed(self, plaintexts: list[int]) -> Flat:
        n, square, cube = self.n, self.plaintext_modulus, self.modulus.value
        # (1 + N)^m = 1 + mN + m(m - 1)/2 · N² mod N³
        powers = [(1 + m * n + m * (m - 1) // 2 % n * square) % cube for m in plaintexts]
        return flatten(powers, self.modulus.width)


class DamgardJurik(Paillier):
    public_type = DamgardJurikKey
