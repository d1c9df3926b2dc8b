"""`train` and `predict` as the command line and Python offer them: from files to a summary."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TypeAlias

from msgspec import to_builtins

from secure_vfl.agreed.job import Job
from secure_vfl.agreed.settings import Settings
from secure_vfl.errors import DataError
from secure_vfl.files import check_writable, locked
from secure_vfl.jobs import one_process, outputs, review, summary
from secure_vfl.jobs.batch import Asked, Batch, Scored
from secure_vfl.jobs.catalogue import workflow_for
from secure_vfl.jobs.party_files import read_for_prediction, read_for_training
from secure_vfl.jobs.party_options import PartyData
from secure_vfl.net.pacing import LinkSpeed
from secure_vfl.protocols.review import same_label
from secure_vfl.protocols.workflow import PartyResult
from secure_vfl.runtime.context import Observers
from secure_vfl.stores import record
from secure_vfl.stores.history import keep_earlier, replace_model
from secure_vfl.stores.names import EARLIER, OF_TRAINING
from secure_vfl.stores.parts import ModelPart, load_parts, part_files
from secure_vfl.stores.record import Summary
from secure_vfl.tables.matching import Matched, join
from secure_vfl.tables.options import Reading

Progress: TypeAlias = Callable[[str], None] | None


def _objection(job: Job, parties: Mapping[str, PartyResult], out: Path, result: Summary) -> str:
    """To replacing a model of the same label by the same parties. Any other is just a trial."""
    try:
        in_use = load_parts(out)
    except DataError:
        return ""
    table = parties[holder := job.roster.label_party].local.data.table
    if in_use.keys() != parties.keys() or not same_label(in_use[holder], job, table):
        return ""
    own = review.with_the_model_in_use(job, parties, in_use)
    reason, notes = review.objection(own)
    result["notes"] += notes
    return reason


def train(
    files: Mapping[str, PartyData],
    reading: Reading,
    settings: Settings,
    operators: Mapping[str, str],
    out: Path | None,
    progress: Progress,
    page: outputs.ModelPage,
    speed: LinkSpeed | None = None,
) -> tuple[Summary, dict[str, ModelPart]]:
    if out:
        check_writable(out)
    job, tables = read_for_training(files, reading, settings, operators)
    run = one_process.train(job, tables, "", Observers(progress), keeps_own_model=True, speed=speed)
    result = summary.of_trained(job, run.result, run.meter)
    result |= {"link": to_builtins(speed)} if speed else {}
    result["notes"] += [summary.one_process_note(job), *summary.whole_model_notes(job)]
    own = run.parties[label_party := job.roster.label_party]
    result = summary.with_parties(result, run.parties, run.result.counts)
    result["model"], stamped = own.part.run, record.stamp(job)
    if out and (reason := _objection(job, run.parties, out, result)):
        out, promote = out / EARLIER / own.part.run, f"secure-vfl promote {out} {own.part.run[:8]}"
        result["kept_aside"] = review.kept_aside(reason, out, f"run: {promote}")
    parts = {name: party.part for name, party in run.parties.items()}
    if out:
        saved = f"The model is in {out}, one part for each party, beside {OF_TRAINING}."
        result["notes"] += [saved, outputs.note(own)]
        saving, name = part_files(out, parts.values()), own.part.run
        model, path = {x.name: data for x, data in saving.items()}, out / OF_TRAINING
        saving |= record.record_file(path, stamped, name, result, model)
        shown = page(result | stamped | {"model_sha256": record.digests_of(model)}, own.assessment)
        saving |= outputs.files(out, shown, own, tables[label_party].ids)
        with locked(out):
            result["notes"] += outputs.kept_note(keep_earlier(out))
            replace_model(out, saving)
    return result, parts


def predict(
    parts: Mapping[str, ModelPart],
    files: Mapping[str, PartyData],
    reading: Reading,
    score_step: float | None,
    progress: Progress,
    repeated_ids: bool,
    asked: Asked,
) -> tuple[Summary, Scored, Job, str]:
    """With the job that ran, and the name of its run."""
    parts = {name: asked.of(own) for name, own in parts.items()}
    part = next(own for own in parts.values() if own.target)
    repeated_ids = bool(repeated_ids or part.job.settings.repeated_ids)
    how = {"repeated_ids": repeated_ids, "score_unmatched": asked.score_unmatched}
    tables = read_for_prediction(parts, files, reading, **how)
    tables[part.party] = (batch := Batch(part, tables[part.party], repeated_ids, asked)).distinct
    common = join({name: table.ids for name, table in tables.items()})
    tables = {x: Matched(common.rows[x]).of(own.anonymous()) for x, own in tables.items()}
    run = one_process.predict(parts, tables, Observers(progress), score_step)
    result = summary.of_run(run.job, workflow_for(run.job).prediction_view(run.job), run.meter)
    notes = (f"{name}: {note}" for name, own in run.parties.items() for note in own.notes)
    result["notes"] = [summary.one_process_note(run.job), *notes]
    result["warnings"] += [warning for own in run.parties.values() for warning in own.warnings]
    result["warnings"] += filter(None, [common.warning])
    found = run.parties[part.party]._replace(rows=common.rows[part.party])
    result = {"rows": 0, "model": part.run, **result, **summary.stability_of(run.parties)}
    return result, batch.finished(found, result, common.cause), run.job, found.run
