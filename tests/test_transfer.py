"""Oblivious transfer: frozen vectors, a slow version from the papers, and each layer's promise."""

import hashlib
from functools import cache, reduce
from operator import xor

import numpy as np
import pytest
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from secure_vfl.arrays import bits_of
from secure_vfl.crypto.blinding import points_of
from secure_vfl.crypto.randomness import Stream
from secure_vfl.crypto.transfer import base
from secure_vfl.crypto.transfer.extension import Chooser, Sender, choice_bytes
from secure_vfl.crypto.transfer.lookups import Choice, Offer, pack_flags
from secure_vfl.crypto.transfer.pads import Pads

P, ORDER = 2**255 - 19, 2**252 + 27742317777372353535851937790883648493
FROZEN = {
    "request": "1b6b038a59e7c5ec25039635",
    "reply": "df688f4062a16fcd66aaa105",
    "seeds": "ec4dd3b4e7a46aa757bc5bd7",
    "choices": "4d965d80ad4043210522bf5a",
    "keys": "d35a4dee8c13372e0dae95bd",
    "times": "18965763133ace9975932dc3",
    "table": "89e4929d543735169baf5c31",
    "flags": "562b02d87abb6cc71fc08ed4",
}
BITS = np.array([1, 0, 0, 1, 1, 1, 0, 1, 0, 0, 1, 0], np.uint64)


@cache
def base_transfers():
    request = base.ask(Stream(bytes(32)))
    reply, every_seed = base.answer(request.points, Stream(bytes([1] * 32)))
    return request, reply, every_seed, request.seeds(reply)


def ends():
    request, _, every_seed, seeds = base_transfers()
    return Chooser(every_seed), Sender(seeds, request.forgone)


def batch(bits):
    chooser, sender = ends()
    message, keys = chooser.choose(bits)
    offer = Offer(Pads(b"test"), sender.keys(message, bits.shape), sender.delta)
    return offer, Choice(Pads(b"test"), keys, bits)


def number(words):
    return int.from_bytes(words.tobytes(), "little")


def looks_random(data):
    """Every byte value is about as common as the others."""
    counts = np.bincount(np.frombuffer(data, np.uint8), minlength=256)
    return len(data) >= 2048 and counts.var() < 1.6 * counts.mean()


def test_frozen_vectors():
    request, reply, every_seed, _ = base_transfers()
    flags = pack_flags(np.arange(2 * 64).reshape(2, 1, 64) % 3 == 0)
    found = {
        "request": request.points,
        "reply": reply,
        "seeds": b"".join(every_seed),
        "choices": ends()[0].choose(BITS)[0],
        "keys": batch(BITS)[0].keys.tobytes(),
        "times": batch(BITS)[0].times(np.arange(36, dtype=np.uint64).reshape(12, 3), 5)[0],
        "table": batch(BITS.reshape(4, 3))[0].table(np.ones((4, 8, 5), np.uint32)),
        "flags": batch(BITS.reshape(2, 6))[0].flags(flags),
    }
    assert {name: hashlib.sha256(data).hexdigest()[:24] for name, data in found.items()} == FROZEN


def test_the_asker_gets_all_the_seeds_of_a_group_but_the_one_it_forwent():
    request, _, every_seed, seeds = base_transfers()
    unequal = [k for k, (a, b) in enumerate(zip(every_seed, seeds, strict=True)) if a != b]
    assert unequal == [16 * group + own for group, own in enumerate(request.forgone)]
    assert len(set(every_seed)) == 512 and len(set(request.forgone)) > 8


def has_prime_order(u):
    """RFC 7748's ladder, with no clamping."""
    x2, z2, x3, z3 = 1, 0, u, 1
    for bit in f"{ORDER:b}":
        if bit == "1":
            x2, z2, x3, z3 = x3, z3, x2, z2
        a, b, da, cb = (x2 + z2) ** 2, (x2 - z2) ** 2, (x3 - z3) * (x2 + z2), (x3 + z3) * (x2 - z2)
        x2, z2 = a * b % P, (a - b) * (a + 121665 * (a - b)) % P
        x3, z3 = (da + cb) ** 2 % P, u * (da - cb) ** 2 % P
        if bit == "1":
            x2, z2, x3, z3 = x3, z3, x2, z2
    return z2 == 0


def test_a_forgone_point_is_in_the_same_subgroup_as_the_rest():
    request = base_transfers()[0]
    points = [int.from_bytes(own, "little") for own in points_of(request.points)]
    assert all(has_prime_order(points[16 * k + own]) for k, own in enumerate(request.forgone))
    assert has_prime_order(9) and not all(map(has_prime_order, range(10, 20)))


