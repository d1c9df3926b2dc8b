"""How long a job on long CSV files takes beside pandas, and how soon oversized input is refused.

Usage: python benchmarks/reading.py [speed] [refusals] [--repeats N]
"""

import argparse
import gzip
import os
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import duckdb
import numpy as np
import openpyxl
import pandas as pd

from secure_vfl.lab.bench.results import machine

ROWS = 1_000_000
PARTIES = ["--party", "a=a.csv", "--party", "b=b.csv", "--id", "id", "--label", "y"]
PLAIN = ["--scheme", "insecure-plain", "--protocol", "mediated", "--sampler", "paper"]


def start(*arguments):
    """Through a small shell, since a child's peak memory counts from its parent's."""
    launcher = "import subprocess as s, sys, resource as r; s.run(sys.argv[1:], stdout=s.DEVNULL)"
    launcher += "; u = r.getrusage(r.RUSAGE_CHILDREN); print(u.ru_maxrss, u.ru_utime + u.ru_stime)"
    command = [sys.executable, "-c", launcher, sys.executable, "-m", "secure_vfl", *arguments]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def timed(*commands):
    """Wall seconds, the largest's memory in MB, CPU seconds, and the first's error."""
    began = time.perf_counter()
    ended = [program.communicate() for program in [start(*own) for own in commands]]
    errors = [line for line in ended[0][1].splitlines() if not line.startswith(("[", "warning"))]
    memory, cpu = np.array([out.split() for out, _ in ended], float).T
    return time.perf_counter() - began, memory.max() / 1e3, cpu.sum(), " ".join(errors)


def numbers(rng, decimals=4):
    x = rng.normal(size=(ROWS, 20))
    table = pd.DataFrame(x.round(decimals)).add_prefix("x").rename_axis("id")
    labels = (x[:, 0] + x[:, 12] + rng.logistic(size=ROWS) > 1) * 1
    table.iloc[:, :10].assign(y=labels).to_csv("a.csv")
    table.iloc[:, 10:].sample(frac=1, random_state=1).to_csv("b.csv")


def long_numbers(rng):
    numbers(rng, decimals=17)


def with_a_note(rng):
    numbers(rng)
    for name in ("a.csv", "b.csv"):
        with Path(name).open("a") as file:
            file.write("\nExported on Monday\n")


def mixed(rng):
    ids, x = (
        pd.Index([f"C{k:08}" for k in rng.permutation(ROWS)], name="id"),
        rng.normal(size=(2, ROWS)),
    )
    a = {
        "age": rng.integers(18, 90, ROWS),
        "income": rng.lognormal(10, 1, ROWS).round(2),
        "job": rng.choice(["clerk", "vet", "smith, black", "nurse"], ROWS),
        "since": pd.Timestamp("2010-01-01") + pd.to_timedelta(rng.integers(4000, size=ROWS), "D"),
        "u": x[0],
        "y": (x.sum(axis=0) + rng.logistic(size=ROWS) > 1) * 1,
    }
    b = {
        "spend": [f"${value:,.2f}" for value in rng.lognormal(7, 1, ROWS)],
        "seen": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(10**8, size=ROWS), "s"),
        "region": rng.choice([*"ABCDEFGH"], ROWS),
        "v": np.where(rng.random(ROWS) < 0.05, np.nan, x[1]),
        "visits": rng.poisson(3, ROWS),
    }
    pd.DataFrame(a, ids).to_csv("a.csv")
    pd.DataFrame(b, ids).sample(frac=0.98, random_state=2).to_csv("b.csv")


def speed(repeats):
    for write in (numbers, long_numbers, mixed, with_a_note):
        write(np.random.default_rng(0))
        runs = []
        for _ in range(repeats):  # In turns, so that a busy machine slows all alike.
            began = time.process_time()
            for name in ("a.csv", "b.csv"):
                pd.read_csv(name, low_memory=False) if write is with_a_note else pd.read_csv(name)
            runs.append([time.process_time() - began])
            for model in ("ridge", "logistic"):
                _, _, seconds, error = timed(["train", *PARTIES, *PLAIN, "--model", model])
                runs[-1].append(sys.exit(error) if error else seconds)
        pandas, *jobs = np.median(runs, axis=0)
        figures = (
            f"{x} {own:.1f} s ({own / pandas:.1f} times)"
            for x, own in zip(("ridge", "logistic"), jobs, strict=True)
        )
        print(f"{write.__name__}: pandas {pandas:.2f} s, {', '.join(figures)}", flush=True)


