"""The baseline. It needs no scores, so the server draws alone, and without replacement."""

import numpy as np

from secure_vfl.arrays import Rows
from secure_vfl.coresets.draw import Coreset
from secure_vfl.protocols.mediated.roles import KeyHolder, Party, Server
from secure_vfl.protocols.mediated.samplers import Sample, Sampler, receive_sample
from secure_vfl.protocols.sizes import Sizes, Workload
from secure_vfl.runtime.costs import Costs
from secure_vfl.runtime.views import Declaration, Leak, Stake, When, Who
from secure_vfl.tables.features.local_data import LocalData

DECLARATION = Declaration(
    {Who.PARTY: (Sample,)},
    Leak(
        "uniform-sample",
        Who.SERVER | Who.PARTY,
        Stake.SIZES,
        "which rows are in the sample; the data has no say in that",
        worst="Nothing about any row's values.",
        when=When("--sampler uniform"),
    ),
)


async def server(me: Server, rows: int, draws: int) -> tuple[Coreset, None]:
    """Announces so many rows, each of which weighs n/m."""
    sample = np.sort(me.stream("draw").permutation(rows)[:draws])
    await me.tell_parties(Sample.of(sample))
    return Coreset(sample, np.full(draws, rows / draws)), None


async def party(me: Party, data: LocalData, draws: int) -> tuple[Rows, None]:
    """Is told the rows."""
    return await receive_sample(me.server, len(data.table)), None


async def key_holder(me: KeyHolder, offered: Sizes, draws: int) -> None:
    """Has no part in it."""


def cost(costs: Costs, workload: Workload, draws: int) -> None:
    costs.note(Sample(b""), costs.parties, payload=4 * workload.final.sizes.sampled)


SAMPLER = Sampler(server, party, key_holder, cost, [DECLARATION], name="uniform", oblivious=True)
