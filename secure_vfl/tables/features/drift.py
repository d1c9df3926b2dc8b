"""Whether new rows are like those that a model was trained on."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from secure_vfl.arrays import Floats
from secure_vfl.errors import DataError
from secure_vfl.tables.cells import Flags
from secure_vfl.tables.columns.column import Column
from secure_vfl.tables.features.encoders import Bins, Category, Quantity
from secure_vfl.tables.features.encoding import Encoding
from secure_vfl.tables.features.stability import FLAGGED, Reference, Stability
from secure_vfl.tables.remembered import Profile
from secure_vfl.tables.spelling.levels import EMPTY
from secure_vfl.tables.table import Table

EMPTIER = 0.25  # The share of the rows that must have emptied, beyond what chance explains.
FAR, MOST_FAR = 10, 0.05  # Standard deviations from the mean, and the share that may be there.
MOST_UNSEEN, ROWS_OF_A_LEVEL = 0.05, 10
TOLD = {
    "drifted": "has drifted far from training",
    "empty": "is mostly empty, or much emptier than in training",
    "unseen": "has many levels that training did not have",
}


class Concern(NamedTuple):
    kind: str
    """A key of `TOLD`."""
    text: str


class Watched(NamedTuple):
    concerns: list[Concern]
    stability: dict[str, float]
    """The population stability index of each column that has one."""


def _emptier(encoder: Quantity | Category, column: Column) -> Iterator[Concern]:
    count, rows = encoder.filled(column), len(column.values)
    usual = encoder.profile.empty if encoder.profile else EMPTIER
    chance = 2 * np.sqrt(usual * (1 - usual) / rows) if encoder.profile else 0
    if count / rows > usual + EMPTIER + chance and (2 * count > rows or count >= ROWS_OF_A_LEVEL):
        how = "commonest level" if encoder.kind == "category" else "median"
        yield Concern("empty", f"is empty in {count / rows:.0%} of the rows, which get the {how}")


def _reach(encoder: Quantity) -> float:
    return 1 if encoder.clipped else FAR


def far_outside(encoder: Quantity, values: Floats) -> Flags:
    far = np.abs(values - encoder.mean) > _reach(encoder) * (1 + 1e-9) * encoder.scale
    if (profile := encoder.profile) and profile.edges:  # A value that training had is not far.
        far &= (values < profile.edges[0]) | (values > profile.edges[-1])
    return np.asarray(far)


def _moved_numbers(encoder: Quantity, values: Floats) -> Iterator[Concern]:
    reach, profile, far = _reach(encoder), encoder.profile, far_outside(encoder, values)
    z, rows = (values - encoder.mean) / encoder.scale, len(values)
    # A long tail puts a row or two of a short file there by chance.
    if far.mean() > MOST_FAR and (far.sum() > 2 or np.abs(z[far]).max() > FAR * reach):
        yield Concern(
            "drifted", f"is far outside its range in training in {far.mean():.0%} of the rows"
        )
    elif encoder.kind == "date" or encoder.clipped:  # Next month's dates are always later.
        return
    elif not (profile and profile.edges) and abs(z.mean()) > 1 + 4 / np.sqrt(rows):
        yield Concern(
            "drifted", f"has moved by {abs(z.mean()):.1f} standard deviations since training"
        )


def _moved_levels(encoder: Category, column: Column) -> Iterator[Concern]:
    rows, unseen = len(column.values), encoder.unseen_counts(column)
    counts = np.bincount(encoder.codes(column), minlength=len(encoder.shares))
    usual = np.array([*encoder.shares.values()]) * bool(encoder.profile)
    renamed = unseen.any() and ((usual * rows >= ROWS_OF_A_LEVEL) & (counts == 0)).any()
    if unseen.sum() > MOST_UNSEEN * rows or unseen.max(initial=0) >= ROWS_OF_A_LEVEL or renamed:
        yield Concern(
            "unseen",
            f"has levels that the model does not know in {unseen.sum():,} of {rows:,} rows, and "
            "those count as its commonest; write them as in training, or as in the schema",
        )


def moved(stability: Stability) -> str:
    """It completes a sentence about a column or the score."""
    return (
        f"has a population stability index of {stability.value:.2f} against training, and "
        f"{FLAGGED} or more is a marked change"
    )


def watch(encoding: Encoding, table: Table) -> Watched:
    found = Watched([], {})
    for encoder in encoding.encoders if len(table) else ():
        column = table.columns[name := encoder.column]
        own, known = [*_emptier(encoder, column)], column.values[~np.isnan(column.values)]
        if isinstance(encoder, Category):
            own = own or [*_moved_levels(encoder, column)]
        elif len(known):
            own += _moved_numbers(encoder, known)
        if reference := Reference.of(encoder):
            found.stability[name] = (stability := reference.stability(column)).value
            if stability.moved and not own:
                own.append(Concern("drifted", moved(stability)))
        found.concerns.extend(
            x._replace(text=f"{table.source}: column {name!r} {x.text}") for x in own
        )
    return found


def of_scores(profiles: Sequence[Profile], scores: Floats) -> Stability | None:
    """Of several classes, that of the one that has moved most."""
    columns = scores.reshape(len(scores), -1).T if len(scores) and profiles else ()
    each = zip(map(Reference.of_numbers, profiles), columns, strict=False)
    return max((x.stability(Column("number", values)) for x, values in each), default=None)


def check_levels(encoding: Encoding, table: Table) -> None:
    """As many levels as in training, and none of them known, are those written another way."""
    for encoder in encoding.encoders:
        if isinstance(encoder, Category) and not isinstance(encoder, Bins) and encoder.profile:
            column = table.columns[encoder.column]
            unseen, filled = encoder.unseen_counts(column), ~np.isnan(column.values)
            usual = sum(share > MOST_UNSEEN for x, share in encoder.shares.items() if x != EMPTY)
            several = np.count_nonzero(unseen) >= max(usual, 2 - (EMPTY in encoder.shares))
            if several and unseen.sum() == filled.sum() >= ROWS_OF_A_LEVEL:
                raise DataError(
                    f"{table.source}: column {encoder.column!r} has none of the levels that it "
                    "had in training",
                    "write them as they were then, or empty the column to score without it",
                )
