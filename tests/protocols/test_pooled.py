"""Every family against scikit-learn on the pooled table, with options in combination."""

import numpy as np
import pytest
from federations import standardised, train
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge

from secure_vfl.protocols.sealed.ranges import Ranges

ROWS, CORESET = 20_000, 300
FAMILIES = "logistic", "ridge", "poisson"


def table(model, rows, weighted):
    """A few large weights or counts leave a coreset's sums fewer fraction bits than a pass has."""
    rng = np.random.default_rng(0)
    x = standardised(rng.normal(size=(rows, 3)))
    margins = x @ [0.4, 0.4, -0.3]
    y = {
        "logistic": lambda: 1 * (margins + rng.logistic(size=rows) > 0),
        "ridge": lambda: standardised(margins + rng.normal(size=rows)),
        "poisson": lambda: rng.poisson(np.exp(margins)),
    }[model]()
    weights = 1.0 + np.arange(rows) % 3 if weighted else None
    if weighted:
        weights[:10] = 1000 if model == "logistic" else 200
    elif model == "poisson":
        y[:10] = 100
    return x, y, weights


def pooled(model, x, y, weights):
    total = len(y) if weights is None else weights.sum()
    fit = {
        "logistic": LogisticRegression(C=0.5, solver="newton-cholesky", tol=1e-10),
        "ridge": Ridge(1),
        "poisson": PoissonRegressor(alpha=2 / total, solver="newton-cholesky", tol=1e-10),
    }[model].fit(x, y, weights)
    return np.append(fit.coef_, fit.intercept_)


def coefficients(run):
    parts = [run.parties[name].part for name in run.job.roster.parties]
    return np.concatenate([*(part.coefficients for part in parts), [parts[0].intercept]])


def excess(run, x, y, weights, best):
    x, family = np.column_stack([x, np.ones(len(x))]), run.job.settings.family
    found, least = (
        np.average(family.loss(y, x @ q), weights=weights) for q in (coefficients(run), best)
    )
    return found / least - 1


@pytest.mark.parametrize("parties", [2, 3])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("model", FAMILIES)
def test_under_sealed_a_coreset_comes_near_and_passes_reach_the_pooled_fit(
    model, weighted, parties
):
    x, y, weights = table(model, ROWS, weighted)
    job = {"model": model, "protocol": "sealed", "coreset": CORESET, "weights": weights}
    best = pooled(model, x, y, weights)
    assert excess(train(x, y, parties, **job), x, y, weights, best) < 0.05
    run = train(x, y, parties, refine=8, tol=1e-5, **job)
    assert run.result.fit.converged and run.result.fit.passes > 1
    assert coefficients(run) == pytest.approx(best, abs=0.005)
    ranges = Ranges.of(run.result.sizes, run.job.settings.family)
    if weighted or model == "poisson":
        assert ranges.weighted_bits != ranges.of_a_pass.weighted_bits
    if model == "poisson":
        assert ranges.label_bits != ranges.of_a_pass.label_bits


@pytest.mark.parametrize("parties", [2, 3])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("model", FAMILIES)
def test_under_sealed_all_rows_give_the_pooled_fit(model, weighted, parties):
    x, y, weights = table(model, 2000, weighted)
    job = {"model": model, "protocol": "sealed", "coreset": "none", "weights": weights}
    run = train(x, y, parties, tol=1e-6, **job)
    assert coefficients(run) == pytest.approx(pooled(model, x, y, weights), abs=0.005)


@pytest.mark.parametrize("parties", [2, 3])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    "job",
    [
        {"model": "logistic", "protocol": "shuffled", "coreset": "none"},
        {"model": "logistic", "protocol": "shuffled", "coreset": CORESET, "refine": 8},
        {"model": "ridge", "protocol": "gram", "coreset": "none"},
        {"model": "ridge", "protocol": "gradient", "coreset": "none"},
    ],
    ids=lambda job: f"{job['protocol']}-{job['coreset']}",
)
def test_the_mediated_protocols_give_it_too(job, weighted, parties):
    x, y, weights = table(job["model"], 4000, weighted)
    run = train(x, y, parties, weights=weights, sampler="lewis", penalty="l2", tol=1e-5, **job)
    assert coefficients(run) == pytest.approx(pooled(job["model"], x, y, weights), abs=0.005)
