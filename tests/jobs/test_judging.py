"""Whether a model is good enough: the baseline, the figures, the warnings and the page."""

import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from federations import (
    EXACT,
    EXAMPLE,
    PAPERS_FLAGS,
    PLAIN,
    TWO_FILES,
    as_files,
    flags,
    standardised,
    synthetic,
)
from scipy.special import expit
from sites import threads
from sklearn import metrics as reference
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, Ridge

from secure_vfl import SettingsError, VerticalLogisticRegression, load_model
from secure_vfl.models import comparison, metrics
from secure_vfl.models.families import FAMILIES
from secure_vfl.models.newton import Examples, newton
from secure_vfl.models.objective import Penalty

X, Y = synthetic("logistic", rows=1000)
LOGISTIC = ["--model", "logistic", "--seed", 1]


@pytest.mark.parametrize("protocol", ["gram", "sealed"])
@pytest.mark.parametrize("model", ["logistic", "ridge"])
def test_the_baseline_is_the_label_partys_own_fit_on_all_its_training_rows(cli, model, protocol):
    x, y = synthetic(model, rows=1000)
    job = ["--model", model, "--protocol", protocol, "--penalty", "l2", "--coreset", 300]
    job += ["--sampler", "paper"]
    result = cli.json("train", *as_files(x, y), *job, "--seed", 1, "--out", "m")
    rows = pd.read_csv("m/test-scores.csv")
    trained = np.delete(np.arange(1000), rows.id)
    own = (x[:, :3] - x[trained, :3].mean(axis=0)) / x[trained, :3].std(axis=0)
    assert result["baseline"].keys() == result["test"].keys() == result["difference"].keys()
    if model == "ridge":
        alone = Ridge(1).fit(own[trained], y[trained]).predict(own[rows.id])
        name, measure, columns = "rmse", reference.root_mean_squared_error, "prediction"
    else:
        other = LogisticRegression(C=0.5, tol=1e-9).fit(own[trained], y[trained])
        alone = other.predict_proba(own[rows.id])[:, 1]
        name, measure, columns = "log_loss", reference.log_loss, "probability"
    assert rows[f"baseline_{columns}"].to_numpy() == pytest.approx(alone, rel=1e-3)
    assert result["baseline"][name] == pytest.approx(measure(y[rows.id], alone), rel=1e-4)
    assert result["test"][name] == pytest.approx(measure(rows.label, rows[columns]))
    difference = result["difference"][name]
    assert difference["value"] == pytest.approx(result["test"][name] - result["baseline"][name])
    assert difference["low"] < difference["value"] < difference["high"]


def test_without_test_rows_there_is_no_baseline_and_no_stale_scores(cli):
    job = ["train", *as_files(X, Y), *LOGISTIC, "--out", "m"]
    cli.ok(*job)
    assert Path("m/test-scores.csv").stat().st_mode & 0o777 == 0o600
    assert "baseline" not in cli.json(*job, "--test-fraction", 0)
    assert (
        not Path("m/test-scores.csv").exists() and "not tested" in Path("m/model.html").read_text()
    )


def test_the_interval_covers_the_true_difference_95_times_in_100(rng):
    def measured(rows):
        strong, weak = rng.normal(size=(2, rows))
        labels = 1.0 * (rng.random(rows) < expit(strong + weak))
        return lambda some: [
            metrics.classification(labels[some], z[some]) for z in (strong + weak, strong)
        ]

    first, second = measured(400_000)(slice(None))
    found = [comparison.differences(np.arange(300), measured(300)) for _ in range(100)]
    for name in ("auc", "log_loss", "brier"):
        truth = first[name] - second[name]
        assert 88 <= sum(own[name]["low"] < truth < own[name]["high"] for own in found) < 100


def test_weighted_metrics_and_a_threshold_match_scikit_learn(rng):
    labels, margins = 1.0 * rng.integers(2, size=200), rng.normal(size=200).round(1)
    weights = rng.random(200)
    found, weighted = (
        metrics.classification(labels, margins, weights, 0.3),
        {"sample_weight": weights},
    )
    for name, measure, scores in [
        ("auc", reference.roc_auc_score, margins),
        ("average_precision", reference.average_precision_score, margins),
        ("brier", reference.brier_score_loss, expit(margins)),
        ("f1", reference.f1_score, expit(margins) > 0.3),
        ("precision", reference.precision_score, expit(margins) > 0.3),
        ("recall", reference.recall_score, expit(margins) > 0.3),
    ]:
        assert found[name] == pytest.approx(measure(labels, scores, **weighted)), name
    deviance = reference.mean_poisson_deviance(labels, np.exp(margins), **weighted)
    assert metrics.counts(labels, margins, weights)["deviance"] == pytest.approx(deviance)


