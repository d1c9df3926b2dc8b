"""Next month's rows: drift, rows that a partner lacks, and which model made which file."""

import hashlib
import json
import os
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from federations import TWO_FILES, flags
from sklearn.linear_model import Ridge

from secure_vfl import SettingsError
from secure_vfl.jobs.party_options import for_each
from secure_vfl.tables.options import Reading

ROWS = 3000
TRAIN = ["train", *flags(TWO_FILES), "--id", "id", "--label", "y", "--model", "ridge", "--out", "m"]
TRAIN += ["--scheme", "insecure-plain", "--score-step", 0.0625, "--test-fraction", 0]
PREDICT = ["predict", "m", *flags(TWO_FILES), "--out", "scores.csv"]


def month(rng, start="2020-01-01"):
    a = pd.DataFrame({"id": range(ROWS), "u": rng.normal(size=ROWS)})
    b = a[["id"]].assign(
        debt=rng.lognormal(7, 1, ROWS).round(),
        grade=rng.choice(["good", "fair", "default"], ROWS, p=[0.7, 0.28, 0.02]),
        since=pd.Timestamp(start) + pd.to_timedelta(rng.integers(365, size=ROWS), "D"),
    )
    a["y"] = a.u + 3 * (b.grade == "default") + rng.normal(size=ROWS)
    a.to_csv("a.csv", index=False)
    b.to_csv("b.csv", index=False)
    return a, b


