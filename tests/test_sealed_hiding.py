"""Each of sealed's masks, pads and shuffles, judged by what its receiver sees.

An attack of the audit must fail on the real protocol, and succeed once its protection is off.
"""

from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest
from federations import SHORT_KEY, synthetic
from pairs import A, B, C, between, recorded, sealed
from scipy.stats import kstest

from secure_vfl.crypto import randomness
from secure_vfl.crypto.bigint import batch
from secure_vfl.crypto.bigint.ring import unflatten
from secure_vfl.crypto.keyset import KeySet
from secure_vfl.crypto.registry import SCHEMES
from secure_vfl.crypto.residues import ResidueKey
from secure_vfl.crypto.scheme import Layout
from secure_vfl.crypto.transfer.pads import NoPads
from secure_vfl.jobs import one_process
from secure_vfl.lab.audit import scenarios, sealed_outputs, sealed_wire
from secure_vfl.lab.audit.recording import record
from secure_vfl.protocols.intersection import CommonIds
from secure_vfl.protocols.roles import Nonce
from secure_vfl.protocols.sealed import (
    alignment,
    descent,
    gather,
    keys,
    objective,
    pair,
    passes,
    products,
)
from secure_vfl.protocols.sealed.gather import AllRows, MaskedPicks
from secure_vfl.protocols.sealed.pair import SeedReply, SeedRequest
from secure_vfl.protocols.sealed.products import MaskedProduct
from secure_vfl.protocols.sealed.ranges import POINT, ROTATION, Ranges
from secure_vfl.protocols.sealed.roles import Shares
from secure_vfl.runtime.context import Observers

JOB = {"coreset": 120, "max_rounds": 2, "test_fraction": 0.1, "parties": 3}


def run(**options):
    x, y = synthetic("ridge", rows=600)
    y = x[:, 0] + x[:, 0].std() * (y - y.mean()) / y.std() / 16
    return recorded(x, (y > np.median(y)).astype(int), **JOB | options)


@cache
def real():
    return run(**SHORT_KEY)


def gains(attack, seen):
    return [(own.value - own.baseline) / (1 - own.baseline) for own in attack(seen)]


@pytest.mark.parametrize("attack", sealed_wire.ATTACKS, ids=lambda own: own.__name__)
def test_no_attack_on_the_messages_succeeds(attack):
    chance = 0.9 if attack is sealed_wire.labels_from_entries else 0.01  # It has 18 picks to rank.
    assert max(gains(attack, real())) < chance


def narrow(width):
    return lambda bits, *shape: randomness.fresh_integers(width, *shape)


def no_noise(key, count):
    return batch.fixed_powers(key.modulus, key.noise_base, 0 * key.random_exponents(count))


def zeros(*shape):
    return np.zeros(shape, np.uint64)


@pytest.mark.parametrize(
    ("attack", "owner", "name", "value", "options"),
    [
        ("rows_drawn", gather, "fresh_integers", narrow(64), {}),
        ("rows_drawn", ResidueKey, "flooding_noise", no_noise, SHORT_KEY),
        ("streams_read", None, "", None, {}),
        ("transfers_read", pair, "Pads", NoPads, SHORT_KEY),
        ("labels_from_entries", pair, "fresh_words", zeros, {"parties": 2}),
        ("multipliers_from_products", products, "fresh_integers", narrow(64), SHORT_KEY),
        ("parts_of_scores", keys, "Stream", lambda _: SimpleNamespace(words=zeros), {}),
    ],
    ids=["masks", "noise", "cipher", "pads", "shares", "wide masks", "pairwise pads"],
)
def test_each_attack_succeeds_without_its_protection(
    monkeypatch, attack, owner, name, value, options
):
    if owner:
        monkeypatch.setattr(owner, name, value)
    assert min(gains(getattr(sealed_wire, attack), run(**options))) > 0.9


def test_the_rotation_hides_the_gram_matrix_but_not_its_strongest_correlation(monkeypatch):
    x, y = synthetic("ridge", rows=2000, columns=12)
    x[:, 6:9] += 2 * x[:, :3] * x[:, 6:9].std(axis=0) / x[:, :3].std(axis=0)

    def found():
        seen = recorded(x, y, model="ridge", coreset="none")
        return [own.value for own in sealed_outputs.from_gradients(seen)]

    gram, column, strongest = np.median([found() for _ in range(11)], axis=0)
    assert gram < 0.2 and column < 0.4 and strongest > 0.8
    monkeypatch.setattr(objective, "rotation_from", lambda _, d: np.eye(d, dtype=int) << ROTATION)
    assert min(found()) > 0.7


def test_min_support_keeps_small_groups_labels_from_a_partner(rng):
    x, y = rng.normal(size=(400, 2)), rng.integers(2, size=400)
    x = np.hstack([x, np.eye(400, 20)])

    def found(**options):
        seen = recorded(x, y, parties=[[0], range(1, 22)], coreset="none", **options)
        return next(sealed_outputs.labels_of_small_groups(seen)).value

    assert (found(min_support=0), found()) == (1, 0.5)


