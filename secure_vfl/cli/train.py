"""`secure-vfl train`."""

from pathlib import Path
from typing import Any

import click

from secure_vfl.cli import flags, options
from secure_vfl.cli.summaries import show_summary
from secure_vfl.cli.terminal import progress
from secure_vfl.jobs import trial
from secure_vfl.lab.report.model_page import model_page
from secure_vfl.net.pacing import LinkSpeed


@click.command("train")
@options.party_files()
@options.training_files()
@options.settings()
@options.link
@options.operators
@options.dask
@click.option(
    "--out",
    type=flags.PATH,
    metavar="DIR",
    help="Save each party's model part here, with a page, the test scores and a record.",
)
@options.as_json
@flags.help_all
def command(
    files: dict[str, Path], operators: dict[str, str], out: Path | None, as_json: bool, **rest: Any
) -> None:
    """Train on the parties' files, with every role in this process."""
    speed = LinkSpeed.taken_from(rest)
    reading, settings = options.reading_and_settings(rest, files, operators)
    with progress() as report:
        result, _ = trial.train(files, reading, settings, operators, out, report, model_page, speed)
    show_summary(result, as_json)
