"""Chooses the rows to train on, by the protocol that the sampler calls for."""

from asyncio import to_thread

import numpy as np

from secure_vfl.arrays import Rows
from secure_vfl.coresets.samplers import UNIFORM
from secure_vfl.parties.holding import Holding
from secure_vfl.protocols import coreset
from secure_vfl.protocols import sizes as announce
from secure_vfl.protocols.coreset import Coreset
from secure_vfl.protocols.roles import KeyHolder, Party, Server
from secure_vfl.protocols.sizes import Sizes
from secure_vfl.protocols.views import Declaration
from secure_vfl.settings import Settings


def declarations(settings: Settings) -> list[Declaration]:
    return [coreset.UNIFORM_DECLARATION if settings.sampler == UNIFORM else coreset.DECLARATION]


def draws_for(settings: Settings, sizes: Sizes) -> int | None:
    return settings.draws(sizes.rows, sizes.columns - 1)


async def server(me: Server, rows: int) -> Coreset:
    sizes = await announce.server(me, rows, rows)
    draws = draws_for(me.settings, sizes)
    if draws is None:
        return Coreset(np.arange(sizes.rows), np.ones(sizes.rows))
    me.meter.enter("coreset", f"drawing {draws:,} of {sizes.rows:,} rows")
    if me.settings.sampler == UNIFORM:
        return await coreset.server_uniform(me, sizes.rows, draws)
    return (await coreset.server_draw(me, sizes.rows, draws)).coreset()


async def party(me: Party, holding: Holding) -> Rows:
    rows, features = len(holding.table), await to_thread(lambda: holding.encoding.features)
    sizes = await announce.party(me, rows, rows, len(features))
    draws = draws_for(me.settings, sizes)
    if draws is None:
        return np.arange(sizes.rows)
    if me.settings.sampler == UNIFORM:
        return await coreset.receive_sample(me.server, sizes.rows)
    return (await coreset.party_draw(me, await to_thread(holding.scores, me.settings), draws))[0]


async def key_holder(me: KeyHolder) -> None:
    sizes = await announce.listen(me)
    draws = draws_for(me.settings, sizes)
    if draws is not None and me.settings.sampler != UNIFORM:
        await coreset.key_holder_draw(me, sizes.rows, draws)
