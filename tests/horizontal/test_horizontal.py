import numpy as np
import pandas as pd
import pytest
from federations import PLAIN, SHORT_KEY
from scipy.optimize import approx_fprime
from sklearn.datasets import make_blobs

from secure_vfl import DataError, class_centres, distance_contrast, double_prune, train_horizontal
from secure_vfl.horizontal import protocol
from secure_vfl.horizontal import runner as runner
from secure_vfl.horizontal.examples import Examples
from secure_vfl.horizontal.network import Network
from secure_vfl.horizontal.pruning import PRUNERS, Evidence, prune
from secure_vfl.horizontal.settings import Dealing, HorizontalSettings
from secure_vfl.lab.planning.forecast import no_costs
from secure_vfl.runtime.context import Observers

X, Y = make_blobs(400, 5, centers=4, cluster_std=2.5, random_state=0)
QUICK = {"rounds": 3, "hidden": 6, "seed": 0, **PLAIN}


def test_a_worked_example_pins_the_score_and_both_steps():
    centres = [[0, 0], [6, 0], [0, 8]]
    features = [[0, 0], [1, 0], [2, 0], [3, 0], [6, 8], [6, 0], [4, 0], [3.25, 0], [0, 8]]
    labels = [0, 0, 0, 0, 0, 1, 1, 1, 2]
    # Row 4 is 10 from its own centre and 6 from the nearest other.
    scores = distance_contrast(features, labels, centres)
    assert scores.tolist() == [6, 4, 2, 0, 4, 6, 2, 0.5, 8]
    # Classes 0 and 1 are large. They lose ⌊0.4·5⌋ = 2 rows (0 and 4) and ⌊0.4·3⌋ = 1 (row 5).
    assert double_prune(scores, labels, pf=0.4, pl=0).tolist() == [1, 2, 3, 6, 7, 8]
    # Then ⌊0.2·6⌋ = 1 of the rest goes, though its class is small.
    assert double_prune(scores, labels, pf=0.4, pl=0.2).tolist() == [1, 2, 3, 6, 7]
    assert double_prune(scores, labels, pf=0.4, pl=0, beta=0.7).tolist() == [1, 2, 3, 5, 6, 7, 8]
    assert np.allclose(class_centres(features, labels), [[2.4, 1.6], [13.25 / 3, 0], [0, 8]])
    with pytest.raises(DataError, match="centres do not cover"):
        distance_contrast(features, labels, centres[:2])


@pytest.mark.parametrize(
    ("method", "kept"),
    [
        ("el2n", [3, 4]),
        ("grand", [0, 1]),
        ("forgetting", [1, 2]),
        ("moderate", [0, 1]),
        ("gm", [1, 2]),
    ],
)
def test_each_baseline_keeps_its_own_kind_of_row(method, kept):
    features, rising = np.array([[0.0], [1], [2], [3.5], [10]]), np.arange(5.0)
    correct = np.array([[1, 1, 0, 0, 1], [1, 0, 0, 1, 1], [1, 1, 0, 1, 1]], float)
    own = Evidence(features, np.zeros(5, int), np.empty(0), rising, -rising, correct, 0 * rising)
    assert prune(method, own, pf=0.6, pl=0, beta=0.5).tolist() == kept


@pytest.mark.parametrize("hidden", [0, 3])
def test_the_networks_step_is_the_gradient_of_its_loss(hidden, rng):
    network, x, y = Network(5, hidden, 4), X[:1] / 9, Y[:1]
    flat = network.initial(rng)
    slope = approx_fprime(
        flat, lambda q: -np.log(network._forward(network._layers(q), x)[1][0, y[0]])
    )
    assert network.difficulty(flat, x, y)[1][0] == pytest.approx(np.linalg.norm(slope), rel=1e-4)
    moved = flat.copy()
    network.epoch(moved, x, y, 1.0, rng)
    assert np.allclose(flat - moved, slope, atol=1e-5)


