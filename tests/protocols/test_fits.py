"""Weights, several classes, counts, bins and lists of λ, against scikit-learn on pooled rows."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from federations import (
    EXACT,
    PLAIN,
    SHORT_KEY,
    TWO_FILES,
    as_files,
    check_cost,
    counts,
    flags,
    standardised,
    synthetic,
    train,
)
from sites import threads
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge

import secure_vfl
from secure_vfl import (
    CapacityError,
    DataError,
    ProtocolError,
    SettingsError,
    VerticalLogisticRegression,
    VerticalPoissonRegressor,
    VerticalRidge,
)
from secure_vfl.models.optimisers import Limit, Verdict
from secure_vfl.protocols.mediated.trainers import gram_pass
from secure_vfl.protocols.sealed import descent

pytestmark = pytest.mark.filterwarnings("ignore:on the test rows the joint model is worse")
X, Y = synthetic("logistic")
WEIGHTS = np.random.default_rng(1).integers(0, 6, 300) * 1.0
THREE = np.array([*"pqr"])[np.digitize(synthetic("ridge")[1], [94, 106])]
ALL = {"coreset": None, "penalty": "l2", **EXACT, **PLAIN}
CLASSIFIERS, PROTOCOLS = ["shuffled", "sealed"], ["gram", "gradient", "sealed"]


def excess(ours, theirs, loss, x, weights=1, strength=1):
    """Each model is its coefficients on the columns of x, and its intercept."""
    values = [
        np.sum(weights * loss(x @ q + intercept)) + strength * np.sum((q * x.std(axis=0)) ** 2)
        for q, intercept in (ours, theirs)
    ]
    return values[0] / values[1] - 1


def pooled(model, x, y, weights=None):
    model.fit(standardised(x), y, sample_weight=weights)
    q = np.ravel(model.coef_) / x.std(axis=0)
    return q, np.ravel(model.intercept_)[0] - q @ x.mean(axis=0)


def logistic_excess(q, intercept, x, y, weights=1):
    best = pooled(LogisticRegression(C=0.5, tol=1e-9), x, y, weights * np.ones(len(y)))
    return excess((q, intercept), best, lambda z: np.logaddexp(0, z) - y * z, x, weights)


# Weights.


@pytest.mark.parametrize("scale", [1e-3, 1, 1e4])
@pytest.mark.parametrize("protocol", CLASSIFIERS)
def test_a_weighted_classifier_is_scikit_learns(protocol, scale):
    model = VerticalLogisticRegression(3, protocol=protocol, **ALL).fit(X, Y, scale * WEIGHTS)
    x, y, weights = (own[WEIGHTS > 0] for own in (X, Y, scale * WEIGHTS))
    assert abs(logistic_excess(model.coef_[0], model.intercept_[0], x, y, weights)) < 0.002


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_and_so_is_a_weighted_ridge(protocol):
    (x, y), weights = synthetic("ridge"), WEIGHTS + 0.5
    model = VerticalRidge(protocol=protocol, alpha=30, **ALL).fit(x, y, weights)
    assert model.coef_ == pytest.approx(pooled(Ridge(30), x, y, weights)[0], rel=0.01, abs=1e-4)


@pytest.mark.parametrize("protocol", CLASSIFIERS)
def test_a_weight_of_three_is_three_copies(protocol):
    model = VerticalLogisticRegression(protocol=protocol, alpha=0, tol=1e-7, **ALL)
    copies = model.fit(*(own.repeat(WEIGHTS.astype(int), axis=0) for own in (X, Y))).coef_
    assert model.fit(X, Y, WEIGHTS).coef_ == pytest.approx(copies, rel=0.01, abs=1e-4)


@pytest.mark.parametrize("protocol", CLASSIFIERS)
def test_balanced_classes_weigh_the_same_in_all(protocol):
    y = Y * (np.arange(300) % 3 == 0)
    model = VerticalLogisticRegression(protocol=protocol, class_weight="balanced", **ALL).fit(X, y)
    weights = 150 / np.bincount(y)[y]
    assert abs(logistic_excess(model.coef_[0], model.intercept_[0], X, y, weights)) < 0.002


@pytest.mark.parametrize("protocol", ["gram", "sealed"])
def test_a_draw_finds_the_few_rows_that_weigh_most(protocol):
    rng = np.random.default_rng(0)
    x, heavy = rng.normal(size=(6000, 2)), np.arange(6000) < 30
    y, weights = x[:, 1] * np.where(heavy, -1, 1), np.where(heavy, 2000, 1)
    model = VerticalRidge(protocol=protocol, coreset=200, random_state=0, **PLAIN)
    model.set_params(sampler="paper" if protocol == "gram" else None)
    best = Ridge().fit(x, y, weights).coef_
    assert model.fit(x, y, weights).coef_ == pytest.approx(best, abs=0.1)


def test_a_column_of_weights_is_no_feature_and_weighs_the_test_rows_too(cli):
    job = ["train", *as_files(X, Y, w=WEIGHTS), "--model", "logistic", "--weight", "W"]
    result = cli.json(*job, "--seed", 1, "--out", "m")
    rows = pd.read_csv("m/test-scores.csv")
    assert "w" not in result["coefficients"]["a"] and (rows.weight == WEIGHTS[rows.id]).all()
    brier = np.average((rows.probability - rows.label) ** 2, weights=rows.weight)
    assert result["test"]["brier"] == pytest.approx(brier)
    assert f"a: left out {sum(WEIGHTS == 0)} of 300 rows of weight 0" in result["notes"]


@pytest.mark.parametrize(
    ("protocol", "told"),
    [("shuffled", {"row-weights", "weighted-sample"}), ("sealed", {"weight-range"})],
)
def test_the_ledger_says_who_learns_of_weights(cli, protocol, told):
    job = ["train", *as_files(X, Y, w=WEIGHTS), "--model", "logistic", "--protocol", protocol]
    job += ["--sampler", "paper"]
    with_them, without = (
        {own["name"] for own in cli.json(*job, option, "w")["disclosures"]}
        for option in ("--weight", "--drop")
    )
    assert with_them - without == told


@pytest.mark.parametrize(
    ("cell", "complaint"), [(-1, "empty or negative"), ("", "empty or negative"), ("x", "line 9")]
)
def test_a_bad_weight_is_named_by_its_place(cli, cell, complaint):
    job = as_files(X, Y, w=[*WEIGHTS[:7], cell, *WEIGHTS[8:]])
    error = cli.error("train", *job, "--model", "logistic", "--weight", "w")
    assert complaint in error and "line 9" in error


def test_weights_too_uneven_for_sealed_are_refused():
    x, y = synthetic("ridge", rows=30_000)
    with pytest.raises(CapacityError, match="times their mean; cap the largest"):
        VerticalRidge(protocol="sealed", **PLAIN).fit(x, y, np.append(1e12, np.ones(29_999)))


@pytest.mark.parametrize(("protocol", "ratio"), [("sealed", 1e3), ("gram", 1e6)])
def test_weights_that_are_lost_in_rounding_get_a_warning(protocol, ratio):
    model, light = VerticalRidge(protocol=protocol, **ALL), np.arange(300) < 20
    model.fit(*synthetic("ridge"), np.where(light, 1, ratio / 100))
    with pytest.warns(UserWarning, match="20 rows weigh under about .* cap the largest"):
        model.fit(*synthetic("ridge"), np.where(light, 1, ratio))


def test_sealed_names_weights_on_a_scale_that_it_cannot_state():
    with pytest.raises(DataError, match="scale them to about 1"):
        VerticalRidge(protocol="sealed", **PLAIN).fit(*synthetic("ridge"), np.full(300, 1e100))


# Several classes.


def test_a_warning_follows_the_class_that_did_not_converge():
    fine, stalled, cut = Verdict(150, True, 6), Verdict(90, False, 5), Verdict(9, False, 10)
    assert Verdict.together([fine, stalled], 200, 10).limit is Limit.NEITHER
    assert Verdict.together([fine, cut], 200, 10).limit is Limit.PASSES
    assert Verdict.together([fine, Verdict(200, False)], 200, 0).limit is Limit.ROUNDS


@pytest.mark.parametrize("protocol", CLASSIFIERS)
def test_each_class_is_fitted_against_the_rest(cli, protocol):
    job = ["train", *as_files(X, THREE), "--model", "logistic", "--protocol", protocol]
    job += ["--penalty", "l2", "--test-fraction", 0, "--score-step", 0]
    result = cli.json(*job, "--out", "m")
    cli.ok("predict", "m", *flags(TWO_FILES), "--out", "scores.csv")
    each = []
    for name, fit in result["by_class"].items():
        q = np.array([x for party in "ab" for x in fit["coefficients"][party].values()])
        assert abs(logistic_excess(q, fit["intercept"], X, 1 * (name == THREE))) < 0.002
        each.append(1 / (1 + np.exp(-X @ q - fit["intercept"])))
    scores = pd.read_csv("scores.csv")
    assert [*scores] == ["id", "probability_p", "probability_q", "probability_r", "prediction"]
    assert scores.iloc[:, 1:4].T.to_numpy() == pytest.approx(each / np.sum(each, 0), abs=1e-5)
    assert (scores.prediction == np.take([*"pqr"], np.argmax(each, axis=0))).all()
    one = cli.json(*job, "--positive", "p")
    assert one["intercept"] == pytest.approx(result["by_class"]["p"]["intercept"], rel=0.05)


def test_an_estimator_has_a_row_of_coefficients_for_each_class():
    model = VerticalLogisticRegression(**ALL).fit(X, THREE)
    assert model.coef_.shape == (3, 6) and model.score(X, THREE) > 0.5
    assert model.decision_function(X) == pytest.approx(X @ model.coef_.T + model.intercept_, 1e-3)
    assert (model.classes_[model.predict_proba(X).argmax(axis=1)] == model.predict(X)).all()


@pytest.mark.parametrize(
    "label",
    [np.arange(300), X[:, 0].round(1), np.arange(300) % 40, [f"n{k % 60}" for k in range(300)]],
    ids=["an ID", "a measurement", "an age", "a name"],
)
def test_a_label_that_is_no_class_is_refused(cli, label):
    error = cli.error("train", *as_files(X, label), "--model", "logistic")
    assert "looks like an ID or a measurement" in error


# Counts.


@pytest.mark.parametrize("level", [-3, 0, 6])
@pytest.mark.parametrize("weighted", [False, True])
def test_counts_are_scikit_learns(level, weighted):
    x, y, exposure = counts(level=level)
    weights = WEIGHTS * weighted + 1
    model = VerticalPoissonRegressor(3, alpha=5, **ALL)
    model.fit(x, y, weights if weighted else None, exposure)
    other = PoissonRegressor(alpha=2 * 5 / (weights @ exposure), tol=1e-10, max_iter=999)
    best = pooled(other, x, y / exposure, weights * exposure)

    def half_deviance(z):
        return exposure * np.exp(z) - y - y * (z - np.log(np.maximum(y, 1) / exposure))

    assert abs(excess((model.coef_, model.intercept_), best, half_deviance, x, weights, 5)) < 0.002
    expected = exposure * np.exp(x @ model.coef_ + model.intercept_)
    assert model.predict(x, exposure) == pytest.approx(expected, rel=1e-4)


def test_tiny_rates_give_the_model_of_the_counts_behind_them():
    x, y, _ = counts()
    whole, tiny = (VerticalPoissonRegressor(alpha=k, **ALL).fit(x, k * y) for k in (1, 1e-6))
    assert tiny.coef_ == pytest.approx(whole.coef_, abs=5e-3)


def test_counts_from_files_on_a_coreset(cli):
    x, y, exposure = counts(4000)
    job = ["train", *as_files(x, y, years=exposure), "--model", "poisson", "--exposure", "years"]
    result = cli.json(*job, "--protocol", "sealed", "--coreset", 800, "--seed", 1, "--out", "m")
    q = [x for party in "ab" for x in result["coefficients"][party].values()]
    assert q == pytest.approx(np.linspace(-0.4, 0.5, 6), abs=0.1)
    assert result["difference"]["deviance"]["high"] < 0
    cli.ok("predict", "m", *flags(TWO_FILES), "--out", "scores.csv", "--score-step", 0)
    expected = exposure * np.exp(x @ q + result["intercept"])
    assert pd.read_csv("scores.csv").prediction.to_numpy() == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        (["--model", "poisson", "--protocol", "gram"], "use sealed for poisson"),
        (["--model", "poisson", "--protocol", "shuffled"], "use sealed for poisson"),
        (["--model", "poisson", "--exposure", "x0"], "empty or not above 0"),
        (["--model", "poisson", "--class-weight", "balanced"], "poisson has no classes"),
        (["--model", "ridge", "--exposure", "x0"], "--exposure is for counts"),
        (["--model", "ridge", "--threshold", 0.3], "no positive class"),
        (["--model", "ridge", "--weight", "x5"], "no weight column 'x5'"),
        (["--model", "ridge", "--weight", "y"], "names the ID or the label"),
        (
            ["--model", "ridge", "--protocol", "gram", "--refine", 2],
            "makes no passes over all rows",
        ),
        (["--model", "ridge", "--bins", 1], "--bins is out of range"),
        (["--model", "ridge", "--lambda", "1,-1"], "--lambda is out of range"),
        (["--model", "ridge", "--lambda", ",".join(map(str, range(1, 14)))], "over 12 values"),
    ],
)
def test_options_that_do_not_fit_are_refused(cli, options, complaint):
    assert complaint in cli.error("train", *as_files(*counts()[:2]), *options)


def test_a_negative_count_is_refused(cli):
    x, y, _ = counts()
    assert "no number that poisson fits" in cli.error(
        "train", *as_files(x, y - 1), "--model=poisson"
    )


@pytest.mark.parametrize("option", [{"alpha": [1, 2]}, {"bins": 4}, {"class_weight": "balanced"}])
def test_privacy_does_not_claim_to_cover_them(cli, option):
    as_files(X, Y)
    job = {"id": "id", "label": "y", "model": "logistic", **option, **PLAIN}
    with pytest.raises(SettingsError, match="differential privacy here does not cover"):
        secure_vfl.train(TWO_FILES, epsilon=1, delta=1e-6, schema={}, **job)


# Bins.


@pytest.mark.parametrize("protocol", CLASSIFIERS)
def test_bins_fit_what_a_line_cannot_and_serve_new_rows(cli, protocol):
    x = np.random.default_rng(0).normal(size=(1000, 2))
    job = ["train", *as_files(x, 1 * (np.abs(x[:, 1]) > 0.84)), "--model", "logistic", "--seed", 1]
    assert cli.json(*job)["test"]["auc"] < 0.6
    result = cli.json(*job, "--protocol", protocol, "--bins", 5, "--out", "m")
    assert result["test"]["auc"] > 0.95 and len(result["coefficients"]["b"]) == 5
    as_files(np.array([[0, -1e9], [0, 0], [0, 1e9], [0, np.nan]]), 0)
    cli.ok("predict", "m", *flags(TWO_FILES), "--out", "scores.csv")
    assert [*pd.read_csv("scores.csv").prediction] == [1, 0, 1, 0]


# Lists of λ.


@pytest.mark.parametrize("protocol", ["gram", "gradient", "sealed"])
def test_a_list_keeps_the_lambda_that_suits_rows_apart_from_the_test_rows(cli, protocol):
    x, y = synthetic("ridge")
    job = ["train", *as_files(x, y), "--model", "ridge", "--protocol", protocol, "--seed", 1]
    result = cli.json(*job, "--lambda", "1e5,1,3000", "--out", "m")
    assert result["lambda"] == result["settings"]["lambda"] == 1
    assert [own["lambda"] for own in result["validation"]] == [1e5, 3000, 1]
    assert (result["rows"], result["validation_rows"], result["test_rows"]) == (192, 48, 60)
    names = {own["name"] for own in result["disclosures"]}
    assert "chosen-lambda" in names and ("every-fit" in names) == (protocol != "sealed")
    tested = pd.read_csv("m/test-scores.csv")
    cli.ok(*job, "--out", "single")
    assert tested.id.equals(pd.read_csv("single/test-scores.csv").id)
    y[tested.id] = 0  # The test rows' labels have no say.
    as_files(x, y)
    again = cli.json(*job, "--lambda", "1e5,1,3000")
    losses = [[own["loss"] for own in run["validation"]] for run in (result, again)]
    assert losses[0] == pytest.approx(losses[1], rel=0.02)


def test_each_fit_of_a_list_is_that_of_its_own_lambda():
    x, y = np.random.default_rng(0).normal(size=(2, 60, 20))
    job = {"model": "ridge", "lambda": [0.01, 3, 30, 300], "score_step": 0}
    losses = [
        [
            own["loss"]
            for own in train(x, y[:, 0], 2, protocol=name, **job).parties["party1"].validation
        ]
        for name in PROTOCOLS
    ]
    assert losses == pytest.approx(np.tile(losses[0], (3, 1)), rel=1e-3)
    assert np.diff(losses[0]).min() > 0.01
    assert VerticalRidge(alpha=[1e-3, 1e3], random_state=0, **PLAIN).fit(x, y[:, 0]).alpha_ == 1e3


def test_the_fits_of_a_list_share_one_gram_pass():
    run = train(X, Y, model="logistic", protocol="gram", **{"lambda": [1, 2, 3]})
    one = train(X[:240], Y[:240], model="logistic", protocol="gram")
    spent = [own.meter.cost()["bytes"]["by_phase"]["train"] for own in (run, one)]
    assert spent[0] < 1.05 * spent[1]


# Cost, and roles on their own machines.


@pytest.mark.parametrize("coreset", [40, "none"])
@pytest.mark.parametrize(
    ("protocol", "label", "options"),
    [
        ("shuffled", THREE, {"class_weight": "balanced"}),
        ("shuffled", Y, {"lambda": [1, 9], "weights": WEIGHTS[:90] + 1, "sampler": "two-stage"}),
        ("gram", THREE, {"lambda": [1, 9]}),
        ("sealed", THREE, {"class_weight": "balanced"}),
        ("sealed", Y, {"lambda": [1, 9, 900], "parties": 2}),
        ("sealed", X[:, 0], {"model": "ridge", "weights": WEIGHTS[:90] + 1}),
        ("sealed", counts()[1], {"model": "poisson", "parties": 2}),
    ],
    ids=range(7),
)
def test_they_cost_what_the_formulas_say(protocol, label, options, coreset):
    job = {"model": "logistic", "max_rounds": 2, "test_fraction": 0.1, **SHORT_KEY} | options
    check_cost(train(X[:90], label[:90], protocol=protocol, coreset=coreset, **job))


@pytest.mark.parametrize("protocol", CLASSIFIERS)
def test_between_programs_a_broken_job_goes_on_from_the_fit_that_it_was_in(
    cli, address, monkeypatch, protocol
):
    job = [*as_files(X, THREE, w=WEIGHTS + 1), "--model", "logistic", "--weight", "w", "--seed", 1]
    job += ["--protocol", protocol, "--tol", 1e-7, "--lambda", "1,1000"]
    job += ["--release-coefficients"] * (protocol == "sealed")
    cli.ok("init", "f", "--address", address, *job)
    cli.ok("run", "f/b", "--approve", "--accept-exposed-records")  # Three columns, three scores.
    roles = [path.name for path in Path("f").iterdir() if path.is_dir()]
    owner, name = (descent, "_steadying") if protocol == "sealed" else (gram_pass, "expand_at_zero")
    begin, begun = getattr(owner, name), []

    def cut(*arguments):
        if len(begun) == 3:
            begun.append("cut")
            raise ProtocolError("a power cut")
        begun.append("fit")
        return begin(*arguments)

    monkeypatch.setattr(owner, name, cut)
    with threads(*roles) as running:
        assert all(own.exception() for own in running.values())
    with threads(*roles) as running:
        apart = {role: own.result() for role, own in running.items()}
    assert any("Resumed" in note for own in apart.values() for note in own["notes"])
    assert protocol != "sealed" or begun.count("fit") == 6  # None is fitted twice.
    together = cli.json("train", *job)["by_class"]
    assert [*apart["b"]["by_class"]] == ["class 1", "class 2", "class 3"]
    for party in "ab":
        for own, fit in zip(apart[party]["by_class"].values(), together.values(), strict=True):
            expected = pytest.approx(fit["coefficients"][party], rel=0.02, abs=1e-3)
            assert own["coefficients"] == {party: expected}
    stored = json.loads(Path("f/b/b.model.json").read_text())
    assert "target" not in stored or not stored["target"]


@pytest.mark.parametrize(
    ("agreed", "complaint"),
    [(["--classes", 3], "agreed on no weights"), (["--weighted"], "agreed on 2")],
)
def test_a_label_party_must_hold_what_the_federation_agreed(cli, address, agreed, complaint):
    job = ["--model", "logistic", "--protocol", "sealed"]
    cli.ok("init", "f", "--address", address, *as_files(X, THREE, w=WEIGHTS), *job, "--weight", "w")
    cli.ok(
        "federate",
        *Path("f").glob("*/*.crt"),
        "--label-party",
        "a",
        *job,
        *agreed,
        "--address",
        address,
        "--out",
        "f/a/federation.toml",
    )
    assert complaint in cli.error("run", "f/a", "--wait", 1)
