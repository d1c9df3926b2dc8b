"""`secure-vfl plan`."""

from collections.abc import Callable
from typing import Any

import click

from secure_vfl.agreed.settings import FITS, Settings
from secure_vfl.cli import flags, options
from secure_vfl.cli.terminal import heading, progress, say, show_json, show_table
from secure_vfl.errors import SettingsError
from secure_vfl.jobs.defaults import settings_from
from secure_vfl.lab.run_plan import BASIS, USUAL, Question, run_plan
from secure_vfl.units import in_bytes, in_time, significant

_NO_SAY_IN_THE_COST = (
    *("lambda", "min_support", "first_partner", "tol", "max_rounds", "seed"),
    *("epsilon", "delta", "schema"),
)


def _show(result: dict[str, Any], question: Question) -> None:
    coreset, everything = result["coreset"], result["all_rows"]
    lines: list[tuple[str, Callable[[Any], float], Callable[[float], str]]] = [
        ("rows trained on", lambda x: x["rows"], "{:,}".format),
        ("rounds", lambda x: x["rounds"], str),
        ("traffic", lambda x: x["bytes"]["total"], in_bytes),
        ("computing", lambda x: x["seconds"]["compute"], in_time),
        (f"network at {question}", lambda x: x["seconds"]["network"], in_time),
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
    heading(f"Forecast for {question.parties} parties under {result['protocol']}")
    show_table(["", "coreset", "all rows", "ratio"], rows)


@click.command("plan")
@flags.flags(Question.declared(), rows=flags.REQUIRED, columns=flags.REQUIRED)
@options.settings(
    without=[*_NO_SAY_IN_THE_COST, *Settings.declared(FITS)],
    model={"help": f"[{USUAL['model']}]"},
    test_fraction={"help": f"Held out beside --rows. [{USUAL['test_fraction']}]"},
)
@options.as_json
@flags.help_all
def command(as_json: bool, **rest: Any) -> None:
    """Forecast a job's traffic, time and memory from its size."""
    try:
        question = Question.parse(flags.take(rest, Question))
    except SettingsError as error:
        raise click.UsageError(str(error)) from None
    settings = settings_from(USUAL | flags.take(rest, Settings), question.names)
    with progress() as report:
        result = run_plan(question, settings, report)
    if as_json:
        show_json(result)
        return
    _show(result, question)
    for note in result["notes"]:
        say(note)
    for name, title in [("coreset", "The coreset"), ("all_rows", "All rows")]:
        if refusal := result[name].get("refused"):
            say(f"{title} would be refused: {refusal}.")
    if (one := result.get("pass")) and (passes := result["coreset"]["passes"]):
        priced = f"{in_bytes(one['bytes'])} and {in_time(one['seconds'])}"
        say(f"The coreset's figures include {passes} pass(es). One more would add {priced}.")
    if test := result.get("test"):
        priced = f"{in_bytes(test['bytes'])} and {in_time(test['seconds'])}"
        say(f"By default train also tests on {test['rows']:,} further rows, which adds {priced}.")
    say(BASIS)
    say("Rounds depend on the data, and so may the rows trained on: see --help-all to set them.")