def test_a_thin_draw_shows_its_picks_labels_and_gets_a_warning(rng):
    levels = np.repeat(np.eye(100, 40), 20, axis=0)
    x, y = np.hstack([rng.normal(size=(2000, 1)), levels]), rng.integers(2, size=2000)
    thin, full = (recorded(x, y, [[0], range(1, 41)], coreset=m, max_rounds=8) for m in (150, 1500))
    assert next(sealed_outputs.labels_of_small_groups(thin)).value > 0.75
    assert "party2 draws only 45 rows for its 40 columns" in thin.run.parties[A].warnings[0]
    assert not [*sealed_outputs.labels_of_small_groups(full), *full.run.parties[A].warnings]


def test_a_partners_coefficients_rank_the_labels_if_its_columns_do():
    x, _ = synthetic("logistic")
    y = (x[:, 4] + x[:, 4].std() * np.sin(np.arange(300)) / 2 > np.median(x[:, 4])).astype(int)
    assert next(sealed_outputs.labels_from_coefficients(recorded(x, y))).value > 0.9


def test_the_audit_sets_its_controls_beside_the_run():
    found = [*scenarios.findings(real())]
    wire = [own for own in found if own.metric in ("share_exact", "share_unmasked")]
    assert {own.value for own in wire if own.scenario == "as run"} == {0}
    assert {own.value for own in wire if own.scenario != "as run"} == {1}
    assert sum(own.scenario == "if the gradients were not rotated" for own in found) == 2


def test_every_returned_slot_has_a_mask_64_bits_beyond_its_bound():
    seen = real()
    plan = gather.schedule_for(Ranges(seen.run.result.sizes, True), seen.views[A].gathered[0].key)
    widest = max(x.bit_length() for x in seen.views[A].held[f"picks of {B}"][0].ravel())
    assert widest >= plan.packings[-1].room + 64

    async def step(link, share):
        bits, cipher = products.slot_bits(3), link.me.cipher_of(B)
        if link.is_a:
            held = await products.receive_share(link, share.shape, bits)
            product = await cipher.tdot(np.full((1, 40), 3), held)
            return await products.send_product(link, product, 1)
        await products.send_share(link, share, bits)
        slots = Layout(40, cipher.slots(bits), bits)
        masked = await cipher.receive(await link.channel(), MaskedProduct, slots)
        return link.me.secret.decrypt(masked.value)

    slots = between(step, [zeros(1, 1)] * 2)[1]
    assert slots.shape[1] > 1 and len(set(slots.ravel())) == slots.size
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


def test_a_share_of_a_table_is_uniform_and_its_transfers_are_fresh():
    async def step(link, _):
        chosen = await link.pick(zeros(400, 6))
        entries = await link.entry(chosen, lambda: zeros(400, 64, 1), 1, np.uint64)
        return entries, await link.flags(chosen, lambda: zeros(400, 1, 1), 1)

    entries, flags = between(step, [None, None])[1]
    assert len(np.unique(entries)) == 400 and 0.35 < flags.mean() < 0.65


def test_two_runs_with_one_seed_share_their_draw_and_no_secret():
    first, second = real(), run(**SHORT_KEY)
    for name in (A, B, C):
        assert np.array_equal(*(own.views[name].held["draw"][0][1] for own in (first, second)))
    assert not np.array_equal(*(own.views[B].held["rotation"][0] for own in (first, second)))
    for kind in (Nonce, SeedRequest, SeedReply, Shares):
        assert not {*first.views[A].received(kind)} & {*second.views[A].received(kind)}, kind


def test_a_reply_to_the_same_request_is_fresh(monkeypatch):
    request = pair.base.ask(randomness.Stream(bytes(32)))
    monkeypatch.setattr(pair.base, "ask", lambda _: request)
    seen = recorded(*synthetic("ridge", 30, 2), model="ridge", max_rounds=1, **SHORT_KEY)
    assert seen.views[A].received(SeedReply) != seen.views[B].received(SeedReply)


def test_a_rotation_is_uniform():
    turns = [objective.rotation_from(bytes([k] * 32), 3) / 2**ROTATION for k in range(250)]
    assert np.allclose(turns[0] @ turns[0].T, np.eye(3), atol=1e-5)
    # On a sphere in three dimensions, each coordinate is uniform.
    assert all(
        kstest(own, "uniform", (-1, 2)).pvalue > 1e-4 for own in np.reshape(turns, (-1, 9)).T
    )


