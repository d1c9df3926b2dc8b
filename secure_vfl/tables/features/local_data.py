"""What a party derives from its training rows before anything is sent."""

from collections.abc import Callable, Hashable, Iterator
from copy import copy
from dataclasses import replace
from itertools import chain
from typing import Any, TypeVar, cast

import numpy as np

from secure_vfl.agreed.settings import Settings
from secure_vfl.arrays import Floats, Rows, views
from secure_vfl.coresets.scores import LARGEST_SCORE, OwnColumns, Score, score_rows
from secure_vfl.errors import DataError
from secure_vfl.models.newton import Examples
from secure_vfl.models.row_weights import balancing_factors
from secure_vfl.tables.columns.labels import Labels
from secure_vfl.tables.columns.on_disk import DiskColumns
from secure_vfl.tables.features.encoders import people_with_each
from secure_vfl.tables.features.encoding import Encoding
from secure_vfl.tables.features.schema import public_encoding
from secure_vfl.tables.features.target import Target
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


def _in_blocks(table: Table, size: int) -> Iterator[tuple[Rows, Table]]:
    """Some of its rows at a time, in memory."""
    if not isinstance(table.columns, DiskColumns):
        yield from ((rows, table.take(rows)) for rows in views(np.arange(len(table)), size))
        return
    bare = replace(table, columns={})
    for rows, columns in table.columns.blocks(size):
        yield rows, replace(bare.take(rows), columns=columns)


def _read_and_apply(
    function: Callable[[Floats], Floats],
    encoding: Encoding,
    target: Target | None,
    table: Table,
    size: int,
) -> list[Floats]:
    return [function(_scored_block(encoding, target, x)) for _, x in _in_blocks(table, size)]


class LocalData:
    def __init__(
        self,
        table: Table,
        party: str = "",
        settings: Settings | None = None,
        benchmark_classes: Floats | None = None,
    ) -> None:
        schema, self._bins = (settings.schema, settings.bins or 0) if settings else (None, 0)
        self._least = settings.min_support if settings else 0
        self._balanced = bool(settings and settings.class_weight)
        self.table, self.public, self._classes = table, schema is not None, benchmark_classes
        self.target = Target.fit(table.labels) if table.labels else None
        self._known: dict[tuple[Hashable, ...], Any] = {}
        self._encoding: Encoding | None = None
        if schema is not None:
            self._encoding, self.target = public_encoding(schema, party, table)
        self.check_classes(
            slice(None), "the training rows hold", "lower ⟨test_fraction⟩, or check the IDs"
        )
        if table.labels and table.labels.counts and not table.labels.values.any():
            cause = f"every training row has a count of 0 in {table.labels.name!r}"
            raise DataError(f"{table.source}: {cause}", "check the label and the IDs")

    @property
    def encoding(self) -> Encoding:
        """Not a `cached_property`, whose one lock in Python 3.11 makes the parties take turns."""
        if self._encoding is None:
            self._encoding = Encoding.fit(self.table, self._bins, self._least)
        return self._encoding

    def supported(self, least: int) -> Encoding:
        """The features that have support on all its training rows."""
        return self.once(LocalData._supported, least)

    def _supported(self, least: int) -> Encoding:
        return self.encoding.supported(self.table, least)

    def of_target(self, place: int) -> "LocalData":
        """Of several classes, that one against the rest. Any other data is the same for all."""
        labels = self.table.labels
        if not labels or len(labels.classes) <= 2:
            return self
        own, labels = copy(self), labels.against_the_rest(place)
        own.table, own.target = replace(self.table, labels=labels), Target.fit(labels)
        own._encoding = self.encoding
        own._known = {x: y for x, y in self._known.items() if x[0] is LocalData._supported}
        return own

    def weights(self, labels: Labels | None = None) -> Floats | None:
        """In the objective, of its own rows or of others with these labels. None for all ones."""
        labels = labels or self.table.labels
        if not (labels and self._balanced and (own := self.table.labels)):
            return labels.weights if labels else None
        factors = balancing_factors(own.values, own.weights)[labels.values.astype(np.int64)]
        return factors if labels.weights is None else factors * labels.weights

    def relative_weights(self) -> Floats | float:
        """With a mean of one."""
        return 1.0 if (weights := self.weights()) is None else weights / weights.mean()

    def examples(self) -> Iterator[Examples]:
        """The label party's own columns, a block of rows at a time."""
        weights, target = self.weights(), cast(Target, self.target)
        for rows, part in _in_blocks(self.table, self._block_rows):
            yield Examples(
                _block(self.encoding, target, part)[:, :-1],
                target.for_the_loss(cast(Labels, part.labels)),
                1.0 if weights is None else weights[rows],
                0.0 if part.offsets is None else part.offsets,
            )

    @property
    def _block_rows(self) -> int:
        return BLOCK_CELLS // (len(self.encoding.features) + 3)

    @property
    def strata(self) -> Floats | None:
        """At the label party, each row's class. Numeric labels are all in one."""
        labels = self.table.labels
        return labels.values * bool(labels.classes) if labels else None

    def rarer_class(self, rows: Rows | slice) -> int | None:
        """Its people in these rows. None without classes, or if nothing may depend on it."""
        labels = self.table.labels
        if self.public or not (labels and labels.classes):
            return None
        classes = labels.values[rows].astype(np.int64)
        people = None if self.table.people is None else self.table.people[rows]
        return int(people_with_each(classes, people, len(labels.classes)).min())

    def check_classes(self, rows: Rows | slice, subject: str, remedy: str) -> None:
        if self.table.labels and self.rarer_class(rows) == 0:
            lack = "only one class" if len(self.table.labels.classes) == 2 else "not every class"
            cause = f"{subject} {lack} of the label {self.table.labels.name!r}"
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
        scores = self.once(LocalData._score, score, strength)
        if self.weights() is None:
            return scores
        # Partners do not know the weights, so its mean score stands in for theirs.
        weighted = self.relative_weights() * (scores + scores.mean())
        return np.asarray(np.clip(weighted, 1 / len(scores), LARGEST_SCORE))

    def _score(self, score: Score, strength: float) -> Floats:
        table, encoding, target = self.table, self.encoding, self.target
        features = len(encoding.features)
        width = features + (0 if not target else 1 if target.classes else 2)
        strengths = np.where(np.arange(width) < features, strength, 0.0)
        if not isinstance(table.columns, DiskColumns):
            x = views(_scored_block(encoding, target, table), BLOCK_CELLS // (width + 1))

            def from_memory(function: Callable[[Floats], Floats]) -> Iterator[Floats]:
                return each(function, [(block,) for block in x], holds_gil=False)

            return score_rows(score, OwnColumns(from_memory, strengths, self._classes))

        stretches = table.columns.stretches()

        def from_disk(function: Callable[[Floats], Floats]) -> Iterator[Floats]:
            parts = (table.take(rows) for rows in stretches)
            tasks = ((function, encoding, target, part, self._block_rows) for part in parts)
            return chain.from_iterable(each(_read_and_apply, tasks, holds_gil=False))

        in_file_order = score_rows(score, OwnColumns(from_disk, strengths))
        scores = np.empty_like(in_file_order)
        scores[np.concatenate(stretches)] = in_file_order
        return scores
