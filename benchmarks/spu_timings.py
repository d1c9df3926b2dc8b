"""Times logistic rounds under SecretFlow's SPU. `peers.py` installs and runs it.

Usage: python spu_timings.py CHEETAH|ABY3 ROWS ROUNDS_A_WINDOW WINDOWS

Columns, labels, weights and coefficients are secret, and the parties are threads. A window must
span a refill of Cheetah's transfers. What the first one costs beyond the others is the set-up. The
sigmoid is a polynomial as close as sealed's, which is cheaper than SPU's own.
"""

import json
import os
import re
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import jax.numpy as jnp
import numpy as np
from spu import api, libspu
from spu.utils import frontend

COLUMNS, EDGE, PARTIES = 30, 12.0, {"CHEETAH": 2, "ABY3": 3}
OWNERS = {"left": 0, "right": 1, "labels": 0, "weights": -1, "model": -1}  # -1 is in shares.
NODES = EDGE * np.cos(np.linspace(0, np.pi / 2, 4000)) ** 2
SERIES = np.polynomial.polynomial.polyfit(NODES / 8 - 0.75, np.tanh(NODES / 2) / 2, 12)


def sigmoid(z):
    """σ - ½ is odd. Its twelve powers take five products, by Paterson and Stockmeyer."""
    below = z < 0
    u = jnp.minimum(jnp.where(below, -z, z), EDGE) * 0.125 - 0.75
    square = u * u
    fourth = square * square
    powers = jnp.stack([u, square, u * square, fourth], 1)
    low, middle, high = (powers @ SERIES[1:].reshape(3, 4).T.astype("f4")).T
    half = float(SERIES[0]) + low + fourth * (middle + fourth * high)
    return 0.5 + jnp.where(below, -half, half)


def gradient(left, right, labels, weights, model):
    margins = left @ model[: COLUMNS // 2] + right @ model[COLUMNS // 2 :]
    residuals = weights * (sigmoid(margins) - labels)
    return jnp.concatenate([residuals @ left, residuals @ right])


def quickest_config(protocol):
    config, cheetah = (
        libspu.RuntimeConfig(),
        {"enable_mul_lsb_error": True, "ot_kind": "YACL_Ferret"},
    )
    fields = {"protocol": protocol, "field": "FM64", "fxp_fraction_bits": 18}
    config.ParseFromJsonString(json.dumps(fields | {"cheetah_2pc_config": cheetah}))
    config.experimental_enable_colocated_optimization = config.enable_pphlo_profile = True
    config.max_concurrency = 1
    return config


def link_for(protocol, rank):
    link = libspu.link.Desc()
    link.recv_timeout_ms = 600_000
    for party in "abc"[: PARTIES[protocol]]:
        link.add_party(party, party)
    return libspu.link.create_mem(link, rank)


def runtime_for(protocol, rank):
    return api.Runtime(link_for(protocol, rank), quickest_config(protocol))


def timings(protocol, rows, rounds, windows, log):
    rng, secret = np.random.default_rng(0), libspu.Visibility.VIS_SECRET
    x, model = rng.normal(size=(rows, COLUMNS)), 0.4 * rng.normal(size=COLUMNS)
    y, weights = rng.integers(2, size=rows), rng.uniform(0.5, 1.5, rows)
    inputs = [np.ascontiguousarray(own, "f4") for own in (*np.hsplit(x, 2), y, weights, model)]
    program, _ = frontend.compile(
        frontend.Kind.JAX, gradient, inputs, {}, [*OWNERS], [secret] * 5, lambda _: ["gradient"]
    )
    count, marks = PARTIES[protocol], [(time.process_time(), 0)]
    io, pool = api.Io(count, quickest_config(protocol)), ThreadPoolExecutor(count)
    runtimes = [*pool.map(partial(runtime_for, protocol), range(count))]
    for (name, owner), values in zip(OWNERS.items(), inputs, strict=True):
        for runtime, share in zip(runtimes, io.make_shares(values, secret, owner), strict=True):
            runtime.set_var(name, share)
    for _ in range(windows + 1):
        for _ in range(rounds):
            [*pool.map(lambda runtime: runtime.run(program), runtimes)]
        log.seek(0)
        sent = sum(map(int, re.findall(r"total send bytes (\d+)", log.read())))
        marks.append((time.process_time(), sent))
    found = io.reconstruct([runtime.get_var("gradient") for runtime in runtimes])
    if np.abs(found - weights * (1 / (1 + np.exp(-x @ model)) - y) @ x).max() > 1e-4 * rows:
        raise SystemExit(f"the gradient under {protocol} is wrong")
    first, *others = np.diff(marks, axis=0) / [1, 1e6]
    usual = np.median(others, axis=0)
    names = "cpu_seconds", "megabytes", "setup_cpu_seconds", "setup_megabytes"
    return dict(zip(names, [*usual / rounds, *np.maximum(first - usual, 0)], strict=True))


if __name__ == "__main__":
    with os.fdopen(os.dup(1), "w") as output, tempfile.NamedTemporaryFile("r") as profile:
        os.dup2(os.open(profile.name, os.O_WRONLY), 1)  # SPU reports its bytes there.
        json.dump(timings(sys.argv[1], *map(int, sys.argv[2:]), profile), output)
    os._exit(0)  # SPU's teardown waits for the other parties.
