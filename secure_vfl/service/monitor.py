"""How the latest rows and scores compare with those of training."""

from collections import deque

import numpy as np

from secure_vfl.arrays import Floats, Rows
from secure_vfl.stores.parts import ModelPart
from secure_vfl.tables.columns.column import Column
from secure_vfl.tables.features.stability import Reference, Stability
from secure_vfl.tables.table import Table

WINDOW, LATEST, FEWEST = 10_000, 1000, 100  # Rows.


class _Window:
    """It keeps only each row's bin."""

    def __init__(self, reference: Reference) -> None:
        self._reference, self._count = reference, 0
        self._bins: Rows = np.zeros(WINDOW, np.int64)

    def add(self, column: Column) -> None:
        bins = self._reference.bins(column)
        self._bins.put(np.arange(self._count, self._count + len(bins)), bins, mode="wrap")
        self._count += len(bins)

    def stability(self) -> Stability | None:
        return self._reference.of_bins(self._bins[: self._count]) if self._count >= FEWEST else None


class Monitor:
    def __init__(self, part: ModelPart) -> None:
        self.run, self._known = part.run, deque[bool](maxlen=LATEST)
        references = ((x.column, Reference.of(x)) for x in part.widest.encoders)
        self._columns = {name: _Window(reference) for name, reference in references if reference}
        self._scores = [_Window(Reference.of_numbers(x)) for x in part.score_profiles]

    def add(self, table: Table, scores: Floats) -> None:
        """The `scores` are those of its rows that the partners know."""
        for name, window in self._columns.items():
            window.add(table.columns[name])
        for window, values in zip(self._scores, np.atleast_2d(scores.T), strict=False):
            window.add(Column("number", values))

    def asked(self, people: int, known: int) -> None:
        self._known.extend([False] * (people - known) + [True] * known)

    def unknown_share(self) -> float:
        """Of the latest people, those whom some partner lacked."""
        return self._known.count(False) / len(self._known) if len(self._known) >= FEWEST else 0

    def of_columns(self) -> dict[str, Stability]:
        found = ((name, window.stability()) for name, window in self._columns.items())
        return {name: stability for name, stability in found if stability}

    def of_the_score(self) -> Stability | None:
        """Of several classes, that of the one that has moved most."""
        return max(filter(None, (window.stability() for window in self._scores)), default=None)
