"""A training summary's figures as rows of text, for the terminal and the model page alike."""

from typing import NamedTuple

import scipy

from secure_vfl.crypto.registry import LATTICE
from secure_vfl.models.scorecard import points_scale
from secure_vfl.net.pacing import LinkSpeed
from secure_vfl.stores.record import Summary
from secure_vfl.tables.features.stability import FLAGGED
from secure_vfl.units import in_bytes, in_percent, in_time, plain, significant

SHOWN_COLUMNS = 10


class Grid(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]
    left: int = 1
    """How many columns hold words. Figures follow."""


def figure(value: float | None) -> str:
    if value is None:
        return "undefined"
    return f"{value:.4f}" if 1e-3 < abs(value) < 1e3 else plain(value)


def _signed(value: float | None) -> str:
    if value is None:
        return "undefined"
    small = f"{value:+.4f}" if abs(value) >= 1e-3 else f"{'+' * (value > 0)}{plain(value, 2)}"
    return small if abs(value) < 1e3 else f"{value:+,.0f}"


def _rows_used(summary: Summary) -> str:
    sampled, settings = summary["coreset_rows"] < summary["rows"], summary["settings"]
    rows = f"{summary['coreset_rows']:,} ({settings['sampler']}) of" if sampled else "all"
    features = f", {summary['features']} features" if "features" in summary else ""
    return f"{rows} {summary['rows']:,} training rows{features}"


def training(summary: Summary) -> Grid:
    """As much of it as this role knows."""
    settings = summary["settings"]
    lines = {"rows": _rows_used(summary)} if "coreset_rows" in summary else {}
    chosen = f", the best of {len(settings['lambdas'])}" if "lambdas" in settings else ""
    lines["penalty"] = f"{settings['penalty']}, lambda {plain(settings['lambda'], 6)}{chosen}"
    lines["protocol"] = settings["protocol"]
    if "rounds" in summary:
        ending = "converged" if summary["converged"] else "NOT converged"
        lines["protocol"] += f", {summary['rounds']} round(s), {ending}"
    if (gap := summary.get("gap")) is not None:
        above = f"an estimated {in_percent(gap)} above the best objective on all rows"
        lines["gap"] = (
            f"{above}, after {summary['passes']} pass(es)" if summary["passes"] else above
        )
    if saving := summary.get("saving"):
        whole = f"all rows would send {in_bytes(saving['all_rows_bytes'])} in as many rounds"
        lines["saving"] = f"{whole}, or {significant(saving['factor'])} times this job (computed)"
    lines["scheme"] = settings["scheme"]
    if settings["scheme"] != LATTICE:  # Its key has one size.
        lines["scheme"] += f", {settings['key_bits']} bits"
    if settings["sum_scheme"] != settings["scheme"]:
        lines["sums"] = settings["sum_scheme"]
    if pilot := summary.get("pilot"):
        lines["pilot"] = f"{pilot['rows']:,} rows, {pilot['rounds']} round(s)"
    if privacy := summary.get("privacy"):
        lines["privacy"] = ", ".join(f"{name} {plain(x)}" for name, x in privacy.items())
    weights = ["a column's"] * ("weighted" in settings) + ["balanced"] * (
        "class_weight" in settings
    )
    if weights:
        lines["weights"] = ", then ".join(weights)
    if "bins" in settings:
        lines["bins"] = f"up to {settings['bins']} for each numeric column"
    if "points" in settings:
        base, odds, doubling = map(plain, settings["points"])
        lines["points"] = f"{base} at odds of {odds} to 1, and {doubling} more as those double"
    if "classes" in settings:
        named = (
            ", ".join(summary.get("classes") or summary.get("by_class", ())) or settings["classes"]
        )
        lines["classes"] = f"{named}, each against the rest"
    elif summary.get("classes"):
        above = f", predicted above {summary['threshold']:g}" if "threshold" in summary else ""
        lines["positive"] = summary["classes"][1] + above
    title = f"{settings['model'].capitalize()} regression by {', '.join(summary['parties'])}"
    return Grid(title, ["", ""], [[*line] for line in lines.items()], left=2)


