"""The same few exponents on many lanes of bases, by Straus's tables of subset products.

The work does not depend on the exponents' values.
"""

import numpy as np

from secure_vfl.crypto.bigint.multiexp import invert
from secure_vfl.crypto.bigint.ring import Elements, Indices, Ring, flatten

LARGEST_GROUP, MOST_ENTRIES = 8, 1 << 13


def _cost(rows: int, columns: int, bits: int, group: int) -> int:
    groups = -(-rows // group)
    return (groups << group) + columns * bits * (groups + 1)


def _best_group(rows: int, columns: int, bits: int) -> int:
    sizes = [k for k in range(1, LARGEST_GROUP + 1) if -(-rows // k) << k <= MOST_ENTRIES] or [1]
    return min(sizes, key=lambda group: _cost(rows, columns, bits, group))


def multiplications(rows: int, columns: int, bits: int) -> int:
    """For one lane."""
    return _cost(rows, columns, bits, _best_group(rows, columns, bits))


def _table(ring: Ring, bases: Elements, lanes: int, group: int) -> Elements:
    """Entry (subset, g, lane) is the product of that subset of group g's rows."""
    one = ring.load(flatten([1], ring.modulus.width))
    padded = np.concatenate([bases, one.repeat(-len(bases) % (group * lanes), axis=0)])
    members = np.split(padded, group)  # Row i is in group i modulo the number of groups.
    table = [one.repeat(len(members[0]), axis=0)]
    for member in members:
        table += [member, *(ring.multiply(known, member) for known in table[1:])]
    return np.concatenate(table)


def shared_powers(ring: Ring, bases: Elements, exponents: Indices, bits: int) -> Elements:
    """The bases come row by row. The exponents are of `bits` bits in two's complement."""
    (rows, columns), lanes = exponents.shape, len(bases) // len(exponents)
    group = _best_group(rows, columns, bits)
    table, groups = _table(ring, bases, lanes, group), -(-rows // group)
    members = np.pad(exponents, ((0, -rows % group), (0, 0))).T.reshape(columns, group, groups)

    def of_bit(bit: int) -> Elements:
        subsets = ((members >> bit & 1) << np.arange(group)[:, None]).sum(axis=1)
        entries = (subsets * groups + np.arange(groups))[:, None] * lanes + np.arange(lanes)[
            :, None
        ]
        return ring.products(table, entries.ravel(), np.arange(0, entries.size + 1, groups))

    total = invert(ring, of_bit(bits - 1))  # The top bit counts negatively.
    for bit in reversed(range(bits - 1)):
        total = ring.multiply(ring.multiply(total, total), of_bit(bit))
    return total
