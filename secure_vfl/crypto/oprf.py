"""RFC 9497's verifiable oblivious PRF on ristretto255, for many digests at once.

Whoever has the key works out any value. Another gets one only by asking, and the key's owner then
sees a random point. A proof ties each answer to one key.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import numpy as np
from voprf import ristretto

from secure_vfl.arrays import Words, blocks
from secure_vfl.crypto.blinding import points_of
from secure_vfl.crypto.randomness import fresh_key
from secure_vfl.errors import ProtocolError
from secure_vfl.workers import each

AT_ONCE = 1 << 14  # Under a second's work.


def _cut(outputs: Iterable[bytes]) -> Words:
    """To 128 bits each."""
    return np.frombuffer(b"".join(outputs), np.uint64).reshape(-1, 8)[:, :2].copy()


def _values(seed: bytes, digests: Words) -> Words:
    return _cut(map(ristretto.Evaluator(seed).evaluate_known_input, map(bytes, digests)))


@contextmanager
def _refusing(what: str) -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        # The library panics at a batch's wrong proof, and that exception cannot be imported.
        if not (isinstance(error, ValueError) or type(error).__name__ == "PanicException"):
            raise
        cause, remedy = f"{what} is not valid", "check that every party runs the same release"
        raise ProtocolError(cause, remedy) from None


class Key:
    def __init__(self) -> None:
        self._seed = fresh_key()
        self._evaluator = ristretto.Evaluator(self._seed)
        self.public = self._evaluator.public_key.serialize()

    def values(self, digests: Words) -> Words:
        tasks = [(self._seed, digests[run]) for run in blocks(len(digests), AT_ONCE)]
        return np.concatenate([*each(_values, tasks, holds_gil=True)])

    def answer(self, points: bytes) -> bytes:
        with _refusing("a blinded ID"):
            blinded = [*map(ristretto.BlindedInput.deserialize, points_of(points))]
            return self._evaluator.evaluate_batch(blinded).serialize()


class Question:
    """Its `points` are fresh, even for a digest that was asked about before."""

    def __init__(self, digests: Words) -> None:
        self._clients, blinded = zip(*map(ristretto.Client.blind, map(bytes, digests)), strict=True)
        self.points = b"".join(point.serialize() for point in blinded)

    def values(self, answer: bytes, public: bytes) -> Words:
        with _refusing("an answer or its proof"):
            outputs = ristretto.VerifiableBatchOutput.deserialize(answer)
            key = ristretto.PublicKey.deserialize(public)
            return _cut(ristretto.Client.finalize_batch(self._clients, outputs, key))
