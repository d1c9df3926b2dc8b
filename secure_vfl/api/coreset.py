"""Runs just the sampling protocol."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_X_y

from secure_vfl.api.groups import Groups, Parties, column_names, labels_of
from secure_vfl.federation.one_process import run_roles
from secure_vfl.parties.holding import Holding
from secure_vfl.protocols import sampling, training
from secure_vfl.protocols.coreset import Coreset
from secure_vfl.settings import Job, Settings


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
    settings = Settings.parse(options | named)
    x, labels = check_X_y(
        X, y, dtype=np.float64, ensure_all_finite="allow-nan", ensure_min_samples=2
    )
    groups = Groups(parties, label_party, column_names(getattr(X, "columns", None), x.shape[1]))
    tables = groups.tables(x, labels_of(labels, model)[0])
    job = Job(settings=settings, roster=groups.roster)
    return run_roles(
        job,
        training.declarations(job),
        partial(sampling.server, rows=len(x)),
        sampling.key_holder,
        {name: partial(sampling.party, holding=Holding(own)) for name, own in tables.items()},
    ).server.coreset
