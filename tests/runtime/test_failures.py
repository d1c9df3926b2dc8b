"""Killed workers and parties, interrupts, slow links, full disks and oversized input."""

import asyncio
import contextlib
import gzip
import json
import os
import signal
import socket
import socketserver
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta
from pathlib import Path

import duckdb
import pandas as pd
import pytest
from federations import as_files, flags, synthetic
from sites import FILES, PLAIN, ROLES, member, threads, until_only_missing

from secure_vfl import DataError, SecureVflError, VerticalRidge, workers
from secure_vfl.jobs.batch import Asked
from secure_vfl.jobs.member_scoring import predict
from secure_vfl.net import certificates
from secure_vfl.net.frames import Kind, frame
from secure_vfl.net.wire import Wire
from secure_vfl.stores import folders, history
from secure_vfl.tables import sheets
from secure_vfl.tables.formats import text_files
from secure_vfl.workers.loops import run_blocking

JOB = [*flags(FILES), "--id", "id", "--label", "y", "--model", "logistic", "--seed", 1, *PLAIN]
JOB += ["--protocol", "shuffled"]
SEALED = ["--protocol", "sealed", "--max-rounds", 2]
COMMAND = [sys.executable, "-m", "secure_vfl"]
SHORT_KEY = ["--scheme", "paillier", "--key-bits", "512", "--insecure-short-key"]
ON_GMPY2 = {"SECURE_VFL_ARITHMETIC": "gmpy2", workers.WORKERS: "2"}
linux = pytest.mark.skipif(sys.platform != "linux", reason="it needs /proc and /dev/full")


def until(holds, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := holds()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


def workers_of(pid):
    """Empty if a thread or a child ended while it looked."""
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        lists = Path(f"/proc/{pid}/task").glob("*/children")
        children = [int(x) for path in lists for x in path.read_text().split()]
        return [x for x in children if b"LokyProcess" in Path(f"/proc/{x}/cmdline").read_bytes()]
    return []


def training():
    files = as_files(*synthetic("logistic", 4000))
    return ["train", *files, "--model", "logistic", *SHORT_KEY, "--coreset", "none"]


def benchmarking():
    return ["bench", "quick", "--out", "quick"]


@contextlib.contextmanager
def with_workers(job):
    piped = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*COMMAND, *job()], env=os.environ | ON_GMPY2, **piped) as program:
        try:
            yield program, until(lambda: workers_of(program.pid) or program.poll() is not None)
        finally:
            program.kill()


@linux
@pytest.mark.parametrize("fault", [signal.SIGTERM, signal.SIGKILL])
@pytest.mark.parametrize("job", [training, benchmarking])
def test_no_worker_outlives_its_program(cli, job, fault):
    with with_workers(job) as (program, _):
        program.send_signal(fault)
        program.communicate(timeout=30)  # It returns once nobody holds the output open.
    assert program.returncode == -fault


@linux
def test_a_killed_worker_gets_one_line(cli):
    with with_workers(training) as (program, started):
        os.kill(started[0], signal.SIGKILL)
        lines = [x for x in program.communicate(timeout=60)[1].splitlines() if x[0] != "["]
    assert program.returncode == 1 and len(lines) == 1, lines
    assert lines[0].startswith("error: a worker process was killed")


def test_and_the_next_job_has_new_workers(monkeypatch):
    monkeypatch.setenv(workers.WORKERS, "2")
    with pytest.raises(SecureVflError, match="a worker process was killed"):
        list(workers.each(os._exit, [(1,), (1,)], holds_gil=True))
    assert list(workers.each(abs, [(-1,), (-2,)], holds_gil=True)) == [1, 2]


FORKING = """
import multiprocessing, secure_vfl, numpy as np
def fit():
    x = np.random.default_rng(0).normal(size=(600, 4))
    secure_vfl.VerticalRidge(key_bits=512, insecure_short_key=True).fit(x, x[:, 0])
    secure_vfl.inspect("t.parquet")
fit()
child = multiprocessing.get_context("fork").Process(target=fit)
child.start(), child.join(40)
code = child.exitcode
child.kill()
raise SystemExit(code != 0)
"""


