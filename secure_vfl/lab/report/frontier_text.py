"""The frontier in words: its table, and what to choose."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from secure_vfl.lab.bench import frontier
from secure_vfl.lab.bench.frontier import COSTS, TRUST, needs_helpers, worst_finding
from secure_vfl.lab.bench.leakage import HELPERS, MEASURED, ROLES, gain_column
from secure_vfl.lab.bench.quality import Quality
from secure_vfl.lab.bench.results import Group
from secure_vfl.lab.bench.training_cell import ALL_ROWS
from secure_vfl.lab.report.wording import MEASURES, failed_note, label, varying, with_range
from secure_vfl.runtime.views import Stake
from secure_vfl.units import in_bytes, in_percent, in_time

STAKE_NAMES = {
    Stake.RECORDS: "records",
    Stake.LABELS: "labels",
    Stake.ROWS: "single rows",
    Stake.TOTALS: "statistics",
}
COST_TITLES = "traffic", "CPU time", "time on a slow link"
_UNNAMED = "protocol", "method", "coreset", "delta", "sum_scheme", "score_step", "margin_step"


class Point(NamedTuple):
    name: str
    group: Group
    beaten_by: str


class Frontier(NamedTuple):
    points: list[Point]
    quality: Quality

    def line(self, which: str) -> float | None:
        """`pooled` or `alone`, at the best of any penalties. An older journal has neither."""
        values = [x.group[f"{which}_{self.quality.name}"] for x in self.points]
        return min((x for x in values if x is not None), key=self.quality.shortfall, default=None)


def _names(groups: Sequence[Group]) -> list[str]:
    """As short as still tells them apart."""
    varied = varying(groups)

    def name(own: Group, full: bool) -> str:
        rest = [x for x in varied if x not in _UNNAMED[: 2 if full else None]]
        steps = ["exact scores"] * ("score_step" in varied and not own["score_step"])
        steps += ["rounded margins"] * bool(own["margin_step"])
        parts = own["protocol"], own["method"], *steps * (not full), label(own, rest)
        return ", ".join(filter(None, parts))

    short = [name(own, full=False) for own in groups]
    return [name(own, full=short.count(x) > 1) for own, x in zip(groups, short, strict=True)]


def frontier_of(groups: Sequence[Group]) -> Frontier:
    """On a table no larger than the coreset, every sampler's run is the one on all rows."""
    whole = {own["protocol"] for own in groups if own["method"] == ALL_ROWS}
    groups = [
        own
        for own in groups
        if own["method"] == ALL_ROWS
        or own["coreset_rows"] < own["train_rows"]
        or own["protocol"] not in whole
    ]
    groups.sort(key=lambda own: (needs_helpers(own), own["protocol"], own["bytes"]))
    quality, names = Quality.of(groups), _names(groups)
    winners = [names[groups.index(x)] if x else "" for x in frontier.beaten_by(groups, quality)]
    return Frontier([*map(Point, names, groups, winners)], quality)


def _role_cell(own: Group, role: str) -> str:
    if role in HELPERS and not needs_helpers(own):
        return "–"
    if all(own[gain_column(role, stake)] is None for stake in MEASURED):
        return "not measured"
    worst = worst_finding(own, [role])
    return f"{STAKE_NAMES[worst.stake]} {worst.gain:.2f}" if worst else "none"


def table(found: Frontier) -> tuple[list[str], list[list[str]]]:
    name = found.quality.name
    header = ["", *COST_TITLES, MEASURES[name].title, "excess objective", "worst finding"]
    rows = []
    for point in found.points:
        own, worst = point.group, worst_finding(point.group)
        rows.append(
            [
                point.name + failed_note(own),
                *(MEASURES[x].show(own[x]) for x in COSTS),
                with_range(own, name),
                in_percent(own["excess_objective"]),
                f"{worst.role}: {STAKE_NAMES[worst.stake]}" if worst else "none",
                *(_role_cell(own, role) for role in ROLES),
                point.beaten_by,
            ]
        )
    return [*header, *ROLES, "beaten by"], rows


def _leaks(own: Group) -> str:
    if not frontier.attacks_know(own):
        return "The audit does not know this protocol's steps"
    found = [x for role in ROLES if (x := worst_finding(own, [role]))]
    found.sort(key=lambda x: (MEASURED.index(x.stake), -x.gain))
    listed = ", ".join(f"the {x.role} on {STAKE_NAMES[x.stake]} ({x.gain:.2f})" for x in found)
    return f"The audit finds gains for {listed}" if found else "The audit finds nothing"


def _cost(own: Group) -> str:
    return f"{in_bytes(own['bytes'])} and {in_time(own[COSTS[-1]])} on a slow link"


def _choice(allowed: Sequence[Point], quality: Quality) -> str:
    names, measure = {x.group: f"“{x.name}”" for x in allowed}, MEASURES[quality.name].title

    def pick(passes: Callable[[Group, Quality], bool]) -> Group | None:
        """A tie can leave a beaten setting within the allowance, and its winner just outside."""
        passing = [x for x in allowed if passes(x.group, quality)]
        best = [x for x in passing if x.beaten_by not in {own.name for own in passing}]
        return frontier.quickest([x.group for x in best]) if best else None

    good, ranking = pick(frontier.is_good), pick(frontier.predicts_well)
    own = good or frontier.nearest([*names], quality)
    how = "choose" if good else "nothing here is as good as pooled training. The nearest is"
    text = (
        f"{how} {names[own]}: {_cost(own)}, for a {measure} of {with_range(own, quality.name)} "
        f"and an objective {in_percent(own['excess_objective'])} above the optimum. {_leaks(own)}."
    )
    if ranking and 2 * ranking[COSTS[-1]] < own[COSTS[-1]]:
        text += f" If only the {measure} matters, {names[ranking]} takes {_cost(ranking)}."
    return text


def advice(found: Frontier) -> Iterator[str]:
    quality, measure = found.quality, MEASURES[found.quality.name]
    pooled, alone = found.line("pooled"), found.line("alone")
    if pooled is not None and alone is not None:
        enough = quality.shortfall(alone) <= quality.allowance
        yield (
            f"Pooled training has a {measure.title} of {measure.show(pooled)}, and the label party "
            f"alone has {measure.show(alone)}."
            + " That is as good, so on this measure it needs no partner."
            * enough
        )
    for trust, allows in TRUST.items():
        if allowed := [point for point in found.points if allows(point.group)]:
            yield f"{trust}, {_choice(allowed, quality)}"
