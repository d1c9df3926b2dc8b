"""What earlier releases stored still opens, whole, and gives the answers that it gave."""

import json
import os
import pickle
import pickletools
import re
import shutil
import socket
from pathlib import Path

import msgspec
import numpy as np
import pandas as pd
import pytest
from federations import PLAIN, synthetic
from released import freeze
from sites import threads
from sklearn.base import clone

import secure_vfl
from secure_vfl import DataError, VerticalRidge, migrations
from secure_vfl.jobs.defaults import completed
from secure_vfl.lab.bench.suite import read_suite
from secure_vfl.stores.folders import open_folder

FIRST, SECOND = RELEASES = "86a2c7a", "5aafd98"
HERE = Path(__file__).parent


def stored(release, name):
    return json.loads((HERE / release / f"{name}.json").read_text("utf-8"))


@pytest.fixture
def thaw(cli):
    def copy(release):
        shutil.copytree(HERE / release, ".", dirs_exist_ok=True)
        for path in Path().glob("*.csv"):
            os.utime(path, (freeze.MODIFIED, freeze.MODIFIED))
        for path in Path().glob("*/*/private.key"):
            path.chmod(0o600)

    return copy


def assert_same_scores(new, old):
    pd.testing.assert_frame_equal(pd.read_csv(new), pd.read_csv(old), atol=1e-8)


# Models.

MODELS = [(x, path.parent.name) for x in RELEASES for path in (HERE / x).glob("*/bank.model.json")]


@pytest.mark.parametrize(("release", "model"), sorted(MODELS))
def test_a_model_gives_its_scores(cli, thaw, release, model):
    thaw(release)
    parties = freeze.THREE if Path(model, "telco.model.json").exists() else freeze.TWO
    result = cli.json("predict", model, *parties, "--out", "new.csv")
    assert_same_scores("new.csv", f"{model}.csv")
    assert any("train it again" in x for x in result["warnings"]) == (model == "counts")


def test_a_part_of_version_1_reads_two_digit_years_and_repeated_names_as_it_did(cli, thaw):
    thaw(FIRST)
    bank = pd.read_csv("bank.csv", parse_dates=["joined"])
    bank.assign(joined=bank.joined.dt.strftime("%d-%b-%y")).to_csv("bank.csv", index=False)
    shop = pd.read_csv("shop.csv")
    pd.concat([shop, 0 * shop.visits], axis=1).to_csv("shop.csv", index=False)
    cli.ok("predict", "logistic", *freeze.TWO, "--out", "new.csv")
    assert_same_scores("new.csv", "logistic.csv")
    parts = secure_vfl.load_model("logistic")._parts
    assert parts["bank"].needs()["joined"][1].first_year == 1971


def test_training_again_keeps_the_earlier_model_as_it_was(cli, thaw):
    thaw(SECOND)
    before = {path.name: path.read_bytes() for path in Path("rounded").iterdir()}
    cli.ok("train", *freeze.MODELS["rounded"], "--out", "rounded")
    (earlier,) = Path("rounded/earlier").iterdir()
    assert {path.name: path.read_bytes() for path in earlier.iterdir()} == before


@pytest.mark.parametrize(
    ("damage", "complaint"),
    [
        (lambda part: part.pop("job"), "not whole in format version 2"),
        (lambda part: part.update(version=0), "version"),
        (lambda part: part.update(version="2"), "version"),
    ],
)
def test_a_damaged_one_is_named(thaw, damage, complaint):
    thaw(SECOND)
    damage(part := json.loads(Path("ridge/bank.model.json").read_text()))
    Path("ridge/bank.model.json").write_text(json.dumps(part))
    with pytest.raises(DataError, match=f"bank.model.json: .*{complaint}"):
        secure_vfl.load_model("ridge")


# The changelog's steps give the models that the old defaults gave.

FREE = {"seconds", "bytes", "ciphertexts", "ledger", "disclosures", "assumptions", "notes"}
FREE |= {"warnings", "model"}
AS_BEFORE = {
    "logistic": ["--protocol", "mediated", "--sampler", "paper", "--margin-step", 0],
    "ridge": ["--protocol", "mediated"],
    "classes": ["--protocol", "mediated", "--sampler", "paper", "--margin-step", 0],
}


