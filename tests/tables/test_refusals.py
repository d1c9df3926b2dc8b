"""Files, options and stored parts that cannot be used, and what is said of each."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import duckdb
import pandas as pd
import pytest
from federations import PAPERS_FLAGS, TWO_FILES, flags
from sheets import table
from sites import FILES, PLAIN, ROLES, member, threads

import secure_vfl
from secure_vfl import DataError, SettingsError, workers
from secure_vfl.errors import WorkerError
from secure_vfl.jobs.batch import Asked
from secure_vfl.jobs.member_scoring import predict
from secure_vfl.lab.bench import runner
from secure_vfl.tables.formats import text_files
from secure_vfl.tables.formats.stamps import Stamped

JOB = ["--id", "id", "--label", "y", *PLAIN]
TRAIN = ["train", *flags(TWO_FILES), *JOB, "--model", "ridge"]


@pytest.fixture
def two_files(cli, rng):
    a, b = (pd.DataFrame(rng.normal(size=(30, 2)), columns=[*x]) for x in ("uy", "vw"))
    for name, own in [("a.csv", a), ("b.csv", b)]:
        own.to_csv(name, index_label="id")
    return a, b


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("\n \n", {}, "it is empty"),
        ("id,v\n1," + "x" * 99, {}, "a line has over 50 characters"),
        ("id,v\n,1\n,2\n", {}, "the ID column 'id' is empty"),
        ("id,v\n1.2E+15,1\n1.2E+15,2\n", {}, "a spreadsheet has rounded this ID"),
        ("id,v\n" + "4000000000000000,1\n" * 2, {}, "a spreadsheet has rounded the IDs"),
        ("id,y\n1,\n2,NA\n", {"label": "y"}, "the label 'y' is empty"),
        ("id,y,w\n1,1,0\n2,2,0\n", {"label": "y", "weight": "w"}, "every weight in 'w' is zero"),
        ("id,v\n1,2\n", {"id": "@3"}, r"it has 2 column\(s\), so none is @3"),
        ("1,2\n3,4\n", {"id": "column3", "no_header": True}, "no header has a column 'column3'"),
        ("1,2\n3,4\n", {"id": "@1"}, "its first row holds numbers"),
    ],
)
def test_text(cli, monkeypatch, text, options, message):
    monkeypatch.setattr(text_files, "MAX_LINE", 50)
    Path("t.csv").write_text(text)
    with pytest.raises(DataError, match=message):
        table("t.csv", **options)


def test_a_typed_file_without_the_id_or_without_rows(cli):
    duckdb.sql("SELECT 1 AS key WHERE false").write_parquet("t.parquet")
    pd.DataFrame({"key": [1]}).to_excel("t.xlsx", index=False, engine="openpyxl")
    for name in ("t.parquet", "t.xlsx"):
        assert "no header has a column 'id'" in cli.error("inspect", name, "--id", "id")
    assert "it has no rows" in cli.error("inspect", "t.parquet", "--id", "key")


def test_a_file_that_vanishes_in_use(tmp_path):
    (path := tmp_path / "t.csv").write_text("id\n1\n")
    stamped = Stamped.of(path)
    path.unlink()
    with pytest.raises(DataError, match="while in use; leave it in place"):
        stamped.check()


def test_options(cli, two_files):
    assert cli("inspect", "a.csv", "--first-year", "soon").code == 2 and "--first-year" in cli.err
    with pytest.raises(SettingsError, match="there is no setting `dorp`"):
        secure_vfl.inspect("a.csv", dorp="u")
    assert "the label has no name, or is dropped" in cli.error(
        "horizontal", "a.csv", "--label", "y", "--drop", "y"
    )


def test_a_partners_column_of_the_labels_name_must_be_dropped(cli, two_files):
    a, b = two_files
    b.assign(y=a.y).to_csv("b.csv", index_label="id")
    job = ["a=y" if word == "y" else word for word in TRAIN]
    assert "b.csv has a column of the label's name too" in cli.error(*job)
    assert [*cli.json(*job, "--drop", "b=y", "--drop", "w")["coefficients"]["b"]] == ["v"]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (
            lambda part: part["alone"].append(part["alone"][0]),
            "own model does not match the classes",
        ),
        (lambda part: part["encoding"]["encoders"][0]["profile"]["edges"].pop(), "not valid"),
        (lambda part: part["encoding"]["encoders"][0]["profile"].update(empty=2), "not valid"),
    ],
)
def test_a_damaged_part(cli, two_files, damage, message):
    cli.ok(*TRAIN, "--out", "m")
    damage(part := json.loads(Path("m/a.model.json").read_text()))
    Path("m/a.model.json").write_text(json.dumps(part))
    assert message in cli.error("predict", "m", *flags(TWO_FILES), "--out", "scores.csv")


def test_a_lost_worker_stops_a_benchmark_and_is_not_one_cells_failure():
    def lost():
        raise WorkerError("a worker process was killed")

    with pytest.raises(WorkerError):
        runner._attempt(lost)


def test_workers_that_cannot_be_had(monkeypatch):
    monkeypatch.setenv(workers.WORKERS, "0")
    with pytest.raises(SettingsError, match="not a positive whole number"):
        workers.worker_count()


def test_scoring_between_machines(cli, address):
    cli.ok(
        "init", "f", "--address", address, *flags(FILES), *JOB, "--model", "logistic", *PAPERS_FLAGS
    )
    assert "did not connect within 1 s" in cli.error("run", "f/server", "--wait", 1)
    with threads(*ROLES) as running:
        running["bank"].result()
    line = cli.error("run", "f/shop", "--predict", "--score-unmatched", "--wait", 1)
    assert "only the label party decides" in line

    pd.read_csv("shop.csv").assign(id=lambda x: x.index + 10**6).to_csv("shop.csv", index=False)
    with ThreadPoolExecutor(len(ROLES)) as pool:
        running = {
            x: pool.submit(predict, member(x), None, Asked(None, x == "bank")) for x in ROLES
        }
    assert "no ID is in every file" in str(running["shop"].exception())
    assert {*pd.read_csv("f/bank/predictions.csv").scored_by} == {"own"}

    Path("f/bank/role.toml").write_text("damaged")
    assert "earlier predictions are now" in cli.error("run", "f/bank", "--predict")
    assert not Path("f/bank/predictions.csv").exists()
