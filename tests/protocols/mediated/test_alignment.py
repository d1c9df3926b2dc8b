import hashlib

import gmpy2
import numpy as np
import pytest
from federations import align

from secure_vfl.crypto.blinding import blind, blind_again, hash_to_curve, points_of
from secure_vfl.errors import DataError, ProtocolError
from secure_vfl.lab.planning.forecast import no_costs
from secure_vfl.protocols import intersection
from secure_vfl.protocols.mediated import alignment, blinded_lists
from secure_vfl.tables.matching import join


@pytest.mark.parametrize("parties", [2, 3, 10])
def test_it_finds_the_rows_that_a_local_join_does(parties, rng, monkeypatch):
    for module in (alignment, blinded_lists, intersection):
        monkeypatch.setattr(module, "BLOCK_IDS", 16)
    ids, run = align(*([f"p{k}" for k in rng.permutation(70)[: 66 - j]] for j in range(parties)))
    for name, rows in join(ids).rows.items():
        assert 0 < len(rows) < 66
        assert np.array_equal(run.parties[name].rows, rows)
    alignment.cost(costs := no_costs(run.job), run.result)
    assert costs.bytes == pytest.approx(run.meter.cost()["bytes"]["by_phase"]["align"], rel=0.01)


@pytest.mark.parametrize(
    ("lists", "common"),
    [((["007", "8", "9"], ["8.0", "7", "10"]), 2), ((["07", "7", "8"], ["007", "7", "8"]), 2)],
)
def test_leading_zeros_count_only_where_they_tell_people_apart(lists, common):
    ids, run = align(*lists)
    for name, rows in join(ids).rows.items():
        assert len(rows) == common
        assert np.array_equal(run.parties[name].rows, rows)


def test_equal_sets_skip_the_work_for_each_id():
    people = [f"p{k}" for k in range(500)]
    _, run = align(people, people[::-1], people)
    assert run.meter.cost()["bytes"]["by_phase"]["align"] < 1000
    assert np.array_equal(run.parties["party1"].rows, 499 - run.parties["party2"].rows)


def test_no_id_and_no_plain_hash_leaves_its_owner():
    people, log = [f"person-{k:04}" for k in range(40)], []
    for _ in range(2):
        align(people[:30], people[10:], record=log.append)
    sent = [d.message.points for d in log if isinstance(d.message, alignment.BlindedIds)]
    first, second = (set(points_of(b"".join(half))) for half in np.split(np.array(sent, object), 2))
    plain = {hashlib.sha256(x.encode()).digest() for x in people} | {*map(hash_to_curve, people)}
    assert not (first & second or first & plain)
    assert b"person" not in b"".join(sent)


def test_blinding_commutes_on_the_curve_and_never_the_twist(rng):
    people, a, b, p = [*map(str, range(60))], rng.bytes(32), rng.bytes(32), 2**255 - 19
    assert blind_again(b, blind(a, people)) == blind_again(a, blind(b, people))
    us = [int.from_bytes(point, "little") for point in points_of(blind(a, people))]
    assert {gmpy2.jacobi(u**3 + 486662 * u**2 + u, p) for u in us} == {1}
    with pytest.raises(ProtocolError, match="no point"):
        blind_again(a, bytes(32))


def test_no_common_id_is_an_error():
    with pytest.raises(DataError, match="no ID is in every file"):
        align(["a", "b"], ["c"])
