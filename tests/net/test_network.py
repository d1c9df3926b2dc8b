"""Separate programs on loopback."""

import asyncio
import contextlib
import json
import os
import random
import signal
import socket
import ssl
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import msgspec
import numpy as np
import pandas as pd
import pytest
from federations import PAPERS_FLAGS, federation, flags, synthetic
from sites import FILES, PLAIN, ROLES, member, threads, until_only_missing

from secure_vfl.crypto.signatures import trial_credentials
from secure_vfl.errors import ProtocolError
from secure_vfl.jobs import one_process
from secure_vfl.jobs.batch import Asked
from secure_vfl.jobs.member_scoring import predict
from secure_vfl.jobs.member_training import train
from secure_vfl.lab.report.model_page import model_page
from secure_vfl.net import frames
from secure_vfl.net.frames import HEADER, MAX_FRAME, FrameError, Kind, frame
from secure_vfl.net.handshake import Hello
from secure_vfl.net.wire import Wire
from secure_vfl.protocols.mediated.resume import Fingerprint
from secure_vfl.protocols.mediated.samplers.scored import Total
from secure_vfl.protocols.mediated.trainers import shuffled
from secure_vfl.runtime.context import Observers
from secure_vfl.runtime.networked import hello_for
from secure_vfl.stores import folders

JOB = [*flags(FILES), "--id", "id", "--label", "y", "--model", "logistic", "--seed", 1]
JOB += PAPERS_FLAGS
SHORT_KEY = ["--key-bits", 512, "--insecure-short-key"]


def dial(address, context=None):
    for _ in range(400):
        with contextlib.suppress(ConnectionRefusedError):
            plain = socket.create_connection(folders.parse_address(address), timeout=20)
            return context.wrap_socket(plain) if context else plain
        time.sleep(0.05)
    raise AssertionError("the server never listened")


def greeting(role):
    return frame(
        Kind.LAST, msgspec.msgpack.encode(hello_for(member(role).folder.federation, "train"))
    )


