import os
import re
import subprocess
import sys
from dataclasses import replace
from importlib.util import find_spec

import numpy as np
import pytest
from federations import (
    EXAMPLE_FILES,
    JOBS,
    PLAIN,
    ROOT,
    SHORT_KEY,
    federation,
    flags,
    synthetic,
    train,
)

from secure_vfl.crypto import conformance
from secure_vfl.crypto.bigint.ring import flatten
from secure_vfl.crypto.keyset import KeySet
from secure_vfl.crypto.okamoto_uchiyama import OkamotoUchiyama
from secure_vfl.crypto.packing import pack
from secure_vfl.crypto.paillier import Paillier, PaillierKey, PaillierSecret
from secure_vfl.crypto.registry import SCHEMES
from secure_vfl.crypto.residues import Residues, Trace
from secure_vfl.errors import ProtocolError
from secure_vfl.lab.audit.recording import record
from secure_vfl.lab.audit.wire import openings_unmasked
from secure_vfl.schemes import Layout, SecretKey, check_scheme

NAMES = [name for name in SCHEMES if name != "bfv" or find_spec("tenseal")]
LINEAR = [name for name in NAMES if SCHEMES[name].tier == "linear" and "plain" not in name]
TRAIN = ["train", *flags(EXAMPLE_FILES), "--id", "person", "--label", "chronic_diseases"]


def short_key(name):
    return {"key_bits": 1024 if name == "okamoto-uchiyama" else 512, "insecure_short_key": True}


@pytest.mark.parametrize("name", NAMES)
def test_every_scheme_conforms(name):
    check_scheme(SCHEMES[name](short_key(name)["key_bits"]))


@pytest.mark.parametrize("name", ["damgard-jurik", "okamoto-uchiyama"])
@pytest.mark.parametrize("bits", [2048, 4096])
def test_real_key_sizes_are_exact(name, bits):
    conformance.products_are_exact(KeySet(SCHEMES[name](bits)))


def failures(key_type):
    scheme = type("Broken", (Paillier,), {"public_type": key_type})(512)
    return {name for name, why in conformance.results(scheme) if why}


def test_the_kit_catches_a_deterministic_scheme():
    class Deterministic(PaillierKey):
        def fresh_noise(self, count):
            return flatten([1] * count, self.modulus.width)

    assert failures(Deterministic) == {"encryption is fresh", "export is fresh"}


def test_the_kit_catches_schemes_that_wrap_around():
    class Unchecked(PaillierKey):
        def encrypt(self, values, bits):
            flat = self.embed(pack(values, bits, self.slots(bits)))
            return Residues(flat, Layout(*values.shape, bits), Trace.ORIGIN)

    class Boastful(PaillierKey):
        def __init__(self, *arguments):
            super().__init__(*arguments)
            self.capacity_bits += 2

    assert failures(Unchecked) == {"values beyond capacity are refused"}
    assert "sums are exact" in failures(Boastful)


def test_the_kit_catches_a_narrow_mask():
    class Narrow(PaillierKey):
        def random_mask(self):
            return super().random_mask() % 2**500

    assert failures(Narrow) == {"masks hide every slot"}


def test_the_kit_catches_copies_in_the_spare_slots_of_a_plug_in():
    """It has only the released methods, and its `open` returns just the slots in use."""

    class Repeating(PaillierKey):
        def encrypt(self, values, bits):
            copies = np.tile(values, 2 if 2 * values.shape[1] <= self.slots(bits) else 1)
            return replace(super().encrypt(copies, bits), layout=Layout(*values.shape, bits))

        def mask(self, encrypted):
            used = encrypted.layout.columns * encrypted.layout.bits
            self.random_mask = lambda: PaillierKey.random_mask(self) % 2**used
            return super().mask(encrypted)

    class Terse(PaillierSecret):
        every_slot = SecretKey.every_slot

        def open(self, masked):
            used = masked.layout.columns * masked.layout.bits
            return flatten([x % 2**used for x in self.plaintexts(masked.flat)], 64).tobytes()

    scheme = type("Broken", (Paillier,), {"public_type": Repeating, "secret_type": Terse})(512)
    with pytest.raises(AssertionError, match="a party's mask leaves bits"):
        conformance.masks_hide_every_slot(KeySet(scheme))


