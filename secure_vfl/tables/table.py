"""One party's table: IDs, typed columns and perhaps the label."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from secure_vfl.arrays import Floats, Rows
from secure_vfl.tables.cells import Text
from secure_vfl.tables.columns.column import Column
from secure_vfl.tables.columns.labels import Labels
from secure_vfl.tables.columns.on_disk import take
from secure_vfl.tables.remembered import Layout


@dataclass(frozen=True)
class Table:
    source: str
    ids: Text = field(repr=False)
    """Once rows are aligned IDs have no more use, and `anonymous` frees their memory."""
    columns: Mapping[str, Column]
    labels: Labels | None = None
    notes: tuple[str, ...] = ()
    offsets: Floats | None = field(default=None, repr=False)
    """The logarithm of each row's exposure."""
    warnings: tuple[str, ...] = ()
    key: tuple[str, ...] = ()
    """The names of the ID columns, if it came from a file or a frame."""
    layout: Layout = field(default_factory=Layout)
    people: Rows | None = field(default=None, repr=False)
    """Where an ID may have several rows, a number for each row's. The parties have them alike."""
    lines: tuple[str, Rows] | None = field(default=None, repr=False)
    """Of rows to be scored, where each stands in its file: "line" or "row", and its number."""
    edges: Mapping[str, tuple[float, ...]] = field(default_factory=dict)
    """Of the bins that were chosen for some columns."""
    monotonic: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.ids)

    def take(self, rows: Rows) -> "Table":
        if len(rows) == len(self) and (rows == np.arange(len(rows))).all():
            return self
        labels = self.labels.take(rows) if self.labels else None
        offsets = None if self.offsets is None else self.offsets[rows]
        people = None if self.people is None else self.people[rows]
        columns, ids = take(self.columns, rows), self.ids[rows]
        lines = self.lines and (self.lines[0], self.lines[1][rows])
        return replace(
            self,
            ids=ids,
            columns=columns,
            labels=labels,
            offsets=offsets,
            people=people,
            lines=lines,
        )

    def place(self, row: int) -> str:
        return f"{self.lines[0]} {self.lines[1][row]}" if self.lines else f"position {row}"

    def anonymous(self) -> "Table":
        return replace(self, ids=np.empty(len(self), "V0"))

    def digest(self) -> bytes:
        """Changes whenever a value that training reads does."""
        digest = hashlib.sha256(self.labels.values.tobytes() if self.labels else b"")
        beside = (self.labels.weights, self.labels.later) if self.labels else ()
        digest.update(repr([*self.edges.items(), *self.monotonic]).encode())
        for own in (*beside, self.offsets, self.people):
            digest.update(b"" if own is None else own.tobytes())
        for name, column in self.columns.items():
            digest.update(repr((name, column.levels)).encode() + column.values.tobytes())
        return digest.digest()

    def only(self, rows: Rows, others: str) -> "Table":
        """Just these rows, with a note on the others."""
        lost = len(self) - np.count_nonzero(np.bincount(rows))
        note = f"left out {lost:,} of {len(self):,} rows {others}"
        return replace(self.take(rows), notes=(*self.notes, note) if lost else self.notes)
