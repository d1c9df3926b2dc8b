"""`train` and `predict` as the command line and Python offer them: from files to a summary."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TypeAlias

from secure_vfl.arrays import Floats
from secure_vfl.files import check_writable
from secure_vfl.jobs import one_process, outputs, summary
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
    page: outputs.ModelPage,
) -> tuple[Summary, dict[str, ModelPart]]:
    if out:
        check_writable(out)
    job, tables = read_for_training(files, reading, settings, operators)
    run = one_process.train(job, tables, reading.id, Observers(progress))
    result = summary.of_trained(job, run.result, run.meter)
    result["notes"].append(summary.one_process_note(job))
    own = run.parties[label_party := job.roster.label_party]
    if out:
        saved = f"The model is in {out}, one part for each party, beside {record.OF_TRAINING}."
        result["notes"] += [saved, outputs.note(own)]
    result = summary.with_parties(result, run.parties, run.result.counts)
    parts = {name: party.part for name, party in run.parties.items()}
    if out:
        saving, name = part_files(out, parts.values()), own.part.run
        model, path = {x.name: data for x, data in saving.items()}, out / record.OF_TRAINING
        saving |= record.record_file(path, record.stamp(job), name, result, model)
        outputs.save(out, saving, page(result, own.assessment), own, tables[label_party].ids)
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
