"""The frontier and the report's headline: what they choose, and that they do not flatter."""

import base64
import html
import re
from collections import Counter
from pathlib import Path

import pandas as pd
import pytest
from federations import EXAMPLE_FILES, flags, synthetic
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from secure_vfl.jobs.catalogue import job_for
from secure_vfl.jobs.defaults import settings_from
from secure_vfl.lab.audit.findings import Finding
from secure_vfl.lab.audit.measures import MEASURES, STAKES
from secure_vfl.lab.bench.frontier import COSTS, frontiers
from secure_vfl.lab.bench.leakage import GAINS, leakage
from secure_vfl.lab.bench.mini_batch import Bill
from secure_vfl.lab.bench.problem import Problem
from secure_vfl.lab.bench.results import grouped
from secure_vfl.lab.bench.sources import Source
from secure_vfl.lab.bench.suite import BUILT_IN, read_suite, source_from
from secure_vfl.lab.bench.training_cell import TrainingCell
from secure_vfl.lab.planning import forecast
from secure_vfl.lab.report import page
from secure_vfl.lab.report.frontier_text import frontier_of, table
from secure_vfl.lab.report.verdict import choices, missing, remarks
from secure_vfl.protocols.methods import METHODS, SAMPLERS

SOURCE = Source.from_catalogue("shuttle", None)


def runs(method, aucs, megabytes=10, excess=0.001, options=None, **measures):
    """Made-up results of one setting. An AUC of None is a run that failed."""
    options = {"coreset": "none"} if method == "all-rows" and not options else options or {}
    labels = TrainingCell(source=SOURCE, options=options, method=method).labels()
    sizes = {"train_rows": 9000, "coreset_rows": 9000 if method == "all-rows" else 900}
    ok = {"status": "ok", "features": 9, "bytes": 1e6 * megabytes, "excess_objective": excess}
    return [
        {"experiment": "e", **labels}
        | (
            {"status": "failed", "error": "why"}
            if auc is None
            else ok | sizes | {"auc": auc} | measures
        )
        for auc in aucs
    ]


def headline(*settings):
    (text,) = page.answers([row for own in settings for row in own])
    return text


def test_the_headline_is_for_the_defaults_however_well_another_setting_did():
    text = headline(
        runs("two-stage", [0.99] * 3, 1),
        runs("guided", [0.99] * 3, 1, options={"coreset": 250}),
        runs("guided", [0.90, 0.91, 0.95, None]),
        runs("all-rows", [0.99], 200),
    )
    assert "default settings (sealed, guided, λ = 1, 3 parties): " in text
    assert "0.9100 (0.9000 to 0.9500) for 10.0 MB" in text
    assert "medians of 3 runs; 1 more FAILED" in text
    assert "20.0 times less traffic than all 9,000 rows, which give 0.9900" in text
    assert "No baseline of a like cost was run" in text


def test_without_the_defaults_it_takes_the_nearest_setting_and_names_it():
    text = headline(
        *(
            runs("guided", [auc] * 2, options={"lambda": strength, "coreset": size})
            for strength, size, auc in [(1e4, 1000, 0.6), (10, 100, 0.9), (10, 1000, 0.8)]
        )
    )
    assert "but for λ = 10, m = 1000: test AUC 0.8000" in text


@pytest.mark.parametrize(
    ("rival", "verdict"),
    [
        ([0.93, 0.94], "The BASELINE was better in every run"),
        ([0.89, 0.95], "the baseline has the better median"),
        ([0.87, 0.92], "the coreset has the better median"),
        ([0.87, 0.88], "The coreset was better in every run"),
        ([0.87], "too few to rank"),
    ],
)
def test_it_compares_with_the_best_baseline_of_a_like_cost(rival, verdict):
    text = headline(
        runs("paper", [0.90, 0.91]),
        runs("uniform", [0.8, 0.8], 12),
        runs("uniform", [0.99, 0.99], 50, options={"coreset": 5000}),
        runs("uniform", [0.99, 0.99], options={"lambda": 9}),
        runs("mini-batch", rival),
    )
    assert "like cost is tuned mini-batches" in text and verdict in text


