"""Each operation on shares against plain numbers. `on_shares` also holds each count to its run."""

import numpy as np
import pytest
from pairs import extremes, on_shares

from secure_vfl import CapacityError, ProtocolError
from secure_vfl.mpc import Input, Shared
from secure_vfl.mpc.arithmetic import widened


def at_once(function):
    async def program(session, *values):
        return function(session, *values)

    return program


def test_sums_align_their_scales_and_add_their_bounds(rng):
    x, y = rng.integers(-99, 99, (2, 5, 3))

    def function(session, u, v):
        total = 3 * u - v.doubled(-2) + 0.25 - np.ones(3)
        assert (total.bits, total.bound) == (2, 3 * 99 + 99 / 4 + 1.25)
        return [total, (1 - u).T.sum(1), session.concatenate([u[0], v.doubled(-1)[1:, 2]])]

    total, sums, joined = on_shares(at_once(function), x, y, bound=99)
    assert np.array_equal(total, 3 * x - y / 4 - 0.75) and np.array_equal(sums, (1 - x).sum(0))
    assert np.array_equal(joined, [*x[0], *y[1:, 2] / 2])


@pytest.mark.parametrize("shift", [1, 9, 40])
def test_a_truncation_is_within_one_and_unbiased(rng, shift):
    values = extremes(rng, 61, 4000)

    async def program(session, x):
        return (await session.truncate(x.doubled(-shift), 0)).doubled(0)

    errors = on_shares(program, values) - (values >> shift) - (values & (1 << shift) - 1) / 2**shift
    assert np.abs(errors).max() < 1 and abs(errors.mean()) < 0.03


def test_blurring_keeps_the_scale_and_is_unbiased(rng):
    values = rng.integers(-999, 999, 4000)
    found = on_shares(at_once(lambda session, x: session.blur(x, -2)), values)
    assert not (found % 4).any() and np.abs(found - values).max() < 4
    assert abs((found - values).mean()) < 0.1


def test_widening_is_exact_and_ignores_bits_past_the_ring(rng):
    rings = [4, 23, 42, 64]
    values = np.stack([extremes(rng, ring - 2) for ring in rings])
    above = np.array([[(12345 << ring) % 2**62] for ring in rings])

    async def program(session, x):
        return Shared(await widened(x.pair, x.words, rings, [0] * 4), 0, 2.0**62, x.pair)

    assert np.array_equal(on_shares(program, values + above), values)


@pytest.mark.parametrize("scheme", ["insecure-plain", "lattice"])
@pytest.mark.parametrize("bits", [1, 5, 6, 7, 25, 60, 62])
def test_comparison_is_exact(rng, bits, scheme):
    values = extremes(rng, bits).reshape(-1, 2)
    assert np.array_equal(
        on_shares(lambda s, x: s.is_negative(x), values, scheme=scheme), values < 0
    )


@pytest.mark.parametrize("shift", [1, 6, 13, 59])
def test_rounding_is_exact_and_takes_a_half_upwards(rng, shift):
    values = np.append(extremes(rng, 60), np.arange(-3, 3) * (1 << shift - 1))
    found = on_shares(lambda session, x: session.round(x.doubled(-shift)), values)
    assert np.array_equal(found, values + (1 << shift - 1) >> shift)


def test_a_flag_selects_whole_rows(rng):
    values, signs = extremes(rng, 25).reshape(-1, 4), rng.integers(-5, 5, 150)

    async def program(session, x, sign):
        flags = await session.is_negative(sign)
        return [await session.select(flags, v) for v in (x, session.constant(np.ones(150)))]

    rows, numbers = on_shares(program, values, signs)
    assert np.array_equal(rows, values * (signs < 0)[:, None]) and np.array_equal(
        numbers, signs < 0
    )


@pytest.mark.parametrize("left", ["", "a", "b"])
@pytest.mark.parametrize("right", ["", "a", "b"])
def test_products_are_exact_whoever_knows_the_factors(rng, left, right):
    x, y, z = rng.integers(-(2**20), 2**20, (3, 6, 6))

    async def program(session, *shared):
        u, v, w = [
            await session.input(Input(owner, (6, 6), 2**20), values) if owner else given
            for owner, values, given in zip((left, right, right), (x, y, z), shared, strict=True)
        ]
        held = await session.hold(u, Input(right, (6,), 2**20) if right else (6,), uses=2)
        cells = [session.multiply(u, v), session.multiply(u, v[:, 0]), session.multiply(u, u)]
        factors = (u, v), (u[0], v), (u[:2], w[0]), (u[0], v[1]), (held, v[0]), (held, w[0])
        return await session.together(*cells, *(session.product(*pair) for pair in factors))

    wanted = (
        x * y,
        x * y[:, :1],
        x * x,
        x @ y,
        x[0] @ y,
        x[:2] @ z[0],
        x[0] @ y[1],
        x @ y[0],
        x @ z[0],
    )
    assert all(map(np.array_equal, on_shares(program, x, y, z), wanted))


