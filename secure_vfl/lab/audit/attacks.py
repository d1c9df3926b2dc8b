"""The list of attacks. Each uses one operator's views, and is scored beside an unaided guess.

An attack that finds nothing in the view falls back on that guess.
"""

from collections.abc import Callable, Iterable
from typing import TypeAlias

from secure_vfl.lab.audit import (
    coefficients,
    gram,
    hosts,
    labels,
    scores,
    sealed_outputs,
    sealed_sums,
    wire,
)
from secure_vfl.lab.audit.findings import Finding
from secure_vfl.lab.audit.recording import Recording

Attack: TypeAlias = Callable[[Recording], Iterable[Finding]]

ON_ROUNDS: tuple[Attack, ...] = (  # Of a mediated fit, or of its passes.
    labels.labels_from_row_weights,
    labels.labels_from_coefficients,
    coefficients.labels_read,
    coefficients.flags_found,
    scores.rows_linked,
    scores.records_from_margins,
)
ON_A_MEDIATED_FIT: tuple[Attack, ...] = (  # What these see is the same under every scheme.
    gram.gram_recovered,
    gram.records_from_gram,
    labels.labels_from_weights,
    labels.labels_from_membership,
    *ON_ROUNDS,
    scores.records_from_the_pilot,
    hosts.as_arranged,
)
ON_COEFFICIENTS = (  # Under sealed. Each can be granted those that its role was not given.
    sealed_outputs.labels_from_coefficients,
    sealed_outputs.labels_of_small_groups,
    coefficients.labels_read,
    coefficients.flags_found,
)
ON_SCORES = scores.features_from_scores, scores.records_from_scores
ON_A_SEALED_TEST = scores.records_unopened, sealed_sums.parts_from_figures
ON_THE_CIPHER = wire.labels_in_the_clear, wire.columns_unmasked
BESIDE_NO_CIPHER = {  # These also run on the same job without one.
    "the paper's Algorithm 3 in the clear": wire.scores_in_the_clear,
    "training with residuals in the clear": wire.residuals_in_the_clear,
}
