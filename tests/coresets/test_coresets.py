import numpy as np
import pytest
from federations import PLAIN, standardised, synthetic
from scipy import stats

from secure_vfl import build_coreset
from secure_vfl.coresets import draw, scores, second_stage
from secure_vfl.errors import SettingsError
from secure_vfl.protocols.methods import SAMPLERS


def leverage(x, ridge):
    return scores.leverage(scores.whole(x), ridge)


def lewis(x, lasso):
    return scores.lewis(scores.whole(x), lasso)


@pytest.fixture
def x():
    return standardised(synthetic("ridge")[0])


def test_leverage_is_the_row_norm_of_an_orthonormal_basis(x):
    basis = np.linalg.qr(np.vstack([x, np.sqrt(30) * np.eye(6)]))[0]
    assert np.allclose(leverage(x, np.full(6, 30.0)), (basis[: len(x)] ** 2).sum(axis=1))


def test_lewis_weights_solve_their_equation_and_ignore_signs(x, rng):
    weights = lewis(x, np.zeros(6))
    inverse = np.linalg.inv(x.T @ (x / weights[:, None]))
    assert np.allclose(weights**2, np.einsum("ij,jk,ik->i", x, inverse, x), rtol=3e-3)
    assert np.allclose(lewis(x * rng.choice([-1, 1], (len(x), 1)), np.zeros(6)), weights)


@pytest.mark.parametrize("score", [leverage, lewis])
def test_total_score_is_the_rank_and_falls_as_lambda_grows(x, score):
    collinear = np.column_stack([x, x[:, 0], x[:, 1] - x[:, 2], np.zeros(len(x))])
    totals = [score(collinear, np.full(9, strength)).sum() for strength in (0, 1, 10, 1e3, 1e12)]
    assert totals[0] == pytest.approx(6, rel=5e-3)
    assert (np.diff(totals) < 0).all()
    assert totals[-1] < 1e-6


def test_the_papers_lemma_6_2_fails_when_parties_are_correlated(rng):
    first = rng.choice([-1.0, 1.0], (10_000, 1))
    second = first.copy()
    second[0] *= -1
    sensitivity = leverage(np.hstack([first, second]), np.full(2, 0.1))[0]
    claimed_bound = 2 * sum(leverage(own, np.full(1, 0.1))[0] for own in (first, second))
    assert sensitivity == pytest.approx(0.95, abs=0.01)
    assert claimed_bound == pytest.approx(0.0004, rel=0.01)


def test_the_draw_follows_the_summed_scores(rng):
    scores = rng.exponential(size=(3, 40)) ** 2 * np.array([[1], [8], [0.2]])
    uniform = rng.random((3, 2 * draw.slot_count(50_000)))
    table = sum(draw.nominate(g, scores.sum(), 3, u) for g, u in zip(scores, uniform, strict=True))
    counts = np.bincount(draw.accepted(table, 3, 50_000), minlength=40)
    assert counts.sum() == 50_000
    assert stats.chisquare(counts, 50_000 * scores.sum(axis=0) / scores.sum()).pvalue > 0.01


@pytest.mark.parametrize("draws", [2, 100, 2_500, 1_000_000])
def test_the_table_falls_short_less_than_once_in_a_million(draws):
    assert stats.binom.cdf(draws - 1, draw.slot_count(draws), np.exp(-1)) < 1e-6


@pytest.mark.parametrize(
    "sampler", [x.name for x in SAMPLERS.own() if x.oblivious or (x.score and not x.needs_classes)]
)
def test_the_weighted_loss_is_unbiased(sampler):
    x, y = synthetic("logistic", rows=80, columns=4)
    losses = np.logaddexp(0, (1 - 2 * y) * standardised(x).sum(axis=1))
    estimates = []
    for seed in range(120):
        rows, weights = build_coreset(x, y, 2, 60, sampler=sampler, random_state=seed, **PLAIN)
        estimates.append(weights @ losses[rows])
    assert stats.sem(estimates) < 0.02 * losses.sum()
    assert abs(np.mean(estimates) - losses.sum()) < 3.5 * stats.sem(estimates)


def test_the_sampler_that_needs_labels_everywhere_says_so():
    with pytest.raises(SettingsError, match="benchmark-only"):
        build_coreset(*synthetic("logistic"), size=50, sampler="class-sqrt-leverage", **PLAIN)


def test_a_huge_lambda_leaves_the_floor_and_so_bounded_weights():
    x, y = synthetic("logistic")
    _, weights = build_coreset(x, y, 3, 100, alpha=1e30, random_state=0, **PLAIN)
    assert weights.sum() == pytest.approx(len(x), rel=0.01)


def test_the_second_stage_takes_each_row_with_its_probability(rng):
    residuals, leverages = rng.standard_cauchy(60), rng.random(60)
    taken = np.zeros(60)
    for start in (np.arange(2000) + 0.5) / 2000:
        rows, hazards = second_stage.draw(residuals, -residuals, leverages, 20, start)
        taken[rows] += 1 / 2000
        assert len(rows) == 20
    chances = 1 / second_stage.weights(hazards)
    assert np.allclose(taken, chances, atol=1e-3)
    uncapped = chances < 0.999
    assert 0 < uncapped.sum() < 60
    assert np.ptp((chances / np.abs(residuals) / np.sqrt(leverages))[uncapped]) < 1e-5
