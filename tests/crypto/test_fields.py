"""Numbers of any width: on the wire, and side by side in words."""

import numpy as np
import pytest

from secure_vfl.crypto.fields import Fields, from_bytes, packed_bytes, to_bytes

EVERY_WIDTH = list(range(65))


def kept(words, widths):
    return words & np.array([(1 << width) - 1 for width in widths], np.uint64)[:, None]


@pytest.mark.parametrize("count", [0, 1, 8, 13])
def test_just_the_low_bits_travel(rng, count):
    words = rng.integers(2**64, size=(65, count), dtype=np.uint64)
    data, wanted = to_bytes(words, EVERY_WIDTH), rng.permutation(count)[:5]
    assert data == to_bytes(kept(words, EVERY_WIDTH), EVERY_WIDTH)
    assert len(data) == packed_bytes(EVERY_WIDTH, count) and (count != 8 or len(data) == 2080)
    assert np.array_equal(from_bytes(data, EVERY_WIDTH, count), kept(words, EVERY_WIDTH))
    assert np.array_equal(
        from_bytes(data, EVERY_WIDTH, count, wanted), kept(words[:, wanted], EVERY_WIDTH)
    )


def test_joined_fields_subtract_without_a_borrow_between_them(rng):
    fields = Fields(widths := [1, 63, 7, 57, 64, 2, 33, 20, 9])
    left, right = rng.integers(2**64, size=(2, len(widths), 200), dtype=np.uint64)
    left[:, 0], right[:, 0] = 0, 1
    assert fields.used == [64] * 4
    assert np.array_equal(fields.split(fields.join(left)), kept(left, widths))
    difference = fields.minus(fields.join(left), fields.join(right))
    assert np.array_equal(fields.split(difference), kept(left - right, widths))
