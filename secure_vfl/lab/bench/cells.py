"""What the runner needs of a cell."""

from typing import Any, TypeAlias

from secure_vfl.typed import Record

Row: TypeAlias = dict[str, Any]
"""Columns whose names start with an underscore stay out of results.csv."""


class Cell(Record, frozen=True, kw_only=True):
    repeat: int = 0
    """Also its seed."""

    @property
    def timed(self) -> bool:
        """Whether it must have the machine to itself."""
        return False

    @property
    def group(self) -> tuple[str, int]:
        """Cells of one group share their data."""
        return "", 0

    def labels(self) -> Row:
        """Its settings. Raises if they are not valid."""
        raise NotImplementedError

    def run(self) -> Row:
        raise NotImplementedError

    def priced(self, row: Row) -> Row:
        """Adds computed costs. It runs after all cells, while the machine is quiet."""
        return row
