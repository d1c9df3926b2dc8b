"""What runs when the user names nothing, and which protocol an option selects."""

import json
from pathlib import Path

import numpy as np
import pytest
from federations import EXAMPLE_FILES, PLAIN, SHORT_KEY, as_files, flags, synthetic, train
from released import freeze

import secure_vfl
from secure_vfl import SettingsError, VerticalLogisticRegression, VerticalRidge
from secure_vfl.jobs.catalogue import job_for, workflow_for
from secure_vfl.jobs.defaults import settings_from
from secure_vfl.lab.bench.suite import read_suite
from secure_vfl.lab.bench.training_cell import TrainingCell
from secure_vfl.protocols.sealed.ranges import Ranges
from secure_vfl.protocols.sizes import Sizes

JOB = ["--id", "person", "--label", "frequent", "--model", "logistic"]
PRIVATE = {"epsilon": 1, "delta": 1e-6, "schema": {}}


@pytest.mark.parametrize("command", ["train", "audit"])
def test_the_example_runs_sealed_with_no_warning(cli, command):
    result = cli.json(command, *flags(EXAMPLE_FILES), *JOB, "--scheme=insecure-plain", "--seed=1")
    assert set(result["ledger"]) == set(EXAMPLE_FILES) and result["warnings"] == []
    assert result["gap"] < 1e-3 and result["converged"]
    assert not {"exact-scores", "sample"} & {entry["name"] for entry in result["disclosures"]}


def identities(cli, *names):
    for name in names:
        own = ["--data", EXAMPLE_FILES.get(name), "--id", "person"] * (name in EXAMPLE_FILES)
        label = ["--label", "frequent"] * (name == "clinic")
        cli.ok("identity", f"f/{name}", "--operator", name, *own, *label)
    return ["federate", *(f"f/{x}/{x}.crt" for x in names), "--label-party", "clinic", *JOB[-2:]]


def test_two_programs_need_only_their_own_certificates(cli, address):
    federate = identities(cli, "clinic", "insurer")
    assert "Warning" not in cli.ok(*federate, "--address", address, "--scheme", "insecure-plain")
    for name in ("clinic", "insurer"):
        Path("f", name, "federation.toml").write_bytes(Path("federation.toml").read_bytes())
    assert not any(freeze.run_all("f"))
    record = json.loads(Path("f/insurer/record.json").read_text())
    (warning,) = record["warnings"]
    assert record["settings"]["protocol"] == "sealed" and "so few different records" in warning
    assert cli(*federate, "--margin-step", 0.25).code == 1
    assert "runs under shuffled, and no certificate" in cli.err


def test_a_servers_and_a_key_holders_certificates_select_a_mediated_protocol(cli):
    page = cli.ok(*identities(cli, "clinic", "insurer", "survey", "server", "key-holder"))
    assert 'protocol = "shuffled"' in Path("federation.toml").read_text()
    assert not any(words in page for words in ("Warning", "so precisely", "in the coreset"))


@pytest.mark.parametrize("kind", [VerticalLogisticRegression, VerticalRidge])
def test_an_estimator_uses_only_the_parties(kind):
    x, y = synthetic("logistic")
    x[:, -1] = x[:, -1] > np.median(x[:, -1])  # Exact scores would give this column away.
    model = kind(**PLAIN).fit(x, y)
    assert set(model.ledger_) == {"party1", "party2"} and len(model.predict(x)) == len(x)


def test_the_functions_and_the_other_commands_take_it_too(cli):
    assert secure_vfl.plan(10_000, 6, **SHORT_KEY).summary["protocol"] == "sealed"
    cli.ok("init", "f", *flags(EXAMPLE_FILES), *JOB)
    assert {path.name for path in Path("f").iterdir()} == set(EXAMPLE_FILES)
    Path("s.toml").write_text("[[sweep]]\ndata = 'randhie'")
    ran = {(x.labels()["protocol"], x.method) for _, x in read_suite("s.toml").cells}
    assert ran == {("sealed", "guided"), ("sealed", "uniform"), ("sealed", "all-rows")}


