import asyncio
import hashlib
import json
import socket
from collections import defaultdict
from contextvars import ContextVar, copy_context
from itertools import count
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from federations import synthetic
from sites import FILES, Programs

from secure_vfl.cli.main import run
from secure_vfl.crypto import randomness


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


@pytest.fixture(autouse=True)
def seeded_system(request, monkeypatch):
    """The operating system's draws and noise, as a stream for each test and role."""
    role, calls = ContextVar("role", default=""), defaultdict(count)
    start = asyncio.TaskGroup.create_task

    def create_task(group, coroutine, *, name=None):
        (context := copy_context()).run(role.set, name or role.get())
        return start(group, coroutine, name=name, context=context)

    def urandom(length):
        place = role.get(), length
        seed = repr((request.node.nodeid, place, next(calls[place]))).encode()
        return randomness.Stream(hashlib.sha256(seed).digest()).key(length)

    monkeypatch.setattr(asyncio.TaskGroup, "create_task", create_task)
    monkeypatch.setattr(randomness, "os", SimpleNamespace(urandom=urandom))


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def address(cli):
    x, y = synthetic("logistic", rows=160)
    table = pd.DataFrame(x).add_prefix("x").assign(y=y, id=[f"person-{k}" for k in range(160)])
    groups = [["x0", "x1", "y"], ["x2", "x3"], ["x4", "x5"]]
    for k, (file, hand) in enumerate(zip(FILES.values(), groups, strict=True)):
        table[["id", *hand]].sample(frac=0.95, random_state=k).to_csv(file, index=False)
    with socket.create_server(("127.0.0.1", 0)) as free:
        return f"127.0.0.1:{free.getsockname()[1]}"


@pytest.fixture
def programs():
    yield (started := Programs())
    started.stop()
