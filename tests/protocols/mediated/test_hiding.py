"""Each mask, shuffle and rerandomisation, judged by what its receiver sees."""

from functools import reduce
from importlib.util import find_spec

import gmpy2
import msgspec
import numpy as np
import pytest
from federations import SHORT_KEY, align, federation, synthetic, train

from secure_vfl.crypto import randomness
from secure_vfl.crypto.bigint.ring import unflatten
from secure_vfl.crypto.keyset import KeySet
from secure_vfl.crypto.registry import SCHEMES
from secure_vfl.crypto.scheme import Layout
from secure_vfl.lab.audit.recording import record
from secure_vfl.lab.audit.wire import openings_unmasked
from secure_vfl.protocols.mediated import alignment, prediction
from secure_vfl.protocols.mediated.trainers import encrypted_round, margins
from secure_vfl.protocols.split import Split

RESIDUES = ["paillier", "phe", "damgard-jurik", "okamoto-uchiyama"]
SUMS = ["paillier", "masking", *(["bfv"] if find_spec("tenseal") else [])]
ZEROS, LAYOUT = np.zeros((48, 1), np.int64), Layout(48, 1, 64)


def key_set(name):
    return KeySet(SCHEMES[name](1024 if name == "okamoto-uchiyama" else 512))


def numbers(data, count=48):
    return unflatten(np.frombuffer(data, np.uint8).reshape(count, -1))


@pytest.mark.parametrize("name", SUMS)
def test_the_key_holder_finds_no_true_value_in_all_that_it_opens(name):
    options = {"sampler": "two-stage", "coreset": 45, "max_rounds": 1, "test_fraction": 0.2}
    job = federation(
        *synthetic("logistic", 90), model="logistic", sum_scheme=name, **options, **SHORT_KEY
    )
    seen = record(*job, readable=True)
    assert len(seen.views["party1"].unmasked) == 3 < len(seen.views["server"].unmasked)
    assert next(openings_unmasked(seen)).value < 0.003


@pytest.mark.parametrize("name", RESIDUES)
def test_each_plaintext_gets_a_mask_of_its_own_and_of_full_width(name):
    key = (trial := key_set(name)).server
    masked = key.mask(trial.total([ZEROS] * 3, 64))[0]
    masks = numbers(trial.secret.open(trial.delivered(masked, LAYOUT)))
    beyond_any_value = 64 if name == "okamoto-uchiyama" else 0
    assert len(set(masks)) == 48
    assert max(masks).bit_length() >= key.capacity_bits + beyond_any_value


@pytest.mark.parametrize("name", RESIDUES)
def test_no_ciphertext_leaves_with_the_noise_that_it_came_with(name):
    """Otherwise whoever made its inputs could try out guesses at what was done to them."""
    key, twos = (trial := key_set(name)).server, np.full(48, 2)
    fresh = key.encrypt(ZEROS, 64)
    computed = {
        "received": key.load(key.export(fresh), LAYOUT),
        "a sum": key.add(fresh, fresh),
        "weighted": key.scale_rows(twos, fresh),
        "a product": key.tdot(np.diag(twos), fresh),
        "masked": key.mask(fresh)[0],
    }
    for what, own in computed.items():
        assert not {*numbers(key.export(own))} & {*unflatten(own.flat)}, what
    for encrypt in (key.encrypt, trial.secret.encrypt):
        assert len({*numbers(key.export(encrypt(ZEROS, 64)))}) == 48


@pytest.mark.parametrize("name", ["paillier", "damgard-jurik", "phe"])
def test_the_key_holder_cannot_tell_the_parity_of_weights_or_multipliers(name):
    """The noise from the table keeps a ciphertext's Jacobi symbol. Only full noise hides it."""
    key, ones = key_set(name).server, np.ones(48, np.int64)
    odd = next(c for c in range(2, 999) if gmpy2.jacobi(c, key.n) == -1)
    marked = key.load(odd.to_bytes(key.modulus.width, "little") * 48, LAYOUT)
    weighted, product = key.scale_rows(3 * ones, marked), key.tdot(np.diag(ones), marked)
    for own in (
        key.mask(weighted)[0],
        key.mask(key.add(marked, weighted))[0],
        product,
        key.add(marked, product),
    ):
        assert {gmpy2.jacobi(c, key.n) for c in numbers(key.export(own))} == {-1, 1}


def test_masking_pads_each_part_afresh_and_against_every_coalition():
    trial, layout, zeros = key_set("masking"), Layout(1, 50, 64), np.zeros((1, 50), np.int64)
    first, second = (trial.sent([zeros] * 3, 64) for _ in range(2))
    parts = [trial.server.load(data, layout) for data in (*first, *second)]
    assert len({word for part in parts for word in part.words.flat}) == 300
    total = reduce(trial.server.add, parts[:3])
    assert total.words.all()  # The server alone cannot read even the total.
    assert (
        len({*trial.secret.decrypt(trial.delivered(trial.server.mask(total)[0], layout)).flat})
        == 50
    )
    assert not {*trial.delivered(total, layout).words.flat} & {*total.words.flat}


