"""Decides what a column of cells is (numbers, dates or categories), and never guesses."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np

from secure_vfl.arrays import Floats, Rows
from secure_vfl.errors import DataError
from secure_vfl.names import fold
from secure_vfl.tables.dates import parse_date
from secure_vfl.tables.numbers import INFINITE, MISSING, parse_number
from secure_vfl.tables.sheets import TEXT, Cells, Sheet, as_text

MAX_LEVELS = 500
LARGEST_NUMBER = 1e150  # Its square is still a float.
SAMPLED_CELLS = 200

Kind: TypeAlias = Literal["number", "date", "category"]
Readings: TypeAlias = Mapping[str, float]
"""A cell's value under each convention that makes sense of it."""


@dataclass(frozen=True)
class Column:
    kind: Kind
    values: Floats = field(repr=False)
    """NaN where a cell is empty. A category's value is its place in `levels`."""
    levels: tuple[str, ...] = field(default=(), repr=False)

    def take(self, rows: Rows | slice) -> "Column":
        return Column(self.kind, self.values[rows], self.levels)


def level_key(level: str) -> str:
    """Spellings of one category: `Yes` and `yes`, or `3` and `3.0`, but not `A` and `a`."""
    level = level.removesuffix(".") or level
    return fold(level).removesuffix(".0") if len(level) > 1 else level


def _shown_conventions(readings: list[Readings]) -> set[str]:
    return {next(iter(each)) for each in readings if len(each) == 1}


def _plain_numbers(cells: Cells) -> Floats | None:
    """The quick way, for cells that Python itself reads as numbers."""
    if cells.dtype != TEXT:
        return cells
    try:
        values = np.where(cells == "", "nan", cells).astype(float)
    except ValueError:
        return None
    return None if (np.strings.find(cells, "_") >= 0).any() else values


class _Distinct:
    """A column's distinct cells, so that each is parsed once."""

    def __init__(self, sheet: Sheet, index: int) -> None:
        self.sheet, self.name = sheet, sheet.names[index]
        codes: dict[str, int] = {}
        cells = as_text(sheet.columns[index]).tolist()
        self.codes = np.array([codes.setdefault(cell, len(codes)) for cell in cells], np.int64)
        self.texts = list(codes)
        self.counts = np.bincount(self.codes)
        self.filled = [k for k, text in enumerate(self.texts) if text.lower() not in MISSING]

    def error(self, code: int, what: str, remedy: str) -> DataError:
        place = self.sheet.place(int((self.codes == code).argmax()))
        return self.sheet.error(f"{place}, column {self.name!r}: {what}", remedy)

    def numbers(self) -> list[Readings]:
        parsed = [parse_number(text) for text in self.texts]
        units = Counter(number.unit for number in parsed if number and number.unit)
        # A number may lack the column's unit, unless that is %: 5 could be 5% or 500%.
        unit = max(units, key=units.__getitem__, default="")
        allowed = {unit} if unit == "%" else {unit, ""}
        return [
            {".": np.inf, ",": np.inf}
            if text.lower() in INFINITE
            else (number.readings if number and number.unit in allowed else {})
            for text, number in zip(self.texts, parsed, strict=True)
        ]

    def mostly(self, readings: list[Readings]) -> bool:
        read = [k for k in self.filled if readings[k]]
        by_cells = 2 * self.counts[read].sum() >= self.counts[self.filled].sum()
        return bool(by_cells or len(read) > max(10, len(self.filled) / 2))

    def resolve(self, kind: Kind, readings: list[Readings], convention: str, free: bool) -> Column:
        """Reads every cell under one convention. An empty one means that it is unknown.

        A column is `free` if no model has fixed its kind.
        """
        flag = (
            "⟨decimal_mark=.⟩ or ⟨decimal_mark=,⟩"
            if kind == "number"
            else "⟨date_order=day-first⟩ or month-first"
        )
        values = np.full(len(self.texts), np.nan)
        for code in self.filled:
            each = readings[code]
            if not each:
                remedy = "correct or empty it" + f", or pass ⟨categorical={self.name!r}⟩" * free
                raise self.error(
                    code, f"this is not a {kind}, though the column holds them", remedy
                )
            if convention and convention not in each:
                what = f"this {kind} follows another convention than the rest"
                raise self.error(code, what, "write them all one way")
            if not convention and len(set(each.values())) > 1:
                raise self.error(code, f"this {kind} can be read in two ways", f"pass {flag}")
            values[code] = each[convention or next(iter(each))]
        return Column(kind, values[self.codes])

    def categories(self) -> Column:
        spelling: dict[str, str] = {}  # The commonest names its level.
        for code in sorted(range(len(self.texts)), key=lambda k: (-self.counts[k], self.texts[k])):
            spelling.setdefault(level_key(self.texts[code]), self.texts[code])
        keys = sorted(spelling.keys() - {""})
        places = {key: place for place, key in enumerate(keys)}
        values = np.array([places.get(level_key(text), np.nan) for text in self.texts], float)
        return Column("category", values[self.codes], tuple(spelling[key] for key in keys))


