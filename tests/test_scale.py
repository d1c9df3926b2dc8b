"""Parquet files that stay on disk, and work on a Dask cluster."""

from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest
from federations import flags, synthetic

from secure_vfl import workers
from secure_vfl.tables import on_disk, readers

FILES = {"a": "a.parquet", "b": "b.parquet"}
TRAIN = ["train", *flags(FILES), "--id", "id", "--label", "y", "--model", "logistic", "--seed", 1]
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
        duckdb.from_df(own.astype({"kind": object} if k else {})).write_parquet(file)


def stay_on_disk(monkeypatch):
    monkeypatch.setattr(readers, "MEMORY_CELLS", 0)
    monkeypatch.setattr(readers, "PARQUET_ROWS", 250)
    monkeypatch.setattr("secure_vfl.tables.local_data.BLOCK_CELLS", 1000)


def flat(result):
    return {name: q for own in result["coefficients"].values() for name, q in own.items()}


@pytest.mark.parametrize("sampler", ["aug-lewis", "two-stage"])
def test_training_from_disk_gives_the_same_model(cli, table, monkeypatch, sampler):
    in_memory, spans = cli.json(*PLAIN, "--sampler", sampler), []

    def spy(path, index, rows, numeric):
        spans.append(rows.stop - rows.start)
        return readers.parquet_cells(path, index, rows, numeric)

    stay_on_disk(monkeypatch)
    monkeypatch.setattr(on_disk, "parquet_cells", spy)
    from_disk = cli.json(*PLAIN, "--sampler", sampler)
    assert flat(from_disk) == pytest.approx(flat(in_memory), rel=1e-4)
    assert from_disk["notes"] == in_memory["notes"]
    assert sum(length < 300 for length in spans) > 20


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
    suite = '[[sweep]]\ndata = "randhie"\ncoreset = 100\nrepeats = 2\nscheme = "insecure-plain"\n'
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

        remote = cli.json(*job, "--dask", cluster.scheduler_address)
        after_training = executed()
        assert after_training > 20
        cli.ok("bench", "suite.toml", "--out", "remote", "--dask", cluster.scheduler_address)
        assert executed() >= after_training + 5
    assert flat(remote) == flat(local)
    quality = [pd.read_csv(f"{x}/results.csv").excess_objective for x in ("local", "remote")]
    assert np.allclose(*quality)
