"""The one secure sum: parties encrypt, the server adds, and one role learns the total."""

from asyncio import to_thread
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from secure_vfl.arrays import Floats, blocks, span
from secure_vfl.crypto.fixed_point import bits_for, dequantise, quantise
from secure_vfl.crypto.scheme import Integers, Layout
from secure_vfl.errors import CapacityError
from secure_vfl.net.channel import Channel
from secure_vfl.net.messages import Encrypted, Message
from secure_vfl.protocols.mediated.roles import KeyHolder, Party, Role, Server
from secure_vfl.runtime.cipher import Cipher, Ciphertexts
from secure_vfl.runtime.costs import Costs, Operation
from secure_vfl.runtime.transcript import Contribution, Opening, Unmasking
from secure_vfl.runtime.views import Declaration, Who

BLOCK_VALUES = 1 << 15


class Masked(Encrypted, frozen=True):
    """Values under a mask, for the key holder to decrypt."""


class Opened(Message, frozen=True):
    data: bytes


DECLARATION = Declaration({Who.KEY_HOLDER: (Masked,), Who.SERVER | Who.LABEL_PARTY: (Opened,)})


async def _unmasked(me: Role, channel: Channel, unmask: Callable[[bytes], Integers]) -> Integers:
    reply = (await channel.receive(Opened)).data
    values = await to_thread(unmask, reply)
    if transcript := me.context.transcript:
        transcript(Unmasking(me.name, reply, values))
    return values


async def reveal(me: Server, cipher: Cipher, encrypted: Ciphertexts) -> Integers:
    """Has a matrix decrypted under a mask, so the key holder learns only its size."""
    masked, unmask = await cipher.mask(encrypted)
    await cipher.send([me.key_holder], Masked, masked)
    return await _unmasked(me, me.key_holder, unmask)


async def open_masked(
    me: KeyHolder, cipher: Cipher, layout: Layout, noise: Integers | None = None
) -> None:
    """The key holder's side of `reveal`. Any `noise` is added before it decrypts."""
    masked = await cipher.receive(me.server, Masked, layout)
    if noise is not None:
        masked = await cipher.add(masked, await cipher.encrypt(noise, layout.bits))
    reply = await to_thread((secret := me.secret(cipher)).open, masked.value)
    if transcript := me.context.transcript:
        transcript(Opening(me.name, reply, layout.bits, partial(secret.every_slot, masked.value)))
    await me.server.send(Opened(reply))


def reveal_cost(costs: Costs, cipher: Cipher, layout: Layout, export: Operation) -> None:
    costs.work(cipher, export, layout)
    costs.send(cipher, Masked, layout)
    costs.work(cipher, "decrypt", layout)
    costs.note(Opened(b""), payload=cipher.key.size(layout).opened_bytes)
    costs.wait(2)


