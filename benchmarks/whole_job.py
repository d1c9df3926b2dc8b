"""Our default job beside SecretFlow's: alignment, then a logistic fit, to the same objective.

Usage: python benchmarks/whole_job.py [NAME ...] --data DIR [--env DIR] [--repeats N]

SecretFlow aligns by RR22, and fits all rows by Cheetah. Its fit is steered by our own optimiser, on
columns that are whitened as ours are, from the label party's own model. In its favour, that
optimiser runs in the clear, its losses are free, and it stops the moment that it is near enough.
"""

import argparse
import asyncio
import contextlib
import json
import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from peers import environment, show
from sealed import job_flags
from speed import NO_KERNEL, ONE_CORE, command

from secure_vfl.jobs.defaults import settings_from
from secure_vfl.jobs.party_files import read_for_training
from secure_vfl.lab.bench.results import machine
from secure_vfl.lab.bench.sources import Source, load
from secure_vfl.models.newton import Examples, newton
from secure_vfl.models.objective import Penalty
from secure_vfl.protocols.sealed import descent, prepare
from secure_vfl.protocols.sealed.ranges import Ranges
from secure_vfl.protocols.sizes import Sizes
from secure_vfl.stores.parts import load_parts
from secure_vfl.tables.features.local_data import LocalData
from secure_vfl.tables.options import Reading

LONGEST = 600  # CPU seconds.
SETTINGS = settings_from({"model": "logistic"})
COLUMNS = {"cpu_seconds": "CPU s", "align_seconds": "aligning", "megabytes": "MB"}
COLUMNS |= {"rounds": "rounds on all rows", "percent": "excess, %"}


class DoneError(Exception):
    """The fit has gone far enough."""


def written(name, data, folder):
    """Each party lacks half a percent of the IDs. The label is beside the first half."""
    table = load(Source.from_catalogue(name, data)).table
    columns = {
        x: np.take(own.levels, own.values.astype(int)) if own.levels else own.values
        for x, own in table.columns.items()
    }
    frame, names = pd.DataFrame(columns).assign(y=table.labels.values), [*columns]
    halves = ["y", *names[: len(names) // 2]], names[len(names) // 2 :]
    for rank, own in enumerate(halves):
        part = frame[own].sample(frac=0.995, random_state=rank).reset_index(names="id")
        part.to_parquet(folder / f"{rank}.parquet", index=False)
        part.id.to_csv(folder / f"ids{rank}.csv", index=False)
    return {"a": folder / "0.parquet", "b": folder / "1.parquet"}


class Objective:
    """In the clear, to mark both sides by. The partner's columns come first."""

    def __init__(self, files):
        job, self.tables = read_for_training(files, Reading(id="id", label="y"), SETTINGS)
        local = [LocalData(self.tables[name], name, SETTINGS) for name in job.roster.order]
        partner, own = (len(x.supported(SETTINGS.min_support).features) for x in local)
        rows, self.y = len(local[0].table), local[1].table.labels.values
        self.ranges = Ranges.of(Sizes(rows, rows, (partner, own + 1)), SETTINGS.family, "l2")
        chosen = SETTINGS.min_support, SETTINGS.model, SETTINGS.strength, 0, self.ranges
        self.parties = [prepare.prepared(data, *chosen) for data in local]
        self.x = np.hstack([party.x for party in self.parties])
        self.penalty = Penalty.of("l2", SETTINGS.strength, partner + own + 1, partner + own)
        self.least = self(newton(lambda: [Examples(self.x, self.y)], SETTINGS.family, self.penalty))

    def __call__(self, q):
        return SETTINGS.family.loss(self.y, self.x @ q).sum() + self.penalty(q)

    def percent(self, q):
        return 100 * (self(q) / self.least - 1)


def ours(files, folder, objective):
    """The whole command, from Python's start."""
    flags = *job_flags(files), "--align=private", "--test-fraction=0", "--out", folder / "model"
    output, usage = command("train", *flags, "--json", **ONE_CORE | NO_KERNEL)
    result, parts = json.loads(output), load_parts(folder / "model")
    q = np.array([*parts["b"].coefficients, *parts["a"].coefficients, parts["a"].intercept])
    return usage | {
        "align_seconds": result["seconds"]["by_phase"]["align"],
        "megabytes": result["bytes"]["total"] / 1e6,
        "rounds": result["passes"],
        "percent": objective.percent(q),
    }


def theirs(python, folder, objective, percent):
    """The figures after each round, until it is within so many percent of the optimum."""
    partner, own = objective.parties
    start, blocks, rounds = np.append(partner.start, own.start), [partner.basis, own.basis], []
    basis = np.zeros((len(start), len(start)))
    for place, block in enumerate(blocks):
        basis[(columns := objective.ranges.sizes.own(place)), columns] = block
    inputs = {"partner": partner.x @ partner.basis, "own": own.x @ own.basis, "point": 0 * start}
    np.savez(folder / "inputs.npz", offsets=own.offsets, labels=objective.y, **inputs)
    script, variables = Path(__file__).with_name("spu_job.py"), ONE_CORE | {"JAX_PLATFORMS": "cpu"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([python, script, folder], env=os.environ | variables, **pipes) as child:
        aligned = json.loads(next(line for line in child.stdout if line.startswith("{")))
        if aligned["common"] != len(objective.y):
            raise SystemExit("SecretFlow found other IDs")

        async def report(t):
            q = start + basis @ t
            if rounds:  # It has this point for the rounds so far, and need not check it.
                rounds[-1]["percent"] = min(objective.percent(q), *(x["percent"] for x in rounds))
                if rounds[-1]["percent"] <= percent or rounds[-1]["cpu_seconds"] > LONGEST:
                    raise DoneError
            print(json.dumps(t.tolist()), file=child.stdin, flush=True)
            found = json.loads(child.stdout.readline())
            so_far = {"rounds": len(rounds) + 1, "align_seconds": aligned["cpu_seconds"]}
            rounds.append(found | so_far | {"percent": objective.percent(start)})
            return objective(q), found["gradient"] + basis.T @ (2 * objective.penalty.l2 * q)

        settings = settings_from({"model": "logistic", "tol": 1e-9})
        with contextlib.suppress(DoneError):
            asyncio.run(descent.optimise(settings, objective.ranges, own, report, None))
        child.stdin.close()
    return rounds


def compare(name, options, folder):
    files, python = written(name, options.data, folder), environment(options.env, "spu")
    objective, tolerance, runs = Objective(files), 100 * SETTINGS.tol, {}
    for _ in range(options.repeats):
        default = ours(files, folder, objective)
        rounds = theirs(python, folder, objective, min(default["percent"], tolerance))
        turn = {
            f"SecretFlow, until within {tolerance:g}%": next(
                (x for x in rounds if x["percent"] <= tolerance), rounds[-1]
            ),
            "SecretFlow, until as near as ours": rounds[-1],
            "our default": default,
        }
        for title, run in turn.items():
            runs.setdefault(title, []).append(run)
    show(f"{name}: {len(objective.y):,} × {objective.x.shape[1] - 1}", runs, COLUMNS, [*runs][:1])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=["credit-default", "bank", "shuttle", "fraud"])
    parser.add_argument("--data", type=Path, default=Path(), help="holds the data sets")
    parser.add_argument("--env", type=Path, help="keep the scratch environment here")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    print(machine())
    with tempfile.TemporaryDirectory() as scratch:
        options.env = options.env or Path(scratch)
        for name in options.names:
            (folder := Path(scratch, name)).mkdir()
            compare(name, options, folder)


if __name__ == "__main__":
    main()
