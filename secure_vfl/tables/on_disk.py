"""Columns that stay in a Parquet file, and are read one at a time or a block of rows at a time."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import duckdb

from secure_vfl.arrays import Rows
from secure_vfl.errors import DataError
from secure_vfl.tables.columns import LARGEST_NUMBER, Column
from secure_vfl.tables.readers import parquet_cells


@dataclass(frozen=True, eq=False)
class DiskColumns(Mapping[str, Column]):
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
        return self.held[name] if name in self.held else self._read([name])[name]

    def in_memory(self) -> dict[str, Column]:
        """Reads them all at once, which is quicker."""
        return self.held | self._read([name for name in self.places if name not in self.held])

    def _read(self, names: list[str]) -> dict[str, Column]:
        first = int(self.lines.min()) if len(self.lines) else 1
        stretch = slice(first - 1, int(self.lines.max(initial=0)))
        try:
            read = parquet_cells(self.path, [self.places[x] for x in names], stretch, numeric=True)
        except (duckdb.Error, ValueError):
            cause = f"{self.path}: it is damaged, or changed while in use"
            raise DataError(cause, "save it again, and start over") from None
        columns, rows = {}, self.lines - first
        for name in names:
            columns[name] = Column("number", values := read.pop(0)[rows])
            if (huge := (values > LARGEST_NUMBER) | (values < -LARGEST_NUMBER)).any():
                raise DataError(
                    f"{self.path}: row {self.lines[huge.argmax()]}, column {name!r}: "
                    f"this number is infinite or beyond {LARGEST_NUMBER}",
                    "correct or empty it",
                )
        return columns


def take(columns: Mapping[str, Column], rows: Rows) -> Mapping[str, Column]:
    if isinstance(columns, DiskColumns):
        return replace(columns, lines=columns.lines[rows], held=dict(take(columns.held, rows)))
    return {name: column.take(rows) for name, column in columns.items()}
