"""Decides what a column of cells is (numbers, dates or categories), and never guesses."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np

from secure_vfl.arrays import Floats, Rows
from secure_vfl.names import unguarded
from secure_vfl.tables.cells import EXACT_WHOLE, TEXT, Cells, Text, coded
from secure_vfl.tables.date_columns import DateColumn
from secure_vfl.tables.dates import DAY_FIRST, MONTH_FIRST, USUAL_FIRST_YEAR, parse_dates
from secure_vfl.tables.levels import answer, level_key
from secure_vfl.tables.number_columns import NumberColumn
from secure_vfl.tables.numbers import evidence, shown_marks
from secure_vfl.tables.options import Reading
from secure_vfl.tables.remembered import Style
from secure_vfl.tables.shapes import Shapes
from secure_vfl.tables.sheets import Sheet
from secure_vfl.tables.written import Written

MAX_LEVELS = 500
MOST_SPELLINGS = 20  # Of each level, on average.
LARGEST_NUMBER = 1e150  # Its square is still a float.
SAMPLED_CELLS = 200

Kind: TypeAlias = Literal["number", "date", "category"]


@dataclass(frozen=True)
class Column:
    kind: Kind
    values: Floats = field(repr=False)
    """NaN where a cell is empty. A category's value is its place in `levels`."""
    levels: tuple[str, ...] = field(default=(), repr=False)
    style: Style | None = field(default=None, repr=False)

    def take(self, rows: Rows | slice) -> "Column":
        return replace(self, values=self.values[rows])


def _is_free_text(texts: Text) -> bool:
    """Where nearly every cell has a shape of its own, a sample spares us parsing them all."""
    sample = texts[:: 1 + len(texts) // (4 * MAX_LEVELS)].tolist()
    return len(sample) > 2 * MAX_LEVELS and len(Shapes(sample).texts) > 0.9 * len(sample)


@dataclass
class ColumnReader:
    sheet: Sheet
    reading: Reading
    skipped: frozenset[int] = frozenset()
    """Columns, such as IDs, whose look says nothing of how numbers are written."""

    @cached_property
    def _telling(self) -> list[Cells]:
        return [cells for k, cells in enumerate(self.sheet.columns) if k not in self.skipped]

    @cached_property
    def _sample(self) -> list[str]:
        step = -(-len(self.sheet.lines) // SAMPLED_CELLS) or 1
        texts = [cells.untyped for cells in self._telling if cells.untyped is not None]
        return list({cell for own in texts for cell in own[::step].tolist()})

    @cached_property
    def marks(self) -> set[str]:
        """The decimal marks that the file's cells show."""
        return shown_marks(self._sample) | {cells.mark for cells in self._telling if cells.mark}

    @cached_property
    def orders(self) -> set[str]:
        dates = parse_dates(Shapes(self._sample), USUAL_FIRST_YEAR)
        return {*evidence({x: dates.readings[x][~dates.dotted] for x in (DAY_FIRST, MONTH_FIRST)})}

    def _written(self, index: int, kind: Kind | None, flag: bool) -> Written:
        cells = self.sheet.columns[index]
        contrary = self.reading.strict and cells.mark not in ("", self.reading.decimal_mark)
        if cells.mark is not None and (contrary or kind == "date"):
            cells = Cells.of_text(cells.texts)
        elif kind == "date" and cells.stored == "number" and cells.values is not None:
            cells = Cells.of_text(cells.texts)  # As 20240131, which is stored as a number.
        elif kind == "number" and flag and cells.values is None:  # It had only 0 and 1.
            texts, codes = coded(cells.texts.tolist())
            numbers = [text if (own := answer(text)) is None else f"{own:.0f}" for text in texts]
            cells = Cells.of_text(np.array(numbers, TEXT)[codes])
        marks, orders = (lambda: self.marks), (lambda: self.orders)
        return Written(self.sheet, index, cells, self.reading, not kind, marks, orders)

    def _categories(self, index: int, most: int | None, free: bool) -> Column:
        texts, codes = coded(self.sheet.texts(index).tolist())
        if (
            free
            and len(texts) <= 5
            and any({*map(str.lower, texts)} <= {*x, ""} for x in ("yn", "tf", "mf"))
        ):
            spellings = {text.lower(): text for text in sorted(texts, reverse=True)}
            texts = [spellings[text.lower()] for text in texts]
        counts, spelling = np.bincount(codes).tolist(), dict[str, str]()
        many = most is not None and len(texts) > MOST_SPELLINGS * most
        # The commonest spelling names its level.
        for code in () if many else sorted(range(len(texts)), key=lambda k: (-counts[k], texts[k])):
            spelling.setdefault(level_key(texts[code]), unguarded(texts[code]))
        keys, name = sorted(spelling.keys() - {""}), self.sheet.names[index]
        if most is not None and (many or len(keys) > most):
            raise self.sheet.error(
                f"column {name!r} has {len(keys or texts):,} different texts, "
                f"and a category may have {most}",
                f"leave it out with ⟨drop={name!r}⟩, or group its values",
            )
        places = {key: place for place, key in enumerate(keys)}
        values = np.array([places.get(level_key(text), np.nan) for text in texts], float)
        return Column("category", values[codes], tuple(spelling[key] for key in keys))

    def _are_long_codes(self, index: int, values: Floats, style: Style) -> bool:
        """Whether they are a few whole numbers that floats would merge, or nearly."""
        if not (style.whole and style.decades and 10.0 ** style.decades[1] > EXACT_WHOLE):
            return False
        long, cells = np.abs(values) >= EXACT_WHOLE, self.sheet.columns[index]
        if cells.floats or len(distinct := np.unique(values[long])) not in range(1, MAX_LEVELS + 1):
            return False
        texts = {*cells.texts[long].tolist()}
        close = len(distinct) > 1 and np.diff(distinct).min() < 2.0**-40 * np.abs(distinct).max()
        return all(x.lstrip("-").isdecimal() for x in texts) and (
            len(texts) > len(distinct) or close
        )

    def _typed(
        self, index: int, kind: Kind | None, style: Style | None, most: int | None
    ) -> Column:
        self.sheet.check_values(index)
        column = self._written(index, kind, bool(style and style.whole and style.decades == (0, 0)))
        if not kind and _is_free_text(column.untyped):
            return self._categories(index, most, not kind)
        numbers, dates = NumberColumn(column, style), DateColumn(column, style)
        if kind == "number" or (not kind and numbers.is_likely()):
            values, found = numbers.read()
            if kind or not self._are_long_codes(index, values, found):
                return Column("number", values, style=found)
        elif kind == "date" or (not kind and dates.is_likely()):
            values, found = dates.read()
            return Column("date", values, style=found)
        return self._categories(index, most, not kind)

    def read(
        self,
        index: int,
        kind: Kind | None = None,
        style: Style | None = None,
        most_levels: int | None = None,
    ) -> Column:
        """A model gives the `kind` and the `style` that it was trained on."""
        column = self._typed(index, kind, style, most_levels)
        if (huge := np.abs(column.values) > LARGEST_NUMBER).any():
            cause = f"this number is infinite or beyond {LARGEST_NUMBER}"
            raise self.sheet.cell_error(index, huge, cause, "correct or empty it")
        return column
