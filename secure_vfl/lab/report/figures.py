"""The plots, as SVG. Points are medians, and bands run between the quartiles."""

import io
import re
import warnings
from collections.abc import Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from secure_vfl.lab.bench.results import Group
from secure_vfl.lab.bench.training_cell import ALL_ROWS, MINI_BATCH, PHASES
from secure_vfl.lab.report.wording import MEASURES, label, row_label, varying

# Okabe and Ito's palette, which colour-blind readers can tell apart. Markers differ too.
COLOURS = "#0072B2", "#D55E00", "#009E73", "#E69F00", "#CC79A7", "#56B4E9", "#777777", "#F0E442"
MARKERS = "osD^vPX<>"
_USUAL = {"aug-lewis": 0, "ridge-leverage": 0, "fedcs": 0, "two-stage": 1, "uniform": 2}
_USUAL[MINI_BATCH] = 3  # A method keeps its colour from plot to plot.
STYLE: Any = {
    "text.parse_math": False,  # Users' names stay text.
    "svg.fonttype": "none",
    "svg.hashsalt": "secure-vfl",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e8e8e8",
    "legend.frameon": False,
}
_ZEROS = re.compile(r"(?:(\.\d*?[1-9])|\.)0+\b")
SMALLEST = 1e-5  # A logarithmic axis shows nothing below this.


def styled() -> Any:
    return mpl.rc_context(STYLE)


def svg(figure: Figure) -> bytes:
    with warnings.catch_warnings(action="ignore"):  # The browser has the glyphs that we lack.
        figure.savefig(out := io.BytesIO(), format="svg", metadata={"Date": None, "Creator": None})
    return out.getvalue()


def set_axis(axes: Axes, which: str, name: str, basis: str = "") -> None:
    measure, axis = MEASURES[name], getattr(axes, f"{which}axis")
    if measure.logarithmic:
        getattr(axes, f"set_{which}scale")("log")
        low, high = axis.get_view_interval()
        steps = (1,) if high > 300 * low else (1, 3) if high > 20 * low else (1, 2, 5)
        axis.set_major_locator(LogLocator(subs=steps) if high > 4 * low else MaxNLocator(4))
        axis.set_minor_formatter(NullFormatter())
    else:
        axis.set_major_locator(MaxNLocator(5, integer=name == "parties"))
    axis.set_major_formatter(FuncFormatter(lambda value, _: _ZEROS.sub(r"\1", measure.show(value))))
    costly = name.startswith(("bytes", "seconds"))
    axis.set_label_text(measure.title + (f" ({basis})" if costly else ""))


def _basis(groups: Sequence[Group]) -> str:
    return " and ".join(sorted({own["basis"] for own in groups}))


def curves(
    groups: Sequence[Group], swept: str, panels: Sequence[tuple[str, str]], title: str
) -> bytes:
    """One line for each setting other than the `swept` one. Each panel names its x and y."""
    names = ["method", *(x for x in varying(groups) if x not in ("method", swept, "pl"))]
    series: dict[str, list[Group]] = {}
    for own in groups:
        series.setdefault(label(own, names), []).append(own)
    across = len(panels) if len(panels) < 4 else 2
    down = -(-len(panels) // across)
    figure = Figure((10, 3 * down + 0.5 + 0.2 * (len(series) // 4)), layout="constrained")
    figure.suptitle(title, x=0.01, ha="left", fontweight="bold")
    spare = iter([*range(4, 8), *(k % 8 for k in range(len(series)))])
    plain = len(names) == 1
    styles = {
        n: _USUAL[n] if plain and n in _USUAL else next(spare)
        for n in series
        if n not in (ALL_ROWS, "none")
    }
    handles = {}
    for place, (x, y) in enumerate(panels, 1):
        axes = figure.add_subplot(down, across, place)
        floor = SMALLEST if MEASURES[y].logarithmic else -np.inf
        for number, (name, members) in enumerate(series.items()):
            whole = members[0]["method"] in (ALL_ROWS, "none")
            colour = COLOURS[styles[name]] if name in styles else "black"
            points = [own for own in members if own[y] is not None]
            at_optimum = whole and y in ("excess_objective", "closeness") and len(series) > 1
            if not points or (at_optimum and points[0][y] < 0.02):
                continue
            if whole and swept in ("coreset", "pf"):
                handles[name] = axes.axhline(max(points[0][y], floor), color=colour, ls="--", lw=1)
                if x != swept:
                    axes.plot(points[0][x], max(points[0][y], floor), "*", color=colour, ms=11)
                continue
            points = [own for own in points if not isinstance(own[x], str)]
            points.sort(key=lambda own: own[x])
            xs, ys = [own[x] for own in points], [max(own[y], floor) for own in points]
            bands = np.maximum([own.quartiles(y) for own in points], floor)
            line = MARKERS[styles.get(name, number) % len(MARKERS)] + ("--" if whole else "-")
            (handles[name],) = axes.plot(xs, ys, line, color=colour, ms=4)
            axes.fill_between(xs, *bands.reshape(-1, 2).T, color=colour, alpha=0.15, lw=0)
        if axes.has_data():
            set_axis(axes, "x", x, _basis(groups))
            set_axis(axes, "y", y, _basis(groups))
    across = min(len(handles) or 1, 5 if plain else 3)
    figure.legend(handles.values(), handles, loc="outside lower center", ncols=across)
    return svg(figure)


def costs(groups: Sequence[Group], title: str) -> bytes:
    """Traffic by phase, and time on two networks."""
    names = [row_label(own, varying(groups) or ["method"]) for own in groups]
    places = np.arange(len(groups))
    figure = Figure((10, 1.6 + 0.3 * len(groups)), layout="constrained")
    figure.suptitle(title, x=0.01, ha="left", fontweight="bold")
    traffic, time = figure.subplots(1, 2, sharey=True)
    parts = np.array([[own[f"bytes_{phase}"] for own in groups] for phase in PHASES])
    shares = parts / parts.sum(axis=0)
    for k, phase in enumerate(PHASES):
        if shares[k].max() > 0.002:
            traffic.barh(
                places, shares[k], 0.7, shares[:k].sum(axis=0), color=COLOURS[7 - k], label=phase
            )
    for place, own in zip(places, groups, strict=True):
        traffic.text(1.02, place, MEASURES["bytes"].show(own["bytes"]), va="center")
    traffic.set(yticks=places, yticklabels=names, xlim=(0, 1.25))
    traffic.set_xticks([0, 0.5, 1], ["0", "50%", "100%"])
    traffic.set_xlabel(f"traffic by phase, and in all ({_basis(groups)})")
    traffic.invert_yaxis()
    traffic.grid(visible=False)
    for k, name in enumerate(["computed_lan_seconds", "computed_wan_seconds"]):
        look: Any = {
            "color": COLOURS[k],
            "mfc": "none" if k else None,
            "label": MEASURES[name].title,
        }
        time.plot([own[name] for own in groups], places, MARKERS[k], **look)
    set_axis(time, "x", "computed_lan_seconds")
    time.set_xlabel(f"time: {_basis(groups)} work, plus computed network time")
    figure.legend(loc="outside lower center", ncols=6)
    return svg(figure)
