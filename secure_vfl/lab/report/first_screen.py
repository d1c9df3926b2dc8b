"""The opening of the page to sign: what each organisation learns, in a few plain words."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from secure_vfl.names import fold
from secure_vfl.protocols.results import OWN_COEFFICIENTS
from secure_vfl.protocols.scores import SCORES
from secure_vfl.protocols.sealed.leaks import SHARES_OF_OTHERS
from secure_vfl.runtime.ledger import UNENCRYPTED
from secure_vfl.runtime.views import Stake
from secure_vfl.stores.record import Summary

STAKES = {stake.name.lower(): stake.value for stake in Stake}
OF_PEOPLE = [*STAKES][:3]
MOST_WORDS, MOST_FACTS, MOST_NAMES = 285, 12, 4


class Listed(NamedTuple):
    lead: str
    facts: Sequence[str]


class Part(NamedTuple):
    title: str
    lists: Sequence[Listed]
    lines: Sequence[str]

    @property
    def words(self) -> int:
        listed = (text for lead, facts in self.lists for text in (lead, *facts))
        return sum(len(text.split()) for text in (self.title, *listed, *self.lines))


def listed(words: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def _some(names: Sequence[str]) -> str:
    if len(names) <= MOST_NAMES:
        return listed(names)
    return f"{', '.join(names[: MOST_NAMES - 1])} and {len(names) - MOST_NAMES + 1} others"


def _called(about: Summary, role: str) -> str:
    operator: str = about["operators"][role]
    return operator if fold(operator) == fold(role) else f"{operator} ({role})"


def _organisations(about: Summary) -> dict[str, list[str]]:
    """The roles of each, by what it is called here."""
    by_operator: dict[str, list[str]] = {}
    for role, operator in about["operators"].items():
        by_operator.setdefault(fold(operator), []).append(role)
    found = {}
    for first, *more in by_operator.values():
        together = f"{about['operators'][first]} ({_some([first, *more])})"
        found[together if more else _called(about, first)] = [first, *more]
    return found


def _learners(about: Summary, task: str) -> dict[str, list[str]]:
    """Each fact once, the gravest first, with the organisations that learn it."""
    found: dict[str, list[str]] = {}
    for entry in sorted(about["disclosures"], key=lambda x: [*STAKES].index(x["stake"])):
        told = entry["brief"] or entry["stake"] in OF_PEOPLE
        if not told or entry["name"].startswith("one-operator/"):
            continue
        fact = entry["brief"] or f"at worst, {STAKES[entry['stake']]}"
        for name, roles in _organisations(about).items():
            has_it = entry["stake"] == "labels" and about["label_party"] in roles
            if set(roles) & set(about["during"][task].get(entry["name"], ())) and not has_it:
                found[fact] = [*dict.fromkeys([*found.get(fact, ()), name])]
    return found


def _during(about: Summary, task: str, most: int) -> Part:
    learners, lines = _learners(about, task), [*_asides(about, task)]
    alike: dict[tuple[str, ...], list[str]] = {}
    for fact in [*learners][:most]:
        alike.setdefault(tuple(learners[fact]), []).append(fact)
    if len(learners) > most:
        lines.append(f"The ledger has {len(learners) - most} more, none of them graver.")
    lists = [
        Listed(f"{_some(who)} {'learns' if len(who) == 1 else 'each learn'}:", facts)
        for who, facts in alike.items()
    ]
    return Part(f"In {task}", lists, lines)


def _collusion(about: Summary) -> Iterator[str]:
    for pair in (x["who"] for x in about["disclosures"] if x["name"] == SHARES_OF_OTHERS):
        others = _some([_called(about, name) for name in about["parties"] if name not in pair])
        yield (
            f"If {listed([_called(about, name) for name in pair])} pooled what they hold, they "
            f"could read most of the data of {others}. They must be trusted not to."
        )


def _risks(about: Summary) -> Iterator[str]:
    """Those that the reader has to weigh before all else."""
    holder = _called(about, about["label_party"])
    if about.get("exposed"):
        yield (
            f"Many of your people have the same values, so from their scores {holder} can work "
            "out most people's values in your columns."
        )
    if about.get("searchable") and "training" in about["during"]:
        yield f"Your rows differ so little that in training {holder} could work out who has which."
    if (about.get("exposed") or about.get("searchable")) and not about["accepts_exposed_records"]:
        yield "That step is refused until you accept this below."
    yield from _collusion(about)


def _in_short(about: Summary) -> str:
    holder = _called(about, about["label_party"])
    doing = "build" if "training" in about["during"] else "use"
    lines = [
        f"{_some([_called(about, name) for name in about['parties']])} {doing} a formula, the "
        f"model, that predicts an outcome which {holder} holds. A score is its prediction for one "
        "person. Besides what follows, all learn only counts and statistics over many people.",
        "This holds only if everyone runs the software unchanged.",
    ]
    if helpers := [role for role in about["operators"] if role not in about["parties"]]:
        lines.append(
            f"The {' and the '.join(helpers)} only help, and the {helpers[-1]} must share what it "
            "sees with nobody."
        )
    return " ".join(lines)


def _asides(about: Summary, task: str) -> Iterator[str]:
    entries = about["during"][task]
    if not {OWN_COEFFICIENTS.name, SCORES.name, UNENCRYPTED.name} & entries.keys():
        yield "Nobody sees the model, or anyone's score."
    if task == "training" and SCORES.name in entries:
        share = f"{about['settings']['test_fraction']:.0%} of the"
        some = "the latest" if about["settings"].get("out_of_time") else share
        yield f"Already here, {some} people are scored."


def _parts(about: Summary, most: int) -> list[Part]:
    parts = [Part("In short", [], [_in_short(about)])]
    if risks := " ".join(_risks(about)):
        parts.append(Part("The main risk", [], [risks]))
    return parts + [_during(about, task, most) for task in about["during"]]


def first_screen(about: Summary) -> list[Part]:
    """With as many facts as fit."""
    tried = [_parts(about, most) for most in range(MOST_FACTS, 0, -1)]
    return next((parts for parts in tried if sum(x.words for x in parts) <= MOST_WORDS), tried[-1])
