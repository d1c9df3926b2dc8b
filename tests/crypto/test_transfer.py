"""Oblivious transfer: frozen vectors, a slow version from the papers, and each layer's promise."""

import hashlib
from functools import cache, reduce
from operator import xor

import numpy as np
import pytest
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from pairs import looks_random

from secure_vfl.arrays import planes_of
from secure_vfl.crypto.blinding import points_of
from secure_vfl.crypto.fields import Fields
from secure_vfl.crypto.randomness import Stream
from secure_vfl.crypto.transfer import base, extension, lookups
from secure_vfl.crypto.transfer.extension import Chooser, Sender, choice_bytes, transposed
from secure_vfl.crypto.transfer.lookups import BatchKeys, FlagTables, Table, Times, packed_flags
from secure_vfl.crypto.transfer.pads import Pads

P, ORDER = 2**255 - 19, 2**252 + 27742317777372353535851937790883648493
FROZEN = {
    "request": "1b6b038a59e7c5ec25039635",
    "reply": "df688f4062a16fcd66aaa105",
    "seeds": "ec4dd3b4e7a46aa757bc5bd7",
    "choices": "4d965d80ad4043210522bf5a",
    "keys": "d35a4dee8c13372e0dae95bd",
    "times": "24bd94350ba39973d473f7ee",
    "table": "cab04b049eb9a81924e8d23d",
    "flags": "0c78c154aa7fb2085b56711d",
}
BITS = np.array([1, 0, 0, 1, 1, 1, 0, 1, 0, 0, 1, 0], np.uint8)


@cache
def base_transfers():
    request = base.ask(Stream(bytes(32)))
    reply, every_seed = base.answer(request.points, Stream(bytes([1] * 32)), b"")
    return request, reply, every_seed, request.seeds(reply, b"")


def ends():
    request, _, every_seed, seeds = base_transfers()
    return Chooser(every_seed), Sender(seeds, request.forgone)


def batch(bits, use=0):
    """The sender's end and the chooser's."""
    chooser, sender = ends()
    message, keys = chooser.choose(bits)
    offering = BatchKeys(Pads(b"test"), use, sender.keys(message, bits.shape), sender.delta)
    return offering, BatchKeys(Pads(b"test"), use, keys, bits)


def spent(use, bits):
    offering, choosing = batch(bits)
    message, share = use.send(offering)
    assert len(message) == use.length(bits.shape[1])
    return share, use.receive(choosing, message)


def table(values, widths, masks=None, xor=False):
    """Of values by field, entry and row."""
    joined = (fields := Fields(widths)).join(values)
    masks = 0 * joined[:, 0] if masks is None else masks
    return Table(values.shape[1], fields, lambda rows: joined[..., rows], masks, xor)


def flag_tables(flags, masks=None):
    """Of flags by table, row and entry."""
    packed, depth = packed_flags(flags), flags.shape[-1].bit_length() - 1
    return FlagTables(
        depth, lambda rows: packed[..., rows], 0 * packed[0] if masks is None else masks
    )


def number(words):
    return int.from_bytes(words.tobytes(), "little")


