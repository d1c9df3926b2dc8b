"""`secure-vfl plan`."""

from collections.abc import Callable
from typing import Any

import click

from secure_vfl.cli import options
from secure_vfl.cli.terminal import heading, progress, say, show_json, show_table
from secure_vfl.errors import require
from secure_vfl.jobs.catalogue import job_for, settings_from
from secure_vfl.lab.planning import forecast
from secure_vfl.lab.planning.forecast import LinkSpeed
from secure_vfl.models.families import FAMILIES
from secure_vfl.protocols.mediated.trainers import trainer_for
from secure_vfl.protocols.sizes import MAX_FEATURES, MAX_ROWS, Workload
from secure_vfl.settings import MAX_PARTIES, Job
from secure_vfl.tables.partition import party_name
from secure_vfl.units import in_bytes, in_time, significant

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
    }


def _show(coreset: dict[str, Any], everything: dict[str, Any], network: LinkSpeed) -> None:
    link = f"{network.megabits:g} Mbit/s, {network.round_trip_ms:g} ms"
    lines: list[tuple[str, Callable[[Any], float], Callable[[float], str]]] = [
        ("rows trained on", lambda x: x["rows"], "{:,}".format),
        ("rounds", lambda x: x["rounds"], str),
        ("traffic", lambda x: x["bytes"]["total"], in_bytes),
        ("computing", lambda x: x["seconds"]["compute"], in_time),
        (f"network at {link}", lambda x: x["seconds"]["network"], in_time),
        ("time in all", lambda x: x["seconds"]["total"], in_time),
        ("memory, roughly", lambda x: x["memory_bytes"], in_bytes),
    ]
    rows = [
        (
            name,
            show(get(coreset)),
            show(get(everything)),
            significant(get(everything) / get(coreset)),
        )
        for name, get, show in lines
    ]
    heading("Forecast")
    show_table(["", "coreset", "all rows", "ratio"], rows)


@click.command("plan")
@click.option("--rows", required=True, type=click.IntRange(2, MAX_ROWS), help="Training rows.")
@click.option(
    "--columns",
    required=True,
    type=click.IntRange(1, MAX_FEATURES),
    help="Features in all, with one for each level of a category.",
)
@click.option("--parties", type=click.IntRange(2, MAX_PARTIES), default=3, help="[3]")
@click.option("--model", type=click.Choice(FAMILIES), default="logistic", help="[logistic]")
@options.protocol_options
@options.score_step()
@options.align
@click.option("--test-fraction", type=float, default=0.0, help="Held out beside --rows. [0]")
@click.option("--rounds", type=click.IntRange(1, 100_000), help="[15; gradient: columns + 3]")
@click.option(
    "--coreset-rows", type=click.IntRange(1), help="Distinct rows drawn. [the most to expect]"
)
@click.option(
    "--mbps", type=click.FloatRange(1e-3, 1e6), default=1000.0, help="The server's link. [1000]"
)
@click.option(
    "--latency-ms", type=click.FloatRange(0, 1e5), default=0.5, help="A round trip. [0.5]"
)
@options.as_json
def command(
    rows: int,
    columns: int,
    parties: int,
    rounds: int | None,
    coreset_rows: int | None,
    as_json: bool,
    **rest: Any,
) -> None:
    """Forecast traffic, time and memory, for a coreset and for all rows."""
    network = LinkSpeed(rest.pop("mbps"), rest.pop("latency_ms"))
    settings, names = settings_from(rest), tuple(map(party_name, range(parties)))
    most = settings.draws(rows, columns) or rows
    require((coreset_rows or 0) <= most, "--coreset-rows exceeds the coreset", "lower it")
    usual = trainer_for(settings).rounds
    rounds = rounds or usual(columns) if usual else 1
    result: dict[str, Any] = {"version": VERSION, "basis": BASIS}
    with progress() as report:
        for name, size in [("coreset", settings.coreset), ("all_rows", "none")]:
            report(f"measuring unit costs for {name.replace('_', ' ')}")
            job = job_for(settings, names, names[0]).changed(coreset=size)
            workload = forecast.expected_workload(job, rows, columns, rounds, coreset_rows)
            result[name] = _forecast(job, workload, network)
    if as_json:
        show_json(result)
        return
    _show(result["coreset"], result["all_rows"], network)
    say(BASIS)
    say("Rounds depend on the data, and so do a coreset's distinct rows: see --help to set them.")
