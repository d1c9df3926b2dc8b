"""How one column becomes features: as a quantity, by its levels, or by its bins."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Annotated, Literal, NamedTuple, Self, TypeAlias

import numpy as np
from msgspec import Meta, structs

from secure_vfl.arrays import Floats, Rows
from secure_vfl.errors import DataError
from secure_vfl.tables.cells import Flags, as_text
from secure_vfl.tables.columns.column import Column, Kind
from secure_vfl.tables.remembered import Profile, Style
from secure_vfl.tables.spelling.levels import EMPTY, matched
from secure_vfl.tables.spelling.numbers import MISSING
from secure_vfl.typed import Record

Positive: TypeAlias = Annotated[float, Meta(gt=0)]
ROUNDING = 2.0**-48  # A column that varies by less than this share of its size is constant.
MICROSECONDS_A_DAY = 86_400e6


class Feature(NamedTuple):
    name: str
    mean: float
    scale: float


def _profile(known: Floats, rows: int) -> Profile:
    """The `known` values are in order."""
    edges = np.unique(known[(len(known) - 1) * np.arange(11) // 10])
    shares = np.searchsorted(known, edges, "right") / len(known)
    empty = 1 - len(known) / rows
    return Profile(empty=empty, edges=(*edges.tolist(),), shares=(*shares.tolist(),), rows=rows)


def people_with_each(codes: Rows, people: Rows | None, length: int = 0) -> Rows:
    """How many people have each code. One with several rows counts once."""
    if people is not None:
        codes = np.unique(np.column_stack([codes, people]), axis=0)[:, 0]
    return np.bincount(codes, minlength=length)


class Quantity(Record, frozen=True, kw_only=True, tag="quantity"):
    """A column of numbers or dates. Empty cells get its median."""

    column: str
    kind: Literal["number", "date"]
    fill: float
    mean: float
    scale: Positive
    clipped: bool = False
    """Whether values are held within one `scale` of the `mean`."""
    style: Style | None = None
    profile: Profile | None = None

    @classmethod
    def fit(cls, name: str, column: Column) -> "Quantity | None":
        empty = np.isnan(column.values)
        if not len(known := np.sort(column.values[~empty] if empty.any() else column.values)):
            return None
        fill = float(np.median(known[(len(known) - 1) // 2 : len(known) // 2 + 1]))
        profile = _profile(known, len(column.values))
        if known[-1] - known[0] <= ROUNDING * max(-known[0], known[-1]):
            if not (fill and profile.empty and column.kind == "number"):
                return None
            fill, profile = 0.0, Profile(empty=profile.empty)  # Beside a 1, an empty cell is a 0.
        values = np.where(empty, fill, column.values)
        values -= (mean := float(values.mean()))
        values /= (peak := max(values.max(), -values.min()))  # Tiny squares would vanish.
        scale = float(peak * np.sqrt(values @ values / len(values)))  # So that Σz² = n.
        kind: Literal["number", "date"] = "date" if column.kind == "date" else "number"
        style = column.style
        return cls(
            column=name, kind=kind, fill=fill, mean=mean, scale=scale, style=style, profile=profile
        )

    @property
    def written(self) -> Style:
        return self.style or Style()

    @property
    def features(self) -> list[Feature]:
        return [Feature(self.column, self.mean, self.scale)]

    def raw(self, column: Column) -> Iterator[Floats]:
        empty = np.isnan(column.values)
        values = np.where(empty, self.fill, column.values) if empty.any() else column.values
        yield (
            values.clip(self.mean - self.scale, self.mean + self.scale) if self.clipped else values
        )

    def filled(self, column: Column) -> int:
        return int(np.isnan(column.values).sum())

    def supported(self, column: Column, least: int, people: Rows | None = None) -> Self | None:
        distinct, counts = np.unique(values := next(self.raw(column)), return_counts=True)
        if people is not None:
            # A person with many rows can make any value the commonest.
            counts = people_with_each(codes := np.searchsorted(distinct, values), people)
            modes = np.argsort(-counts, kind="stable")[:least]
            return self if all(len(np.unique(people[codes != k])) >= least for k in modes) else None
        return self if counts.sum() - counts.max() >= least else None


class Category(Record, frozen=True, kw_only=True, tag="category"):
    """One indicator for each level, or one in all for two levels.

    Every level that is not listed counts as the common level. So do empty cells, unless the
    column has nothing else but one level, as when a box is ticked or left blank.
    """

    column: str
    common: str
    shares: dict[str, Annotated[float, Meta(gt=0, lt=1)]]
    merged: tuple[str, ...] = ()
    standardised: bool = True
    profile: Profile | None = None

    @classmethod
    def fit(cls, name: str, column: Column) -> "Category | None":
        known = column.values[~np.isnan(column.values)].astype(np.int64)
        counts = np.bincount(known, minlength=len(column.levels))
        levels, empty = column.levels, len(column.values) - len(known)
        if np.count_nonzero(counts) == 1 and EMPTY not in levels:
            levels, counts, empty = (EMPTY, *levels), np.append(empty, counts), 0
        if np.count_nonzero(counts) < 2:
            return None
        counts[counts.argmax()] += empty
        shares, profile = (
            (counts / counts.sum()).tolist(),
            Profile(empty=empty / len(column.values), rows=len(column.values)),
        )
        present = {level: p for level, p in zip(levels, shares, strict=True) if p}
        return cls(column=name, common=levels[counts.argmax()], shares=present, profile=profile)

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

    @property
    def written(self) -> Style | None:
        return None

    @property
    def _blank(self) -> str:
        """Where training had `NA` or `None` and no blank, a program may have emptied those."""
        words = [level for level in self.shares if level.lower() in MISSING]
        emptied = len(words) == 1 and self.profile and not self.profile.empty
        return words[0] if emptied and EMPTY not in self.shares else EMPTY

    def _known(self, column: Column) -> list[str | None]:
        return matched(column.levels, (*self.merged, *self.shares))

    def codes(self, column: Column) -> Rows:
        places = {level: place for place, level in enumerate(self.shares)}
        own = np.array(
            [places.get(x or "", places[self.common]) for x in (*self._known(column), self._blank)]
        )
        codes: Rows = own[np.fmax(column.values, -1).astype(np.int64)]  # The last is for NaN.
        return codes

    def raw(self, column: Column) -> Iterator[Floats]:
        codes = self.codes(column)
        return ((codes == place).astype(float) for place in self._indicated)

    def filled(self, column: Column) -> int:
        return 0 if self._blank in self.shares else int(np.isnan(column.values).sum())

    def unseen(self, column: Column) -> Flags:
        """The rows whose level it does not know."""
        strange = np.array([*(level is None for level in self._known(column)), False])
        return np.asarray(strange[np.fmax(column.values, -1).astype(np.int64)])

    def unseen_counts(self, column: Column) -> Rows:
        """How many rows have each level that it does not know."""
        codes = column.values[~np.isnan(column.values)].astype(np.int64)
        strange = np.array([level is None for level in self._known(column)], bool)
        return np.asarray(np.bincount(codes, minlength=len(strange))[strange])

    def supported(self, column: Column, least: int, people: Rows | None = None) -> Self | None:
        """Merges rare levels. One that was only dropped would survive as 1 minus its siblings."""
        counted = people_with_each(codes := self.codes(column), people, len(self.shares))
        counts, shares = dict(zip(self.shares, counted, strict=True)), dict(self.shares)
        for level in sorted(counts, key=counts.__getitem__):
            if level != self.common and min(counts[level], counts[self.common]) < least:
                shares[self.common] += shares.pop(level)
                counts[self.common] += counts[level]
                if people is not None:  # One person may have both levels.
                    gone = [x == self.common or x not in shares for x in self.shares]
                    counts[self.common] = len(np.unique(people[np.take(gone, codes)]))
        merged = tuple(level for level in self.shares if level not in shares)
        return structs.replace(self, shares=shares, merged=merged) if len(shares) > 1 else None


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
    style: Style | None = None

    @classmethod
    def cut(cls, name: str, column: Column, at: Floats) -> "Bins | Quantity | None":
        known, plain = column.values[~np.isnan(column.values)], Quantity.fit(name, column)
        if not (plain and plain.profile and plain.profile.edges):
            return plain
        edges, dates = tuple(at.tolist()), column.kind == "date"
        levels = Category.fit(name, binned := _binned(column, edges, dates))
        common = binned.levels[np.searchsorted(edges, np.quantile(known, 0.5, method="lower"))]
        if not levels:
            return None
        profile = Profile(empty=plain.profile.empty, rows=plain.profile.rows)
        levels = structs.replace(levels, common=common, profile=profile)
        return cls(**structs.asdict(levels), edges=edges, dates=dates, style=plain.style)

    @property
    def kind(self) -> Kind:
        return "date" if self.dates else "number"

    @property
    def written(self) -> Style | None:
        return self.style

    def codes(self, column: Column) -> Rows:
        return super().codes(_binned(column, self.edges, self.dates))

    def unseen_counts(self, column: Column) -> Rows:
        return np.zeros(0, np.int64)

    def filled(self, column: Column) -> int:
        return int(np.isnan(column.values).sum())
