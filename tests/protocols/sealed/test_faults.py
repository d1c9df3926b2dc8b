"""Sealed against a peer that breaks a rule, and between programs that fail and start again."""

import base64
import json
import os
import signal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from bad_peers import misbehave
from federations import SHORT_KEY, flags, synthetic
from pairs import A, B, C, sealed
from sites import FILES, PLAIN, REPORTS, threads

from secure_vfl import CapacityError, DataError, ProtocolError
from secure_vfl.crypto.transfer import base
from secure_vfl.jobs import one_process
from secure_vfl.mpc.messages import (
    BaseTransfers,
    Choices,
    Codes,
    EncryptedShare,
    MaskedProduct,
    Offers,
    OwnKeys,
    Shares,
    Store,
    Tags,
)
from secure_vfl.protocols.intersection import IdCounts
from secure_vfl.protocols.results import ModelName
from secure_vfl.protocols.sealed import descent, model, objective, prepare, ranges, release, rounds
from secure_vfl.protocols.sealed.agreement import Extremes, Weighing
from secure_vfl.protocols.sealed.leaks import NextPass, NextRound
from secure_vfl.protocols.sealed.ranges import Bound, Ranges
from secure_vfl.protocols.split import OwnRows, OwnWidth

X, Y = synthetic("logistic", rows=60)
SMALL = {"coreset": 30, "max_rounds": 1, "test_fraction": 0.2}


def run(x=X, y=Y, **options):
    return one_process.train(*sealed(x, y, **SMALL | options), "id")


def change(**makers):
    return lambda message, _: {name: make(getattr(message, name)) for name, make in makers.items()}


def shorter(data):
    return data[:-1]


def blank(data):
    return bytes(len(data))


UNSIGNED, UNDUE = "that party2 did not sign", "something other than"
WRONG, PRIVATE = "of the wrong size", {"align": "private"}
BREACHES = [
    (B, OwnKeys, change(point=blank), UNSIGNED, {}),
    (
        B,
        OwnKeys,
        change(public=lambda x: x[:20] + bytes([x[20] ^ 1]) + x[21:]),
        UNSIGNED,
        SHORT_KEY,
    ),
    (B, OwnRows, change(count=lambda x: x + 1), "different numbers of rows", {}),
    (B, BaseTransfers, change(data=shorter), WRONG, SHORT_KEY),
    (B, BaseTransfers, change(data=blank), "no point of the group", SHORT_KEY),
    (B, EncryptedShare, change(data=blank), "party2 sent a bad EncryptedShare", SHORT_KEY),
    (A, MaskedProduct, change(ciphertexts=lambda x: x + 1), WRONG, {}),
    (A, MaskedProduct, change(data=shorter), WRONG, {}),
    (B, Choices, change(data=lambda x: x + x), WRONG, {}),
    (A, Offers, change(data=shorter), WRONG, {}),
    (A, Codes, change(data=shorter), WRONG, PRIVATE),
    (B, Tags, change(data=shorter), WRONG, PRIVATE),
    (C, Store, change(data=shorter), WRONG, PRIVATE | {"parties": 3}),
    (B, IdCounts, change(counts=lambda x: x + x), "several counts", PRIVATE),
    (A, Weighing, change(spread=lambda _: 33), UNDUE, {"class_weight": "balanced"}),
    (B, Extremes, change(halvings=lambda _: 128), UNDUE, {}),
    (B, Shares, change(data=shorter), WRONG, {}),
    (C, Shares, change(data=shorter), WRONG, {"parties": 3}),
]


@pytest.mark.parametrize(
    ("sender", "kind", "script", "complaint", "options"),
    BREACHES,
    ids=[f"{own[1].__name__}: {own[3]}" for own in BREACHES],
)
def test_a_bad_message_is_refused(monkeypatch, sender, kind, script, complaint, options):
    misbehave(monkeypatch, sender, kind, script)
    with pytest.raises(ProtocolError, match=complaint):
        run(**options)


