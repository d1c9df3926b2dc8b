"""Says in plain words what each role learned, from the declarations of the protocols that ran."""

from collections.abc import Sequence

from secure_vfl.protocols.views import Declaration, Who, schemes_for
from secure_vfl.settings import AnyJob


def ledger(job: AnyJob, declarations: Sequence[Declaration]) -> dict[str, list[str]]:
    leaks = [leak for declared in declarations for leak in declared.leaks if leak.when(job)]
    protected = [bool(scheme.assumption) for scheme in schemes_for(job, declarations).values()]
    extent = "PART OF THE JOB IS NOT" if any(protected) else "NOTHING IS"
    exposed = f"{extent} ENCRYPTED: also all that is in the clear in the messages it received"
    facts = {}
    for name in job.roster.roles:
        facts[name] = [leak.what for leak in leaks if Who.of(name, job.roster) & leak.who]
        facts[name] += [
            f"all that {ally} learned: one operator runs both" for ally in job.roster.allies(name)
        ]
        facts[name] += [] if all(protected) else [exposed]
    return facts


def assumptions(job: AnyJob, declarations: Sequence[Declaration]) -> list[str]:
    """What must hold for the ledger to be complete."""
    lines = [
        "Every role follows the protocol. A server that cheats can have anything decrypted.",
        "The key holder colludes with nobody. With the server it could read everything.",
    ]
    for name, scheme in schemes_for(job, declarations).items():
        bits = scheme.security_bits
        level = f"at about {bits} bits of security" if bits else "but this key is TOO SHORT for it"
        rests = (
            f"rests on {scheme.assumption}, {level}" if scheme.assumption else "protects nothing"
        )
        lines += filter(None, [f"The scheme {name} {rests}.", scheme.caveat])
    return lines + [line for declared in declarations for line in declared.assumptions]