def test_the_kit_says_so_if_it_cannot_read_the_spare_slots():
    class Strict(PaillierKey):
        def load(self, data, layout):
            if layout == (1, self.slots(40), 40):
                raise ProtocolError("the vector is shorter than that")
            return super().load(data, layout)

    class Released(PaillierSecret):
        every_slot = SecretKey.every_slot

    scheme = type("Opaque", (Paillier,), {"public_type": Strict, "secret_type": Released})(512)
    with pytest.warns(UserWarning, match="NOT CHECKED: .* define `every_slot`"):
        check_scheme(scheme)


def test_the_audit_reads_a_plug_in_whose_masked_values_fit_no_float(monkeypatch):
    monkeypatch.setattr(PaillierSecret, "every_slot", lambda *_: np.array([1 << 2000], object))
    job = federation(*synthetic("ridge", rows=20), model="ridge", **SHORT_KEY)
    assert next(openings_unmasked(record(*job, readable=True))).value == 0


def test_the_kit_catches_a_sum_that_shows_its_parts():
    class Telling(PaillierKey):
        def encrypt(self, values, bits):
            told = super().encrypt(np.hstack([values, np.abs(values[:, :1])]), bits)
            return replace(told, layout=Layout(*values.shape, bits))

    scheme = type("Broken", (Paillier,), {"public_type": Telling})(512)
    with pytest.raises(AssertionError, match="one total apart"):
        conformance.a_sum_shows_only_its_total(KeySet(scheme))


def test_bfv_leaves_no_copy_of_a_value_in_its_spare_slots(monkeypatch):
    bfv = pytest.importorskip("secure_vfl.crypto.bfv")
    values, layout = np.arange(1, 2001)[None] << 20, Layout(1, 2000, 75)

    def slots_at_the_key_holder():
        trial = KeySet(bfv.Bfv(2048))
        masked = trial.masked_by_a_party([values, 0 * values, 0 * values], 75)[0]
        return set(trial.secret.every_slot(trial.delivered(masked, layout)))

    seen = slots_at_the_key_holder()
    assert len(seen - {*values[0]}) == bfv.DEGREE

    random_slots = bfv._random_slots  # TenSEAL's own habits, planted:
    monkeypatch.setattr(bfv, "_filled", lambda x, p: np.resize(bfv._centred(x, p), 4096).tolist())
    monkeypatch.setattr(bfv, "_random_slots", lambda p: random_slots(p) * (np.arange(4096) < 2000))
    assert slots_at_the_key_holder() > {*values[0]}
    with pytest.raises(AssertionError, match="copies in spare slots"):
        conformance.masks_hide_every_slot(KeySet(bfv.Bfv(2048)))


@pytest.mark.parametrize("name", LINEAR)
@pytest.mark.parametrize(("model", "protocol"), [JOBS[0], JOBS[1], JOBS[4]])
def test_every_linear_scheme_gives_the_plain_model(name, model, protocol):
    x, y = synthetic(model, rows=70, columns=4)
    options = {"model": model, "protocol": protocol, "coreset": 40, "max_rounds": 3}
    plain, secure = train(x, y, **options), train(x, y, scheme=name, **options, **short_key(name))
    assert np.array_equal(plain.result.fit.coefficients, secure.result.fit.coefficients)


@pytest.mark.parametrize("name", [x for x in NAMES if SCHEMES[x].tier != "products"])
def test_every_scheme_gives_the_same_coreset_and_scores(name):
    x, y = synthetic("logistic", rows=90, columns=4)
    options = {"model": "logistic", "sampler": "two-stage", "coreset": 45, "test_fraction": 0.2}
    options |= {"max_rounds": 2, **PLAIN}
    plain, secure = (
        train(x, y, **options),
        train(x, y, sum_scheme=name, **options, **short_key(name)),
    )
    assert all(map(np.array_equal, plain.result.coreset, secure.result.coreset))
    assert plain.parties["party1"].test == secure.parties["party1"].test


