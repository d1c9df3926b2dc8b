"""A seed that each party shares with the key holder alone, and messages under its pads.

The seed travels under the job's own scheme, so the pads are as hard to break as that is.
"""

import math
from asyncio import to_thread
from functools import reduce
from operator import add

import msgspec
import numpy as np

from secure_vfl.arrays import blocks, span
from secure_vfl.crypto.modular import Cells, Modular
from secure_vfl.crypto.randomness import KEY_BYTES, fresh_key
from secure_vfl.crypto.scheme import Integers, Layout
from secure_vfl.crypto.signatures import SIGNATURE_BYTES
from secure_vfl.net.channel import Channel
from secure_vfl.net.messages import Encrypted, Message, Padded
from secure_vfl.protocols.mediated.roles import KeyHolder, Party, Role, Server
from secure_vfl.runtime.costs import Costs

LAYOUT = Layout(1, KEY_BYTES // 4, 32 + 1)
PIECE_BYTES = 1 << 22


class Seed(Encrypted, frozen=True):
    """[[σ_j]], in words of 32 bits."""


class SeedSignature(Message, frozen=True):
    value: bytes


def _statement(me: Role, sent: Seed) -> bytes:
    return msgspec.msgpack.encode([me.run, sent])


def seed_from(words: Integers) -> bytes:
    return (words % (1 << 32)).astype("<u4").tobytes()


async def party(me: Party) -> bytes:
    """Makes a fresh seed, and sends it encrypted and signed."""
    words = np.frombuffer(seed := fresh_key(), "<u4").astype(np.int64)[None]
    sent = await me.cipher.message(Seed, await me.cipher.encrypt(words, LAYOUT.bits))
    await me.server.send(sent)
    await me.server.send(SeedSignature(me.context.credentials.sign(_statement(me, sent))))
    return seed


async def server(me: Server) -> None:
    """Passes the seeds on, unread."""
    for channel in me.parties:
        await me.cipher.load(channel, sent := await channel.receive(Seed), LAYOUT, channel.peer)
        await me.key_holder.send(sent)
        await me.key_holder.send(await channel.receive(SeedSignature))


async def key_holder(me: KeyHolder) -> list[bytes]:
    """Gives each party's seed. One of the server's own making would open that party's pads."""
    found = []
    for name in me.job.roster.order:
        sent, signature = await me.server.receive(Seed), await me.server.receive(SeedSignature)
        me.context.credentials.verify(name, _statement(me, sent), signature.value)
        if signature.value in me.seeds_seen:
            raise me.server.breach("the seed of an earlier fit")
        me.seeds_seen.add(signature.value)
        encrypted = await me.cipher.load(me.server, sent, LAYOUT, name)
        found.append(seed_from(await to_thread(me.secret(me.cipher).decrypt, encrypted.value)))
    return found


def cost(costs: Costs) -> None:
    costs.work(costs.cipher, "encrypt", LAYOUT, costs.parties)
    costs.send(costs.cipher, Seed, LAYOUT, 2 * costs.parties)
    costs.note(SeedSignature(bytes(SIGNATURE_BYTES)), 2 * costs.parties)
    costs.work(costs.cipher, "decrypt", LAYOUT, costs.parties)
    costs.wait(2)


async def send(channel: Channel, kind: type[Padded], cells: Cells) -> None:
    flat = cells.reshape(-1)
    for piece in blocks(len(flat), PIECE_BYTES):
        await channel.send(kind(flat[piece].tobytes()))


async def receive_cells(channel: Channel, kind: type[Padded], *shape: int) -> Cells:
    flat = np.empty(math.prod(shape), np.uint8)
    for piece in blocks(len(flat), PIECE_BYTES):
        if len(data := (await channel.receive(kind)).data) != span(piece):
            raise channel.breach(f"a {kind.__name__} of the wrong size")
        flat[piece] = np.frombuffer(data, np.uint8)
    return flat.reshape(shape)


async def receive_sum(channels: list[Channel], kind: type[Padded], *shape: int) -> Modular:
    """The shape ends with the width."""
    return reduce(add, [Modular.from_cells(await receive_cells(x, kind, *shape)) for x in channels])


def send_cost(costs: Costs, kind: type[Padded], length: int, copies: int = 1) -> None:
    for piece in blocks(length, PIECE_BYTES):
        costs.note(kind(b""), copies, span(piece))
