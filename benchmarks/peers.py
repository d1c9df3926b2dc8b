"""Installs the peers into a scratch environment, and times them beside us in one run.

Usage: python benchmarks/peers.py [primitives] [round] [alignment] [--env DIR]
"""

import argparse
import json
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

from targets import in_a_process

from secure_vfl.lab.bench.results import machine

PEERS = ["numpy<2", "gmpy2", "phe", "sf-heu", "fate_utils", "openmined.psi"]
OPERATIONS = "encrypt_us", "decrypt_us", "product_ms"
ONE_THREAD, GMPY2 = {"SECURE_VFL_WORKERS": "1"}, {"SECURE_VFL_ARITHMETIC": "gmpy2"}


def environment(folder, packages):
    """Its Python, with these installed."""
    if not (python := folder / "bin" / "python").exists():
        venv.create(folder, with_pip=True)
    subprocess.run([python, "-m", "pip", "install", "--quiet", *packages], check=True)
    return python


def peer(python, *arguments):
    script = Path(__file__).with_name("peer_timings.py")
    output = subprocess.check_output([python, script, *map(str, arguments)], text=True)
    return json.loads(next(line for line in output.splitlines() if line.startswith("{")))


def table(title, ours, peers):
    print(f"\n{title}\n| | encrypt µs | decrypt µs | 2,000 × 10 product ms |\n|---|--:|--:|--:|")
    for name, row in peers.items():
        print(f"| {name} |", *(f"{row[x]:,.0f} |" for x in OPERATIONS))
    best = {x: min(row[x] for row in peers.values()) for x in OPERATIONS}
    for name, row in ours.items():
        print(f"| {name} |", *(f"{row[x]:,.0f} ({best[x] / row[x]:.1f}×) |" for x in OPERATIONS))


def primitives(python):
    def ours(*arguments):
        return {
            "secure-vfl": in_a_process("primitives", *arguments),
            "secure-vfl on gmpy2": in_a_process("primitives", *arguments, **GMPY2),
        }

    for bits in (2048, 3072):
        names = {"HEU ZPaillier": "heu", "FATE": "fate", "phe": "phe"}
        peers = {title: peer(python, name, bits) for title, name in names.items()}
        table(f"Paillier, {bits} bits (ratios to the fastest peer)", ours("paillier", bits), peers)
    table(
        "Okamoto–Uchiyama", ours("okamoto-uchiyama", 2048), {"HEU": peer(python, "heu", 2048, "OU")}
    )


def shuffled_round(python):
    textbook = peer(python, "textbook_round", 5000)["seconds"]
    print(f"\nOne round, 5,000 × 30, two parties, CPU time: textbook on phe {textbook:.0f} s")
    for name, variables in [("secure-vfl", {}), ("secure-vfl on gmpy2", GMPY2)]:
        ours = in_a_process("round_time", **ONE_THREAD, **variables)["cpu_seconds"]
        print(f"{name}: {ours:.2f} s ({textbook / ours:.0f}×)")


def alignment(python):
    theirs = peer(python, "psi", 100_000)
    print(f"\nAligning 100,000 IDs, wall time: openmined.psi {theirs['wall']:.1f} s")
    for name, variables in [("secure-vfl", {}), ("secure-vfl on one core", ONE_THREAD)]:
        print(f"{name}: {in_a_process('alignment_time', **variables)['seconds']:.1f} s")


def main():
    parts = {"primitives": primitives, "round": shuffled_round, "alignment": alignment}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=", ".join(parts))
    parser.add_argument("--env", type=Path, help="keep the scratch environment here")
    options = parser.parse_args()
    chosen = [parts.get(x) or parser.error(f"no part {x}") for x in options.parts or parts]
    with tempfile.TemporaryDirectory() as scratch:
        python = environment(options.env or Path(scratch), PEERS)
        print(machine())
        print(subprocess.check_output([python, "-m", "pip", "freeze"], text=True).split())
        for part in chosen:
            part(python)
            sys.stdout.flush()


if __name__ == "__main__":
    main()
