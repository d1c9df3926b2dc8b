"""A bad model does not go live, and `promote` puts any kept one in use."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import serving
from released import freeze
from serving import run_of, write

import secure_vfl
from secure_vfl.jobs import review
from secure_vfl.protocols.sealed import in_use
from secure_vfl.stores import history

JOB = {"id": "id", "label": "y", "scheme": "insecure-plain", "out": "m"}


def shuffled(found):
    return found | {
        "bank": found["bank"].assign(y=np.random.default_rng(1).permutation(found["bank"].y))
    }


def record(role="bank", folder=""):
    return json.loads(Path("f", role, folder, "record.json").read_text())


def kept(cli, folder):
    cli._capsys.readouterr()
    return cli.json("promote", folder)["models"]


@pytest.mark.parametrize("options", [[], ["--protocol", "mediated"]])
def test_a_model_of_shuffled_labels_is_kept_aside_at_every_role_until_promoted(cli, options):
    found = serving.trained(None, *options)
    good = run_of()
    assert not any(freeze.run_all("f", "--predict"))
    scores = Path("f/bank/predictions.csv").read_text()
    write(shuffled(found))
    cli._capsys.readouterr()
    assert set(freeze.run_all("f")) == {1}
    said = cli._capsys.readouterr().err
    assert said.count("it does not beat chance") == 1 and "failed the review of bank" in said
    assert {record(x.name)["run"] for x in Path("f").iterdir()} == {good}
    assert not [*Path("f").glob("*/checkpoint.json"), *Path("f").glob("*/*.new")]
    assert (
        not any(freeze.run_all("f", "--predict"))
        and Path("f/bank/predictions.csv").read_text() == scores
    )
    (bad,) = (x for x in kept(cli, "f/shop") if x["kept_aside"] and not x["in_use"])
    assert "not put in use" in Path("f/bank/earlier", bad["run"], "model.html").read_text()
    cli.ok("promote", "f/bank", bad["run"][:6].upper())
    assert (
        set(freeze.run_all("f", "--predict")) == {1} and "`promote`" in cli._capsys.readouterr().err
    )
    for run in (bad["run"], good):
        for role in found:
            secure_vfl.promote(f"f/{role}", run)
        assert not any(freeze.run_all("f", "--predict")) and record()["run"] == run
        assert (Path("f/bank/predictions.csv").read_text() == scores) == (run == good)
    assert len(kept(cli, "f/bank")) == 2


def test_so_is_a_federations_first(cli):
    serving.federate(shuffled(serving.tables()))
    assert set(freeze.run_all("f")) == {1} and not [*Path("f").glob("*/*.model.json")]
    cli.ok("promote", "f/bank", kept(cli, "f/bank")[0]["run"])
    assert "kept_aside" in record()


def refederate(cli, *options, model):
    job = ["--label-party", "bank", "--first-partner", "shop", "--model", model, *serving.JOB[4:]]
    cli.ok(
        "federate",
        *sorted(Path("f").glob("*/*.crt")),
        *job,
        "--address",
        serving.free_address(),
        *options,
    )
    for folder in Path("f").iterdir():
        (folder / "federation.toml").write_bytes(Path("federation.toml").read_bytes())


@pytest.mark.parametrize(
    ("model", "options"), [("logistic", []), ("ridge", ["--release-coefficients"]), ("poisson", [])]
)
def test_a_model_that_is_clearly_worse_on_the_same_rows_is_kept_aside(
    cli, model, options, monkeypatch
):
    found = serving.trained(serving.tables(model, 4000), *options, model=model)
    figures, tested = [], in_use.tested

    async def spy(*arguments):
        figures.append(await tested(*arguments))
        return figures[-1]

    monkeypatch.setattr(in_use, "tested", spy)
    if model == "ridge":  # The label's units are then no longer those of the model in use.
        write({"bank": found["bank"].assign(y=lambda x: x.y.where(x.index % 2 > 0, x.y + 4))})
    assert not any(freeze.run_all("f"))
    (earlier,) = filter(None, figures)
    assert earlier.assessment.metrics[0] == pytest.approx(record()["test"], rel=0.05, abs=0.02)
    good = run_of()
    refederate(cli, "--lambda", 5000, model=model)
    assert set(freeze.run_all("f")) == {1} and run_of() == good
    assert "clearly worse than the model in use" in cli._capsys.readouterr().err


def test_a_model_in_use_that_lacks_a_column_or_is_damaged_is_not_compared(cli):
    found = serving.trained()
    write({"telco": found["telco"].drop(columns="t1")})
    for _ in range(2):
        before = run_of()
        assert not any(freeze.run_all("f")) and run_of() != before
        assert (
            "No model in use was tested"
            in Path("f/bank/model.html").read_text() + cli._capsys.readouterr().out
        )
        Path("f/shop/shop.model.json").write_text("{")


@pytest.mark.parametrize("model", ["logistic", "ridge", "poisson"])
def test_train_reviews_a_model_that_would_replace_one_of_the_same_label(cli, model):
    found, job = serving.tables(model, 3000), JOB | {"model": model, "protocol": "sealed"}
    good = secure_vfl.train(found, **job).summary["model"]
    for data, options, words in [
        (shuffled(found), {}, "beat chance"),
        (found, {"alpha": 1e4}, "clearly worse"),
    ]:
        with pytest.raises(secure_vfl.DataError, match=words):
            secure_vfl.train(data, **job, **options)
    assert [x["run"] for x in kept(cli, "m") if x["in_use"]] == [good]
    cli.ok("promote", "m", bad := kept(cli, "m")[-1]["run"])
    assert secure_vfl.load_model("m").predict(found, score_unmatched=True).summary["model"] == bad


def test_a_wide_model_is_not_held_back_by_one_that_has_seen_its_test_rows(cli, rng):
    x = pd.DataFrame(rng.normal(size=(700, 150))).add_prefix("x").assign(id=range(700))
    y = 3 * x.x0 + rng.normal(size=700)
    found = {"a": x[["id", "x0"]].assign(y=y), "b": x.drop(columns="x0")}
    job = JOB | {"model": "ridge", "protocol": "gram"}
    with pytest.warns(UserWarning, match="worse than a's columns alone"):
        notes = [secure_vfl.train(found, **job, random_state=k).summary["notes"] for k in range(4)]
    assert all(any("is not clearly worse" in note for note in own) for own in notes[1:])


def test_chance_passes_about_once_in_200_times(rng):
    noise, needed = rng.normal(size=(20_000, 200)), review._needed([30, 170])
    areas = (noise.argsort(1).argsort(1)[:, :30].mean(1) - 14.5) / 170
    explained = (noise[:, 0] / np.linalg.norm(noise, axis=1)).clip(min=0) ** 2
    for rate in ((areas > needed).mean(), (explained > review._needed([200])).mean()):
        assert 0.003 < rate < 0.007
    assert review._needed([99]) is None and review._needed([9, 500]) is None


def test_promote_refuses_what_is_no_model_and_changes_nothing(cli):
    assert (
        "holds no model" in cli.error("promote", "nowhere", "ab") and not Path("nowhere").exists()
    )
    serving.trained()
    first = run_of()
    assert not any(freeze.run_all("f"))
    second = run_of()
    cli._capsys.readouterr()
    assert "no single model" in cli.error("promote", "f/bank", "../..")
    cli.ok("promote", "f/bank", first)
    Path("f/bank/bank.model.json").write_text(json.dumps({"run": first}))
    cli.ok("promote", "f/bank", first)  # The copy that was kept mends it.
    cli.ok("promote", "f/bank", second)
    with pytest.raises(secure_vfl.DataError, match="another model was put in use"):
        history.finish_drafts(Path("f/bank"))
    Path("f/bank/earlier", first, "bank.model.json").write_text("{}")
    assert "name another run" in cli.error("promote", "f/bank", first) and run_of() == second
