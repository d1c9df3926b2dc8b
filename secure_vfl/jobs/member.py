"""One role of a real federation: its own file and model part, and what it keeps of each job."""

from asyncio import to_thread
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, cast

from msgspec import structs

from secure_vfl.agreed.job import Job
from secure_vfl.errors import DataError, SettingsError, as_key, require, spell, spelled
from secure_vfl.files import check_writable, json_bytes, write_private
from secure_vfl.jobs import approval, outputs, summary
from secure_vfl.jobs.batch import Batch
from secure_vfl.jobs.catalogue import workflow_for
from secure_vfl.jobs.compatibility import check
from secure_vfl.jobs.defaults import completed
from secure_vfl.jobs.party_files import read_for_scoring, read_own
from secure_vfl.net.connecting import Timeouts
from secure_vfl.programs import PROGRAMS
from secure_vfl.protocols.methods import method_for
from secure_vfl.protocols.scores import SCORES
from secure_vfl.protocols.settling import HeldModels, settle
from secure_vfl.protocols.workflow import PartyInput, Predictions, Result
from secure_vfl.runtime.context import Context, RoleFunction
from secure_vfl.runtime.ledger import disclosures
from secure_vfl.runtime.networked import run_role
from secure_vfl.runtime.views import Declaration
from secure_vfl.stores import history, record
from secure_vfl.stores.approvals import Approval
from secure_vfl.stores.folders import Folder, open_folder
from secure_vfl.stores.names import (
    DRAFT,
    FEDERATION,
    OF_PREDICTION,
    OF_TRAINING,
    SUFFIX,
    check_output_file,
)
from secure_vfl.stores.parts import ModelPart, load_part
from secure_vfl.stores.predictions import superseding
from secure_vfl.stores.record import Summary
from secure_vfl.tables.features.local_data import LocalData
from secure_vfl.tables.options import CONVENTIONS, Reading
from secure_vfl.tables.spelling.ids import no_common_ids
from secure_vfl.tables.table import Table

PREDICTIONS, _PARTS = "predictions.csv", "Each party keeps its own file of the model."


def open_role(path: Path, training: bool) -> Folder:
    """Fills in and checks its settings. Prediction needs no plug-in sampler or trainer."""
    federation = (folder := open_folder(path, completed)).federation
    if not (training or federation.settings.private):  # No record may claim a privacy it lacks.
        return folder
    try:
        with spelled(as_key):
            check(settings := federation.settings)
            same = PROGRAMS[method_for(settings).program] == federation.roster.program
            require(same, f"the protocol {settings.protocol} needs other roles", "federate again")
    except SettingsError as error:
        remedy = "give every role the corrected file"
        raise DataError(f"{path / FEDERATION}: {error}", remedy) from None
    return folder


def _on_coefficients(part: ModelPart) -> list[str]:
    """Notes."""
    family = part.job.settings.family
    if part.hidden:
        later = " They are printed whenever it scores, and not stored." if part.target else ""
        return [f"The model is in shares, so this party has no coefficients.{later}"]
    notes = ["This is only this party's part of the intercept."]
    if not (family.binary or family.counts or part.target):
        notes.append("Its figures are in standard deviations of the label.")
    return notes


