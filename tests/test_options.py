"""An option is declared once, and all else follows from that."""

import math
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import option_tables
import pytest
from federations import as_files, synthetic

import secure_vfl
from secure_vfl import SettingsError, VerticalRidge
from secure_vfl.agreed.settings import OF_THE_LABEL, Settings
from secure_vfl.errors import as_flag
from secure_vfl.options import Range
from secure_vfl.tables.options import Reading

DECLARATION = """    patience: Annotated[int, Option("A new one.", "N", within=Range(1, 9))] = 3
    max_rounds: Annotated["""
USES = """
import pickle, sys
import secure_vfl
from secure_vfl.cli.main import run
from secure_vfl.lab.bench.suite import read_suite
import option_tables

job, old = sys.argv[2:], pickle.loads(open(sys.argv[1], "rb").read())
print("old pickle", old.get_params()["patience"])
print("keyword", secure_vfl.VerticalRidge(patience=4).get_params()["patience"])
print("sweep", [cell.labels()["patience"] for _, cell in read_suite("s.toml").cells])
print(option_tables.rewritten(option_tables.PAGES[-1]))
run(["train", "--help-all"])
run(["train", *job, "--patience", "10"])
run(["train", *job, "--patience", "5", "--json"])
run(["init", "f", *job, "--patience", "6"])
print(open("f/a/federation.toml").read())
"""


def test_a_new_option_needs_only_its_declaration(cli):
    tests = Path(__file__).parent
    package = shutil.copytree(Path(secure_vfl.__file__).parent, "copy/secure_vfl")
    source = Path(package, "agreed/settings.py")
    text = source.read_text("utf-8").replace("    max_rounds: Annotated[", DECLARATION)
    source.write_text(text, "utf-8")
    Path("s.toml").write_text(
        "[[sweep]]\ndata = 'randhie'\npatience = [1, 2]\nrepeats = 1\nbaselines = []"
    )
    job = [*as_files(*synthetic("ridge", rows=60)), "--model", "ridge"]
    said = subprocess.run(
        [sys.executable, "-c", USES, tests / "released/5aafd98/ridge.pickle", *job],
        env=os.environ | {"PYTHONPATH": f"copy{os.pathsep}{tests}", "PYTHONUTF8": "1"},
        capture_output=True,
        encoding="utf-8",
    )
    for words in (
        *("old pickle 3", "keyword 4", "sweep [1, 2]", '"patience": 5', "patience = 6"),
        *("| `--patience N` | 3 | A new one. | 1 to 9 |", "A new one. [3]"),
    ):
        assert words in said.stdout, said.stderr
    assert "--patience is out of range; give a number from 1 to 9" in said.stderr


@pytest.mark.parametrize("page", option_tables.PAGES, ids=lambda page: page.name)
def test_a_pages_tables_are_those_of_the_declarations(page):
    assert page.read_text("utf-8") == option_tables.rewritten(page), "run `make docs`"


def test_help_is_short_and_help_all_has_every_option(cli):
    short, whole = (
        {*re.findall(r"^  (--[a-z-]+)", cli.ok("train", flag), re.M)} - {"--help-all"}
        for flag in ("--help", "--help-all")
    )
    declared = {*Settings.declared(), *Reading.declared()} - {*Settings.declared(OF_THE_LABEL)}
    assert len(short) <= 13 and short | {as_flag(name, "") for name in declared} <= whole
    assert "--first-partner" in cli.ok("federate", "--help")
    assert "--decimal-mark" in cli.ok("predict", "--help")  # It has no longer help.


@pytest.mark.parametrize(
    ("within", "words", "inside", "outside"),
    [
        (Range(1), "from 1 up", [1, 1e300], [0, math.inf, math.nan]),
        (Range(0, above=True), "above 0", [1e-300], [0]),
        (Range(0, 1, below=True), "from 0 to below 1", [0, 0.99], [1, -0.1]),
        (Range(0, 1, above=True), "above 0 and up to 1", [1], [0, 1.1]),
        (Range(2, 9, zero="none"), "from 2 to 9, or 0 for none", [0, 2, 9], [1, 10]),
    ],
)
def test_a_range_says_what_it_holds(within, words, inside, outside):
    assert str(within) == words
    assert all(map(within.holds, inside)) and not any(map(within.holds, outside))


def test_not_set_has_one_spelling():
    typed = {"label": "", "decimal_mark": "", "sheet": None, "id": []}
    assert Reading.parse(typed) == Reading() and Reading().id is None
    assert Reading(label="", positive="") == Reading()  # As a released role.toml has them.


def test_an_estimator_refuses_a_name_that_it_lacks_and_takes_none_for_the_default():
    with pytest.raises(TypeError, match="test_fraction"):
        VerticalRidge(test_fraction=0.2)
    x, y = synthetic("ridge", rows=60)
    model = VerticalRidge(scheme="insecure-plain", score_step=None, max_rounds=None).fit(x, y)
    assert "exact-scores" not in {entry["name"] for entry in model.disclosures_}
    with pytest.raises(SettingsError, match="`alpha` is out of range"):
        model.set_params(alpha=-1).fit(x, y)
