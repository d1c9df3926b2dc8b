"""Sealed's exactness, speed and memory, beside SecretFlow SPU's Cheetah. All runs are encrypted.

Usage: python benchmarks/sealed.py [exact] [round] [fraud] [network] [growth] --data DIR [--env DIR]

SPU is installed into a scratch environment, and needs Python 3.11 or 3.12.
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
from functools import partial
from itertools import pairwise, product
from pathlib import Path

import numpy as np
from peers import ONE_THREAD, environment
from sklearn.linear_model import LogisticRegression, Ridge
from targets import federation, in_a_process

from secure_vfl.jobs import one_process
from secure_vfl.jobs.catalogue import job_for, settings_from
from secure_vfl.lab.bench.problem import Problem
from secure_vfl.lab.bench.results import machine
from secure_vfl.lab.bench.sources import Source
from secure_vfl.lab.planning import forecast
from secure_vfl.protocols.sealed.rounds import NextRound
from secure_vfl.runtime.context import Observers

SPU, TIMES = "spu==0.10.0.dev20251211", 3
ONE_CORE = ONE_THREAD | {"OPENBLAS_NUM_THREADS": "1"}
ROUNDS_A_REFILL = 22  # Of Cheetah's transfers, at 2,500 rows.


ours = partial(in_a_process, script=__file__)


def cheetah(options, rows, rounds, windows):
    script = Path(__file__).with_name("cheetah_timings.py")
    command = [environment(options.env, [SPU]), script, *map(str, (rows, rounds, windows))]
    variables = os.environ | ONE_CORE | {"JAX_PLATFORMS": "cpu"}
    return json.loads(subprocess.check_output(command, env=variables))


def medians(runs):
    return {name: round(float(np.median([own[name] for own in runs])), 4) for name in runs[0]}


# What the child processes run.


def job_on(problem, parties, **options):
    tables, fixed = problem.dealt(parties), {"model": problem.family.name, "test_fraction": 0}
    settings = settings_from({"protocol": "sealed", **fixed, **options})
    return job_for(settings, tables, next(iter(tables))), tables


def against_scikit_learn(data, name, parties):
    problem = Problem(Source.from_catalogue(name, Path(data)), rows=5000)
    run = one_process.train(*job_on(problem, parties, coreset="none"), "")
    q, pooled = problem.coefficients(own.part for own in run.parties.values()), problem.pooled
    other = LogisticRegression(C=0.5, tol=1e-10, max_iter=999) if pooled.family.binary else Ridge(1)
    other.fit(pooled.x[:, :-1], pooled.y)
    best, penalty = np.append(other.coef_, other.intercept_), problem.reference("l2", 1).penalty
    excess = pooled.objective(q, penalty) / pooled.objective(best, penalty) - 1
    return {"excess": excess, "largest_difference": np.abs(q - best).max()}


def round_costs():
    marks, log = [], []

    def note(delivery):
        log.append((delivery.sender, delivery.size))
        if isinstance(delivery.message, NextRound):
            marks.append((time.process_time(), len(log)))

    options = {"coreset": 2500, "tol": 1e-9, "max_rounds": ROUNDS_A_REFILL}
    job, tables = federation(10_000, 30, 2, protocol="sealed", **options)
    one_process.train(job, tables, "", Observers(record=note))
    del marks[0]  # The first point is zero.
    last = log[marks[-2][1] - 1 : marks[-1][1]]
    return {
        "cpu_seconds": (marks[-1][0] - marks[0][0]) / (len(marks) - 1),
        "bytes": sum(size for _, size in last[1:]),
        "round_trips": sum(a != b for (a, _), (b, _) in pairwise(last)) / 2,
    }


def costs_of(job, tables):
    start, run = time.process_time(), one_process.train(job, tables, "")
    cost, computed = run.meter.cost(), forecast.costs_of(job, run.result.workload)
    return {
        "cpu_seconds": time.process_time() - start,
        "seconds": cost["seconds"]["total"],
        "gather_seconds": cost["seconds"]["by_phase"]["coreset"],
        "computed_network_seconds": forecast.network_seconds(computed, forecast.WAN),
        "bytes": cost["bytes"]["total"],
        "rows": run.result.sizes.rows,
        "rounds": run.result.fit.rounds,
    }


def default_fit(data, name, seed):
    problem = Problem(Source.from_catalogue(name, Path(data)), rows=0)
    return costs_of(*job_on(problem, 2, seed=seed))


def synthetic_fit(rows):
    return costs_of(*federation(rows, 30, 2, protocol="sealed", max_rounds=5))


# The parts.


def exact(options):
    for name, parties in product(("credit-default", "casp"), (2, 3)):
        print(name, parties, ours("against_scikit_learn", options.data, name, parties), flush=True)


def one_round(options):
    runs = [
        (ours("round_costs", **ONE_CORE), cheetah(options, 2500, ROUNDS_A_REFILL, 1))
        for _ in range(TIMES)
    ]
    for name, own in zip(("sealed", "Cheetah"), zip(*runs, strict=True), strict=True):
        print(name, medians(own), [round(x["cpu_seconds"], 3) for x in own])


def fraud(options):
    runs = [ours("default_fit", options.data, "fraud", seed, **ONE_CORE) for seed in range(TIMES)]
    theirs = cheetah(options, runs[0]["rows"], 1, TIMES)
    print(*runs, f"Cheetah, a round on all rows: {theirs}", sep="\n")
    savings = [{x: own["rounds"] * theirs[x] / own[x] for x in theirs} for own in runs]
    print("Cheetah's same rounds over our whole fit:", medians(savings))


def network(options):
    runs = [ours("default_fit", options.data, "credit-default", seed) for seed in range(TIMES)]
    print(medians([x | {"total": x["seconds"] + x["computed_network_seconds"]} for x in runs]))


def growth(_):
    for rows in (227_846, 2_278_460):
        print(ours("synthetic_fit", rows), flush=True)


def main():
    parts = {
        "exact": exact,
        "round": one_round,
        "fraud": fraud,
        "network": network,
        "growth": growth,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=", ".join(parts))
    parser.add_argument("--data", default=".", help="holds the data sets of docs/bench.md")
    parser.add_argument("--env", type=Path, help="keep the scratch environment here")
    parser.add_argument("--child", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        print(json.dumps(globals()[options.child[0]](*json.loads(options.child[1]))))
        return
    chosen = [parts.get(x) or parser.error(f"no part {x}") for x in options.parts or parts]
    print(machine())
    with tempfile.TemporaryDirectory() as scratch:
        options.env = options.env or Path(scratch)
        for part in chosen:
            print(f"\n{part.__name__}", flush=True)
            part(options)


if __name__ == "__main__":
    main()
