"""The list of attacks. Each uses one operator's views, and is scored beside an unaided guess.

An attack that finds nothing in the view falls back on that guess.
"""

from secure_vfl.audit.gram import gram_recovered, records_from_gram, records_from_retraining
from secure_vfl.audit.hosts import as_arranged, as_host
from secure_vfl.audit.labels import (
    labels_from_coefficients,
    labels_from_membership,
    labels_from_weights,
)
from secure_vfl.audit.scores import (
    features_from_scores,
    records_from_margins,
    records_from_scores,
    records_from_the_pilot,
    rows_linked,
)
from secure_vfl.audit.wire import (
    labels_in_the_clear,
    openings_unmasked,
    residuals_in_the_clear,
    scores_in_the_clear,
)

__all__ = [  # Scenarios also run these on other recordings.
    "as_host",
    "features_from_scores",
    "records_from_retraining",
    "records_from_scores",
]

ON_EVERY_RUN = (  # What these see is the same under every scheme.
    gram_recovered,
    records_from_gram,
    labels_from_weights,
    labels_from_membership,
    labels_from_coefficients,
    features_from_scores,
    records_from_scores,
    records_from_the_pilot,
    rows_linked,
    records_from_margins,
    as_arranged,
)
ON_THE_CIPHER = labels_in_the_clear, openings_unmasked
BESIDE_NO_CIPHER = {  # These also run on the same job without one.
    "the paper's Algorithm 3 in the clear": scores_in_the_clear,
    "training with residuals in the clear": residuals_in_the_clear,
}
