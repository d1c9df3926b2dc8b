"""The ledger's records, the docs' tables, the page to sign, and the record of a run."""

import hashlib
import json
import re
from datetime import UTC, datetime
from pathlib import Path

import leak_tables
import pandas as pd
import pytest
from federations import EXAMPLE_FILES, PAPERS_FLAGS, PLAIN, flags, synthetic

from secure_vfl import VerticalRidge
from secure_vfl.cli.main import cli as commands
from secure_vfl.lab.audit.measures import MEASURES

LEAKS = leak_tables.declared()
PAGES = leak_tables.PAGES
JOB = [*flags(EXAMPLE_FILES), "--id", "person", "--scheme", "insecure-plain", "--seed", 1]
JOB += PAPERS_FLAGS
LOGISTIC = [*JOB, "--label", "frequent", "--model", "logistic"]
RIDGE = [*JOB, "--label", "chronic_diseases", "--model", "ridge"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_tables_are_those_of_the_declarations(page):
    assert page.read_text("utf-8") == leak_tables.rewritten(page), "run `make docs`"


def test_every_leak_is_in_a_table():
    text = " ".join(page.read_text("utf-8") for page in PAGES)
    assert set(LEAKS) <= set(re.findall(r"^\| `([\w-]+)` \|", text, re.MULTILINE))


def test_every_remedy_names_real_options():
    offered = {
        flag
        for name in ("train", "horizontal", "serve")
        for own in commands.get_command(None, name).params
        for flag in own.opts
    }
    for leak in LEAKS.values():
        assert leak.worst.endswith(".") and leak.remedy.endswith("."), leak.name
        assert set(re.findall(r"--[a-z-]+", leak.remedy)) <= offered, leak.name


def test_the_audit_measures_just_what_the_ledger_names(cli):
    codes = [f"--drop={x}" for x in ("log_incentive", "log_expense_cap", "physical_limitation")]
    jobs = [*LOGISTIC, "--coreset", 150, *codes], [*RIDGE, "--coreset", 150, "--sampler=two-stage"]
    jobs += ([*LOGISTIC, "--coreset", 150, "--protocol=sealed", "--sampler=guided"],)
    measured = {x["metric"] for job in jobs for x in cli.json("audit", *job)["findings"]}
    assert measured == {metric for leak in LEAKS.values() for metric in leak.metrics} == {*MEASURES}


def disclosed(cli, *job):
    result = cli.json("train", *job)
    for role, facts in result["ledger"].items():
        assert facts == [x["learns"] for x in result["disclosures"] if role in x["who"]]
    assert all(x["who"] and x["worst"] and x["remedy"] for x in result["disclosures"])
    return {entry["name"]: entry["who"] for entry in result["disclosures"]}


@pytest.mark.parametrize(
    ("job", "name", "who", "remedy"),
    [
        (LOGISTIC, "exact-scores", ["clinic"], ["--score-step", 0.0625]),
        ([*LOGISTIC, "--score-step", 0.06], "exact-scores", ["clinic"], ["--score-step", 1]),
        (
            [*LOGISTIC, "--margin-step", 0.06],
            "exact-margins",
            ["key-holder"],
            ["--margin-step", 0.0625],
        ),
        (LOGISTIC, "margins", ["key-holder"], ["--protocol", "gram"]),
        ([*LOGISTIC, "--min-support", 1], "lone-records", ["server"], ["--min-support", 2]),
        (RIDGE, "ridge-weights", ["server"], ["--sampler", "uniform"]),
        (RIDGE, "rows-identified", ["server"], ["--sampler", "uniform"]),
        (
            [*RIDGE, "--operator=server=survey"],
            "ridge-labels",
            ["survey"],
            ["--sampler", "uniform"],
        ),
        (
            [*LOGISTIC, "--protocol", "gradient"],
            "retraining",
            ["server"],
            [
                "--protocol=gram",
                "--sampler=uniform",
                "--epsilon=1",
                "--delta=1e-6",
                "--schema",
                EXAMPLE_FILES["clinic"].parent.with_name("schema.toml"),
            ],
        ),
    ],
)
def test_the_option_that_an_entry_names_removes_it(cli, job, name, who, remedy):
    assert disclosed(cli, *job)[name] == who
    assert name not in disclosed(cli, *job, *remedy)
    named = [str(word).partition("=")[0] for word in remedy if str(word).startswith("--")]
    assert any(option in LEAKS[name].remedy for option in named)


def test_an_estimators_ledger_covers_prediction():
    model = VerticalRidge(score_step=0, **PLAIN).fit(*synthetic("ridge"))
    assert any("the score of each row" in fact for fact in model.ledger_["party1"])
    assert "exact-scores" in {entry["name"] for entry in model.disclosures_}


def test_a_models_folder_keeps_a_record_of_its_run(cli):
    result = cli.json("train", *LOGISTIC, "--out", "model")
    text = Path("model/record.json").read_text()
    record, part = json.loads(text), json.loads(Path("model/clinic.model.json").read_text())
    for key in ("settings", "rows", "test_rows", "coreset_rows", "disclosures", "test"):
        assert record[key] == result[key]
    assert (record["version"], record["run"]) == (1, part["run"])
    assert record["versions"]["secure-vfl"] in cli.ok("--version")
    assert record["model_sha256"] == {
        path.name: hashlib.sha256(path.read_bytes()).hexdigest()
        for path in Path("model").glob("*.model.json")
    }
    assert not any(x in text for x in ("excellent", str(result["intercept"])))
    assert {path.stat().st_mode & 0o777 for path in Path("model").iterdir()} == {0o600}


def test_the_page_to_sign_is_for_its_reader(cli):
    table = pd.read_csv(EXAMPLE_FILES["survey"]).assign(**{"<b>odd": lambda t: t.index, "one": 1})
    table.to_csv("survey.csv", index=False)
    job = [str(word).replace(str(EXAMPLE_FILES["survey"]), "survey.csv") for word in LOGISTIC]
    cli.ok("init", "f", *job, "--operator", "server=clinic")
    pages = {path.name: cli.json("run", path, "--check") for path in Path("f").iterdir()}
    own = pages["survey"]
    assert len({page["job_digest"] for page in pages.values()}) == 1
    assert abs((datetime.now(UTC) - datetime.fromisoformat(own["date"])).total_seconds()) < 600
    assert {x["name"]: x["use"].split(": ")[-1] for x in own["columns"][1:]} == {
        "health": "categories",
        "physical_limitation": "numbers",
        "<b>odd": "numbers",
        "one": "constant",
    }
    assert pages["clinic"]["columns"][1] == {"name": "frequent", "use": "the label"}
    assert pages["server"]["columns"] == pages["clinic"]["warnings"] == []
    assert "--score-step" in own["warnings"][0]

    text = cli.ok("run", "f/survey", "--check", "--out", "page.html")
    order = [
        "In short",
        "clinic (server and clinic) learns",
        "health",
        "At worst:",
        own["job_digest"],
        "Signature",
    ]
    html = Path("page.html").read_text()
    for page in (text, html):
        assert sorted(order, key=page.index) == order
        assert not any(word in page for word in ("coinsurance", "excellent"))
    assert "&lt;b&gt;odd" in html
    assert "from the file of survey" in html
    assert re.search(r"score_step +off", text)
    assert sorted(path.name for path in Path("f/survey").iterdir()) == [
        "federation.toml",
        "private.key",
        "role.toml",
        "survey.crt",
    ]
    assert "end --out with .html" in cli.error(
        "run", "f/survey", "--check", "--out", "f/survey/private.key"
    )


def test_a_page_needs_no_data_and_its_digest_follows_the_job(cli):
    for folder in ("f", "g"):
        cli.ok("init", folder, *LOGISTIC, "--coreset", "none")
    first = cli.json("run", "f/survey", "--check", "--data", "gone.csv")
    assert "are not listed: gone.csv" in first["warnings"][0]
    assert "weights" not in {entry["name"] for entry in first["disclosures"]}
    scoring = cli.json("run", "f/survey", "--check", "--predict")
    assert {"scores", "gram"} & {entry["name"] for entry in scoring["disclosures"]} == {"scores"}
    shared = Path("f/survey/federation.toml")
    shared.write_bytes(shared.read_bytes().replace(b"\n", b"\r\n"))
    digests = [cli.json("run", f"{x}/survey", "--check")["job_digest"] for x in "fg"]
    shared.write_text(shared.read_text().replace("score_step = 0.0", "score_step = 0.5"))
    digests.append(cli.json("run", "f/survey", "--check")["job_digest"])
    assert first["job_digest"] == digests[0]
    assert len(set(digests)) == 3