def test_calibration_and_the_threshold_follow_from_the_test_scores(cli):
    result = cli.json("train", *as_files(X, Y), *LOGISTIC, "--threshold", 0.2, "--out", "m")
    rows = pd.read_csv("m/test-scores.csv").sort_values("probability")
    means = rows[["probability", "label"]].to_numpy().reshape(10, 20, 2).mean(axis=1)
    found = [[own["predicted"], own["observed"]] for own in result["calibration"]["joint"]]
    assert found == pytest.approx(means)
    assert (rows.prediction == (rows.probability > 0.2)).all()
    assert result["test"]["recall"] == pytest.approx(rows.prediction[rows.label == 1].mean())
    for threshold, option in [(0.2, []), (0.7, ["--threshold", 0.7])]:
        cli.ok("predict", "m", *flags(TWO_FILES), "--out", "scores.csv", *option)
        scores = pd.read_csv("scores.csv")
        assert (scores.prediction == (scores.probability > threshold)).all()
    model = VerticalLogisticRegression(threshold=0.2, **PLAIN).fit(X, Y)
    assert (model.predict(X) == (model.predict_proba(X)[:, 1] > 0.2)).all()


@pytest.mark.parametrize("threshold", ["0.3", np.float32(3), 0, np.nan])
def test_a_threshold_must_be_a_probability(cli, threshold):
    cli.ok("train", *as_files(X, Y), *LOGISTIC, "--out", "m")
    with pytest.raises(SettingsError, match="`threshold` is out of range"):
        load_model("m").predict(TWO_FILES, threshold=threshold)
    with pytest.raises(SettingsError, match="`threshold` is out of range"):
        VerticalLogisticRegression(threshold=threshold, **PLAIN).fit(X, Y)


@pytest.mark.parametrize(
    ("options", "remedy"),
    [
        (
            ["--coreset", 60, *PAPERS_FLAGS],
            "--refine 10 or a larger --coreset, or --protocol sealed",
        ),
        (["--coreset", 60, "--protocol", "sealed"], "--refine 10 or a larger --coreset"),
        (["--coreset", "none", "--lambda", 0], "try a larger --lambda"),
        (["--coreset", "none", "--protocol", "gram"], "a stand-in for the loss"),
    ],
)
def test_a_joint_model_that_is_the_worse_says_so_with_the_remedy(cli, rng, options, remedy):
    x = rng.normal(size=(600, 24))
    y = 1 * (2 * x[:, 0] + rng.logistic(size=600) > 0)
    (warning,) = [
        own
        for own in cli.json("train", *as_files(x, y), *LOGISTIC, *options)["warnings"]
        if "joint model" in own
    ]
    assert "worse than a's columns alone" in warning and remedy in warning


def test_one_that_is_the_better_does_not(cli):
    assert "joint model is worse" not in cli.ok("train", *as_files(X, Y), *LOGISTIC) + cli.err


def test_a_rare_class_gets_a_good_model_or_is_sent_to_sealed(cli, rng):
    x = rng.normal(size=(20_000, 4))
    y = 1 * (x[:, 0] + x[:, 3] + rng.logistic(size=20_000) > 6)
    job = ["train", *as_files(x, y), *LOGISTIC]
    warnings = cli.json(*job, *PAPERS_FLAGS)["warnings"]
    assert any("rarer class" in own and "sealed" in own for own in warnings)
    sealed, whole = cli.json(*job), cli.json(*job, "--protocol", "shuffled")
    assert sealed["test"]["auc"] > whole["test"]["auc"] - 0.01


# Convergence.


def shortfall(model, x, y, kind, strength):
    penalty = Penalty.of(kind, strength, x.shape[1] + 1, x.shape[1])
    ours = np.append(model.coef_[0] * x.std(axis=0), model.intercept_ + x.mean(0) @ model.coef_[0])
    x, family = np.column_stack([standardised(x), np.ones(len(x))]), FAMILIES["logistic"]
    best = newton(lambda: [Examples(x, y)], family, penalty)
    found, least = (family.loss(y, x @ q).sum() + penalty(q) for q in (ours, best))
    return found / least - 1


def with_extreme_values(size=1e4):
    rng = np.random.default_rng(3)
    x = rng.normal(size=(1000, 8))
    y = 1 * (x @ [0.5, -1.3, 0, -2.4, 0.6, -0.5, 0.3, 0.9] + rng.logistic(size=1000) > 0)
    x[0, 0], x[1, 6], y[:2] = size, size, 1
    return x, y


def test_extreme_values_do_not_stop_a_fit_short():
    x, y = with_extreme_values()
    model = VerticalLogisticRegression(alpha=0, protocol="shuffled", **EXACT, **PLAIN).fit(x, y)
    assert model.converged_ and shortfall(model, x, y, "l2", 0) < 1e-3


def test_or_sealed_says_that_it_could_not_follow_them():
    x, y = with_extreme_values(1e6)
    model = VerticalLogisticRegression(alpha=0, coreset=None, protocol="sealed", **PLAIN)
    assert shortfall(model.fit(*(mild := with_extreme_values(300))), *mild, "l2", 0) < 1e-3
    with pytest.warns(ConvergenceWarning, match="tame extreme values with `bins`"):
        assert not model.fit(x, y).converged_


