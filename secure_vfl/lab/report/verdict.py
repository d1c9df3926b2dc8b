"""What a frontier opens with: for each kind of trust, what to run and what that discloses."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from secure_vfl.errors import as_flag
from secure_vfl.lab.bench import frontier
from secure_vfl.lab.bench.choices import MEASURED
from secure_vfl.lab.bench.frontier import ALONE, TRUST, Exposure, findings, needs_helpers
from secure_vfl.lab.bench.leakage import OF_PEOPLE, SCORING, TRAINING
from secure_vfl.lab.bench.quality import Quality
from secure_vfl.lab.bench.results import Group, setting_of
from secure_vfl.lab.bench.training_cell import departures
from secure_vfl.lab.report.frontier_text import Frontier
from secure_vfl.lab.report.wording import MEASURES
from secure_vfl.runtime.views import Stake
from secure_vfl.units import in_bytes, in_time

HEADER = (
    *("If you have", "Add to train", "Time", "Traffic", "Quality"),
    *("Disclosed in training", "Disclosed when the model is used"),
)
ONLY_PREDICTIONS = "No third party, and no need of exact coefficients"
_NO_FLAG = "rows", "reverse", "method", "weighted", "classes"
_SUBJECTS = {
    Stake.RECORDS: "people's whole records",
    Stake.LABELS: "people's outcomes",
    Stake.ROWS: "some fact of each person",
}
_PARTICULAR = {
    ("server", Stake.LABELS): "the outcomes of the people trained on",
    ("partner", Stake.LABELS): "people's likely outcomes",
    ("key holder", Stake.RECORDS): "people's records, though not their names",
    ("key holder", Stake.ROWS): "which nameless row is which, from round to round",
    ("label party", Stake.RECORDS): "people's records at a partner",
    ("label party", Stake.ROWS): "people's values in a partner's most telling column",
}


class Choice(NamedTuple):
    trust: str
    flags: str
    time: str
    traffic: str
    quality: str
    training: str
    scoring: str

    def __str__(self) -> str:
        return (
            f"With {self.trust[0].lower()}{self.trust[1:]}, add {self.flags or 'no flags'}.\n"
            f"It takes {self.time} and {self.traffic}. {self.quality}.\n"
            f"In training: {self.training}\nIn use: {self.scoring}"
        )


def _flags(own: Group) -> str:
    """All that `train` needs to run this setting."""
    changed = departures(own.settings)
    given = {x: own[x] for x in ("protocol", *changed) if x in changed and x not in _NO_FLAG}
    given |= {"lambda": given.pop("lambdas")} if "lambdas" in given else {}
    if "method" in changed and not frontier.on_all_rows(own):
        given["sampler"] = own["method"]
    given |= {"schema": "FILE"} if own["epsilon"] else {}
    return " ".join(as_flag(name, "" if x is True else str(x or 0)) for name, x in given.items())


def _lesson(found: Exposure) -> str:
    if found.stake not in OF_PEOPLE:
        return "how the columns correlate"
    amount = "a little" if found.gain < 0.3 else "much" if found.gain < 0.7 else "nearly everything"
    return f"{amount} about {_PARTICULAR.get((found.role, found.stake), _SUBJECTS[found.stake])}"


def _sentences(found: Sequence[Exposure]) -> Iterator[str]:
    """One for each role."""
    for role in dict.fromkeys(x.role for x in found):
        who = "A partner" if role == "partner" else f"The {role}"
        yield f"{who} learns {'; and '.join(_lesson(x) for x in found if x.role == role)}."


def _in_training(own: Group) -> str:
    if not frontier.attacks_know(own):
        return "Unknown: the audit does not know this protocol's steps."
    found = findings(own, TRAINING)
    of_people = any(x.stake in OF_PEOPLE for x in found)
    opening = [] if of_people else ["Nothing was found about single people."]
    return " ".join([*opening, *_sentences(found)])


def _in_use(own: Group) -> str:
    found = findings(own, SCORING)
    # A private model says as much of strangers as of those that it was trained on.
    general = [x for x in found if own["epsilon"] and x.role == "partner"]
    lines = [
        "The label party gets the scores.",
        *_sentences([x for x in found if x not in general]),
    ]
    lines += ["A partner can predict outcomes from its part of the model."] * bool(general)
    hidden = "No partner learns who is scored."
    return " ".join([*lines, "Partners learn who is scored." if needs_helpers(own) else hidden])


def _quality(own: Group, quality: Quality) -> str:
    measure = MEASURES[quality.name]
    ours, pooled = measure.show(own[quality.name]), measure.show(quality.reference)
    figures = f"{measure.title} {ours}, against {pooled}"
    if frontier.is_good(own, quality):
        return f"As good as pooling the data: {figures}"
    if frontier.predicts_well(own, quality):
        return f"It predicts as well as pooling the data, but by another model: {figures}"
    if quality.shortfall(own[quality.name]) <= quality.allowance:
        return f"Worse than pooling the data in some runs: {figures}"
    return f"Worse than pooling the data: {figures}"


def real_run(own: Group, others: Sequence[Group]) -> Group | None:
    wanted = own.settings | {"experiment": MEASURED.format(own["experiment"]), "basis": "measured"}
    return next((x for x in others if setting_of(x.settings) == setting_of(wanted)), None)


def _cost(own: Group, others: Sequence[Group]) -> tuple[str, str]:
    if real := real_run(own, others):
        return f"{in_time(real['seconds'])} (measured)", in_bytes(real["bytes"])
    basis = own["basis"] if own["mbps"] else "computed"
    return f"{in_time(own['link_seconds'])} ({basis})", in_bytes(own["bytes"])


def choices(found: Frontier, others: Sequence[Group] = ()) -> list[Choice]:
    """`others` may hold real runs of them. The default job comes first."""
    rows = {**found.choices}
    if found.default and found.default not in rows.values() and ALONE in rows:
        rows = {ALONE: found.default, ONLY_PREDICTIONS: rows.pop(ALONE), **rows}
    return [
        Choice(
            trust,
            _flags(own),
            *_cost(own, others),
            _quality(own, found.quality),
            _in_training(own),
            _in_use(own),
        )
        for trust, own in rows.items()
    ]


def remarks(found: Frontier) -> Iterator[str]:
    quality, measure = found.quality, MEASURES[found.quality.name]
    pooled, alone = found.line("pooled"), found.line("alone")
    if pooled is not None and alone is not None:
        tested = max(point.group["test_rows"] or 0 for point in found.points)
        enough = quality.shortfall(alone) <= quality.allowance
        yield (
            f"On {tested:,.0f} test rows, pooling the data gives a {measure.title} of "
            f"{measure.show(pooled)}, and the label party alone gets {measure.show(alone)}."
            + (" So these rows show no need of a partner." if enough else "")
        )
    if any(
        x.role == "label party" for own in found.choices.values() for x in findings(own, SCORING)
    ):
        yield (
            "Under every protocol, a useful score follows the partner's most telling column; "
            "the page of `train --out` ranks the columns by importance. A partner is asked to "
            "accept more only if most of its people's whole records can be worked out."
        )


def missing(found: Frontier, others: Sequence[Group]) -> Iterator[str]:
    """Why a reader may look in vain for a row, or for a measurement."""
    groups = [point.group for point in found.points]
    for trust in TRUST:
        if trust not in found.choices:
            yield f"There is no row for “{trust}”, since no setting that ran allows it."
    if all(map(frontier.on_all_rows, groups)):
        yield "No sampler appears, since this table is too small for a coreset to save anything."
    for point in found.points:
        own = point.group
        is_measured = own["basis"] == "measured" or real_run(own, others)
        if own in (found.default, *found.choices.values()) and not is_measured:
            yield (
                f"“{point.name}” has only a computed time: a real run failed, or would take more "
                "seconds than the suite's `measure` allows."
            )
