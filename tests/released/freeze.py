"""Writes what a release stores and offers into a folder, for `test_released.py` to open.

Usage, with that release installed: python tests/released/freeze.py NEW_FOLDER

A frozen folder is never written again. Its people are made up, and its keys guard nothing.
"""

import contextlib
import inspect
import io
import json
import os
import pickle
import shutil
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from pathlib import Path
from unittest import mock

import click
import numpy as np
import pandas as pd

import secure_vfl
import secure_vfl.schemes
from secure_vfl.cli.main import cli, run

PARTIES = ["--party", "bank=bank.csv", "--party", "shop=shop.csv"]
JOB = [*PARTIES, "--id", "id", "--key-bits", "512", "--insecure-short-key", "--seed", "1"]
LOGISTIC = [*JOB, "--label", "late", "--drop", "spend", "--model", "logistic"]
RIDGE = [*JOB, "--label", "spend", "--drop", "late", "--model", "ridge"]
PRIVATE = ["--drop", "joined", "--epsilon", "50", "--delta", "1e-6", "--schema", "schema.toml"]
MODELS = {
    "logistic": [*LOGISTIC, "--coreset", "90"],
    "ridge": [*RIDGE, "--coreset", "90", "--sampler", "two-stage"],
    "private": [*LOGISTIC, *PRIVATE],
}
COMMANDS = {
    **{name: ["train", *job, "--out", name] for name, job in MODELS.items()},
    "gradient": ["train", *RIDGE, "--protocol", "gradient", "--align", "private"],
    "predict": ["predict", "logistic", *PARTIES, "--out", "logistic.csv"],
    "audit": ["audit", *LOGISTIC, "--coreset", "90"],
    "plan": ["plan", "--rows", "200", "--columns", "4", "--coreset", "50", *JOB[6:9]],
    "schemes": ["schemes"],
    "horizontal": ["horizontal", "bank.csv", "--label", "late", "--drop", "id", "--drop", "joined"],
}
COMMANDS["horizontal"] += ["--clients", "3", "--alpha", "9", "--rounds", "2", "--hidden", "0"]
COMMANDS["horizontal"] += JOB[6:]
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
drop = ["spend"]
model = "logistic"

[[sweep]]
coreset = 60
key_bits = 512
insecure_short_key = true
audit = true
"""
MODIFIED = 1_700_000_000  # A journal goes stale when its data's time changes, as in a checkout.


def parameters(function):
    return [
        [own.name, own.kind.name, None if own.default is own.empty else repr(own.default)]
        for own in inspect.signature(function).parameters.values()
    ]


def names():
    """Each public name and method, with its parameters."""
    found = {}
    for module in (secure_vfl, secure_vfl.schemes):
        for name in module.__all__:
            thing, path = getattr(module, name), f"{module.__name__}.{name}"
            found[path] = parameters(thing) if inspect.isfunction(thing) else []
            for member, own in inspect.getmembers(thing, inspect.isfunction):
                public = member == "__init__" or not member.startswith("_")
                if public and own.__module__.startswith("secure_vfl"):
                    found[f"{path}.{member}"] = parameters(own)
            if inspect.isabstract(thing):
                found[f"{path} requires"] = sorted(thing.__abstractmethods__)
    return found


def commands(group=cli, path="secure-vfl"):
    """Each command's flags and arguments."""
    found = {
        path: {
            own.opts[0] if isinstance(own, click.Option) else f"argument {place}": {
                "required": own.required,
                "switch": getattr(own, "is_flag", False),
                "repeats": own.multiple or own.nargs < 0,
                "choices": list(getattr(own.type, "choices", [])),
            }
            for place, own in enumerate(group.params)
        }
    }
    for name in group.list_commands(None) if isinstance(group, click.Group) else []:
        found |= commands(group.get_command(None, name), f"{path} {name}")
    return found


def output_of(*arguments):
    with contextlib.redirect_stdout(io.StringIO()) as out:
        if run(list(arguments)):
            raise SystemExit(f"{arguments} failed")
    return out.getvalue()


def save(path, value):
    Path(path).write_text(json.dumps(value) + "\n")