def test_frozen_vectors():
    request, reply, every_seed, _ = base_transfers()
    flags = np.arange(2 * 64).reshape(1, 2, 64) % 3 == 0
    values = np.arange(12, dtype=np.uint64).reshape(3, 4)
    found = {
        "request": request.points,
        "reply": reply,
        "seeds": b"".join(every_seed),
        "choices": ends()[0].choose(BITS)[0],
        "keys": batch(BITS)[0].keys.tobytes(),
        "times": Times(3, values, [40, 33, 9]).send(batch(BITS.reshape(3, 4))[0])[0],
        "table": table(np.ones((2, 7, 4), "u8"), [50, 21]).send(batch(BITS.reshape(3, 4))[0])[0],
        "flags": flag_tables(flags).send(batch(BITS.reshape(6, 2))[0])[0],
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
    for use in (0, 3):
        found = pads(keys, use, np.array([4, 9], np.uint64), 4).T.reshape(2, 2, 2)
        for blocks, place, x in zip(found, (4, 9), map(number, keys), strict=True):
            wanted = [pi(pi(x) ^ (place << 64 | use << 20 | block)) ^ pi(x) for block in (0, 1)]
            assert [number(np.ascontiguousarray(block)) for block in blocks] == wanted


def test_only_two_with_the_same_binding_get_the_same_seeds():
    request, reply, every_seed, _ = base_transfers()
    assert not {*request.seeds(reply, b"another")} & {*every_seed}


@pytest.mark.parametrize("shape", [(64, 1), (128, 5), (512, 3)])
def test_a_matrix_of_bits_is_transposed(rng, monkeypatch, shape):
    monkeypatch.setattr(extension, "TRANSPOSED_WORDS", 512)
    words = rng.integers(2**64, size=shape, dtype=np.uint64)
    before, after = (
        np.unpackbits(x.view("u1"), 1, bitorder="little") for x in (words, transposed(words))
    )
    assert np.array_equal(after, before.T)


@pytest.mark.parametrize(
    "shape", [(0,), (1,), (63,), (64,), (65,), (7, 19), (3, 5, 100), (600_000,)]
)
def test_the_keys_differ_by_delta_just_where_the_bit_is_set(rng, shape):
    chooser, sender = ends()
    for _ in range(3):
        bits = rng.integers(2, size=shape, dtype=np.uint8)
        message, keys = chooser.choose(bits)
        assert len(message) == choice_bytes(bits.size)
        assert np.array_equal(sender.keys(message, shape) ^ keys, bits[..., None] * sender.delta)


def test_the_same_choices_never_look_the_same():
    chooser, zeros = ends()[0], np.zeros(4096, np.uint8)
    (first, keys), (second, more) = chooser.choose(zeros), chooser.choose(zeros)
    assert looks_random(first) and looks_random(bytes(map(xor, first, second)))
    assert len(np.unique(np.vstack([keys, more]), axis=0)) == 8192


@pytest.mark.parametrize("rings", [[64], [3, 64], [20, 13, 33, 1, 8, 64, 9]])
@pytest.mark.parametrize("depth", [1, 5, 64])
def test_a_product_gives_shares_of_the_number_times_each_value(rng, monkeypatch, rings, depth):
    monkeypatch.setattr(lookups, "PIECE_WORDS", 100)
    numbers = rng.integers(2**depth, size=37, dtype=np.uint64)
    values, bits = rng.integers(2**64, size=(len(rings), 37), dtype="u8"), planes_of(numbers, depth)
    spare = 64 - np.array(rings, np.uint64)[:, None]
    assert not (np.add(*spent(Times(depth, values, rings), bits)) - values * numbers << spare).any()
    skips, signs = np.arange(len(rings)) % depth, np.full((depth, 37), 2**64 - 1, np.uint64)
    total = np.add(*spent(Times(depth, values, rings, signs, skips), bits))
    assert not (total + values * (numbers >> skips.astype("u8")[:, None]) << spare).any()


@pytest.mark.parametrize("size", [2, 21, 64, 256])
@pytest.mark.parametrize("xor", [False, True])
def test_a_lookup_gives_shares_of_the_chosen_entry(rng, monkeypatch, size, xor):
    monkeypatch.setattr(lookups, "PIECE_WORDS", 1000)
    index, widths = np.arange(size), [7, 64, 30, 33]
    values = np.stack([rng.integers(2**x, size=(size, size), dtype=np.uint64) for x in widths])
    masks = rng.integers(2**64, size=(3, size), dtype=np.uint64)
    shares = spent(table(values, widths, masks, xor), planes_of(index, (size - 1).bit_length()))
    errors = (np.bitwise_xor if xor else np.add)(*shares) - values[:, index, index]
    assert not (errors << 64 - np.array(widths, np.uint64)[:, None]).any() and shares[0].any()


@pytest.mark.parametrize("depth", [2, 4, 6, 8])
def test_a_lookup_gives_shares_of_the_chosen_flags(rng, depth):
    index, flags = np.arange(1 << depth), rng.integers(2, size=(3, 1 << depth, 1 << depth))
    masks = rng.integers(2**64, size=flags.shape[:2], dtype=np.uint64)
    shares = spent(flag_tables(flags, masks), planes_of(index, depth))
    assert np.array_equal(np.bitwise_xor(*shares), flags[:, index, index])


@pytest.mark.parametrize("flipped", range(6))
def test_the_choosers_keys_open_no_other_entry(rng, flipped):
    bits = rng.integers(2, size=(6, 3000), dtype=np.uint8)
    offering, honest = batch(bits)
    curious = BatchKeys(honest.pads, 0, honest.keys, bits ^ (np.arange(6) == flipped)[:, None])
    entries, flags = (
        table(np.zeros((1, 64, 3000), "u8"), [64]),
        flag_tables(np.zeros((1, 3000, 64))),
    )
    assert looks_random(entries.receive(curious, entries.send(offering)[0]).tobytes())
    assert 0.45 < flags.receive(curious, flags.send(offering)[0]).mean() < 0.55


def test_no_pad_serves_twice(monkeypatch):
    monkeypatch.setattr(lookups, "PIECE_WORDS", 1024)
    same = np.zeros((6, 64, 2), np.uint64), np.ones(2, np.uint64)  # Only tweaks set these apart.
    uses = Times(6, np.zeros((4, 64), "u8"), [64] * 4), table(np.zeros((4, 64, 64), "u8"), [64] * 4)
    sent = [use.send(BatchKeys(Pads(b""), k, *same))[0] for k, use in enumerate(uses * 2)]
    words = np.frombuffer(b"".join(sent), np.uint64)
    assert len(np.unique(words)) == len(words)
    entries = np.frombuffer(uses[1].send(batch(np.zeros((6, 8), "u1"))[0])[0], np.uint64)
    assert np.bitwise_xor.reduce(entries.reshape(4, 64, 8)[:, :4], axis=1).all()  # Keys in common.
