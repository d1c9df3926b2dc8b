import math
import os
import random
import subprocess
import sys

import gmpy2
import numpy as np
import pytest

from secure_vfl.crypto.bigint.ring import flatten, unflatten
from secure_vfl.crypto.paillier import Paillier
from secure_vfl.crypto.scheme import Layout
from secure_vfl.errors import ProtocolError


@pytest.fixture(scope="module")
def secret():
    return Paillier(2048).generate()


def numbers(key, encrypted):
    flat = np.frombuffer(key.export(encrypted), np.uint8).reshape(-1, key.modulus.width)
    return [int(number) for number in unflatten(flat)]


@pytest.mark.parametrize("bits", [2048, 3072, 4096])
def test_ciphertexts_round_trip_with_phe(bits):
    secret, source = Paillier(bits).generate(), random.Random(bits)
    key, n = secret.public, secret.phe_key.public_key.n
    values = [0, 1, -1, source.getrandbits(bits - 3), -source.getrandbits(bits - 3)]
    column = np.array(values, object)[:, None]
    assert n.bit_length() == bits
    for encrypt in (key.encrypt, secret.encrypt):
        ours = numbers(key, encrypt(column, bits - 1))
        assert [secret.phe_key.raw_decrypt(c) for c in ours] == [value % n for value in values]
    theirs = flatten([key.phe_key.raw_encrypt(value % n) for value in values], key.modulus.width)
    loaded = key.load(theirs.tobytes(), Layout(5, 1, bits - 1))
    assert secret.decrypt(loaded).ravel().tolist() == values


def test_primes_suit_the_short_randomiser(secret):
    p, q = secret.phe_key.p, secret.phe_key.q
    assert (p % 4, q % 4, math.gcd(p - 1, q - 1)) == (3, 3, 2)
    assert secret.public.random_exponents(1).size * 8 == 1024


def test_no_two_encryptions_of_a_value_are_equal(secret):
    key, sevens = secret.public, np.full((300, 1), 7)
    both = numbers(key, key.encrypt(sevens, 8)) + numbers(key, secret.encrypt(sevens, 8))
    assert len(set(both)) == 600


def test_a_product_does_not_show_its_multipliers_parity(secret):
    key = secret.public
    candidates = (key.phe_key.raw_encrypt(1) for _ in range(200))
    marked = next(c for c in candidates if gmpy2.jacobi(c, key.n) == -1)
    loaded = key.load(flatten([marked], key.modulus.width).tobytes(), Layout(1, 1, 16))
    products = numbers(key, key.tdot(np.ones((1, 48), np.int64), loaded))
    assert {gmpy2.jacobi(c, key.n) for c in products} == {-1, 1}


def test_numbers_outside_the_group_are_refused(secret):
    key = secret.public
    for number in (0, secret.phe_key.p, key.n, key.modulus.value, key.modulus.value + 1):
        with pytest.raises(ProtocolError, match="no ciphertext"):
            key.load(flatten([1, number], key.modulus.width).tobytes(), Layout(2, 1, 8))


def test_a_shorter_key_than_agreed_is_refused():
    short = Paillier(512).generate().public.to_bytes()
    with pytest.raises(ProtocolError, match="2048 bits"):
        Paillier(2048).load_public(short)


def test_gmpy2_in_worker_processes_gives_the_same_model():
    script = (
        "from federations import *; from secure_vfl.crypto.bigint.backend import describe_backend;"
        "run = train(*synthetic('logistic'), model='logistic', max_rounds=2, **SHORT_KEY);"
        "print(describe_backend()); print(run.result.fit.coefficients.tolist())"
    )

    def lines(**variables):
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)} | variables
        output = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
        return output.splitlines()

    forced = lines(SECURE_VFL_ARITHMETIC="gmpy2", SECURE_VFL_WORKERS="2")
    assert forced[0].startswith("gmpy2")
    assert forced[1] == lines(SECURE_VFL_WORKERS="1")[1]
