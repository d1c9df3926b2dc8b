import base64
import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from federations import EXAMPLE_FILES, SHORT_KEY, flags, standardised, synthetic
from sklearn.linear_model import LogisticRegression

from secure_vfl.agreed.settings import Settings
from secure_vfl.cli import demo
from secure_vfl.horizontal.settings import HorizontalSettings
from secure_vfl.lab.bench import results, suite
from secure_vfl.lab.bench.problem import Problem
from secure_vfl.lab.bench.training_cell import TrainingCell
from secure_vfl.lab.datasets import locate
from secure_vfl.lab.pooled import Pooled
from secure_vfl.models.families.logistic import LOGISTIC
from secure_vfl.models.objective import Penalty

NAME = "=<script>$x^$"
SUITE = f"""
title = "{NAME}"
repeats = 2
[[data]]
name = "{NAME}"
file = "table.csv"
label = "y"
model = "logistic"
[[sweep]]
protocol = "shuffled"
sampler = "paper"
coreset = [60, 120]
key_bits = 512
insecure_short_key = true
"""


@pytest.fixture
def bench(cli, monkeypatch):
    monkeypatch.setenv("SECURE_VFL_WORKERS", "1")
    monkeypatch.setattr("secure_vfl.lab.planning.unit_costs.LONG_ENOUGH", 0.002)
    x, y = synthetic("logistic", rows=500)
    pd.DataFrame(x).add_prefix("x").assign(y=y).to_csv("table.csv", index=False)

    def run(text, *options):
        Path("suite.toml").write_text(text)
        cli.ok("bench", "suite.toml", "--out", "out", *options)
        return pd.read_csv("out/results.csv")

    return run


def test_a_suite_gives_tidy_rows_baselines_and_a_self_contained_page(bench):
    rows = bench(SUITE)
    expected = {"aug-lewis": 4, "uniform": 4, "mini-batch": 4, "all-rows": 1}
    assert rows.method.value_counts().to_dict() == expected
    assert set(rows.basis) == {"computed"}
    ours, rival = (rows[rows.method == x].bytes.to_numpy() for x in ("aug-lewis", "mini-batch"))
    assert ((0.7 * ours < rival) & (rival <= ours)).all()
    whole = rows[rows.method == "all-rows"].iloc[0]
    assert whole.excess_objective < 1e-3 < rows.excess_objective.max()
    assert np.allclose(rows.traffic_saving * rows.bytes, whole.bytes)
    assert json.loads(Path("out/run.json").read_text())["machine"]["cores"] >= 1

    page = Path("out/report.html").read_text()
    plots = [base64.b64decode(x).decode() for x in re.findall(r'base64,([^"]+)', page)]
    assert "times less traffic" in page.split("<h2>")[0]
    assert len(plots) == 3
    assert all("&lt;script&gt;$x^$" in text and "<script" not in text for text in (page, *plots))
    assert "http" not in page
    assert set(rows.data) == {f"'{NAME}"}


def test_it_resumes_and_retries_only_what_failed(bench, monkeypatch):
    ran, run = [], TrainingCell.run

    def flaky(cell):
        ran.append(cell.method)
        if cell.method == "uniform" and broken:
            raise OverflowError("secret 42")
        return run(cell)

    broken = True
    monkeypatch.setattr(TrainingCell, "run", flaky)
    rows = bench(SUITE)
    assert set(rows[rows.status == "failed"].method) == {"uniform"}
    assert "OverflowError" in Path("out/report.html").read_text()
    assert "secret" not in Path("out/results.csv").read_text()
    journal = Path("out/journal.jsonl")
    journal.write_bytes(journal.read_bytes()[:-20])
    broken, ran[:] = False, []
    assert set(bench(SUITE).status) == {"ok"}
    assert sorted(ran) == ["mini-batch", *["uniform"] * 4]


def test_it_runs_encrypted_on_party_files_with_their_alignment(bench):
    text = (
        SUITE.replace("[60, 120]", "60").replace("shuffled", "gram")
        + 'encrypt = true\nalign = "private"\nbaselines = []\nrepeats = 1'
    )
    own = [
        *flags(EXAMPLE_FILES),
        "--id",
        "person",
        "--label",
        "chronic_diseases",
        "--model",
        "ridge",
    ]
    (row,) = bench(text, *own).itertuples()
    assert (row.basis, row.parties) == ("measured", 3)
    assert row.bytes_align > row.bytes_train
    assert row.forecast_bytes == pytest.approx(row.bytes, rel=0.01)


