"""Speed and memory figures that no suite gives. Each runs in a process of its own.

Usage: python benchmarks/speed.py [PART ...] [--data DIR]
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path

import duckdb
import numpy as np

from secure_vfl.api.groups import Groups, column_names, labels_of
from secure_vfl.crypto.bigint.backend import ring_for
from secure_vfl.crypto.bigint.ring import unflatten
from secure_vfl.crypto.paillier import Paillier
from secure_vfl.jobs import one_process
from secure_vfl.jobs.catalogue import job_for
from secure_vfl.jobs.defaults import settings_from
from secure_vfl.jobs.party_options import readings_for
from secure_vfl.lab.bench.primitives_cell import BITS, cpu_time
from secure_vfl.lab.bench.results import machine
from secure_vfl.lab.datasets import locate
from secure_vfl.protocols.mediated import alignment, workflow
from secure_vfl.protocols.mediated.keys import after_keys
from secure_vfl.protocols.mediated.samplers.scored import SampleScores
from secure_vfl.protocols.mediated.secure_sum import SecureSum
from secure_vfl.protocols.mediated.trainers.iteration import Round
from secure_vfl.protocols.mediated.trainers.lean_round import MaskedColumns
from secure_vfl.protocols.methods import SAMPLERS
from secure_vfl.protocols.sealed.leaks import NextRound
from secure_vfl.runtime.context import Observers
from secure_vfl.runtime.one_process import run_roles
from secure_vfl.tables.cells import TEXT
from secure_vfl.tables.features.local_data import LocalData
from secure_vfl.tables.from_sheets import training_table
from secure_vfl.tables.options import Reading
from secure_vfl.workers import alone

PAPERS_JOB = {"protocol": "shuffled", "sampler": "paper", "score_step": 0, "margin_step": 0}
ONE_CORE = {"SECURE_VFL_WORKERS": "1", "OPENBLAS_NUM_THREADS": "1"}
NO_KERNEL = {"SECURE_VFL_ARITHMETIC": "gmpy2"}
ROUNDS_A_REFILL = 22  # Of Cheetah's transfers, at 2,500 rows.


def measured(command, python=sys.executable, **variables):
    """A command's output, its times, and the peak memory of its largest process."""
    start = time.perf_counter()
    with subprocess.Popen(
        [python, *map(str, command)],
        env=os.environ | variables,
        stdout=subprocess.PIPE,
        cwd=tempfile.gettempdir(),
    ) as child:
        output = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise SystemExit(f"{command} failed")
    times = {"wall_seconds": time.perf_counter() - start, "cpu_seconds": sum(usage[:2])}
    return output, times | {"peak_mb": usage.ru_maxrss / 1e3}


def in_a_process(name, *arguments, script=__file__, **variables):
    output, usage = measured([script, "--child", name, json.dumps(arguments)], **variables)
    return usage | json.loads(output)


def command(*arguments, **variables):
    return measured(["-m", "secure_vfl", *arguments], **variables)


def federation(rows, columns, parties, **options):
    rng = np.random.default_rng(0)
    x = rng.standard_t(5, (rows, columns))
    y = x @ rng.normal(size=columns) / np.sqrt(columns) + rng.logistic(size=rows) > 0
    groups = Groups(parties, None, column_names(None, columns))
    usual = {"model": "logistic", "test_fraction": 0, "seed": 0}
    settings = settings_from(usual | (options if "protocol" in options else PAPERS_JOB | options))
    tables = groups.tables(x)
    tables["party1"] = replace(tables["party1"], labels=labels_of(y, settings.family)[0])
    return job_for(settings, tables, "party1"), tables


# What the child processes run.


def round_costs(rows, columns, parties, rounds, options):
    """On a sample of so many rows: the mean of the rounds but the first, and all before them."""
    marks, sent = [], Counter()

    def count(delivery):
        if isinstance(delivery.message, Round | NextRound) and delivery.receiver == "party2":
            marks.append((time.process_time() - start, sent.total() / 1e6))
        sent[type(delivery.message)] += delivery.size

    options |= {"coreset": rows, "penalty": "l2", "tol": 1e-30, "max_rounds": rounds}
    job, tables = federation(4 * rows, columns, parties, **options)
    start = time.process_time()
    if one_process.train(job, tables, "", Observers(record=count)).result.sizes.sampled != rows:
        raise SystemExit("the sample is not of the size asked for")
    each = np.diff(marks[1:], axis=0).mean(axis=0)  # Under sealed the first point is zero.
    names = "cpu_seconds", "megabytes", "setup_cpu_seconds", "setup_megabytes"
    figures = dict(zip(names, [*each, *marks[0]], strict=True))
    return figures | {"rounds": len(marks) - 1, "columns_megabytes": sent[MaskedColumns] / 1e6}


