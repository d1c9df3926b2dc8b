"""`secure-vfl plan`."""

from collections.abc import Callable
from typing import Any

import click

from secure_vfl.cli import options
from secure_vfl.cli.options import NameIn
from secure_vfl.cli.terminal import heading, progress, say, show_json, show_table
from secure_vfl.errors import SettingsError
from secure_vfl.jobs.catalogue import settings_from
from secure_vfl.lab.run_plan import BASIS, Question, run_plan
from secure_vfl.models.families import FAMILIES
from secure_vfl.units import in_bytes, in_time, significant


def _show(coreset: dict[str, Any], everything: dict[str, Any], question: Question) -> None:
    link = f"{question.mbps:g} Mbit/s, {question.latency_ms:g} ms"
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
    heading(f"Forecast for {question.parties} parties")
    show_table(["", "coreset", "all rows", "ratio"], rows)


@click.command("plan")
@click.option("--rows", required=True, type=int, help="Training rows.")
@click.option(
    "--columns",
    required=True,
    type=int,
    help="Features in all, with one for each level of a category.",
)
@click.option("--parties", type=int, help="[3]")
@click.option("--model", type=NameIn(FAMILIES), default="logistic", help="[logistic]")
@options.protocol_options
@options.refine
@options.score_step()
@options.align
@click.option("--test-fraction", type=float, default=0.0, help="Held out beside --rows. [0]")
@click.option("--rounds", type=int, help="[15; gradient: columns + 3]")
@click.option("--coreset-rows", type=int, help="Distinct rows drawn. [the most to expect]")
@click.option("--mbps", type=float, help="The link of the role that listens. [1000]")
@click.option("--latency-ms", type=float, help="A round trip. [0.5]")
@options.as_json
def command(as_json: bool, **rest: Any) -> None:
    """Forecast traffic, time and memory, for a coreset and for all rows."""
    try:
        question = Question.parse({name: rest.pop(name) for name in Question.__struct_fields__})
    except SettingsError as error:
        raise click.UsageError(str(error)) from None
    with progress() as report:
        result = run_plan(question, settings_from(rest), report)
    if as_json:
        show_json(result)
        return
    _show(result["coreset"], result["all_rows"], question)
    for name, title in [("coreset", "The coreset"), ("all_rows", "All rows")]:
        if refusal := result[name].get("refused"):
            say(f"{title} would be refused: {refusal}.")
    if (one := result.get("pass")) and (passes := rest["refine"]):
        priced = f"{in_bytes(one['bytes'])} and {in_time(one['seconds'])}"
        say(f"The coreset's figures include {passes} pass(es). One more would add {priced}.")
    say(BASIS)
    say("Rounds depend on the data, and so may the rows trained on: see --help to set them.")
