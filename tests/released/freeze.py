"""Writes what a release stores, and its manual's code, for the tests in this folder to open.

Usage, at the root of that release and with it installed: python tests/released/freeze.py NEW_FOLDER

A frozen folder is never written again. Its people are made up, and its keys guard nothing.
"""

import contextlib
import io
import json
import os
import pickle
import re
import shutil
import socket
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd

import secure_vfl
from secure_vfl.cli.main import run
from secure_vfl.stores.checkpoint import Checkpoint

MODIFIED = 1_700_000_000  # A journal goes stale when its data's time changes, as in a checkout.
TWO = ["--party", "bank=bank.csv", "--party", "shop=shop.csv"]
THREE = ["--party", "bank=bank.csv", "--party", "telco=telco.csv", "--party", "shop=shop.csv"]
SHORT_KEY = ["--key-bits", "512", "--insecure-short-key"]
OUTCOMES = "late", "spend", "claims", "tier", "years", "amount"


def job(parties, label, model, *options):
    dropped = [x for name in OUTCOMES if name not in (label, *options) for x in ("--drop", name)]
    named = ["--id", "id", "--label", label, "--model", model, "--seed", "1", *SHORT_KEY]
    return [*parties, *named, *dropped, *options]


SEALED = "--protocol", "sealed", "--coreset", "90"
PRIVATE = "--drop", "joined", "--epsilon", "50", "--delta", "1e-6", "--schema", "schema.toml"
MODELS = {
    "logistic": job(TWO, "late", "logistic", "--coreset", "90"),
    "ridge": job(TWO, "spend", "ridge", "--coreset", "90", "--sampler", "two-stage"),
    "private": job(TWO, "late", "logistic", *PRIVATE),
    "rounded": job(TWO, "late", "logistic", "--score-step", "0.25", "--margin-step", "0.0625"),
    "sealed": job(THREE, "late", "logistic", *SEALED, "--threshold", "0.3", "--lambda", "1,10"),
    "counts": job(TWO, "claims", "poisson", *SEALED, "--exposure", "years", "--refine", "3"),
    "classes": job(TWO, "tier", "logistic", "--bins", "3", "--weight", "amount"),
}
FEDERATIONS = {"mediated": MODELS["logistic"], "paired": job(THREE, "late", "logistic", *SEALED)}
SCHEMA = """version = 1

[parties.bank]
income = [0, 120]
late = ["no", "yes"]

[parties.shop]
visits = [0, 20]
region = ["east", "north", "south", "isles"]
member = ["no", "yes"]
"""
SUITE = """version = 1
title = "Frozen"
repeats = 1

[[data]]
name = "late"
parties = { bank = "bank.csv", shop = "shop.csv" }
id = "id"
label = "late"
drop = ["joined", "spend", "claims", "tier", "years", "amount"]
model = "logistic"

[[data]]
name = "rows"
file = "bank.csv"
label = "tier"
drop = ["id", "joined"]

[[sweep]]
data = "late"
coreset = 60
key_bits = 512
insecure_short_key = true
audit = true

[[sweep]]
data = "late"
protocol = ["sealed", "gram"]
sampler = ["paper", "uniform"]
reverse = [false, true]
coreset = 60
key_bits = 512
insecure_short_key = true
encrypt = true
baselines = []

[[sweep]]
data = "late"
epsilon = 50
delta = 1e-6
coreset = 60
scheme = "insecure-plain"
baselines = []

[[horizontal]]
data = "rows"
clients = 2
rounds = 2
hidden = 0
scheme = "masking"
"""


def code_blocks(root):
    """For each page of the manual, its blocks of code with their languages."""
    pages = [root / "README.md", root / "parties/README.md", *sorted(root.glob("docs/*.md"))]
    found = {
        page.relative_to(root).as_posix(): re.findall(
            r"^```(\w+)\n(.*?)^```", page.read_text("utf-8"), re.M | re.S
        )
        for page in pages
    }
    return {page: [*map(list, blocks)] for page, blocks in found.items() if blocks}


def output_of(*arguments):
    with contextlib.redirect_stdout(io.StringIO()) as out:
        if run(list(arguments)):
            raise SystemExit(f"{arguments} failed")
    return out.getvalue()


def save(path, value, **layout):
    Path(path).write_text(json.dumps(value, **layout) + "\n")


def write_data(rows=160):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"id": [f"p{k:03}" for k in range(rows)]})
    table["income"] = rng.gamma(6, 8, rows).round(1)
    days = pd.to_timedelta(rng.integers(999, size=rows), "D")
    table["joined"] = pd.Timestamp("2020-01-01") + days
    table["visits"] = rng.poisson(6, rows)
    table["region"] = [*rng.choice(["north", "south", "east"], rows - 2), "isles", "isles"]
    table["member"] = rng.choice(["no", "yes"], rows)
    table["minutes"] = rng.gamma(2, 90, rows).round()
    signal = (table.income - 48) / 20 + (table.region == "east") - (table.visits - 6) / 3
    table["late"] = np.where(signal + rng.logistic(size=rows) > 0.5, "yes", "no")
    table["spend"] = (200 + 30 * signal + rng.normal(0, 20, rows)).round(2)
    table["years"] = rng.uniform(0.5, 3, rows).round(1)
    table["claims"] = rng.poisson(table.years * np.exp(signal / 3))
    table["tier"] = pd.qcut(table.spend, 3, ["low", "middle", "high"])
    table["amount"] = rng.integers(1, 5, rows)
    table.loc[::23, "income"] = np.nan
    table[["id", "income", "joined", *OUTCOMES]].to_csv("bank.csv", index=False)
    table[["id", "visits", "region", "member"]][:3:-1].to_csv("shop.csv", index=False)
    table[["id", "minutes"]].to_csv("telco.csv", index=False)
    for path in Path().glob("*.csv"):
        os.utime(path, (MODIFIED, MODIFIED))
    Path("schema.toml").write_text(SCHEMA)
    Path("suite.toml").write_text(SUITE)


