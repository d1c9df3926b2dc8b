"""Python does what the command line does, on frames as on files."""

import ast
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from federations import (
    EXACT,
    EXAMPLE,
    EXAMPLE_FILES,
    PAPERS_JOB,
    PLAIN,
    SHORT_KEY,
    flags,
    standardised,
    synthetic,
)
from sklearn.base import clone
from sklearn.linear_model import Ridge

import secure_vfl
from secure_vfl import (
    DataError,
    SettingsError,
    VerticalLogisticRegression,
    VerticalRidge,
    build_coreset,
)
from secure_vfl.crypto.registry import SCHEMES
from secure_vfl.errors import as_flag, require_range, spelled
from secure_vfl.lab.bench.suite import BUILT_IN
from secure_vfl.lab.planning.unit_costs import TimedCipher
from secure_vfl.protocols.methods import SAMPLERS

JOB = {"id": "person", "label": "frequent", "model": "logistic", "random_state": 1, **PLAIN}
JOB |= {"protocol": "shuffled", "sampler": "paper"}  # A seed fixes such a model to the last bit.
JOB |= {"score_step": 0.0625, "coreset": 150}
FLAGS = [*flags(EXAMPLE_FILES), "--id", "person", "--label", "frequent", "--model", "logistic"]
FLAGS += ["--seed", 1, "--scheme", "insecure-plain", "--score-step", 0.0625, "--coreset", 150]
FLAGS += ["--protocol", "shuffled", "--sampler", "paper"]
GRAM = {"protocol": "gram", "sampler": "paper", **PLAIN}
X, Y = synthetic("ridge")
pytestmark = pytest.mark.filterwarnings("ignore:on the test rows the joint model is worse")


def frames():
    return {name: pd.read_csv(path) for name, path in EXAMPLE_FILES.items()}


@pytest.mark.parametrize("parties", [EXAMPLE_FILES, frames()], ids=["files", "frames"])
def test_train_load_and_predict_give_what_the_commands_give(cli, parties):
    printed = cli.json("train", *FLAGS, "--out", "theirs")
    cli.ok("predict", "theirs", *flags(EXAMPLE_FILES), "--out", "scores.csv")
    trained = secure_vfl.train(parties, out="ours", **JOB)
    assert trained.summary.keys() == printed.keys() and trained.summary["test"] == printed["test"]
    for model in (trained, secure_vfl.load_model("ours"), secure_vfl.load_model("theirs")):
        table = pd.DataFrame(model)
        assert len(table) >= printed["features"] and model.intercept == printed["intercept"]
        assert all(printed["coefficients"][p][column] == x for p, column, x in table.values)
        expected = pd.read_csv("scores.csv", dtype={"person": str, "prediction": str})
        with pytest.warns(UserWarning, match="196 of 4,000 rows have an ID that another"):
            pd.testing.assert_frame_equal(pd.DataFrame(model.predict(parties)), expected)


def test_audit_gives_the_commands_findings(cli):
    found = secure_vfl.audit(frames(), out="page", **JOB)
    columns = ["role", "target", "metric", "scenario", "baseline"]
    printed = pd.DataFrame(cli.json("audit", *FLAGS)["findings"])
    pd.testing.assert_frame_equal(pd.DataFrame(found)[columns], printed[columns])
    assert "<html" in Path("page/audit.html").read_text("utf-8")


def test_plan_gives_the_commands_forecast(cli):
    table = pd.DataFrame(secure_vfl.plan(np.int64(5000), 6, 2, coreset=200, rounds=4, **PLAIN))
    shape = ["--rows", 5000, "--columns", 6, "--parties", 2, "--coreset", 200, "--rounds", 4]
    printed = cli.json("plan", *shape, "--scheme", "insecure-plain")
    assert table.bytes.tolist() == [printed[name]["bytes"]["total"] for name in table.trained_on]
    assert table.filter(regex="^bytes_").sum(axis=1).tolist() == table.bytes.tolist()


