"""Sessions as a researcher runs them: inputs and outputs, the ledger, counts, and TLS."""

import asyncio
import os
import re
import shutil
import socket
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from federations import ROOT
from msgspec import structs
from pairs import looks_random

from secure_vfl import DataError, ProtocolError, SettingsError, mpc, workers
from secure_vfl.crypto import digests
from secure_vfl.crypto.fields import Fields
from secure_vfl.crypto.randomness import Stream
from secure_vfl.crypto.registry import SCHEMES, products_of
from secure_vfl.crypto.signatures import Credentials, trial_credentials
from secure_vfl.crypto.transfer import base
from secure_vfl.mpc import Input, intersection, keys, post
from secure_vfl.mpc.pair import nothing
from secure_vfl.net.nonces import Nonce

EXAMPLES = sorted((ROOT / "examples/two-party").glob("*.py"))
PLAIN = "insecure-plain"


def zeros_from(owner, count=400):
    return Input(owner, (count,), 1), np.zeros(count)


@pytest.mark.parametrize("to", "abcd")
def test_only_the_named_party_is_shown_a_value_and_the_ledger_says_so(to):
    async def program(session, mine):
        inputs = [await session.input(Input(name, (), 9, 2), mine) for name in "abcd"]
        return await session.open(sum(inputs[1:], inputs[0]), to, "the total")

    outcome = mpc.run(program, {"a": 0.25, "b": 2, "c": -4, "d": 8}, PLAIN)
    assert outcome.results == dict.fromkeys("abcd") | {to: 6.25}
    assert outcome.ledger == {name: ["the total"] if name == to else [] for name in "abcd"}


def test_a_leak_that_was_not_declared_is_refused():
    async def program(session, _):
        strict = mpc.Session(session.post, session.keys, "b", declared={("a", "x"), ("b", "y")})
        await strict.open(strict.constant(1), "a", "x")
        await strict.open(strict.constant(1), "a", "y")

    with pytest.raises(ProtocolError, match="the ledger does not say that a learns y"):
        mpc.run(program, dict.fromkeys("ab"), PLAIN)


def test_the_hub_sees_other_parties_values_only_under_pads():
    async def program(session, _):
        await session.open(await session.input(*zeros_from("b")), "c", "zeros")
        await session.input(*zeros_from("d"))
        return await session.open_sum(Input("", (400,), 1), np.ones(400), "the sum")

    outcome = mpc.run(program, dict.fromkeys("abcd"), PLAIN, watched=True)
    assert outcome.ledger["a"] == ["the sum"]
    came = [data for name in "bcd" for data in outcome.held["a"][f"Shares from {name}"]]
    assert (
        len(set(came)) == 5 and all(map(looks_random, came)) and (outcome.results["a"] == 3).all()
    )


def test_a_share_of_a_table_is_uniform_and_no_use_has_the_pads_of_another():
    async def program(session, _):
        pair = session.pair
        batch = await pair.pick("b", np.zeros((6, 400), np.uint8))
        for _ in "12":
            await pair.times(batch, nothing(1, 400), [64])
        entries = await pair.entry(batch, 64, Fields([64]), lambda _: nothing(1, 64, 400))
        return entries, await pair.flags(batch, lambda _: nothing(1, 1, 400), 1)

    outcome = mpc.run(program, dict.fromkeys("ab"), watched=True)
    (entries, flags), offers = outcome.results["b"], outcome.held["b"]["Offers from a"]
    assert len(np.unique(entries)) == 400 and 0.35 < flags.mean() < 0.65
    assert offers[0] != offers[1] and all(map(looks_random, offers))


def test_base_transfers_are_fresh_and_those_of_two_partners_need_their_own_key(monkeypatch):
    request, bindings, answer = base.ask(Stream(bytes(32))), [], base.answer
    monkeypatch.setattr(base, "ask", lambda _: request)
    monkeypatch.setattr(base, "answer", lambda *x: bindings.append(x[-1]) or answer(*x))
    held = mpc.run(
        lambda s, _: s.between("b", "c").connect(), dict.fromkeys("abc"), watched=True
    ).held
    assert held["a"]["BaseTransfers from b"][1] != held["b"]["BaseTransfers from a"][1]
    assert [*map(len, bindings)] == [0, 0, 32, 32]


def test_two_that_both_send_much_do_not_wait_for_each_other(monkeypatch):
    monkeypatch.setattr(post, "CHUNK_BYTES", 8)

    async def program(session, _):
        x = await session.input(*zeros_from("c"))
        return await session.together(*(session.open(x + 1, name, "ones") for name in "abc"))

    outcome = mpc.run(program, dict.fromkeys("abc"), PLAIN)
    assert all(outcome.results[name][place].sum() == 400 for place, name in enumerate("abc"))
    assert outcome.bytes == mpc.count(program, "abc", PLAIN).bytes


def test_steps_that_run_together_share_their_round_trips_and_a_count_takes_one_block():
    taken = []

    def hops(rows, together):
        async def program(session, _):
            x = await session.move(await session.input(Input("c", (rows,), 1, 9), None))
            for block in session.blocks(rows, 1000):
                taken.append(block)
                steps = [session.truncate(x[block], bits) for bits in (1, 2, 3)]
                await session.together(*steps) if together else [await step for step in steps]

        return mpc.count(program, "abc").hops

    assert (hops(5000, True) - hops(1000, True), hops(1000, False) - hops(1000, True)) == (8, 4)
    assert hops(10**7, True) > 10**4 and len(taken) == 5


