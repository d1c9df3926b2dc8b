"""One run of vertical training, with its quality and its cost."""

from collections.abc import Collection
from functools import partial
from typing import Any

import msgspec
import numpy as np
from msgspec import structs

from secure_vfl.agreed.job import Job
from secure_vfl.agreed.settings import FITS, OF_THE_LABEL, Settings
from secure_vfl.jobs.catalogue import job_for, workflow_for
from secure_vfl.jobs.defaults import settings_from
from secure_vfl.lab.audit import scenarios
from secure_vfl.lab.audit.recording import record
from secure_vfl.lab.bench.cells import Cell, Row
from secure_vfl.lab.bench.leakage import leakage
from secure_vfl.lab.bench.mini_batch import Bill, tuned
from secure_vfl.lab.bench.problem import USUAL_PARTIES, Problem, problem_for
from secure_vfl.lab.bench.sources import Source
from secure_vfl.lab.planning import forecast
from secure_vfl.net.pacing import LAN, WAN, LinkSpeed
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
PHASES = "setup", "align", "coreset", "train", "refine", "predict", "errors"
FIXED_BY_THE_RUNNER = "model", "seed", "test_fraction", "schema", *Settings.declared(OF_THE_LABEL)
LABELLED = [
    name
    for name in [*Settings.declared("", FITS), "lambdas", "weighted", "classes"]
    if name not in ("model", "seed", "test_fraction", "schema", "sampler", "insecure_short_key")
]
"""The options that have a column in the results. The sampler is in `method`."""
LINK = [*LinkSpeed.declared()]
_ONLY_IF_GIVEN = "tol", "max_rounds"
_OFF_IF_FALSE = (
    *("score_step", "margin_step", "release_coefficients", "open_test_scores"),
    *("repeated_ids", "weighted"),
)
_SAMPLERS = {ALL_ROWS: None, MINI_BATCH: PAPERS, UNWEIGHTED: UNIFORM}
"""Those of the baselines. Mini-batches get the traffic of the paper's coreset."""


def _by_phase(unit: str, amounts: dict[str, Any]) -> Row:
    return {unit: sum(amounts.values())} | {f"{unit}_{x}": amounts.get(x, 0) for x in PHASES}


def labels_of(settings: Settings, given: Collection[str] = ()) -> Row:
    values = msgspec.to_builtins(settings)
    labels = {name: values[name] for name in LABELLED}
    labels |= {name: None for name in _ONLY_IF_GIVEN if name not in given}
    labels |= {name: labels[name] or None for name in _OFF_IF_FALSE}
    for name in ("lambdas", "points"):
        labels[name] = labels[name] and ",".join(f"{x:g}" for x in labels[name])
    method = ALL_ROWS if settings.coreset == "none" else settings.sampler
    return {"model": settings.model, "method": method, **labels}


def departures(row: Row) -> list[str]:
    """The settings that a user would have to give. A protocol brings its own defaults."""
    usual = labels_of(settings_from({"model": row["model"], "protocol": row["protocol"]}))
    usual |= {"protocol": settings_from({"model": row["model"]}).protocol}
    usual |= {"rows": 0, "reverse": None, "sum_scheme": row["scheme"]}
    if row["method"] != ALL_ROWS:  # To name a sampler is to ask for a coreset.
        usual["coreset"] = "auto"
    if row["coreset"] != "auto":  # No pass follows one whose size is given.
        usual["refine"] = None
    return [name for name, value in usual.items() if row[name] != value]


def sampler_of(method: str) -> str | None:
    return _SAMPLERS.get(method, method)


def settings_of_a_run(source: Source, options: dict[str, Any], parties: int = 0) -> Settings:
    options = {name: value for name, value in options.items() if name not in LINK}
    options |= {"model": source.family, "test_fraction": 0}
    options |= {"schema": {}} if options.get("epsilon") else {}
    names = [party_name(place) for place in range(parties or len(source.parties))]
    return settings_from(options, names, benchmark=True)


