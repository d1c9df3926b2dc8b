"""What a job gives out: a model in shares, coefficients only if agreed, and scores only in scoring.

Each attack must fail under the default settings, and succeed once its output is switched on.
"""

import json
import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from federations import as_files, categories, check_cost, counts, flags, synthetic
from msgspec import structs
from pairs import A, B, C, recorded, sealed
from released import freeze
from scipy.stats import kstest
from sites import FILES, PLAIN, threads

import secure_vfl
from secure_vfl import CapacityError, DataError
from secure_vfl.jobs import one_process, summary
from secure_vfl.jobs.catalogue import workflow_for
from secure_vfl.lab.audit import coefficients, scenarios, scores
from secure_vfl.lab.audit.recording import record
from secure_vfl.protocols.sealed import release
from secure_vfl.runtime.one_process import run_roles

RELEASE, OPEN = {"release_coefficients": True}, {"open_test_scores": True}


def gain(findings, target=""):
    return max(x.value - x.baseline for x in findings if target in x.target)


def labels_of(signal, rng):
    return 1 * (signal + rng.logistic(size=len(signal)) > 0)


def singled_out(rng):
    """Each of 24 columns repeats another, but for one person."""
    x = rng.normal(size=(1500, 25))
    return np.hstack([x, x[:, 1:] + 3 * np.eye(1500, 24)]), labels_of(x[:, 0], rng)


def wide(rng):
    x = rng.normal(size=(300, 150))
    return x, labels_of(x[:, 0], rng)


@pytest.mark.parametrize(
    ("data", "target", "why"),
    [
        (singled_out, "single out", r"single out 24 row(s); drop a column"),
        (wide, "all labels", "149 columns are too many for the 300 rows"),
    ],
)
def test_coefficients_that_give_labels_away_are_withheld(monkeypatch, rng, data, target, why):
    x, y = data(rng)
    job = {"parties": [[0], range(1, x.shape[1])], "coreset": "none"}
    usual, agreed = recorded(x, y, **job), recorded(x, y, **job, **RELEASE)
    assert gain(coefficients.labels_read(usual)) == gain(coefficients.labels_read(agreed)) == 0
    assert not usual.run.parties[B].warnings and why in agreed.run.parties[B].warnings[0]
    assert agreed.has_coefficients(A) and not usual.has_coefficients(A)
    monkeypatch.setattr(release, "why_withheld", lambda *_: "")
    monkeypatch.setattr(release, "MISFITS_A_COLUMN", 0)
    assert gain(coefficients.labels_read(recorded(x, y, **job, **RELEASE)), target) > 0.25


@pytest.mark.parametrize("model", ["logistic", "ridge"])
def test_the_label_party_withholds_those_that_would_name_its_few_odd_people(rng, model):
    x, odd = rng.normal(size=(2000, 91)), np.arange(2000) < (6 if model == "logistic" else 1)
    y = 1 * odd if model == "logistic" else rng.normal(size=2000) + 200 * odd
    seen = recorded(x, y, [[0], range(1, 91)], model, coreset="none", **RELEASE)
    result = seen.run.parties[B]
    assert odd[np.argsort(-result.part.margins(seen.tables[B]))[: odd.sum()]].mean() > 0.8
    assert not seen.has_coefficients(B) and "rare class or with extreme" in result.warnings[0]


@pytest.mark.parametrize(
    ("rows_each", "why"), [(10, "too many for the 30 rows"), (3, "single out")]
)
def test_the_rules_count_people_and_not_their_rows(rng, rows_each, why):
    people = np.arange(300) // rows_each
    x = rng.normal(size=(people.max() + 1, 4))
    x[0, 3] = 100
    job, tables = sealed(x[people], rng.integers(2, size=300), **RELEASE)
    tables = {name: replace(table, people=people) for name, table in tables.items()}
    assert why in record(job, tables).run.parties[B].warnings[0]


@pytest.mark.parametrize("model", ["logistic", "ridge"])
def test_the_label_party_finds_a_rare_flag_only_with_its_coefficients(rng, model):
    x = np.column_stack([rng.normal(size=(400, 70)), np.arange(400) % 27 == 0])
    signal = x[:, 0] + x[:, -1]
    y = labels_of(signal, rng) if model == "logistic" else signal + rng.normal(size=400)
    job = {"parties": [range(70), [70]], "model": model, "tol": 1e-7}
    usual, agreed = recorded(x, y, **job), recorded(x, y, **job, **RELEASE)
    assert gain(coefficients.flags_found(usual)) == 0
    assert next(coefficients.flags_found(agreed)).value > 0.85
    assert gain(scenarios.in_use(usual), "rarest flag") > 0.5  # Scoring gives them to it.


def test_a_narrow_partners_records_are_guessed_only_from_opened_test_scores():
    x, y = categories(1500, (3, 4, 3))
    job = {"parties": [range(2), range(2, 7)], "test_fraction": 0.3}
    usual, agreed = recorded(x, y, **job), recorded(x, y, **job, **OPEN)
    assert gain(scores.records_unopened(usual)) == 0 and not [*scores.records_from_scores(usual)]
    assert gain(scores.records_from_scores(agreed)) > 0.6 and agreed.has_coefficients(A)


