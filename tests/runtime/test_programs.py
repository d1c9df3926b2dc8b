"""What follows from a program's data, shown on one with no server, and a job of several fits."""

import json
import re
import shutil
import socket
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from federations import (
    EXAMPLE_FILES,
    federation,
    flags,
    standardised,
    synthetic,
    train,
)

from secure_vfl import DataError, SettingsError
from secure_vfl.coresets.draw import Coreset
from secure_vfl.jobs import member_training
from secure_vfl.jobs.catalogue import WORKFLOWS
from secure_vfl.jobs.member import Member, open_role
from secure_vfl.lab.report.model_page import model_page
from secure_vfl.models.families import FAMILIES
from secure_vfl.models.families.logistic import LOGISTIC
from secure_vfl.net.connecting import Timeouts
from secure_vfl.net.messages import Message
from secure_vfl.programs import PROGRAMS, Program
from secure_vfl.protocols.mediated import trainers
from secure_vfl.protocols.mediated import workflow as mediated
from secure_vfl.protocols.mediated.keys import after_keys
from secure_vfl.protocols.methods import METHODS
from secure_vfl.protocols.sizes import FitWorkload, Sizes, Workload
from secure_vfl.protocols.workflow import Counts, Fit, PartyResult, Result, Trained, Workflow
from secure_vfl.runtime.one_process import run_roles
from secure_vfl.runtime.views import Declaration, Leak, Stake, Who
from secure_vfl.stores import folders
from secure_vfl.stores.parts import ModelPart
from secure_vfl.tables.features.local_data import LocalData


class Width(Message, frozen=True):
    columns: int


VIEW = Declaration(
    {Who.LABEL_PARTY: (Width,)}, Leak("widths", Who.LABEL_PARTY, Stake.SIZES, "widths", worst=".")
)


async def count_columns(own, context):
    """A whole program: each partner tells the label party its width, and the model is zero."""
    data, job, roster = LocalData(own.table), context.job, context.job.roster
    rows, features, trained = len(own.table), len(data.encoding.features), None
    if context.name == roster.label_party:
        widths = [(await context.channels[x].receive(Width)).columns for x in roster.order[:-1]]
        sizes = Sizes(rows, rows, (*widths, features + 1))
        workload = Workload(sizes, None, FitWorkload(sizes, 1), 0, [])
        trained = Trained(workload, None, Fit(np.zeros(sizes.columns)))
    else:
        await context.channels[roster.label_party].send(Width(features))
    model = {"encoding": data.encoding, "coefficients": [0.0] * features, "target": data.target}
    part = ModelPart(run="r", party=context.name, job=job, id_column=own.id_column, **model)
    return Result(
        "r", Counts(rows, 0, rows), trained, PartyResult(part, [], [], [], [], None, None, ())
    )


@pytest.fixture
def direct(monkeypatch):
    def roles(inputs):
        return {name: partial(count_columns, own) for name, own in inputs.items()}

    monkeypatch.setitem(PROGRAMS, "direct", Program())
    monkeypatch.setitem(
        WORKFLOWS, "direct", Workflow(roles, None, lambda *_: [VIEW], lambda _: [], None, None)
    )
    trainer = replace(METHODS["gram"], name="direct", program="direct")
    monkeypatch.setitem(METHODS._entries, "direct", trainer)
    monkeypatch.setitem(FAMILIES._entries, "logistic", replace(LOGISTIC, protocol="direct"))


JOB = [*flags(EXAMPLE_FILES), "--id", "person", "--label", "frequent", "--model", "logistic"]


def check_summary(result):
    assert set(result["ledger"]) == set(EXAMPLE_FILES)
    assert set(result["bytes"]["by_link"]) == {"insurer -> clinic", "survey -> clinic"}
    assert result["assumptions"][0] == "Every role follows the protocol."
    assert not any("key holder" in line for line in result["assumptions"])


def test_a_program_without_a_server_runs_in_one_process(cli, direct):
    check_summary(cli.json("train", *JOB))
    assert "no role 'server'" in cli.error(
        "train", *JOB, "--protocol=direct", "--operator", "server=clinic"
    )


def test_and_between_programs_whose_label_party_listens(cli, direct):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    cli.ok("init", "f", "--address", address, *JOB)
    assert {path.name for path in Path("f").iterdir()} == set(EXAMPLE_FILES)
    assert f"with clinic at {address}" in cli.ok("run", "f/survey", "--check")
    assert "only clinic listens" in cli.error("run", "f/survey", "--listen", address)
    opened = {name: open_role(Path("f", name), training=True) for name in EXAMPLE_FILES}
    trusted = {name: own.tls.cert_store_stats()["x509"] for name, own in opened.items()}
    assert trusted == {"clinic": 2, "insurer": 1, "survey": 1}
    with ThreadPoolExecutor(3) as pool:
        members = [Member(own, address, Timeouts(30, 30), print) for own in opened.values()]
        check_summary(next(pool.map(lambda own: member_training.train(own, model_page), members)))
    assert json.loads(Path("f/survey/survey.model.json").read_text())["party"] == "survey"
    cli.ok("federate", *Path("f").glob("*/*.crt"), "--label-party", "clinic", *JOB[-2:])
    assert 'program = "direct"' in Path(folders.FEDERATION).read_text()


