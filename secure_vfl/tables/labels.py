"""The label column, and the target that training sees."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from secure_vfl.arrays import Floats, Rows
from secure_vfl.errors import DataError
from secure_vfl.models.families import CLASS_TARGET
from secure_vfl.settings import Record
from secure_vfl.tables.columns import Column, level_key
from secure_vfl.tables.numbers import parse_number
from secure_vfl.tables.sheets import Sheet, as_text


@dataclass(frozen=True)
class Labels:
    name: str
    values: Floats = field(repr=False)
    """Numbers as the family reads them or, of two classes, 1 for the positive one and 0."""
    classes: tuple[str, ...] = field(default=(), repr=False)
    """For a binary family, the negative class and the positive one."""

    def take(self, rows: Rows) -> "Labels":
        return replace(self, values=self.values[rows])


def two_classes(sheet: Sheet, name: str, column: Column, positive: str) -> Labels:
    """The positive class is the larger or later one, unless it is named."""
    values, first_rows, counts = np.unique(column.values, return_index=True, return_counts=True)
    if len(values) < 2:
        raise sheet.error(f"the label {name!r} has one class", "a classifier needs two")
    if len(values) > 2:
        raise sheet.error(
            f"the label {name!r} has {len(values):,} classes, the rarest first at "
            f"{sheet.place(first_rows[counts.argmin()])}",
            "recode it to two, or use ⟨model=ridge⟩ for a quantity",
        )
    classes = [column.levels[int(v)] for v in values] if column.levels else [*as_text(values)]
    if positive:
        number = parse_number(positive)
        named = [
            level_key(positive) == level_key(text)
            or bool(number and not column.levels and value in number.readings.values())
            for text, value in zip(classes, values, strict=True)
        ]
        if not any(named):
            raise sheet.error(f"⟨positive⟩ is no class of the label {name!r}", "check its spelling")
        if named[0]:
            values, classes = values[::-1], classes[::-1]
    return Labels(name, (column.values == values[1]).astype(float), tuple(classes))


class Target(Record, frozen=True, kw_only=True):
    """label = mean + scale · target. Only the label party knows these."""

    name: str
    classes: tuple[str, ...]
    mean: float
    scale: float
    clipped: bool = False

    @classmethod
    def fit(cls, labels: Labels) -> "Target":
        if labels.classes:
            mean, scale = 0.5, 0.5 / CLASS_TARGET
        else:
            mean, scale = float(labels.values.mean()), float(labels.values.std()) or 1.0
        return cls(name=labels.name, classes=labels.classes, mean=mean, scale=scale)

    def __post_init__(self) -> None:
        if len(self.classes) not in (0, 2) or not 0 < self.scale < math.inf:
            raise DataError("the label's description is not valid")

    def encode(self, labels: Labels) -> Floats:
        target = (labels.values - self.mean) / self.scale
        return target.clip(-1, 1) if self.clipped else target

    @property
    def margin_units(self) -> tuple[float, float]:
        """The offset and factor that turn a margin into a score. For classes they are one thing."""
        return (0.0, 1.0) if self.classes else (self.mean, self.scale)

    def scores(self, margins: Floats) -> Floats:
        return self.margin_units[0] + self.margin_units[1] * margins
