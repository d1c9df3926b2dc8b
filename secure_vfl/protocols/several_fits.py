"""A job of several fits, under either program: one for each class and each λ of a list."""

from asyncio import to_thread
from collections.abc import Awaitable, Callable, Sequence
from typing import Annotated, cast

import numpy as np
from msgspec import Meta

from secure_vfl.agreed.settings import Settings
from secure_vfl.arrays import Floats
from secure_vfl.models.metrics import Metrics
from secure_vfl.net.channel import Channel
from secure_vfl.net.messages import Message
from secure_vfl.protocols.assessment import mean_loss
from secure_vfl.protocols.roles import BaseRole
from secure_vfl.runtime.views import Declaration, Leak, Stake, When, Who
from secure_vfl.stores.parts import Linear, margins_of
from secure_vfl.tables.columns.labels import Labels
from secure_vfl.tables.features.local_data import LocalData
from secure_vfl.tables.features.target import Target
from secure_vfl.tables.table import Table

Scoring = Callable[[Floats], Awaitable[Floats | None]]
"""From a party's part of some margins to the whole ones, which only the label party gets."""


class Choice(Message, frozen=True):
    place: Annotated[int, Meta(ge=0)]


LIST = When("a list for --lambda", lambda job: job.settings.lambdas)
CLASSES = When("several classes", lambda job: job.settings.classes)
SEVERAL = When(f"{CLASSES.words}, or {LIST.words}", lambda x: CLASSES.holds(x) or LIST.holds(x))
FEWER = "Fit one class with --positive, and give --lambda one value."
DECLARATION = Declaration(
    {Who.SERVER | Who.FEATURE_PARTY: (Choice,)},
    Leak(
        "every-fit",
        Who.EVERYONE,
        Stake.LABELS,
        "what the entries on sampling and training list, once for each class and each λ",
        worst="A party gets its own coefficients of every fit, so it has more equations in the "
        "same labels, and one set for each class.",
        remedy=FEWER,
    ),
    Leak(
        "chosen-lambda",
        Who.SERVER | Who.FEATURE_PARTY,
        Stake.TOTALS,
        "which λ did best on the rows that were kept apart to choose it",
        worst="Roughly how much the model overfits.",
        when=LIST,
    ),
    when=SEVERAL,
)
SCORES = Declaration(
    {},
    Leak(
        "scores-of-every-fit",
        Who.LABEL_PARTY,
        Stake.RECORDS,
        "several scores for one person: one for each class and, in the rows that choose λ, one for "
        "each λ",
        worst="Each is another sum over the others' columns. With as many as those have columns, "
        "it has each scored person's record up to one linear map and the rounding.",
        remedy=f"{FEWER} A larger --score-step blurs the scores.",
    ),
    when=SEVERAL,
)


async def scored(scoring: Scoring, margins: Floats) -> Floats | None:
    """The margins of several fits travel as one vector."""
    whole = await scoring(margins.ravel())
    return None if whole is None else whole.reshape(margins.shape)


def _compared(data: LocalData, settings: Settings, table: Table, margins: Floats) -> list[Metrics]:
    """At the label party: for each λ, the `loss` that decides, and the usual metrics."""
    target, labels, found = cast(Target, data.target), cast(Labels, table.labels), []
    for own in np.moveaxis(margins if settings.classes else margins[:, 0], -1, 0):
        scores, loss = target.scores(own), mean_loss(data, settings, table, own)
        metrics = settings.family.measure(labels.values, scores, labels.weights, labels.threshold)
        found.append({"loss": loss if np.isfinite(loss) else None, **metrics})
    return found


async def receive_choice(channel: Channel, settings: Settings) -> Choice:
    if (choice := await channel.receive(Choice)).place >= len(settings.strengths):
        raise channel.breach("a choice of λ that is not in the list")
    return choice


async def choose(
    me: BaseRole,
    scoring: Scoring,
    data: LocalData,
    fits: Sequence[Linear],
    table: Table,
) -> tuple[int, list[Metrics]]:
    """Scores the validation rows under every fit. The label party chooses λ, and tells the others.

    It gives the choice's place and, at the label party, each λ's figures.
    """
    if not (settings := me.settings).lambdas:
        return 0, []
    margins = await scored(scoring, await to_thread(margins_of, fits, table))
    if margins is None:
        return (await receive_choice(me.onward[0], settings)).place, []
    margins = margins.reshape(len(table), settings.targets, -1)
    compared = await to_thread(_compared, data, settings, table, margins)
    losses = np.nan_to_num(np.array([own["loss"] for own in compared], float), nan=np.inf)
    for channel in me.onward:
        await channel.send(Choice(int(losses.argmin())))
    return int(losses.argmin()), compared
