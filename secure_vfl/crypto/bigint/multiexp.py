"""Batch inversion and bucket (Pippenger) multi-exponentiation, planned once for every back end."""

import gmpy2
import numpy as np

from secure_vfl.crypto.bigint.ring import Elements, Indices, Ring, flatten, unflatten

WIDEST_WINDOW = 14


def invert(ring: Ring, elements: Elements) -> Elements:
    """Montgomery's trick as a tree: three multiplications an element, and one true inversion."""
    if len(elements) <= 1:
        numbers = unflatten(ring.store(elements))
        inverses = [gmpy2.invert(number, ring.modulus.value) for number in numbers]
        return ring.load(flatten(inverses, ring.modulus.width))
    half = len(elements) // 2
    left, right, odd = elements[:half], elements[half : 2 * half], elements[2 * half :]
    joint = invert(ring, np.concatenate([ring.multiply(left, right), odd]))
    pairs = joint[:half]
    return np.concatenate([ring.multiply(pairs, right), ring.multiply(pairs, left), joint[half:]])


def _sort_by(keys: Indices, count: int) -> tuple[Indices, Indices]:
    """An order that groups equal keys below `count`, and where each group starts."""
    short = keys.astype(np.uint16) if count <= 1 << 16 else keys  # numpy radix-sorts these
    offsets = np.concatenate([[0], np.cumsum(np.bincount(keys, minlength=count))])
    return np.argsort(short, kind="stable"), offsets


def _join_windows(ring: Ring, parts: Elements, windows: int, window: int) -> Elements:
    """Horner's rule over each run of `windows` parts, the least significant first."""
    shift = flatten([1 << window], 2)
    result = parts[windows - 1 :: windows]
    for position in reversed(range(windows - 1)):
        result = ring.multiply(ring.power(result, shift), parts[position::windows])
    return result


def _weigh_buckets(
    ring: Ring, buckets: Elements, keys: Indices, groups: int, bits: int
) -> Elements:
    """For each group g, the product of bucket^d over the keys g * 2^bits + d.

    The buckets form a grid by the two halves of d. Multiplying along its rows and its
    columns leaves two far smaller problems of the same kind, and keeps every lane busy.
    """
    if bits == 1:
        return ring.products(buckets, *_sort_by(keys >> 1, groups))
    half = (bits + 1) // 2
    group, digit = keys >> bits, keys & (1 << bits) - 1
    halves = np.stack([digit & (1 << half) - 1, digit >> half])
    side, source = np.nonzero(halves)
    smaller = (2 * group[source] + side) << half | halves[side, source]
    parts = _weigh_buckets(ring, *_fill(ring, buckets, source, smaller), 2 * groups, half)
    return _join_windows(ring, parts, 2, half)


def _fill(ring: Ring, pool: Elements, sources: Indices, keys: Indices) -> tuple[Elements, Indices]:
    """Multiplies together the sources that share a key. Gives the buckets and their keys."""
    order, offsets = _sort_by(keys, int(keys.max(initial=0)) + 1)
    used = np.flatnonzero(np.diff(offsets))
    return ring.products(pool, sources[order], np.append(offsets[used], len(keys))), used


def _best_window(exponents: Indices) -> int:
    """The signed window that needs the fewest multiplications on exponents of these sizes."""
    # A magnitude of b bits takes b + 1 with its sign. Zeros take none.
    sizes = np.bincount(np.frexp(np.abs(exponents[exponents != 0]))[1] + 1, minlength=1)
    longer_than = (sizes.sum() - np.cumsum(sizes)) / max(exponents.shape[1], 1)

    def cost(window: int) -> float:
        terms, buckets = longer_than[::window], 1 << window
        # A bucket's first term is free, and weighing the bucket takes two multiplications.
        return float((terms - buckets * np.expm1(-terms / buckets)).sum())

    return min(range(2, WIDEST_WINDOW + 1), key=cost)


def _signed_products(ring: Ring, bases: Elements, exponents: Indices) -> Elements:
    """Digits are signed; those of each sign go to their own product, divided at the end."""
    columns, window = exponents.shape[1], _best_window(exponents)
    windows = int(np.abs(exponents).max(initial=0)).bit_length() // window + 1
    row, column = np.nonzero(exponents)
    rest = exponents[row, column]
    flipped, rest, middle = rest < 0, np.abs(rest), (1 << window - 1) - 1
    sources, keys = [], []
    for position in range(windows):
        digit = (rest + middle & (1 << window) - 1) - middle
        rest = rest - digit >> window
        group = (2 * column + (flipped ^ (digit < 0))) * windows + position
        sources.append(row[digit != 0])
        keys.append((group << window | np.abs(digit))[digit != 0])
    buckets = _fill(ring, bases, np.concatenate(sources), np.concatenate(keys))
    parts = _weigh_buckets(ring, *buckets, 2 * columns * windows, window)
    by_sign = _join_windows(ring, parts, windows, window)
    return ring.multiply(by_sign[0::2], invert(ring, by_sign[1::2]))


def signed_powers(ring: Ring, bases: Elements, exponents: Indices) -> Elements:
    """bases[i] ^ exponents[i]."""
    bases, negative = bases.copy(), exponents < 0
    bases[negative] = invert(ring, bases[negative])
    magnitudes = np.abs(exponents).astype("<u8")
    if (magnitudes == 1).all():
        return bases
    return ring.power(bases, magnitudes.view(np.uint8).reshape(-1, 8))


def multi_power(ring: Ring, bases: Elements, exponents: Indices) -> Elements:
    """For each column j, the product over i of bases[i] ^ exponents[i, j]. Needs |e| < 2^61."""
    rows = len(bases)
    # A standardised one-hot column is mostly one value, its median. Taking that value out
    # leaves zeros, which cost nothing, and one power of the product of all the bases.
    common = np.partition(exponents, rows // 2, axis=0)[rows // 2] if rows else exponents.sum(0)
    common = np.where((exponents == common).sum(axis=0) > rows // 4 + 1, common, 0)
    if common.any():
        total = ring.products(bases, np.arange(rows), np.array([0, rows]))
        bases, exponents = np.concatenate([bases, total]), np.vstack([exponents - common, common])
    return _signed_products(ring, bases, exponents)
