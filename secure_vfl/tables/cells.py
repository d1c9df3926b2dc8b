"""One column of a file. What the file stores as a number, a date or a flag stays one."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from functools import cache, cached_property
from numbers import Real
from typing import Any, Literal, TypeAlias, cast

import numpy as np
from numpy.typing import NDArray

from secure_vfl.arrays import Floats, Rows

TEXT = np.dtypes.StringDType()
Text: TypeAlias = NDArray[Any]
Flags: TypeAlias = NDArray[np.bool_]
Stored: TypeAlias = Literal["number", "date", "flag"]

EXACT_WHOLE = 2.0**53  # From here on, neighbouring whole numbers are one float of 64 bits.
DAY, EPOCH = timedelta(days=1), datetime(1970, 1, 1, tzinfo=UTC)
# A workbook's reader puts these in the place of a cell that has no value.
ERROR, UNSAVED = "#ERROR!", "#UNSAVED!"
_ERRORS = ERROR, "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!"
FAULTS = {
    **dict.fromkeys(_ERRORS, ("this cell holds a spreadsheet's error", "correct or empty it")),
    UNSAVED: (
        "the formulas have no saved values",
        "open the workbook in a spreadsheet program, let it calculate, and save it",
    ),
}


def cell_text(value: object) -> str:
    if value is None:
        return ""
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value).strip()


def _exact_below(kind: Any) -> float:
    return float(2.0 ** (np.finfo(kind).nmant + 1))


def as_text(values: NDArray[np.floating]) -> Text:
    distinct, codes = np.unique(values, return_inverse=True)
    if distinct.dtype != float:  # Simply widened, 0.1 would gain digits.
        distinct = np.where(distinct % 1, distinct.astype(str).astype(float), distinct)
    return np.array(["" if np.isnan(x) else cell_text(x) for x in distinct.tolist()], TEXT)[codes]


def coded(texts: Sequence[Any]) -> tuple[list[Any], Rows]:
    """The distinct ones, and each one's place among them."""
    places = {text: place for place, text in enumerate(dict.fromkeys(texts))}
    return [*places], np.fromiter(map(places.__getitem__, texts), np.int64, len(texts))


@cache
def _stored_as(kind: type) -> Stored | None:
    if issubclass(kind, bool | np.bool_):
        return "flag"
    if issubclass(kind, date):
        return "date"
    return "number" if issubclass(kind, Real | Decimal | timedelta) else None


def _value(cell: Any) -> float:
    """Dates are days since 1970, and durations are days."""
    if isinstance(cell, datetime):
        return (cell.replace(tzinfo=cell.tzinfo or UTC) - EPOCH) / DAY
    if isinstance(cell, date):
        return (cell - EPOCH.date()) / DAY
    return cell / DAY if isinstance(cell, timedelta) else float(cell)


@dataclass(frozen=True, repr=False)
class Cells:
    spell: Callable[[], Text]
    """Gives every cell as text, for a column of IDs or of levels."""
    values: Floats | None = None
    """Of the cells that are `stored` as something other than text, and NaN for the others."""
    stored: Stored = "number"
    others: Text | None = None
    """The text among those, with "" in their places."""
    exact_below: float | None = None
    """If they were stored as floats, the size from which whole numbers may have been rounded."""
    mark: str | None = field(default=None, kw_only=True)
    """If the values were text, the decimal mark that they showed. It is "" for whole numbers."""

    @classmethod
    def of_text(cls, texts: Text) -> "Cells":
        return cls(lambda: texts)

    @classmethod
    def of_floats(cls, values: NDArray[np.floating]) -> "Cells":
        wide = np.asarray(values, float)
        return cls(lambda: as_text(values), wide, exact_below=_exact_below(values.dtype))

    @classmethod
    def of_objects(cls, cells: Sequence[Any]) -> "Cells":
        """Where types are mixed, the commonest stays typed."""
        if (types := Counter(map(type, cells))).keys() == {float}:
            return cls.of_floats(np.array(cells))
        typed = [kind for kind, _ in types.most_common() if _stored_as(kind)]
        if not (stored := _stored_as(typed[0]) if typed else None):
            return cls.of_text(np.array([*map(cell_text, cells)], TEXT))
        kept = {kind for kind in typed if _stored_as(kind) == stored}
        values = np.array([_value(x) if type(x) in kept else np.nan for x in cells])
        others = np.array(["" if type(x) in kept else cell_text(x) for x in cells], TEXT)
        return cls(
            lambda: np.array([*map(cell_text, cells)], TEXT),
            values,
            stored,
            others if (others != "").any() else None,
            min(
                (_exact_below(x) for x in kept if issubclass(x, float | np.floating)), default=None
            ),
        )

    @cached_property
    def texts(self) -> Text:
        return self.spell()

    @property
    def untyped(self) -> Text | None:
        """The cells that are only text, if there are any."""
        return self.texts if self.values is None else self.others

    @cached_property
    def fault(self) -> str | None:
        """A key of `FAULTS` that some cell holds."""
        if (texts := self.untyped) is None:
            return None
        return max(
            FAULTS.keys() & {*texts[np.strings.startswith(texts, "#")].tolist()}, default=None
        )

    def empty(self) -> Flags:
        blank = True if self.untyped is None else self.untyped == ""
        return np.asarray(blank if self.values is None else blank & np.isnan(self.values))

    def blanked(self, texts: Flags) -> "Cells":
        """With these of its untyped cells empty."""
        if self.values is None:
            return Cells.of_text(np.where(texts, "", self.texts))
        spell, others = self.spell, np.where(texts, "", cast(Text, self.others))
        return replace(self, spell=lambda: np.where(texts, "", spell()), others=others)

    def take(self, rows: Rows | Flags) -> "Cells":
        if self.values is None:
            return Cells.of_text(self.texts[rows])
        others, spell = None if self.others is None else self.others[rows], self.spell
        return replace(self, spell=lambda: spell()[rows], values=self.values[rows], others=others)
