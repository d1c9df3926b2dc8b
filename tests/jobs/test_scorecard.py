"""Chosen and monotonic bins, points, testing out of time, and the page that a validator signs."""

import hashlib
import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import serving
from bad_peers import misbehave
from federations import flags
from released import freeze

import secure_vfl
from secure_vfl import VerticalLogisticRegression
from secure_vfl.protocols import split
from secure_vfl.units import plain

JOB = {"id": "id", "label": "y", "model": "logistic", "scheme": "insecure-plain", "random_state": 0}


@pytest.fixture
def found(cli):
    tables = serving.tables(rows=3000)
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(3000) * 7 % 3000 / 8, "D")
    serving.write(tables := tables | {"bank": tables["bank"].assign(opened=days)})
    return tables


def job(*names):
    files = flags({x: f"{x}.csv" for x in names or ("bank", "shop", "telco")})
    return [*files, *serving.JOB, "--model", "logistic"]


def levels(summary, party, column):
    return [
        x.partition("=")[2] for x in summary["coefficients"][party] if x.startswith(f"{column}=")
    ]


def test_chosen_edges_stand_beside_quantiles_at_any_party(cli, found):
    edges = [
        "--bins",
        "INCOME=3000,4000.5,99999",
        "--bins",
        "s0=-0.5,0.5",
        "--bins",
        "opened=2024-06-30",
    ]
    summary = cli.json("train", *job(), *edges, "--bins", 3, "--seed", 0)
    assert levels(summary, "bank", "income") == ["(-inf, 3000]", "(3000, 4000.5]", "(4000.5, inf)"]
    assert levels(summary, "bank", "opened") == ["(2024-06-30, inf)"]
    assert (
        "(-0.5, 0.5]" in levels(summary, "shop", "s0") and len(levels(summary, "telco", "t0")) == 3
    )
    bins = {
        "": 3,
        "income": [3000, 4000.5, 99999],
        "s0": np.array([-0.5, 0.5]),
        "opened": ["2024-06-30"],
    }
    same = secure_vfl.train(found, **JOB, bins=bins).summary
    assert [[*x] for x in same["coefficients"].values()] == [
        [*x] for x in summary["coefficients"].values()
    ]
    x = found["bank"][["income", "age"]]
    model = VerticalLogisticRegression(
        bins={"age": [0]}, monotonic="income", scheme="insecure-plain"
    )
    assert (
        model.fit(x, found["bank"].y).coef_names_[-1] == "age=(0, inf)"
        and len(model.coef_names_) > 5
    )


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--bins", "income=1,000,5,000"], "do not rise"),
        (["--bins", "income=5,1"], "do not rise"),
        (["--bins", "income=low"], "no number"),
        (["--bins", "incom=1"], "did you mean 'income'"),
        (["--bins", "home=1"], "no column of numbers or dates"),
        (["--bins", "opened=1"], "holds dates, and its edges do not"),
        (["--bins", "2,5"], "cannot take"),
        (["--monotonic", "s0"], "no column of numbers or dates here"),
        (["--points", "600,50"], "three numbers"),
        (["--points", "600,0,20"], "above 0"),
        (["--points", "600,50,20", "--model", "ridge"], "for two classes"),
        (["--test-after", "opened"], "COLUMN=DATE"),
        (["--test-after", "opened=01/02/2024"], "COLUMN=DATE"),
        (["--test-after", "opened=2030-01-01"], "0 of the 2,960 common rows"),
        (["--test-after", "opened=2000-01-01"], "2,960 of the 2,960"),
        (["--test-after", "home=2024-01-01"], "not a date"),
        (["--test-after", "s0=2024-01-01"], "no test_after column 's0'"),
    ],
)
def test_what_is_unclear_is_refused(cli, found, options, words):
    assert words in cli.error("train", *job(), *options)


