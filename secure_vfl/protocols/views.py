"""How a protocol declares, as data, what each role receives and what it thereby learns."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import Flag, auto
from typing import NamedTuple

from secure_vfl.crypto.scheme import Scheme
from secure_vfl.net.messages import Message
from secure_vfl.settings import KEY_HOLDER, SERVER, AnyJob, CommonSettings, Roster


class Who(Flag):
    SERVER = auto()
    KEY_HOLDER = auto()
    FEATURE_PARTY = auto()
    LABEL_PARTY = auto()
    HOST = auto()
    """A party whose operator also runs the server."""
    PARTY = FEATURE_PARTY | LABEL_PARTY
    EVERYONE = SERVER | KEY_HOLDER | PARTY

    @classmethod
    def of(cls, name: str, roster: Roster) -> "Who":
        named = {
            SERVER: cls.SERVER,
            KEY_HOLDER: cls.KEY_HOLDER,
            roster.label_party: cls.LABEL_PARTY,
        }
        who = named.get(name, cls.FEATURE_PARTY)
        return who | cls.HOST if SERVER in roster.allies(name) else who


class Leak(NamedTuple):
    who: Who
    what: str
    when: Callable[[AnyJob], bool] = lambda job: True


@dataclass(frozen=True)
class Declaration:
    receives: dict[Who, tuple[type[Message], ...]]
    leaks: tuple[Leak, ...] = ()
    linear: bool = False
    """Whether it needs a scheme of the linear tier."""
    assumptions: tuple[str, ...] = ()


def two_parties(job: AnyJob) -> bool:
    """Parties with one operator count as one."""
    return len({job.roster.operator(name) for name in job.roster.parties}) == 2


def schemes_for(job: AnyJob, declarations: Iterable[Declaration]) -> dict[str, Scheme]:
    settings: CommonSettings = job.settings
    return settings.schemes(linear=any(declared.linear for declared in declarations))


def receivable(declarations: Iterable[Declaration], who: Who) -> frozenset[type[Message]]:
    return frozenset(
        kind
        for declaration in declarations
        for receivers, kinds in declaration.receives.items()
        if who & receivers
        for kind in kinds
    )
