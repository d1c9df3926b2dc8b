"""Runs one role as a program of its own, with the same role functions as in one process."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from secure_vfl.errors import DataError
from secure_vfl.federation import record, summary
from secure_vfl.federation.connections import Patience, connected
from secure_vfl.federation.folders import CHECKPOINT, Folder
from secure_vfl.federation.party_files import read_for_scoring, read_own
from secure_vfl.federation.seating import play, seat_for
from secure_vfl.federation.summary import Summary
from secure_vfl.net.wire import Wire
from secure_vfl.parties.checkpoint import Checkpoint
from secure_vfl.parties.model_part import SUFFIX, ModelPart, load_part
from secure_vfl.parties.predictions import save_predictions
from secure_vfl.parties.storage import check_output_file, check_writable, json_bytes, write_private
from secure_vfl.parties.table import Reading, Table
from secure_vfl.protocols import scoring, training
from secure_vfl.protocols.roles import Party, Role
from secure_vfl.protocols.training import Share
from secure_vfl.protocols.views import Declaration
from secure_vfl.settings import KEY_HOLDER, SERVER, Job, require

T = TypeVar("T")

PREDICTIONS = "predictions.csv"


@dataclass(frozen=True)
class Member:
    folder: Folder
    address: str
    patience: Patience
    report: Callable[[str], None]
    data: Path | None = None

    @property
    def name(self) -> str:
        return self.folder.role.name

    def _run(
        self, task: str, declarations: list[Declaration], role: Callable[[Any], Awaitable[T]]
    ) -> tuple[T, Role]:
        folder = self.folder

        async def played(me: Role) -> tuple[T, Role]:
            return await role(me), me

        async def seated(wires: dict[str, Wire]) -> tuple[T, Role]:
            seat = seat_for(
                folder.federation.job,
                declarations,
                self.name,
                wires,
                folder.credentials,
                self.report,
            )
            seat = replace(seat, checkpoint=Checkpoint(folder.path / CHECKPOINT))
            return await play(seat, played)

        # Not `asyncio.run`, which after a failure would wait for a thread's arithmetic to end.
        loop = asyncio.new_event_loop()
        main = loop.create_task(
            connected(folder, task, seated, self.address, self.patience, self.report)
        )
        try:
            return loop.run_until_complete(main)
        finally:
            for pending in (tasks := asyncio.all_tasks(loop)):
                pending.cancel()
            loop.run_until_complete(asyncio.wait({main, *tasks}))
            loop.close()

    def own_file(self) -> tuple[Path, Reading]:
        role = self.folder.role
        if not (role.reading and (self.data or role.data)):
            raise DataError(
                f"{self.folder.path}: role.toml names no data", "set `data` and [reading]"
            )
        return self.data or self.folder.path / role.data, role.reading

    def own_part(self) -> ModelPart:
        part, roster = (
            load_part(self.folder.path, self.name, "train first"),
            self.folder.federation.roster,
        )
        if (part.job.roster.order, part.job.roster.label_party) != (
            roster.order,
            roster.label_party,
        ):
            raise DataError(f"{self.folder.path}: its model has other parties", "train again first")
        return part

    def own_table(self, part: ModelPart | None = None) -> Table:
        """For training or, given a part, for scoring."""
        if part:
            return read_for_scoring(*self.own_file(), part)
        return read_own(*self.own_file(), self.folder.federation.job, self.name)

    def _reported(self, declarations: list[Declaration]) -> Summary:
        result = summary.of_job(self.folder.federation.job, declarations)
        return {"role": self.name, **result, "notes": ["Every role has finished."]}

    def _keep(self, file: str, me: Role, known: Summary, model: Mapping[str, bytes] = {}) -> None:
        federation, path = self.folder.federation, self.folder.path / file
        stamped = record.stamp(federation.job, federation.certified)
        write_private(
            record.record_file(path, stamped, me.run, {"role": self.name, **known}, model)
        )

    def train(self) -> Summary:
        check_writable(self.folder.path)
        own = {SERVER: self._train_as_server, KEY_HOLDER: self._train_as_key_holder}
        job = self.folder.federation.job
        return own.get(self.name, self._train_as_party)(job, training.declarations(job))

    def _train_as_server(self, job: Job, declarations: list[Declaration]) -> Summary:
        trained, me = self._run("train", declarations, training.server)
        me.seat.checkpoint.discard()
        result = summary.of_server(job, trained, me.seat.meter)
        result["notes"] += filter(
            None, [me.seat.checkpoint.note, "Each party keeps its own part of the model."]
        )
        q, name = trained.fit.coefficients, "standardised_coefficients"
        self._keep(record.OF_TRAINING, me, result, {name: q.astype("<f8").tobytes()})
        own = {party: q[trained.sizes.own(k)].tolist() for k, party in enumerate(job.roster.order)}
        return result | {name: own}

    def _train_as_key_holder(self, job: Job, declarations: list[Declaration]) -> Summary:
        counts, me = self._run("train", declarations, training.key_holder)
        result = self._reported(counts.declarations(job))
        self._keep(record.OF_TRAINING, me, result | counts._asdict())
        return result

    def _train_as_party(self, job: Job, declarations: list[Declaration]) -> Summary:
        table, saved = self.own_table(), self.folder.path / f"{self.name}{SUFFIX}"
        draft = Path(f"{saved}.new")

        async def party(me: Party) -> Share:
            # The job ends only once every part is on disk, and no old part is replaced before.
            share = await training.party(me, table, self.own_file()[1].id)
            write_private({draft: json_bytes(share.part)})
            return share

        share, me = self._run("train", declarations, party)
        draft.replace(saved)
        result = self._reported(share.counts.declarations(job))
        result = summary.with_shares(result, {self.name: share})
        self._keep(record.OF_TRAINING, me, result | share.counts._asdict(), self._stored_part())
        result["notes"].append(f"This party's part is {saved}, beside {record.OF_TRAINING}.")
        result["notes"].append("The intercept is its share; the parties' shares add up.")
        if job.settings.model == "ridge" and not share.part.target:
            result["notes"].append("Its figures are in standard deviations of the label.")
        return result

    def _stored_part(self) -> dict[str, bytes]:
        path = self.folder.path / f"{self.name}{SUFFIX}"
        return {path.name: path.read_bytes()}

    def predict(self, out: Path | None) -> Summary:
        job = self.folder.federation.job
        declarations, labelled = scoring.declarations(job), self.name == job.roster.label_party
        require(labelled or not out, "only the label party gets the scores", "leave out --out")
        result, model = self._reported(declarations), {}
        if self.name == SERVER:
            rows, me = self._run("predict", declarations, scoring.server)
            result = summary.of_run(job, declarations, me.seat.meter)
        elif self.name == KEY_HOLDER:
            rows, me = self._run("predict", declarations, scoring.key_holder)
        else:
            part, model, out = (
                self.own_part(),
                self._stored_part(),
                out or self.folder.path / PREDICTIONS,
            )
            if labelled:
                check_output_file(out, inputs=[self.own_file()[0]])
            table = self.own_table(part)
            scored, me = self._run(
                "predict", declarations, partial(scoring.party, part=part, table=table)
            )
            rows, order = len(scored.rows), scored.rows.argsort()
            if scored.scores is not None:
                save_predictions(out, part, table.ids[scored.rows[order]], scored.scores[order])
                scored.notes.append(f"Wrote {rows:,} predictions to {out}.")
            result["notes"] += scored.notes
            result["warnings"] += scored.warnings
        result = {"rows": rows, **result}
        try:
            self._keep(record.OF_PREDICTION, me, result, model)
        except DataError as error:  # Scoring needs no folder that it can write to.
            result["warnings"].append(f"no record of this run was kept: {error}")
        return result
