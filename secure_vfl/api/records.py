"""What the Python interface gives back: records, and warnings."""

import warnings
from collections.abc import Iterable
from typing import Any

from sklearn.exceptions import ConvergenceWarning

from secure_vfl.jobs.advice import STOPPED
from secure_vfl.stores.record import Summary


class Records(list[dict[str, Any]]):
    """One dictionary for each row of a table, so that `pandas.DataFrame(records)` is that table."""

    def __init__(self, rows: Iterable[dict[str, Any]], summary: dict[str, Any]) -> None:
        super().__init__(rows)
        self.summary = summary
        """What the command prints with `--json`."""


def warn_of(summary: Summary, depth: int = 3) -> None:
    for warning in summary["warnings"]:
        stopped = warning.startswith(STOPPED)
        warnings.warn(warning, ConvergenceWarning if stopped else UserWarning, depth)
