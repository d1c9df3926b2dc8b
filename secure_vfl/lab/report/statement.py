"""Pages for a privacy officer: the job to sign beforehand, and the audit of a run."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from secure_vfl.lab.audit.measures import MEASURES
from secure_vfl.lab.report.templates import filled
from secure_vfl.names import fold
from secure_vfl.protocols.sealed.leaks import SHARES_OF_OTHERS
from secure_vfl.runtime.ledger import Disclosure
from secure_vfl.runtime.views import Stake
from secure_vfl.stores.record import Summary

STAKES = {stake.name.lower(): stake.value for stake in Stake}
SHOWN_STAKES = 3
BASELINE = "The baseline is a guess made without the protocol."

TERMS = {
    "party": "An organisation that supplies columns. The label party also has the label.",
    "server": "The role that passes messages on and steers training. It has no data and no key.",
    "key holder": "The independent role that can decrypt. It has no data.",
    "operator": "The organisation that runs a role.",
    "record": "All of one person's values, in the columns that the model uses.",
    "label": "The column that the model predicts.",
    "class": "One value of the label, such as yes or no.",
    "level": "One value of a column of categories, such as one region.",
    "coefficient": "The model's multiplier for one column. Each party gets those of its own.",
    "score": "The model's output for one person: the sum of one part from each party. In drawing "
    "a coreset, it is instead a measure of how unusual a row is.",
    "coreset": "The small sample of rows on which the model is trained.",
    "weight": "How many rows one row stands for. In a coreset, an unusual row stands for few.",
    "Gram matrix": "For every two columns, the sum of their products over the rows trained on.",
    "standardised": "Shifted and scaled by its owner to a mean of 0 and a spread of 1.",
    "round": "One step of training, in which a trial model is measured and improved.",
    "margin": "A row's score under a trial model.",
    "residual": "How far a row's label is from what a trial model predicts.",
    "gradient": "For each column, a sum over the rows that says how to improve its coefficient.",
    "loss": "How badly a trial model fits, summed over the rows.",
    "--epsilon": "The option for differential privacy, which adds noise and costs accuracy.",
    "partner": "A party other than the label party.",
    "first partner": "The partner that holds the sample in shares with the label party.",
    "share": "One of two random numbers that add up to a value. Alone it says nothing.",
    "basis": "The directions in which a model is written. A random one mixes all the columns.",
    "pass": "A round on all the training rows, after those on the coreset.",
    "pilot": "A first, rough model, which helps to choose the rest of the coreset.",
}


class Entry(NamedTuple):
    number: int
    learns: str
    worst: str
    remedy: str


class Section(NamedTuple):
    title: str
    lines: Sequence[str] = ()
    header: Sequence[str] = ()
    rows: Sequence[Sequence[str]] = ()
    entries: Sequence[Entry] = ()
    figures: int = 0
    """How many of the last columns hold them."""


class Page(NamedTuple):
    title: str
    sections: list[Section]

    def html(self) -> bytes:
        return filled("statement.html", page=self)


def listed(words: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def named(who: Sequence[str], about: Summary) -> str:
    if len(who) == len(about["ledger"]):
        return "every role"
    others = [role for role in who if role not in about["parties"]]
    return listed(
        [*others, "every party"] if len(who) - len(others) == len(about["parties"]) else who
    )


def _numbered(about: Summary) -> list[tuple[int, Disclosure]]:
    return list(
        enumerate(sorted(about["disclosures"], key=lambda x: [*STAKES].index(x["stake"])), 1)
    )


def _gravest(about: Summary) -> Iterator[str]:
    """A sentence for each organisation."""
    organisations: dict[str, list[str]] = {}
    for role, operator in about["operators"].items():
        organisations.setdefault(fold(operator), []).append(role)
    for roles in organisations.values():
        numbers: dict[str, list[str]] = {}
        for number, entry in _numbered(about):
            own_labels = entry["stake"] == "labels" and about["label_party"] in roles
            if set(roles) & set(entry["who"]) and not own_labels:
                numbers.setdefault(STAKES[entry["stake"]], []).append(str(number))
        stakes = [f"{stake} (see {', '.join(own)})" for stake, own in numbers.items()]
        operator = about["operators"][roles[0]]
        alone = [fold(role) for role in roles] == [fold(operator)]
        who = operator if alone else f"{operator}, which runs {listed(roles)},"
        yield f"{who} can at worst learn {listed(stakes[:SHOWN_STAKES])}."


def _at_stake(about: Summary, reader: str) -> str:
    """Which entries bear on this party's data."""
    own = fold(about["operators"][reader])
    ignored = {"sizes"} | ({"labels"} if reader != about["label_party"] else set())
    numbers = [
        str(number)
        for number, entry in _numbered(about)
        if entry["stake"] not in ignored
        and any(fold(about["operators"][role]) != own for role in entry["who"])
    ]
    above_all = f", above all in entries {listed(numbers)}" if numbers else ""
    return (
        f"The file of {reader} stays on its own machine. What others can learn from it is in the "
        f"ledger{above_all}."
    )


