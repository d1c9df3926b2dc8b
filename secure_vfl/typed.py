"""Typed fields that can be written to a file or a message, and checked when read back."""

import re
from typing import Any, TypeVar

import msgspec

from secure_vfl.errors import SecureVflError, SettingsError

T = TypeVar("T")


class Record(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    pass


def convert(fields: Any, kind: type[T]) -> T:
    """From plain values that a user gave."""
    try:
        return msgspec.convert(fields, kind)
    except msgspec.ValidationError as error:
        if isinstance(error.__cause__, SecureVflError):  # From a `__post_init__`.
            raise SettingsError(error.__cause__.template) from None
        raise SettingsError(
            re.sub(r"`\$\.(\w+)`", r"⟨\1⟩", str(error)).replace("`$.", "`")
        ) from None


def stated(record: Record) -> dict[str, Any]:
    """As plain data, without the fields that are not set."""

    def present(value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        return {name: present(own) for name, own in value.items() if own is not None}

    return dict(present(msgspec.to_builtins(record)))
