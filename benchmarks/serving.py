"""The scoring service's latency, throughput and tables; and scoring a file between programs.

Usage: python benchmarks/serving.py [service] [files] [--rows N] [--env DIR]

Both parties, and the load, run on this machine, really encrypted and over TLS on loopback. The
data is synthetic, with 15 columns at each party. It reads memory from /proc, so it needs Linux.
"""

import argparse
import http.client
import json
import os
import socket
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pandas as pd
from peers import RELEASE, environment

COLUMNS, TRAINED, RATE, SECONDS, ONE_BY_ONE = 15, 20_000, 200, 60, 3000


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


def tables(rows):
    """Each has twelve columns of numbers and three of levels."""
    rng, found, margins = np.random.default_rng(0), {}, -1
    for name in "ab":
        numbers, levels = rng.normal(size=(rows, COLUMNS - 3)), rng.integers(4, size=(3, rows))
        margins = margins + numbers @ rng.normal(0, 0.3, COLUMNS - 3) + 0.2 * (levels == 1).sum(0)
        words = {f"{name}_level{k}": np.array([*"pqrs"])[x] for k, x in enumerate(levels)}
        table = pd.DataFrame(numbers.round(3)).add_prefix(name).assign(**words)
        found[name] = table.assign(id=[f"c{k}" for k in range(rows)])
    return found["a"].assign(y=1 * (rng.logistic(size=rows) < margins)), found["b"]


def start(*arguments, python=sys.executable, folder):
    command = [python, "-I", "-m", "secure_vfl", *map(str, arguments)]
    output = {
        "stdout": subprocess.DEVNULL,
        "stderr": (folder / f"{arguments[1][-1]}.log").open("w"),
    }
    return subprocess.Popen(command, cwd=folder, **output)


def finish(*programs):
    """Their CPU time."""
    ended = [os.wait4(program.pid, 0) for program in programs]
    if any(status for _, status, _ in ended):
        raise SystemExit("a party failed")
    return sum(usage.ru_utime + usage.ru_stime for *_, usage in ended)


def trained(folder, a, b, python=sys.executable):
    folder.mkdir()
    a.head(TRAINED).to_parquet(folder / "a.parquet")
    b.head(TRAINED).to_parquet(folder / "b.parquet")
    job = "--party a=a.parquet --party b=b.parquet --id id --label y --model logistic"
    job += f" --protocol sealed --coreset 1000 --address 127.0.0.1:{free_port()}"
    finish(start("init", "f", *job.split(), python=python, folder=folder))
    finish(*(start("run", f"f/{x}", python=python, folder=folder) for x in "ab"))


def memory(pid):
    """In MB, of a program with its workers."""
    try:
        pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
        lists = (x.read_text().split() for x in Path(f"/proc/{pid}/task").glob("*/children"))
        return pages * os.sysconf("SC_PAGE_SIZE") / 1e6 + sum(memory(x) for y in lists for x in y)
    except OSError:
        return 0


class Client(threading.local):
    def __init__(self, port):
        self.connection = http.client.HTTPConnection("127.0.0.1", port)

    def ask(self, path, body=None):
        try:
            self.connection.request("POST" if body else "GET", path, body)
            response = self.connection.getresponse()
            return response.status, response.read()
        except OSError:
            self.connection.close()
            return 0, b""


def in_milliseconds(seconds):
    return dict(
        zip(
            ("median", "p99", "most"),
            (1e3 * np.percentile(seconds, [50, 99, 100])).round(1).tolist(),
            strict=True,
        )
    )


def load(client, bodies, rate, until):
    """Requests start on schedule whatever the earlier ones do, and are timed from then."""

    def one(number, due):
        status, _ = client.ask("/score", bodies[number % len(bodies)])
        return time.perf_counter() - due, status

    begun, asked = time.perf_counter(), []
    with ThreadPoolExecutor(16) as pool:
        while not until(len(asked)):
            time.sleep(max(0, (due := begun + len(asked) / rate) - time.perf_counter()))
            asked.append(pool.submit(one, len(asked), due))
    seconds, statuses = np.transpose([x.result() for x in asked])
    answered = round(len(asked) / (time.perf_counter() - begun), 1)
    return {
        "a second": answered,
        "failed": int((statuses != 200).sum()),
        **in_milliseconds(seconds),
    }


@contextmanager
def sampled(programs, samples):
    done = threading.Event()

    def sample():
        while not done.wait(0.2):
            samples.append([memory(program.pid) for program in programs])

    threading.Thread(target=sample).start()
    try:
        yield
    finally:
        done.set()


