"""Dates as people write them, as days since 1970."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from secure_vfl.arrays import Floats, Rows
from secure_vfl.tables.cells import Flags
from secure_vfl.tables.spelling.shapes import Shape, Shapes

ORDERS = DAY_FIRST, MONTH_FIRST, YEAR_FIRST = "day-first", "month-first", "year-first"
USUAL_FIRST_YEAR = 1969  # As POSIX has it.

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_NAME = rf"(?:{'|'.join(_MONTHS)})[a-z]{{0,6}}"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6},? )?"
_TIME = (
    r"(?P<hour>99?)(?::|\.(?=99\.99))(?P<minute>99)"
    r"(?:[:.](?P<second>99)(?:[.,:](?P<fraction>9{1,12}))?)? ?(?:(?P<half>[ap])\.?m\.?)?"
    r"(?: ?(?P<zone>z|[a-z]{2,5}))?(?: ?(?P<east>[-+])(?P<hours>99?)(?::?(?P<minutes>99))?)?"
    r"(?: ?\[[\w/+-]+\]| \([a-z ]+\)| [a-z]{3,5}| [a-z]+/[\w/-]+)?"
)
_CLOCK = rf"(?:(?:[-t:_]|,? +(?:at )?){_TIME})?"
# Hours east of UTC. Any other name, such as IST or CST, may mean several zones, and counts as none.
_ZONES = {"cet": 1, "cest": 2, "mez": 1, "mesz": 2, "west": 1, "bst": 1, "eet": 2, "eest": 3}
_ZONES |= {"msk": 3, "sast": 2, "sgt": 8, "hkt": 8, "jst": 9, "kst": 9, "aest": 10, "aedt": 11}
_ZONES |= {"nzst": 12, "nzdt": 13, "est": -5, "edt": -4, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7}
_FLAGS = re.ASCII | re.IGNORECASE
_DAY = re.compile(
    rf"{_WEEKDAY}(?P<a>9{{1,4}}|{_NAME})(?:st|nd|rd|th)?(?P<separator>[-/.]|\.? ) ?"
    rf"(?P<b>9{{1,4}}|{_NAME})(?:st|nd|rd|th)?(?:[-/.]|[.,]? )(?P<c>9{{1,4}}){_CLOCK}",
    _FLAGS,
)
# These have one reading. A month, a quarter or a week stands for its first day.
_PERIODS = [
    re.compile(pattern, _FLAGS)
    for pattern in (
        r"(?P<year>9999)[-/m](?P<month>99?)",
        r"(?P<month>99?)[-/](?P<year>9999)",
        rf"(?P<year>9999)[-/ ](?P<month>{_NAME})",
        rf"(?P<month>{_NAME})(?:[-/]|[.,]? )(?P<year>9999|99)",
        r"(?P<year>9999)[-/ ]?q(?P<quarter>9)",
        r"q(?P<quarter>9)[-/ ](?P<year>9999)",
        r"(?P<year>9999)-?w(?P<week>99)",
        rf"(?P<day>99?)(?P<month>{_NAME})(?P<year>9999|99){_CLOCK}",
        rf"{_WEEKDAY}(?P<month>{_NAME}) +(?P<day>99?) {_TIME} (?P<year>9999)",
        r"(?P<year>9999)年(?P<month>99?)月(?:(?P<day>99?)日)?",
    )
]
# These are numbers, unless the column is known to hold dates.
_COMPACT = [
    re.compile(pattern)
    for pattern in (
        r"(?P<year>9999)(?P<month>99)(?P<day>99)?",
        r"(?P<year>9999)\.(?P<month>99)",
        r"(?P<month>99?)\.(?P<year>9999)",
    )
]
_YEARS = range(1800, 2201)  # Outside them, 1234-05 is a code.
_NO_DAY = -719_162.0  # 0001-01-01, a code for "missing". It stands for MySQL's 0000-00-00 too.


class Dates(NamedTuple):
    readings: dict[str, Floats]
    """Each cell's value under each order, or NaN where that makes no sense of it."""
    short: Flags
    """Whether its year has two digits."""
    dotted: Flags
    like_a_code: Flags
    """As 1.2.10 and 10-11-12 are."""
    like_a_day: Flags
    """As Oct-16 is, which may also be a month of 2016."""
    padded: Flags
    """Whether its day or its month begins with 0."""
    separators: set[str]
    """Of the cells whose day and month are both numbers, and come first."""


