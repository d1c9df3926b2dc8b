"""Workbooks, Parquet, encodings and long CSV files, and `inspect`."""

import gzip
import json
import random
import zipfile
from datetime import date, datetime
from pathlib import Path

import duckdb
import numpy as np
import openpyxl
import pandas as pd
import pytest
import xlwt
from federations import PAPERS_FLAGS, PAPERS_JOB
from sheets import contents, days, table

import secure_vfl
from secure_vfl import DataError
from secure_vfl.tables.formats import delimited
from secure_vfl.tables.formats.readers import read_sheet
from secure_vfl.tables.options import Reading
from secure_vfl.tables.remembered import Layout

pytestmark = pytest.mark.usefixtures("cli")
ROWS = [
    ["id", "v", "when", "ok"],
    [1, 6.096, date(1945, 2, 1), True],
    [2, 3.158, datetime(2020, 1, 2, 12), False],
]


def xlsx(rows=ROWS, change=lambda book: None):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    change(book)
    book.save("t.xlsx")
    return "t.xlsx"


def xls(rows=ROWS, change=lambda sheet: None):
    book, dated = xlwt.Workbook(), xlwt.easyxf(num_format_str="DD/MM/YY")
    book.add_sheet("draft").write(0, 0, "id")
    book.get_sheet(0).visibility, sheet = 1, book.add_sheet("final", cell_overwrite_ok=True)
    for j, row in enumerate(rows):
        for k, cell in enumerate(row):
            sheet.write(j, k, cell, *[dated] * isinstance(cell, date))
    change(sheet)
    book.save("t.xls")
    return "t.xls"


def parquet(query, path="t.parquet", options=""):
    duckdb.sql(f"COPY ({query}) TO '{path}' (FORMAT parquet{options})")
    return path


TYPED = """SELECT * FROM (VALUES (1, 6.096, TIMESTAMP '1945-02-01', true),
    (2, 3.158, TIMESTAMP '2020-01-02 12:00:00', false)) t(id, v, "when", ok)"""


@pytest.mark.parametrize("save", [xlsx, xls, lambda: parquet(TYPED)])
def test_typed_cells_ignore_the_conventions_of_text(save):
    read = table(save(), decimal_mark=",", date_order="month-first", first_year=2000).columns
    assert read["v"].values.tolist() == [6.096, 3.158]
    assert read["when"].values.tolist() == days("1945-02-01", "2020-01-02 12:00")
    assert (read["ok"].kind, read["ok"].values.tolist()) == ("category", [1, 0])


def rewritten(path, old, new, member="xl/worksheets/sheet1.xml"):
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    assert old in parts[member]
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in parts.items():
            archive.writestr(name, data.replace(old, new) if name == member else data)
    return path


def formula(value):
    saved = xlsx([*ROWS, [3, 777]])
    return rewritten(saved, b"<v>777</v>", b"<f>1+1</f><v>%s</v>" % value)


@pytest.mark.parametrize(
    ("save", "message"),
    [
        (lambda: xlsx([*ROWS, [3, "#N/A"]]), "row 4, column 'v': .* a spreadsheet's error"),
        (lambda: xlsx([*ROWS, ["#REF!", 1]]), "row 4, column 'id': .* a spreadsheet's error"),
        (lambda: xls(change=lambda x: x.row(2).set_cell_error(1, "#DIV/0!")), "row 3, column 'v'"),
        (lambda: xlsx([*ROWS, [3, "=1+1"]]), "row 4, column 'v': the formulas have no saved"),
        (lambda: formula(b"0"), "the formulas have no saved"),
        (lambda: xls([["id", "v"], [1, xlwt.Formula("1+1")]]), "the formulas have no saved"),
        (lambda: xlsx([*ROWS, [2**60, 1]]), "row 4, column 'id': .* lost its last digits"),
        (lambda: xlsx(change=lambda x: x.active.cell(6000, 16384, "x")), "stray cell at XFD6000"),
    ],
)
def test_a_cell_without_a_value_is_refused(save, message):
    with pytest.raises(DataError, match=message):
        table(save())


def test_but_not_a_saved_formula_or_a_dropped_column():
    assert table(formula(b"2")).columns["v"].values[-1] == 2
    assert "v" not in table(xlsx([*ROWS, [3, "#N/A"]]), drop=("v",)).columns


def test_a_merged_cell_belongs_to_each_of_its_rows():
    saved = xlsx(change=lambda book: book.active.merge_cells("B2:B3"))
    assert table(saved).columns["v"].values.tolist() == [6.096, 6.096]


