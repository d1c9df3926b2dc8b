"""How parties reach each other through the role that listens: a server, or the label party."""

from typing import TypeVar, cast

from secure_vfl.net.messages import Message
from secure_vfl.protocols.roles import BaseRole

M = TypeVar("M", bound=Message)


async def collected(me: BaseRole, kind: type[M], message: M | None = None) -> list[M]:
    """Every party has a message. The listener gets them all, in the order of the columns."""
    if not me.listens:
        await me.onward[0].send(cast(M, message))
        return []
    came = [await channel.receive(kind) for channel in me.onward]
    return came if message is None else [*came, message]


async def announced(me: BaseRole, kind: type[M], message: M | None = None) -> M:
    """The listener has a message, and every party gets it."""
    if not me.listens:
        return await me.onward[0].receive(kind)
    for channel in me.onward:
        await channel.send(cast(M, message))
    return cast(M, message)


async def to_label_party(me: BaseRole, kind: type[M], message: M | None = None) -> dict[str, M]:
    """Every partner has a message, and the label party gets them by name."""
    partners = me.job.roster.order[:-1]
    if me.name in partners:
        await me.onward[0].send(cast(M, message))
        return {}
    channels = me.onward if me.listens else me.onward * len(partners)
    came = {name: await x.receive(kind) for name, x in zip(partners, channels, strict=False)}
    for sent in () if me.has_label else came.values():
        await me.onward[-1].send(sent)
    return came
