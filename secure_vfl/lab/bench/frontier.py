"""Which audited settings are beaten, and which to choose under each trust assumption."""

import math
from collections.abc import Callable, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from secure_vfl.arrays import Floats
from secure_vfl.lab.bench.cells import Row
from secure_vfl.lab.bench.leakage import (
    HELPERS,
    MEASURED,
    OF_PEOPLE,
    TRAINING,
    WATCHERS,
    gain_column,
)
from secure_vfl.lab.bench.quality import Quality
from secure_vfl.lab.bench.results import Group, grouped, setting_of
from secure_vfl.lab.bench.training_cell import ALL_ROWS, LINK, departures
from secure_vfl.programs import PROGRAMS
from secure_vfl.protocols.methods import METHODS
from secure_vfl.runtime.views import Stake

COSTS = "bytes", "computed_cpu_seconds", "link_seconds"
SLIGHT = 0.1
NOTICEABLE = dict.fromkeys(MEASURED, SLIGHT) | {Stake.RECORDS: 0.02}
"""Smaller gains come by chance."""
COST_TIE, EXCESS_TIE = math.log(1.1), math.log(2)
SMALL_EXCESS, GOOD_EXCESS = 0.002, 0.05


class Exposure(NamedTuple):
    task: str
    role: str
    stake: Stake
    gain: float

    @property
    def tie(self) -> float:
        return 2 * NOTICEABLE[self.stake]


def _exposures(own: Group) -> list[Exposure]:
    """The gravest stake first. Each has the gain of the run that leaked most."""
    return [
        Exposure(task, role, stake, max(own.values(gain_column(task, role, stake)), default=0))
        for stake, (task, role) in product(MEASURED, WATCHERS)
    ]


def findings(own: Group, task: str) -> list[Exposure]:
    return [x for x in _exposures(own) if x.task == task and x.gain >= NOTICEABLE[x.stake]]


def worst_finding(own: Group) -> Exposure | None:
    """In training: the gravest, and then the largest.

    A slight gain on records must not hide a large one on labels.
    """

    def order(x: Exposure) -> tuple[bool, bool, int, float]:
        return x.stake not in OF_PEOPLE, x.gain < SLIGHT, MEASURED.index(x.stake), -x.gain

    return min(findings(own, TRAINING), key=order, default=None)


def is_audited(row: Row) -> bool:
    return "computed_cpu_seconds" in row


def on_all_rows(own: Group) -> bool:
    return bool(own["coreset_rows"] == own["train_rows"])


def _distinct(groups: Sequence[Group]) -> list[Group]:
    """On a table no larger than the coreset all samplers run alike, so one stands for them."""

    def plainness(own: Group) -> tuple[bool, bool]:
        return not departures(own.settings), own["method"] == ALL_ROWS

    found = {
        setting_of(own.settings, ("method", "coreset", "refine") if on_all_rows(own) else ()): own
        for own in sorted(groups, key=plainness)
    }
    return [*found.values()]


def frontiers(rows: Sequence[Row]) -> list[list[Group]]:
    """The audited settings of each experiment, data set and link."""
    found: dict[tuple[object, ...], list[Group]] = {}
    for own in grouped(rows):
        if is_audited(own.runs[0]):
            found.setdefault(tuple(own[x] for x in ("experiment", "data", *LINK)), []).append(own)
    return [*map(_distinct, found.values())]


def needs_helpers(own: Group) -> bool:
    return bool(PROGRAMS[METHODS[own["protocol"]].program].helpers)


def attacks_know(own: Group) -> bool:
    return own["protocol"] not in METHODS.plug_ins


def _scores(own: Group, quality: Quality) -> Floats:
    """Lower is better, and a difference of up to one is a tie."""
    shortfalls = [quality.shortfall(x) / quality.allowance for x in own.values(quality.name)]
    return np.array(
        [
            *(math.log(own[name]) / COST_TIE for name in COSTS),
            2 * max(np.median(shortfalls), 0),  # To do better than pooled training is luck.
            max(*shortfalls, 0),
            math.log(max(own["excess_objective"], SMALL_EXCESS)) / EXCESS_TIE,
            *((x.gain if attacks_know(own) else 1) / x.tie for x in _exposures(own)),
            math.log(own["epsilon"] or 1e9) / COST_TIE,
            2 * needs_helpers(own),
            2 * bool(own.failed),
        ]
    )


