"""Settles a column's decimal mark and unit, or says that it can be read in two ways."""

import math
import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from msgspec import structs

from secure_vfl.arrays import Floats
from secure_vfl.tables.cells import Flags
from secure_vfl.tables.columns.written import FEW_LEVELS, Written
from secure_vfl.tables.remembered import Style
from secure_vfl.tables.spelling.numbers import (
    MARKS,
    Numbers,
    currencies_in,
    evidence,
    is_currency,
    is_factor,
    parse_numbers,
    readable,
)
from secure_vfl.tables.spelling.shapes import Shapes

_USUAL_MARKS = {";": ",", ",": "."}  # With each separator of cells.
_NO_TEXT = parse_numbers(Shapes([]))
_PASS_A_MARK = "pass ⟨decimal_mark=.⟩ or ⟨decimal_mark=,⟩"


def described(values: Floats, style: Style) -> Style:
    sizes = np.abs(values)
    least, most = sizes.min(initial=np.inf, where=sizes > 0), np.fmax.reduce(sizes, initial=0)
    if not 0 < most < np.inf:
        return style
    whole = not any((np.floor(own) < own).any() for own in (sizes[:100], sizes))
    decades = math.floor(math.log10(least)), math.ceil(math.log10(most))
    return structs.replace(style, whole=whole, decades=decades)


def _as_in_training(values: Floats, style: Style, beyond: int = 0) -> bool:
    low, high = style.decades or (-math.inf, math.inf)
    return bool(low <= np.median(np.log10(np.abs(values))) <= high + beyond)


