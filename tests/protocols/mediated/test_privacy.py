import math
import random
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from federations import EXAMPLE, EXAMPLE_FILES, SHORT_KEY, federation, flags, synthetic
from scipy import stats

from secure_vfl.crypto import privacy
from secure_vfl.lab.audit.gram import records_from_gram
from secure_vfl.lab.audit.recording import record
from secure_vfl.lab.planning.forecast import costs_of
from secure_vfl.protocols.mediated.trainers import noisy_gram
from secure_vfl.protocols.mediated.trainers.gram_pass import GramRows
from secure_vfl.tables.features.schema import squared_norm

TRAIN = ["train", *flags(EXAMPLE_FILES), "--id", "person", "--label", "frequent"]
TRAIN += ["--model", "logistic", "--scheme", "insecure-plain", "--seed", 1]
BUDGET, SCHEMA = ["--epsilon", 2, "--delta", 1e-6], ["--schema", EXAMPLE / "schema.toml"]


@pytest.fixture(autouse=True)
def seeded_noise(monkeypatch):
    monkeypatch.setattr(privacy, "randbelow", random.Random(0).randrange)


def private_run(x, y, model="logistic", epsilon=1.0, **options):
    schema = {f"party{k + 1}": {f"x{j}": [-150, 150] for j in (2 * k, 2 * k + 1)} for k in range(3)}
    schema["party1"]["y"] = [80, 120] if model == "ridge" else [0, 1]
    budget = {"epsilon": epsilon, "delta": 1e-6, "schema": schema}
    return record(*federation(x, y, model=model, **budget, **options))


@pytest.mark.parametrize("variance", [1, 7])
def test_the_sampler_follows_the_discrete_gaussian(variance):
    top = 3 * math.isqrt(variance)
    counts = Counter(
        max(-top, min(top, privacy.discrete_gaussian(variance))) for _ in range(20_000)
    )
    support = np.arange(-60, 61)
    mass = np.bincount(support.clip(-top, top) + top, np.exp(-(support**2) / (2 * variance)))
    observed = [counts[k] for k in range(-top, top + 1)]
    assert stats.chisquare(observed, 20_000 * mass / mass.sum()).pvalue > 0.01


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("epsilon", "delta"), [(0.1, 1e-5), (1, 1e-6), (8, 1e-9)])
def test_the_accounting_agrees_with_dp_accounting(epsilon, delta):
    accounting = pytest.importorskip("dp_accounting")
    bound = 10**6
    multiplier = math.sqrt(privacy.gram_variance(bound, epsilon, delta)) / (math.sqrt(2) * bound)
    accountant = accounting.rdp.RdpAccountant(list(1 + np.geomspace(0.1, 1e4, 3000)))
    spent = accountant.compose(accounting.GaussianDpEvent(multiplier)).get_epsilon(delta)
    assert spent == pytest.approx(epsilon, rel=1e-3)
    exact = accounting.pld.PLDAccountant().compose(accounting.GaussianDpEvent(multiplier))
    assert exact.get_epsilon(delta) <= epsilon


@pytest.mark.parametrize("model", ["logistic", "ridge"])
def test_rows_are_bounded_and_no_encoding_depends_on_the_data(model):
    x, y = synthetic(model)
    wild = x.copy()
    wild[0], wild[:, 3], wild[1] = 1e9, 5, np.nan
    runs = [
        private_run(own, y if model == "logistic" else y * k, model)
        for k, own in [(1, x), (9, wild)]
    ]
    for name, share in runs[0].run.parties.items():
        other = runs[1].run.parties[name].part
        assert (share.part.encoding, share.part.target) == (other.encoding, other.target)
    norms = (np.hstack([*runs[1].blocks.values()]) ** 2).sum(axis=1)
    assert (
        squared_norm(runs[1].job.settings) - 1 < norms.max() <= squared_norm(runs[1].job.settings)
    )


@pytest.mark.parametrize("options", [SHORT_KEY, {"coreset": 100}])
def test_the_server_opens_one_unweighted_triangle_with_the_stated_noise(options):
    seen = private_run(*synthetic("logistic"), **options)
    z, (opened,) = np.hstack([*seen.blocks.values()]), seen.views["server"].opened(GramRows)
    noise = (opened - z.T @ z)[np.triu_indices(8)] / noisy_gram.deviation(seen.job.settings)
    assert stats.kstest(noise, "norm").pvalue > 0.01
    total = seen.run.meter.cost()["bytes"]["total"]
    assert costs_of(seen.job, seen.run.result.workload).bytes == pytest.approx(total, rel=0.01)
    added = noisy_gram.symmetric_noise(5, 10**20)
    assert np.array_equal(added, added.T)


def test_noise_that_swamps_the_matrix_gives_a_modest_model():
    x, y = synthetic("logistic")
    x[:, 1], x[7, 1] = 0, 100
    seen = private_run(x, y, epsilon=0.01)
    assert np.linalg.eigvalsh(seen.views["server"].opened(GramRows)[0]).min() < 0
    assert np.abs(seen.run.result.fit.coefficients[:-1]).max() < 1
    assert [finding.value for finding in records_from_gram(seen)] == [0, 0, 0]


def test_no_row_sways_how_the_others_are_read(cli):
    lines = EXAMPLE_FILES["clinic"].read_text().splitlines()
    people = [line.split(",")[0] for line in lines[1:]]
    rows = [
        f"{x};{'2,5' if k == 9 else '1,500'};{['no', 'yes'][k % 2]}" for k, x in enumerate(people)
    ]
    Path("odd.csv").write_text("\n".join(["person;chronic_diseases;frequent", *rows]))
    job = [word.replace(str(EXAMPLE_FILES["clinic"]), "odd.csv") for word in map(str, TRAIN)]
    assert "another convention" in cli.error(*job, *BUDGET, *SCHEMA)


def test_the_example_trains_and_predicts_privately(cli):
    result = cli.json(*TRAIN, *BUDGET, *SCHEMA, "--out", "model")
    assert result["privacy"]["epsilon"] == 2
    assert result["test"]["auc"] > cli.json(*TRAIN)["test"]["auc"] - 0.06
    assert "differentially private" in " ".join(result["ledger"]["server"])
    cli.ok("predict", "model", *flags(EXAMPLE_FILES), "--out", "scores.csv")
    assert "ifferential" not in cli.ok(*TRAIN)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (BUDGET, "give them with --schema"),
        (SCHEMA, "both --epsilon and --delta"),
        ([*BUDGET, *SCHEMA, "--sampler", "aug-lewis"], "picks rows by their data"),
        ([*BUDGET, *SCHEMA, "--protocol", "shuffled"], "without noise"),
        (["--epsilon", 0, "--delta", 0.1, *SCHEMA], "--epsilon is out of range"),
    ],
)
def test_unsound_combinations_are_refused(cli, options, message):
    assert message in cli.error(*TRAIN, *options)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("log_incentive", "other", "no range or categories for 'log_incentive'"),
        ("[0, 100]", "[100, 0]", "neither a range nor a list"),
        ('frequent = ["no", "yes"]', 'frequent = ["no", "often"]', "not the schema's two"),
        ("[parties.survey]", "[survey]", "unknown field `survey`"),
    ],
)
def test_a_schema_that_does_not_fit_is_named(cli, old, new, message):
    Path("schema.toml").write_text((EXAMPLE / "schema.toml").read_text().replace(old, new))
    assert message in cli.error(*TRAIN, *BUDGET, "--schema", "schema.toml")