def test_a_failure_in_one_of_several_steps_ends_them_all():
    async def program(session, _):
        x = await session.input(*zeros_from("a"))
        await session.together(session.open(x, "b", ""), asyncio.to_thread(int, "no number"))

    with pytest.raises(ValueError, match="no number"):
        mpc.run(program, dict.fromkeys("ab"), PLAIN)


def test_mistakes_in_running_a_program_are_named(tmp_path):
    async def waiting(session, _):
        await asyncio.sleep(0)

    with pytest.raises(ProtocolError, match="a count had to wait"):
        mpc.count(waiting, "ab")
    for parties, scheme, words in [
        ("a", PLAIN, "two parties"),
        ("aa", PLAIN, "two parties"),
        ("ab", "masking", "only makes sums"),
    ]:
        with pytest.raises(SettingsError, match=words):
            mpc.count(waiting, parties, scheme)
    with pytest.raises(SettingsError, match="c is no party"):
        mpc.run_party(waiting, "ab", "c", None, tmp_path)
    with pytest.raises(DataError, match="missing or damaged"):
        mpc.run_party(waiting, "ab", "a", None, tmp_path)


def started(example, folder, *flags):
    command = [sys.executable, example, *flags]
    return subprocess.Popen(
        command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.stem)
def test_an_example_is_short_and_runs_alike_in_one_process_and_over_tls(tmp_path, example):
    source = example.read_text()
    assert len(source.splitlines()) < 60
    assert set(re.findall(r"^(?:from|import) (\S+)", source, re.M)) == {"numpy", "secure_vfl.mpc"}
    together = started(example, tmp_path).communicate(timeout=60)[0].splitlines()
    first, second = parties = [line.split()[0] for line in together if " learns: " in line][::-1]
    for name in parties:
        assert "Send" in started(example, tmp_path, "--party", name, "--make-key").communicate()[0]
    assert (
        "already holds"
        in started(example, tmp_path, "--party", first, "--make-key").communicate()[0]
    )
    for name, other in ((first, second), (second, first)):
        shutil.copy(tmp_path / name / f"{name}.crt", tmp_path / other)
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"--address=127.0.0.1:{free.getsockname()[1]}"
    running = [started(example, tmp_path, "--party", name, address) for name in parties]
    apart = {line for child in running for line in child.communicate(timeout=60)[0].splitlines()}
    assert apart == set(together) and any(line.startswith("traffic: ") for line in together)
    for line in together:
        assert line in (ROOT / "docs/two-party.md").read_text()


@pytest.mark.parametrize("changed", ["nothing", "job", "run", "point", "public"])
def test_keys_count_only_as_they_were_signed_for_this_job_and_run(changed):
    credentials, scheme = trial_credentials("ab"), products_of(SCHEMES[PLAIN](2048))

    def exchange(name, job, nonce, theirs=None):
        sent = []

        async def everyones(message):
            sent.append(message)
            return (
                [Nonce(nonce)] * 2 if isinstance(message, Nonce) else [theirs or message, message]
            )

        # With nothing from the other, its own keys stand in for those.
        known = credentials if theirs else dict.fromkeys("ab", credentials[name])
        trusted = Credentials(credentials[name].own, {x: known[x].own.public_key() for x in "ab"})
        stub = SimpleNamespace(name=name, parties=["b", "a"], everyones=everyones)
        asyncio.run(keys.exchanged(stub, None if changed == "public" else scheme, trusted, job))
        return sent

    nonce, signed = exchange("b", "job", bytes(16))
    if changed in ("point", "public"):
        signed = structs.replace(signed, **{changed: bytes(32)})
    other = "another" if changed == "job" else "job", b"1" * 16 if changed == "run" else bytes(16)
    if changed == "nothing":
        assert exchange("a", *other, signed)[0] != nonce
        return
    with pytest.raises(ProtocolError, match="b did not sign"):
        exchange("a", *other, signed)


def test_pads_and_shares_differ_from_run_to_run():
    async def program(session, _):
        await session.input(*zeros_from("c"))
        batch = await session.pair.pick("b", np.zeros((1, 9), np.uint8))
        return await session.pair.entry(batch, 2, Fields([64]), lambda _: nothing(1, 2, 9))

    first, second = (mpc.run(program, dict.fromkeys("abc"), PLAIN, watched=True) for _ in "12")
    assert first.held["a"]["Shares from c"] != second.held["a"]["Shares from c"]
    assert (first.results["a"] != second.results["a"]).all()


def test_products_and_hashing_go_to_a_dask_cluster_with_the_same_results(monkeypatch, rng):
    distributed = pytest.importorskip("distributed")
    monkeypatch.setattr(digests, "AT_ONCE", 10)
    monkeypatch.setattr(intersection, "MANY", 20)
    x, y = rng.integers(-9, 9, (2, 9000, 10))

    async def program(session, ids):
        left = await session.input(Input("a", x.shape, 9), x)
        right = await session.input(Input("b", (10, 10), 9), y[:10])
        product = await session.product(await session.hold(left, Input("b", (10, 10), 9)), right)
        common = await session.intersect(ids, {"a": 30, "b": 30}, "the common IDs")
        return await session.open(product, "a", "the product"), common.sum()

    options = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(n_workers=1, threads_per_worker=2, **options) as cluster,
        distributed.Client(cluster) as client,
    ):
        monkeypatch.setenv(workers.DASK, cluster.scheduler_address)
        ids = {"a": [*map(str, range(30))], "b": [*map(str, range(10, 40))]}
        product, common = mpc.run(program, ids).results["a"]
        assert sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values()) > 10
        workers.cluster.connected(cluster.scheduler_address, os.getpid()).client.close()
    assert np.array_equal(product, x @ y[:10]) and common == 20
