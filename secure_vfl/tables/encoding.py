"""Turns a party's columns into standardised features, as fitted on its training rows."""

from collections.abc import Iterable, Iterator
from typing import Annotated, Literal, NamedTuple, TypeAlias

import numpy as np
from msgspec import Meta
from msgspec.structs import replace
from numpy.typing import NDArray

from secure_vfl.arrays import Floats, Rows
from secure_vfl.errors import DataError
from secure_vfl.settings import Record
from secure_vfl.tables.columns import Column, Kind, level_key
from secure_vfl.tables.flags import to_leave_out
from secure_vfl.tables.sheets import MAX_CELLS
from secure_vfl.tables.table import Table

Positive: TypeAlias = Annotated[float, Meta(gt=0)]
ROUNDING = 2.0**-48  # A column that varies by less than this share of its size is constant.
MOST_UNSEEN = 0.05  # Of a column's cells.
FEW_VALUES, JUDGED_ROWS = 20, 2_000  # Numbers with so few values in so many rows are codes.


class Feature(NamedTuple):
    name: str
    mean: float
    scale: float


class Quantity(Record, frozen=True, kw_only=True, tag="quantity"):
    """A column of numbers or dates. Empty cells get its median."""

    column: str
    kind: Literal["number", "date"]
    fill: float
    mean: float
    scale: Positive
    clipped: bool = False
    """Whether values are held within one `scale` of the `mean`."""

    @classmethod
    def fit(cls, name: str, column: Column) -> "Quantity | None":
        known = column.values[~np.isnan(column.values)]
        if not len(known) or np.ptp(known) <= ROUNDING * np.abs(known).max():
            return None
        fill = float(np.median(known))
        values = np.nan_to_num(column.values, nan=fill)
        values -= (mean := float(values.mean()))
        values /= (peak := np.abs(values).max())  # Squares of tiny numbers would vanish.
        scale = float(peak * np.sqrt(values @ values / len(values)))  # So that Σz² = n.
        kind: Literal["number", "date"] = "date" if column.kind == "date" else "number"
        return cls(column=name, kind=kind, fill=fill, mean=mean, scale=scale)

    @property
    def features(self) -> list[Feature]:
        return [Feature(self.column, self.mean, self.scale)]

    def raw(self, column: Column) -> Iterator[Floats]:
        values = np.nan_to_num(column.values, nan=self.fill)
        yield (
            values.clip(self.mean - self.scale, self.mean + self.scale) if self.clipped else values
        )

    def supported(self, column: Column, least: int) -> "Quantity | None":
        counts = np.unique(next(self.raw(column)), return_counts=True)[1]
        return self if counts.sum() - counts.max() >= least else None


class Category(Record, frozen=True, kw_only=True, tag="category"):
    """One indicator for each level, or one in all for two levels.

    Empty cells, and every level that is not listed, count as the common level.
    """

    column: str
    common: str
    shares: dict[str, Annotated[float, Meta(gt=0, lt=1)]]
    merged: tuple[str, ...] = ()
    standardised: bool = True

    @classmethod
    def fit(cls, name: str, column: Column) -> "Category | None":
        known = column.values[~np.isnan(column.values)].astype(np.int64)
        counts = np.bincount(known, minlength=len(column.levels))
        if np.count_nonzero(counts) < 2:
            return None
        counts[counts.argmax()] += len(column.values) - len(known)
        shares = (counts / counts.sum()).tolist()
        present = {level: p for level, p in zip(column.levels, shares, strict=True) if p}
        return cls(column=name, common=column.levels[counts.argmax()], shares=present)

    def __post_init__(self) -> None:
        if self.common not in self.shares:
            raise DataError("a category's common level is not among its levels")

    @property
    def kind(self) -> Kind:
        return "category"

    @property
    def _indicated(self) -> range:
        return range(len(self.shares) == 2, len(self.shares))

    @property
    def features(self) -> list[Feature]:
        shares = list(self.shares.items())[self._indicated.start :]
        if not self.standardised:
            return [Feature(f"{self.column}={name}", 0, 1) for name, _ in shares]
        return [Feature(f"{self.column}={name}", p, (p * (1 - p)) ** 0.5) for name, p in shares]

    def _codes(self, column: Column) -> Rows:
        places = {level_key(level): place for place, level in enumerate(self.shares)}
        common = places[level_key(self.common)]
        own = np.array([*(places.get(level_key(x), common) for x in column.levels), common])
        codes: Rows = own[np.nan_to_num(column.values, nan=-1).astype(np.int64)]
        return codes

    def raw(self, column: Column) -> Iterator[Floats]:
        codes = self._codes(column)
        return ((codes == place).astype(float) for place in self._indicated)

    def unseen(self, column: Column) -> int:
        known = {level_key(level) for level in (*self.shares, *self.merged)}
        strange = [k for k, level in enumerate(column.levels) if level_key(level) not in known]
        return int(np.isin(column.values, strange).sum())

    def supported(self, column: Column, least: int) -> "Category | None":
        """Merges rare levels. One that was only dropped would survive as 1 minus its siblings."""
        counted = np.bincount(self._codes(column), minlength=len(self.shares))
        counts, shares = dict(zip(self.shares, counted, strict=True)), dict(self.shares)
        for level in sorted(counts, key=counts.__getitem__):
            if level != self.common and min(counts[level], counts[self.common]) < least:
                counts[self.common] += counts[level]
                shares[self.common] += shares.pop(level)
        merged = tuple(level for level in self.shares if level not in shares)
        return replace(self, shares=shares, merged=merged) if len(shares) > 1 else None


