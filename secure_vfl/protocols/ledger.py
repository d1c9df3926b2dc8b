"""Says in plain words what each role learned, from the declarations of the protocols that ran."""

from collections.abc import Sequence

from secure_vfl.crypto.registry import find_scheme
from secure_vfl.protocols.views import Declaration, Who
from secure_vfl.settings import KEY_BITS, KEY_HOLDER, SERVER, Job

_UNPROTECTED = "NOTHING IS ENCRYPTED: also everything in every message that it received"


def ledger(job: Job, declarations: Sequence[Declaration]) -> dict[str, list[str]]:
    leaks = [leak for declared in declarations for leak in declared.leaks if leak.when(job)]
    unprotected = [] if find_scheme(job.settings.scheme).assumption else [_UNPROTECTED]
    return {
        name: [leak.what for leak in leaks if Who.of(name, job.roster) in leak.who] + unprotected
        for name in (SERVER, KEY_HOLDER, *job.roster.parties)
    }


def assumptions(job: Job) -> list[str]:
    """What must hold for the ledger to be complete."""
    settings = job.settings
    hardness = find_scheme(settings.scheme).assumption
    if hardness is None:
        return [f"The scheme {settings.scheme} protects nothing."]
    weak = " This key is TOO SHORT for that." if settings.key_bits < KEY_BITS[0] else ""
    return [
        "Every role follows the protocol. A server that cheats can have anything decrypted.",
        "The key holder colludes with nobody. With the server it could read everything.",
        f"The {hardness} problem is hard at {settings.key_bits} bits.{weak}",
    ]