def measure_service(folder, programs, client, bodies, b):
    def made():
        lines = (folder / "a.log").read_text().splitlines()
        return [line.partition("which took ")[2] for line in lines if "which took" in line]

    def queries():
        time.sleep(1.5)
        return sum(json.loads((folder / "f/b/service-record.json").read_text())["queries"].values())

    def peaks():
        return {
            "peak MB at a, b": np.max(samples, 0).round().tolist(),
            "together": round(np.sum(samples, 1).max()),
        }

    begun = time.perf_counter()
    with sampled(programs, samples := []):
        while client.ask("/health")[0] != 200:
            time.sleep(0.2)
    ready = f"{time.perf_counter() - begun:.0f} s from the start"
    print("the first table:", made()[0], "|", ready, peaks(), flush=True)
    before, seconds = queries(), []
    for body in bodies:
        begun = time.perf_counter()
        status, reply = client.ask("/score", body)
        seconds.append(time.perf_counter() - begun)
        if status != 200 or json.loads(reply)["scores"][0]["probability"] is None:
            raise SystemExit("a person got no score")
    each = (queries() - before) / len(bodies)
    print("one by one, in ms:", in_milliseconds(seconds), f"{each:g} query each", flush=True)
    with sampled(programs, samples := []):
        sustained = load(client, bodies, RATE, lambda count: count >= RATE * SECONDS)
    flat = np.round([samples[len(samples) // 6], samples[-1]], 1).tolist()
    print("sustained:", sustained, "MB at a and b, after 10 s and at the end:", flat, flush=True)
    b.assign(b0=b.b1).to_parquet(folder / "new.parquet")
    (folder / "new.parquet").replace(folder / "all.parquet")
    with sampled(programs, samples := []):
        during = load(client, bodies, 20, lambda count: count % 20 == 0 and len(made()) > 1)
    print("a new table under load:", made()[1], during, peaks(), flush=True)


def service(options):
    (a, b), folder, port = tables(options.rows), options.scratch / "service", free_port()
    trained(folder, a, b)
    b.to_parquet(folder / "all.parquet")
    asked = a.drop(columns="y").sample(ONE_BY_ONE, random_state=0).to_dict("records")
    programs = [
        start("serve", "f/a", "--http", f"127.0.0.1:{port}", folder=folder),
        start("serve", "f/b", "--data", "all.parquet", folder=folder),
    ]
    try:
        bodies = [json.dumps({"rows": [row]}).encode() for row in asked]
        measure_service(folder, programs, Client(port), bodies, b)
    finally:
        for program in programs:
            with suppress(ProcessLookupError):
                program.terminate()
            program.wait()


def files(options):
    """`run --predict`, from Python's start to the written scores, in turns with a release."""
    a, b = tables(options.rows)
    pythons = {"ours": sys.executable, RELEASE: environment(options.env, RELEASE)}
    for name, python in pythons.items():
        trained(options.scratch / name, a, b, python)
    few, tenth = options.rows // 100, options.rows // 10
    cases = {
        "few of the partner's": (a.sample(few, random_state=0), b),
        "nearly as many": (a[few:], b),
        "a tenth as many at both": (a[few // 10 : tenth], b[:tenth]),
        "the very same people": (a[:tenth], b[:tenth]),
    }
    for case, (ours, theirs) in cases.items():
        ours.to_parquet(options.scratch / "a.parquet")
        theirs.to_parquet(options.scratch / "b.parquet")
        for name, python in pythons.items():
            how, begun = {"python": python, "folder": options.scratch / name}, time.perf_counter()
            each = (("run", f"f/{x}", "--predict", "--data", f"../{x}.parquet") for x in "ab")
            finish(*(start(*command, **how) for command in each))
            took = f"{name} {time.perf_counter() - begun:.1f} s"
            print(f"{case}, {len(ours):,} and {len(theirs):,}: {took}", flush=True)


def main():
    parts = {part.__name__: part for part in (service, files)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=", ".join(parts))
    parser.add_argument("--rows", type=int, default=1_000_000, help="of the partner")
    parser.add_argument("--env", type=Path, help="keeps the release's environment")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        options.scratch = Path(scratch)
        options.env = options.env or options.scratch
        for part in [parts.get(x) or parser.error(f"no part {x}") for x in options.parts or parts]:
            print(f"\n{part.__name__}", flush=True)
            part(options)


if __name__ == "__main__":
    main()
