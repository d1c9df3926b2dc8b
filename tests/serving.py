"""A trained federation with three parties, and its services, on loopback."""

import contextlib
import http.client
import json
import socket
import time
from pathlib import Path

import numpy as np
import pandas as pd
from released import freeze

import secure_vfl
from secure_vfl.cli.main import run

PEOPLE, PARTNERS = 700, ("shop", "telco")
JOB = ["--id", "id", "--label", "y", "--scheme", "insecure-plain", "--max-rounds", 12]


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return f"127.0.0.1:{free.getsockname()[1]}"


def tables(model="logistic", rows=PEOPLE, classes=2, seed=0):
    """The shop lacks the first twenty people, and the telco the next twenty."""
    rng = np.random.default_rng(seed)
    x, region = (
        rng.normal(size=(rows, 8)).round(3),
        rng.choice([*"nsew"], rows, p=[0.05, 0.45, 0.3, 0.2]),
    )
    z = x @ [1, -0.5, 0.8, 0.3, -0.2, -0.7, 0.2, 0.4] + (region == "s")
    y = {
        "logistic": np.digitize(z + rng.logistic(size=rows), [0, 1.5][: classes - 1]),
        "ridge": 100 + 20 * (z + rng.normal(size=rows)),
        "poisson": rng.poisson(np.exp(z / 3)),
    }[model]
    ids, kinds = [f"person-{k}" for k in range(rows)], rng.choice(["own", "rent"], rows)
    bank = pd.DataFrame({"id": ids, "income": 4000 + 900 * x[:, 0], "age": x[:, 1], "home": kinds})
    shop = pd.DataFrame(x[:, 2:5]).add_prefix("s").assign(id=ids, region=region)
    telco = pd.DataFrame(x[:, 5:]).add_prefix("t").assign(id=ids)
    return {"bank": bank.assign(y=y), "shop": shop[20:], "telco": telco.drop(range(20, 40))}


def write(found):
    for name, table in found.items():
        table.to_csv(f"{name}.new", index=False)
        Path(f"{name}.new").replace(f"{name}.csv")


def federate(found, *options, model="logistic"):
    write(found)
    files = [word for name in found for word in ("--party", f"{name}={name}.csv")]
    words = ["init", "f", "--address", free_address(), *files, *JOB, "--model", model, *options]
    assert run([*map(str, words)]) == 0


def trained(found=None, *options, model="logistic"):
    federate(found := found or tables(model), *options, model=model)
    assert not any(freeze.run_all("f"))
    return found


def run_of(role="bank"):
    return json.loads(Path(f"f/{role}/{role}.model.json").read_text())["run"]


def until(holds, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := holds()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


@contextlib.contextmanager
def partners(names=PARTNERS, **options):
    with contextlib.ExitStack() as stack:
        yield [stack.enter_context(secure_vfl.serve(f"f/{x}", **options)) for x in names]


@contextlib.contextmanager
def services(names=PARTNERS, **options):
    with partners(names), secure_vfl.serve("f/bank", wait=60, **options) as bank:
        yield bank


def fetch(address, path, body=None, connection=http.client.HTTPConnection, headers={}, **how):  # noqa: B006
    """The status and the body. With nobody listening, the status is 0."""
    body = json.dumps(body).encode() if isinstance(body, dict) else body
    with contextlib.closing(connection(address, timeout=30, **how)) as client:
        try:
            client.request("GET" if body is None else "POST", path, body, headers)
            response = client.getresponse()
            data, kind = response.read(), response.getheader("content-type", "")
        except (ConnectionError, http.client.IncompleteRead):
            return 0, {}
    return response.status, json.loads(data) if "json" in kind else data.decode()
