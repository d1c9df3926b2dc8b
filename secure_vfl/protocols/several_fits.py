"""A job of several fits, under either program: one for each class and each λ of a list."""

from collections.abc import Sequence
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
from secure_vfl.tables.columns.labels import Labels
from secure_vfl.tables.features.local_data import LocalData
from secure_vfl.tables.features.target import Target
from secure_vfl.tables.table import Table


class Choice(Message, frozen=True):
    place: Annotated[int, Meta(ge=0)]


LIST = When("a list for --lambda", lambda job: job.settings.lambdas)
CLASSES = When("several classes", lambda job: job.settings.classes)
SEVERAL = When(f"{CLASSES.words}, or {LIST.words}", lambda x: CLASSES.holds(x) or LIST.holds(x))
FEWER = "Fit one class with --positive, and give --lambda one value."
DECLARATION = Declaration(
    {},
    Leak(
        "every-fit",
        Who.EVERYONE,
        Stake.LABELS,
        "under a mediated protocol, what the entries on sampling and training list, once for each "
        "class and each λ",
        brief="all this once for each model that is tried",
        worst="A party gets its own coefficients of every fit, so it has more equations in the "
        "same labels, and one set for each class.",
        remedy=FEWER,
    ),
    when=SEVERAL,
)
CHOSEN = Leak(
    "chosen-lambda",
    Who.SERVER | Who.PARTY,
    Stake.TOTALS,
    "which λ did best on the rows that were kept apart to choose it",
    worst="Roughly how much the model overfits.",
)
CHOOSING = Declaration({Who.SERVER | Who.FEATURE_PARTY: (Choice,)}, CHOSEN, when=LIST)
SCORES = Declaration(
    {},
    Leak(
        "scores-of-every-fit",
        Who.LABEL_PARTY,
        Stake.RECORDS,
        "several scores for one person: one for each class and, in the rows that choose λ under a "
        "mediated protocol, one for each λ",
        brief="several scores a person, which together tell more",
        worst="Each is another sum over the others' columns. With as many as those have columns, "
        "it has each scored person's record up to one linear map and the rounding.",
        remedy=f"{FEWER} A larger --score-step blurs the scores.",
        metrics=("records_from_scores", "records_guessed"),
    ),
    when=When(
        f"{CLASSES.words}, or {LIST.words} under a mediated protocol",
        lambda job: CLASSES.holds(job) or (LIST.holds(job) and not job.roster.program.paired),
    ),
)


def compared(data: LocalData, settings: Settings, table: Table, margins: Floats) -> list[Metrics]:
    """From the whole margins under every fit: for each λ, the `loss` that decides, and metrics."""
    target, labels, found = cast(Target, data.target), cast(Labels, table.labels), []
    margins = margins.reshape(len(table), settings.targets, -1)
    for own in np.moveaxis(margins if settings.classes else margins[:, 0], -1, 0):
        scores, loss = target.scores(own), mean_loss(data, settings, table, own)
        metrics = settings.family.measure(labels.values, scores, labels.weights, labels.threshold)
        found.append({"loss": loss if np.isfinite(loss) else None, **metrics})
    return found


def least_loss(figures: Sequence[Metrics]) -> int:
    return int(np.nan_to_num(np.array([x["loss"] for x in figures], float), nan=np.inf).argmin())


async def receive_choice(channel: Channel, settings: Settings) -> Choice:
    if (choice := await channel.receive(Choice)).place >= len(settings.strengths):
        raise channel.breach("a choice of λ that is not in the list")
    return choice


async def tell_choice(me: BaseRole, place: int) -> int:
    """The label party has the chosen λ's `place`, and every party gets it."""
    if not me.has_label:
        return (await receive_choice(me.onward[0], me.settings)).place
    for channel in me.onward:
        await channel.send(Choice(place))
    return place