def test_bins_are_made_monotonic_and_described_as_a_scorecard_package_would(found):
    options = JOB | {"test_fraction": 0, "bins": 20}
    loose, merged = (
        secure_vfl.train(found, **options, **x).summary["bins"]
        for x in ({}, {"monotonic": ["age", "income"]})
    )
    for column, sign in [("income", 1), ("age", -1)]:
        before, after = (
            sign * np.diff([x["rate"] for x in own[column]["levels"]]) for own in (loose, merged)
        )
        assert before.min() < 0 < after.min() and len(after) > 4
    rows = found["bank"][40:]
    counts = pd.crosstab(rows.home, rows.y)
    shares = counts / counts.sum()
    evidence = np.log(shares[0] / shares[1])
    shown = pd.DataFrame(merged["home"]["levels"]).set_index("level")
    assert shown.rows.to_dict() == counts.sum(axis=1).to_dict()
    assert shown.rate.to_dict() == pytest.approx(rows.groupby("home").y.mean().to_dict())
    assert shown.weight_of_evidence.to_dict() == pytest.approx(evidence.to_dict())
    assert merged["home"]["information_value"] == pytest.approx((shares[0] - shares[1]) @ evidence)
    assert "region" not in merged


def test_a_persons_points_are_the_sum_of_their_bins(cli, found):
    two = {
        "bank": found["bank"][["id", "y", "income", "age"]],
        "shop": found["shop"][["id", "region"]],
    }
    model = secure_vfl.train(
        two, **JOB, bins={"income": [3500, 4500]}, points=(600, 50, 20), out="m"
    )
    scores = (
        pd.DataFrame(model.predict(two, score_unmatched=True)).merge(two["bank"]).merge(two["shop"])
    )
    odds = (1 - scores.probability) / scores.probability
    assert scores.points.to_numpy() == pytest.approx(600 + 20 * np.log2(odds / 50))
    card = pd.DataFrame(model).set_index("column").points
    bins = pd.cut(
        scores.income, [0, 3500, 4500, 1e9], labels=["(-inf, 3500]", "(3500, 4500]", "(4500, inf)"]
    )
    added = (
        card[[f"income={x}" for x in bins]].to_numpy() + card["region=" + scores.region].to_numpy()
    )
    added = added + card["age"] * scores.age + model.summary["base_points"]
    assert np.abs(added - scores.points).max() <= 20 / np.log(2) / 32 + 1e-6  # Half a step.
    serving.write(two)
    for _ in range(2):
        cli.ok("predict", "m", *job("bank", "shop")[:4], "--points", "500,1,40", "--out", "s.csv")
    assert pd.read_csv("s.csv").points.to_numpy() == pytest.approx(500 + 40 * np.log2(odds))


@pytest.mark.parametrize("options", [{}, {"protocol": "mediated", "alpha": [0.1, 10]}])
def test_the_test_rows_are_those_after_the_date(found, options):
    summary = secure_vfl.train(
        found, **JOB, test_after="opened=2024-10-31", out="m", **options
    ).summary
    rows = found["bank"][40:]
    later = rows.id[rows.opened >= "2024-11-01"]
    assert {*pd.read_csv("m/test-scores.csv").id} == {*later} and "opened" not in summary[
        "coefficients"
    ]["bank"]
    assert summary["rows"] + summary.get("validation_rows", 0) == len(rows) - len(later)
    assert {x["name"]: x["who"] for x in summary["disclosures"]}["test-period"] == ["shop", "telco"]
    found["bank"].loc[50, "opened"] = None
    with pytest.raises(secure_vfl.DataError, match="position 50, column 'opened': it has no date"):
        secure_vfl.train(found, **JOB, test_after="opened=2024-10-31")


@pytest.mark.parametrize("bits", [lambda x: x[:-1], lambda x: b"\xff" * len(x)])
def test_test_rows_that_do_not_fit_are_refused(found, monkeypatch, bits):
    misbehave(monkeypatch, "bank", split.TestRows, lambda x, _: {"bits": bits(x.bits)})
    with pytest.raises(secure_vfl.ProtocolError, match="test rows that do not fit"):
        secure_vfl.train(found, **JOB, test_after="opened=2024-10-31")


def test_one_persons_rows_may_lie_on_both_sides(found):
    twice = pd.concat(
        [found["bank"].assign(opened="2024-01-01"), found["bank"][:900].assign(opened="2025-01-01")]
    )
    options = {
        "test_after": "opened=2024-12-31",
        "repeated_ids": True,
        "align": "private",
        "alpha": [1, 9],
    }
    summary = secure_vfl.train(found | {"bank": twice}, **JOB, **options).summary
    assert (summary["test_rows"], summary["rows"] + summary["validation_rows"]) == (860, 2960)


