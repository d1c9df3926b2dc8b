"""A file as named columns of cells, and the limits on its size."""

import difflib
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Protocol

import numpy as np

from secure_vfl.arrays import Floats, Rows
from secure_vfl.errors import DataError
from secure_vfl.names import fold, unguarded
from secure_vfl.tables.cells import FAULTS, Cells, Flags, Text

MAX_ROWS, MAX_COLUMNS, MAX_CELLS, MAX_TEXT_BYTES = 100_000_000, 2_000, 250_000_000, 1 << 30


def check_size(source: Path, columns: int = 0, rows: int = 0, text_bytes: int = 0) -> None:
    if columns > MAX_COLUMNS:
        raise DataError(f"{source}: it has over {MAX_COLUMNS:,} columns", "keep fewer")
    if rows > MAX_ROWS:
        raise DataError(f"{source}: it has over {MAX_ROWS:,} rows", "keep fewer")
    if columns * rows > MAX_CELLS:
        raise DataError(f"{source}: it has over {MAX_CELLS:,} cells", "keep fewer rows or columns")
    if text_bytes > MAX_TEXT_BYTES:
        raise DataError(f"{source}: it holds over {MAX_TEXT_BYTES >> 30} GiB", "save it as Parquet")


@lru_cache(2 * MAX_COLUMNS)  # A service looks up the same names for every request.
def name_key(name: str) -> str:
    return fold(unguarded(name.strip()))


def position(name: str) -> int | None:
    """`@3` is the third column, unless some column is called that."""
    return int(name[1:]) - 1 if re.fullmatch(r"@[1-9][0-9]{0,8}", name) else None


def places_of(name: str, names: list[str]) -> list[int]:
    key = name_key(name)
    found = [k for k, own in enumerate(names) if name_key(own) == key]
    if not found and (place := position(name)) is not None and place < len(names):
        return [place]
    return found


class OnDisk(Protocol):
    """Numeric columns of a large table, which are read when they are needed."""

    @property
    def group_starts(self) -> Rows:
        """The rows at which decoding can begin."""

    def numbers(self, index: int) -> Floats:
        """One whole column."""

    def batches(
        self, indices: Sequence[int], rows: range, size: int
    ) -> Iterator[tuple[int, list[Floats]]]:
        """Runs of up to `size` rows that cover these, each with the place of its first."""


@dataclass(frozen=True)
class Sheet:
    source: str
    names: list[str]
    columns: list[Cells] = field(repr=False)
    lines: Rows
    """Where each row stands in the file."""
    unit: str
    notes: tuple[str, ...] = ()
    separator: str = ""
    headed: bool = True
    title: str = ""
    """Its name in a workbook."""
    row_labels: frozenset[int] = frozenset()
    """The columns that were a data frame's index."""
    on_disk: Mapping[int, OnDisk] = field(default_factory=dict)
    """Their places in `columns` hold no cells."""

    def loaded(self, index: int) -> Cells:
        if files := self.on_disk.get(index):
            return Cells.of_floats(files.numbers(index)[self.lines - 1])
        return self.columns[index]

    def place(self, row: int) -> str:
        return f"{self.unit} {self.lines[row]}"

    def error(self, cause: str, remedy: str) -> DataError:
        return DataError(f"{self.source}: {cause}", remedy)

    def cell_error(self, index: int, cells: Flags, cause: str, remedy: str) -> DataError:
        """About the first of these cells."""
        where = f"{self.place(int(cells.argmax()))}, column {self.names[index]!r}"
        return self.error(f"{where}: {cause}", remedy)

    def has(self, name: str) -> bool:
        return bool(places_of(name, self.names))

    def find(self, name: str) -> int | None:
        found = places_of(name, self.names)
        if len(found) > 1:
            raise self.error(
                f"columns {found[0] + 1} and {found[1] + 1} are both called {name!r}",
                f"name one by its position, as @{found[0] + 1}, or remove or rename one",
            )
        return found[0] if found else None

    def check_values(self, index: int) -> None:
        """Refuses a column that has a cell with no value, such as #DIV/0!."""
        if fault := (cells := self.columns[index]).fault:
            raise self.cell_error(index, np.asarray(cells.untyped == fault), *FAULTS[fault])

    def texts(self, index: int) -> Text:
        """A column of IDs or codes, in which every digit counts."""
        self.check_values(index)
        cells = self.columns[index]
        if cells.exact_below and cells.values is not None:
            rounded = np.isfinite(cells.values) & (np.abs(cells.values) >= cells.exact_below)
            if rounded.any():
                cause = "this code is stored as a floating-point number, and lost its last digits"
                raise self.cell_error(index, rounded, cause, "export the column again as text")
        return cells.texts

    def without(self, rows: Flags, why: str = "") -> "Sheet":
        if not rows.any():
            return self
        note = f"left out {rows.sum():,} row(s) {why}, first at {self.place(int(rows.argmax()))}"
        columns = [c if k in self.on_disk else c.take(~rows) for k, c in enumerate(self.columns)]
        notes = (*self.notes, note) if why else self.notes
        return replace(self, columns=columns, lines=self.lines[~rows], notes=notes)


def suggestion(name: str, candidates: Iterable[str]) -> str:
    close = difflib.get_close_matches(fold(name), [fold(own) for own in candidates], 1, 0.75)
    return f" (did you mean {close[0]!r}?)" if close else ""