def test_five_processes_get_the_model_and_the_bytes_of_one(cli, address, programs):
    job = [*JOB, *SHORT_KEY, "--coreset", "none", "--sum-scheme", "masking", "--score-step", 0.25]
    cli.ok("init", "f", "--address", address, *job)
    programs.start(roles=ROLES[::-1], timeout=30)
    apart, together = programs.results(), cli.json("train", *job, "--out", "model")
    assert apart["server"]["rows"] == together["rows"] < 120
    assert {x: apart[x]["coefficients"][x] for x in FILES} == together["coefficients"]
    assert sum(apart[x]["intercept"] for x in FILES) == pytest.approx(together["intercept"])
    assert (apart["bank"]["test"], apart["shop"]["test"]) == (together["test"], {})
    aligned = cli.json("train", *job, "--align", "private")["bytes"]["by_phase"]
    for phase in ("align", "train", "predict"):
        assert apart["server"]["bytes"]["by_phase"][phase] == aligned[phase]
    assert [path.parent.name for path in sorted(Path("f").glob("*/*.model.json"))] == [*FILES]
    assert {path.stat().st_mode & 0o777 for path in Path("f").glob("*/*.key")} == {0o600}

    records = {x: json.loads(Path(f"f/{x}/record.json").read_text()) for x in ROLES}
    digest = cli.json("run", "f/shop", "--check")["job_digest"]
    run = json.loads(Path("f/shop/shop.model.json").read_text())["run"]
    for role, record in records.items():
        assert (record["role"], record["run"], record["job_digest"]) == (role, run, digest)
        assert all(record[x] == together[x] for x in ("rows", "test_rows", "coreset_rows"))
        assert record["disclosures"] == apart["server"]["disclosures"]
        assert record.get("test", {}) == (together["test"] if role == "bank" else {})
    assert [list(own["model_sha256"]) for own in records.values()] == [
        ["standardised_coefficients"],
        [],
        *([f"{x}.model.json"] for x in FILES),
    ]

    programs.start("--predict", timeout=30)
    assert len({own["rows"] for own in programs.results().values()}) == 1
    scored = json.loads(Path("f/shop/prediction-record.json").read_text())
    assert scored["model_sha256"] == records["shop"]["model_sha256"]
    cli.ok("predict", "model", *flags(FILES), "--out", "expected.csv")
    written = sorted(path.as_posix() for path in Path("f").glob("*/*.csv"))
    assert written == ["f/bank/predictions.csv", "f/bank/test-scores.csv"]
    assert Path("f/bank/predictions.csv").read_text() == Path("expected.csv").read_text()


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP])
@pytest.mark.parametrize("victim", ["server", "key-holder", "shop"])
def test_a_fault_is_named_by_everyone_and_a_restart_reaches_the_same_model(
    cli, address, programs, victim, fault, monkeypatch
):
    job = [*JOB, *PLAIN, "--coreset", "none", "--tol", 1e-300, "--max-rounds", 60]
    cli.ok("init", "f", "--address", address, *job)
    programs.start(roles=[victim], timeout=30)
    checkpoint, survivors = Path("f/server/checkpoint.json"), [x for x in ROLES if x != victim]
    write = Wire.write

    def strike_after_a_round(wire, payload):
        if checkpoint.exists() and json.loads(checkpoint.read_text())["reports"]:
            os.kill(programs.running[victim].pid, fault)
        return write(wire, payload)

    with monkeypatch.context() as patched:
        patched.setattr(Wire, "write", strike_after_a_round)
        with threads(*survivors, silence=2 if fault == signal.SIGSTOP else 60) as running:
            pass
    for own in running.values():
        assert isinstance(own.exception(), ProtocolError)
        assert victim in str(own.exception())
    programs.stop()
    with threads(*ROLES) as running:
        resumed = {role: own.result() for role, own in running.items()}
    assert "Resumed after round" in resumed["server"]["notes"][0]
    assert {x: resumed[x]["coefficients"][x] for x in FILES} == cli.json("train", *job)[
        "coefficients"
    ]
    assert not checkpoint.exists()


def test_a_restart_keeps_the_coreset_and_reuses_no_shuffle(cli, address, monkeypatch):
    cli.ok(
        "init", "f", "--address", address, *JOB, *PLAIN, "--coreset", 60, "--sampler", "two-stage"
    )
    checkpoint, keys, fresh = Path("f/server/checkpoint.json"), [], shuffled.fresh_key

    def failing_key():
        if not failed and checkpoint.exists() and json.loads(checkpoint.read_text())["reports"]:
            failed.append(checkpoint.read_bytes())
            raise ProtocolError("a power cut")
        keys.append(fresh())
        return keys[-1]

    failed, models = [], []
    monkeypatch.setattr(shuffled, "fresh_key", failing_key)
    with threads(*ROLES) as running:
        assert "power cut" in str(running["bank"].exception())
    for _ in range(2):
        checkpoint.write_bytes(failed[0])
        with threads(*ROLES) as running:
            models.append(running["server"].result())
    assert models[0]["standardised_coefficients"] == models[1]["standardised_coefficients"]
    assert models[0]["coreset_rows"] == len(json.loads(failed[0])["rows"])
    assert len(set(keys)) == len(keys)

    checkpoint.write_bytes(failed[0])
    shared = Path("f/server/federation.toml").read_text()
    for text in (shared.replace("lambda = 1.0", "lambda = 2.0"), shared):
        for role in ROLES:
            Path(f"f/{role}/federation.toml").write_text(text)
        with threads(*ROLES) as running:
            assert ("Started afresh" in running["server"].result()["notes"][0]) == (text != shared)

    checkpoint.write_bytes(failed[0])
    pd.read_csv("shop.csv").assign(x2=lambda table: table.x2**2).to_csv("shop.csv", index=False)
    with threads(*ROLES) as running:
        assert "Started afresh" in running["server"].result()["notes"][0]


