"""The key holder makes fresh keys for each job and signs them. The server passes them on."""

import secrets
from asyncio import to_thread

import msgspec

from secure_vfl.crypto.signatures import SIGNATURE_BYTES
from secure_vfl.net.channel import Channel
from secure_vfl.net.messages import Message
from secure_vfl.protocols.bill import Bill
from secure_vfl.protocols.cipher import Cipher
from secure_vfl.protocols.roles import KeyHolder, Party, Seat, Server
from secure_vfl.protocols.views import Declaration, Who
from secure_vfl.settings import KEY_HOLDER, SERVER

RUN_BYTES = 16


class PublicKeys(Message, frozen=True):
    run: str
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
        Who.SERVER: (Introduction,),
        Who.PARTY | Who.KEY_HOLDER: (Introductions,),
    }
)


def _statement(seat: Seat, run: str, keys: list[bytes]) -> bytes:
    return msgspec.msgpack.encode([seat.job, run, keys], order="deterministic")


def _verify(seat: Seat, signer: str, run: str, signed: PublicKeys | Introduction) -> None:
    seat.credentials.verify(signer, _statement(seat, run, signed.keys), signed.signature)


async def _receive_keys(seat: Seat, channel: Channel) -> tuple[PublicKeys, list[Cipher]]:
    public = await channel.receive(PublicKeys)
    _verify(seat, KEY_HOLDER, public.run, public)
    if len(public.keys) != len(seat.schemes):
        raise channel.breach("the keys of another kind of job")
    pairs = zip(seat.schemes, public.keys, strict=True)
    return public, [Cipher(scheme.load_public(key)) for scheme, key in pairs]


def _meet(seat: Seat, run: str, ciphers: list[Cipher], introductions: Introductions) -> None:
    parties, order = introductions.parties, seat.job.roster.order
    if [len(own.keys) for own in parties] != [len(ciphers)] * len(order):
        raise next(iter(seat.channels.values())).breach("the wrong number of introductions")
    for name, own in zip(order, parties, strict=True):
        _verify(seat, name, run, own)
    for k, cipher in enumerate(ciphers):
        cipher.key.meet([own.keys[k] for own in parties])


async def key_holder(seat: Seat) -> KeyHolder:
    private = [await to_thread(scheme.generate) for scheme in seat.schemes]
    run, keys = secrets.token_hex(RUN_BYTES), [secret.public.to_bytes() for secret in private]
    me = KeyHolder(seat, [Cipher(secret.public) for secret in private], private)
    await me.server.send(PublicKeys(run, keys, seat.credentials.sign(_statement(seat, run, keys))))
    _meet(seat, run, me.ciphers, await me.server.receive(Introductions))
    return me


async def server(seat: Seat) -> Server:
    seat.meter.enter("setup", "making keys")
    public, ciphers = await _receive_keys(seat, seat.channels[KEY_HOLDER])
    me = Server(seat, ciphers)
    await me.tell_parties(public)
    introductions = Introductions([await channel.receive(Introduction) for channel in me.parties])
    _meet(seat, public.run, ciphers, introductions)
    await me.tell_everyone(introductions)
    return me


async def party(seat: Seat) -> Party:
    public, ciphers = await _receive_keys(seat, seat.channels[SERVER])
    me, keys = Party(seat, ciphers, public.run), [cipher.key.introduce() for cipher in ciphers]
    await me.server.send(Introduction(keys, seat.credentials.sign(_statement(seat, me.run, keys))))
    _meet(seat, me.run, ciphers, await me.server.receive(Introductions))
    return me


def cost(bill: Bill) -> None:
    keys, signature = [cipher.key for cipher in bill.ciphers], bytes(SIGNATURE_BYTES)
    public = PublicKeys("00" * RUN_BYTES, [key.to_bytes() for key in keys], signature)
    own = Introduction([key.introduce() for key in keys], signature)
    bill.note(public, bill.parties + 1)
    bill.note(own, bill.parties)
    bill.note(Introductions([own] * bill.parties), bill.parties + 1)
    bill.wait(4)
