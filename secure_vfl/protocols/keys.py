"""The key holder makes fresh keys for each job and signs them. The server passes them on.

Every party and the key holder put a nonce into the run's name, and every signature covers that
name. So the server cannot pass them anything that was signed in an earlier run.
"""

import hashlib
import secrets
from asyncio import to_thread
from typing import Annotated

import msgspec

from secure_vfl.crypto.signatures import SIGNATURE_BYTES
from secure_vfl.net.channel import Channel
from secure_vfl.net.messages import Message
from secure_vfl.protocols.bill import Bill
from secure_vfl.protocols.cipher import Cipher
from secure_vfl.protocols.roles import KeyHolder, Party, Seat, Server
from secure_vfl.protocols.views import Declaration, Who
from secure_vfl.settings import KEY_HOLDER, SERVER

NONCE_BYTES, RUN_BYTES = 16, 16
NonceBytes = Annotated[bytes, msgspec.Meta(min_length=NONCE_BYTES, max_length=NONCE_BYTES)]


class Nonce(Message, frozen=True):
    value: NonceBytes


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


def _run_name(nonces: list[bytes]) -> str:
    return hashlib.sha256(b"".join(nonces)).digest()[:RUN_BYTES].hex()


def _statement(seat: Seat, run: str, keys: list[bytes]) -> bytes:
    return msgspec.msgpack.encode([seat.job, run, keys], order="deterministic")


def _verify(seat: Seat, signer: str, run: str, signed: PublicKeys | Introduction) -> None:
    seat.credentials.verify(signer, _statement(seat, run, signed.keys), signed.signature)


async def _receive_keys(seat: Seat, channel: Channel) -> tuple[PublicKeys, list[Cipher]]:
    public = await channel.receive(PublicKeys)
    _verify(seat, KEY_HOLDER, _run_name(public.nonces), public)
    if len(public.keys) != len(seat.schemes):
        raise channel.breach("the keys of another kind of job")
    pairs = zip(seat.schemes, public.keys, strict=True)
    return public, [Cipher(scheme.load_public(key), seat.witness) for scheme, key in pairs]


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
    theirs = (await seat.channels[SERVER].receive(Nonces)).parties  # 1.
    nonces = [*theirs, secrets.token_bytes(NONCE_BYTES)]
    me = KeyHolder(seat, [Cipher(secret.public) for secret in private], _run_name(nonces), private)
    keys = [secret.public.to_bytes() for secret in private]
    signature = seat.credentials.sign(_statement(seat, me.run, keys))
    await me.server.send(PublicKeys(nonces, keys, signature))  # 2.
    _meet(seat, me.run, me.ciphers, await me.server.receive(Introductions))  # 3.
    return me


async def server(seat: Seat) -> Server:
    seat.meter.enter("setup", "making keys")
    nonces = [(await seat.channels[name].receive(Nonce)).value for name in seat.job.roster.order]
    await seat.channels[KEY_HOLDER].send(Nonces(nonces))  # 1.
    public, ciphers = await _receive_keys(seat, seat.channels[KEY_HOLDER])
    me = Server(seat, ciphers, _run_name(public.nonces))
    await me.tell_parties(public)  # 2.
    introductions = Introductions([await channel.receive(Introduction) for channel in me.parties])
    _meet(seat, me.run, ciphers, introductions)
    await me.tell_everyone(introductions)  # 3.
    return me


async def party(seat: Seat) -> Party:
    await seat.channels[SERVER].send(nonce := Nonce(secrets.token_bytes(NONCE_BYTES)))  # 1.
    public, ciphers = await _receive_keys(seat, seat.channels[SERVER])  # 2.
    me = Party(seat, ciphers, _run_name(public.nonces))
    if nonce.value not in public.nonces:
        raise me.server.breach("keys that were signed for another run")
    keys = [cipher.key.introduce() for cipher in ciphers]
    await me.server.send(Introduction(keys, seat.credentials.sign(_statement(seat, me.run, keys))))
    _meet(seat, me.run, ciphers, await me.server.receive(Introductions))  # 3.
    return me


def cost(bill: Bill) -> None:
    keys, signature = [cipher.key for cipher in bill.ciphers], bytes(SIGNATURE_BYTES)
    nonces = [bytes(NONCE_BYTES)] * (bill.parties + 1)
    bill.note(Nonce(nonces[0]), bill.parties)
    bill.note(Nonces(nonces[1:]))
    public = PublicKeys(nonces, [key.to_bytes() for key in keys], signature)
    own = Introduction([key.introduce() for key in keys], signature)
    bill.note(public, bill.parties + 1)
    bill.note(own, bill.parties)
    bill.note(Introductions([own] * bill.parties), bill.parties + 1)
    bill.wait(6)
