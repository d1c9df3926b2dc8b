"""Chooses the plots and tables for what a suite varied, and fills in the page."""

import statistics
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from secure_vfl.agreed.settings import FITS, Settings
from secure_vfl.crypto.registry import SCHEMES
from secure_vfl.lab.bench.cells import Row
from secure_vfl.lab.bench.frontier import frontiers, is_audited
from secure_vfl.lab.bench.quality import Quality
from secure_vfl.lab.bench.results import Group, grouped
from secure_vfl.lab.bench.suite import Published, Suite
from secure_vfl.lab.bench.training_cell import ALL_ROWS, LINK
from secure_vfl.lab.report import figures, savings, verdict
from secure_vfl.lab.report.frontier_chart import chart
from secure_vfl.lab.report.frontier_text import frontier_of, notes, table
from secure_vfl.lab.report.headline import headline
from secure_vfl.lab.report.templates import filled
from secure_vfl.lab.report.wording import MEASURES, failed_note, label, row_label, varying

MOST_BARS = 24
_COLUMNS = {
    "training": (
        *("coreset_rows", "rounds", "bytes", "traffic_saving", "seconds", "speed_up", "auc", "f1"),
        *(
            "balanced_accuracy",
            "rmse",
            "deviance",
            "train_loss",
            "excess_objective",
            "gap",
            "passes",
        ),
        *("closeness", "observed_epsilon"),
    ),
    "measured": (
        *("coreset_rows", "rounds", "bytes_coreset", "bytes", "forecast_bytes", "traffic_saving"),
        *("seconds_coreset", "seconds", "forecast_seconds", "speed_up", "auc", "rmse"),
    ),
    "horizontal": (
        *("accuracy", "kept_fraction", "local_gradients", "class_skew_before", "class_skew_after"),
        *("bytes", "bytes_to_target"),
    ),
    "primitives": ("keygen_ms", "encrypt_us", "decrypt_us", "add_us", "product_ms"),
}


class Section(NamedTuple):
    title: str
    caption: str
    plots: list[bytes]
    header: list[str]
    rows: list[list[str]]
    beaten: Sequence[bool] = ()
    """For a frontier, by row."""


class Opening(NamedTuple):
    """Of a frontier."""

    data: str
    link: str
    choices: list[verdict.Choice]
    remarks: list[str]
    missing: list[str]


def _training_plots(groups: list[Group], title: str) -> Iterator[bytes]:
    quality = Quality.of(groups).name
    sampled = [own for own in groups if own["method"] != ALL_ROWS]
    swept = varying(sampled) if sampled else []
    if "coreset" in swept:
        for x, what in [("bytes", "total traffic"), ("coreset", "coreset size")]:
            extra = ["closeness"] if x == "coreset" else []
            panels = [(x, y) for y in (quality, "excess_objective", *extra)]
            yield figures.curves(groups, "coreset", panels, f"{title}: quality against {what}")
    for name, x, measures in [
        ("rows", "train_rows", ("bytes", "seconds")),
        ("parties", "parties", ("bytes", "seconds", "excess_objective")),
        ("lambda", "lambda", (quality, "excess_objective", "statistical_dimension")),
    ]:
        if name in swept:
            panels = [(x, y) for y in measures]
            yield figures.curves(groups, name, panels, f"{title}: against {MEASURES[x].title}")
    largest = max((own["coreset"] for own in sampled if own["coreset"] != "auto"), default="auto")
    shown = [own for own in groups if own["coreset"] in (largest, "none")]
    if not {"rows", "parties", "lambda"} & {*swept} and len(shown) <= MOST_BARS:
        yield figures.costs(shown, f"{title}: where the cost goes")


def _cell(own: Group, name: str) -> str:
    show, values = MEASURES[name].show, own.values(name)
    if name == "accuracy" and len(values) > 1:
        return f"{show(statistics.mean(values))} ± {100 * statistics.stdev(values):.1f}"
    if name == "bytes_to_target":
        return f"{show(own[name]) if values else 'never'} ({len(values)} of {len(own.runs)})"
    return show(own[name]) if values else ""


def _caption(groups: list[Group]) -> str:
    first, basis = groups[0], " and ".join(sorted({own["basis"] for own in groups}))
    if first["kind"] == "primitives":
        return (
            "Measured CPU time on one thread, for each value in a batch of up to "
            f"{first['rows']:,}. The product is by a {first['rows']:,} × {first['columns']} matrix."
        )
    repeats = max(len(own.runs) for own in groups)
    named: tuple[str, ...] = (
        "protocol",
        "scheme",
        "key_bits",
        "penalty",
        "lambda",
        "parties",
        "clients",
        "alpha",
    )
    named += *LINK, *Settings.declared(FITS), "lambdas", "weighted", "classes"
    setting = label(first, [x for x in named if x in first.settings and x not in varying(groups)])
    text = f"{setting}. Medians of up to {repeats} run(s). Quality is measured; cost is {basis}."
    if first["kind"] == "horizontal":
        return f"{text} Accuracy is a mean with its deviation. The target is {first['target']:.0%}."
    if any(own["ranges_from_data"] for own in groups):
        text += " The data's own ranges stand in for a public schema, so ε is for illustration."
    return text


def _title(groups: list[Group]) -> str:
    return ": ".join(filter(None, [groups[0]["experiment"], groups[0]["data"]]))


def _frontier_section(groups: list[Group]) -> Section:
    found = frontier_of(groups)
    caption = " ".join([_caption([point.group for point in found.points]), *notes(found)])
    plot = chart(found, f"{groups[0]['data']}: cost, quality, and what each role learns")
    beaten = [bool(point.beaten_by) for point in found.points]
    return Section(_title(groups), caption, [plot], *table(found), beaten)


