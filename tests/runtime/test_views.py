"""What each role is sent, against what is declared."""

import asyncio
import re
from collections import Counter, defaultdict

import msgspec
import numpy as np
import pytest
from federations import JOBS, ROOT, SHORT_KEY, federation, synthetic, train

from secure_vfl.errors import CapacityError, ProtocolError
from secure_vfl.jobs import one_process, summary
from secure_vfl.lab.audit.recording import record
from secure_vfl.net.channel import Channel
from secure_vfl.net.links import linked_pair
from secure_vfl.net.messages import Encrypted, Message, Padded
from secure_vfl.protocols.mediated import workflow
from secure_vfl.protocols.mediated.keys import after_keys
from secure_vfl.protocols.mediated.samplers.scored import Total
from secure_vfl.protocols.mediated.secure_sum import SecureSum
from secure_vfl.protocols.mediated.trainers import iteration, margins
from secure_vfl.protocols.mediated.trainers.iteration import Round
from secure_vfl.runtime.one_process import run_roles
from secure_vfl.runtime.views import Who, receivable


@pytest.mark.parametrize("sampler", ["aug-lewis", "uniform", "two-stage"])
@pytest.mark.parametrize(
    ("model", "protocol", "form"),
    [*((*job, None) for job in JOBS[:-1]), (*JOBS[-1], "lean"), (*JOBS[-1], "encrypted")],
)
def test_a_recorded_run_holds_exactly_the_declared_messages(model, protocol, form, sampler):
    log, received = [], defaultdict(set)
    options = {"protocol": protocol, "sampler": sampler, "coreset": 150, "test_fraction": 0.2}
    run = train(*synthetic(model), record=log.append, model=model, round_form=form, **options)
    for delivery in log:
        received[Who.of(delivery.receiver, run.job)].add(type(delivery.message))
    assert len(received) == 4
    for who, kinds in received.items():
        # Every trainer in rounds declares these two, for which the lean form has shares.
        spare = {iteration.WeightedResiduals, iteration.GradientPart} if form == "lean" else set()
        assert kinds == receivable(workflow.training_view(run.job), who) - spare


def test_every_message_is_on_a_protocol_page():
    pages = " ".join(p.read_text() for p in (ROOT / "protocols").glob("*.md"))
    kinds = {kind for base in (Message, Encrypted, Padded) for kind in base.__subclasses__()}
    kinds -= {Encrypted, Padded}
    kinds = {kind for kind in kinds if kind.__module__.startswith("secure_vfl.")}
    assert {kind.__name__ for kind in kinds} - set(re.findall(r"`(\w+)`", pages)) == set()


def test_cost_is_counted_from_the_messages():
    log = []
    run = train(*synthetic("ridge"), record=log.append, model="ridge", coreset=40, **SHORT_KEY)
    by_link, cost = Counter(), run.meter.cost()
    for sender, receiver, message, _ in log:
        by_link[f"{sender} -> {receiver}"] += len(msgspec.msgpack.encode(message))
    encrypted = sum(len(d.message.data) for d in log if isinstance(d.message, Encrypted))
    assert cost["bytes"]["by_link"] == by_link
    assert cost["ciphertexts"]["total"] == encrypted / 128
    for unit in cost.values():
        assert sum(unit["by_phase"].values()) == pytest.approx(unit["total"])


@pytest.mark.parametrize("form", ["lean", "encrypted"])
def test_the_key_holder_sees_margins_in_a_fresh_order_with_fresh_signs(form):
    job = federation(*synthetic("logistic"), model="logistic", max_rounds=1, round_form=form)
    (first,), (second,) = (
        record(*job).views["key-holder"].opened(margins.ShuffledMargins) for _ in range(2)
    )
    assert np.array_equal(np.sort(np.abs(first)), np.sort(np.abs(second)))
    assert (np.abs(first) == np.abs(second)).mean() < 0.1
    assert not np.array_equal(np.sort(first), np.sort(second))


def test_the_server_sees_only_noise_beside_the_gradient_and_loss(monkeypatch):
    opened, collect = [], iteration.collect_products

    async def spy(*arguments):
        opened.append(await collect(*arguments))
        return opened[-1]

    monkeypatch.setattr(iteration, "collect_products", spy)
    train(*synthetic("logistic"), model="logistic", max_rounds=1, round_form="encrypted")
    wanted = [*opened[0][:-1, margins.SLOPE], opened[0][-1, margins.LOSS]]
    hidden = [*opened[0][:-1, margins.LOSS], opened[0][-1, margins.SLOPE]]
    assert min(hidden) > 2**40 * max(map(abs, wanted))


def test_only_the_label_party_learns_predictions():
    x, y = synthetic("ridge")
    parts = {name: share.part for name, share in train(x, y, model="ridge").parties.items()}
    run = one_process.predict(parts, federation(x, y, model="ridge")[1])
    assert [name for name, own in run.parties.items() if own.scores is not None] == ["party1"]


def test_a_value_past_its_bound_is_an_error_at_its_owner():
    x, y = synthetic("ridge")
    parts = {name: share.part for name, share in train(x, y, model="ridge").parties.items()}
    x[0, 5] = 2e30
    with pytest.raises(CapacityError, match=r"party3: .* beyond its agreed bound"):
        one_process.predict(parts, federation(x, y, model="ridge")[1])


def test_a_secure_sum_is_exact_at_its_bound():
    job, tables = federation(*synthetic("ridge"), model="ridge", **SHORT_KEY)
    total = SecureSum(margins.ShuffledMargins, 3, bound=1023.5, fraction_bits=4)
    parties = dict.fromkeys(tables, lambda me: total.contribute(me, np.array([1023.5, -1023.5, 0])))
    declared = workflow.training_view(federation(*synthetic("logistic"), model="logistic")[0])
    run = run_roles(job, declared, after_keys(total.collect, total.open, parties))
    assert run.result.tolist() == [3070.5, -3070.5, 0]


def test_the_channel_refuses_what_is_undeclared_or_out_of_turn():
    async def exchange(expected):
        near, far = linked_pair()
        await Channel(near, "server", "bank", ()).send(Total(1.0))
        await Channel(far, "bank", "server", {Round}).receive(expected)

    with pytest.raises(ProtocolError, match="not in the declared view of bank"):
        asyncio.run(exchange(Total))
    with pytest.raises(ProtocolError, match="server sent something other than the Round"):
        asyncio.run(exchange(Round))


def ledger_of(parties, **options):
    run = train(*synthetic("logistic"), parties, model="logistic", **options)
    ledger = summary.of_trained(run.job, run.result, run.meter)["ledger"]
    return {role: " ".join(facts) for role, facts in ledger.items()}


def test_the_ledger_follows_the_job():
    two, three = (ledger_of(parties, coreset=100, test_fraction=0.2) for parties in (2, 3))
    assert "rows it nominated" in two["party2"]
    assert "rows it nominated" not in three["party2"]
    assert "the score of each row" in three["party1"]
    assert "the score of each row" not in three["party2"]
    assert "margin" in three["key-holder"]
    assert "NOTHING IS ENCRYPTED" in three["server"]
    other = ledger_of(3, protocol="gram", coreset="none", **SHORT_KEY)
    assert "margin" not in other["key-holder"]
    assert "coreset" not in other["server"]
    assert "NOTHING" not in other["server"]
