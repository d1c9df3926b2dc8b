"""Histograms of secret places, and the quotients and extremes that are worked out from them."""

import numpy as np
import pytest
from pairs import looks_random, on_shares

from secure_vfl import ProtocolError, mpc


def tallied(places, size, values, groups, **options):
    def program(session, places, values):
        return session.tally(places, size, values, groups, 3)

    return on_shares(program, places, values, **options)


@pytest.mark.parametrize("scheme", ["insecure-plain", "lattice"])
@pytest.mark.parametrize(("size", "rows", "width"), [(2, 40, 1), (16, 1, 3), (512, 700, 2)])
def test_each_row_adds_its_values_to_its_bin_and_its_group(rng, scheme, size, rows, width):
    places, groups = rng.integers(size, size=rows), rng.integers(3, size=rows)
    values, expected = rng.integers(-(2**40), 2**40, (rows, width)), np.zeros((3, size, width), int)
    np.add.at(expected, (groups, places), values)
    found = tallied(places, size, values, groups, scheme=scheme, parties="abc")
    assert np.array_equal(found, expected)


def test_what_the_holders_swap_looks_random_though_all_rows_are_alike():
    async def program(session, _):
        alike = await session.input(mpc.Input("a", (600, 2), 1), np.ones((600, 2)))
        await session.tally(alike[:, 0], 4, alike, np.zeros(600, int), 1)

    outcome = mpc.run(program, dict.fromkeys("ab"), watched=True)
    for name, other in ("ab", "ba"):
        held = outcome.held[name]
        assert len(held[f"Shares from {other}"]) == 3
        assert all(map(looks_random, held[f"Shares from {other}"]))
        assert all(looks_random(words.tobytes()) for words in held["corrections"])


@pytest.mark.parametrize(("size", "groups"), [(6, 4), (1, 4), (4, 3)])
def test_a_tally_of_the_wrong_shape_is_refused(size, groups):
    with pytest.raises(ProtocolError, match="a tally needs"):
        tallied(np.zeros(4, int), size, np.ones((4, 1), int), np.zeros(groups, int))


@pytest.mark.parametrize(("bits", "most"), [(30, 1), (32, 2**28), (0, 3), (52, 100)])
def test_quotients_and_logarithms_are_close_at_every_scale(rng, bits, most):
    by = np.ldexp(np.rint(np.geomspace(1, np.ldexp(most, bits), 400)), -bits)
    values = np.ldexp(np.rint(np.ldexp(by[:, None] * rng.random((400, 2)), bits)), -bits)

    async def program(session, values, by):
        return [*await session.divide(values, by), await session.logarithm(by * 0)]

    ratios, log, least = on_shares(
        program, *(x if bits else x.astype(int) for x in (values, by)), bits=bits
    )
    raised = by + 2.0**-bits
    assert ratios == pytest.approx(values / raised[:, None], rel=1e-4, abs=3e-7)
    assert log == pytest.approx(np.log(raised), abs=1e-4)
    assert least == pytest.approx(-bits * np.log(2), abs=1e-4)


@pytest.mark.parametrize("count", [1, 2, 7, 16])
def test_extremes_are_exact(rng, count):
    x = rng.integers(-1000, 1000, (50, count))

    async def program(session, x):
        smaller = await session.minimum(x, x[::-1])
        return [await session.largest(x), smaller, *await session.clip(x, -30, 500)]

    top, smaller, within, beyond = on_shares(program, x)
    assert np.array_equal(top, x.max(1)) and np.array_equal(smaller, np.minimum(x, x[::-1]))
    assert np.array_equal(within, x.clip(-30, 500))
    assert np.array_equal(beyond, np.stack([-30 - x, x - 500], -1).clip(0))


def test_sums_and_public_factors_need_no_message(rng):
    x, groups = rng.integers(-99, 99, (30, 2)), rng.integers(4, size=30)

    async def program(session, x):
        return [x.cumsum(), x.sums_by(groups, 5), x.times(np.array([0.25, -1.5]), 2)]

    running, by_group, scaled = on_shares(program, x)
    assert np.array_equal(running, x.cumsum(0)) and np.array_equal(scaled, x * [0.25, -1.5])
    assert np.array_equal(by_group, [x[groups == k].sum(0) for k in range(5)])
