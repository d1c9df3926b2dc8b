"""Columns that stay in a Parquet file, and are read one at a time or a block of rows at a time."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from secure_vfl.arrays import Floats, Rows
from secure_vfl.tables.columns import missing_codes
from secure_vfl.tables.columns.column import Column
from secure_vfl.tables.remembered import Style
from secure_vfl.tables.sheets import OnDisk


@dataclass(frozen=True, eq=False)
class DiskColumns(Mapping[str, Column]):
    files: OnDisk
    places: dict[str, int]
    rows: Rows = field(repr=False)
    """Each row's place in the files."""
    held: dict[str, Column]
    """The columns that are in memory."""
    styles: dict[str, Style]
    """Of the others."""

    def __iter__(self) -> Iterator[str]:
        return iter(self.places)

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, name: str) -> Column:
        if name in self.held:
            return self.held[name]
        return self._column(name, self.files.numbers(self.places[name])[self.rows])

    def _column(self, name: str, values: Floats) -> Column:
        values[missing_codes.coded(values, self.styles[name], dates=False)] = np.nan
        return Column("number", values, style=self.styles[name])

    def stretches(self) -> list[Rows]:
        """Its rows, cut where a file's decoding can begin."""
        order = np.argsort(self.rows, kind="stable")
        cuts = np.searchsorted(self.rows[order], self.files.group_starts)
        return [stretch for stretch in np.split(order, cuts) if len(stretch)]

    def blocks(self, size: int) -> Iterator[tuple[Rows, dict[str, Column]]]:
        """Some of its rows and all their columns, in one pass through the files."""
        order = np.argsort(self.rows, kind="stable")
        rows, indices = self.rows[order], [self.places[name] for name in self.styles]
        for first, read in self.files.batches(indices, range(rows[0], rows[-1] + 1), size):
            here = slice(*np.searchsorted(rows, [first, first + len(read[0])]))
            if len(within := rows[here] - first):
                pairs = zip(self.styles, read, strict=True)
                columns = {name: self._column(name, values[within]) for name, values in pairs}
                yield order[here], {**take(self.held, order[here]), **columns}


def take(columns: Mapping[str, Column], rows: Rows) -> Mapping[str, Column]:
    if isinstance(columns, DiskColumns):
        return replace(columns, rows=columns.rows[rows], held=dict(take(columns.held, rows)))
    return {name: column.take(rows) for name, column in columns.items()}
