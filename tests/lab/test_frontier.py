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
from secure_vfl.lab.bench.frontier import COSTS
from secure_vfl.lab.bench.leakage import GAINS, leakage
from secure_vfl.lab.bench.mini_batch import Bill
from secure_vfl.lab.bench.problem import Problem
from secure_vfl.lab.bench.results import grouped
from secure_vfl.lab.bench.sources import Source
from secure_vfl.lab.bench.suite import BUILT_IN, read_suite, source_from
from secure_vfl.lab.bench.training_cell import TrainingCell
from secure_vfl.lab.planning import forecast
from secure_vfl.lab.report import page
from secure_vfl.lab.report.frontier_text import advice, choices, frontier_of, table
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
    assert "default settings (sealed, guided, λ = 1, T = 3): " in text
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
    assert text.endswith("guided, λ = 1, T = 3): every run failed.")


def audited(method, aucs=(0.9,), cost=10, excess=0.001, gains=None, **options):
    measures = dict.fromkeys(GAINS, 0) | {f"gain_{x}": y for x, y in (gains or {}).items()}
    measures |= {"computed_cpu_seconds": cost, "computed_wan_seconds": cost}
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
    yardsticks, alone, wary, trusting, private = advice(found := frontier_of(grouped(rows)))
    assert "0.9000, and the label party alone has 0.8000." in yardsticks
    assert "choose “sealed, guided”" in alone
    assert "choose “shuffled, uniform”" in wary
    given = "--protocol shuffled --penalty l2 --sampler lewis"
    assert f"choose “shuffled, lewis” ({given})" in trusting
    assert "the server on labels (0.90), statistics (1.00)" in trusting
    assert "If only the test AUC matters, “gram, lewis”" in trusting
    assert "nothing here is as good" in private and "ε = 1”" in private
    cells = {row[0]: row[6:11] for row in table(found)[1]}
    assert cells["shuffled, lewis"] == [
        "server: labels",
        "labels 0.90\nstatistics 1.00",
        *["none"] * 3,
    ]
    assert cells["sealed, guided"][:4] == ["label party: statistics", "–", "–", "statistics 1.00"]
    assert "shuffled, sqrt-leverage (1 of 2 failed)" in cells


def test_a_finding_is_its_worst_runs_and_counts_as_the_worst_only_if_it_can_be_avoided():
    rows = audited("lewis", [0.9] * 3, gains={"partner_labels": 0.5, "server_totals": 1})
    rows[1]["gain_key_holder_rows"] = 0.7
    rows += audited("uniform", gains={"partner_labels": 0.4})
    rows += audited("two-stage", gains={"partner_labels": 0.9})
    found = frontier_of(grouped(rows))
    worst = {x.group["method"]: x.worst and (x.worst.role, x.worst.gain) for x in found.points}
    assert worst == {"lewis": ("key holder", 0.7), "uniform": None, "two-stage": ("partner", 0.9)}
    assert [*advice(found)][-1].endswith("at least these: the partner on labels (0.40).")


@pytest.mark.parametrize(
    ("gains", "expected"),
    [
        ({"label_party_records": 0.06, "server_labels": 0.9}, "server: labels"),
        ({"label_party_records": 0.2, "server_labels": 0.9}, "label party: records"),
        ({"label_party_records": 0.06, "server_totals": 1}, "label party: records"),
    ],
)
def test_a_slight_gain_on_records_does_not_hide_a_large_one_on_labels(gains, expected):
    header, (row,) = table(frontier_of(grouped(audited("lewis", gains=gains))))
    assert row[header.index("worst avoidable finding")] == expected


def test_on_a_small_table_one_run_on_all_rows_stands_for_every_sampler():
    exact = {"protocol": "shuffled", "penalty": "l2", "score_step": 0}
    rows = audited("lewis") + audited("all-rows", coreset="none") + audited("uniform")
    rows += runs("uniform", [0.9], options=exact, **dict.fromkeys(COSTS, 9))
    points = frontier_of(grouped([row | {"coreset_rows": 9000} for row in rows])).points
    assert {x.name for x in points} == {"shuffled, all-rows", "shuffled, all-rows, exact scores"}


def test_a_protocol_whose_steps_the_audit_does_not_know_gets_no_credit(monkeypatch):
    monkeypatch.setattr(METHODS, "plug_ins", {"gram": None})
    rows = audited("lewis", cost=1, protocol="gram") + audited("lewis", cost=9)
    _, wary, trusting = advice(found := frontier_of(grouped(rows)))
    assert not any(point.beaten_by for point in found.points)
    assert "“shuffled, lewis”" in wary and "does not know this protocol's steps" in trusting


def test_every_measure_of_the_audit_counts_at_one_stake_for_its_own_role():
    assert sorted(x for own in STAKES.values() for x in own) == sorted(MEASURES)
    roster = job_for(settings_from({"model": "logistic"}), ["a", "b"], "a").roster
    findings = [
        Finding("b", "", "auc", 0.9, 0.6),
        Finding("b", "", "precision", 0.1, 0.3),
        Finding("a", "", "records_from_scores", 0.6, 0.2),
        Finding("server", "", "records_recovered", 3, 0),
    ]
    gains = {name: x for name, x in leakage(findings, roster).items() if x and name in GAINS}
    wanted = {"partner_labels": 0.75, "label_party_records": 0.5, "server_records": 1}
    assert gains == pytest.approx({f"gain_{name}": x for name, x in wanted.items()})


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
    found = problem.yardsticks(problem.dealt(2)["party1"], problem.reference("l2", 1))
    for name, width in [("pooled", 6), ("alone", 3)]:
        fit = LogisticRegression(C=0.5, tol=1e-9).fit(problem.pooled.x[:, :width], problem.labels)
        scores = fit.decision_function(problem._test_x[:, :width])
        assert found[f"{name}_auc"] == pytest.approx(roc_auc_score(problem._test_labels, scores))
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
    Path("s.toml").write_text(text)
    job = [*flags(EXAMPLE_FILES), "--id", "person", "--label", "frequent", "--model", "logistic"]
    return lambda: cli.ok("bench", "s.toml", "--out", "out", *job)


def test_it_draws_the_users_own_files(own_frontier):
    said, rows = own_frontier(), pd.read_csv("out/results.csv")
    text = Path("out/report.html").read_text()
    (plot,) = (base64.b64decode(x).decode() for x in re.findall(r'base64,([^"]+)', text))
    assert {*rows.status} == {"ok"} and {*rows.parties} == {3} and text.count("<table") == 1
    assert "With no third party" in said and "With no third party" in text
    for words in ("sealed, guided", "exact scores", "the label party alone", "key holder's"):
        assert words in html.unescape(plot)
    exact, rounded = (rows[rows.score_step.isna() == x].iloc[0] for x in (True, False))
    assert exact.gain_label_party_records > rounded.gain_label_party_records
    assert (rows.computed_cpu_seconds > 0).all()


def test_trust_in_third_parties_does_not_choose_exact_scores():
    rows = [*audited("lewis", cost=9), *audited("lewis", cost=1, score_step=0)]
    (chosen,) = {own for own, _ in choices(frontier_of(grouped(rows))).values()}
    assert chosen["score_step"] == 0.0625
