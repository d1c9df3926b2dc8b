"""The coreset paper's scores, and their baselines."""

from dataclasses import replace

import numpy as np

from secure_vfl.arrays import Floats
from secure_vfl.coresets.scores import OwnColumns, lewis, plain_leverage, ridge_leverage, whole
from secure_vfl.errors import SettingsError
from secure_vfl.protocols.mediated.samplers.scored import by_scores


def _by_class(own: OwnColumns) -> Floats:
    if own.classes is None:
        cause = "this sampler needs a label of two classes at every party, so it is benchmark-only"
        raise SettingsError(cause, "use sqrt-leverage")
    x, scores = np.vstack([*own.x(np.asarray)]), np.empty(len(own.classes))
    for rows in (own.classes == value for value in np.unique(own.classes)):
        scores[rows] = np.sqrt(plain_leverage(own._replace(x=whole(x[rows]))))
    return scores


SAMPLERS_OF_THE_PAPER = [
    by_scores("aug-lewis", lambda own: lewis(own.x, own.strengths)),
    by_scores("ridge-leverage", ridge_leverage),
    by_scores("lewis", lambda own: lewis(own.x, 0 * own.strengths)),
    by_scores("leverage", plain_leverage),
    by_scores("sqrt-leverage", lambda own: np.sqrt(plain_leverage(own))),
    replace(by_scores("class-sqrt-leverage", _by_class), needs_classes=True),
]
