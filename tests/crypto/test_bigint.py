"""Every arithmetic back end against Python's own integers."""

import importlib.util
import math
import os
import random
import shutil
import subprocess
import sys
import sysconfig
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from secure_vfl import workers
from secure_vfl.crypto.bigint import backend, batch, fixed_base, multiexp
from secure_vfl.crypto.bigint.fixed_base import FixedBase
from secure_vfl.crypto.bigint.gmp_ring import GmpRing, GmpSquareRing
from secure_vfl.crypto.bigint.kernel_ring import KernelRing
from secure_vfl.crypto.bigint.ring import Modulus, flatten, unflatten

SANITIZERS = os.environ.get("KERNEL_SANITIZERS", "").split()  # `make sanitize` sets it.
KERNELS = ["ifma", "avx512", "avx2", "stand-in"]
LENGTHS = [0, 1, 3, 4, 5, 7, 8, 9, 15, 16, 17]


@pytest.fixture(scope="session")
def kernels(tmp_path_factory):
    @cache
    def kernel(name):
        if name != "stand-in" and not (SANITIZERS and backend.load_kernel(name)):
            return backend.load_kernel(name)
        if not shutil.which("cc"):
            return None
        module, defines = (
            ("_ifma", ["-DSECURE_VFL_PORTABLE"]) if name == "stand-in" else (f"_{name}", [])
        )
        source = Path(backend.__file__).with_name(f"{module}.c")
        built = tmp_path_factory.mktemp("kernel") / f"{module}.so"
        lookup = ["-undefined", "dynamic_lookup"] if sys.platform == "darwin" else []
        options = ["-O1", "-Wno-psabi", "-shared", "-fPIC", f"-I{sysconfig.get_path('include')}"]
        subprocess.run(
            ["cc", *options, *lookup, *defines, *SANITIZERS, source, "-o", built], check=True
        )
        return importlib.util.module_from_spec(
            importlib.util.spec_from_file_location(module, built)
        )

    return lambda name: kernel(name) or pytest.skip(f"the {name} kernel cannot run here")


@pytest.fixture(params=["gmpy2", *KERNELS])
def ring_of(request, kernels):
    if request.param == "gmpy2":
        return lambda modulus: (GmpSquareRing if modulus.squared else GmpRing)(modulus)
    kernel = kernels(request.param)
    return lambda modulus: KernelRing(modulus, kernel)


@pytest.fixture
def ring(ring_of):
    return ring_of(Modulus(2**127 - 1, squared=True))


def moduli():
    source = random.Random(1)
    for bits in (61, 512, 513, 1024, 2048, 3072, 4096):
        for root in (
            source.getrandbits(bits) | 1 | 1 << bits - 1,
            2**bits - 1,
            2 ** (bits - 1) + 1,
        ):
            yield from (Modulus(root), Modulus(root, squared=True))


def put(ring, numbers):
    return ring.load(flatten(numbers, ring.modulus.width))


def get(ring, elements):
    return unflatten(ring.store(elements))


def units(ring, count, seed=0):
    source = random.Random(seed)
    return [source.randrange(1, ring.modulus.value) for _ in range(count)]


def test_products_and_squares_of_edge_values(ring_of):
    for modulus in moduli():
        ring, top = ring_of(modulus), modulus.value
        all_ones = [2 ** (top.bit_length() - 1) - 1, 256**modulus.width - 1, 2**52 - 1]
        edges = [0, 1, top - 1, modulus.root, modulus.root - 1, *all_ones, *units(ring, 1)]
        left, right = [a for a in edges for _ in edges], edges * len(edges)
        assert get(ring, put(ring, edges)) == [a % top for a in edges]
        product = ring.multiply(put(ring, left), put(ring, right))
        assert get(ring, product) == [a * b % top for a, b in zip(left, right, strict=True)]
        power = ring.power(put(ring, edges), flatten([37], 1))
        assert get(ring, power) == [pow(a, 37, top) for a in edges]


@pytest.mark.parametrize("count", LENGTHS)
def test_every_batch_length(ring, count):
    top, bases, source = ring.modulus.value, units(ring, count), random.Random(count)
    exponents = [source.getrandbits(source.choice([0, 1, 5, 23, 95, 400])) for _ in bases]
    elements = put(ring, bases)
    assert get(ring, ring.multiply(elements, elements)) == [a * a % top for a in bases]
    powers = ring.power(elements, flatten(exponents, 50))
    assert get(ring, powers) == [pow(a, e, top) for a, e in zip(bases, exponents, strict=True)]
    assert get(ring, multiexp.invert(ring, elements)) == [pow(a, -1, top) for a in bases]
    signed = [source.randrange(-(2**61) + 1, 2**61) >> source.choice([0, 40, 60]) for _ in bases]
    powers = multiexp.signed_powers(ring, elements, np.array(signed, np.int64))
    assert get(ring, powers) == [pow(a, e, top) for a, e in zip(bases, signed, strict=True)]


