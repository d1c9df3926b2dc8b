"""The one secure sum: parties encrypt, the server adds, and one role learns the total."""

from asyncio import to_thread
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from secure_vfl.arrays import Floats, blocks, span
from secure_vfl.crypto.fixed_point import bits_for, dequantise, quantise
from secure_vfl.crypto.scheme import Integers, Layout
from secure_vfl.errors import CapacityError
from secure_vfl.net.messages import Encrypted, Message
from secure_vfl.protocols.cipher import Cipher, Sealed
from secure_vfl.protocols.roles import KeyHolder, Party, Role, Server
from secure_vfl.protocols.views import Declaration, Who

BLOCK_VALUES = 1 << 15


class Masked(Encrypted, frozen=True):
    pass


class Opened(Message, frozen=True):
    data: bytes


DECLARATION = Declaration({Who.KEY_HOLDER: (Masked,), Who.SERVER | Who.LABEL_PARTY: (Opened,)})


async def reveal(me: Server, cipher: Cipher, sealed: Sealed) -> Integers:
    """Has a matrix decrypted under a mask, so the key holder learns only its size."""
    masked, unmask = await cipher.mask(sealed)
    await cipher.send([me.key_holder], Masked, masked)
    return await to_thread(unmask, (await me.key_holder.receive(Opened)).data)


async def open_masked(me: KeyHolder, layout: Layout) -> None:
    masked = await me.cipher.receive(me.server, Masked, layout)
    await me.server.send(Opened(await to_thread(me.secret.open, masked.value)))


@dataclass(frozen=True)
class SecureSum:
    """A sum of one vector from each party. Every role builds it alike from public numbers."""

    kind: type[Encrypted]
    length: int
    bound: float
    """On the magnitude of each party's values."""
    fraction_bits: int

    def blocks(self, parties: int) -> Iterator[tuple[slice, Layout]]:
        bits = bits_for(parties * (self.bound + 1), self.fraction_bits)
        for block in blocks(self.length, BLOCK_VALUES):
            yield block, Layout(1, span(block), bits)

    def _blocks(self, me: Role) -> Iterator[tuple[slice, Layout]]:
        return self.blocks(me.party_count)

    async def _encrypt(self, me: Party, values: Floats, layout: Layout) -> Sealed:
        if not (np.abs(values) <= self.bound).all():
            raise CapacityError(
                f"{me.seat.name}: a value of {self.kind.__name__} is beyond its agreed bound",
                "look for a cell that is far outside its column's usual range",
            )
        return await me.cipher.encrypt(quantise(values[None], self.fraction_bits), layout.bits)

    def _decode(self, parts: list[Integers]) -> Floats:
        return np.concatenate([[], *(dequantise(part[0], self.fraction_bits) for part in parts)])

    async def contribute(self, me: Party, values: Floats) -> None:
        for block, layout in self._blocks(me):
            sealed = await self._encrypt(me, values[block], layout)
            await me.cipher.send([me.server], self.kind, sealed)

    async def open(self, me: KeyHolder) -> None:
        """The key holder's part when the server or the label party is to learn the total."""
        for _, layout in self._blocks(me):
            await open_masked(me, layout)

    # The server learns the total.

    async def collect(self, me: Server) -> Floats:
        parts = []
        for _, layout in self._blocks(me):
            total = await me.cipher.receive_sum(me.parties, self.kind, layout)
            parts.append(await reveal(me, me.cipher, total))
        return self._decode(parts)

    # The label party learns it: it masks its own share, so the server opens only noise.

    async def contribute_and_learn(self, me: Party, values: Floats) -> Floats:
        parts = []
        for block, layout in self._blocks(me):
            masked, unmask = await me.cipher.mask(await self._encrypt(me, values[block], layout))
            await me.cipher.send([me.server], self.kind, masked)
            parts.append(await to_thread(unmask, (await me.server.receive(Opened)).data))
        return self._decode(parts)

    async def relay(self, me: Server) -> None:
        for _, layout in self._blocks(me):
            total = await me.cipher.receive_sum(me.parties, self.kind, layout)
            await me.cipher.send([me.key_holder], Masked, total)
            await me.parties[-1].send(await me.key_holder.receive(Opened))

    # The key holder learns it.

    async def forward(self, me: Server) -> None:
        for _, layout in self._blocks(me):
            total = await me.cipher.receive_sum(me.parties, self.kind, layout)
            await me.cipher.send([me.key_holder], self.kind, total)

    async def decrypt(self, me: KeyHolder) -> Floats:
        parts = []
        for _, layout in self._blocks(me):
            total = await me.cipher.receive(me.server, self.kind, layout)
            parts.append(await to_thread(me.secret.decrypt, total.value))
        return self._decode(parts)