def test_a_listener_with_data_keeps_its_reasons_to_itself(cli, direct, monkeypatch):
    def failing(inputs):
        async def role(context):
            if context.name == "clinic":
                raise DataError("line 7 is odd")
            await context.channels["clinic"].link.read()

        return dict.fromkeys(inputs, role)

    monkeypatch.setitem(WORKFLOWS, "direct", WORKFLOWS["direct"]._replace(train=failing))
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    cli.ok("init", "f", "--address", address, *JOB)
    opened = [open_role(Path("f", name), training=True) for name in EXAMPLE_FILES]
    with ThreadPoolExecutor(3) as pool:
        runs = [
            pool.submit(
                member_training.train, Member(x, address, Timeouts(30, 30), print), model_page
            )
            for x in opened
        ]
    assert [("line 7" in str(own.exception())) for own in runs] == [True, False, False]
    assert "its own log says why" in str(runs[1].exception())


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ('protocol = "direct"', "needs other roles"),
        ('protocol = "nothing"', "no protocol 'nothing'"),
        ('protocol = "gram"\nmargin_step = 1.0', "no margins to round"),
    ],
)
def test_an_edited_federation_file_is_checked_as_options_are(cli, direct, line, complaint):
    cli.ok("init", "f", *JOB, "--protocol", "gram")
    path = Path("f/server", folders.FEDERATION)
    path.write_text(path.read_text().replace('protocol = "gram"', line))
    assert complaint in cli.error("run", "f/server", "--check")


def test_a_federation_file_may_leave_the_defaults_out(cli):
    cli.ok("init", "f", *JOB)
    whole, path = cli.json("run", "f/survey", "--check"), Path("f/survey", folders.FEDERATION)
    usual = "sampler|protocol|penalty|tol|score_step|sum_scheme"
    path.write_text(re.sub(rf"(?m)^({usual}) = .*\n", "", path.read_text()))
    for task in ([], ["--predict"]):
        assert cli.json("run", "f/survey", "--check", *task)["job_digest"] == whole["job_digest"]


# Several fits in one job.

X, Y = synthetic("logistic")


def fits(strengths, path=None, names=("main", "second"), go_on=False, y=Y, **options):
    """The server's fits of one job, one for each λ."""
    job, tables = federation(X, y, model="logistic", penalty="l2", **options)
    everything = Coreset(np.arange(len(X)), np.ones(len(X)))

    async def server(me):
        me.context.checkpoint.path, found = path, []
        me.context.checkpoint.open(b"inputs")
        for name, strength in zip(names, strengths, strict=True):
            earlier = found[-1].optimiser if found and go_on else None
            role = replace(me.with_settings(strength=strength), earlier=earlier)
            found.append((await trainers.server(role, len(X), everything, name))[1])
        return found

    async def key_holder(me):
        for strength in strengths:
            offered = Sizes(len(X), len(X), (2, 2, 3))
            await trainers.key_holder(me.with_settings(strength=strength), offered, len(X))

    async def party(me):
        for strength in strengths:
            role = me.with_settings(strength=strength)
            await trainers.party(role, LocalData(tables[me.name]), everything.rows)

    roles = after_keys(server, key_holder, dict.fromkeys(tables, party))
    return run_roles(job, mediated.training_view(job), roles)


@pytest.mark.parametrize("protocol", ["gram", "gradient", "shuffled"])
def test_each_fit_gives_its_own_model_and_resumes_by_itself(protocol, tmp_path):
    first, again = (fits([1, 50], tmp_path / "c.json", protocol=protocol) for _ in range(2))
    for strength, fit, resumed in zip([1, 50], first.result, again.result, strict=True):
        options = {"model": "logistic", "penalty": "l2", "protocol": protocol, "lambda": strength}
        assert np.array_equal(fit.coefficients, train(X, Y, **options).result.fit.coefficients)
        assert np.array_equal(fit.coefficients, resumed.coefficients)
    assert again.meter.cost()["ciphertexts"]["total"] == 0


@pytest.mark.parametrize("protocol", ["gradient", "shuffled"])
def test_a_fit_that_goes_on_from_another_needs_fewer_rounds(protocol, rng):
    rare = standardised(X) @ np.arange(1, 7) + rng.logistic(size=len(X)) > 12
    job = {"y": rare, "protocol": protocol, "tol": 1e-8}
    cold, warm = (fits([0.1, 0.2], go_on=go_on, **job).result[1] for go_on in (False, True))
    assert warm.rounds < 0.7 * cold.rounds
    assert np.allclose(warm.coefficients, cold.coefficients, atol=1e-3)


def test_two_fits_cannot_share_a_checkpoint():
    with pytest.raises(SettingsError, match="two fits of one job are called main"):
        fits([1, 50], names=("main", "main"))


def test_prediction_too_refuses_a_file_that_claims_privacy_which_it_lacks(cli):
    cli.ok("init", "f", *JOB, "--protocol", "shuffled")
    path, claim = Path("f/server", folders.FEDERATION), "epsilon = 1.0\ndelta = 1e-6\nschema = {}\n"
    path.write_text(path.read_text().replace("max_rounds =", f"{claim}max_rounds ="))
    assert "opens values without noise" in cli.error("run", "f/server", "--check", "--predict")


def test_a_program_must_exist_and_be_that_of_the_model(cli, direct):
    cli.ok("train", *JOB, "--out", "m")
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    cli.ok("init", "f", *JOB, "--protocol", "gram", "--address", address)
    shutil.copy("m/survey.model.json", "f/survey")
    assert "its model has other parties" in cli.error("run", "f/survey", "--predict", "--wait=1")
    path = Path("f/survey", folders.FEDERATION)
    path.write_text(path.read_text().replace('program = "mediated"', 'program = "ring"'))
    assert "no program 'ring'" in cli.error("run", "f/survey", "--check")
