"""`secure-vfl predict`."""

from pathlib import Path
from typing import Any

import click

from secure_vfl.cli import options
from secure_vfl.cli.summaries import show_summary
from secure_vfl.cli.terminal import progress
from secure_vfl.files import check_output_file
from secure_vfl.jobs import one_process, summary
from secure_vfl.jobs.catalogue import workflow_for
from secure_vfl.jobs.party_files import common_rows, joined, read_for_prediction
from secure_vfl.runtime.context import Observers
from secure_vfl.stores.predictions import save_predictions


@click.command("predict")
@click.argument("folder", metavar="DIR", type=options.PATH)
@options.party_files()
@click.option("--out", required=True, type=options.PATH, metavar="FILE", help="A CSV to write.")
@click.option("--id", metavar="COLUMN", help="The ID column. [as in training]")
@options.conventions
@options.score_step("as in training")
@options.as_json
def command(
    folder: Path,
    files: dict[str, Path],
    out: Path,
    score_step: float | None,
    as_json: bool,
    **rest: Any,
) -> None:
    """Score new rows with the model in DIR. Only the label party learns the scores."""
    check_output_file(out, inputs=files.values())
    parts, tables = read_for_prediction(folder, files, options.given(rest))
    rows = common_rows(tables)
    tables = joined(tables, rows)
    with progress() as report:
        run = one_process.predict(parts, tables, Observers(report), score_step)
    owner = run.job.roster.label_party
    order = rows[owner].argsort()  # That of the label party's own file.
    save_predictions(out, parts[owner], tables[owner].ids[order], one_process.scores(run)[order])
    result = summary.of_run(run.job, workflow_for(run.job).prediction_view(run.job), run.meter)
    result["notes"] = [
        summary.one_process_note(run.job),
        f"Wrote {run.result.scored:,} predictions to {out}.",
        *(f"{name}: {note}" for name, own in run.parties.items() for note in own.notes),
    ]
    result["warnings"] += [warning for own in run.parties.values() for warning in own.warnings]
    show_summary({"rows": run.result.scored, **result}, as_json)
