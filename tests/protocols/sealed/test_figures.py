"""The test and the choice of λ on shares: how near the figures are, and how little is opened."""

from dataclasses import replace

import numpy as np
import pytest
from federations import check_cost, counts, synthetic
from pairs import A, B, recorded, sealed

from secure_vfl.jobs import one_process
from secure_vfl.lab.audit import sealed_sums
from secure_vfl.lab.audit.recording import record
from secure_vfl.mpc.runners import check_bounds
from secure_vfl.protocols.sealed import held_out, judging, tallies
from secure_vfl.protocols.sealed.figures import with_intervals

ROWS = 2000
WEIGHTS = np.random.default_rng(1).lognormal(size=ROWS)
X, NUMBER = synthetic("ridge", ROWS)
CLASS, THREE = 1 * (NUMBER > 103), np.digitize(NUMBER, [92, 104])
HALF = {"test_fraction": 0.5, "coreset": 200}
OPENED = "opened test-figures"
JOBS = {
    "two classes": (X, CLASS, {"scheme": "lattice"}),
    "weights, three parties": (X, CLASS, {"weights": WEIGHTS, "parties": 3, "score_step": 0.3}),
    "a rare class": (X, 1 * (NUMBER > 128), {"class_weight": "balanced", "penalty": "l1"}),
    "three classes": (X, THREE, {"weights": WEIGHTS}),
    "numbers": (X, NUMBER, {"model": "ridge", "weights": WEIGHTS, "score_step": 0}),
    "skewed numbers": (X, -np.exp(NUMBER.clip(max=140) / 15), {"model": "ridge"}),
    "counts": (*counts(ROWS)[:2], {"model": "poisson", "exposure": counts(ROWS)[2]}),
    "large counts": (*counts(ROWS, 6)[:2], {"model": "poisson", "exposure": counts(ROWS)[2]}),
}


@pytest.mark.parametrize(("x", "y", "options"), JOBS.values(), ids=JOBS)
def test_the_figures_are_those_of_the_exact_scores(monkeypatch, x, y, options):
    monkeypatch.setattr("secure_vfl.lab.audit.recording.MOST_HELD", 10**6)
    monkeypatch.setattr(tallies, "BLOCK_MARGINS", 700)
    seen = recorded(x, y, **HALF, **options)
    check_cost(seen.run)
    check_bounds([view.held.get("bound", []) for view in seen.views.values()])
    shared, exact = seen.run.parties[A].on_shares, seen.run.parties[A].assessment
    assert [*shared.metrics[0]] == [*exact.metrics[0]]
    for name, value in exact.metrics[0].items():
        ours, theirs = shared.differences[name], exact.differences[name]
        near = {"abs": 0.02 if ours["low"] is None else 0.002, "rel": 0.007}
        if "weights" in options and name in (
            "f1",
            "precision",
            "recall",
            "balanced_accuracy",
            "accuracy",
        ):
            near["abs"] = 0.01  # They are counted in whole people.
        assert shared.metrics[0][name] == pytest.approx(value, **near), name
        assert shared.metrics[1][name] == pytest.approx(exact.metrics[1][name], 1e-5), name
        assert ours["value"] == pytest.approx(shared.metrics[0][name] - shared.metrics[1][name])
        assert (ours["low"] is None) == (name in ("ks", "average_precision"))
        if ours["low"] is not None and name not in ("precision", "f1"):  # Those may rest on few.
            assert 0.5 < (ours["high"] - ours["low"]) / (theirs["high"] - theirs["low"]) < 2, name
    for (joint, _), (truth, _) in zip(shared.calibration, exact.calibration, strict=True):
        spread = np.std(y) if not shared.classes else 0.7
        assert len(joint) == 10
        for key in ("predicted", "observed") if len(truth) == 10 else ():
            assert [x[key] for x in joint] == pytest.approx([x[key] for x in truth], abs=spread / 5)
    for (joint, _), (truth, _) in zip(shared.curves, exact.curves, strict=True):
        assert joint[3:, 1] == pytest.approx(np.interp(joint[3:, 0], *truth.T), abs=0.06)


def test_an_interval_is_the_spread_of_its_groups():
    seen = recorded(X, CLASS, **HALF)
    result, held = seen.run.parties[A], seen.views[A].held
    *_, joint, alone = result.assessment.scores
    y = held["known"][0].labels[:, 0]
    changes = np.logaddexp(0, joint) - y * joint - np.logaddexp(0, alone) + y * alone
    error = changes.reshape(-1, tallies.GROUPS).mean(0).std(ddof=1) / np.sqrt(tallies.GROUPS)
    found = result.on_shares.differences["log_loss"]
    assert found["high"] - found["value"] == pytest.approx(2.093 * error, rel=0.1)


