"""The options that say how a party's file is read."""

import codecs
from collections.abc import Collection, Iterable, Mapping
from typing import Annotated, Any, Self

import numpy as np
from msgspec import field, structs, to_builtins

from secure_vfl.errors import SettingsError, require, require_range
from secure_vfl.names import fold
from secure_vfl.options import Option, Options, Range
from secure_vfl.tables.cells import cell_text
from secure_vfl.tables.cuts import day_of, edge_values
from secure_vfl.tables.spelling.dates import ORDERS
from secure_vfl.tables.spelling.numbers import MARKS

# Topics.
NAMING, LABEL, FIT, COLUMNS, WRITING, FILE = "naming", "label", "fit", "columns", "writing", "file"
NO_RULE = "none"
_PROBABILITIES = Range(0, 1, above=True, below=True)


def check_threshold(threshold: object, classes: int = 2) -> float | None:
    """Gives it as Python's own float, which NumPy's may not be, or None if there is none."""
    if threshold is None:
        return None
    value = np.asarray(threshold).tolist()
    fitting = isinstance(value, float) and _PROBABILITIES.holds(value)
    require_range("threshold", fitting, str(_PROBABILITIES))
    require(classes == 2, "⟨threshold⟩ is for a label of two classes", "leave it out")
    return float(value)


def _entries(missing: Any) -> list[str]:
    """From a code, a list of them, or a mapping of parties or columns to those."""
    if isinstance(missing, Mapping):
        pairs = ((name, entry) for name, given in missing.items() for entry in _entries(given))
        return [f"{name}={entry}" if name else entry for name, entry in pairs]
    listed = (
        missing if isinstance(missing, Iterable) and not isinstance(missing, str) else [missing]
    )
    return [cell_text(code) for code in listed if cell_text(code)]


