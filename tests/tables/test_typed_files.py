"""Parquet, workbooks and data frames, as other libraries write them."""

import os
import subprocess
import sys
import uuid
from datetime import UTC, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path

import duckdb
import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlwt
from federations import PLAIN
from sheets import table

import secure_vfl
from secure_vfl import DataError
from secure_vfl.tables.formats import parquet
from secure_vfl.tables.formats.readers import read_sheet
from secure_vfl.tables.options import Reading
from secure_vfl.tables.remembered import Layout

pytestmark = pytest.mark.usefixtures("cli")
WAITS = [timedelta(hours=6), timedelta(hours=36), timedelta(days=70)]
TIMES = [time(6), time(12, 30), time(18)]
JOB = {"id": "id", "label": "y", "model": "ridge", "test_fraction": 0, **PLAIN}


def saved(**columns):
    pq.write_table(pa.table(columns), "t.parquet")
    return "t.parquet"


def by_polars(columns):
    pl.DataFrame(columns).write_parquet("t.parquet")
    return "t.parquet"


def by_duckdb(columns):
    duckdb.from_arrow(pa.table(columns)).write_parquet("t.parquet")
    return "t.parquet"


def as_xls(columns):
    book = xlwt.Workbook()
    sheet, formats = book.add_sheet("t"), {timedelta: "[h]:mm", time: "h:mm", int: "0"}
    for k, (name, cells) in enumerate(columns.items()):
        sheet.write(0, k, name)
        for j, cell in enumerate(cells, 1):
            value = cell / timedelta(1) if isinstance(cell, timedelta) else cell
            sheet.write(j, k, value, xlwt.easyxf(num_format_str=formats[type(cell)]))
    book.save("t.xls")
    return "t.xls"


def as_xlsx(columns):
    book = openpyxl.Workbook()
    for row in ([*columns], *zip(*columns.values(), strict=True)):
        book.active.append(row)
    book.save("t.xlsx")
    return "t.xlsx"


@pytest.mark.parametrize("save", [lambda x: saved(**x), by_polars, by_duckdb, as_xls, as_xlsx])
def test_durations_are_days_and_times_are_levels(save):
    read = table(save({"id": [1, 2, 3], "wait": WAITS, "at": TIMES})).columns
    assert (read["wait"].kind, read["wait"].values.tolist()) == ("number", [0.25, 1.5, 70])
    assert read["at"].levels == ("06:00:00", "12:30:00", "18:00:00")


def test_so_are_times_that_run_past_a_day():
    cells = [time(6), datetime(1900, 1, 1, 12)]
    assert table(as_xlsx({"id": [1, 2], "v": cells})).columns["v"].values.tolist() == [0.25, 1.5]


def test_a_model_that_was_trained_on_ticks_still_gets_them():
    path = Path(saved(id=[1], wait=pa.array(WAITS[:1], pa.duration("s"))))
    sheet = read_sheet(path, Reading(id="id"), trained=Layout(arrow_ticks=True))
    assert sheet.columns[1].values.tolist() == [6 * 3600]


@pytest.mark.parametrize(("kind", "first"), [(np.float32, 2**24), (np.float16, 2**11)])
def test_an_id_is_exact_only_to_the_width_of_its_float(kind, first):
    exact, rounded = (np.array([1, last], kind) for last in (first - 1, first + 2))
    assert table(saved(id=exact)).ids.tolist() == ["1", str(first - 1)]
    for data in (saved(id=rounded), pd.DataFrame({"id": rounded})):
        with pytest.raises(DataError, match="lost its last digits"):
            secure_vfl.inspect(data, id="id")


