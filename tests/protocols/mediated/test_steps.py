"""`--score-step` and `--margin-step`."""

import numpy as np
import pandas as pd
import pytest
from federations import (
    EXAMPLE_FILES,
    PAPERS_FLAGS,
    PLAIN,
    SHORT_KEY,
    categories,
    flags,
    standardised,
    synthetic,
    train,
)
from scipy.special import logit

from secure_vfl import VerticalLogisticRegression, VerticalRidge
from secure_vfl.lab.planning.forecast import costs_of
from secure_vfl.lab.pooled import Pooled
from secure_vfl.models.families.logistic import LOGISTIC
from secure_vfl.models.objective import Penalty

PARTIES = flags(EXAMPLE_FILES)
TRAIN = ["train", *PARTIES, "--id", "person", "--label", "frequent", "--model", "logistic"]
TRAIN += ["--scheme", "insecure-plain", "--seed", 1, *PAPERS_FLAGS]


def log_odds(cli, model, *options):
    warnings = cli.json("predict", model, *PARTIES, "--out", "scores.csv", *options)["warnings"]
    return logit(pd.read_csv("scores.csv").probability.to_numpy()), warnings[
        :-1
    ]  # The last counts unmatched rows.


def test_a_model_keeps_its_step_and_predict_may_name_another(cli):
    exact, coarse = (
        cli.json(*TRAIN, "--out", "a"),
        cli.json(*TRAIN, "--out", "b", "--score-step", 0.25),
    )
    assert exact["coefficients"] == coarse["coefficients"]
    assert exact["test"]["log_loss"] != coarse["test"]["log_loss"]
    assert [warning.split()[0] for warning in exact["warnings"]] == ["insurer", "survey"]
    assert coarse["warnings"] == []
    assert cli.json(*TRAIN, "--score-step", 0.01)["warnings"] == exact["warnings"]
    (fine, warned), (rounded, unwarned) = log_odds(cli, "a"), log_odds(cli, "b")
    assert (warned, unwarned) == (exact["warnings"], [])
    assert np.allclose(rounded * 4, np.rint(rounded * 4))
    assert 0.25 / 2 < np.abs(rounded - fine).max() <= 3 * 0.25 / 2
    assert np.array_equal(log_odds(cli, "a", "--score-step", 0.25)[0], rounded)
    assert np.array_equal(log_odds(cli, "b", "--score-step", 0)[0], fine)
    assert "--score-step is out" in cli.error(
        "predict", "a", *PARTIES, "--out", "x", "--score-step=-1"
    )


def test_ridges_step_is_in_standard_deviations_of_the_label():
    x, y = synthetic("ridge")
    model = VerticalRidge(protocol="gram", score_step=0.125, **SHORT_KEY).fit(x, y)
    multiples = (model.predict(x) - y.mean()) / y.std() * 8
    assert np.allclose(multiples, np.rint(multiples))
    assert np.abs(model.predict(x) - x @ model.coef_ - model.intercept_).max() <= y.std() / 8


@pytest.mark.parametrize(
    ("columns", "warned"),
    [
        (lambda rng: rng.normal(size=(300, 2)), False),
        (lambda rng: np.column_stack([rng.normal(size=300), rng.integers(7, size=300)]), False),
        (lambda rng: np.column_stack([rng.normal(size=300), rng.integers(2, size=300)]), True),
        (lambda rng: rng.integers(7, size=(300, 2)), True),
    ],
    ids=["numbers", "numbers and a count", "numbers and a flag", "codes"],
)
def test_only_a_partners_categories_get_a_warning(rng, columns, warned):
    x, y = synthetic("logistic", columns=2)
    x = np.column_stack([x, columns(rng)])
    run = train(x, y, 2, model="logistic")
    assert [bool(own.warnings) for own in run.parties.values()] == [False, warned]
    assert not any(
        own.warnings for own in train(x[:, ::-1], y, 2, model="logistic").parties.values()
    )
    if warned:
        with pytest.warns(UserWarning, match="party2 has categorical columns"):
            VerticalLogisticRegression(score_step=0, **PLAIN).fit(x, y)


def test_an_estimator_predicts_with_the_step_that_its_ledger_states():
    x, y = synthetic("logistic")
    model = VerticalLogisticRegression(protocol="shuffled", score_step=0.5, **PLAIN).fit(x, y)
    assert not (model.set_params(score_step=0).decision_function(x) % 0.5).any()


@pytest.mark.parametrize("option", ["--score-step", "--margin-step"])
def test_a_step_that_would_ruin_the_model_gets_a_warning(cli, option):
    assert (
        f"{option} 6.25 is so coarse"
        in cli.json(*TRAIN, option, 6.25, "--max-rounds", 2)["warnings"][0]
    )


def test_a_party_of_the_label_partys_operator_gets_none(cli):
    (warning,) = cli.json(*TRAIN, "--operator", "survey=clinic")["warnings"]
    assert warning.startswith("insurer")


def rare_class():
    x, _ = synthetic("logistic", rows=6000)
    return x, (standardised(x)[:, 4] + np.random.default_rng(0).logistic(size=6000) > 6).astype(int)


@pytest.mark.parametrize("data", [categories, rare_class])
def test_rounded_margins_still_reach_the_optimum(data):
    x, y = data()
    options = {"model": "logistic", "penalty": "l2", "coreset": "none", "margin_step": 0.0625}
    run = train(x, y, [range(3), range(3, x.shape[1])], **options)
    label, other = (own.part for own in run.parties.values())
    q = np.array([*label.coefficients, *other.coefficients, label.intercept])
    pooled = Pooled(np.column_stack([standardised(x), np.ones(len(x))]), y.astype(float), LOGISTIC)
    penalty = Penalty.of("l2", 1, len(q), len(q) - 1)
    assert run.result.fit.converged
    assert pooled.objective(q, penalty) < 1.001 * pooled.objective(pooled.optimum(penalty), penalty)


def test_steps_give_one_model_under_a_cipher_at_the_cost_of_the_formula():
    options = {"model": "logistic", "score_step": 0.1, "margin_step": 0.1, "test_fraction": 0.2}
    plain, secure = (train(*synthetic("logistic"), **options, **x) for x in (PLAIN, SHORT_KEY))
    assert plain.parties["party1"].test == secure.parties["party1"].test
    assert (
        costs_of(secure.job, secure.result.workload).bytes == secure.meter.cost()["bytes"]["total"]
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--score-step", "nan"], "--score-step is out of range"),
        (["--score-step", 1e-9], "--score-step is out of range"),
        (["--margin-step", 17], "--margin-step is out of range"),
        (["--margin-step", 1, "--protocol", "gram"], "no margins to round"),
    ],
)
def test_a_bad_step_is_named(cli, options, message):
    assert message in cli.error(*TRAIN, *options)
