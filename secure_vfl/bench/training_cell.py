"""One run of vertical training, with its quality and its cost."""

from functools import partial
from typing import Any

import msgspec
import numpy as np
from msgspec import structs

from secure_vfl.arrays import Floats
from secure_vfl.audit import scenarios
from secure_vfl.audit.findings import Finding
from secure_vfl.audit.recording import record
from secure_vfl.bench.cells import Cell, Row
from secure_vfl.bench.problem import Problem, Reference, problem_for
from secure_vfl.bench.sources import Source
from secure_vfl.coresets.samplers import UNIFORM
from secure_vfl.crypto.registry import PLAIN
from secure_vfl.federation.one_process import run_roles
from secure_vfl.parties.sheets import TEXT
from secure_vfl.planning import forecast
from secure_vfl.protocols import alignment, training
from secure_vfl.protocols.roles import KeyHolder
from secure_vfl.protocols.sizes import Sizes
from secure_vfl.protocols.trainers import Course
from secure_vfl.protocols.training import Extent
from secure_vfl.settings import Job, Roster, Settings

PAPERS, ALL_ROWS = "paper", "all-rows"
MINI_BATCH, UNWEIGHTED = "mini-batch", "unweighted-uniform"
BATCHES = 32, 128, 512, 2048
PHASES = "setup", "align", "coreset", "train"
SHOWN = "penalty", "protocol", "scheme", "sum_scheme", "key_bits", "align", "epsilon", "min_support"
STEPS = "score_step", "margin_step"


def _by_phase(unit: str, amounts: dict[str, Any]) -> Row:
    return {unit: sum(amounts.values())} | {f"{unit}_{x}": amounts.get(x, 0) for x in PHASES}


def _advantage(finding: Finding) -> float:
    return max(finding.value - finding.baseline, 0) / max(1 - finding.baseline, 0.01)


def _leakage(findings: list[Finding], roster: Roster) -> Row:
    def worst(roles: list[str], *metrics: str) -> float:
        return max(_advantage(x) for x in findings if x.role in roles and x.metric in metrics)

    counted = "records_recovered", "records_by_differencing"
    return {
        "records_decoded": sum(x.value for x in findings if x.metric in counted),
        "server_label_gain": worst(["server"], "auc"),
        "party_label_gain": worst(roster.order[:-1], "auc", "precision"),
        "rows_linked": worst(["key-holder"], "share_linked"),
        "records_from_margins": worst(["key-holder"], "records_from_margins"),
    }


