"""One run of vertical training, with its quality and its cost."""

from collections.abc import Collection
from functools import partial
from typing import Any

import msgspec
import numpy as np
from msgspec import structs

from secure_vfl.agreed.job import Job
from secure_vfl.agreed.settings import Settings
from secure_vfl.jobs.catalogue import job_for, workflow_for
from secure_vfl.jobs.compatibility import require_a_pooled_twin
from secure_vfl.jobs.defaults import settings_from
from secure_vfl.lab.audit import scenarios
from secure_vfl.lab.audit.recording import record
from secure_vfl.lab.bench.cells import Cell, Row
from secure_vfl.lab.bench.leakage import leakage
from secure_vfl.lab.bench.mini_batch import Bill, tuned
from secure_vfl.lab.bench.problem import USUAL_PARTIES, Problem, problem_for
from secure_vfl.lab.bench.sources import Source
from secure_vfl.lab.planning import forecast
from secure_vfl.protocols.methods import PAPERS
from secure_vfl.runtime.one_process import run_roles
from secure_vfl.tables.cells import TEXT
from secure_vfl.tables.partition import party_name
from secure_vfl.workers import alone

ALL_ROWS, UNIFORM, MINI_BATCH, UNWEIGHTED = (
    "all-rows",
    "uniform",
    "mini-batch",
    "unweighted-uniform",
)
PHASES = "setup", "align", "coreset", "train", "refine"
FIXED_BY_THE_RUNNER = "model", "seed", "test_fraction", "schema"
LABELLED = [
    name
    for name in Settings.declared("")
    if name not in (*FIXED_BY_THE_RUNNER, "sampler", "insecure_short_key")
]
"""The options that have a column in the results. The sampler is in `method`."""
_ONLY_IF_GIVEN = "tol", "max_rounds"
_OFF_IF_FALSE = "score_step", "margin_step", "release_coefficients", "open_test_scores"
_SAMPLERS = {ALL_ROWS: None, MINI_BATCH: PAPERS, UNWEIGHTED: UNIFORM}
"""Those of the baselines. Mini-batches get the traffic of the paper's coreset."""


def _by_phase(unit: str, amounts: dict[str, Any]) -> Row:
    return {unit: sum(amounts.values())} | {f"{unit}_{x}": amounts.get(x, 0) for x in PHASES}


def labels_of(settings: Settings, given: Collection[str] = ()) -> Row:
    values = msgspec.to_builtins(settings)
    labels = {name: values[name] for name in LABELLED}
    labels |= {name: None for name in _ONLY_IF_GIVEN if name not in given}
    labels |= {name: labels[name] or None for name in _OFF_IF_FALSE}
    method = ALL_ROWS if settings.coreset == "none" else settings.sampler
    return {"model": settings.model, "method": method, **labels}


def departures(row: Row) -> list[str]:
    """The settings that a user would have to give. A protocol brings its own defaults."""
    usual = labels_of(settings_from({"model": row["model"], "protocol": row["protocol"]}))
    usual |= {"protocol": settings_from({"model": row["model"]}).protocol}
    usual |= {"rows": 0, "reverse": None}
    if row["method"] != ALL_ROWS:  # To name a sampler is to ask for a coreset.
        usual["coreset"] = "auto"
    if row["coreset"] != "auto":  # No pass follows one whose size is given.
        usual["refine"] = None
    return [name for name, value in usual.items() if row[name] != value]


def sampler_of(method: str) -> str | None:
    return _SAMPLERS.get(method, method)


def settings_of_a_run(source: Source, options: dict[str, Any], parties: int = 0) -> Settings:
    options = options | {"model": source.model, "test_fraction": 0}
    options |= {"schema": {}} if options.get("epsilon") else {}
    names = [party_name(place) for place in range(parties or len(source.parties))]
    require_a_pooled_twin(settings := settings_from(options, names, benchmark=True), "a benchmark")
    return settings


class TrainingCell(Cell, frozen=True, kw_only=True):
    source: Source
    options: dict[str, Any]
    """They name the protocol."""
    method: str
    """A sampler, or a baseline."""
    rows: int = 0
    parties: int = 0
    encrypt: bool = False
    audit: bool = False
    reverse: bool = False
    """Whether the last party has the label."""

    @property
    def timed(self) -> bool:
        return self.encrypt

    @property
    def group(self) -> tuple[str, int]:
        return self.source.name, self.rows

    def settings(self) -> Settings:
        options = self.options | {"sampler": sampler_of(self.method), "seed": self.repeat}
        return settings_of_a_run(self.source, options)

    def labels(self) -> Row:
        return {
            "kind": "training",
            "data": self.source.name,
            **labels_of(self.settings(), self.options),
            **({"method": self.method} if self.method in _SAMPLERS else {}),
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
        tables = problem.dealt(self.parties, self.reverse)
        reference = problem.reference(settings.penalty, settings.strength)
        rows, features = len(problem.labels), len(problem.encoding.features)
        if settings.private:
            settings = structs.replace(settings, schema=problem.schema(tables))
        job, changes = job_for(settings, tables, next(iter(tables))), dict[str, Any](align="local")
        if self.method == UNWEIGHTED:  # Dropping the weights n/m is the same as this.
            draws = forecast.expected_workload(job, rows, features, 1).final.sizes.sampled
            changes["strength"] = settings.strength * rows / draws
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
            "features": features,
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
            row = row | {"computed_cpu_seconds": sum(on_one_core.values())}
        if self.encrypt:
            row = row | {"forecast_bytes": costs.bytes, "forecast_seconds": sum(seconds.values())}
        else:
            traffic = {phase: own.bytes for phase, own in costs.phases.items()}
            row = row | _by_phase("bytes", traffic) | _by_phase("seconds", seconds)
        return row | {
            f"computed_{name}_seconds": row["seconds"] + forecast.network_seconds(costs, network)
            for name, network in [("lan", forecast.LAN), ("wan", forecast.WAN)]
        }
