"""Removes each protection in turn from a copy of the code, and fails if the tests stay green.

Usage: python tests/mutants.py [PATTERN]    (only the mutants whose names match)

Guards are found in the source: each refusal in `GUARDED` is removed, and so is each part of its
condition. Masks, shuffles and the like are listed in protections.py.
"""

import ast
import contextlib
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from protections import PROTECTIONS

ROOT = Path(__file__).parent.parent
PACKAGE, KILLERS = ROOT / "secure_vfl", ROOT / ".mutants_cache" / "killers.json"
GUARDED = (
    "protocols/**/*.py",
    "runtime/*.py",
    "horizontal/protocol.py",
    "net/*.py",
    "crypto/*.py",
    "crypto/transfer/*.py",
    "crypto/lattice/*.py",
    "crypto/products/*.py",
    "mpc/*.py",
    "stores/folders.py",
    "stores/names.py",
    "jobs/compatibility.py",
    "jobs/approval.py",
    "service/*.py",
    "stores/linear.py",
    "agreed/job.py",
    "api/given_coreset.py",
    "api/inputs.py",
    "api/options.py",
    "coresets/outside.py",
    "models/families/__init__.py",
)
UNGUARDED = (
    "conformance.py",
    "expectations.py",
    "registry.py",
    "command.py",
)  # They protect no data.
CHECKS = re.compile(
    r"require|_agree|check_(range|capacity|columns|classes|cells|width|one_|room|length)|\.check$"
)
_GUARDS = "tests/stores/test_folders.py", "tests/protocols/mediated/test_guards.py"
ALSO = {  # Only to save time: a survivor faces all the tests.
    "crypto": ["tests/mpc", "tests/protocols/mediated/test_hiding.py"],
    "mpc": ["tests/protocols/sealed/test_faults.py", "tests/protocols/sealed/test_hiding.py"],
    "net": [*_GUARDS, "tests/runtime/test_views.py"],
    "runtime": [*_GUARDS, "tests/net"],
    "horizontal": _GUARDS,
    "service": ["tests/service"],
    "models": ["tests/protocols/test_refining.py", "tests/jobs"],
}
SLOW, SECONDS = "_processes or a_fault_is_named or real_key_sizes", 90


class Mutant(NamedTuple):
    name: str
    file: str
    source: str


def _replaced(source, node, text):
    lines = source.encode().splitlines(keepends=True)
    before = b"".join(lines[: node.lineno - 1]) + lines[node.lineno - 1][: node.col_offset]
    after = lines[node.end_lineno - 1][node.end_col_offset :] + b"".join(lines[node.end_lineno :])
    return before.decode() + text + after.decode()


def _reasons(condition, refuses=True):
    """The parts that can each cause the refusal, and the value at which each does not."""
    match condition:
        case ast.UnaryOp(ast.Not(), operand):
            return _reasons(operand, not refuses)
        case ast.BoolOp(op, parts) if isinstance(op, ast.Or) == refuses:
            return [reason for part in parts for reason in _reasons(part, refuses)]
    return [(condition, not refuses)]


def _guards(file, source):
    seen = Counter()
    for node in ast.walk(ast.parse(source)):
        changes = []
        match node:
            case ast.Raise(ast.Call()):
                changes = [(node, "pass")]
            case ast.Expr(ast.Call(function)) if CHECKS.search(ast.unparse(function)):
                changes = [(node, "pass")]
            case ast.If(condition, [*_, ast.Raise()]) if len(reasons := _reasons(condition)) > 1:
                changes = reasons
        for part, text in changes:
            name = f"{file}: without `{ast.unparse(part)[:110]}`"
            seen[name] += 1
            name += f" ({seen[name]})" * (seen[name] > 1)
            yield Mutant(name, file, _replaced(source, part, str(text)))


