"""One column while it is being read: its text, by shape, and what the rest of its file shows."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from secure_vfl.arrays import Floats
from secure_vfl.errors import DataError
from secure_vfl.tables.cells import TEXT, Cells, Flags, Stored, Text
from secure_vfl.tables.columns.column import MAX_LEVELS
from secure_vfl.tables.options import Reading
from secure_vfl.tables.sheets import Sheet
from secure_vfl.tables.spelling.numbers import MISSING, is_a_limit
from secure_vfl.tables.spelling.shapes import Shapes

FEW_LEVELS = 10


@dataclass
class Written:
    sheet: Sheet
    index: int
    cells: Cells
    reading: Reading
    free: bool
    """Whether neither a model nor the user has fixed its kind."""
    file_marks: Callable[[], set[str]]
    file_orders: Callable[[], set[str]]

    @property
    def name(self) -> str:
        return self.sheet.names[self.index]

    @property
    def or_as_levels(self) -> str:
        """A remedy, unless so many levels would each be too rare to be used."""
        few = self.distinct() <= max(4 * FEW_LEVELS, min(MAX_LEVELS, len(self.sheet.lines) / 10))
        return f", or pass ⟨categorical={self.name!r}⟩" if self.free and few else ""

    @cached_property
    def untyped(self) -> Text:
        """It has no rows at all if every cell is typed."""
        return np.empty(0, TEXT) if self.cells.untyped is None else self.cells.untyped

    @cached_property
    def shapes(self) -> Shapes:
        return Shapes(self.untyped.tolist())

    @cached_property
    def filled(self) -> Flags:
        return ~self.shapes.among(MISSING) if len(self.untyped) else np.zeros(0, bool)

    @cached_property
    def typed(self) -> Flags:
        values = self.cells.values
        return np.zeros(len(self.untyped), bool) if values is None else ~np.isnan(values)

    def error(self, cells: Flags, cause: str, remedy: str) -> DataError:
        return self.sheet.cell_error(self.index, cells, cause, remedy)

    def check_meant(self, option: str, unclear: Flags, shown: Callable[[], set[str]]) -> None:
        """An option for all the parties must not overrule what this party's file shows."""
        given = getattr(self.reading, option)
        if (
            option in self.reading.columns("shared")
            and unclear.any()
            and shown() - {given} == shown() != set()
        ):
            cause = (
                f"this can be read in two ways, and the other columns contradict ⟨{option}={given}⟩"
            )
            raise self.error(
                unclear, cause, f"give it for each party, as in ⟨{option}=PARTY={given}⟩"
            )

    def distinct(self, rows: Flags | None = None) -> int:
        return len({*self.cells.texts[self.filled | self.typed if rows is None else rows].tolist()})

    def mostly(self, read: Flags, kind: Stored) -> bool:
        """Whether these cells, with those stored as this kind, are most cells or most values."""
        if not len(self.untyped):
            return self.cells.stored == kind
        read, filled = read | (self.typed & (self.cells.stored == kind)), self.filled | self.typed
        if 2 * read.sum() >= filled.sum():
            return True
        return read.sum() > FEW_LEVELS and self.distinct(read) > max(
            FEW_LEVELS, self.distinct() / 2
        )

    def check_all(self, read: Flags, kind: Stored) -> None:
        fits = kind == ("number" if self.cells.stored == "flag" else self.cells.stored)
        for odd in (self.filled & ~read, self.typed & (not fits)):
            if odd.any():
                raise self._unfit(odd, kind)

    def _unfit(self, cells: Flags, kind: Stored) -> DataError:
        declare = f"or make such cells empty with ⟨missing={self.name + '=TEXT'!r}⟩"
        others = declare + self.or_as_levels
        if len(self.untyped) and is_a_limit(self.untyped[cells.argmax()]):
            cause = "this number has a sign such as < or >, so it is only a limit"
            return self.error(
                cells, cause, f"write a plain number there, such as the limit, {others}"
            )
        return self.error(
            cells, f"this is not a {kind}, though the column holds them", f"correct it, {others}"
        )

    def completed(self, parsed: Floats, kind: Stored) -> Floats:
        """The parsed cells, together with the typed ones."""
        if (odd := self.filled & np.isnan(parsed)).any():
            cause = f"this {kind} follows another convention than the rest"
            raise self.error(odd, cause, f"write them all one way{self.or_as_levels}")
        if (values := self.cells.values) is None:
            return parsed
        return np.where(self.typed, values, parsed) if len(parsed) else values