def test_okamoto_uchiyama_refuses_the_decryption_that_would_give_its_key_away():
    secret = OkamotoUchiyama(1024).generate()
    key, data = secret.public, secret.public.to_bytes()
    g = int.from_bytes(data[len(data) // 2 :], "little")
    oversized = flatten([pow(g, 1 << 500, int(key.n))], key.modulus.width).tobytes()
    with pytest.raises(ProtocolError, match="oversized"):
        secret.open(key.load(oversized, Layout(1, 1, 8)))
    assert OkamotoUchiyama(2048).generate().public.n.bit_length() >= 3 * 704 - 1


def test_masks_hide_each_part_even_from_the_key_holder():
    trial, layout = KeySet(SCHEMES["masking"](2048)), Layout(1, 50, 64)
    first, second = (trial.sent([np.zeros((1, 50), np.int64)] * 3, 64) for _ in range(2))
    assert trial.secret.decrypt(trial.added(first[:2], layout)).all()
    assert not trial.secret.decrypt(trial.added(first, layout)).any()
    with pytest.raises(ProtocolError, match="different sums"):
        trial.added([first[0], second[1]], layout)


def test_a_missing_tier_is_refused_before_any_file_is_read(cli):
    missing = ["train", "--party", "a=no.csv", "--party", "b=no.csv", "--id", "i", "--label", "y"]
    assert "--sum-scheme masking" in cli.error(*missing, "--model", "ridge", "--scheme", "masking")


def test_the_command_lists_and_checks_schemes(cli):
    listed = {entry["name"]: entry for entry in cli.json("schemes")["schemes"]}
    assert listed["paillier"]["ciphertext_bytes"] == 512
    assert (listed["masking"]["tier"], listed["masking"]["security_bits"]) == ("sums", 128)
    assert "sums are exact" in cli.ok("schemes", "check", "masking")


def installed(tmp_path, name):
    """The package on that page of the manual. It gives a way to run a module beside it."""
    page = (ROOT / "docs" / name).read_text()
    files = dict(re.findall(r"`([\w.]+)`:\n\n```\w+\n(.*?)```", page, re.DOTALL))
    assert sum(text.count("\n") for text in files.values()) < 100
    source, site = tmp_path / "source", tmp_path / "site"
    source.mkdir()
    for name, text in files.items():
        (source / name).write_text(text)
    offline = ["--no-index", "--no-deps", "--no-build-isolation", "--quiet"]
    subprocess.run(
        [sys.executable, "-m", "pip", "install", *offline, "-t", site, source], check=True
    )
    (site / "broken-1.dist-info").mkdir()
    (site / "broken-1.dist-info" / "METADATA").write_text("Name: broken\nVersion: 1\n")
    (site / "broken-1.dist-info" / "entry_points.txt").write_text(
        "[secure_vfl.schemes]\nbroken = nowhere:Nothing\n"
    )

    def run(*arguments):
        command = [sys.executable, "-m", *map(str, arguments)]
        environment = os.environ | {"PYTHONPATH": str(site)}
        return subprocess.run(command, env=environment, cwd=source, capture_output=True, text=True)

    return run


def test_the_documented_scheme_for_products_installs_and_runs(tmp_path):
    run, short = installed(tmp_path, "products.md"), ["--key-bits", 512, "--insecure-short-key"]
    check = "from secure_vfl.schemes import check_scheme as c; import tiny_products as t"
    (tmp_path / "source" / "check.py").write_text(f"{check}; c(t.TinyProducts(512))")
    checked = run("check")
    assert (checked.returncode, checked.stderr) == (0, "")
    job = ["--model", "ridge", "--coreset", 30, "--max-rounds", 1, "--scheme", "tiny-products"]
    assert "The scheme tiny-products rests on" in run("secure_vfl", *TRAIN, *job, *short).stdout


def test_the_documented_plug_in_installs_and_runs(tmp_path):
    run = installed(tmp_path, "plug-in.md")
    job = ["--model", "ridge", "--sampler", "paper", "--coreset", 12, "--test-fraction", 0]
    job += ["--key-bits", 512, "--insecure-short-key", "--sum-scheme", "tiny"]
    assert "1 passed" in run("pytest", "test_tiny.py").stdout
    assert "The scheme tiny rests on" in run("secure_vfl", *TRAIN, *job).stdout
    assert run("secure_vfl", "plan", "--rows", 100, "--columns", 4, *job).returncode == 0
    listing = run("secure_vfl", "schemes")
    assert listing.returncode == 0
    assert "tiny" in listing.stdout
    assert "broken cannot be loaded" in listing.stderr
