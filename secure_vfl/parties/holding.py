"""What a party derives from its training rows before anything is sent."""

from functools import cached_property

import numpy as np

from secure_vfl.arrays import Floats, Rows
from secure_vfl.coresets.samplers import Scored, score_rows
from secure_vfl.errors import DataError
from secure_vfl.parties.encoding import Encoding
from secure_vfl.parties.labels import Target
from secure_vfl.parties.table import Table
from secure_vfl.settings import Settings


class Holding:
    def __init__(self, table: Table, benchmark_classes: Floats | None = None) -> None:
        self.table, self._classes = table, benchmark_classes
        self.target = Target.fit(table.labels) if table.labels else None
        self._scores: dict[tuple[str, float], Floats] = {}
        self.check_classes(
            slice(None), "the training rows hold", "lower --test-fraction, or check the IDs"
        )

    @cached_property
    def encoding(self) -> Encoding:
        return Encoding.fit(self.table)

    def rarer_class(self, rows: Rows | slice) -> int | None:
        """How many of these rows it has. None without classes."""
        labels = self.table.labels
        if not (labels and labels.classes):
            return None
        return int(np.bincount(labels.values[rows].astype(int), minlength=2).min())

    def check_classes(self, rows: Rows | slice, subject: str, remedy: str) -> None:
        if self.table.labels and self.rarer_class(rows) == 0:
            cause = f"{subject} only one class of the label {self.table.labels.name!r}"
            raise DataError(f"{self.table.source}: {cause}", remedy)

    def block(self, encoding: Encoding, table: Table) -> Floats:
        """Its columns of the joint matrix. The label party's end with the intercept and target."""
        x = encoding.apply(table)
        if self.target and table.labels:
            return np.column_stack([x, np.ones(len(x)), self.target.encode(table.labels)])
        return x

    def scores(self, settings: Settings) -> Floats:
        key = settings.sampler, settings.strength
        if key not in self._scores:
            x = self.block(self.encoding, self.table)
            if self.target and self.target.classes:
                x = x[:, :-1]  # The logistic loss sees a label only as a row's sign.
            strengths = settings.strength * (np.arange(x.shape[1]) < len(self.encoding.features))
            self._scores[key] = score_rows(settings.sampler, Scored(x, strengths, self._classes))
        return self._scores[key]
