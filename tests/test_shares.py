"""Sealed's arithmetic on shares against plain integers, and the bounds that keep it in range."""

from functools import partial

import numpy as np
import pytest
from federations import synthetic
from pairs import between, opened, recorded, shared
from scipy.special import expit

from secure_vfl.coresets import guided
from secure_vfl.crypto.fields import join_fields, split_fields
from secure_vfl.errors import CapacityError
from secure_vfl.protocols.sealed import curves, products, shares, sigmoid, weights
from secure_vfl.protocols.sealed.packing import Packing, field_widths
from secure_vfl.protocols.sealed.ranges import (
    MARGIN,
    MOST_ROWS,
    REACH,
    ROW,
    WEIGHT,
    Bound,
    Ranges,
    check_cells,
)
from secure_vfl.protocols.sizes import MAX_FEATURES, Sizes


def extremes(rng, bits, count=500):
    top = (1 << bits) - 1
    return np.array([top, -top, 0, 1, -1] * 20 + rng.integers(-top, top, count).tolist())


@pytest.mark.parametrize(("ring", "shift"), [(64, 20), (64, 1), (32, 9), (47, 8)])
def test_a_truncation_is_within_one_and_unbiased(rng, ring, shift):
    values = extremes(rng, ring - 2, 4000)
    a, b = shared(values)
    above = np.uint64(0 if ring == 64 else 12345 << ring)  # Bits past the ring do not count.
    found = opened(partial(shares.truncate, shift=shift, ring=ring), (a + above, b))
    errors = found - (values >> shift) - (values & (1 << shift) - 1) / 2**shift
    assert np.abs(errors).max() <= 1
    assert abs(errors.mean()) < 0.03 + 2.0**-shift


def test_products_with_limbs_join_to_the_product_with_the_word(rng):
    words = np.column_stack([extremes(rng, 63), extremes(rng, 16)]).view(np.uint64)
    words[:2, 0] = 1 << 63, 0x7FFF_8000_7FFF_8000
    limbs, values = products.limbs(words), rng.integers(1 << 64, size=(len(words), 3), dtype="u8")
    assert np.abs(limbs).max() == 1 << products.LIMB_BITS - 1
    assert np.array_equal(products.joined(limbs.view(np.uint64).T @ values), words.T @ values)


def test_halving_is_exact(rng):
    values = np.column_stack([extremes(rng, 2), extremes(rng, 21), extremes(rng, 40)])
    step = partial(shares.halve, rings=np.array([4, 23, 42], np.uint64))
    assert np.array_equal(opened(step, shared(values)), values >> 1)


def test_a_selection_and_a_sum_of_squares_are_exact(rng):
    values, flags = extremes(rng, 25).reshape(-1, 4), rng.integers(2, size=(2, 150), dtype="u8")
    own = zip(flags, shared(values), strict=True)
    found = opened(lambda pair, own: shares.select(pair, *own), own)
    assert np.array_equal(found, values * (flags[0] != flags[1])[:, None])
    assert opened(shares.sum_of_squares, shared(values[:, 0])) == (values[:, 0] ** 2).sum()


def through(curve, z, encrypted):
    def step(pair, own):
        return sigmoid.through(pair, curve, own, 20)

    return opened(step, shared(z * 2.0**MARGIN), encrypted).T / 2**20


@pytest.mark.parametrize("encrypted", [True, False])
def test_the_sigmoid_and_the_entropy_are_close_for_every_margin_in_range(rng, encrypted):
    far = np.geomspace(1, sigmoid.LARGEST - 1, 1500)
    edges = np.outer([1, 32, 1024, 32768], np.arange(-124, 125)).ravel()
    z = np.concatenate([rng.uniform(-18, 18, 3000), far, -far, edges, edges - 1e-9, edges + 0.999])
    sigma, entropy = through(curves.SIGMOID, z, encrypted)
    assert np.abs(sigma - expit(z)).max() < 1e-4
    assert np.abs(sigma - expit(z))[z < -6].max() < 5e-6  # Heavy picks lie here.
    assert np.abs(entropy - curves.entropy(z)).max() < 2e-3


@pytest.mark.parametrize("encrypted", [True, False])
def test_the_exponential_is_close_below_its_ceiling_and_level_above(rng, encrypted):
    far = np.geomspace(20, sigmoid.LARGEST - 1, 500)
    z = np.concatenate([rng.uniform(-18, curves.CEILING - 1, 3000), -far, far])
    mean, rest = through(curves.EXPONENTIAL, z, encrypted)
    capped = z.clip(max=curves.CEILING)
    assert mean == pytest.approx(np.exp(capped), rel=2e-4, abs=3e-6)
    assert (np.abs(rest - np.exp(capped) * (1 - capped)) < 2e-3 * np.exp(capped) + 3e-5).all()


