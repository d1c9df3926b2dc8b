"""One role of a real federation: its own file, model part and approval."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from msgspec import structs

from secure_vfl.agreed.job import Job
from secure_vfl.errors import DataError, SettingsError, as_key, require, spelled
from secure_vfl.jobs.approval import OwnData, accepts_exposure, check_columns, check_job, exposure
from secure_vfl.jobs.compatibility import check
from secure_vfl.jobs.defaults import completed
from secure_vfl.jobs.party_files import read_for_scoring, read_own
from secure_vfl.net.connecting import Timeouts
from secure_vfl.programs import PROGRAMS
from secure_vfl.protocols.methods import method_for
from secure_vfl.protocols.scores import SCORES
from secure_vfl.runtime.context import Context, RoleFunction
from secure_vfl.runtime.ledger import disclosures
from secure_vfl.runtime.networked import run_role
from secure_vfl.runtime.views import Declaration
from secure_vfl.stores import history
from secure_vfl.stores.approvals import Approval
from secure_vfl.stores.folders import Folder, open_folder
from secure_vfl.stores.names import (
    FEDERATION,
)
from secure_vfl.stores.parts import ModelPart, load_part
from secure_vfl.stores.record import Summary, record_file, stamp
from secure_vfl.tables.options import CONVENTIONS, Reading
from secure_vfl.tables.table import Table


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

    @property
    def has_label(self) -> bool:
        return self.name == self.job.roster.label_party

    def _no_data(self) -> DataError:
        return DataError(f"{self.folder.path}: role.toml names no data", "set `data` and [reading]")

    def own_reading(self) -> Reading:
        if not (reading := self.folder.role.reading):
            raise self._no_data()
        return structs.replace(reading, **self.conventions)

    def own_file(self) -> tuple[Path, Reading]:
        if not (self.data or self.folder.role.data):
            raise self._no_data()
        return self.data or self.folder.path / self.folder.role.data, self.own_reading()

    def model_folder(self, run: str = "") -> Path:
        return history.earlier_model(self.folder.path, run) if run else self.folder.path

    def own_part(self, folder: Path | None = None) -> ModelPart:
        part = load_part(folder or self.folder.path, self.name, "train first")
        then, now = part.job.roster, self.job.roster
        if len({(*own.order, own.label_party, own.program) for own in (then, now)}) > 1:
            raise DataError(f"{self.folder.path}: its model has other parties", "train again first")
        if part.job.settings.classes != self.job.settings.classes:
            raise DataError(f"{self.folder.path}: its model has other classes", "train again first")
        if part.shares and part.job.first_partner != self.job.first_partner:
            cause = f"{self.folder.path}: its model is in shares with another first partner"
            raise DataError(cause, "train again first")
        return part

    def reading_for(self, part: ModelPart) -> Reading:
        """For rows that this model is to score."""
        reading = self.own_reading()
        # What role.toml said of the training file is remembered, and checked against this one.
        styles = [style for _, style in part.needs().values() if style]
        known = [x for x in CONVENTIONS if getattr(reading, x) in [getattr(y, x) for y in styles]]
        return structs.replace(reading, **{x: None for x in known if x not in self.conventions})

    def own_table(self, part: ModelPart | None = None, score_unmatched: bool = False) -> Table:
        """For training or, given a part, for scoring."""
        path, reading = self.own_file()
        if not part:
            return read_own(path, reading, self.job, self.name)
        reading, repeated_ids = self.reading_for(part), self.job.settings.repeated_ids
        return read_for_scoring(path, reading, part, repeated_ids, score_unmatched)

    def approval(self, task: str, view: list[Declaration]) -> tuple[Approval | None, bool]:
        """Its approval, if this job keeps to it; and whether the job opens any score."""
        names = [entry["name"] for entry in disclosures(self.job, view)]
        return check_job(self.folder, task, names), SCORES.name in names

    def check_own(
        self, approved: Approval | None, scores: bool, table: Table, part: ModelPart | None
    ) -> None:
        if not (approved or scores):
            return
        own = OwnData.of(self.folder, self.own_reading(), table, part)
        if approved:
            check_columns(self.folder, approved, own, training=not part)
        if scores and own.exposed and not accepts_exposure(approved, part):
            raise DataError(exposure(self.folder))

    def run(
        self,
        task: str,
        view: list[Declaration],
        role: RoleFunction,
        commit: Callable[[], None] = lambda: None,
    ) -> tuple[Any, Context]:
        place = self.address, self.timeouts, self.report
        return run_role(self.folder, task, view, role, *place, commit)

    def reported(self, known: Summary) -> Summary:
        return {"role": self.name, **known, "notes": ["Every role has finished."]}

    def record(
        self, path: Path, run: str, known: Summary, model: Mapping[str, bytes]
    ) -> dict[Path, bytes]:
        stamped = stamp(self.job, self.folder.digest)
        return record_file(path, stamped, run, {"role": self.name, **known}, model)
