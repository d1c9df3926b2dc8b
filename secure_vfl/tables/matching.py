"""Which rows of the parties' tables are the same people's, and why few may be."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from secure_vfl.arrays import Rows
from secure_vfl.tables.cells import Text
from secure_vfl.tables.spelling.ids import LOOSE, ROUNDED, WHAT_COUNTS, loosest, ranks
from secure_vfl.tables.table import Table
from secure_vfl.workers import in_threads

FEW = 0.5  # Of the IDs in the shortest file.
MISSED = 0.05  # Of those, a share that would match but for its spelling.
SAMPLED_IDS = 200_000
_IN_GENERAL = "check that the files are about the same people, and write their IDs the same way"
_CAUSES: list[tuple[Callable[[str], str], str]] = [
    (str.casefold, "in letter case, which tells two IDs of some file apart"),
    (lambda x: x.lstrip("0"), "in leading zeros, which tell two IDs of some file apart"),
    (lambda x: re.sub(r"[\W_]", "", x), "in dashes, spaces or other punctuation"),
    (lambda x: re.sub(r"(?<![0-9])0+(?=[0-9])|[\W_]", "", x), "in the zeros that pad their digits"),
    (lambda x: re.sub("[^ -~]", "", x), "in accented letters, as when an encoding is wrong"),
    (lambda x: re.sub("[^0-9]", "", x).lstrip("0"), "in a prefix or a suffix beside their digits"),
    (
        lambda x: "".join(re.findall("[0-9]{8}$", re.sub("[^0-9]", "", x))),
        "in a prefix, such as a country's code",
    ),
]


class Matched(NamedTuple):
    rows: Rows
    """A party's rows of the common IDs, in the order that every party finds alike."""
    warning: str = ""
    counts: Rows | None = None
    """If the label party has several rows for an ID, how many each has. `rows` repeats as often."""

    def of(self, table: Table) -> Table:
        table = table.only(self.rows, "whose ID another party lacks")
        people = (
            table.people
            if self.counts is None
            else np.repeat(np.arange(len(self.counts)), self.counts)
        )
        warnings = (
            (*table.warnings, f"{table.source}: {self.warning}") if self.warning else table.warnings
        )
        return replace(table, people=people, warnings=warnings)

    def every_row(self, people: Rows) -> "Matched":
        """At the label party, which matched each ID once. `people` has each row's ID's place."""
        places = np.full(people.max(initial=0) + 1, -1)
        places[self.rows] = np.arange(len(self.rows))
        rows = np.flatnonzero(places[people] >= 0)
        rows = rows[np.argsort(places[people[rows]], kind="stable")]
        return Matched(rows, self.warning, np.bincount(people)[self.rows])

    def repeated(self, counts: Rows) -> "Matched":
        """At a partner."""
        return Matched(np.repeat(self.rows, counts), self.warning, counts)


def own_cause(keys: Text, strictness: int) -> str:
    """What one party can tell from its own IDs."""
    sample = keys[:: 1 + len(keys) // 1000].tolist()
    if any(map(ROUNDED.fullmatch, sample)):
        return "a spreadsheet has rounded long IDs, as to 1.2E+15, so export them again as text"
    if strictness == LOOSE:
        return f"a prefix, punctuation or another ID column is the usual cause, so {_IN_GENERAL}"
    return (
        f"{WHAT_COUNTS[strictness]}, since some file has two IDs that differ only so; {_IN_GENERAL}"
    )


def prefix_warning(keys: Text, rows: Rows) -> str:
    """At one party, if its IDs that begin with + all went unmatched, or all its others did."""
    marked = np.strings.startswith(keys, "+")
    lost = [kind.sum() for kind in (marked, ~marked) if len(rows) and not kind[rows].any()]
    if sum(lost) < max(1, MISSED * len(keys)):
        return ""
    return (
        f"none of {sum(lost):,} IDs matched, which differ from the rest in a prefix such as +44; "
        "write them the same way"
    )


def few_matched(common: int, fewest: int, cause: str) -> str:
    return f"only {common:,} IDs are in every file, though the shortest has {fewest:,}; {cause}"


def _spelling_cause(unmatched: Sequence[Text], least: float) -> str:
    """A difference without which so many more IDs would match."""
    lists = [own[:SAMPLED_IDS].tolist() for own in unmatched]
    for change, how in _CAUSES if min(map(len, lists)) >= least else ():
        if len(reduce(set.intersection, ({*map(change, own)} - {""} for own in lists))) >= least:
            return f"others differ only {how}, so write them the same way"
    return ""


class Joined(NamedTuple):
    rows: dict[str, Rows]
    warning: str
    cause: str


def join(ids: Mapping[str, Text]) -> Joined:
    """For each party, its rows of the common IDs, in one order. This sees everyone's IDs."""
    spellings = [*in_threads(loosest, zip(ids.values()))]
    for _ in range(2):  # The first round may make a file ask for more.
        strictness = max(level for level, _ in spellings)
        spellings = [
            spelling if spelling[0] == strictness else loosest(written, strictness)
            for spelling, written in zip(spellings, ids.values(), strict=True)
        ]
    keys = [spelled_ids for _, spelled_ids in spellings]
    numbers = ranks(*keys)
    orders = [*in_threads(np.argsort, zip(numbers))]
    ordered = [x[order] for x, order in zip(numbers, orders, strict=True)]
    common = reduce(partial(np.intersect1d, assume_unique=True), ordered)
    rows = [order[np.searchsorted(x, common)] for x, order in zip(ordered, orders, strict=True)]
    fewest, cause = min(map(len, keys)), ""
    if fewest - len(common) >= MISSED * fewest:
        unmatched = [np.delete(x, found) for x, found in zip(keys, rows, strict=True)]
        cause = _spelling_cause(unmatched, max(1, MISSED * min(fewest, SAMPLED_IDS)))
    if not cause and len(common) < FEW * fewest:
        cause = min((own_cause(x, strictness) for x in keys), key=lambda x: _IN_GENERAL in x)
    return Joined(
        dict(zip(ids, rows, strict=True)), cause and few_matched(len(common), fewest, cause), cause
    )