def test_runs_of_uneven_length(ring, rng):
    pool, offsets = units(ring, 30), np.cumsum([0, 0, 1, 2, 300, 0, 7, 8, 9, 1, 65, 3, 3, 0])
    indices = rng.integers(30, size=offsets[-1])
    expected = [
        math.prod(pool[k] for k in run) % ring.modulus.value
        for run in np.split(indices, offsets[1:-1])
    ]
    assert get(ring, ring.products(put(ring, pool), indices, offsets)) == expected


@pytest.mark.parametrize("rows", [0, 1, 9, 200])
def test_multi_exponentiation(ring, rng, rows):
    top, bases = ring.modulus.value, units(ring, rows)
    one_hot = np.where(rng.random(rows) < 0.1, 3_000_000, -12_345)
    widest = rng.choice([2**61 - 1, 1 - 2**61], rows)
    dense = [rng.integers(-(2**bits), 2**bits, rows) for bits in (1, 16, 32, 60)]
    exponents = np.column_stack([*dense, one_hot, widest, np.zeros(rows, np.int64)])
    expected = [
        math.prod(pow(a, e, top) for a, e in zip(bases, column, strict=True)) % top
        for column in exponents.T.tolist()
    ]
    assert get(ring, multiexp.multi_power(ring, put(ring, bases), exponents)) == expected


def test_fixed_base_table_as_it_grows(ring, rng):
    table = FixedBase(ring, 3, exponent_bytes=5)
    for count in (0, 1, 9, 100, 1500):
        exponents = rng.integers(256, size=(count, 5), dtype=np.uint8)
        exponents[:1], exponents[1:2] = 255, 0
        expected = [pow(3, e, ring.modulus.value) for e in unflatten(exponents)]
        assert get(ring, table.powers(exponents)) == expected


@pytest.mark.parametrize("bits", [2048, 3072, 4096])
def test_a_keys_three_tables_fit_in_128_mb(ring_of, bits):
    total = 0
    for root_bits in (bits, bits // 2, bits // 2):
        ring = ring_of(Modulus(2**root_bits - 1, squared=True))
        window = fixed_base.best_window(ring, bits // 2, count=10**9)
        total += (math.ceil(bits / 2 / window) << window) * ring.element_bytes
    assert total <= 128e6


@pytest.mark.parametrize("name", KERNELS)
def test_the_kernel_checks_every_buffer(kernels, name):
    kernel = kernels(name)
    ring = KernelRing(Modulus(2**127 - 1), kernel)
    about, two = ring._description, put(ring, [2, 3])
    out, flat, run = two.copy(), flatten([2, 3], 16), np.array([0, 1, 2])
    too_wide = np.array([1, 250, *about[2:]], np.uint64)
    misaligned = np.zeros(two.nbytes + 1, np.uint8)[1:]
    for function, arguments in [
        (kernel.multiply, (about[:-1], out, two, two)),
        (kernel.multiply, (b"", out, two, two)),
        (kernel.multiply, (too_wide, out, two, two)),
        (kernel.multiply, (about, out[:1], two, two)),
        (kernel.multiply, (about, out, two, two[:1])),
        (kernel.multiply, (about, out, two, misaligned)),
        (kernel.load, (about, out, flat, 15)),
        (kernel.load, (about, out, bytes(2000), 1000)),
        (kernel.load, (about, out, flat, -16)),
        (kernel.store, (about, bytearray(31), two, 16)),
        (kernel.products, (about, out, two, np.array([0, 2]), run)),
        (kernel.products, (about, out, two, np.array([0, -1]), run)),
        (kernel.products, (about, out, two, run[:2], np.array([0, 3, 2]))),
        (kernel.products, (about, out, two, run[:2], run[:2])),
        (kernel.power, (about, out, two, bytes(3), 1)),
        (kernel.power, (about, out, two, b"", 0)),
    ]:
        with pytest.raises(ValueError, match="does not fit"):
            function(*arguments)


def test_the_kernel_restores_the_rounding_mode(ring):
    put(ring, [5])
    one, ten = float("1"), float("10")
    assert one / ten == 0.1


def test_pieces_cover_a_batch_once(monkeypatch):
    monkeypatch.setenv(workers.WORKERS, "3")
    for count in (0, 1, 8, 25, 100_003):
        covered = [k for piece in workers.pieces(count, 2000) for k in range(count)[piece]]
        assert covered == list(range(count))


def test_all_below():
    limit = 2**70 + 256
    assert batch.all_below(flatten([0, 255, limit - 1], 9), limit)
    assert not batch.all_below(flatten([0, limit], 9), limit)
    assert not batch.all_below(flatten([2**71], 9), limit)
