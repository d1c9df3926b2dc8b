"""Finds a scheme, family, sampler or trainer by name: ours, or another package's entry point."""

import importlib
import pkgutil
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from importlib.metadata import EntryPoint, entry_points
from typing import Any, Generic, TypeVar, cast

from secure_vfl.errors import SettingsError, require_choice

T = TypeVar("T")
_in_use: dict[str, str] = {}
"""Each plug-in that was loaded, in words, and its module."""


def defined_in(package: str, kind: type[Any]) -> dict[str, object]:
    """By name, each `kind` that a module of the package holds, alone or in a list."""
    modules = pkgutil.iter_modules(importlib.import_module(package).__path__, f"{package}.")
    values = [x for own in modules for x in vars(importlib.import_module(own.name)).values()]
    listed = (x for value in values for x in (value if isinstance(value, list) else [value]))
    return {own.name: own for own in listed if isinstance(own, kind) and own.name}


@dataclass
class Registry(Generic[T]):
    what: str
    group: str
    built_in: Callable[[], Mapping[str, object]]
    adopt: Callable[[str, Any], T]
    """Checks what an entry point names, and raises `TypeError` if it will not do."""
    remedies: Mapping[str, str] = field(default_factory=dict)

    @cached_property
    def _ours(self) -> Mapping[str, object]:
        return self.built_in()

    @cached_property
    def plug_ins(self) -> dict[str, EntryPoint]:
        """None can take the name of one of ours."""
        own, found = self._ours, entry_points(group=self.group)
        # They are of another class once Dask has imported the `importlib_metadata` backport.
        return {x.name: EntryPoint(x.name, x.value, x.group) for x in found if x.name not in own}

    @cached_property
    def _entries(self) -> dict[str, Any]:
        return {**self._ours, **self.plug_ins}

    def own(self) -> list[T]:
        return [self[name] for name in self._ours]

    def __iter__(self) -> Iterator[str]:
        return iter([*self._entries])

    def __getitem__(self, name: str) -> T:
        """Imports only what is asked for, so a broken plug-in harms no other."""
        require_choice(self.what, name, [*self])
        if isinstance(entry := self._entries[name], EntryPoint):
            try:
                self._entries[name] = self.adopt(name, entry.load())
            except (Exception, SystemExit) as error:
                place = _place(error, entry.module) * (name in self.plug_ins)
                why = f"{type(error).__name__}{place}: {error}"
                cause = f"the {self.what} {name} cannot be loaded ({why})"
                remedy = self.remedies.get(name, "repair or uninstall its package")
                raise SettingsError(cause, remedy) from None
            if name in self.plug_ins:
                _in_use[f"the {self.what} {name}"] = entry.module
        return cast(T, self._entries[name])

    @contextmanager
    def lent(self, name: str, make: Callable[[str], T]) -> Iterator[str]:
        """Lists a caller's own object for one job, under that name or, if it is taken, another."""
        while self._entries.setdefault(name, own := make(name)) is not own:
            name += "'"
        try:
            yield name
        finally:
            del self._entries[name]


def records(what: str, group: str, package: str, kind: type[Any]) -> Registry[Any]:
    """For a `kind` that is a dataclass. A plug-in takes the name of its entry point."""

    def adopt(name: str, found: Any) -> Any:
        if not isinstance(found, kind):
            raise TypeError(f"it is no {kind.__name__}")
        return replace(found, name=name)

    return Registry(what, group, partial(defined_in, package, kind), adopt)


def _place(error: BaseException, module: str) -> str:
    """The last line of that module's package that the error passed through, if any."""
    for frame, line in reversed([*traceback.walk_tb(error.__traceback__)]):
        if frame.f_globals.get("__name__", "").partition(".")[0] == module.partition(".")[0]:
            return f" at {frame.f_code.co_filename}, line {line}"
    return ""


def blame(error: Exception) -> str:
    """One line on a failure while plug-ins are in use. Its own text might hold a cell's value."""
    kind, remedy = type(error).__name__, "run the job from Python to see the traceback"
    for module in _in_use.values():
        if place := _place(error, module):
            users = " or ".join(words for words, own in _in_use.items() if own == module)
            return f"{users} failed ({kind}{place}); repair or uninstall its package, or {remedy}"
    return f"the job failed ({kind}) with {' and '.join(_in_use)}; {remedy}" if _in_use else ""