def test_the_extension_is_the_papers():
    def stream(seed):
        data = Cipher(algorithms.AES(seed), modes.CTR(bytes(16))).encryptor().update(bytes(8))
        return int.from_bytes(data, "little")

    seeds, (message, keys) = base_transfers()[2], ends()[0].choose(BITS)
    groups = [[stream(own) for own in seeds[at : at + 16]] for at in range(0, 512, 16)]
    choices = sum(int(bit) << k for k, bit in enumerate(BITS))
    assert np.frombuffer(message, "<u8").tolist() == [reduce(xor, r) ^ choices for r in groups]
    rows = [reduce(xor, (r[x] for x in range(16) if x >> j & 1)) for r in groups for j in range(4)]
    columns = [sum((row >> k & 1) << j for j, row in enumerate(rows)) for k in range(len(BITS))]
    assert list(map(number, keys)) == columns


def test_the_pads_are_the_papers():
    key = hashlib.sha256(b"secure-vfl/pads/test").digest()[:16]
    aes = Cipher(algorithms.AES(key), modes.ECB()).encryptor()

    def pi(x):
        return int.from_bytes(aes.update(x.to_bytes(16, "little")), "little")

    pads, keys = Pads(b"test"), np.array([[5, 6], [7, 8]], np.uint64)
    for first in (0, 2):
        found = pads(keys, pads.tweaks(2), 4, np.uint64).reshape(2, 2, 2)
        for k, x in enumerate(map(number, keys)):
            wanted = [pi(pi(x) ^ (first + k << 64 | block)) ^ pi(x) for block in (0, 1)]
            assert list(map(number, found[k])) == wanted


@pytest.mark.parametrize("shape", [(0,), (1,), (63,), (64,), (65,), (7, 19), (3, 5, 100)])
def test_the_keys_differ_by_delta_just_where_the_bit_is_set(rng, shape):
    chooser, sender = ends()
    for _ in range(3):
        bits = rng.integers(2, size=shape, dtype=np.uint64)
        message, keys = chooser.choose(bits)
        assert len(message) == choice_bytes(bits.size)
        assert np.array_equal(sender.keys(message, shape) ^ keys, bits[..., None] * sender.delta)


def test_the_same_choices_never_look_the_same():
    chooser, zeros = ends()[0], np.zeros(4096, np.uint64)
    (first, keys), (second, more) = chooser.choose(zeros), chooser.choose(zeros)
    assert looks_random(first) and looks_random(bytes(map(xor, first, second)))
    assert len(np.unique(np.vstack([keys, more]), axis=0)) == 8192


@pytest.mark.parametrize(("dtype", "width"), [("u8", 8), ("u8", 3), ("u4", 4), ("u2", 1)])
@pytest.mark.parametrize("count", [1, 2, 7])
def test_a_product_gives_shares_of_the_bit_times_the_vector(rng, dtype, width, count):
    bits = rng.integers(2, size=(9, 4), dtype=np.uint64)
    values = rng.integers(2**64, size=(9, 4, count), dtype=np.uint64).astype(dtype)
    offer, choice = batch(bits)
    for _ in range(2):
        message, share = offer.times(values, width)
        total = share + choice.times(message, count, dtype, width)
        assert not ((total - values * bits[..., None].astype(dtype)) & 256**width - 1).any()


@pytest.mark.parametrize("depth", [1, 5, 6, 8])
def test_a_lookup_gives_the_chosen_entry(rng, depth):
    index = np.arange(1 << depth, dtype=np.uint64)
    (offer, choice), rows = batch(bits_of(index, depth)), np.arange(len(index))
    tables = rng.integers(2**32, size=(len(index), 1 << depth, 3), dtype=np.uint32)
    assert np.array_equal(choice.table(offer.table(tables), 3, np.uint32), tables[rows, index])
    if depth >= 6:
        flags = tables.swapaxes(1, 2) & 1
        found = choice.flags(offer.flags(pack_flags(flags)), 3)
        assert np.array_equal(found, flags[rows, :, index])


@pytest.mark.parametrize("flipped", range(6))
def test_the_choosers_keys_open_no_other_entry(rng, flipped):
    bits = rng.integers(2, size=(3000, 6), dtype=np.uint64)
    offer, honest = batch(bits)
    curious = Choice(honest.pads, honest.keys, bits ^ (np.arange(6) == flipped))
    assert looks_random(
        curious.table(offer.table(np.zeros((3000, 64, 1), "u2")), 1, "u2").tobytes()
    )
    assert 0.45 < curious.flags(offer.flags(np.zeros((3000, 1, 1), np.uint64)), 1).mean() < 0.55


def test_no_pad_serves_twice():
    offer, zeros = batch(np.zeros((64, 6), np.uint64))[0], np.zeros((64, 64, 4), np.uint64)
    sent = [offer.times(zeros[:, :6], 8)[0] for _ in "12"] + [offer.table(zeros) for _ in "12"]
    words = np.frombuffer(b"".join(sent), np.uint64)
    assert len(np.unique(words)) == len(words)
    entries = np.frombuffer(sent[-1], np.uint64).reshape(zeros.shape)
    assert np.bitwise_xor.reduce(entries[:, :4], axis=1).all()  # Four that share their keys.
