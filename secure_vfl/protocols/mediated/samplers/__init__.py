"""A sampler chooses the rows to train on, and weighs them. These are the steps around any of them.

A module here that defines a `Sampler` is found without being listed.
"""

from asyncio import to_thread
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import cast

import numpy as np

from secure_vfl.agreed.job import Job
from secure_vfl.agreed.settings import Settings
from secure_vfl.arrays import Rows
from secure_vfl.coresets.draw import Coreset
from secure_vfl.coresets.scores import Score
from secure_vfl.net.channel import Channel
from secure_vfl.net.messages import Message
from secure_vfl.protocols.mediated import resume, setup
from secure_vfl.protocols.mediated.roles import KeyHolder, Party, Server
from secure_vfl.protocols.methods import Sampling, drawn_by_the_data, sampling_for
from secure_vfl.protocols.sizes import FitWorkload, Sizes, Workload
from secure_vfl.protocols.workflow import Draws
from secure_vfl.runtime.costs import Costs
from secure_vfl.runtime.views import Declaration, When
from secure_vfl.stores.checkpoint import MAIN_FIT
from secure_vfl.stores.linear import Linear
from secure_vfl.tables.features.local_data import LocalData


@dataclass(frozen=True)
class Sampler(Sampling):
    """With its steps under the mediated program."""

    server: Callable[[Server, int, int], Awaitable[tuple[Coreset, FitWorkload | None]]]
    party: Callable[[Party, LocalData, int], Awaitable[tuple[Rows, Linear | None]]]
    """Each takes the number of draws last, and ends with the sample and the pilot, if any."""
    key_holder: Callable[[KeyHolder, Sizes, int], Awaitable[None]]
    cost: Callable[[Costs, Workload, int], None]
    declarations: Sequence[Declaration]
    _: KW_ONLY
    expected: Callable[[int, int], tuple[int, int]] = lambda rows, draws: (draws, 0)
    """How many distinct rows the sample has, and how many the pilot."""


def sampler_for(settings: Settings) -> Sampler:
    from secure_vfl.protocols.mediated.samplers.scored import by_scores  # It needs `Sampler`.

    found = sampling_for(settings)
    return found if isinstance(found, Sampler) else by_scores(found.name, cast(Score, found.score))


BY_THE_DATA = When("a sampler other than uniform", lambda job: drawn_by_the_data(job.settings))


class Sample(Message, frozen=True):
    rows: bytes

    @classmethod
    def of(cls, rows: Rows) -> "Sample":
        return cls(rows.astype("<u4").tobytes())


async def receive_sample(channel: Channel, rows: int) -> Rows:
    data = (await channel.receive(Sample)).rows
    sample = np.frombuffer(data, "<u4", len(data) // 4).astype(np.int64)
    if len(data) % 4 or not (np.diff(sample, prepend=-1, append=rows) > 0).all():
        raise channel.breach("a sample that is no ascending list of rows")
    return sample


def as_asked(job: Job, offered: Sizes) -> int | None:
    return job.settings.draws(offered.rows, offered.columns - 1)


async def server(
    me: Server, rows: int, name: str = MAIN_FIT, size: Draws = as_asked
) -> tuple[Sizes, Coreset, FitWorkload | None]:
    """Gives the sizes before sampling, the coreset of these `rows`, and any pilot's workload.

    The coreset is saved with the fit of that `name`.
    """
    offered, saved = await setup.server_sizes(me, rows, rows), me.context.checkpoint.named(name)
    if (draws := size(me.job, offered)) is None:
        await resume.announce_step(me, needed=False)
        return offered, Coreset(np.arange(rows), np.ones(rows)), None
    doing = "reusing" if saved.rows else "drawing"
    me.meter.enter("coreset", f"{doing} {draws:,} of {rows:,} rows")
    if not await resume.announce_step(me, needed=not saved.rows):
        await me.tell_parties(Sample.of(sample := np.array(saved.rows)))
        return offered, Coreset(sample, np.array(saved.weights)), None
    drawn, pilot = await sampler_for(me.settings).server(me, rows, draws)
    saved.rows, saved.weights = drawn.rows.tolist(), drawn.weights.tolist()
    return offered, drawn, pilot


async def party(me: Party, data: LocalData, size: Draws = as_asked) -> tuple[Rows, Linear | None]:
    """Gives the rows to train on, and its part of any pilot model."""
    rows, features = len(data.table), await to_thread(lambda: data.encoding.features)
    draws = size(me.job, await setup.party_sizes(me, rows, rows, len(features)))
    if await resume.step_is_needed(me) and draws:
        return await sampler_for(me.settings).party(me, data, draws)
    return await receive_sample(me.server, rows) if draws else np.arange(rows), None


async def key_holder(me: KeyHolder, size: Draws = as_asked) -> tuple[Sizes, int]:
    """Gives the sizes before sampling, and the most rows that training may use."""
    draws = size(me.job, offered := await setup.receive_sizes(me))
    if await resume.step_is_needed(me) and draws:
        await sampler_for(me.settings).key_holder(me, offered, draws)
    return offered, draws or offered.rows


def cost(costs: Costs, workload: Workload) -> None:
    setup.sizes_cost(costs, offered := workload.offered)
    drawn = workload.final.sizes.sampled < offered.rows
    draws = costs.settings.draws(offered.rows, offered.columns - 1) if drawn else None
    costs.phase = "coreset" if draws else costs.phase
    resume.step_cost(costs)
    if draws:
        sampler_for(costs.settings).cost(costs, workload, draws)
