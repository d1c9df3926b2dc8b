"""The defaults that follow from other options, beginning with the protocol."""

from collections.abc import Collection, Mapping
from typing import Any

from secure_vfl.agreed.settings import COARSE_STEP, Settings
from secure_vfl.crypto.registry import LATTICE, PAILLIER
from secure_vfl.errors import require
from secure_vfl.jobs.compatibility import check, needs, require_noise
from secure_vfl.models.families import FAMILIES, Family
from secure_vfl.programs import HELPERS, MEDIATED, PROGRAMS, SEALED
from secure_vfl.protocols.methods import METHODS, PAPERS, Method

_MEDIATED_PROTOCOLS = "shuffled", "gram"
FINE_TOLERANCE = 1e-6  # At the usual one, a coefficient may be a standard error off.
_LATTICE_KEYS = 2048, 3072  # The lengths whose security it has.


def _candidates(given: Mapping[str, Any], family: Family) -> list[Method]:
    """The most private first."""
    if (name := given.get("protocol", MEDIATED)) != MEDIATED:
        return [METHODS[name]]
    methods = [METHODS[x] for x in (family.protocol, SEALED, *_MEDIATED_PROTOCOLS) if x]
    return [x for x in methods if x.program == MEDIATED] if "protocol" in given else methods


def _under(method: Method, given: Mapping[str, Any], family: Family) -> Settings:
    squared = not (family.binary or family.counts)
    penalties = [name for name in family.penalties if name in method.penalties]
    key_bits = given.get("key_bits", Settings.declared()["key_bits"].default)
    scheme = LATTICE if PROGRAMS[method.program].paired and key_bits in _LATTICE_KEYS else PAILLIER
    tolerance = FINE_TOLERANCE if given.get("standard_errors") else method.tolerance
    usual: dict[str, Any] = {
        "scheme": scheme,
        "penalty": method.penalty
        if method.penalty in penalties
        else (penalties or family.penalties)[0],
        "sampler": "uniform" if "epsilon" in given else method.sampler,
        "sum_scheme": given.get("scheme", scheme),
        "tol": (squared and method.tolerance_for_squares) or tolerance,
        "margin_step": COARSE_STEP if "margin_step" in method.options else None,
    }
    chosen = usual | {**given, "protocol": method.name}
    if chosen["sampler"] == PAPERS:
        chosen["sampler"] = family.sampler
    # Under differential privacy a sample buys no more of it, and makes the noise weigh more.
    if chosen.get("coreset", "auto") == "auto" and ("epsilon" in given or not chosen["sampler"]):
        chosen["coreset"] = "none"
    if method.refines and chosen.get("coreset", "auto") == "auto":
        chosen.setdefault("refine", "auto")
    elif chosen.get("refine") == 0:
        del chosen["refine"]
    return Settings.parse(chosen)


def _shortcomings(
    settings: Settings, given: Mapping[str, Any], roles: Collection[str]
) -> list[bool]:
    """What its protocol cannot do, the gravest first. The last do no harm, but show a wish."""
    method = METHODS[settings.protocol]
    program = PROGRAMS[method.program]
    wished = [
        x
        for x, own in Settings.declared().items()
        if own.option.refusal and given.get(x, False) is not False
    ]
    return [
        *(not need.is_met for need in needs(settings)),
        any(role in HELPERS and role not in program.helpers for role in roles),
        sum(role not in HELPERS for role in roles) > program.most_parties,
        "sum_scheme" in given and program.paired,
        *(name not in method.options for name in wished),
    ]


def completed(options: Mapping[str, Any], roles: Collection[str] = ()) -> Settings:
    """With no protocol named, it takes the most private one that serves these options and roles."""
    given = Settings.given(options)
    require("model" in given, "no model is named", "name one with ⟨model⟩")
    whole = {"protocol", "penalty", "scheme", "sum_scheme", "tol"} <= given.keys()
    if whole and given["protocol"] not in (*METHODS, MEDIATED):
        return Settings.parse(given)  # As a stored job's, whose plug-in is gone.
    if "epsilon" in given and given.get("protocol", MEDIATED) != MEDIATED:
        require_noise(METHODS[given["protocol"]])  # Before a delta and a schema are asked for.
    family = FAMILIES[given["model"]]
    first, *others = (_under(method, given, family) for method in _candidates(given, family))
    return min(first, *others, key=lambda x: _shortcomings(x, given, roles)) if others else first


def settings_from(
    options: Mapping[str, Any], roles: Collection[str] = (), benchmark: bool = False
) -> Settings:
    """`roles` are those that the user has named, with a file, an operator or a certificate."""
    check(settings := completed(options, roles), benchmark)
    return settings
