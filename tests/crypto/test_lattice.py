"""The lattice scheme against integers, at its worst noise, and as its key's owner sees it."""

from functools import cache

import gmpy2
import numpy as np
import pytest
from pairs import looks_random
from scipy.stats import kstest

from secure_vfl.crypto.lattice import ring, scheme, windows
from secure_vfl.crypto.lattice.ring import DEGREE, LIMBS
from secure_vfl.crypto.lattice.scheme import Lattice
from secure_vfl.crypto.lattice.windows import KEPT_LIMBS, windows_for
from secure_vfl.crypto.products.conformance import Trial
from secure_vfl.crypto.products.contract import Shape
from secure_vfl.crypto.randomness import Stream
from secure_vfl.errors import CapacityError, ProtocolError
from secure_vfl.schemes import check_scheme

MODULUS, SLOT = 1 << 208, 256


def numbers(limbs):
    return sum(limb.astype(object) << 16 * place for place, limb in enumerate(limbs))


def centred(values, modulus=MODULUS):
    return (values + modulus // 2) % modulus - modulus // 2


def times(left, right):
    """Modulo X^8192 + 1, as one product of long integers. The right one's are short."""
    packed = (gmpy2.pack([int(x) for x in side], SLOT) for side in (left % MODULUS, right + 2**20))
    digits = gmpy2.unpack(gmpy2.mul(*packed), SLOT)
    whole = np.array([*map(int, digits)] + [0] * (2 * DEGREE - len(digits)), object)
    sums = np.cumsum(left % MODULUS)  # What the 2^20 on every coefficient has added.
    return centred(whole[:DEGREE] - whole[DEGREE:] - (2 * sums - sums[-1]) * 2**20)


@cache
def trial():
    return Trial(Lattice(2048))


def secret_of(keys):
    return ring.coefficients(keys.secret._secret.copy())


def phase(keys, data):
    """b + a·s for the first ciphertext, which must be whole."""
    a = numbers(scheme._mask(data[:32], 0))
    b = numbers(np.frombuffer(data, "<i2", LIMBS * DEGREE, 32).reshape(LIMBS, DEGREE))
    return centred(b + times(a, secret_of(keys)))


def product(keys, words, multipliers, shape):
    reply, share = keys.key.multiply(keys.held(words, shape), multipliers, shape)
    return share + keys.secret.decrypt(reply, shape)


def test_the_transform_multiplies_as_integers_do(rng):
    left = ring.uniform(Stream(bytes(32)), LIMBS, DEGREE)
    right = rng.choice([-(2**15), 2**15], DEGREE)
    found = ring.carried(ring.coefficients(ring.spectra(left) * ring.spectra(right)))
    assert np.array_equal(centred(numbers(found)), times(numbers(left), right))


def test_a_product_too_long_for_floating_point_is_refused(rng):
    left, right = rng.integers(-(2**22), 2**22, (2, DEGREE))
    for values in [ring.spectra(left + 0.1), ring.spectra(left << 20) * ring.spectra(right << 10)]:
        with pytest.raises(CapacityError, match="too long to be exact"):
            ring.coefficients(values)


def test_the_secret_and_the_noise_are_those_of_the_parameters(rng):
    words = rng.integers(2**64, size=(1, DEGREE), dtype=np.uint64)
    data = trial().secret.encrypt(words, Shape(1, DEGREE, 1))
    noise = centred(phase(trial(), data) - (words[0].astype(object) << 144)).astype(float)
    of_the_key = phase(trial(), trial().key.to_bytes()).astype(float)
    for errors in (noise, of_the_key):
        assert 3.1 < errors.std() < 3.4 and np.abs(errors).max() <= 21 and abs(errors.mean()) < 0.2
    assert (noise != of_the_key).mean() > 0.8 and looks_random(data)
    assert np.bincount(secret_of(trial()) + 1) / DEGREE == pytest.approx([1 / 3] * 3, abs=0.03)
    assert not np.array_equal(secret_of(trial()), secret_of(Trial(Lattice(2048))))


def test_no_two_ciphertexts_share_their_a_or_their_noise():
    shape = Shape(1, 9 * DEGREE, 1)
    data = trial().secret.encrypt(np.zeros(shape[:2], np.uint64), shape)
    bodies = np.frombuffer(data, "<i2", offset=32).reshape(9, LIMBS, DEGREE)
    assert looks_random((bodies[0, 1:] - bodies[1, 1:]).tobytes())
    masks = np.stack([scheme._mask(data[:32], number)[0] for number in range(9)])
    noises = bodies[:, 0] + ring.coefficients(ring.spectra(masks) * trial().secret._secret)
    assert len({noise.astype(np.int16).tobytes() for noise in noises}) == 9


@pytest.mark.parametrize(
    "shape",
    [
        (2531, 31, 1, 30, 15),
        (9000, 3, 5, 40),
        (1, 15, 9000, 24),
        (1, 9000, 3),
        (70, 8192, 2),
        (90, 90, 90, 22),
        (3, 50_000, 1, 8),
    ],
    ids=str,
)
def test_products_are_those_of_integers(rng, monkeypatch, shape):
    monkeypatch.setattr(scheme, "SUMMED", 4)
    shape, top = Shape(*shape), (1 << Shape(*shape).bits - 1) - 1
    words = rng.integers(2**64, size=shape[:2], dtype=np.uint64)
    multipliers = rng.integers(-top, top, shape[1:3])
    wanted = words[:3].astype(object) @ multipliers.astype(object) % 2**64
    found = product(trial(), words, multipliers, shape)
    assert np.array_equal(found[:3], wanted) and np.array_equal(
        found, words @ multipliers.view("u8")
    )


@pytest.mark.parametrize("sign", [1, -1])
def test_it_is_exact_at_the_worst_noise(monkeypatch, sign):
    """Every noise is at its bound, and so are the multipliers and the flood."""
    flood = np.zeros((LIMBS - 4, 1), np.int64)
    flood[-1] = sign << scheme.FLOOD_BITS - 128
    monkeypatch.setattr(ring, "noise", lambda _, count: np.full((count, DEGREE), 21 * sign))
    monkeypatch.setattr(scheme, "_flood", lambda *_: flood)
    shape = Shape(4, 8192, 1)
    words, multipliers = np.full(shape[:2], 2**64 - 1, np.uint64), np.full(shape[1:3], 2**63 - 1)
    assert windows_for(shape).halves == 1
    assert np.array_equal(
        product(Trial(Lattice(2048)), words, multipliers, shape), words @ multipliers.view("u8")
    )
    dropped = (DEGREE + 1) << 16 * (LIMBS - KEPT_LIMBS)  # Twice what a's and b's low limbs can be.
    assert (
        2**scheme.FLOOD_BITS + dropped + 2 ** (scheme.FLOOD_BITS + 1 - scheme.HIDING_BITS) < 2**143
    )


def test_a_reply_shows_its_keys_owner_only_uniform_values_and_the_flood():
    shape = Shape(4000, 1, 1, 20)
    held = trial().held(np.zeros(shape[:2], np.uint64), shape)
    (first, _), (second, _) = (trial().key.multiply(held, np.array([[3]]), shape) for _ in "12")
    noise, *value = trial().secret.readable(first, shape)
    assert kstest(noise.ravel() / 2**13, "uniform", (-1, 2)).statistic < 0.04
    assert looks_random(np.array(value).tobytes())
    # With no fresh zero, a would be the owner's own times the multiplier.
    a, again = (
        np.frombuffer(x, "<i2").reshape(KEPT_LIMBS, -1)[:, :DEGREE] for x in (first, second)
    )
    assert looks_random((a - again).tobytes())
    assert len(first) == 2 * KEPT_LIMBS * (DEGREE + 4000)  # No other coefficient of b travels.


def test_the_flood_is_uniform_in_every_bit_and_a_gets_noise_of_its_own(monkeypatch):
    flood = numbers(scheme._flood(Stream(bytes(32)), 4000))
    assert kstest((flood / 2**141).astype(float), "uniform", (-1, 2)).pvalue > 1e-3
    assert looks_random(b"".join((x % 2**136).to_bytes(17) for x in flood))
    monkeypatch.setattr(scheme, "KEPT_LIMBS", LIMBS)
    zeros = np.zeros((LIMBS, 2, DEGREE // 2), complex)
    reply, _ = scheme._concealed(zeros, zeros, slice(1), Stream(bytes(32)))
    assert 3.1 < np.frombuffer(reply, "<i2")[:DEGREE].std() < 3.4


@pytest.mark.parametrize(
    "shape", [(33, 2531, 1), (1, 8192, 1), (2001, 524, 1), (3000, 3000, 300)], ids=str
)
def test_loud_multipliers_go_in_halves(shape):
    chosen = windows_for(Shape(*shape, 64, 15))
    assert chosen.rows * chosen.inner * chosen.columns <= DEGREE
    rows, inner, columns = shape
    least = rows * columns * 3.24 * np.sqrt(inner) * 2.0 ** (chosen.bits - 1)
    assert least <= chosen.noise <= windows.LOUDEST_REPLY


def test_a_key_stops_before_its_flood_would_show_anything(monkeypatch):
    keys, shape = Trial(Lattice(2048)), Shape(1, 2, 1, 8)
    held, ones = keys.held(np.ones((1, 2), np.uint64), shape), np.ones((2, 1), np.int64)
    monkeypatch.setattr(windows.Windows, "noise", 2**101)
    for _ in range(2):
        keys.key.multiply(held, ones, shape)
    with pytest.raises(CapacityError, match="can hide no more"):
        keys.key.multiply(held, ones, shape)


def test_spectra_are_kept_only_up_to_a_limit(monkeypatch):
    monkeypatch.setattr(scheme, "CACHE_BYTES", 2_000_000)
    keys, shape, words = Trial(Lattice(2048)), Shape(2, 2, 1, 8, 9), np.ones((2, 2), np.uint64)
    first, second = keys.held(words, shape), keys.held(words, shape)
    assert first.cached and not second.cached
    del first
    assert keys.held(words, shape).cached


def test_a_key_of_the_wrong_length_is_refused():
    with pytest.raises(ProtocolError):
        Lattice(2048).load_public(trial().key.to_bytes() + bytes(2))


def test_the_kit_passes_it():
    check_scheme(Lattice(2048))
