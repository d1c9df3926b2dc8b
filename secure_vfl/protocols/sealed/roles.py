"""What a party has in hand: above all its session, in which the label party A is the hub."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from secure_vfl.agreed.job import Job
from secure_vfl.crypto.registry import SCHEMES, products_of
from secure_vfl.mpc import keys
from secure_vfl.mpc.messages import OwnKeys
from secure_vfl.mpc.post import Post
from secure_vfl.mpc.session import Session
from secure_vfl.net.nonces import Nonce
from secure_vfl.protocols.roles import BaseRole
from secure_vfl.runtime.context import Context, RoleFunction
from secure_vfl.runtime.transcript import Held
from secure_vfl.runtime.views import Declaration, Who

KEYS = Declaration({Who.PARTY: (Nonce, OwnKeys)})


@dataclass(frozen=True)
class Party(BaseRole):
    session: Session

    @property
    def is_first_partner(self) -> bool:
        return self.name == self.session.partner


def has_cipher(job: Job) -> bool:
    return bool(SCHEMES[job.settings.scheme].assumption)


async def with_keys(context: Context, multiplies: bool) -> Party:
    """A new run, with fresh keys."""

    def watch(what: str, values: Any) -> None:
        if context.transcript:
            context.transcript(Held(context.name, what, values))

    job = context.job
    scheme = products_of(context.schemes[-1]) if multiplies else None
    post = Post(context.name, job.roster.order, context.channels, context.meter, watch)
    context.meter.enter("setup", "making keys")
    # 1. Keys
    made = await keys.exchanged(post, scheme, context.credentials, job)
    return Party(
        context, made.run, Session(post, made, job.first_partner, has_cipher(job), context.leaks)
    )


def after_keys(
    role: Callable[[Party, Any], Awaitable[Any]],
    multiplies: Callable[[Job], object],
    inputs: Mapping[str, Any],
) -> dict[str, RoleFunction]:
    """Each party's function for a whole job on its own input."""

    async def play(given: Any, context: Context) -> Any:
        return await role(await with_keys(context, bool(multiplies(context.job))), given)

    return {name: partial(play, given) for name, given in inputs.items()}
