"""Reasons for each score, and the population stability index."""

import numpy as np
import pandas as pd
import pytest
import scipy
import serving
from federations import flags

import secure_vfl
from secure_vfl.tables.columns.column import Column
from secure_vfl.tables.features import drift
from secure_vfl.tables.features.encoders import Quantity
from secure_vfl.tables.features.stability import Reference

JOB = {"id": "id", "label": "y", "scheme": "insecure-plain", "random_state": 0}


@pytest.mark.filterwarnings("ignore:shop has categorical")
@pytest.mark.parametrize("protocol", ["sealed", "mediated"])
@pytest.mark.parametrize(("model", "classes"), [("logistic", 2), ("logistic", 3), ("ridge", 2)])
def test_reasons_are_the_terms_of_the_score(protocol, model, classes):
    found = serving.tables(model, classes=classes)
    fitted = secure_vfl.train(found, **JOB, model=model, protocol=protocol, test_fraction=0)
    scores = pd.DataFrame(fitted.predict(found, explain=True, score_unmatched=True, score_step=0))[
        40:
    ]
    effects = pd.DataFrame(
        [{x["name"]: x["effect"] for x in own} for own in scores.reasons], scores.index
    )
    assert all(np.diff(np.abs([x["effect"] for x in own])).max() <= 0 for own in scores.reasons)
    rows, values = found["bank"][40:], pd.DataFrame(fitted).query("column == 'income'")
    slopes = values.value.to_numpy()[scores.prediction if classes > 2 else 0]
    assert effects.income.to_numpy() == pytest.approx(slopes * (rows.income - rows.income.mean()))
    if classes == 2:
        score = scores.prediction if model == "ridge" else scipy.special.logit(scores.probability)
        assert np.ptp(score - effects.sum(axis=1)) < 1e-6 and abs(effects.partners.mean()) < 1e-6


def test_a_file_has_the_four_largest_own_columns_and_the_partners(cli):
    found = serving.tables()
    bank = found["bank"].merge(found.pop("telco").rename(columns={"t0": "partners", "t2": "=1+1"}))
    serving.write(found := found | {"bank": bank})
    files = flags({name: f"{name}.csv" for name in found})
    cli.ok("train", *files, *serving.JOB, "--model", "logistic", "--out", "m")
    for _ in range(2):
        cli.ok("predict", "m", *files, "--out", "s.csv", "--explain")
    names = pd.read_csv("s.csv").filter(like="reason_")
    assert names.shape[1] == 5 and (names == "partners").sum(axis=1).mean() > 0.9
    assert {"partners (own column)", "'=1+1"} <= {*names.stack()}
    assert "s.csv.stale" in cli.error("predict", "m", "--party", "bank=bank.csv", "--out", "s.csv")


def test_the_index_is_the_usual_one_over_trainings_deciles(rng):
    then, now = rng.normal(size=10_000), rng.normal(0.6, 1, 5000)
    edges = [-np.inf, *np.quantile(then, np.arange(1, 10) / 10), np.inf]
    shares = np.histogram(now, edges)[0] / len(now)
    found = Reference.of(Quantity.fit("x", Column("number", then))).stability(Column("number", now))
    assert (
        found.value == pytest.approx((shares - 0.1) @ np.log(shares / 0.1), rel=0.01)
        and found.moved
    )


@pytest.mark.parametrize("rows", [1, 5, 30, 100])
def test_a_short_file_is_rarely_flagged_by_chance(rng, rows):
    reference = Reference.of(Quantity.fit("x", Column("number", rng.normal(size=2000))))
    assert (
        sum(reference.stability(Column("number", x)).moved for x in rng.normal(size=(500, rows)))
        < 4
    )


@pytest.mark.parametrize("model", ["logistic", "ridge", "poisson"])
@pytest.mark.parametrize("lumpy", [False, True])
def test_the_scores_spread_on_shares_gives_the_index_that_exact_scores_would(cli, model, lumpy):
    found = serving.tables(model, 6000)
    if lumpy:
        found = {
            "bank": found["bank"][["id", "y"]].assign(rich=found["bank"].income > 4000),
            "shop": found["shop"][["id"]].assign(big=found["shop"].s0 > 0),
        }
    fitted = secure_vfl.train(found, **JOB, model=model, protocol="sealed", out="m", coreset=None)
    part, test = fitted._parts["bank"], pd.read_csv("m/test-scores.csv")
    link = {"logistic": scipy.special.logit, "ridge": np.asarray, "poisson": np.log}[model]
    scores = link(test.get("probability", test.prediction).to_numpy())
    assert drift.of_scores(part.score_profiles, scores).value < 0.02
    assert drift.of_scores(part.score_profiles, scores + scores.std()).moved
    shifted = found | {"shop": found["shop"].assign(**({"big": True} if lumpy else {"s0": 2.0}))}
    with pytest.warns(UserWarning) as warned:
        calm, moved = (fitted.predict(x).summary["stability"]["score"] for x in (found, shifted))
    assert calm < 0.05 < 0.25 < moved and "the score has a pop" in str(warned[-1].message)
