"""The packages in examples/, really installed, and plug-ins that are broken."""

import json
import os
import pickle
import re
import shutil
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from federations import (
    EXACT,
    PLAIN,
    ROOT,
    SHORT_KEY,
    federation,
    standardised,
    synthetic,
    train,
)
from sklearn.linear_model import Ridge

import secure_vfl
from secure_vfl import DataError, VerticalRidge, registry
from secure_vfl.jobs import one_process, summary
from secure_vfl.lab.planning.forecast import costs_of
from secure_vfl.lab.pooled import Pooled
from secure_vfl.models.families import FAMILIES
from secure_vfl.models.families.logistic import LOGISTIC, sigmoid
from secure_vfl.models.families.ridge import RIDGE
from secure_vfl.models.objective import Penalty
from secure_vfl.net.messages import Message
from secure_vfl.plugins import Family, SquaredLoss, classification
from secure_vfl.protocols.methods import METHODS, SAMPLERS
from secure_vfl.runtime.views import Declaration, Who
from secure_vfl.tables.features.local_data import LocalData

EXAMPLES = sorted(path.parent for path in ROOT.glob("examples/*/pyproject.toml"))
KEY = ["--key-bits", 512, "--insecure-short-key"]
FILES = ["--party", "a=a.csv", "--party", "b=b.csv"]
TABLE = [*FILES, "--id", "id", "--label", "y"]
CHOSEN = ["--sampler", "row-norm", "--protocol", "diagonal", "--coreset", 60, *KEY]
BROKEN = """
import dataclasses
from diagonal_trainer import TRAINER, Targets
from secure_vfl import plugins

async def divide(me, sizes, block): block[0, 0].item() / 0
async def wait(me, sizes, block): await me.server.receive(Targets)
async def short(*given): return plugins.Fit((await TRAINER.server(*given)).coefficients[1:])
async def vague(*given): return plugins.Fit((await TRAINER.server(*given))[0] * float("nan"))
class Sizes(plugins.Message, frozen=True): pass

DIVIDES, WAITS = (dataclasses.replace(TRAINER, party=own) for own in (divide, wait))
SHORT, VAGUE = (dataclasses.replace(TRAINER, server=own) for own in (short, vague))
UNCALLABLE = dataclasses.replace(TRAINER, key_holder=lambda: 0)
VIEW = plugins.Declaration({plugins.Who.SERVER: (Sizes,)})
TWIN = dataclasses.replace(TRAINER, declarations=[VIEW])
def negative(x): return x[:, 0]
def telling(x): raise ValueError(f"secret {x[0]}")
"""
ENTRIES = """[secure_vfl.samplers]
missing = nowhere:score
number = math:pi
negative = broken:negative
telling = broken:telling
uniform = broken:negative
[secure_vfl.trainers]
function = broken:negative
divides = broken:DIVIDES
waits = broken:WAITS
short = broken:SHORT
vague = broken:VAGUE
uncallable = broken:UNCALLABLE
twin = broken:TWIN
[secure_vfl.families]
absent = nowhere:FAMILY
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    site, copies = tmp_path_factory.mktemp("site"), tmp_path_factory.mktemp("sources")
    sources = [shutil.copytree(path, copies / path.name) for path in EXAMPLES]
    offline = ["--no-index", "--no-deps", "--no-build-isolation", "--quiet"]
    subprocess.run(
        [sys.executable, "-m", "pip", "install", *offline, "-t", site, *sources], check=True
    )
    (site / "broken.py").write_text(BROKEN)
    (about := site / "broken-1.dist-info").mkdir()
    (about / "METADATA").write_text("Name: broken\nVersion: 1\n")
    (about / "entry_points.txt").write_text(ENTRIES)
    return site


def forget_plug_ins():
    registry._in_use.clear()
    for own in (FAMILIES, SAMPLERS, METHODS):
        for cached in ("plug_ins", "_entries"):
            vars(own).pop(cached, None)


@pytest.fixture
def installed(site, cli, monkeypatch):
    """In this process, with two party files at hand. Calling it uninstalls the plug-ins."""
    x, y = synthetic("ridge", rows=200, columns=4)
    table = pd.DataFrame(x, columns=list("pqrs")).assign(y=y, id=range(200))
    table[["id", "p", "q", "y"]].to_csv("a.csv", index=False)
    table[["id", "r", "s"]].to_csv("b.csv", index=False)
    monkeypatch.syspath_prepend(site)
    monkeypatch.setenv("PYTHONPATH", str(site), prepend=os.pathsep)
    forget_plug_ins()

    def uninstall():
        sys.path.remove(str(site))
        monkeypatch.setenv("PYTHONPATH", os.environ["PYTHONPATH"].partition(os.pathsep)[2])
        forget_plug_ins()

    yield uninstall
    forget_plug_ins()


def program(*arguments):
    command = [sys.executable, "-m", "secure_vfl", *map(str, arguments)]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def run_federation(*options):
    with ThreadPoolExecutor(4) as pool:
        list(
            pool.map(lambda role: program("run", role, "--wait=60", *options), Path("f").iterdir())
        )


def test_they_load_after_dask(installed):
    code = "import distributed; from secure_vfl.protocols.methods import METHODS as M"
    code += "; print(type(M['diagonal']).__name__)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "Trainer\n"


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.name)
def test_an_example_is_one_short_file_that_imports_only_the_plug_in_module(example):
    (module,) = example.glob("*.py")
    text = module.read_text("utf-8")
    assert len(text.splitlines()) < 100
    ours = re.findall(r"(?m)^(?:from|import) (secure_vfl\S*(?: import plugins)?)", text)
    assert set(ours) <= {"secure_vfl.plugins", "secure_vfl import plugins"}


def test_they_are_in_the_help(installed):
    text = program("train", "--help")
    assert all(
        name in re.sub(r"-\n +", "-", text) for name in ("row-norm", "diagonal", "log-ridge")
    )


def test_the_trainer_is_exact_for_uncorrelated_columns(installed, rng):
    x = np.linalg.qr(standardised(rng.normal(size=(100, 4))))[0]
    y = x @ [5, -3, 0, 1] + rng.normal(size=100)
    model = VerticalRidge(protocol="diagonal", alpha=20, **SHORT_KEY).fit(x, y)
    assert np.allclose(
        model.coef_ * x.std(axis=0), Ridge(20).fit(standardised(x), y).coef_, atol=1e-5
    )


@pytest.mark.parametrize("model", ["ridge", "logistic"])
def test_its_cost_matches_the_meter_and_its_leak_is_in_the_ledger(installed, model):
    options = {"sampler": "row-norm", "protocol": "diagonal", "coreset": 60, **SHORT_KEY}
    run = train(*synthetic(model), model=model, **options)
    assert costs_of(run.job, run.result.workload).bytes == pytest.approx(
        run.meter.cost()["bytes"]["total"], rel=0.01
    )
    result = summary.of_trained(run.job, run.result, run.meter)
    leaks = {entry["name"] for entry in result["disclosures"]}
    assert leaks >= {"correlations", "weights"} and "gram" not in leaks
    assert "The protocol diagonal comes from another package" in result["assumptions"][-1]


@pytest.mark.parametrize("protocol", ["gram", "gradient"])
def test_the_family_fits_its_own_scale_and_predicts_in_the_labels(installed, cli, protocol):
    options = {"id": "id", "label": "y", "alpha": 3, "test_fraction": 0, "protocol": protocol}
    options |= EXACT
    files = {"a": "a.csv", "b": "b.csv"}
    secure_vfl.train(files, model="log-ridge", out="m", **options, **PLAIN)
    table = pd.read_csv("a.csv").merge(pd.read_csv("b.csv"))
    x = standardised(table[list("pqrs")].to_numpy())
    cli.ok("predict", "m", *FILES, "--out", "p.csv")
    assert np.allclose(
        pd.read_csv("p.csv").prediction, np.exp(Ridge(3).fit(x, np.log(table.y)).predict(x))
    )
    with pytest.raises(DataError, match="position 0: the label is no number that log-ridge fits"):
        secure_vfl.train(
            files | {"a": table[["id", "p"]].assign(y=0)}, model="log-ridge", **options
        )
    with pytest.raises(DataError, match="y holds a number that log-ridge cannot fit"):
        secure_vfl.build_coreset(x, -table.y, model="log-ridge")
    installed()
    assert "no model 'log-ridge'" in cli.error("predict", "m", *FILES, "--out", "p.csv")


def test_a_family_with_the_symmetry_is_fitted_exactly_by_shuffled():
    def root(v):
        return np.sqrt(1 + v**2 / 4)

    matsushita = Family(
        binary=True,
        loss=lambda y, v: root(v) - (y - 0.5) * v,
        slope=lambda y, v: v / (4 * root(v)) - (y - 0.5),
        curvature=lambda y, v: 1 / (4 * root(v) ** 3),
        quadratic=SquaredLoss(0.25, 0.5),
        even_part=lambda v: (root(v), v / (4 * root(v))),
        predict=lambda v: 0.5 + v / (4 * root(v)),
        metrics=classification,
        protocol="shuffled",
    )
    x, y = synthetic("logistic")
    with FAMILIES.lent("matsushita", lambda name: replace(matsushita, name=name)):
        fit = train(x, y, 2, model="matsushita", tol=1e-9).result.fit
    pooled = Pooled(
        np.column_stack([standardised(x)[:, [3, 4, 5, 0, 1, 2]], np.ones(300)]), y, matsushita
    )
    assert np.allclose(fit.coefficients, pooled.optimum(Penalty.of("l2", 1, 7, 6)), atol=1e-3)


@pytest.mark.filterwarnings("ignore:on the test rows the joint model is worse")
def test_they_work_in_plan_bench_and_audit(installed):
    chosen = {"sampler": "row-norm", "protocol": "diagonal", "coreset": 60, **SHORT_KEY}
    coreset, whole = secure_vfl.plan(2000, 4, model="log-ridge", **chosen)
    assert coreset["bytes"] < whole["bytes"] / 10
    sweep = "".join(f"{name} = {json.dumps(value)}\n" for name, value in chosen.items())
    Path("s.toml").write_text(f"repeats = 1\n[[sweep]]\naudit = true\n{sweep}")
    own = [*TABLE, "--model", "log-ridge"]
    program("bench", "s.toml", "--out", "b", *own)
    rows = pd.read_csv("b/results.csv")
    assert set(rows.status) == {"ok"} and {"row-norm", "uniform", "all-rows"} <= set(rows.method)
    with pytest.warns(UserWarning, match="do not measure what the steps of diagonal open"):
        found = secure_vfl.audit(
            {"a": "a.csv", "b": "b.csv"}, id="id", label="y", model="log-ridge", **chosen
        )
    values = {(x["metric"], x["scenario"]): x["value"] for x in found}
    assert values["gram_recovered", "as run"] == values["share_unmasked", "as run"] == 0
    assert values["share_exact", "the paper's Algorithm 3 in the clear"] == 1


def test_they_run_between_programs_and_their_model_outlives_them(installed, cli):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    job = [*TABLE, "--model", "ridge", *CHOSEN]
    cli.ok("init", "f", "--address", address, *job)
    cli.ok("train", *job, "--out", "m")
    run_federation()
    estimator = VerticalRidge(sampler="row-norm", protocol="diagonal", coreset=60, **EXACT, **PLAIN)
    stored = pickle.dumps(estimator.fit(x := synthetic("ridge")[0], synthetic("ridge")[1]))
    cli.ok("predict", "m", *FILES, "--out", "before.csv")

    installed()
    cli.ok("predict", "m", *FILES, "--out", "after.csv")
    assert Path("after.csv").read_text() == Path("before.csv").read_text()
    assert np.allclose(pickle.loads(stored).predict(x), x @ estimator.coef_ + estimator.intercept_)  # noqa: S301
    run_federation("--predict")
    assert len(pd.read_csv("f/a/predictions.csv")) == 200
    assert "no protocol 'diagonal'" in cli.error("run", "f/server")


@pytest.mark.parametrize(
    ("setting", "name", "complaint"),
    [
        ("sampler", "missing", r"the sampler missing cannot be loaded \(ModuleNotFoundError"),
        ("sampler", "number", "the sampler number cannot be loaded"),
        ("sampler", "negative", "the sampler negative did not give each row one finite score"),
        ("sampler", "telling", r"the sampler telling failed \(ValueError at \S+broken.py, line"),
        ("protocol", "function", r"the protocol function cannot be loaded .*it is no Trainer"),
        ("protocol", "divides", r"the protocol divides failed \(ZeroDivisionError"),
        ("protocol", "waits", "b would wait for ever"),
        ("protocol", "short", "the protocol short did not give 5 finite coefficients"),
        ("protocol", "vague", "the protocol vague did not give 5 finite coefficients"),
        ("protocol", "uncallable", r"failed \(TypeError\) with the protocol uncallable"),
        ("protocol", "twin", "two messages of this job are called Sizes"),
        ("model", "absent", "the model absent cannot be loaded"),
    ],
)
def test_a_broken_one_gets_one_line(installed, cli, monkeypatch, setting, name, complaint):
    monkeypatch.setattr("secure_vfl.net.in_process.LOOK_EVERY", 0.05)
    job = ["train", *TABLE, "--model", "ridge", "--coreset", 60, "--scheme", "insecure-plain"]
    job += ["--sampler", "paper"]
    line = cli.error(*job, f"--{setting}", name)
    assert re.search(complaint, line) and "secret" not in line
    assert cli.json(*job, "--sampler", "uniform")["converged"]


def test_a_role_that_computes_for_long_is_not_taken_for_stuck(monkeypatch):
    monkeypatch.setattr("secure_vfl.net.in_process.LOOK_EVERY", 0.01)
    job, tables = federation(*synthetic("ridge"), model="ridge")

    def slowly(*own):
        time.sleep(0.3)
        return LocalData(*own)

    assert one_process.train(job, tables, "id", prepare=slowly).result.fit.converged


@pytest.mark.parametrize(
    ("changes", "complaint"),
    [
        ({"penalties": "l2"}, "no tuple"),
        ({"predict": np.asarray}, "does not rise from 0 to 1"),
        ({"predict": lambda v: sigmoid(-v)}, "does not rise from 0 to 1"),
        ({"loss": lambda y, v: (y - v) ** 2}, "`slope` is not the derivative"),
        ({"curvature": lambda y, v: 0 * v + 0.25}, "`curvature` is not the derivative"),
        ({"curvature": lambda y, v: 0.25}, "no value for each row"),
        ({"quadratic": SquaredLoss(0.5, 0)}, "not the loss's expansion"),
        ({"binary": False, "even_part": None}, "not the loss's expansion"),
        ({"even_part": lambda v: (abs(v) / 2, np.sign(v) / 2)}, "do not add up"),
        ({"even_part": lambda v: (v / 2, np.tanh(v / 2) / 2)}, "do not add up"),
        ({"even_part": lambda v: (2 + abs(v), np.tanh(v / 2) / 2)}, "beyond its bounds"),
    ],
)
def test_a_family_whose_parts_disagree_is_refused(changes, complaint):
    with pytest.raises(secure_vfl.SettingsError, match=complaint):
        replace(LOGISTIC, **changes)


def test_the_trainer_in_rounds_nears_the_optimum_at_the_stated_cost(installed):
    x, y = synthetic("ridge", columns=3)
    job = {"model": "ridge", "coreset": 40, "lambda": 30, **SHORT_KEY}
    run, exact = (train(x, y, protocol=name, **job) for name in ("descent", "gram"))
    assert np.allclose(run.result.fit.coefficients, exact.result.fit.coefficients, atol=2e-3)
    computed = costs_of(run.job, run.result.workload).bytes
    assert computed == pytest.approx(run.meter.cost()["bytes"]["total"], rel=0.01)


def test_an_optimiser_that_diverges_is_named(installed, monkeypatch):
    def overshoot(self, loss, gradient):
        self.point = self.point + 1e9

    METHODS["descent"]
    monkeypatch.setattr("descent_trainer.Descent.tell", overshoot)
    with pytest.raises(secure_vfl.CapacityError, match="the optimiser has diverged"):
        train(*synthetic("ridge"), model="ridge", protocol="descent")


@pytest.mark.parametrize(
    ("mistake", "complaint"),
    [
        (lambda: replace(METHODS["gradient"], rounds=None), "does not say how many"),
        (lambda: replace(METHODS["gram"], rounds=30), "does not say how many"),
        (lambda: replace(METHODS["gram"], declarations=Declaration({})), "are no list"),
        (lambda: Declaration({Who.SERVER: Message}), "are no tuple"),
    ],
)
def test_a_slip_in_a_trainer_is_named_when_it_loads(mistake, complaint):
    with pytest.raises(secure_vfl.SettingsError, match=complaint):
        mistake()


def test_a_familys_own_metrics_reach_the_record_and_the_report(installed, cli, monkeypatch):
    monkeypatch.setattr(
        "secure_vfl.lab.bench.runner.each", lambda run, cells, **_: (run(*x) for x in cells)
    )
    own = replace(RIDGE, metrics=lambda y, s: {"mae": abs(y - s).mean(), "none": np.nan})
    job = [*TABLE, "--model", "mae"]
    Path("s.toml").write_text("repeats = 1\n[[sweep]]\ncoreset = 60\nscheme = 'insecure-plain'\n")
    with FAMILIES.lent("mae", lambda name: replace(own, name=name)):
        test = cli.json("train", *job, "--scheme", "insecure-plain", "--out", "m")["test"]
        assert ": training loss 0." in cli.ok("bench", "s.toml", "--out", "b", *job)
    assert test["mae"] > 0 and test["none"] is None
    assert (pd.read_csv("b/results.csv").mae > 0).all()
