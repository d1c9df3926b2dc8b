"""What a coreset saves when its model must be as good as that of all rows."""

from collections.abc import Iterator, Sequence

from secure_vfl.lab.bench.frontier import needs_helpers, predicts_well
from secure_vfl.lab.bench.quality import Quality
from secure_vfl.lab.bench.results import Group, setting_of
from secure_vfl.lab.bench.training_cell import ALL_ROWS
from secure_vfl.lab.report.wording import MEASURES
from secure_vfl.units import in_bytes, in_percent, in_time, significant

EQUAL_EXCESS = 0.01
RULE = (
    "A coreset counts as equal if every run is within 0.005 AUC or 1% RMSE of training on all "
    f"rows, and its median objective within {EQUAL_EXCESS:.0%} of that one's. Each line has the "
    "cheapest such setting of those that were tried, with its sampling included."
)


def _is_equal(own: Group, whole: Group, quality: Quality) -> bool:
    near = own["excess_objective"] - whole["excess_objective"] <= EQUAL_EXCESS
    return near and predicts_well(own, quality)


def _times(ours: float, whole: float) -> str:
    if whole >= ours:
        return f"{significant(whole / ours)} times less"
    return f"{significant(ours / whole)} times MORE"


def _line(whole: Group, sampled: Sequence[Group]) -> str:
    name = Quality.of([whole, *sampled]).name
    quality, measure = Quality(name, whole[name]), MEASURES[name]
    design = f"the paper's design ({whole['protocol']})" if needs_helpers(whole) else "sealed"
    opening = f"{whole['data']}, {design} with the scheme {whole['scheme']}:"
    equal = [own for own in sampled if _is_equal(own, whole, quality)]
    own = min(equal, key=lambda x: x["bytes"], default=None)
    own = own or min(sampled, key=lambda x: x["excess_objective"])
    passes = f" and {own['passes']:g} pass(es)" if own["passes"] else ""
    size = f"{own['coreset_rows']:,.0f} of {whole['train_rows']:,.0f} rows{passes}"
    lead = "at equal quality, a coreset of" if equal else "NO coreset was equal. The nearest, of"
    return (
        f"{opening} {lead} {size} takes {_times(own['bytes'], whole['bytes'])} traffic "
        f"({in_bytes(own['bytes'])} against {in_bytes(whole['bytes'])}) and "
        f"{_times(own['seconds'], whole['seconds'])} time ({in_time(own['seconds'])} against "
        f"{in_time(whole['seconds'])}), both {own['basis']}. Its {measure.title} is "
        f"{measure.show(own[name])} against {measure.show(whole[name])}, and its objective "
        f"{in_percent(own['excess_objective'])} above the optimum."
    )


def at_equal_quality(groups: Sequence[Group]) -> Iterator[str]:
    """A line for each run on all rows."""
    free = "method", "coreset", "refine"
    for whole in (own for own in groups if own["method"] == ALL_ROWS):
        alike = (
            x for x in groups if setting_of(x.settings, free) == setting_of(whole.settings, free)
        )
        if sampled := [own for own in alike if own["method"] != ALL_ROWS]:
            yield _line(whole, sampled)