def test_bench_gives_the_rows_of_its_file(cli):
    sweep = "protocol = 'shuffled'\nsampler = 'paper'\ncoreset = 99"
    Path("s.toml").write_text("repeats = 1\n[[sweep]]\nscheme = 'insecure-plain'\n" + sweep)
    own = {"parties": EXAMPLE_FILES, "id": "person", "label": "frequent", "model": "logistic"}
    alone, kept = secure_vfl.bench(Path("s.toml"), **own), secure_vfl.bench("s.toml", "out", **own)
    saved = pd.read_csv("out/results.csv")
    assert np.allclose(pd.DataFrame(alone).auc, saved.auc) and len(kept) == len(saved) == 4
    assert "less traffic" in kept.summary["answers"][0]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: secure_vfl.plan(1, 5), "^`rows` is out of range"),
        (lambda: secure_vfl.plan(99, 5, alpha=-1), "^`alpha` is out of range"),
        (lambda: secure_vfl.plan(99, 5, corset=3), "no setting `corset`; did you mean `coreset`"),
        (lambda: secure_vfl.plan(99, 5, coreset=([1], [1])), "only the estimators take"),
        (lambda: secure_vfl.bench("quick", repeats=1), "no argument of bench 'repeats'"),
        (lambda: VerticalRidge({0: [0], 1: range(1, 6)}).fit(X, Y), "0 cannot name a party"),
        (lambda: VerticalRidge(None).fit(X, Y), "`parties` lists no columns"),
        (lambda: secure_vfl.load_model("nowhere"), "holds no model"),
        (lambda: secure_vfl.train([*frames().values()], **JOB), "`parties` does not name"),
        (lambda: secure_vfl.train({"a": X, "b": X}, **JOB), "no path and no data frame"),
        (lambda: secure_vfl.train(frames(), **JOB | {"id": "n"}), "clinic: it has no column 'n'"),
        (lambda: secure_vfl.audit(frames(), drop="age2", **JOB), "check `drop`"),
        (lambda: secure_vfl.bench("quick", parties=frames()), "from a file"),
        (lambda: build_coreset(X, Y, 2, 1, model="ridge"), "^`size` is out of range"),
        (lambda: secure_vfl.train_horizontal([(X, Y > 0)], seed=-1), "^`seed` is out of range"),
    ],
)
def test_an_error_names_the_argument(call, message):
    with pytest.raises(secure_vfl.SecureVflError, match=message):
        call()


def test_a_shell_and_a_file_get_their_own_spelling(cli):
    assert "--lambda is out of range" in cli.error("train", *FLAGS, "--lambda", -1)
    assert "use --sampler uniform" in cli.error(
        "train",
        *FLAGS,
        "--protocol=gram",
        "--sampler=lewis",
        "--epsilon=1",
        "--delta=1e-6",
        "--schema",
        EXAMPLE / "schema.toml",
    )
    assert "benchmark-only" in cli.error("init", "f", *FLAGS, "--sampler=class-sqrt-leverage")
    Path("s.toml").write_text("[[sweep]]\ndata = 'randhie'\nmax_rounds = 0\n")
    assert "s.toml: `max_rounds` is out of range" in cli.error("bench", "s.toml", "--out", "b")


def test_an_error_from_another_thread_is_spelled_for_the_caller():
    with (
        pytest.raises(SettingsError, match=r"^--max-rounds is"),
        spelled(as_flag),
        ThreadPoolExecutor() as pool,
    ):
        pool.submit(require_range, "max_rounds", False, "").result()


def test_no_message_below_the_command_line_names_a_flag():
    """The ledger does: it is one text for all who sign it."""
    checks = re.compile(r"require\w*|\w+Error|\w*\.error|\w*\.check_classes")
    for path in Path(secure_vfl.__file__).parent.rglob("*.py"):
        calls = [x for x in ast.walk(ast.parse(path.read_text("utf-8"))) if isinstance(x, ast.Call)]
        messages = [ast.unparse(x) for x in calls if checks.fullmatch(ast.unparse(x.func))]
        assert "cli" in path.parts or not [x for x in messages if re.search("--[a-z]", x)], path


