"""Writes files whole or not at all, and reads versioned records back."""

import errno
import os
import secrets
import shutil
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Annotated, TypeVar

import msgspec
from filelock import SoftFileLock, Timeout

from secure_vfl.errors import DataError, as_key, spelled
from secure_vfl.migrations import Data, Format

R = TypeVar("R")
LOCK_SECONDS = 600


def check_writable(folder: Path) -> None:
    """Refuses a folder before the work that would fill it, and creates nothing."""
    existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        raise DataError(f"{existing}: it is not a writable folder", "choose another ⟨out⟩")


def _unwritten(path: Path, error: OSError) -> DataError:
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return DataError(f"{path}: {error.strerror}", "make room, and run it again")
    return DataError(f"{path}: {error.strerror}", "check that its folder can be written to")


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Another program that is saving there goes first."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        held = SoftFileLock(lock := folder / ".lock").acquire(LOCK_SECONDS)
    except Timeout:
        cause = f"{folder}: another run is saving there"
        raise DataError(cause, f"wait for it or, if there is none, delete {lock}") from None
    except OSError as error:
        raise _unwritten(folder, error) from None
    with held:
        yield


def _scratch_beside(path: Path) -> Path:
    return path.with_name(f".{secrets.token_hex(8)}.partial")


def write_files(
    contents: Mapping[Path, bytes], private: Collection[Path] = (), remove: Collection[Path] = ()
) -> None:
    """It makes all these changes or none. Writing to a symbolic link writes its target."""
    targets = {path: Path(os.path.realpath(path)) for path in contents}
    drafts = {target: _scratch_beside(target) for target in targets.values()}
    changes = [*drafts, *(path for path in remove if path.is_file() and path not in contents)]
    copies = {path: _scratch_beside(path) for path in changes[:-1] if path.is_file()}
    changed = []
    try:
        for path, target in targets.items():
            target.parent.mkdir(parents=True, exist_ok=True)
            if target.is_dir():
                raise DataError(f"{path}: it is a folder", "move it, or write elsewhere")
            opener = partial(os.open, mode=0o600 if path in private else 0o666)
            with open(drafts[target], "xb", opener=opener) as file:
                file.write(contents[path])
                file.flush()
                os.fsync(file.fileno())
        for path, copy in copies.items():
            copy.touch(0o600)
            shutil.copy2(path, copy)
        for path in changes:
            if path in drafts:
                drafts[path].replace(path)
            else:
                path.unlink()
            changed.append(path)
    except BaseException as error:
        for undone in changed:
            with suppress(OSError):
                if undone in copies:
                    copies[undone].replace(undone)
                else:
                    undone.unlink()
        if isinstance(error, OSError):
            raise _unwritten(path, error) from None
        raise
    finally:
        for scratch in (*drafts.values(), *copies.values()):
            with suppress(OSError):
                scratch.unlink()


def write_private(contents: Mapping[Path, bytes], remove: Collection[Path] = ()) -> None:
    """Only their owner may read them."""
    write_files(contents, contents, remove)


def json_bytes(record: object) -> bytes:
    return msgspec.json.format(msgspec.json.encode(record)) + b"\n"


def read_text(path: Path, remedy: str) -> str:
    try:
        return path.read_text("utf-8-sig")
    except OSError as error:
        raise DataError(f"{path}: {error.strerror}", remedy) from None
    except UnicodeDecodeError:
        raise DataError(f"{path}: it is not UTF-8 text", "save it as UTF-8") from None


def read_document(path: Path, remedy: str) -> Data:
    """A JSON or TOML file, as plain data."""
    decode = msgspec.json.decode if path.suffix.lower() == ".json" else msgspec.toml.decode
    text = read_text(path, remedy)
    try:
        return decode(text, type=Data)
    except RecursionError:
        raise DataError(f"{path}: it is nested too deeply", remedy) from None
    except msgspec.DecodeError as error:
        raise DataError(f"{path}: {error}", remedy) from None


class _Stamp(msgspec.Struct):
    version: Annotated[int, msgspec.Meta(ge=1)] = 1


def upgraded(document: Data, stored_as: Format, source: object, remedy: str) -> Data:
    """In place, to today's version of its format."""
    if (found := typed(document, _Stamp, source, remedy).version) > stored_as.version:
        raise DataError(f"{source}: it has format version {found}", "upgrade secure-vfl")
    try:
        return stored_as.upgrade(document)
    except (AttributeError, LookupError, TypeError, ValueError, RecursionError):
        raise DataError(f"{source}: it is not whole in format version {found}", remedy) from None


def typed(document: Data, kind: type[R], source: object, remedy: str) -> R:
    try:
        with spelled(as_key):
            return msgspec.convert(document, kind)
    except msgspec.ValidationError as error:
        raise DataError(f"{source}: {str(error).replace('`$.', '`')}", remedy) from None


def read_record(path: Path, kind: type[R], stored_as: Format, remedy: str) -> R:
    document = upgraded(read_document(path, remedy), stored_as, path, remedy)
    return typed(document, kind, path, remedy)
