"""What a party derives from its training rows before anything is sent."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any, TypeVar, cast

import numpy as np

from secure_vfl.arrays import Floats, Rows, views
from secure_vfl.coresets.scores import OwnColumns, Score, score_rows
from secure_vfl.errors import DataError
from secure_vfl.settings import Schema
from secure_vfl.tables.encoding import Encoding
from secure_vfl.tables.labels import Target
from secure_vfl.tables.on_disk import DiskColumns
from secure_vfl.tables.schema import public_encoding
from secure_vfl.tables.table import Table
from secure_vfl.workers import each

T = TypeVar("T")
BLOCK_CELLS = 2_500_000


def _block(encoding: Encoding, target: Target | None, table: Table) -> Floats:
    x = encoding.apply(table)
    if target and table.labels:
        return np.column_stack([x, np.ones(len(x)), target.encode(table.labels)])
    return x


def _scored_block(encoding: Encoding, target: Target | None, table: Table) -> Floats:
    # A loss for two classes sees a label only as a row's sign.
    return _block(encoding, target, table)[:, : -1 if target and target.classes else None]


def _read_and_apply(
    function: Callable[[Floats], Floats], encoding: Encoding, target: Target | None, table: Table
) -> Floats:
    columns = cast(DiskColumns, table.columns).in_memory()
    return function(_scored_block(encoding, target, replace(table, columns=columns)))


class LocalData:
    def __init__(
        self,
        table: Table,
        party: str = "",
        schema: Schema | None = None,
        benchmark_classes: Floats | None = None,
    ) -> None:
        self.table, self.public, self._classes = table, schema is not None, benchmark_classes
        self.target = Target.fit(table.labels) if table.labels else None
        self._known: dict[Hashable, Any] = {}
        if schema is not None:
            self.encoding, self.target = public_encoding(schema, party, table)
        self.check_classes(
            slice(None), "the training rows hold", "lower ⟨test_fraction⟩, or check the IDs"
        )

    @cached_property
    def encoding(self) -> Encoding:
        return Encoding.fit(self.table)

    @property
    def strata(self) -> Floats | None:
        """At the label party, each row's class. Numeric labels are all in one."""
        labels = self.table.labels
        return labels.values * bool(labels.classes) if labels else None

    def rarer_class(self, rows: Rows | slice) -> int | None:
        """How many of these rows it has. None without classes, or if nothing may depend on it."""
        labels = self.table.labels
        if self.public or not (labels and labels.classes):
            return None
        positives = int(np.count_nonzero(values := labels.values[rows]))
        return min(positives, len(values) - positives)

    def check_classes(self, rows: Rows | slice, subject: str, remedy: str) -> None:
        if self.table.labels and self.rarer_class(rows) == 0:
            cause = f"{subject} only one class of the label {self.table.labels.name!r}"
            raise DataError(f"{self.table.source}: {cause}", remedy)

    def block(self, encoding: Encoding, table: Table) -> Floats:
        """Its columns of the joint matrix. The label party's end with the intercept and target."""
        return _block(encoding, self.target, table)

    def once(self, work: Callable[..., T], *arguments: Hashable) -> T:
        """`work(self, *arguments)`, which a benchmark's later runs on these rows get free."""
        if (key := (work, *arguments)) not in self._known:
            self._known[key] = work(self, *arguments)
        return cast(T, self._known[key])

    def scores(self, score: Score, strength: float) -> Floats:
        return self.once(LocalData._score, score, strength)

    def _score(self, score: Score, strength: float) -> Floats:
        table, encoding, target = self.table, self.encoding, self.target
        features = len(encoding.features)
        width = features + (0 if not target else 1 if target.classes else 2)
        strengths = np.where(np.arange(width) < features, strength, 0.0)
        block_rows = BLOCK_CELLS // (width + 1)
        if not isinstance(table.columns, DiskColumns):
            x = views(_scored_block(encoding, target, table), block_rows)

            def from_memory(function: Callable[[Floats], Floats]) -> Iterator[Floats]:
                return each(function, [(block,) for block in x], holds_gil=False)

            return score_rows(score, OwnColumns(from_memory, strengths, self._classes))

        order = np.argsort(table.columns.lines, kind="stable")  # So each block is one stretch.

        def from_disk(function: Callable[[Floats], Floats]) -> Iterator[Floats]:
            parts = (table.take(rows) for rows in views(order, block_rows))
            tasks = ((function, encoding, target, part) for part in parts)
            return each(_read_and_apply, tasks, holds_gil=False)

        in_file_order = score_rows(score, OwnColumns(from_disk, strengths))
        scores = np.empty_like(in_file_order)
        scores[order] = in_file_order
        return scores