def test_what_is_opened_is_rotated_and_what_is_released_is_coarse():
    seen = recorded(coreset="none", max_rounds=1)
    x = np.hstack([(own := seen.views[name].held["prepared"][0]).x @ own.basis for name in (B, A)])
    gradient, opened = x.T @ own.misfit, seen.views[A].opened(Shares)[0][:-1]
    assert np.linalg.norm(opened) == pytest.approx(np.linalg.norm(gradient), rel=0.05)
    assert np.abs(opened - gradient).max() > 0.01 * np.linalg.norm(gradient)
    released = np.frombuffer(seen.views[B].received(Shares)[-1].words, np.uint64)
    assert not (released % 2 ** (ROTATION + 4)).any()


def test_a_pass_opens_only_a_rotated_and_blurred_gradient():
    seen = recorded(coreset=60, max_rounds=1, refine=1)
    own = [seen.views[name].held["prepared"][0] for name in (B, A)]
    x, rotation = np.hstack([x.x @ x.basis for x in own]), seen.views[B].held["rotation"][0]
    gradient = x.T @ own[1].misfit + np.append(
        [0] * 3, own[1].penalty_rows.T[:-1] @ own[1].penalty_rows[:, -1]
    )
    opened = seen.views[A].opened(Shares)[1][:-1]
    assert opened == pytest.approx(rotation @ gradient / 2**ROTATION, abs=0.02)
    assert np.abs(opened - gradient).max() > 0.01 * np.linalg.norm(gradient)
    assert not (np.frombuffer(seen.views[A].received(Shares)[1].words, np.uint64) % 16).any()


def test_in_a_pass_the_label_party_gets_only_padded_shares_of_a_further_partner(monkeypatch):
    handed, held = passes.Passes._handed, []

    async def spy(self, share, name):
        found = await handed(self, share, name)
        held.extend(found.view(np.int64).tolist() * self.me.has_label)
        return found

    monkeypatch.setattr(passes.Passes, "_handed", spy)
    recorded(parties=3, coreset=60, max_rounds=1, refine=1)
    assert len(held) > 300 and kstest(np.array(held) / 2**63, "uniform", (-1, 2)).pvalue > 1e-6


def test_each_fit_has_a_rotation_of_its_own_and_each_class_a_draw():
    x, _ = synthetic("ridge")
    seen = recorded(x, np.arange(300) % 3, coreset=60, max_rounds=1, **{"lambda": [1, 2]})
    assert len({own.tobytes() for own in seen.views[B].held["rotation"]}) == 6
    assert len({own[1].tobytes() for own in seen.views[B].held["draw"]}) == 3


def test_no_point_beyond_the_reach_is_tried():
    assert 63 < np.linalg.norm(descent.whole(np.full(9, 1e6))) / 2**POINT <= 64


def test_partners_draw_in_secret_orders_of_their_own():
    seen = recorded(*synthetic("ridge", 1280), 3, "ridge", coreset=400, sampler="uniform")
    first, second = (seen.views[name].held["draw"][0][1] for name in (B, C))
    assert np.diff(first).std() > 0.5 * np.diff(first).mean()  # In the file's order they are even.
    assert len({*first} & {*second}) < 20


def test_no_pick_is_returned_before_every_stream_has_ended(monkeypatch):
    monkeypatch.setattr(gather, "STEP_BYTES", 1000)
    log = []
    one_process.train(*sealed(coreset=60, max_rounds=1), "", Observers(record=log.append))
    kinds = [type(own.message) for own in log if isinstance(own.message, AllRows | MaskedPicks)]
    assert kinds.count(AllRows) > 4 and AllRows not in kinds[kinds.index(MaskedPicks) :]


def test_the_sizes_of_messages_follow_from_public_numbers():
    def sizes(seed):
        log = []
        job = sealed(*synthetic("logistic", seed=seed), 3, coreset=60, max_rounds=2, seed=seed)
        one_process.train(*job, "", Observers(record=log.append))
        return sorted((x.sender, x.receiver, type(x.message).__name__, x.size) for x in log)

    assert sizes(1) == sizes(2)


def test_scores_are_rounded_at_each_partner():
    seen = recorded(coreset=60, test_fraction=0.5, max_rounds=2)
    margins = seen.run.parties[B].part.margins(seen.tables[B].take(seen.split()[1]))
    assert np.array_equal(seen.views[A].held["parts"][0][0].view(np.int64), np.rint(16 * margins))


def test_partners_return_the_label_partys_ids_in_a_fresh_order(monkeypatch):
    used = []
    monkeypatch.setattr(alignment, "Stream", lambda x: used.append(x) or randomness.Stream(x))
    job, tables = sealed(parties=3, align="private", max_rounds=1)
    tables[C] = tables[C].take(np.arange(150))
    for seen in (record(job, tables) for _ in "12"):
        shuffled, in_order = (seen.views[name].received(CommonIds)[-1].flags for name in (B, A))
        assert seen.run.result.sizes.rows == 150 and shuffled != in_order
        assert used[-1] not in [own.words for own in seen.views[A].received(Shares)]
    assert used[0] == used[1] != used[2]
