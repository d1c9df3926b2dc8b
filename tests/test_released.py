"""What release 86a2c7a offered still works, and what it stored still opens."""

import json
import os
import pickle
import re
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from released import freeze
from sklearn.base import clone

from secure_vfl.lab.bench.suite import read_suite

FROZEN = Path(__file__).parent / "released" / "86a2c7a"
SURFACE, SUMMARIES, RESUMED, ANSWERS = (
    json.loads((FROZEN / f"{name}.json").read_text())
    for name in ("surface", "summaries", "resumed", "answers")
)
# These keep their form, but not their values: the wire and the wording may change.
FREE = {"seconds", "bytes", "memory_bytes", "ledger", "assumptions", "notes", "warnings", "caveat"}
FREE |= {"ciphertexts"}
NOISY = {"private": {"coefficients", "intercept", "test"}, "audit": {"findings"}}


@pytest.fixture
def frozen(cli):
    shutil.copytree(FROZEN, ".", dirs_exist_ok=True)
    for path in Path().glob("*.csv"):
        os.utime(path, (freeze.MODIFIED, freeze.MODIFIED))
    for path in Path().glob("federation/*/private.key"):
        path.chmod(0o600)


def assert_kept(old, new, free=FREE, exact=True, path=""):
    """New keys are welcome. Every old one stays, with its type and its value."""
    if isinstance(old, dict):
        for key, value in old.items():
            assert key in new, f"{path}/{key}"
            assert_kept(value, new[key], free, exact and key not in free, f"{path}/{key}")
    elif not exact:
        assert type(new) is type(old) or {type(new), type(old)} == {int, float}, path
        if isinstance(old, list) and old:
            assert {type(own) for own in new} == {type(old[0])}, path
    elif isinstance(old, list):
        assert len(new) == len(old), path
        for place, pair in enumerate(zip(old, new, strict=True)):
            assert_kept(*pair, free, exact, f"{path}/{place}")
    else:
        assert new == (pytest.approx(old, 1e-5, 1e-8) if isinstance(old, float) else old), path


def test_every_name_takes_the_arguments_that_it_took():
    now = freeze.names()
    for name, old in SURFACE["names"].items():
        if name.endswith(" requires"):  # A released plug-in defines no more than these.
            assert set(now[name]) <= set(old)
            continue
        positional = [own for own in old if own[1].startswith("POSITIONAL")]
        assert now[name][: len(positional)] == positional, name
        assert all(own in now[name] for own in old), name
        assert all(own in old or own[2] or own[1].startswith("VAR") for own in now[name]), name


def test_every_command_takes_the_flags_that_it_took():
    now = freeze.commands()
    for command, flags in SURFACE["commands"].items():
        for flag, old in flags.items():
            new = now[command][flag]
            assert new["switch"] == old["switch"] and new["repeats"] >= old["repeats"], flag
            assert not new["choices"] or set(old["choices"]) <= set(new["choices"]), flag
        required = {flag for flag, own in now[command].items() if own["required"]}
        assert required <= {flag for flag, own in flags.items() if own["required"]}, command


@pytest.mark.parametrize("name", SUMMARIES)
def test_a_command_gives_the_summary_that_it_gave(cli, frozen, name):
    arguments, old = SUMMARIES[name].values()
    if name == "schemes":
        pytest.importorskip("tenseal")
    new = cli.json(*arguments)
    assert_kept(old, new, FREE | NOISY.get(name, set()))
    for finding in old.get("findings", []):
        same = ("role", "metric", "scenario")
        assert any(
            x.keys() >= finding.keys() and all(x[key] == finding[key] for key in same)
            for x in new["findings"]
        ), finding


@pytest.mark.parametrize("model", freeze.MODELS)
def test_a_stored_model_gives_its_scores(cli, frozen, model):
    cli.ok("predict", model, *freeze.PARTIES, "--out", "new.csv")
    pd.testing.assert_frame_equal(pd.read_csv("new.csv"), pd.read_csv(f"{model}.csv"), atol=1e-8)


def test_a_federation_resumes_from_its_checkpoint(frozen):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    for path in Path().glob("federation/*/federation.toml"):
        path.write_text(re.sub(r"127\.0\.0\.1:\d+", address, path.read_text()))
    command = [sys.executable, "-m", "secure_vfl", "run", "--json", "--wait", "60"]
    programs = {
        role: subprocess.Popen([*command, f"federation/{role}"], stdout=subprocess.PIPE)
        for role in RESUMED
    }
    results = {role: json.loads(own.communicate()[0]) for role, own in programs.items()}
    assert "Resumed after round 2" in results["server"]["notes"][0]
    assert_kept(RESUMED, results)


def test_a_finished_suite_runs_no_cell_again(cli, frozen):
    old, journal = pd.read_csv("bench/results.csv"), Path("bench/journal.jsonl").read_bytes()
    cli.ok("bench", "suite.toml", "--out", "bench")
    assert Path("bench/journal.jsonl").read_bytes() == journal
    priced = [name for name in old if re.search("seconds|speed|bytes|traffic", name)]
    new = pd.read_csv("bench/results.csv")[old.columns]
    pd.testing.assert_frame_equal(new.drop(columns=priced), old.drop(columns=priced))
    assert (new.bytes < 1.01 * old.bytes).all()  # Computed runs get the prices of this release.
    assert "Frozen" in Path("bench/report.html").read_text()


def unpickled(name):
    return pickle.loads((FROZEN / f"{name}.pickle").read_bytes())  # noqa: S301


def test_pickles_give_their_answers():
    table = pd.read_csv(FROZEN / "matrix.csv")
    x, logistic = table.drop(columns=["late", "spend"]), unpickled("logistic")
    assert np.allclose(logistic.predict_proba(x)[:, 1], ANSWERS["logistic"])
    assert np.allclose(unpickled("ridge").predict(x.to_numpy()), ANSWERS["ridge"])
    assert unpickled("horizontal").predict(x).tolist() == ANSWERS["horizontal"]
    assert [own.tolist() for own in unpickled("coreset")] == ANSWERS["coreset"]
    assert "VerticalLogisticRegression(" in repr(logistic)


@pytest.mark.filterwarnings("ignore:.*exact scores")
def test_pickled_estimators_fit_again_to_the_same_model():
    table = pd.read_csv(FROZEN / "matrix.csv")
    x, logistic = table.drop(columns=["late", "spend"]), unpickled("logistic")
    again = clone(logistic).fit(x, table.late)
    assert np.allclose(again.coef_, logistic.coef_)
    assert set(ANSWERS["attributes"]) <= set(dir(again))
    fitted = unpickled("unfitted").fit(x.to_numpy(), table.spend)
    assert np.allclose(fitted.coef_, unpickled("ridge").coef_)


@pytest.mark.filterwarnings("ignore:.*(in|since) training")
def test_a_pickled_estimator_still_takes_durations_as_their_ticks():
    ticks, ridge = np.arange(12).reshape(4, 3), unpickled("ridge")
    assert np.allclose(ridge.predict(pd.DataFrame(ticks.astype("m8[s]"))), ridge.predict(ticks))


def test_what_was_accepted_or_refused_still_is(cli):
    assert cli("plan", "--rows", 1, "--columns", 2).code == 2
    Path("s.toml").write_text("[[sweep]]\ndata = 'randhie'\nprotocol = ''\n")
    assert {cell.labels()["protocol"] for _, cell in read_suite("s.toml").cells} == {"gram"}
