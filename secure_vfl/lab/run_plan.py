"""A forecast as the command line and Python offer it, for a coreset and for all rows."""

from collections.abc import Callable
from typing import Annotated, Any

from secure_vfl.agreed.job import Job
from secure_vfl.agreed.settings import Settings
from secure_vfl.errors import require, spell
from secure_vfl.jobs.catalogue import job_for
from secure_vfl.lab.planning import forecast
from secure_vfl.net.pacing import LinkSpeed
from secure_vfl.options import Option, Range
from secure_vfl.programs import MAX_PARTIES
from secure_vfl.protocols.methods import method_for
from secure_vfl.protocols.sizes import MAX_FEATURES, Workload
from secure_vfl.stores.record import Summary
from secure_vfl.tables.partition import party_name
from secure_vfl.tables.sheets import MAX_ROWS

VERSION = 1
USUAL = {"model": "logistic", "test_fraction": 0}
"""Where a forecast's defaults are not training's."""
TEST_FRACTION = Settings.declared()["test_fraction"].default
BASIS = (
    "Every figure is computed: traffic from the protocols' formulas, and time from unit costs "
    "just measured here, with all roles taking turns on this machine's cores."
)


def _forecast(job: Job, workload: Workload, network: LinkSpeed) -> dict[str, Any]:
    costs = forecast.costs_of(job, workload)
    computing = forecast.compute_seconds(costs)
    waiting = sum(forecast.network_seconds(costs, network).values())
    by_phase = {phase: own.bytes for phase, own in costs.phases.items()}
    return {
        "rows": workload.final.sizes.sampled,
        "rounds": workload.final.rounds,
        "passes": workload.final.passes,
        "bytes": {"total": costs.bytes, "by_phase": by_phase},
        "ciphertexts": sum(own.ciphertexts for own in costs.phases.values()),
        "seconds": {
            "total": sum(computing.values()) + waiting,
            "compute": sum(computing.values()),
            "network": waiting,
        },
        "memory_bytes": round(forecast.memory_bytes(costs, workload)),
    } | ({"refused": costs.refusal} if costs.refusal else {})


def _added(job: Job, workload: Workload, more: Workload, network: LinkSpeed) -> dict[str, float]:
    first, second = (_forecast(job, own, network) for own in (workload, more))
    return {unit: second[unit]["total"] - first[unit]["total"] for unit in ("bytes", "seconds")}


def _further_costs(job: Job, workload: Workload, network: LinkSpeed) -> Summary:
    """What one more pass would add, and `train`'s usual test if the forecast has none."""
    found, final = {}, workload.final
    if final.passes:  # The first may cost more, if it has to send the rows.
        more = workload._replace(final=final._replace(passes=final.passes + 1))
        found["pass"] = _added(job, workload, more, network)
    if not workload.test_rows:
        rows = round(final.sizes.rows * TEST_FRACTION / (1 - TEST_FRACTION))
        more = workload._replace(test_rows=rows)
        found["test"] = {"rows": rows} | _added(job, workload, more, network)
    return found


class Question(LinkSpeed, frozen=True, kw_only=True):
    """What a forecast needs beside the settings."""

    rows: Annotated[int, Option("Training rows.", "N", within=Range(2, MAX_ROWS), common=True)]
    columns: Annotated[
        int,
        Option(
            "Features in all, with one for each level of a category.",
            "N",
            within=Range(1, MAX_FEATURES),
            common=True,
        ),
    ]
    parties: Annotated[
        int, Option("How many share them.", "N", within=Range(2, MAX_PARTIES), common=True)
    ] = 3
    rounds: Annotated[
        int | None,
        Option("Of the fit.", "N", within=Range(1, 100_000), follows="15; gradient: columns + 3"),
    ] = None
    coreset_rows: Annotated[
        int | None,
        Option("Distinct rows drawn.", "N", within=Range(1, MAX_ROWS), follows="the most"),
    ] = None

    @property
    def names(self) -> list[str]:
        return [party_name(place) for place in range(self.parties)]


def _why_all_rows(settings: Settings, rows: int, columns: int) -> list[str]:
    if not settings.sampler:
        return [spell(f"{settings.protocol} trains on all rows, unless you name a ⟨sampler⟩.")]
    if settings.draws(rows, columns):
        return ["A coreset of the default size would save nothing here, so all rows are used."]
    return []


def run_plan(asked: Question, settings: Settings, report: Callable[[str], None]) -> Summary:
    rows, columns, names = asked.rows, asked.columns, asked.names
    most, usual = settings.draws(rows, columns) or rows, method_for(settings).rounds
    require((asked.coreset_rows or 0) <= most, "⟨coreset_rows⟩ exceeds the coreset", "lower it")
    several = settings.lambdas or settings.classes
    require(not several, "a plan is for one fit", "give ⟨lambda⟩ one value, and multiply")
    rounds = asked.rounds or usual(columns) if usual else 1
    result: Summary = {"version": VERSION, "basis": BASIS, "protocol": settings.protocol}
    for name, size in [("coreset", settings.coreset), ("all_rows", "none")]:
        report(f"measuring unit costs for {name.replace('_', ' ')}")
        job = job_for(settings, names, names[0]).changed(coreset=size)
        workload = forecast.expected_workload(job, rows, columns, rounds, asked.coreset_rows)
        result[name] = _forecast(job, workload, asked)
        if name == "coreset":
            result |= _further_costs(job, workload, asked)
    drawn = result["coreset"]["rows"] < rows
    return result | {"notes": [] if drawn else _why_all_rows(settings, rows, columns)}
