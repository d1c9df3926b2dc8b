"""`phe`: textbook Paillier. One value a ciphertext, each with a full-length randomiser.

The library makes every encryption and decryption. Sums and products have one right answer
however they are computed, so they use the shared engine.
"""

from secure_vfl.crypto.bigint.ring import Flat, flatten, unflatten
from secure_vfl.crypto.paillier import Paillier, PaillierKey, PaillierSecret
from secure_vfl.crypto.residues import Residues
from secure_vfl.crypto.scheme import Integers


class TextbookKey(PaillierKey):
    def slots(self, bits: int) -> int:
        self.check_capacity(bits)
        return 1

    def fresh_noise(self, count: int) -> Flat:
        return flatten([self.phe_key.raw_encrypt(0) for _ in range(count)], self.modulus.width)

    def full_noise(self, count: int) -> Flat:
        return self.fresh_noise(count)

    def flooding_noise(self, count: int) -> Flat:
        return self.fresh_noise(count)  # Its noise is no power of the base, so none would hide it.


class TextbookSecret(PaillierSecret):
    def plaintexts(self, flat: Flat) -> list[int]:
        return [self.phe_key.raw_decrypt(int(ciphertext)) for ciphertext in unflatten(flat)]

    def encrypt(self, values: Integers, bits: int) -> Residues:
        return self.public.encrypt(values, bits)


class Textbook(Paillier):
    public_type, secret_type = TextbookKey, TextbookSecret
