"""Standard errors, tests of categories and variance inflation, against statsmodels."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import serving
import statsmodels.api as sm
from federations import check_cost, counts, federation, flags, synthetic
from released import freeze
from statsmodels.stats.outliers_influence import variance_inflation_factor

import secure_vfl
from secure_vfl import SettingsError, VerticalLogisticRegression, VerticalRidge
from secure_vfl.lab.audit.recording import record
from secure_vfl.mpc.runners import check_bounds
from secure_vfl.protocols.sealed import standard_errors

JOB = {
    "id": "id",
    "label": "y",
    "scheme": "insecure-plain",
    "test_fraction": 0,
    "standard_errors": True,
}
FAMILIES = {
    "logistic": sm.families.Binomial(),
    "ridge": sm.families.Gaussian(),
    "poisson": sm.families.Poisson(),
}


def joined(found):
    table = found["bank"]
    for name in [*found][1:]:
        table = table.merge(found[name])
    return table.drop(columns="id")


def pooled(table, y, model, **how):
    """With the first level of each category left out."""
    x = sm.add_constant(pd.get_dummies(table, prefix_sep="=", drop_first=True, dtype=float))
    return x, sm.GLM(y, x, FAMILIES[model], **how).fit(tol=1e-12)


def flat(by_party):
    return pd.Series({name: x for own in by_party.values() for name, x in own.items()})


def correlated(model, rows=1500, **how):
    found = serving.tables(model, rows, **how)
    found["telco"] = (
        found["telco"].assign(t1=lambda x: x.t1 + found["bank"].age + 2 * found["shop"].s1).dropna()
    )
    return found


@pytest.mark.parametrize(
    ("model", "names", "options"),
    [
        ("logistic", ["shop"], {"scheme": "lattice", "coreset": 400, "refine": 10}),
        ("logistic", ["shop", "telco", "more"], {"first_partner": "telco", "weight": "w"}),
        ("ridge", ["shop", "telco"], {}),
        ("ridge", ["shop", "telco"], {"weight": "w"}),
        ("poisson", ["shop", "telco"], {"exposure": "w", "alpha": [0.001, 0.002]}),
    ],
)
def test_they_are_those_of_a_pooled_fit(model, names, options, monkeypatch):
    monkeypatch.setattr(standard_errors, "BLOCK_ROWS", 600)
    found = correlated(model)
    found["more"] = found["telco"][["id", "t2"]]
    found["telco"] = found["telco"].drop(columns="t2")
    found = {name: found[name] for name in ("bank", *names)}
    table, how = joined(found), {}
    if {"weight", "exposure"} & options.keys():
        found["bank"] = found["bank"].assign(w=1 + 2 * (found["bank"].index % 3))
        how = {"exposure" if model == "poisson" else "var_weights": joined(found).w}
    if "alpha" in options:  # The rows that choose λ are not trained on.
        monkeypatch.setattr("secure_vfl.protocols.split.VALIDATION_FRACTION", 0.005)
    summary = secure_vfl.train(found, **JOB | {"alpha": 0.001} | options, model=model).summary
    x, fit = pooled(table.drop(columns="y"), table.y, model, **how)
    numbers = [name for name in x if name != "const" and "region" not in name]
    errors, p_values = flat(summary["standard_errors"]), flat(summary["p_values"])
    assert errors[numbers].to_dict() == pytest.approx(fit.bse[numbers].to_dict(), rel=0.015)
    assert p_values[numbers].to_dict() == pytest.approx(fit.pvalues[numbers].to_dict(), abs=0.08)
    assert errors.index.equals(flat(summary["coefficients"]).index)
    wald = fit.wald_test(np.eye(x.shape[1])[x.columns.str.startswith("region")], scalar=True)
    test = summary["category_tests"]["shop"]["region"]
    assert (test["chi_squared"], test["degrees"]) == pytest.approx((wald.statistic, 3), rel=0.05)
    inflation = {
        name.partition("=")[0]: variance_inflation_factor(x, x.columns.get_loc(name))
        for name in numbers
    }
    assert flat(summary["variance_inflation"]).drop("region").to_dict() == pytest.approx(
        inflation, rel=0.01
    )


def test_a_levels_error_is_that_of_its_coefficient_and_each_class_has_its_own():
    found = serving.tables(rows=1500, classes=3)
    model = secure_vfl.train(found, **JOB, model="logistic", alpha=0)
    records, table = pd.DataFrame(model), joined(found)
    x = pd.get_dummies(table.drop(columns="y"), prefix_sep="=", dtype=float).drop(
        columns="home=own"
    )
    for name, own in records.groupby("class"):
        z = sm.add_constant((x - x.mean()) / x.std(ddof=0))
        with pytest.warns(UserWarning, match="rank-deficient"):
            fit = sm.GLM(1.0 * (table.y == name), z, FAMILIES["logistic"]).fit(wls_method="pinv")
        expected = (fit.bse[1:] / x.std(ddof=0)).to_dict()
        levels = own.set_index("column").value.filter(like="region=")
        assert levels @ x[levels.index].var() == pytest.approx(0, abs=1e-9)
        assert own.set_index("column").standard_error.to_dict() == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize("repeated", ["s0", "region"])
def test_a_column_that_repeats_a_partners_is_found_at_both(repeated):
    found = serving.tables(rows=1000)
    copy = found["shop"].s0 * 3 + 1 if repeated == "s0" else found["shop"].region == "w"
    found["bank"] = found["bank"].assign(copy=copy).dropna()
    with pytest.warns(UserWarning, match="nearly repeat it") as warned:
        summary = secure_vfl.train(found, **JOB, model="logistic").summary
    inflation = flat(summary["variance_inflation"])
    assert (
        inflation[["copy", repeated]].min() > 1e5 and inflation.drop(["copy", repeated]).max() < 1.1
    )
    assert len(warned) == 2


def test_the_estimators_a_pickle_and_a_saved_model_have_them(cli):
    x, y = synthetic("logistic")
    x[:, 5] = 1
    model = VerticalLogisticRegression(standard_errors=True, scheme="insecure-plain").fit(x, y)
    again = pickle.loads(pickle.dumps(model))  # noqa: S301
    assert again.standard_errors_.shape == again.p_values_.shape == model.coef_.shape
    assert np.isnan(again.standard_errors_[0]).tolist() == [False] * 5 + [True]
    assert sorted(again.variance_inflation_) == ["x0", "x1", "x2", "x3", "x4"]
    assert VerticalRidge(scheme="insecure-plain").fit(x, y).standard_errors_ is None
    trained = secure_vfl.train(serving.tables(), **JOB, model="logistic", out="m")
    assert [*secure_vfl.load_model("m")] == [*trained] and trained[0]["standard_error"] > 0


@pytest.mark.parametrize(
    ("model", "parties", "options"),
    [("logistic", 4, {"release_coefficients": True}), ("ridge", 2, {}), ("poisson", 3, {})],
)
def test_their_cost_is_counted_and_their_bounds_hold(model, parties, options, monkeypatch):
    monkeypatch.setattr("secure_vfl.lab.audit.recording.MOST_HELD", 10**6)
    x, y = counts()[:2] if model == "poisson" else synthetic(model)
    job = federation(
        x, y, parties, model=model, protocol="sealed", standard_errors=True, max_rounds=9, **options
    )
    seen = record(*job, readable=True)
    check_cost(seen.run)
    check_bounds([view.held.get("bound", []) for view in seen.views.values()])
    assert seen.run.meter.totals("bytes")["by_phase"]["errors"] > 0
    assert any("opened standard-errors" in view.held for view in seen.views.values()) == bool(
        options
    )


def test_the_label_party_sees_a_fresh_rotation_and_an_owner_no_other_covariance():
    job = federation(
        *synthetic("ridge"),
        2,
        model="ridge",
        protocol="sealed",
        standard_errors=True,
        release_coefficients=True,
    )
    first, second = (record(*job, readable=True).views for _ in range(2))
    (_, hessian, plain), (_, again, _) = (
        x["party1"].held["opened hessian-spectra"] for x in (first, second)
    )
    assert np.linalg.eigvalsh(hessian) == pytest.approx(np.linalg.eigvalsh(again), rel=1e-3)
    assert min(np.abs(hessian - x).max() for x in (again, plain)) > 0.05
    (opened,) = first["party2"].held["opened standard-errors"]
    assert ((opened.reshape(2, 3, 3) != 0) == np.eye(3)).all()


def test_between_programs_each_party_gets_only_its_own_and_a_withheld_one_none(cli):
    found = serving.tables()
    found["telco"].loc[50, "t0"] = 1e4
    serving.federate(found, "--standard-errors", "--release-coefficients")
    cli._capsys.readouterr()
    assert not any(freeze.run_all("f"))
    parts = {x: json.loads(Path(f"f/{x}/{x}.model.json").read_text()) for x in found}
    assert [[*(x["errors"] or {"inflation": ()})["inflation"]] for x in parts.values()] == [
        ["income", "age", "home"],
        ["s0", "s1", "s2", "region"],
        [],
    ]
    pages = {x: Path(f"f/{x}/model.html").read_text() for x in found}
    assert [">standard error<" in page for page in pages.values()] == [True, True, False]
    assert "s0" not in pages["bank"] and "hessian-spectra" in Path("f/shop/record.json").read_text()
    assert not any(freeze.run_all("f", "--predict") + freeze.run_all("f"))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--penalty", "l1"], "an L1 penalty chooses"),
        (["--class-weight", "balanced"], "balancing"),
        (["--coreset", 100], "the error of its draw"),
        (["--protocol", "shuffled"], "gives no standard errors"),
    ],
)
def test_where_they_would_be_wrong_they_are_refused(cli, options, words):
    serving.write(found := serving.tables())
    job = [
        *flags({x: f"{x}.csv" for x in found}),
        *serving.JOB,
        "--model",
        "logistic",
        "--standard-errors",
    ]
    assert words in cli.error("train", *job, *options)
    assert "add --release-coefficients" in cli.error("init", "f", *job)


def test_limits_are_refused_before_the_fit_and_plan_prices_them(rng, monkeypatch):
    with pytest.raises(secure_vfl.CapacityError, match="up to 300 features"):
        VerticalRidge(standard_errors=True, scheme="insecure-plain").fit(
            rng.normal(size=(20, 301)), range(20)
        )
    monkeypatch.setattr(standard_errors, "FEWEST_CELL_BITS", 13)
    with pytest.raises(secure_vfl.CapacityError, match="would not fit 64 bits"):
        VerticalRidge(standard_errors=True, scheme="insecure-plain").fit(*synthetic("ridge"))
    monkeypatch.undo()
    monkeypatch.setattr("secure_vfl.lab.planning.unit_costs.LONG_ENOUGH", 0.001)
    plan = secure_vfl.plan(rows=100_000, columns=30, parties=2, standard_errors=True)
    assert 1 < plan[0]["bytes_errors"] / plan.summary["pass"]["bytes"] < 5
    with pytest.raises(SettingsError, match="L1"):
        secure_vfl.plan(rows=1000, columns=3, standard_errors=True, penalty="l1")
