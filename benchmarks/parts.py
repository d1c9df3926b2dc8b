"""The command line of a script whose parts each take the folder of data sets."""

import argparse
import warnings
from pathlib import Path


def run_parts(description, **parts):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("parts", nargs="*", help=", ".join(parts))
    parser.add_argument("--data", type=Path, default=".", help="holds the data of docs/bench.md")
    options = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)
    chosen = {x: parts.get(x) or parser.error(f"no part {x}") for x in options.parts or parts}
    for name, part in chosen.items():
        print(f"\n{name}", flush=True)
        part(options.data)