def two_core_ceiling():
    """How much two threads of bare arithmetic gain. Two virtual cores may share a real one."""
    key = Paillier(2048).generate().public
    work, threads = partial(alone, key.full_noise, 96), len(os.sched_getaffinity(0))
    start = time.perf_counter()
    [*ThreadPoolExecutor(threads).map(lambda _: work(), range(4))]
    return {"seconds": time.perf_counter() - start}


def synthetic_training(rows, columns, parties, options):
    run = one_process.train(*federation(rows, columns, parties, **options), "")
    traffic, rounds = run.meter.cost()["bytes"]["by_phase"], run.result.fit.rounds
    seconds = run.meter.cost()["seconds"]["total"]
    return {
        "rounds": rounds,
        "rows": run.result.sizes.sampled,
        "bytes": traffic,
        "seconds": seconds,
    }


async def idle(me):
    """Alignment needs no key holder."""


def alignment_time():
    job, _ = federation(10, 2, 2, align="private")
    ids = [np.array([f"id-{k}" for k in range(at, at + 100_000)], TEXT) for at in (0, 10_000)]
    roles = {
        n: partial(alignment.party, ids=x) for n, x in zip(job.roster.parties, ids, strict=True)
    }
    run = run_roles(job, workflow.training_view(job), after_keys(alignment.server, idle, roles))
    if {len(own.rows) for own in run.parties.values()} != {90_000}:
        raise SystemExit("the intersection is wrong")
    return {"seconds": run.meter.cost()["seconds"]["by_phase"]["align"]}


def masking_time():
    job, _ = federation(10, 3, 3, scheme="insecure-plain", sum_scheme="masking")
    total, values = SecureSum(SampleScores, 10**6, 100, 32), np.linspace(-99, 99, 10**6)
    roles = dict.fromkeys(job.roster.parties, partial(total.contribute, values=values))
    start = time.perf_counter()
    run = run_roles(job, workflow.training_view(job), after_keys(total.collect, total.open, roles))
    seconds = time.perf_counter() - start
    if not np.allclose(run.result, 3 * values):
        raise SystemExit("the sum is wrong")
    return {"seconds": seconds}


def write_table(path, rows):
    columns = ", ".join(f"ln(random() / random()) AS x{k}" for k in range(20))
    duckdb.execute("SET enable_progress_bar = false")
    duckdb.sql(f"SELECT range AS id, {columns} FROM range({rows})").write_parquet(path)
    return {}


def scoring_time(path):
    readings, sheets = readings_for({"party": Path(path)}, Reading(id="id"))
    table = training_table(sheets.pop("party"), readings["party"], "logistic").anonymous()
    return {"total_score": float(LocalData(table).scores(SAMPLERS["aug-lewis"].score, 1.0).sum())}


def kernel_distance(bits):
    """Each operation's time over its count of multiplications at the ring's best rate."""
    secret, rng = Paillier(bits).generate(), np.random.default_rng(0)
    key, values = secret.public, rng.integers(2**31, size=(2000, 1))
    encrypted, matrix = key.encrypt(values, BITS), rng.integers(-(2**31), 2**31, (2000, 10))
    kind, counts = type(ring_for(key.modulus)), Counter()

    def counted(method, count):
        original = getattr(kind, method)

        def wrapper(ring, *arguments):
            counts[ring] += count(*arguments)
            return original(ring, *arguments)

        setattr(kind, method, wrapper)

    def powers(bases, exponents):  # A square for each bit, and a product for every fifth.
        return 1.2 * len(bases) * max(x.bit_length() for x in unflatten(exponents))

    def rate(ring):
        pool = ring.load(rng.integers(256, size=(64, ring.modulus.width), dtype=np.uint8))
        indices, offsets = rng.integers(64, size=64_000), np.arange(65) * 1000
        return cpu_time(lambda: ring.products(pool, indices, offsets))[0] / 64_000

    counted(
        "products", lambda _, indices, offsets: len(indices) - np.count_nonzero(np.diff(offsets))
    )
    counted("multiply", lambda left, _: len(left))
    counted("power", powers)
    result = {"multiplication_us": 1e6 * rate(ring_for(key.modulus))}
    for name, action in [
        ("encrypt", lambda: key.encrypt(values, BITS)),
        ("decrypt", lambda: secret.decrypt(encrypted)),
        ("product", lambda: key.tdot(matrix, encrypted)),
    ]:
        seconds = cpu_time(action)[0]
        counts.clear()
        action()
        result[name] = seconds / sum(n * rate(ring) for ring, n in counts.copy().items())
    return result


# The parts.


def dealt(file, label, folder, parties=3):
    command("split", file, "--parties", parties, "--label", label, "--out", folder)
    pairs = [f"--party={path.stem}={path}" for path in sorted(folder.glob("party*.csv"))]
    pairs += [f"--{name.replace('_', '-')}={value}" for name, value in PAPERS_JOB.items()]
    return [*pairs, "--id", "id", "--label", label, "--model", "logistic", "--seed", 0]


