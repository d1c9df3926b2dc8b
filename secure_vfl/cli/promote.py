"""`secure-vfl promote`."""

from itertools import compress
from pathlib import Path

import click

from secure_vfl.cli import flags, options
from secure_vfl.cli.terminal import say, show_json, show_table
from secure_vfl.jobs import promotion
from secure_vfl.lab.report.quality import figure


def _row(model: promotion.Kept) -> list[str]:
    name, value = next(iter(model.test.items()), ("", None))
    state = ", ".join(compress(["in use", "failed its review"], [model.in_use, model.kept_aside]))
    return [model.run[:8], model.date, state, f"{name} {figure(value)}" if name else ""]


@click.command("promote")
@click.argument("folder", metavar="DIR", type=flags.PATH)
@click.argument("run", required=False)
@options.as_json
def command(folder: Path, run: str | None, as_json: bool) -> None:
    """Put the kept model RUN in use, or roll back to it. Without RUN, list the models in DIR.

    In a federation every party runs this on its own folder.
    """
    notes = promotion.promote(folder, run) if run else []
    models = promotion.kept(folder)
    if as_json:
        show_json({"models": [model._asdict() for model in models], "notes": notes})
        return
    show_table(["run", "trained", "", "test"], map(_row, models), left=4)
    for note in notes:
        say(note)
