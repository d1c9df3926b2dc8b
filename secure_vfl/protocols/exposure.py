"""Whether a partner's table is so plain that what a job opens could give its records away.

It judges that alone, and between programs it goes on only once its approval has accepted it.
"""

import math

import numpy as np
import scipy

from secure_vfl.agreed.job import AnyJob
from secure_vfl.arrays import Rows
from secure_vfl.protocols.scores import EXACT, is_outsider
from secure_vfl.tables.features.encoding import Encoding
from secure_vfl.tables.table import Table

SCORE_SPAN = 8  # Of a partner's parts, at most: odds from 1 in 55 to 55 to 1, or ±4 deviations.
FEWEST_JUDGED = 100  # Among fewer rows, equal records may be chance.
SEARCHED_BITS, BITS_A_CLASS = 128, 16  # A search that meets in the middle takes half as many.
REMEDY = "read the page with ⟨check⟩, and then use ⟨approve⟩ ⟨accept_exposed_records⟩"


def _people_with_each_record(encoding: Encoding, table: Table) -> Rows:
    """The commonest first."""
    apart = np.random.default_rng(0).normal(size=len(encoding.features))
    sums = encoding.margins(table, apart)  # Equal ones are then equal records.
    if table.people is not None:
        sums = sums[np.unique(table.people, return_index=True)[1]]
    return np.sort(np.unique(sums, return_counts=True)[1])[::-1]


def is_exposed(job: AnyJob, party: str, encoding: Encoding, table: Table) -> bool:
    """Whether its parts of the scores could give away most of its records.

    It does not know its coefficients, so it assumes the worst: each score stands for one record.
    """
    settings, count = job.settings, len(encoding.features)
    if not (count and is_outsider(job, party)):
        return False
    if count <= settings.targets:  # As many sums as there are columns.
        return True
    if len(table) < FEWEST_JUDGED:
        return False
    if EXACT.holds(job) and len(encoding.categorical(table)) == len(encoding.encoders):
        return True
    counts = _people_with_each_record(encoding, table)
    scores = math.ceil(SCORE_SPAN / (settings.score_step or 1 / len(table))) ** settings.targets
    return bool(2 * counts[counts > 1][: min(scores, len(table))].sum() > counts.sum())


def is_searchable(job: AnyJob, party: str, encoding: Encoding, table: Table) -> bool:
    """Whether there are so few ways to deal its records to the rows that all could be tried.

    Under sealed a gradient's length is a sum over them of numbers that the label party knows.
    """
    if not (job.roster.program.paired and encoding.features and is_outsider(job, party)):
        return False
    counts = _people_with_each_record(encoding, table)
    ways = scipy.special.gammaln(counts.sum() + 1) - scipy.special.gammaln(counts + 1).sum()
    few = ways / math.log(2) < SEARCHED_BITS + BITS_A_CLASS * job.settings.targets
    return bool(few and 2 * len(counts) < counts.sum())  # Else it could not know the values.