def test_and_so_do_its_passes():
    x, y = with_extreme_values(1e6)
    model = VerticalLogisticRegression(alpha=0, coreset=600, protocol="sealed", refine=12, **PLAIN)
    for _ in range(6):  # No seed fixes the rotation, and unchecked passes err in two of three.
        with pytest.warns(ConvergenceWarning):
            assert not model.fit(x, y).converged_ and shortfall(model, x, y, "l2", 0) > 0.01


def with_rare_flags(seed):
    rng = np.random.default_rng(seed)
    x = 1.0 * (rng.random((300, 40)) < np.geomspace(0.01, 0.4, 40))
    x = x[:, x.any(axis=0)]
    return x, 1 * (x @ rng.normal(0, 8, x.shape[1]) + rng.logistic(size=300) > 0)


def test_nor_do_rare_flags_whose_coefficients_have_overshot():
    x, y = with_rare_flags(43)
    model = VerticalLogisticRegression(alpha=1e-3, min_support=0, margin_step=0, **PLAIN)
    assert model.fit(x, y).converged_ and 0 <= shortfall(model, x, y, "l1", 1e-3) < 1e-3


def test_the_noise_of_rounded_margins_is_not_taken_for_an_overshoot():
    x, y = with_rare_flags(43)
    options = {"min_support": 0, "score_step": 0.0625, "margin_step": 0.0625}
    model = VerticalLogisticRegression(alpha=0.1, **options, **PLAIN).fit(x, y)
    assert model.converged_ and 0 <= shortfall(model, x, y, "l1", 0.1) < 1e-3


# The page.


def test_the_page_stands_alone_and_keeps_users_text_as_text(cli):
    job = as_files(X, np.take(["<i>no", "=yes()"], Y), **{"<script>x": X[:, 0] ** 2})
    result = cli.json("train", *job, *LOGISTIC, "--out", "m")
    page = Path("m/model.html").read_text("utf-8")
    assert not re.search(r"<script|<i>|src=|href=|url\(", page) and "&lt;script&gt;x" in page
    assert page.count("<svg") == 2 and page.count("<polyline") == 4
    for figure in (result["test"]["ks"], result["baseline"]["auc"]):
        assert f"{figure:.4f}" in page
    assert all(own in page for own in ("x5", "Cost", "What each role learned", "a&#39;s own"))
    assert ",'=yes()," in Path("m/test-scores.csv").read_text()


@pytest.mark.parametrize("protocol", ["shuffled", "sealed"])
def test_between_programs_a_page_holds_only_what_its_party_may_know(cli, address, protocol):
    job = [*as_files(X, np.take(["repaid", "defaulted"], Y)), *LOGISTIC, "--protocol", protocol]
    job += ["--release-coefficients", "--test-fraction", 0.4] * (protocol == "sealed")
    cli.ok(
        "init",
        "f",
        "--address",
        address,
        *job,
        "--coreset",
        200,
        "--sampler",
        "paper",
        "--refine",
        1,
    )
    with threads(*(path.name for path in Path("f").iterdir() if path.is_dir())) as running:
        label_party, partner = (running[name].result() for name in "ab")
    assert {"baseline", "gap"} <= label_party.keys() and not {"baseline", "gap"} & partner.keys()
    assert {path.parent.name for path in Path("f").glob("*/model.html")} == {"a", "b"}
    opened = [path.parent.name for path in Path("f").glob("*/test-scores.csv")]
    assert opened == ["a"] * (protocol != "sealed")
    first, second = (Path(f"f/{name}/model.html").read_text("utf-8") for name in "ab")
    auc = f"{label_party['test']['auc']:.4f}"
    for ours, theirs in [("<td>x0<", "<td>x5<"), ("repaid", "page of b"), (auc, "Only a sees")]:
        assert ours in first and ours not in second and theirs in second and theirs not in first


def test_the_walkthrough_runs_and_finds_what_its_page_says(cli):
    page = (EXAMPLE.parent / "docs" / "judging.md").read_text("utf-8").replace("\\\n", "")
    page = page[: page.index("## The baseline")]
    shutil.copytree(EXAMPLE, "parties")
    job, runs = "", []
    for line in "".join(re.findall(r"```sh\n(.*?)```", page, re.DOTALL)).splitlines():
        words = shlex.split(line.replace("$JOB", job))
        if words[0] == "secure-vfl":
            runs.append(cli.json(*words[1:], "--scheme", "insecure-plain"))
        else:
            job = words[0].removeprefix("JOB=")
    survey, insurer, chosen, checked, scorecard = runs
    assert survey["difference"]["auc"]["low"] < 0 < insurer["difference"]["auc"]["low"]
    assert insurer["gap"] < 1e-3 and chosen["lambda"] == 1 and chosen["test"]["recall"] > 0.45
    assert max(x for own in checked["variance_inflation"].values() for x in own.values()) < 1.4
    assert 0 < checked["test"]["auc"] - scorecard["test"]["auc"] < 0.02
    assert all(Path(name).exists() for name in re.findall(r"`(model/[\w.-]+)`", page))
