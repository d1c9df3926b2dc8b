"""Shares of picked rows, among two parties or more."""

from math import comb

import numpy as np
import pytest

from secure_vfl import DataError, mpc
from secure_vfl.mpc import Input, gather


def gathered(rng, rows, counts, picks, scheme="insecure-plain", owners="ab"):
    tables = {name: rng.integers(-(2**30), 2**30, (rows, 3)) / 8 for name in owners}
    tables["a"][:, 0] = np.arange(rows) + 1
    tables["b"][:2] = [[2**27], [-(2**27)]]
    inputs = [Input(name, (rows, width), 2**27, 3) for name in owners for width in (1, 0, 2)]

    async def program(session, _):
        def cells(wanted):
            return np.hsplit(tables[session.name][wanted], [1, 1])

        found = await session.gather(
            inputs, cells, counts, np.array(picks.get(session.name, []), int)
        )
        return await session.open(session.concatenate(found, 1), "a", "the rows")

    parties = sorted({*owners, *counts})
    outcome = mpc.run(program, dict.fromkeys(parties), scheme, watched=True)
    assert outcome.bytes == mpc.count(program, parties, scheme).bytes
    return outcome, np.hstack([tables[name] for name in owners])


@pytest.mark.parametrize(
    ("rows", "counts", "owners", "scheme"),
    [
        (2, {"a": 2, "b": 1}, "ab", "insecure-plain"),
        (500, {"a": 500}, "ab", "insecure-plain"),
        (5000, {"b": 9, "a": 700}, "ab", "lattice"),
        (300, {"a": 40, "b": 5, "c": 20, "d": 20}, "abc", "insecure-plain"),
        (300, {"b": 5, "c": 20}, "abc", "lattice"),
    ],
)
def test_each_pick_comes_once_and_zeros_make_up_the_count(
    rng, monkeypatch, rows, counts, owners, scheme
):
    monkeypatch.setattr(gather, "CHUNK_BYTES", 20_000)
    picks = {name: rng.permutation(rows)[: count - count % 2] for name, count in counts.items()}
    outcome, table = gathered(rng, rows, counts, picks, scheme, owners)
    parts = np.split(outcome.results["a"], np.cumsum([*counts.values()])[:-1])
    for (name, count), found in zip(counts.items(), parts, strict=True):
        wanted = np.vstack([np.zeros((count % 2, table.shape[1])), table[np.sort(picks[name])]])
        assert np.array_equal(found[np.argsort(found[:, 0])], wanted)


def test_a_pick_that_finds_no_bin_becomes_zeros(rng, monkeypatch):
    monkeypatch.setattr(gather, "public_orders", lambda rows: np.tile(np.arange(rows), (3, 1)))
    picks = np.arange(5) * gather.Bins(200, 5).per_order  # All are in the same three bins.
    found = gathered(rng, 200, {"a": 5}, {"a": picks})[0].results["a"][:, 0]
    assert (found == 0).sum() == 2 and {*found} - {0} < {*picks + 1.0}


@pytest.mark.parametrize("count", [1, 9, 100, 2000])
def test_no_pick_lacks_a_bin_in_many_draws(rng, count):
    bins, orders = gather.Bins(20_000, count), gather.public_orders(20_000)
    assert (np.sort(orders) == np.arange(20_000)).all() and (orders[0] != orders[1]).mean() > 0.99
    for picks in [np.arange(count), *(rng.permutation(20_000)[:count] for _ in range(40))]:
        assert np.array_equal(np.sort(gather.route_to(bins, orders, picks).rows), np.sort(picks))


@pytest.mark.parametrize("picks", [[1, 2, 3, 4], [7, 7], [-1], [10]])
def test_picks_are_different_rows_within_their_count(rng, picks):
    with pytest.raises(DataError, match="not up to 3 different rows of 10"):
        gathered(rng, 10, {"b": 3}, {"b": picks})


def test_small_draws_have_so_many_bins_that_four_picks_rarely_share_all_three():
    assert max(comb(k, 4) / gather.Bins(10**6, k).per_order ** 9 for k in range(300)) < 5e-9
