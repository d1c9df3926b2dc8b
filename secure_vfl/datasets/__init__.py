"""Real data for the demo and the quick benchmarks. CREDITS.md has the sources and licences."""

from pathlib import Path
from typing import NamedTuple


class Bundled(NamedTuple):
    title: str
    path: Path
    label: str
    model: str


_FOLDER = Path(__file__).parent
BUNDLED = {
    "shuttle": Bundled(
        "Space shuttle anomalies (UCI Statlog, CC BY 4.0)",
        _FOLDER / "shuttle.csv.gz",
        "anomaly",
        "logistic",
    ),
    "randhie": Bundled(
        "Doctor visits (RAND Health Insurance Experiment, public domain)",
        _FOLDER / "randhie.csv.gz",
        "mdvis",
        "ridge",
    ),
}
