"""Decides what a column of cells is (numbers, dates or categories), and never guesses."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from msgspec import structs

from secure_vfl.arrays import Floats
from secure_vfl.errors import spell
from secure_vfl.names import unguarded
from secure_vfl.tables.cells import EXACT_WHOLE, TEXT, Cells, Text, coded
from secure_vfl.tables.columns import date_columns, missing_codes, number_columns
from secure_vfl.tables.columns.column import LARGEST_NUMBER, MAX_LEVELS, Column, Kind
from secure_vfl.tables.columns.date_columns import DateColumn
from secure_vfl.tables.columns.number_columns import NumberColumn
from secure_vfl.tables.columns.written import Written
from secure_vfl.tables.options import NO_RULE, Reading
from secure_vfl.tables.remembered import Style
from secure_vfl.tables.sheets import Sheet, places_of
from secure_vfl.tables.spelling.dates import DAY_FIRST, MONTH_FIRST, USUAL_FIRST_YEAR, parse_dates
from secure_vfl.tables.spelling.levels import answer, level_key
from secure_vfl.tables.spelling.numbers import are_lists, evidence, shown_marks
from secure_vfl.tables.spelling.shapes import Shapes

MOST_SPELLINGS = 20  # Of each level, on average.
SAMPLED_CELLS = 200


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
    emptied: dict[int, dict[str, int]] = field(default_factory=dict)
    """For each column that has been read, how many cells held each code for "missing"."""

    def __post_init__(self) -> None:
        columns = [*self.sheet.columns]
        for index, cells in enumerate(columns) if self.reading.missing else ():
            if (words := self._declared(index)) and (texts := cells.untyped) is not None:
                lower = np.strings.lower(texts)
                found = {word: np.asarray(lower == word.lower()) for word in words}
                self.emptied[index] = {word: int(rows.sum()) for word, rows in found.items()}
                columns[index] = cells.blanked(np.any([*found.values()], axis=0))
        self.sheet = replace(self.sheet, columns=columns)

    def _missing(self, index: int) -> list[str]:
        """What ⟨missing⟩ says of this column."""
        pairs = self.reading.missing_by_column if self.reading.missing else ()
        return [x for name, x in pairs if not name or index in places_of(name, self.sheet.names)]

    def _declared(self, index: int) -> list[str]:
        return [word for word in self._missing(index) if word.lower() != NO_RULE]

    def codes_in(self, index: int) -> str:
        counts = self.emptied.get(index, {}).items()
        return ", ".join(f"{code} ({count:,})" for code, count in counts if count)

    @property
    def notes(self) -> list[str]:
        remedy = f"⟨missing={NO_RULE}⟩ keeps any that you did not name"
        found = ((self.sheet.names[k], self.codes_in(k)) for k in sorted(self.emptied))
        return [
            spell(f"took these codes in column {name!r} for empty cells: {codes}; {remedy}")
            for name, codes in found
            if codes
        ]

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
        shown = shown_marks(self._sample) if self._sample else set()
        return shown | {cells.mark for cells in self._telling if cells.mark}

    @cached_property
    def orders(self) -> set[str]:
        dates = parse_dates(Shapes(self._sample), USUAL_FIRST_YEAR)
        return {*evidence({x: dates.readings[x][~dates.dotted] for x in (DAY_FIRST, MONTH_FIRST)})}

    def _written(self, index: int, kind: Kind | None, flag: bool) -> Written:
        cells = self.sheet.loaded(index)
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
        declared = {level_key(word): word for word in self._declared(index)}
        for text, count in zip(texts, counts, strict=True) if declared else ():
            if word := declared.get(level_key(text)):
                self._count(index, word, count)
        keys, name = sorted(spelling.keys() - {"", *declared}), self.sheet.names[index]
        if most is not None and (many or len(keys) > most):
            raise self.sheet.error(
                f"column {name!r} has {len(keys or texts):,} different texts, "
                f"and a category may have {most}",
                f"leave it out with ⟨drop={name!r}⟩, or group its values",
            )
        places = {key: place for place, key in enumerate(keys)}
        values = np.array([places.get(level_key(text), np.nan) for text in texts], float)
        return Column("category", values[codes], tuple(spelling[key] for key in keys))

    def _count(self, index: int, code: str, count: int) -> None:
        counts = self.emptied.setdefault(index, {})
        counts[code] = counts.get(code, 0) + count

    def _are_lists(self, column: Written) -> bool:
        """Whether 1,3 is two answers, and not a decimal."""
        sample = {*column.untyped[:: 1 + len(column.untyped) // (10 * SAMPLED_CELLS)].tolist()}
        if not are_lists(sample):
            return False
        others = replace(self, skipped=self.skipped | {column.index}, emptied={})
        marks = {self.reading.decimal_mark} if self.reading.decimal_mark else others.marks
        if marks == {"."} or any(text.count(",") > 1 or " " in text for text in sample):
            return True
        if marks == {","}:
            return False
        raise column.error(
            np.strings.find(column.untyped, ",") >= 0,
            "this could be a decimal, or a list of answers",
            f"pass ⟨categorical={column.name!r}⟩ or ⟨decimal_mark=,⟩",
        )

    def _without_codes(
        self, index: int, column: Column, trained: Style | None, by_rule: bool
    ) -> Column:
        """A model goes by what it found in training, so each new row is read on its own."""
        values, dates = column.values, column.kind == "date"
        declared = missing_codes.values_of(self._declared(index), dates)
        codes, fences = (trained.codes, trained.fences) if trained else ((), None)
        if not by_rule or self.reading.strict or NO_RULE in map(str.lower, self._missing(index)):
            codes, fences = (), None
        elif not trained:
            others = values[~np.isin(values, declared)] if declared else values
            codes, fences = missing_codes.find(others, dates)
        style = structs.replace(column.style or Style(), codes=(*declared, *codes), fences=fences)
        if (found := missing_codes.coded(values, style, dates)).any():
            for code, count in zip(*np.unique(values[found], return_counts=True), strict=True):
                self._count(index, missing_codes.written(code, dates), int(count))
            values = np.where(found, np.nan, values)
        if trained:  # Only training has a use for the rest.
            return Column(column.kind, values, style=style)
        describe = date_columns.described if dates else number_columns.described
        return Column(column.kind, values, style=describe(values, style))

    def _are_long_codes(self, cells: Cells, values: Floats) -> bool:
        """Whether they are a few whole numbers that floats would merge, or nearly."""
        if cells.exact_below or not (long := np.abs(values) >= EXACT_WHOLE).any():
            return False
        if len(distinct := np.unique(values[long])) > MAX_LEVELS:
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
        if not kind and (_is_free_text(column.untyped) or self._are_lists(column)):
            return self._categories(index, most, not kind)
        numbers, dates = NumberColumn(column, style), DateColumn(column, style)
        if kind == "number" or (not kind and numbers.is_likely()):
            values, found = numbers.read()
            if kind or not self._are_long_codes(column.cells, values):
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
        by_rule: bool = True,
    ) -> Column:
        """A model gives the `kind` and the `style` that it was trained on.

        Unless `by_rule`, only the codes that the user names count as empty cells.
        """
        column = self._typed(index, kind, style, most_levels)
        if column.kind != "category":
            column = self._without_codes(index, column, style, by_rule)
        if (huge := np.abs(column.values) > LARGEST_NUMBER).any():
            cause = f"this number is infinite or beyond {LARGEST_NUMBER}"
            raise self.sheet.cell_error(index, huge, cause, "correct or empty it")
        return column
