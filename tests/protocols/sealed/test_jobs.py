"""Whole sealed jobs: the model, the views, the cost, and the ways in."""

from collections import defaultdict

import numpy as np
import pandas as pd
import pytest
from federations import EXAMPLE_FILES, PLAIN, SHORT_KEY, check_cost, flags, standardised, synthetic
from pairs import A, B, C, coefficients, excess, fit, recorded, sealed

from secure_vfl import (
    SettingsError,
    VerticalLogisticRegression,
    VerticalRidge,
    build_coreset,
)
from secure_vfl.horizontal.settings import HorizontalSettings
from secure_vfl.jobs import summary
from secure_vfl.jobs.defaults import settings_from
from secure_vfl.lab.planning.forecast import costs_of
from secure_vfl.mpc import gather, post
from secure_vfl.mpc.messages import Shares
from secure_vfl.protocols.sealed import objective, passes, workflow
from secure_vfl.runtime.views import Who, receivable

LATTICE = {"scheme": "lattice"}
MODELS = ["logistic", "ridge"]
TWO = {name: EXAMPLE_FILES[name] for name in ("clinic", "insurer")}
JOB = ["--id", "person", "--label", "frequent", "--model", "logistic", "--protocol", "sealed"]
JOB += ["--scheme", "insecure-plain", "--seed", 1]


@pytest.mark.parametrize("parties", [2, 3])
@pytest.mark.parametrize("model", MODELS)
def test_on_all_rows_it_finds_scikit_learns_model(model, parties):
    x, y = synthetic(model, rows=120)
    run = fit(x, y, parties=parties, model=model, coreset="none", **LATTICE)
    over, distance = excess(run, x, y)
    assert run.result.fit.converged and over < 0.002 and (model == "logistic" or distance < 1e-4)


@pytest.mark.parametrize("parties", [2, 4, 10])
@pytest.mark.parametrize("model", MODELS)
def test_a_hidden_coreset_gives_nearly_that_model(model, parties):
    x, y = synthetic(model, rows=5000, columns=10)
    assert excess(fit(x, y, parties=parties, model=model, coreset=1000), x, y)[0] < 0.04


def test_guided_beats_uniform_on_a_rare_class():
    x, score = synthetic("ridge", rows=20_000)
    y = (score > np.quantile(score, 0.99)).astype(int)
    guided, uniform = (
        np.median([excess(fit(x, y, coreset=600, sampler=own, seed=k), x, y)[0] for k in range(3)])
        for own in ("guided", "uniform")
    )
    assert guided < 0.03 and guided < uniform / 4


@pytest.mark.parametrize(
    "scheme", ["lattice", "paillier", "phe", "damgard-jurik", "okamoto-uchiyama"]
)
def test_every_scheme_gives_the_model_of_the_plain_one(scheme):
    data, options = synthetic("ridge", rows=60, columns=3), {"model": "ridge", "coreset": 30}
    key = SHORT_KEY | {
        "scheme": scheme,
        "key_bits": {"lattice": 2048, "okamoto-uchiyama": 1024}.get(scheme, 512),
    }
    plain, run = fit(*data, **options), fit(*data, **options, **key)
    assert coefficients(run) == pytest.approx(coefficients(plain), abs=2e-3)


@pytest.mark.parametrize("cipher", [LATTICE, SHORT_KEY], ids=["lattice", "paillier"])
def test_a_classifier_under_a_cipher_is_the_plain_one(cipher):
    plain, run = (fit(coreset=100, tol=1e-6, parties=3, **key) for key in (PLAIN, cipher))
    assert coefficients(run) == pytest.approx(coefficients(plain), abs=5e-3)


@pytest.mark.parametrize("coreset", [100, "none"])
@pytest.mark.parametrize("model", MODELS)
def test_blocks_and_steps_change_neither_the_model_nor_the_formulas(monkeypatch, model, coreset):
    options = {"model": model, "parties": 3, "coreset": coreset, "tol": 1e-7, "refine": 1}
    whole = recorded(**options)
    monkeypatch.setattr(objective, "BLOCK_ROWS", 51)
    monkeypatch.setattr(passes, "BLOCK_ROWS", 101)
    for module in (gather, post):
        monkeypatch.setattr(module, "CHUNK_BYTES", 3000)
    check_cost(run := (cut := recorded(**options)).run)
    assert excess(run, *synthetic(model))[0] < 0.3
    assert coefficients(run) == pytest.approx(coefficients(whole.run), abs=5e-3)
    # The last sums are those of the pass, if there was one. Each run has a rotation of its own.
    lengths = [np.linalg.norm(seen.views[A].opened(Shares)[-1][:7]) for seen in (whole, cut)]
    assert lengths[0] == pytest.approx(lengths[1], rel=0.02, abs=0.1)


@pytest.mark.parametrize("strength", [1e-9, 1e7])
@pytest.mark.parametrize("model", MODELS)
def test_any_penalty_and_repeated_columns_fit(model, strength):
    x, y = synthetic(model)
    x[:, 1], x[:, 5] = x[:, 0], x[:, 2]
    assert (
        excess(fit(x, y, model=model, coreset="none", **{"lambda": strength}), x, y, strength)[0]
        < 0.002
    )


