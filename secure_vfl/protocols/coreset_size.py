"""Whether a coreset of the default size is worth drawing. Every role works out the same."""

from collections.abc import Callable
from functools import cache

from secure_vfl.agreed.job import Job
from secure_vfl.crypto.lattice.scheme import PUBLIC_BYTES, LatticeKey
from secure_vfl.crypto.paillier import Paillier
from secure_vfl.crypto.registry import LATTICE, PAILLIER
from secure_vfl.errors import CapacityError
from secure_vfl.protocols.sizes import FitWorkload, Sizes, Workload
from secure_vfl.runtime.cipher import Cipher
from secure_vfl.runtime.costs import Costs

FEW_ROUNDS = 6  # A quick fit, so that a near tie goes to all rows, whose model is the better.
USUAL_PASSES = 3
KEY_BITS = 2048


@cache
def _paillier() -> Cipher:
    """It is asked only for sizes, so any modulus of this length will do."""
    numbers = (1 << KEY_BITS - 1) + 1, 4
    data = b"".join(number.to_bytes(KEY_BITS // 8, "little") for number in numbers)
    return Cipher(Paillier(KEY_BITS).load_public(data))


@cache
def _lattice() -> LatticeKey:
    return LatticeKey(bytes(PUBLIC_BYTES))


def _no_costs(job: Job) -> Costs:
    return Costs(job, [], _lattice()) if job.roster.program.paired else Costs(job, [_paillier()])


def saves_traffic(
    job: Job, cost: Callable[[Costs, Workload], None], offered: Sizes, sampled: int, pilot: int = 0
) -> bool:
    """Whether one fit on so many rows, after a pilot on so many, sends less than one on all.

    Both are priced under the program's usual scheme, so that all schemes give the same model.
    """
    one_fit = {"lambdas": None, "classes": None, "align": "local"}
    usual = LATTICE if job.roster.program.paired else PAILLIER
    priced = job.changed(scheme=usual, sum_scheme=usual, key_bits=KEY_BITS, **one_fit)

    def fit(rows: int, passes: int = 0) -> FitWorkload:
        sizes = Sizes(offered.rows, rows, offered.widths, offered.spread)
        return FitWorkload(sizes, FEW_ROUNDS, passes)

    passes = min(job.settings.passes(offered.rows), USUAL_PASSES)
    drawn, whole = _no_costs(priced), _no_costs(priced)
    try:
        cost(drawn, Workload(offered, fit(pilot) if pilot else None, fit(sampled, passes), 0, []))
        cost(whole, Workload(offered, None, fit(offered.rows), 0, []))
    except CapacityError:  # If the coreset is past a limit too, the job will say so.
        return True
    return bool(whole.refusal) or drawn.bytes <= whole.bytes