@pytest.mark.parametrize(("model", "coreset"), [("logistic", 200), ("ridge", "none")])
def test_two_trainings_can_be_differenced_only_on_one_split(rng, model, coreset):
    x = np.column_stack([rng.normal(size=1200), rng.integers(2, size=1200)])
    y = (
        labels_of(x @ [0.3, 1] - 0.5, rng)
        if model == "logistic"
        else x[:, 1] + rng.logistic(size=1200)
    )

    def found(**options):
        job, tables = sealed(x, y, model=model, coreset=coreset, **options)
        declared = summary.of_tasks(job, summary.views_ahead(job))
        return "repeated-training" in declared["during"]["training"], gain(
            scenarios.sealed_again(job, tables, None)
        )

    assert found(seed=None, test_fraction=0.2) == (False, 0)
    for fixed in (found(seed=1, test_fraction=0.2), found(seed=None, test_fraction=0)):
        assert fixed[0] and fixed[1] > 0.7


@pytest.mark.parametrize("options", [RELEASE, OPEN, RELEASE | OPEN], ids=str)
def test_what_is_given_out_costs_what_the_count_says(options):
    x, y = synthetic("ridge")
    classes = np.digitize(y, [95, 105])
    check_cost(recorded(x, classes, parties=3, test_fraction=0.4, max_rounds=2, **options).run)


# Scoring with a model in shares.


def in_shares(monkeypatch, *data, **options):
    """Each role's own parts, the whole model's, and the tables."""
    parts, whole = {}, one_process.whole
    monkeypatch.setattr(one_process, "whole", lambda job, x: parts.update(x) or whole(job, x))
    job, tables = sealed(*data, **options)
    run = one_process.train(job, tables, "id")
    return *({name: x.part for name, x in own.items()} for own in (parts, run.parties)), tables


def apart(parts, tables):
    """As between programs, but for the sockets."""
    job = structs.replace(parts[A].job.changed(align="private"), networked=True)
    workflow = workflow_for(job)
    ids = np.arange(len(tables[A])).astype(np.dtypes.StringDType())
    roles = workflow.predict({x: (part, replace(tables[x], ids=ids)) for x, part in parts.items()})
    return run_roles(job, workflow.prediction_view(job), roles)


MODELS = {
    "two classes": (*synthetic("logistic"), {"scheme": "lattice", "parties": 3}),
    "three, an odd step": (synthetic("ridge")[0], np.arange(300) % 3, {"score_step": 0.3}),
    "exact numbers": (*synthetic("ridge"), {"model": "ridge", "score_step": 0, "parties": 4}),
    "counts": (*counts()[:2], {"model": "poisson", "exposure": counts()[2], "score_step": 2}),
}


@pytest.mark.parametrize(("x", "y", "options"), MODELS.values(), ids=MODELS)
def test_a_model_in_shares_scores_as_the_whole_one(monkeypatch, x, y, options):
    monkeypatch.setattr("secure_vfl.protocols.sealed.prediction.BLOCK_ROWS", 77)
    parts, whole, tables = in_shares(monkeypatch, x, y, **options)
    assert all(fit.coefficients is None for part in parts.values() for fit in part.fits)
    run = apart(parts, tables)
    errors = np.abs(
        one_process.scores(run) - one_process.scores(one_process.predict(whole, tables))
    )
    assert np.mean(errors > 1e-3) < 0.005  # A part may lie just between two steps.
    for ours, theirs in zip(run.parties[A].part.fits, whole[A].fits, strict=True):
        assert ours.coefficients == theirs.coefficients and ours.intercept == theirs.intercept
    assert all(own.part.hidden for name, own in run.parties.items() if name != A)


def test_released_and_withheld_partners_score_together(monkeypatch):
    x, y = synthetic("logistic")
    x[0, 5] = 1e5
    parts, whole, tables = in_shares(monkeypatch, x, y, parties=3, **RELEASE)
    assert [bool(parts[name].hidden) for name in (A, B, C)] == [False, False, True]
    assert [*parts[A].shares] == [*parts[C].shares] == [C] and not parts[B].shares
    expected = one_process.scores(one_process.predict(whole, tables))
    assert one_process.scores(apart(parts, tables)) == pytest.approx(expected, abs=1e-3)


def test_scoring_again_and_again_does_not_average_the_rounding_away(monkeypatch):
    parts, whole, tables = in_shares(monkeypatch, *synthetic("logistic"))
    theirs = one_process.scores(apart(parts, tables)) - whole[A].margins(tables[A])
    assert 16 * theirs == pytest.approx(np.rint(16 * whole[B].margins(tables[B])), abs=1e-6)


def test_a_row_beyond_the_bounds_is_named_and_not_scored(monkeypatch):
    x, y = synthetic("logistic")
    parts, *_ = in_shares(monkeypatch, x, y)
    x[7, 5] = 1e9
    with pytest.raises(CapacityError, match="position 7: its part of a score is beyond"):
        apart(parts, sealed(x, y)[1])


