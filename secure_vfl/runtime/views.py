"""How a protocol declares, as data, what each role receives and what it thereby learns."""

from collections.abc import Callable, Iterable
from dataclasses import KW_ONLY, dataclass
from enum import Enum, Flag, auto
from itertools import pairwise
from typing import TypeAlias

from secure_vfl.agreed.job import AnyJob
from secure_vfl.agreed.settings import CommonSettings
from secure_vfl.crypto.scheme import BaseScheme
from secure_vfl.errors import SettingsError, require
from secure_vfl.net.messages import Message
from secure_vfl.programs import KEY_HOLDER, SERVER


class Who(Flag):
    SERVER = auto()
    KEY_HOLDER = auto()
    FEATURE_PARTY = auto()
    LABEL_PARTY = auto()
    HOST = auto()
    """A party whose operator also runs the server."""
    FIRST_PARTNER = auto()
    """The one that computes on shares with the label party."""
    OTHER_PARTNER = auto()
    PAIR = LABEL_PARTY | FIRST_PARTNER
    PARTY = FEATURE_PARTY | LABEL_PARTY
    EVERYONE = SERVER | KEY_HOLDER | PARTY

    @classmethod
    def of(cls, name: str, job: AnyJob) -> "Who":
        roster, helpers = job.roster, {SERVER: cls.SERVER, KEY_HOLDER: cls.KEY_HOLDER}
        who = (
            cls.LABEL_PARTY if name == roster.label_party else helpers.get(name, cls.FEATURE_PARTY)
        )
        if roster.program.paired and who == cls.FEATURE_PARTY:
            who |= cls.FIRST_PARTNER if name == job.first_partner else cls.OTHER_PARTNER
        return who | cls.HOST if SERVER in roster.allies(name) else who


class Stake(Enum):
    """What a leak can come to at worst, the gravest first."""

    RECORDS = "whole records"
    LABELS = "people's labels"
    ROWS = "other facts about single people"
    TOTALS = "statistics over many people"
    SIZES = "sizes and counts"


@dataclass(frozen=True)
class When:
    """A condition on the job, in words for the docs and as a test for the ledger."""

    words: str
    holds: Callable[[AnyJob], object] = lambda job: True
    """None is needed if the leak's declaration is in force only under this condition."""

    def __and__(self, other: "When") -> "When":
        words = f"{self.words}; {other.words}"
        return When(words, lambda job: self.holds(job) and other.holds(job))


ALWAYS = When("always")
Receives: TypeAlias = dict[Who, tuple[type[Message], ...]]


@dataclass(frozen=True)
class Leak:
    name: str
    """It stays the same from release to release, so that programs can look for it."""
    who: Who
    stake: Stake
    what: str
    """It completes "the role learns"."""
    _: KW_ONLY
    worst: str
    """The worst that it is known to allow."""
    brief: str = ""
    """The same in a few plain words, for the first screen of the page to sign."""
    remedy: str = "No option removes it."
    when: When = ALWAYS
    metrics: tuple[str, ...] = ()
    """The audit's measures of it."""
    assumes: tuple[str, ...] = ()
    """What must hold for `worst` to be the worst."""


class Declaration:
    """The messages that each role `receives` in a protocol, and the `leaks` that follow.

    It holds only `when` those are sent. `linear` says that it needs a scheme of that tier.
    """

    def __init__(
        self, receives: Receives, *leaks: Leak, when: When = ALWAYS, linear: bool = False
    ) -> None:
        paired = all(isinstance(kinds, tuple | list) for kinds in receives.values())
        require(paired, "a role's messages are no tuple", "write one alone as (Kind,)")
        self.receives, self.leaks, self.when, self.linear = receives, leaks, when, linear


def schemes_for(job: AnyJob, declarations: Iterable[Declaration]) -> dict[str, BaseScheme]:
    settings: CommonSettings = job.settings
    return settings.schemes(linear=any(declared.linear for declared in declarations))


def receivable(declarations: Iterable[Declaration], who: Who) -> frozenset[type[Message]]:
    pairs = [pair for declaration in declarations for pair in declaration.receives.items()]
    every = {kind for _, kinds in pairs for kind in kinds}
    # A message's tag is its class's name, so two classes of one name would decode as each other.
    names = sorted(kind.__name__ for kind in every)
    for name in (name for name, following in pairwise(names) if name == following):
        raise SettingsError(f"two messages of this job are called {name}", "rename the plug-in's")
    return frozenset(kind for receivers, kinds in pairs if who & receivers for kind in kinds)
