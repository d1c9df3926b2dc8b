"""Who takes part in a job. The runners, TLS trust, the meter and the ledger follow from this."""

from typing import NamedTuple

SERVER, KEY_HOLDER, MEDIATED, SEALED = "server", "key-holder", "mediated", "sealed"
MAX_PARTIES = 64


class Program(NamedTuple):
    helpers: tuple[str, ...] = ()
    """The roles that hold no data."""
    listener: str = ""
    """The role that all others dial, and that passes their messages on. Empty: the label party."""
    key_maker: str = ""
    """The role that makes the keys, and must be independent. Empty: each party makes its own."""
    assumptions: tuple[str, ...] = ("Every role follows the protocol.",)
    most_parties: int = MAX_PARTIES
    paired: bool = False
    """Whether the label party and one partner compute for all, on shares."""


_TRUST = (
    "Every role follows the protocol. A server that cheats can have anything decrypted.",
    "The key holder colludes with nobody. With the server it could read everything.",
)
_SEALED_TRUST = (
    "Every party follows the protocol. One that cheats can choose its inputs and read far more.",
)
PROGRAMS = {
    MEDIATED: Program((SERVER, KEY_HOLDER), SERVER, KEY_HOLDER, _TRUST),
    SEALED: Program(assumptions=_SEALED_TRUST, most_parties=10, paired=True),
}


HELPERS = sorted({role for program in PROGRAMS.values() for role in program.helpers})
"""No party may take one of these names."""
