"""The frontier as one figure: quality against traffic, and below it a row for each setting."""

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FixedLocator, FuncFormatter, NullLocator
from matplotlib.transforms import Bbox

from secure_vfl.lab.bench.frontier import COSTS, findings, needs_helpers
from secure_vfl.lab.bench.leakage import HELPERS, MEASURED, WATCHERS
from secure_vfl.lab.report.figures import COLOURS, MARKERS, set_axis, svg
from secure_vfl.lab.report.frontier_text import COST_TITLES, STAKE_NAMES, Frontier, Point
from secure_vfl.lab.report.wording import MEASURES
from secure_vfl.runtime.views import Stake

GREY, PALE, ROW_INCHES, UPPER_INCHES = "#b4b4b4", "#f3f3f3", 0.23, 4.8
STAKE_LOOKS = {  # Darker is graver.
    Stake.RECORDS: ("#000000", "^"),
    Stake.LABELS: ("#9e1a63", "D"),
    Stake.ROWS: ("#e08fb8", "s"),
    Stake.TOTALS: ("#ffffff", "o"),
}
KEY = "Shapes above: the worst finding in training. Below: every finding, and the choices in bold."
LINES = {"pooled": ("pooled training", "-"), "alone": ("the label party alone", "--")}


def _colours(points: Sequence[Point]) -> dict[str, str]:
    protocols = dict.fromkeys(point.group["protocol"] for point in points)
    return {name: COLOURS[k % 4] for k, name in enumerate(protocols)}


def _quality_axis(axes: Axes, which: str, found: Frontier) -> None:
    """It is logarithmic in the shortfall, so that the good settings do not all coincide."""
    quality, axis = found.quality, getattr(axes, f"{which}axis")
    lines = {x: quality.shortfall(value) for x in LINES if (value := found.line(x)) is not None}
    runs = [quality.shortfall(x) for own in found.points for x in own.group.values(quality.name)]
    step = quality.allowance / 5
    getattr(axes, f"set_{which}scale")("symlog", linthresh=step, linscale=0.6)
    low, high = min(*runs, *lines.values(), 0), max(*runs, *lines.values(), 5 * step)
    getattr(axes, f"set_{which}lim")(1.8 * high, 1.8 * low - 0.7 * step)
    steps = 1, 3, 10, 30, 100, 300, 1000
    axis.set_major_locator(FixedLocator([0, *(sign * k * step for k in steps for sign in (1, -1))]))
    axis.set_minor_locator(NullLocator())
    show = MEASURES[quality.name].show
    axis.set_major_formatter(FuncFormatter(lambda shortfall, _: show(quality.value(shortfall))))
    for name, place in lines.items():
        draw = axes.axhline if which == "y" else axes.axvline
        draw(place, color="black", lw=0.9, ls=LINES[name][1], zorder=1)


def _name(axes: Axes, points: Sequence[Point], places: Any, colours: dict[str, str]) -> None:
    """Each unbeaten point's name goes to the nearest free spot, with a line to it."""
    pixels, frame = axes.transData.transform(places), axes.get_window_extent()
    taken = [Bbox.from_bounds(x - 8, y - 8, 16, 16) for x, y in pixels]
    offsets = sorted(
        product((10, -10, 30, -30, 60, -60, 100, -100), range(-132, 133, 12)),
        key=lambda offset: abs(offset[0]) + 1.5 * abs(offset[1]),
    )
    for point, place, (x, y) in zip(points, places, pixels, strict=True):
        if point.beaten_by:
            continue
        width = 6.2 * len(point.name)
        boxes = [
            Bbox.from_bounds(x + dx - width * (dx < 0), y + dy - 6, width, 12) for dx, dy in offsets
        ]
        clashes = [
            box.count_overlaps(taken) + 99 * (frame.count_contains(box.corners()) < 4)
            for box in boxes
        ]
        (dx, dy), colour = (
            offsets[best := int(np.argmin(clashes))],
            colours[point.group["protocol"]],
        )
        taken.append(boxes[best])
        line = {"arrowstyle": "-", "lw": 0.5, "color": colour, "relpos": (dx < 0, 0.5)}
        axes.annotate(
            point.name,
            place,
            (0.72 * dx, 0.72 * dy),  # From pixels to points.
            textcoords="offset points",
            ha="right" if dx < 0 else "left",
            va="center",
            size=8,
            color=colour,
            bbox={"fc": "white", "ec": "none", "pad": 0.5},
            zorder=2.5,
            arrowprops=line | {"shrinkA": 0, "shrinkB": 4} if abs(dx) + abs(dy) > 10 else None,
        )


def _scatter(axes: Axes, found: Frontier, colours: dict[str, str]) -> Any:
    """The rim gives the protocol, and the filling the worst finding."""
    quality = found.quality
    places = [(x.group["bytes"], quality.shortfall(x.group[quality.name])) for x in found.points]
    for point, place in zip(found.points, places, strict=True):
        fill, marker = STAKE_LOOKS[point.worst.stake if point.worst else Stake.TOTALS]
        look: Any = {"mec": colours[point.group["protocol"]], "mfc": fill, "ms": 9, "zorder": 3}
        look |= {"mec": GREY, "mfc": GREY, "ms": 4, "zorder": 2} if point.beaten_by else {}
        axes.plot(*place, marker, mew=1.1, **look)
    axes.set_xlim(min(places)[0] / 3, max(places)[0] * 3)
    set_axis(axes, "x", "bytes", found.points[0].group["basis"])
    _quality_axis(axes, "y", found)
    axes.set_ylabel(f"{MEASURES[quality.name].title} (better is higher; stretched near pooled)")
    return places