# The estimators


@pytest.fixture
def table(rng):
    days = rng.integers(2000, size=300)
    table = pd.DataFrame(
        {"income": X[:, 0], "joined": pd.Timestamp("2019-01-01") + pd.to_timedelta(days, "D")}
    )
    table["region"] = rng.choice(["north", "south", "east", None], 300)
    table["member"] = pd.Categorical(rng.choice(["yes", "no"], 300))
    table["price"] = [f"€{x:,.2f}" for x in rng.uniform(500, 5000, 300)]
    table["branch"] = rng.choice([11, 12, 30], 300)
    table.loc[::17, ["income", "joined"]] = None
    return table, Y + days / 100 + 9 * (table.region == "east") + 5 * (table.branch == 12)


PARTIES = {"bank": ["income", "joined", "region"], "shop": ["member", "price", "branch"]}


def ridge(**options):
    return VerticalRidge(PARTIES, categorical=["branch"], **GRAM | options)


@pytest.mark.filterwarnings("ignore:.*use `score_step=0.0625` or more")
def test_a_frame_is_read_as_its_file_is(cli, table):
    x, y = table
    x[PARTIES["bank"]].assign(y=y).to_csv("bank.csv", index_label="id")
    x[PARTIES["shop"]].to_csv("shop.csv", index_label="id")
    files = flags({name: f"{name}.csv" for name in PARTIES})
    job = ["--id=id", "--label=y", "--model=ridge", "--test-fraction=0", "--categorical=branch"]
    printed = cli.json(
        "train", *files, *job, "--scheme=insecure-plain", "--protocol=gram", "--out=m"
    )
    model = ridge().fit(x, y)
    expected = printed["coefficients"]["bank"] | printed["coefficients"]["shop"]
    assert dict(zip(model.coef_names_, model.coef_, strict=True)) == pytest.approx(expected)
    assert expected["joined"] == pytest.approx(0.01, rel=0.3) and "branch=12" in expected
    cli.ok("predict", "m", *files, "--out", "p.csv")
    assert np.allclose(model.predict(x), pd.read_csv("p.csv").prediction)
    assert np.allclose(model.predict(x.iloc[[7]]), model.predict(x)[7])