def comparison(summary: Summary) -> list[Grid]:
    """Nothing without test rows, or at a role that does not see their scores."""
    if "baseline" not in summary:
        return []
    rows, figures = [], {}
    for name, value in summary["test"].items():
        figures[name] = value, summary["baseline"][name], summary["difference"][name]
        if name == "auc" and None not in (value, alone := summary["baseline"][name]):
            doubled = {end: x and 2 * x for end, x in summary["difference"][name].items()}
            figures["gini"] = 2 * value - 1, 2 * alone - 1, doubled
    for name, (value, alone, own) in figures.items():
        ends = own["low"], own["high"]
        interval = "not computed" if ends[0] is None else " to ".join(map(_signed, ends))
        rows.append([name, figure(value), figure(alone), _signed(own["value"]), interval])
    count = f"{summary['test_rows']:,}" if "test_rows" in summary else "the"
    header = ["", "joint", f"{summary['label_party']} alone", "difference", "95% interval"]
    later = ", out of time" if summary["settings"].get("out_of_time") else ""
    return [Grid(f"On {count} test rows{later}", header, rows)]


def choice(summary: Summary) -> list[Grid]:
    if "validation" not in summary:
        return []
    names = [name for name in summary["validation"][0] if name != "lambda"][:4]
    rows = [
        [
            plain(own["lambda"], 6) + " (kept)" * (own["lambda"] == summary["lambda"]),
            *(figure(own[name]) for name in names),
        ]
        for own in summary["validation"]
    ]
    return [Grid("Each lambda, on rows kept apart from the test rows", ["lambda", *names], rows)]


def deciles(summary: Summary) -> dict[str, Summary]:
    """By class, or under an empty name if there is one fit."""
    found = summary.get("calibration", {})
    return found if "classes" in summary["settings"] or not found else {"": found}


def calibration(name: str, own: Summary) -> Grid:
    rows = [
        [str(place), f"{x['rows']:,}", figure(x["predicted"]), figure(x["observed"])]
        for place, x in enumerate(own["joint"], 1)
    ]
    title = f"Calibration of {name}" if name else "Calibration"
    return Grid(
        f"{title}, from low scores to high", ["group", "rows", "predicted", "observed"], rows
    )


def gains(summary: Summary) -> list[Grid]:
    scale, rows = summary["settings"].get("points"), []
    for x in summary.get("gains", [])[:-1]:
        start, each = points_scale(*scale) if scale else (0, 0)
        points = [f"{start + each * scipy.special.logit(x['cut_off']):,.0f}"] if scale else []
        shares = (in_percent(x[key]) for key in ("rows", "positives", "rate", "rate_below"))
        rows.append([plain(x["cut_off"], 3), *points, *shares, f"{x['lift']:.2f}"])
    header = ["probability from", *(["points up to"] if scale else []), "of all rows"]
    header += ["of all positives", "their rate", "the others' rate", "lift"]
    return [Grid("Gains and cut-offs", header, rows, left=0)] if rows else []


def identity(summary: Summary) -> Grid:
    """What ties a page to its record and its files."""
    rows = [
        ["run", summary["model"]],
        ["trained", summary["date"].replace("T", " ").replace("+00:00", " UTC")],
    ]
    rows += [["job's digest", summary["job_digest"]], *map(list, summary["model_sha256"].items())]
    return Grid("This model", ["", ""], rows, left=2)


def stability(summary: Summary) -> list[Grid]:
    """The score, and the columns that have moved most."""
    found = summary.get("stability", {})
    columns = [(x, *pair) for x, own in found.get("columns", {}).items() for pair in own.items()]
    rows = [] if found.get("score") is None else [("", "(the score)", found["score"])]
    rows += sorted(columns, key=lambda row: -row[2])[:SHOWN_COLUMNS]
    title = f"Population stability against training, where {FLAGGED} is a marked change"
    cells = [[party, name, f"{value:.3f}"] for party, name, value in rows]
    return [Grid(title, ["party", "column", "index"], cells, left=2)] if rows else []


def cost(summary: Summary) -> list[Grid]:
    if "bytes" not in summary:
        return []
    units = [summary[unit] for unit in ("bytes", "ciphertexts", "seconds")]
    rows = [(phase, *(u["by_phase"][phase] for u in units)) for phase in units[0]["by_phase"]]
    rows.append(("total", *(unit["total"] for unit in units)))
    cells = [[name, in_bytes(size), f"{count:,}", in_time(s)] for name, size, count, s in rows]
    link = f" on a link of {LinkSpeed(**summary['link'])}" if "link" in summary else ""
    return [Grid(f"Cost, measured{link}", ["phase", "traffic", "ciphertexts", "time"], cells)]
