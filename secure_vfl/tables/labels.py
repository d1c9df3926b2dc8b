"""The label column, and the target that training sees."""

import math
from dataclasses import dataclass, field, replace

import numpy as np
from msgspec import UNSET, UnsetType

from secure_vfl.arrays import Floats, Rows
from secure_vfl.errors import DataError
from secure_vfl.models.families import CLASS_TARGET
from secure_vfl.settings import MOST_CLASSES, Record
from secure_vfl.tables.cells import as_text
from secure_vfl.tables.columns import Column
from secure_vfl.tables.levels import level_key
from secure_vfl.tables.numbers import readings_of
from secure_vfl.tables.reading import check_threshold
from secure_vfl.tables.sheets import Sheet
from secure_vfl.tables.styles import Style

MOST_NUMERIC_CLASSES, FEWEST_IN_A_CLASS = 20, 5


@dataclass(frozen=True)
class Labels:
    name: str
    values: Floats = field(repr=False)
    """Numbers as the family reads them, or each row's place among the classes."""
    classes: tuple[str, ...] = field(default=(), repr=False)
    """Of two, the negative one and the positive one."""
    weights: Floats | None = field(default=None, repr=False)
    counts: bool = False
    exposure: str = ""
    """The name of its column."""
    threshold: float | None = None
    exposure_style: Style | UnsetType = UNSET

    def take(self, rows: Rows) -> "Labels":
        weights = None if self.weights is None else self.weights[rows]
        return replace(self, values=self.values[rows], weights=weights)

    def against_the_rest(self, place: int) -> "Labels":
        name = self.classes[place]
        return replace(self, values=1.0 * (self.values == place), classes=(f"not {name}", name))


def _check_several(sheet: Sheet, name: str, column: Column, values: Floats, counts: Rows) -> None:
    most = MOST_CLASSES if column.levels else MOST_NUMERIC_CLASSES
    if len(values) > most or column.kind == "date" or (values % 1).any() or counts.max() == 1:
        raise sheet.error(
            f"the label {name!r} has {len(values):,} different values, and looks like an ID or a "
            "measurement",
            f"use ⟨model=ridge⟩ for a quantity, or give up to {MOST_CLASSES} classes as text, or "
            f"{MOST_NUMERIC_CLASSES} as whole numbers",
        )


def read_classes(sheet: Sheet, name: str, column: Column, positive: str) -> Labels:
    """Of two, the larger or later class is positive. A named one is set against the rest."""
    values, first_rows, codes, counts = np.unique(column.values, True, True, True)
    if len(values) < 2:
        raise sheet.error(f"the label {name!r} has one class", "a classifier needs two")
    if several := len(values) > 2:
        _check_several(sheet, name, column, values, counts)
    classes = [column.levels[int(v)] for v in values] if column.levels else [*as_text(values)]
    labels = Labels(name, codes.astype(float), tuple(classes))
    if not positive:
        if several and counts.min() < FEWEST_IN_A_CLASS:
            raise sheet.error(
                f"the label {name!r} has {len(values):,} classes, and the rarest, first at "
                f"{sheet.place(first_rows[counts.argmin()])}, is in only {counts.min()} row(s)",
                "correct it if it is mistyped, name one class with ⟨positive⟩, or use "
                "⟨model=ridge⟩ for a quantity",
            )
        return labels
    numbers = readings_of(positive).values()
    named = [
        level_key(positive) == level_key(text) or (not column.levels and value in numbers)
        for text, value in zip(classes, values, strict=True)
    ]
    if not any(named):
        raise sheet.error(f"⟨positive⟩ is no class of the label {name!r}", "check its spelling")
    labels = labels.against_the_rest(place := named.index(True))
    return labels if several else replace(labels, classes=(classes[1 - place], classes[place]))


class Target(Record, frozen=True, kw_only=True):
    """label = mean + scale · target. Only the label party knows these."""

    name: str
    classes: tuple[str, ...]
    mean: float
    scale: float
    clipped: bool = False
    exposure: str | UnsetType = UNSET
    threshold: float | UnsetType = UNSET
    exposure_style: Style | UnsetType = UNSET

    @classmethod
    def fit(cls, labels: Labels) -> "Target":
        if labels.classes:
            mean, scale = 0.5, 0.5 / CLASS_TARGET
        elif labels.counts:
            mean, scale = 0.0, 1.0
        else:
            mean, scale = float(labels.values.mean()), float(labels.values.std()) or 1.0
        return cls(
            name=labels.name,
            classes=labels.classes,
            mean=mean,
            scale=scale,
            exposure=labels.exposure or UNSET,
            threshold=labels.threshold or UNSET,
            exposure_style=labels.exposure_style,
        )

    def __post_init__(self) -> None:
        if len(self.classes) == 1 or not 0 < self.scale < math.inf:
            raise DataError("the label's description is not valid")
        check_threshold(self.threshold, len(self.classes))

    def encode(self, labels: Labels) -> Floats:
        target = (labels.values - self.mean) / self.scale
        return target.clip(-1, 1) if self.clipped else target

    def for_the_loss(self, labels: Labels) -> Floats:
        """As a family's functions take them."""
        return labels.values if self.classes else self.encode(labels)

    @property
    def margin_units(self) -> tuple[float, float]:
        """The offset and factor that turn a margin into a score. For classes they are one thing."""
        return (0.0, 1.0) if self.classes else (self.mean, self.scale)

    def scores(self, margins: Floats) -> Floats:
        return self.margin_units[0] + self.margin_units[1] * margins