def beaten_by(groups: Sequence[Group], quality: Quality) -> list[Group | None]:
    """For each, an unbeaten one that is better in some respect, and worse in none."""
    scores = [_scores(own, quality) for own in groups]
    winners: list[Group | None] = [None] * len(groups)
    kept: list[int] = []
    for k in sorted(range(len(groups)), key=lambda k: scores[k].sum()):
        leads = ((j, scores[k] - scores[j]) for j in kept)
        better = (groups[j] for j, lead in leads if lead.min() >= -1 and lead.max() > 1)
        winners[k] = next(better, None)
        kept += [k] * (winners[k] is None)
    return winners


def _hides_people(own: Group) -> bool:
    shown = any(x.role in HELPERS and x.stake in OF_PEOPLE for x in findings(own, TRAINING))
    return attacks_know(own) and not shown


ALONE = "No third party"
TRUST: dict[str, Callable[[Group], bool]] = {
    ALONE: lambda own: not needs_helpers(own),
    "A neutral server and key holder, who may learn only statistics": _hides_people,
    "A neutral server and key holder, trusted with all they see": lambda own: True,
    "A need for differential privacy": lambda own: bool(own["epsilon"]),
}


def predicts_well(own: Group, quality: Quality) -> bool:
    """Whether every run came within the allowance of pooled training."""
    worst = max(map(quality.shortfall, own.values(quality.name)))
    return not own.failed and worst <= quality.allowance


def is_good(own: Group, quality: Quality) -> bool:
    """A model may rank rows well and yet be far from the optimum, as a surrogate's is."""
    return predicts_well(own, quality) and own["excess_objective"] <= GOOD_EXCESS


def _quickest(groups: Sequence[Group]) -> Group:
    """On their link. Of near ties, the one that leaks least, is nearest the optimum, and needs the
    fewest flags."""

    def leaks(own: Group) -> list[bool]:
        return [x.gain >= NOTICEABLE[x.stake] for x in _exposures(own) if x.stake in OF_PEOPLE]

    least = min(own[COSTS[-1]] for own in groups)
    quick = (own for own in groups if math.log(own[COSTS[-1]] / least) <= COST_TIE)
    return min(
        quick, key=lambda own: (leaks(own), own["excess_objective"], len(departures(own.settings)))
    )


def _nearest(groups: Sequence[Group], quality: Quality) -> Group:
    """For when none is good. One model may be there under several schemes."""

    def distance(own: Group) -> tuple[int, bool, float]:
        return own.failed, not predicts_well(own, quality), own["excess_objective"]

    least = min(map(distance, groups))
    return _quickest([own for own in groups if distance(own) == least])


def choices(groups: Sequence[Group]) -> dict[str, Group]:
    """For each kind of trust that allows any setting, the one to run."""
    quality, found = Quality.of(groups), {}
    winners = dict(zip(groups, beaten_by(groups, quality), strict=True))
    # Exact scores tell the label party more, and no trust in third parties covers that.
    offered = [own for own in groups if own["score_step"]] or groups
    for trust, allows in TRUST.items():
        if allowed := [*filter(allows, offered)]:
            good = [own for own in allowed if is_good(own, quality)]
            # A beaten setting counts if its winner is not good, as a tie may have it.
            best = [own for own in good if winners[own] not in good]
            found[trust] = _quickest(best) if best else _nearest(allowed, quality)
    return found


def the_default(groups: Sequence[Group]) -> Group | None:
    """The one that needs no flag, but for those that all share."""
    flags = {own: {*departures(own.settings)} for own in groups}
    shared = set.intersection(*flags.values()) - {"protocol", "method"}
    return next((own for own in groups if flags[own] <= shared), None)


def chosen(groups: Sequence[Group]) -> list[Group]:
    return [*dict.fromkeys(choices(groups).values())]
