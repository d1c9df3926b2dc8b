"""The one error family. Messages never hold a secret or a cell's value."""

from collections.abc import Collection


class SecureVflError(Exception):
    """Something the user can put right: the cause, then the remedy, on one line."""

    def __init__(self, cause: str, remedy: str = "") -> None:
        super().__init__(f"{cause}; {remedy}" if remedy else cause)


class SettingsError(SecureVflError, ValueError):
    """An option is unknown, out of range or at odds with another."""


class DataError(SecureVflError, ValueError):
    """A table or a stored file cannot be used as it is."""


class CapacityError(SecureVflError, ValueError):
    """A value would not fit the room reserved for it under encryption."""


class ProtocolError(SecureVflError):
    """A peer sent something that the protocol does not allow, or went away."""


class ConnectionLostError(ProtocolError):
    pass


def require(holds: bool, cause: str, remedy: str) -> None:
    if not holds:
        raise SettingsError(cause, remedy)


def require_choice(what: str, value: str, choices: Collection[str]) -> None:
    require(value in choices, f"there is no {what} {value!r}", f"choose from {', '.join(choices)}")


def require_range(option: str, holds: bool, wanted: str) -> None:
    require(holds, f"--{option} is out of range", f"give a number {wanted}")
