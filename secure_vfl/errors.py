"""The one error family. Messages never hold a secret or a cell's value."""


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
