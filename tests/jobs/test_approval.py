"""The page to sign opens in plain words, and an approval binds what runs."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from federations import EXAMPLE_FILES, as_files, categories, flags, synthetic
from leak_tables import declared
from released import freeze

from secure_vfl.agreed.settings import Settings
from secure_vfl.jobs.catalogue import job_for
from secure_vfl.jobs.defaults import settings_from
from secure_vfl.protocols.exposure import is_exposed, is_searchable
from secure_vfl.runtime.views import Stake
from secure_vfl.tables.columns.column import Column
from secure_vfl.tables.features.encoding import Encoding
from secure_vfl.tables.table import Table

EXAMPLE = ["--id", "person", "--label", "frequent", "--model", "logistic"]
ACCEPT = "--approve", "--accept-exposed-records"


def opening(text):
    return " ".join(re.split(r"\n(?:Warnings|Details)\n", text)[0].split())


def test_the_first_screen_says_who_learns_what_in_training_and_in_scoring(cli):
    cli.ok("init", "f", *flags({x: EXAMPLE_FILES[x] for x in ("clinic", "insurer")}), *EXAMPLE)
    training, scoring = opening(cli.ok("run", "f/insurer", "--check")).split("In scoring")
    assert "how good the model is" in training and "Nobody sees the model" in training
    risk, training = training.split("In training")
    assert not any(word in training for word in ("values", "outcomes", "each scored"))
    assert (
        "each scored person's score" in scoring and "asked about, and when, but not who" in scoring
    )
    assert "The main risk Many of your people have the same values" in risk and "refused" in risk
    assert "The main risk" not in opening(cli.ok("run", "f/clinic", "--check"))


def test_the_signed_page_shows_whether_exposed_records_were_accepted(cli, federation):
    federation(*categories(600, (3, 3, 3)))
    assert "☐ I also accept" in cli.ok("run", "f/b", "--approve")
    for options in (ACCEPT, ["--check"]):
        page = cli.ok("run", "f/b", *options)
        assert "☒ I also accept" in page and "refused" not in opening(page)
    assert "I also accept" not in cli.ok("run", "f/a", "--approve")
    assert "☒ I also accept" in cli.ok("run", "f/a", *ACCEPT)  # Though the page saw no such risk.


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--release-coefficients"], "hints at people's outcomes"),
        (["--open-test-scores"], "each scored person's score"),
        (["--seed", 1], "if the job is repeated"),
        (["--scheme", "insecure-plain"], "NOT encrypted"),
        (
            ["--sampler", "two-stage", "--refine", 2, "--lambda", "1,2.0", "--score-step", 0],
            "whole",
        ),
    ],
)
@pytest.mark.parametrize("parties", [3, 10])
def test_it_follows_the_job_and_stays_under_300_words(cli, options, words, parties):
    files = EXAMPLE_FILES | {f"the shop {k}": EXAMPLE_FILES["insurer"] for k in range(3, parties)}
    cli.ok("init", "f", *flags(files), *EXAMPLE, *options, "--operator", "survey=insurer")
    text = opening(cli.ok("run", "f/insurer", "--check"))
    assert len(text.replace(" - ", " ").split()) < 300 and words in text.split("In scoring")[0]
    assert "Nobody sees the model" not in text or options[0] == "--seed"
    assert not re.search("gradient|Gram|margin|coreset|coefficient|at worst", text)


def test_every_leak_about_single_people_has_plain_words():
    leaks = declared("protocols.results", "scores", "leaks", "trainers", "intersection", "flags")
    assert all(x.brief for x in leaks.values() if x.stake not in (Stake.TOTALS, Stake.SIZES))


@pytest.fixture
def federation(cli, address):
    def made(x, y, *options):
        job = [*as_files(x, y), "--model", "logistic", *options]
        cli.ok("init", "f", "--address", address, *job)

    return made


def federate(cli, address, *options):
    job = ["--label-party", "a", "--model", "logistic", "--scheme", "insecure-plain"]
    cli.ok("federate", *sorted(Path("f").glob("*/*.crt")), *job, "--address", address, *options)
    for role in "ab":
        Path(f"f/{role}/federation.toml").write_bytes(Path("federation.toml").read_bytes())


def refusal(cli, *options, role="b"):
    cli._capsys.readouterr()
    return cli.error("run", f"f/{role}", "--wait", 1, *options)


def test_what_was_approved_runs_and_its_record_says_so(cli, federation):
    federation(*synthetic("logistic"))
    assert "A run that differs is now refused" in cli.ok("run", "f/b", "--approve")
    approval = json.loads((path := Path("f/b/approval.json")).read_text())
    assert path.stat().st_mode & 0o777 == 0o600 and [*approval["columns"]] == [
        "id",
        "x3",
        "x4",
        "x5",
    ]
    pd.read_csv("b.csv").iloc[9:, ::-1].assign(one=1).to_csv("b.csv", index=False)
    assert not any(freeze.run_all("f")) and not any(freeze.run_all("f", "--predict"))
    for name in ("record", "prediction-record"):
        records = {x: json.loads(Path(f"f/{x}/{name}.json").read_text()) for x in "ab"}
        assert (records["a"]["approved"], records["b"]["approved"]) == (None, approval["date"])
        assert records["b"]["job_digest"] == approval["job_digest"]


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (lambda b: b.assign(income=b.x3**2), "the column 'income' is newly used"),
        (lambda b: b.drop(columns="x4"), "the column 'x4' is no longer used"),
        (
            lambda b: b.assign(x5=np.where(b.x5 > b.x5.median(), "hi", "lo")),
            "'x5' was “a feature: numbers”, and is “a feature: categories”",
        ),
        (
            lambda b: b.assign(**{f"z{k}": b.x3**k for k in range(1, 12)}),
            "'z8' is newly used; and 3 more",
        ),
    ],
)
def test_other_columns_are_refused_by_name_until_they_are_approved(cli, federation, change, named):
    federation(*synthetic("logistic"))
    cli.ok("run", "f/b", "--approve")
    change(pd.read_csv("b.csv")).to_csv("b.csv", index=False)
    assert named in refusal(cli) and "--approve" in cli.err
    cli.ok("run", "f/b", "--approve")
    assert not any(freeze.run_all("f"))


def test_another_job_is_refused_by_name_in_training_and_in_scoring(cli, federation, address):
    federation(*synthetic("logistic"))
    for role in "ab":
        cli.ok("run", f"f/{role}", "--approve")
    federate(cli, address, "--release-coefficients", "--seed", 3)
    for options, role in [([], "a"), ([], "b"), (["--predict"], "b")]:
        said = refusal(cli, *options, role=role)
        assert "release_coefficients was False, and is True" in said
        assert "seed was not set, and is 3" in said
    Path("f/a").rename("old")
    cli.ok("identity", "f/a", "--operator", "a", "--data", "a.csv", "--id", "id", "--label", "y")
    federate(cli, address)
    assert "(a has another certificate" in refusal(cli)
    for helper in ("server", "key-holder"):
        cli.ok("identity", f"f/{helper}", "--operator", helper)
    federate(cli, address)
    assert "(a has another certificate; key-holder newly takes part; server newly" in refusal(cli)


def test_so_is_a_ledger_that_has_grown_or_a_model_of_other_columns(cli, federation):
    federation(*synthetic("logistic"))
    assert not any(freeze.run_all("f"))
    pd.read_csv("b.csv").drop(columns="x4").to_csv("fewer.csv", index=False)
    cli.ok("run", "f/b", "--approve", "--data", "fewer.csv")
    assert "'x4' is newly used" in refusal(cli, "--predict")
    cli.ok("run", "f/b", "--approve", "--predict")
    assert "covers only scoring" in refusal(cli)
    approval = (path := Path("f/b/approval.json")).read_text()
    path.write_text(approval.replace('"rows-scored"', '"another"'))
    assert "the ledger now has rows-scored" in refusal(cli, "--predict")


def test_an_approval_needs_the_data_and_is_not_written_over(cli, federation):
    federation(*synthetic("logistic"))
    assert "gone.csv" in refusal(cli, "--approve", "--data", "gone.csv")
    assert "add --approve" in refusal(cli, "--accept-exposed-records")
    assert not Path("f/b/approval.json").exists()
    Path("f/a/approval.json").write_text("{")
    assert "approve the job again" in refusal(cli, role="a")
    assert "keeps a key" in refusal(cli, "--predict", "--out", "f/a/approval.json", role="a")


def test_a_narrow_partner_trains_but_scores_only_once_it_has_accepted(cli, federation):
    federation(*categories(600, (3, 3, 3)))
    assert "No row will be scored" in cli.ok("run", "f/b", "--approve")
    assert not any(freeze.run_all("f"))
    assert "so few different records" in Path("f/b/record.json").read_text()
    pd.read_csv("b.csv").head(3).to_csv("three.csv", index=False)
    for _ in range(2):
        assert "--approve --accept-exposed-records" in refusal(
            cli, "--predict", "--data", "three.csv"
        )
        Path("f/b/approval.json").unlink(missing_ok=True)
        # Whoever writes the shared file cannot pass it off as older than approvals.
        terms = (path := Path("f/b/federation.toml")).read_text()
        path.write_text(terms.replace("version = 2", "version = 1"))
    path.write_bytes(Path("f/a/federation.toml").read_bytes())
    cli.ok("run", "f/b", *ACCEPT)
    assert not any(freeze.run_all("f", "--predict"))


@pytest.mark.parametrize("options", [["--open-test-scores"], ["--protocol", "mediated"]])
def test_test_scores_need_the_same_acceptance(cli, federation, options):
    federation(*categories(600, (3, 3, 3)), *options)
    assert "so few different records" in refusal(cli)
    cli.ok("run", "f/b", *ACCEPT)
    assert not any(freeze.run_all("f")) and Path("f/a/test-scores.csv").exists()


@pytest.mark.parametrize(
    ("levels", "options", "exposed"),
    [
        ([4, 4, 3], {}, True),
        ([9, 9, 9], {}, False),
        ([9, 9, 9], {"classes": 3}, True),
        ([9, 9, 9, 9], {"classes": 3}, False),
        ([9] * 6, {"score_step": 0.01}, True),
        ([4, 4, 3], {"score_step": 1}, False),
        ([4, 4, 3], {"operators": {"b": "a"}}, False),
        ([10**6], {}, True),
        ([10**6] * 2, {"score_step": 0}, False),
        ([1], {}, False),
    ],
)
def test_which_partners_records_are_exposed(rng, levels, options, exposed):
    columns = {
        str(k): Column("number", 1.0 * rng.integers(x, size=2000)) for k, x in enumerate(levels)
    }
    table, operators = Table("b.csv", np.arange(2000), columns), options.get("operators", {})
    settings = settings_from(
        {"model": "logistic"} | {x: options[x] for x in options.keys() & Settings.declared()}
    )
    job = job_for(settings, "ab", "a", operators=operators)
    assert is_exposed(job, "b", Encoding.fit(table), table) == exposed


@pytest.mark.parametrize(
    ("values", "options", "searchable"),
    [
        (np.arange(2000) < 15, {}, True),
        (np.arange(2000) < 20, {}, False),
        (np.arange(2000) < 20, {"classes": 5}, True),
        (np.arange(2000) < 15, {"protocol": "gram"}, False),
        (np.arange(120) % 2, {}, True),
        (np.arange(25), {}, False),
    ],
)
def test_which_partners_tables_could_be_searched(values, options, searchable):
    table = Table("b.csv", np.arange(len(values)), {"x": Column("number", 1.0 * values)})
    job = job_for(settings_from({"model": "logistic", **options}), "ab", "a")
    assert is_searchable(job, "b", Encoding.fit(table), table) == searchable