def write_data(rows=160):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"id": [f"p{k:03}" for k in range(rows)]})
    table["income"] = rng.gamma(6, 8, rows).round(1)
    table["joined"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(
        rng.integers(999, size=rows), "D"
    )
    table["visits"] = rng.poisson(6, rows)
    table["region"] = [*rng.choice(["north", "south", "east"], rows - 2), "isles", "isles"]
    table["member"] = rng.choice(["no", "yes"], rows)
    signal = (table.income - 48) / 20 + (table.region == "east") - (table.visits - 6) / 3
    table["late"] = np.where(signal + rng.logistic(size=rows) > 0.5, "yes", "no")
    table["spend"] = (200 + 30 * signal + rng.normal(0, 20, rows)).round(2)
    table.loc[::23, "income"] = np.nan
    table[["id", "income", "joined", "late", "spend"]].to_csv("bank.csv", index=False)
    table[["id", "visits", "region", "member"]][:3:-1].to_csv("shop.csv", index=False)
    for name in ("bank.csv", "shop.csv"):
        os.utime(name, (MODIFIED, MODIFIED))
    Path("schema.toml").write_text(SCHEMA)
    Path("suite.toml").write_text(SUITE)


def write_federation():
    """It stops after the second round. A copy of it then runs to the end."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    with (  # The certificates must outlive the tests.
        mock.patch("secure_vfl.net.certificates.LIFETIME", timedelta(days=100_000)),
        mock.patch("secure_vfl.net.certificates.datetime") as clock,
    ):
        clock.now.return_value = datetime(2020, 1, 1, tzinfo=UTC)
        output_of("init", "federation", "--address", address, *MODELS["logistic"])
    for path in Path("federation").glob("*/role.toml"):
        path.write_text(path.read_text().replace(str(Path.cwd()), "../.."))

    def run_all(folder):
        results = {}
        with (
            mock.patch("secure_vfl.cli.run.show_summary") as shown,
            ThreadPoolExecutor(4) as pool,
        ):
            list(pool.map(run, [["run", str(path)] for path in Path(folder).iterdir()]))
        for (summary, _), _ in shown.call_args_list:
            results[summary.get("role", "server")] = summary
        return results

    keys = [os.urandom(32), os.urandom(32), secure_vfl.ProtocolError("a power cut")]
    with mock.patch("secure_vfl.protocols.mediated.trainers.shuffled.fresh_key", side_effect=keys):
        run_all("federation")
    shutil.copytree("federation", "finished")
    save("resumed.json", run_all("finished"))
    shutil.rmtree("finished")


def write_pickles():
    table = pd.read_csv("bank.csv").merge(pd.read_csv("shop.csv"))
    x = table[["income", "visits"]].assign(member=1.0 * (table.member == "yes"))
    options = {"coreset": 90, "random_state": 0, "key_bits": 512, "insecure_short_key": True}
    parties = {"bank": ["income"], "shop": ["visits", "member"]}
    models = {
        "logistic": secure_vfl.VerticalLogisticRegression(parties, **options).fit(x, table.late),
        "ridge": secure_vfl.VerticalRidge(2, **options).fit(x.to_numpy(), table.spend),
        "unfitted": secure_vfl.VerticalRidge(2, **options),
        "coreset": secure_vfl.build_coreset(x, table.late, 2, 20, scheme="insecure-plain"),
        "horizontal": secure_vfl.train_horizontal(
            [(x, table.spend > 200)], clients=2, hidden=0, rounds=2, scheme="masking", seed=0
        ),
    }
    for name, model in models.items():
        Path(f"{name}.pickle").write_bytes(pickle.dumps(model))
    x.assign(late=table.late, spend=table.spend).to_csv("matrix.csv", index=False)
    answers = {
        "logistic": models["logistic"].predict_proba(x)[:, 1].tolist(),
        "ridge": models["ridge"].predict(x.to_numpy()).tolist(),
        "coreset": [own.tolist() for own in models["coreset"]],
        "horizontal": models["horizontal"].predict(x).tolist(),
        "attributes": sorted(name for name in vars(models["logistic"]) if name[0] != "_"),
    }
    save("answers.json", answers)


def main(folder):
    folder.mkdir()
    os.chdir(folder)
    write_data()
    save("surface.json", {"names": names(), "commands": commands()})
    save(
        "summaries.json",
        {
            name: {"arguments": own, "summary": json.loads(output_of(*own, "--json"))}
            for name, own in COMMANDS.items()
        },
    )
    for name in MODELS:
        output_of("predict", name, *PARTIES, "--out", f"{name}.csv")
    write_federation()
    output_of("bench", "suite.toml", "--out", "bench")
    shutil.rmtree("bench/plots")  # Every run draws them and the page anew.
    Path("bench/report.html").unlink()
    write_pickles()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
