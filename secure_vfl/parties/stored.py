"""Columns that stay in a Parquet file, and are read one at a time or a block of rows at a time."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import duckdb
import numpy as np

from secure_vfl.arrays import Rows
from secure_vfl.errors import DataError
from secure_vfl.parties.columns import LARGEST_NUMBER, Column
from secure_vfl.parties.sheets import parquet_cells


@dataclass(frozen=True, eq=False)
class StoredColumns(Mapping[str, Column]):
    path: Path
    places: dict[str, int]
    lines: Rows = field(repr=False)
    """Each row's number in the file, from one."""
    held: dict[str, Column]
    """Columns of text, which are in memory."""

    def __iter__(self) -> Iterator[str]:
        return iter(self.places)

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, name: str) -> Column:
        if name in self.held:
            return self.held[name]
        index = self.places[name]
        if not len(self.lines):
            return Column("number", np.empty(0))
        first, last = int(self.lines.min()), int(self.lines.max())
        try:
            values = parquet_cells(self.path, index, slice(first - 1, last), numeric=True)
        except (duckdb.Error, ValueError):
            cause = f"{self.path}: it is damaged, or changed while in use"
            raise DataError(cause, "save it again, and start over") from None
        values = values[self.lines - first]
        if (huge := (values > LARGEST_NUMBER) | (values < -LARGEST_NUMBER)).any():
            raise DataError(
                f"{self.path}: row {self.lines[huge.argmax()]}, column {name!r}: "
                f"this number is infinite or beyond {LARGEST_NUMBER}",
                "correct or empty it",
            )
        return Column("number", values)


def take(columns: Mapping[str, Column], rows: Rows) -> Mapping[str, Column]:
    if isinstance(columns, StoredColumns):
        return replace(columns, lines=columns.lines[rows], held=dict(take(columns.held, rows)))
    return {name: column.take(rows) for name, column in columns.items()}
