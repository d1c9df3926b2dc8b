"""The source distribution holds all that the tests read."""

import runpy
import shutil
import subprocess
import sys
import sysconfig
import tarfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
LEFT_OUT = shutil.ignore_patterns(".[!c]*", "build", "dist", "*.egg-info", "__pycache__", "*.so")
NEEDED = "secure_vfl", "tests", "benchmarks", "docs", "examples", "parties", "protocols"


def test_it_has_every_file_of_the_code_the_tests_and_the_docs(tmp_path):
    for name in NEEDED:
        shutil.copytree(ROOT / name, tmp_path / name, ignore=LEFT_OUT)
    for name in (
        "ARCHITECTURE.md",
        "CHANGELOG.md",
        "MANIFEST.in",
        "Makefile",
        "README.md",
        "pyproject.toml",
        "setup.py",
    ):
        shutil.copy(ROOT / name, tmp_path)
    files = {
        path.relative_to(tmp_path).as_posix() for path in tmp_path.rglob("*") if path.is_file()
    }
    build = "from setuptools import build_meta; build_meta.build_sdist('dist')"
    subprocess.run([sys.executable, "-c", build], cwd=tmp_path, check=True, capture_output=True)
    with tarfile.open(next(tmp_path.glob("dist/*.tar.gz"))) as archive:
        assert files - {name.partition("/")[2] for name in archive.getnames()} == set()


@pytest.mark.parametrize("free_threaded", [0, 1])
def test_only_a_python_with_a_stable_abi_is_asked_for_it(free_threaded, monkeypatch):
    given, variable = {}, sysconfig.get_config_var
    monkeypatch.setattr("setuptools.setup", given.update)
    monkeypatch.setattr(
        sysconfig, "get_config_var", lambda x: free_threaded if "GIL" in x else variable(x)
    )
    runpy.run_path(str(ROOT / "setup.py"))
    asked = {bool(given["options"]), *(kernel.py_limited_api for kernel in given["ext_modules"])}
    assert asked == {not free_threaded}