def test_the_server_and_the_key_holder_together_cannot_read_one_partys_masked_part():
    trial, layout = key_set("masking"), Layout(1, 50, 64)
    part = trial.server.load(trial.sent([np.zeros((1, 50), np.int64)] * 3, 64)[0], layout)
    trial.secret.public.meet([trial.parties[0].introduce()])  # So it takes off just that pad.
    assert len({*trial.secret.decrypt(part).flat}) == 50


def test_bfv_publishes_no_secret_key_and_masks_and_refreshes_every_slot():
    tenseal, trial = pytest.importorskip("tenseal"), key_set("bfv")
    published = msgspec.msgpack.decode(trial.secret.public.to_bytes())
    assert not any(tenseal.context_from(part).has_secret_key() for part in published)
    layout, values = Layout(1, 3, 30), np.array([[1, 2, 3]])
    total = trial.total([values] * 3, 30)
    slots = trial.secret.every_slot(trial.delivered(total, layout))
    assert slots.tolist() == [3, 6, 9] + [0] * 4093
    slots = trial.secret.every_slot(trial.delivered(trial.server.mask(total)[0], layout))
    assert len(set(slots)) > 4090
    assert np.median(np.abs(slots)) > 2**37
    assert trial.server.export(total) != trial.server.export(total)


def sent(kind, *lists, to="party1"):
    log = []
    align(*lists, record=log.append)
    return [own.message for own in log if isinstance(own.message, kind) and to in own[:2]]


def test_the_server_does_not_see_where_in_a_file_the_common_ids_lie():
    people = [f"p{k:03}" for k in range(128)]
    flags = [sent(alignment.CommonIds, people, people[:64])[-1].flags for _ in range(2)]
    assert {int.from_bytes(own).bit_count() for own in flags} == {64}
    assert len({*flags, b"\xff" * 8 + bytes(8)}) == 3


def test_a_party_is_not_told_of_ids_that_only_some_others_have():
    lists = ["a", "b", "c"], ["a", "b", "x"], ["a", "c", "y"]
    for party in ("party1", "party2", "party3"):
        assert sent(alignment.CommonIds, *lists, to=party)[-1].flags[0].bit_count() == 1


def test_each_round_has_a_shuffle_of_its_own_which_the_key_holder_never_gets():
    log = []
    train(*synthetic("logistic"), record=log.append, model="logistic", max_rounds=3)
    shuffles = [own for own in log if isinstance(own.message, margins.Shuffle)]
    assert len({own.message.key for own in shuffles}) == 3
    assert {own.receiver for own in shuffles} == {"party1", "party2", "party3"}


def test_the_noise_beside_a_gradient_is_64_bits_wider_than_what_it_covers():
    options = {"model": "logistic", "max_rounds": 3, "round_form": "encrypted"}
    seen = record(*federation(*synthetic("logistic"), **options), readable=True)
    products = [own for own in seen.views["server"].unmasked.values() if own.shape[1] == 2]
    widest = encrypted_round.layout(seen.run.result.sizes, 0).bits - 2 - 64
    assert max(int(x).bit_length() for own in products for x in own.flat) >= widest + 62


@pytest.mark.parametrize("step", [0.0625, 0.1])
def test_with_steps_each_party_sends_only_whole_multiples(step):
    options = {"test_fraction": 0.2, "score_step": step, "margin_step": step}
    seen = record(*federation(*synthetic("logistic"), model="logistic", **options), readable=True)
    for role, kind in [
        ("party1", prediction.PartialMargins),
        ("key-holder", margins.ShuffledMargins),
    ]:
        multiples = np.concatenate(seen.views[role].opened(kind)) / step
        assert np.abs(multiples - multiples.round()).max() < 1e-9 < multiples.std()
    part, receipt = (
        seen.run.parties["party2"].part,
        seen.views["server"].first[prediction.PartialMargins, "party2"],
    )
    own = part.margins(seen.tables["party2"].take(seen.partition.test))
    assert np.frombuffer(receipt.data, "<i8").tolist() == np.rint(own / step).tolist()


def test_only_a_seed_in_one_process_makes_a_draw_repeat():
    job, _ = federation(*synthetic("ridge"), model="ridge", seed=7)
    assert (job.draw_seed, msgspec.structs.replace(job, networked=True).draw_seed) == (7, None)
    assert len({randomness.key_from_seed(None, "draw") for _ in range(3)}) == 3
    assert repr(Split(bytes(range(32)))) == "<Split>"
