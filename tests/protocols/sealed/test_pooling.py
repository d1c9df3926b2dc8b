"""How sealed gets from a coreset to the pooled model: the anchor, passes by default, and L1."""

from dataclasses import replace

import numpy as np
import pytest
from federations import as_files, check_cost, counts, standardised, synthetic
from pairs import A, coefficients, excess, fit, recorded
from sklearn.linear_model import LogisticRegression

from secure_vfl import SettingsError, VerticalLogisticRegression
from secure_vfl.agreed import settings
from secure_vfl.jobs.catalogue import job_for, workflow_for
from secure_vfl.jobs.defaults import settings_from
from secure_vfl.models.families import FAMILIES
from secure_vfl.mpc.runners import check_bounds
from secure_vfl.protocols.sealed import descent
from secure_vfl.protocols.sizes import Sizes


@pytest.mark.parametrize("model", ["logistic", "ridge"])
def test_the_anchor_takes_most_of_the_error_from_a_coreset_if_the_partner_adds_little(
    monkeypatch, rng, model
):
    x = rng.normal(size=(6000, 12))
    y = x[:, :6].sum(1) / 2 + x[:, 6] / 5 + rng.logistic(size=6000)
    y = 1 * (y > 0) if model == "logistic" else y

    def median():
        runs = (fit(x, y, model=model, coreset=600, seed=seed, parties=3) for seed in range(3))
        return np.median([excess(run, x, y)[0] for run in runs])

    anchored = median()
    monkeypatch.setattr(descent, "MOST_ANCHORING", 0)
    assert anchored < median() / 3


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("model", "penalty"), [("logistic", "l1"), ("ridge", "l2"), ("poisson", "l2")]
)
def test_the_anchor_is_the_gradient_that_a_pass_finds_there(rng, model, penalty, weighted):
    x, y = counts()[:2] if model == "poisson" else synthetic(model)
    job = {"model": model, "penalty": penalty, "lambda": 5, "parties": 3}
    weights = rng.uniform(0.5, 3, 300) if weighted else None
    held = recorded(x, y, weights=weights, coreset=60, max_rounds=1, refine=1, **job).views[A].held
    (anchor,), (passed,) = held["opened anchor"], held["opened passes"]
    assert anchor[:-1] == pytest.approx(passed[:-1], abs=0.01 * np.linalg.norm(anchor[:-1]))


def train(cli, *options, model="logistic", rows=12_000):
    job = [*as_files(*synthetic(model, rows)), "--model", model, "--test-fraction", 0]
    return cli.json("train", *job, "--seed", 1, *options)


@pytest.mark.parametrize("model", ["logistic", "ridge"])
def test_by_default_passes_follow_until_the_model_is_the_pooled_one(model):
    x, y = synthetic(model, 30_000)
    check_cost(run := fit(x, y, model=model))
    assert run.result.sizes.sampled == 1300 and 1 < run.result.fit.passes < 6
    assert run.result.fit.converged and excess(run, x, y)[0] < 1e-4


def test_the_summary_says_how_near_that_is_and_what_was_saved(cli):
    result, whole = train(cli), train(cli, "--coreset", "none")
    assert result["gap"] < 1e-3 and not result["warnings"] and "saving" not in whole
    saved = result["saving"]
    assert saved["all_rows_bytes"] == pytest.approx(whole["bytes"]["total"], rel=0.25)
    assert saved["factor"] == pytest.approx(
        saved["all_rows_bytes"] / result["bytes"]["total"], 0.01
    )
    text = " ".join(
        cli.ok("train", *as_files(*synthetic("ridge", 40_000)), "--model", "ridge").split()
    )
    assert "above the best objective on all rows, after" in text and "times this job" in text


@pytest.mark.parametrize("options", [["--coreset", 1300], ["--refine", 0]])
def test_a_size_alone_still_means_just_the_coreset(cli, options):
    result = train(cli, *options)
    assert result["coreset_rows"] == 1300 and "passes" not in result and not result["warnings"]
    assert "passes" not in {entry["name"] for entry in result["disclosures"]}


