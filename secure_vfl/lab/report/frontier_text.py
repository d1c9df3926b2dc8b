"""The frontier in words: its table, and what to choose."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from secure_vfl.jobs.defaults import settings_from
from secure_vfl.lab.audit.scenarios import UNKNOWN_STEPS
from secure_vfl.lab.bench import frontier
from secure_vfl.lab.bench.frontier import COSTS, TRUST, Exposure, findings, needs_helpers
from secure_vfl.lab.bench.leakage import HELPERS, MEASURED, ROLES, gain_column
from secure_vfl.lab.bench.quality import Quality
from secure_vfl.lab.bench.results import Group, setting_of
from secure_vfl.lab.bench.training_cell import ALL_ROWS, departures
from secure_vfl.lab.report.wording import MEASURES, failed_note, label, varying, with_range
from secure_vfl.protocols.methods import METHODS
from secure_vfl.runtime.views import Stake
from secure_vfl.units import in_bytes, in_percent, in_time

STAKE_NAMES = {
    Stake.RECORDS: "records",
    Stake.LABELS: "labels",
    Stake.ROWS: "single rows",
    Stake.TOTALS: "statistics",
}
COST_TITLES = "traffic", "CPU time", "time on a slow link"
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
    common: list[Exposure]

    def line(self, which: str) -> float | None:
        """`pooled` or `alone`, at the best of any penalties. Not every run records them."""
        values = [x.group[f"{which}_{self.quality.name}"] for x in self.points]
        return min((x for x in values if x is not None), key=self.quality.shortfall, default=None)


def _on_all_rows(own: Group) -> bool:
    return bool(own["coreset_rows"] == own["train_rows"])


def _names(groups: Sequence[Group]) -> list[str]:
    """As short as still tells them apart."""
    varied = varying(groups)

    def name(own: Group, full: bool) -> str:
        rest = [x for x in varied if x not in _UNNAMED[: 2 if full else None]]
        steps = ["exact scores"] * ("score_step" in varied and not own["score_step"])
        if "margin_step" in METHODS[own["protocol"]].options and not own["margin_step"]:
            steps.append("exact margins")
        method = ALL_ROWS if _on_all_rows(own) else own["method"]
        parts = own["protocol"], method, *steps * (not full), label(own, rest)
        return ", ".join(filter(None, parts))

    short = [name(own, full=False) for own in groups]
    return [name(own, full=short.count(x) > 1) for own, x in zip(groups, short, strict=True)]


def frontier_of(groups: Sequence[Group]) -> Frontier:
    """On a table no larger than the coreset all samplers run alike, so one stands for them."""
    distinct = {
        setting_of(own.settings, ("method", "coreset") * _on_all_rows(own)): own
        for own in sorted(groups, key=lambda own: own["method"] == ALL_ROWS)
    }
    groups = sorted(distinct.values(), key=lambda x: (needs_helpers(x), x["protocol"], x["bytes"]))
    quality, names, common = Quality.of(groups), _names(groups), frontier.unavoidable(groups)
    winners = [names[groups.index(x)] if x else "" for x in frontier.beaten_by(groups, quality)]
    worst = [frontier.worst_finding(own, common) for own in groups]
    return Frontier([*map(Point, names, groups, winners, worst)], quality, common)


def notes(found: Frontier) -> Iterator[str]:
    """For the caption."""
    groups = [point.group for point in found.points]
    steps = " or ".join(f"{x:g}" for x in sorted({own["score_step"] or 0 for own in groups}) if x)
    how = f"rounded by --score-step {steps}, unless marked exact" if steps else "exact"
    yield f"Prediction scores are {how}."
    usual = settings_from({"model": groups[0]["model"]})
    yield f"Without flags, train uses {usual.protocol} and {usual.sampler}."
    if all(map(_on_all_rows, groups)):
        yield "Every run used all the rows, so no sampler had a part to play."
    if unknown := sorted({own["protocol"] for own in groups if not frontier.attacks_know(own)}):
        yield f"Note that {UNKNOWN_STEPS.format(' and '.join(unknown))}."


def _role_cell(own: Group, role: str) -> str:
    if role in HELPERS and not needs_helpers(own):
        return "–"
    if all(own[gain_column(role, stake)] is None for stake in MEASURED):
        return "not measured"
    shown = [f"{STAKE_NAMES[x.stake]} {x.gain:.2f}" for x in findings(own) if x.role == role]
    return "\n".join(shown) or "none"


def table(found: Frontier) -> tuple[list[str], list[list[str]]]:
    name = found.quality.name
    header = ["", *COST_TITLES, MEASURES[name].title, "excess objective", "worst avoidable finding"]
    rows = [
        [
            title + failed_note(own),
            *(MEASURES[x].show(own[x]) for x in COSTS),
            with_range(own, name).replace(" (", "\n("),
            in_percent(own["excess_objective"]),
            f"{worst.role}: {STAKE_NAMES[worst.stake]}" if worst else "none",
            *(_role_cell(own, role) for role in ROLES),
            winner,
        ]
        for title, own, winner, worst in found.points
    ]
    return [*header, *ROLES, "beaten by"], rows


def _gains(found: Iterable[Exposure]) -> str:
    by_role: dict[str, list[str]] = {}
    for x in found:
        by_role.setdefault(x.role, []).append(f"{STAKE_NAMES[x.stake]} ({x.gain:.2f})")
    return "; ".join(f"the {role} on {', '.join(own)}" for role, own in by_role.items())


def _leaks(own: Group) -> str:
    if not frontier.attacks_know(own):
        return "The audit does not know this protocol's steps"
    gains = _gains(findings(own))
    return f"The audit finds gains for {gains}" if gains else "The audit finds nothing"


def _flags(own: Group) -> str:
    """All that `train` needs to run this setting."""
    given = {x: own[x] for x in ("protocol", *departures(own.settings))}
    given = {x: value for x, value in given.items() if x not in ("rows", "reverse", "method")}
    given |= {} if _on_all_rows(own) else {"sampler": own["method"]}
    given |= {"schema": "FILE"} if own["epsilon"] else {}
    return " ".join(f"--{name.replace('_', '-')} {value or 0}" for name, value in given.items())


def _cost(own: Group) -> str:
    return f"{in_bytes(own['bytes'])} and {in_time(own[COSTS[-1]])} on a slow link"


def _pick(
    allowed: Sequence[Point], quality: Quality, passes: Callable[[Group, Quality], bool]
) -> Group | None:
    """A beaten setting counts if its winner does not pass, as a tie may have it."""
    passing = {x.name: x for x in allowed if passes(x.group, quality)}
    best = [x.group for x in passing.values() if x.beaten_by not in passing]
    return frontier.quickest(best) if best else None


def _choice(allowed: Sequence[Point], quality: Quality) -> tuple[Group, str]:
    names, measure = {x.group: f"“{x.name}”" for x in allowed}, MEASURES[quality.name].title
    good, ranking = (_pick(allowed, quality, x) for x in (frontier.is_good, frontier.predicts_well))
    own = good or frontier.nearest([*names], quality)
    how = "choose" if good else "nothing here is as good as pooled training. The nearest is"
    text = (
        f"{how} {names[own]} ({_flags(own)}): {_cost(own)}, for a {measure} of "
        f"{with_range(own, quality.name)} and an objective {in_percent(own['excess_objective'])} "
        f"above the optimum. {_leaks(own)}."
    )
    if ranking and 2 * ranking[COSTS[-1]] < own[COSTS[-1]]:
        text += f" If only the {measure} matters, {names[ranking]} takes {_cost(ranking)}."
    return own, text


def choices(found: Frontier) -> dict[str, tuple[Group, str]]:
    """For each trust assumption that allows any setting, the one to choose and why."""
    # Exact scores tell the label party more, and no trust in third parties covers that.
    offered = [x for x in found.points if x.group["score_step"]] or found.points
    allowed = {trust: [x for x in offered if own(x.group)] for trust, own in TRUST.items()}
    return {trust: _choice(points, found.quality) for trust, points in allowed.items() if points}


def advice(found: Frontier) -> Iterator[str]:
    quality, measure = found.quality, MEASURES[found.quality.name]
    pooled, alone = found.line("pooled"), found.line("alone")
    if pooled is not None and alone is not None:
        tested = max(point.group["test_rows"] or 0 for point in found.points)
        enough = quality.shortfall(alone) <= quality.allowance
        yield (
            f"On {tested:,.0f} test rows, pooled training has a {measure.title} of "
            f"{measure.show(pooled)}, and the label party alone has {measure.show(alone)}."
            + " So these rows show no need of a partner."
            * enough
        )
    before = ""
    for trust, (_, text) in choices(found).items():
        yield f"{trust}, {'the same holds.' if text == before else text}"
        before = text
    if found.common:
        yield f"No setting without noise avoids gains of at least these: {_gains(found.common)}."