def test_the_other_kinds_of_sweep_reach_the_report(bench):
    audited = SUITE.replace("[60, 120]", "100") + "audit = true\n"
    rows = bench(
        audited
        + '[[sweep]]\naudit = true\nepsilon = 5\ndelta = 1e-5\nscheme = "insecure-plain"\n'
        + '[[horizontal]]\nprune = ["none", "fedcs"]\npf = [0.3, 0.7]\nrounds = 2\ntarget = 0.5\n'
        + 'scheme = "masking"\n[[primitives]]\nscheme = ["masking", "paillier"]\nrows = 8\n'
    )
    assert set(rows.status) == {"ok"}
    assert rows[rows.kind == "horizontal"].kept_fraction.nunique() > 2
    assert rows.product_ms.count() == 1 < rows.decrypt_us.count()
    page = Path("out/report.html").read_text()
    assert all(text in page for text in ("beaten by", "ε = 5", "traffic to the target", "keygen"))


def test_a_sweep_prices_the_steps(bench):
    sweep = "audit = true\nbaselines = []\nrepeats = 1\nscore_step = [0, 2]\nmargin_step = [0, 0.5]"
    rows = bench(SUITE.replace("[60, 120]", "200") + sweep).fillna(0)
    rows = rows.set_index(["score_step", "margin_step"])
    assert rows.auc[2, 0] < rows.auc[0, 0] - 0.01
    assert (
        rows.excess_objective[2, 0] == rows.excess_objective[0, 0] != rows.excess_objective[0, 0.5]
    )
    assert "aug-lewis, exact scores, exact margins" in Path("out/report.html").read_text()


@pytest.mark.parametrize(
    ("sweep", "names"),
    [
        ("reverse = [false, true]", ["label at the first party", "label at the last party"]),
        ("score_step = [0, 2]", ["exact scores", "score step 2"]),
    ],
)
def test_a_row_without_the_swept_setting_has_a_name(bench, sweep, names):
    bench(SUITE.replace("[60, 120]", "200") + f"baselines = []\nrepeats = 1\n{sweep}")
    page = Path("out/report.html").read_text()
    plot = base64.b64decode(re.findall(r'base64,([^"]+)', page)[-1]).decode()
    assert all(name in page and name in plot for name in names)


@pytest.mark.parametrize(
    ("sweep", "name"),
    [
        ("refine = [0, 1, 3]", "refine 3"),
        ("tol = [0.1, 0.01, 0.001]", "tol 0.01"),
        ("max_rounds = [1, 2, 3]", "max-rounds 2"),
    ],
)
def test_runs_that_differ_in_a_setting_have_medians_of_their_own(bench, sweep, name):
    bench(SUITE.replace("[60, 120]", "200") + f"baselines = []\nrepeats = 1\n{sweep}")
    assert list(pd.read_csv("out/medians.csv").runs) == [1, 1, 1]
    assert name in Path("out/report.html").read_text()


def test_a_link_is_measured_unless_the_sweep_says_otherwise(bench):
    sweep = SUITE.replace("[60, 120]", "60") + "baselines = []\nrepeats = 1\nmax_rounds = 2\n"
    rows = bench(sweep + "latency_ms = [0, 20]")
    assert (
        [*rows.basis] == ["measured"] * 2 and rows.seconds[1] > 0.3 and [*rows.mbps] == [1000] * 2
    )
    (row,) = bench(sweep + "encrypt = false", "--mbps=100", "--latency-ms=50").to_dict("records")
    assert row["basis"] == "computed"
    assert row["seconds"] == pytest.approx(row["computed_wan_seconds"])


