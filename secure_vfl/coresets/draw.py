"""Draws rows in proportion to the parties' summed scores, from one sum of their tables.

Party j puts Poisson(G_j / G) nominations in each slot. A slot with one nomination in all holds
row i with probability Σ_j g_ij / G, whatever the other slots hold.
"""

import math
from typing import NamedTuple

import numpy as np

from secure_vfl.arrays import Floats, Rows


class Coreset(NamedTuple):
    rows: Rows
    """Distinct and ascending."""
    weights: Floats


def slot_count(draws: int) -> int:
    """Enough that fewer than `draws` slots are usable less than once in a million runs."""
    return math.ceil(2.72 * draws + 11 * math.sqrt(draws) + 18)


def _radix(parties: int) -> int:
    return 2 * parties + 1  # A party's count stops at two, which already spoils the slot.


def largest_entry(rows: int, parties: int) -> int:
    return rows * _radix(parties)


def pick(scores: Floats, uniform: Floats) -> Rows:
    """One row for each number in [0, 1), with probability in proportion to its score."""
    cumulative = np.cumsum(scores)
    rows: Rows = np.searchsorted(cumulative[:-1], uniform * cumulative[-1], side="right")
    return rows


def nominate(scores: Floats, total: float, parties: int, uniform: Floats) -> Rows:
    """One party's table, from two uniform numbers a slot. An entry is row · radix + count."""
    rate = scores.sum() / total
    for_count, for_row = uniform.reshape(2, -1)
    counts = np.searchsorted(np.exp(-rate) * np.array([1, 1 + rate]), for_count, side="right")
    entries: Rows = counts + (counts == 1) * pick(scores, for_row) * _radix(parties)
    return entries


def accepted(summed: Rows, parties: int, draws: int) -> Rows:
    """The first `draws` rows that had a slot to themselves."""
    rows, counts = np.divmod(summed, _radix(parties))
    alone: Rows = rows[counts == 1]
    return alone[:draws]


def importance_weights(multiplicities: Rows, scores: Floats, total: float) -> Floats:
    """k_i / (m·p_i), which makes a weighted sum over the draw unbiased for the whole sum."""
    weights: Floats = multiplicities * total / (multiplicities.sum() * scores)
    return weights


def distinct(rows: int, draws: int) -> int:
    """How many rows to expect if all scores are equal. Uneven ones give fewer."""
    return round(-rows * math.expm1(draws * math.log1p(-1 / rows)))
