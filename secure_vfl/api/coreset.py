"""Runs just the sampling protocol."""

from functools import partial
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_X_y

from secure_vfl.api.groups import Groups, Parties, column_names, labels_of
from secure_vfl.coresets.draw import Coreset
from secure_vfl.jobs.catalogue import job_for, settings_from
from secure_vfl.protocols.mediated import samplers, workflow
from secure_vfl.protocols.mediated.keys import after_keys
from secure_vfl.runtime.one_process import run_roles
from secure_vfl.tables.local_data import LocalData


def build_coreset(
    X: ArrayLike,
    y: ArrayLike,
    parties: Parties = 2,
    size: int | str = "auto",
    *,
    model: str = "logistic",
    label_party: str | None = None,
    alpha: float = 1.0,
    random_state: int | None = None,
    **options: Any,
) -> Coreset:
    """The distinct `rows` of `size` draws and their `weights`, as the server learns them.

    `options` are further parameters of the estimators, such as `sampler` and `scheme`.
    """
    named = {"model": model, "coreset": size, "lambda": alpha, "seed": random_state}
    settings = settings_from(options | named)
    x, labels = check_X_y(
        X, y, dtype=np.float64, ensure_all_finite="allow-nan", ensure_min_samples=2
    )
    groups = Groups(parties, label_party, column_names(getattr(X, "columns", None), x.shape[1]))
    tables = groups.tables(x, labels_of(labels, settings.family)[0])
    job = job_for(settings, tables, groups.roster.label_party)
    at_parties = {x: partial(samplers.party, data=LocalData(own)) for x, own in tables.items()}
    roles = after_keys(partial(samplers.server, rows=len(x)), samplers.key_holder, at_parties)
    return cast(Coreset, run_roles(job, workflow.training_view(job), roles).result[1])