@linux
@pytest.mark.parametrize("variables", [{workers.WORKERS: "2"}, ON_GMPY2])
def test_a_forked_child_fits_after_its_parent_has(cli, variables):
    duckdb.sql("SELECT range id FROM range(9)").write_parquet("t.parquet")
    assert (
        subprocess.run([sys.executable, "-c", FORKING], env=os.environ | variables).returncode == 0
    )


def test_an_interrupt_in_a_notebook_stops_the_work():
    steps, stop, ended = [], [], threading.Event()

    def step(number):
        steps.append(number)
        if number == 3:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        if number >= 3:
            assert stop[0].wait(60)

    def work():
        try:
            stop.append(workers.STOP.get())
            list(workers.each(step, ((k,) for k in range(600)), holds_gil=False))
        finally:
            ended.set()

    async def job():
        await asyncio.to_thread(work)

    async def cell():
        with pytest.raises(KeyboardInterrupt):
            run_blocking(job())

    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    with contextlib.closing(asyncio.new_event_loop()) as loop:  # As a kernel runs its cells.
        loop.run_until_complete(cell())
    signal.signal(signal.SIGINT, handler)
    assert ended.wait(60) and len(steps) < 300
    assert VerticalRidge(scheme="insecure-plain").fit(*synthetic("ridge")).converged_


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("victim", ["scheduler", "worker"])
def test_a_lost_dask_cluster_is_named(cli, address, victim, monkeypatch):
    distributed = pytest.importorskip("distributed")
    monkeypatch.setattr(workers.cluster, "TIMEOUT", 2)
    monkeypatch.setenv(workers.DASK, "")
    host, port = folders.parse_address(address)
    arguments = {
        "scheduler": ["--host", host, "--port", str(port), "--dashboard-address", f"{host}:0"],
        "worker": [
            address,
            "--host",
            host,
            "--dashboard-address",
            f"{host}:0",
            "--no-nanny",
            "--nthreads",
            "2",
        ],
    }
    started = {
        x: subprocess.Popen(
            [sys.executable, "-m", f"distributed.cli.dask_{x}", *own], stderr=subprocess.DEVNULL
        )
        for x, own in arguments.items()
    }
    try:
        with distributed.Client(address, timeout=60) as client:
            client.wait_for_workers(1, timeout=60)
        each = workers._spread
        monkeypatch.setattr(workers, "_spread", lambda *x: started[victim].kill() or each(*x))
        job = [*as_files(*synthetic("logistic", 2000)), "--model", "logistic", *SHORT_KEY]
        line = cli.error("train", *job, "--dask", address)
    finally:
        for program in started.values():
            program.kill()
            program.wait()
    assert f"the Dask cluster at {address} has lost" in line and cli.code == 1


def test_bytes_that_trickle_in_are_no_silence():
    async def trickle():
        near, far = socket.socketpair()
        wire = Wire(*await asyncio.open_connection(sock=near), "peer", timeout=0.6)
        watching = asyncio.create_task(wire.watch())
        with far:
            for byte in frame(Kind.LAST, bytes(20)) + frame(Kind.DONE):
                far.send(bytes([byte]))
                await asyncio.sleep(0.06)
            await watching
            assert await wire.read() == bytes(20)
            await wire.close()

    asyncio.run(trickle())


def test_a_certificate_from_a_fast_clock_names_the_clock(cli, address, monkeypatch):
    class Fast(datetime):
        @classmethod
        def now(cls, zone):
            return datetime.now(zone) + timedelta(days=2)

    with monkeypatch.context() as there:
        for module in (certificates, folders):
            there.setattr(module, "datetime", Fast)
        cli.ok("init", "f", "--address", address, *JOB)
    assert "is valid only from" in cli.error("run", "f/shop") and cli.code == 1
    assert "this machine's clock says" in cli.err


def test_a_name_too_long_for_a_certificate(cli, address):
    line = cli.error("identity", "銀" * 22, "--operator", "x", "--data", "shop.csv", "--id", "id")
    assert "too long for a certificate" in line and cli.code == 1
    cli.ok("identity", "銀" * 21, "--operator", "x", "--data", "shop.csv", "--id", "id")


