"""The opening of the page to sign: what each organisation learns, in a few plain words."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from secure_vfl.names import fold
from secure_vfl.protocols.results import OWN_COEFFICIENTS
from secure_vfl.protocols.scores import SCORES
from secure_vfl.protocols.sealed.leaks import SHARES_OF_OTHERS
from secure_vfl.runtime.ledger import UNENCRYPTED, Disclosure
from secure_vfl.runtime.views import Stake
from secure_vfl.stores.record import Summary

STAKES = {stake.name.lower(): stake.value for stake in Stake}
OF_PEOPLE = [*STAKES][:3]
MOST_WORDS, MOST_FACTS, MOST_NAMES = 280, 6, 4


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


def _organisations(about: Summary) -> dict[str, list[str]]:
    """The roles of each, by what it is called here."""
    by_operator: dict[str, list[str]] = {}
    for role, operator in about["operators"].items():
        by_operator.setdefault(fold(operator), []).append(role)
    found = {}
    for folded, roles in by_operator.items():
        name = about["operators"][roles[0]]
        alone = [fold(role) for role in roles] == [folded]
        found[name if alone else f"{name} ({_some(roles)})"] = roles
    return found


def _what(entries: Sequence[Disclosure], most: int) -> tuple[str, ...]:
    """The gravest first."""
    entries = sorted(entries, key=lambda x: [*STAKES].index(x["stake"]))
    told = [x for x in entries if x["brief"] or x["stake"] in OF_PEOPLE]
    facts = [*dict.fromkeys(x["brief"] or f"at worst, {STAKES[x['stake']]}" for x in told)]
    if len(facts) > most:
        return *facts[:most], f"{len(facts) - most} more, which are listed below"
    stakes = {x["stake"] for x in entries}
    rest = "statistics over many people" if "totals" in stakes else "counts, such as of rows"
    return *facts, f"otherwise only {rest}" if facts else f"only {rest}"


def _learned(about: Summary, task: str, most: int) -> Iterator[Listed]:
    """Organisations that learn the same share a list."""
    alike: dict[tuple[str, ...], list[str]] = {}
    for name, roles in _organisations(about).items():
        entries = [
            entry
            for entry in about["disclosures"]
            if set(roles) & set(about["during"][task].get(entry["name"], ()))
            and not (entry["stake"] == "labels" and about["label_party"] in roles)
            and not entry["name"].startswith("one-operator/")
        ]
        alike.setdefault(_what(entries, most), []).append(name)
    for what, names in alike.items():
        yield Listed(f"{_some(names)} {'learns' if len(names) == 1 else 'each learn'}:", what)


def collusion(about: Summary) -> Iterator[str]:
    for pair in (x["who"] for x in about["disclosures"] if x["name"] == SHARES_OF_OTHERS):
        others = _some([name for name in about["parties"] if name not in pair])
        (first,) = set(pair) - {about["label_party"]}
        yield (
            f"All this holds only if {about['label_party']} and {first}, the first partner, do not "
            f"collude. Together they could read most of the data of {others}."
        )


def _provisos(about: Summary) -> list[str]:
    lines = ["This assumes that everyone runs the software unchanged.", *collusion(about)]
    if helpers := [role for role in about["operators"] if role not in about["parties"]]:
        lines.append(f"It also assumes that the {helpers[-1]} colludes with nobody.")
    return lines


def _asides(about: Summary, task: str) -> Iterator[str]:
    if not {OWN_COEFFICIENTS.name, SCORES.name, UNENCRYPTED.name} & about["during"][task].keys():
        yield "Nobody gets the model, or any person's score."
    if about.get("exposed") and SCORES.name in about["during"][task]:
        yield (
            f"{about['role']} has so few different records that a score can show "
            f"{about['label_party']} most people's whole record there. It gives no score until "
            "its approval accepts that."
        )


def _parts(about: Summary, most: int) -> list[Part]:
    doing = "train one" if "training" in about["during"] else "score people with their"
    opening = (
        f"{_some(about['parties'])} {doing} {about['settings']['model']} model. "
        f"{about['label_party']} holds the outcome to be predicted, and alone gets the scores. "
        "Each file stays on its owner's machine."
    )
    tasks = (
        Part(f"In {task}", [*_learned(about, task, most)], [*_asides(about, task)])
        for task in about["during"]
    )
    return [Part("In short", [], [" ".join([opening, *_provisos(about)])]), *tasks]


def first_screen(about: Summary) -> list[Part]:
    """With as many facts as fit."""
    tried = [_parts(about, most) for most in range(MOST_FACTS, 0, -1)]
    return next((parts for parts in tried if sum(x.words for x in parts) <= MOST_WORDS), tried[-1])
