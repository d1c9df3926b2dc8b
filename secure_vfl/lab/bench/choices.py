"""Follows a frontier up: its choices are priced under every scheme, and then really run."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeAlias, cast

from msgspec import structs

from secure_vfl.errors import SettingsError
from secure_vfl.lab.bench import frontier
from secure_vfl.lab.bench.cells import Cell, Row
from secure_vfl.lab.bench.results import Group, grouped, setting_of
from secure_vfl.lab.bench.training_cell import TrainingCell

MEASURED = "{}, measured"
"""The name of the experiment that follows one up."""
Cells: TypeAlias = Sequence[tuple[str, Cell]]


def _cell(own: Group) -> TrainingCell:
    return cast(TrainingCell, own.runs[0]["_cell"])


def _under_other_schemes(own: Group, schemes: Sequence[str]) -> Iterator[Row]:
    """A scheme that the suite names stays."""
    if "scheme" in _cell(own).options:
        return
    for scheme in schemes:
        if scheme == own["scheme"]:
            continue
        try:
            cells = [run["_cell"].under(scheme) for run in own.runs]
            labels = cells[0].labels()
        except SettingsError:  # It cannot serve this protocol.
            continue
        for run, cell in zip(own.runs, cells, strict=True):
            yield cell.priced(run | labels | {"parties": run["parties"], "_cell": cell})


def _but_for_the_scheme(own: Group) -> tuple[object, ...]:
    return setting_of(own.settings, ("scheme", "sum_scheme"))


def _within(seconds: float, *ranks: Sequence[Group]) -> Iterator[Group]:
    """Rank by rank and the quickest first, while time lasts."""
    for groups in ranks:
        for own in sorted(groups, key=lambda own: own["link_seconds"]):
            if own["link_seconds"] <= seconds:
                seconds -= own["link_seconds"]
                yield own


def followed_up(
    rows: list[Row], schemes: Sequence[str], seconds: float, run: Callable[[Cells], list[Row]]
) -> list[Row]:
    """The further rows, with about so many `seconds` of real runs."""
    repriced, chosen, defaults, others = [], [], [], []
    for groups in frontier.frontiers(rows):
        more = [
            row for own in frontier.chosen(groups) for row in _under_other_schemes(own, schemes)
        ]
        repriced += more
        groups = [*groups, *grouped(more)]
        chosen += (best := frontier.chosen(groups))
        if (default := frontier.the_default(groups)) and default not in best:
            defaults.append(default)
        alike = {*map(_but_for_the_scheme, best)}
        others += [
            x for x in groups if x not in (default, *best) and _but_for_the_scheme(x) in alike
        ]
    due = [
        (MEASURED.format(own["experiment"]), structs.replace(_cell(own), encrypt=True, audit=False))
        for own in _within(seconds, chosen, defaults, others)
    ]
    return repriced + run(due)
