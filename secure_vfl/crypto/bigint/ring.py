"""What an arithmetic back end provides, and the flat buffers it reads and writes."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Protocol, TypeAlias

import numpy as np
from gmpy2 import mpz
from numpy.typing import NDArray

Flat: TypeAlias = NDArray[np.uint8]
"""Little-endian numbers of one width, a row each. This is also the wire format."""

Elements: TypeAlias = NDArray[Any]
"""Residues in a back end's own form, indexed by the first axis."""

Indices: TypeAlias = NDArray[np.int64]


def byte_length(number: int) -> int:
    return max(1, (number.bit_length() + 7) // 8)


def flatten(numbers: Iterable[int], width: int) -> Flat:
    data = b"".join([number.to_bytes(width, "little") for number in numbers])
    return np.frombuffer(data, np.uint8).reshape(-1, width)


def unflatten(flat: Flat) -> list[int]:
    """The rows as gmpy2 integers, which act like `int` but multiply faster."""
    data, width = flat.tobytes(), flat.shape[1]
    return [mpz.from_bytes(data[at : at + width], "little") for at in range(0, len(data), width)]


@dataclass(frozen=True)
class Modulus:
    """An odd `root` or its square. Knowing the root makes products modulo a square cheaper."""

    root: int = field(repr=False)  # It may be a secret prime.
    squared: bool = False

    @cached_property
    def value(self) -> int:
        return self.root**2 if self.squared else self.root

    @cached_property
    def width(self) -> int:
        return byte_length(self.value)


class Ring(Protocol):
    """The integers modulo one `Modulus`, a batch at a time."""

    modulus: Modulus
    element_bytes: int

    def load(self, flat: Flat) -> Elements:
        """Takes numbers no wider than the modulus."""

    def store(self, elements: Elements) -> Flat:
        """Gives least residues, as wide as the modulus."""

    def multiply(self, left: Elements, right: Elements) -> Elements: ...

    def products(self, pool: Elements, indices: Indices, offsets: Indices) -> Elements:
        """For each k, the product of `pool[indices[offsets[k]:offsets[k + 1]]]`."""

    def power(self, bases: Elements, exponents: Flat) -> Elements:
        """Takes one exponent for each base, or one for all."""