def test_sheets():
    def second(book):
        book.create_sheet("Later").append(["id", "w"])
        book["Later"].append([1, 2])

    assert "read sheet 'Sheet' of 2" in table(xlsx(change=second)).notes[0]
    assert [*table("t.xlsx", sheet="later").columns] == ["w"]
    with pytest.raises(DataError, match=r"no sheet 'x'.*'Sheet', 'Later'"):
        table("t.xlsx", sheet="x")
    with pytest.raises(DataError, match="no visible sheet has a column 'x'"):
        table(xls(), id="x")


def test_long_codes_stay_apart_in_parquet_and_in_a_frame():
    codes = [2**60 + k % 3 for k in range(30)]
    frame = pd.DataFrame({"id": [2**62 + k for k in range(30)], "code": codes})
    duckdb.from_df(frame).write_parquet("t.parquet")
    for data in ("t.parquet", frame, frame.astype("Int64").reindex(range(31))):
        for options in ({}, {"categorical": "code"}):
            found = secure_vfl.inspect(data, id="id", **options)
            assert found[1]["features"] == 3 and found.summary["errors"] == []


def test_a_frames_index_is_no_feature_under_any_name():
    about = """, KV_METADATA {pandas: '{"index_columns": ["row", {"kind": "range"}]}'}"""
    query = "SELECT range id, range AS row, range AS index, range / 2 AS level_0 FROM range(9)"
    assert [*table(parquet(query, options=about)).columns] == ["level_0"]
    Path("t.csv").write_text("Unnamed: 0.1,id,index\n0,1,5\n1,2,5\n")
    assert [*table("t.csv").columns] == ["index"]


def test_a_folder_of_parquet_files_is_one_table():
    whole = "SELECT range id, range / 3 v, ['a/b', 'c'][range % 2 + 1] kind FROM range(12)"
    parquet(whole, "folder", ", PARTITION_BY kind")
    Path("folder/_SUCCESS").touch()
    parquet("SELECT 7 v, 12 id, NULL::VARCHAR w WHERE false", "folder/_old.parquet")
    parquet("SELECT 4 v, 12 id", "folder/kind=c/000001_0")
    read = table("folder")
    order = read.ids.astype(int).argsort()
    assert read.columns["v"].values[order].tolist() == [k / 3 for k in range(13)]
    assert read.columns["kind"].levels == ("a/b", "c")
    assert read.columns["kind"].values[order].tolist() == [0, 1] * 6 + [1]
    for query, message in [("'x' v, 13 id", "another type"), ("13 id", "its columns differ")]:
        parquet(f"SELECT {query}", "folder/kind=c/odd.parquet")
        with pytest.raises(DataError, match=message):
            table("folder")
    Path("empty").mkdir()
    with pytest.raises(DataError, match="no Parquet files"):
        table("empty")


@pytest.mark.parametrize(
    ("encoding", "level"),
    [("cp1252", "café"), ("utf-16", "東京"), ("utf-16-le", "a"), ("shift_jis", "東京")],
)
def test_encodings(encoding, level):
    Path("t.csv").write_text(f"id,v\n1,{level}\n2,x\n", encoding)
    assert level in table("t.csv", encoding=encoding).columns["v"].levels


def test_an_unknown_encoding_is_refused(cli):
    for name in ("klingon", "zip"):
        assert "no text encoding" in cli.error("inspect", "t.csv", "--encoding", name)


def test_a_file_with_no_header_may_lack_the_label_when_it_is_scored(cli, rng):
    x = rng.normal(size=(40, 3)).round(2)
    pd.DataFrame({"y": x @ [1, 2, 3], "u": x[:, 0], "w": x[:, 1], "id": range(40)}).to_csv(
        "a.csv", sep=";", decimal=",", header=False, index=False
    )
    pd.DataFrame({"key": range(40), "v": x[:, 2]}).to_csv("b.csv", index=False)
    job = ["--id", "a=@4", "--id", "b=key", "--label", "a=@1", "--no-header", "--model", "ridge"]
    parties = ["--party", "a=a.csv", "--party", "b=b.csv"]
    cli.ok(
        "train",
        *parties,
        *job,
        "--scheme",
        "insecure-plain",
        "--lambda",
        0,
        *PAPERS_FLAGS,
        "--out",
        "m",
    )
    for _ in range(2):
        cli.ok("predict", "m", *parties, "--out", "scores.csv")
        assert np.allclose(pd.read_csv("scores.csv").prediction, x @ [1, 2, 3], atol=1e-5)
        lines = Path("a.csv").read_text().splitlines(keepends=True)
        Path("a.csv").write_text("".join(line.partition(";")[2] for line in lines))
    assert "training had 4" in cli.error("predict", "m", *parties, "--out", "scores.csv")


