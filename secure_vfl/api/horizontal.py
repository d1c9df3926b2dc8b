"""Horizontal federations, on arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils.validation import check_array, check_X_y

from secure_vfl.api.options import seed_from
from secure_vfl.errors import DataError, as_key, spelled
from secure_vfl.horizontal import runner
from secure_vfl.horizontal.examples import Examples
from secure_vfl.horizontal.protocol import Model
from secure_vfl.horizontal.settings import Dealing, HorizontalSettings

_MATRIX = {"dtype": np.float64, "ensure_all_finite": "allow-nan", "ensure_min_samples": 0}


@dataclass(frozen=True)
class HorizontalModel:
    summary: dict[str, Any] = field(repr=False)
    """What `secure-vfl horizontal --json` prints."""
    classes: NDArray[Any]
    _model: Model = field(repr=False)

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        return self.classes[self._model.predict(check_array(X, **_MATRIX))]


@spelled(as_key)
def train_horizontal(
    tables: Sequence[tuple[ArrayLike, ArrayLike]],
    **options: Any,
) -> HorizontalModel:
    """Takes one `(X, y)` for each client, or a single one to deal out by a Dirichlet split.

    `options` are those of `secure-vfl horizontal`, such as `clients`, `prune`, `pf` and `seed`.
    """
    dealing = Dealing.parse({name: options.pop(name, None) for name in Dealing.declared()})
    settings = HorizontalSettings.parse(options | {"seed": seed_from(options.get("seed"))})
    checked = [check_X_y(X, y, **_MATRIX) for X, y in tables]
    if len({x.shape[1] for x, _ in checked}) != 1:
        raise DataError("the clients' tables differ in their columns", "give each the same")
    classes = np.unique(np.concatenate([y for _, y in checked if len(y)] or [[]]))
    examples = [Examples(x, np.searchsorted(classes, y)) for x, y in checked]
    run = runner.train(examples, len(classes), settings, dealing)
    return HorizontalModel(run.summary, classes, run.model)