class TrainingCell(Cell, frozen=True, kw_only=True):
    source: Source
    options: dict[str, Any]
    """They name the protocol, and any link."""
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

    @property
    def link(self) -> LinkSpeed | None:
        return LinkSpeed.taken_from({**self.options})

    def labels(self) -> Row:
        return {
            "kind": "training",
            "data": self.source.name,
            **labels_of(self.settings(), self.options),
            **({"method": self.method} if self.method in _SAMPLERS else {}),
            "rows": self.rows,
            "parties": self.parties or len(self.source.parties) or USUAL_PARTIES,
            "reverse": self.reverse or None,
            **(msgspec.to_builtins(self.link) or dict.fromkeys(LINK)),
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
        declared = workflow.training_view(job, True, True)
        run = run_roles(job, declared, workflow.align(ids), speed=self.link)
        for unit, amounts in run.meter.cost().items():
            cost[unit]["by_phase"]["align"] = amounts["by_phase"]["align"]
        return list(run.result)

    def run(self) -> Row:
        settings = self.settings()
        problem = problem_for(self.source, self.rows, settings.repeated_ids)
        tables = problem.dealt(self.parties, self.reverse)
        if settings.private:
            settings = structs.replace(settings, schema=problem.schema(tables))
        job, changes = job_for(settings, tables, next(iter(tables))), dict[str, Any](align="local")
        if self.method == UNWEIGHTED:  # Dropping the weights n/m is the same as this.
            rows, features = len(problem.train), len(problem.twin(settings).encoding.features)
            draws = forecast.expected_workload(job, rows, features, 1).final.sizes.sampled
            changes["strength"] = settings.strength * rows / draws
        seen = record(
            job.changed(**changes) if self.encrypt else job.unencrypted(**changes),
            tables,
            readable=self.audit and job.roster.program.paired,
            # A measured run scores its rows itself, and pays for it.
            prepare=partial(problem.prepare, fresh=self.encrypt),
            speed=self.link if self.encrypt else None,
        )
        trained, cost = seen.run.result, seen.run.meter.cost()
        workload, verdict = trained.workload, trained.verdict(settings)
        if settings.align == "private":
            workload = workload._replace(blinded_ids=self._align(problem, job, cost))

        twin, strength = (
            problem.twin(settings, seen.partition.train),
            settings.strengths[trained.choice],
        )
        reference, rows = twin.reference(settings.penalty, strength), len(twin.train)
        q = twin.coefficients(share.part for share in seen.run.parties.values())
        bill = Bill(job, workload)
        if self.method == MINI_BATCH:
            q, bill = tuned(twin.pooled, reference, bill, self.repeat)
            workload = bill.workload
        weighted = (
            self.method not in (MINI_BATCH, UNWEIGHTED) and workload.final.sizes.sampled < rows
        )
        row = {
            "parties": len(tables),
            "train_rows": rows,
            "features": len(twin.encoding.features),
            "coreset_rows": workload.final.sizes.sampled,
            "rounds": sum(fit.rounds for fit in workload.fits),
            "converged": None if self.method == MINI_BATCH else verdict.converged,
            **({"passes": verdict.passes, "gap": verdict.gap} if settings.refine else {}),
            **({"chosen_lambda": strength} if settings.lambdas else {}),
            **twin.quality(q, reference, trained.coreset if weighted else None),
            **(twin.rounded_test(q, tables, job) if settings.score_step else {}),
            "ranges_from_data": not problem.loaded.ranges if settings.private else None,
            "_bill": msgspec.to_builtins(bill),
        }
        if self.audit:
            row |= leakage(scenarios.as_run(seen), [*scenarios.in_use(seen)], job)
            row |= twin.yardsticks(tables[job.roster.label_party], reference)
        for unit in ("bytes", "seconds") if self.encrypt else ():
            row |= _by_phase(unit, cost[unit]["by_phase"])
        return row

    def under(self, scheme: str) -> "TrainingCell":
        """Every scheme gives the same model and the same view, so only the price differs."""
        return structs.replace(self, options=self.options | {"scheme": scheme})

    def priced(self, row: Row) -> Row:
        bill, settings = msgspec.convert(row["_bill"], Bill), self.settings()
        job = bill.job.changed(scheme=settings.scheme, sum_scheme=settings.sum_scheme)
        costs = bill._replace(job=job).costs()
        computing = forecast.compute_seconds(costs)
        waiting = forecast.network_seconds(costs, self.link) if self.link else {}
        seconds = {phase: own + waiting.get(phase, 0) for phase, own in computing.items()}
        if self.audit:
            on_one_core = alone(forecast.compute_seconds, costs)
            row = row | {"computed_cpu_seconds": sum(on_one_core.values())}
        if self.encrypt:
            row = row | {"forecast_bytes": costs.bytes, "forecast_seconds": sum(seconds.values())}
        else:
            traffic = {phase: own.bytes for phase, own in costs.phases.items()}
            row = row | _by_phase("bytes", traffic) | _by_phase("seconds", seconds)
        work = sum(computing.values()) if self.link else row["seconds"]
        row = row | {
            f"computed_{name}_seconds": work + sum(forecast.network_seconds(costs, link).values())
            for name, link in [("lan", LAN), ("wan", WAN)]
        }
        if self.audit:
            row["link_seconds"] = row["seconds" if self.link else "computed_wan_seconds"]
        return row
