"""Each attack succeeds where a leak is known, and falls to its baseline where it is closed."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from federations import (
    EXAMPLE_FILES,
    JOBS,
    PAPERS_FLAGS,
    SHORT_KEY,
    categories,
    federation,
    flags,
    synthetic,
)

from secure_vfl.crypto.bigint.ring import flatten
from secure_vfl.crypto.residues import ResidueKey
from secure_vfl.lab.audit import lattice
from secure_vfl.lab.audit.gram import gram_recovered, records_from_gram, records_from_retraining
from secure_vfl.lab.audit.guesses import Challenge
from secure_vfl.lab.audit.hosts import as_host
from secure_vfl.lab.audit.labels import (
    labels_from_coefficients,
    labels_from_membership,
    labels_from_weights,
)
from secure_vfl.lab.audit.recording import record
from secure_vfl.lab.audit.scores import (
    features_from_scores,
    records_from_margins,
    records_from_scores,
    records_from_the_pilot,
    rows_linked,
)
from secure_vfl.lab.audit.wire import (
    labels_in_the_clear,
    openings_unmasked,
    residuals_in_the_clear,
    scores_in_the_clear,
)
from secure_vfl.runtime.cipher import Cipher
from secure_vfl.tables.columns.column import Column


def recorded(x, y, parties=3, readable=False, **options):
    return record(*federation(x, y, parties, **{"model": "logistic", **options}), readable=readable)


def gains(attack, seen):
    return [finding.value - finding.baseline for finding in attack(seen)]


@pytest.fixture
def noise(rng):
    """Columns that say nothing of a rare label."""
    return rng.normal(size=(3000, 6)), (rng.random(3000) < 0.05).astype(int)


@pytest.mark.parametrize("protocol", ["gram", "gradient", "shuffled"])
@pytest.mark.parametrize("coreset", ["none", 200])
def test_lone_values_decode_records_unless_they_are_left_out(protocol, coreset):
    x, y = synthetic("logistic", columns=8)
    x[:, [1, 4]] = 0
    x[7, 1], x[9, 4] = 1, 55.5
    options = {"protocol": protocol, "coreset": coreset}
    assert gains(records_from_gram, recorded(x, y, min_support=0, **options)) == [2, 0, 0]
    assert gains(records_from_gram, recorded(x, y, **options)) == [0, 0, 0]


CODES = np.array([0, 1, 2] * 99 + [0, 1, 3], float)


def test_a_rare_level_is_merged_because_a_dropped_one_survives_in_its_siblings():
    job, tables = federation(*synthetic("logistic"), model="logistic")
    columns = {**tables["party3"].columns, "kind": Column("category", CODES, tuple("abcd"))}
    tables["party3"] = replace(tables["party3"], columns=columns)
    assert gains(records_from_gram, record(job, tables)) == [0, 0, 0]


@pytest.mark.parametrize("levels", [3, 4], ids=["rare column absent", "rare column present"])
def test_so_is_one_that_a_party_holds_as_flags_but_not_one_split_between_parties(levels):
    x, y = synthetic("logistic")
    x = np.column_stack([x, CODES[:, None] == np.arange(levels)])
    together, apart = (
        [range(6), range(6, 6 + levels)],
        [range(3), range(3, 7), range(7, 6 + levels)],
    )
    assert gains(records_from_gram, recorded(x, y, together, min_support=0))[0] == 1
    assert gains(records_from_gram, recorded(x, y, together)) == [0, 0, 0]
    assert gains(records_from_gram, recorded(x, y, apart))[0] == 1


@pytest.mark.parametrize(("model", "protocol"), JOBS)
def test_retraining_with_one_more_row_shows_it_unless_the_draw_is_fresh(model, protocol):
    x, y = synthetic(model)

    def found(seeds=(1, 1, 1), **options):
        options |= {"model": model, "protocol": protocol}
        pairs = zip((298, 299, 300), seeds, strict=True)
        runs = [recorded(x[:rows], y[:rows], seed=seed, **options) for rows, seed in pairs]
        return gains(records_from_retraining, runs)

    assert (found(), found((1, 2, 3), coreset=150)) == ([1], [0])


@pytest.mark.parametrize("coreset", ["none", 200])
def test_the_gram_matrix_follows_from_enough_gradients(coreset):
    def share(**options):
        seen = recorded(*synthetic("logistic"), protocol="gradient", coreset=coreset, **options)
        return gains(gram_recovered, seen)[0]

    assert share() > 1 - 1e-9
    assert share(max_rounds=1) == 0 < share(max_rounds=3) < 0.999


def test_exact_scores_give_categorical_records_away_and_rounded_ones_do_not():
    x, y = categories()
    exact, coarse = (
        recorded(x, y, [range(2), range(2, 16)], test_fraction=0.4, score_step=step)
        for step in (0, 0.0625)
    )
    (decoded, guessed), (blurred, still) = (
        gains(records_from_scores, seen) for seen in (exact, coarse)
    )
    assert decoded > 0.95
    assert blurred < 0.05 < still < 0.25 < guessed
    fine = recorded(x, y, [range(2), range(2, 16)], test_fraction=0.4, score_step=1e-4)
    assert gains(records_from_scores, fine)[0] > 0.8
    aucs = [seen.run.parties["party1"].test["auc"] for seen in (exact, coarse)]
    assert 0 < abs(aucs[0] - aucs[1]) < 0.001
    for seen, least, most in [(exact, 0.95, 1), (coarse, 0.02, 0.25)]:
        (found,) = [x for x in as_host(seen) if x.metric == "records_from_the_model"]
        assert least <= found.value <= most


def test_each_way_of_decoding_scores_works_alone(rng):
    x, _ = categories()
    scores, challenge = (x @ rng.normal(size=16) * 2**32).round() / 2**32, Challenge(x)
    assert challenge.by_linear_map(lattice.coordinates(scores, 2**-32, signed=True)) > 0.9
    assert challenge.by_search(scores, 2**-29) == (1, 1)
    assert challenge.by_search(rng.permutation(scores), 2**-29) == (0, 0)


def test_scores_give_away_a_lone_column_of_numbers_but_not_several(noise):
    x, y = noise
    x[:, 4:] += y[:, None]
    for own, share in [(5, 1), (4, 0)]:
        seen = recorded(x, y, [range(own), range(own, 6)], test_fraction=0.2)
        assert gains(records_from_scores, seen)[0] == pytest.approx(share, abs=0.02)


def test_exact_margins_give_the_key_holder_a_categorical_table_and_rounded_ones_do_not():
    x, y = categories(rows=1200, levels=(3, 4, 3, 5, 4))
    exact, coarse = (recorded(x, y, margin_step=step) for step in (0, 0.0625))
    assert gains(records_from_margins, exact)[0] > 0.8
    assert gains(records_from_margins, coarse)[0] < 0.02
    assert gains(records_from_margins, recorded(x, y, margin_step=1e-6))[0] > 0.8


def test_the_pilots_sums_show_categorical_records_and_a_score_step_hides_some(noise):
    def gain(data, **options):
        seen = recorded(
            *data,
            [range(2), range(2, data[0].shape[1])],
            sampler="two-stage",
            coreset=600,
            **options,
        )
        return gains(records_from_the_pilot, seen)[0]

    assert (
        gain(categories()) > 0.6 > 0.5 > gain(categories(), score_step=0.0625) > 0.05 > gain(noise)
    )


@pytest.mark.parametrize("sampler", ["paper", "sqrt-leverage", "two-stage", "uniform"])
def test_ridges_scores_show_the_size_of_each_sampled_label(sampler):
    seen = recorded(
        *synthetic("ridge", rows=2000), [[], range(6)], model="ridge", coreset=600, sampler=sampler
    )
    findings = *labels_from_weights(seen), *as_host(seen)
    found = {(x.role, x.metric): x.value for x in findings if x.metric.startswith("label")}
    assert (found.pop(("server", "label_rank")) > 0.4) == (sampler != "uniform")
    assert list(found.values()) == pytest.approx([1, 1] * (sampler != "uniform"))


def test_two_nearly_equal_flags_give_a_record_away_despite_min_support(rng):
    x, y = synthetic("logistic")
    x[:, 0] = x[:, 5] = rng.random(300) < 0.3
    assert gains(records_from_gram, recorded(x, y)) == [0, 0, 0]
    x[3, 5] = 1 - x[3, 5]
    assert gains(records_from_gram, recorded(x, y)) == [0, 1, 0]


def test_a_weight_names_the_one_row_in_which_two_flags_meet():
    x, y = synthetic("logistic")
    x[:, 0], x[:, 5] = np.arange(300) < 20, np.abs(np.arange(300) - 29) <= 10
    for sampler, identified in [("aug-lewis", 1), ("uniform", 0)]:
        assert (
            gains(records_from_gram, recorded(x, y, coreset=299, sampler=sampler))[2] == identified
        )


@pytest.mark.parametrize(
    ("attack", "least"),
    [(labels_from_weights, 0.45), (labels_from_membership, 0.2)],
)
def test_two_stage_sampling_shows_labels_and_uniform_does_not(noise, attack, least):
    assert gains(attack, recorded(*noise, coreset=450, sampler="two-stage"))[0] > least
    assert abs(gains(attack, recorded(*noise, coreset=450, sampler="uniform"))[0]) < 0.03


def test_coefficients_show_labels_only_through_columns_that_predict_them(noise):
    x, y = noise
    assert max(gains(labels_from_coefficients, recorded(x, y))) < 0.06
    x[:, 5] += 1.2 * y
    assert min(gains(labels_from_coefficients, recorded(x, y))) > 0.15
    assert gains(labels_from_coefficients, recorded(x, y, **{"lambda": 1e9})) == [0, 0]


def test_scores_show_a_partners_strongest_feature(noise):
    x, _ = noise
    y = x[:, 5] + x[:, 0] + 3 * np.random.default_rng(1).normal(size=len(x)) > 0
    assert gains(features_from_scores, recorded(x, y, 2, test_fraction=0.2))[0] > 0.6
    assert gains(features_from_scores, recorded(x, y, 2, test_fraction=0)) == [0]


def test_rows_link_once_the_model_stands_still():
    x, y = synthetic("logistic", rows=1500)
    assert gains(rows_linked, recorded(x, y, coreset="none", tol=1e-9))[0] > 0.9
    assert gains(rows_linked, recorded(x, y, coreset="none", max_rounds=2))[0] < 0.05
    assert gains(rows_linked, recorded(x, y, protocol="gram")) == [0]


def test_a_party_with_the_server_reads_its_partners_scores_only_if_there_are_two(noise):
    x, y = noise
    x[:, 5] += 1.2 * y
    two, three = (gains(as_host, recorded(x, y, t, coreset=900)) for t in (2, 3))
    assert (two[0], three[0]) == (1, 0)
    assert three[1] > 0.15
    assert gains(as_host, recorded(x, y, coreset=900, protocol="gradient"))[1] > 0.15


def test_a_finding_names_no_column_since_the_page_may_go_to_any_party(rng):
    x = rng.normal(size=(1000, 6))
    (found,) = features_from_scores(recorded(x, 1 * (x[:, 4] > 0), 2, test_fraction=0.3))
    assert "x4" not in found.target and found.value > 0.9


def test_the_label_party_with_the_server_estimates_columns_that_its_own_predict(noise):
    x, y = noise

    def gain():
        return next(
            x.value - x.baseline for x in as_host(recorded(x, y, 2)) if x.metric == "correlation"
        )

    assert gain() < 0.03
    x[:, 5] = x[:, :3].sum(axis=1)
    assert gain() > 0.35


@pytest.mark.parametrize("attack", [scores_in_the_clear, residuals_in_the_clear])
def test_what_is_sent_in_the_clear_is_read_and_a_ciphertext_is_not(noise, attack):
    options = {"coreset": 100, "protocol": "gradient", "max_rounds": 1, "readable": True}
    assert [finding.value for finding in attack(recorded(*noise, **options))] == [1]
    assert gains(attack, recorded(*noise, **options, **SHORT_KEY)) == [0]


WIRE = [scores_in_the_clear, residuals_in_the_clear, labels_in_the_clear]


@pytest.mark.parametrize("protocol", ["gram", "gradient", "shuffled"])
def test_paillier_without_its_noise_is_read_off_the_wire(noise, protocol, monkeypatch):
    def values():
        options = {"coreset": 100, "protocol": protocol, "max_rounds": 1, **SHORT_KEY}
        seen = recorded(noise[0][:, :2], noise[1], 2, readable=True, **options)
        return [(x.value, x.baseline) for attack in WIRE for x in attack(seen)]

    assert all(value == baseline for value, baseline in values())
    monkeypatch.setattr(
        ResidueKey, "fresh_noise", lambda key, n: flatten([1] * n, key.modulus.width)
    )
    assert [value for value, _ in values()] == [1, 1, 1]


@pytest.mark.parametrize("planted", ["8 bits", "none at the label party"])
def test_a_missing_mask_shows_in_what_the_key_holder_opens(planted, monkeypatch):
    mask = Cipher.mask

    async def but_not_over_scores(cipher, encrypted):
        with monkeypatch.context() as patch:
            if encrypted.layout.columns == 60:
                patch.setattr(cipher.key, "random_mask", lambda: 0)
            return await mask(cipher, encrypted)

    if planted == "8 bits":
        monkeypatch.setattr(ResidueKey, "random_mask", lambda _: 201)
    else:
        monkeypatch.setattr(Cipher, "mask", but_not_over_scores)
    seen = recorded(
        *synthetic("logistic"), readable=True, protocol="gram", test_fraction=0.2, **SHORT_KEY
    )
    assert 0.5 < gains(openings_unmasked, seen)[0] < (1.01 if planted == "8 bits" else 0.7)


def test_a_role_decrypts_the_same_values_under_a_cipher():
    options = {"coreset": 60, "max_rounds": 2, "test_fraction": 0.2}
    plain, secure = (recorded(*synthetic("logistic"), **options, **x) for x in ({}, SHORT_KEY))
    for role, view in plain.views.items():
        assert [x.kind for x in view.decryptions] == [
            x.kind for x in secure.views[role].decryptions
        ]
    assert not plain.views["party2"].decryptions
    assert len(plain.views["key-holder"].decryptions) == 2


def audit(model="logistic"):
    label = "frequent" if model == "logistic" else "chronic_diseases"
    job = ["audit", *flags(EXAMPLE_FILES), "--id", "person", "--label", label, "--model", model]
    return [*job, "--scheme", "insecure-plain", "--seed", 1, "--coreset", 300, *PAPERS_FLAGS]


@pytest.mark.parametrize("model", ["logistic", "ridge"])
def test_the_command_reports_findings_as_lower_bounds(cli, model):
    findings = cli.json(*audit(model), "--out", "out")["findings"]
    assert all({"role", "target", "metric", "value", "baseline"} < set(x) for x in findings)
    assert {"server", "key-holder", "clinic", "clinic + server"} < {x["role"] for x in findings}
    scenarios = " ".join(x["scenario"] for x in findings)
    assert all(x in scenarios for x in ("T = 2", "T = 3", "Algorithm 3", "residuals", "retrained"))
    assert all(x["value"] > x["baseline"] for x in findings if "unlike" in x["scenario"])
    assert json.loads(Path("out/audit.json").read_text())["findings"] == findings
    assert "records_from_retraining" in Path("out/audit.html").read_text()
    assert "lower bounds" in cli.ok(*audit(model))


@pytest.mark.parametrize(
    "options",
    [["--lambda", 1e9], ["--max-rounds", 1, "--protocol", "gradient"], ["--test-fraction", 0.997]],
)
def test_a_job_that_leaves_little_to_attack_is_audited_too(cli, options):
    assert len(cli.json(*audit(), *options)["findings"]) > 20


def test_a_model_with_no_test_rows_is_audited_as_if_in_use(cli):
    findings = cli.json(*audit("ridge"), "--test-fraction", 0, "--score-step", 0.5)["findings"]
    (found,) = [x for x in findings if x["metric"] == "records_from_scores"]
    assert found["scenario"] == "if the model then scored these rows"


def test_the_audit_follows_the_operators(cli):
    def as_run(*operators):
        findings = cli.json(*audit(), *(f"--operator={x}" for x in operators))["findings"]
        assert (
            not any("T = 3 parties ran" in x["scenario"] for x in findings)
            or "server" not in operators[0]
        )
        return {(x["role"], x["metric"]): x["value"] for x in findings if x["scenario"] == "as run"}

    label_host, partner_host = as_run("server=clinic"), as_run("server=insurer")
    assert ("clinic + server", "correlation") in label_host
    assert ("server", "auc") in partner_host.keys() - label_host.keys()
    assert ("insurer + server", "auc") in partner_host
    assert partner_host["insurer + server", "share_exact"] == 0
    assert (
        as_run("server=insurer", "survey=insurer")["insurer + survey + server", "share_exact"] == 1
    )
    assert as_run("insurer=clinic")["insurer + clinic", "records_from_scores"] > 0.9
    assert ("server", "gram_recovered") in as_run("insurer=clinic", "survey=clinic")
