"""Numbers and dates that stand for "missing", as −9999 and 9999-12-31 do.

A value is such a code if it looks like one, and lies far outside the column's other values.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from secure_vfl.arrays import Floats
from secure_vfl.tables.cells import Flags
from secure_vfl.tables.remembered import Style
from secure_vfl.tables.spelling.dates import DAY_FIRST, USUAL_FIRST_YEAR, in_days, parse_dates
from secure_vfl.tables.spelling.numbers import parse_numbers
from secure_vfl.tables.spelling.shapes import Shapes

FEWEST_OTHERS = 10  # Fewer values do not show what is far.
_NUMBER = re.compile(
    r"-?(?:9{2,}(?:\.9+)?|9+[5-8]|9+\.9+|([6-8])\1{2,}|9999[0-9]{4}|99990+)|-[1-9]|-([6-8])\2|9"
)
_LIMITS = {2**k + step for k in (15, 16, 31, 32, 63) for step in (-1, 0)}  # Of whole numbers.
_FILL = re.compile(r"1e\+([2-9][0-9]|[0-9]{3})|9\.97e\+36|3\.4e\+38|1\.8e\+308")  # As in netCDF.
_DAYS = in_days(  # The first and the last days of common programs, and what people type for those.
    *("1899-12-30", "1899-12-31", "1900-01-01", "1901-01-01", "1904-01-01", "1960-01-01"),
    *("1969-12-31", "1970-01-01", "2038-01-19", "2049-12-31", "2050-01-01", "2050-12-31"),
    *("2079-06-06", "2099-01-01", "2099-12-31", "2100-01-01", "2100-12-31", "2199-12-31"),
)
_FIRST_DAY, _LAST_DAY = in_days("1800-01-01", "2200-01-01")


class _Far(NamedTuple):
    """In multiples of the range of the other values."""

    repeated: float
    single: float


_FAR = {False: _Far(3, 100), True: _Far(0.5, 10)}  # Dates have no long tails.


def looks_like_a_code(value: float, dates: bool) -> bool:
    if not np.isfinite(value):
        return False
    if dates:
        return value // 1 in _DAYS or not _FIRST_DAY < value // 1 < _LAST_DAY
    if _FILL.fullmatch(f"{abs(value):.3g}") or abs(value) in _LIMITS:
        return True
    return bool(_NUMBER.fullmatch(f"{value:.7g}" if value % 1 else f"{value:.0f}"))


def _fences(low: float, high: float, reach: float, dates: bool) -> tuple[float, float]:
    """Where no other number is negative, a code from −77 down is far, whatever their range."""
    below, above = low - reach * (high - low), high + reach * (high - low)
    return max(below, -10) if low >= 0 and not dates else below, above


def find(values: Floats, dates: bool) -> tuple[tuple[float, ...], tuple[float, float] | None]:
    """The codes in a column, and the fences beyond which even one such cell is a code."""
    if np.isnan(low := float(np.fmin.reduce(values, initial=np.nan))):
        return (), None
    high = float(np.fmax.reduce(values))
    suspects: dict[float, int] = {}
    if looks_like_a_code(low, dates) or looks_like_a_code(high, dates):
        distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
        first, last = 0, len(distinct) - 1
        while last - first > 1 and looks_like_a_code(distinct[last], dates):
            last -= 1
        while last - first > 1 and looks_like_a_code(distinct[first], dates):
            first += 1
        if counts[first : last + 1].sum() < FEWEST_OTHERS:
            return (), None
        low, high = float(distinct[first]), float(distinct[last])
        outward = [*range(first)[::-1], *range(last + 1, len(distinct))]
        suspects = {float(distinct[k]): int(counts[k]) for k in outward}
    codes, far = [], _FAR[dates]
    for value, count in suspects.items():
        below, above = _fences(low, high, far.repeated if count > 1 else far.single, dates)
        if below <= value <= above:  # A real value, such as a top code.
            low, high = min(low, value), max(high, value)
        else:
            codes.append(value)
    spread = low < high and np.isfinite(high - low)
    return tuple(codes), _fences(low, high, far.single, dates) if spread else None


def coded(values: Floats, style: Style, dates: bool) -> Flags:
    """The cells that hold a code. No row has a say in how another is read."""
    codes = [*style.codes]
    if style.fences:
        beyond = values[(values < style.fences[0]) | (values > style.fences[1])]
        codes += [value for value in {*beyond.tolist()} if looks_like_a_code(value, dates)]
    return np.isin(values, codes) if codes else np.zeros(len(values), bool)


def values_of(words: Sequence[str], dates: bool) -> list[float]:
    """Of those that are numbers, or dates."""
    if not words:
        return []
    shapes = Shapes(words)
    values = (
        parse_dates(shapes, USUAL_FIRST_YEAR).readings[DAY_FIRST]
        if dates
        else parse_numbers(shapes).readings["."]
    )
    return [*values[np.isfinite(values)].tolist()]


def written(value: float, dates: bool) -> str:
    return str(np.datetime64(int(value // 1), "D")) if dates else f"{value:.10g}"