@pytest.mark.parametrize(
    ("budget", "passes", "said"),
    [
        (11_999, 0, "was not checked on all rows"),
        (23_999, 1, "stopped at 1 pass"),
        (24_000, 2, "stopped at 2 pass"),
    ],
)
def test_a_model_that_the_budget_leaves_short_says_so(cli, monkeypatch, budget, passes, said):
    monkeypatch.setattr(settings, "PASSED_ROWS", budget)
    monkeypatch.setattr("secure_vfl.protocols.sealed.workflow.LARGER_PICKS", 0)
    monkeypatch.setattr(descent, "MOST_ANCHORING", 0)
    result = train(cli, "--tol", 1e-5, "--sampler", "uniform")
    assert result["passes"] == passes and said in result["warnings"][0]


def test_the_budget_is_the_whole_jobs_and_a_long_table_gets_a_larger_coreset():
    def planned(rows, **options):
        job = job_for(settings_from({"model": "logistic", **options}), "ab", "a")
        return job.settings.passes(rows), workflow_for(job).draws(job, Sizes(rows, rows, (15, 16)))

    assert planned(500_000) == (4, 2500) and planned(500_001) == (3, 31_000)
    assert planned(5_000_000) == (0, 31_000) and planned(5_000_000, refine=9) == (9, 2500)
    assert planned(100_000, **{"lambda": [1, 2]}) == (10, 2500)
    assert planned(5_000_000, coreset=900) == (0, 900)
    with pytest.raises(SettingsError, match="does not choose a number of passes"):
        settings_from({"model": "logistic", "protocol": "shuffled", "refine": "auto"})


def sparse(rng, rows):
    x = rng.normal(size=(rows, 12)) + rng.normal(size=(rows, 1)) / 2
    return x, 1 * (x[:, [0, 1, 6, 11]] @ [1, -0.5, 0.7, -1] + rng.logistic(size=rows) > 1)


def lasso(x, y, strength, weights=None):
    """Scikit-learn's model, and the objective."""
    x = standardised(x)
    other = LogisticRegression(C=1 / strength, l1_ratio=1, solver="saga", tol=1e-7, max_iter=9999)

    def value(q):
        z = x @ q[:-1] + q[-1]
        losses = (np.logaddexp(0, z) - y * z) * (1 if weights is None else weights)
        return losses.sum() + strength * np.abs(q[:-1]).sum()

    return np.append(other.fit(x, y, weights).coef_, other.intercept_), value


@pytest.mark.parametrize("strength", [1e-9, 0.01, 1, 30, 1e100])
@pytest.mark.parametrize(
    "options",
    [
        {"coreset": "none"},
        {"coreset": 300, "refine": 30, "parties": 3},
        {"weights": 0.5 + np.arange(1000) % 7},
    ],
    ids=["all rows", "passes", "weights"],
)
def test_l1_gives_scikit_learns_model_with_its_zeros(monkeypatch, rng, strength, options):
    monkeypatch.setattr("secure_vfl.lab.audit.recording.MOST_HELD", 10**6)
    x, y = sparse(rng, 1000)
    seen = recorded(x, y, penalty="l1", **{"lambda": strength}, **options)
    check_cost(seen.run)
    check_bounds([view.held.get("bound", []) for view in seen.views.values()])
    (best, value), q = (
        lasso(x, y, min(strength, 1e4), options.get("weights")),
        coefficients(seen.run),
    )
    assert seen.run.result.fit.converged and value(q) < 1.001 * value(best)
    assert np.sum((q == 0) != (best == 0)) <= 1 and (strength < 30 or (q == 0).sum() >= 4)


def test_l1_serves_an_estimator_a_list_and_several_classes(rng):
    x, y = sparse(rng, 900)
    model = VerticalLogisticRegression(penalty="l1", alpha=[20, 200], scheme="insecure-plain")
    model.fit(x, y + (x[:, 1] > 1))
    assert set(model.ledger_) == {"party1", "party2"} and model.alpha_ == 20
    assert (model.coef_ == 0).mean() > 0.4 and model.coef_[:, 11].any()


def test_l1_on_another_loss_takes_a_mediated_protocol(monkeypatch):
    family = replace(FAMILIES["ridge"], penalties=("l1", "l2"))
    monkeypatch.setitem(FAMILIES._entries, "ridge", family)
    assert settings_from({"model": "ridge", "penalty": "l1"}).protocol == "gram"
    with pytest.raises(SettingsError, match="sealed has no l1 penalty for ridge"):
        settings_from({"model": "ridge", "penalty": "l1", "protocol": "sealed"})
