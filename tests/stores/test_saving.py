"""What is saved is saved whole, in the right place, and loses nothing that was there."""

import csv
import errno
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pytest
from federations import PLAIN, TWO_FILES, as_files, counts, flags, synthetic
from sites import FILES, threads

import secure_vfl
from secure_vfl import DataError, files
from secure_vfl.jobs import trial
from secure_vfl.stores import history

JOB = {"id": "id", "label": "y", "model": "ridge", "protocol": "gram", **PLAIN}
PREDICT = ["predict", "m", *flags(TWO_FILES), "--out"]


@pytest.fixture
def train(cli):
    return ["train", *as_files(*synthetic("ridge", 60)), "--model", "ridge", "--out", "m"]


def contents(folder):
    return {x.name: x.read_bytes() for x in Path(folder).iterdir() if x.is_file()}


def test_trainings_that_end_together_are_all_kept(train, monkeypatch):
    arrived, lock, keep = threading.Semaphore(0), trial.locked, trial.keep_earlier

    def keep_once_all_have_come(folder):
        kept = keep(folder)
        for _ in range(3):
            assert arrived.acquire(timeout=60)
        arrived.release(3)
        return kept

    monkeypatch.setattr(trial, "locked", lambda folder: arrived.release() or lock(folder))
    monkeypatch.setattr(trial, "keep_earlier", keep_once_all_have_come)
    with ThreadPoolExecutor(3) as pool:
        models = pool.map(lambda _: secure_vfl.train(TWO_FILES, out="m", **JOB), range(3))
    runs = {model.summary["model"] for model in models}
    folders = [Path("m"), *Path("m/earlier").iterdir()]
    assert {history.run_of(x / "b.model.json") for x in folders} == runs and len(runs) == 3


@pytest.fixture
def fail_at(monkeypatch):
    """The disk is full the first time that a file of this name is put in place."""

    def start(name):
        replace, failed = Path.replace, []

        def failing(path, target):
            if str(target).endswith(name) and not failed:
                failed.append(target)
                raise OSError(errno.ENOSPC, "No space left on device")
            return replace(path, target)

        monkeypatch.setattr(Path, "replace", failing)

    return start


@pytest.mark.parametrize("name", ["m/b.model.json", "m/record.json", "m/test-scores.csv"])
def test_a_failed_write_leaves_the_earlier_model_with_its_record(cli, train, fail_at, name):
    cli.ok(*train)
    before = contents("m")
    fail_at(name)
    assert cli.error(*train).endswith("No space left on device; make room, and run it again")
    assert cli.code == 1 and contents("m") == before


@pytest.mark.parametrize("name", ["shop/record.json.new", "shop/record.json", "shop/model.html"])
def test_and_so_it_does_between_programs(cli, address, fail_at, name):
    job = ["--id", "id", "--label", "y", "--model", "ridge", "--scheme", "insecure-plain"]
    cli.ok("init", "f", "--address", address, *flags(FILES), *job)
    fail_at(name)
    with threads(*FILES) as running:
        assert "No space left" in str(error := running["shop"].exception())
    assert "out" not in str(error).rpartition(";")[2]
    kept = {"shop.model.json", "record.json", "model.html"}
    assert not kept & contents("f/shop").keys()
    if not name.endswith(".new"):  # The others have the new model, and its drafts are whole.
        history.finish_drafts(Path("f/shop"))
        record = json.loads(Path("f/shop/record.json").read_text())
        assert kept <= contents("f/shop").keys()
        assert record["run"] == history.run_of(Path("f/bank/bank.model.json"))


def test_a_party_that_has_left_goes_with_its_model(cli, train):
    pd.DataFrame({"id": range(60), "w": range(60)}).to_csv("c.csv", index=False)
    first = cli.json(*train, "--party", "c=c.csv")["model"]
    cli.ok(*train)
    assert {path.name[0] for path in Path("m").glob("*.model.json")} == {*"ab"}
    assert secure_vfl.load_model(f"m/earlier/{first}").summary["parties"] == [*"abc"]


@pytest.mark.parametrize("odd", ["x\r=1+1", "x\n=1+1", "x;=1+1", "x\t=1+1"])
def test_an_id_stays_text_in_one_cell(cli, train, odd):
    for name in TWO_FILES.values():
        table = pd.read_csv(name).astype({"id": str})
        table.assign(id=[odd, *table.id[1:]]).to_csv(name, index=False, quoting=csv.QUOTE_ALL)
    cli.ok(*train)
    cli.ok(*PREDICT, "scores.csv")
    assert f'\n"{odd}",'.encode() in Path("scores.csv").read_bytes()
    with Path("scores.csv").open(newline="") as file:
        assert len([*csv.reader(file)]) == 61


def test_a_symbolic_link_stays_and_its_target_is_written(cli, train):
    cli.ok(*train)
    Path("elsewhere").mkdir()
    Path("link.csv").symlink_to("elsewhere/scores.csv")
    for step in (0, 4):
        cli.ok(*PREDICT, "link.csv", "--score-step", step)
        cli.ok(*PREDICT, "plain.csv", "--score-step", step)
        assert contents("elsewhere") == {"scores.csv": Path("plain.csv").read_bytes()}
    Path("b.csv").unlink()
    assert "elsewhere/scores.csv.stale" in cli.error(*PREDICT, "link.csv")
    assert Path("link.csv").is_symlink() and not Path("link.csv").exists()


def test_a_private_files_copy_is_private_too(tmp_path, monkeypatch):
    files.write_private(both := {tmp_path / "a": b"1", tmp_path / "b": b"2"})
    modes, copy = [], files.shutil.copy2
    monkeypatch.setattr(files.shutil, "copy2", lambda x, y: modes.append(y.stat()) or copy(x, y))
    files.write_private(both)
    assert [status.st_mode & 0o777 for status in modes] == [0o600]


@pytest.mark.parametrize("deviations", [200, 3000])
def test_a_count_that_overflows_is_an_error_that_names_the_row(cli, deviations):
    x, y, _ = counts()
    cli.ok("train", *as_files(x, y), "--model", "poisson", "--out", "m")
    model = secure_vfl.VerticalPoissonRegressor(**PLAIN).fit(x, y)
    x[7, -1] = deviations + 0.5
    as_files(x, y)
    assert "a.csv: line 9: its prediction is absurdly large" in cli.error(*PREDICT, "scores.csv")
    assert cli.code == 1 and not Path("scores.csv").exists()
    with pytest.raises(DataError, match="position 7: its prediction"):
        model.predict(x)
