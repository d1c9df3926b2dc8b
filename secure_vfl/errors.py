"""The one error family. Messages never hold a secret or a cell's value.

A message names a setting as ⟨max_rounds⟩, or with a value as ⟨sampler=uniform⟩, and each front end
spells that its own way.
"""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeAlias

Spelling: TypeAlias = Callable[[str, str], str]
"""Of a setting's name and its value, which may be empty."""
_SETTING = re.compile(r"⟨([a-z_]+)(?:=(.+?))?⟩")
IN_PYTHON = {"lambda": "alpha", "seed": "random_state", "party": "parties"}


def _literal(name: str, value: str) -> str:
    quoted = value if re.fullmatch(r"[0-9][0-9.]*|['\"].*", value) else repr(value)
    return f"[{quoted}]" if name in ("categorical", "drop", "date", "missing") else quoted


def as_flag(name: str, value: str) -> str:
    return f"--{name.replace('_', '-')} {value}".strip()


def as_key(name: str, value: str) -> str:
    """In a TOML file, or among a function's options that keep those names."""
    return f"`{name}={_literal(name, value)}`" if value else f"`{name}`"


def as_parameter(name: str, value: str) -> str:
    return as_key(IN_PYTHON.get(name, name), value)


_spelling = ContextVar[Spelling]("spelling", default=as_parameter)


def spell(text: str) -> str:
    return _SETTING.sub(lambda found: _spelling.get()(found[1], found[2] or ""), text)


@contextmanager
def spelled(spelling: Spelling) -> Iterator[None]:
    """For what is said inside, and for errors that leave, whichever thread raised them."""
    token = _spelling.set(spelling)
    try:
        yield
    except SecureVflError as error:
        error.template = spell(error.template)
        error.args = (error.template,)
        raise
    finally:
        _spelling.reset(token)


class SecureVflError(Exception):
    """Something the user can put right: the cause, then the remedy, on one line.

    Where the remedy is to choose, each of the `choices` follows on a line of its own.
    """

    def __init__(self, cause: str, remedy: str = "", choices: Sequence[str] = ()) -> None:
        self.template = "\n  ".join([f"{cause}; {remedy}" if remedy else cause, *choices])
        self.choice_count = len(choices)
        super().__init__(spell(self.template))


class SettingsError(SecureVflError, ValueError):
    """An option is unknown, out of range or at odds with another."""


class DataError(SecureVflError, ValueError):
    """A table or a stored file cannot be used as it is."""


class CapacityError(SecureVflError, ValueError):
    """A value would not fit the room reserved for it under encryption."""


class ProtocolError(SecureVflError):
    """A peer sent something that the protocol does not allow, or went away."""


class MismatchError(ProtocolError):
    """Two roles do not mean the same job."""


class WorkerError(SecureVflError):
    """A worker process or a Dask cluster went away."""


class ConnectionLostError(ProtocolError):
    pass


class PartnerError(ProtocolError):
    """A service cannot ask that `party` just now. The `kind` of fault says why."""

    def __init__(self, cause: str, remedy: str = "", kind: str = "", party: str = "") -> None:
        super().__init__(cause, remedy)
        self.kind, self.party = kind, party


def require(holds: bool, cause: str, remedy: str) -> None:
    if not holds:
        raise SettingsError(cause, remedy)


def require_choice(what: str, value: str, choices: Collection[str]) -> None:
    require(value in choices, f"there is no {what} {value!r}", f"choose from {', '.join(choices)}")


def require_range(option: str, holds: bool, wanted: str) -> None:
    require(holds, f"⟨{option}⟩ is out of range", f"give a number {wanted}")
