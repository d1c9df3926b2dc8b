"""One role's training in a real federation, and the files that it keeps of it."""

from asyncio import to_thread
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import cast

from secure_vfl.errors import DataError, spell
from secure_vfl.files import check_writable, json_bytes, write_private
from secure_vfl.jobs import approval, outputs, review, summary
from secure_vfl.jobs.catalogue import workflow_for
from secure_vfl.jobs.member import Member
from secure_vfl.protocols.review import told
from secure_vfl.protocols.workflow import PartyInput, Result
from secure_vfl.runtime.context import Context
from secure_vfl.stores import history
from secure_vfl.stores.approvals import Approval
from secure_vfl.stores.names import EARLIER, OF_TRAINING, SUFFIX
from secure_vfl.stores.parts import ModelPart
from secure_vfl.stores.record import Summary, digests_of, stamp
from secure_vfl.tables.features.local_data import LocalData
from secure_vfl.tables.table import Table

_PARTS = "Each party keeps its own file of the model."


def _in_use(member: Member) -> ModelPart | None:
    """One that is missing or damaged is no reason not to train another."""
    with suppress(DataError):
        return member.own_part()
    return None


@dataclass(frozen=True)
class _Ending:
    member: Member
    context: Context
    ended: Result
    table: Table | None
    approved: Approval | None

    def summary(self) -> Summary:
        (run, counts, trained, own, verdict), job = self.ended, self.member.job
        note = self.context.checkpoint.note
        if trained:
            result = summary.of_trained(job, trained, self.context.meter)
            result["notes"] += filter(None, [note, _PARTS])
        else:
            result = self.member.reported(summary.of_training(job, counts))
            result = summary.with_verdict(result, job.settings, verdict) if verdict else result
            result["notes"] += filter(None, [note])
        if own:
            result = summary.with_parties(result, {self.member.name: own}, counts)
            result["notes"] += summary.on_own_coefficients(own.part)
            if own.part.exposed and not approval.accepts_exposure(self.approved):
                result["warnings"].append(spell(approval.exposure(self.member.folder)))
        return result | {"model": run, "approved": self.approved and self.approved.date}

    def files(self, result: Summary, page: outputs.ModelPage, folder: Path) -> Mapping[Path, bytes]:
        """All that it keeps. The `result` gets notes on them."""
        (run, counts, trained, own, _), job = self.ended, self.member.job
        files, model, saved = {}, {}, folder / f"{self.member.name}{SUFFIX}"
        if own and self.table:
            files[saved] = model[saved.name] = json_bytes(own.part)
            result["notes"].append(f"This party's file is {saved}, beside {OF_TRAINING}.")
            stamped = stamp(job, self.member.folder.digest) | {"model_sha256": digests_of(model)}
            shown = page(result | counts._asdict() | stamped, own.assessment)
            result["notes"].append(outputs.note(own))
            files |= outputs.files(folder, shown, own, self.table.ids)
        elif trained and not job.settings.classes:
            q, name = trained.fit.coefficients, "standardised_coefficients"
            places, model = enumerate(job.roster.order), {name: q.astype("<f8").tobytes()}
            result[name] = {party: q[trained.sizes.own(k)].tolist() for k, party in places}
        known = result | counts._asdict()
        return files | self.member.record(folder / OF_TRAINING, run, known, model)

    async def reviewed(self, result: Summary) -> bool:
        """Whether the model goes into use. If not, the `result` says why."""
        own, reason = self.ended.party, ""
        if own and own.part.target:
            reason, notes = review.objection(own)
            result["notes"] += notes
        if passed := await told(self.context, not reason):
            return passed
        folder, run = self.member.folder.path, self.ended.run
        result["kept_aside"] = review.kept_aside(
            reason or f"it failed the review of {self.member.job.roster.label_party}",
            folder / EARLIER / run,
            f"have every party run: secure-vfl promote DIR {run[:8]}",
        )
        return passed


def train(member: Member, page: outputs.ModelPage) -> Summary:
    """If the model is not put in use, `kept_aside` in the summary says why."""
    job, name, workflow = member.job, member.name, workflow_for(member.job)
    check_writable(folder := member.folder.path)
    approved, scores = member.approval("training", summary.views_ahead(job)["training"])
    table, inputs = member.own_table() if name in job.roster.parties else None, {}
    if table:
        member.check_own(approved, scores, table, None)
        accepts = approval.accepts_exposure(approved)
        inputs[name] = PartyInput(table, "", LocalData, True, accepts, _in_use(member))
    drafted = False

    async def role(context: Context) -> Summary:
        # The job ends only once every role's files are on disk, and none is replaced before.
        nonlocal drafted
        ended: Result = await workflow.train(inputs)[name](context)
        result = await to_thread(
            (ending := _Ending(member, context, ended, table, approved)).summary
        )
        if not await ending.reviewed(result):
            files = await to_thread(ending.files, result, page, folder / EARLIER / ended.run)
            await to_thread(write_private, files)
            return result
        files = await to_thread(ending.files, result, page, folder)
        earlier = await to_thread(history.write_drafts, folder, files)
        result["notes"] += outputs.kept_note(earlier) if table else []
        drafted = True
        return result

    def commit() -> None:
        if drafted:
            history.finish_drafts(folder)

    result, context = member.run("train", summary.training_view(job, True, True), role, commit)
    context.checkpoint.discard()
    return cast(Summary, result)