def year_of(days: float) -> int:
    return int(1970 + days // 365.2425)


def in_days(*dates: str) -> list[float]:
    return [float(np.datetime64(day, "D").astype(int)) for day in dates]


def _day_fraction(shape: Shape) -> Floats:
    match, part = shape.match, shape.whole
    hours = part("hour")
    if match["half"]:
        hours = hours % 12 + (12 if match["half"].lower() == "p" else 0)
    zone = (-1 if match["east"] == "-" else 1) * (60 * part("hours") + part("minutes"))
    if not match["east"]:
        zone += 60 * _ZONES.get((match["zone"] or "").lower(), 0)
    seconds = 60 * (60 * hours + part("minute") - zone) + part("second")
    fraction = np.round(part("fraction") / 10 ** len(match["fraction"] or ""), 6)
    return np.asarray((seconds + fraction) / 86_400)


def _month(shape: Shape, group: str) -> Rows:
    name = shape.match[group][:3].lower()
    return shape.whole(group) + (_MONTHS.index(name) + 1 if name.isalpha() else 0)


def _year(shape: Shape, group: str, first_year: int) -> Rows:
    """It is 0 where there is none."""
    year, digits = shape.whole(group), shape.match[group].count("9")
    return first_year + (year - first_year) % 100 if digits == 2 else year * (digits == 4)


def _days(year: Rows, month: Rows, day: Rows | int) -> Floats:
    start, end = (
        (12 * (year - 1970) + month - k).astype("M8[M]").astype("M8[D]").astype(float)
        for k in (1, 0)
    )
    real = (year > 0) & (month >= 1) & (month <= 12) & (day >= 1) & (day <= end - start)
    return np.where(real, start + day - 1, np.where(year | month | day, np.nan, _NO_DAY))


def _period(shape: Shape, first_year: int) -> Floats:
    groups, year = shape.match.groupdict(), _year(shape, "year", first_year)
    if not groups.get("day"):
        year *= (year >= _YEARS.start) & (year < _YEARS.stop)
    if "week" in groups:  # The first ISO week has 4 January, and 1 January 1970 was a Thursday.
        fourth, week = _days(year, np.ones_like(year), 4), shape.whole("week")
        return np.where(
            (week >= 1) & (week <= 53), fourth - (fourth + 3) % 7 + 7 * (week - 1), np.nan
        )
    month = 3 * shape.whole("quarter") - 2 if "quarter" in groups else _month(shape, "month")
    days = _days(year, month, shape.whole("day") if groups.get("day") else 1)
    return days + _day_fraction(shape) if groups.get("hour") else days


def _orders(shape: Shape) -> Iterator[tuple[str, str]]:
    """Each order, with the groups that it takes for the year, the month and the day."""
    a, b, c = shape.match.group("a", "b", "c")
    fixed = "cab" if a.isalpha() else "abc" if len(a) == 4 else ""
    yield DAY_FIRST, fixed or "cba"
    yield MONTH_FIRST, fixed or ("cba" if b.isalpha() else "cab")
    if fixed or len(c) == 4 or (len(a) == len(c) == 2 <= len(b)):
        yield YEAR_FIRST, fixed or ("cba" if b.isalpha() and len(c) == 4 else "abc")


def are_compact_dates(values: Floats) -> bool:
    """Whether these numbers all look like 20240131, like 202401, like 2024.01 or like 1.2024."""
    known = np.unique(values[:10_000][~np.isnan(values[:10_000])])
    if len(known) < 3 or not 1 < known[0] < known[-1] < 1e8:
        return False
    forms = known, 100 * known + 1, 10_000 * known + 1, 1e8 * (known % 1) + 100 * (known // 1) + 1
    for form in forms:
        whole = np.rint(form).astype(np.int64)
        if (
            np.abs(form - whole).max() < 0.01
            and 1900_00_00 < whole.min() < whole.max() < 2100_00_00
        ):
            return not np.isnan(_days(whole // 10_000, whole // 100 % 100, whole % 100)).any()
    return False


def parse_dates(shapes: Shapes, first_year: int, compact: bool = False) -> Dates:
    readings = {order: np.full(len(shapes), np.nan) for order in ORDERS}
    short, dotted, like_a_code, like_a_day, padded = np.zeros((5, len(shapes)), bool)
    found = Dates(readings, short, dotted, like_a_code, like_a_day, padded, set())
    for shape in shapes.matching(_DAY):
        match, rows, clock = shape.match, shape.rows, _day_fraction(shape)
        days: dict[str, Floats] = {}
        for order, groups in _orders(shape):
            year, month, day = tuple(groups)
            if groups not in days:
                parts = _year(shape, year, first_year), _month(shape, month), shape.whole(day)
                days[groups] = _days(*parts) + clock
            readings[order][rows] = days[groups]
        numeric = match["a"].isdecimal() and match["b"].isdecimal() and len(match["a"]) < 4
        short[rows] = two_digits = len(match["c"]) == 2 and match["a"] != "9999"
        found.separators.update({match["separator"]} if numeric else ())
        dotted[rows] = numeric and "." in match["separator"]
        like_a_code[rows] = numeric and two_digits and "/" not in match[0] and not match["hour"]
        for part in (x for x in "ab" if match[x] == "99"):
            padded[rows] |= shape.whole(part) < 10
    for pattern in [*_PERIODS, *_COMPACT * compact]:
        for shape in shapes.matching(pattern):
            values, two_digits = _period(shape, first_year), len(shape.match["year"]) == 2
            for order in ORDERS:
                readings[order][shape.rows] = values
            short[shape.rows] = two_digits
            like_a_day[shape.rows] = two_digits and "day" not in pattern.groupindex
    return found
