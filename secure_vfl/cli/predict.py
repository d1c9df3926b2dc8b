"""`secure-vfl predict`."""

from pathlib import Path
from typing import Any

import click

from secure_vfl.cli import flags, options
from secure_vfl.cli.summaries import show_summary
from secure_vfl.cli.terminal import progress
from secure_vfl.jobs import trial
from secure_vfl.jobs.batch import Asked
from secure_vfl.stores.names import SUFFIX, check_output_file
from secure_vfl.stores.parts import load_parts
from secure_vfl.stores.predictions import superseding
from secure_vfl.stores.record import stamp
from secure_vfl.tables.options import FILE, WRITING, Reading


@click.command("predict")
@click.argument("folder", metavar="DIR", type=flags.PATH)
@options.party_files()
@click.option("--out", required=True, type=flags.PATH, metavar="FILE", help="A CSV to write.")
@options.reading("id", help="The ID column, or PARTY=COLUMN. [as in training]")
@options.reading("threshold")
@options.points
@flags.flags(Reading.declared(WRITING, FILE))
@options.setting("repeated_ids")
@options.score_unmatched
@options.explain
@options.setting("score_step", help="Round the partners' parts to this step. [as in training]")
@options.as_json
def command(
    folder: Path,
    files: dict[str, Path],
    out: Path,
    score_step: float | None,
    threshold: float | None,
    points: list[float] | None,
    repeated_ids: bool,
    score_unmatched: bool,
    explain: bool,
    as_json: bool,
    **rest: Any,
) -> None:
    """Score new rows with the model in DIR. Only the label party learns the scores."""
    check_output_file(out, inputs=files.values())
    with superseding(out):
        parts, reading = (
            load_parts(folder, next(iter(files))),
            flags.take_reading(rest, files),
        )
        model = {f"{x}{SUFFIX}": (folder / f"{x}{SUFFIX}").read_bytes() for x in parts}
        asked = Asked(threshold, score_unmatched, explain, points)
        with progress() as report:
            result, scored, job, run = trial.predict(
                parts, files, reading, score_step, report, repeated_ids, asked
            )
        scored.save(out, stamp(job), run, result, model)
    result["notes"].insert(1, f"Wrote {result['rows']:,} predictions to {out}.")
    show_summary(result, as_json)
