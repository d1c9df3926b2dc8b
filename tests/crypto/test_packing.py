"""Seeded property tests of packing, fixed point and wide integers."""

import random

import numpy as np
import pytest

from secure_vfl.crypto import wide
from secure_vfl.crypto.fixed_point import bits_for, dequantise, quantise
from secure_vfl.crypto.packing import pack, unpack
from secure_vfl.crypto.scheme import Layout, check_range
from secure_vfl.errors import CapacityError, ProtocolError


def matrix(source, rows, columns, bits):
    top = 2 ** (bits - 1) - 1
    cells = [
        source.choice([top, -top, 0, source.randint(-top, top)]) for _ in range(rows * columns)
    ]
    return np.array(cells, object if bits > 64 else np.int64).reshape(rows, columns)


def cases(count=300):
    source = random.Random(0)
    for _ in range(count):
        layout = Layout(source.randint(0, 4), source.randint(1, 12), source.randint(4, 130))
        slots = source.randint(1, 7)
        yield source, layout, slots, 2 ** (slots * layout.bits) + source.getrandbits(20)


def test_unpack_undoes_pack():
    for source, layout, slots, modulus in cases():
        values = matrix(source, *layout)
        reduced = [plaintext % modulus for plaintext in pack(values, layout.bits, slots)]
        assert np.array_equal(unpack(reduced, layout, slots, modulus), values)


def test_packing_is_linear():
    for source, layout, slots, modulus in cases():
        a, b = (matrix(source, *layout._replace(bits=layout.bits - 2)) for _ in range(2))
        pairs = zip(pack(a, layout.bits, slots), pack(b, layout.bits, slots), strict=True)
        combined = unpack([(x - 3 * y) % modulus for x, y in pairs], layout, slots, modulus)
        assert np.array_equal(combined, a.astype(object) - 3 * b.astype(object))


def test_an_oversized_plaintext_is_refused():
    with pytest.raises(ProtocolError, match="out of range"):
        unpack([2**40], Layout(1, 2, 16), 4, 2**127 - 1)


def test_fixed_point_rounds_to_nearest_within_its_bits(rng):
    for _ in range(300):
        bound, fraction_bits = 10 ** rng.uniform(-3, 15), int(rng.integers(0, 60))
        values = np.append(rng.uniform(-bound, bound, 20), [bound, -bound])
        whole = quantise(values, fraction_bits)
        check_range(whole, bits_for(bound, fraction_bits))
        assert np.abs(dequantise(whole, fraction_bits) - values).max() <= 2.0 ** -(
            fraction_bits + 1
        )
        assert np.array_equal(quantise(-values, fraction_bits), -whole)


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_value_that_is_not_finite_is_refused(value):
    with pytest.raises(CapacityError):
        quantise(np.array([value]), 8)


def test_wide_arithmetic_matches_python_integers():
    for source, layout, _, _ in cases(150):
        a, b = matrix(source, *layout), matrix(source, *layout)
        factors = matrix(source, layout.rows, 3, source.randint(2, 62))
        big, big_factors = a.astype(object), factors.astype(object)
        assert np.array_equal(wide.add(a, b), big + b.astype(object))
        assert np.array_equal(wide.scale_rows(factors[:, 0], a), big_factors[:, :1] * big)
        assert np.array_equal(wide.tdot(factors, a), big_factors.T @ big)
        assert np.array_equal(wide.from_words(wide.to_words(a, wide.word_count(layout.bits))), a)
