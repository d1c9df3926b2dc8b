"""Each of sealed's masks, pads and shuffles, judged by what its receiver sees.

An attack of the audit must fail on the real protocol, and succeed once its protection is off.
"""

from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest
from federations import synthetic
from pairs import A, B, C, recorded, sealed
from scipy.stats import kstest

from secure_vfl.crypto.products import plain
from secure_vfl.crypto.transfer import extension
from secure_vfl.crypto.transfer.pads import NoPads
from secure_vfl.jobs import one_process
from secure_vfl.lab.audit import scenarios, sealed_outputs, sealed_wire
from secure_vfl.mpc import keys, pair
from secure_vfl.mpc.messages import Shares
from secure_vfl.net.nonces import Nonce
from secure_vfl.protocols.sealed import descent, objective
from secure_vfl.runtime.context import Observers

LATTICE = {"scheme": "lattice"}
JOB = {
    "coreset": 120,
    "max_rounds": 2,
    "test_fraction": 0.1,
    "parties": 3,
    "open_test_scores": True,
    "release_coefficients": True,
}


def run(**options):
    x, y = synthetic("ridge", rows=600)
    y = x[:, 0] + x[:, 0].std() * (y - y.mean()) / y.std() / 16
    return recorded(x, (y > np.median(y)).astype(int), **JOB | options)


@cache
def real():
    return run(**LATTICE, align="private")


def gains(attack, seen):
    return [(own.value - own.baseline) / (1 - own.baseline) for own in attack(seen)]


@pytest.mark.parametrize("attack", sealed_wire.ATTACKS, ids=lambda own: own.__name__)
def test_no_attack_on_the_messages_succeeds(attack):
    guessing = {
        sealed_wire.labels_from_entries: 0.9,
        sealed_wire.rows_drawn: 0.2,
        sealed_wire.rows_read: 0.15,
    }
    assert max(gains(attack, real())) < guessing.get(attack, 0.01)


def zeros(*shape):
    return np.zeros(shape, np.uint64)


def no_stream(*_):
    return SimpleNamespace(words=zeros, key=bytes)


