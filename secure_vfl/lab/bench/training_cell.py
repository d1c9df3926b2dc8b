"""One run of vertical training, with its quality and its cost."""

from functools import partial
from typing import Any

import msgspec
import numpy as np
from msgspec import UNSET, UnsetType, structs

from secure_vfl.arrays import Floats
from secure_vfl.jobs.catalogue import job_for, require_one_plain_fit, settings_from, workflow_for
from secure_vfl.lab.audit import scenarios
from secure_vfl.lab.audit.findings import Finding
from secure_vfl.lab.audit.recording import record
from secure_vfl.lab.bench.cells import Cell, Row
from secure_vfl.lab.bench.problem import Problem, Reference, problem_for
from secure_vfl.lab.bench.sources import Source
from secure_vfl.lab.planning import forecast
from secure_vfl.protocols.methods import method_for
from secure_vfl.protocols.sizes import FitWorkload, Sizes, Workload
from secure_vfl.runtime.one_process import run_roles
from secure_vfl.settings import Job, Roster, Settings
from secure_vfl.tables.cells import TEXT

PAPERS, ALL_ROWS, UNIFORM = "paper", "all-rows", "uniform"
MINI_BATCH, UNWEIGHTED = "mini-batch", "unweighted-uniform"
BATCHES = 32, 128, 512, 2048
PHASES = "setup", "align", "coreset", "train", "refine"
SHOWN = "penalty", "protocol", "scheme", "sum_scheme", "key_bits", "align", "epsilon", "min_support"
OPTIONAL = "score_step", "margin_step", "refine", "delta", "round_form"
STOPPING = "tol", "max_rounds"


def _by_phase(unit: str, amounts: dict[str, Any]) -> Row:
    return {unit: sum(amounts.values())} | {f"{unit}_{x}": amounts.get(x, 0) for x in PHASES}


def _advantage(finding: Finding) -> float:
    return max(finding.value - finding.baseline, 0) / max(1 - finding.baseline, 0.01)


def _leakage(findings: list[Finding], roster: Roster) -> Row:
    def worst(roles: list[str], *metrics: str) -> float | None:
        own = (x for x in findings if x.role in roles and x.metric in metrics)
        return max(map(_advantage, own), default=None)  # None for a role that the job lacks.

    counted = "records_recovered", "records_by_differencing"
    return {
        "records_decoded": sum(x.value for x in findings if x.metric in counted),
        "server_label_gain": worst(["server"], "auc"),
        "party_label_gain": worst(roster.order[:-1], "auc", "precision"),
        "rows_linked": worst(["key-holder"], "share_linked"),
        "records_from_margins": worst(["key-holder"], "records_from_margins"),
    }


def _mini_batch(
    problem: Problem, reference: Reference, job: Job, spent: Workload, seed: int
) -> tuple[Floats, Job, Workload]:
    """The best model within a coreset run's bytes. Tuning batch and rate is not charged for."""
    budget, trainer = forecast.costs_of(job, spent).bytes, method_for(job.settings)
    job = job.changed(protocol=trainer.name if trainer.rounds else "gradient", coreset="none")
    surrogate = not trainer.true_loss

    def workload(batch: int, steps: int) -> Workload:
        sizes = Sizes(batch, batch, spent.offered.widths)
        return spent._replace(offered=sizes, pilot=None, final=FitWorkload(sizes, steps), every=())

    tried = []
    for batch in BATCHES:
        none, one = (forecast.costs_of(job, workload(batch, steps)).bytes for steps in (0, 1))
        steps = max((budget - none) // (one - none), 0)
        if batch == BATCHES[0] or (steps and batch <= spent.offered.rows):
            rng = np.random.default_rng(seed)
            models = problem.pooled.by_mini_batches(reference.penalty, batch, steps, surrogate, rng)
            values = problem.pooled.objectives(models, reference.penalty)
            tried.append((values.min(), models[:, values.argmin()], workload(batch, steps)))
    _, q, best = min(tried, key=lambda each: each[0])
    return q, job, best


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
        settings = self.settings()
        return {
            "kind": "training",
            "data": self.source.name,
            "model": settings.model,
            "method": settings.sampler if self.method == PAPERS else self.method,
            "coreset": settings.coreset,
            "lambda": settings.strength,
            **{name: getattr(settings, name) for name in SHOWN},
            **{name: getattr(settings, name) or None for name in OPTIONAL},
            **{name: self.options.get(name) for name in STOPPING},
            "rows": self.rows,
            "parties": self.parties,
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
        if self.method == MINI_BATCH:
            q, job, workload = _mini_batch(problem, reference, job, workload, self.repeat)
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
            **(_leakage(scenarios.as_run(seen), job.roster) if self.audit else {}),
            "ranges_from_data": not problem.loaded.ranges if settings.private else None,
            "_bill": msgspec.to_builtins([job, workload]),
        }
        for unit in ("bytes", "seconds") if self.encrypt else ():
            row |= _by_phase(unit, cost[unit]["by_phase"])
        return row

    def priced(self, row: Row) -> Row:
        costs = forecast.costs_of(*msgspec.convert(row["_bill"], tuple[Job, Workload]))
        seconds = forecast.compute_seconds(costs)
        if self.encrypt:
            row = row | {"forecast_bytes": costs.bytes, "forecast_seconds": sum(seconds.values())}
        else:
            traffic = {phase: own.bytes for phase, own in costs.phases.items()}
            row = row | _by_phase("bytes", traffic) | _by_phase("seconds", seconds)
        return row | {
            f"computed_{name}_seconds": row["seconds"] + forecast.network_seconds(costs, network)
            for name, network in [("lan", forecast.LAN), ("wan", forecast.WAN)]
        }
