"""What pushed each score most: the label party's own columns, and its partners as one."""

from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from secure_vfl.arrays import Floats, Rows, blocks
from secure_vfl.stores.linear import Linear
from secure_vfl.stores.parts import ModelPart
from secure_vfl.tables.features.target import Target
from secure_vfl.tables.table import Table

PARTNERS, OWN_COLUMNS, AT_ONCE = "partners", 4, 1 << 16


class Reasons(NamedTuple):
    """For each row, the largest first. An effect of zero is none."""

    names: NDArray[np.object_]
    effects: Floats

    @classmethod
    def none(cls, rows: int) -> "Reasons":
        shape = rows, OWN_COLUMNS + 1
        return cls(np.full(shape, PARTNERS, object), np.zeros(shape))

    def columns(self) -> dict[str, NDArray[Any]]:
        """For a file."""
        found = {}
        for place, (names, effects) in enumerate(zip(self.names.T, self.effects.T, strict=True), 1):
            found[f"reason_{place}"] = np.where(effects, names, "")
            found[f"effect_{place}"] = np.where(effects, effects.astype(object), "")
        return found

    def lists(self) -> list[list[dict[str, Any]]]:
        rows = zip(self.names.tolist(), self.effects.tolist(), strict=True)
        return [
            [{"name": name, "effect": effect} for name, effect in zip(*row, strict=True) if effect]
            for row in rows
        ]


def _of_a_fit(fit: Linear, table: Table, margins: Floats | None) -> Reasons:
    own, found = fit.encoding.effects(table, fit.plain), Reasons.none(len(table))
    names = [f"{x} (own column)" if x == PARTNERS else x for x in fit.encoding.kinds]
    largest = np.argsort(-np.abs(own), axis=1, kind="stable")[:, :OWN_COLUMNS]
    found.names[:, : largest.shape[1]] = np.array(names, object)[largest]
    found.effects[:, : largest.shape[1]] = np.take_along_axis(own, largest, 1)
    if margins is not None:
        rest = (
            margins - own.sum(1) - fit.intercept - (0 if table.offsets is None else table.offsets)
        )
        found.effects[:, -1] = rest.round(9)  # What is left beyond that is not the partners'.
    order = np.argsort(-np.abs(found.effects), axis=1, kind="stable")
    return Reasons(*(np.take_along_axis(x, order, 1) for x in found))  # type: ignore[arg-type]


def explain(part: ModelPart, table: Table, scores: Floats, joint: Rows) -> Reasons:
    """Against a person who is average in that column. Other rows than `joint` have own scores.

    Of several classes, it explains the one that is predicted.
    """
    target, found = cast(Target, part.target), Reasons.none(len(table))
    margins = target.margins(scores).reshape(len(table), len(part.fits))
    chosen, is_joint = margins.argmax(1), np.zeros(len(table), bool)
    is_joint[joint] = True
    models: dict[bool, Sequence[Linear]] = {True: part.fits, False: part.alone}
    for with_partners, fits in models.items():
        for place, fit in enumerate(fits):
            every = np.flatnonzero((chosen == place) & (is_joint == with_partners))
            for rows in (every[run] for run in blocks(len(every), AT_ONCE)):
                whole = margins[rows, place] if with_partners else None
                found.names[rows], found.effects[rows] = _of_a_fit(fit, table.take(rows), whole)
    return found._replace(effects=target.margin_units[1] * found.effects)
