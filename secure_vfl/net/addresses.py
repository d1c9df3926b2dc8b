"""Where a role listens."""

import re

from secure_vfl.errors import SettingsError, require

DEFAULT_ADDRESS = "127.0.0.1:7450"


def parse_address(address: str) -> tuple[str, int]:
    parts = re.fullmatch(r"(?:\[([^\]]+)\]|([\w.-]*)):([0-9]{1,5})", address)
    port = int(parts[3]) if parts else 0
    require(0 < port < 1 << 16, f"{address!r} is not HOST:PORT", f"write it like {DEFAULT_ADDRESS}")
    host = (parts and (parts[1] or parts[2])) or "127.0.0.1"
    try:
        host.encode("idna")  # As the socket library will.
    except UnicodeError:
        cause = f"{address!r} has an empty or overlong part in its host"
        raise SettingsError(cause, f"write it like {DEFAULT_ADDRESS}") from None
    return host, port
