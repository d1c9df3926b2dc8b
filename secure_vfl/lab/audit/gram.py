"""The server's attacks on the Gram matrix, whether it was opened or follows from gradients."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from secure_vfl.arrays import Floats
from secure_vfl.lab.audit import matrices, records
from secure_vfl.lab.audit.findings import Finding
from secure_vfl.lab.audit.recording import Recording
from secure_vfl.lab.audit.records import ONE
from secure_vfl.models.families import CLASS_TARGET
from secure_vfl.programs import SERVER
from secure_vfl.protocols.mediated.trainers import Coefficients, gram_pass
from secure_vfl.protocols.mediated.trainers.iteration import GradientPart


def servers_matrix(seen: Recording) -> Floats | None:
    """Of the last fit. None if the server has nothing to build it from."""
    if opened := seen.views[SERVER].opened(gram_pass.GramRows):
        return opened[-1]
    if not seen.from_gradients:
        return None
    sizes, rounds, *_ = seen.run.result.workload.final
    sent = [seen.views[name].received(Coefficients) for name in seen.job.roster.order]
    points = np.hstack([[own.values for own in each[-rounds - 1 : -1]] for each in sent])
    if not points.any():
        return None
    gradients = np.array(seen.views[SERVER].opened(GradientPart)[-rounds:])[..., 0]
    weight, binary = float(seen.weights.sum()), seen.job.settings.family.binary
    matrix = np.full((sizes.columns + 1,) * 2, weight * (CLASS_TARGET**2 if binary else 1))
    matrix[:-1, :-1] = matrices.from_gradients(points, gradients, weight, not sizes.weight_bits)
    matrix[-1, :-1] = matrix[:-1, -1] = -gradients[0]  # The first point is zero.
    return matrix


def gram_recovered(seen: Recording) -> Iterator[Finding]:
    z, explained = np.hstack([*seen.blocks.values()]), 0.0
    if (matrix := servers_matrix(seen)) is not None:
        pairs, truth = np.triu_indices(z.shape[1], 1), z.T * seen.weights @ z
        found, truth = (own[pairs] / own[ONE, ONE] for own in (matrix, truth))
        explained = max(1 - np.sum((found - truth) ** 2) / max(np.sum(truth**2), 1e-12), 0)
    target = "how the columns correlate, as the share of the Gram matrix that it can explain"
    yield Finding(SERVER, target, "gram_recovered", float(explained), 0)


def records_from_gram(seen: Recording) -> Iterator[Finding]:
    found: list[set[int]] = [set(), set(), set()]
    if (matrix := servers_matrix(seen)) is not None:
        rows, bits = seen.run.result.sizes.rows, seen.trainer.feature_bits
        binary = seen.job.settings.family.binary
        decoder = records.Decoder(matrix, seen.weights, rows, bits, binary, seen.from_gradients)
        truth = np.hstack([*seen.blocks.values()])
        found[0] = records.recovered(decoder.from_single_columns(), truth)
        found[1] = records.recovered(decoder.from_differences(), truth) - found[0]
        found[2] = {row for *pair, row in decoder.lone_pairs() if (truth[row, pair] > 0).all()}
    target = "whole records, from one column of the Gram matrix or its siblings"
    yield Finding(SERVER, target, "records_recovered", len(found[0]), 0)
    target = "further records, from the difference of two columns"
    yield Finding(SERVER, target, "records_by_differencing", len(found[1]), 0)
    target = "two cells of a known row, from its weight in the Gram matrix"
    yield Finding(SERVER, target, "rows_identified", len(found[2]), 0)


def _decodes_a_new_row(earlier: Recording, later: Recording) -> bool:
    before, after = servers_matrix(earlier), servers_matrix(later)
    new = np.setdiff1d(later.partition.train[later.sample], earlier.partition.train[earlier.sample])
    if before is None or after is None or before.shape != after.shape or not len(new):
        return False
    truth = np.hstack([earlier.block(x, later.tables[x].take(new)) for x in later.job.roster.order])
    candidates = matrices.added_row(before, after, len(earlier.sample))
    return bool(records.recovered(candidates, truth, within=0.05))  # All rows' rounding adds up.


def records_from_retraining(runs: Sequence[Recording]) -> Iterator[Finding]:
    """Each run's tables have one row more than those of the run before it."""
    tries = [_decodes_a_new_row(*pair) for pair in pairwise(runs)]
    target = f"the added record, from two Gram matrices, as a share of {len(tries)} tries"
    yield Finding(SERVER, target, "records_from_retraining", sum(tries) / len(tries), 0)
