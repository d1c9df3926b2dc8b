"""How a protocol declares, as data, what each role receives and what it thereby learns."""

from collections.abc import Callable, Iterable
from dataclasses import KW_ONLY, dataclass
from enum import Enum, Flag, auto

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
        words = f"{self.words}, and {other.words}"
        return When(words, lambda job: self.holds(job) and other.holds(job))


def _organisations(job: AnyJob) -> int:
    """Parties with one operator count as one."""
    return len({job.roster.operator(name) for name in job.roster.parties})


def _label_party_hosts(job: AnyJob) -> bool:
    return job.roster.label_party in job.roster.allies(SERVER)


ALWAYS = When("always")
TWO_PARTIES = When("two parties", lambda job: _organisations(job) == 2)
MORE_PARTIES = When("three parties or more", lambda job: _organisations(job) > 2)
LABEL_PARTY_HOSTS = When("the label party runs the server", _label_party_hosts)
PARTNER_HOSTS = When("a partner runs the server", lambda job: not _label_party_hosts(job))
LOGISTIC = When("logistic", lambda job: job.settings.model == "logistic")
RIDGE = When("ridge", lambda job: job.settings.model == "ridge")

INDEPENDENT_SERVER = "Have an independent organisation run the server."
THIRD_PARTY = "No option removes it. It takes a third party with columns of its own."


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
    remedy: str = "No option removes it."
    when: When = ALWAYS
    metrics: tuple[str, ...] = ()
    """The audit's measures of it."""


@dataclass(frozen=True)
class Declaration:
    receives: dict[Who, tuple[type[Message], ...]]
    leaks: tuple[Leak, ...] = ()
    linear: bool = False
    """Whether it needs a scheme of the linear tier."""
    assumptions: tuple[str, ...] = ()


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