@dataclass(frozen=True)
class Member:
    folder: Folder
    address: str
    timeouts: Timeouts
    report: Callable[[str], None]
    data: Path | None = None
    conventions: Mapping[str, Any] = field(default_factory=dict)
    """Options of its `Reading` that hold for this run alone."""

    @property
    def name(self) -> str:
        return self.folder.role.name

    @property
    def job(self) -> Job:
        return self.folder.federation.job

    def own_file(self) -> tuple[Path, Reading]:
        role = self.folder.role
        if not (role.reading and (self.data or role.data)):
            raise DataError(
                f"{self.folder.path}: role.toml names no data", "set `data` and [reading]"
            )
        reading = structs.replace(role.reading, **self.conventions)
        return self.data or self.folder.path / role.data, reading

    def model_folder(self, run: str = "") -> Path:
        return history.earlier_model(self.folder.path, run) if run else self.folder.path

    def own_part(self, folder: Path | None = None) -> ModelPart:
        part = load_part(folder or self.folder.path, self.name, "train first")
        then, now = part.job.roster, self.job.roster
        if len({(*own.order, own.label_party, own.program) for own in (then, now)}) > 1:
            raise DataError(f"{self.folder.path}: its model has other parties", "train again first")
        if part.job.settings.classes != self.job.settings.classes:
            raise DataError(f"{self.folder.path}: its model has other classes", "train again first")
        return part

    def own_table(self, part: ModelPart | None = None, score_unmatched: bool = False) -> Table:
        """For training or, given a part, for scoring."""
        path, reading = self.own_file()
        if not part:
            return read_own(path, reading, self.job, self.name)
        # What role.toml said of the training file is remembered, and checked against this one.
        styles = [style for _, style in part.needs().values() if style]
        known = [x for x in CONVENTIONS if getattr(reading, x) in [getattr(y, x) for y in styles]]
        reading = structs.replace(reading, **{x: None for x in known if x not in self.conventions})
        repeated_ids = self.job.settings.repeated_ids
        return read_for_scoring(path, reading, part, repeated_ids, score_unmatched)

    def _approval(self, task: str, view: list[Declaration]) -> tuple[Approval | None, bool]:
        """Its approval, if this job keeps to it; and whether the job opens any score."""
        names = [entry["name"] for entry in disclosures(self.job, view)]
        return approval.check_job(self.folder, task, names), SCORES.name in names

    def _check_own(
        self, approved: Approval | None, scores: bool, table: Table, part: ModelPart | None
    ) -> None:
        if not (approved or scores):
            return
        own = approval.OwnData.of(self.folder, self.own_file()[1], table, part)
        if approved:
            approval.check_columns(self.folder, approved, own, training=not part)
        if scores and own.exposed and not approval.accepts_exposure(approved, part):
            raise DataError(approval.exposure(self.folder))

    def _run(
        self, task: str, view: list[Declaration], role: RoleFunction, **more: Any
    ) -> tuple[Any, Context]:
        place = self.address, self.timeouts, self.report
        return run_role(self.folder, task, view, role, *place, **more)

    def _reported(self, known: Summary) -> Summary:
        return {"role": self.name, **known, "notes": ["Every role has finished."]}

    def _record(
        self, file: str, run: str, known: Summary, model: Mapping[str, bytes]
    ) -> dict[Path, bytes]:
        stamped, path = record.stamp(self.job, self.folder.digest), self.folder.path / file
        return record.record_file(path, stamped, run, {"role": self.name, **known}, model)

    def _outcome(
        self,
        ended: Result,
        context: Context,
        page: outputs.ModelPage,
        table: Table | None,
        approved: Approval | None,
    ) -> tuple[Summary, dict[Path, bytes]]:
        """What it reports of a training, and every file that it keeps."""
        (run, counts, trained, own, verdict), job = ended, self.job
        saved = self.folder.path / f"{self.name}{SUFFIX}"
        files, model = {}, {}
        if trained:
            result = summary.of_trained(job, trained, context.meter)
            result["notes"] += filter(None, [context.checkpoint.note, _PARTS])
        else:
            result = self._reported(summary.of_training(job, counts))
            result = summary.with_verdict(result, job.settings, verdict) if verdict else result
            result["notes"] += filter(None, [context.checkpoint.note])
        if own and table:
            result = summary.with_parties(result, {self.name: own}, counts)
            files[saved] = model[saved.name] = json_bytes(own.part)
            result["notes"].append(f"This party's file is {saved}, beside {OF_TRAINING}.")
            result["notes"] += _on_coefficients(own.part)
            if own.part.exposed and not approval.accepts_exposure(approved):
                result["warnings"].append(spell(approval.exposure(self.folder)))
            shown = page(result | counts._asdict(), own.assessment)
            result["notes"].append(outputs.note(own))
            files |= outputs.files(self.folder.path, shown, own, table.ids)
        elif trained and not job.settings.classes:
            q, name = trained.fit.coefficients, "standardised_coefficients"
            places, model = enumerate(job.roster.order), {name: q.astype("<f8").tobytes()}
            result[name] = {party: q[trained.sizes.own(k)].tolist() for k, party in places}
        result |= {"model": run, "approved": approved and approved.date}
        return result, files | self._record(OF_TRAINING, run, result | counts._asdict(), model)

    def train(self, page: outputs.ModelPage) -> Summary:
        check_writable(folder := self.folder.path)
        approved, scores = self._approval("training", summary.views_ahead(self.job)["training"])
        table = self.own_table() if self.name in self.job.roster.parties else None
        if table:
            self._check_own(approved, scores, table, None)
        own = {
            "keeps_own_model": True,
            "accepts_exposure": approval.accepts_exposure(approved),
        }
        inputs = {self.name: PartyInput(table, "", LocalData, **own)} if table else {}
        workflow = workflow_for(self.job)

        async def role(context: Context) -> Summary:
            # The job ends only once every role's files are on disk, and none is replaced before.
            ended: Result = await workflow.train(inputs)[self.name](context)
            result, files = await to_thread(self._outcome, ended, context, page, table, approved)
            earlier = await to_thread(history.keep_earlier, folder)
            result["notes"] += outputs.kept_note(earlier) if table else []
            await to_thread(history.write_drafts, folder, files)
            return result

        view = workflow.training_view(self.job, True, True)
        result, context = self._run("train", view, role, commit=lambda: history.promote(folder))
        context.checkpoint.discard()
        return cast(Summary, result)

    def predict(
        self,
        out: Path | None,
        threshold: float | None = None,
        score_unmatched: bool = False,
        model: str = "",
    ) -> Summary:
        """`model` is the run of an earlier one."""
        labelled = self.name == self.job.roster.label_party
        require(labelled or not out, "only the label party gets the scores", "leave out ⟨out⟩")
        asked = {"threshold": threshold is not None, "score_unmatched": score_unmatched}
        for option in filter(asked.get, asked):
            require(labelled, "only the label party decides", f"leave out ⟨{option}⟩")
        out, files = (
            out or self.folder.path / PREDICTIONS,
            [self.folder.path / self.folder.role.data],
        )
        if not labelled:
            return self._predict(out, threshold, score_unmatched, model)
        check_output_file(out, inputs=[self.own_file()[0], *files * bool(self.folder.role.data)])
        with superseding(out):
            return self._predict(out, threshold, score_unmatched, model)

    def _predict(
        self, out: Path, threshold: float | None, score_unmatched: bool, run: str
    ) -> Summary:
        job, workflow, name = self.job, workflow_for(self.job), self.name
        is_party, view = name in job.roster.parties, workflow.prediction_view(job)
        approved, scores = self._approval("scoring", view)
        folder = self.model_folder(run if is_party else "")
        saved, draft = folder / f"{name}{SUFFIX}", folder / f"{name}{SUFFIX}{DRAFT}"
        held = HeldModels(history.run_of(saved), history.run_of(draft)) if is_party else None

        @cache
        def batch() -> Batch:
            part = self.own_part(folder).with_threshold(threshold)
            repeated_ids = bool(job.settings.repeated_ids and part.target)
            self._check_own(approved, scores, table := self.own_table(part, score_unmatched), part)
            return Batch(part, table, repeated_ids, score_unmatched)

        async def role(context: Context) -> Predictions:
            if (chosen := await settle(context, held)) and held and chosen != held.current:
                history.promote(folder)
            own = await to_thread(batch) if is_party else None
            inputs = {name: (own.part, own.distinct)} if own else {}
            return cast(Predictions, await workflow.predict(inputs)[name](context))

        if held and not held.draft:  # The model is known, so a bad file need keep nobody waiting.
            batch()
        own, context = self._run("predict", view, role)
        result = summary.of_job(job, view)
        result = (
            result | context.meter.cost() if name == job.roster.listener else self._reported(result)
        )
        result = {"rows": own.scored, **({"model": batch().part.run} if is_party else {}), **result}
        result["approved"] = approved and approved.date
        if own.part and batch().part.hidden and not own.part.hidden:
            result |= summary.coefficients_of({name: own.part})
            result["notes"] += _on_coefficients(own.part)
        result["notes"] += own.notes
        result["warnings"] += own.warnings
        model = {saved.name: saved.read_bytes()} if is_party else {}
        if own.scores is not None:
            stamped = record.stamp(job, self.folder.digest)
            batch().finished(own, result).save(out, stamped, own.run, result, model)
            result["notes"].append(f"Wrote {result['rows']:,} predictions to {out}.")
        elif not own.scored:
            raise no_common_ids(job.roster.parties)
        else:
            result["notes"].append(f"{own.scored:,} rows were scored.")
        try:
            write_private(self._record(OF_PREDICTION, own.run, result, model))
        except DataError as error:  # Scoring needs no folder that it can write to.
            result["warnings"].append(f"no record of this run was kept: {error}")
        return result