def test_between_programs_each_keeps_its_edges_and_all_agree_on_the_split(cli, found):
    for name, options in [
        (
            "bank",
            [
                "--label",
                "y",
                "--bins",
                "income=3500,4500",
                "--test-after",
                "opened=2024-09-30",
                "--monotonic",
                "age",
            ],
        ),
        ("shop", ["--bins", "s0=0.123,1"]),
    ]:
        cli.ok(
            "identity",
            f"f/{name}",
            "--operator",
            name,
            "--data",
            f"{name}.csv",
            "--id",
            "id",
            *options,
        )
    federate = [
        "federate",
        *Path("f").glob("*/*.crt"),
        "--label-party",
        "bank",
        "--model",
        "logistic",
    ]
    federate += [*serving.JOB[4:], "--address", serving.free_address(), "--points", "600,50,20"]
    assert "give them to `identity`" in cli.error(*federate, "--bins", "s0=1")

    def agree(*options):
        page = cli.ok(*federate, *options)
        for name in ("bank", "shop"):
            Path(f"f/{name}/federation.toml").write_text(Path("federation.toml").read_text())
        return " ".join(page.split())

    assert "after some date" not in agree() and "--out-of-time" in cli.error(
        "run", "f/bank", "--wait", 1
    )
    assert (
        "came after some date" in agree("--out-of-time")
        and "0.123" not in Path("federation.toml").read_text()
    )
    assert not any(freeze.run_all("f") + freeze.run_all("f", "--predict"))
    ours, theirs = (Path(f"f/{x}/model.html").read_text() for x in ("bank", "shop"))
    assert (
        "out of time" in ours
        and "income, with an information value" in ours
        and "0.123" not in ours
    )
    assert "Gains" in ours and "Gains" not in theirs and "information value" not in theirs
    assert "(0.123, 1]" in Path("f/shop/shop.model.json").read_text()
    with serving.services(["shop"]) as bank:
        (score,) = bank.score(found["bank"][20:21])
    assert score["points"] == pytest.approx(pd.read_csv("f/bank/predictions.csv").points[0])


def test_gains_are_those_of_the_test_scores_and_nearly_so_on_shares(found, monkeypatch):
    seen, whole = {}, secure_vfl.jobs.one_process.whole
    monkeypatch.setattr(
        "secure_vfl.jobs.one_process.whole", lambda job, x: seen.update(x) or whole(job, x)
    )
    gains = secure_vfl.train(found, **JOB, test_fraction=0.5, out="m").summary["gains"]
    rows = pd.read_csv("m/test-scores.csv")
    for each, within in [(gains, 1e-3), (seen["bank"].assessment.gains, 0.04)]:
        assert len(each) == 10
        for gain in each[:-1]:
            above = rows.probability >= gain["cut_off"] - 1e-12
            expected = (
                above.mean(),
                rows.label[above].sum() / rows.label.sum(),
                rows.label[above].mean(),
                rows.label[~above].mean(),
            )
            assert [gain[x] for x in ("rows", "positives", "rate", "rate_below")] == pytest.approx(
                expected, abs=within
            )


def test_importance_is_how_far_each_column_moves_the_score(found):
    model = secure_vfl.train(found, **JOB, test_fraction=0)
    values, table = model.summary["coefficients"], found["shop"][20:]
    terms = (
        table.region.map(lambda x: values["shop"][f"region={x}"]),
        table.s0 * values["shop"]["s0"],
    )
    shown = model.summary["importance"]["shop"]
    assert [shown["region"], shown["s0"]] == pytest.approx([x.std(ddof=0) for x in terms])


def test_the_page_names_its_model_and_writes_no_exponent(cli, found):
    serving.write({"bank": found["bank"].assign(income=found["bank"].income * 1000)})
    printed = cli.ok("train", *job(), "--out", "m", "--standard-errors", "--lambda", "0.00001")
    page, record = Path("m/model.html").read_text(), json.loads(Path("m/record.json").read_text())
    digest = hashlib.sha256(Path("m/shop.model.json").read_bytes()).hexdigest()
    for words in (record["run"], record["date"][:10], record["job_digest"], digest, "Signature"):
        assert words in page
    assert f'>gini</td><td class="figure">{2 * record["test"]["auc"] - 1:.4f}<' in page
    assert ">0.00000" in page and not re.search(r"\de[-+]\d", page + printed)


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (-2.05155e-06, "-0.000002052"),
        (1234567.8, "1,234,568"),
        (0.5, "0.5"),
        (100, "100"),
        (1e-17, "0"),
    ],
)
def test_numbers_are_written_as_people_read_them(value, text):
    assert plain(value) == text
