"""How a new model takes an earlier one's place, which is kept."""

import contextlib
import hashlib
import re
from collections.abc import Mapping
from pathlib import Path

import msgspec

from secure_vfl.errors import DataError
from secure_vfl.files import locked, write_private
from secure_vfl.stores.names import BESIDE_A_MODEL, DRAFT, EARLIER, SUFFIX


class _OfARun(msgspec.Struct):
    run: str


def run_of(path: Path) -> str:
    """That of a part or a record, or "" if there is no such file. It is safe as a folder's name."""
    if not path.is_file():
        return ""
    data = path.read_bytes()
    with contextlib.suppress(msgspec.DecodeError, RecursionError, UnicodeError):
        if re.fullmatch("[0-9a-f]{32}", run := msgspec.json.decode(data, type=_OfARun).run):
            return run
    return hashlib.sha256(data).hexdigest()[:32]


def keep_earlier(folder: Path) -> Path | None:
    """Copies each part into the folder of its run, and gives the current model's."""
    parts = sorted(folder.glob(f"*{SUFFIX}"), key=lambda path: path.stat().st_mtime_ns)
    current = run_of(parts[-1] if parts else folder / BESIDE_A_MODEL[0])
    runs = {path: run_of(path) for path in (*parts, *folder.glob(f"*{SUFFIX}{DRAFT}"))}
    runs |= {folder / name: current for name in BESIDE_A_MODEL if current}
    copies = {folder / EARLIER / run / x.name.removesuffix(DRAFT): x for x, run in runs.items()}
    # A part never changes, so if it differs from its copy, it is the one that was damaged.
    fresh = {x: y for x, y in copies.items() if not (x.name.endswith(SUFFIX) and x.exists())}
    write_private({copy: path.read_bytes() for copy, path in fresh.items() if path.is_file()})
    return folder / EARLIER / current if current else None


def replace_model(folder: Path, files: Mapping[Path, bytes]) -> None:
    """Whatever else belongs to a model there would be taken for this one's. It has been kept."""
    others = [*folder.glob(f"*{SUFFIX}"), *(folder / name for name in BESIDE_A_MODEL)]
    write_private(files, remove=[*others, *_drafts(folder)])


def _drafts(folder: Path) -> list[Path]:
    named = (folder / f"{name}{DRAFT}" for name in BESIDE_A_MODEL)
    return [*folder.glob(f"*{SUFFIX}{DRAFT}"), *filter(Path.is_file, named)]


def write_drafts(folder: Path, files: Mapping[Path, bytes]) -> Path | None:
    """A part with all that goes beside it, to be put in use once every party has come so far.

    It gives the folder in which the current model is now kept.
    """
    drafts = {Path(f"{path}{DRAFT}"): data for path, data in files.items()}
    with locked(folder):
        earlier = keep_earlier(folder)
        write_private(drafts, remove=_drafts(folder))
    return earlier


def finish_drafts(folder: Path) -> None:
    with locked(folder):
        if not (drafts := _drafts(folder)):
            cause = f"{folder}: another model was put in use there while this one was being saved"
            raise DataError(cause, "have every party `promote` the one that they want")
        replace_model(folder, {x.with_suffix(""): x.read_bytes() for x in drafts})


def put_in_use(folder: Path, kept: Path) -> None:
    files = [*kept.glob(f"*{SUFFIX}"), *(kept / name for name in BESIDE_A_MODEL)]
    replace_model(folder, {folder / x.name: x.read_bytes() for x in files if x.is_file()})


def earlier_model(folder: Path, run: str) -> Path:
    """The folder of the model whose run begins so."""
    found = [own for own in folder.glob(f"{EARLIER}/*") if own.name.startswith(run.lower())]
    if not found and any(run_of(x).startswith(run.lower()) for x in folder.glob(f"*{SUFFIX}")):
        return folder
    if len(found) != 1:
        remedy = (
            f"give the name of a folder in {folder / EARLIER}, which `secure-vfl promote` lists"
        )
        raise DataError(f"{folder}: it has no single model {run!r}", remedy)
    return found[0]