def test_the_label_party_cannot_swap_a_key_that_it_passes_on(monkeypatch):
    misbehave(monkeypatch, A, OwnKeys, change(point=lambda x: x[::-1]), to=C, nth=0)
    with pytest.raises(ProtocolError, match=UNSIGNED):
        run(parties=3)


def test_the_partner_serves_no_more_rounds_than_were_agreed(monkeypatch):
    misbehave(monkeypatch, A, NextRound, change(another=lambda _: True))
    with pytest.raises(ProtocolError, match="more rounds than were agreed"):
        run()


@pytest.mark.parametrize("partner", [B, C])
@pytest.mark.parametrize(("nth", "what"), [(1, "anchors"), (3, "passes")])
def test_nor_does_any_partner_serve_more_passes(monkeypatch, partner, nth, what):
    misbehave(monkeypatch, A, NextPass, change(another=lambda _: True), to=partner, nth=nth)
    with pytest.raises(ProtocolError, match=f"more {what} than were agreed"):
        run(parties=3, refine=1)


def test_too_many_columns_or_cells_are_refused_before_any_row_is_sent(monkeypatch):
    monkeypatch.setattr(prepare, "prepared", None)
    monkeypatch.setattr(ranges, "MOST_CELLS", 100)
    with pytest.raises(CapacityError, match="cells to seal"):
        run()
    misbehave(monkeypatch, B, OwnWidth, change(columns=lambda _: 2000))
    with pytest.raises(DataError, match="the limit is"):
        run()


def test_a_key_that_is_too_short_is_refused_before_any_row_is_sent(monkeypatch):
    monkeypatch.setattr(prepare, "prepared", None)
    with pytest.raises(CapacityError, match="bits"):
        run(**SHORT_KEY | {"scheme": "okamoto-uchiyama"})


def test_a_party_sends_no_row_beyond_its_bound(monkeypatch):
    basis = prepare._basis
    monkeypatch.setattr(prepare, "_basis", lambda gram: 1.2 * basis(gram))
    with pytest.raises(CapacityError, match="whitened rows are beyond their public bound"):
        run(coreset="none", **{"lambda": 0})


def test_a_start_that_is_too_bold_is_shrunk_and_a_wild_one_refused(monkeypatch):
    newton = prepare.newton
    monkeypatch.setattr(prepare, "newton", lambda *own: 1000 * newton(*own))
    assert run(**{"lambda": 0}).result.fit.rounds == 1
    with pytest.raises(CapacityError, match="penalty's rows are beyond"):
        run()
    assert run(*synthetic("ridge", rows=60), model="ridge").result.fit.rounds == 1
    monkeypatch.setattr(Ranges, "offsets", Bound(0.5, 0.25))
    with pytest.raises(CapacityError, match="margins of its own fit are beyond"):
        run(*synthetic("ridge", rows=60), model="ridge")


def test_a_draw_of_one_class_is_an_error():
    x, _ = synthetic("logistic", rows=3000)
    with pytest.raises(DataError, match="its own draw has"):
        run(x, 1 * (np.arange(3000) < 5), sampler="uniform")


def test_prediction_refuses_mixed_models_other_rows_and_wild_cells(monkeypatch):
    parts = {name: own.part for name, own in run(max_rounds=4).parties.items()}
    wild, tables = X.copy(), sealed(X, Y)[1]
    wild[0, 5] = 2e30
    with pytest.raises(CapacityError, match=r"position 0: .* beyond its agreed bound"):
        one_process.predict(parts, sealed(wild, Y)[1])
    with pytest.raises(ProtocolError, match="different numbers of rows"):
        one_process.predict(parts, tables | {B: tables[B].take(np.arange(50))})
    misbehave(monkeypatch, B, ModelName, change(run=lambda _: "another"))
    with pytest.raises(DataError, match="different runs"):
        one_process.predict(parts, tables)


# Between programs on loopback.

