"""Small files that were once misread or refused. Right values are scikit-learn's on the truth."""

import re
import shlex
import shutil
from pathlib import Path

import pandas as pd
import pytest
from federations import ROOT

INPUTS = ROOT / "tests" / "inputs"
JOB = ["--model", "ridge", "--scheme", "insecure-plain", "--test-fraction", 0]
JOB += ["--protocol", "gram", "--score-step", 0]  # Exact, so that any misread cell shows.
CLEAN = -0.991258


def command(folder, *options):
    shutil.copytree(INPUTS / folder, ".", dirs_exist_ok=True)
    a, b = ([*Path().glob(f"{x}.*"), *Path().glob(f"p{k}.*")][0] for k, x in enumerate("ab"))
    parties = ["--party", f"a={a}", "--party", f"b={b}"]
    return ["train", *parties, "--id", "id", "--label", "y", *JOB, *options]


@pytest.mark.parametrize(
    ("folder", "refusal", "options", "column", "value"),
    [
        ("hidden-sheet", "", [], "v", CLEAN),
        ("hidden-sheet", "", ["--sheet", "b=Draft"], "v", 0.0248),
        ("year-month-date", "", [], "v", 0.000990695),
        ("yes-or-blank", "", [], "w=yes", 4.96111),
        ("hex-id-case", "", [], "v", CLEAN),
        ("hex-id-case", "", ["--align", "private"], "v", CLEAN),
        ("header-line-break", "", [], "mass (kg)", CLEAN),
        ("xls-workbook", "", [], "v", CLEAN),
        ("row-weights", "", ["--weight", "w"], "v", -0.994817),
        ("dot-thousands", "--decimal-mark ,", ["--decimal-mark", ","], "v", 0.000991719),
        ("two-digit-birth-year", "--first-year 1930", ["--first-year", 1930], "v", -0.00027141),
        ("windows-encoding", "--encoding cp1252", ["--encoding", "b=cp1252"], "v", CLEAN),
        ("id-names-differ", "--id PARTY=COLUMN", ["--id", "b=customer"], "v", CLEAN),
        ("two-column-key", "repeat --id", ["--id", "site"], "v", CLEAN),
        ("many-rows-per-id", "--repeated-ids", ["--repeated-ids"], "v", -0.239259),
    ],
)
def test_the_right_coefficient(cli, folder, refusal, options, column, value):
    if refusal:
        assert refusal in cli.error(*command(folder)) and cli.code == 1
    result = cli.json(*command(folder, *options))
    assert result["rows"] == 120
    assert result["coefficients"]["b"][column] == pytest.approx(
        value, 2e-3 if value == 0.0248 else 1e-5
    )


@pytest.mark.parametrize(
    ("folder", "new", "options", "scores"),
    [
        ("decimal-mark-forgotten", ["a=a.csv", "b=new.csv"], [], [4.501]),
        (
            "workbook-numbers",
            ["a=new-a.csv", "b=new-b.xlsx"],
            ["--decimal-mark", ","],
            [4.764, 7.009],
        ),
    ],
)
def test_the_right_score(cli, folder, new, options, scores):
    cli.ok(*command(folder, "--decimal-mark", ",", "--out", "model"))
    cli.ok("predict", "model", "--party", new[0], "--party", new[1], "--out", "new", *options)
    assert pd.read_csv("new").prediction.tolist() == pytest.approx(scores, abs=1e-3)


@pytest.mark.parametrize(
    ("folder", "refusal", "options", "rows", "value"),
    [
        ("special-codes", "", [], 200, 0.0939),
        ("date-9999", "", [], 200, 0.00996),
        ("year-first", "may begin with its year", ["--date-order", "year-first"], 120, 0.00992),
        ("sas-datetime", "", [], 200, 0.00999),
        ("zone-name", "", [], 200, 0.00999),
        ("sas-special-missing", "", [], 200, 0.0939),
        ("dashes-under-header", "", [], 200, 0.0943),
        ("survey-header-rows", "", [], 200, 0.0943),
        (
            "below-limit",
            "a sign such as <.* --missing 'v=TEXT'$",
            ["--missing", "v=<35"],
            200,
            None,
        ),
        ("carriage-returns", "", [], 400, 1.99),
        ("id-3e3", "", [], 120, None),
    ],
)
def test_an_export_gives_the_right_coefficient(cli, folder, refusal, options, rows, value):
    if refusal:
        assert re.search(refusal, cli.error(*command(folder))) and cli.code == 1
    result = cli.json(*(job := command(folder, *options)))
    found = result["coefficients"]["b"]["v"]
    assert result["rows"] == rows and found == pytest.approx(value or found, 0.01)
    if Path("b-clean.csv").exists():
        assert any("for empty cells" in note and "9999" in note for note in result["notes"])
        Path("b-clean.csv").replace("b.csv")
        assert cli.json(*job)["coefficients"] == result["coefficients"]