def test_strangers_and_doubles_do_not_disturb_a_job(cli, address):
    for folder in ("f", "other"):
        cli.ok("init", folder, "--address", address, *JOB, *PLAIN)
    stranger = folders.open_folder(Path("other/shop")).tls
    stranger.verify_mode = ssl.CERT_NONE
    old = member("shop").folder.tls
    old.minimum_version = old.maximum_version = ssl.TLSVersion.TLSv1_2
    with threads(*ROLES[:-1]) as running, dial(address), dial(address) as noisy:
        noisy.sendall(b"GET / HTTP/1.1\r\n\r\n")
        with dial(address, stranger) as unknown, contextlib.suppress(OSError):
            assert unknown.recv(1) == b""
        with pytest.raises(OSError):
            dial(address, old)
        assert "certificate that is not listed" in cli.error("run", "other/shop")
        until_only_missing("telco")
        assert "shop is connected already" in cli.error("run", "f/shop")
        train(member("telco"), model_page)
        assert running["server"].result()["converged"]


BAD_FRAMES = {
    "a malformed frame": HEADER.pack(99, 0),
    "an oversized frame": HEADER.pack(Kind.LAST, 2**31),
    "an oversized message": frame(Kind.PART, bytes(MAX_FRAME)) * 5,
    "a frame out of turn": frame(Kind.TAKEN) * 5,
    "a message out of turn": frame(Kind.LAST, b"x") * 300,
    "something other than the PublicKeys": frame(Kind.LAST, msgspec.msgpack.encode(Total(1.0))),
    "finished too early": frame(Kind.DONE),
}


@pytest.mark.parametrize("complaint", BAD_FRAMES)
def test_a_bad_frame_stops_the_job_and_names_its_sender(cli, address, complaint, monkeypatch):
    monkeypatch.setattr("secure_vfl.net.wire.MAX_MESSAGE", 4 * MAX_FRAME)
    cli.ok("init", "f", "--address", address, *JOB, *PLAIN)
    with threads("server", *FILES) as running:
        until_only_missing("key-holder")
        with dial(address, member("key-holder").folder.tls) as mock:
            mock.sendall(greeting("key-holder") + BAD_FRAMES[complaint])
            errors = [str(own.exception()) for own in running.values()]
    assert all("key-holder" in error and complaint in error for error in errors)


def test_a_stalled_handshake_is_cut_off(cli, address):
    cli.ok("init", "f", "--address", address, *JOB, *PLAIN)
    with threads("server", silence=1) as running:
        with dial(address) as silent, contextlib.suppress(ConnectionResetError):
            assert silent.recv(1) == b""
        with dial(address, member("shop").folder.tls):
            assert "shop was silent" in str(running["server"].exception())


def test_heartbeats_cover_a_slow_computation(cli, address, monkeypatch):
    cli.ok("init", "f", "--address", address, *JOB, *PLAIN)
    monkeypatch.setattr("secure_vfl.tables.table.Table.digest", lambda _: time.sleep(2.5) or b"")
    with threads(*ROLES, silence=1) as running:
        assert running["server"].result()["converged"]


def test_a_peer_with_a_heartbeat_but_no_greeting_is_cut_off(cli, address):
    cli.ok("init", "f", "--address", address, *JOB, *PLAIN)
    with threads("server", silence=1) as running, dial(address, member("shop").folder.tls) as mock:
        with contextlib.suppress(OSError):
            for _ in range(40):
                mock.sendall(frame(Kind.HEARTBEAT))
                time.sleep(0.1)
        assert "shop stalled in the handshake" in str(running["server"].exception())


def test_nobody_waits_for_ever_or_on_a_port_that_is_taken(cli, address):
    cli.ok("init", "f", "--address", address, *JOB, *PLAIN)
    assert "did not answer" in cli.error("run", "f/shop", "--wait", 1)
    assert "bank, shop, telco did not connect" in cli.error("run", "f/server", "--wait", 1)
    with socket.create_server(folders.parse_address(address)):
        assert "cannot listen" in cli.error("run", "f/server")