def _mini_batch(
    problem: Problem, reference: Reference, job: Job, spent: Extent, seed: int
) -> tuple[Floats, Job, Extent]:
    """The best model within a coreset run's bytes. Tuning batch and rate is not charged for."""
    budget, surrogate = forecast.bill_for(job, spent).bytes, job.settings.protocol != "shuffled"
    protocol = "gradient" if surrogate else "shuffled"
    job = structs.replace(
        job, settings=structs.replace(job.settings, protocol=protocol, coreset="none")
    )

    def extent(batch: int, steps: int) -> Extent:
        sizes = Sizes(batch, batch, spent.offered.widths)
        return spent._replace(offered=sizes, pilot=None, final=Course(sizes, steps))

    tried = []
    for batch in BATCHES:
        none, one = (forecast.bill_for(job, extent(batch, steps)).bytes for steps in (0, 1))
        steps = max((budget - none) // (one - none), 0)
        if batch == BATCHES[0] or (steps and batch <= spent.offered.rows):
            rng = np.random.default_rng(seed)
            models = problem.pooled.by_mini_batches(reference.penalty, batch, steps, surrogate, rng)
            values = problem.pooled.objectives(models, reference.penalty)
            tried.append((values.min(), models[:, values.argmin()], extent(batch, steps)))
    _, q, best = min(tried, key=lambda each: each[0])
    return q, job, best


async def _idle(me: KeyHolder) -> None:
    """Alignment needs no key holder."""


class TrainingCell(Cell, frozen=True, kw_only=True):
    source: Source
    options: dict[str, Any]
    method: str
    """A sampler, or a baseline."""
    rows: int = 0
    parties: int = 0
    encrypt: bool = False
    audit: bool = False

    @property
    def timed(self) -> bool:
        return self.encrypt

    @property
    def group(self) -> tuple[str, int]:
        return self.source.name, self.rows

    def settings(self) -> Settings:
        options = {
            **self.options,
            "model": self.source.model,
            "test_fraction": 0,
            "seed": self.repeat,
        }
        samplers = {PAPERS: "", MINI_BATCH: "", ALL_ROWS: "", UNWEIGHTED: UNIFORM}
        options["sampler"] = samplers.get(self.method, self.method)
        return Settings.parse(options | ({"schema": {}} if options.get("epsilon") else {}))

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
            **{name: getattr(settings, name) or None for name in STEPS},
            "rows": self.rows,
            "parties": self.parties,
            "basis": "measured" if self.encrypt else "computed",
        }

    def _align(self, problem: Problem, job: Job, cost: dict[str, dict[str, Any]]) -> list[int]:
        """On the IDs as the files have them. Training then runs on the joined rows."""
        same = np.arange(self.rows or len(problem.loaded.table)).astype(TEXT)
        ids = {name: problem.loaded.ids.get(name, same) for name in job.roster.order}
        roles = {name: partial(alignment.party, ids=own) for name, own in ids.items()}
        if not self.encrypt:
            equal = len({frozenset(own.tolist()) for own in ids.values()}) == 1
            return [] if equal else [len(own) for own in ids.values()]
        run = run_roles(job, training.declarations(job), alignment.server, _idle, roles)
        for unit, amounts in run.meter.cost().items():
            cost[unit]["by_phase"]["align"] = amounts["by_phase"]["align"]
        return run.server

    def run(self) -> Row:
        problem, settings = problem_for(self.source, self.rows), self.settings()
        roster, tables = problem.dealt(self.parties)
        reference, rows = (
            problem.reference(settings.penalty, settings.strength),
            len(problem.labels),
        )
        if settings.private:
            settings = structs.replace(settings, schema=problem.schema(tables))
        job, changes = Job(settings=settings, roster=roster), dict[str, Any](align="local")
        changes |= {} if self.encrypt else {"scheme": PLAIN, "sum_scheme": PLAIN}
        if self.method == UNWEIGHTED:  # Dropping the weights n/m is the same as this.
            draws = settings.draws(rows, len(problem.encoding.features))
            changes["strength"] = settings.strength * rows / (draws or rows)
        running = structs.replace(job, settings=structs.replace(settings, **changes))
        # A measured run scores its rows itself, and pays for it.
        seen = record(running, tables, hold=partial(problem.hold, fresh=self.encrypt))
        (extent, sample, fit), cost = seen.run.server, seen.run.meter.cost()
        if settings.align == "private":
            extent = extent._replace(blinded_ids=self._align(problem, job, cost))

        q = problem.coefficients(share.part for share in seen.run.parties.values())
        if self.method == MINI_BATCH:
            q, job, extent = _mini_batch(problem, reference, job, extent, self.repeat)
        weighted = self.method not in (MINI_BATCH, UNWEIGHTED) and len(sample.rows) < rows
        row = {
            "parties": len(tables),
            "train_rows": rows,
            "features": len(problem.encoding.features),
            "coreset_rows": extent.final.sizes.sampled,
            "rounds": extent.final.rounds,
            "converged": None if self.method == MINI_BATCH else fit.converged,
            **problem.quality(q, reference, sample if weighted else None),
            **(problem.rounded_test(q, tables, settings) if settings.score_step else {}),
            **(_leakage(scenarios.as_run(seen), roster) if self.audit else {}),
            "ranges_from_data": not problem.loaded.ranges if settings.private else None,
            "_bill": msgspec.to_builtins([job, extent]),
        }
        for unit in ("bytes", "seconds") if self.encrypt else ():
            row |= _by_phase(unit, cost[unit]["by_phase"])
        return row

    def priced(self, row: Row) -> Row:
        bill = forecast.bill_for(*msgspec.convert(row["_bill"], tuple[Job, Extent]))
        seconds = forecast.compute_seconds(bill)
        if self.encrypt:
            row = row | {"forecast_bytes": bill.bytes, "forecast_seconds": sum(seconds.values())}
        else:
            traffic = {phase: own.bytes for phase, own in bill.phases.items()}
            row = row | _by_phase("bytes", traffic) | _by_phase("seconds", seconds)
        return row | {
            f"computed_{name}_seconds": row["seconds"] + forecast.network_seconds(bill, network)
            for name, network in [("lan", forecast.LAN), ("wan", forecast.WAN)]
        }