def test_answers_that_list_several_options_are_levels(cli):
    levels = {*cli.json(*command("multi-select"))["coefficients"]["b"]} - {"v"}
    assert levels == {"q=1", "q=2", "q=3", "q=1,2", "q=1,3", "q=2,3"}


@pytest.mark.parametrize("alignment", ["local", "private"])
def test_phone_numbers_with_and_without_their_country_get_a_warning(cli, alignment):
    (warning,) = cli.json(*command("phone-mixed", "--align", alignment))["warnings"][-1:]
    assert "in a prefix" in warning


def test_an_encoding_for_all_parties_must_not_garble_one_of_them(cli):
    assert "a.csv: it is UTF-8" in cli.error(*command("windows-encoding", "--encoding", "cp1252"))
    cli.ok(*command("windows-encoding", "--encoding", "b=cp1252", "--out", "m"))
    scoring = ["predict", "m", "--party", "a=a.csv", "--party", "b=b.csv", "--out", "scores.csv"]
    assert cli.json(*scoring)["rows"] == 120
    Path("b.csv").write_text(Path("b.csv").read_text("cp1252"), "utf-8")
    assert "--encoding PARTY=utf-8" in cli.error(*scoring)
    assert cli.json(*scoring, "--encoding", "b=utf-8")["rows"] == 120


def test_a_saved_index_predicts_nothing(cli):
    result = cli.json(
        *command("parquet-index", "--model", "logistic", "--test-fraction", 0.5, "--seed", 1)
    )
    assert [*result["coefficients"]["a"]] == ["noise"] and 0.4 < result["test"]["auc"] < 0.65
    assert "a: left out column 4, which is a data frame's saved index" in result["notes"]


def test_codes_that_look_like_dates(cli):
    assert "or else --categorical 't'" in cli.error(*command("codes-read-as-dates"))
    own = cli.json(*command("codes-read-as-dates", "--categorical", "t"))["coefficients"]["b"]
    assert own["t=2.2.10"] - own["t=1.2.10"] == pytest.approx(5, abs=0.05)
    assert "t" in cli.json(*command("codes-read-as-dates", "--date", "t"))["coefficients"]["b"]


def test_one_class_against_the_rest(cli):
    options = ["--model", "logistic", "--positive", "p", "--test-fraction", 0.3, "--seed", 1]
    assert cli.json(*command("three-classes", *options))["test"]["auc"] == 1


@pytest.mark.parametrize(
    ("folder", "message"),
    [
        ("uncached-formulas", "row 2, column 'v': the formulas have no saved values"),
        ("float32-ids", "row 1, column 'id': this code is stored as a floating-point number"),
        ("separator-changes", "line 122 looks like a row"),
        ("xlsx-stray-cell", "a stray cell at CL1048576"),
    ],
)
def test_a_named_error(cli, folder, message):
    assert message in cli.error(*command(folder)) and cli.code == 1


@pytest.mark.parametrize("name", ["bad.xlsx", "bad.parquet"])
def test_a_damaged_file_gets_one_line(cli, name):
    line = cli.error("inspect", INPUTS / "damaged-files" / name, "--id", "id")
    assert f"{name}: it is damaged" in line and cli.code == 1


def after_split(cli, file, *options):
    printed = cli.ok("split", file, "--parties", 2, "--out", "dealt", *options)
    words = shlex.split(printed.splitlines()[-1])
    return cli.json(*words[2:], *JOB[2:])["coefficients"]


@pytest.mark.parametrize(
    ("folder", "refusal", "options", "column"),
    [
        ("no-header", "pass --no-header", ["--label", "@3", "--no-header"], "column2"),
        ("repeated-label-name", "by its position, as @3", ["--label", "@3"], "y (2)"),
    ],
)
def test_a_label_by_its_position(cli, folder, refusal, options, column):
    file = INPUTS / folder / "t.csv"
    assert refusal in cli.error("split", file, "--label", "y", "--out", "dealt")
    own = after_split(cli, file, *options)["party2"]
    assert column in own and (column != "column2" or own[column] == pytest.approx(CLEAN))


def test_what_split_prints_works_for_a_label_that_looks_like_a_formula(cli):
    table = pd.read_csv(INPUTS / "no-header" / "t.csv", names=["=u", "@v", "+ve"])
    table.to_csv("t.csv", index=False)
    assert after_split(cli, "t.csv", "--label", "+ve")["party2"]["@v"] == pytest.approx(CLEAN)
    assert "'+ve" in Path("dealt/party1.csv").read_text()


def test_split_passes_on_a_convention_that_only_another_partys_column_shows(cli):
    a, b = (
        pd.read_csv(INPUTS / "dot-thousands" / f"{x}.csv", sep=None, engine="python", dtype=str)
        for x in "ab"
    )
    table = a.apply(lambda own: own.str.replace(".", ",")).merge(b)
    table.to_csv("t.csv", sep=";", index=False)
    assert after_split(cli, "t.csv", "--label", "y")["party2"]["v"] == pytest.approx(0.000991719)