def many_rows():
    duckdb.sql("SELECT range AS id, 1 AS v FROM range(100000001)").write_parquet("b.parquet")
    return "b.parquet"


def large_gzip():
    with gzip.open("b.csv.gz", "wb", compresslevel=1) as file:
        file.write(b"id,v\n")
        for _ in range(1100):
            file.write(b"123456789012345678901234,0.1234\n" * (1 << 15))
    return "b.csv.gz"


def stray_cell():
    book = openpyxl.Workbook()
    book.active.append(["id", "v"])
    book.active["XFD6000"] = "x"
    book.save("b.xlsx")
    return "b.xlsx"


def many_levels():
    duckdb.sql("SELECT range AS id, md5(range::VARCHAR) AS v FROM range(1000000)").write_csv(
        "b.csv"
    )
    return "b.csv"


def many_features(protocol):
    """Five columns of 500 levels and one of numbers, in 50,000 rows."""
    rng, ids = np.random.default_rng(0), pd.RangeIndex(50_000, name="id")
    levels = pd.DataFrame(rng.integers(500, size=(len(ids), 5)), ids).map("x{}".format)
    levels.iloc[:, :2].add_prefix("c").assign(u=rng.normal(size=len(ids)), y=ids % 2).to_csv(
        "a.csv"
    )
    levels.iloc[:, 2:].add_prefix("c").to_csv("b.csv")
    with socket.create_server(("127.0.0.1", 0)) as free:
        job = ["--address", f"127.0.0.1:{free.getsockname()[1]}", "--protocol", protocol]
    timed(["init", protocol, *PARTIES, "--model", "logistic", *job])
    roles = sorted(Path(protocol).iterdir(), key=lambda path: (path.name != "server", path.name))
    return timed(*(["run", str(role)] for role in roles))


def wide_files(rows):
    rng, ids = np.random.default_rng(0), pd.RangeIndex(rows, name="id")
    for name in "ab":
        table = pd.DataFrame(rng.normal(size=(rows, 400)), ids).add_prefix(name)
        table = table.assign(y=table.a0 + rng.normal(size=rows)) if name == "a" else table
        table.reset_index().to_parquet(f"{name}.parquet", index=False)
    return ["train", *(word.replace(".csv", ".parquet") for word in PARTIES), "--model", "ridge"]


def wide(_):
    """From 25,000 rows on, each party's table stays on disk."""
    for rows in (24_000, 26_000, 104_000):
        seconds, peak, _, error = timed([*wide_files(rows), *PLAIN, "--coreset", "2000"])
        print(f"{rows:,} × 800: {seconds:.1f} s, {peak:.0f} MB {error}", flush=True)


def refusals(_):
    duckdb.execute("SET enable_progress_bar = false")
    Path("a.csv").write_text("id,y\n1,0\n2,1\n")
    found = {}
    for write in (many_rows, large_gzip, stray_cell, many_levels):
        found[write.__name__] = timed(
            ["train", *PARTIES[:3], f"b={write()}", *PARTIES[4:], "--model", "ridge"]
        )
    found["too_many_cells"] = timed(wide_files(48_000))
    found |= {f"many_features, {x}": many_features(x) for x in ("shuffled", "sealed")}
    for name, (seconds, peak, _, error) in found.items():
        print(f"{name}: {seconds:.1f} s, {peak:.0f} MB, {error}")


def main():
    parts = {part.__name__: part for part in (speed, wide, refusals)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=", ".join(parts))
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    print(machine())
    for part in [parts.get(x) or parser.error(f"no part {x}") for x in options.names or parts]:
        with tempfile.TemporaryDirectory() as scratch:
            os.chdir(scratch)
            part(options.repeats)


if __name__ == "__main__":
    main()
