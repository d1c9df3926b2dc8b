"""A forecast as the command line and Python offer it, for a coreset and for all rows."""

from collections.abc import Callable
from typing import Any

from secure_vfl.errors import require, require_range
from secure_vfl.jobs.catalogue import job_for
from secure_vfl.lab.planning import forecast
from secure_vfl.lab.planning.forecast import LinkSpeed
from secure_vfl.programs import MAX_PARTIES
from secure_vfl.protocols.methods import method_for
from secure_vfl.protocols.sizes import MAX_FEATURES, Workload
from secure_vfl.settings import Job, Record, Settings
from secure_vfl.stores.record import Summary
from secure_vfl.tables.partition import party_name
from secure_vfl.tables.sheets import MAX_ROWS

VERSION = 1
BASIS = (
    "Every figure is computed: traffic from the protocols' formulas, and time from unit costs "
    "just measured here, with all roles taking turns on this machine's cores."
)


def _forecast(job: Job, workload: Workload, network: LinkSpeed) -> dict[str, Any]:
    costs = forecast.costs_of(job, workload)
    computing, waiting = forecast.compute_seconds(costs), forecast.network_seconds(costs, network)
    by_phase = {phase: own.bytes for phase, own in costs.phases.items()}
    return {
        "rows": workload.final.sizes.sampled,
        "rounds": workload.final.rounds,
        "bytes": {"total": costs.bytes, "by_phase": by_phase},
        "ciphertexts": sum(own.ciphertexts for own in costs.phases.values()),
        "seconds": {
            "total": sum(computing.values()) + waiting,
            "compute": sum(computing.values()),
            "network": waiting,
        },
        "memory_bytes": round(forecast.memory_bytes(costs, workload)),
    } | ({"refused": costs.refusal} if costs.refusal else {})


def _one_pass(job: Job, workload: Workload, network: LinkSpeed) -> dict[str, float]:
    """What one more would add. The first may cost more, if it has to send the rows."""
    more = workload._replace(final=workload.final._replace(passes=workload.final.passes + 1))
    first, second = (_forecast(job, own, network) for own in (workload, more))
    return {unit: second[unit]["total"] - first[unit]["total"] for unit in ("bytes", "seconds")}


class Question(Record, frozen=True, kw_only=True):
    """What a forecast needs beside the settings."""

    rows: int
    columns: int
    parties: int = 3
    rounds: int | None = None
    coreset_rows: int | None = None
    mbps: float = 1000
    latency_ms: float = 0.5

    def __post_init__(self) -> None:
        for name, (low, high) in _RANGES.items():
            value = getattr(self, name)
            require_range(name, value is None or low <= value <= high, f"from {low:,} to {high:,}")


_RANGES: dict[str, tuple[float, float]] = {
    "rows": (2, MAX_ROWS),
    "columns": (1, MAX_FEATURES),
    "parties": (2, MAX_PARTIES),
    "rounds": (1, 100_000),
    "coreset_rows": (1, MAX_ROWS),
    "mbps": (0.001, 1_000_000),
    "latency_ms": (0, 100_000),
}


def run_plan(asked: Question, settings: Settings, report: Callable[[str], None]) -> Summary:
    rows, columns, names = asked.rows, asked.columns, [*map(party_name, range(asked.parties))]
    most, usual = settings.draws(rows, columns) or rows, method_for(settings).rounds
    require((asked.coreset_rows or 0) <= most, "⟨coreset_rows⟩ exceeds the coreset", "lower it")
    several = settings.lambdas or settings.classes
    require(not several, "a plan is for one fit", "give ⟨lambda⟩ one value, and multiply")
    rounds = asked.rounds or usual(columns) if usual else 1
    result: Summary = {"version": VERSION, "basis": BASIS}
    network = LinkSpeed(asked.mbps, asked.latency_ms)
    for name, size in [("coreset", settings.coreset), ("all_rows", "none")]:
        report(f"measuring unit costs for {name.replace('_', ' ')}")
        job = job_for(settings, names, names[0]).changed(coreset=size)
        workload = forecast.expected_workload(job, rows, columns, rounds, asked.coreset_rows)
        result[name] = _forecast(job, workload, network)
        if workload.final.passes:
            result["pass"] = _one_pass(job, workload, network)
    return result