def _collusion(about: Summary) -> Iterator[str]:
    for pair in (x["who"] for x in about["disclosures"] if x["name"] == SHARES_OF_OTHERS):
        others = listed([name for name in about["parties"] if name not in pair])
        (first,) = set(pair) - {about["label_party"]}
        yield (
            f"All this holds only if {about['label_party']} and {first}, the first partner, do not "
            f"collude. Together they could read most of the data of {others}."
        )


def _summary(about: Summary, task: str) -> Section:
    measured = "the tables below measure" if "findings" in about else "`secure-vfl audit` measures"
    lines = [
        f"{listed(about['parties'])} {task} {about['settings']['model']} model. "
        f"{about['label_party']} holds the outcome to be predicted, and alone gets the scores.",
        "The ledger below lists every known leak of this job, with its worst case and its remedy. "
        f"A worst case may need data of a certain kind; {measured} it on a trial table.",
        *_gravest(about),
        *_collusion(about),
        *(() if "findings" in about else about["notes"]),
    ]
    if about.get("role") in about["parties"]:
        lines.append(_at_stake(about, about["role"]))
    return Section("Summary", [*lines, *(f"Warning: {warning}." for warning in about["warnings"])])


def _ledger(about: Summary, learn: str) -> Iterator[Section]:
    text = "".join(x["learns"] + x["worst"] + x["remedy"] for x in about["disclosures"])
    text += " ".join([*about["ledger"], *_collusion(about)]).replace("-", " ")
    yield Section("Terms", rows=[pair for pair in TERMS.items() if pair[0] in text])
    for key, stake in STAKES.items():
        entries = [
            Entry(
                number, f"{named(x['who'], about)} {learn}: {x['learns']}.", x["worst"], x["remedy"]
            )
            for number, x in _numbered(about)
            if x["stake"] == key
        ]
        yield from [Section(f"Ledger: at worst, {stake}", entries=entries)] if entries else []
    yield Section("The ledger assumes", about["assumptions"])


def _job(about: Summary) -> Iterator[Section]:
    settings = {
        name: x for name, x in about["settings"].items() if x is not None and x is not False
    }
    if "lambdas" in settings:
        del settings["lambda"]  # It is yet to be chosen.
    remedies = "".join(entry["remedy"] for entry in about["disclosures"])
    for step in ["score_step", *["margin_step"] * ("--margin-step" in remedies)]:
        settings[step] = settings.get(step) or "off (exact)"
    yield Section("Settings", rows=[(name, str(x)) for name, x in settings.items()])
    lines = [f"Date: {about['date']}", f"Software: secure-vfl {about['versions']['secure-vfl']}"]
    yield Section("This job", [*lines, f"Digest (SHA-256): {about['job_digest']}"])


def to_sign(about: Summary) -> Page:
    """For the role that `about` names or, if it names none, for all."""
    reader, training = about.get("role"), about["task"] == "train"
    sections = [_summary(about, "will train one" if training else "will score rows with their")]
    if about.get("columns"):
        rows = [(own["name"], own["use"]) for own in about["columns"]]
        sections.append(Section(f"The columns of {reader}", header=["column", "use"], rows=rows))
    sections += _ledger(about, "will learn")
    roles = [
        f"{role}, run by {about['operators'][role]}: {fingerprint}"
        for role, fingerprint in about["fingerprints"].items()
    ]
    listener = ("" if about["listener"] in about["parties"] else "the ") + about["listener"]
    compare = "Compare the certificates' fingerprints by another route, such as the telephone."
    sections += [
        Section(f"Roles, with {listener} at {about['address']}", [compare, *roles]),
        *_job(about),
    ]
    if reader:
        agreed = f"I accept these disclosures on behalf of {about['operators'][reader]}."
        same = "Every role's page must show the same digest."
        blanks = [f"{what}: {'_' * 40}" for what in ("Name", "Date", "Signature")]
        sections.append(Section("Approval", [f"{agreed} {same}", *blanks]))
    return Page(
        "What this job discloses" + (f": the page for {reader}" if reader else ""), sections
    )


def findings(about: Summary) -> Iterator[Section]:
    header = ["role", "infers", "metric", "value", "baseline"]
    for scenario in dict.fromkeys(finding["scenario"] for finding in about["findings"]):
        rows = [
            (x["role"], x["target"], x["metric"], f"{x['value']:.3g}", f"{x['baseline']:.3g}")
            for x in about["findings"]
            if x["scenario"] == scenario
        ]
        yield Section(f"Inference: {scenario}", header=header, rows=rows, figures=2)
    used = dict.fromkeys(finding["metric"] for finding in about["findings"])
    lines = [f"{BASELINE} {about['caveat']}", *(f"{x}: {MEASURES[x]}." for x in used)]
    yield Section("How to read this", lines)


def of_audit(about: Summary) -> Page:
    sections = (
        _summary(about, "trained one"),
        *findings(about),
        *_ledger(about, "learned"),
        *_job(about),
    )
    return Page("What each role could infer", list(sections))
