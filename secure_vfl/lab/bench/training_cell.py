"""One run of vertical training, with its quality and its cost."""

from functools import partial
from typing import Any

import msgspec
import numpy as np
from msgspec import UNSET, UnsetType, structs

from secure_vfl.jobs.catalogue import job_for, require_one_plain_fit, settings_from, workflow_for
from secure_vfl.lab.audit import scenarios
from secure_vfl.lab.audit.recording import record
from secure_vfl.lab.bench.cells import Cell, Row
from secure_vfl.lab.bench.leakage import leakage, with_gains
from secure_vfl.lab.bench.mini_batch import Bill, tuned
from secure_vfl.lab.bench.problem import USUAL_PARTIES, Problem, problem_for
from secure_vfl.lab.bench.sources import Source
from secure_vfl.lab.planning import forecast
from secure_vfl.runtime.one_process import run_roles
from secure_vfl.settings import Job, Settings
from secure_vfl.tables.cells import TEXT
from secure_vfl.workers import alone

PAPERS, ALL_ROWS, UNIFORM = "paper", "all-rows", "uniform"
MINI_BATCH, UNWEIGHTED = "mini-batch", "unweighted-uniform"
PHASES = "setup", "align", "coreset", "train", "refine"
SHOWN = "penalty", "protocol", "scheme", "sum_scheme", "key_bits", "align", "epsilon", "min_support"
OPTIONAL = "score_step", "margin_step", "refine", "delta", "round_form"
STOPPING = "tol", "max_rounds"


def _by_phase(unit: str, amounts: dict[str, Any]) -> Row:
    return {unit: sum(amounts.values())} | {f"{unit}_{x}": amounts.get(x, 0) for x in PHASES}


def labels_of(settings: Settings) -> Row:
    return {
        "model": settings.model,
        "method": settings.sampler,
        "coreset": settings.coreset,
        "lambda": settings.strength,
        **{name: getattr(settings, name) for name in SHOWN},
        **{name: getattr(settings, name) or None for name in OPTIONAL},
    }


def departures(row: Row) -> list[str]:
    """The settings that a user would have to give. A protocol brings its own defaults."""
    usual = labels_of(settings_from({"model": row["model"], "protocol": row["protocol"]}))
    usual |= {"protocol": settings_from({"model": row["model"]}).protocol}
    usual |= {"rows": 0, "reverse": None, "tol": None, "max_rounds": None}
    return [name for name, value in usual.items() if row[name] != value]