@pytest.mark.parametrize("parties", [2, 3, 10])
def test_a_weight_is_one_over_the_summed_probabilities(rng, parties):
    ranges = Ranges(Sizes(100_000, 1000, (2,) * parties), True)
    tops = [ranges.top_level(place) for place in range(parties)]
    levels = np.vstack([np.zeros(parties, int), tops, rng.integers(tops, size=(1500, parties))])
    step = partial(
        weights.weights, ranges=ranges, own=None, dithers=rng.random((1502, parties - 1))
    )
    w = np.bitwise_xor(*between(lambda pair, own: step(pair, levels=own), shared(levels)))
    ratios = w / 2**WEIGHT * guided.probabilities(levels).sum(axis=1)
    assert np.abs(np.log2(ratios)).max() < 0.02 + 0.125 * (parties - 1)
    assert ratios.mean() == pytest.approx(1, abs=0.006)
    assert int(w.max()).bit_length() <= weights.weight_bits(ranges)

    cells = ranges.weighted_cell * rng.uniform(-1, 1, (1502, 2)) / np.maximum(w, 256)[:, None] * 256
    own = zip((w ^ np.uint64(77), 0 * w + 77), shared(cells * 2**ROW), strict=True)
    found = opened(lambda pair, own: weights.weighted(pair, ranges, *own), own)
    errors = found / 2**ranges.weighted_bits - cells * w[:, None] / 2**WEIGHT
    assert (np.abs(errors) * 2**ranges.weighted_bits <= 1.1 * w[:, None] / 2**WEIGHT + 1).all()


@pytest.mark.parametrize("sampled", [1000, 100_000])
def test_the_label_partys_weights_round_without_bias(rng, sampled):
    ranges, own = Ranges(Sizes(100_000, sampled, (2, 2), 8), True), [0, 1e-3, 0.3, 1, 5.5]
    found = weights.rounded(ranges, np.repeat(own, 50_000), rng.random(250_000)).reshape(5, -1)
    values = 2 ** ((found - ranges.weight_levels[0]) / 8) if ranges.drawn else found / 2**WEIGHT
    assert values.mean(axis=1) == pytest.approx(own, rel=2e-3, abs=4e-5)


def test_fields_come_apart_as_they_were_joined(rng):
    widths = [1, 63, 7, 57, 63, 2, 33]
    fields = np.column_stack([rng.integers(1 << x, size=50, dtype=np.uint64) for x in widths])
    joined, starts = join_fields(fields, widths), np.cumsum([0, *widths]).tolist()
    assert joined[0] == sum(int(x) << at for x, at in zip(fields[0], starts, strict=False))
    assert np.array_equal(split_fields(joined + (5 << starts[-1]), widths), fields)


@pytest.mark.parametrize("capacity", [130, 511, 2047])
def test_masked_rows_are_shares_of_their_fields_whatever_the_carries(rng, capacity):
    packing = Packing((20, 20, 31, 4, 10), capacity)
    values = np.column_stack([extremes(rng, width - 3, 20) for width in packing.widths])
    packed = packing.pack(values)
    masks = np.vectorize(lambda _: int.from_bytes(rng.bytes(256)), [object])(packed)
    masks[0] = (1 << capacity) - 1
    own = packing.unpack(packed + masks) - packing.biases, -packing.unpack(masks)
    step = partial(shares.halve, rings=np.array(packing.widths, np.uint64))
    assert np.array_equal(opened(step, own).reshape(-1, 5)[: len(values)], values)
    values[0, 3] = 2
    with pytest.raises(CapacityError):
        packing.pack(values)


@pytest.mark.parametrize("scores", ["even", "heavy", "ties", "zeros"])
def test_a_draw_has_its_count_and_follows_its_probabilities(rng, scores):
    scores = {
        "even": np.ones(400),
        "heavy": rng.pareto(0.7, 400),
        "ties": 1.0 + 9 * (np.arange(400) < 50),
        "zeros": np.zeros(400),
    }[scores]
    floors = np.full(400, 0.01)
    levels = guided.levels_for(scores, floors, 60, rng.permutation(400))
    pi = guided.probabilities(levels)
    assert 59.8 < pi.sum() <= 60 and (floors <= pi).all() and (pi <= 1).all()
    draws = [guided.systematic(levels, rng.permutation(400), rng.random()) for _ in range(1000)]
    assert {len(own) for own in draws} <= {59, 60}
    counts = np.bincount(np.concatenate(draws), minlength=400)
    assert (np.abs(counts - 1000 * pi) <= 5 * np.sqrt(1000 * pi * (1 - pi))).all()


