"""What the conformance kit's checks are made of."""

import contextlib
import copy
import pickle
import re
from collections.abc import Iterator, Sequence

import numpy as np

from secure_vfl.crypto.scheme import Integers

DRAWS = 24  # A hidden bit looks fixed in two sets of this many draws once in 2^47 times.


class NonconformanceError(AssertionError):
    """So that pytest shows it as a failed check."""


def expect(holds: object, otherwise: str) -> None:
    if not holds:
        raise NonconformanceError(otherwise)


@contextlib.contextmanager
def refusal(error: type[Exception], what: str) -> Iterator[None]:
    with contextlib.suppress(error):
        yield
        raise NonconformanceError(f"{what} did not raise {error.__name__}")


def differ(first: bytes, second: bytes) -> bool:
    """Nearly everywhere, so that a fresh header on the same body does not pass."""
    a, b = (np.frombuffer(data, np.uint8) for data in (first, second))
    return len(a) == len(b) and bool((a != b).mean() > 0.75)


def tell_apart(first: Sequence[Integers], second: Sequence[Integers]) -> bool:
    """Whether some bit is one way in all the first arrays of bytes, and the other in the second."""
    length = min(map(len, [*first, *second]))
    alike = [data[:length] for data in first] + [~data[:length] for data in second]
    return bool((np.bitwise_and.reduce(alike) | ~np.bitwise_or.reduce(alike)).any())


def stays_put(secret: object) -> None:
    shown = f"{secret!r} {secret!s}"
    expect(not re.search(r"[0-9a-fA-F]{20}|\\x", shown), "the secret key prints its numbers")
    expect(not hasattr(secret, "to_bytes"), "the secret key has a wire format")
    for serialise in (pickle.dumps, copy.copy, copy.deepcopy):
        with refusal(TypeError, f"{serialise.__name__} of the secret key"):
            serialise(secret)