class TrainingCell(Cell, frozen=True, kw_only=True):
    source: Source
    options: dict[str, Any]
    method: str
    """A sampler, or a baseline."""
    rows: int = 0
    parties: int = 0
    encrypt: bool = False
    audit: bool = False
    reverse: bool | UnsetType = UNSET
    """Whether the last party has the label. Unset, it leaves older journals' keys as they were."""

    @property
    def timed(self) -> bool:
        return self.encrypt

    @property
    def group(self) -> tuple[str, int]:
        return self.source.name, self.rows

    def settings(self) -> Settings:
        fixed = {"model": self.source.model, "test_fraction": 0, "seed": self.repeat}
        options = self.options | fixed
        samplers = {PAPERS: "", MINI_BATCH: "", ALL_ROWS: "", UNWEIGHTED: UNIFORM}
        options["sampler"] = samplers.get(self.method, self.method)
        options |= {"schema": {}} if options.get("epsilon") else {}
        require_one_plain_fit(settings := settings_from(options, benchmark=True), "a benchmark")
        return settings

    def labels(self) -> Row:
        return {
            "kind": "training",
            "data": self.source.name,
            **labels_of(self.settings()),
            **({} if self.method == PAPERS else {"method": self.method}),
            **{name: self.options.get(name) for name in STOPPING},
            "rows": self.rows,
            "parties": self.parties or len(self.source.parties) or USUAL_PARTIES,
            "reverse": self.reverse or None,
            "basis": "measured" if self.encrypt else "computed",
        }

    def _align(self, problem: Problem, job: Job, cost: dict[str, dict[str, Any]]) -> list[int]:
        """On the IDs as the files have them. Training then runs on the joined rows."""
        same = np.arange(self.rows or len(problem.loaded.table)).astype(TEXT)
        ids = {name: problem.loaded.ids.get(name, same) for name in job.roster.order}
        workflow = workflow_for(job)
        if not (self.encrypt and workflow.align):
            equal = len({frozenset(own.tolist()) for own in ids.values()}) == 1
            return [] if equal else [len(own) for own in ids.values()]
        run = run_roles(job, workflow.training_view(job, True, True), workflow.align(ids))
        for unit, amounts in run.meter.cost().items():
            cost[unit]["by_phase"]["align"] = amounts["by_phase"]["align"]
        return list(run.result)

    def run(self) -> Row:
        problem, settings = problem_for(self.source, self.rows), self.settings()
        tables = problem.dealt(self.parties, bool(self.reverse))
        reference = problem.reference(settings.penalty, settings.strength)
        rows = len(problem.labels)
        if settings.private:
            settings = structs.replace(settings, schema=problem.schema(tables))
        job, changes = job_for(settings, tables, next(iter(tables))), dict[str, Any](align="local")
        if self.method == UNWEIGHTED:  # Dropping the weights n/m is the same as this.
            draws = settings.draws(rows, len(problem.encoding.features))
            changes["strength"] = settings.strength * rows / (draws or rows)
        running = job.changed(**changes) if self.encrypt else job.unencrypted(**changes)
        # A measured run scores its rows itself, and pays for it.
        prepare = partial(problem.prepare, fresh=self.encrypt)
        seen = record(
            running, tables, readable=self.audit and job.roster.program.paired, prepare=prepare
        )
        (workload, sample, fit, *_), cost = seen.run.result, seen.run.meter.cost()
        if settings.align == "private":
            workload = workload._replace(blinded_ids=self._align(problem, job, cost))

        q = problem.coefficients(share.part for share in seen.run.parties.values())
        bill = Bill(job, workload)
        if self.method == MINI_BATCH:
            q, bill = tuned(problem, reference, bill, self.repeat)
            workload = bill.workload
        weighted = (
            self.method not in (MINI_BATCH, UNWEIGHTED) and workload.final.sizes.sampled < rows
        )
        row = {
            "parties": len(tables),
            "train_rows": rows,
            "features": len(problem.encoding.features),
            "coreset_rows": workload.final.sizes.sampled,
            "rounds": workload.final.rounds,
            "converged": None if self.method == MINI_BATCH else fit.converged,
            **({"passes": fit.passes, "gap": fit.gap} if settings.refine else {}),
            **problem.quality(q, reference, sample if weighted else None),
            **(problem.rounded_test(q, tables, job) if settings.score_step else {}),
            "ranges_from_data": not problem.loaded.ranges if settings.private else None,
            "_bill": msgspec.to_builtins(bill),
        }
        if self.audit:
            row |= leakage([*scenarios.as_run(seen), *scenarios.in_use(seen)], job.roster)
            row |= problem.yardsticks(tables[job.roster.label_party], reference)
        for unit in ("bytes", "seconds") if self.encrypt else ():
            row |= _by_phase(unit, cost[unit]["by_phase"])
        return row

    def priced(self, row: Row) -> Row:
        costs = msgspec.convert(row["_bill"], Bill).costs()
        seconds = forecast.compute_seconds(costs)
        if self.audit:
            on_one_core = alone(forecast.compute_seconds, costs)
            row = with_gains(row) | {"computed_cpu_seconds": sum(on_one_core.values())}
        if self.encrypt:
            row = row | {"forecast_bytes": costs.bytes, "forecast_seconds": sum(seconds.values())}
        else:
            traffic = {phase: own.bytes for phase, own in costs.phases.items()}
            row = row | _by_phase("bytes", traffic) | _by_phase("seconds", seconds)
        return row | {
            f"computed_{name}_seconds": row["seconds"] + forecast.network_seconds(costs, network)
            for name, network in [("lan", forecast.LAN), ("wan", forecast.WAN)]
        }
