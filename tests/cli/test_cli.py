import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from federations import EXAMPLE_FILES, flags, synthetic

from secure_vfl.errors import DataError
from secure_vfl.files import write_files
from secure_vfl.stores.predictions import csv_bytes

PARTIES = flags(EXAMPLE_FILES)
TRAIN = ["train", *PARTIES, "--id", "person", "--label", "frequent", "--model", "logistic"]
QUICK = [*TRAIN, "--scheme", "insecure-plain", "--seed", 1]


def test_the_example_federation_under_a_real_key(cli):
    options = ["--coreset", 100, "--protocol", "gram", "--sampler", "paper", "--seed", 1]
    result = cli.json(*TRAIN, *options)
    assert "coreset: drawing 100" in cli.err
    assert result["settings"]["key_bits"] == 2048
    assert result["coreset_rows"] <= 100 < result["rows"]
    assert result["bytes"]["total"] > 512 * result["ciphertexts"]["total"] > 0
    assert result["coefficients"] == cli.json(*QUICK, *options)["coefficients"]


def test_the_summary_has_what_scripts_rely_on(cli):
    result = cli.json(*QUICK, "--coreset", "none")
    assert {"rounds", "converged", "intercept", "seconds", "ledger"} < set(result)
    assert result["rows"] == result["coreset_rows"]
    assert {"auc", "f1", "log_loss"} < set(result["test"])
    assert result["bytes"]["by_phase"]["coreset"] == 0 < result["bytes"]["by_phase"]["train"]
    text = cli.ok(*QUICK)
    assert "joined on their IDs locally" in text
    assert "what each role learned" in text


def test_reaching_max_rounds_warns_and_still_gives_the_model(cli):
    result = cli.json(*QUICK, "--max-rounds", 1, "--out", "model")
    assert (result["rounds"], result["converged"]) == (1, False)
    assert "warning: training stopped" in cli.err
    assert len(list(Path("model").glob("*.model.json"))) == 3


@pytest.mark.parametrize("model", ["logistic", "ridge"])
def test_split_train_predict(cli, model):
    x, y = synthetic(model)
    table = (
        pd.DataFrame(x).add_prefix("x").assign(kind=["a", "b", "c"] * 99 + ["a", "b", "rare"], y=y)
    )
    table.to_csv("all.csv", index=False)
    cli.ok("split", "all.csv", "--parties", 3, "--label", "y", "--out", "p")
    parties = flags({f"party{k}": f"p/party{k}.csv" for k in (1, 2, 3)})
    options = ["--id", "id", "--label", "y", "--model", model, "--test-fraction", 0, "--out", "m"]
    result = cli.json("train", *parties, *options, "--score-step", 0, "--scheme", "insecure-plain")
    own = pd.read_csv("p/party1.csv")[::-1].drop(columns="y")
    own.to_csv("p/party1.csv", index=False)
    assert "the score of each row" in cli.ok("predict", "m", *parties, "--out", "scores.csv")

    features = pd.get_dummies(table, prefix_sep="=")
    values = {name: q for part in result["coefficients"].values() for name, q in part.items()}
    margins = sum(features[name] * q for name, q in values.items())[::-1] + result["intercept"]
    scores = pd.read_csv("scores.csv")
    assert scores.id.tolist() == own.id.tolist()
    if model == "ridge":
        assert np.allclose(scores.prediction, margins)
    else:
        assert np.allclose(scores.probability, 1 / (1 + np.exp(-margins)))
        assert scores.prediction.tolist() == (margins > 0).tolist()


def test_a_models_part_holds_only_its_own_columns(cli):
    result = cli.json(*QUICK, "--out", "model")
    part = Path("model/insurer.model.json").read_text()
    assert json.loads(part)["version"] == 3
    assert not any(name in part for name in ["frequent", *result["coefficients"]["survey"]])


def test_predict_refuses_a_model_that_does_not_fit(cli):
    cli.ok(*QUICK, "--out", "model")
    cli.ok(*QUICK, "--out", "other")
    predict, part = ["predict", "model", "--out", "scores.csv"], Path("model/survey.model.json")
    assert "needs survey; add it with --party" in cli.error(*predict, *PARTIES[:4])
    swapped = flags(EXAMPLE_FILES | {"survey": EXAMPLE_FILES["insurer"]})
    assert "the model needs a column" in cli.error(*predict, *swapped)
    good = part.read_text()
    for text, message in [
        (Path("other/survey.model.json").read_text(), "different runs"),
        (good.replace('"version": 3', '"version": 4'), "upgrade secure-vfl"),
        (good.replace('"coefficients": [', '"coefficients": [1,'), "do not match"),
        (good[:100], "survey.model.json"),
    ]:
        part.write_text(text)
        assert message in cli.error(*predict, *PARTIES)
    assert not Path("scores.csv").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--key-bits", 1024], "--insecure-short-key"),
        (["--scheme", "rot13"], "choose from lattice, paillier"),
        (["--sampler", "best"], "choose from aug-lewis"),
        (["--sampler", "class-sqrt-leverage"], "benchmark-only"),
        (["--coreset", "lots"], "not a size"),
        (["--coreset", 0], "--coreset is out of range"),
        (["--lambda", -1], "--lambda is out of range"),
        (["--test-fraction", 1], "--test-fraction is out of range"),
        (["--party", "server=x.csv"], "same name"),
        (["--party", "../up=x.csv"], "cannot name a party"),
        (["--party", "x.csv"], "not NAME=FILE"),
        (["--out", EXAMPLE_FILES["clinic"] / "model"], "not a writable folder"),
        (["--rounds", 3], "No such option"),
    ],
)
def test_bad_options_are_named(cli, options, message):
    assert message in cli.error(*TRAIN, *options)


def test_split_never_overwrites_its_input(cli):
    Path("party1.csv").write_text("a,b,y\n1,2,0\n")
    assert "destroy an input" in cli.error("split", "party1.csv", "--label", "y", "--out", ".")


def test_files_are_written_together_or_not_at_all(tmp_path):
    old = tmp_path / "old"
    old.write_bytes(b"before")
    with pytest.raises(DataError):
        write_files({old: b"after", old / "below": b""})
    assert [(path.name, path.read_bytes()) for path in tmp_path.iterdir()] == [("old", b"before")]


def test_text_stays_text_in_a_spreadsheet_and_on_the_terminal(cli):
    assert csv_bytes(["=x"], [["@SUM(1)", "-1.5", "-", -2]]) == b"'=x\n'@SUM(1),-1.5,-,-2\n"
    table = pd.read_csv(EXAMPLE_FILES["survey"]).assign(**{"[/b]\x1b[2J": lambda t: t.index % 7})
    table.to_csv("odd.csv", index=False)
    text = cli.ok(*QUICK, "--party", "odd=odd.csv")
    assert "[/b]" in text
    assert "\x1b" not in text


def test_version_names_the_arithmetic(cli):
    assert any(name in cli.ok("--version") for name in ("AVX-512", "AVX2", "gmpy2"))