def test_deep_nesting_gets_one_line(cli, address):
    cli.ok("init", "f", "--address", address, *JOB)
    nested = b"\x82\xa7version\x04\xa1x" + b"\x91" * 100_000 + b"\x00"
    with threads("server") as running:
        until_only_missing("key-holder, bank, shop, telco")
        with (
            socket.create_connection(folders.parse_address(address)) as plain,
            member("shop").folder.tls.wrap_socket(plain) as mock,
        ):
            mock.sendall(frame(Kind.LAST, nested))
            assert "shop sent no greeting" in str(running["server"].exception())
    Path("f/shop/role.toml").write_text("x = " + "[" * 9000)
    assert "nested too deeply" in cli.error("run", "f/shop") and cli.code == 1


@linux
@pytest.mark.parametrize("options", [[], ["--json"]])
def test_a_full_disk_under_the_output(cli, address, options):
    with Path("/dev/full").open("w") as full:
        run = subprocess.run(
            [*COMMAND, "inspect", "shop.csv", *options],
            stdout=full,
            stderr=subprocess.PIPE,
            text=True,
        )
    (line,) = run.stderr.splitlines()
    assert run.returncode == 1 and "the output could not be written: No space left" in line


@linux
def test_a_full_disk_under_the_journal(cli, monkeypatch):
    Path("s.toml").write_text("[[sweep]]\ndata = 'randhie'\nrows = 99\nrepeats = 1\nbaselines = []")
    Path("out").mkdir()
    Path("out/journal.jsonl").symlink_to("/dev/full")
    assert "journal.jsonl: No space left" in cli.error("bench", "s.toml", "--out", "out")
    assert cli.code == 1


def test_oversized_files_are_refused_before_a_row_is_read(cli, monkeypatch):
    monkeypatch.setattr(sheets, "MAX_ROWS", 99)
    monkeypatch.setattr("secure_vfl.tables.formats.parquet._File.columns", None)
    duckdb.sql("SELECT range id FROM range(100)").write_parquet("t.parquet")
    assert "over 99 rows" in cli.error("inspect", "t.parquet") and cli.code == 1
    monkeypatch.setattr(sheets, "MAX_TEXT_BYTES", 1 << 16)
    monkeypatch.setattr(text_files, "_find_table", None)
    Path("t.csv.gz").write_bytes(
        gzip.compress(b"id,x\n" + b"".join(b"%d,2\n" % k for k in range(20_000)))
    )
    assert "GiB" in cli.error("inspect", "t.csv.gz") and cli.code == 1


def test_very_many_levels_are_refused_before_they_are_compared(cli, monkeypatch):
    monkeypatch.setattr("secure_vfl.tables.columns.reader.level_key", None)
    pd.DataFrame({"id": range(20_000), "v": [f"x{k}" for k in range(20_000)]}).to_csv("t.csv")
    assert cli("inspect", "t.csv").code == 1 and "has 20,000 different texts" in cli.err


@pytest.mark.parametrize("protocol", ["shuffled", "sealed"])
def test_too_many_features_are_refused_before_any_is_expanded(cli, address, protocol, monkeypatch):
    cli.ok("init", "f", "--address", address, *JOB, "--protocol", protocol)
    monkeypatch.setattr("secure_vfl.protocols.split.MAX_FEATURES", 5)
    monkeypatch.setattr("secure_vfl.tables.features.encoding.Encoding.apply", None)
    monkeypatch.setattr("secure_vfl.tables.features.encoding.Encoding.supported", None)
    with threads(*(FILES if protocol == "sealed" else ROLES)) as running:
        listener = running.get("server", running["bank"]).exception()
    assert isinstance(listener, DataError) and "6 features, and the limit is 5" in str(listener)


def predicted(roles, **options):
    with ThreadPoolExecutor(len(roles)) as pool:
        running = {
            role: pool.submit(predict, member(role), None, Asked(), **options) for role in roles
        }
    return {role: own.exception() or own.result() for role, own in running.items()}


def trained(roles):
    with threads(*roles) as running:
        return running["bank"].result()["model"]