class Encoding(Record, frozen=True, kw_only=True):
    encoders: list[Quantity | Category]

    @classmethod
    def fit(cls, table: Table) -> "Encoding":
        """Constant columns are left out: the intercept does their work."""
        fitted = [
            (Category if column.kind == "category" else Quantity).fit(name, column)
            for name, column in table.columns.items()
        ]
        return cls(encoders=[encoder for encoder in fitted if encoder])

    @property
    def features(self) -> list[Feature]:
        return [feature for encoder in self.encoders for feature in encoder.features]

    @property
    def kinds(self) -> dict[str, Kind]:
        return {encoder.column: encoder.kind for encoder in self.encoders}

    def apply(self, table: Table) -> Floats:
        features = self.features
        if len(table) * len(features) > MAX_CELLS:
            raise DataError(
                f"{table.source}: its categories expand to over {MAX_CELLS:,} cells",
                "group their values, or leave some out with ⟨drop⟩",
            )
        x = np.empty((len(table), len(features)), order="F")
        for k, values in enumerate(self._columns(table)):
            x[:, k] = values
        return x

    def _columns(self, table: Table) -> Iterator[Floats]:
        raw = (values for e in self.encoders for values in e.raw(table.columns[e.column]))
        for feature, values in zip(self.features, raw, strict=True):
            yield (values - feature.mean) / feature.scale

    def margins(self, table: Table, coefficients: Iterable[float]) -> Floats:
        """`apply(table) @ coefficients`, with one column in memory at a time."""
        margins = np.zeros(len(table))
        for values, q in zip(self._columns(table), coefficients, strict=True):
            margins += q * values
        return margins

    def supported(self, sample: Table, least: int) -> "Encoding":
        """Keeps features that differ from their mode in at least `least` rows of the sample.

        A feature that differs in one row shows that whole row in the Gram matrix. So does a
        combination of two-valued columns, and then one of them goes too.
        """
        if not least:
            return self
        kept = [own for e in self.encoders if (own := e.supported(sample.columns[e.column], least))]
        if flags := Encoding(encoders=kept)._flags(sample):
            names = list(flags)
            gone = {names[k] for k in to_leave_out(np.column_stack([*flags.values()]), least)}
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
        """The columns of text or of two values or, if every column has few values, all of them."""
        table = table.take(np.arange(min(len(table), JUDGED_ROWS)))
        few = min(FEW_VALUES, len(table) // 5)  # A short table has few values in any column.
        texts = [column for column, kind in self.kinds.items() if kind == "category"]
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
        """Many unknown levels mean that a column is written another way."""
        categories = [own for own in self.encoders if isinstance(own, Category)]
        shares = {
            x.column: x.unseen(table.columns[x.column]) / (len(table) or 1) for x in categories
        }
        return [
            f"{table.source}: {share:.0%} of column {column!r} has levels that the model does not "
            "know, and that count as its commonest; write them as in training, or as in the schema"
            for column, share in shares.items()
            if share > MOST_UNSEEN
        ]

    def notes(self, table: Table) -> list[str]:
        """What `apply` fills in."""
        empty, unseen = {}, {}
        for encoder in self.encoders:
            column = table.columns[encoder.column]
            empty[encoder.column] = int(np.isnan(column.values).sum())
            unseen[encoder.column] = encoder.unseen(column) if isinstance(encoder, Category) else 0
        return [
            f"{what}: {', '.join(f'{name} ({n:,})' for name, n in counts.items() if n)}"
            for what, counts in [
                ("filled empty cells with the median or the commonest level", empty),
                ("counted levels unseen in training as the commonest level", unseen),
            ]
            if any(counts.values())
        ]
