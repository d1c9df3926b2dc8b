"""Arithmetic on whole flat buffers, on every core. This is what a scheme calls."""

import threading
from collections.abc import Callable
from functools import lru_cache

import numpy as np

from secure_vfl.crypto.bigint import multiexp, subsets
from secure_vfl.crypto.bigint.backend import kernel, ring_for
from secure_vfl.crypto.bigint.fixed_base import FixedBase
from secure_vfl.crypto.bigint.ring import Flat, Indices, Modulus, byte_length, flatten, unflatten
from secure_vfl.workers import each, pieces

MULTIPLIER_BITS = 61
"""`scale` and `multi_power` take exponents below 2 to this power, in magnitude."""

_tables_lock = threading.Lock()


@lru_cache(maxsize=8)  # Up to four tables a key, and two keys at work.
def _table(modulus: Modulus, base: int, exponent_bytes: int) -> FixedBase:
    return FixedBase(ring_for(modulus), base, exponent_bytes)


# One piece of work each: pure functions of plain values, so any kind of worker can run them.


def _multiply(modulus: Modulus, left: Flat, right: Flat) -> Flat:
    ring = ring_for(modulus)
    return ring.store(ring.multiply(ring.load(left), ring.load(right)))


def _power(modulus: Modulus, exponent: int, bases: Flat) -> Flat:
    ring = ring_for(modulus)
    return ring.store(ring.power(ring.load(bases), flatten([exponent], byte_length(exponent))))


def _scale(modulus: Modulus, bases: Flat, exponents: Indices) -> Flat:
    ring = ring_for(modulus)
    return ring.store(multiexp.signed_powers(ring, ring.load(bases), exponents))


def _fixed_powers(modulus: Modulus, base: int, exponents: Flat) -> Flat:
    with _tables_lock:
        table = _table(modulus, base, exponents.shape[1])
    return ring_for(modulus).store(table.powers(exponents))


def _multi_power(modulus: Modulus, bases: Flat, exponents: Indices) -> Flat:
    ring = ring_for(modulus)
    return ring.store(multiexp.multi_power(ring, ring.load(bases), exponents))


def _shared_powers(modulus: Modulus, bases: Flat, exponents: Indices, bits: int) -> Flat:
    ring, (rows, lanes, width) = ring_for(modulus), bases.shape
    loaded = ring.load(bases.reshape(rows * lanes, width))
    return ring.store(subsets.shared_powers(ring, loaded, exponents, bits)).reshape(
        -1, lanes, width
    )


def _product(modulus: Modulus, factors: Flat) -> Flat:
    ring, count = ring_for(modulus), len(factors)
    return ring.store(ring.products(ring.load(factors), np.arange(count), np.array([0, count])))


def _run_all(function: Callable[..., Flat], tasks: list[tuple[object, ...]], axis: int = 0) -> Flat:
    # The kernel releases the GIL. gmpy2's single products hold it, so they need processes.
    return np.concatenate([*each(function, tasks, holds_gil=not kernel())], axis)


def _by_rows(
    function: Callable[..., Flat], cost: int, shared: tuple[object, ...], *arrays: Flat | Indices
) -> Flat:
    tasks = [(*shared, *(a[piece] for a in arrays)) for piece in pieces(len(arrays[0]), cost)]
    return _run_all(function, tasks)


def multiply(modulus: Modulus, left: Flat, right: Flat) -> Flat:
    return _by_rows(_multiply, 5, (modulus,), left, right)


def product(modulus: Modulus, factors: Flat) -> int:
    return unflatten(_product(modulus, _by_rows(_product, 3, (modulus,), factors)))[0]


def power(modulus: Modulus, bases: Flat, exponent: int) -> Flat:
    return _by_rows(_power, exponent.bit_length(), (modulus, exponent), bases)


def scale(modulus: Modulus, bases: Flat, exponents: Indices) -> Flat:
    """bases[i] ^ exponents[i], for exponents of either sign."""
    return _by_rows(_scale, 30, (modulus,), bases, exponents)


def fixed_powers(modulus: Modulus, base: int, exponents: Flat) -> Flat:
    return _by_rows(_fixed_powers, exponents.shape[1], (modulus, base), exponents)


def multi_power(modulus: Modulus, bases: Flat, exponents: Indices) -> Flat:
    """For each column j, the product over i of bases[i] ^ exponents[i, j]."""
    columns = pieces(exponents.shape[1], 4 * len(bases), multiple=1)
    tasks = [(modulus, bases, exponents[:, piece]) for piece in columns]
    return _run_all(_multi_power, [*tasks])


def shared_powers(modulus: Modulus, bases: Flat, exponents: Indices, bits: int) -> Flat:
    """For each column j, then each lane k, the product over i of bases[i, k] ^ exponents[i, j]."""
    cost = 4 * subsets.multiplications(len(bases), exponents.shape[1], bits)  # Cache-sized pieces.
    lanes = pieces(bases.shape[1], cost)
    tasks = [(modulus, bases[:, piece], exponents, bits) for piece in lanes]
    return _run_all(_shared_powers, [*tasks], axis=1).reshape(-1, modulus.width)


def all_below(flat: Flat, limit: int) -> bool:
    """Whether every number is less than `limit`, which is as wide as they are."""
    # Byte strings compare from their first byte, so turn the numbers big-endian.
    kind = f"S{flat.shape[1]}"
    numbers = np.ascontiguousarray(flat[:, ::-1]).view(kind)
    return bool((numbers < np.array(limit.to_bytes(flat.shape[1], "big"), kind)).all())
