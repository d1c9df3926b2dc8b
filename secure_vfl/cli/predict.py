"""`secure-vfl predict`."""

from pathlib import Path
from typing import Any

import click

from secure_vfl.cli import options
from secure_vfl.cli.summaries import show_summary
from secure_vfl.cli.terminal import progress
from secure_vfl.files import check_output_file
from secure_vfl.jobs import trial
from secure_vfl.stores.model_part import load_parts
from secure_vfl.stores.predictions import save_predictions


@click.command("predict")
@click.argument("folder", metavar="DIR", type=options.PATH)
@options.party_files()
@click.option("--out", required=True, type=options.PATH, metavar="FILE", help="A CSV to write.")
@click.option("--id", metavar="COLUMN", help="The ID column. [as in training]")
@options.threshold
@options.conventions
@options.score_step("as in training")
@options.as_json
def command(
    folder: Path,
    files: dict[str, Path],
    out: Path,
    score_step: float | None,
    threshold: float | None,
    as_json: bool,
    **rest: Any,
) -> None:
    """Score new rows with the model in DIR. Only the label party learns the scores."""
    check_output_file(out, inputs=files.values())
    parts, reading = load_parts(folder, next(iter(files))), options.given(rest)
    parts = {name: part.with_threshold(threshold) for name, part in parts.items()}
    with progress() as report:
        result, part, ids, scores = trial.predict(parts, files, reading, score_step, report)
    save_predictions(out, part, ids, scores)
    result["notes"].insert(1, f"Wrote {result['rows']:,} predictions to {out}.")
    show_summary(result, as_json)
