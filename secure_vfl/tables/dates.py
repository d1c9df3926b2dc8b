"""Dates as people write them, as days since 1970."""

import re
from datetime import UTC, date, datetime, timedelta

ORDERS = ("day-first", "month-first")

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_PART = rf"\d{{1,4}}|(?:{'|'.join(_MONTHS)})[a-z]{{0,6}}"
_SHAPE = re.compile(
    rf"({_PART})([-/.]|\.? )({_PART})(?:st|nd|rd|th)?(?:[-/.]|[.,]? )(\d{{1,4}})"
    r"(?:(?:t|,? )(\d\d?):(\d\d)(?::(\d\d(?:\.\d+)?))? ?(am|pm)? ?(z|utc|[-+]\d\d(?::?\d\d)?)?)?",
    re.ASCII,
)
_EPOCH = date(1970, 1, 1)


def _day_fraction(hour: str, minute: str, second: str, half: str, zone: str) -> float:
    hours = int(hour) % 12 + 12 * (half == "pm") if half else int(hour or 0)
    moment = timedelta(hours=hours, minutes=int(minute or 0), seconds=float(second or 0))
    if zone[:1] in ("+", "-"):
        midnight = datetime.fromisoformat(f"1970-01-01T00:00{zone}")
        moment += midnight - datetime(1970, 1, 1, tzinfo=UTC)
    return moment / timedelta(days=1)


def _days(year: str, month: str, day: str) -> int:
    if len(year) not in (2, 4):
        raise ValueError("not a year")
    century = 0 if len(year) == 4 else 1900 if int(year) >= 69 else 2000  # As POSIX has it.
    number = int(month) if month.isdecimal() else _MONTHS.index(month[:3]) + 1
    return (date(century + int(year), number, int(day)) - _EPOCH).days


def parse_date(text: str) -> dict[str, float]:
    """Its value under each order that makes sense of it. Empty if it is no date."""
    shape = _SHAPE.fullmatch(text.lower())
    if not shape:
        return {}
    first, separator, second, third, *clock = shape.groups("")
    day_first, month_first = (third, second, first), (third, first, second)
    if first.isalpha():
        day_first = month_first
    elif len(first) == 4:
        day_first = month_first = (first, second, third)
    elif second.isalpha() or separator.startswith("."):
        month_first = day_first
    readings = {}
    for order, parts in zip(ORDERS, (day_first, month_first), strict=True):
        try:
            readings[order] = _days(*parts) + _day_fraction(*clock)
        except ValueError:
            continue
    return readings