JOB = ["--id", "id", "--label", "y", "--model", "logistic", "--protocol", "sealed", "--seed", 1]
OPEN = ["--release-coefficients", "--open-test-scores"]
TWO = {name: FILES[name] for name in ("bank", "shop")}


def saved(role):
    path = Path(f"f/{role}/checkpoint.json")
    return json.loads(path.read_text()) if path.exists() else {}


def near(results, together, tolerance):
    return all(
        own["coefficients"][name] == pytest.approx(together["coefficients"][name], abs=tolerance)
        for name, own in results.items()
    )


def test_two_processes_train_and_predict_with_no_other_role(cli, address, programs):
    job = [*flags(TWO), *JOB, "--coreset", "none", *OPEN]
    cli.ok("init", "f", "--address", address, *job, "--tol", 1e-7)
    assert sorted(path.name for path in Path("f").iterdir() if path.is_dir()) == [*TWO]
    assert cli.json("run", "f/shop", "--check")["listener"] == "bank"
    programs.start(roles=TWO, timeout=30)
    apart = programs.results()
    assert near(apart, cli.json("train", *job, *PLAIN, "--tol", 1e-7), 1e-3)
    assert [list(own["coefficients"]) for own in apart.values()] == [["bank"], ["shop"]]
    assert apart["bank"]["test"]["auc"] > 0.5 and apart["shop"]["test"] == {}
    assert not saved("bank") and not saved("shop")
    programs.start("--predict", roles=TWO, timeout=30)
    assert [own["rows"] for own in programs.results().values()] == [144, 152]  # Found, and asked.
    written = sorted(path.as_posix() for path in Path("f").glob("*/*.csv"))
    assert written == ["f/bank/predictions.csv", "f/bank/test-scores.csv"]


@pytest.mark.parametrize(
    ("victim", "fault"),
    [("bank", signal.SIGKILL), ("shop", signal.SIGSTOP), ("telco", signal.SIGKILL)],
)
def test_a_fault_is_named_by_every_party(cli, address, programs, monkeypatch, victim, fault):
    cli.ok("init", "f", "--address", address, *flags(FILES), *JOB, *PLAIN, "--coreset", 60)
    programs.start(roles=[victim], timeout=30)
    silence = 2 if fault == signal.SIGSTOP else 60
    at, struck = objective.Objective.at, []

    async def strike(*arguments):
        struck.append(os.kill(programs.running[victim].pid, fault))
        return await at(*arguments)

    monkeypatch.setattr(objective.Objective, "at", strike)
    with threads(*(name for name in FILES if name != victim), silence=silence) as running:
        pass
    assert struck
    for own in running.values():
        assert isinstance(own.exception(), ProtocolError) and victim in str(own.exception())


@pytest.fixture
def broken(cli, address, monkeypatch):
    """The checkpoints of a job that stopped after its anchor and one round."""

    monkeypatch.setattr(release, "why_withheld", lambda *_: "")  # The tables are short.

    def start(*options):
        job = [*flags(FILES), *JOB, "--coreset", 60, "--tol", 1e-7, *OPEN, *options]
        cli.ok("init", "f", "--address", address, *job)
        allowed = descent.allowed

        def cut(point):
            if len(saved("bank")["reports"]) == 2:
                raise ProtocolError("a power cut")
            return allowed(point)

        with monkeypatch.context() as patch:
            patch.setattr(descent, "allowed", cut)
            with threads(*FILES) as running:
                assert "power cut" in str(running["bank"].exception())
        return {path: path.read_bytes() for path in Path("f").glob("*/checkpoint.json")}

    return start


def again(checkpoints):
    for path, data in checkpoints.items():
        path.write_bytes(data)
    with threads(*FILES) as running:
        return {name: own.result() for name, own in running.items()}