def demo(**_):
    return command("demo")[1]


def kernel(**_):
    return {x: in_a_process("kernel_distance", x, SECURE_VFL_WORKERS="1") for x in (2048, 3072)}


def cores(scratch, **_):
    def train(*job):
        return json.loads(command("train", *job, "--json")[0])["seconds"]["total"]

    def synthetic(*shape, **options):
        return in_a_process("synthetic_training", *shape, options)["seconds"]

    shuttle = dealt(locate("shuttle", None), "anomaly", scratch)
    jobs = {
        "shuttle, three parties": partial(train, *shuttle),
        "50,000 × 30, two parties": partial(synthetic, 50_000, 30, 2),
        "all of 10,000 × 30, two parties": partial(synthetic, 10_000, 30, 2, coreset="none"),
        "bare arithmetic": lambda: in_a_process("two_core_ceiling")["seconds"],
    }
    allowed, times = sorted(os.sched_getaffinity(0)), {name: [] for name in jobs}
    for _, (name, job), count in product(range(9), jobs.items(), (1, 2)):
        os.sched_setaffinity(0, allowed[:count])
        times[name].append(job())
    os.sched_setaffinity(0, allowed)
    pairs = {name: np.reshape(own, (-1, 2)) for name, own in times.items()}
    return {
        name: {
            "seconds_on_one_and_two": np.median(own, axis=0).round(2).tolist(),
            "ratio_least_median_most": np.percentile(own[:, 0] / own[:, 1], [0, 50, 100])
            .round(2)
            .tolist(),
        }
        for name, own in pairs.items()
    }


def round_forms(**_):
    shapes, results = [(30, 2), (30, 10), (300, 2), (300, 10), (1000, 2)], {}
    for (columns, parties), form in product(shapes, ("lean", "encrypted")):
        options = {"sampler": "uniform", "round_form": form}
        figures = in_a_process("round_costs", 500, columns, parties, 3, options, **ONE_CORE)
        results[f"500 × {columns}, {parties} parties, {form}"] = figures
    return json.dumps(results, indent=1, ensure_ascii=False)


def flat_traffic(**_):
    options = {"coreset": 1000, "max_rounds": 1}
    return {n: in_a_process("synthetic_training", n, 30, 3, options) for n in (30_000, 300_000)}


def large_round(**_):
    return in_a_process("synthetic_training", 250_000, 10, 2, {"coreset": "none", "max_rounds": 1})


def ten_parties(**_):
    return in_a_process("synthetic_training", 30_000, 30, 10, {"coreset": 1000, "align": "private"})


def fraud(scratch, data):
    job = dealt(data / "credit_card_fraud.parquet", "Class", scratch)
    output, usage = command("train", *job, "--coreset", 2500, "--json")
    return usage | {name: json.loads(output)[name] for name in ("rounds", "test")}


def parquet(scratch, **_):
    results = {}
    for rows in (10**6, 3 * 10**6, 10**7):
        path = str(scratch / "table.parquet")
        in_a_process("write_table", path, rows)
        results[rows] = in_a_process("scoring_time", path)
    return results


def masking(**_):
    return in_a_process("masking_time")


def audit(scratch, **_):
    return command("audit", *dealt(locate("shuttle", None), "anomaly", scratch))[1]


def horizontal(scratch, **_):
    from sklearn.datasets import load_digits

    header = ",".join([*column_names(None, 64), "y"])
    table = np.column_stack(load_digits(return_X_y=True))
    np.savetxt(scratch / "digits.csv", table, "%d", ",", header=header, comments="")
    options = ["--label", "y", "--hidden", 67, "--rounds", 50, "--seed", 0, "--json"]
    output, usage = command("horizontal", scratch / "digits.csv", *options)
    return usage | {name: json.loads(output)[name] for name in ("parameters", "accuracy")}


PARTS = (
    demo,
    kernel,
    cores,
    round_forms,
    flat_traffic,
    large_round,
    ten_parties,
    fraud,
    parquet,
    masking,
    audit,
    horizontal,
)


def main():
    parts = {part.__name__: part for part in PARTS}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=", ".join(parts))
    parser.add_argument("--data", type=Path, default=Path(), help="holds the fraud data")
    parser.add_argument("--child", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        print(json.dumps(globals()[options.child[0]](*json.loads(options.child[1]))))
        return
    print(machine())
    for part in [parts.get(x) or parser.error(f"no part {x}") for x in options.parts or parts]:
        with tempfile.TemporaryDirectory() as scratch:
            print(part.__name__, part(scratch=Path(scratch), data=options.data), flush=True)


if __name__ == "__main__":
    main()
