"""The commands and snippets of the manual run as written: the last release's, and today's.

So that they are quick, the files are short, keys have 512 bits, and a suite runs its first cells.
"""

import json
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import serving
from released import freeze

from secure_vfl import registry
from secure_vfl.cli.main import run
from secure_vfl.crypto.paillier import Paillier
from secure_vfl.crypto.registry import SCHEMES
from secure_vfl.lab import run_bench
from secure_vfl.lab.bench.suite import read_suite
from secure_vfl.lab.planning.unit_costs import timed_cipher
from secure_vfl.models.families import FAMILIES
from secure_vfl.protocols.methods import METHODS, SAMPLERS
from secure_vfl.tables.features.schema import read_schema

ROOT = Path(__file__).parent.parent.parent
RELEASED = json.loads((Path(__file__).parent / "5aafd98" / "manual.json").read_text("utf-8"))
TODAY = {x: blocks for x, blocks in freeze.code_blocks(ROOT).items() if blocks != RELEASED.get(x)}
UPGRADE_STEPS = {
    "fed/survey/survey.crt": "--first-partner insurer",
    "fed/insurer --check": "--approve --accept-exposed-records",
}
"""What the changelog adds to a released command that has these words."""
NOT_RUN = re.compile(
    r"^make |^python3 -m venv |^pip install \"?\.|--data DIR|--dask |^TRAINER = |^Leak\("
)
"""What needs the internet or a cluster, and two fragments of the examples."""
RUN_ELSEWHERE = "histogram.py"  # By the tests of `mpc/`.
ANY_JOB = "--party a=a.csv --party b=b.csv --id id --label y --model logistic"
EXAMPLE_JOB = "--party clinic=parties/clinic/data.csv --party insurer=parties/insurer/data.csv"
EXAMPLE_JOB += " --id person --label frequent"


class ShortPaillier(Paillier):
    def __init__(self, key_bits):
        super().__init__(512)


def write_files():
    """Those that the pages take for granted."""
    for path in ROOT.glob("parties/*/data.csv"):
        (copy := path.relative_to(ROOT)).parent.mkdir(parents=True)
        people = pd.read_csv(path, dtype=str)
        people[people.person.str[-1] == "1"].to_csv(copy, index=False)
    shutil.copy(ROOT / "parties/schema.toml", "parties")
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(150, 4)), columns=[*"pqrs"])
    table["y"] = 1 * (table.p + table.s + rng.logistic(size=150) > 0)
    for name in ("table", "north", "south", "west"):
        table.to_csv(f"{name}.csv", index=False)
    for name in ("new1", "new2"):
        table.to_csv(f"{name}.csv", index_label="id")
    factors = {name: rng.integers(1, 4, 150) for name in ("amount", "claims", "years")}
    factors["opened"] = pd.date_range("2024-03-01", periods=150)
    table[["p", "q", "y"]].assign(**factors).to_csv("a.csv", index_label="id")
    table[["r", "s"]].to_csv("b.csv", index_label="id")
    table[["p", "q"]].assign(left=table.y).to_csv("bank.csv", index_label="customer")
    table[["r", "s"]].to_csv("shop.csv", index_label="customer")


def forget_plug_ins():
    registry._in_use.clear()
    timed_cipher.cache_clear()  # It may hold a short key under the name of a long one.
    for kind in (FAMILIES, SAMPLERS, METHODS, SCHEMES):
        for cached in ("plug_ins", "_entries"):
            vars(kind).pop(cached, None)


