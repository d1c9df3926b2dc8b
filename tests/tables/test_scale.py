"""Parquet files that stay on disk, and work on a Dask cluster."""

import os
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest
from federations import PAPERS_FLAGS, flags, synthetic

from secure_vfl import DataError, workers
from secure_vfl.tables.features.local_data import LocalData
from secure_vfl.tables.formats import parquet
from secure_vfl.tables.formats.stamps import Stamped

FILES = {"a": "a.parquet", "b": "b.parquet"}
TRAIN = ["train", *flags(FILES), "--id", "id", "--label", "y", "--model", "logistic", "--seed", 1]
TRAIN += PAPERS_FLAGS
PLAIN = [*TRAIN, "--scheme", "insecure-plain", "--coreset", 150]


@pytest.fixture
def table(cli):
    x, y = synthetic("logistic", rows=600)
    x[::50, 4] = np.nan
    frame = pd.DataFrame(x).add_prefix("x").assign(id=range(600), y=y, kind=["u", "v", "w"] * 200)
    save(frame)
    return frame


def save(frame):
    for k, (file, hand) in enumerate(
        zip(FILES.values(), ["x0 x1 y", "x2 x3 kind x4 x5"], strict=True)
    ):
        own = frame[["id", *hand.split()]].sample(frac=0.98, random_state=k)
        own.to_parquet(file, index=False, row_group_size=200)


def stay_on_disk(monkeypatch):
    monkeypatch.setattr(parquet, "MEMORY_CELLS", 0)
    monkeypatch.setattr(parquet, "BATCH_ROWS", 250)
    monkeypatch.setattr(parquet, "BUNCH_CELLS", 1200)
    monkeypatch.setattr("secure_vfl.tables.features.local_data.BLOCK_CELLS", 1000)


def flat(result):
    return {name: q for own in result["coefficients"].values() for name, q in own.items()}


@pytest.mark.parametrize("sampler", ["aug-lewis", "two-stage"])
def test_training_from_disk_gives_the_same_model(cli, table, monkeypatch, sampler):
    in_memory, spans = cli.json(*PLAIN, "--sampler", sampler), []

    batches = parquet.ParquetFiles.batches

    def spy(files, indices, rows, size):
        spans.append(size)
        return batches(files, indices, rows, size)

    stay_on_disk(monkeypatch)
    monkeypatch.setattr(parquet.ParquetFiles, "batches", spy)
    from_disk = cli.json(*PLAIN, "--sampler", sampler)
    assert flat(from_disk) == pytest.approx(flat(in_memory), rel=1e-4)
    assert from_disk["notes"] == in_memory["notes"]
    assert len(spans) > 10 and max(spans) < 300


def test_an_infinity_on_disk_is_named(cli, table, monkeypatch):
    save(table.assign(x3=np.where(table.index % 3, table.x3, np.inf)))
    stay_on_disk(monkeypatch)
    assert "column 'x3': this number is infinite" in cli.error(*PLAIN)


@pytest.mark.filterwarnings("ignore")
def test_a_dask_cluster_gives_the_same_results(cli, table, monkeypatch):
    distributed = pytest.importorskip("distributed")
    stay_on_disk(monkeypatch)
    monkeypatch.setenv(workers.DASK, "")
    job = [*TRAIN, "--key-bits", 512, "--insecure-short-key", "--coreset", 150, "--max-rounds", 2]
    suite = '[[data]]\nname = "a"\nfile = "a.parquet"\nlabel = "y"\nid = "id"\nmodel = "logistic"\n'
    suite += '[[sweep]]\ndata = "a"\ncoreset = 100\nrepeats = 2\nscheme = "insecure-plain"\n'
    suite += 'protocol = "shuffled"\nsampler = "paper"\n'
    Path("suite.toml").write_text(suite)
    local = cli.json(*job)
    cli.ok("bench", "suite.toml", "--out", "local")
    options = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(n_workers=1, threads_per_worker=2, **options) as cluster,
        distributed.Client(cluster) as client,
    ):

        def executed():
            return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())

        client.run(os.chdir, "/")  # Its workers have a working folder of their own.
        remote = cli.json(*job, "--dask", cluster.scheduler_address)
        after_training = executed()
        assert after_training > 20
        cli.ok("bench", "suite.toml", "--out", "remote", "--dask", cluster.scheduler_address)
        assert executed() >= after_training + 5
    assert flat(remote) == flat(local)
    quality = [pd.read_csv(f"{x}/results.csv").excess_objective for x in ("local", "remote")]
    assert np.allclose(*quality)


def test_a_change_that_keeps_a_files_size_and_time_is_noticed(tmp_path):
    (path := tmp_path / "t.csv").write_text("id\n1\n2\n")
    stamped, status = Stamped.of(path), path.stat()
    path.write_text("id\n2\n1\n")
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    with pytest.raises(DataError, match="changed while in use"):
        stamped.check()


def test_a_file_that_is_replaced_during_training_is_noticed(cli, table, monkeypatch):
    stay_on_disk(monkeypatch)
    scores = LocalData.scores

    def replace_it_first(*arguments):
        status = Path("b.parquet").stat()
        duckdb.sql("FROM 'b.parquet' ORDER BY id").write_parquet("other.parquet")
        Path("other.parquet").replace("b.parquet")
        os.utime("b.parquet", ns=(status.st_atime_ns, status.st_mtime_ns))
        return scores(*arguments)

    monkeypatch.setattr(
        LocalData, "scores", lambda *x: (scores if x[0].target else replace_it_first)(*x)
    )
    assert "b.parquet: it changed while in use" in cli.error(*PLAIN) and cli.code == 1
