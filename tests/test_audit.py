"""Each attack succeeds where a leak is known, and falls to its baseline where it is closed."""

from dataclasses import replace

import numpy as np
import pytest
from federations import EXAMPLE_FILES, SHORT_KEY, federation, flags, synthetic

from secure_vfl.audit import attacks
from secure_vfl.audit.recording import record
from secure_vfl.parties.columns import Column


def recorded(x, y, parties=3, readable=False, **options):
    return record(*federation(x, y, parties, **{"model": "logistic", **options}), readable=readable)


def gains(attack, seen):
    return [finding.value - finding.baseline for finding in attack(seen)]


@pytest.fixture
def noise(rng):
    """Columns that say nothing of a rare label."""
    return rng.normal(size=(3000, 6)), (rng.random(3000) < 0.05).astype(int)


@pytest.mark.parametrize("protocol", ["gram", "shuffled"])
@pytest.mark.parametrize("coreset", ["none", 200])
def test_lone_values_decode_records_unless_they_are_left_out(protocol, coreset):
    x, y = synthetic("logistic", columns=8)
    x[:, [1, 4]] = 0
    x[7, 1], x[9, 4] = 1, 55.5
    options = {"protocol": protocol, "coreset": coreset}
    assert gains(attacks.records_from_gram, recorded(x, y, min_support=0, **options)) == [2, 0, 0]
    assert gains(attacks.records_from_gram, recorded(x, y, **options)) == [0, 0, 0]


def test_a_rare_level_is_merged_because_a_dropped_one_survives_in_its_siblings():
    x, y = synthetic("logistic")
    codes = np.array([0, 1, 2] * 99 + [0, 1, 3], float)
    dropped = np.column_stack([x, codes[:, None] == np.arange(3)])
    assert gains(attacks.records_from_gram, recorded(dropped, y))[0] == 1
    job, tables = federation(x, y, model="logistic")
    columns = {**tables["party3"].columns, "kind": Column("category", codes, tuple("abcd"))}
    tables["party3"] = replace(tables["party3"], columns=columns)
    assert gains(attacks.records_from_gram, record(job, tables)) == [0, 0, 0]


def test_two_nearly_equal_flags_give_a_record_away_despite_min_support(rng):
    x, y = synthetic("logistic")
    x[:, 0] = x[:, 5] = rng.random(300) < 0.3
    assert gains(attacks.records_from_gram, recorded(x, y)) == [0, 0, 0]
    x[3, 5] = 1 - x[3, 5]
    assert gains(attacks.records_from_gram, recorded(x, y)) == [0, 1, 0]


def test_a_weight_names_the_one_row_in_which_two_flags_meet():
    x, y = synthetic("logistic")
    x[:, 0], x[:, 5] = np.arange(300) < 20, np.abs(np.arange(300) - 29) <= 10
    for sampler, identified in [("aug-lewis", 1), ("uniform", 0)]:
        assert (
            gains(attacks.records_from_gram, recorded(x, y, coreset=299, sampler=sampler))[2]
            == identified
        )


@pytest.mark.parametrize(
    ("attack", "least"),
    [(attacks.labels_from_weights, 0.45), (attacks.labels_from_membership, 0.2)],
)
def test_two_stage_sampling_shows_labels_and_uniform_does_not(noise, attack, least):
    assert gains(attack, recorded(*noise, coreset=450, sampler="two-stage"))[0] > least
    assert abs(gains(attack, recorded(*noise, coreset=450, sampler="uniform"))[0]) < 0.03


def test_coefficients_show_labels_only_through_columns_that_predict_them(noise):
    x, y = noise
    assert max(gains(attacks.labels_from_coefficients, recorded(x, y))) < 0.06
    x[:, 5] += 1.2 * y
    assert min(gains(attacks.labels_from_coefficients, recorded(x, y))) > 0.15
    assert gains(attacks.labels_from_coefficients, recorded(x, y, **{"lambda": 1e9})) == [0, 0]


def test_scores_show_a_partners_strongest_feature(noise):
    x, _ = noise
    y = x[:, 5] + x[:, 0] + 3 * np.random.default_rng(1).normal(size=len(x)) > 0
    assert gains(attacks.features_from_scores, recorded(x, y, 2, test_fraction=0.2))[0] > 0.6
    assert gains(attacks.features_from_scores, recorded(x, y, 2, test_fraction=0)) == [0]


def test_rows_link_once_the_model_stands_still():
    x, y = synthetic("logistic", rows=1500)
    assert gains(attacks.rows_linked, recorded(x, y, coreset="none", tol=1e-9))[0] > 0.9
    assert gains(attacks.rows_linked, recorded(x, y, coreset="none", max_rounds=2))[0] < 0.05
    assert gains(attacks.rows_linked, recorded(x, y, protocol="gram")) == [0]


def test_a_party_with_the_server_reads_its_partners_scores_only_if_there_are_two(noise):
    x, y = noise
    x[:, 5] += 1.2 * y
    two, three = (gains(attacks.as_host, recorded(x, y, t, coreset=900)) for t in (2, 3))
    assert (two[0], three[0]) == (1, 0)
    assert three[1] > 0.15
    assert (
        gains(attacks.as_host, recorded(x, y, coreset=900, protocol="gradient", max_rounds=1))[1]
        == 0
    )


@pytest.mark.parametrize("attack", [attacks.scores_in_the_clear, attacks.residuals_in_the_clear])
def test_what_is_sent_in_the_clear_is_read_and_a_ciphertext_is_not(noise, attack):
    options = {"coreset": 100, "protocol": "gradient", "max_rounds": 1, "readable": True}
    assert [finding.value for finding in attack(recorded(*noise, **options))] == [1]
    assert gains(attack, recorded(*noise, **options, **SHORT_KEY)) == [0]


def test_a_role_decrypts_the_same_values_under_a_cipher():
    options = {"coreset": 60, "max_rounds": 2, "test_fraction": 0.2}
    plain, secure = (recorded(*synthetic("logistic"), **options, **x) for x in ({}, SHORT_KEY))
    for role, view in plain.views.items():
        assert [x.kind for x in view.sights] == [x.kind for x in secure.views[role].sights]
    assert not plain.views["party2"].sights
    assert len(plain.views["key-holder"].sights) == 2


@pytest.mark.parametrize("model", ["logistic", "ridge"])
def test_the_command_reports_findings_as_lower_bounds(cli, model):
    job = ["audit", *flags(EXAMPLE_FILES), "--id", "person", "--label"]
    job += ["frequent" if model == "logistic" else "chronic_diseases"]
    job += ["--model", model, "--scheme", "insecure-plain", "--seed", 1]
    findings = cli.json(*job)["findings"]
    assert all({"role", "target", "metric", "value", "baseline"} < set(x) for x in findings)
    assert {"server", "key-holder", "clinic"} < {x["role"] for x in findings}
    scenarios = " ".join(x["scenario"] for x in findings)
    assert all(text in scenarios for text in ("T = 2", "T = 3", "Algorithm 3", "residuals"))
    assert "lower bounds" in cli.ok(*job)