@pytest.mark.parametrize("options", [[], SEALED])
def test_a_party_that_missed_the_last_step_takes_it_before_it_scores(
    cli, address, options, monkeypatch
):
    cli.ok("init", "f", "--address", address, *JOB, *options)
    roles, promote = [*FILES] if options else ROLES, history.finish_drafts
    old = trained(roles)
    with monkeypatch.context() as cut_off:
        cut_off.setattr(history, "finish_drafts", lambda x: x.name == "shop" or promote(x))
        new = trained(roles)
    assert history.run_of(Path("f/shop/shop.model.json")) == old != new
    pd.read_csv("telco.csv").assign(x4=1e4).to_csv("telco.csv", index=False)
    results = predicted(roles)
    assert {results[party]["model"] for party in FILES} == {new}
    assert results["bank"]["flags"] == {"shop": [], "telco": ["drifted"]}
    assert not any(Path("f").glob("*/*.new"))
    assert {predicted(roles, model=old[:8])[party]["model"] for party in FILES} == {old}
    assert json.loads(Path("f/bank/predictions.csv.record.json").read_text())["model"] == old

    Path("f/shop/shop.model.json").write_bytes(
        Path(f"f/shop/earlier/{old}/shop.model.json").read_bytes()
    )
    assert "different runs" in str(predicted(roles)[roles[0]])
    assert not Path("f/bank/predictions.csv").exists()
    assert "no single model" in cli.error("run", "f/shop", "--predict", "--model", "x")


def test_a_party_that_dies_after_its_draft_leaves_the_old_model_whole(
    cli, address, programs, monkeypatch
):
    cli.ok("init", "f", "--address", address, *JOB)
    old, keep = trained(ROLES), history.keep_earlier
    programs.start(roles=["shop"], timeout=30)

    def outlive_the_shop(folder):
        if folder.name == "bank":
            until(Path("f/shop/shop.model.json.new").exists)
            programs.stop()
            until(running["server"].done)
        return keep(folder)

    monkeypatch.setattr(history, "keep_earlier", outlive_the_shop)
    with threads(*(role for role in ROLES if role != "shop")) as running:
        assert all("shop was lost" in str(own.exception()) for own in running.values())
    assert {history.run_of(path) for path in Path("f").glob("*/*.model.json")} == {old}
    assert {predicted(ROLES)[party]["model"] for party in FILES} == {old}


@pytest.mark.parametrize("command", ["init", "run"])
def test_an_address_with_an_empty_part_gets_one_line(cli, address, command):
    cli.ok("init", "f", "--address", address, *JOB)
    given = {"init": ["g", *JOB, "--address"], "run": ["f/server", "--listen"]}[command]
    assert "an empty or overlong part" in cli.error(command, *given, "127.0.0..1:7450")
    assert cli.code != 0


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (b"HTTP/1.1 400 Bad Request\r\n\r\n", "but not in our TLS"),
        (b"", "completes no TLS handshake"),
    ],
)
def test_something_else_on_the_port_is_named(cli, address, answer, message):
    class Other(socketserver.BaseRequestHandler):
        def handle(self):
            self.request.recv(1 << 16)
            self.request.sendall(answer)

    cli.ok("init", "f", "--address", address, *JOB)
    with socketserver.TCPServer(folders.parse_address(address), Other) as other:
        threading.Thread(target=other.serve_forever, args=(0.01,)).start()
        try:
            line = cli.error("run", "f/shop", "--wait", 2)
        finally:
            other.shutdown()
    assert message in line and "start it" not in line and cli.code == 1


@pytest.mark.filterwarnings("ignore")
def test_a_dask_cluster_that_cannot_be_used_gets_one_line(cli, address, monkeypatch):
    distributed = pytest.importorskip("distributed")
    monkeypatch.setenv(workers.DASK, "")
    assert "Dask has no TLS settings" in cli.error("train", *JOB, "--dask", f"tls://{address}")
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp"}
    with distributed.LocalCluster(n_workers=1, processes=False, **options) as cluster:
        monkeypatch.setattr(workers.cluster, "find_spec", lambda _: None)
        line = cli.error("train", *JOB, "--dask", cluster.scheduler_address)
    assert "a worker of the Dask cluster" in line and "cannot import secure_vfl" in line


def test_too_many_cells_to_seal_are_refused_before_any_is_expanded(cli, address, monkeypatch):
    monkeypatch.setattr("secure_vfl.protocols.sealed.ranges.MOST_CELLS", 99)
    monkeypatch.setattr("secure_vfl.tables.features.encoding.Encoding.supported", None)
    assert "over 99 cells to seal" in cli.error("train", *JOB, "--protocol", "sealed")