def test_each_share_of_a_model_is_uniform(monkeypatch):
    parts, *_ = in_shares(
        monkeypatch, *synthetic("ridge", 200, 90), 3, "ridge", max_rounds=2, scheme="lattice"
    )
    for part in parts.values():
        words = np.frombuffer(b"".join(part.shares.values()), np.int64) / 2**63
        assert len(words) >= 30 and kstest(words, "uniform", (-1, 2)).pvalue > 1e-4


# Between programs.

JOB = ["--id", "id", "--label", "y", "--model", "logistic", *PLAIN]


def trained(cli, address, *job):
    cli.ok("init", "f", "--address", address, *job)
    with threads(*(path.name for path in Path("f").iterdir())) as running:
        return {name: own.result() for name, own in running.items()}


def test_by_default_no_party_ends_with_a_coefficient_or_a_score(cli, address):
    results = trained(cli, address, *as_files(*synthetic("logistic", 700)), "--model", "logistic")
    assert not any({"coefficients", "intercept"} & own.keys() for own in results.values())
    assert 0.7 < results["a"]["test"]["auc"] < 1 and not [*Path("f").glob("*/*.csv")]
    ledger = results["a"]["disclosures"]
    assert {x["name"] for x in ledger if x["stake"] in ("records", "labels", "rows")} == {
        "common-ids",
        "unencrypted",  # The tests' scheme.
    }
    before = {path: path.read_bytes() for path in Path("f").glob("*/*.model.json")}
    assert all(json.loads(data)["coefficients"] is None for data in before.values())
    assert not any(freeze.run_all("f", "--predict", "--json"))
    printed = cli._capsys.readouterr().out
    (found,) = re.findall(r'"coefficients": {[^}]*', printed)
    assert '"x0"' in found and '"x5"' not in found
    assert all(path.read_bytes() == data for path, data in before.items())

    Path("all").mkdir()
    for path in before:
        shutil.copy(path, "all")
    assert len(secure_vfl.load_model("all")) == 6
    cli.ok("predict", "all", *flags({"a": "a.csv", "b": "b.csv"}), "--out", "scores.csv")
    together, separate = map(pd.read_csv, ["scores.csv", "f/a/predictions.csv"])
    assert np.mean(np.abs(together.probability - separate.probability) > 1e-6) < 0.005
    part = json.loads(Path("all/a.model.json").read_text())
    for lost, complaint in [("b", "shares of b's coefficients are damaged"), ("a", "do not match")]:
        shares = {name: words for name, words in part["shares"].items() if name != lost}
        Path("all/a.model.json").write_text(json.dumps(part | {"shares": shares}))
        with pytest.raises(DataError, match=complaint):
            secure_vfl.load_model("all")


def test_each_is_told_what_was_held_back_and_why(cli, address):
    table = pd.read_csv("telco.csv")
    table.assign(x5=1.3**table.index**1.2).to_csv("telco.csv", index=False)
    results = trained(cli, address, *flags(FILES), *JOB, "--release-coefficients", "--seed", 1)
    assert [name for name in FILES if "coefficients" in results[name]] == ["bank", "shop"]
    bank, shop, telco = (" ".join(results[name]["warnings"]) for name in FILES)
    assert "of telco stay in shares" in bank and "single out" not in bank and "single out" in telco
    assert "has no test figures" in bank and not shop
    assert "too few for figures" in Path("f/bank/model.html").read_text("utf-8")


def refused(cli, address, x, y, model):
    cli.ok("init", "f", "--address", address, *as_files(x, y), "--model", model)
    with threads("a", "b") as running:
        return {name: str(own.exception()) for name, own in running.items()}


def test_a_partner_with_little_but_a_rare_flag_trains_only_once_it_has_accepted(cli, address, rng):
    x = np.column_stack([rng.normal(size=400), np.arange(400) % 40 == 0])
    y = labels_of(x[:, 0], rng)
    held = recorded(x, y, max_rounds=1).views[A].held
    length, flagged = np.linalg.norm(held["opened rotated-gradients"][0][:-1]), x[:, 1] == 1
    unit = np.sqrt(x[:, 1].var() + 2 / 0.02 / 400 * x[:, 1].var())
    assert length * unit == pytest.approx(abs(held["prepared"][0].misfit[flagged].sum()), abs=0.01)
    said = refused(cli, address, x, y, "logistic")
    assert "by trying every way" in said["b"] and "own log says why" in said["a"]
    assert "could work out who has which. That step is refused" in " ".join(
        cli.ok("run", "f/b", "--check").split()
    )
    cli.ok("run", "f/b", "--approve", "--accept-exposed-records")
    assert not any(freeze.run_all("f"))


def test_no_gradient_is_opened_that_would_be_one_persons(cli, address):
    x, y = synthetic("ridge")
    y[np.argsort(np.abs(x[:, 0] - x[:, 0].mean()))[0]] = 87_654
    job = [*as_files(x, y), "--model", "ridge", "--test-fraction", 0]
    cli.ok("init", "f", "--address", address, *job)
    with threads("a", "b") as running:
        assert "one person makes up nearly all" in str(running["a"].exception())
