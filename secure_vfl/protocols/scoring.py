"""A whole prediction job, on a model that was trained earlier."""

from asyncio import to_thread
from typing import NamedTuple

import numpy as np

from secure_vfl.arrays import Floats, Rows
from secure_vfl.errors import DataError
from secure_vfl.net.messages import Message
from secure_vfl.parties.model_part import ModelPart
from secure_vfl.parties.table import Table
from secure_vfl.protocols import alignment, keys, prediction, secure_sum, split
from secure_vfl.protocols.roles import Party, Server
from secure_vfl.protocols.views import Declaration, Who
from secure_vfl.settings import Job


class ModelName(Message, frozen=True):
    run: str


class Scored(NamedTuple):
    rows: Rows
    scores: Floats | None
    """At the label party, log-odds for logistic and the predicted label for ridge."""
    notes: list[str]
    warnings: list[str]


def declarations(job: Job) -> list[Declaration]:
    return [
        keys.DECLARATION,
        secure_sum.DECLARATION,
        Declaration({Who.SERVER: (ModelName, split.OwnRows)}),
        *([alignment.DECLARATION] if job.settings.align == "private" else []),
        prediction.DECLARATION,
    ]


key_holder = prediction.key_holder


async def server(me: Server) -> int:
    if len({(await channel.receive(ModelName)).run for channel in me.parties}) > 1:
        raise DataError("the model's parts come from different runs", "use the parts of one run")
    if me.settings.align == "private":
        await alignment.server(me)
    await prediction.server(me, rows := await split.count_rows(me))
    return rows


async def party(me: Party, part: ModelPart, table: Table) -> Scored:
    await me.server.send(ModelName(part.run))
    private = me.settings.align == "private"
    rows = await alignment.party(me, table.ids) if private else np.arange(len(table))
    table = table.matched(rows)
    await me.server.send(split.OwnRows(len(table)))
    scores = await prediction.party(me, await to_thread(part.margins, table))
    if scores is not None and part.target:
        offset, factor = part.target.margin_units
        scores = offset + factor * scores
    warnings = prediction.decoding_warnings(me.seat.job, part.party, part.encoding, table)
    return Scored(rows, scores, [*table.notes, *part.encoding.notes(table)], warnings)
