"""Turns a party's columns into standardised features, as fitted on its training rows."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from secure_vfl.arrays import Floats
from secure_vfl.errors import DataError, spell
from secure_vfl.tables.columns.column import Kind
from secure_vfl.tables.features.bins import edges_of
from secure_vfl.tables.features.encoders import Bins, Category, Feature, Quantity
from secure_vfl.tables.features.flags import to_leave_out
from secure_vfl.tables.sheets import MAX_CELLS
from secure_vfl.tables.table import Table
from secure_vfl.typed import Record

T = TypeVar("T")
MOST_UNSEEN = 0.05  # Of a column's cells.
FEW_VALUES, JUDGED_ROWS = 20, 2_000  # Numbers with so few values in so many rows are codes.


def _encoder(name: str, table: Table, bins: int, least: int) -> Quantity | Category | None:
    if (column := table.columns[name]).kind == "category":
        return Category.fit(name, column)
    edges = edges_of(name, column, table, bins, least)
    return Bins.cut(name, column, edges) if len(edges) else Quantity.fit(name, column)


class Encoding(Record, frozen=True, kw_only=True, dict=True):
    encoders: list[Quantity | Category | Bins]

    @classmethod
    def fit(cls, table: Table, bins: int = 0, least: int = 0) -> "Encoding":
        """Constant columns are left out: the intercept does their work."""
        fitted = [_encoder(name, table, bins, least) for name in table.columns]
        return cls(encoders=[encoder for encoder in fitted if encoder])

    @cached_property
    def features(self) -> list[Feature]:
        return [feature for encoder in self.encoders for feature in encoder.features]

    @property
    def kinds(self) -> dict[str, Kind]:
        return {encoder.column: encoder.kind for encoder in self.encoders}

    @property
    def with_levels(self) -> list[str]:
        return [encoder.column for encoder in self.encoders if isinstance(encoder, Category)]

    def by_name(self, values: Iterable[T], absent: T) -> dict[str, T]:
        """From one for each feature. A merged level has its common level's, if that has one."""
        found = {feature.name: x for feature, x in zip(self.features, values, strict=True)}
        return found | {level: found.get(common, absent) for level, common in self.merged.items()}

    def apply(self, table: Table) -> Floats:
        features = self.features
        if len(table) * len(features) > MAX_CELLS:
            raise DataError(
                f"{table.source}: its categories expand to over {MAX_CELLS:,} cells",
                "group their values, or leave some out with ⟨drop⟩",
            )
        x = np.empty((len(table), len(features)), order="F")
        for own, feature, values in zip(x.T, features, self._raw(table), strict=True):
            np.divide(np.subtract(values, feature.mean, out=own), feature.scale, out=own)
        return x

    def _raw(self, table: Table) -> Iterator[Floats]:
        return (values for e in self.encoders for values in e.raw(table.columns[e.column]))

    def margins(self, table: Table, coefficients: Iterable[float]) -> Floats:
        """`apply(table) @ coefficients`, with one column in memory at a time."""
        margins = np.zeros(len(table))
        for feature, values, q in zip(self.features, self._raw(table), coefficients, strict=True):
            margins += q * ((values - feature.mean) / feature.scale)
        return margins

    def effects(self, table: Table, coefficients: Iterable[float]) -> Floats:
        """The margins' terms, with a column for each of the table's."""
        effects, each = np.zeros((len(self.encoders), len(table))), iter(coefficients)
        for own, encoder in zip(effects, self.encoders, strict=True):
            raw = encoder.raw(table.columns[encoder.column])
            for feature, values in zip(encoder.features, raw, strict=True):
                own += next(each) * ((values - feature.mean) / feature.scale)
        return effects.T

    def supported(self, sample: Table, least: int) -> "Encoding":
        """Keeps features that differ from their mode in at least `least` rows of the sample.

        A feature that differs in one row shows that whole row in the Gram matrix. So does a
        combination of two-valued columns, and then one of them goes too.
        """
        if not least:
            return self
        narrowed = (
            e.supported(sample.columns[e.column], least, sample.people) for e in self.encoders
        )
        kept = [encoder for encoder in narrowed if encoder]
        if flags := Encoding(encoders=kept)._flags(sample):
            names, marks = list(flags), np.column_stack([*flags.values()])
            gone = {names[k] for k in to_leave_out(marks, least, sample.people)}
            kept = [encoder for encoder in kept if encoder.column not in gone]
        return Encoding(encoders=kept)

    def _flags(self, table: Table) -> dict[str, NDArray[np.bool_]]:
        """For each column with two values, however they are written, where it has the higher."""
        flags: dict[str, NDArray[np.bool_]] = {}
        for encoder in (own for own in self.encoders if len(own.features) == 1):
            values = next(encoder.raw(table.columns[encoder.column]))
            high, low = values == values.max(), values == values.min()
            flags |= {encoder.column: high} if (high ^ low).all() else {}
        return flags

    def categorical(self, table: Table) -> list[str]:
        """The columns of levels or of two values or, if every column has few values, all."""
        table = table.take(np.arange(min(len(table), JUDGED_ROWS)))
        few = min(FEW_VALUES, len(table) // 5)  # A short table has few values in any column.
        texts = [own.column for own in self.encoders if isinstance(own, Category)]
        numbers = [column for column in self.kinds if column not in texts]
        counts = [len(np.unique(table.columns[column].values)) for column in numbers]
        most = few if max(counts, default=0) <= few else min(few, 2)
        return texts + [column for column, n in zip(numbers, counts, strict=True) if 1 < n <= most]

    @property
    def merged(self) -> dict[str, str]:
        """Each merged level's name, and the name of the level that it counts as."""
        return {
            f"{encoder.column}={level}": f"{encoder.column}={encoder.common}"
            for encoder in self.encoders
            if isinstance(encoder, Category)
            for level in encoder.merged
        }

    def left_out(self, narrower: "Encoding") -> list[str]:
        """The levels and columns that `supported` took away."""
        kept = narrower.kinds
        return [*narrower.merged, *(column for column in self.kinds if column not in kept)]

    def warnings(self, table: Table) -> list[str]:
        """In training, about categories that are mostly lost."""
        found = []
        for encoder in (
            own for own in self.encoders if own.kind == "category" and isinstance(own, Category)
        ):
            name, column = encoder.column, table.columns[encoder.column]
            counts = np.bincount(column.values[~np.isnan(column.values)].astype(np.int64))
            if (
                np.count_nonzero(counts) > FEW_VALUES
                and 2 * counts[counts < 5].sum() > counts.sum()
            ):
                cause = "is read as levels, and most are too rare to be used"
                remedy = (
                    f"if it holds numbers or dates, write them plainly, or pass ⟨drop={name!r}⟩"
                )
                found.append(spell(f"{table.source}: column {name!r} {cause}; {remedy}"))
            elif (share := encoder.unseen_counts(column).sum() / (len(table) or 1)) > MOST_UNSEEN:
                found.append(
                    f"{table.source}: {share:.0%} of column {name!r} has levels that the model "
                    "does not know, and that count as its commonest; write them as in the schema"
                )
        return found

    def notes(self, table: Table) -> list[str]:
        """What `apply` fills in."""
        empty, unseen = {}, {}
        for encoder in self.encoders:
            column = table.columns[encoder.column]
            empty[encoder.column] = encoder.filled(column)
            unseen[encoder.column] = (
                encoder.unseen_counts(column).sum() if isinstance(encoder, Category) else 0
            )
        return [
            f"{what}: {', '.join(f'{name} ({n:,})' for name, n in counts.items() if n)}"
            for what, counts in [
                ("filled empty cells with the median or the commonest level", empty),
                ("counted levels unseen in training as the commonest level", unseen),
            ]
            if any(counts.values())
        ]
