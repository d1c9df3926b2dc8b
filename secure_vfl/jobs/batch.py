"""The label party's new rows, around the joint prediction: repeated IDs, and those nobody knows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from secure_vfl.arrays import Floats, Rows
from secure_vfl.errors import spell
from secure_vfl.files import write_private
from secure_vfl.jobs.reasons import Reasons, explain
from secure_vfl.protocols.workflow import Predictions
from secure_vfl.stores import record
from secure_vfl.stores.linear import margins_of
from secure_vfl.stores.names import OF_SCORES
from secure_vfl.stores.parts import ModelPart
from secure_vfl.stores.predictions import JOINT, OWN, SCORED_BY, by_id
from secure_vfl.stores.record import Summary
from secure_vfl.tables.cells import Text
from secure_vfl.tables.features import drift
from secure_vfl.tables.features.encoding import Encoding
from secure_vfl.tables.features.target import Target
from secure_vfl.tables.spelling.ids import no_common_ids, people_of
from secure_vfl.tables.table import Table


class Asked(NamedTuple):
    """What the label party wants of its scores."""

    threshold: float | None = None
    score_unmatched: bool = False
    explain: bool = False
    points: Sequence[float] | None = None

    def of(self, part: ModelPart) -> ModelPart:
        return part.with_threshold(self.threshold).with_points(self.points)


class Scored(NamedTuple):
    """In the order of the label party's file."""

    part: ModelPart
    rows: Rows
    ids: Text
    columns: dict[str, NDArray[Any]]
    reasons: Reasons | None

    def records(self) -> list[dict[str, Any]]:
        """For Python and JSON, without the IDs."""
        columns = {name: own.tolist() for name, own in self.columns.items()}
        if typed := cast(Target, self.part.target).typed_classes:
            columns["prediction"] = [typed[text] for text in columns["prediction"]]
        if self.reasons:
            columns["reasons"] = self.reasons.lists()
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]

    def save(
        self, path: Path, stamped: Summary, run: str, result: Summary, model: dict[str, bytes]
    ) -> None:
        """With a record beside it, which ties this very file to its model."""
        reasons = self.reasons.columns() if self.reasons else {}
        data = by_id(self.part, self.ids, self.columns | reasons)
        beside = record.record_file(Path(f"{path}{OF_SCORES}"), stamped, run, result, model, data)
        write_private(beside | {path: data})


def scored(part: ModelPart, table: Table, rows: Rows, scores: Floats, asked: Asked) -> Scored:
    """From the joint scores of some `rows`, which are in order."""
    joint, marks = np.arange(len(rows)), {}
    if asked.score_unmatched:
        unmatched = np.delete(np.arange(len(table)), rows)
        own = cast(Target, part.target).scores(margins_of(part.own_model(), table.take(unmatched)))
        order = np.append(rows, unmatched).argsort()
        marks = {SCORED_BY: np.where(order < len(rows), JOINT, OWN)}
        joint, rows, scores = rows, np.arange(len(table)), np.concatenate([scores, own])[order]
    part.check_scores(scores, table := table.take(rows))
    reasons = explain(part, table, scores, joint) if asked.explain else None
    return Scored(part, rows, table.ids, part.predictions(scores) | marks, reasons)


@dataclass(frozen=True)
class Batch:
    part: ModelPart
    table: Table
    repeated_ids: bool
    asked: Asked

    @cached_property
    def _people(self) -> tuple[Rows, Rows]:
        every = np.arange(len(self.table))
        return people_of(self.table.ids) if self.repeated_ids else (every, every)

    @cached_property
    def distinct(self) -> Table:
        """One row for each ID. Partners need not hear how many more there are."""
        return self.table.take(self._people[0])

    def _joint(self, found: Predictions) -> tuple[Rows, Floats]:
        (first, people), places = self._people, np.full(len(self.distinct), -1)
        places[cast(Rows, found.rows)] = np.arange(found.scored)
        rows = np.flatnonzero(places[people] >= 0)
        scores = cast(Floats, found.scores)[places[people[rows]]]
        # Another row of an ID differs only in the label party's own part.
        if self.repeated_ids and found.part and len(rows):
            own = cast(Target, self.part.target).scores(found.part.margins(self.table))
            scores = scores + (own[rows] - own[first[people[rows]]])
        return rows, scores

    def _check(self, encoding: Encoding, table: Table, result: Summary) -> None:
        found = [concern.text for concern in drift.watch(encoding, table).concerns]
        result["warnings"] += [text for text in found if text not in result["warnings"]]

    def _of_the_unmatched(self, unmatched: Rows, result: Summary) -> None:
        lack = f"{len(unmatched):,} of {len(self.table):,} rows have an ID that another party lacks"
        if not self.asked.score_unmatched:
            remedy = spell("⟨score_unmatched⟩ scores them by the label party's columns alone")
            result["warnings"].append(f"{lack}, and have no score; {remedy}")
            return
        others = replace(self.table.take(unmatched), source=f"{self.table.source}, unmatched rows")
        self._check(self.part.own_model()[0].encoding, others, result)
        said = f"{lack}, and were scored by the columns of {self.part.party} alone"
        result["notes"].append(f"{said}: see {SCORED_BY}.")

    def finished(self, found: Predictions, result: Summary, cause: str = "") -> Scored:
        """It adds to the `result` what became of the rows."""
        rows, scores = self._joint(found)
        if not (len(rows) or self.asked.score_unmatched):
            raise no_common_ids(self.part.job.roster.parties, cause)
        if self.repeated_ids:  # The joint prediction looked at only one row of each ID.
            self._check(self.part.widest, self.table.take(rows), result)
        if len(unmatched := np.delete(np.arange(len(self.table)), rows)):
            self._of_the_unmatched(unmatched, result)
        ended = scored(found.part or self.part, self.table, rows, scores, self.asked)
        result |= {"rows": len(ended.rows), "unmatched": len(unmatched), "flags": found.flags}
        if stability := drift.of_scores(self.part.score_profiles, scores):
            result["stability"]["score"] = stability.value
            if stability.moved:
                result["warnings"].append(f"the score {drift.moved(stability)}")
        return ended