@pytest.mark.parametrize("empty", [slice(0, 3), slice(3, 6)], ids=["label party", "partner"])
def test_a_party_may_have_no_column_in_use(empty):
    x, y = synthetic("logistic")
    x[:, empty] = 1
    for coreset, most in [("none", 0.002), (200, 0.05)]:
        assert excess(fit(x, y, coreset=coreset), np.delete(x, empty, axis=1), y)[0] < most


@pytest.mark.parametrize("coreset", ["none", 1500])
def test_a_signal_in_the_difference_of_two_parties_columns_is_found(rng, coreset):
    before, change = rng.normal(size=(2, 4000))
    x, y = np.column_stack([before, before + 0.03 * change]), rng.logistic(size=4000) < change / 2
    run = fit(x, y, coreset=coreset, **{"lambda": 0.01})
    assert run.result.fit.converged and excess(run, x, y, 0.01)[0] < 0.005


def test_ridge_converges_on_correlated_columns_that_many_parties_hold():
    rng, options = np.random.default_rng(1), {"coreset": "none", "max_rounds": 50, "lambda": 0.1}
    x = rng.normal(size=(300, 12)) * np.geomspace(1, 0.01, 12) @ rng.normal(size=(12, 12))
    y = x @ rng.normal(size=12) + rng.normal(size=300)
    for _ in range(4):  # The rounding differs with each secret rotation.
        run = fit(x, y, parties=6, model="ridge", **options)
        assert run.result.fit.converged and excess(run, x, y, 0.1)[1] < 1e-3


def test_a_model_that_outgrows_its_range_has_not_converged():
    x, y = synthetic("ridge")
    x[:, 5] = x[:, 0] + 0.01 * x[:, 0].std() * standardised(y)
    ended = fit(x, y, model="ridge", coreset="none", **{"lambda": 0}).result.fit
    assert not ended.converged and ended.rounds < 50 and np.linalg.norm(ended.coefficients) <= 64


@pytest.mark.parametrize(
    ("model", "parties", "coreset"),
    [("logistic", 2, 40), ("ridge", 4, 40), ("logistic", 3, "none")],
)
def test_a_run_holds_just_the_declared_messages_and_costs_what_the_formulas_say(
    model, parties, coreset
):
    log, received = [], defaultdict(set)
    options = {"parties": parties, "coreset": coreset, "test_fraction": 0.6, "align": "private"}
    data = synthetic(model, rows=170)
    run = fit(*data, record=log.append, model=model, max_rounds=2, **options, **LATTICE)
    check_cost(run)
    for delivery in log:
        received[delivery.receiver].add(type(delivery.message))
    assert set(received) == set(run.job.roster.parties)
    declared = workflow.training_view(run.job, coreset != "none")
    for name, kinds in received.items():
        assert kinds == receivable(declared, Who.of(name, run.job))


@pytest.mark.parametrize(("model", "round_trips"), [("logistic", 5), ("ridge", 2)])
def test_a_round_takes_few_round_trips(model, round_trips):
    run = fit(model=model, coreset=100, max_rounds=1)
    final = run.result.workload.final

    def hops(rounds):
        workload = run.result.workload._replace(final=final._replace(rounds=rounds), every=())
        return costs_of(run.job, workload).phases["train"].hops

    assert 0 < (hops(3) - hops(1)) / 4 <= round_trips


def test_lattice_is_the_default_wherever_it_can_serve():
    def scheme(**options):
        return settings_from({"model": "logistic", **options}).scheme

    assert scheme() == scheme(key_bits=3072) == scheme(penalty="l1") == "lattice"
    assert scheme(key_bits=4096) == scheme(protocol="gram") == "paillier"
    for options in ({"scheme": "lattice"}, {"sum_scheme": "lattice"}):
        with pytest.raises(
            SettingsError, match="lattice only multiplies shares, and gram has none"
        ):
            scheme(protocol="gram", **options)
    with pytest.raises(SettingsError, match="makes no sums"):
        HorizontalSettings(scheme="lattice")


def test_the_ledger_claims_little():
    def learned(parties):
        run, found = fit(parties=parties, coreset=100, test_fraction=0.2), defaultdict(set)
        for entry in summary.of_trained(run.job, run.result, run.meter)["disclosures"]:
            for name in entry["who"]:
                found[name].add(entry["name"])
        return found

    partner = {"sizes", "timing", "unencrypted", "seeded-picks"}
    label_party = partner | {"rotated-gradients", "rotated-gram", "extreme-values", "anchor"}
    label_party |= {"test-figures", "repeated-training"}
    assert learned(2) == {A: label_party, B: partner}
    shares = {"shares-of-others"}
    assert learned(3) == {A: label_party | shares, B: partner | shares, C: partner}


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"sampler": "two-stage"}, "two-stage"),
        ({"sum_scheme": "masking"}, "no secure sums"),
        ({"scheme": "masking"}, "masking"),
        ({"coreset": 29}, "30 or more"),
        ({"margin_step": 0.25}, "margin"),
        ({"epsilon": 1, "delta": 1e-6, "schema": {}}, "without noise"),
        ({"epsilon": 1}, "without noise"),
        ({"parties": 11}, "10"),
        ({"scheme": "lattice", "key_bits": 4096}, "128 bits of security, less than"),
    ],
)
def test_what_it_cannot_do_is_refused(options, complaint):
    with pytest.raises(SettingsError, match=complaint):
        sealed(*synthetic("logistic", columns=11), **options)


