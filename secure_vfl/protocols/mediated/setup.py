"""Before any row is sent: the sizes, from which all bounds follow."""

from secure_vfl.protocols.mediated.roles import Client, Party, Server
from secure_vfl.protocols.sizes import MAX_FEATURES, Sizes
from secure_vfl.protocols.split import (
    SIZES,
    OwnRows,
    OwnWidth,
    Split,
    check_width,
)
from secure_vfl.runtime.costs import Costs
from secure_vfl.runtime.views import Declaration, Who

DECLARATION = Declaration(
    {Who.SERVER: (OwnRows, OwnWidth), Who.PARTY: (Split,), Who.PARTY | Who.KEY_HOLDER: (Sizes,)},
    SIZES,
)


async def server_sizes(me: Server, rows: int, sampled: int) -> Sizes:
    """Gathers each party's width, and announces the sizes from which all bounds follow."""
    # 3. Sizes
    widths = tuple([(await channel.receive(OwnWidth)).columns for channel in me.parties])
    check_width(sum(widths))
    await me.tell_everyone(sizes := Sizes(rows, sampled, widths, int(me.settings.weighs)))
    return sizes


async def receive_sizes(me: Client) -> Sizes:
    """Refuses sizes that no job of these parties could have."""
    sizes = await me.server.receive(Sizes)
    fitting = len(sizes.widths) == me.party_count and 0 < sizes.columns <= MAX_FEATURES + 1
    if not (fitting and 0 < sizes.sampled <= sizes.rows and sizes.spread == me.settings.weighs):
        raise me.server.breach("sizes that do not fit the job")
    return sizes


async def party_sizes(me: Party, rows: int, sampled: int, features: int) -> Sizes:
    """Sends its width, and checks the announced sizes against its own data."""
    # 3. Sizes
    await me.server.send(OwnWidth(width := features + me.has_label))
    sizes = await receive_sizes(me)
    if (sizes.rows, sizes.sampled, sizes.widths[me.place]) != (rows, sampled, width):
        raise me.server.breach("sizes that do not fit this party's data")
    return sizes


def sizes_cost(costs: Costs, sizes: Sizes) -> None:
    costs.note(OwnWidth(max(sizes.widths)), costs.parties)
    costs.note(sizes, costs.parties + 1)
    costs.wait(2)
