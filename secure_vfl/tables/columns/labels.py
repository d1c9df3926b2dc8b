"""The label column: its numbers or its classes."""

from dataclasses import dataclass, field, replace

import numpy as np

from secure_vfl.agreed.settings import MOST_CLASSES
from secure_vfl.arrays import Floats, Rows
from secure_vfl.tables.cells import Flags, as_text
from secure_vfl.tables.columns.column import Column
from secure_vfl.tables.remembered import Style
from secure_vfl.tables.sheets import Sheet
from secure_vfl.tables.spelling.levels import level_key
from secure_vfl.tables.spelling.numbers import readings_of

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
    exposure: str | None = None
    """The name of its column."""
    threshold: float | None = None
    exposure_style: Style | None = None
    later: Flags | None = field(default=None, repr=False)
    """If the test is out of time, its rows."""

    def take(self, rows: Rows) -> "Labels":
        weights = None if self.weights is None else self.weights[rows]
        later = None if self.later is None else self.later[rows]
        return replace(self, values=self.values[rows], weights=weights, later=later)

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


def read_classes(sheet: Sheet, name: str, column: Column, positive: str | None) -> Labels:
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
