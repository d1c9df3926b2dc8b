"""Writes files whole or not at all, and reads versioned records back."""

import os
import secrets
from collections.abc import Collection, Mapping
from functools import partial
from pathlib import Path
from typing import Annotated, TypeVar

import msgspec

from secure_vfl.errors import DataError, as_key, spelled
from secure_vfl.migrations import Data, Format

R = TypeVar("R")


def check_writable(folder: Path) -> None:
    """Refuses a folder before the work that would fill it, and creates nothing."""
    existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        raise DataError(f"{existing}: it is not a writable folder", "choose another ⟨out⟩")


def write_files(contents: Mapping[Path, bytes], private: Collection[Path] = ()) -> None:
    """No file takes its place until all are on disk."""
    staged = {path: path.with_name(f".{secrets.token_hex(8)}.partial") for path in contents}
    try:
        for path, draft in staged.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            if path.is_dir():
                raise DataError(f"{path}: it is a folder", "choose another ⟨out⟩")
            opener = partial(os.open, mode=0o600 if path in private else 0o666)
            with open(draft, "xb", opener=opener) as file:
                file.write(contents[path])
                file.flush()
                os.fsync(file.fileno())
        for path, draft in staged.items():
            draft.replace(path)
    except OSError as error:
        raise DataError(f"{path}: {error.strerror}", "choose another ⟨out⟩") from None
    finally:
        for draft in staged.values():
            if os.path.lexists(draft):
                draft.unlink()


def write_private(contents: Mapping[Path, bytes]) -> None:
    """Only their owner may read them."""
    write_files(contents, private=contents)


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