def _section(groups: list[Group], plotted: bool) -> Section:
    first, layout = groups[0], groups[0]["kind"]
    methods = [ALL_ROWS, *dict.fromkeys(own["method"] for own in groups)]
    groups = sorted(groups, key=lambda own: methods.index(own["method"]))
    plots, names = [], varying(groups) or ["method" if first["method"] else "scheme"]
    labels = [row_label(own, names) + failed_note(own) for own in groups]
    if layout == "training":
        plots = [*_training_plots(groups, first["data"])] if plotted else []
        layout = "measured" if first["basis"] == "measured" else layout
    elif layout == "horizontal" and "pf" in names:
        panels = [("pf", "accuracy"), ("pf", "class_skew_after")]
        plots = [figures.curves(groups, "pf", panels, f"{first['data']}: against the share pruned")]
    columns = [name for name in _COLUMNS[layout] if any(own.values(name) for own in groups)]
    rows = [
        [x, *(_cell(own, name) for name in columns)] for x, own in zip(labels, groups, strict=True)
    ]
    return Section(
        _title(groups), _caption(groups), plots, ["", *(MEASURES[x].title for x in columns)], rows
    )


def _beside(published: Published, groups: list[Group]) -> Section:
    measure, sizes = MEASURES[published.measure], published.coreset

    def ours(method: str, size: int) -> str:
        fitting = (x for x in groups if x["method"] == method and x["coreset"] in (size, "none"))
        return next((_cell(own, published.measure) for own in fitting), "")

    rows = []
    for method in dict.fromkeys([*published.figures, *(own["method"] for own in groups)]):
        theirs = [*map(measure.show, published.figures.get(method, ()))] or [""] * len(sizes)
        pairs = zip(theirs, (ours(method, size) for size in sizes), strict=True)
        rows.append([method, *(cell for pair in pairs for cell in pair)])
    header = [f"{whose}, m = {size:,}" for size in sizes for whose in ("published", "ours")]
    title = f"{_title(groups)}, beside the published figures"
    return Section(title, published.note, [], [measure.title, *header], rows)


def _parts(rows: list[Row]) -> dict[tuple[str, str, str], list[Group]]:
    """Of the runs that are not audited, one for each section."""
    parts: dict[tuple[str, str, str], list[Group]] = {}
    for own in grouped(rows):
        if not is_audited(own.runs[0]):
            parts.setdefault((own["kind"], own["experiment"], own["data"]), []).append(own)
    return parts


def _with_a_frontier(rows: list[Row]) -> set[str]:
    return {row["data"] for row in rows if is_audited(row)}


def sections(rows: list[Row], published: Sequence[Published] = ()) -> list[Section]:
    parts, drawn = _parts(rows), _with_a_frontier(rows)
    found = [_beside(x, own) for x in published if (own := parts.get(("training", x.name, x.data)))]
    with figures.styled():
        found += map(_frontier_section, frontiers(rows))
        return found + [_section(own, data not in drawn) for (_, _, data), own in parts.items()]


def _headlines(rows: list[Row], experiment: str) -> list[str]:
    """A data set with a frontier has its choices instead."""
    if experiment:
        return [
            *savings.at_equal_quality(grouped(x for x in rows if x["experiment"] == experiment))
        ]
    by_data: dict[str, list[Row]] = {}
    for row in (row for row in rows if row["kind"] == "training"):
        by_data.setdefault(row["data"], []).append(row)
    drawn = _with_a_frontier(rows)
    return [*filter(None, (headline(own) for data, own in by_data.items() if data not in drawn))]


def _openings(rows: list[Row]) -> Iterator[Opening]:
    others = [
        own for groups in _parts(rows).values() for own in groups if own["kind"] == "training"
    ]
    for groups in frontiers(rows):
        found = frontier_of(groups)
        yield Opening(
            groups[0]["data"],
            str(found.link),
            verdict.choices(found, others),
            [*verdict.remarks(found)],
            [*verdict.missing(found, others)],
        )


def answers(rows: list[Row], experiment: str = "") -> list[str]:
    """`experiment` is one whose savings are the headline."""
    lines = _headlines(rows, experiment)
    for own in _openings(rows):
        lines += [f"{own.data}: {line}" for line in own.remarks]
        for _, (first, *alike) in groupby(own.choices, lambda choice: choice.flags):
            same = "\nMore trust saves nothing here." * bool(alike)
            lines.append(f"{own.data}, at {own.link}: {first}{same}")
    return lines


def failures(rows: list[Row]) -> list[str]:
    failed = [row for row in rows if row["status"] != "ok"]
    counts = Counter((row.get("data", ""), row.get("method", ""), row["error"]) for row in failed)
    return [f"{n} run(s) of {data} {method}: {why}" for (data, method, why), n in counts.items()]


def _schemes(rows: list[Row]) -> list[str]:
    used = {(row[x], row["key_bits"]) for row in rows for x in ("scheme", "sum_scheme") if x in row}
    schemes = {f"{name}, --key-bits {bits}": SCHEMES[name](bits) for name, bits in sorted(used)}
    return [
        f"{name}: about {own.security_bits} bits of security, from {own.assumption or 'nothing'}."
        for name, own in schemes.items()
    ]


def render(rows: list[Row], parts: list[Section], suite: Suite, machine: Row) -> bytes:
    return filled(
        "page.html",
        suite=suite,
        machine=machine,
        answers=_headlines(rows, suite.file.headline),
        equality=savings.RULE,
        openings=[*_openings(rows)],
        header=verdict.HEADER,
        failures=failures(rows),
        schemes=_schemes(rows),
        sections=parts,
        kinds={row["kind"] for row in rows},
        curves=any(part.plots and not part.beaten for part in parts),
    )
