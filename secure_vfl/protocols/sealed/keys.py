"""Each party makes fresh keys and signs them for this run. The label party passes them on."""

from asyncio import to_thread
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import Any

from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

from secure_vfl.crypto.agreement import agreed_key, point_of
from secure_vfl.crypto.randomness import Stream
from secure_vfl.net.messages import Message
from secure_vfl.protocols.roles import Nonce, fresh_nonce, run_name, statement
from secure_vfl.protocols.sealed.roles import Party, from_everyone
from secure_vfl.runtime.cipher import Cipher
from secure_vfl.runtime.context import Context, RoleFunction
from secure_vfl.runtime.views import Declaration, Who


class OwnKeys(Message, frozen=True):
    point: bytes
    """For the partners' keys among themselves."""
    public: bytes
    """Its key in the scheme. Empty in a job that encrypts nothing."""
    signature: bytes


DECLARATION = Declaration({Who.PARTY: (Nonce, OwnKeys)})


async def party(context: Context, encrypts: bool) -> Party:
    """Takes only keys that their owners signed for this very run."""
    context.meter.enter("setup", "making keys")
    (*partners, _), scheme = context.job.roster.order, context.schemes[-1]
    secrets, private = (
        [await to_thread(scheme.generate)] if encrypts else [],
        X25519PrivateKey.generate(),
    )
    # 1. Keys
    run = run_name([own.value for own in await from_everyone(context, Nonce(fresh_nonce()))])
    keys = [point_of(private), b"".join(own.public.to_bytes() for own in secrets)]
    signature = context.credentials.sign(statement(context, run, keys))
    came = await from_everyone(context, OwnKeys(keys[0], keys[1], signature))
    signed = dict(zip(context.job.roster.order, came, strict=True))
    for name, own in signed.items():
        context.credentials.verify(
            name, statement(context, run, [own.point, own.public]), own.signature
        )
    ciphers = [
        Cipher(scheme.load_public(own.public), context.transcript) for own in came if encrypts
    ]
    others = [name for name in partners if name != context.name and context.name in partners]
    pads = {name: Stream(agreed_key(private, signed[name].point)) for name in others}
    return Party(context, ciphers, run, secrets, pads)


def after_keys(
    role: Callable[..., Awaitable[Any]], encrypts: bool, inputs: Mapping[str, Any]
) -> dict[str, RoleFunction]:
    """Each party's function for a whole job on its own input."""

    async def play(own: Any, context: Context) -> Any:
        return await role(await party(context, encrypts), own)

    return {name: partial(play, own) for name, own in inputs.items()}
