"""From one `X` and `y`, and the arguments that go with them, to a job and its parties' tables."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from msgspec import structs
from numpy.typing import ArrayLike, NDArray
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.validation import check_array, check_X_y

from secure_vfl.agreed.job import Job
from secure_vfl.api.given_coreset import checked_coreset
from secure_vfl.api.groups import Groups, cells_of, column_names, has_text, labels_of, positions
from secure_vfl.api.inputs import take_reading
from secure_vfl.api.options import settings_of
from secure_vfl.arrays import Floats, Rows
from secure_vfl.coresets.draw import Coreset
from secure_vfl.errors import DataError, require
from secure_vfl.jobs.catalogue import job_for
from secure_vfl.jobs.party_files import as_labelled
from secure_vfl.models.families import FAMILIES
from secure_vfl.tables.formats.frames import collected, is_frame, series_of
from secure_vfl.tables.from_sheets import with_bins
from secure_vfl.tables.options import Reading, check_threshold
from secure_vfl.tables.table import Table

AS_FLOATS = {"dtype": np.float64, "ensure_all_finite": "allow-nan"}


class Prepared(NamedTuple):
    job: Job
    tables: dict[str, Table]
    groups: Groups
    reading: Reading
    classes: NDArray[Any]
    given: Coreset | None
    kept: Rows
    """The rows of X that the tables hold. A weight of 0 leaves one out."""


def _per_row(values: ArrayLike, name: str, count: int) -> Floats:
    """A single number stands for all rows."""
    listed = np.full(count, values) if np.isscalar(values) else values
    found = check_array(listed, ensure_2d=False, dtype=np.float64, input_name=name)
    if found.shape != (count,):
        raise DataError(f"{name} has the shape {found.shape}", f"give {count:,} numbers, one a row")
    return np.asarray(found)


def offsets_of(exposure: ArrayLike | None, count: int) -> Floats | None:
    if exposure is None:
        return None
    if not ((values := _per_row(exposure, "exposure", count)) > 0).all():
        raise DataError("an exposure is not above 0", "correct it, or remove the row")
    return np.log(values)


def _weights_of(given: ArrayLike | None, options: dict[str, Any], y: NDArray[Any]) -> Floats | None:
    """Takes out a `class_weight` that names the classes, which is only more weights."""
    weights = None if given is None else _per_row(given, "sample_weight", len(y))
    if isinstance(options.get("class_weight"), Mapping):
        weights = compute_sample_weight(options.pop("class_weight"), y) * (
            1 if weights is None else weights
        )
    if weights is not None and (weights.min() < 0 or not weights.any()):
        raise DataError("a weight is negative, or every weight is zero", "correct them")
    return weights


def _listed(columns: Any) -> Any:
    return [] if columns is None else [columns] if isinstance(columns, str | int) else columns


@contextmanager
def prepared(
    X: Any,
    y: Any,
    arguments: Mapping[str, Any],
    owner: object = None,
    sample_weight: ArrayLike | None = None,
    exposure: ArrayLike | None = None,
) -> Iterator[Prepared]:
    """The job can run while this is open. scikit-learn's errors name the `owner`."""
    options, family = {**arguments}, FAMILIES[arguments["model"]]
    label = name if isinstance(name := getattr(y, "name", None), str) else "y"
    given_names = [column.name for column in series_of(X)] if is_frame(X := collected(X)) else []
    names = column_names(given_names, len(given_names))
    x, y = check_X_y(
        np.zeros((len(X), 1)) if has_text(X) else X,  # Text is checked as it is read.
        y,
        y_numeric=not family.binary,
        ensure_min_samples=2,
        estimator=owner,
        **AS_FLOATS,
    )
    names = names or column_names(None, x.shape[1])
    groups = Groups(options.pop("parties"), options.pop("label_party"), names)
    monotonic = [names[k] for k in positions(_listed(options.pop("monotonic", None)), names)]
    reading, given = take_reading(options, names, id="row"), None
    if isinstance(options.get("class_weight"), Mapping):
        require(family.binary, f"{family.name} has no classes", "leave out ⟨class_weight⟩")
    weights = _weights_of(sample_weight, options, y)
    if isinstance(options["coreset"], tuple | list):
        require(weights is None, "a given ⟨coreset⟩ has its own weights", "multiply them there")
        options["coreset"] = given = checked_coreset(options["coreset"], len(y))
        if len(given.rows) == len(y) and (given.weights != 1).any():
            options["coreset"], weights = None, given.weights
    kept = np.arange(len(y)) if weights is None else np.flatnonzero(weights)
    labels, classes = labels_of(y[kept], family, label)
    threshold = check_threshold(options.pop("threshold", None), len(classes))
    labels = replace(
        labels, weights=weights if weights is None else weights[kept], threshold=threshold
    )
    with settings_of(options, groups.columns, len(y)) as settings:
        settings = as_labelled(settings, labels)
        reading = groups.under_schema(reading, settings)
        sheet = cells_of(X, names, reading.categorical)
        job = job_for(settings, groups.columns, groups.label_party)
        tables, holder = groups.tables(sheet or x, reading), job.roster.label_party
        tables[holder] = replace(tables[holder], offsets=offsets_of(exposure, len(y)))
        if len(kept) < len(y):
            tables = {name: table.take(kept) for name, table in tables.items()}
        tables[holder] = replace(tables[holder], labels=labels)
        binned = positions(reading.columns("bins"), names) or monotonic
        cause = "differential privacy here does not cover ⟨bins⟩"
        require(not (binned and settings.private), cause, "leave them out")
        for party, table in tables.items():
            edges = {x: own for x, own in reading.edges.items() if x in table.columns}
            own = structs.replace(reading, edges=edges)
            tables[party] = with_bins(table, own, monotonic if party == holder else ())
        yield Prepared(job, tables, groups, reading, classes, given, kept)