def test_a_client_with_no_certificate_or_an_unlisted_one_gets_nothing(cli, address):
    cli.ok("init", "f", "--address", address, *JOB, *PLAIN)
    cli.ok("identity", "new/shop", "--operator", "shop", "--data", "shop.csv", "--id", "id")
    listed, own = (Path(f"{x}/shop/shop.crt").read_text() for x in ("f", "new"))
    shared = msgspec.toml.decode(Path("f/shop/federation.toml").read_text())
    assert shared["certificates"]["shop"] == listed
    shared["certificates"]["shop"] = own
    Path("new/shop/federation.toml").write_bytes(msgspec.toml.encode(shared))
    anonymous = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    anonymous.check_hostname, anonymous.verify_mode = False, ssl.CERT_NONE
    with threads(*ROLES[:-1]) as running:
        with dial(address, anonymous) as nobody, contextlib.suppress(OSError):
            assert nobody.recv(1) == b""
        assert "hung up in the handshake" in cli.error("run", "new/shop")
        train(member("telco"), model_page)
        assert running["server"].result()["converged"]


def test_scoring_goes_on_where_no_record_can_be_kept(cli, address):
    cli.ok("init", "f", "--address", address, *JOB, *PLAIN)
    with threads(*ROLES) as running:
        assert running["server"].result()["converged"]
    Path("f/bank/prediction-record.json").mkdir()
    with ThreadPoolExecutor(len(ROLES)) as pool:
        results = dict(
            zip(ROLES, pool.map(lambda x: predict(member(x), None, Asked()), ROLES), strict=True)
        )
    assert "no record of this run was kept" in results["bank"]["warnings"][-1]
    assert len(pd.read_csv("f/bank/predictions.csv")) == results["bank"]["rows"]


def test_a_partys_reason_for_stopping_stays_with_it(cli, address):
    cli.ok("init", "f", "--address", address, *JOB, *PLAIN)
    pd.read_csv("bank.csv").assign(y=lambda t: t.index == 0).to_csv("bank.csv", index=False)
    for role in ROLES:
        file = Path(f"f/{role}/federation.toml")
        file.write_text(file.read_text().replace("test_fraction = 0.2", "test_fraction = 0.97"))
    with threads(*ROLES) as running:
        errors = {role: str(own.exception()) for role, own in running.items()}
    assert "only one class" in errors.pop("bank")
    assert all("bank" in error and "class" not in error for error in errors.values())


def test_the_server_cannot_test_a_guess_against_a_fingerprint():
    job, tables = federation(*synthetic("ridge"), model="ridge")
    job, log = msgspec.structs.replace(job, networked=True), []
    for _ in range(2):  # Each run in one process gives the parties new signing keys.
        one_process.train(job, tables, "id", Observers(record=log.append))
    assert len({x.message.digest for x in log if isinstance(x.message, Fingerprint)}) == 6


def test_the_handshake_names_what_differs(cli, address):
    cli.ok("init", "f", "--address", address, *JOB, *PLAIN)
    with threads("server", wait=2) as running, dial(address, member("shop").folder.tls) as mock:
        mock.sendall(frame(Kind.LAST, msgspec.msgpack.encode(Hello(version=7))))
        assert "shop speaks protocol version 7" in str(running["server"].exception())
    file = Path("f/shop/federation.toml")
    file.write_text(file.read_text().replace("lambda = 1.0", "lambda = 2.0"))
    with threads("server", "shop") as running:
        assert "server disagrees about lambda;" in str(running["shop"].exception())
        for late in ("bank", "shop", "key-holder", "telco"):
            assert "disagrees about lambda;" in cli.error("run", f"f/{late}", "--wait", 20)
            assert cli.code == 1
        assert "shop disagrees about lambda;" in str(running["server"].exception(timeout=5))