class Reader:
    """Follows a page from top to bottom."""

    def __init__(self, monkeypatch):
        self.monkeypatch, self.variables, self.names, self.count = monkeypatch, "", {}, 0
        self.address, self.http = serving.free_address(), serving.free_address()
        self.services, self.reply = [], {}
        self.monkeypatch.setitem(SCHEMES._entries, "paillier", ShortPaillier)

    def install(self, project, sources):
        """As pip would, but for the time that it takes."""
        (about := Path("site", f"{project['name']}-1.dist-info")).mkdir(parents=True)
        (about / "METADATA").write_text(f"Name: {project['name']}\nVersion: 1\n")
        lines = [
            f"[{group}]\n{name} = {target}\n"
            for group, entries in project["entry-points"].items()
            for name, target in entries.items()
        ]
        (about / "entry_points.txt").write_text("".join(lines))
        for name, text in sources.items():
            Path("site", name).write_text(text, "utf-8")
        self.monkeypatch.syspath_prepend(Path("site").resolve())
        forget_plug_ins()
        self.monkeypatch.setitem(SCHEMES._entries, "paillier", ShortPaillier)

    def _arguments(self, line):
        """As the shell gives them to our command. It runs any other line itself."""
        script = f"secure-vfl() {{ printf '%s\\0' \"$@\"; }}\n{self.variables}\n{line}"
        given = subprocess.run(["bash", "-ec", script], capture_output=True, text=True, check=True)
        return given.stdout.split("\0")[:-1]

    def sh(self, text):
        text = text.replace("\\\n", "").replace("127.0.0.1:7450", self.address)
        text, roles = text.replace("127.0.0.1:8450", self.http), []
        for line in text.replace(" ... ", f" {ANY_JOB} ").splitlines():
            if NOT_RUN.search(line):
                continue
            if re.match("[A-Z]+=", line):
                self.variables += f"{line}\n"
            elif line.startswith("curl "):
                serving.until(lambda: serving.fetch(self.http, "/health")[0] == 200)
                self.reply = serving.fetch(self.http, "/score", shlex.split(line)[-1].encode())[1]
            elif line.startswith("pip install "):
                for folder in map(ROOT.joinpath, shlex.split(line)[2:]):
                    project = tomllib.loads((folder / "pyproject.toml").read_text())["project"]
                    self.install(
                        project, {x.name: x.read_text("utf-8") for x in folder.glob("*.py")}
                    )
            elif arguments := self._arguments(line.partition(" > ")[0]):
                self.count += 1
                if arguments[0] == "serve":
                    command = [sys.executable, "-m", "secure_vfl", *arguments]
                    self.services.append(subprocess.Popen(command))
                elif arguments[0] == "run" and not {"--check", "--approve"} & {*arguments}:
                    roles.append([*arguments, "--wait", "60"])
                else:
                    assert run(arguments) == 0, line
        with ThreadPoolExecutor() as pool:
            assert not any(pool.map(run, roles)), text

    def console(self, text):
        self.sh("\n".join(re.findall(r"^\$ (.*)", text, re.M)))

    def json(self, text):
        shown = json.loads(text)
        assert [*shown] == [*self.reply] and [*shown["scores"][0]] == [*self.reply["scores"][0]]
        self.stop_one()  # The page goes on to run the label party in Python.

    def stop_one(self):
        (program := self.services.pop()).terminate()
        program.wait()

    def python(self, text):
        if not NOT_RUN.search(text):
            self.count += 1
            exec(text, self.names)

    def toml(self, text):
        self.count += 1
        Path("page.toml").write_text(text)
        if "sweep" in (document := tomllib.loads(text)):
            assert run(["bench", "page.toml", "--out", "page"]) == 0
        elif "parties" in document:
            assert read_schema(Path("page.toml"))


@pytest.fixture
def reader(cli, monkeypatch):
    def first_cells(*arguments):
        suite = read_suite(*arguments)
        source = "shuttle" if "shuttle" in suite.sources else ""
        return suite._replace(cells=[x for x in suite.cells if x[1].group[0] != source][:2])

    monkeypatch.setenv("SECURE_VFL_WORKERS", "1")
    monkeypatch.setattr("secure_vfl.lab.planning.unit_costs.LONG_ENOUGH", 0.001)
    monkeypatch.setattr(run_bench, "read_suite", first_cells)
    write_files()
    yield (reader := Reader(monkeypatch))
    while reader.services:
        reader.stop_one()
    forget_plug_ins()


def follow(reader, page, blocks):
    if page == "docs/scoring.md":
        reader.sh(f"secure-vfl train {EXAMPLE_JOB} --model logistic --out model")
    if page == "docs/serving.md":
        shutil.copytree(ROOT / "parties", "parties", dirs_exist_ok=True)
        reader.sh(f"secure-vfl init fed --address {reader.address} {EXAMPLE_JOB} --model logistic")
        reader.sh("secure-vfl run fed/insurer --approve --accept-exposed-records")
        reader.sh("secure-vfl run fed/clinic\nsecure-vfl run fed/insurer")
    if page in ("docs/plug-in.md", "docs/products.md"):
        (_, project), (_, source), *blocks = blocks
        short = source.replace("self.key_bits", "512")
        (module,) = (about := tomllib.loads(project))["tool"]["setuptools"]["py-modules"]
        reader.install(about["project"], {f"{module}.py": short})
    for kind, text in blocks:
        if RUN_ELSEWHERE not in text:
            getattr(reader, kind)(text)
    assert reader.count or page in ("docs/paper.md", "docs/performance.md")


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("page", RELEASED)
def test_a_released_page_still_works(reader, page):
    blocks = [[*block] for block in RELEASED[page]]
    for words, step in UPGRADE_STEPS.items():
        assert step.split()[0] in (ROOT / "CHANGELOG.md").read_text("utf-8")
        for block in blocks:
            block[1] = block[1].replace(f"{words} ", f"{words} {step} ")
    follow(reader, page, blocks)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("page", TODAY)
def test_a_page_that_has_changed_since_works_too(reader, page):
    follow(reader, page, TODAY[page])
