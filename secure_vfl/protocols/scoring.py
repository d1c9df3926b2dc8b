"""A whole prediction job, on a model that was trained earlier."""

from asyncio import to_thread

from secure_vfl.arrays import Floats
from secure_vfl.errors import DataError
from secure_vfl.net.messages import Message
from secure_vfl.parties.model_part import ModelPart
from secure_vfl.parties.table import Table
from secure_vfl.protocols import keys, prediction, secure_sum, split
from secure_vfl.protocols.roles import Party, Server
from secure_vfl.protocols.views import Declaration, Who


class ModelName(Message, frozen=True):
    run: str


DECLARATIONS = [
    keys.DECLARATION,
    secure_sum.DECLARATION,
    Declaration({Who.SERVER: (ModelName, split.OwnRows)}),
    prediction.DECLARATION,
]
key_holder = prediction.key_holder


async def server(me: Server) -> int:
    if len({(await channel.receive(ModelName)).run for channel in me.parties}) > 1:
        raise DataError("the model's parts come from different runs", "use the parts of one run")
    await prediction.server(me, rows := await split.count_rows(me))
    return rows


async def party(me: Party, part: ModelPart, table: Table) -> Floats | None:
    """At the label party, log-odds for logistic and the predicted label for ridge."""
    await me.server.send(ModelName(part.run))
    await me.server.send(split.OwnRows(len(table)))
    margins = await prediction.party(me, await to_thread(part.margins, table))
    if margins is None or part.target is None:
        return None
    offset, factor = part.target.margin_units
    return offset + factor * margins