CELLS = [
    *("", "NA", " 7 ", "1_0", "+-1", "+3", "1e3", "4.000", "1,5", '"1,5"', '  "a"', "inf", "007"),
    *("abc", '"two\nlines"', "nan(1)", "5%", "0x10", "1e999", ".", "9007199254740993", 'a"b', "-"),
]
LINES = [
    "",
    "Source: CRM",
    ",,,,",
    "id,n,v,t,y",
    "Total,1,2,,3",
    "99,1",
    "98,1,2,a,3,",
    "97,1,2,a,3,4",
]


def outcome(path, **options):
    try:
        read = table(path, label="y", **options)
    except DataError as error:
        return str(error)
    return contents(read), read.notes, [own.style for own in read.columns.values()]


@pytest.mark.parametrize("seed", range(6))
def test_bare_numbers_are_converted_as_any_text_is(seed, monkeypatch):
    source, bare_mark, marks = random.Random(seed), delimited._bare_mark, []
    monkeypatch.setattr(delimited, "SAMPLED_CELLS", 4)
    for _ in range(40):
        rows = [[str(k), str(k * 37), f"{k / 7:.2f}", "ab"[k % 2], str(k % 5)] for k in range(12)]
        rows[source.randrange(12)][source.randrange(5)] = source.choice(CELLS)
        lines = ["id,n,v,t,y", *map(",".join, rows)]
        if source.random() < 0.3:
            lines.insert(source.randint(1, 13), source.choice(LINES))
        title, end = (
            source.choice(["", "", "\ufeff", "A title\n\n", 'A 5" disk\n']),
            source.choice(["\n", "\r\n"]),
        )
        text = title + end.join(lines) + end * source.randrange(3)
        text = text.translate(str.maketrans(",.", ";,")) if seed % 2 else text
        path = Path("t.csv.gz" if seed == 5 else "t.csv")
        path.write_bytes((gzip.compress if seed == 5 else bytes)(text.encode()))
        options, found = (
            source.choice([{}, {}, {"categorical": ("n",)}, {"strict": True, "decimal_mark": "."}]),
            [],
        )
        for way in (lambda _: None, lambda x: marks.append(bare_mark(x)) or marks[-1]):
            monkeypatch.setattr(delimited, "_bare_mark", way)
            found.append(outcome(path, **options))
        assert found[0] == found[1], text
    assert sum(map(bool, marks)) > 10


