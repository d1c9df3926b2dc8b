"""Runs one role as a program of its own, with the same role functions as in one process."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from secure_vfl.errors import DataError
from secure_vfl.federation import summary
from secure_vfl.federation.connections import Patience, connected
from secure_vfl.federation.folders import CHECKPOINT, Folder
from secure_vfl.federation.party_files import read_for_scoring, read_own
from secure_vfl.federation.seating import play, seat_for
from secure_vfl.federation.summary import Summary
from secure_vfl.net.wire import Wire
from secure_vfl.parties.checkpoint import Checkpoint
from secure_vfl.parties.model_part import SUFFIX, load_part, save_parts
from secure_vfl.parties.predictions import save_predictions
from secure_vfl.parties.storage import check_output_file, check_writable
from secure_vfl.parties.table import Reading
from secure_vfl.protocols import scoring, training
from secure_vfl.protocols.roles import Party, Seat
from secure_vfl.protocols.training import Share
from secure_vfl.protocols.views import Declaration
from secure_vfl.settings import KEY_HOLDER, SERVER, require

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
    ) -> tuple[T, Seat]:
        folder = self.folder

        async def seated(wires: dict[str, Wire]) -> tuple[T, Seat]:
            seat = seat_for(
                folder.federation.job,
                declarations,
                self.name,
                wires,
                folder.credentials,
                self.report,
            )
            seat = replace(seat, checkpoint=Checkpoint(folder.path / CHECKPOINT))
            return await play(seat, role), seat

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

    def _own_file(self) -> tuple[Path, Reading]:
        role = self.folder.role
        if not (role.reading and (self.data or role.data)):
            raise DataError(
                f"{self.folder.path}: role.toml names no data", "set `data` and [reading]"
            )
        return self.data or self.folder.path / role.data, role.reading

    def _reported(self, declarations: list[Declaration]) -> Summary:
        result = summary.of_job(self.folder.federation.job, declarations)
        return {"role": self.name, **result, "notes": ["Every role has finished."]}

    def train(self) -> Summary:
        job = self.folder.federation.job
        declarations = training.declarations(job)
        check_writable(self.folder.path)
        if self.name == SERVER:
            trained, seat = self._run("train", declarations, training.server)
            seat.checkpoint.discard()
            result = summary.of_server(job, trained, seat.meter)
            result["notes"] += filter(
                None, [seat.checkpoint.note, "Each party keeps its own part of the model."]
            )
            own = {
                n: trained.fit.coefficients[trained.sizes.own(k)]
                for k, n in enumerate(job.roster.order)
            }
            return result | {"standardised_coefficients": {n: q.tolist() for n, q in own.items()}}
        if self.name == KEY_HOLDER:
            self._run("train", declarations, training.key_holder)
            return self._reported(declarations)
        path, reading = self._own_file()
        table, saved = (
            read_own(path, reading, job, self.name),
            self.folder.path / f"{self.name}{SUFFIX}",
        )

        async def party(me: Party) -> Share:
            # The job ends only once every part is on disk, and no old part is replaced before.
            share = await training.party(me, table, reading.id)
            save_parts(self.folder.path, [share.part], f"{SUFFIX}.new")
            return share

        share, _ = self._run("train", declarations, party)
        Path(f"{saved}.new").replace(saved)
        result = summary.with_shares(self._reported(declarations), {self.name: share})
        result["notes"].append(f"This party's part is {saved}.")
        result["notes"].append("The intercept is its share; the parties' shares add up.")
        if job.settings.model == "ridge" and not share.part.target:
            result["notes"].append("Its figures are in standard deviations of the label.")
        return result

    def predict(self, out: Path | None) -> Summary:
        job = self.folder.federation.job
        declarations, labelled = scoring.declarations(job), self.name == job.roster.label_party
        require(labelled or not out, "only the label party gets the scores", "leave out --out")
        if self.name == SERVER:
            rows, seat = self._run("predict", declarations, scoring.server)
            return {"rows": rows, **summary.of_run(job, declarations, seat.meter)}
        if self.name == KEY_HOLDER:
            self._run("predict", declarations, scoring.key_holder)
            return self._reported(declarations)
        (path, reading), part = (
            self._own_file(),
            load_part(self.folder.path, self.name, "train first"),
        )
        if (part.job.roster.order, part.job.roster.label_party) != (
            job.roster.order,
            job.roster.label_party,
        ):
            raise DataError(f"{self.folder.path}: its model has other parties", "train again first")
        out = out or self.folder.path / PREDICTIONS
        if labelled:
            check_output_file(out, inputs=[path])
        table = read_for_scoring(path, reading, part)
        scored, _ = self._run(
            "predict", declarations, partial(scoring.party, part=part, table=table)
        )
        if scored.scores is not None:
            order = scored.rows.argsort()
            save_predictions(out, part, table.ids[scored.rows[order]], scored.scores[order])
            scored.notes.append(f"Wrote {len(order):,} predictions to {out}.")
        result = self._reported(declarations)
        result["warnings"] += scored.warnings
        return {"rows": len(scored.rows), **result, "notes": result["notes"] + scored.notes}
