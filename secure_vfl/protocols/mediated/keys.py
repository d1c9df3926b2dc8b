"""The key holder makes fresh keys for each job and signs them. The server passes them on.

Every party and the key holder put a nonce into the run's name, and every signature covers that
name. So the server cannot pass them anything that was signed in an earlier run.
"""

from asyncio import to_thread
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from secure_vfl.crypto.signatures import SIGNATURE_BYTES
from secure_vfl.net.channel import Channel
from secure_vfl.net.messages import Message
from secure_vfl.net.nonces import NONCE_BYTES, Nonce, NonceBytes, fresh_nonce, run_name
from secure_vfl.programs import KEY_HOLDER, SERVER
from secure_vfl.protocols.mediated.roles import KeyHolder, Party, Server
from secure_vfl.protocols.roles import statement
from secure_vfl.runtime.cipher import Cipher
from secure_vfl.runtime.context import Context, RoleFunction
from secure_vfl.runtime.costs import Costs
from secure_vfl.runtime.views import Declaration, Who


class Nonces(Message, frozen=True):
    parties: list[NonceBytes]


class PublicKeys(Message, frozen=True):
    nonces: list[NonceBytes]
    """The parties', then the key holder's."""
    keys: list[bytes]
    signature: bytes


class Introduction(Message, frozen=True):
    keys: list[bytes]
    signature: bytes


class Introductions(Message, frozen=True):
    parties: list[Introduction]


DECLARATION = Declaration(
    {
        Who.SERVER | Who.PARTY: (PublicKeys,),
        Who.SERVER: (Nonce, Introduction),
        Who.KEY_HOLDER: (Nonces,),
        Who.PARTY | Who.KEY_HOLDER: (Introductions,),
    }
)


def _verify(context: Context, signer: str, run: str, signed: PublicKeys | Introduction) -> None:
    context.credentials.verify(signer, statement(context, run, signed.keys), signed.signature)


async def _receive_keys(context: Context, channel: Channel) -> tuple[PublicKeys, list[Cipher]]:
    public = await channel.receive(PublicKeys)
    _verify(context, KEY_HOLDER, run_name(public.nonces), public)
    if len(public.keys) != len(context.schemes):
        raise channel.breach("the keys of another kind of job")
    pairs = zip(context.schemes, public.keys, strict=True)
    return public, [Cipher(scheme.load_public(key), context.transcript) for scheme, key in pairs]


def _meet(context: Context, run: str, ciphers: list[Cipher], introductions: Introductions) -> None:
    parties, order = introductions.parties, context.job.roster.order
    if [len(own.keys) for own in parties] != [len(ciphers)] * len(order):
        raise next(iter(context.channels.values())).breach("the wrong number of introductions")
    for name, own in zip(order, parties, strict=True):
        _verify(context, name, run, own)
    for k, cipher in enumerate(ciphers):
        cipher.key.meet([own.keys[k] for own in parties])


async def key_holder(context: Context) -> KeyHolder:
    """Makes this run's keys and signs their public halves. The secret halves stay in its role."""
    private = [await to_thread(scheme.generate) for scheme in context.schemes]
    # 1. Nonces
    theirs = (await context.channels[SERVER].receive(Nonces)).parties
    nonces = [*theirs, fresh_nonce()]
    me = KeyHolder(
        context, run_name(nonces), [Cipher(secret.public) for secret in private], private
    )
    # 2. Public keys
    keys = [secret.public.to_bytes() for secret in private]
    signature = context.credentials.sign(statement(context, me.run, keys))
    await me.server.send(PublicKeys(nonces, keys, signature))
    # 3. Introductions
    _meet(context, me.run, me.ciphers, await me.server.receive(Introductions))
    return me


async def server(context: Context) -> Server:
    """Gathers the nonces, and passes on the keys and the introductions, all checked."""
    context.meter.enter("setup", "making keys")
    # 1. Nonces
    nonces = [
        (await context.channels[name].receive(Nonce)).value for name in context.job.roster.order
    ]
    await context.channels[KEY_HOLDER].send(Nonces(nonces))
    # 2. Public keys
    public, ciphers = await _receive_keys(context, context.channels[KEY_HOLDER])
    me = Server(context, run_name(public.nonces), ciphers)
    await me.tell_parties(public)
    # 3. Introductions
    introductions = Introductions([await channel.receive(Introduction) for channel in me.parties])
    _meet(context, me.run, ciphers, introductions)
    await me.tell_everyone(introductions)
    return me


async def party(context: Context) -> Party:
    """Takes only keys that the key holder signed for this very run."""
    # 1. Nonces
    await context.channels[SERVER].send(nonce := Nonce(fresh_nonce()))
    # 2. Public keys
    public, ciphers = await _receive_keys(context, context.channels[SERVER])
    me = Party(context, run_name(public.nonces), ciphers)
    if nonce.value not in public.nonces:
        raise me.server.breach("keys that were signed for another run")
    # 3. Introductions
    keys = [cipher.key.introduce() for cipher in ciphers]
    await me.server.send(
        Introduction(keys, context.credentials.sign(statement(context, me.run, keys)))
    )
    _meet(context, me.run, ciphers, await me.server.receive(Introductions))
    return me


def after_keys(
    at_server: Callable[[Server], Awaitable[Any]],
    at_key_holder: Callable[[KeyHolder], Awaitable[Any]],
    at_parties: Mapping[str, Callable[[Party], Awaitable[Any]]],
) -> dict[str, RoleFunction]:
    """Each role's function for a whole job, since every job starts with its keys."""

    async def play(context: Context) -> Any:
        if context.name == SERVER:
            return await at_server(await server(context))
        if context.name == KEY_HOLDER:
            return await at_key_holder(await key_holder(context))
        return await at_parties[context.name](await party(context))

    return dict.fromkeys([SERVER, KEY_HOLDER, *at_parties], play)


def cost(costs: Costs) -> None:
    keys, signature = [cipher.key for cipher in costs.ciphers], bytes(SIGNATURE_BYTES)
    nonces = [bytes(NONCE_BYTES)] * (costs.parties + 1)
    costs.note(Nonce(nonces[0]), costs.parties)
    costs.note(Nonces(nonces[1:]))
    public = PublicKeys(nonces, [key.to_bytes() for key in keys], signature)
    own = Introduction([key.introduce() for key in keys], signature)
    costs.note(public, costs.parties + 1)
    costs.note(own, costs.parties)
    costs.note(Introductions([own] * costs.parties), costs.parties + 1)
    costs.wait(6)
