import json

import numpy as np
import pytest

from secure_vfl.cli.main import run


class Cli:
    def __init__(self, capsys):
        self._capsys = capsys

    def __call__(self, *arguments):
        self.code = run([str(argument) for argument in arguments])
        self.out, self.err = self._capsys.readouterr()
        return self

    def ok(self, *arguments):
        assert self(*arguments).code == 0, self.err
        return self.out

    def json(self, *arguments):
        return json.loads(self.ok(*arguments, "--json"))

    def error(self, *arguments):
        """The one line that a refused command prints."""
        assert self(*arguments).code != 0
        assert self.out == ""
        (line,) = [line for line in self.err.splitlines() if not line.startswith("[")]
        assert line.startswith("error: ")
        return line


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Cli(capsys)


@pytest.fixture
def rng():
    return np.random.default_rng(0)
