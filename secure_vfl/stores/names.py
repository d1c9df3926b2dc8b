"""The names of the files that we store, so that no output is written over one."""

from collections.abc import Iterable
from fnmatch import fnmatchcase
from pathlib import Path

from secure_vfl.errors import DataError
from secure_vfl.files import check_writable
from secure_vfl.net.certificates import KEY_FILE

FEDERATION, ROLE, KEY, CHECKPOINT = "federation.toml", "role.toml", KEY_FILE, "checkpoint.json"
SUFFIX, DRAFT, EARLIER = ".model.json", ".new", "earlier"
OF_TRAINING, OF_PREDICTION, OF_SCORES = "record.json", "prediction-record.json", ".record.json"
PAGE, TEST_SCORES = "model.html", "test-scores.csv"
BESIDE_A_MODEL = OF_TRAINING, PAGE, TEST_SCORES
APPROVAL, OF_SERVICE = "approval.json", "service-record.json"
JOURNAL, AUDIT = "journal.jsonl", "audit.json"

# For each file that shows what a folder is for, what else we keep there.
_KEPT = {
    "": (KEY, "*.crt", ROLE, FEDERATION, CHECKPOINT, f"*{SUFFIX}", f"*{SUFFIX}{DRAFT}"),
    f"*{SUFFIX}": (*BESIDE_A_MODEL, OF_PREDICTION),
    ROLE: (*BESIDE_A_MODEL, OF_PREDICTION, APPROVAL, OF_SERVICE),
    JOURNAL: (JOURNAL, "run.json", "results.csv", "medians.csv", "report.html", "*.svg"),
    AUDIT: (AUDIT, "audit.html"),
}
_OPENINGS = b"-----BEGIN ", b'{\n  "version": '  # Of a key or a record, under any name.


def _is_ours(path: Path) -> bool:
    folder = path.parent.parent if path.parent.name == "plots" else path.parent
    kept = [x for sign, own in _KEPT.items() if not sign or any(folder.glob(sign)) for x in own]
    if any(fnmatchcase(path.name.lower(), pattern) for pattern in kept):
        return True
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(32).startswith(_OPENINGS)


def check_output_file(path: Path, inputs: Iterable[Path], own_name: str = "") -> None:
    """A command may replace a stored file only of the kind that it makes, which has `own_name`."""
    check_writable(path.parent)
    if path.is_dir():
        raise DataError(f"{path}: it is a folder", "give ⟨out⟩ a file's name")
    if path.exists() and not path.is_file():
        raise DataError(f"{path}: it is a device or a pipe", "give ⟨out⟩ a file's name")
    for other in filter(Path.exists, inputs):
        if path.exists() and (path.samefile(other) or other.resolve() in path.resolve().parents):
            raise DataError(f"{path}: writing it would destroy an input", "choose another ⟨out⟩")
    if path.name != own_name and any(map(_is_ours, (path, path.resolve()))):
        cause = f"{path}: secure-vfl keeps a key, a model or a record under that name"
        raise DataError(cause, "choose another ⟨out⟩")
