"""Pages for a privacy officer: the job to sign beforehand, and the audit of a run."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from secure_vfl.lab.audit.measures import MEASURES
from secure_vfl.lab.report.first_screen import STAKES, Listed, first_screen, listed
from secure_vfl.lab.report.templates import filled
from secure_vfl.names import fold
from secure_vfl.protocols.sealed.leaks import SHARES_OF_OTHERS
from secure_vfl.runtime.ledger import Disclosure
from secure_vfl.stores.record import Summary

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
    "coefficient": "The model's multiplier for one column. Together they are the model.",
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
    "first partner": "The partner that holds the sample and the model in shares with the label "
    "party.",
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
    lists: Sequence[Listed] = ()
    """They come before the lines."""
    figures: int = 0
    """How many of the last columns hold them."""


class Page(NamedTuple):
    title: str
    sections: list[Section]
    opening: int
    """How many of them make up the first screen."""

    def html(self) -> bytes:
        return filled("statement.html", page=self)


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


def _of_others(entry: Disclosure, reader: str) -> bool:
    return entry["name"] == SHARES_OF_OTHERS and reader not in entry["who"]


def _at_stake(about: Summary, reader: str) -> str:
    """Which entries bear on this party's data."""
    own = fold(about["operators"][reader])
    ignored = {"sizes"} | ({"labels"} if reader != about["label_party"] else set())
    numbers = [
        str(number)
        for number, entry in _numbered(about)
        if (entry["stake"] not in ignored or _of_others(entry, reader))
        and any(fold(about["operators"][role]) != own for role in entry["who"])
    ]
    few = 0 < len(numbers) <= len(about["disclosures"]) / 2  # Most of them would be no pointer.
    above_all = f", above all in entries {listed(numbers)}" if few else ""
    return f"What others can learn from the file of {reader} is in the ledger{above_all}."


def _warnings(about: Summary) -> list[Section]:
    lines = [f"Warning: {warning}." for warning in about["warnings"]]
    return [Section("Warnings", lines)] if lines else []


def _opening(about: Summary) -> list[Section]:
    return [Section(x.title, x.lines, lists=x.lists) for x in first_screen(about)]


def _details(about: Summary) -> Section:
    measured = (
        "the tables above measure"
        if "findings" in about
        else "the command secure-vfl audit measures"
    )
    lines = [
        "The ledger below lists every known leak of this job, with its worst case and its remedy. "
        f"A worst case may need data of a certain kind; {measured} it on a trial table."
    ]
    if about.get("role") in about["parties"]:
        lines.append(_at_stake(about, about["role"]))
    return Section("Details", lines)


def _during(about: Summary, entry: Disclosure) -> str:
    return (
        f"In {listed([task for task, names in about['during'].items() if entry['name'] in names])}"
    )


def _ledger(about: Summary, learn: str) -> Iterator[Section]:
    text = "".join(x["learns"] + x["worst"] + x["remedy"] for x in about["disclosures"])
    text += " ".join([*about["ledger"], *about["assumptions"]]).replace("-", " ")
    yield Section("Terms", rows=[pair for pair in TERMS.items() if pair[0] in text])
    for key, stake in STAKES.items():
        entries = [
            Entry(
                number,
                f"{_during(about, x)}, {named(x['who'], about)} {learn}: {x['learns']}.",
                x["worst"],
                x["remedy"],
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


def _approval(about: Summary) -> Section:
    lines = [
        f"I accept these disclosures on behalf of {about['operators'][about['role']]}. Every "
        "role's page must show the same digest.",
        "Once secure-vfl run --approve has stored that, it refuses any run with another digest or "
        "other columns.",
    ]
    accepted = about["accepts_exposed_records"]
    if accepted or about["exposed"] or about["searchable"]:
        lines.append(
            f"{'☒' if accepted else '☐'} I also accept that {about['label_party']} may be able to "
            "work out most people's values in the columns listed above."
            + ("" if accepted else " To tick this, add --accept-exposed-records.")
        )
    blanks = [f"{what}: {'_' * 40}" for what in ("Name", "Date", "Signature")]
    return Section("Approval", [*lines, *blanks])


def to_sign(about: Summary) -> Page:
    """For the role that `about` names or, if it names none, for all."""
    reader, opening = about.get("role"), _opening(about)
    sections = [*opening, *_warnings(about), _details(about)]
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
        sections.append(_approval(about))
    title = "What this job discloses" + (f": the page for {reader}" if reader else "")
    return Page(title, sections, len(opening))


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
    opening = _opening(about)
    rest = *findings(about), _details(about), *_ledger(about, "learns"), *_job(about)
    return Page("What each role could infer", [*opening, *_warnings(about), *rest], len(opening))
