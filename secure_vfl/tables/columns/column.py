"""A column once it is read: numbers, dates or levels."""

from dataclasses import dataclass, field, replace
from typing import Literal, TypeAlias

from secure_vfl.arrays import Floats, Rows
from secure_vfl.tables.remembered import Style

MAX_LEVELS = 500
LARGEST_NUMBER = 1e150  # Its square is still a float.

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
