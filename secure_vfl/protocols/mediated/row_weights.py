"""The label party's weights. The server multiplies the coreset's own by them."""

from typing import Annotated

import numpy as np
from msgspec import Meta

from secure_vfl.agreed.settings import LARGEST_STRENGTH
from secure_vfl.arrays import Floats, Rows, blocks, span, views
from secure_vfl.coresets.draw import Coreset
from secure_vfl.models.row_weights import scale_of
from secure_vfl.net.messages import Message
from secure_vfl.protocols.mediated.roles import Party, Server
from secure_vfl.protocols.mediated.secure_sum import BLOCK_VALUES
from secure_vfl.protocols.methods import drawn_by_the_data
from secure_vfl.runtime.costs import Costs
from secure_vfl.runtime.views import Declaration, Leak, Stake, When, Who
from secure_vfl.tables.features.local_data import LocalData
from secure_vfl.tables.sheets import MAX_ROWS


class RowWeights(Message, frozen=True):
    scale: Annotated[int, Meta(ge=-1100, le=1100)]
    values: bytes
    """Of a block of the sample, over 2 to that power."""


HIDE_THEM = "Use --protocol sealed, which hides the weights."
DECLARATION = Declaration(
    {Who.SERVER: (RowWeights,)},
    Leak(
        "row-weights",
        Who.SERVER,
        Stake.ROWS,
        "the label party's weight for each row that is trained on, and roughly their mean",
        brief="each person's weight",
        worst="Whatever the weights stand for, such as an amount or a group, for each of those "
        "rows. If they depend on the label, its label.",
        remedy=HIDE_THEM,
        metrics=("auc",),
    ),
    Leak(
        "class-weights",
        Who.SERVER,
        Stake.LABELS,
        "from the class weights, the label of each row that is trained on, and the classes' sizes",
        brief="people's outcomes, without their names",
        worst="Those labels, exactly.",
        remedy=HIDE_THEM,
        when=When("--class-weight", lambda job: job.settings.class_weight),
        metrics=("auc",),
    ),
    Leak(
        "weighted-sample",
        Who.FEATURE_PARTY,
        Stake.LABELS,
        "from the coreset, which rows are likely to weigh most, since those are drawn more often",
        brief="who is sampled, which hints at their outcomes",
        worst="With --class-weight, a list of people that holds much of the rare class.",
        remedy=f"{HIDE_THEM} --sampler uniform ignores them.",
        when=When("a sampler other than uniform", lambda job: drawn_by_the_data(job.settings)),
        metrics=("precision",),
    ),
    when=When("--weight or --class-weight", lambda job: job.settings.weighs),
)


async def server(me: Server, coreset: Coreset) -> tuple[Server, Floats]:
    """Gives each row's whole weight, and itself with λ on the scale of those."""
    if not me.settings.weighs:
        return me, coreset.weights
    channel, weights = me.parties[-1], coreset.weights.copy()
    # 4. Weights
    for block in blocks(len(weights), BLOCK_VALUES):
        sent = await channel.receive(RowWeights)
        values = np.frombuffer(sent.values, "<f8", len(sent.values) // 8)
        if len(values) != span(block) or not ((values >= 0) & (values <= MAX_ROWS)).all():
            raise channel.breach("weights of the wrong number or size")
        weights[block] *= values
    with np.errstate(over="ignore"):
        strength = min(float(np.ldexp(me.settings.strength, -sent.scale)), LARGEST_STRENGTH)
    return me.with_settings(strength=strength), weights


async def party(me: Party, data: LocalData, sample: Rows) -> None:
    """A party that has weights sends those of the sample."""
    if (weights := data.weights()) is None:
        return
    scale = scale_of(weights)
    # 4. Weights
    for rows in views(sample, BLOCK_VALUES):
        await me.server.send(RowWeights(scale, np.ldexp(weights[rows], -scale).tobytes()))


def cost(costs: Costs, sampled: int) -> None:
    for block in blocks(sampled * costs.settings.weighs, BLOCK_VALUES):
        costs.note(RowWeights(0, b""), payload=8 * span(block))
