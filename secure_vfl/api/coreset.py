"""Runs just the sampling protocol."""

from functools import partial
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_X_y

from secure_vfl.api.groups import Groups, Parties, cells_of, column_names, labels_of
from secure_vfl.api.options import settings_of, take_reading
from secure_vfl.coresets.draw import Coreset
from secure_vfl.errors import as_parameter, spelled
from secure_vfl.jobs.catalogue import job_for
from secure_vfl.protocols.mediated import samplers, workflow
from secure_vfl.protocols.mediated.keys import after_keys
from secure_vfl.runtime.one_process import run_roles
from secure_vfl.tables.local_data import LocalData


def _as_parameter(name: str, value: str) -> str:
    return as_parameter("size" if name == "coreset" else name, value)


@spelled(_as_parameter)
def build_coreset(
    X: ArrayLike,
    y: ArrayLike,
    parties: Parties = 2,
    size: int | str = "auto",
    *,
    model: str = "logistic",
    label_party: str | None = None,
    alpha: float = 1.0,
    random_state: int | np.random.RandomState | None = None,
    **options: Any,
) -> Coreset:
    """The distinct `rows` of `size` draws and their `weights`, as the server learns them.

    `options` are further parameters of the estimators, such as `sampler` and `scheme`.
    """
    reading, name = take_reading(options, id="row"), getattr(y, "name", None)
    sheet = cells_of(X, reading)
    x, y = check_X_y(
        sheet.lines[:, None] if sheet else X,
        y,
        dtype=np.float64,
        ensure_all_finite="allow-nan",
        ensure_min_samples=2,
    )
    names = sheet.names if sheet else column_names(getattr(X, "columns", None), x.shape[1])
    groups, named = Groups(parties, label_party, names), {"model": model, "alpha": alpha}
    named |= {"coreset": "auto" if size is None else size, "random_state": random_state}
    with settings_of(options | named) as settings:
        labels, _ = labels_of(
            np.asarray(y), settings.family, name if isinstance(name, str) else "y"
        )
        tables = groups.tables(sheet or x, labels, reading)
        job = job_for(settings, tables, groups.roster.label_party)
        at_parties = {x: partial(samplers.party, data=LocalData(own)) for x, own in tables.items()}
        roles = after_keys(partial(samplers.server, rows=len(x)), samplers.key_holder, at_parties)
        return cast(Coreset, run_roles(job, workflow.training_view(job), roles).result[1])