@pytest.mark.parametrize(
    ("column", "change"),
    [
        ("joined", lambda x: x.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")),
        ("joined", lambda x: x.dt.date),
        ("joined", lambda x: x.dt.strftime("%d %b %Y")),
        ("joined", lambda x: x.astype("datetime64[s]")),
        ("income", lambda x: x.astype("Float64")),
        ("income", lambda x: x.astype(object).where(x.notna(), pd.NA)),
        ("income", lambda x: x.map(Decimal)),
        ("region", lambda x: x.astype("category")),
        ("region", lambda x: x.astype(object).where(x.notna(), np.nan)),
        ("region", lambda x: " " + x.str.upper()),
        ("branch", lambda x: x.astype(float)),
        ("branch", lambda x: x.astype("Int64")),
    ],
)
def test_however_its_columns_are_typed(table, column, change):
    x, y = table
    other, model = x.assign(**{column: change(x[column])}), ridge(score_step=0.0625).fit(x, y)
    assert np.allclose(model.predict(other), model.predict(x))
    assert np.allclose(clone(model).fit(other, y).coef_, model.coef_)


def test_an_ambiguous_cell_names_the_parameter_that_settles_it():
    x = pd.DataFrame({"day": ["01/02/2024", "03/04/2024", "05/12/2024"], "n": [1.0, 3, 2]})
    with pytest.raises(DataError, match=r"X: position 0, column 'day'.*`date_order='day-first'`"):
        VerticalRidge(**PLAIN).fit(x, [1, 2, 4])
    options = {"min_support": 0, "score_step": 1, **PLAIN}
    dated = x.assign(day=pd.to_datetime(x.day, dayfirst=True))
    model = VerticalRidge(date_order="day-first", **options).fit(x, [1, 2, 4])
    assert np.allclose(model.coef_, VerticalRidge(**options).fit(dated, [1, 2, 4]).coef_)


def test_categories_that_are_numbers_stay_numbers_unless_named():
    x = pd.DataFrame(X).rename(columns=str).assign(code=pd.Categorical(np.arange(300) % 30))
    assert np.allclose(
        VerticalRidge(**GRAM).fit(x, Y).coef_,
        VerticalRidge(**GRAM).fit(x.to_numpy(float), Y).coef_,
    )


def test_whole_numbers_are_positions_whatever_the_labels():
    labelled = pd.DataFrame(X, columns=[50, 40, 30, 2, 1, 0])
    model = VerticalRidge(
        [[0, -1], [False, True, True, True, True, False]], score_step=0, **GRAM
    ).fit(labelled, Y)
    assert not hasattr(model, "feature_names_in_") and model._groups.columns["party1"] == [0, 5]
    assert np.allclose(model.predict(X), VerticalRidge(score_step=0, **GRAM).fit(X, Y).predict(X))
    with pytest.raises(SettingsError, match="no column 50; give positions"):
        VerticalRidge([labelled.columns[:3], labelled.columns[3:]]).fit(labelled, Y)


def test_a_random_state_gives_a_new_draw_each_time_and_the_same_from_the_same_state():
    def drawn(state):
        return (
            VerticalRidge(coreset=50, random_state=state, **GRAM).fit(X, Y).coreset_.rows.tolist()
        )

    first = drawn(state := np.random.RandomState(3))
    assert drawn(np.random.RandomState(3)) == first != drawn(state)
    alone = build_coreset(
        X, Y, 2, 50, model="ridge", random_state=np.random.RandomState(3), **PLAIN
    )
    assert alone.rows.tolist() == first


def test_epsilon_adds_noise_that_shrinks_as_it_grows(rng):
    x = pd.DataFrame({"age": rng.uniform(18, 90, 4000), "code": rng.choice([1, 2, 7], 4000)})
    late = pd.Series((x.age - 54) / 10 + (x.code == 7) + rng.logistic(size=4000) > 0, name="late")
    schema = {
        "party1": {"age": (18, 90), "late": ["False", "True"]},
        "party2": {"code": ["1", "2", "7"]},
    }
    options = {"delta": 1e-6, "schema": schema, "penalty": "l2", "score_step": 0.0625, **PLAIN}
    noisy, fine = (
        [VerticalLogisticRegression(epsilon=e, **options).fit(x, late) for _ in "12345"]
        for e in (1, 1000)
    )
    spreads = [np.std([own.coef_[0, 0] for own in each]) for each in (noisy, fine)]
    assert spreads[0] > 10 * spreads[1] > 0 and fine[0].score(x, late) > 0.75
    assert fine[0].coef_names_.tolist() == ["age", "code=1", "code=2", "code=7"]
    assert "noisy-gram" in {entry["name"] for entry in fine[0].disclosures_}
    with pytest.raises(DataError, match="neither a range nor"):
        VerticalLogisticRegression(
            epsilon=1, **options | {"schema": {"party1": {"age": [9, 1]}}}
        ).fit(x, late)


def test_a_callable_sampler_sees_one_party_at_a_time_and_sets_the_chances():
    seen = []

    def first_rows(x, strengths):
        seen.append((x.shape, strengths.tolist()))
        return 1e9 * (np.arange(len(x)) < 30)

    job = GRAM | {"sampler": first_rows, "score_step": 0}
    model = VerticalRidge(coreset=100, alpha=2, random_state=0, **job).fit(X, Y)
    assert sorted(seen) == [((300, 3), [2, 2, 2]), ((300, 5), [2, 2, 2, 0, 0])]
    rows, weights = model.coreset_
    # The parties' scores sum to 3 and to 5 columns, and each adds a floor that sums to 1.
    assert weights[rows >= 30].min() == pytest.approx(10 / (100 * 2 / 300))
    assert 20 < (rows < 30).sum() <= 30 and "callable" not in SAMPLERS
    assert np.allclose(model.predict(X), X @ model.coef_ + model.intercept_)


@pytest.mark.parametrize(
    "scores",
    [lambda x: x, lambda x: -abs(x[:, 0]), lambda x: np.inf * x[:, 0] ** 2, lambda x: None],
)
def test_scores_that_are_no_chances_are_refused(scores):
    with pytest.raises(SettingsError, match="one finite score of 0 or more"):
        VerticalRidge(sampler=scores, coreset=100, **PLAIN).fit(X, Y)


@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
def test_a_given_coreset_is_trained_on_as_weighted_rows(rng, scale):
    rows, weights = rng.integers(300, size=80), scale * rng.uniform(1, 9, 80) * (np.arange(80) > 3)
    model = VerticalRidge(coreset=(rows, weights), alpha=5 * scale, **SHORT_KEY).fit(X, Y)
    pooled = Ridge(5 * scale).fit(standardised(X)[rows], Y[rows], weights)
    assert np.allclose(model.coef_ * X.std(axis=0), pooled.coef_, rtol=1e-4)
    assert model.coreset_.weights.sum() == pytest.approx(weights.sum())
    assert "given-sample" in {entry["name"] for entry in model.disclosures_}


@pytest.mark.parametrize("size", [60, None])
def test_a_models_own_coreset_gives_that_model(size):
    x, y = synthetic("logistic")
    model = VerticalLogisticRegression(coreset=size, random_state=0, **PAPERS_JOB, **PLAIN).fit(
        x, y
    )
    given = VerticalLogisticRegression(coreset=model.coreset_, **EXACT, **PLAIN)
    assert np.array_equal(given.fit(x, y).coef_, model.coef_)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"coreset": [1, 2, 3]}, "no pair of rows and weights"),
        ({"coreset": ([1.5, 2], [1, 1])}, "no pair of rows and weights"),
        ({"coreset": ([1, 2], [1])}, "no pair of rows and weights"),
        ({"coreset": ([1, 300], [1, 1])}, "a row that X lacks"),
        ({"coreset": ([-1, 3], [1, 1])}, "a row that X lacks"),
        ({"coreset": ([1, 2], [1, -1])}, "negative or not finite"),
        ({"coreset": ([1, 1], [1, 1])}, "fewer than two rows"),
        ({"coreset": ([1, 2], [1, 1]), "sampler": "lewis"}, "leave out `sampler`"),
        ({"coreset": ([1, 2], [1, 1]), "alpha": [1, 2]}, "is for one fit"),
        ({"coreset": ([1, 2], [1, 1]), "epsilon": 1}, "would break differential privacy"),
        (
            {"sampler": np.linalg.norm, "epsilon": 1, "delta": 0.1, "schema": {}},
            "`sampler='uniform'`",
        ),
    ],
)
def test_a_bad_coreset_is_named(options, message):
    with pytest.raises(SettingsError, match=message):
        VerticalRidge(**options).fit(X, Y)


