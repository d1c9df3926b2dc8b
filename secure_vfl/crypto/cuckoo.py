"""Cuckoo hashing: each item goes into one of its three bins, and no bin takes two."""

import numpy as np
import scipy

from secure_vfl.arrays import Rows, Words
from secure_vfl.crypto.transfer.pads import permuted

WAYS = 3


def placed(choices: Rows, bins: int) -> Rows:
    """Each item's bin, by a largest matching. One that fits nowhere gets -1."""
    starts = np.arange(0, choices.size + 1, WAYS)
    edges = np.ones(choices.size, bool), choices.ravel(), starts
    graph = scipy.sparse.csr_array(edges, (len(choices), bins))
    return np.asarray(scipy.sparse.csgraph.maximum_bipartite_matching(graph, "column"), np.int64)


def hashed(digests: Words, keys: list[bytes]) -> Words:
    """Two pseudorandom words for each digest and key."""
    return np.hstack([permuted(key, digests) for key in keys])


def choices_of(words: Words, third: int) -> Rows:
    """From three random words for each item, a bin in each third of the table."""
    return np.asarray((words[:, :WAYS] % np.uint64(third)).view(np.int64) + third * np.arange(WAYS))
