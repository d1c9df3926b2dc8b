"""A frontier's settings by name, and its table of them all."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from secure_vfl.jobs.defaults import settings_from
from secure_vfl.lab.audit.scenarios import UNKNOWN_STEPS
from secure_vfl.lab.bench import frontier
from secure_vfl.lab.bench.frontier import COSTS, Exposure, findings, needs_helpers, on_all_rows
from secure_vfl.lab.bench.leakage import HELPERS, MEASURED, WATCHERS, gain_column
from secure_vfl.lab.bench.quality import Quality
from secure_vfl.lab.bench.results import Group
from secure_vfl.lab.bench.training_cell import ALL_ROWS, departures
from secure_vfl.lab.report.wording import MEASURES, failed_note, label, varying, with_range
from secure_vfl.net.pacing import WAN, LinkSpeed
from secure_vfl.protocols.methods import METHODS
from secure_vfl.runtime.views import Stake
from secure_vfl.units import in_percent

STAKE_NAMES = {
    Stake.RECORDS: "records",
    Stake.LABELS: "labels",
    Stake.ROWS: "single rows",
    Stake.TOTALS: "statistics",
}
COST_TITLES = "traffic", "CPU time", "time on the link"
_UNNAMED = (
    "protocol",
    "method",
    "coreset",
    "delta",
    "scheme",
    "sum_scheme",
    "score_step",
    "margin_step",
)


class Point(NamedTuple):
    name: str
    group: Group
    beaten_by: str
    worst: Exposure | None


class Frontier(NamedTuple):
    points: list[Point]
    quality: Quality
    choices: dict[str, Group]
    default: Group | None

    @property
    def link(self) -> LinkSpeed:
        return LinkSpeed.taken_from({**self.points[0].group.settings}) or WAN

    def line(self, which: str) -> float | None:
        """`pooled` or `alone`, at the best of any penalties. Not every run records them."""
        values = [x.group[f"{which}_{self.quality.name}"] for x in self.points]
        return min((x for x in values if x is not None), key=self.quality.shortfall, default=None)


def _names(groups: Sequence[Group]) -> list[str]:
    """As short as still tells them apart."""
    varied = varying(groups)

    def name(own: Group, full: bool) -> str:
        rest = [x for x in varied if x not in _UNNAMED[: 2 if full else None]]
        steps = ["exact scores"] * ("score_step" in varied and not own["score_step"])
        if "margin_step" in METHODS[own["protocol"]].options and not own["margin_step"]:
            steps.append("exact margins")
        if "scheme" in departures(own.settings):
            steps.append(own["scheme"])
        method = ALL_ROWS if on_all_rows(own) else own["method"]
        parts = own["protocol"], method, label(own, rest), *([] if full else steps)
        return ", ".join(filter(None, parts))

    short = [name(own, full=False) for own in groups]
    return [name(own, full=short.count(x) > 1) for own, x in zip(groups, short, strict=True)]


def frontier_of(groups: Sequence[Group]) -> Frontier:
    chosen = frontier.choices(groups)
    groups = sorted(groups, key=lambda x: (needs_helpers(x), x["protocol"], x["bytes"]))
    quality, names, points = Quality.of(groups), _names(groups), []
    for name, own, winner in zip(names, groups, frontier.beaten_by(groups, quality), strict=True):
        beaten_by = names[groups.index(winner)] if winner else ""
        points.append(Point(name, own, beaten_by, frontier.worst_finding(own)))
    return Frontier(points, quality, chosen, frontier.the_default(groups))


def notes(found: Frontier) -> Iterator[str]:
    """For the caption."""
    groups = [point.group for point in found.points]
    steps = " or ".join(f"{x:g}" for x in sorted({own["score_step"] or 0 for own in groups}) if x)
    how = f"rounded by --score-step {steps}, unless marked exact" if steps else "exact"
    yield f"Prediction scores are {how}."
    usual = settings_from({"model": groups[0]["model"]})
    yield f"Without flags, train uses {usual.protocol} and {usual.sampler}."
    if unknown := sorted({own["protocol"] for own in groups if not frontier.attacks_know(own)}):
        yield f"Note that {UNKNOWN_STEPS.format(' and '.join(unknown))}."


def _role_cell(own: Group, task: str, role: str) -> str:
    if role in HELPERS and not needs_helpers(own):
        return "–"
    if all(own[gain_column(task, role, stake)] is None for stake in MEASURED):
        return "not measured"
    shown = [f"{STAKE_NAMES[x.stake]} {x.gain:.2f}" for x in findings(own, task) if x.role == role]
    return "\n".join(shown) or "none"


def table(found: Frontier) -> tuple[list[str], list[list[str]]]:
    name = found.quality.name
    header = ["", *COST_TITLES, MEASURES[name].title, "excess objective"]
    rows = [
        [
            title + failed_note(own),
            *(MEASURES[x].show(own[x]) for x in COSTS),
            with_range(own, name).replace(" (", "\n("),
            in_percent(own["excess_objective"]),
            *(_role_cell(own, *watcher) for watcher in WATCHERS),
            winner,
        ]
        for title, own, winner, *_ in found.points
    ]
    return [*header, *(f"{task}: {role}" for task, role in WATCHERS), "beaten by"], rows