def test_margins_beyond_the_bins_count_in_full(rng):
    x = rng.normal(size=(ROWS, 2))
    y, (job, tables) = 1 * (x[:, 1] > 0), sealed(x, 1 * (x[:, 1] > 0), **HALF)
    test = record(job, tables).partition.test
    y[test[:20]] ^= 1
    x[test[:20]] *= 9
    x[test[20], 1] *= 1e12  # It is shrunk, and stays on its side.
    result = recorded(x, y, **HALF).run.parties[A]
    assert result.test["log_loss"] > 0.5
    for name in ("log_loss", "auc"):
        assert result.on_shares.metrics[0][name] == pytest.approx(result.test[name], rel=0.005)


@pytest.mark.parametrize(("y", "model"), [(CLASS, "logistic"), (NUMBER, "ridge")])
def test_only_a_few_rounded_sums_are_opened_and_the_audit_models_them_all(y, model):
    seen = recorded(X, y, model=model, test_fraction=0.15, coreset=200)
    held = seen.views[A].held
    assert {name for name in seen.views[B].held if name.startswith("opened")} == set()
    kinds = {"opened anchor", "opened rotated-gradients", OPENED}
    assert {name for name in held if name.startswith("opened")} == kinds
    (plots,), lists = ([x for x in held[OPENED] if x.ndim == k] for k in (3, 1))
    clear, real = sealed_sums.really_opened(seen)
    assert sorted(real) == sorted([*np.concatenate(lists), *plots.ravel()])
    count = len(with_intervals(seen.job.settings))
    sums, spreads = np.split(real[: -plots.size], [-count])
    assert plots.shape == (1, 3 + (model == "logistic"), 2) and len(sums) + len(spreads) <= 14
    assert not any((x % 1).any() for x in (plots, 1024 * sums, 4 * spreads))
    result = seen.run.parties[A]
    offset, factor = result.part.target.margin_units
    margins = (result.assessment.scores.joint - offset) / factor
    modelled = clear.opened(margins[:, None])
    assert modelled[: len(sums)] == pytest.approx(sums, abs=0.003)
    assert modelled[len(sums) :] == pytest.approx([*spreads, *plots.ravel()], abs=1)


def test_the_plots_count_a_rare_class_only_in_twos():
    seen = recorded(X, 1 * (NUMBER > 128), **HALF)
    (joint, _), *_ = seen.run.parties[A].on_shares.calibration
    positives = np.array([x["observed"] * x["rows"] for x in joint])
    assert positives.sum() > 10 and positives / 2 == pytest.approx(np.rint(positives / 2), abs=0.01)


def few_positives():
    y = 0 * CLASS
    y[NUMBER.argsort()[-12:]] = 1
    return y


def repeated(job, tables, rows_each=20):
    people = np.arange(ROWS) // rows_each
    return job, {name: replace(table, people=people) for name, table in tables.items()}


@pytest.mark.parametrize(
    "job",
    [
        lambda: sealed(X, CLASS, test_fraction=99 / ROWS),
        lambda: repeated(*sealed(X, CLASS, **HALF)),
        lambda: sealed(X, few_positives(), **HALF),
        lambda: sealed(
            X, NUMBER, model="ridge", weights=np.where(np.arange(ROWS) % 50, 1, 900), **HALF
        ),
    ],
    ids=["few rows", "few people", "a rare class", "a heavy weight"],
)
def test_sums_over_few_people_are_not_opened(job):
    seen = record(*job(), readable=True)
    assert seen.run.parties[A].on_shares is None
    assert all(np.ptp(x) == 0 for x in seen.views[A].held.get(OPENED, ()))


def test_of_several_classes_only_the_rare_one_is_left_out():
    y = np.where(few_positives(), 2, CLASS)
    result = recorded(X, y, **HALF).run.parties[A]
    assert 0.5 < result.on_shares.metrics[0]["auc"] < 1
    assert not any(x["observed"] for x in result.on_shares.calibration[2][0])


