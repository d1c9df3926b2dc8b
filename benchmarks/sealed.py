"""Sealed's exactness, speed and memory, beside SecretFlow SPU's Cheetah. All runs are encrypted.

Usage: python benchmarks/sealed.py [PART ...] --data DIR [--env DIR] [--repeats N]

SPU is installed into a scratch environment, and needs Python 3.11 or 3.12.
"""

import argparse
import contextlib
import json
import os
import socket
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from peers import in_turns, show, spu
from sklearn.linear_model import LogisticRegression, Ridge
from speed import NO_KERNEL, ONE_CORE, command, federation, in_a_process

from secure_vfl.jobs import one_process
from secure_vfl.jobs.catalogue import job_for
from secure_vfl.jobs.defaults import settings_from
from secure_vfl.lab.bench.problem import Problem
from secure_vfl.lab.bench.results import machine
from secure_vfl.lab.bench.sources import Source
from secure_vfl.protocols.sealed.leaks import NextPass
from secure_vfl.runtime.context import Observers

FRAUD_JOB = "--coreset=2500", "--align=private", "--seed=0"
ours = partial(in_a_process, script=__file__)


# What the child processes run.


def job_on(problem, parties, **options):
    tables, fixed = problem.dealt(parties), {"model": problem.family.name, "test_fraction": 0}
    settings = settings_from({"protocol": "sealed", **fixed, **options})
    return job_for(settings, tables, next(iter(tables))), tables


def against_scikit_learn(data, name, parties):
    problem = Problem(Source.from_catalogue(name, Path(data)), rows=5000)
    run = one_process.train(*job_on(problem, parties, coreset="none"), "")
    twin = problem.twin()
    q, pooled = twin.coefficients(own.part for own in run.parties.values()), twin.pooled
    other = LogisticRegression(C=0.5, tol=1e-10, max_iter=999) if pooled.family.binary else Ridge(1)
    other.fit(pooled.x[:, :-1], pooled.y)
    best, penalty = np.append(other.coef_, other.intercept_), twin.reference("l2", 1).penalty
    excess = pooled.objective(q, penalty) / pooled.objective(best, penalty) - 1
    return {"excess": excess, "largest_difference": np.abs(q - best).max()}


def costs_of(job, tables):
    start, run = time.process_time(), one_process.train(job, tables, "")
    cost = run.meter.cost()
    return {
        "cpu_seconds": time.process_time() - start,
        "seconds": cost["seconds"]["total"],
        "gather_seconds": cost["seconds"]["by_phase"]["coreset"],
        "megabytes": cost["bytes"]["total"] / 1e6,
        "rows": run.result.sizes.rows,
        "rounds": run.result.fit.rounds,
    }


def synthetic_fit(rows, columns):
    return costs_of(
        *federation(rows, columns, 2, protocol="sealed", coreset=2500, max_rounds=5, tol=1e-30)
    )


def pass_costs(rows, columns):
    """The mean of three. The first two marks are the anchor's."""
    marks, sent = [], Counter()

    def count(delivery):
        if isinstance(delivery.message, NextPass):
            marks.append((time.process_time(), sent.total() / 1e6))
        sent["all"] += delivery.size

    job = federation(rows, columns, 2, protocol="sealed", coreset=300, refine=3)
    one_process.train(*job, "", Observers(record=count))
    return dict(
        zip(("cpu_seconds", "megabytes"), np.diff(marks[2:], axis=0).mean(axis=0), strict=True)
    )


# The parts.


def exact(options):
    for name, parties in product(("credit-default", "casp"), (2, 3)):
        print(name, parties, ours("against_scikit_learn", options.data, name, parties), flush=True)


def job_flags(files):
    parties = [word for name, file in files.items() for word in ("--party", f"{name}={file}")]
    return [*parties, "--id", "id", "--label", "y", "--model", "logistic", "--protocol", "sealed"]


def trained(files, *flags, **how):
    """The whole command, from Python's start to the test figures."""
    output, usage = command("train", *job_flags(files), *flags, "--json", **how)
    result = json.loads(output)
    return usage | {
        "align_seconds": result["seconds"]["by_phase"].get("align", 0),
        "align_megabytes": result["bytes"]["by_phase"].get("align", 0) / 1e6,
        "megabytes": result["bytes"]["total"] / 1e6,
        "rounds": result["rounds"],
    }


def written(options, tables):
    files = {name: options.scratch / f"{name}.parquet" for name in tables}
    for name, table in tables.items():
        table.to_parquet(files[name], index=False)
    return files


@contextlib.contextmanager
def on_cores(count):
    """Processes that start within can use no more, so one core's wall time is CPU time."""
    every = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(every)[:count])
    yield
    os.sched_setaffinity(0, every)