def test_the_examples_on_the_page_run_in_their_order(cli, monkeypatch):
    page = (EXAMPLE.parent / "docs" / "python.md").read_text("utf-8")
    code = "".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL))
    shutil.copytree(EXAMPLE, "parties")
    Path("small.toml").write_text("[[sweep]]\ndata = 'randhie'\nrows = 99\nbaselines = []\n")
    monkeypatch.setitem(BUILT_IN, "quick", Path("small.toml"))
    monkeypatch.setitem(SCHEMES._entries, "paillier", SCHEMES["insecure-plain"])  # For speed.
    monkeypatch.setattr("secure_vfl.lab.planning.forecast.timed_cipher", TimedCipher)
    exec(code, found := {})
    assert len(found["forecast"]) == 2 and len(found["findings"]) > 10 and len(found["runs"]) == 5


@pytest.fixture
def flagged(rng):
    x = pd.DataFrame({"a": rng.normal(size=2000), "flag": rng.random(2000) < 0.4})
    return x, x.a + 3 * x.flag + rng.logistic(size=2000) > 1


def test_booleans_are_levels_where_a_schema_or_a_model_has_them_so(flagged):
    (x, y), options = flagged, {"score_step": 0.0625, "penalty": "l2", **PLAIN}
    schema = {"party1": {"a": [-4, 4], "y": [False, True]}, "party2": {"flag": [False, True]}}
    private = VerticalLogisticRegression(epsilon=100, delta=1e-6, schema=schema, **options)
    assert private.fit(x, y).coef_[0, 1] > 1.5
    as_text = VerticalLogisticRegression(**options).fit(x.astype({"flag": str}), y)
    assert np.array_equal(as_text.predict_proba(x), as_text.predict_proba(x.astype({"flag": str})))


