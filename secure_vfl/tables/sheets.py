"""A file as named columns of cells, before any of them has a type."""

import difflib
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from secure_vfl.arrays import Rows
from secure_vfl.errors import DataError
from secure_vfl.names import fold

TEXT = np.dtypes.StringDType()
Text: TypeAlias = NDArray[Any]
Cells: TypeAlias = NDArray[Any]
"""Text or, where the file stores numbers as such, floats with NaN for an empty cell."""

MAX_CELLS = 250_000_000


def as_text(cells: Cells) -> Text:
    if cells.dtype == TEXT:
        return cells
    return np.array(["" if np.isnan(x) else cell_text(x) for x in cells.tolist()], TEXT)


def cell_text(value: object) -> str:
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


@dataclass(frozen=True)
class Sheet:
    source: str
    names: list[str]
    columns: list[Cells] = field(repr=False)
    lines: Rows
    """Where each row stands in the file."""
    unit: str
    notes: tuple[str, ...] = ()
    on_disk: frozenset[int] = frozenset()
    """Numeric columns of a large Parquet file, which were not read."""

    def place(self, row: int) -> str:
        return f"{self.unit} {self.lines[row]}"

    def error(self, cause: str, remedy: str) -> DataError:
        return DataError(f"{self.source}: {cause}", remedy)

    def has(self, name: str) -> bool:
        return is_header(self.names, name)

    def find(self, name: str) -> int | None:
        found = [k for k, own in enumerate(self.names) if fold(own) == fold(name)]
        if len(found) > 1:
            raise self.error(
                f"columns {found[0] + 1} and {found[1] + 1} are both called {name!r}",
                "remove or rename one",
            )
        return found[0] if found else None

    def without(self, rows: NDArray[np.bool_], why: str) -> "Sheet":
        if not rows.any():
            return self
        note = f"left out {rows.sum():,} row(s) {why}, first at {self.place(int(rows.argmax()))}"
        columns = [c if k in self.on_disk else c[~rows] for k, c in enumerate(self.columns)]
        return replace(self, columns=columns, lines=self.lines[~rows], notes=(*self.notes, note))


def suggestion(name: str, candidates: Iterable[str]) -> str:
    close = difflib.get_close_matches(fold(name), [fold(own) for own in candidates], 1, 0.75)
    return f" (did you mean {close[0]!r}?)" if close else ""


def is_header(cells: list[str], anchor: str) -> bool:
    return fold(anchor) in map(fold, cells)