@pytest.mark.parametrize("linked", [True, False])
@pytest.mark.parametrize("parties", [2, 10])
@pytest.mark.parametrize("width", [1, 20, MAX_FEATURES // 10])
def test_every_job_that_is_accepted_fits_its_rings(linked, parties, width):
    accepted = 0
    for rows in (31, 1000, 10**5, MOST_ROWS):
        for sampled in {30, min(rows, 2500), min(rows, 10**5), rows}:
            try:
                ranges = Ranges(Sizes(rows, sampled, (width,) * parties), linked)
            except CapacityError:
                continue
            accepted += 1
            assert ranges.margin < min(sigmoid.LARGEST, 2 ** (62 - MARGIN))
            assert ranges.total * 2**ranges.sum_bits < 2**63
            if ranges.drawn:
                assert sum(ranges.counts) == sampled and min(ranges.counts) > 0
                assert weights.ring_bits(ranges) <= 64 - ROW + ranges.weighted_bits
                assert weights.weight_bits(ranges) <= 32
                assert shares.depth_for(*weights.spans(ranges)[1]) <= 16
                assert max(field_widths(ranges, parties - 1)) < 64
    assert accepted >= 8


@pytest.mark.parametrize(
    ("sizes", "complaint"),
    [
        (Sizes(MOST_ROWS + 1, 2500, (5, 5)), "up to 10,000,000 training rows"),
        (Sizes(MOST_ROWS, MOST_ROWS - 1, (900, 900)), None),
        (Sizes(10**6, 10**6, (20, 20)), "over 30,000,000 cells"),
    ],
)
def test_a_job_past_a_limit_is_refused(sizes, complaint):
    with pytest.raises(CapacityError, match=complaint):
        check_cells(Ranges(sizes, True).sizes.sampled, sizes.columns)


def test_too_few_bits_for_a_residual_are_refused(monkeypatch):
    monkeypatch.setattr(Ranges, "total", 2.0**45)
    with pytest.raises(CapacityError, match="would not fit 64 bits"):
        Ranges(Sizes(1000, 100, (5, 5)), True)


def test_a_coreset_so_small_that_a_weight_would_pass_32_bits_is_refused():
    Ranges(Sizes(5_000_000, 100, (2, 2)), True)
    with pytest.raises(CapacityError, match="raise `coreset`"):
        Ranges(Sizes(5_000_000, 10, (2, 2)), True)


@pytest.mark.parametrize("lengths", [[0, 0, 0, 4], [3, 3, 3, 3], [np.nan] * 4])
def test_rows_past_a_bound_are_refused(lengths):
    Bound(3, 4).check(np.array([3, 2, 1, 0]), "rows")
    with pytest.raises(CapacityError, match="beyond their public bound"):
        Bound(3, 4).check(np.array(lengths), "rows")


@pytest.mark.parametrize("model", ["logistic", "ridge"])
@pytest.mark.parametrize("sampler", ["guided", "uniform"])
def test_the_bounds_hold_on_data_that_strains_them(model, sampler):
    x, y = synthetic(model, rows=3000)
    x[:6] += np.diag(1e4 * x.std(axis=0))
    x[:, 1] += 1e4 * (y > np.median(y))
    seen = recorded(x, y, model=model, sampler=sampler, coreset=60, max_rounds=1, **{"lambda": 0})
    ranges = Ranges(seen.run.result.sizes, model == "logistic")
    held = [seen.views[name].held for name in seen.job.roster.order]
    own, levels = [x["prepared"][0] for x in held], np.array([x["draw"][0][0] for x in held])
    assert (levels.max(axis=1) <= [ranges.top_level(0), ranges.top_level(1)]).all()
    w, lengths = 1 / guided.probabilities(levels).sum(axis=0), np.hypot(*(x.lengths for x in own))
    margins = np.abs(own[1].offsets) + REACH * lengths
    assert (w * lengths).max() <= ranges.weighted_cell and margins.max() <= ranges.margin
    pulls = w * lengths * (1 if ranges.linked else margins)
    assert 2 * np.sort(pulls)[-30:].sum() <= ranges.total  # The worst draw of all.
