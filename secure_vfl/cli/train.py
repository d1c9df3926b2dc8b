"""`secure-vfl train`."""

from pathlib import Path
from typing import Any

import click

from secure_vfl.cli import options
from secure_vfl.cli.summaries import show_summary
from secure_vfl.cli.terminal import progress
from secure_vfl.federation import one_process, summary
from secure_vfl.federation.party_files import read_for_training
from secure_vfl.parties.model_part import save_parts
from secure_vfl.parties.storage import check_writable


@click.command("train")
@options.party_files()
@options.reading_options
@options.settings_options
@options.operators
@options.align
@options.dask
@click.option("--out", type=options.PATH, metavar="DIR", help="Save each party's model part here.")
@options.as_json
def command(
    files: dict[str, Path], operators: dict[str, str], out: Path | None, as_json: bool, **rest: Any
) -> None:
    """Train on the parties' files, with every role in this process."""
    reading, settings = options.reading_and_settings(rest)
    if out:
        check_writable(out)
    job, tables = read_for_training(files, reading, settings, operators)
    with progress() as report:
        run = one_process.train(job, tables, reading.id, one_process.Observers(report))
    result = summary.of_server(job, run.server, run.meter)
    result["notes"].append(summary.one_process_note(job))
    if out:
        save_parts(out, [share.part for share in run.parties.values()])
        result["notes"].append(f"The model is in {out}, one part for each party.")
    show_summary(summary.with_shares(result, run.parties), as_json)
