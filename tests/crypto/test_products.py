"""Products of shares under every scheme, and what the kit finds in faulty ones."""

import numpy as np
import pytest

from secure_vfl.crypto import conformance
from secure_vfl.crypto.bigint import batch
from secure_vfl.crypto.bigint.ring import unflatten
from secure_vfl.crypto.keyset import KeySet
from secure_vfl.crypto.lattice import scheme as lattice
from secure_vfl.crypto.products import adapter
from secure_vfl.crypto.products.conformance import Trial, checks_for
from secure_vfl.crypto.products.contract import ProductSecret, Shape, Traffic, digits, joined
from secure_vfl.crypto.randomness import fresh_integers
from secure_vfl.crypto.registry import SCHEMES, products_of
from secure_vfl.errors import CapacityError


def trial(name="paillier", bits=512):
    return Trial(products_of(SCHEMES[name](bits)))


def failures(scheme):
    return {name for name, why in conformance.results(scheme) if why}


@pytest.mark.parametrize(("bits", "count"), [(16, 4), (32, 2), (16, 1)])
def test_products_with_digits_join_to_the_product_with_the_number(rng, bits, count):
    values = rng.integers(-(2**63), 2**63, 500) >> 64 - bits * count
    values[:3] = np.array([2**63 - 1, -(2**63), 0x7FFF_8000_7FFF_8000]) >> 64 - bits * count
    found = digits(values, bits, count)
    assert np.abs(found).max() == 1 << bits - 1
    assert np.array_equal(joined(found.view(np.uint64), bits), values.view(np.uint64))


@pytest.mark.parametrize(
    ("shape", "fold", "spread"),
    [((7, 5, 2, 30), 1, 1), ((1, 50, 2, 64), 3, 1), ((1, 2, 50, 20), 1, 3), ((1, 1, 1, 64), 1, 1)],
)
def test_the_adapter_packs_each_shape_its_own_way(rng, shape, fold, spread):
    keys, shape = trial(), Shape(*shape)
    assert keys.key.packing(shape)[-2:] == (fold, spread)
    words = rng.integers(2**64, size=shape[:2], dtype=np.uint64)
    multipliers = rng.integers(1 - 2 ** (shape.bits - 1), 2 ** (shape.bits - 1), shape[1:3])
    reply, share = keys.key.multiply(keys.held(words, shape), multipliers, shape)
    assert np.array_equal(share + keys.secret.decrypt(reply, shape), words @ multipliers.view("u8"))


def test_every_returned_slot_has_a_mask_64_bits_beyond_its_bound():
    keys, shape = trial(), Shape(2, 1, 40, 3)
    held = keys.held(np.zeros((2, 1), np.uint64), shape)
    slots = keys.secret.readable(keys.key.multiply(held, np.full((1, 40), 3), shape)[0], shape)
    assert slots.shape[1] > 2 and len(set(slots.ravel())) == slots.size
    assert (slots.max(axis=0) > 3 * 2**63 * 2**64).all()


@pytest.mark.parametrize("name", ["paillier", "damgard-jurik", "okamoto-uchiyama", "phe"])
def test_returned_noise_drowns_any_that_a_product_can_have(monkeypatch, name):
    key, lengths = KeySet(SCHEMES[name](1024 if "okamoto" in name else 512)).linear, []
    held, fixed_powers = key.encrypt(np.zeros((8, 1), int), 200), batch.fixed_powers

    def spy(modulus, base, exponents):
        lengths.append(max(unflatten(exponents)).bit_length())
        return fixed_powers(modulus, base, exponents)

    monkeypatch.setattr(batch, "fixed_powers", spy)
    assert len({key.conceal(held, np.zeros((8, 1), object), 200) for _ in "12"}) == 2
    # Under `phe` the noise is no power of the base, and only more of its own kind hides it.
    assert not lengths if name == "phe" else max(lengths) >= key.noise_bits + 96 + 64 - 2


@pytest.mark.parametrize("name", ["lattice", "paillier", "insecure-plain"])
def test_a_multiplier_beyond_its_bits_is_refused(name):
    keys, shape = trial(name), Shape(2, 9, 1, 8)
    with pytest.raises(CapacityError, match="does not fit the 8 bits"):
        keys.key.multiply(keys.held(np.ones((2, 9), np.uint64), shape), np.full((9, 1), 128), shape)


def test_the_kit_finds_a_mask_of_only_64_bits(monkeypatch):
    monkeypatch.setattr(adapter, "fresh_integers", lambda _, *shape: fresh_integers(64, *shape))
    assert "a reply hides the multipliers" in failures(SCHEMES["paillier"](512))


@pytest.mark.parametrize(
    ("owner", "name", "value", "failing"),
    [
        (lattice, "fresh_key", lambda: bytes(32), "shares and replies are fresh"),
        (lattice, "fresh_key", lambda: bytes(32), "a reply hides the multipliers"),
        (lattice, "joined", lambda parts, _: parts[0], "shares add to the product"),
        (lattice, "check_length", lambda *_: None, "malformed shares and replies are refused"),
        (lattice.LatticeKey, "traffic", lambda *_: [Traffic(1, 58)] * 2, "traffic is as stated"),
        (lattice.LatticeSecret, "__repr__", lambda _: "\\x01", "the key for products stays put"),
    ],
)
def test_the_kit_finds_each_fault_of_a_scheme_for_products(
    monkeypatch, owner, name, value, failing
):
    monkeypatch.setattr(owner, name, value)
    assert failing in failures(SCHEMES["lattice"](2048))


def test_the_kit_says_what_it_cannot_read(monkeypatch):
    assert not conformance.blind_spot(scheme := SCHEMES["lattice"](2048))
    monkeypatch.setattr(lattice.LatticeSecret, "readable", ProductSecret.readable)
    assert "define `readable`" in conformance.blind_spot(scheme)


@pytest.mark.parametrize("name", ["paillier", "insecure-plain"])
def test_other_schemes_meet_the_contract(name):
    for check in checks_for(is_cipher=name == "paillier"):
        check(trial(name))
