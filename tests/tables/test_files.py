"""Files as people have them give the clean file's model, or a message that names the cause."""

import gzip
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest

from secure_vfl.tables import sheets
from secure_vfl.tables.spelling.dates import USUAL_FIRST_YEAR, parse_dates
from secure_vfl.tables.spelling.levels import level_key
from secure_vfl.tables.spelling.numbers import readings_of
from secure_vfl.tables.spelling.shapes import Shapes

ROWS = 60
TRAIN = ["train", "--id", "id", "--label", "bad", "--model", "logistic", "--protocol", "gram"]
TRAIN += ["--scheme", "insecure-plain", "--seed", "1", "--party", "shop=shop.csv", "--party"]


@pytest.fixture
def bank(cli, rng):
    """The bank's clean table. The shop's is already on disk."""
    shop = pd.DataFrame({"id": range(ROWS), "age": rng.normal(size=ROWS).round(2)})
    shop.to_csv("shop.csv", index=False)
    return pd.DataFrame(
        {
            "id": range(ROWS),
            "age": rng.integers(18, 90, ROWS),
            "balance": (rng.normal(size=ROWS) * 3000).round(2),
            "job": rng.choice(["clerk", "smith, black", "vet"], ROWS),
            "since": pd.Timestamp("2020-01-01")
            + pd.to_timedelta(rng.integers(900, size=ROWS), "D"),
            "bad": rng.integers(2, size=ROWS),
        }
    )


def saved(table, name="bank.csv"):
    text = table if isinstance(table, str) else table.to_csv(index=False)
    Path(name).write_bytes(text.encode())
    return name


def spelled(table, column, spell):
    return saved(table.assign(**{column: table[column].map(spell)}))


def edited(table, column, row, value):
    table = table.astype({column: object})
    table.loc[row, column] = value
    return saved(table)


def gzipped(table):
    Path("bank.csv.gz").write_bytes(gzip.compress(table.to_csv(index=False).encode()))
    return "bank.csv.gz"


def parquet(table):
    duckdb.from_df(table.astype({"job": object})).write_parquet("plain.parquet")
    return Path("plain.parquet").rename("bank's [1].parquet")


def workbook(table):
    with pd.ExcelWriter("bank.xlsx") as book:
        pd.DataFrame({"About": ["Exported on Monday"]}).to_excel(book, sheet_name="Notes")
        table.to_excel(book, sheet_name="Data", index=False, startrow=3, startcol=1)
    return "bank.xlsx"


def german(value):
    return f"{value:,.2f} €".translate(str.maketrans(",.", ".,"))


SAME = {
    "gzip": gzipped,
    "parquet": parquet,
    "xlsx": workbook,
    "tsv": lambda t: saved(t.to_csv(index=False, sep="\t"), "bank.tsv"),
    "row order": lambda t: saved(t[::-1]),
    "extra IDs": lambda t: saved(pd.concat([t, t.assign(id=t.id + 1000)])),
    "leading zeros": lambda t: spelled(t, "id", "{:05}".format),
    "IDs as floats": lambda t: spelled(t, "id", float),
    "decimal commas": lambda t: saved(t.to_csv(index=False, sep=";", decimal=",")),
    "BOM and CRLF": lambda t: saved("\ufeff" + t.to_csv(index=False, lineterminator="\r\n")),
    "title": lambda t: saved("Customers, 2024\n\nsep=,\n" + t.to_csv(index=False)),
    "blank rows": lambda t: saved(t.to_csv(index=False).replace("\n1", "\n\n,,,,,\n1")),
    "total row": lambda t: saved(t.to_csv(index=False) + "Total,1,2,,,30\nSource: CRM\n"),
    "trailing separator": lambda t: saved(t.to_csv(index=False).replace("\n", ",\n")),
    "pandas index": lambda t: saved(t.to_csv()),
    "header case": lambda t: saved(t.rename(columns={"id": " ID ", "bad": "Bad "})),
    "yes and no": lambda t: spelled(t, "bad", {0: "No", 1: "yes "}.get),
    "minus one": lambda t: spelled(t, "bad", {0: -1, 1: 1}.get),
    "currency": lambda t: spelled(t, "balance", german),
    "brackets": lambda t: spelled(t, "balance", lambda x: f"(${-x:,})" if x < 0 else f"${x:,}"),
    "day first": lambda t: spelled(t, "since", "{:%d/%m/%Y}".format),
    "month first": lambda t: spelled(t, "since", "{:%m/%d/%y}".format),
    "month names": lambda t: spelled(t, "since", "{:%B %d, %Y}".format),
    "level case": lambda t: edited(t, "job", 3, t.job[3].upper()),
}