UNEVEN = """[[published]]
name = "sweep"
data = "d"
measure = "auc"
coreset = [60, 120]
figures.lewis = [0.5]
"""


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        (SUITE + UNEVEN, [], "do not match `coreset`"),
        (SUITE.replace('"paper"', '"mini-batch"') + "lambda = [[1, 2]]", [], "is for one fit"),
        ("[[primitives]]\nscheme = 'paillier'", ["--mbps=10"], "alone takes a link"),
    ],
    ids=["published", "several fits", "a link"],
)
def test_a_suite_whose_parts_do_not_go_together_is_refused(cli, bench, text, options, cause):
    Path("suite.toml").write_text(text)
    assert cause in cli.error("bench", "suite.toml", "--out", "out", *options)


def test_published_figures_stand_beside_ours(bench):
    published = f"""[[published]]
name = "sweep"
data = "{NAME}"
measure = "auc"
coreset = [60, 120]
figures.aug-lewis = [0.1234, 0.5678]
"""
    rows = bench(SUITE + "baselines = []\n" + published)
    ours = [f"{x:.4f}" for x in rows.groupby("coreset").auc.median()]
    cells = "".join(f"<td>{x}</td>" for x in ("aug-lewis", 0.1234, ours[0], 0.5678, ours[1]))
    assert cells in Path("out/report.html").read_text()


def test_every_setting_that_a_sweep_may_list_tells_its_runs_apart():
    fixed = {"seed", "test_fraction", "insecure_short_key", "schema", "out_of_time"}
    renamed = {"strength", "sampler", "prune"}
    for kind, settings in [("training", Settings), ("horizontal", HorizontalSettings)]:
        assert {*settings.__struct_fields__} - fixed - renamed <= {*results.SETTINGS[kind]}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("coreset", "corset", "no setting `corset`; did you mean `coreset`"),
        ("repeats", "repeets", "unknown field `repeets`"),
        ("label", "lable", "lable"),
        ('"paper"', '"best"', "no sampler 'best'"),
        ("table.csv", "gone.csv", "gone.csv: there is no such file"),
        ('label = "y"', 'label = "z"', "no header has a column 'z'"),
        ("coreset", 'data = "fraud"\ncoreset', "--data"),
        ("coreset", "parties = 1\ncoreset", "`parties` is out of range"),
        ("repeats = 2", "version = 9", "upgrade"),
        ('model = "logistic"', "", "no model"),
    ],
)
def test_a_mistake_is_refused_before_any_cell_runs(bench, cli, old, new, message):
    Path("suite.toml").write_text(SUITE.replace(old, new))
    assert message in cli.error("bench", "suite.toml", "--out", "out")
    assert not Path("out").exists()


@pytest.mark.parametrize("name", suite.BUILT_IN)
def test_every_built_in_suite_is_valid(name, monkeypatch):
    monkeypatch.setattr("secure_vfl.lab.bench.sources.locate", lambda *_: locate("shuttle", None))
    assert len(suite.read_suite(name).cells) > 5


def test_the_pooled_optimum_and_the_mini_batch_baseline_are_sound(rng):
    x, y = synthetic("logistic", rows=2000)
    pooled = Pooled(np.column_stack([standardised(x), np.ones(2000)]), y.astype(float), LOGISTIC)
    penalty, reference = Penalty.of("l2", 5, 7, 6), LogisticRegression(C=0.1, tol=1e-10)
    best = pooled.optimum(penalty)
    assert np.allclose(best[:-1], reference.fit(standardised(x), y).coef_[0], atol=1e-4)
    reached = pooled.objectives(pooled.by_mini_batches(penalty, 128, 300, False, rng), penalty)
    assert reached.min() < 1.001 * pooled.objective(best, penalty)


def test_the_demo_ends_with_both_designs_side_by_side(cli, monkeypatch):
    monkeypatch.setattr(demo, "Problem", lambda source, rows: Problem(source, 8000))
    quick = [x._replace(options=x.options | SHORT_KEY | {"coreset": 300}) for x in demo.DESIGNS]
    monkeypatch.setattr(demo, "DESIGNS", quick)
    *_, header, _, papers, sealed, pooled = (
        re.split(r"\s{2,}", line) for line in cli.ok("demo").splitlines()
    )
    assert header[1:6] == ["must trust", "traffic", "all rows", "saving", "test AUC"]
    assert (papers[1], sealed[1]) == ("a server and a key holder", "no third party")
    for row in (papers, sealed):
        assert float(row[4].removesuffix("×")) > 8
        assert float(row[5]) == pytest.approx(float(pooled[2]), abs=0.03)