@pytest.mark.parametrize("model", ["ridge", "poisson"])
@pytest.mark.parametrize("wild", ["a label", "its own cell", "two cells"])
def test_someone_who_would_make_up_a_sum_is_left_out_of_both_models_figures(model, wild):
    x, y, _ = counts(ROWS)
    usual = recorded(x, y, model=model, **HALF)
    rows = usual.partition.test[:2]
    if wild == "a label":
        y[rows[0]] = 150
    else:
        x[rows[: 1 + (wild == "two cells")], 0] = -900 if model == "ridge" else -35
    seen = recorded(x, y, model=model, **HALF)
    assert seen.run.parties[A].test["rmse"] > 2 * usual.run.parties[A].test["rmse"]
    for found, expected in zip(
        *(x.run.parties[A].on_shares.metrics for x in (seen, usual)), strict=True
    ):
        assert found == pytest.approx(expected, rel=0.02, abs=0.005)


@pytest.mark.parametrize(("model", "name"), [("ridge", "r2"), ("poisson", "d2")])
def test_equal_test_labels_leave_the_explained_share_undefined(model, name):
    x, y, _ = counts(ROWS)
    y[recorded(x, y, model=model, max_rounds=1, **HALF).partition.test] = 3
    found = recorded(x, y, model=model, **HALF).run.parties[A].on_shares.metrics[0]
    assert found[name] is None and found["rmse"] > 0


def test_hits_and_alarms_are_in_whole_people_whatever_the_rows_weigh():
    seen = record(*repeated(*sealed(X, CLASS, weights=WEIGHTS, **HALF), 4), readable=True)
    (steps,), known = seen.views[A].held["steps"], seen.views[A].held["known"][0]
    people = np.unique(seen.run.parties[A].local.rows.test.people, return_inverse=True)[1]
    each = np.bincount(people, known.weights[:, 0])
    assert (steps[0, -1] == round(1 / (each @ each))).all() and steps[0, -1, 0] < 250


def validation(monkeypatch, x, y, **options):
    """What the label party's role got, and the exact losses."""
    seen, whole = {}, one_process.whole
    monkeypatch.setattr(one_process, "whole", lambda job, x: seen.update(x) or whole(job, x))
    found = recorded(x, y, coreset=200, **{"lambda": [0.1, 30, 3000]}, **options)
    check_cost(found.run)
    losses = ([x["loss"] for x in parties[A].validation] for parties in (seen, found.run.parties))
    return found, *losses


@pytest.mark.parametrize("name", ["a rare class", "three classes", "numbers", "counts"])
def test_lambda_is_chosen_by_its_loss_with_no_score_opened(monkeypatch, name):
    x, y, options = JOBS[name]
    found, shared, exact = validation(monkeypatch, x, y, **options)
    assert shared == pytest.approx(exact, rel=0.01)
    assert exact[found.run.result.choice] < 1.003 * min(exact)
    assert "scores" not in found.views[A].held and not found.has_coefficients(A)


@pytest.mark.parametrize(("rows", "y"), [(400, CLASS), (ROWS, few_positives())])
def test_on_few_rows_or_of_a_rare_class_only_the_choice_is_opened(monkeypatch, rows, y):
    found, shared, exact = validation(monkeypatch, X[:rows], y[:rows])
    assert shared == [None] * 3 and exact[found.run.result.choice] < 1.01 * min(exact)
    assert all(np.ptp(x) == 0 for x in found.views[A].held.get(OPENED, ()))


def test_nor_does_a_rare_class_count_in_the_losses_that_are_opened(monkeypatch):
    y = np.where(few_positives(), 2, CLASS)
    found, shared, _ = validation(monkeypatch, X, y, class_weight="balanced")
    monkeypatch.setattr(held_out, "FEWEST_OF_A_CLASS", 0)
    assert (found.run.parties[A].local.rows.validation.labels.values == 2).any()
    assert shared != pytest.approx(validation(monkeypatch, X, y, class_weight="balanced")[1], 0.03)


def gain(rows, seed):
    rng = np.random.default_rng(seed)
    x = np.column_stack([rng.normal(size=rows + 400), rng.integers(2, size=rows + 400)])
    y = x @ [1, 1.5] + rng.logistic(size=len(x)) > 1
    seen = recorded(x, y, test_fraction=rows / len(x), seed=seed)
    return next(own.value - own.baseline for own in sealed_sums.parts_from_figures(seen))


def test_the_figures_tell_of_no_row_but_would_with_small_groups(monkeypatch):
    assert np.mean([gain(200, seed) for seed in range(3)]) < 0.03
    for module, name, value in [(judging, "PEOPLE_A_RUN", 1), (judging, "DECILES", 40)]:
        monkeypatch.setattr(module, name, value)
    for module in (judging, held_out):
        monkeypatch.setattr(module, "FEWEST_PEOPLE", 20)
    monkeypatch.setattr(held_out, "FEWEST_OF_A_CLASS", 1)
    assert np.mean([gain(20, seed) for seed in range(3)]) > 0.12
