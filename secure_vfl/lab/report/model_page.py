"""One page on a trained model. It is made from one role's summary, so it shows no more."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from secure_vfl.lab.report import columns, quality
from secure_vfl.lab.report.statement import named
from secure_vfl.lab.report.templates import filled
from secure_vfl.protocols.assessment import Assessment
from secure_vfl.stores.record import Summary
from secure_vfl.units import plain

SIDE = 260  # Of a plot, in the page's units.
_DECIDING = "auc", "log_loss", "deviance", "rmse"


class Plot(NamedTuple):
    title: str
    axes: tuple[str, str]
    ticks: list[tuple[float, str]]
    """The same on both axes."""
    lines: list[list[tuple[float, float]]]
    """The joint model's, and then the label party's own."""
    dotted: bool


def _plot(title: str, axes: tuple[str, str], lines: list[ArrayLike], dotted: bool) -> Plot:
    every = np.concatenate([np.ravel(line) for line in lines])
    least, most = float(every.min()), float(every.max())
    least = 0 if 0 <= least <= most / 2 else least
    rough = (most - least or abs(most) or 1) / 5
    step = min(x for x in 10 ** np.floor(np.log10(rough)) * np.array([1, 2, 5, 10]) if x >= rough)
    first = np.floor(least / step)
    marks = step * np.arange(first, max(np.ceil(most / step - 1e-9), first + 1) + 1)

    def placed(values: ArrayLike) -> list[Any]:
        scaled = SIDE * (np.asarray(values) - marks[0]) / (marks[-1] - marks[0])
        return list(scaled.round(1).tolist())

    ticks = [*zip(placed(marks), map(plain, marks), strict=True)]
    return Plot(title, axes, ticks, [placed(line) for line in lines], dotted)


def _plots(summary: Summary, found: Assessment, place: int, name: str) -> list[Plot]:
    of, deciles = f" of {name}" * bool(name), quality.deciles(summary)[name]
    points: list[ArrayLike] = [
        [(x["predicted"], x["observed"]) for x in own] for own in deciles.values()
    ]
    plots = [_plot(f"Calibration{of}", ("predicted, by group", "observed"), points, dotted=True)]
    if not (found.curves and len((curves := found.curves[place])[0])):
        return plots
    axes = "false positive rate", "true positive rate"
    return [_plot(f"ROC{of}", axes, [*curves], dotted=False), *plots]


def _answer(summary: Summary) -> str:
    if "kept_aside" in summary:
        return f"Warning: {summary['kept_aside']}"
    if "baseline" not in summary:
        if summary.get("role", summary["label_party"]) == summary["label_party"]:
            if summary.get("test_rows"):
                return "The test rows are too few for figures that say nothing of any one of them."
            return "No rows were held out, so the model was not tested."
        return f"Only {summary['label_party']} sees how good the model is."
    name = next((name for name in _DECIDING if summary["test"].get(name) is not None), None)
    if not name:
        return "The table below sets the joint model beside the label party's own."
    difference, party = summary["difference"][name], summary["label_party"]
    joint, alone = (quality.figure(summary[key][name]) for key in ("test", "baseline"))
    better = ((difference["value"] or 0) > 0) == (name == "auc")
    if (difference["low"] or 0) * (difference["high"] or 0) > 0:
        verdict = f"is {'better' if better else 'worse'} than"
    else:
        verdict = "cannot be told apart from"
    return f"By {name}, the joint model {verdict} {party}'s own: {joint} against {alone}."


def model_page(summary: Summary, found: Assessment | None) -> bytes:
    deciles = quality.deciles(summary) if found else {}
    by_class = [
        (_plots(summary, found, place, name), quality.calibration(name, own))
        for place, (name, own) in enumerate(deciles.items())
        if found
    ]
    return filled(
        "model_page.html",
        summary=summary,
        answer=_answer(summary),
        training=quality.training(summary),
        figures=quality.comparison(summary),
        choice=quality.choice(summary),
        by_class=by_class,
        coefficients=columns.coefficients(summary),
        identity=quality.identity(summary),
        gains=quality.gains(summary),
        importance=columns.importance(summary),
        bins=columns.bins(summary),
        cost=quality.cost(summary),
        disclosures=[(named(own["who"], summary), own) for own in summary["disclosures"]],
        side=SIDE,
    )
