"""The key holder makes a fresh key for each job, and the server passes the public half on."""

import secrets
from asyncio import to_thread

from secure_vfl.crypto.registry import find_scheme
from secure_vfl.crypto.scheme import Scheme
from secure_vfl.net.messages import Message
from secure_vfl.protocols.cipher import Cipher
from secure_vfl.protocols.roles import KeyHolder, Party, Seat, Server
from secure_vfl.protocols.views import Declaration, Who
from secure_vfl.settings import KEY_HOLDER, SERVER


class PublicKeys(Message, frozen=True):
    run: str
    key: bytes


DECLARATION = Declaration({Who.SERVER | Who.PARTY: (PublicKeys,)})


def _scheme(seat: Seat) -> Scheme:
    return find_scheme(seat.job.settings.scheme)(seat.job.settings.key_bits)


async def key_holder(seat: Seat) -> KeyHolder:
    secret = await to_thread(_scheme(seat).generate)
    await seat.channels[SERVER].send(PublicKeys(secrets.token_hex(16), secret.public.to_bytes()))
    return KeyHolder(seat, Cipher(secret.public), secret)


async def server(seat: Seat) -> Server:
    seat.meter.enter("setup", "making keys")
    keys = await seat.channels[KEY_HOLDER].receive(PublicKeys)
    me = Server(seat, Cipher(_scheme(seat).load_public(keys.key)))
    await me.tell_parties(keys)
    return me


async def party(seat: Seat) -> Party:
    keys = await seat.channels[SERVER].receive(PublicKeys)
    return Party(seat, Cipher(_scheme(seat).load_public(keys.key)), keys.run)