def test_no_coreset_goes_in_or_comes_out():
    x, y = synthetic("logistic")
    for options in ({"protocol": "sealed"}, {"sampler": "guided"}):
        with pytest.raises(SettingsError, match="shown to nobody"):
            build_coreset(x, y, **options)
    with pytest.raises(SettingsError, match="let it draw"):
        VerticalLogisticRegression(
            protocol="sealed", coreset=build_coreset(x, y, size=50, **PLAIN)
        ).fit(x, y)


def test_the_page_to_sign_names_who_must_not_collude(cli):
    cli.ok("init", "f", *flags(EXAMPLE_FILES), *JOB, "--coreset", 200, "--address=127.0.0.1:7450")
    training, scoring = (
        " ".join(cli.ok("run", "f/survey", "--check", *own).split()) for own in ([], ["--predict"])
    )
    assert "pooled what they hold, they could read most of the data of survey" in training
    for words in ("In training", "random basis"):
        assert words in training and words not in scoring


def test_its_defaults_are_its_own(cli):
    ours, mediated = (
        cli.json("train", *flags(TWO), *JOB, *own)["settings"] for own in ([], ["--protocol=gram"])
    )
    assert (ours["sampler"], ours["penalty"], ours["score_step"]) == ("guided", "l2", 0.0625)
    assert (mediated["sampler"], mediated["penalty"]) == (None, "l1")
    assert "sealed" in cli.error("train", *flags(TWO), *JOB, "--protocol=gram", "--sampler=guided")


@pytest.mark.parametrize("files", [TWO, EXAMPLE_FILES], ids=["two", "three"])
def test_predictions_are_the_models_within_the_step(cli, files):
    cli.ok("train", *flags(files), *JOB, "--coreset", 300, "--align=private", "--out", "model")
    scores = []
    for step in ([], ["--score-step", 0]):
        cli.ok("predict", "model", *flags(files), *step, "--out", "scores.csv")
        p = pd.read_csv("scores.csv")["probability"]
        scores.append(np.log(p / (1 - p)))
    assert 0.02 < np.abs(scores[0] - scores[1]).max() < (len(files) - 1) / 32 + 1e-3


@pytest.mark.parametrize("parties", [2, 3])
def test_the_estimators_score_as_their_coefficients_say(parties):
    options = {"protocol": "sealed", "parties": parties, "coreset": 150, "score_step": 0, **PLAIN}
    x, y = synthetic("logistic")
    model = VerticalLogisticRegression(**options).fit(x, y)
    assert model.decision_function(x) == pytest.approx(x @ model.coef_[0] + model.intercept_[0])
    assert model.coreset_ is None and len(model.ledger_) == parties
    x, y = synthetic("ridge")
    model = VerticalRidge(**options).fit(x, y)
    assert model.predict(x) == pytest.approx(x @ model.coef_ + model.intercept_)


def test_plan_forecasts_the_bytes_of_a_run(cli):
    run = fit(*synthetic("logistic", rows=200, columns=7), coreset=80, max_rounds=2, **SHORT_KEY)
    shape = ["--rows", 200, "--columns", 7, "--coreset", 80, "--rounds", 2, "--parties", 2]
    plan = cli.json("plan", *shape, "--protocol=sealed", "--key-bits=512", "--insecure-short-key")
    total = run.meter.cost()["bytes"]["total"]
    assert plan["coreset"]["bytes"]["total"] == pytest.approx(total, rel=0.01)


def test_plan_says_which_job_would_be_refused(cli):
    shape = ["--rows", 2_000_000, "--columns", 30, "--parties", 2]
    plan = cli.json("plan", *shape, "--protocol=sealed", "--scheme=insecure-plain")
    assert "cells to seal" in plan["all_rows"]["refused"] and "refused" not in plan["coreset"]


def test_a_suite_may_put_the_label_at_either_end(cli, tmp_path):
    sweep = 'data = "shuttle"\nrows = 2000\nparties = 2\nprotocol = "sealed"\ncoreset = 200\n'
    (tmp_path / "s.toml").write_text(f"repeats = 1\n[[sweep]]\n{sweep}reverse = [false, true]\n")
    cli.ok("bench", "s.toml", "--out", "out")
    results = pd.read_csv("out/results.csv")
    assert list(results["method"]) == ["guided", "all-rows", "uniform"] * 2
    assert set(results["status"]) == {"ok"} and results["reverse"].count() == 3
    assert results["excess_objective"][0] != results["excess_objective"][3]
    assert (results["excess_objective"][[1, 4]] < 0.002).all()
