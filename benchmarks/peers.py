"""Installs the peers into scratch environments, and times them and us in turns, equally often.

Usage: python benchmarks/peers.py [round] [primitives] [alignment] [--repeats N] [--env DIR]

SecretFlow's SPU needs Python 3.11 or 3.12.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import venv
from functools import cache, partial
from pathlib import Path

import numpy as np
from speed import NO_KERNEL, ONE_CORE, ROUNDS_A_REFILL, in_a_process

from secure_vfl.crypto.bigint.backend import KERNELS, load_kernel
from secure_vfl.lab.bench.results import machine

RELEASE = "5aafd98"  # The last whose sealed ran on Paillier and on curve arithmetic.
PACKAGES = {  # They need different versions of numpy.
    "spu": ["spu==0.10.0.dev20251211"],
    "libraries": ["numpy<2", "gmpy2", "phe", "sf-heu", "fate_utils", "openmined.psi"],
    RELEASE: [f"git+{Path(__file__).resolve().parent.parent.as_uri()}@{RELEASE}"],
}
OPERATIONS = {"encrypt_us": "encrypt µs", "decrypt_us": "decrypt µs", "product_ms": "product ms"}
ROUND = {
    "cpu_seconds": "a round, CPU s",
    "megabytes": "MB",
    "setup_cpu_seconds": "before it, CPU s",
    "setup_megabytes": "MB",
}


@cache
def environment(folder, name):
    """Its Python, with those packages installed."""
    if not (python := folder / name / "bin" / "python").exists():
        venv.create(folder / name, with_pip=True)
    subprocess.run([python, "-m", "pip", "install", "--quiet", *PACKAGES[name]], check=True)
    print(subprocess.check_output([python, "-m", "pip", "freeze"], text=True).split())
    return python


def timings(python, script, *arguments, **variables):
    command = [python, Path(__file__).with_name(script), *map(str, arguments)]
    output = subprocess.check_output(command, text=True, env=os.environ | variables)
    return json.loads(next(line for line in output.splitlines() if line.startswith("{")))


def spu(folder, protocol, rows, rounds, windows):
    python, variables = environment(folder, "spu"), ONE_CORE | {"JAX_PLATFORMS": "cpu"}
    return timings(python, "spu_timings.py", protocol, rows, rounds, windows, **variables)


def library(folder, *arguments):
    return timings(environment(folder, "libraries"), "peer_timings.py", *arguments)


def kernels():
    """The best that runs here and, beside IFMA, the one that most other processors have."""
    best = next((name for name in KERNELS if load_kernel(name)), "gmpy2")
    return [best, "avx2"] if best == "ifma" else [best]


def in_turns(contestants, repeats):
    """Each one's runs. Every run is a process of its own."""
    turns = [{name: run() for name, run in contestants.items()} for _ in range(repeats)]
    return {name: [turn[name] for turn in turns] for name in contestants}


def show(title, runs, columns, rivals):
    """Medians and ranges. A ratio is the median, turn by turn, of a row over the best rival."""
    print(f"\n{title}\n| |", *(f"{x} |" for x in columns.values()))
    print("|---|" + "--:|" * len(columns))
    for name, own in runs.items():
        cells = []
        for column in columns:
            values = np.array([run[column] for run in own])
            best = min(([run[column] for run in runs[x]] for x in rivals), key=np.median)
            low, middle, high = (f"{x:.4g}" for x in np.percentile(values, [0, 50, 100]))
            ratio = "" if name in rivals or not all(best) else f", {np.median(values / best):.3g}×"
            cells.append(middle + f" ({low} to {high})" * (low != high) + ratio)
        print(f"| {name} |", *(f"{x} |" for x in cells), flush=True)


def one_round(options):
    contestants = {
        f"SPU, {name}": partial(spu, options.env, name.upper(), 2500, ROUNDS_A_REFILL, 1)
        for name in ("Cheetah", "ABY3")
    }
    contestants["sealed"] = partial(
        in_a_process,
        "round_costs",
        2500,
        30,
        2,
        ROUNDS_A_REFILL,
        {"protocol": "sealed"},
        **ONE_CORE | NO_KERNEL,
    )
    for kernel in kernels():
        for name, settings in [
            ("shuffled", {"sampler": "uniform"}),
            ("shuffled, encrypted form", {"sampler": "uniform", "round_form": "encrypted"}),
            ("sealed, paillier", {"protocol": "sealed", "scheme": "paillier"}),
        ]:
            variables = ONE_CORE | {"SECURE_VFL_ARITHMETIC": kernel}
            contestants[f"{name}, {kernel}"] = partial(
                in_a_process, "round_costs", 2500, 30, 2, ROUNDS_A_REFILL, settings, **variables
            )
    title = "The logistic gradient on 2,500 × 30, with ratios to Cheetah"
    show(title, in_turns(contestants, options.repeats), ROUND, ["SPU, Cheetah"])


def primitives(options):
    def compare(title, peers, bits, scheme):
        contestants = {name: partial(library, options.env, *own) for name, own in peers.items()}
        for kernel in dict.fromkeys([*kernels(), "gmpy2"]):
            variables = ONE_CORE | {"SECURE_VFL_ARITHMETIC": kernel}
            contestants[f"secure-vfl, {kernel}"] = partial(
                timings, sys.executable, "peer_timings.py", "ours", bits, scheme, **variables
            )
        title += f", {bits} bits, with ratios to the fastest peer"
        show(title, in_turns(contestants, options.repeats), OPERATIONS, peers)

    for bits in options.key_bits:
        names = {"HEU ZPaillier": "heu", "FATE": "fate", "phe": "phe"}
        compare("Paillier", {title: (x, bits) for title, x in names.items()}, bits, "paillier")
    compare("Okamoto–Uchiyama", {"HEU": ("heu", 2048, "OU")}, 2048, "okamoto-uchiyama")


def alignment(options):
    contestants = {
        "openmined.psi": partial(library, options.env, "psi", 100_000),
        "secure-vfl": partial(in_a_process, "alignment_time"),
        "secure-vfl on one core": partial(in_a_process, "alignment_time", **ONE_CORE),
    }
    runs = in_turns(contestants, options.repeats)
    show("Aligning 100,000 IDs", runs, {"seconds": "wall time, s"}, ["openmined.psi"])


def main():
    parts = {"round": one_round, "primitives": primitives, "alignment": alignment}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=", ".join(parts))
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--key-bits", type=int, nargs="+", default=[2048, 3072])
    parser.add_argument("--env", type=Path, help="keep the scratch environments here")
    options = parser.parse_args()
    chosen = [parts.get(x) or parser.error(f"no part {x}") for x in options.parts or parts]
    print(machine())
    with tempfile.TemporaryDirectory() as scratch:
        options.env = options.env or Path(scratch)
        for part in chosen:
            part(options)


if __name__ == "__main__":
    main()
