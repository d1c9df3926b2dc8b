"""The audit and the benchmarks take every job that `train` does."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from federations import PLAIN, TWO_FILES, as_files, counts, federation, flags, standardised
from sklearn.linear_model import LogisticRegression, PoissonRegressor
from sklearn.metrics import roc_auc_score

import secure_vfl
from secure_vfl.lab.audit import scenarios, scores, sealed_outputs, sealed_sums, sealed_wire
from secure_vfl.lab.audit.fits import at_worst, each_fit, each_refinement, returned_fits
from secure_vfl.lab.audit.gram import gram_recovered
from secure_vfl.lab.audit.labels import labels_from_coefficients
from secure_vfl.lab.audit.recording import record
from secure_vfl.lab.bench.problem import Problem
from secure_vfl.lab.bench.suite import source_from

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
X, COUNTS, YEARS = counts(rows=700)
RNG = np.random.default_rng(0)
SIGNAL = X @ np.linspace(-1, 1.5, 6) + RNG.logistic(size=len(X))
Y, THREE, WEIGHTS = 1 * (SIGNAL > 1), np.digitize(SIGNAL, [-1, 1]), RNG.integers(1, 6, len(X)) * 1.0
DAYS = pd.date_range("2023-01-01", periods=len(X))
JOBS = {
    "bins": (Y, {}, ["--bins", "3", "--bins", "x4=-1,0,1", "--monotonic", "x0"]),
    "weights": (Y, {"w": WEIGHTS}, ["--weight", "w", "--class-weight", "balanced"]),
    "classes": (THREE, {}, []),
    "a list for λ": (Y, {}, ["--lambda", "1,1000"]),
    "repeated IDs": (Y, {}, ["--repeated-ids", "--threshold", "0.3"]),
    "out of time": (Y, {"day": DAYS}, ["--test-after", "day=2024-07-01"]),
    "counts": (COUNTS, {"years": YEARS}, ["--model", "poisson", "--exposure", "years"]),
    "all at once": (
        THREE,
        {"w": WEIGHTS},
        [
            "--weight",
            "w",
            "--bins",
            "3",
            "--lambda",
            "1,30",
            "--repeated-ids",
            "--align",
            "private",
        ],
    ),
}
PASSES = "--coreset", "200", "--refine", "8"
PROTOCOLS = {"sealed": [], "shuffled": ["--sampler", "paper", "--penalty", "l2"]}
PAIRS = [(x, y) for x in JOBS for y in PROTOCOLS if (x, y) != ("counts", "shuffled")]


def job(name, protocol):
    y, beside, options = JOBS[name]
    named = as_files(X, y, **beside)
    if "--repeated-ids" in options:
        table = pd.read_csv("a.csv")
        pd.concat([table, table[table.y == 1][:90]]).to_csv("a.csv", index=False)
    how = "--protocol", protocol, *PROTOCOLS[protocol], *PASSES
    return [*named, "--model", "logistic", *how, *options]


@pytest.mark.parametrize(("name", "protocol"), PAIRS)
def test_the_audit_takes_it_and_reads_what_no_cipher_hides(cli, monkeypatch, name, protocol):
    for fewer in ("SEALED_RETRAININGS", "RETRAININGS"):
        monkeypatch.setattr(scenarios, fewer, 1)
    monkeypatch.setattr(sealed_sums, "MOST_TRIALS", 200)
    result = cli.json("audit", *job(name, protocol), "--refine", "2", "--out", "out")
    found = pd.DataFrame(result["findings"])
    assert Path("out/audit.html").exists() and not {"coefficients", "by_class"} & result.keys()
    assert found.value.notna().all() and len(found) > 20
    in_the_clear = found[found.target.str.contains("label party's (?:covered rows|messages)")]
    assert in_the_clear.value.min() > 0.8
    assert (scenarios.IN_THE_PASSES in {*found.scenario}) == (protocol == "shuffled")
    if name == "repeated IDs":
        assert found[found.target.str.contains("how many rows")].value.min() > 0.6
    if (name, protocol) == ("weights", "shuffled"):
        assert found[found.target.str.contains("label party's weights")].value.min() > 0.7


@pytest.mark.parametrize(("name", "protocol"), PAIRS)
def test_a_benchmark_takes_it_and_finds_the_pooled_model(cli, monkeypatch, name, protocol):
    monkeypatch.setenv("SECURE_VFL_WORKERS", "1")
    monkeypatch.setattr("secure_vfl.lab.planning.unit_costs.LONG_ENOUGH", 0.001)
    Path("s.toml").write_text("repeats = 1\n[[sweep]]\nbaselines = []\naudit = true")
    cli.ok("bench", "s.toml", "--out", "out", *job(name, protocol), "--score-step", "0")
    (row,) = pd.read_csv("out/results.csv").to_dict("records")
    assert -1e-6 < row["excess_objective"] < 2e-3 and row["passes"] > 1
    measure = "deviance" if name == "counts" else "auc"
    assert row[measure] == pytest.approx(row[f"pooled_{measure}"], rel=0.01)
    assert row[measure] != pytest.approx(row[f"alone_{measure}"], rel=0.02)
    assert row.get("chosen_lambda", 1) == 1 and (row["test_rows"] == 152) == (name == "out of time")


def twin_of(y, beside, **fields):
    pd.DataFrame(X).add_prefix("x").assign(y=y, **beside).to_csv("t.csv", index=False)
    source = source_from({"name": "t", "file": "t.csv", "label": "y", **fields}, Path())
    return Problem(source, 0).twin()


def test_the_twin_of_weighted_classes_is_scikit_learns(cli):
    twin = twin_of(THREE, {"w": WEIGHTS}, model="logistic", weight="w")
    x, labels = twin.pooled.x[:, :-1], twin.train.labels
    for place, q in enumerate(twin.reference("l2", 1).optimum):
        fit = LogisticRegression(C=0.5, tol=1e-10).fit(x, labels.values == place, labels.weights)
        assert q == pytest.approx([*fit.coef_[0], *fit.intercept_], abs=1e-4)


def test_the_twin_of_counts_is_scikit_learns(cli):
    twin = twin_of(COUNTS, {"years": YEARS}, model="poisson", exposure="years")
    years = np.exp(twin.train.offsets)
    fit = PoissonRegressor(alpha=2 / years.sum(), tol=1e-10)
    fit.fit(twin.pooled.x[:, :-1], twin.pooled.y / years, years)
    assert twin.reference("l2", 1).optimum == pytest.approx([*fit.coef_, fit.intercept_], abs=1e-4)


def test_a_problem_refuses_what_it_cannot_deal_or_split(cli):
    pd.DataFrame(X).add_prefix("x").assign(y=Y).to_csv("t.csv", index=False)
    fields = {"name": "t", "file": "t.csv", "label": "y", "model": "logistic"}
    with pytest.raises(secure_vfl.SettingsError, match="dealt to a partner"):
        Problem(source_from(fields | {"monotonic": ["x5"]}, Path()), 0).dealt(2)
    with pytest.raises(secure_vfl.DataError, match="too few rows"):
        Problem(source_from(fields, Path()), 4)


def test_runs_that_cannot_serve_the_users_job_are_left_out_with_the_reason(cli, monkeypatch):
    monkeypatch.setenv("SECURE_VFL_WORKERS", "1")
    sweeps = "[[sweep]]\nbaselines = []\n", "[[sweep]]\nepsilon = 1\ndelta = 1e-6\n"
    Path("s.toml").write_text("repeats = 1\n" + "".join(sweeps))
    as_files(X, THREE)
    given = {"parties": TWO_FILES, "id": "id", "label": "y", "model": "logistic", **PLAIN}
    rows = secure_vfl.bench("s.toml", **given, bins=3, alpha=[1, 10])
    assert [(x["classes"], x["bins"], x["lambdas"]) for x in rows] == [(3, 3, "1,10")]
    assert "left out, since differential privacy here does not cover" in rows.summary["warnings"][0]
    named = *flags(TWO_FILES), "--id=id", "--label=y", "--model=logistic"
    assert "none of its runs fits" in cli.error("bench", "s.toml", "--out=o", *named, "--bins=1")


def recorded(x=X, y=Y, model="logistic", **options):
    return record(*federation(x, y, 2, model=model, **options), readable=True)


@pytest.mark.parametrize("protocol", ["gram", "gradient", "shuffled"])
def test_each_fit_is_held_against_its_own_sample_and_weights(protocol):
    options = {"coreset": 200, "lambda": [1, 30], "class_weight": "balanced", "penalty": "l2"}
    fits = each_fit(recorded(y=THREE, weights=WEIGHTS, protocol=protocol, **options))
    assert len({own.sample.tobytes() for own in fits}) == 3 and len(fits) == 6
    assert all(next(gram_recovered(own)).value > 0.9 for own in fits[::2])


def test_a_leak_that_only_a_later_class_has_is_found():
    y = np.where(X[:, 0] > 0.5, 0, 1 + (X[:, 5] > 0))
    fits = each_fit(recorded(y=y, protocol="gram"))
    first, worst = (at_worst(own, labels_from_coefficients)[0].value for own in (fits[:1], fits))
    assert first < 0.6 and worst > 0.85


def test_the_margins_of_the_passes_are_those_of_all_rows():
    seen = recorded(protocol="shuffled", penalty="l2", coreset=100, refine=20, tol=1e-7)
    (passes,) = each_refinement(seen)
    q = [own.part.margins(seen.local[name].table) for name, own in seen.run.parties.items()]
    assert np.abs(scores._margins(passes)[-1]) == pytest.approx(np.abs(sum(q)), abs=0.02)
    assert returned_fits(seen)[0].run.result.sizes.sampled == len(X)


def test_scores_for_several_classes_or_for_several_lambdas_tell_more_than_one():
    x = standardised(X[:, [0, 1, 2, 5]])

    def decoded(y, rows=scores.tested, **options):
        seen = recorded(x, y, protocol="shuffled", penalty="l2", test_fraction=0.4, **options)
        return next(scores.records_from_scores(seen, rows(seen))).value

    several = np.argmax(x[:, 1:] + RNG.logistic(size=(len(x), 3)), 1)
    assert decoded(Y, score_step=0) < 0.9 < decoded(several)
    assert decoded(Y, scores.validated, **{"lambda": [0.1, 30, 1000]}) > 0.9


SEALED = {
    "two classes": {},
    "weights": {"weights": WEIGHTS, "class_weight": "balanced"},
    "classes and a list": {"y": THREE, "lambda": [1, 100]},
    "numbers": {"y": SIGNAL, "model": "ridge"},
    "counts": {"y": COUNTS, "model": "poisson", "exposure": YEARS},
}


@pytest.mark.parametrize("options", SEALED.values(), ids=SEALED)
def test_under_sealed_the_attacks_follow_what_really_ran(options):
    seen = recorded(protocol="sealed", coreset=300, test_fraction=0.3, **options)
    clear, real = sealed_sums.really_opened(seen)
    ours, theirs = sealed_sums.margins_by_side(seen)
    errors = [np.abs(clear.opened(ours + x) - real) for x in (theirs, theirs[::-1])]
    assert errors[0].max() <= 2 and errors[0].sum() < errors[1].sum() / 8
    assert all(x.value > 0.8 for x in sealed_wire.rows_read(seen))
    for fit in each_fit(seen):
        rotated, bare = (next(sealed_outputs.from_gradients(fit, x)).value for x in (False, True))
        assert rotated <= bare


def test_the_period_of_the_test_can_show_labels(cli):
    as_files(X, Y, day=np.where(Y & (RNG.random(len(Y)) < 0.8), "2025-01-01", "2020-01-01"))
    job = {"id": "id", "label": "y", "model": "logistic", "protocol": "gram", **PLAIN}
    found = secure_vfl.audit(TWO_FILES, **job, test_after="day=2024-01-01")
    (value,) = (x["value"] for x in found if "the later ones" in x["target"])
    assert value == pytest.approx(roc_auc_score(Y, pd.read_csv("a.csv").day > "2024"))
