"""A coreset that the caller of a Python function brings. Only the server is given its weights."""

from secure_vfl.coresets.draw import Coreset
from secure_vfl.protocols.mediated.roles import Server
from secure_vfl.protocols.mediated.samplers import Sample, Sampler, uniform
from secure_vfl.runtime.views import Declaration, Leak, Stake, When, Who

DECLARATION = Declaration(
    {Who.PARTY: (Sample,)},
    Leak(
        "given-sample",
        Who.SERVER | Who.PARTY,
        Stake.LABELS,
        "which rows are in the coreset that the caller gave; the server also gets their weights",
        brief="who is sampled, which hints at their outcomes",
        worst="Whatever the choice shows of the data that it was made from, the labels included.",
        remedy="Use --sampler uniform.",
        metrics=("precision",),
    ),
    when=When("a coreset given in Python"),
)


def sampler(coreset: Coreset, name: str) -> Sampler:
    async def server(me: Server, rows: int, draws: int) -> tuple[Coreset, None]:
        """Announces the rows, as it does those of a uniform sample."""
        await me.tell_parties(Sample.of(coreset.rows))
        return coreset, None

    return Sampler(
        server, uniform.party, uniform.key_holder, uniform.cost, [DECLARATION], name=name
    )
