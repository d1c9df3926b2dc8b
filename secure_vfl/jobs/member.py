"""One role of a real federation: its own file and model part, and what it keeps of each job."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from msgspec import structs

from secure_vfl.errors import DataError, SettingsError, as_key, require, spelled
from secure_vfl.files import check_output_file, check_writable, json_bytes, write_private
from secure_vfl.jobs import outputs, summary
from secure_vfl.jobs.catalogue import check, with_defaults, workflow_for
from secure_vfl.jobs.party_files import read_for_scoring, read_own
from secure_vfl.programs import PROGRAMS
from secure_vfl.protocols.methods import method_for
from secure_vfl.protocols.workflow import PartyInput, Result
from secure_vfl.runtime.context import Context, RoleFunction
from secure_vfl.runtime.networked import Timeouts, run_role
from secure_vfl.runtime.views import Declaration
from secure_vfl.settings import Job
from secure_vfl.stores import record
from secure_vfl.stores.folders import FEDERATION, Folder, open_folder
from secure_vfl.stores.model_part import SUFFIX, ModelPart, load_part
from secure_vfl.stores.predictions import save_predictions
from secure_vfl.stores.record import Summary
from secure_vfl.tables.table import Reading, Table

PREDICTIONS, _PARTS = "predictions.csv", "Each party keeps its own part of the model."


def open_role(path: Path, training: bool) -> Folder:
    """Fills in and checks its settings. Prediction needs no plug-in sampler or trainer."""
    federation = (folder := open_folder(path)).federation
    try:
        with spelled(as_key):
            settings = with_defaults(federation.settings)
            if training or settings.private:  # No record may claim a privacy that it lacks.
                check(settings)
                same = PROGRAMS[method_for(settings).program] == federation.roster.program
                require(
                    same, f"the protocol {settings.protocol} needs other roles", "federate again"
                )
    except SettingsError as error:
        raise DataError(
            f"{path / FEDERATION}: {error}", "give every role the corrected file"
        ) from None
    return replace(folder, federation=structs.replace(federation, settings=settings))


@dataclass(frozen=True)
class Member:
    folder: Folder
    address: str
    timeouts: Timeouts
    report: Callable[[str], None]
    data: Path | None = None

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
        return self.data or self.folder.path / role.data, role.reading

    def own_part(self) -> ModelPart:
        part = load_part(self.folder.path, self.name, "train first")
        then, now = part.job.roster, self.job.roster
        if len({(*own.order, own.label_party, own.program) for own in (then, now)}) > 1:
            raise DataError(f"{self.folder.path}: its model has other parties", "train again first")
        if part.job.settings.classes != self.job.settings.classes:
            raise DataError(f"{self.folder.path}: its model has other classes", "train again first")
        return part

    def own_table(self, part: ModelPart | None = None) -> Table:
        """For training or, given a part, for scoring."""
        if part:
            return read_for_scoring(*self.own_file(), part)
        return read_own(*self.own_file(), self.job, self.name)

    def _run(self, task: str, view: list[Declaration], role: RoleFunction) -> tuple[Any, Context]:
        return run_role(self.folder, task, view, role, self.address, self.timeouts, self.report)

    def _reported(self, known: Summary) -> Summary:
        return {"role": self.name, **known, "notes": ["Every role has finished."]}

    def _keep(self, file: str, run: str, known: Summary, model: Mapping[str, bytes]) -> None:
        stamped, path = record.stamp(self.job, self.folder.federation.certified), self.folder.path
        write_private(
            record.record_file(path / file, stamped, run, {"role": self.name, **known}, model)
        )

    def train(self, page: outputs.ModelPage) -> Summary:
        check_writable(self.folder.path)
        job, workflow, inputs = self.job, workflow_for(self.job), {}
        saved, model = self.folder.path / f"{self.name}{SUFFIX}", {}
        draft, family = Path(f"{saved}.new"), job.settings.family
        if self.name in job.roster.parties:
            inputs[self.name] = PartyInput(self.own_table(), self.own_file()[1].id)

        async def role(context: Context) -> Result:
            # The job ends only once every part is on disk, and no old part is replaced before.
            ended: Result = await workflow.train(inputs)[self.name](context)
            write_private({draft: json_bytes(ended.party.part)} if ended.party else {})
            return ended

        (run, counts, trained, own, verdict), context = self._run(
            "train", workflow.training_view(job, True, True), role
        )
        context.checkpoint.discard()
        if trained:
            result = summary.of_trained(job, trained, context.meter)
            result["notes"] += filter(None, [context.checkpoint.note, _PARTS])
        else:
            result = self._reported(summary.of_training(job, counts))
            result = summary.with_verdict(result, job.settings, verdict) if verdict else result
            result["notes"] += filter(None, [context.checkpoint.note])
        if own:
            draft.replace(saved)
            result = summary.with_parties(result, {self.name: own}, counts)
            model = self._stored_part()
            result["notes"].append(f"This party's part is {saved}, beside {record.OF_TRAINING}.")
            result["notes"].append("The intercept is its share; the parties' shares add up.")
            if not (family.binary or family.counts or own.part.target):
                result["notes"].append("Its figures are in standard deviations of the label.")
            shown = page(result | counts._asdict(), own.assessment)
            result["notes"].append(outputs.note(own))
            outputs.save(self.folder.path, {}, shown, own, inputs[self.name].table.ids)
        elif trained and not job.settings.classes:
            q, name = trained.fit.coefficients, "standardised_coefficients"
            places, model = enumerate(job.roster.order), {name: q.astype("<f8").tobytes()}
            result[name] = {party: q[trained.sizes.own(k)].tolist() for k, party in places}
        self._keep(record.OF_TRAINING, run, result | counts._asdict(), model)
        return result

    def _stored_part(self) -> dict[str, bytes]:
        path = self.folder.path / f"{self.name}{SUFFIX}"
        return {path.name: path.read_bytes()}

    def predict(self, out: Path | None, threshold: float | None = None) -> Summary:
        job, workflow, inputs, model = self.job, workflow_for(self.job), {}, {}
        view, labelled = workflow.prediction_view(job), self.name == job.roster.label_party
        require(labelled or not out, "only the label party gets the scores", "leave out ⟨out⟩")
        require(
            labelled or threshold is None, "only the label party decides", "leave out ⟨threshold⟩"
        )
        out = out or self.folder.path / PREDICTIONS
        if self.name in job.roster.parties:
            part, model = self.own_part().with_threshold(threshold), self._stored_part()
            if labelled:
                check_output_file(out, inputs=[self.own_file()[0]])
            inputs[self.name] = part, (table := self.own_table(part))
        own, context = self._run("predict", view, workflow.predict(inputs)[self.name])
        result, listens = summary.of_job(job, view), self.name == job.roster.listener
        result = result | context.meter.cost() if listens else self._reported(result)
        result = {"rows": own.scored, **result}
        result["notes"] += own.notes
        result["warnings"] += own.warnings
        if own.scores is not None:
            order = own.rows.argsort()
            save_predictions(out, part, table.ids[own.rows[order]], own.scores[order])
            result["notes"].append(f"Wrote {own.scored:,} predictions to {out}.")
        else:
            result["notes"].append(f"{own.scored:,} rows were scored.")
        try:
            self._keep(record.OF_PREDICTION, own.run, result, model)
        except DataError as error:  # Scoring needs no folder that it can write to.
            result["warnings"].append(f"no record of this run was kept: {error}")
        return result
