"""The oblivious store, and cuckoo hashing."""

import numpy as np
import pytest
from pairs import looks_random

from secure_vfl.crypto import cuckoo, key_value
from secure_vfl.crypto.randomness import Stream
from secure_vfl.errors import ProtocolError

COINS = Stream(bytes(32))


def words(rng, *shape):
    return rng.integers(2**64, size=shape, dtype=np.uint64)


@pytest.mark.parametrize("count", [0, 1, 7, 300, 20_000])
def test_a_store_gives_back_each_value_and_noise_for_other_keys(rng, count):
    keys, values = words(rng, count, 4), words(rng, count, 2)
    store = key_value.encoded(keys, values, COINS)
    assert len(store) == key_value.cell_count(count) and looks_random(store.tobytes())
    assert np.array_equal(key_value.decoded(store, keys), values)
    assert looks_random(key_value.decoded(store, words(rng, 500, 4)).tobytes())


def test_keys_that_share_their_sparse_cells_are_solved_together(rng):
    keys, values = words(rng, 200, 4), words(rng, 200, 2)
    keys[:30, :3] = keys[np.arange(30) % 4, :3]
    assert np.array_equal(key_value.decoded(key_value.encoded(keys, values, COINS), keys), values)
    keys[1] = keys[0]
    with pytest.raises(ProtocolError, match="run it again"):
        key_value.encoded(keys, values, COINS)


def test_each_item_gets_one_of_its_own_bins_unless_none_is_left(rng):
    choices = cuckoo.choices_of(words(rng, 1000, 3), 420)
    choices[:4] = choices[0]
    bins = cuckoo.placed(choices, 1260)
    housed = bins >= 0
    assert housed.sum() == len(set(bins[housed])) == 999
    assert (choices == bins[:, None]).any(axis=1)[housed].all()
