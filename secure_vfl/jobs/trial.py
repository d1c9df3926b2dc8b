"""`train` and `predict` as the command line and Python offer them: from files to a summary."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TypeAlias

from secure_vfl.arrays import Floats
from secure_vfl.files import check_writable, write_private
from secure_vfl.jobs import one_process, summary
from secure_vfl.jobs.catalogue import workflow_for
from secure_vfl.jobs.party_files import (
    PartyData,
    common_rows,
    joined,
    read_for_prediction,
    read_for_training,
)
from secure_vfl.runtime.context import Observers
from secure_vfl.settings import Settings
from secure_vfl.stores import record
from secure_vfl.stores.model_part import ModelPart, part_files
from secure_vfl.stores.record import Summary
from secure_vfl.tables.sheets import Text
from secure_vfl.tables.table import Reading

Progress: TypeAlias = Callable[[str], None] | None


def train(
    files: Mapping[str, PartyData],
    reading: Reading,
    settings: Settings,
    operators: Mapping[str, str],
    out: Path | None,
    progress: Progress,
) -> tuple[Summary, dict[str, ModelPart]]:
    if out:
        check_writable(out)
    job, tables = read_for_training(files, reading, settings, operators)
    run = one_process.train(job, tables, reading.id, Observers(progress))
    result = summary.of_trained(job, run.result, run.meter)
    result["notes"].append(summary.one_process_note(job))
    if out:
        saved = f"The model is in {out}, one part for each party, beside {record.OF_TRAINING}."
        result["notes"].append(saved)
    result = summary.with_parties(result, run.parties)
    parts = {name: own.part for name, own in run.parties.items()}
    if out:
        saving, name = part_files(out, parts.values()), parts[job.roster.label_party].run
        model, path = {own.name: data for own, data in saving.items()}, out / record.OF_TRAINING
        write_private(saving | record.record_file(path, record.stamp(job), name, result, model))
    return result, parts


def predict(
    parts: Mapping[str, ModelPart],
    files: Mapping[str, PartyData],
    reading: Mapping[str, str],
    score_step: float | None,
    progress: Progress,
) -> tuple[Summary, ModelPart, Text, Floats]:
    """With the label party's part, and the IDs and scores in the order of its file."""
    tables = read_for_prediction(parts, files, reading)
    tables = joined(tables, rows := common_rows(tables))
    run = one_process.predict(parts, tables, Observers(progress), score_step)
    result = summary.of_run(run.job, workflow_for(run.job).prediction_view(run.job), run.meter)
    notes = (f"{name}: {note}" for name, own in run.parties.items() for note in own.notes)
    result["notes"] = [summary.one_process_note(run.job), *notes]
    result["warnings"] += [warning for own in run.parties.values() for warning in own.warnings]
    order = rows[owner := run.job.roster.label_party].argsort()
    ids, scores = tables[owner].ids[order], one_process.scores(run)[order]
    return {"rows": len(ids), **result}, parts[owner], ids, scores
