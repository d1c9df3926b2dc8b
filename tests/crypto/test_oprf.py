"""The oblivious PRF of a service."""

import numpy as np
import pytest
from voprf import ristretto

from secure_vfl import ProtocolError
from secure_vfl.crypto import oprf
from secure_vfl.crypto.blinding import points_of

DIGESTS = np.arange(10, dtype=np.uint64).reshape(5, 2)


def test_the_library_gives_the_value_of_rfc_9497():
    evaluator = ristretto.Evaluator.from_seed(b"\xa3" * 32, b"test key")
    assert (
        evaluator.evaluate_known_input(b"\0").hex().startswith("b58cfbe118e0cb94d79b5fd6a6dafb98")
    )


def test_asking_gives_the_keys_own_values_and_never_looks_the_same(monkeypatch):
    monkeypatch.setattr(oprf, "AT_ONCE", 2)
    key, asked = oprf.Key(), [oprf.Question(DIGESTS) for _ in range(2)]
    for question in asked:
        assert (
            question.values(key.answer(question.points), key.public) == key.values(DIGESTS)
        ).all()
    assert len({point for question in asked for point in points_of(question.points)}) == 10
    assert not np.isin(oprf.Key().values(DIGESTS), key.values(DIGESTS)).any()


@pytest.mark.parametrize("points", [b"\xff" * 32, bytes(32), bytes(33)])
def test_a_bad_point_is_refused(points):
    with pytest.raises(ProtocolError, match="a blinded ID is not valid"):
        oprf.Key().answer(points)


@pytest.mark.parametrize(
    "change",
    [lambda x: x[:-32], lambda x: b"", lambda x: x[::-1], lambda x: x + x[-32:], lambda x: x[:-1]],
)
def test_a_bad_answer_is_refused(change):
    key, question = oprf.Key(), oprf.Question(DIGESTS)
    with pytest.raises(ProtocolError, match="its proof is not valid"):
        question.values(change(key.answer(question.points)), key.public)
