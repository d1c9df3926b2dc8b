"""From one `X` and `y`, and the arguments that go with them, to a job and its parties' tables."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.validation import check_X_y

from secure_vfl.api.given_coreset import checked_coreset
from secure_vfl.api.groups import Groups, cells_of, column_names, has_text, labels_of
from secure_vfl.api.inputs import take_reading
from secure_vfl.api.options import settings_of
from secure_vfl.coresets.draw import Coreset
from secure_vfl.jobs.catalogue import job_for
from secure_vfl.models.families import FAMILIES
from secure_vfl.settings import Job
from secure_vfl.tables.frames import is_frame
from secure_vfl.tables.table import Reading, Table

AS_FLOATS = {"dtype": np.float64, "ensure_all_finite": "allow-nan"}


class Prepared(NamedTuple):
    job: Job
    tables: dict[str, Table]
    groups: Groups
    reading: Reading
    classes: NDArray[Any]
    given: Coreset | None


@contextmanager
def prepared(
    X: Any, y: Any, arguments: Mapping[str, Any], owner: object = None
) -> Iterator[Prepared]:
    """The job can run while this is open. scikit-learn's errors name the `owner`."""
    options, family = {**arguments}, FAMILIES[arguments["model"]]
    label = name if isinstance(name := getattr(y, "name", None), str) else "y"
    names = column_names(X.columns, len(X.columns)) if is_frame(X) else []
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
    reading, given = take_reading(options, names, id="row"), None
    labels, classes = labels_of(y, family, label)
    if isinstance(options["coreset"], tuple | list):
        options["coreset"] = given = checked_coreset(options["coreset"], len(y))
    with settings_of(options, len(y)) as settings:
        reading = groups.under_schema(reading, settings)
        sheet = cells_of(X, names, reading.categorical)
        job = job_for(settings, groups.columns, groups.roster.label_party)
        yield Prepared(
            job, groups.tables(sheet or x, labels, reading), groups, reading, classes, given
        )
