"""Whether a new model goes into use. The label party decides, and every role hears."""

from secure_vfl.agreed.job import Job
from secure_vfl.net.messages import Message
from secure_vfl.runtime.cases import BETWEEN_PROGRAMS
from secure_vfl.runtime.context import Context
from secure_vfl.runtime.views import Declaration, Leak, Stake, Who
from secure_vfl.stores.parts import ModelPart
from secure_vfl.tables.columns.labels import Labels
from secure_vfl.tables.features.target import Target
from secure_vfl.tables.table import Table


class Reviewed(Message, frozen=True):
    passed: bool


DECLARATION = Declaration(
    {Who.EVERYONE: (Reviewed,)},
    Leak(
        "review",
        Who.EVERYONE,
        Stake.TOTALS,
        "whether the new model passed the label party's review, and goes into use",
        worst="That it is no better than chance, or clearly worse than the model in use. "
        "--epsilon does not cover this, since it follows from the test rows.",
    ),
    when=BETWEEN_PROGRAMS,
)


def same_label(part: ModelPart, job: Job, table: Table) -> bool:
    """Whether an earlier model predicts what this party now trains for, as far as it can tell."""

    def described(x: Target | Labels | None) -> object:
        return x and (x.name, x.classes, x.exposure)

    same = described(part.target) == described(table.labels)
    return same and part.job.settings.family == job.settings.family


def can_score(part: ModelPart, job: Job, table: Table) -> bool:
    """Whether it also finds its columns among these."""
    columns, kinds = table.columns, part.widest.kinds.items()
    found = all(name in columns and columns[name].kind == kind for name, kind in kinds)
    return found and same_label(part, job, table)


async def told(context: Context, passed: bool) -> bool:
    """What the label party gives here, every role gets. Any server passes it on."""
    roster, name = context.job.roster, context.name
    source = roster.label_party if name == roster.listener else roster.listener
    if name != roster.label_party:
        passed = (await context.channels[source].receive(Reviewed)).passed
    if name in (roster.label_party, roster.listener):
        for peer in roster.peers(name):
            if peer != roster.label_party:
                await context.channels[peer].send(Reviewed(passed))
    return passed