class Reading(Options, frozen=True, kw_only=True, omit_defaults=True):
    """How a party reads its file. No other role needs to agree."""

    id: Annotated[
        str | tuple[str, ...] | None,
        Option(
            "The column that names a row. Repeat it for a key of several columns.",
            "COLUMN",
            topic=NAMING,
            common=True,
            page="#ids",
        ),
    ] = None
    label: Annotated[
        str | None,
        Option("The column to predict. @3 is the third.", "COLUMN", topic=NAMING, common=True),
    ] = None
    positive: Annotated[
        str | None,
        Option(
            "The label's positive class, against all others.",
            "VALUE",
            follows="of two, the larger or later",
            topic=LABEL,
        ),
    ] = None
    categorical: Annotated[
        tuple[str, ...],
        Option(
            "Read it as categories: for codes that look like numbers or dates.",
            "COLUMN",
            topic=COLUMNS,
            common=True,
        ),
    ] = ()
    date: Annotated[
        tuple[str, ...],
        Option("Read it as dates: for those such as 20240131 or 1.2.10.", "COLUMN", topic=COLUMNS),
    ] = ()
    drop: Annotated[
        tuple[str, ...], Option("Leave it out.", "COLUMN", topic=COLUMNS, common=True)
    ] = ()
    decimal_mark: Annotated[
        str | None, Option("If 1,234 or 4.500 is ambiguous.", choices=MARKS, topic=WRITING)
    ] = None
    date_order: Annotated[
        str | None,
        Option("If 01/02/2024 or 24-03-15 is ambiguous.", choices=ORDERS, topic=WRITING),
    ] = None
    first_year: Annotated[
        int | None,
        Option(
            "Two-digit years are in the hundred years from this one.",
            "YEAR",
            within=Range(1000, 9900),
            topic=WRITING,
        ),
    ] = None
    missing: Annotated[
        tuple[str | float, ...],
        Option(
            f"A number or a text that stands for an empty cell. {NO_RULE} turns off the rule that "
            "finds codes such as -9999.",
            "[COLUMN=]CODE",
            topic=WRITING,
            page="#codes-for-missing",
        ),
    ] = ()
    sheet: Annotated[
        str | None,
        Option(
            "A workbook's sheet, which may be hidden.",
            "NAME",
            follows="the first visible one that has the ID",
            topic=FILE,
        ),
    ] = None
    encoding: Annotated[
        str | None,
        Option(
            "Of a text file, such as cp1252.",
            "NAME",
            follows="utf-8, or as in training",
            topic=FILE,
        ),
    ] = None
    no_header: Annotated[
        bool,
        Option("The first row is data. The columns are column1, column2 and so on.", topic=FILE),
    ] = False
    weight: Annotated[
        str | None,
        Option(
            "Each row's weight, beside the label.", "COLUMN", topic=FIT, page="models.md#weights"
        ),
    ] = None
    exposure: Annotated[
        str | None,
        Option(
            "What each count is out of, such as years.",
            "COLUMN",
            topic=FIT,
            page="models.md#counts",
        ),
    ] = None
    threshold: Annotated[
        float | None,
        Option(
            "Predict the positive class above this probability.",
            "P",
            within=_PROBABILITIES,
            follows="0.5, or as in training",
            topic=FIT,
        ),
    ] = None
    monotonic: Annotated[
        tuple[str, ...] | None,
        Option(
            "At the label party, merge its bins until the label's rate only rises or only falls.",
            "COLUMN",
            topic=FIT,
            page="models.md#bins",
        ),
    ] = None
    test_after: Annotated[
        str | None,
        Option(
            "Test on the rows after this date, beside the label, and train on the others.",
            "COLUMN=DATE",
            topic=FIT,
            page="judging.md#testing-out-of-time",
        ),
    ] = None
    edges: dict[str, tuple[float | str, ...]] = field(default_factory=dict)
    """Of the bins that were chosen for some columns."""
    strict: bool = False
    """Whether `decimal_mark` holds even for a column whose cells suggest the other."""
    by_party: dict[str, dict[str, Any]] = field(default_factory=dict)
    """Where one `Reading` serves several files, what differs for some parties."""
    shared: tuple[str, ...] = ()
    """The conventions that were given for all parties at once, and may be meant for another."""

    @classmethod
    def parse(cls, options: Mapping[str, Any]) -> Self:
        """An option in `PER_PARTY` may map parties to their values, and "" to everyone else's."""
        common, by_party = (
            {**options},
            {x: {**y} for x, y in (options.get("by_party") or {}).items()},
        )
        common["missing"] = _entries(options.get("missing"))
        if isinstance(common.get("monotonic"), str):
            common["monotonic"] = [common["monotonic"]]
        for name in (x for x in PER_PARTY if isinstance(common.get(x), Mapping)):
            common[name] = options[name].get("")
            for party, value in options[name].items():
                by_party.setdefault(party, {})[name] = value
        by_party.pop("", None)
        reading = super().parse(common | {"by_party": by_party})
        for party in by_party:
            reading.of(party)
        return reading

    def of(self, party: str) -> "Reading":
        """Its own lists add to everyone's, and its other options replace theirs."""
        own = {**self.by_party.get(party, {})}
        for name in own.keys() & LISTS:
            listed = [own[name]] if isinstance(own[name], str) else own[name]
            own[name] = [*self.columns(name), *listed]
        common = self if self.label or "label" in own else self.without_the_label()
        shared = [x for x in (*CONVENTIONS, "encoding") if getattr(self, x) and x not in own]
        return Reading.parse(to_builtins(common) | own | {"by_party": None, "shared": shared})

    def missing_at(self, party: str, parties: Collection[str]) -> "Reading":
        """With the codes that are given for everyone, and those that begin with its own name."""
        pairs = zip(_entries(self.missing), self.missing_by_column, strict=True)
        kept = [
            rest if name == party else entry
            for entry, (name, rest) in pairs
            if name == party or name not in parties
        ]
        return structs.replace(self, missing=tuple(kept))

    @property
    def missing_by_column(self) -> list[tuple[str, str]]:
        """Each code, after its column or "". A code that holds = needs another = before it."""
        parts = (entry.partition("=") for entry in _entries(self.missing))
        return [(name, code) if equals else ("", name) for name, equals, code in parts]

    def without_the_label(self) -> "Reading":
        return structs.replace(self, label=None, **dict.fromkeys(self.declared(FIT)))

    def columns(self, option: str) -> tuple[str, ...]:
        """Those that the option names."""
        if option == "missing":
            return tuple(name for name, _ in self.missing_by_column if name)
        named = tuple(self.edges) if option == "bins" else getattr(self, option) or ()
        return (named,) if isinstance(named, str) else named

    @property
    def key(self) -> tuple[str, ...]:
        return self.id if isinstance(self.id, tuple) else (self.id or "",)

    @property
    def conventions(self) -> dict[str, Any]:
        """What it says of how a file is written."""
        return {x: value for x in self.declared(WRITING, FILE) if (value := getattr(self, x))}

    @property
    def factors(self) -> dict[str, str]:
        """By option, the columns beside the label that are no features."""
        given = {"weight": self.weight, "exposure": self.exposure}
        given["test_after"] = (self.test_after or "").rpartition("=")[0]
        return {option: name for option, name in given.items() if name}

    @property
    def last_day(self) -> float | None:
        """Of training, if the test is out of time."""
        return day_of((self.test_after or "").rpartition("=")[2].strip())

    @property
    def in_memory(self) -> tuple[str, ...]:
        named = *self.key, *self.columns("label"), *self.factors.values()
        return *named, *self.categorical, *self.date

    def __post_init__(self) -> None:
        if len(self.key) < 2:
            structs.force_setattr(self, "id", "".join(self.key))
        super().__post_init__()
        key = {*map(fold, self.key)}
        require(len(key) == len(self.key), "⟨id⟩ names a column twice", "name it once")
        apart = not self.label or fold(self.label) not in key
        require(apart, "⟨id⟩ and ⟨label⟩ name one column", "name two")
        labelled = bool(self.label or any("label" in x for x in self.by_party.values()))
        for option, name in self.factors.items():
            apart = fold(name) not in (*key, fold(self.label or ""))
            require(apart, f"⟨{option}⟩ names the ID or the label", "name another column")
            require(labelled, f"only the label party gives ⟨{option}⟩", "leave it out")
        check_threshold(self.threshold, 2 * labelled)
        require(labelled or not self.monotonic, "⟨monotonic⟩ needs the label", "leave it out")
        dated = "test_after" in self.factors and self.last_day is not None
        require(
            dated or not self.test_after,
            "⟨test_after⟩ is not COLUMN=DATE",
            "write it as opened=2024-12-31",
        )
        for column, edges in self.edges.items():
            edge_values(column, edges)
        try:
            codecs.lookup(self.encoding or "utf-8")
            "".encode(self.encoding or "utf-8")  # Some codecs, such as zip, are not for text.
        except (LookupError, ValueError):
            cause = f"there is no text encoding {self.encoding!r}"
            raise SettingsError(cause, "give ⟨encoding⟩ a name such as cp1252 or utf-16") from None


LISTS = tuple(Reading.declared(COLUMNS))
CONVENTIONS = tuple(name for name in Reading.declared(WRITING) if name != "missing")
"""Those that a column's `Style` remembers."""
PER_PARTY = tuple(Reading.declared(NAMING, COLUMNS, WRITING, FILE))