@dataclass
class ColumnReader:
    """A column's own cells settle its convention, then the user's word, then the other columns."""

    sheet: Sheet
    decimal_mark: str = ""
    date_order: str = ""
    skipped: frozenset[int] = frozenset()
    """Columns, such as IDs, whose look says nothing of how numbers are written."""
    strict: bool = False

    @cached_property
    def _sample(self) -> list[str]:
        step = -(-len(self.sheet.lines) // SAMPLED_CELLS) or 1
        texts = [c for k, c in enumerate(self.sheet.columns) if k not in self.skipped]
        return list({cell for c in texts if c.dtype == TEXT for cell in c[::step].tolist()})

    @cached_property
    def _marks(self) -> set[str]:
        parsed = filter(None, map(parse_number, self._sample))
        return _shown_conventions([number.readings for number in parsed])

    def _orders(self) -> set[str]:
        return _shown_conventions([*map(parse_date, self._sample)])

    def _convention(self, kind: Kind, readings: list[Readings]) -> str:
        own = Counter(next(iter(each)) for each in readings if len(each) == 1)
        if own and not (self.strict and kind == "number"):
            return own.most_common(1)[0][0]
        if given := self.decimal_mark if kind == "number" else self.date_order:
            return given
        others = self._marks if kind == "number" else self._orders()
        return next(iter(others)) if len(others) == 1 else ""

    def _typed(self, index: int, kind: Kind | None) -> Column:
        cells = self.sheet.columns[index]
        if kind in (None, "number"):
            points = cells.dtype != TEXT or "," not in (self.decimal_mark or self._marks)
            if points and (values := _plain_numbers(cells)) is not None:
                return Column("number", values)
        distinct = _Distinct(self.sheet, index)
        if kind in (None, "number"):
            readings = distinct.numbers()
            if kind or distinct.mostly(readings):
                mark = self._convention("number", readings)
                commas = any("," in text for text in distinct.texts)
                return distinct.resolve(
                    "number", readings, mark or ("" if commas or not points else "."), not kind
                )
        if kind in (None, "date"):
            readings = [*map(parse_date, distinct.texts)]
            if kind or distinct.mostly(readings):
                return distinct.resolve(
                    "date", readings, self._convention("date", readings), not kind
                )
        return distinct.categories()

    def read(self, index: int, kind: Kind | None = None) -> Column:
        column, name = self._typed(index, kind), self.sheet.names[index]
        if (huge := np.abs(column.values) > LARGEST_NUMBER).any():
            raise self.sheet.error(
                f"{self.sheet.place(int(huge.argmax()))}, column {name!r}: "
                f"this number is infinite or beyond {LARGEST_NUMBER}",
                "correct or empty it",
            )
        return column
