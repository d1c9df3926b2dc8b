"""Columns that stay in a Parquet file, and are read one at a time or a block of rows at a time."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from secure_vfl.arrays import Rows
from secure_vfl.errors import DataError
from secure_vfl.tables.columns import LARGEST_NUMBER, Column
from secure_vfl.tables.parquet import ParquetFiles
from secure_vfl.tables.remembered import Style
from secure_vfl.tables.sheets import Sheet


@dataclass(frozen=True, eq=False)
class DiskColumns(Mapping[str, Column]):
    source: str
    files: ParquetFiles
    places: dict[str, int]
    lines: Rows = field(repr=False)
    """Each row's number in the file, from one."""
    held: dict[str, Column]
    """Columns of text, which are in memory."""

    @classmethod
    def of(cls, sheet: Sheet, places: dict[str, int], held: dict[str, Column]) -> "DiskColumns":
        return cls(sheet.source, next(iter(sheet.on_disk.values())), places, sheet.lines, held)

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
        read = self.files.read([self.places[name] for name in names], stretch, numeric=True)
        columns, rows = {}, self.lines - first
        for name in names:
            columns[name] = Column("number", values := read.pop(0)[rows], style=Style(unit=""))
            if (huge := (values > LARGEST_NUMBER) | (values < -LARGEST_NUMBER)).any():
                raise DataError(
                    f"{self.source}: row {self.lines[huge.argmax()]}, column {name!r}: "
                    f"this number is infinite or beyond {LARGEST_NUMBER}",
                    "correct or empty it",
                )
        return columns


def take(columns: Mapping[str, Column], rows: Rows) -> Mapping[str, Column]:
    if isinstance(columns, DiskColumns):
        return replace(columns, lines=columns.lines[rows], held=dict(take(columns.held, rows)))
    return {name: column.take(rows) for name, column in columns.items()}