def write_models():
    summaries = {}
    for name, options in MODELS.items():
        summary = json.loads(output_of("train", *options, "--out", name, "--json"))
        for key in ("ledger", "disclosures", "assumptions"):  # The record has them too.
            summary[key] = type(summary[key])()
        summaries[name] = {"arguments": ["train", *options], "summary": summary}
        Path(name, "model.html").unlink()
        parties = options[: options.index("--id")]
        output_of("predict", name, *parties, "--out", f"{name}.csv")
        Path(f"{name}.csv.record.json").unlink()
    save("summaries.json", summaries)


def run_all(folder, *options):
    """Every role of a federation, each in a thread. It gives their exit codes."""
    commands = [["run", str(path), "--wait", "60", *options] for path in Path(folder).iterdir()]
    with ThreadPoolExecutor(len(commands)) as pool:
        return list(pool.map(run, commands))


def write_federation(name):
    """It trains and scores. Then it trains again, and breaks off after the second round."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    with (  # The certificates must outlive the tests.
        mock.patch("secure_vfl.net.certificates.LIFETIME", timedelta(days=100_000)),
        mock.patch("secure_vfl.net.certificates.datetime") as clock,
    ):
        clock.now.return_value = datetime(2020, 1, 1, tzinfo=UTC)
        output_of("init", name, "--address", address, *FEDERATIONS[name])
    for path in Path(name).glob("*/role.toml"):
        path.write_text(path.read_text().replace(str(Path.cwd()), "../.."))
    if any(run_all(name) + run_all(name, "--predict")):
        raise SystemExit(f"{name} failed")
    saved = Checkpoint.save

    def save_and_break(checkpoint):
        saved(checkpoint)
        if len(checkpoint.state.reports) == 2:
            raise secure_vfl.ProtocolError("a power cut")

    with mock.patch.object(Checkpoint, "save", save_and_break):
        run_all(name)
    for pattern in ("*/model.html", "*/*prediction*record.json"):
        for path in Path(name).glob(pattern):
            path.unlink()


def write_pickles():
    table = pd.read_csv("bank.csv").merge(pd.read_csv("shop.csv"))
    x = table[["income", "visits"]].assign(member=1.0 * (table.member == "yes"))
    texts = table[["income", "joined", "visits", "region"]]
    options = {"coreset": 90, "random_state": 0, "key_bits": 512, "insecure_short_key": True}
    parties = {"bank": ["income"], "shop": ["visits", "member"]}
    logistic, poisson = secure_vfl.VerticalLogisticRegression, secure_vfl.VerticalPoissonRegressor
    files = {name: f"{name}.csv" for name in ("bank", "shop")}
    models = {
        "logistic": logistic(parties, **options).fit(x, table.late),
        "ridge": secure_vfl.VerticalRidge(2, **options).fit(x.to_numpy(), table.spend),
        "unfitted": secure_vfl.VerticalRidge(2, **options),
        "texts": logistic(protocol="sealed", bins=3, drop=["visits"], **options).fit(
            texts, table.tier
        ),
        "counts": poisson(3, **options).fit(x, table.claims, exposure=table.years),
        "model": secure_vfl.load_model("rounded"),
        "coreset": secure_vfl.build_coreset(x, table.late, 2, 20, scheme="insecure-plain"),
        "horizontal": secure_vfl.train_horizontal(
            [(x, table.spend > 200)], clients=2, hidden=0, rounds=2, scheme="masking", seed=0
        ),
    }
    for name, model in models.items():
        Path(f"{name}.pickle").write_bytes(pickle.dumps(model))
    x.assign(late=table.late, spend=table.spend).to_csv("matrix.csv", index=False)
    texts.to_csv("texts.csv", index=False)
    answers = {
        "logistic": models["logistic"].predict_proba(x)[:, 1].tolist(),
        "ridge": models["ridge"].predict(x.to_numpy()).tolist(),
        "texts": models["texts"].predict_proba(texts)[:, 1].tolist(),
        "counts": models["counts"].predict(x).tolist(),
        "model": [row["probability"] for row in models["model"].predict(files)],
        "coreset": [own.tolist() for own in models["coreset"]],
        "horizontal": models["horizontal"].predict(x).tolist(),
        "attributes": sorted(name for name in vars(models["logistic"]) if name[0] != "_"),
    }
    save("answers.json", answers)


def main(folder):
    manual = code_blocks(Path())
    folder.mkdir()
    os.chdir(folder)
    save("manual.json", manual, indent=1, ensure_ascii=False)
    write_data()
    write_models()
    for name in FEDERATIONS:
        write_federation(name)
    output_of("bench", "suite.toml", "--out", "bench")
    shutil.rmtree("bench/plots")  # Every run draws them and the page anew.
    Path("bench/report.html").unlink()
    with warnings.catch_warnings(action="ignore"):
        write_pickles()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
