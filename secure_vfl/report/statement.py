"""Pages for a privacy officer: the job to sign beforehand, and the audit of a run."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from secure_vfl.federation.summary import Summary
from secure_vfl.names import fold
from secure_vfl.protocols.ledger import Disclosure
from secure_vfl.protocols.views import Stake
from secure_vfl.report.templates import filled

STAKES = {stake.name.lower(): stake.value for stake in Stake}
SHOWN_STAKES = 3
BASELINE = "The baseline is a guess made without the protocol."

TERMS = {
    "record": "All of one person's values, in the columns that the model uses.",
    "label": "The column that the model predicts.",
    "level": "One value of a column of categories, such as one region.",
    "coefficient": "The model's multiplier for one column. Each party gets those of its own.",
    "score": "The model's output for one person: the sum of one part from each party. In drawing "
    "a coreset, it is instead a measure of how unusual a row is.",
    "coreset": "The small sample of rows on which the model is trained.",
    "weight": "How many rows one row of the coreset stands for. An unusual row stands for few.",
    "Gram matrix": "For every two columns, the sum of their products over the rows trained on.",
    "standardised": "Shifted and scaled by its owner to a mean of 0 and a spread of 1.",
    "round": "One step of training, in which a trial model is measured and improved.",
    "margin": "A row's score under a trial model.",
    "residual": "How far a row's label is from what a trial model predicts.",
    "gradient": "For each column, a sum over the rows that says how to improve its coefficient.",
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
        who = operator if roles == [operator] else f"{operator}, which runs {listed(roles)},"
        yield f"{who} can at worst learn {listed(stakes[:SHOWN_STAKES])}."


def _summary(about: Summary, task: str) -> Section:
    job = (
        f"{listed(about['parties'])} {task} {about['settings']['model']} model. "
        f"{about['label_party']} has the label, and alone gets the scores."
    )
    rest = "The numbers are entries of the ledger, which give the conditions and the remedies."
    warnings = [f"Warning: {warning}." for warning in about["warnings"]]
    return Section("Summary", [job, *_gravest(about), rest, *warnings])


def _ledger(about: Summary, learn: str) -> Iterator[Section]:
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
    text = " ".join(f"{x['learns']} {x['worst']}" for x in about["disclosures"])
    yield Section(
        "Terms", rows=[(term, meaning) for term, meaning in TERMS.items() if term in text]
    )


def _job(about: Summary) -> Iterator[Section]:
    settings = {
        name: x for name, x in about["settings"].items() if x is not None and x is not False
    }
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
    compare = "Compare the certificates' fingerprints by another route, such as the telephone."
    sections += [
        Section(f"Roles, with the server at {about['address']}", [compare, *roles]),
        *_job(about),
    ]
    if reader:
        agreed = f"I accept these disclosures for {about['operators'][reader]}, as {reader}."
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
    yield Section("How to read this", [f"{BASELINE} {about['caveat']}"])


def of_audit(about: Summary) -> Page:
    sections = (
        _summary(about, "trained one"),
        *findings(about),
        *_ledger(about, "learned"),
        *_job(about),
    )
    return Page("What each role could infer", list(sections))
