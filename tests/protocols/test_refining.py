"""Passes over all rows, after the coreset's fit."""

import numpy as np
import pytest
from federations import (
    SHORT_KEY,
    as_files,
    check_cost,
    counts,
    standardised,
    synthetic,
    train,
)

from secure_vfl.models.newton import Examples, newton
from secure_vfl.models.objective import Penalty
from secure_vfl.models.optimisers import DoubtingBfgs, RefiningBfgs, ScaledBfgs
from secure_vfl.protocols.sealed import passes

SAMPLERS = {"shuffled": "paper", "sealed": "guided"}
KINDS = [
    ("shuffled", "logistic"),
    ("sealed", "logistic"),
    ("sealed", "ridge"),
    ("sealed", "poisson"),
]


def data(model, rows=2000):
    return counts(rows)[:2] if model == "poisson" else synthetic(model, rows)


def excess(run, x, y, weights=1.0):
    """Over the optimum on all rows."""
    family, parts = run.job.settings.family, [run.parties[x].part for x in run.job.roster.parties]
    y = y if family.binary or family.counts else standardised(y)
    x, penalty = np.column_stack([standardised(x), np.ones(len(x))]), Penalty.of("l2", 1, 7, 6)
    best = newton(lambda: [Examples(x, y, weights)], family, penalty)
    ours = np.concatenate([*(own.coefficients for own in parts), [parts[0].intercept]])
    found, least = (np.sum(weights * family.loss(y, x @ q)) + penalty(q) for q in (ours, best))
    return found / least - 1


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("protocol", "model"), KINDS)
def test_one_pass_estimates_the_gap_and_a_few_close_it(protocol, model, weighted):
    (x, y), weights = data(model), 1 + np.arange(2000) % 4 if weighted else None
    job = {
        "model": model,
        "protocol": protocol,
        "penalty": "l2",
        "coreset": 200,
        "weights": weights,
    }
    runs = [train(x, y, refine=most, **job) for most in (0, 1, 2, 12)]
    plain, checked, once, refined = (excess(own, x, y, weights if weighted else 1) for own in runs)
    fits = [own.result.fit for own in runs]
    assert fits[0].gap is None and [own.passes for own in fits[:3]] == [0, 1, 2]
    assert checked == pytest.approx(plain, rel=0.25) and plain > 0.002
    # Sealed estimates its curvature in a secret random basis, so its first step is sometimes poor.
    steady = protocol != "sealed"
    assert 0.5 < fits[1].gap / checked < (2 if steady else 4)
    assert once < checked * (1 if steady else 1.25)
    assert refined < 2e-4 and refined < once and fits[3].converged


def test_under_sealed_no_pass_is_spent_on_a_model_at_the_bound():
    x, y = synthetic("ridge")
    x[:, 5] = x[:, 0] + 0.01 * x[:, 0].std() * standardised(y)
    job = {"model": "ridge", "protocol": "sealed", "coreset": 200, "lambda": 0}
    fit = train(x, y, 2, refine=30, **job).result.fit
    assert fit.passes < 10 and not fit.converged


def test_a_pass_that_is_worse_is_not_kept():
    start, none = np.ones(2), Penalty(np.zeros(2), np.zeros(2))
    optimiser = RefiningBfgs(start, 1e-3 * np.eye(2), none, 1e-3)
    for _ in range(2):
        optimiser.tell(1 + optimiser.point @ optimiser.point, 2 * optimiser.point)
    assert optimiser.best is start and not optimiser.converged


def test_nor_is_a_fresh_fit_until_it_is_the_better():
    start, none, goal = np.full(1, 9.0), Penalty(np.zeros(1), np.zeros(1)), np.full(1, 10.0)
    fresh = ScaledBfgs(101, -2 * goal, 8 * np.eye(1), none, 1e-3)
    optimiser, kept = DoubtingBfgs(start, np.eye(1), 0.1, fresh), []
    while not optimiser.converged:
        away = optimiser.point - goal
        optimiser.tell(1 + away @ away, 2 * away)
        kept.append(optimiser.best[0])
    assert kept[:2] == [9, 9] and kept[-1] == pytest.approx(10)


