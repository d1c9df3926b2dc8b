"""How one column becomes features: as a quantity, by its levels, or by its bins."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Annotated, Literal, NamedTuple, Self, TypeAlias

import numpy as np
from msgspec import Meta, structs

from secure_vfl.arrays import Floats, Rows
from secure_vfl.errors import DataError
from secure_vfl.settings import Record
from secure_vfl.tables.columns import Column, Kind, level_key
from secure_vfl.tables.sheets import as_text

Positive: TypeAlias = Annotated[float, Meta(gt=0)]
ROUNDING = 2.0**-48  # A column that varies by less than this share of its size is constant.
EMPTY, MICROSECONDS_A_DAY = "(empty)", 86_400e6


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

    def filled(self, column: Column) -> int:
        return int(np.isnan(column.values).sum())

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

    def filled(self, column: Column) -> int:
        return int(np.isnan(column.values).sum())

    def unseen(self, column: Column) -> int:
        known = {level_key(level) for level in (*self.shares, *self.merged)}
        strange = [k for k, level in enumerate(column.levels) if level_key(level) not in known]
        return int(np.isin(column.values, strange).sum())

    def supported(self, column: Column, least: int) -> Self | None:
        """Merges rare levels. One that was only dropped would survive as 1 minus its siblings."""
        counted = np.bincount(self._codes(column), minlength=len(self.shares))
        counts, shares = dict(zip(self.shares, counted, strict=True)), dict(self.shares)
        for level in sorted(counts, key=counts.__getitem__):
            if level != self.common and min(counts[level], counts[self.common]) < least:
                counts[self.common] += counts[level]
                shares[self.common] += shares.pop(level)
        merged = tuple(level for level in self.shares if level not in shares)
        return structs.replace(self, shares=shares, merged=merged) if len(shares) > 1 else None


def _edges(known: Floats, count: int) -> Floats:
    """Quantiles that are values of the column, so equal values always share a bin."""
    edges = np.unique(np.quantile(known, np.arange(1, count) / count, method="inverted_cdf"))
    # The largest value can close no bin. If many rows have it, it gets one of its own.
    edges[edges == known.max()] = known[known < known.max()].max()
    return np.unique(edges)


def _binned(column: Column, edges: tuple[float, ...], dates: bool) -> Column:
    texts = as_text(np.array(edges))
    if dates:
        times = np.rint(np.multiply(edges, MICROSECONDS_A_DAY)).astype("M8[us]")
        texts = np.datetime_as_string(times, "auto")
    names = [f"({low}, {high}]" for low, high in pairwise(["-inf", *texts.tolist()])]
    places = np.searchsorted(edges, column.values)
    codes = np.where(np.isnan(column.values), len(names) + 1.0, places)
    return Column("category", codes, (*names, f"({texts[-1]}, inf)", EMPTY))


class Bins(Category, frozen=True, kw_only=True, tag="bins"):
    """Numbers or dates as levels: one up to each edge, one beyond, and one for empty cells.

    The common level is the median's.
    """

    edges: Annotated[tuple[float, ...], Meta(min_length=1)]
    dates: bool = False

    @classmethod
    def cut(cls, name: str, column: Column, count: int) -> "Bins | Quantity | None":
        """A column of two values and no empty cell would gain nothing."""
        known, plain = column.values[~np.isnan(column.values)], Quantity.fit(name, column)
        if not plain or np.isin(column.values, [known.min(), known.max()]).all():
            return plain
        edges, dates = tuple(_edges(known, count).tolist()), column.kind == "date"
        levels = Category.fit(name, binned := _binned(column, edges, dates))
        common = binned.levels[np.searchsorted(edges, np.quantile(known, 0.5, method="lower"))]
        if not levels:
            return None
        return cls(
            **structs.asdict(structs.replace(levels, common=common)), edges=edges, dates=dates
        )

    @property
    def kind(self) -> Kind:
        return "date" if self.dates else "number"

    def _codes(self, column: Column) -> Rows:
        return super()._codes(_binned(column, self.edges, self.dates))

    def unseen(self, column: Column) -> int:
        return 0

    def filled(self, column: Column) -> int:
        return 0 if EMPTY in self.shares else super().filled(column)
