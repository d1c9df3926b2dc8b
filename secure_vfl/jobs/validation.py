"""The part of a summary that a model's validator reads, column by column."""

from collections.abc import Mapping
from typing import Any, cast

import numpy as np

from secure_vfl.agreed.settings import Settings
from secure_vfl.errors import spell
from secure_vfl.models.scorecard import evidence, points_scale
from secure_vfl.stores.linear import Linear
from secure_vfl.stores.parts import ModelPart, in_own_units
from secure_vfl.stores.record import Summary
from secure_vfl.stores.uncertainty import Errors
from secure_vfl.tables.columns.labels import Labels
from secure_vfl.tables.features.encoders import Category
from secure_vfl.tables.features.encoding import Encoding
from secure_vfl.tables.table import Table

INFLATED, DISPERSED = 100, 1.5
OF_A_CORESET = (
    "too few passes followed the coreset, so the p-values leave out the error of its draw; give "
    "⟨refine⟩ a number, such as 10"
)
BY_COEFFICIENT = "standard_errors", "p_values", "points"
"""The keys that have the shape of `coefficients`."""


def _of_errors(fit: Linear, errors: Errors, factor: float) -> dict[str, Any]:
    features, encoding = fit.encoding.features, fit.encoding
    standard = [
        factor * x / feature.scale for feature, x in zip(features, errors.standard, strict=True)
    ]
    names = "chi_squared", "degrees", "p_value"
    return {
        "standard_errors": encoding.by_name(standard, None),
        "p_values": encoding.by_name(errors.p_values, None),
        "category_tests": {
            x: dict(zip(names, test, strict=True)) for x, test in errors.tests.items()
        },
        "variance_inflation": errors.inflation,
    }


def of_a_fit(
    parts: Mapping[str, ModelPart], place: int, unused: Mapping[str, list[str]]
) -> Summary:
    """Each key has a value for each party, but for the intercept's. All have their coefficients."""
    coefficients, intercept = in_own_units(parts, place)
    holder = next((part for part in parts.values() if part.target), None)
    factor = holder.target.margin_units[1] if holder and holder.target else 1.0
    scale = (holder or next(iter(parts.values()))).job.settings.points
    found: Summary = {"coefficients": coefficients, "intercept": intercept, "importance": {}}
    for name, part in parts.items():
        fit = part.fits[place]
        found["importance"][name] = {x: factor * size for x, size in fit.importance().items()}
        for key, value in _of_errors(fit, fit.errors, factor).items() if fit.errors else ():
            found.setdefault(key, {})[name] = value
        for column in unused.get(name, ()):
            coefficients[name].setdefault(column, 0.0)
            for key in found.keys() & BY_COEFFICIENT:
                found[key][name].setdefault(column, None)
    if scale:
        start, each = points_scale(*scale)
        found["points"] = {
            x: {k: each * v + 0.0 for k, v in own.items()} for x, own in coefficients.items()
        }
        found["base_points"] = each * intercept + (start if holder else 0)
    return found


def of_bins(encoding: Encoding, table: Table) -> Summary:
    """At a label party with two classes: the levels of its own columns, on the training rows."""
    labels, found = cast(Labels, table.labels), {}
    weights = np.ones(len(table)) if labels.weights is None else labels.weights
    for encoder in encoding.encoders:
        if isinstance(encoder, Category):
            codes = encoder.codes(table.columns[encoder.column])
            rows, bad, every = (
                np.bincount(codes, x, len(encoder.shares))
                for x in (None, weights * labels.values, weights)
            )
            each, value = evidence(bad.astype(float), (every - bad).astype(float))
            columns = encoder.shares, rows.tolist(), (bad / every).tolist(), each.tolist()
            names = "level", "rows", "rate", "weight_of_evidence"
            levels = [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]
            found[encoder.column] = {"information_value": value, "levels": levels}
    return found


def warnings(summary: Summary) -> list[str]:
    """From the inflation, which is the same for every class, and from the test figures."""
    first = next(iter(summary.get("by_class", {"": summary}).values()))
    found = [
        f"the column {column!r} of {party} has a variance inflation of {value:,.0f}, so other "
        "columns, here or at another party, nearly repeat it; leave one of them out"
        for party, own in first.get("variance_inflation", {}).items()
        for column, value in own.items()
        if value >= INFLATED
    ]
    if "standard_errors" in first and (spread := summary["test"].get("deviance") or 0) > DISPERSED:
        found.append(
            f"the counts vary about {spread:.1f} times as much as Poisson's law allows, so the "
            f"standard errors are about {spread**0.5:.1f} times too small"
        )
    return found


def notes(settings: Settings) -> list[str]:
    """On what standard errors assume."""
    assumed = [
        (
            settings.strength > 0,
            "The standard errors include the penalty, which shrinks them as it does the "
            "coefficients; ⟨lambda=0⟩ gives the classical ones.",
        ),
        (
            settings.weighted and (settings.family.binary or settings.family.counts),
            "They take a weight for so many independent rows.",
        ),
        (
            settings.repeated_ids,
            "They take one person's rows for independent, and may be too small.",
        ),
    ]
    return [spell(text) for holds, text in assumed if holds and settings.standard_errors]
