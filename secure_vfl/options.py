"""How an option is declared: once, as a field of an `Options` record.

    max_rounds: Annotated[int, Option("The most rounds of a fit.", within=Range(1))] = 200

The flag, the Python keyword, the TOML key, the checks and the row in the docs all follow from that.
An option that is not set is None.
"""

import difflib
import math
from collections.abc import Collection, Mapping
from dataclasses import KW_ONLY, dataclass
from functools import cache
from types import NoneType, UnionType
from typing import Any, NamedTuple, Self, Union, get_args, get_origin, get_type_hints

import msgspec
import numpy as np

from secure_vfl.errors import SettingsError, require_choice, require_range
from secure_vfl.typed import Record, convert


def _figure(bound: float) -> str:
    return f"{bound:,}" if isinstance(bound, int) and bound >= 10_000 else f"{bound:g}"


class Range(NamedTuple):
    low: float
    high: float = math.inf
    above: bool = False
    below: bool = False
    """Whether `low`, and whether `high`, is itself outside."""
    zero: str = ""
    """What 0 means, if it is allowed beside the range."""

    def holds(self, value: float) -> bool:
        ends = [self.low] if self.above else []
        if self.below or self.high == math.inf:
            ends.append(self.high)
        inside = self.low <= value <= self.high and value not in ends
        return inside or (value == 0 and bool(self.zero))

    def __str__(self) -> str:
        low, high = _figure(self.low), _figure(self.high)
        if self.high == math.inf:
            words = f"above {low}" if self.above else f"from {low} up"
        elif self.above:
            words = f"above {low} and {'below' if self.below else 'up to'} {high}"
        else:
            words = f"from {low} to {'below ' if self.below else ''}{high}"
        return f"{words}, or 0 for {self.zero}" if self.zero else words


@dataclass(frozen=True)
class Option:
    help: str
    metavar: str = ""
    _: KW_ONLY
    within: Range | None = None
    choices: Collection[str] = ()
    off: object = None
    """A value that a user may type to leave it unset."""
    follows: str = ""
    """Its default in words, where that depends on other options or on the data."""
    topic: str = ""
    """Commands that take only some options pick them by this."""
    common: bool = False
    """Whether most users need it, so that even a short `--help` shows it."""
    refusal: str = ""
    """If a protocol must list it to take it: why the others do not, after "the protocol X"."""
    page: str = ""
    """Where the manual says more, from `docs/`."""


class Declared(NamedTuple):
    name: str
    """As users write it, with underscores."""
    attribute: str
    types: tuple[Any, ...]
    """Those that a value may have."""
    default: Any
    option: Option

    @property
    def default_in_words(self) -> str:
        if self.option.follows or self.default in (None, ()) or self.default is False:
            return self.option.follows
        return f"{self.default:g}" if isinstance(self.default, float) else str(self.default)

    def checked(self, value: Any) -> Any:
        """None if the value leaves it unset. An empty text does, since TOML has no null."""
        option = self.option
        if value is None or (self.default is None and value in ("", option.off)):
            return None
        if option.choices:
            require_choice(self.name.replace("_", " "), value, option.choices)
        if option.within and isinstance(value, int | float):
            require_range(self.name, option.within.holds(value), str(option.within))
        return value


@cache
def _declared(record: type[Record]) -> dict[str, Declared]:
    hints, found = get_type_hints(record, include_extras=True), {}
    for field in msgspec.structs.fields(record):
        for option in getattr(hints[field.name], "__metadata__", ()):
            kind = hints[field.name].__origin__
            kinds = get_args(kind) if get_origin(kind) in (Union, UnionType) else (kind,)
            types = tuple(each for each in kinds if each is not NoneType)
            default = None if field.required else field.default
            name = field.encode_name
            found[name] = Declared(name, field.name, types, default, option)
    return found


class Options(Record, frozen=True, kw_only=True):
    @classmethod
    def declared(cls, *topics: str) -> dict[str, Declared]:
        """All its options by name, or those on these topics."""
        every = _declared(cls)
        return {name: x for name, x in every.items() if not topics or x.option.topic in topics}

    @classmethod
    def given(cls, options: Mapping[str, Any]) -> dict[str, Any]:
        """Those that are set, with NumPy's numbers as Python's."""
        found = {}
        for name, value in options.items():
            if value is None or (isinstance(value, str) and not value):
                continue
            if name not in cls.__struct_encode_fields__:
                close = difflib.get_close_matches(name, cls.declared(), 1)
                hint = f"did you mean ⟨{close[0]}⟩?" if close else "check its spelling"
                raise SettingsError(f"there is no setting `{name}`", hint)
            found[name] = value.item() if isinstance(value, np.generic) else value
        return found

    @classmethod
    def parse(cls, options: Mapping[str, Any]) -> Self:
        return convert(cls.given(options), cls)

    def __post_init__(self) -> None:
        for declared in _declared(type(self)).values():
            value = declared.checked(getattr(self, declared.attribute))
            msgspec.structs.force_setattr(self, declared.attribute, value)
