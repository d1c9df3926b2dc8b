"""`secure-vfl predict`."""

from pathlib import Path
from typing import Any

import click

from secure_vfl.cli import options, reading_flags
from secure_vfl.cli.summaries import show_summary
from secure_vfl.cli.terminal import progress
from secure_vfl.jobs import trial
from secure_vfl.stores.model_part import load_parts
from secure_vfl.stores.names import SUFFIX, check_output_file
from secure_vfl.stores.predictions import superseding
from secure_vfl.stores.record import stamp


@click.command("predict")
@click.argument("folder", metavar="DIR", type=options.PATH)
@options.party_files()
@click.option("--out", required=True, type=options.PATH, metavar="FILE", help="A CSV to write.")
@reading_flags.id_columns("The ID column, or PARTY=COLUMN. [as in training]")
@reading_flags.threshold
@reading_flags.conventions
@reading_flags.file_options
@options.repeated_ids
@reading_flags.score_unmatched
@options.score_step("as in training")
@options.as_json
def command(
    folder: Path,
    files: dict[str, Path],
    out: Path,
    score_step: float | None,
    threshold: float | None,
    repeated_ids: bool,
    score_unmatched: bool,
    as_json: bool,
    **rest: Any,
) -> None:
    """Score new rows with the model in DIR. Only the label party learns the scores."""
    check_output_file(out, inputs=files.values())
    with superseding(out):
        parts, reading = (
            load_parts(folder, next(iter(files))),
            reading_flags.take_reading(rest, files),
        )
        model = {f"{x}{SUFFIX}": (folder / f"{x}{SUFFIX}").read_bytes() for x in parts}
        parts = {name: part.with_threshold(threshold) for name, part in parts.items()}
        with progress() as report:
            result, scored, job, run = trial.predict(
                parts, files, reading, score_step, report, repeated_ids, score_unmatched
            )
        scored.save(out, stamp(job), run, result, model)
    result["notes"].insert(1, f"Wrote {result['rows']:,} predictions to {out}.")
    show_summary(result, as_json)