def test_it_says_so_if_every_default_run_failed():
    text = headline(runs("guided", [None, None]), runs("two-stage", [0.99]))
    assert text.endswith("guided, λ = 1, 3 parties): every run failed.")


def audited(method, aucs=(0.9,), cost=10, excess=0.001, gains=None, **options):
    measures = dict.fromkeys(GAINS, 0) | {
        x if "gain" in x else f"training_gain_{x}": y for x, y in (gains or {}).items()
    }
    measures |= {"computed_cpu_seconds": cost, "link_seconds": cost}
    options = {"protocol": "mediated", "penalty": "l2"} | options
    return runs(
        method, aucs, cost, excess, options, pooled_auc=0.9, alone_auc=0.8, test_rows=99, **measures
    )


@pytest.mark.parametrize(
    ("other", "beaten"),
    [
        ({"cost": 20}, True),
        ({"cost": 10.5}, False),
        ({"aucs": [0.89]}, True),
        ({"aucs": [0.95], "cost": 20}, True),  # Luck.
        ({"aucs": [0.9, None]}, True),
        ({"aucs": [0.9, 0.9, 0.8]}, True),
        ({"excess": 0.5}, True),
        ({"gains": {"server_labels": 0.9, "partner_rows": 0.5}}, True),
        ({"cost": 20, "gains": {"partner_rows": 0.5}}, False),  # Another role, another stake.
        ({"cost": 20, "protocol": "sealed"}, False),
        ({"cost": 20, "coreset": 900, "epsilon": 1, "delta": 1e-6}, False),
    ],
)
def test_a_setting_is_beaten_only_if_it_is_better_in_nothing(other, beaten):
    first = audited("lewis", gains={"server_labels": 0.5})
    second = audited("uniform", **{"gains": {"server_labels": 0.5}} | other)
    points = {x.group["method"]: x for x in frontier_of(grouped(first + second)).points}
    assert points["uniform"].beaten_by == ("shuffled, lewis" if beaten else "")
    assert not points["lewis"].beaten_by


def test_each_trust_assumption_gets_the_quickest_good_setting_that_it_allows():
    rows = [
        *audited("guided", cost=90, protocol="sealed", gains={"label_party_totals": 1}),
        *audited("lewis", cost=9, gains={"server_labels": 0.9, "server_totals": 1}),
        *audited("uniform", cost=30, gains={"server_totals": 1}),
        *audited("leverage", [0.9, 0.9, 0.8], cost=2),  # A good median is not enough.
        *audited("sqrt-leverage", [0.9, None], cost=2),
        *audited("lewis", cost=1, excess=6, protocol="gram", gains={"server_labels": 0.9}),
        *audited("uniform", [0.85], epsilon=1, delta=1e-6),
    ]
    alone, wary, trusting, private = choices(found := frontier_of(grouped(rows)))
    assert "0.9000, and the label party alone gets 0.8000." in next(remarks(found))
    assert alone.flags == "" and alone.time == "90.0 s (computed)"
    assert wary.flags == "--protocol shuffled --penalty l2 --sampler uniform"
    assert wary.training.startswith("Nothing was found about single people. The server learns how")
    assert trusting.flags == "--protocol shuffled --penalty l2 --sampler lewis"
    assert "The server learns nearly everything about the outcomes" in trusting.training
    assert trusting.quality == "As good as pooling the data: test AUC 0.9000, against 0.9000"
    assert "Partners learn who is scored" in trusting.scoring and "No partner" in alone.scoring
    assert private.quality.startswith("Worse than pooling the data:")
    assert "--epsilon 1.0 --delta 1e-06" in private.flags and "--schema FILE" in private.flags
    assert not re.search(r"\d", alone.training + wary.training + trusting.training)
    cells = {row[0]: row[6:10] for row in table(found)[1]}
    assert cells["shuffled, lewis"] == ["labels 0.90\nstatistics 1.00", *["none"] * 3]
    assert cells["sealed, guided"][:3] == ["–", "–", "statistics 1.00"]
    assert "shuffled, sqrt-leverage (1 of 2 failed)" in cells