def alignment(options):
    rng, count = np.random.default_rng(0), 1_000_000
    ids = [rng.permutation([f"c{k}" for k in range(at, at + count)]) for at in (0, count // 5)]
    a, b = (pd.DataFrame({"id": x, "x": rng.normal(size=count)}) for x in ids)
    files = written(options, {"a": a.assign(y=rng.integers(2, size=count)), "b": b})
    # Alignment is the same under every scheme. The rest of the job is as small as can be.
    flags = "--align=private", "--scheme=insecure-plain", "--coreset=100", "--max-rounds=1"
    run = partial(trained, files, *flags, **ONE_CORE | NO_KERNEL)
    with on_cores(1):
        runs = in_turns({"sealed": run}, options.repeats)
    columns = {"align_seconds": "CPU s", "align_megabytes": "MB", "peak_mb": "the job's memory, MB"}
    show("Aligning a million IDs a side, 80% in common", runs, columns, ["sealed"])


def fraud_files(options):
    """Each party lacks half a percent of the IDs. The label is beside the first half."""
    table = pd.read_parquet(Path(options.data) / "credit_card_fraud.parquet")
    table = table.rename(columns={"Class": "y"}).rename_axis("id").reset_index()
    columns = [name for name in table if name not in ("id", "y")]
    halves = ["y", *columns[: len(columns) // 2]], columns[len(columns) // 2 :]
    parts = [table[["id", *x]].sample(frac=0.995, random_state=k) for k, x in enumerate(halves)]
    return written(options, dict(zip("ab", parts, strict=True)))


def fraud(options):
    run = partial(trained, fraud_files(options), *FRAUD_JOB, **ONE_CORE | NO_KERNEL)
    runs = in_turns({"sealed": run}, options.repeats)
    columns = {
        "cpu_seconds": "CPU s",
        "megabytes": "MB",
        "rounds": "rounds",
        "peak_mb": "memory, MB",
    }
    show("Fraud, from the files to the test figures", runs, columns, [*runs][:1])


def cores(options):
    files, folder = fraud_files(options), options.scratch / "federation"
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"--address=127.0.0.1:{free.getsockname()[1]}"
    command("init", folder, address, *job_flags(files), "--coreset=2500")

    def apart():
        start = time.perf_counter()
        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda name: command("run", folder / name, **NO_KERNEL), files))
        return {"wall_seconds": time.perf_counter() - start}

    def on(count, job):
        with on_cores(count):
            return job()

    for title, job in [
        ("Fraud in one process", partial(trained, files, *FRAUD_JOB, **NO_KERNEL)),
        ("Fraud as two programs", apart),
        (
            "Bare arithmetic in threads",
            lambda: {"wall_seconds": in_a_process("two_core_ceiling")["seconds"]},
        ),
    ]:
        contestants = {"two cores": partial(on, 2, job), "one": partial(on, 1, job)}
        runs = in_turns(contestants, options.repeats)
        show(title, runs, {"wall_seconds": "wall time, s"}, ["two cores"])


def one_pass(options):
    contestants = {
        "Cheetah": partial(spu, options.env, "CHEETAH", 200_000, 1, 1),
        "sealed": partial(ours, "pass_costs", 200_000, 30, **ONE_CORE | NO_KERNEL),
    }
    columns = {"cpu_seconds": "CPU s", "megabytes": "MB"}
    show(
        "The gradient on 200,000 × 30", in_turns(contestants, options.repeats), columns, ["Cheetah"]
    )


def growth(options):
    shapes = (200_000, 30), (2_000_000, 30), (200_000, 300)
    contestants = {
        f"{n:,} × {d}": partial(ours, "synthetic_fit", n, d, **ONE_CORE | NO_KERNEL)
        for n, d in shapes
    }
    columns = {"cpu_seconds": "CPU s", "peak_mb": "memory, MB", "megabytes": "MB"}
    title = "Five rounds on a coreset of 2,500"
    show(title, in_turns(contestants, options.repeats), columns, [*contestants][:1])


def main():
    parts = {
        "exact": exact,
        "alignment": alignment,
        "fraud": fraud,
        "cores": cores,
        "pass": one_pass,
        "growth": growth,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=", ".join(parts))
    parser.add_argument("--data", default=".", help="holds the data sets of docs/bench.md")
    parser.add_argument("--env", type=Path, help="keep the scratch environment here")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--child", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        print(json.dumps(globals()[options.child[0]](*json.loads(options.child[1]))))
        return
    options.data = str(Path(options.data).resolve())
    chosen = [parts.get(x) or parser.error(f"no part {x}") for x in options.parts or parts]
    print(machine())
    with tempfile.TemporaryDirectory() as scratch:
        options.scratch = Path(scratch)
        options.env = options.env or options.scratch
        for part in chosen:
            print(f"\n{part.__name__}", flush=True)
            part(options)


if __name__ == "__main__":
    main()