@dataclass(frozen=True)
class SecureSum:
    """A sum of one vector from each party. Every role builds it alike from public numbers."""

    kind: type[Encrypted]
    length: int
    bound: float
    """On the magnitude of each party's values."""
    fraction_bits: int
    step: float = 0
    """If given, each party rounds to a multiple of this instead, and sends the whole number."""

    @property
    def unit(self) -> float:
        """The last place."""
        return self.step or 2.0**-self.fraction_bits

    def _quantise(self, values: Floats) -> Integers:
        return quantise(values / self.unit, 0)

    def _dequantise(self, whole: Integers) -> Floats:
        return self.unit * dequantise(whole, 0)

    def rounded(self, values: Floats) -> Floats:
        """What a party's values count as in the total."""
        return self._dequantise(self._quantise(values))

    def bits(self, parties: int) -> int:
        largest = parties * (self.bound / (self.step or 1) + 1)
        return bits_for(largest, 0 if self.step else self.fraction_bits)

    def blocks(self, parties: int) -> Iterator[tuple[slice, Layout]]:
        for block in blocks(self.length, BLOCK_VALUES):
            yield block, Layout(1, span(block), self.bits(parties))

    def whole(self, me: Party, values: Floats, block: slice = slice(None)) -> Integers:
        """A party's values, which must be within the bound, as the integers that are added."""
        if not (np.abs(values[block]) <= self.bound).all():
            raise CapacityError(
                f"{me.name}: a value of {self.kind.__name__} is beyond its agreed bound",
                "look for a cell that is far outside its column's usual range",
            )
        if (transcript := me.context.transcript) and not block.start:
            transcript(Contribution(me.name, self.kind, values))
        return self._quantise(values[block])

    async def _encrypt(
        self, me: Party, values: Floats, block: slice, layout: Layout
    ) -> Ciphertexts:
        return await me.sums.encrypt(self.whole(me, values, block)[None], layout.bits)

    def decoded(self, me: Role, *parts: Integers) -> Floats:
        """The total, from the sums of those integers, block by block."""
        values = [self._dequantise(part.ravel()) for part in parts]
        return me.decrypted(self.kind, np.concatenate([[], *values]))

    def cost(self, costs: Costs, learner: Who = Who.SERVER) -> None:
        sums, parties = costs.sums, costs.parties
        for _, layout in self.blocks(parties):
            costs.work(sums, "encrypt", layout, parties + (learner == Who.LABEL_PARTY))
            costs.send(sums, self.kind, layout, parties)
            costs.work(sums, "add", layout, parties - 1)
            if learner == Who.KEY_HOLDER:
                costs.work(sums, "encrypt", layout)
                costs.send(sums, self.kind, layout)
                costs.work(sums, "decrypt", layout)
            else:
                reveal_cost(costs, sums, layout, "encrypt")
            if learner == Who.LABEL_PARTY:
                costs.note(Opened(b""), payload=sums.key.size(layout).opened_bytes)
            costs.wait(1 + (learner != Who.SERVER))

    async def contribute(self, me: Party, values: Floats) -> None:
        """Encrypts a party's vector, which must be within the bound, and sends it to the server."""
        for block, layout in self.blocks(me.party_count):
            encrypted = await self._encrypt(me, values, block, layout)
            await me.sums.send([me.server], self.kind, encrypted)

    async def open(self, me: KeyHolder) -> None:
        """The key holder's part when the server or the label party is to learn the total."""
        for _, layout in self.blocks(me.party_count):
            await open_masked(me, me.sums, layout)

    async def collect(self, me: Server) -> Floats:
        """The server adds the parties' vectors, and learns their total."""
        parts = []
        for _, layout in self.blocks(me.party_count):
            total = await me.sums.receive_sum(me.parties, self.kind, layout)
            parts.append(await reveal(me, me.sums, total))
        return self.decoded(me, *parts)

    async def contribute_and_learn(self, me: Party, values: Floats) -> Floats:
        """The label party masks its own part, so that it alone can read the opened total."""
        parts = []
        for block, layout in self.blocks(me.party_count):
            masked, unmask = await me.sums.mask(await self._encrypt(me, values, block, layout))
            await me.sums.send([me.server], self.kind, masked)
            parts.append(await _unmasked(me, me.server, unmask))
        return self.decoded(me, *parts)

    async def relay(self, me: Server) -> None:
        """The server's side of `contribute_and_learn`, in which it sees only noise."""
        for _, layout in self.blocks(me.party_count):
            total = await me.sums.receive_sum(me.parties, self.kind, layout)
            await me.sums.send([me.key_holder], Masked, total)
            await me.parties[-1].send(await me.key_holder.receive(Opened))

    async def forward(self, me: Server) -> None:
        """The server adds the parties' vectors, and passes the total on for the key holder."""
        for _, layout in self.blocks(me.party_count):
            total = await me.sums.receive_sum(me.parties, self.kind, layout)
            await me.sums.send([me.key_holder], self.kind, total)

    async def decrypt(self, me: KeyHolder) -> Floats:
        """The key holder learns the total that the server forwards."""
        parts = []
        for _, layout in self.blocks(me.party_count):
            total = await me.sums.receive(me.server, self.kind, layout)
            parts.append(await to_thread(me.secret(me.sums).decrypt, total.value))
        return self.decoded(me, *parts)
