"""Settles a column's order of day and month and its century, or says that they are unclear."""

from dataclasses import dataclass
from datetime import date
from functools import cached_property

import numpy as np
from msgspec import structs

from secure_vfl.arrays import Floats
from secure_vfl.tables.cells import Flags
from secure_vfl.tables.columns.written import Written
from secure_vfl.tables.remembered import Style
from secure_vfl.tables.spelling.dates import (
    DAY_FIRST,
    MONTH_FIRST,
    USUAL_FIRST_YEAR,
    YEAR_FIRST,
    Dates,
    parse_dates,
    year_of,
)
from secure_vfl.tables.spelling.numbers import evidence, readable

MOST_YEARS_AHEAD, WIDEST_WITH_A_FUTURE, MONTHS = 20, 60, 12
MOST_OF_A_MONTH = 22  # days


def described(days: Floats, style: Style) -> Style:
    """Unless the user has said, two-digit years will lie around these days."""
    if style.first_year or not len(known := days[np.isfinite(days)]):
        return style
    return structs.replace(style, first_year=year_of((known.min() + known.max()) / 2) - 50)


def _day_of_month(days: Floats) -> Floats:
    whole = np.floor(days).astype(np.int64).astype("M8[D]")
    return np.asarray((whole - whole.astype("M8[M]")).astype(float) + 1)


@dataclass
class DateColumn:
    column: Written
    trained: Style | None

    @property
    def _first_year(self) -> int:
        return self.column.reading.first_year or (self.trained.first_year if self.trained else 0)

    @cached_property
    def _parsed(self) -> Dates:
        first_year = self._first_year or USUAL_FIRST_YEAR
        return parse_dates(self.column.shapes, first_year, compact=not self.column.free)

    @cached_property
    def _read(self) -> Flags:
        return readable(self._parsed.readings)

    def _are_seasons(self) -> bool:
        """As 2009-10 and 2010-11 are."""
        if not {*self.column.shapes.texts} & {"9999-99", "9999/99"}:
            return False
        texts = {*self.column.untyped[self.column.filled].tolist()}
        seasons = [x for x in texts if x[:4].isdecimal() and x[5:] == f"{int(x[:4]) + 1}"[2:]]
        return len(seasons) == len(texts) > 1

    def is_likely(self) -> bool:
        return self.column.mostly(self._read, "date") and not self._are_seasons()

    def _check_not_codes(self, values: Floats) -> None:
        parsed, read = self._parsed, self._read
        name = self.column.name
        either = f"pass ⟨date={name!r}⟩ if they are dates, or else ⟨categorical={name!r}⟩"
        if parsed.like_a_day[read].all():
            cause = "this could be a month with its year, or with a day"
            raise self.column.error(read, cause, either.replace("dates", "months and years"))
        if not parsed.like_a_code[read].all():
            return
        days, padded = _day_of_month(values[read]), parsed.padded[read].any()
        monthly = (days == 1).all() or bool(self.column.reading.date_order)
        varied = padded or len(np.unique(days)) > MONTHS
        if not ((padded and monthly) or (varied and days.max() > MONTHS)):
            raise self.column.error(read, "this could be a date or a code", either)

    def _may_be_year_first(self, usual: dict[str, Floats], new_form: bool) -> bool:
        """As 24-03-15 is, unless only the usual reading has days all through the month."""
        values, read = self._parsed.readings[YEAR_FIRST][self._read], readable(usual)[self._read]
        if np.isnan(values).any() or not read.all() or new_form:
            return not np.isnan(values).any()
        spans = [np.ptp(own[self._read]) for own in usual.values()]
        span = np.nanmin([*spans, np.inf])
        if span == np.inf:
            return False
        parsed = self._parsed
        if not (parsed.separators and parsed.short[self._read].all()) or parsed.dotted.any():
            return bool(3 * np.ptp(values) < span)
        days = [
            _day_of_month(x[self._read])
            for x in usual.values()
            if not np.isnan(x[self._read]).any()
        ]
        if all((x == 1).all() or np.ptp(x) >= MOST_OF_A_MONTH for x in days):
            return bool(np.ptp(_day_of_month(values)) >= MOST_OF_A_MONTH)
        return bool(np.ptp(values) < 3 * span)

    def _order(self) -> str:
        """Its own cells settle it, then the user's word, then the other columns and the model."""
        column, readings = self.column, self._parsed.readings
        given, style = column.reading.date_order, self.trained or Style()
        # Another separator means another program, which may have another order.
        trained = style.date_order * (self._parsed.separators <= {style.separator or "/"})
        usual = {order: readings[order] for order in (DAY_FIRST, MONTH_FIRST)}
        if (given or trained) == YEAR_FIRST and not np.isnan(
            readings[YEAR_FIRST][self._read]
        ).any():
            return YEAR_FIRST
        ask = f"pass ⟨date_order={DAY_FIRST}⟩, {MONTH_FIRST} or {YEAR_FIRST}"
        new_form = bool(self.trained and self._parsed.separators == {"-"} != {style.separator})
        if not (given or trained) and self._may_be_year_first(usual, new_form):
            raise column.error(self._read, "this date may begin with its year", ask)
        if own := evidence(usual):
            return max(own, key=own.__getitem__)
        unclear = self._read & (usual[DAY_FIRST] != usual[MONTH_FIRST])
        if given in usual:
            column.check_meant("date_order", unclear, column.file_orders)
            return given
        if not unclear.any():  # 02/02/2024 shows no order, and a model must not claim one.
            return ""
        if self._parsed.dotted[unclear].all() and trained != MONTH_FIRST:
            return DAY_FIRST
        if len(orders := (column.file_orders() | {trained}) - {"", YEAR_FIRST}) != 1:
            raise column.error(unclear, "this date can be read in two ways", ask)
        return orders.pop()

    def _check_century(self, values: Floats) -> None:
        """Years 00 to 68 are taken for this century's, unless that looks wrong."""
        short, now = self._parsed.short & self._read, date.today().year
        if self._first_year or not short.any():
            return
        latest, earliest = year_of(values[short].max()), year_of(values[short].min())
        wide = latest > now and latest - earliest > WIDEST_WITH_A_FUTURE
        if wide or latest > now + MOST_YEARS_AHEAD:
            raise self.column.error(
                short & (values == values[short].max()),
                "this two-digit year could be in either century",
                "name the earliest year that it could be, as in ⟨first_year=1930⟩",
            )

    def read(self) -> tuple[Floats, Style]:
        column = self.column
        column.check_all(self._read, "date")
        order = self._order() if (written := self._read.any()) else ""
        values = column.completed(self._parsed.readings[order or DAY_FIRST], "date")
        if written and column.free and column.cells.values is None:
            self._check_not_codes(values)
        if written:
            self._check_century(values)
        style = Style(
            date_order=order or column.reading.date_order or "",
            first_year=column.reading.first_year or 0,
            separator=min(self._parsed.separators, default=""),
        )
        return values, style