def test_a_table_is_read_at_a_shared_place(rng):
    table, places, dithers = rng.normal(0, 9, 21), rng.integers(-5, 16, 3000), rng.random(3000)

    def program(session, x):
        return session.together(
            session.lookup(x, table, -5, 6),
            session.lookup(x, table, -5, dithers=dithers),
            session.lookup_bits(x, np.abs(table), -5, 3),
        )

    nearest, dithered, in_bits = on_shares(program, places)
    assert np.abs(nearest - table[places + 5]).max() <= 2**-7
    assert np.array_equal(dithered, np.floor(table[places + 5] + dithers))
    assert np.array_equal(in_bits, np.rint(8 * np.abs(table[places + 5])) / 8)
    with pytest.raises(CapacityError, match="an index lies within its table"):
        on_shares(program, places + 1)


def test_scaling_by_shared_bits_needs_only_the_products_bound(rng):
    weights, places = np.exp2(np.arange(16) - 2.0), rng.integers(16, size=400)
    rows = rng.uniform(-1000, 1000, (400, 3)) / weights[places, None]

    async def program(session, x, place):
        w = await session.lookup_bits(await session.round(place), weights, bits=2)
        return await session.scale(w, x, 10, 1010, "they were made so")

    errors = on_shares(program, rows, 1.0 * places, bits=18) - rows * weights[places, None]
    assert (np.abs(errors) * 2**10 <= 1.01 * weights[places, None] + 1).all()


async def scaled(session, x):
    return await session.scale(
        await session.is_negative(x.doubled(0)), x, 0, 2.0**62, "it is not so"
    )


WRAPS = "could wrap"
REFUSED = [
    (lambda s, x: s.truncate((x * 2**59).doubled(-1), 0), CapacityError, WRAPS),
    (lambda s, x: s.round((x * 2**59).doubled(-1)), CapacityError, WRAPS),
    (lambda s, x: s.is_negative(x * 2**60), CapacityError, WRAPS),
    (lambda s, x: s.open(x * 2**60, "a", ""), CapacityError, WRAPS),
    (lambda s, x: s.open_sum(Input("", (), 2**62), 0, ""), CapacityError, WRAPS),
    (lambda s, x: s.lookup(x, np.full(20, 2.0**62)), CapacityError, WRAPS),
    (lambda s, x: s.input(Input("a", (), 2**63), 0), CapacityError, WRAPS),
    (lambda s, x: s.gather([Input("a", (9, 1), 2**62)], None, {"b": 1}, [0]), CapacityError, WRAPS),
    (scaled, CapacityError, WRAPS),
    (
        lambda s, x: s.input(Input("b", (2,), 1), [1, np.nan]),
        CapacityError,
        "b is beyond its public",
    ),
    (lambda s, x: s.input(Input("b", (2,), 1), [1, -1.5]), CapacityError, "b is beyond its public"),
    (lambda s, x: s.input(Input("b", (2,), 1), [1]), ProtocolError, "lacks its public shape"),
    (lambda s, x: s.input(Input("b", (), 1), None), ProtocolError, "lacks its public shape"),
    (lambda s, x: s.lookup(x.doubled(-1), np.ones(20)), ProtocolError, "`round` it first"),
    (lambda s, x: s.multiply(x, x[:2]), ProtocolError, "cannot be multiplied"),
    (lambda s, x: s.product(x, x[:2]), ProtocolError, "have no product"),
    (at_once(lambda s, x: s.within(x, 7, "a wish")), CapacityError, "does not hold: a wish"),
    (at_once(lambda s, x: x or x), TypeError, "nothing can branch"),
    (at_once(lambda s, x: x * 0.5), TypeError, "unsupported"),
]


@pytest.mark.parametrize(("program", "error", "complaint"), REFUSED)
def test_what_could_go_wrong_unseen_is_refused(program, error, complaint):
    with pytest.raises(error, match=complaint):
        on_shares(program, np.array([8, 0, 1]), parties="abc")


def test_shares_go_together_only_if_they_were_made_for_each_other():
    async def other_pair(session, x):
        return x + await session.move(x, "c")

    async def other_shape(session, x):
        return await session.product(await session.hold(x, (3, 2)), x)

    async def other_owner(session, x):
        return await session.product(await session.hold(x, Input("a", (3,), 9)), x)

    async def longer(session, x):
        held = await session.hold(x, Input("a", (3,), 1))
        return await session.product(held, await session.input(Input("a", (3,), 9), [0, 0, 0]))

    async def branching(session, x):
        return await session.is_negative(x) or x

    complaints = "`move` them", "held for another", "held for another", "held for another", "branch"
    for program, words in zip(
        (other_pair, other_shape, other_owner, longer, branching), complaints, strict=True
    ):
        with pytest.raises((ProtocolError, TypeError), match=words):
            on_shares(program, np.array([8, 0, 1]), parties="abc")


def test_a_shared_value_prints_none_of_its_words():
    shown = []
    on_shares(at_once(lambda _, x: shown.append(repr(x)) or x), np.array([8, 0, 1]))
    assert set(shown) == {"<Shared (3,), 0 fraction bits, within 8>"}