@dataclass
class NumberColumn:
    column: Written
    trained: Style | None

    @cached_property
    def _parsed(self) -> Numbers:
        return parse_numbers(self.column.shapes) if len(self.column.untyped) else _NO_TEXT

    @cached_property
    def _read(self) -> Flags:
        return readable(self._parsed.readings) if len(self.column.untyped) else np.zeros(0, bool)

    @cached_property
    def _unit(self) -> int:
        """The commonest, or 0 if no cell has one."""
        counts = np.bincount(self._parsed.unit[self._read], minlength=1)
        counts[0] = 0
        return int(counts.argmax())

    def is_likely(self) -> bool:
        """A few cells such as `1 day` and `1 week`, or `16GB` and `32GB`, are levels."""
        parsed, bare = self._parsed, not is_factor(self._parsed.units[self._unit])
        alike = (parsed.unit == self._unit) | (
            (parsed.unit == 0) & (bare | (parsed.readings["."] == 0))
        )
        if self.column.mostly(self._read & alike & ~parsed.attached, "number"):
            return True
        return self.column.mostly(self._read, "number") and self.column.distinct() > FEW_LEVELS

    def _is_named(self, unit: str) -> bool:
        """As in `mass (kg)` or `mass_kg`."""
        return re.split(r"[\s()\[\]_,]+", self.column.name.lower().strip(" )]"))[-1] == unit.lower()

    def _check_units(self) -> str:
        parsed, column = self._parsed, self.column
        if len(parsed.units) == 1:  # No cell has one.
            return parsed.units[0]
        unit, sizes = parsed.units[self._unit], np.abs(np.fmin(*parsed.readings.values()))
        counted = self._read & (sizes > 0) & (sizes < np.inf)  # Zero is zero in any unit.
        bare, marked = (counted & (parsed.unit == own) for own in (0, self._unit))
        # Among 12, 64 and 36, `11 months` says that the others are not months.
        exception = bare.sum() > marked.sum() and not (is_currency(unit) or self._is_named(unit))
        other = counted & ~bare & ~marked
        if unit and (exception or is_factor(unit)) and bare.any():
            other |= marked if exception else bare
        if other.any():
            remedy = f"write them all in one{column.or_as_levels}"
            raise column.error(other, "the column mixes units, and this number has another", remedy)
        return unit

    def _may_have_meant(self, unit: str, trained: Style) -> bool:
        """Whether the training's bare numbers were in this unit."""
        name = self.column.name
        if unit == "%":
            return (trained.decades or (0, 0))[1] <= 0 and not re.search("(?i)%|pct|percent", name)
        return currencies_in(name) <= {unit} if is_currency(unit) else self._is_named(unit)

    def _check_trained_unit(self, unit: str, values: Floats, trained: Style) -> None:
        then, known = trained.unit, np.abs(values) > 0
        if then is None or unit == then or not known.any():
            return
        if unit:
            same = not then and self._may_have_meant(unit, trained)
        else:  # A workbook stores 15% as 0.15.
            largest = 10.0 ** max(0, (trained.decades or (0, 0))[1])
            typed = self.column.cells.mark is None and not self._read.any()
            shares = then == "%" and typed and np.abs(values[known]).max() <= largest
            same = shares or not is_factor(then)
        if not same:
            as_then = f"in {then}" if then else "with no unit"
            cause = "this number has another unit than the column had in training"
            raise self.column.error(known, cause, f"convert the column, and write it {as_then}")

    def _look_grouped(self, unclear: Flags, trained: Style) -> bool:
        """Whether cells such as 4.500 look like thousands. Alone, they are usually decimals."""
        readings = np.abs([*self._parsed.readings.values()])
        bare, thousands = readings[0, self._read & ~unclear], readings[:, unclear].max(axis=0)
        if (bare >= 1000).any():
            return False
        # No program that writes 850 without decimals writes 4.5 as 4.500. But 0 and 999 may be
        # codes among decimals.
        usual = bare[(bare >= 10) & (bare != 99) & (bare != 999)]
        uneven = len(usual) and (
            (thousands % 10 == 0).any() or 1000 * usual.max() > thousands.max()
        )
        round_ones = len(bare) and 2 * np.count_nonzero(thousands % 100 == 0) > len(thousands)
        euros = "€" in self._parsed.units and trained.unit != "€"
        return bool(uneven or round_ones or (euros and readings[0, unclear][0] < thousands[0]))

    def _is_doubtful(self, mark: str, unclear: Flags, trained: Style) -> bool:
        """Whether the file's look, or the training's values, speak against this mark."""
        own, other = (np.abs(self._parsed.readings[x][unclear]) for x in (mark, *{*MARKS} - {mark}))
        separator = self.column.sheet.separator
        if separator != trained.separator and _USUAL_MARKS.get(separator, mark) != mark:
            return True
        if (own > other).any():
            if not trained.grouped:
                return True
        elif self._look_grouped(unclear, trained) or (
            trained.whole and _as_in_training(other, trained, 1)
        ):
            return True
        return _as_in_training(other, trained) and not _as_in_training(own, trained)

    def _mark(self) -> str:
        """Its own cells settle it, then the user's word, then the other columns and the model."""
        column, readings = self.column, self._parsed.readings
        own, given = evidence(readings) if len(self._read) else {}, column.reading.decimal_mark
        if own and not column.reading.strict:
            return max(own, key=own.__getitem__)
        unclear = self._read & (readings["."] != readings[","])
        if given:
            column.check_meant(
                "decimal_mark", unclear & (not column.reading.strict), column.file_marks
            )
            return given
        trained, shown = self.trained or Style(), column.file_marks()
        marks = shown | {trained.decimal_mark} - {""}
        if not unclear.any():
            return next(iter(marks)) if len(marks) == 1 else ""
        if len(marks) == 1 and (shown or not self._is_doubtful(min(marks), unclear, trained)):
            return marks.pop()
        if not marks and not self._is_doubtful(".", unclear, trained):
            return "."
        cause = "this number can be read in two ways, with decimals or with thousands"
        raise column.error(unclear, cause, _PASS_A_MARK)

    def read(self) -> tuple[Floats, Style]:
        column, parsed = self.column, self._parsed
        column.check_all(self._read, "number")
        unit, mark = self._check_units(), column.cells.mark or self._mark()
        values = column.completed(parsed.readings[mark or "."], "number")
        if self.trained:
            self._check_trained_unit(unit, values, self.trained)
        style = Style(decimal_mark=mark, unit=unit, separator=column.sheet.separator)
        if parsed.grouped.any():
            smaller = np.abs(values[: len(parsed.unit)]) < 1000
            style = structs.replace(style, grouped=bool((parsed.grouped & ~smaller).any()))
        return values, style