@pytest.mark.parametrize(
    ("options", "roles", "logistic", "ridge"),
    [
        ({}, "ab", "sealed", "sealed"),
        (
            {"coreset": 99, "sampler": "paper", "refine": 3, "score_step": 0},
            "ab",
            "sealed",
            "sealed",
        ),
        ({"protocol": "mediated"}, "ab", "shuffled", "gram"),
        ({"sampler": "two-stage"}, "ab", "shuffled", "gram"),
        ({"sum_scheme": "masking"}, "ab", "shuffled", "gram"),
        ({"sum_scheme": "paillier"}, "ab", "shuffled", "gram"),
        ({}, ["a", "b", "server"], "shuffled", "gram"),
        ({}, "abcdefghij", "sealed", "sealed"),
        ({}, "abcdefghijk", "shuffled", "gram"),
        (PRIVATE, "ab", "gram", "gram"),
        (PRIVATE | {"protocol": "mediated"}, "ab", "gram", "gram"),
        ({"penalty": "l1"}, "ab", "sealed", None),
        ({"release_coefficients": True, "open_test_scores": True}, "ab", "sealed", "sealed"),
        ({"release_coefficients": True}, ["a", "b", "server"], "sealed", "sealed"),
        ({"release_coefficients": True, "protocol": "mediated"}, "ab", None, None),
        ({"margin_step": 0.25}, "ab", "shuffled", None),
        ({"margin_step": 0}, "ab", "shuffled", "sealed"),
        ({"round_form": "encrypted"}, "ab", "shuffled", None),
        ({"round_form": "lean", "first_partner": "b"}, "abc", None, None),
    ],
)
def test_only_what_sealed_cannot_do_selects_another(options, roles, logistic, ridge):
    for model, protocol in [("logistic", logistic), ("ridge", ridge)]:
        if protocol:
            assert settings_from({"model": model, **options}, roles).protocol == protocol
        else:
            with pytest.raises(SettingsError, match="leave out"):
                settings_from({"model": model, **options}, roles)


def test_a_sweep_runs_under_one_protocol_and_so_do_its_baselines(cli):
    Path("s.toml").write_text("[[sweep]]\ndata = 'shuttle'\nsampler = ['paper', 'two-stage']")
    labels = [cell.labels() for _, cell in read_suite("s.toml").cells]
    assert {x["protocol"] for x in labels} == {"shuffled"}
    methods = {"aug-lewis", "two-stage", "uniform", "mini-batch", "all-rows"}
    assert {x["method"] for x in labels} == methods


def test_a_finished_run_is_not_shown_under_a_default_that_has_changed(cli, monkeypatch):
    monkeypatch.setenv("SECURE_VFL_WORKERS", "1")
    sweep = "data = 'randhie'\nrows = 99\nscheme = 'insecure-plain'\nrepeats = 1\nbaselines = []"
    Path("s.toml").write_text(f"[[sweep]]\n{sweep}")
    labels, lengths = TrainingCell.labels, []
    for changed in ({}, {"new_option": 1}, {"min_support": 9}):
        monkeypatch.setattr(TrainingCell, "labels", lambda cell, x=changed: labels(cell) | x)
        cli.ok("bench", "s.toml", "--out", "out")
        lengths.append(Path("out/journal.jsonl").read_text().count("\n"))
    assert lengths == [1, 1, 2]


# A mediated protocol.


@pytest.mark.parametrize("protocol", ["shuffled", "gram", "gradient"])
def test_it_rounds_and_draws_no_sample_unless_it_is_asked_to(cli, protocol):
    job = [*flags(EXAMPLE_FILES), *JOB, "--scheme=insecure-plain", "--seed=1"]
    result = cli.json("train", *job, "--protocol", protocol)
    assert result["coreset_rows"] == result["rows"] and result["warnings"] == []
    names = {entry["name"] for entry in result["disclosures"]}
    assert not names & {"exact-scores", "exact-margins", "sample", "weights"}


def test_a_size_alone_is_refused_with_a_line_for_each_sampler(cli):
    job = ["train", *as_files(*synthetic("ridge")), "--model", "ridge", "--protocol", "gram"]
    first, *choices = cli(*job, "--coreset", 100).err.splitlines()
    assert cli.code == 1 and "--coreset needs a sampler" in first
    assert [line.split()[:2] for line in choices] == [
        ["--sampler", name] for name in ("uniform", "paper", "two-stage")
    ]
    with pytest.raises(SettingsError, match=r"name one\n  `sampler='uniform'` costs"):
        VerticalRidge(protocol="gram", coreset=100).fit(*synthetic("ridge"))