def test_a_model_from_frames_scores_their_files_and_gives_their_types(cli, flagged):
    x, y = flagged
    parties = {"p": x[["a"]].assign(y=y, id=range(2000)), "q": x[["flag"]].assign(id=range(2000))}
    job = {"id": "id", "label": "y", "model": "logistic", "score_step": 0.0625, **PLAIN}
    model = secure_vfl.train(parties, positive=True, out="m", **job)
    merged = parties["p"].merge(pd.DataFrame(model.predict(parties)), on="id")
    assert (merged.prediction == merged.y).mean() > 0.75
    for name, frame in parties.items():
        frame.to_csv(f"{name}.csv", index=False)
    cli.ok("predict", "m", *flags({name: f"{name}.csv" for name in parties}), "--out", "s.csv")
    assert np.allclose(pd.read_csv("s.csv").probability, merged.probability)
    parties["p"]["y"] = 5 * y
    assert {row["prediction"] for row in secure_vfl.train(parties, **job).predict(parties)} == {
        0,
        5,
    }


def test_levels_that_are_written_another_way_mean_the_same_or_are_named(table, cli):
    x, y = table
    model = ridge(score_step=0.0625).fit(x, y)
    assert np.array_equal(model.predict(x.assign(member=x.member.cat.codes)), model.predict(x))
    with pytest.warns(UserWarning, match="shop: column 'member' has levels that the model"):
        model.predict(x.assign(member=x.member.cat.rename_categories({"yes": "paid"})))
    parties, job = frames(), {**JOB, "coreset": None}
    trained = secure_vfl.train(parties, **job)
    parties["survey"]["health"] = parties["survey"].health.str[0]
    with pytest.raises(DataError, match="survey: column 'health' has none of the levels"):
        trained.predict(parties)


def test_columns_by_a_slice_of_names_and_options_by_position(table):
    x, y = table
    parties = {"bank": slice(None, "region"), "shop": slice("member", None)}
    model = VerticalRidge(parties, categorical=-1, **GRAM).fit(x, y)
    assert np.array_equal(model.coef_, ridge(score_step=0.0625).fit(x, y).coef_)


def test_a_folder_may_start_at_home_in_every_function(cli, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    trained = secure_vfl.train(EXAMPLE_FILES, out="~/m", **JOB)
    assert secure_vfl.load_model("~/m") == trained and not Path("~").exists()
    assert "no party 'bank'" in cli.error(
        "predict", "home/m", *flags(EXAMPLE_FILES), "--party=bank=b.csv", "--out=p.csv"
    )
    with pytest.raises(SettingsError, match="no party 'bank'"):
        trained.predict(EXAMPLE_FILES | {"bank": "b.csv"})
