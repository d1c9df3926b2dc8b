"""What a summary says of each column, as rows of text: coefficients, tests, bins and importance."""

from collections.abc import Callable, Iterator
from typing import Any

from secure_vfl.lab.report.quality import Grid, figure
from secure_vfl.stores.record import Summary
from secure_vfl.units import in_percent, plain


def _p_value(value: float) -> str:
    return "<0.001" if value < 0.001 else f"{value:.3f}"


def _points(value: float) -> str:
    """A number's are for each of its units, and may be tiny."""
    return f"{value:,.1f}" if abs(value) >= 10 else plain(value, 3)


_BESIDE: list[tuple[str, str, Callable[[float], str]]] = [
    ("standard_errors", "standard error", plain),
    ("p_values", "p", _p_value),
    ("points", "points", _points),
]


def _fits(summary: Summary) -> dict[str, Summary]:
    """By class, or under an empty name if there is one. None if they are in shares."""
    return dict(summary.get("by_class", {"": summary} if "coefficients" in summary else {}))


def _each(by_party: Summary) -> Iterator[tuple[str, str, Any]]:
    return ((party, name, x) for party, own in by_party.items() for name, x in own.items())


def _side_by_side(fits: dict[str, Summary]) -> Grid:
    by_party = [fit["coefficients"] for fit in fits.values()]
    names = dict.fromkeys((party, name) for own in by_party for party, name, _ in _each(own))
    rows = [[x, name, *(plain(own[x].get(name, 0)) for own in by_party)] for x, name in names]
    rows.append(["", "(intercept)", *(plain(fit["intercept"]) for fit in fits.values())])
    header = ["party", "column", *(name or "value" for name in fits)]
    return Grid("Coefficients, in the files' own units", header, rows, left=2)


def coefficients(summary: Summary) -> list[Grid]:
    """The intercept comes last in each."""
    fits, grids = _fits(summary), []
    if not any(key in fit for fit in fits.values() for key, _, _ in _BESIDE):
        return [_side_by_side(fits)] if fits else []
    for name, fit in fits.items():
        grid, beside = _side_by_side({"": fit}), [x for x in _BESIDE if x[0] in fit]
        for row in grid.rows:
            last = {"points": fit.get("base_points")}
            values = (
                fit[key].get(row[0], {}).get(row[1]) if row[0] else last.get(key)
                for key, _, _ in beside
            )
            row += [
                "" if x is None else show(x) for x, (_, _, show) in zip(values, beside, strict=True)
            ]
        title = grid.title.replace(",", f" of {name}," if name else ",")
        grids.append(grid._replace(title=title, header=grid.header + [x for _, x, _ in beside]))
    return grids


def importance(summary: Summary) -> list[Grid]:
    """With each column's test and inflation, if it has them."""
    grids = []
    for name, fit in _fits(summary).items():
        header, rows = ["party", "column", "moves the score by"], []
        for party, column, size in sorted(_each(fit["importance"]), key=lambda x: -x[2]):
            rows.append([party, column, plain(size, 3)])
            if "p_values" in fit:
                test = fit["category_tests"][party].get(column, {})
                p_value = test.get("p_value", fit["p_values"][party].get(column))
                inflation = fit["variance_inflation"][party][column]
                rows[-1] += [_p_value(p_value), plain(inflation, 3)]
        header += ["p, as a whole", "variance inflation"] if "p_values" in fit else []
        title = "Columns by importance" + (f", for {name}" if name else "")
        grids += [Grid(title, header, rows, left=2)] if rows else []
    return grids


def bins(summary: Summary) -> list[Grid]:
    """The label party's own."""
    points = summary.get("points", {}).get(summary["label_party"])
    header = ["bin", "rows", "bad rate", "weight of evidence", *(["points"] if points else [])]
    grids = []
    for column, own in summary.get("bins", {}).items():
        rows = [
            [x["level"], f"{x['rows']:,}", in_percent(x["rate"]), f"{x['weight_of_evidence']:+.3f}"]
            + ([f"{points.get(column + '=' + x['level'], 0):+.1f}"] if points else [])
            for x in own["levels"]
        ]
        title = f"{column}, with an information value of {figure(own['information_value'])}"
        grids.append(Grid(title, header, rows))
    return grids