def _leaks(axes: Axes, task: str, role: str, points: Sequence[Point]) -> None:
    for row, point in enumerate(points):
        if role in HELPERS and not needs_helpers(point.group):
            axes.text(0.5, row, "–", ha="center", va="center", color=GREY)
        for own in (x for x in findings(point.group, task) if x.role == role):
            fill, marker = STAKE_LOOKS[own.stake]
            rim, fill = (GREY, PALE) if point.beaten_by else ("#333333", fill)
            place = row + 0.15 * (MEASURED.index(own.stake) - 1.5)  # So that equal gains all show.
            axes.plot(own.gain, place, marker, mec=rim, mfc=fill, ms=5.5, mew=0.7)
    if not axes.lines:
        look: Any = {"rotation": 90, "ha": "center", "va": "center", "color": "#777777"}
        axes.text(0.25, 0.5, "nothing found", transform=axes.transAxes, **look)
    axes.set(xlim=(-0.1, 1.12), title=f"in {task}:\n{role}")
    axes.set_xticks([0, 0.5, 1], ["0", "0.5", "1"])


def _rows(panels: Sequence[Axes], found: Frontier, colours: dict[str, str]) -> None:
    points, quality = found.points, found.quality
    inks = [GREY if x.beaten_by else colours[x.group["protocol"]] for x in points]
    for axes, name, title in zip(panels, COSTS, COST_TITLES, strict=False):
        values = [point.group[name] for point in points]
        axes.scatter(values, range(len(points)), 22, inks, zorder=3)
        axes.set(
            xlim=(min(values) / 1.6, max(values) * 1.6), title=title.replace(" the ", "\nthe ")
        )
        set_axis(axes, "x", name)
        axes.set_xlabel("")
    for row, (point, ink) in enumerate(zip(points, inks, strict=True)):
        runs = [*map(quality.shortfall, point.group.values(quality.name))]
        panels[3].plot([min(runs), max(runs)], [row, row], color=ink, lw=1.2)
        panels[3].plot(np.median(runs), row, "o", color=ink, ms=4.5)
    _quality_axis(panels[3], "x", found)
    panels[3].set_title(f"{MEASURES[quality.name].title}\n(better is to the right)")
    for axes, watcher in zip(panels[4:], WATCHERS, strict=True):
        _leaks(axes, *watcher, points)
    panels[0].set(ylim=(len(points) - 0.5, -0.5))
    panels[0].set_yticks(range(len(points)), [point.name for point in points])
    chosen = found.choices.values()
    for text, point, ink in zip(panels[0].get_yticklabels(), points, inks, strict=True):
        weight = "bold" if point.group in chosen else "normal"
        text.set(color="#777777" if ink == GREY else ink, weight=weight)
    for axes in panels:
        axes.title.set_fontsize(9)
        axes.tick_params(labelsize=8)
        axes.tick_params("y", length=0)
    for axes in panels[:4]:
        axes.tick_params("x", labelrotation=90)


def _legend(found: Frontier) -> list[Line2D]:
    handles = [
        Line2D([], [], color="black", lw=0.9, ls=style, label=name)
        for which, (name, style) in LINES.items()
        if found.line(which) is not None
    ]
    for stake, (fill, marker) in STAKE_LOOKS.items():
        name = f"gain on {STAKE_NAMES[stake]}" + ", or none" * (stake == Stake.TOTALS)
        handles.append(Line2D([], [], ls="", marker=marker, mfc=fill, mec="#333333", label=name))
    return [*handles, Line2D([], [], ls="", marker=MARKERS[0], ms=4, color=GREY, label="beaten")]


def chart(found: Frontier, title: str) -> bytes:
    lower_inches, colours = 1.2 + ROW_INCHES * len(found.points), _colours(found.points)
    figure = Figure((13, UPPER_INCHES + lower_inches), dpi=100, layout="constrained")
    figure.suptitle(title, x=0.01, ha="left", fontweight="bold")
    grid = figure.add_gridspec(2, 1, height_ratios=[UPPER_INCHES, lower_inches])
    upper, lower = (figure.add_subfigure(grid[k]) for k in range(2))
    places = _scatter(axes := upper.subplots(), found, colours)
    key: Any = {"ncols": 7, "fontsize": 8, "title": KEY, "title_fontsize": 8}
    upper.legend(handles=_legend(found), loc="outside lower center", **key)
    ratios = [1.35, 1.35, 1.35, 2, *[1] * len(WATCHERS)]
    _rows(lower.subplots(1, len(ratios), sharey=True, width_ratios=ratios), found, colours)
    figure.draw_without_rendering()  # Names are placed by pixels, so the layout must be final.
    figure.set_layout_engine("none")
    _name(axes, found.points, places, colours)
    return svg(figure)
