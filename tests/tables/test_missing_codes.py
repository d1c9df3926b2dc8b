"""Codes for "missing": which values are taken for them, how to name others, and after training."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from federations import PLAIN, TWO_FILES, flags
from sheets import column

import secure_vfl
from secure_vfl import SettingsError, VerticalRidge
from secure_vfl.tables.formats import parquet

AGES, INCOMES = [*range(18, 90, 3)], [*range(0, 2_000_000, 90_000)]
DATES = [f"20{k}-03-04" for k in range(10, 24)]
JOB = {"id": "id", "label": "y", "model": "ridge", "protocol": "gram", **PLAIN}
JOB |= {"test_fraction": 0}


def emptied(usual, odd, **options):
    values = column("|".join(map(str, [*usual, *odd])), **options).values
    assert not np.isnan(values[: len(usual)]).any()
    return [x for x, value in zip(odd, values[len(usual) :], strict=True) if np.isnan(value)]


@pytest.mark.parametrize(
    ("usual", "codes", "real"),
    [
        (AGES, [-9999, -9999, -8888, -8888, 999, 999, 998, 998], []),
        (AGES, [9999, 9999], [99, 99]),
        (AGES, [-9999], []),
        (AGES, ["9999.99", "9999.99", 2147483647, "-3.4e38", -32768], []),
        (AGES, [], [999]),  # Once, and not very far.
        (AGES, [], [5000, 5000]),  # Far, and like no code.
        (AGES, [], [-1, -1]),
        ([*range(1950, 2020, 5)], [-1, -1], []),
        ([1, 2, 3, 4, 5] * 3, [97, 97, 98, 98, 99, 99], []),
        ([1, 2] * 9, [9, 9], []),
        ([0] * 20, [], [999, 999]),  # It would leave a constant.
        (INCOMES, [-99, -99], []),
        ([*range(0, 42_000, 2000)], [], [99_999, 99_999]),  # A top code.
        ([*range(-20_000, 20_000, 999)], [], [-9999, -9999]),
        (DATES, ["9999-12-31", "0001-01-01", "0000-00-00", "1900-01-01", "1900-01-01"], []),
        (DATES, ["1970-01-01", "1970-01-01", "4712-12-31 23:59:59"], []),
        (DATES, [], ["1900-05-06", "1900-05-06"]),
        ([f"19{k}-03-04" for k in range(40, 99, 3)], [], ["1970-01-01", "1970-01-01"]),
        ([f"{k}MAR2020" for k in range(10, 28)], ["31DEC9999"], []),
        (AGES, [".A", ".r", "._"], []),
    ],
)
def test_a_code_looks_like_one_and_lies_far_outside_the_rest(usual, codes, real):
    assert emptied(usual, [*codes, *real]) == codes


@pytest.mark.parametrize(
    ("missing", "gone"),
    [
        ("none", []),
        ("v=none", []),
        ("w=none", [-9999, "-9999.0"]),
        (0, [-9999, "-9999.0", 0]),
        (["none", "v=-9999"], [-9999, "-9999.0"]),
        (["none", "@1=0", "w=-9999"], [0]),
    ],
)
def test_the_option_names_others_or_turns_the_rule_off(missing, gone):
    listed = tuple(missing) if isinstance(missing, list) else (missing,)
    assert emptied(AGES, [-9999, "-9999.0", 0], missing=listed) == gone


def test_it_takes_texts_dates_and_levels_too():
    assert emptied(AGES, ["Refused", "#NULL!", "<=5"], missing=("refused", "#NULL!", "=<=5"))[2:]
    assert emptied(DATES, ["31 Jan 2015"], missing=("2015-01-31",))
    assert column("a|b|Unknown", missing=("unknown",)).levels == ("a", "b")
    assert column([1.0, 2.0, 7.0], "category", missing=(7,)).levels == ("1", "2")


def test_under_a_schema_no_row_sways_how_another_is_read():
    assert emptied(AGES, [-9999, -9999, 7], strict=True, missing=(7,)) == [7]


@pytest.fixture
def frames(cli, rng):
    b = pd.DataFrame({"id": range(60), "v": rng.uniform(20, 60, 60).round(1), "k": [*"pqr"] * 20})
    a = pd.DataFrame({"id": range(60), "y": b.v + rng.normal(size=60).round(2)})
    b.loc[:4, "v"], b.loc[5:9, "k"] = np.nan, None
    return a, b


def scores(model, a, b, **options):
    return [row["prediction"] for row in model.predict({"a": a, "b": b}, **options)]


@pytest.mark.filterwarnings("ignore:.*empt")
@pytest.mark.parametrize("bins", [None, 3])
def test_a_model_remembers_them_and_judges_one_new_row_by_its_training(frames, bins):
    a, b = frames
    clean = secure_vfl.train({"a": a, "b": b}, bins=bins, **JOB)
    coded = b.fillna({"v": 999, "k": "?"})
    secure_vfl.train({"a": a, "b": coded}, missing={"k": "?"}, bins=bins, out="m", **JOB)
    model, expected = secure_vfl.load_model("m"), scores(clean, a, b)
    assert scores(model, a, coded) == pytest.approx(expected)
    for code in (999, -99_999):  # Training had only the first.
        assert scores(model, a[:1], coded[:1].assign(v=code)) == pytest.approx(expected[:1])
    assert scores(model, a[:1], coded[:1].assign(v=0), missing=0) == pytest.approx(expected[:1])
    with pytest.raises(SettingsError, match="the model has no column 'x'"):
        scores(model, a, coded, missing="x=0")


def test_the_command_takes_a_party_and_a_column_and_inspect_shows_them(cli, frames):
    a, b = frames
    expected = secure_vfl.train({"a": a[2:], "b": b}, **JOB).summary["coefficients"]["b"]
    a.assign(y=a.y.mask(a.id < 2, -9999)).to_csv("a.csv", index=False)
    b.fillna({"v": 0, "k": "0"}).to_csv("b.csv", index=False)
    job = ["train", *flags(TWO_FILES), *(f"--{x.replace('_', '-')}={y}" for x, y in JOB.items())]
    for codes in (["0"], ["b=0"], ["b=v=0", "k=0", f"a={b.v[9]}"]):
        result = cli.json(*job, *(f"--missing={code}" for code in codes))
        assert result["coefficients"]["b"] == pytest.approx(expected)
    assert "a: left out 2 row(s) whose label is a code for missing" in str(result["notes"])
    assert "no header has a column 'vv'" in cli.error(*job, "--missing", "vv=0")
    _, v, _ = cli.json("inspect", "b.csv", "--missing", "0")["columns"]
    assert v["empty"] == 5 and "codes for missing: 0 (5)" in v["detail"]
    assert "-9999 (2)" in cli.ok("inspect", "a.csv", "--label", "y")


def test_a_table_that_stays_on_disk_has_them_too(frames, monkeypatch):
    a, b = frames
    expected = secure_vfl.train({"a": a, "b": b}, **JOB).summary["coefficients"]["b"]
    b.fillna({"v": -9999}).to_parquet("b.parquet")
    monkeypatch.setattr(parquet, "MEMORY_CELLS", 0)
    found = secure_vfl.train({"a": a, "b": Path("b.parquet")}, **JOB).summary
    assert found["coefficients"]["b"] == pytest.approx(expected)
    assert "-9999 (5)" in str(found["notes"])


def test_an_estimator_says_what_it_took_for_a_code(frames):
    a, b = frames
    x, model = b[["id", "v"]], VerticalRidge(protocol="gram", **PLAIN)
    expected = model.fit(x, a.y).coef_
    with pytest.warns(UserWarning, match=r"column 'v' for empty cells: -9999 \(5\)"):
        assert model.fit(x.fillna(-9999), a.y).coef_ == pytest.approx(expected)
    assert model.set_params(missing={"v": 0}).fit(x.fillna(0), a.y).coef_ == pytest.approx(expected)