def assert_kept(old, new, path=""):
    """New keys are welcome. Every old one stays, with its value unless that is free."""
    if isinstance(old, dict):
        for key, value in old.items():
            assert key in new, f"{path}/{key}"
            if key not in FREE:
                assert_kept(value, new[key], f"{path}/{key}")
    elif isinstance(old, list):
        for place, pair in enumerate(zip(old, new, strict=True)):
            assert_kept(*pair, f"{path}/{place}")
    else:
        assert new == (pytest.approx(old, 1e-5, 1e-8) if isinstance(old, float) else old), path


@pytest.mark.parametrize(
    ("release", "name"),
    [(x, name) for x in RELEASES for name in AS_BEFORE if name in stored(x, "summaries")],
)
def test_with_the_upgrade_steps_a_command_gives_its_summary(cli, thaw, release, name):
    thaw(release)
    arguments, old = stored(release, "summaries")[name].values()
    assert_kept(old, cli.json(*arguments, *AS_BEFORE[name], "--score-step", 0))


# Federations.


@pytest.fixture
def federation(thaw):
    def opened(release, name):
        thaw(release)
        Path(name).rename("f")
        with socket.create_server(("127.0.0.1", 0)) as free:
            address = f"127.0.0.1:{free.getsockname()[1]}"
        for path in Path("f").glob("*/federation.toml"):
            path.write_text(re.sub(r"127\.0\.0\.1:\d+", address, path.read_text()))
        return [path.name for path in Path("f").iterdir()]

    return opened


@pytest.mark.parametrize("name", freeze.FEDERATIONS)
def test_a_federation_scores_with_its_model_under_the_digest_that_was_signed(federation, name):
    roles = federation(SECOND, name)
    assert not any(freeze.run_all("f", "--predict"))
    assert_same_scores("f/bank/predictions.csv", HERE / SECOND / name / "bank/predictions.csv")
    for role in roles:
        then, now = (Path("f", role, f"{x}record.json").read_text() for x in ("", "prediction-"))
        assert json.loads(now)["job_digest"] == json.loads(then)["job_digest"]


@pytest.mark.parametrize(
    ("release", "name", "listener"),
    [(FIRST, "federation", "server"), (SECOND, "mediated", "server"), (SECOND, "paired", "bank")],
)
def test_an_unfinished_job_starts_afresh_on_the_terms_that_were_agreed(
    cli, federation, release, name, listener
):
    roles = federation(release, name)
    if listener == "server":  # Its test rows' scores would give records away.
        cli.ok("run", "f/shop", "--approve", "--accept-exposed-records")
    with threads(*roles) as running:
        result = running[listener].result()
    assert "Started afresh: an earlier release wrote the checkpoint." in result["notes"]
    assert result["converged"] and not any(Path("f").glob("*/checkpoint.json"))
    agreed = {"protocol": "shuffled", "sampler": "aug-lewis", "score_step": 0, "margin_step": 0}
    if name == "paired":  # The alphabet would choose the shop.
        agreed = {"protocol": "sealed", "score_step": 0.0625, "first_partner": "telco"}
    assert agreed.items() <= result["settings"].items()


@pytest.mark.parametrize("name", freeze.FEDERATIONS)
def test_a_file_that_left_out_the_defaults_keeps_those_of_its_time(federation, name):
    federation(SECOND, name)
    whole, path = open_folder(Path("f/shop")).federation, Path("f/shop/federation.toml")
    path.write_text(re.sub(r"(?m)^(sampler|protocol|penalty|tol) = .*\n", "", path.read_text()))
    assert open_folder(Path("f/shop"), completed).federation.settings == whole.settings


# Benchmarks.


@pytest.mark.parametrize("release", RELEASES)
def test_a_finished_suite_runs_no_cell_again(cli, thaw, release, monkeypatch):
    monkeypatch.setattr("secure_vfl.lab.planning.unit_costs.LONG_ENOUGH", 0.002)
    thaw(release)
    old, journal = pd.read_csv("bench/results.csv"), Path("bench/journal.jsonl").read_bytes()
    cli.ok("bench", "suite.toml", "--out", "bench")
    assert Path("bench/journal.jsonl").read_bytes() == journal
    priced = [name for name in old if re.search("seconds|speed|bytes|traffic", name)]
    new = pd.read_csv("bench/results.csv")
    pd.testing.assert_frame_equal(new[old.columns].drop(columns=priced), old.drop(columns=priced))
    assert (new.bytes < 1.01 * old.bytes).all()  # Computed runs get the prices of this release.
    assert np.allclose(new.gain_server_labels, old.server_label_gain, equal_nan=True)
    assert "Frozen" in Path("bench/report.html").read_text("utf-8")


