"""What the schemes refuse: keys, ciphertexts and replies that are not what was agreed."""

from importlib.util import find_spec

import gmpy2
import msgspec
import numpy as np
import pytest

from secure_vfl import CapacityError, ProtocolError
from secure_vfl.crypto.bigint.ring import flatten
from secure_vfl.crypto.conformance import (
    malformed_bytes_are_refused,
    the_secret_key_stays_put,
    values_beyond_capacity_are_refused,
)
from secure_vfl.crypto.keyset import KeySet
from secure_vfl.crypto.okamoto_uchiyama import OkamotoUchiyama
from secure_vfl.crypto.paillier import Paillier
from secure_vfl.crypto.randomness import key_from_seed
from secure_vfl.crypto.registry import SCHEMES
from secure_vfl.crypto.scheme import Layout
from secure_vfl.crypto.signatures import trial_credentials

ONES, LAYOUT = np.ones((2, 3), np.int64), Layout(2, 3, 20)
NAMES = ["paillier", "masking", "insecure-plain", *["bfv"] * bool(find_spec("tenseal"))]


def key_set(name):
    return KeySet(SCHEMES[name](512))


@pytest.mark.parametrize("name", NAMES)
def test_bad_lengths_and_oversized_values_are_refused(name):
    for check in (
        malformed_bytes_are_refused,
        values_beyond_capacity_are_refused,
        the_secret_key_stays_put,
    ):
        check(key_set(name))


def test_each_flaw_of_a_paillier_key_is_refused():
    key, scheme = Paillier(512).generate().public, Paillier(512)
    n, h = int(key.n), int(key._h)
    odd = next(x for x in range(2, 999) if gmpy2.jacobi(x, n) == -1)
    shorter = next(m for m in range(n >> 1 | 1, n, 2) if m % 4 == 1)
    for pair in [(n, 1), (n, n - 1), (n, odd), (n + 2, 4), (shorter, 4)]:
        with pytest.raises(ProtocolError, match="not a Paillier key"):
            scheme.load_public(flatten(pair, 64).tobytes())
    with pytest.raises(ProtocolError, match="not a Paillier key"):
        scheme.load_public(flatten([n, h], 64).tobytes() + b"\0")


def test_each_flaw_of_an_okamoto_uchiyama_key_is_refused():
    secret, scheme = OkamotoUchiyama(1024).generate(), OkamotoUchiyama(1024)
    n, width = int(secret.public.n), secret.public.modulus.width
    for pair in [(n, 1), (n, n + 1), (n, int(secret._square.root)), (n + 1, n), (n >> 3 | 1, 2)]:
        with pytest.raises(ProtocolError, match="not an Okamoto"):
            scheme.load_public(flatten(pair, width).tobytes())


@pytest.mark.parametrize("scheme", [Paillier(512), OkamotoUchiyama(1024)], ids=["paillier", "ou"])
def test_noise_is_as_long_as_its_source_asks_and_has_a_base_of_its_own(scheme):
    keys = [scheme.generate().public for _ in range(2)]
    length = 8 * keys[0].random_exponents(1).size
    if isinstance(scheme, Paillier):
        assert length == 256
        assert keys[0].n - keys[0]._h != keys[1].n - keys[1]._h
    else:
        assert length >= 2 * keys[0].n.bit_length() // 3 + 64


def test_operands_that_do_not_fit_are_refused():
    key = key_set("paillier").server
    encrypted = key.encrypt(ONES, 20)
    with pytest.raises(ValueError, match="one layout"):
        key.add(encrypted, key.encrypt(ONES, 21))
    with pytest.raises(ValueError, match="one row for each"):
        key.scale_rows(np.ones(3, np.int64), encrypted)
    with pytest.raises(CapacityError, match="62 bits"):
        key.tdot(ONES << 61, encrypted)
    with pytest.raises(CapacityError, match="8 bits"):
        key.wide_tdot(ONES << 7, encrypted, 8)
    with pytest.raises(CapacityError, match="this key holds 511"):
        key_set("phe").server.encrypt(ONES, 512)


def test_the_stand_in_shows_a_sum_that_a_cipher_would_wrap():
    trial = key_set("insecure-plain")
    with pytest.raises(CapacityError, match="20 bits"):
        trial.server.export(trial.total([ONES << 18] * 3, 20))


def test_masking_refuses_strangers_and_totals_that_are_added_again():
    trial = key_set("masking")
    with pytest.raises(ProtocolError, match="not among those"):
        trial.server.encrypt(ONES, 20)
    with pytest.raises(ProtocolError, match="not an X25519"):
        trial.scheme.load_public(bytes(32))
    first, second = (trial.sent([ONES] * 3, 20) for _ in range(2))
    for pair in [
        (first[0], second[1]),
        (first[0], trial.server.export(trial.added(first, LAYOUT))),
    ]:
        with pytest.raises(ProtocolError, match="different sums"):
            trial.added(pair, LAYOUT)


def test_bfv_refuses_other_parameters_a_secret_key_and_short_vectors():
    bfv = pytest.importorskip("secure_vfl.crypto.bfv")
    tenseal, trial = bfv.tenseal, key_set("bfv")
    _, *others = msgspec.msgpack.decode(trial.server.to_bytes())

    def published(degree, prime, **options):
        context = tenseal.context(tenseal.SCHEME_TYPE.BFV, degree, prime, n_threads=1)
        return msgspec.msgpack.encode(
            [context.serialize(save_relin_keys=False, **options), *others]
        )

    trial.scheme.load_public(published(4096, bfv.PRIMES[0]))
    for data, complaint in [
        (published(4096, bfv.PRIMES[1]), "not a BFV key"),
        (published(4096, bfv.PRIMES[0], save_public_key=False), "not a BFV key"),
        (published(4096, bfv.PRIMES[0], save_secret_key=True), "holds the secret key"),
    ]:
        with pytest.raises(ProtocolError, match=complaint):
            trial.scheme.load_public(data)

    def framed(body):
        return (len(body).to_bytes(4, "little") + body).ljust(bfv.CIPHERTEXT_BYTES, b"\0")

    short = tenseal.bfv_vector(trial.server._contexts[0], [1] * 6).serialize()
    hollow = b"\x0a\x02\x80\x20"  # It states 4,096 values, and holds no ciphertext.
    for body in (short, b"junk", hollow):
        with pytest.raises(ProtocolError, match="no BFV ciphertext"):
            trial.server.load(framed(body), LAYOUT)
    with pytest.raises(ProtocolError, match="out of range"):
        trial.secret.decrypt(trial.delivered(trial.total([ONES << 18] * 3, 20), LAYOUT))


def test_signatures_and_seeds_serve_one_purpose_each():
    own = trial_credentials(["bank"])["bank"]
    with pytest.raises(ProtocolError, match="did not sign"):  # As TLS signs with the same key.
        own.verify("bank", b"a handshake", own.own.sign(b"a handshake"))
    assert key_from_seed(1, "draw/bank") != key_from_seed(1, "draw/shop")