@pytest.mark.parametrize(
    ("attack", "owner", "name", "value", "options"),
    [
        ("rows_drawn", extension.Streams, "take", lambda _, words: zeros(16, words), LATTICE),
        ("rows_drawn", None, "", None, {"align": "private"}),
        ("rows_read", pair, "Pads", NoPads, LATTICE),
        ("transfers_read", pair, "Pads", NoPads, LATTICE),
        ("labels_from_entries", pair, "Stream", no_stream, {"parties": 2}),
        ("multipliers_from_products", plain, "fresh_words", zeros, {}),
        ("parts_of_scores", keys, "Stream", no_stream, {}),
    ],
    ids=["streams", "cipher", "table pads", "pads", "shares", "masks", "pairwise pads"],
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
    monkeypatch.setattr(objective, "rotation_from", lambda _, d: np.eye(d))
    assert min(found()) > 0.7


def test_min_support_keeps_small_groups_labels_from_a_partner(rng):
    x, y = rng.normal(size=(400, 2)), rng.integers(2, size=400)
    x = np.hstack([x, np.eye(400, 20)])

    def found(**options):
        seen = recorded(x, y, parties=[[0], range(1, 22)], coreset="none", **options)
        return next(sealed_outputs.labels_of_small_groups(seen, granted=True)).value

    assert (found(min_support=0), found()) == (1, 0.5)


def test_a_thin_draw_would_show_its_picks_labels_so_its_coefficients_are_withheld(rng):
    levels = np.repeat(np.eye(100, 40), 20, axis=0)
    x, y = np.hstack([rng.normal(size=(2000, 1)), levels]), rng.integers(2, size=2000)
    job = {"parties": [[0], range(1, 41)], "max_rounds": 8, "release_coefficients": True}
    thin, oblivious, full = (
        recorded(x, y, coreset=size, sampler=sampler, **job)
        for size, sampler in [(150, "guided"), (1500, "uniform"), (1500, "guided")]
    )
    assert next(sealed_outputs.labels_of_small_groups(thin, granted=True)).value > 0.7
    assert next(sealed_outputs.labels_of_small_groups(thin)).value == 0.5
    assert "40 columns are too many for the 150 rows" in thin.run.parties[B].warnings[0]
    assert "drew only 675 rows for its 40 columns" in oblivious.run.parties[B].warnings[0]
    assert full.has_coefficients(B) and not oblivious.has_coefficients(B)
    assert not [*sealed_outputs.labels_of_small_groups(full), *full.run.parties[B].warnings]


def test_a_partners_coefficients_rank_the_labels_if_they_are_released():
    x, _ = synthetic("logistic")
    y = (x[:, 4] + x[:, 4].std() * np.sin(np.arange(300)) / 2 > np.median(x[:, 4])).astype(int)
    assert next(sealed_outputs.labels_from_coefficients(recorded(x, y))).value < 0.6
    seen = recorded(x, y, release_coefficients=True)
    assert next(sealed_outputs.labels_from_coefficients(seen)).value > 0.9


def test_the_audit_sets_its_controls_beside_the_run():
    found = [*scenarios.findings(real())]
    wire = [own for own in found if own.metric in ("share_exact", "share_unmasked")]
    assert {own.value for own in wire if own.scenario == "as run"} == {0}
    assert {own.value for own in wire if own.scenario != "as run"} == {1}
    assert sum(own.scenario == "if the gradients were not rotated" for own in found) == 2


def test_two_runs_with_one_seed_share_their_draw_and_no_secret():
    first, second = real(), run(**LATTICE, align="private")
    for name in (A, B, C):
        assert np.array_equal(*(own.views[name].held["draw"][0][1] for own in (first, second)))
    assert not np.array_equal(*(own.views[B].held["rotation"][0] for own in (first, second)))
    assert not {*first.views[A].received(Nonce)} & {*second.views[A].received(Nonce)}
    for kind in ("BaseTransfers", "Shares", "Tags"):
        came = ({*seen.views[A].held[f"{kind} from {B}"]} for seen in (first, second))
        assert not set.intersection(*came) - {b""}, kind


def test_a_rotation_is_uniform():
    turns = [objective.rotation_from(bytes([k] * 32), 3) for k in range(250)]
    assert np.allclose(turns[0] @ turns[0].T, np.eye(3), atol=1e-5)
    # On a sphere in three dimensions, each coordinate is uniform.
    assert all(
        kstest(own, "uniform", (-1, 2)).pvalue > 1e-4 for own in np.reshape(turns, (-1, 9)).T
    )


def test_what_is_opened_is_rotated_and_what_is_kept_is_coarse():
    seen = recorded(coreset="none", max_rounds=1)
    x = np.hstack([(own := seen.views[name].held["prepared"][0]).x @ own.basis for name in (B, A)])
    gradient, opened = x.T @ own.misfit, seen.views[A].opened(Shares)[0][:-1]
    assert np.linalg.norm(opened) == pytest.approx(np.linalg.norm(gradient), rel=0.05)
    assert np.abs(opened - gradient).max() > 0.01 * np.linalg.norm(gradient)
    seen = recorded(coreset="none", max_rounds=3, release_coefficients=True)
    (block,) = seen.views[B].held["opened own-coefficients"]
    assert block.any() and not (block * 2**18 % 1).any()


def test_the_anchor_and_a_pass_open_only_a_rotated_and_blurred_gradient():
    seen = recorded(coreset=60, max_rounds=1, refine=1)
    own = [seen.views[name].held["prepared"][0] for name in (B, A)]
    x, rotation = np.hstack([x.x @ x.basis for x in own]), seen.views[B].held["rotation"][0]
    gradient = x.T @ own[1].misfit + np.append(
        [0] * 3, own[1].penalty_rows.T[:-1] @ own[1].penalty_rows[:, -1]
    )
    for place in (0, 2):  # The anchor, and the pass at a point that no round has moved.
        opened = seen.views[A].opened(Shares)[place][:-1]
        assert opened == pytest.approx(rotation @ gradient, abs=0.02)
        assert np.abs(opened - gradient).max() > 0.01 * np.linalg.norm(gradient)
        came = np.frombuffer(seen.views[A].held[f"Shares from {B}"][place], np.uint64)
        assert not (came % 16).any()


def test_in_a_pass_the_label_party_gets_only_padded_shares_of_a_further_partner():
    held = recorded(parties=3, coreset="none", max_rounds=1).views[A].held[f"Shares from {C}"]
    in_a_pass = recorded(parties=3, coreset=60, max_rounds=1, refine=1).views[A].held
    for came in (held, in_a_pass[f"Shares from {C}"]):
        values = np.frombuffer(b"".join(came), np.int64) / 2**63
        assert len(values) > 300 and kstest(values, "uniform", (-1, 2)).pvalue > 1e-6


def test_each_fit_has_a_rotation_of_its_own_and_each_class_a_draw():
    x, _ = synthetic("ridge")
    seen = recorded(x, np.arange(300) % 3, coreset=60, max_rounds=1, **{"lambda": [1, 2]})
    assert len({own.tobytes() for own in seen.views[B].held["rotation"]}) == 6
    assert len({own[1].tobytes() for own in seen.views[B].held["draw"]}) == 3


def test_no_point_beyond_the_reach_is_tried():
    assert 63 < np.linalg.norm(descent.allowed(np.full(9, 1e6))) <= 64


def test_partners_draw_in_secret_orders_of_their_own():
    seen = recorded(*synthetic("ridge", 1280), 3, "ridge", coreset=400, sampler="uniform")
    first, second = (seen.views[name].held["draw"][0][1] for name in (B, C))
    assert np.diff(first).std() > 0.5 * np.diff(first).mean()  # In the file's order they are even.
    assert len({*first} & {*second}) < 20


def test_the_sizes_of_messages_follow_from_public_numbers():
    def sizes(seed):
        log = []
        job = sealed(*synthetic("logistic", seed=seed), 3, coreset=60, max_rounds=2, seed=seed)
        one_process.train(*job, "", Observers(record=log.append))
        return sorted((x.sender, x.receiver, type(x.message).__name__, x.size) for x in log)

    assert sizes(1) == sizes(2)