@pytest.mark.parametrize("variant", SAME)
def test_the_same_model_as_from_the_clean_file(cli, bank, variant):
    clean = cli.json(*TRAIN, f"bank={saved(bank, 'clean.csv')}")
    other = cli.json(*TRAIN, f"bank={SAME[variant](bank)}")
    assert other["coefficients"] == clean["coefficients"]
    assert other["test"] == clean["test"]
    assert clean["coefficients"]["bank"]["age"] != clean["coefficients"]["shop"]["age"]


def raw(data, name="bank.csv"):
    Path(name).write_bytes(data)
    return name


REFUSED = {
    "duplicate ID in column 'id', at line 5 and line 9": lambda t: edited(t, "id", 7, 3),
    "no ID is in every file": lambda t: spelled(t, "id", "x{}".format),
    "no header has a column 'id'": lambda t: saved(t.drop(columns="id")),
    "no header has a column 'bad' (did you mean 'badd'?)": lambda t: saved(
        t.rename(columns={"bad": "badd"})
    ),
    "columns 2 and 6 are both called 'bad'": lambda t: saved(t.rename(columns={"age": "BAD"})),
    "has one class": lambda t: saved(t.assign(bad=1)),
    "has 3 classes, and the rarest, first at line 6": lambda t: edited(t, "bad", 4, 7),
    "line 4, column 'balance': this number is infinite": lambda t: edited(t, "balance", 2, np.inf),
    "line 4, column 'age': this is not a number": lambda t: edited(t, "age", 2, "SECRET"),
    "line 3, column 'age': this is not a number": lambda t: edited(t, "age", 1, "1_0"),
    "line 4, column 'since': this is not a date": lambda t: edited(t, "since", 2, "2021-02-30"),
    "another convention": lambda t: edited(t, "balance", 2, "1,5"),
    "pass --date-order": lambda t: spelled(t, "since", "0{0.quarter}/05/{0.year}".format),
    "pass --decimal-mark": lambda t: spelled(t.drop(columns="balance"), "age", "1,0{}".format),
    "different texts": lambda t: saved(
        pd.DataFrame(
            {"id": range(3000), "bad": [0, 1] * 1500, "memo": [f"SECRET{k}" for k in range(3000)]}
        )
    ),
    "line 62 has 7 cells": lambda t: saved(t.to_csv(index=False) + "99,1,2,a,b,c,SECRET\n"),
    "line 62 is not CSV": lambda t: saved(t.to_csv(index=False) + '99,"SECRET,2\n'),
    "over 2,000 columns": lambda t: saved("id," + ",".join(map(str, range(2000))) + "\n"),
    "no rows": lambda t: saved(t[:0]),
    "it is empty": lambda t: saved(""),
    "not UTF-8": lambda t: raw(t.to_csv().encode("utf-16")),
    "damaged": lambda t: raw(b"SECRET", "bank.parquet"),
    "not what its name says": lambda t: raw(b"SECRET", "bank.xlsx"),
    "it is damaged": lambda t: raw(gzip.compress(t.to_csv().encode())[:300], "bank.csv.gz"),
    "No such file": lambda t: "bank.csv",
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_bad_file_gets_one_line_and_no_output(cli, bank, message):
    line = cli.error(*TRAIN, f"bank={REFUSED[message](bank)}", "--out", "model")
    assert message in line
    assert "bank." in line
    assert "; " in line
    assert "SECRET" not in line
    assert not Path("model").exists()


def test_a_label_at_two_parties_is_refused(cli, bank):
    saved(bank, "shop.csv")
    assert "both have the label" in cli.error(*TRAIN, f"bank={saved(bank)}")


@pytest.mark.parametrize("save", [saved, gzipped, parquet, workbook])
def test_size_limits(cli, bank, save, monkeypatch):
    monkeypatch.setattr(sheets, "MAX_CELLS", 200)
    assert "over 200 cells" in cli.error(*TRAIN, f"bank={save(bank)}")


def test_the_named_remedies_work(cli, bank):
    bank = bank.assign(since=bank.since.map("0{0.quarter}/05/{0.year}".format), code="x")
    options = ["--date-order", "day-first", "--categorical", "AGE", "--drop", "code"]
    result = cli.json(*TRAIN, f"bank={edited(bank, 'age', 2, 'old')}", *options, "--min-support", 0)
    assert {"since", "age=old"} < set(result["coefficients"]["bank"])
    assert "code" not in result["coefficients"]["bank"]
    assert "check --drop" in cli.error(*TRAIN, "bank=bank.csv", "--drop", "cod")


def test_empty_cells_are_filled_and_reported(cli, bank):
    everything = ["--test-fraction", 0]
    filled = cli.json(
        *TRAIN, f"bank={edited(bank, 'age', 2, bank.age.drop(2).median())}", *everything
    )
    for empty in ("", "N/A"):
        result = cli.json(*TRAIN, f"bank={edited(bank, 'age', 2, empty)}", *everything)
        assert result["coefficients"] == filled["coefficients"]
        assert any("bank: filled empty cells" in x and "age (1)" in x for x in result["notes"])
    result = cli.json(*TRAIN, f"bank={edited(bank, 'bad', 2, '')}", *everything)
    assert result["rows"] == ROWS - 1


def test_leading_zeros_that_tell_people_apart_are_kept(cli, bank):
    clean = cli.json(*TRAIN, f"bank={saved(bank)}")
    twins = pd.concat([bank[::-1].assign(id=[f"0{k}" for k in range(ROWS)]), bank])
    assert cli.json(*TRAIN, f"bank={saved(twins)}")["coefficients"] == clean["coefficients"]


def test_naming_the_positive_class_flips_the_model(cli, bank):
    usual = cli.json(*TRAIN, f"bank={spelled(bank, 'bad', {0: 'no', 1: 'yes'}.get)}")
    flipped = cli.json(*TRAIN, "bank=bank.csv", "--positive", "No")
    assert (usual["classes"], flipped["classes"]) == (["no", "yes"], ["yes", "no"])
    assert flipped["intercept"] == pytest.approx(-usual["intercept"])
    assert "--positive is no class" in cli.error(*TRAIN, "bank=bank.csv", "--positive", "maybe")


def test_min_support_names_thin_columns_and_merges_rare_levels(cli, bank):
    everything = ["--test-fraction", 0]
    common = bank.job.drop(5).mode()[0]
    merged = cli.json(*TRAIN, f"bank={edited(bank, 'job', 5, common)}", *everything)
    file = edited(bank.assign(flag=(bank.id < 4) * 1), "job", 5, "spy")
    result = cli.json(*TRAIN, f"bank={file}", *everything)
    assert result["left_out"] == {"shop": [], "bank": ["job=spy", "flag"]}
    assert result["coefficients"]["bank"] == pytest.approx(
        merged["coefficients"]["bank"]
        | {"flag": 0, "job=spy": merged["coefficients"]["bank"][f"job={common}"]}
    )
    assert "left out at bank: job=spy, flag" in cli.ok(*TRAIN, f"bank={file}", *everything)


@pytest.mark.parametrize(
    ("text", "readings"),
    [
        ("1,234", {".": 1234, ",": 1.234}),
        ("0,125", {",": 0.125}),
        ("1 234,5", {",": 1234.5}),
        ("1'234.5", {".": 1234.5}),
        ("12,34,567.5", {".": 1234567.5}),
        ("−2,5E-1", {",": -0.25}),
        ("7.5-", {".": -7.5}),
        ("12.5%", {".": 0.125}),
        ("EUR 3.5", {".": 3.5}),
        ("3.5 kg", {".": 3.5}),
    ],
)
def test_numbers(text, readings):
    assert readings_of(text) == readings


@pytest.mark.parametrize("text", ["1st", "A1", "10-20", "1.2.3", "555 12 34", "--1", "(1"])
def test_not_numbers(text):
    assert readings_of(text) == {}


@pytest.mark.parametrize(
    ("text", "days"),
    [
        ("1970-01-02T18:00:00+06:00", 1.5),
        ("02.01.1970", 1),
        ("2-Jan-70", 1),
        ("Jan 2nd, 1970 6:00 PM", 1.75),
        ("1970/2/1", 31),
    ],
)
def test_dates(text, days):
    readings = parse_dates(Shapes([text]), USUAL_FIRST_YEAR).readings
    assert readings["day-first"].tolist() == [days]


def test_unicode_forms_and_a_final_stop_make_no_new_level_or_bad_number():
    assert len({level_key(x) for x in ("Köln", "Ko\u0308ln", "Ｋöｌｎ", "Köln.")}) == 1
    assert readings_of("１２．５")["."] == 12.5