def test_the_server_cannot_swap_the_public_key(cli, address):
    cli.ok("init", "f", "--address", address, *JOB, *PLAIN)
    own, forger = member("shop").folder.credentials, trial_credentials(["server"])["server"]
    own.verify("key-holder", b"key", member("key-holder").folder.credentials.sign(b"key"))
    with pytest.raises(ProtocolError, match="key-holder did not sign"):
        own.verify("key-holder", b"key", forger.sign(b"key"))


def test_organisations_federate_without_sharing_a_key(cli, address):
    cli.ok("identity", "f/server", "--operator", "Big Bank")
    cli.ok("identity", "f/key-holder", "--operator", "Notary")
    cli.ok("identity", "bad/key-holder", "--operator", "big  bank")
    for name, file in FILES.items():
        own = ["--operator", "Big Bank", "--label", "y"] if name == "bank" else ["--operator", name]
        cli.ok("identity", f"f/{name}", "--data", file, "--id", "id", *own)
    assert "already holds a private key" in cli.error("identity", "f/server", "--operator", "x")
    federate = [
        "federate",
        "--label-party",
        "bank",
        "--model",
        "ridge",
        "--address",
        address,
        *PLAIN,
    ]
    others = [f"f/{role}/{role}.crt" for role in ROLES if role != "key-holder"]
    assert "no certificate is for the key-holder" in cli.error(*federate, *others)
    assert "shares its operator" in cli.error(*federate, *others, "bad/key-holder/key-holder.crt")
    assert "not a secure-vfl certificate" in cli.error(*federate, *others, "f/server/private.key")
    cli.ok(*federate, *others, "f/key-holder/key-holder.crt")
    shared = Path("federation.toml").read_text()
    assert "PRIVATE" not in shared
    Path("f/shop/federation.toml").write_text(shared.replace('"Big Bank"', '"Neutral"', 1))
    assert "not the one in its certificate" in cli.error("run", "f/shop", "--check")
    for role in ROLES:
        Path(f"f/{role}/federation.toml").write_text(shared)
    with threads(*ROLES) as running:
        ledger = running["server"].result()["ledger"]
    assert any("one operator runs both" in fact for fact in ledger["bank"])
    assert not any("one operator runs both" in fact for fact in ledger["shop"])
    Path("f/shop/private.key").chmod(0o644)
    assert "chmod 600" in cli.error("run", "f/shop")


def decoded(data):
    async def decode():
        reader, found = asyncio.StreamReader(), []
        reader.feed_data(data)
        reader.feed_eof()
        with contextlib.suppress(FrameError, asyncio.IncompleteReadError):
            while True:
                found.append(await frames.read_frame(reader.readexactly))
        return found

    return asyncio.run(decode())


@pytest.mark.parametrize("seed", range(5))
def test_frames_round_trip_and_damage_is_refused_or_read_exactly(seed):
    source = random.Random(seed)
    for length in (0, 1, MAX_FRAME - 1, MAX_FRAME, MAX_FRAME + 1, source.randrange(3 * MAX_FRAME)):
        found = decoded(b"".join(frames.frames_of(message := source.randbytes(length))))
        assert b"".join(body for _, body in found) == message
        assert [kind for kind, _ in found] == [Kind.PART] * (len(found) - 1) + [Kind.LAST]
    sound = frame(Kind.HEARTBEAT) + frame(Kind.LAST, b"abc") + frame(Kind.ABORT, b"why")
    for _ in range(200):
        damaged = np.frombuffer(sound, np.uint8).copy()[: source.randint(1, len(sound))]
        damaged[source.randrange(len(damaged))] = source.choice([0, 1, 2, 6, 7, 255])
        found = decoded(damaged.tobytes())
        assert damaged.tobytes().startswith(b"".join(frame(*each) for each in found))
        assert all(not body or kind in (Kind.LAST, Kind.ABORT) for kind, body in found)
