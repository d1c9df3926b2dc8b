"""The label party's new rows, around the joint prediction: repeated IDs, and those nobody knows."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from secure_vfl.arrays import Floats, Rows
from secure_vfl.errors import spell
from secure_vfl.files import write_private
from secure_vfl.protocols.workflow import Predictions
from secure_vfl.stores import record
from secure_vfl.stores.linear import margins_of
from secure_vfl.stores.names import OF_SCORES
from secure_vfl.stores.parts import ModelPart
from secure_vfl.stores.predictions import JOINT, OWN, SCORED_BY, by_id
from secure_vfl.stores.record import Summary
from secure_vfl.tables.cells import Text
from secure_vfl.tables.features.drift import concerns
from secure_vfl.tables.features.encoding import Encoding
from secure_vfl.tables.features.target import Target
from secure_vfl.tables.spelling.ids import no_common_ids, people_of
from secure_vfl.tables.table import Table


class Scored(NamedTuple):
    """In the order of the label party's file."""

    part: ModelPart
    rows: Rows
    ids: Text
    columns: dict[str, NDArray[Any]]

    def save(
        self, path: Path, stamped: Summary, run: str, result: Summary, model: dict[str, bytes]
    ) -> None:
        """With a record beside it, which ties this very file to its model."""
        data = by_id(self.part, self.ids, self.columns)
        beside = record.record_file(Path(f"{path}{OF_SCORES}"), stamped, run, result, model, data)
        write_private(beside | {path: data})


@dataclass(frozen=True)
class Batch:
    part: ModelPart
    table: Table
    repeated_ids: bool
    score_unmatched: bool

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
        found = [concern.text for concern in concerns(encoding, table)]
        result["warnings"] += [text for text in found if text not in result["warnings"]]

    def finished(self, found: Predictions, result: Summary, cause: str = "") -> Scored:
        """It adds to the `result` what became of the rows."""
        (rows, scores), count, marks = self._joint(found), len(self.table), {}
        unmatched = np.delete(np.arange(count), rows)
        if not (len(rows) or self.score_unmatched):
            raise no_common_ids(self.part.job.roster.parties, cause)
        lack = f"{len(unmatched):,} of {count:,} rows have an ID that another party lacks"
        if self.repeated_ids:  # The joint prediction looked at only one row of each ID.
            self._check(self.part.widest, self.table.take(rows), result)
        if self.score_unmatched:
            fits, others = self.part.own_model(), self.table.take(unmatched)
            self._check(
                fits[0].encoding, replace(others, source=f"{others.source}, unmatched rows"), result
            )
            own = margins_of(fits, others)
            order = np.append(rows, unmatched).argsort()
            scores = np.concatenate([scores, cast(Target, self.part.target).scores(own)])[order]
            rows, marks = np.arange(count), {SCORED_BY: np.where(order < len(rows), JOINT, OWN)}
            said = f"{lack}, and were scored by the columns of {self.part.party} alone"
            result["notes"] += [f"{said}: see {SCORED_BY}."] * bool(len(unmatched))
        elif len(unmatched):
            remedy = spell("⟨score_unmatched⟩ scores them by the label party's columns alone")
            result["warnings"].append(f"{lack}, and have no score; {remedy}")
        result |= {"rows": len(rows), "unmatched": len(unmatched), "flags": found.flags}
        self.part.check_scores(scores, self.table.take(rows))
        return Scored(self.part, rows, self.table.ids[rows], self.part.predictions(scores) | marks)
