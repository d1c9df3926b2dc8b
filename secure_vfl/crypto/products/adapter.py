"""Products of shares under any scheme of the `linear` tier, such as Paillier.

Such a scheme computes over the integers. So a product gets a slot that holds all of it, under a
mask that is longer still, and both sides then reduce their parts modulo 2⁶⁴.
"""

from typing import Any, NamedTuple, cast

import numpy as np

from secure_vfl.arrays import Rows, Words
from secure_vfl.crypto.products.contract import (
    ProductKey,
    ProductScheme,
    ProductSecret,
    Shape,
    Traffic,
    digits,
    joined,
)
from secure_vfl.crypto.randomness import fresh_integers
from secure_vfl.crypto.scheme import (
    STATISTICAL_BITS,
    BaseScheme,
    Integers,
    Layout,
    LinearKey,
    SecretKey,
    check_range,
)

HEADROOM = STATISTICAL_BITS + 3  # For a mask over either sign, the sum with it, and its sign.
WHOLE_BITS, DIGIT_BITS = 40, 16  # Longer multipliers go digit by digit, in narrower slots.


def _filled(matrix: Rows, rows: int = 1, columns: int = 1) -> Rows:
    """With zeros, to multiples of these."""
    return np.pad(matrix, ((0, -len(matrix) % rows), (0, -matrix.shape[1] % columns)))


def _words(values: Integers) -> Words:
    return np.asarray((values.astype(object) & (1 << 64) - 1).astype(np.uint64))


class Packing(NamedTuple):
    """A ciphertext's slots hold several of E's rows. An E of one row has two other ways.

    Folded, they hold several of its entries, and only the diagonal of the product is wanted.
    Spread, each entry goes into each slot, and a ciphertext of the reply holds several columns.
    """

    shape: Shape
    digits: int
    slot_bits: int
    slots: int
    fold: int = 1
    spread: int = 1

    @property
    def columns(self) -> int:
        return self.shape.columns * self.digits

    @property
    def layouts(self) -> tuple[Layout, Layout]:
        """Of E and of a reply. They fill whole ciphertexts, so that every slot gets a mask."""
        width = self.shape.rows + -self.shape.rows % self.slots
        encrypted = -(-self.shape.inner // self.fold) * self.spread
        reply = -(-self.columns // self.spread) * self.fold
        return Layout(encrypted, width, self.slot_bits), Layout(reply, width, self.slot_bits)

    def plaintexts(self, words: Words) -> Rows:
        entries = _filled(words.view(np.int64).T, self.fold)
        if self.spread > 1:
            return np.kron(np.eye(self.spread, dtype=np.int64), entries)
        return _filled(entries.reshape(len(entries) // self.fold, -1), columns=self.slots)

    def multipliers(self, whole: Rows) -> Rows:
        matrix = _filled(
            np.hstack([*digits(whole, DIGIT_BITS, self.digits)]), self.fold, self.spread
        )
        if self.spread > 1:
            matrix = matrix.reshape(len(matrix), -1, self.spread).transpose(2, 0, 1)
        return np.ascontiguousarray(matrix).reshape(self.layouts[0].rows, -1)

    def share(self, slots: Integers) -> Words:
        words, rows = _words(slots), self.shape.rows
        if self.fold > 1:
            words = np.trace(words.reshape(self.fold, -1, self.fold), axis1=0, axis2=2)[:, None]
        if self.spread > 1:
            words = words.reshape(-1, 1)
        return joined(words[: self.columns, :rows].reshape(self.digits, -1, rows), DIGIT_BITS).T


class AdaptedKey(ProductKey[Any]):
    def __init__(self, key: LinearKey[Any]) -> None:
        self.key = key

    def packing(self, shape: Shape) -> Packing:
        count = 1 if shape.bits <= WHOLE_BITS else -(-shape.bits // DIGIT_BITS)
        longest = shape.inner << (shape.bits if count == 1 else DIGIT_BITS) - 1
        slots = self.key.slots(bits := 63 + longest.bit_length() + HEADROOM)
        ways = [plain := Packing(shape, count, bits, slots)]
        if shape.rows == 1:
            ways += [plain._replace(fold=slots), plain._replace(spread=slots)]
        return min(ways, key=lambda x: x.layouts[0].rows + shape.uses * x.layouts[1].rows)

    def to_bytes(self) -> bytes:
        return self.key.to_bytes()

    def traffic(self, shape: Shape) -> tuple[Traffic, Traffic]:
        encrypted, reply = (Traffic(*self.key.size(x)[:2]) for x in self.packing(shape).layouts)
        return encrypted, reply

    def load(self, data: bytes, shape: Shape) -> Any:
        return self.key.load(data, self.packing(shape).layouts[0])

    def multiply(self, encrypted: Any, multipliers: Rows, shape: Shape) -> tuple[bytes, Words]:
        if shape.bits < 64:
            check_range(multipliers, shape.bits)
        packing = self.packing(shape)
        matrix, (rows, columns, bits) = packing.multipliers(multipliers), packing.layouts[1]
        if len(matrix) <= max(rows, columns):
            longest = shape.bits if packing.digits == 1 else DIGIT_BITS + 1
            product = self.key.wide_tdot(matrix, encrypted, longest)
        else:
            product = self.key.tdot(matrix, encrypted)
        # A mask of only 64 bits would show the multipliers.
        masks = fresh_integers(bits - 2, rows, columns)
        return self.key.conceal(product, masks, bits), -packing.share(masks)


class AdaptedSecret(ProductSecret):
    public: AdaptedKey

    def __init__(self, secret: SecretKey[Any]) -> None:
        self._secret, self.public = secret, AdaptedKey(cast(LinearKey[Any], secret.public))

    def encrypt(self, words: Words, shape: Shape) -> bytes:
        packing = self.public.packing(shape)
        encrypted = self._secret.encrypt(packing.plaintexts(words), packing.slot_bits)
        return self.public.key.export(encrypted)

    def readable(self, reply: bytes, shape: Shape) -> Integers:
        layout = self.public.packing(shape).layouts[1]
        return self._secret.decrypt(self.public.key.load(reply, layout))

    def decrypt(self, reply: bytes, shape: Shape) -> Words:
        return self.public.packing(shape).share(self.readable(reply, shape))


class Adapted(ProductScheme):
    def __init__(self, linear: BaseScheme) -> None:
        super().__init__(linear.key_bits)
        self._linear = linear

    def generate(self) -> AdaptedSecret:
        return AdaptedSecret(self._linear.generate())

    def load_public(self, data: bytes) -> AdaptedKey:
        return AdaptedKey(self._linear.load_public(data))
