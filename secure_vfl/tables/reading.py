"""The options that say how a party's file is read."""

import codecs
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from msgspec import UNSET, UnsetType, structs, to_builtins

from secure_vfl.errors import SettingsError, require, require_choice, require_range
from secure_vfl.names import fold
from secure_vfl.settings import Record
from secure_vfl.tables.dates import ORDERS
from secure_vfl.tables.numbers import MARKS

CONVENTIONS = "decimal_mark", "date_order", "first_year"
OPENING = "sheet", "encoding", "no_header"
LISTS = "categorical", "drop", "date"
PER_PARTY = "id", "label", *CONVENTIONS, *OPENING, *LISTS
_SINCE_VERSION_1 = "date", "first_year", *OPENING, "by_party", "shared"


def check_threshold(threshold: object, classes: int = 2) -> float | None:
    """Gives it as Python's own float, which NumPy's may not be, or None if there is none."""
    if threshold is None or threshold is UNSET:
        return None
    value = np.asarray(threshold).tolist()
    require_range("threshold", isinstance(value, float) and 0 < value < 1, "above 0 and below 1")
    require(classes == 2, "⟨threshold⟩ is for a label of two classes", "leave it out")
    return float(value)


class Reading(Record, frozen=True, kw_only=True):
    """How a party reads its file. No other role needs to agree."""

    id: str | tuple[str, ...] = ""
    """One column, or several that identify a row together."""
    label: str = ""
    positive: str = ""
    categorical: tuple[str, ...] = ()
    drop: tuple[str, ...] = ()
    decimal_mark: str = ""
    date_order: str = ""
    strict: bool = False
    """Whether `decimal_mark` holds even for a column whose cells suggest the other."""
    # Those that version 1 of the formats lacks stay out of every file and digest until set.
    weight: str | UnsetType = UNSET
    exposure: str | UnsetType = UNSET
    threshold: float | UnsetType = UNSET
    date: tuple[str, ...] | UnsetType = UNSET
    first_year: int | UnsetType = UNSET
    """Two-digit years are in the hundred years from this one."""
    sheet: str | UnsetType = UNSET
    encoding: str | UnsetType = UNSET
    no_header: bool | UnsetType = UNSET
    by_party: dict[str, dict[str, Any]] | UnsetType = UNSET
    """Where one `Reading` serves several files, what differs for some parties."""
    shared: tuple[str, ...] | UnsetType = UNSET
    """The conventions that were given for all parties at once, and may be meant for another."""

    @classmethod
    def parse(cls, options: Mapping[str, Any]) -> Self:
        """An option in `PER_PARTY` may map parties to their values, and "" to everyone else's."""
        common, by_party = (
            {**options},
            {x: {**y} for x, y in (options.get("by_party") or {}).items()},
        )
        for name in (x for x in PER_PARTY if isinstance(options.get(x), Mapping)):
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
        own = {**(self.by_party or {}).get(party, {})}
        for name in own.keys() & LISTS:
            listed = [own[name]] if isinstance(own[name], str) else own[name]
            own[name] = [*self.columns(name), *listed]
        common = self if self.label or "label" in own else self.without_the_label()
        shared = [x for x in CONVENTIONS if getattr(self, x) and x not in own]
        return Reading.parse(to_builtins(common) | own | {"by_party": None, "shared": shared})

    def without_the_label(self) -> "Reading":
        return structs.replace(self, label="", weight=UNSET, exposure=UNSET, threshold=UNSET)

    def columns(self, option: str) -> tuple[str, ...]:
        """Those that the option names."""
        named = getattr(self, option) or ()
        return (named,) if isinstance(named, str) else named

    @property
    def key(self) -> tuple[str, ...]:
        return (self.id,) if isinstance(self.id, str) else self.id

    @property
    def factors(self) -> dict[str, str]:
        """By option, the columns beside the label that are no features."""
        given = {"weight": self.weight, "exposure": self.exposure}
        return {option: name for option, name in given.items() if name}

    @property
    def in_memory(self) -> tuple[str, ...]:
        return self.label, *self.factors.values(), *self.categorical, *(self.date or ())

    def __post_init__(self) -> None:
        for name in (x for x in _SINCE_VERSION_1 if not getattr(self, x)):
            structs.force_setattr(self, name, UNSET)
        if len(self.key) < 2:
            structs.force_setattr(self, "id", "".join(self.key))
        key = {*map(fold, self.key)}
        require(len(key) == len(self.key), "⟨id⟩ names a column twice", "name it once")
        apart = not self.label or fold(self.label) not in key
        require(apart, "⟨id⟩ and ⟨label⟩ name one column", "name two")
        labelled = bool(self.label or any("label" in x for x in (self.by_party or {}).values()))
        for option, name in self.factors.items():
            apart = fold(name) not in (*key, fold(self.label))
            require(apart, f"⟨{option}⟩ names the ID or the label", "name another column")
            require(labelled, f"only the label party gives ⟨{option}⟩", "leave it out")
        check_threshold(self.threshold, 2 * labelled)
        require_choice("decimal mark", self.decimal_mark or MARKS[0], MARKS)
        require_choice("date order", self.date_order or ORDERS[0], ORDERS)
        require_range("first_year", 1000 <= (self.first_year or 1000) <= 9900, "such as 1930")
        try:
            codecs.lookup(self.encoding or "utf-8")
            "".encode(self.encoding or "utf-8")  # Some codecs, such as zip, are not for text.
        except (LookupError, ValueError):
            cause = f"there is no text encoding {self.encoding!r}"
            raise SettingsError(cause, "give ⟨encoding⟩ a name such as cp1252 or utf-16") from None