def test_a_finding_is_its_worst_runs_and_those_of_scoring_stand_apart():
    scoring = {"scoring_gain_label_party_records": 0.9}
    rows = audited("lewis", [0.9] * 3, gains={"server_totals": 1} | scoring)
    rows[1]["training_gain_key_holder_rows"] = 0.7
    found = frontier_of(grouped(rows + audited("uniform", cost=1, gains=scoring)))
    worst = {x.group["method"]: x.worst and (x.worst.role, x.worst.gain) for x in found.points}
    assert worst == {"lewis": ("key holder", 0.7), "uniform": None}
    assert all("records" in x.scoring and "records" not in x.training for x in choices(found))
    assert "no row for “No third party”" in " ".join(missing(found, []))


def test_what_a_party_reads_from_a_private_model_is_no_leak_of_training():
    options = {"model": "logistic", "epsilon": 1, "delta": 1e-6, "schema": {}}
    findings = [Finding("b", "", "auc", 0.75, 0.5), Finding("server", "", "auc", 1, 0.5)]
    row = leakage(findings, [], job_for(settings_from(options), "ab", "a"))
    assert (row["training_gain_partner_labels"], row["scoring_gain_partner_labels"]) == (None, 0.5)
    assert (row["training_gain_server_labels"], row["gain_partner_labels"]) == (1, 0.5)


def test_savings_are_those_of_the_cheapest_coreset_that_is_as_good_as_all_rows():
    def sized(size, aucs, excess):
        return runs("guided", aucs, size / 100, excess, {"coreset": size}, seconds=size / 1000)

    rows = runs("all-rows", [0.9], 200, seconds=10) + sized(300, [0.9, 0.9, 0.89], 0.002)
    rows += sized(500, [0.9] * 3, 0.02)
    assert "NO coreset was equal" in page.answers(rows, "e")[0]
    (line,) = page.answers(rows + sized(1000, [0.899] * 3, 0.005) + sized(4000, [0.9], 0), "e")
    assert "20.0 times less traffic (10.0 MB against 200 MB) and 10.0 times less time" in line


@pytest.mark.parametrize(
    ("gains", "expected"),
    [
        ({"label_party_records": 0.06, "server_labels": 0.9}, "server: labels"),
        ({"label_party_records": 0.2, "server_labels": 0.9}, "label party: records"),
        ({"label_party_records": 0.06, "server_totals": 1}, "label party: records"),
    ],
)
def test_a_slight_gain_on_records_does_not_hide_a_large_one_on_labels(gains, expected):
    (point,) = frontier_of(grouped(audited("lewis", gains=gains))).points
    assert f"{point.worst.role}: {point.worst.stake.name.lower()}" == expected


def test_on_a_small_table_one_run_on_all_rows_stands_for_every_sampler():
    exact = {"protocol": "shuffled", "penalty": "l2", "score_step": 0}
    rows = audited("lewis") + audited("all-rows", coreset="none") + audited("uniform")
    rows += runs("uniform", [0.9], options=exact, **dict.fromkeys(COSTS, 9))
    (groups,) = frontiers([row | {"coreset_rows": 9000} for row in rows])
    found = frontier_of(groups)
    assert "too small for a coreset" in " ".join(missing(found, []))
    points = found.points
    assert {x.name for x in points} == {"shuffled, all-rows", "shuffled, all-rows, exact scores"}


