"""The cost formulas against real encrypted runs."""

import pytest
from federations import (
    EXAMPLE_FILES,
    JOBS,
    PAPERS_FLAGS,
    SHORT_KEY,
    check_cost,
    flags,
    synthetic,
    train,
)


@pytest.mark.parametrize("sampler", ["lewis", "uniform", "two-stage", None])
@pytest.mark.parametrize(("model", "protocol"), JOBS[:2] + JOBS[4:])
def test_the_formulas_match_the_meter(model, protocol, sampler):
    options = {"sampler": sampler, "coreset": 60 if sampler else "none", "max_rounds": 3}
    x, y = synthetic(model, rows=150, columns=9)
    check_cost(
        train(x, y, model=model, protocol=protocol, test_fraction=0.2, **options, **SHORT_KEY)
    )


@pytest.mark.parametrize(
    "options",
    [
        {"scheme": "paillier", "protocol": "gram"},
        {**SHORT_KEY, "sum_scheme": "masking", "align": "private"},
        {**SHORT_KEY, "scheme": "phe"},
        {**SHORT_KEY, "scheme": "damgard-jurik"},
    ],
)
def test_they_hold_for_other_schemes_and_blocks(options, monkeypatch):
    monkeypatch.setattr("secure_vfl.protocols.sizes.BLOCK_ROWS", 17)
    x, y = synthetic("logistic", rows=100, columns=4)
    check_cost(train(x, y, 2, model="logistic", coreset=40, max_rounds=2, **options))


def test_alignment_of_unequal_sets_costs_what_its_formula_says(cli):
    job = ["--id", "person", "--label", "frequent", "--model", "logistic", "--align", "private"]
    result = cli.json(
        "train", *flags(EXAMPLE_FILES), *job, "--scheme", "insecure-plain", *PAPERS_FLAGS
    )
    counts = {name: len(path.read_text().splitlines()) - 1 for name, path in EXAMPLE_FILES.items()}
    points = 5 * counts["clinic"] + 3 * (counts["insurer"] + counts["survey"])
    assert result["bytes"]["by_phase"]["align"] == pytest.approx(32 * points, rel=0.01)


@pytest.mark.parametrize("protocol", ["gram", "gradient", "shuffled"])
def test_plan_forecasts_the_bytes_of_a_run(cli, protocol, monkeypatch):
    for name in ("OVERLAP", "HANDOVER"):  # So that the link's time follows from the bytes alone.
        monkeypatch.setattr(f"secure_vfl.lab.planning.forecast.{name}", 0)
    x, y = synthetic("logistic", rows=200, columns=7)
    options = {"model": "logistic", "protocol": protocol, "max_rounds": 2, **SHORT_KEY}
    runs = {"coreset": train(x, y, coreset=80, **options), "all_rows": train(x, y, **options)}
    shape = ["--rows", 200, "--columns", 7, "--coreset", 80, "--rounds", 2, "--protocol", protocol]
    shape += ["--sampler", "paper", "--margin-step", 0]
    key, distinct = (
        ["--key-bits", 512, "--insecure-short-key"],
        runs["coreset"].result.sizes.sampled,
    )
    plan = cli.json(
        "plan", *shape, *key, "--coreset-rows", distinct, "--mbps", 1, "--latency-ms", 0
    )
    for name, run in runs.items():
        total = run.meter.cost()["bytes"]["total"]
        assert plan[name]["bytes"]["total"] == pytest.approx(total, rel=0.01)
        assert plan[name]["seconds"]["network"] == pytest.approx(8e-6 * total, rel=0.01)