@pytest.mark.parametrize(
    ("model", "name"), [("logistic", "aug-lewis"), ("ridge", "ridge-leverage")]
)
def test_the_papers_sampler_is_that_for_the_model(model, name):
    assert settings_from({"model": model, "sampler": "paper"}).sampler == name


# The first partner.


def test_federate_makes_the_user_name_it(cli):
    federate = identities(cli, "survey", "clinic", "insurer")
    assert "one of insurer, survey, and name it with --first-partner" in cli.error(*federate)
    assert "no partner 'clinic'" in cli.error(*federate, "--first-partner", "clinic")
    assert not Path("federation.toml").exists()
    page = " ".join(cli.ok(*federate, "--first-partner", "survey").split())
    assert "If survey and clinic pooled what they hold" in page


@pytest.mark.parametrize("named", [None, "party3"])
def test_only_the_one_that_is_named_gets_shares(named):
    log, x, y = [], *synthetic("logistic", rows=100)
    train(x, y, 3, log.append, model="logistic", protocol="sealed", first_partner=named)
    paired = {sent.receiver for sent in log if type(sent.message).__name__ == "Offers"}
    assert paired == {"party1", named or "party2"}


def test_neither_the_order_nor_an_ally_of_the_label_party_decides():
    def first(parties, operators, named=None):
        settings = settings_from({"model": "ridge", "first_partner": named})
        return job_for(settings, parties, "a", operators=operators).first_partner

    assert first("acb", {}) == first("bca", {}) == "b"
    assert first("abc", {"b": "a"}) == "c"
    with pytest.raises(SettingsError, match=r"b shares its operator with a.*one of c"):
        first("abc", {"b": "a"}, "b")


# The coreset's size.


def traffic(run):
    return run.meter.cost()["bytes"]["total"]


@pytest.mark.parametrize(
    ("job", "few", "many"),
    [
        ({"model": "logistic", "protocol": "sealed"}, 1400, 2600),
        ({"model": "ridge", "protocol": "sealed"}, 2600, 9000),
        ({"model": "logistic", "protocol": "shuffled", "sampler": "two-stage"}, 1400, 4000),
    ],
)
def test_all_rows_are_used_where_a_coreset_would_send_more(job, few, many):
    (x, y), job = synthetic(job["model"], rows=many), job | {"refine": 0}
    assert train(x, y, max_rounds=1, **job).result.sizes.sampled <= 1300
    real = {"scheme": "paillier", "max_rounds": 3}
    chosen, asked = (train(x[:few], y[:few], coreset=m, **job, **real) for m in ("auto", 1300))
    assert chosen.result.sizes.sampled == few > asked.result.sizes.sampled
    assert traffic(chosen) < traffic(asked)


def test_plan_says_why_it_shows_no_coreset(cli):
    shape = ["plan", "--columns", 30, "--scheme", "insecure-plain"]
    assert "would save nothing" in cli.json(*shape, "--rows", 3200)["notes"][0]
    assert "--sampler" in cli.json(*shape, "--rows", 90_000, "--protocol", "gram")["notes"][0]
    assert cli.json(*shape, "--rows", 90_000)["coreset"]["rows"] == 2500


def test_the_default_size_leaves_no_partner_a_thin_draw():
    job = job_for(settings_from({"model": "logistic"}), "abcdefgh", "h")
    widths = (90, 1, 1, 1, 1, 1, 1, 4)
    size = workflow_for(job).draws(job, Sizes(500_000, 500_000, widths))
    usual, grown = (
        Ranges.of(Sizes(500_000, m, widths), job.settings.family).counts[0]
        for m in (job.settings.draws(500_000, 99), size)
    )
    assert usual < 5 * 90 <= grown


def test_all_rows_are_not_chosen_where_they_would_be_refused():
    job = job_for(settings_from({"model": "ridge"}), "ab", "a")
    assert workflow_for(job).draws(job, Sizes(44_000, 44_000, (350, 351))) == 36_000
