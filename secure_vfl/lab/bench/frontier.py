"""Which audited settings are beaten, and which to choose under each trust assumption."""

import math
from collections.abc import Callable, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from secure_vfl.arrays import Floats
from secure_vfl.lab.bench.leakage import HELPERS, MEASURED, OF_PEOPLE, ROLES, gain_column
from secure_vfl.lab.bench.quality import Quality
from secure_vfl.lab.bench.results import Group
from secure_vfl.programs import PROGRAMS
from secure_vfl.protocols.methods import METHODS
from secure_vfl.runtime.views import Stake

COSTS = "bytes", "computed_cpu_seconds", "computed_wan_seconds"
SLIGHT = 0.1
NOTICEABLE = dict.fromkeys(MEASURED, SLIGHT) | {Stake.RECORDS: 0.02}
"""Smaller gains come by chance."""
COST_TIE, EXCESS_TIE = math.log(1.1), math.log(2)
SMALL_EXCESS, GOOD_EXCESS = 0.002, 0.05


class Exposure(NamedTuple):
    role: str
    stake: Stake
    gain: float

    @property
    def tie(self) -> float:
        return 2 * NOTICEABLE[self.stake]


def _exposures(own: Group) -> list[Exposure]:
    """The gravest stake first. Each has the gain of the run that leaked most."""
    return [
        Exposure(role, stake, max(own.values(gain_column(role, stake)), default=0))
        for stake, role in product(MEASURED, ROLES)
    ]


def findings(own: Group) -> list[Exposure]:
    return [x for x in _exposures(own) if x.gain >= NOTICEABLE[x.stake]]


def unavoidable(groups: Sequence[Group]) -> list[Exposure]:
    """What all of several settings show, at its least. Noise that spoils the model is no cure."""
    plain = [_exposures(own) for own in groups if not own["epsilon"]]
    least = (min(each, key=lambda x: x.gain) for each in zip(*plain, strict=True))
    return [x for x in least if x.gain >= NOTICEABLE[x.stake] and len(plain) > 1]


def worst_finding(own: Group, common: Sequence[Exposure]) -> Exposure | None:
    """The gravest and then the largest, of those that go beyond what is `common`.

    A slight gain on records must not hide a large one on labels.
    """
    floors = {x[:2]: x.gain + x.tie for x in common}

    def order(x: Exposure) -> tuple[bool, bool, int, float]:
        return x.stake not in OF_PEOPLE, x.gain < SLIGHT, MEASURED.index(x.stake), -x.gain

    beyond = (x for x in findings(own) if x.gain >= floors.get(x[:2], 0))
    return min(beyond, key=order, default=None)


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
    shown = any(x.role in HELPERS and x.stake in OF_PEOPLE for x in findings(own))
    return attacks_know(own) and not shown


TRUST: dict[str, Callable[[Group], bool]] = {
    "With no third party": lambda own: not needs_helpers(own),
    "With an independent server and key holder, if only statistics may leak to them": _hides_people,
    "With an independent server and key holder whom you trust with all they see": lambda own: True,
    "If the model itself must be differentially private": lambda own: bool(own["epsilon"]),
}


def predicts_well(own: Group, quality: Quality) -> bool:
    """Whether every run came within the allowance of pooled training."""
    worst = max(map(quality.shortfall, own.values(quality.name)))
    return not own.failed and worst <= quality.allowance


def is_good(own: Group, quality: Quality) -> bool:
    """A model may rank rows well and yet be far from the optimum, as a surrogate's is."""
    return predicts_well(own, quality) and own["excess_objective"] <= GOOD_EXCESS


def quickest(groups: Sequence[Group]) -> Group:
    """On a slow link. Of near ties, the one that leaks least, and then the nearest the optimum."""

    def leaks(own: Group) -> list[bool]:
        return [x.gain >= NOTICEABLE[x.stake] for x in _exposures(own) if x.stake in OF_PEOPLE]

    least = min(own[COSTS[-1]] for own in groups)
    quick = (own for own in groups if math.log(own[COSTS[-1]] / least) <= COST_TIE)
    return min(quick, key=lambda own: (leaks(own), own["excess_objective"]))


def nearest(groups: Sequence[Group], quality: Quality) -> Group:
    """For when none is good."""
    return min(
        groups, key=lambda x: (x.failed, not predicts_well(x, quality), x["excess_objective"])
    )
