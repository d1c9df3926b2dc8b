"""The gmpy2 back end, which runs everywhere."""

from itertools import pairwise

import gmpy2
import numpy as np

from secure_vfl.crypto.bigint.ring import Elements, Flat, Indices, Modulus, flatten, unflatten

OBJECT_OVERHEAD = 64  # bytes around each gmpy2 integer


class GmpRing:
    """An element is one integer."""

    def __init__(self, modulus: Modulus) -> None:
        self.modulus = modulus
        self.element_bytes = modulus.width + 2 * OBJECT_OVERHEAD
        self._root, self._value = gmpy2.mpz(modulus.root), gmpy2.mpz(modulus.value)

    def _to_elements(self, numbers: list[int]) -> Elements:
        return np.fromiter(numbers, object, len(numbers))

    def _to_numbers(self, elements: Elements) -> list[int]:
        return list(elements)

    def load(self, flat: Flat) -> Elements:
        return self._to_elements([number % self._value for number in unflatten(flat)])

    def store(self, elements: Elements) -> Flat:
        return flatten(self._to_numbers(elements), self.modulus.width)

    def multiply(self, left: Elements, right: Elements) -> Elements:
        count = len(left)
        pairs = np.arange(2 * count).reshape(2, count).T.ravel()
        return self.products(np.concatenate([left, right]), pairs, np.arange(count + 1) * 2)

    def _product(self, factors: Elements) -> object:
        value, product = self._value, factors[0]
        for factor in factors[1:]:
            product = product * factor % value
        return product

    def products(self, pool: Elements, indices: Indices, offsets: Indices) -> Elements:
        one, factors = self._to_elements([gmpy2.mpz(1)])[0], pool[indices].tolist()
        runs = pairwise(offsets.tolist())
        results = (self._product(factors[at:end]) if at < end else one for at, end in runs)
        return np.fromiter(results, object, len(offsets) - 1)

    def power(self, bases: Elements, exponents: Flat) -> Elements:
        each = unflatten(exponents) * (len(bases) if len(exponents) == 1 else 1)
        pairs = zip(self._to_numbers(bases), each, strict=True)
        return self._to_elements([gmpy2.powmod(base, e, self._value) for base, e in pairs])


class GmpSquareRing(GmpRing):
    """Modulo N², an element is two digits (high, low) in base N.

    The product of the high digits vanishes, and two short divisions replace a long one.
    """

    def _to_elements(self, numbers: list[int]) -> Elements:
        return np.fromiter((divmod(x, self._root) for x in numbers), object, len(numbers))

    def _to_numbers(self, elements: Elements) -> list[int]:
        return [high * self._root + low for high, low in elements]

    def _product(self, factors: Elements) -> object:
        root, (high, low) = self._root, factors[0]
        for other_high, other_low in factors[1:]:
            cross = high * other_low + low * other_high
            carry, low = divmod(low * other_low, root)
            high = (cross + carry) % root
        return high, low
