"""Sealed's exactness, speed and memory, beside SecretFlow SPU's Cheetah. All runs are encrypted.

Usage: python benchmarks/sealed.py [exact] [fraud] [network] [growth] --data DIR [--env DIR]

SPU is installed into a scratch environment, and needs Python 3.11 or 3.12.
"""

import argparse
import json
import tempfile
import time
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
from peers import spu
from sklearn.linear_model import LogisticRegression, Ridge
from targets import ONE_CORE, federation, in_a_process

from secure_vfl.jobs import one_process
from secure_vfl.jobs.catalogue import job_for
from secure_vfl.jobs.defaults import settings_from
from secure_vfl.lab.bench.problem import Problem
from secure_vfl.lab.bench.results import machine
from secure_vfl.lab.bench.sources import Source
from secure_vfl.lab.planning import forecast

TIMES = 3
ours = partial(in_a_process, script=__file__)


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


def costs_of(job, tables):
    start, run = time.process_time(), one_process.train(job, tables, "")
    cost, computed = run.meter.cost(), forecast.costs_of(job, run.result.workload)
    return {
        "cpu_seconds": time.process_time() - start,
        "seconds": cost["seconds"]["total"],
        "gather_seconds": cost["seconds"]["by_phase"]["coreset"],
        "computed_network_seconds": forecast.network_seconds(computed, forecast.WAN),
        "megabytes": cost["bytes"]["total"] / 1e6,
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


def fraud(options):
    runs = [ours("default_fit", options.data, "fraud", seed, **ONE_CORE) for seed in range(TIMES)]
    theirs = spu(options.env, "CHEETAH", runs[0]["rows"], 1, TIMES)
    print(*runs, f"Cheetah, a round on all rows: {theirs}", sep="\n")
    units = "cpu_seconds", "megabytes"
    savings = [{x: own["rounds"] * theirs[x] / own[x] for x in units} for own in runs]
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
