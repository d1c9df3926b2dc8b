"""Says in plain words what each role learned, from the declarations of the protocols that ran."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TypedDict

from secure_vfl.agreed.job import AnyJob
from secure_vfl.crypto.scheme import BaseScheme
from secure_vfl.runtime.views import Declaration, Leak, Stake, When, Who, schemes_for


class Disclosure(TypedDict):
    """A declared leak, as it applies to one job."""

    name: str
    who: list[str]
    learns: str
    brief: str
    worst: str
    remedy: str
    stake: str
    metrics: list[str]


_APART = "Give each role an operator of its own."
UNENCRYPTED = Leak(
    "unencrypted",
    Who.EVERYONE,
    Stake.RECORDS,
    "all that is in the clear in the messages it received",
    brief="the others' data, which is NOT encrypted",
    worst="The role that listens reads the parties' columns and labels, and the others much of "
    "them.",
    remedy="Leave out --scheme. The default is a cipher.",
    when=When("a scheme that is no cipher"),
    metrics=("share_exact", "auc", "share_unmasked"),
)


def _schemes_used(job: AnyJob, declarations: Sequence[Declaration]) -> dict[str, BaseScheme]:
    """Parties that compute on shares make no secure sums, and so score rows with no scheme."""
    unused = job.roster.program.paired and not any(own.linear for own in declarations)
    return {} if unused else schemes_for(job, declarations)


def _disclosure(leak: Leak, who: list[str]) -> Disclosure:
    return Disclosure(
        name=leak.name,
        who=who,
        learns=leak.what,
        brief=leak.brief,
        worst=leak.worst,
        remedy=leak.remedy,
        stake=leak.stake.name.lower(),
        metrics=list(leak.metrics),
    )


def _pooled(job: AnyJob, own: list[Disclosure]) -> Iterator[Disclosure]:
    for role in filter(job.roster.allies, job.roster.roles):
        stakes = {entry["stake"] for entry in own if role in entry["who"]}
        gravest = next((x for x in Stake if x.name.lower() in stakes), Stake.SIZES)
        what = f"all that {role} learned: one operator runs both"
        worst = f"All that the entries for {role} allow."
        leak = Leak(f"one-operator/{role}", Who.EVERYONE, gravest, what, worst=worst, remedy=_APART)
        yield _disclosure(leak, job.roster.allies(role))


def disclosures(job: AnyJob, declarations: Sequence[Declaration]) -> list[Disclosure]:
    roster, found = job.roster, []
    for leak in {leak.name: leak for declared in declarations for leak in declared.leaks}.values():
        who = [name for name in roster.roles if Who.of(name, job) & leak.who]
        found += [_disclosure(leak, who)] if who and leak.when.holds(job) else []
    found += [*_pooled(job, found)]
    protected = [bool(scheme.assumption) for scheme in _schemes_used(job, declarations).values()]
    if not all(protected):
        scope = "PART OF THE JOB IS NOT" if any(protected) else "NOTHING IS"
        exposed = f"{scope} ENCRYPTED: also {UNENCRYPTED.what}"
        found.append(_disclosure(replace(UNENCRYPTED, what=exposed), list(roster.roles)))
    return found


def ledger(job: AnyJob, disclosed: Sequence[Disclosure]) -> dict[str, list[str]]:
    return {name: [x["learns"] for x in disclosed if name in x["who"]] for name in job.roster.roles}


def assumptions(job: AnyJob, declarations: Sequence[Declaration]) -> list[str]:
    """What must hold for the ledger to be complete."""
    lines = [*job.roster.program.assumptions]
    for name, scheme in _schemes_used(job, declarations).items():
        bits = scheme.security_bits
        level = f"at about {bits} bits of security" if bits else "but this key is TOO SHORT for it"
        rests = (
            f"rests on {scheme.assumption}, {level}" if scheme.assumption else "protects nothing"
        )
        lines += filter(None, [f"The scheme {name} {rests}.", scheme.caveat])
    return lines + [line for own in declarations for leak in own.leaks for line in leak.assumes]