def run(tables, record=None, **options):
    settings = HorizontalSettings.parse(QUICK | options)
    return runner.train(
        [Examples(*own) for own in tables],
        4,
        settings,
        Dealing(clients=4, alpha=0.5),
        Observers(record=record),
    )


def test_encrypted_averaging_matches_averaging_in_floats():
    tables = [(X[:20], Y[:20]), (X[20:30], Y[20:30]), (X[30:55], Y[30:55])]
    options = {"warmup_epochs": 1, "warmup_rounds": 2, "test_fraction": 0}
    model = run(tables, **options, **SHORT_KEY).model
    assert np.allclose([model.mean, model.scale], [X[:55].mean(axis=0), X[:55].std(axis=0)])
    expected = 0
    for x, y in tables:  # Each is a single batch, so its order does not matter.
        local = model.history[0].astype(float)
        model.network.epoch(local, (x - model.mean) / model.scale, y, 0.1, np.random.default_rng(0))
        expected += len(y) / 55 * local
    assert np.allclose(model.history[1], expected, rtol=0, atol=2**-21)


@pytest.mark.parametrize("centres", ["mean", "median"])
@pytest.mark.parametrize("scheme", [SHORT_KEY, {"scheme": "masking"}])
def test_every_scheme_gives_one_model_at_the_cost_of_the_formula(scheme, centres):
    log = []
    plain, secure = (
        run([(X, Y)], centres=centres),
        run([(X, Y)], log.append, centres=centres, **scheme),
    )
    assert np.array_equal(plain.model.history, secure.model.history)
    plan = protocol.Plan(secure.job.settings, secure.model.network)
    protocol.cost(costs := no_costs(secure.job), plan, 7)
    assert costs.bytes == pytest.approx(secure.summary["bytes"]["total"], rel=0.01)
    shown = any(isinstance(own.message, protocol.OwnCentres) for own in log)
    assert shown == ("EACH CLIENT" in " ".join(secure.summary["ledger"]["server"]))
    assert shown == (centres == "median")


@pytest.mark.parametrize("method", PRUNERS)
def test_lopsided_clients_work(method):
    shared, only = Y < 3, Y == 3
    tables = [(X[shared], Y[shared]), (X[only], Y[only]), (X[:0], Y[:0]), (X[Y == 0], Y[Y == 0])]
    model = train_horizontal(tables, **QUICK | {"prune": method, "rounds": 25, "centres": "median"})
    assert model.summary["kept_fraction"] == pytest.approx(
        1 if method == "none" else 0.45, abs=0.02
    )
    assert model.summary["clients"]["client3"] == {"rows": 0, "kept": 0}
    assert model.summary["accuracy"] > 0.6
    assert set(model.predict(X)) <= {0, 1, 2, 3}


def test_the_command_takes_one_file_or_one_for_each_client(cli):
    table = (
        pd.DataFrame(X).add_prefix("x").assign(kind=["u", "v"] * 200, y=np.array(list("abcd"))[Y])
    )
    table.loc[::40, "x0"] = None
    table.to_csv("all.csv", index=False)
    table[:200].to_csv("one.csv", index=False)
    table[200:].iloc[:, ::-1].assign(kind="w").to_csv("two.csv", index=False)
    options = ["--label", "y", "--rounds", 5, "--scheme", "masking", "--seed", 1]
    result = cli.json("horizontal", "all.csv", "--clients", 5, "--alpha", 1, *options)
    assert result["accuracy"] > 0.8 > result["kept_fraction"] > 0.4
    assert (result["classes"], len(result["ledger"])) == (list("abcd"), 7)
    assert "the other client's own part" in cli.ok("horizontal", "one.csv", "two.csv", *options)
    table.drop(columns="x1").to_csv("two.csv", index=False)
    assert "'x1' is missing" in cli.error("horizontal", "one.csv", "two.csv", *options)
    table[:0].to_csv("two.csv", index=False)
    assert "no rows" in cli.error("horizontal", "one.csv", "two.csv", *options)
    table.assign(y="a").to_csv("all.csv", index=False)
    assert "two classes" in cli.error("horizontal", "all.csv", *options)
