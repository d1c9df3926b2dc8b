"""What the functions that stand for commands return."""

from collections.abc import Iterable
from typing import Any


class Records(list[dict[str, Any]]):
    """One dictionary for each row of a table, so that `pandas.DataFrame(records)` is that table."""

    def __init__(self, rows: Iterable[dict[str, Any]], summary: dict[str, Any]) -> None:
        super().__init__(rows)
        self.summary = summary
        """What the command prints with `--json`."""