@pytest.mark.parametrize(
    "sweep", ["protocol = 'shuffled'\nsampler = 'paper'", "protocol = 'sealed'\nsampler = 'paper'"]
)
def test_the_same_words_under_new_defaults_do_not_take_up_an_old_run(sweep, tmp_path):
    (path := tmp_path / "s.toml").write_text(f"[[sweep]]\ndata = 'shuttle'\n{sweep}")
    cell = msgspec.to_builtins(read_suite(str(path)).cells[0][1])
    assert cell["method"] == "paper" and not [*migrations.earlier_spellings(cell)]


# Pickles.


def unpickled(release, name):
    return pickle.loads((HERE / release / f"{name}.pickle").read_bytes())  # noqa: S301


def again(thing):
    return pickle.loads(pickle.dumps(thing))  # noqa: S301


@pytest.mark.parametrize("stores", [lambda thing: thing, again], ids=["as it is", "stored anew"])
@pytest.mark.parametrize("release", RELEASES)
def test_pickles_give_their_answers(release, stores):
    def opened(name):
        return stores(unpickled(release, name))

    table, answers = pd.read_csv(HERE / release / "matrix.csv"), stored(release, "answers")
    x, logistic = table.drop(columns=["late", "spend"]), opened("logistic")
    assert np.allclose(logistic.predict_proba(x)[:, 1], answers["logistic"])
    assert np.allclose(opened("ridge").predict(x.to_numpy()), answers["ridge"])
    assert opened("horizontal").predict(x).tolist() == answers["horizontal"]
    assert [own.tolist() for own in opened("coreset")] == answers["coreset"]
    assert "VerticalLogisticRegression(" in repr(logistic) and len(logistic.coreset_.rows) > 50
    assert set(answers["attributes"]) <= set(dir(logistic))


def test_so_do_those_with_text_counts_or_a_whole_model():
    table, answers = pd.read_csv(HERE / SECOND / "matrix.csv"), stored(SECOND, "answers")
    x, texts = table.drop(columns=["late", "spend"]), pd.read_csv(HERE / SECOND / "texts.csv")
    assert np.allclose(unpickled(SECOND, "texts").predict_proba(texts)[:, 1], answers["texts"])
    assert np.allclose(unpickled(SECOND, "counts").predict(x), answers["counts"])
    files = {name: HERE / SECOND / f"{name}.csv" for name in ("bank", "shop")}
    with pytest.warns(UserWarning, match="an ID that another party lacks"):
        scores = again(unpickled(SECOND, "model")).predict(files)
    assert np.allclose([row["probability"] for row in scores], answers["model"])


@pytest.mark.parametrize("release", RELEASES)
def test_a_pickled_estimator_fits_again_with_its_parameters(release):
    table, old = pd.read_csv(HERE / release / "matrix.csv"), unpickled(release, "ridge")
    x = table.drop(columns=["late", "spend"]).to_numpy()
    for estimator in (clone(old), unpickled(release, "unfitted")):
        assert estimator.get_params().keys() == VerticalRidge().get_params().keys()
        estimator.set_params(protocol="mediated", sampler="paper")
        assert np.allclose(estimator.fit(x, table.spend).coef_, old.coef_)


@pytest.mark.filterwarnings("ignore:.*(in|since) training")
def test_one_of_the_first_release_still_takes_durations_as_their_ticks():
    ticks, ridge = np.arange(12).reshape(4, 3), unpickled(FIRST, "ridge")
    assert np.allclose(ridge.predict(pd.DataFrame(ticks.astype("m8[s]"))), ridge.predict(ticks))


def test_todays_pickle_names_no_class_of_ours_but_the_estimator():
    x, y = synthetic("ridge")
    given = secure_vfl.build_coreset(x, y, size=50, model="ridge", **PLAIN)
    data = pickle.dumps(model := VerticalRidge(coreset=given, **PLAIN).fit(x, y), protocol=2)
    named = {what for op, what, _ in pickletools.genops(data) if op.name == "GLOBAL"}
    ours = {name for name in named if name.startswith(("secure_vfl", "msgspec"))}
    assert ours == {"secure_vfl.api.estimators VerticalRidge"}
    with pytest.raises(DataError, match="format version 3; upgrade secure-vfl"):
        VerticalRidge().__setstate__(model.__getstate__() | {"version": 3})


def test_no_real_module_has_the_name_of_a_former_one():
    package = Path(secure_vfl.__file__).parent
    for name in migrations.FORMER_MODULES:
        path = package.joinpath(*name.split("."))
        assert not (path.with_suffix(".py").exists() or (path / "__init__.py").exists()), name