def mutants():
    paths = {path for pattern in GUARDED for path in PACKAGE.glob(pattern)}
    for path in sorted(path for path in paths if path.name not in UNGUARDED):
        yield from _guards(path.relative_to(PACKAGE).as_posix(), path.read_text())
    for file, changes in PROTECTIONS.items():
        source = (PACKAGE / file).read_text()
        for name, old, new in changes:
            if source.count(old) != 1:
                raise LookupError(f"{file} has {source.count(old)} places for {name!r}, not one")
            yield Mutant(f"{file}: {name}", file, source.replace(old, new))


def _first_failure(copy, *arguments):
    """A test's name, or nothing if all pass. Without a guard, a test may also wait for ever."""
    command = [sys.executable, "-m", "pytest", "-x", "--tb=no", f"--basetemp={copy / 'scratch'}"]
    command += ["-o", f"faulthandler_timeout={SECONDS}", "-o", "faulthandler_exit_on_timeout=true"]
    command += ["--ignore=tests/test_mutants.py"]  # It compares the source with the list.
    variables = {"PYTHONPATH": str(copy), "OPENBLAS_NUM_THREADS": "1", "CI": "", "COLUMNS": "1"}
    with (copy / "output").open("w+") as log:
        pytest = subprocess.Popen(
            [*command, *arguments],
            cwd=copy,
            env=os.environ | variables,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
        pytest.wait()
        with contextlib.suppress(ProcessLookupError):
            os.killpg(pytest.pid, signal.SIGKILL)  # Whatever roles it left running.
        log.seek(0)
        output = log.read()
    if failed := re.search(r"^FAILED (.+?)( - .*)?$", output, re.MULTILINE):
        return failed[1]
    hung = re.search(r'Timeout \(.*?(tests/[\w/]+\.py)", line \d+ in (test_\w+)', output, re.DOTALL)
    return f"{hung[1]}::{hung[2]}" if hung else ""


@contextlib.contextmanager
def _copy():
    with tempfile.TemporaryDirectory() as folder:
        skipped = shutil.ignore_patterns(".*", "build", "dist", "*.egg-info", "__pycache__")
        yield Path(shutil.copytree(ROOT, Path(folder) / "copy", ignore=skipped))


def _likely_tests(file):
    """Those named for the file or its folder, the folder that mirrors it, and then `ALSO`."""
    mirror = next(x for x in Path("tests", file).parents if (ROOT / x).is_dir())
    named = (mirror / f"test_{name}.py" for name in (Path(file).stem, Path(file).parent.name))
    found = [x for x in named if (ROOT / x).exists()], [mirror], ALSO.get(file.split("/")[0], [])
    return [["-k", f"not ({SLOW})", *map(str, tests)] for tests in found if tests]


def killer(mutant, last_time):
    attempts = [*([[last_time]] if last_time else []), *_likely_tests(mutant.file), []]
    with _copy() as copy:
        (copy / PACKAGE.name / mutant.file).write_text(mutant.source)
        return next(filter(None, (_first_failure(copy, *tests) for tests in attempts)), "")


def main(only=""):
    chosen = [mutant for mutant in mutants() if re.search(only, mutant.name)]
    if not chosen:
        raise SystemExit(f"no mutant's name matches {only!r}")
    with _copy() as copy:
        if failed := not only and _first_failure(copy, "--numprocesses=auto"):
            raise SystemExit(f"{failed} fails with nothing removed")
    known, survivors = json.loads(KILLERS.read_text()) if KILLERS.exists() else {}, []
    KILLERS.parent.mkdir(exist_ok=True)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = pool.map(killer, chosen, [known.get(mutant.name) for mutant in chosen])
        for mutant, test in zip(chosen, results, strict=True):
            print(f"{'killed' if test else 'SURVIVED'}  {mutant.name}\n        {test}", flush=True)
            survivors += [] if test else [mutant.name]
            known[mutant.name] = test
            KILLERS.write_text(json.dumps(known, indent=1))
    print(f"{len(chosen) - len(survivors)} killed, {len(survivors)} survived", *survivors, sep="\n")
    return bool(survivors)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