def test_a_restart_keeps_the_draw_and_the_rotation_and_nothing_else(broken, monkeypatch):
    requests, ask = [], base.ask
    monkeypatch.setattr(base, "ask", lambda x: requests.append(ask(x)) or requests[-1])
    checkpoints = broken("--max-rounds", 4)
    assert {path.stat().st_mode & 0o777 for path in checkpoints} == {0o600}
    assert [bool(saved(name)["sealed"]["rotation_key"]) for name in FILES] == [False, True, False]
    assert [len(saved(name)["reports"]) for name in FILES] == [2, 0, 0]
    first, second = again(checkpoints), again(checkpoints)
    assert "Resumed after round 2" in first["bank"]["notes"][0]
    assert "Resumed, with the same draw." in first["shop"]["notes"]
    assert all(near({name: first[name]}, second[name], 1e-3) for name in FILES)
    assert len({own.points for own in requests}) == len(requests) >= 18


def test_a_resumed_fit_ends_where_an_unbroken_one_does(broken):
    checkpoints = broken(*PLAIN)
    resumed, state = again(checkpoints), json.loads(checkpoints[Path("f/bank/checkpoint.json")])
    unbroken = again(
        checkpoints | {Path("f/bank/checkpoint.json"): json.dumps(state | {"reports": []}).encode()}
    )
    assert all(near({name: resumed[name]}, unbroken[name], 2e-3) for name in FILES)


def test_all_start_afresh_unless_all_can_resume(broken, cli, monkeypatch):
    def afresh(checkpoints):
        (said,) = {"Started afresh" in str(own["notes"]) for own in again(checkpoints).values()}
        return said

    checkpoints, shop = broken(*PLAIN), Path("f/shop/checkpoint.json")
    shop.unlink()
    assert afresh({path: data for path, data in checkpoints.items() if path != shop})
    shared = Path("f/bank/federation.toml").read_text()
    for text in (shared.replace("lambda = 1.0", "lambda = 2.0"), shared):
        for role in FILES:
            Path(f"f/{role}/federation.toml").write_text(text)
        assert afresh(checkpoints) == (text != shared)
    pd.read_csv("telco.csv").assign(x4=lambda table: table.x4**2).to_csv("telco.csv", index=False)
    assert afresh(checkpoints)


def test_a_seed_fixes_no_real_draw_and_the_rotation_is_gone_before_the_model_is_kept(
    broken, monkeypatch
):
    broken(*PLAIN)
    first, kept, left = saved("shop")["sealed"], model.kept, []
    for path in Path("f").glob("*/checkpoint.json"):
        path.unlink()
    keys, draw = [], prepare.draw
    monkeypatch.setattr(prepare, "draw", lambda *given: keys.append(given[-1]) or draw(*given))

    async def spy(sealed_objective, t):
        if sealed_objective.session.name == "shop":
            left.append(saved("shop"))
        return await kept(sealed_objective, t)

    monkeypatch.setattr(model, "kept", spy)
    again({})
    assert left == [{}] and len(keys) == 3 and base64.b64decode(first["draw_key"]) not in keys


def test_every_party_shows_its_progress(cli, address):
    cli.ok("init", "f", "--address", address, *flags(FILES), *JOB, *PLAIN, "--coreset", 60)
    again({})
    assert REPORTS.count("align: comparing the sets of IDs") == len(FILES)
    for words in ("starting round 1", "serving 1 of", "waiting for bank and shop", "gathering"):
        assert any(words in line for line in REPORTS), words


def test_a_break_after_a_fit_was_kept_brings_no_second_one_under_its_rotation(
    cli, address, monkeypatch
):
    cli.ok("init", "f", "--address", address, *flags(FILES), *JOB, *PLAIN, "--coreset", 60, *OPEN)

    def cut(*_):
        raise ProtocolError("a power cut")

    with monkeypatch.context() as patch:
        patch.setattr("secure_vfl.protocols.results.of_training", cut)
        with threads(*FILES) as running:
            assert all(own.exception() for own in running.values())
    monkeypatch.setattr(rounds, "steer", None)
    assert again({})["bank"]["test"]["auc"] > 0.5