def test_ids_that_a_spreadsheet_has_cut_to_15_digits_are_named(rng):
    whole = rng.integers(10**16, 10**17, 20)
    pd.DataFrame({"id": whole // 100 * 100}).to_csv("t.csv", index=False)
    with pytest.raises(DataError, match="line 2, column 'id': a spreadsheet has rounded this ID"):
        table("t.csv")
    for ids in (whole, whole // 10**6 * 10**6):  # The second are seconds, in microseconds.
        pd.DataFrame({"id": ids}).to_csv("t.csv", index=False)
        assert len(table("t.csv")) == 20


def test_a_zoned_key_is_the_same_in_every_format_and_time_zone(rng):
    moments = pd.date_range("2024-03-30", periods=40, freq="90min", tz="Europe/Berlin")
    a = pd.DataFrame({"id": moments, "y": rng.normal(size=40)})
    a.to_parquet("a.parquet")
    pd.DataFrame({"id": moments.tz_convert(UTC), "v": a.y}).to_csv("b.csv", index=False)
    assert secure_vfl.train({"a": a, "b": "b.csv"}, **JOB).summary["rows"] == 40
    job = ["--party=a=a.parquet", "--party=b=b.csv", "--id=id", "--label=y", "--model=ridge"]
    command = [sys.executable, "-m", "secure_vfl", "train", *job, "--scheme=insecure-plain"]
    run = subprocess.run(command, env=os.environ | {"TZ": "Asia/Tokyo"}, capture_output=True)
    assert b"32 training rows" in run.stdout, run.stderr


def test_any_name_will_do_and_no_name_is_no_feature(monkeypatch):
    names = ["id", "file_row_number", "", "a.b", "x", "x"]
    pq.write_table(pa.table([[k, k + 0.5 * k] for k in range(1, 7)], names), "t.parquet")
    for most in (parquet.MEMORY_CELLS, 0):
        monkeypatch.setattr(parquet, "MEMORY_CELLS", most)
        found = secure_vfl.inspect("t.parquet", id="id", min_support=0)
        assert [x["use"] for x in found] == ["id", "feature", "left out", *["feature"] * 3]
    assert table("t.parquet").columns["x (2)"].values.tolist() == [6, 9]


def test_other_types_of_parquet():
    ids = [uuid.UUID(int=k) for k in (1, 2)]
    columns = {"id": ids, "d": [Decimal("1.25"), None], "tags": [["a", "b"], []]}
    read = table(saved(**columns, kind=pa.array(["p", "q"]).dictionary_encode(), none=pa.nulls(2)))
    assert read.ids.tolist() == [*map(str, ids)] and read.columns["d"].values[0] == 1.25
    assert (read.columns["tags"].levels, read.columns["kind"].levels) == (
        ("[]", "[a, b]"),
        (*"pq",),
    )


@pytest.mark.parametrize(
    ("name", "log"),
    [
        ("Delta Lake", "_delta_log/00000000000000000000.json"),
        ("Iceberg", "metadata/00001-a.metadata.json"),
        ("Hudi", ".hoodie/hoodie.properties"),
    ],
)
@pytest.mark.parametrize("given", ["lake", "lake/t", "lake/t/data", "lake/t/data/0.parquet"])
def test_a_table_that_keeps_its_deleted_rows_is_refused_by_name(cli, name, log, given):
    for path in (Path("lake/t", log), Path("lake/t/data/0.parquet")):
        path.parent.mkdir(parents=True)
        Path(saved(id=[1, 2])).rename(path)
    assert f"format of {name}, which keep deleted" in cli.error("inspect", given) and cli.code == 1


def test_a_lack_of_memory_is_not_called_damage(cli, monkeypatch):
    def refuse(*_, **__):
        raise pa.ArrowMemoryError

    saved(id=[1, 2])
    monkeypatch.setattr(pq.ParquetFile, "read", refuse)
    assert "not enough memory" in cli.error("inspect", "t.parquet") and cli.code == 1


def test_a_wide_table_on_disk_is_opened_once_for_many_columns(rng, monkeypatch):
    wide = pd.DataFrame(rng.normal(size=(50, 200))).add_prefix("x").assign(id=range(50))
    wide.to_parquet("t.parquet")
    opened, open_file = [], pq.ParquetFile
    monkeypatch.setattr(pq, "ParquetFile", lambda *x, **y: opened.append(1) or open_file(*x, **y))
    monkeypatch.setattr(parquet, "MEMORY_CELLS", 0)
    monkeypatch.setattr(parquet, "BUNCH_CELLS", 50 * 40)
    assert len(secure_vfl.inspect("t.parquet", id="id")) == 201 and len(opened) == 2 + 5


@pytest.mark.parametrize("convert", [pl.DataFrame, pl.LazyFrame, pa.table])
def test_frames_of_other_libraries_give_the_model_of_pandas(convert, rng):
    x = {"u": rng.normal(size=40).tolist(), "tags": [["a"], ["a", "b"]] * 20, "ok": [True] * 40}
    x |= {"about": [{"k": k % 2} for k in range(40)], "wait": [timedelta(k) for k in range(40)]}
    y, job = rng.normal(size=40), {"protocol": "gram", **PLAIN}
    texts = pd.DataFrame(x).astype({"tags": str, "about": str})
    fits = [secure_vfl.VerticalRidge(**job).fit(data, y) for data in (convert(x), texts)]
    assert fits[0].predict(convert(x)) == pytest.approx(fits[1].predict(texts), abs=0.1)
    ids = [*range(40)]
    parties = {"a": convert({"id": ids, "y": y}), "b": convert({"id": ids, **x})}
    assert [row["id"] for row in secure_vfl.train(parties, **JOB).predict(parties)] == ids