CHANGES = {
    "nothing": (lambda b: b, []),
    "a few rows": (lambda b: b[:3], []),
    "one odd level": (lambda b: b.assign(grade=b.grade.mask(b.id == 5, "new")), []),
    "a rare level renamed": (lambda b: b.replace({"grade": {"default": "bad"}}), ["unseen"]),
    "it has few rows": (
        lambda b: b.assign(grade=b.grade.replace("default", "good").mask(b.id < 3, "bad")),
        ["unseen"],
    ),
    "levels swapped": (
        lambda b: b.replace({"grade": {"good": "fair", "fair": "good"}}),
        ["drifted"],
    ),
    "cents": (lambda b: b.assign(debt=b.debt * 100), ["drifted"]),
    "thousands": (lambda b: b.assign(debt=b.debt // 1000), ["drifted"]),
    "a long tail": (lambda b: b[:9].assign(debt=[99_000, *b.debt[:8]]), []),
    "one wild row": (lambda b: b[:1].assign(debt=1e7), ["drifted"]),
    "a century": (lambda b: b.assign(since=b.since - pd.DateOffset(years=100)), ["drifted"]),
    "mostly empty": (lambda b: b.assign(debt=b.debt.where(b.id % 4 == 0)), ["empty"]),
    "no grades": (lambda b: b.assign(grade=""), ["empty"]),
}


@pytest.mark.parametrize("protocol", ["gram", "sealed"])
def test_the_label_party_hears_of_a_partners_changed_column(cli, rng, protocol):
    month(rng)
    cli.ok(*TRAIN, "--protocol", protocol)
    _, b = month(rng, "2021-01-01")
    for name, (change, raised) in CHANGES.items():
        change(b).to_csv("b.csv", index=False)
        result = cli.json(*PREDICT)
        assert result["flags"] == {"b": raised}, name
        told = [x for x in result["warnings"] if x.startswith("b reports")]
        own = [x for x in result["warnings"] if x.startswith("b.csv: column")]
        assert len(told) == len(own) == len(raised) and not any("'" in x for x in told)
    assert any("three flags" in line for line in result["ledger"]["a"])


def test_a_model_of_version_1_notices_what_it_can(cli, rng):
    _, b = month(rng)
    cli.ok(*TRAIN)
    part = json.loads(Path("m/b.model.json").read_text()) | {"version": 1}
    for encoder in part["encoding"]["encoders"]:
        encoder.pop("style", None), encoder.pop("profile")
    del part["job"]["settings"]["refine"]
    Path("m/b.model.json").write_text(json.dumps(part))
    for name in ("nothing", "a rare level renamed", "cents", "mostly empty"):
        CHANGES[name][0](b).to_csv("b.csv", index=False)
        assert cli.json(*PREDICT)["flags"] == {"b": CHANGES[name][1]}


def test_rows_that_a_partner_lacks_are_counted_or_scored_alone(cli, rng):
    a, b = month(rng)
    cli.ok(*TRAIN)
    b[b.id % 3 > 0].to_csv("b.csv", index=False)
    result, joint = cli.json(*PREDICT), pd.read_csv("scores.csv")
    assert (result["rows"], result["unmatched"]) == (2000, 1000)
    assert "1,000 of 3,000 rows have an ID that another party lacks" in cli.err
    assert cli.json(*PREDICT, "--score-unmatched")["rows"] == ROWS
    scores, x = pd.read_csv("scores.csv"), a[["u"]] / a.u.std(ddof=0)
    alone = Ridge(1).fit(x, a.y).predict(x)
    assert scores.id.equals(a.id) and scores.scored_by.tolist() == ["own", "joint", "joint"] * 1000
    assert np.allclose(scores.prediction[::3], alone[::3])
    assert scores.prediction[scores.scored_by == "joint"].tolist() == joint.prediction.tolist()

    a.assign(u=a.u.where(a.id % 3 > 0, a.u * 1000)).to_csv("a.csv", index=False)
    (warning,) = cli.json(*PREDICT, "--score-unmatched")["warnings"]
    assert "a.csv, unmatched rows: column 'u' is far outside" in warning

    a.to_csv("a.csv", index=False)
    b.assign(id=b.id + ROWS).to_csv("b.csv", index=False)
    assert "no ID is in every file" in cli.error(*PREDICT)
    cli.ok(*PREDICT, "--score-unmatched")
    assert np.allclose(pd.read_csv("scores.csv").prediction, alone)


def test_a_private_model_keeps_no_model_without_noise(cli, rng):
    month(rng)
    Path("s.toml").write_text(
        "[parties.a]\nu = [-4, 4]\ny = [-9, 9]\n[parties.b]\ndebt = [0, 9000]"
    )
    private = [
        "--epsilon",
        9,
        "--delta",
        1e-6,
        "--schema",
        "s.toml",
        "--drop",
        "grade",
        "--drop",
        "since",
    ]
    cli.ok(*TRAIN, *private, "--test-fraction", 0.2)
    stored = Path("m/a.model.json").read_text() + Path("m/b.model.json").read_text()
    assert '"alone": []' in stored and not re.search(r'"alone": \[\s|"profile": {|decades', stored)
    assert "differential privacy would not cover it" in cli.error(*PREDICT, "--score-unmatched")


def test_a_failed_run_leaves_no_older_predictions_looking_new(cli, rng):
    _, b = month(rng)
    cli.ok(*TRAIN)
    cli.ok(*PREDICT)
    first = Path("scores.csv").read_bytes()
    b.drop(columns="debt").to_csv("b.csv", index=False)
    assert "The earlier predictions are now scores.csv.stale" in cli.error(*PREDICT)
    assert sorted(x.name for x in Path().glob("scores*")) == [
        "scores.csv.stale",
        "scores.csv.stale.record.json",
    ]
    assert Path("scores.csv.stale").read_bytes() == first
    b.to_csv("b.csv", index=False)
    cli.ok(*PREDICT)
    assert not any(Path().glob("*.stale*"))
    Path("mine.csv").write_text("not,ours\n")
    cli.error("predict", "nowhere", *flags(TWO_FILES), "--out", "mine.csv")
    assert Path("mine.csv").read_text() == "not,ours\n"


def test_retraining_keeps_the_earlier_model_and_each_file_names_its_own(cli, rng):
    month(rng)
    first = cli.json(*TRAIN, "--test-fraction", 0.2)["model"]
    before = {path.name: path.read_bytes() for path in Path("m").iterdir()}
    cli.ok(*PREDICT[:-1], "old.csv")
    second = cli.json(*TRAIN, "--lambda", 9000)
    assert f"The earlier model is kept in m/earlier/{first}." in second["notes"]
    assert {x.name: x.read_bytes() for x in Path("m/earlier", first).iterdir()} == before
    cli.ok(*PREDICT)
    for name, run, folder in [
        ("old.csv", first, f"m/earlier/{first}"),
        ("scores.csv", second["model"], "m"),
    ]:
        record = json.loads(Path(f"{name}.record.json").read_text())
        digests = [
            hashlib.sha256(Path(x).read_bytes()).hexdigest()
            for x in (name, f"{folder}/b.model.json")
        ]
        assert [
            record["model"],
            record["predictions_sha256"],
            record["model_sha256"]["b.model.json"],
        ] == [run, *digests]
    cli.ok("predict", f"m/earlier/{first}", *PREDICT[2:])
    assert Path("scores.csv").read_text() == Path("old.csv").read_text()


def test_an_option_for_a_party_that_is_not_there_is_refused():
    with pytest.raises(SettingsError, match="there is no party 'c'"):
        for_each(Reading(by_party={"c": {"sheet": "Current"}}), ["a", "b"])


def test_no_output_is_written_over_a_stored_file(cli, rng):
    month(rng)
    cli.ok(*TRAIN, "--test-fraction", 0.2)
    cli.ok(*PREDICT)
    cli.ok("init", "f", *TRAIN[1:11], "--protocol", "sealed")
    Path("s.toml").write_text(
        "[[sweep]]\ndata = 'randhie'\nrows = 99\nrepeats = 1\n"
        "baselines = []\nscheme = 'insecure-plain'"
    )
    cli.ok("bench", "s.toml", "--out", "bench")
    shutil.copy("f/a/private.key", "backup")
    Path("link").symlink_to("m/model.html")
    stored = [x for folder in ("m", "f/a", "bench") for x in Path(folder).rglob("*") if x.is_file()]
    stored += map(Path, ["backup", "link", "scores.csv.record.json", "a.csv"])
    before = [path.read_bytes() for path in stored]
    for path in (*stored, "f/a/checkpoint.json", "f/a/a.model.json.new", "f/a/Record.JSON"):
        for command in (PREDICT[:-2], ["run", "f/a", "--predict", "--wait", 1]):
            assert "choose another --out" in cli.error(*command, "--out", path) and cli.code == 1
    federate = ["federate", "f/a/a.crt", "f/b/b.crt", "--label-party", "a", "--model", "ridge"]
    assert "keeps a key" in cli.error(*federate, "--protocol", "sealed", "--out", "f/a/private.key")
    assert "keeps a key" in cli.error("run", "f/a", "--check", "--out", "m/model.html")
    assert [path.read_bytes() for path in stored] == before
    assert "it is a folder" in cli.error(*PREDICT[:-1], "bench")
    os.mkfifo("pipe")
    assert "it is a device or a pipe" in cli.error(*PREDICT[:-1], "pipe")
    cli.ok(*PREDICT[:-1], "results.csv")
