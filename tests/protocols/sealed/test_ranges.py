"""Sealed's weights, and the bounds that keep its shares in range."""

import numpy as np
import pytest
from federations import counts, synthetic
from pairs import on_shares, recorded, sealed

from secure_vfl.coresets import guided
from secure_vfl.errors import CapacityError
from secure_vfl.lab.audit import recording
from secure_vfl.lab.planning.forecast import costs_of
from secure_vfl.mpc.runners import check_bounds
from secure_vfl.protocols.sealed import weights
from secure_vfl.protocols.sealed.ranges import MOST_ROWS, REACH, Bound, Ranges, check_cells
from secure_vfl.protocols.sealed.sample import Sample
from secure_vfl.protocols.sizes import MAX_FEATURES, FitWorkload, Sizes, Workload


@pytest.mark.parametrize("parties", [2, 3, 10])
def test_a_weight_is_one_over_the_summed_probabilities(rng, parties):
    ranges = Ranges(Sizes(100_000, 1000, (2,) * parties), True)
    tops = [ranges.top_level(place) for place in range(parties)]
    levels = np.vstack([np.zeros(parties, int), tops, rng.integers(tops, size=(1500, parties))])
    dithers = rng.random((1502, parties - 1))

    def program(session, shared):
        picks = Sample([], None, None, None, [shared[:, k : k + 1] for k in range(parties)])
        return weights.of_picks(session, ranges, picks, dithers)

    ratios = on_shares(program, levels) * guided.probabilities(levels).sum(axis=1)
    assert np.abs(np.log2(ratios)).max() < 0.02 + 0.125 * (parties - 1)
    assert ratios.mean() == pytest.approx(1, abs=0.006)


@pytest.mark.parametrize("sampled", [1000, 100_000])
def test_the_label_partys_weights_round_without_bias(rng, sampled):
    ranges, given = Ranges(Sizes(100_000, sampled, (2, 2), 8), True), [0, 1e-3, 0.3, 1, 5.5]
    found = weights.rounded(ranges, np.repeat(given, 50_000), rng.random(250_000)).reshape(5, -1)
    values = 2 ** ((found - ranges.weight_levels[0]) / 8) if ranges.drawn else found
    assert values.mean(axis=1) == pytest.approx(given, rel=2e-3, abs=4e-5)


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


@pytest.mark.parametrize(
    ("model", "spread"), [("logistic", 0), ("ridge", 0), ("poisson", 16), ("ridge", 4)]
)
@pytest.mark.parametrize(("parties", "width"), [(2, 1), (2, MAX_FEATURES // 2), (4, 20)])
def test_every_job_that_is_accepted_fits_its_rings(model, spread, parties, width):
    """A count takes the job's steps, and each would refuse a value that could wrap."""
    job, _ = sealed(*counts()[:2] if model == "poisson" else synthetic(model), parties, model)
    accepted = 0
    for rows, sampled in [(31, 30), (1000, 1000), (10**5, 2500), (MOST_ROWS, 10**4)]:
        sizes = Sizes(rows, sampled, (width,) * parties, spread)
        try:
            passes = 1 if Ranges.of(sizes, job.settings.family).of_a_pass and sampled < rows else 0
        except CapacityError:
            continue
        accepted += 1
        assert costs_of(job, Workload(sizes, None, FitWorkload(sizes, 1, passes), 0, [])).bytes
    assert accepted >= 3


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
def test_the_bounds_hold_on_data_that_strains_them(monkeypatch, model, sampler):
    monkeypatch.setattr(recording, "MOST_HELD", 10_000)
    x, y = synthetic(model, rows=3000)
    x[:6] += np.diag(1e4 * x.std(axis=0))
    x[:, 1] += 1e4 * (y > np.median(y))
    seen = recorded(
        x, y, model=model, sampler=sampler, coreset=60, max_rounds=4, refine=2, **{"lambda": 0}
    )
    check_bounds([view.held["bound"] for view in seen.views.values()])
    ranges = Ranges(seen.run.result.sizes, model == "logistic")
    held = [seen.views[name].held for name in seen.job.roster.order]
    own, levels = [x["prepared"][0] for x in held], np.array([x["draw"][0][0] for x in held])
    assert (levels.max(axis=1) <= [ranges.top_level(0), ranges.top_level(1)]).all()
    w, lengths = 1 / guided.probabilities(levels).sum(axis=0), np.hypot(*(x.lengths for x in own))
    margins = np.abs(own[1].offsets) + REACH * lengths
    assert (w * lengths).max() <= ranges.weighted_cell and margins.max() <= ranges.margin
    pulls = w * lengths * (1 if ranges.linked else margins)
    assert 2 * np.sort(pulls)[-30:].sum() <= ranges.total  # The worst draw of all.


@pytest.mark.parametrize("coreset", [60, "none"])
@pytest.mark.parametrize("model", ["logistic", "ridge", "poisson"])
def test_every_stated_bound_holds_with_weights_and_a_further_party(
    monkeypatch, rng, model, coreset
):
    monkeypatch.setattr(recording, "MOST_HELD", 10_000)
    x, y = counts()[:2] if model == "poisson" else synthetic(model)
    options = {"coreset": coreset, "refine": 2, "max_rounds": 5, "weights": rng.pareto(2, len(x))}
    seen = recorded(x, y, 3, model, **options)
    stated = [view.held.get("bound", []) for view in seen.views.values()]
    assert len({why for why, _ in stated[0]}) >= 4
    check_bounds(stated)
