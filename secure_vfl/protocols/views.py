"""How a protocol declares, as data, what each role receives and what it thereby learns."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import Flag, auto
from typing import NamedTuple

from secure_vfl.net.messages import Message
from secure_vfl.settings import KEY_HOLDER, SERVER, Job, Roster


class Who(Flag):
    SERVER = auto()
    KEY_HOLDER = auto()
    FEATURE_PARTY = auto()
    LABEL_PARTY = auto()
    PARTY = FEATURE_PARTY | LABEL_PARTY
    EVERYONE = SERVER | KEY_HOLDER | PARTY

    @classmethod
    def of(cls, name: str, roster: Roster) -> "Who":
        named = {
            SERVER: cls.SERVER,
            KEY_HOLDER: cls.KEY_HOLDER,
            roster.label_party: cls.LABEL_PARTY,
        }
        return named.get(name, cls.FEATURE_PARTY)


class Leak(NamedTuple):
    who: Who
    what: str
    when: Callable[[Job], bool] = lambda job: True


@dataclass(frozen=True)
class Declaration:
    receives: dict[Who, tuple[type[Message], ...]]
    leaks: tuple[Leak, ...] = ()


def two_parties(job: Job) -> bool:
    return len(job.roster.parties) == 2


def receivable(declarations: Iterable[Declaration], who: Who) -> frozenset[type[Message]]:
    return frozenset(
        kind
        for declaration in declarations
        for receivers, kinds in declaration.receives.items()
        if who in receivers
        for kind in kinds
    )