def test_from_a_coreset_that_its_model_separates_the_passes_start_afresh():
    rng = np.random.default_rng(3)
    x = rng.standard_t(3, size=(6000, 6))
    y = 1 * (x.sum(axis=1) / 2 + rng.logistic(size=6000) > 5)
    job = {"model": "logistic", "penalty": "l2", "sampler": "uniform", "coreset": 60}
    runs = [train(x, y, refine=most, **job) for most in (1, 2, 14)]
    checked, once, refined = (excess(own, x, y) for own in runs)
    assert checked > 0.5 and 0.25 < runs[0].result.fit.gap / checked < 4
    assert once <= checked and refined < 1e-3 and runs[2].result.fit.converged


def test_under_shuffled_passes_take_up_a_column_that_the_coreset_left_out():
    x, y = synthetic("logistic", 3000)
    x[:, 5] = np.arange(3000) % 100 == 0
    job = {"model": "logistic", "sampler": "uniform", "coreset": 100, "penalty": "l2"}
    assert train(x, y, **job).parties["party3"].left_out == ["x5"]
    assert excess(train(x, y, refine=12, **job), x, y) < 2e-4


@pytest.mark.parametrize("parties", [2, 4])
@pytest.mark.parametrize(("protocol", "model"), KINDS)
def test_under_a_cipher_and_in_blocks_it_is_the_same_at_the_formulas_cost(
    monkeypatch, protocol, model, parties
):
    (x, y), weights = data(model, 90), 1 + np.arange(90) % 4 if parties > 2 else None
    job = {"model": model, "protocol": protocol, "coreset": 40, "max_rounds": 1, "refine": 2}
    plain = train(x, y, parties, weights=weights, **job)
    monkeypatch.setattr(passes, "BLOCK_ROWS", 46)
    monkeypatch.setattr("secure_vfl.protocols.sizes.BLOCK_ROWS", 46)
    check_cost(run := train(x, y, parties, weights=weights, **job, **SHORT_KEY))
    assert run.result.fit.gap == pytest.approx(plain.result.fit.gap, rel=0.3)


@pytest.mark.parametrize("protocol", ["shuffled", "sealed"])
def test_the_command_reports_the_gap_and_what_to_do(cli, protocol):
    job = ["train", *as_files(*data("logistic")), "--model", "logistic", "--protocol", protocol]
    job += ["--seed", 1, "--coreset", 40, "--sampler", SAMPLERS[protocol]]
    plain, checked, cut, refined = (cli.json(*job, "--refine", most) for most in (0, 1, 2, 20))
    assert "gap" not in plain and any("noisy" in x and "--refine" in x for x in plain["notes"])
    assert checked["gap"] > 0.02 and "raise --refine" in " ".join(checked["warnings"])
    assert not cut["converged"] and "stopped at --refine 2" in " ".join(cut["warnings"])
    assert refined["converged"] and refined["gap"] < 1e-3 and refined["passes"] < 20
    assert not any("noisy" in note for note in refined["notes"])
    assert len(refined["disclosures"]) > len(plain["disclosures"])
    whole = cli.json(*job, "--coreset", "none", "--refine", 5)
    assert whole["passes"] == 0 and whole["gap"] < 1e-3


@pytest.mark.parametrize("protocol", ["shuffled", "sealed"])
def test_plan_prices_a_pass(cli, protocol):
    job = {"model": "logistic", "protocol": protocol, "coreset": 60, "max_rounds": 1, **SHORT_KEY}
    one, two = (train(*data("logistic", 200), 2, refine=most, **job) for most in (1, 2))
    shape = ["--rows", 200, "--columns", 6, "--parties", 2, "--coreset", 60, "--refine", 1]
    key = ["--key-bits", 512, "--insecure-short-key"]
    shape += ["--sampler", SAMPLERS[protocol], "--margin-step", 0]
    priced = cli.json("plan", *shape, *key, "--protocol", protocol)["pass"]
    spent = [own.meter.cost()["bytes"]["total"] for own in (one, two)]
    assert priced["bytes"] == pytest.approx(spent[1] - spent[0], rel=0.01) and priced["seconds"] > 0
