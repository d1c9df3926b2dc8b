"""Which model to score with, if a break caught some parties replacing theirs.

No party replaces its part until all have the new one on disk as a draft. So once any has, every
other can finish the step.
"""

from secure_vfl.errors import DataError
from secure_vfl.net.messages import Message
from secure_vfl.runtime.cases import BETWEEN_PROGRAMS
from secure_vfl.runtime.context import Context
from secure_vfl.runtime.views import Declaration, Leak, Stake, Who


class HeldModels(Message, frozen=True):
    current: str
    draft: str


class ChosenModel(Message, frozen=True):
    run: str
    """Empty if the parties have no model in common."""


DECLARATION = Declaration(
    {Who.SERVER | Who.LABEL_PARTY: (HeldModels,), Who.PARTY: (ChosenModel,)},
    Leak(
        "unfinished-training",
        Who.SERVER | Who.PARTY,
        Stake.SIZES,
        "whether a break kept some party from putting its new part of the model in place",
        worst="Nothing about any row.",
    ),
    when=BETWEEN_PROGRAMS,
)


async def settle(context: Context, own: HeldModels | None) -> str:
    """Gives the run whose part every party has. A role with no data has no model of its `own`."""
    roster, channels = context.job.roster, context.channels
    # 0. Settle
    if context.name == roster.listener:
        others = [channels[name] for name in roster.parties if name != context.name]
        held = [*filter(None, [own]), *[await channel.receive(HeldModels) for channel in others]]
        whole = (x.current for x in held if all(x.current in (y.current, y.draft) for y in held))
        chosen = ChosenModel(next(filter(None, whole), ""))
        for channel in others:
            await channel.send(chosen)
    elif own:
        await (channel := channels[roster.listener]).send(own)
        if (chosen := await channel.receive(ChosenModel)).run not in ("", own.current, own.draft):
            raise channel.breach("the name of a model that this party lacks")
    else:
        return ""
    if not chosen.run:
        remedy = (
            "have every party `promote` the same run or name it with ⟨model=RUN⟩, or train again"
        )
        raise DataError(
            "the model's parts come from different runs, or from none that ended", remedy
        )
    return chosen.run