def test_a_default_job_that_takes_all_rows_is_still_known_as_the_default():
    rows = audited("guided", protocol="sealed")
    rows += audited("all-rows", protocol="sealed", coreset="none")
    (groups,) = frontiers([row | {"coreset_rows": 9000} for row in rows])
    assert [frontier_of(groups).default] == groups


def test_the_default_job_comes_first_even_if_another_is_quicker():
    rows = audited("guided", cost=90, protocol="sealed")
    rows += audited("guided", cost=30, protocol="sealed", refine=0)
    default, quick, *_ = choices(found := frontier_of(grouped(rows)))
    assert (default.trust, default.flags, quick.flags) == ("No third party", "", "--refine 0")
    assert "add no flags" in str(default) and "no need of exact coefficients" in quick.trust
    assert sum("only a computed time" in line for line in missing(found, [])) == 2


def test_the_frontier_says_which_schemes_it_lacks():
    reasons = " ".join(read_suite("frontier").missing["shuttle"])
    for words in ("masking` can only add", "lattice` serves only `sealed", "phe` is left out: it"):
        assert words in reasons


def test_a_protocol_whose_steps_the_audit_does_not_know_gets_no_credit(monkeypatch):
    monkeypatch.setattr(METHODS, "plug_ins", {"gram": None})
    rows = audited("lewis", cost=1, protocol="gram") + audited("lewis", cost=9)
    wary, trusting = choices(found := frontier_of(grouped(rows)))
    assert not any(point.beaten_by for point in found.points)
    assert "shuffled" in wary.flags and "does not know this protocol's steps" in trusting.training


def test_every_measure_of_the_audit_counts_at_one_stake_for_its_own_role():
    assert sorted(x for own in STAKES.values() for x in own) == sorted(MEASURES)
    job = job_for(settings_from({"model": "logistic"}), ["a", "b"], "a")
    findings = [
        Finding("b", "", "auc", 0.9, 0.6),
        Finding("b", "", "precision", 0.1, 0.3),
        Finding("a", "", "records_from_scores", 0.6, 0.2),
        Finding("server", "", "records_recovered", 3, 0),
    ]
    gains = {name: x for name, x in leakage(findings, [], job).items() if x and name in GAINS}
    wanted = {"partner_labels": 0.75, "label_party_records": 0.5, "server_records": 1}
    assert gains == pytest.approx({f"training_gain_{name}": x for name, x in wanted.items()})


def test_the_built_in_frontier_has_every_protocol_and_sampler():
    labels = [cell.labels() for _, cell in read_suite("frontier").cells]
    usable = {own.name for own in SAMPLERS.own() if not own.needs_classes}
    assert {own["protocol"] for own in labels} >= {own.name for own in METHODS.own()}
    assert {own["method"] for own in labels} >= {*usable, "all-rows"}
    assert {(own["parties"], own["penalty"]) for own in labels} == {(2, "l2")}
    assert max(Counter(map(str, labels)).values()) == 3


def test_the_lines_are_scikit_learns_models(tmp_path):
    x, y = synthetic("logistic", rows=500)
    pd.DataFrame(x).add_prefix("x").assign(y=y).to_csv(tmp_path / "t.csv", index=False)
    fields = {"name": "t", "file": "t.csv", "label": "y", "model": "logistic"}
    problem = Problem(source_from(fields, tmp_path), 0)
    twin = problem.twin()
    found = twin.yardsticks(problem.dealt(2)["party1"], twin.reference("l2", 1))
    for name, width in [("pooled", 6), ("alone", 3)]:
        fit = LogisticRegression(C=0.5, tol=1e-9).fit(twin.pooled.x[:, :width], twin.pooled.y)
        scores = fit.decision_function(twin.test_x[:, :width])
        assert found[f"{name}_auc"] == pytest.approx(roc_auc_score(twin.test.labels.values, scores))
    assert found["alone_auc"] < found["pooled_auc"]


