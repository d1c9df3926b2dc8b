"""One role's part in scoring a file, in a real federation."""

from asyncio import to_thread
from functools import cache
from pathlib import Path
from typing import cast

from secure_vfl.errors import DataError, require
from secure_vfl.files import write_private
from secure_vfl.jobs import summary
from secure_vfl.jobs.batch import Asked, Batch
from secure_vfl.jobs.catalogue import workflow_for
from secure_vfl.jobs.member import Member
from secure_vfl.protocols.settling import HeldModels, settle
from secure_vfl.protocols.workflow import Predictions
from secure_vfl.runtime.context import Context
from secure_vfl.stores import history, record
from secure_vfl.stores.names import DRAFT, OF_PREDICTION, SUFFIX, check_output_file
from secure_vfl.stores.predictions import superseding
from secure_vfl.stores.record import Summary
from secure_vfl.tables.spelling.ids import no_common_ids

PREDICTIONS = "predictions.csv"


def check_asked(member: Member, asked: Asked) -> None:
    for option, value in asked._asdict().items():
        unset = value is None or value is False
        require(member.has_label or unset, "only the label party decides", f"leave out ⟨{option}⟩")


def predict(member: Member, out: Path | None, asked: Asked, model: str = "") -> Summary:
    """`model` is the run of an earlier one."""
    folder, role = member.folder.path, member.folder.role
    require(member.has_label or not out, "only the label party gets the scores", "leave out ⟨out⟩")
    check_asked(member, asked)
    out = out or folder / PREDICTIONS
    if not member.has_label:
        return _predict(member, out, asked, model)
    check_output_file(out, [member.own_file()[0], *([folder / role.data] if role.data else [])])
    with superseding(out):
        return _predict(member, out, asked, model)


def _predict(member: Member, out: Path, asked: Asked, run: str) -> Summary:
    job, workflow, name = member.job, workflow_for(member.job), member.name
    is_party, view = name in job.roster.parties, workflow.prediction_view(job)
    approved, scores = member.approval("scoring", view)
    folder = member.model_folder(run if is_party else "")
    saved, draft = folder / f"{name}{SUFFIX}", folder / f"{name}{SUFFIX}{DRAFT}"
    held = HeldModels(history.run_of(saved), history.run_of(draft)) if is_party else None

    @cache
    def batch() -> Batch:
        part = asked.of(member.own_part(folder))
        table = member.own_table(part, asked.score_unmatched)
        member.check_own(approved, scores, table, part)
        return Batch(part, table, bool(job.settings.repeated_ids and part.target), asked)

    async def role(context: Context) -> Predictions:
        if (chosen := await settle(context, held)) and held and chosen != held.current:
            history.finish_drafts(folder)
        own = await to_thread(batch) if is_party else None
        inputs = {name: (own.part, own.distinct)} if own else {}
        return cast(Predictions, await workflow.predict(inputs)[name](context))

    if held and not held.draft:  # The model is known, so a bad file need keep nobody waiting.
        batch()
    own, context = member.run("predict", view, role)
    result = summary.of_job(job, view)
    listens = name == job.roster.listener
    result = result | context.meter.cost() if listens else member.reported(result)
    result = {"rows": own.scored, **({"model": batch().part.run} if is_party else {}), **result}
    result["approved"] = approved and approved.date
    result |= summary.stability_of({name: own} if is_party else {})
    if own.part and batch().part.hidden and not own.part.hidden:
        result |= summary.coefficients_of({name: own.part})
        result["notes"] += summary.on_own_coefficients(own.part)
    result["notes"] += own.notes
    result["warnings"] += own.warnings
    model = {saved.name: saved.read_bytes()} if is_party else {}
    if own.scores is not None:
        stamped = record.stamp(job, member.folder.digest)
        batch().finished(own, result).save(out, stamped, own.run, result, model)
        result["notes"].append(f"Wrote {result['rows']:,} predictions to {out}.")
    elif not own.scored:
        raise no_common_ids(job.roster.parties)
    elif job.roster.program.paired:
        unnamed = f"asked about {own.scored:,} people, and {name} was not told who they are"
        result["notes"].append(f"{job.roster.label_party} {unnamed}.")
    else:
        result["notes"].append(f"{own.scored:,} rows were scored.")
    try:
        write_private(member.record(member.folder.path / OF_PREDICTION, own.run, result, model))
    except DataError as error:  # Scoring needs no folder that it can write to.
        result["warnings"].append(f"no record of this run was kept: {error}")
    return result
