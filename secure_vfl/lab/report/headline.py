"""The lines that open a report. They describe the default settings, whatever their results."""

import math
from collections.abc import Sequence

from secure_vfl.jobs.defaults import settings_from
from secure_vfl.lab.bench.cells import Row
from secure_vfl.lab.bench.quality import Quality
from secure_vfl.lab.bench.results import Group, grouped, setting_of
from secure_vfl.lab.bench.training_cell import (
    ALL_ROWS,
    MINI_BATCH,
    UNIFORM,
    UNWEIGHTED,
    departures,
)
from secure_vfl.lab.report.wording import MEASURES, label, run_count, with_range
from secure_vfl.units import in_bytes, in_percent, significant

RIVALS = {UNIFORM: "a uniform sample", MINI_BATCH: "tuned mini-batches"}
SIMILAR_TRAFFIC = 1.1
_FREE_FOR_A_RIVAL = "experiment", "method", "coreset"


def _distance(row: Row, features: float) -> tuple[float, ...]:
    """From the defaults. No result plays a part."""
    usual = settings_from({"model": row["model"]})
    size, wanted = row["coreset"], usual.draws(1 << 62, int(features)) or 1
    return (
        len(departures(row)),
        -(row["rows"] or math.inf),
        abs(math.log((row["lambda"] or 1e-9) / usual.strength)),
        abs(math.log(size / wanted)) if isinstance(size, int) else 0,
    )


def _result(own: Group, name: str) -> str:
    excess = in_percent(own["excess_objective"])
    return (
        f"{MEASURES[name].title} {with_range(own, name)} for {in_bytes(own['bytes'])}, with an "
        f"objective {excess} above the optimum ({run_count(own)})"
    )


def _against(own: Group, rival: Group, quality: Quality) -> str:
    ours, theirs = ([*map(quality.shortfall, x.values(quality.name))] for x in (own, rival))
    if min(len(ours), len(theirs)) < 2:
        return "One run is too few to rank them."
    if max(ours) < min(theirs):
        return "The coreset was better in every run."
    if max(theirs) < min(ours):
        return "The BASELINE was better in every run."
    ahead = quality.shortfall(own[quality.name]) < quality.shortfall(rival[quality.name])
    return (
        f"The ranges overlap, and the {'coreset' if ahead else 'baseline'} has the better median."
    )


def _baselines(own: Group, peers: Sequence[Group], quality: Quality) -> list[str]:
    rivals = [
        x
        for x in peers
        if x["method"] in RIVALS
        and x["method"] != own["method"]
        and (x["coreset"] == own["coreset"] or x["bytes"] <= SIMILAR_TRAFFIC * own["bytes"])
    ]
    lines = ["No baseline of a like cost was run."]
    if rivals:
        best = min(rivals, key=lambda x: (quality.shortfall(x[quality.name]), x["bytes"]))
        size = f" of {best['coreset_rows']:,.0f} rows" * (best["method"] == UNIFORM)
        named = f"The best baseline of a like cost is {RIVALS[best['method']]}{size}"
        lines = [f"{named}: {_result(best, quality.name)}.", _against(own, best, quality)]
    for whole in [x for x in peers if x["method"] == ALL_ROWS][:1]:
        factor, value = whole["bytes"] / own["bytes"], with_range(whole, quality.name)
        saving = f"{significant(max(factor, 1 / factor))} times {'less' if factor >= 1 else 'MORE'}"
        rows = f"all {whole['train_rows']:,.0f} rows"
        lines.append(f"The coreset needs {saving} traffic than {rows}, which give {value}.")
    return lines


def headline(rows: Sequence[Row]) -> str:
    """For one data set's training runs, failed ones included."""
    sampled = [row for row in rows if row["method"] not in (ALL_ROWS, MINI_BATCH, UNWEIGHTED)]
    if not sampled:
        return ""
    features = next((row["features"] for row in rows if "features" in row), 0)
    row = min({setting_of(x): x for x in sampled}.values(), key=lambda x: _distance(x, features))
    named, given = Group(row, []), departures(row)
    shown = [x for x in ("protocol", "method", "lambda", "parties") if x not in given]
    but = f" but for {label(named, given)}" if given else ""
    opening = f"{row['data']}, with default settings ({label(named, shown)}){but}"
    groups, alike = grouped(rows), setting_of(row, _FREE_FOR_A_RIVAL)
    own = next((x for x in groups if setting_of(x.settings) == setting_of(row)), None)
    if not own:
        return f"{opening}: every run failed."
    peers = [x for x in groups if setting_of(x.settings, _FREE_FOR_A_RIVAL) == alike]
    quality = Quality.of(peers)
    first = f"{opening}: {_result(own, quality.name)}."
    if own["coreset_rows"] == own["train_rows"]:
        return f"{first} The table is no larger than the coreset, so all rows were used."
    return " ".join([first, *_baselines(own, peers, quality), f"Traffic is {own['basis']}."])