def test_mini_batches_pay_for_no_gram_pass_and_once_for_each_rows_columns():
    def costs(form, *reached):
        options = {"model": "logistic", "coreset": "none", "round_form": form}
        job = job_for(settings_from(options), "ab", "a")
        workload = forecast.expected_workload(job, 100, 9, 5)
        return [Bill(job, workload, rows).costs().bytes for rows in reached]

    whole, few, many = costs("lean", 0, 100, 1100)
    assert many - few == pytest.approx(2 * 1000 * 10 * 8, rel=0.01)
    assert whole - few == pytest.approx(4 * 100 * 512, rel=0.05)
    assert len({*costs("encrypted", 100, 1100)}) == 1


@pytest.fixture
def own_frontier(cli, monkeypatch):
    """The built-in suite, made quick, on the example's three files."""
    monkeypatch.setenv("SECURE_VFL_WORKERS", "1")
    monkeypatch.setattr("secure_vfl.lab.planning.unit_costs.LONG_ENOUGH", 0.001)
    text = BUILT_IN["frontier"].read_text().replace("repeats = 3", "repeats = 1")
    text = text.replace('sampler = "all"', 'sampler = ["uniform", "guided"]')
    text = text.replace('protocol = "all"', 'protocol = ["shuffled", "sealed"]')
    quick = "key_bits = 512\ninsecure_short_key = true\ncoreset = 300\nmax_rounds = 4"
    text = "[[sweep]]".join(text.split("[[sweep]]")[:3]).replace(
        "audit = true", f"audit = true\n{quick}"
    )
    Path("s.toml").write_text(text.replace('["all-rows"]', "[]"))
    schemes = ["paillier", "damgard-jurik"]
    monkeypatch.setattr("secure_vfl.lab.bench.runner.schemes_to_train_with", lambda _: schemes)
    job = [*flags(EXAMPLE_FILES), "--id", "person", "--label", "frequent", "--model", "logistic"]
    return lambda *more: cli.ok("bench", "s.toml", "--out", "out", *job, *more)


def test_it_draws_the_users_own_files_and_really_runs_its_choices(own_frontier):
    said, rows = own_frontier("--mbps=5000", "--latency-ms=1"), pd.read_csv("out/results.csv")
    text = Path("out/report.html").read_text()
    (plot,) = (base64.b64decode(x).decode() for x in re.findall(r'base64,([^"]+)', text))
    assert {*rows.status} == {"ok"} and {*rows.parties} == {3} and {*rows.mbps} == {5000}
    assert "With no third party" in said and text.index("No third party") < text.index("<img")
    assert "(measured)" in text and "5000 Mbit/s and 1 ms" in text
    assert "--sampler guided</code> follows the labels" in text
    for words in ("sealed, guided", "exact scores", "the label party alone", "in scoring"):
        assert words in html.unescape(plot)
    real, audited = (rows[rows.basis == basis] for basis in ("measured", "computed"))
    assert {*real.scheme} == {*audited.scheme} == {"paillier", "damgard-jurik"}
    assert real.bytes.tolist() == pytest.approx(real.forecast_bytes.tolist(), rel=0.01)
    exact, rounded = (audited[audited.score_step.isna() == x].iloc[0] for x in (True, False))
    assert exact.scoring_gain_label_party_records > rounded.scoring_gain_label_party_records
    assert (audited.computed_cpu_seconds > 0).all()


def test_a_choice_that_would_take_too_long_is_not_run_and_the_page_says_so(own_frontier):
    own_frontier("--mbps=0.01", "--protocol=shuffled", "--sampler=uniform")
    assert {*pd.read_csv("out/results.csv").basis} == {"computed"}
    assert "has only a computed time" in Path("out/report.html").read_text()


def test_trust_in_third_parties_does_not_choose_exact_scores():
    rows = [*audited("lewis", cost=9), *audited("lewis", cost=1, score_step=0)]
    (chosen,) = {*frontier_of(grouped(rows)).choices.values()}
    assert chosen["score_step"] == 0.0625
