"""The scheme interface: a few operations on whole integer matrices, in two tiers.

`PublicKey` is enough for secure sums. Training needs a `LinearKey`. How values are packed
is the scheme's own business.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Generic, Literal, NamedTuple, NoReturn, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from secure_vfl.errors import CapacityError, ProtocolError

Integers: TypeAlias = NDArray[Any]
"""Signed integers: dtype int64, or dtype object holding Python integers of any size."""

REFUSALS = ProtocolError, ArithmeticError, ValueError
"""How a scheme may fail on a matrix that it was not meant to read."""

STATISTICAL_BITS = 64
"""A random integer hides another if it is this much longer."""
GROWTH_BITS = 96
"""In all that is given to `conceal`, a value's multipliers sum to less than 2 to this power."""

SECURITY = {2048: 112, 3072: 128, 4096: 152}
"""The bits of security of an RSA modulus, by its length, after NIST SP 800-56B."""

C = TypeVar("C")
"""A scheme's own type for an encrypted matrix."""


class Layout(NamedTuple):
    """The public shape of an encrypted matrix.

    Every value in it, and in all that is computed from it, has a magnitude below 2^(bits - 1).
    """

    rows: int
    columns: int
    bits: int


class Size(NamedTuple):
    """What a matrix of some layout costs to send."""

    ciphertexts: int
    exported_bytes: int
    opened_bytes: int


def check_range(values: Integers, bits: int) -> None:
    if values.size and max(-int(values.min()), int(values.max())).bit_length() >= bits:
        raise CapacityError(
            f"a value does not fit the {bits} bits reserved for it",
            "look for an extreme value in the data, or raise ⟨lambda⟩",
        )


class PublicKey(ABC, Generic[C]):
    """The `sums` tier. In each sum, every party encrypts once and all the parts are added."""

    capacity_bits: int
    """The largest `bits` that a layout may have."""

    def check_capacity(self, bits: int) -> None:
        if bits > self.capacity_bits:
            raise CapacityError(
                f"the job needs values of {bits} bits, but this key holds {self.capacity_bits}",
                "use a longer key or another scheme",
            )

    def introduce(self) -> bytes:
        """What a party tells the others before its first sum. Most schemes need nothing."""
        return b""

    def meet(self, introductions: Sequence[bytes]) -> None:
        """Every role gets the parties' introductions, in one order."""

    @abstractmethod
    def to_bytes(self) -> bytes: ...

    @abstractmethod
    def size(self, layout: Layout) -> Size: ...

    @abstractmethod
    def encrypt(self, values: Integers, bits: int) -> C:
        """Encrypts a matrix with fresh randomness. Raises `CapacityError` rather than wrap."""

    @abstractmethod
    def add(self, left: C, right: C) -> C: ...

    @abstractmethod
    def mask(self, encrypted: C) -> tuple[C, Callable[[bytes], Integers]]:
        """Hides the values from the key's owner too. The function undoes that after `open`.

        Other matrices may be added to the masked one before it is opened.
        """

    @abstractmethod
    def export(self, encrypted: C) -> bytes:
        """The only way from ciphertexts to bytes. It hides how they were computed."""

    @abstractmethod
    def load(self, data: bytes, layout: Layout) -> C:
        """Raises `ProtocolError` unless the bytes are ciphertexts of this layout."""


class LinearKey(PublicKey[C]):
    """The `linear` tier. Multipliers are int64, below 2^61 in magnitude."""

    def slots(self, bits: int) -> int:
        """How many columns cost no more than one. Protocols cut wide matrices by this."""
        self.check_capacity(bits)
        return self.capacity_bits // bits

    @abstractmethod
    def scale_rows(self, weights: Integers, encrypted: C) -> C:
        """diag(weights) · C."""

    @abstractmethod
    def tdot(self, matrix: Integers, encrypted: C) -> C:
        """matrixᵀ · C."""

    # `sealed` needs the rest. They follow from the above, and a scheme may know quicker ways.

    def wide_tdot(self, matrix: Integers, encrypted: C, bits: int) -> C:
        """`tdot` for few rows and many columns, and multipliers of `bits` bits with their sign."""
        return self.tdot(matrix, encrypted)

    def conceal(self, encrypted: C, masks: Integers, bits: int) -> bytes:
        """Adds a mask to each value, and exports the sum to the key's owner.

        The matrix was multiplied from that owner's own fresh ciphertexts. Even with
        the secret key and their randomness, it must learn the sum alone.
        """
        return self.export(self.add(encrypted, self.encrypt(masks, bits)))


class Secret:
    """It has no wire format, prints nothing of itself, and cannot be pickled or copied."""

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: redacted>"

    def __reduce_ex__(self, protocol: object) -> NoReturn:
        raise TypeError("a secret key cannot be pickled or copied")


class SecretKey(Secret, ABC, Generic[C]):
    public: PublicKey[C]

    @abstractmethod
    def decrypt(self, encrypted: C) -> Integers:
        """The values of a matrix that is not masked."""

    @abstractmethod
    def open(self, masked: C) -> bytes:
        """Decrypts a masked matrix into bytes that only the mask's maker can read."""

    def encrypt(self, values: Integers, bits: int) -> C:
        """As `PublicKey.encrypt`. A scheme may use the secret to be quicker."""
        return self.public.encrypt(values, bits)

    def every_slot(self, encrypted: C) -> Integers:
        """All the values that the ciphertexts hold, in one row, read as if none were masked.

        Only the conformance kit and the audit call it. Override it if a ciphertext has slots
        that `decrypt` does not return, or if `decrypt` refuses values that are out of range.
        """
        try:
            return self.decrypt(encrypted).ravel()
        except REFUSALS:
            return np.empty(0, object)


class BaseScheme(ABC):
    """Makes and reads keys of one size."""

    tier: ClassVar[Literal["sums", "linear", "products"]]
    """Whether its public keys are `PublicKey`s, `LinearKey`s or `ProductKey`s."""
    assumption: ClassVar[str | None]
    """The problem that must be hard, or None if the scheme protects nothing."""
    caveat: ClassVar[str] = ""
    """A sentence that every ledger should add."""

    def __init__(self, key_bits: int) -> None:
        """`key_bits` asks for the security of an RSA modulus of that length."""
        self.key_bits = key_bits

    @property
    def security_bits(self) -> int:
        """By default that of such a modulus. Zero if it is breakable."""
        return SECURITY.get(self.key_bits, 0) if self.assumption else 0

    @abstractmethod
    def generate(self) -> Any: ...

    @abstractmethod
    def load_public(self, data: bytes) -> Any:
        """Raises `ProtocolError` unless the bytes are a public key of the agreed size."""


class Scheme(BaseScheme):
    """One of the `sums` or the `linear` tier."""

    @abstractmethod
    def generate(self) -> SecretKey[Any]: ...

    @abstractmethod
    def load_public(self, data: bytes) -> PublicKey[Any]: ...