@pytest.mark.parametrize("save", [xlsx, xls, lambda: parquet(TYPED)])
def test_any_damage_gets_one_line(save, cli):
    sound, source = (path := Path(save())).read_bytes(), random.Random(0)
    for _ in range(60):
        damaged = bytearray(sound)
        for _ in range(3):
            damaged[source.randrange(len(sound) // 2)] = source.randrange(256)
        path.write_bytes(damaged)
        cli("inspect", path, "--id", "id")
        assert cli.code in (0, 1) and bool(cli.code) == ("error: " in cli.err)


def test_inspect_shows_every_column_and_every_error_but_no_cell(cli):
    rows = [
        f"{k};SECRET{k % 2};{k},5 kg;1{k % 9}/0{k % 5 + 1}/2020;1;"
        f"{'' if k % 4 else k};0{k}0;{k % 2}"
        for k in range(30)
    ]
    Path("t.csv").write_text(
        "\n".join(["id;kind;mass;since;same;sparse;zip;y", *rows, "Total;;;;;;;"])
    )
    found = cli.json("inspect", "t.csv", "--id", "id", "--label", "y")
    assert [(x["use"], x["kind"], x["empty"], x["detail"]) for x in found["columns"]] == [
        ("id", "", None, ""),
        ("feature", "category", 0, "2 level(s)"),
        ("feature", "number", 0, "decimal comma, none over 100, in kg"),
        ("feature", "date", 0, "day-first, years 2020 to 2020"),
        ("left out", "number", 0, "constant"),
        ("feature", "number", 22, "whole, none over 100, empty cells are the median"),
        ("feature", "number", 0, "whole, none over 1,000"),
        ("label", "number", 0, "2 classes, '1' is positive"),
    ]
    assert (found["rows"], found["features"]) == (30, 5) and "of totals" in found["notes"][0]
    assert "'zip' is read as numbers, which look like codes" in found["warnings"][0]
    assert "SECRET" not in cli.ok("inspect", "t.csv") + cli.err and "decimal comma" in cli.out
    Path("t.csv").write_text("id,u,v\n1,850,1\n1,4.500,2\n2,1,x\n")
    assert cli("inspect", "t.csv", "--id", "id").code == 1 and cli.err.count("error: ") == 3


def test_inspect_shows_an_empty_column_of_dates_as_empty(cli):
    Path("t.csv").write_text("id,since\n1,\n2,\n")
    since = cli.json("inspect", "t.csv", "--id", "id", "--date", "since")["columns"][1]
    assert (since["use"], since["detail"], since["empty"]) == ("left out", "empty", 2)


def test_a_column_that_is_all_but_lost_gets_a_warning():
    frame = pd.DataFrame(
        {"at": [f"{k % 24}:{k % 59:02}" for k in range(99)], "day": np.arange(99) % 28 + 20240101}
    )
    at, day = secure_vfl.inspect(frame.reset_index()).summary["warnings"]
    assert "most are too rare" in at and "`date=['day']`" in day


def test_what_pandas_notes_of_a_frame_counts():
    notes = {
        "index_columns": [{"kind": "range", "name": "id", "start": 4, "stop": 10, "step": 2}, "v"],
        "columns": [{"field_name": "wait", "numpy_type": "timedelta64[ms]"}],
    }
    query = "SELECT range % 2 v, range * 43200000 wait FROM range(3)"
    read = table(
        parquet(query, "t.parquet.gzip", f", KV_METADATA {{pandas: '{json.dumps(notes)}'}}")
    )
    assert read.ids.tolist() == ["4", "6", "8"] and "v" in read.columns
    assert read.columns["wait"].values.tolist() == [0, 0.5, 1]
    in_ticks = read_sheet(Path("t.parquet.gzip"), Reading(id="id"), trained=Layout(ticks=True))
    assert in_ticks.columns[1].values[1] == 43_200_000


@pytest.mark.parametrize(("ids", "last"), [("{}", "Moyenne"), ("c{}", "All")])
def test_a_last_row_of_totals_under_another_name(ids, last):
    Path("t.csv").write_text(
        "\n".join(["id,v", *(f"{ids.format(k)},1" for k in range(20)), f"{last},20"])
    )
    assert len(read := table("t.csv")) == 20 and "line 22" in read.notes[0]


def test_a_model_finds_its_sheet_and_its_column_among_others(rng):
    a = pd.DataFrame({"id": range(30), "y": rng.normal(size=30)})
    b, other = a.rename(columns={"y": "v"}), a[["id"]].assign(v=0.5)

    def book(**frames):
        with pd.ExcelWriter("b.xlsx", engine="openpyxl") as writer:
            for name, frame in frames.items():
                frame.to_excel(writer, sheet_name=name, index=False)
        return {"a": a, "b": "b.xlsx"}

    job = {"id": "id", "label": "y", "model": "ridge", "scheme": "insecure-plain", "alpha": 0}
    job |= PAPERS_JOB
    first, named = (secure_vfl.train(book(Now=b, Old=other), sheet=x, **job) for x in (None, "Now"))
    for model, files in [
        (named, lambda: book(Old=other, Now=b)),
        (first, lambda: book(Notes=a[["y"]], Later=b)),
        (first, lambda: {"a": a, "b": b.assign(V=0.5)[["id", "V", "v"]]}),
    ]:
        assert np.allclose([row["prediction"] for row in model.predict(files())], a.y, atol=1e-5)
    with pytest.raises(DataError, match="several sheets fit, and training read 'Now'"):
        first.predict(book(Old=other, Now=b))
    with pytest.raises(DataError, match="columns 2 and 3 are both called 'v'"):
        first.predict({"a": a, "b": pd.concat([other, b.v], axis=1)})


def test_an_estimator_keeps_long_codes_apart(rng):
    x, y = (
        pd.DataFrame({"u": rng.normal(size=60), "v": 10**17 + np.arange(60) % 3}),
        np.arange(60) % 3,
    )
    model = secure_vfl.VerticalRidge(scheme="insecure-plain", score_step=0.0625).fit(x, y)
    assert np.allclose(model.predict(x), y, atol=0.1)
