"""Private set intersection: the result, and what each party is sent."""

import numpy as np
import pytest
from pairs import looks_random

from secure_vfl import DataError, ProtocolError, mpc
from secure_vfl.crypto import digests, key_value
from secure_vfl.crypto.fields import from_bytes
from secure_vfl.mpc import batched_prf, intersection


def intersected(*lists):
    ids = {name: [f"id-{k}" for k in some] for name, some in zip("abcdefghij", lists, strict=False)}
    counts = {name: len(some) for name, some in ids.items()}

    def program(session, mine):
        told = {
            x: counts[x] for x in counts if session.name in ("", "a") or x in ("a", session.name)
        }
        return session.intersect(mine or [], told, "the common IDs")

    outcome = mpc.run(program, ids, "insecure-plain", watched=True)
    assert outcome.bytes == mpc.count(program, [*ids], "insecure-plain").bytes
    return outcome


@pytest.mark.parametrize(
    "sizes",
    [(1, 1), (0, 5), (5, 0), (3000, 40), (40, 3000), (900, 800, 700), (60,) * 10, (9, 9, 0)],
    ids=str,
)
def test_each_party_learns_which_of_its_ids_everyone_has(rng, monkeypatch, sizes):
    monkeypatch.setattr(batched_prf, "BLOCK_BINS", 1024)
    lists = [rng.permutation(max(sizes) + max(sizes) // 10)[:size] for size in sizes]
    common, outcome = [*set.intersection(*map(set, lists))], intersected(*lists)
    for ids, flags in zip(lists, outcome.results.values(), strict=True):
        assert np.array_equal(flags, np.isin(ids, common))
    assert all(leaks == ["the common IDs"] for leaks in outcome.ledger.values())


def test_many_ids_are_hashed_in_other_processes(monkeypatch):
    monkeypatch.setattr(digests, "AT_ONCE", 100)
    monkeypatch.setattr(intersection, "MANY", 200)
    monkeypatch.setattr(batched_prf, "MANY", 200)
    assert intersected(range(300), range(100, 400)).results["b"].sum() == 200


def test_tags_are_long_enough_and_two_that_begin_alike_are_told_apart():
    assert intersection._tag_widths(10**6, 3 * 10**6) == [64, 18]
    theirs = np.array([[5, 1], [5, 2], [9, 3]], np.uint64)
    ours = np.array([[5, 2], [5, 1], [5, 3], [9, 3 + 2**18], [10, 3]], np.uint64)
    data = intersection._listed(theirs, [64, 18])
    assert intersection._among(ours, data, [64, 18], 3).tolist() == [True, True, False, True, False]


def test_what_is_sent_is_fresh_and_shows_neither_ids_nor_their_order():
    first, second = (intersected(range(500), range(200, 700), range(100, 600)) for _ in "12")
    for name, what in [("b", "Codes from a"), ("a", "Store from c"), ("b", "Shares from a")]:
        (one,), (other,) = (outcome.held[name][what] for outcome in (first, second))
        assert one != other and (len(one) == 32 or looks_random(one))
    for name, sender, count in [("a", "b", 1500), ("b", "a", 500), ("c", "a", 500)]:
        ours, others = (
            from_bytes(x.held[name][f"Tags from {sender}"][0], [64], count)[0]
            for x in (first, second)
        )
        assert (ours[1:] > ours[:-1]).all() and not {*ours} & {*others}


def test_the_hub_can_match_only_the_tags_of_ids_that_everyone_has(monkeypatch):
    tried, of_rows = [], batched_prf.of_rows
    monkeypatch.setattr(batched_prf, "of_rows", lambda *x: tried.append(x[0]) or of_rows(*x))
    outcome = intersected(range(100), range(50, 150), range(75, 200))
    ours, theirs = sorted(tried, key=len)
    assert len({*map(bytes, ours)} & {*map(bytes, theirs)}) == 25 == outcome.results["a"].sum()
    # In a bin where the two have different IDs, the keys differ in about a quarter of their bits.
    pairs = [(x, y) for x in ours for y in theirs if x[0] == y[0] and (x != y).any()]
    assert len(pairs) > 20 and min(np.bitwise_count(x ^ y).sum() for x, y in pairs) > 80


def test_a_store_is_under_a_key_that_the_hub_lacks(monkeypatch):
    keys, permuted = [], intersection.permuted
    monkeypatch.setattr(
        intersection, "permuted", lambda key, x: keys.append(key) or permuted(key, x)
    )
    for _ in "12":
        intersected(*[range(5)] * 4)
    assert len(keys) == 8 and len(set(keys)) == 4 and {*map(len, keys)} == {32}


def test_an_id_with_no_bin_stops_the_run(monkeypatch):
    monkeypatch.setattr(batched_prf, "BINS_AN_ID", 0.5)
    with pytest.raises(ProtocolError, match="found no bin"):
        intersected(range(2000), range(5))


def test_a_list_must_have_its_declared_length_and_no_id_twice():
    with pytest.raises(DataError, match="b lists an ID twice"):
        intersected([1, 2], [1, 9, 9])
    with pytest.raises(DataError, match="a has another number of IDs"):
        mpc.run(lambda s, _: s.intersect(["x"], {"a": 2, "b": 1}, ""), dict.fromkeys("ab"))


def test_the_secret_and_the_free_cells_are_fresh_and_only_common_ids_are_told(monkeypatch):
    secrets, stores, streams, encoded = (
        [],
        [],
        batched_prf.BatchedPrf._streams,
        key_value.encoded,
    )

    async def spy(run):
        found = await streams(run)
        if run.session.name == "b":
            secrets.append(found[1].tobytes())
        return found

    monkeypatch.setattr(batched_prf.BatchedPrf, "_streams", spy)
    monkeypatch.setattr(key_value, "encoded", lambda *x: stores.append(encoded(*x)) or stores[-1])
    for _ in "12":
        outcome = intersected(range(3), range(2, 5), range(1, 3))
    assert secrets[0] != secrets[1] and (stores[0] != stores[1]).all()
    assert [flags.sum() for flags in outcome.results.values()] == [1, 1, 1]
