"""`secure-vfl train`."""

from pathlib import Path
from typing import Any

import click

from secure_vfl.cli import options
from secure_vfl.cli.summaries import show_summary
from secure_vfl.cli.terminal import progress
from secure_vfl.files import check_writable, write_private
from secure_vfl.jobs import one_process, summary
from secure_vfl.jobs.party_files import read_for_training
from secure_vfl.runtime.context import Observers
from secure_vfl.stores import record
from secure_vfl.stores.model_part import part_files


@click.command("train")
@options.party_files()
@options.reading_options
@options.settings_options
@options.operators
@options.align
@options.dask
@click.option(
    "--out",
    type=options.PATH,
    metavar="DIR",
    help="Save each party's model part here, and a record of the run.",
)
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
        run = one_process.train(job, tables, reading.id, Observers(report))
    result = summary.of_trained(job, run.result, run.meter)
    result["notes"].append(summary.one_process_note(job))
    if out:
        saved = f"The model is in {out}, one part for each party, beside {record.OF_TRAINING}."
        result["notes"].append(saved)
    result = summary.with_parties(result, run.parties)
    if out:
        parts = [share.part for share in run.parties.values()]
        saving = part_files(out, parts)
        model, path = {own.name: data for own, data in saving.items()}, out / record.OF_TRAINING
        write_private(
            saving | record.record_file(path, record.stamp(job), parts[0].run, result, model)
        )
    show_summary(result, as_json)
