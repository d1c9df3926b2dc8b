"""A key as roles use it: arithmetic off the event loop, ciphertexts in and out of messages."""

from asyncio import to_thread
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, cast

from secure_vfl.crypto.scheme import Integers, Layout, LinearKey, PublicKey
from secure_vfl.errors import ProtocolError
from secure_vfl.net.channel import Channel
from secure_vfl.net.messages import Encrypted
from secure_vfl.protocols.witness import Receipt, Witness


class Sealed(NamedTuple):
    """An encrypted matrix in the scheme's own form."""

    value: Any
    layout: Layout


class Cipher:
    def __init__(self, key: PublicKey[Any], witness: Witness | None = None) -> None:
        self.key, self._witness = key, witness
        self._linear = cast(LinearKey[Any], key)  # The settings have checked the scheme's tier.

    def slots(self, bits: int) -> int:
        return self._linear.slots(bits)

    async def encrypt(
        self, values: Integers, bits: int, encrypt: Callable[[Integers, int], Any] | None = None
    ) -> Sealed:
        value = await to_thread(encrypt or self.key.encrypt, values, bits)
        return Sealed(value, Layout(values.shape[0], values.shape[1], bits))

    async def add(self, left: Sealed | None, right: Sealed) -> Sealed:
        if left is None:
            return right
        return Sealed(await to_thread(self.key.add, left.value, right.value), right.layout)

    async def scale_rows(self, weights: Integers, sealed: Sealed) -> Sealed:
        if (weights == 1).all():
            return sealed
        return Sealed(
            await to_thread(self._linear.scale_rows, weights, sealed.value), sealed.layout
        )

    async def tdot(self, matrix: Integers, sealed: Sealed) -> Sealed:
        value = await to_thread(self._linear.tdot, matrix, sealed.value)
        return Sealed(value, sealed.layout._replace(rows=matrix.shape[1]))

    async def mask(self, sealed: Sealed) -> tuple[Sealed, Callable[[bytes], Integers]]:
        value, unmask = await to_thread(self.key.mask, sealed.value)
        return Sealed(value, sealed.layout), unmask

    async def send(
        self, channels: Iterable[Channel], kind: type[Encrypted], sealed: Sealed
    ) -> None:
        data = await to_thread(self.key.export, sealed.value)
        for channel in channels:
            await channel.send(kind(self.key.size(sealed.layout).ciphertexts, data))

    async def receive(self, channel: Channel, kind: type[Encrypted], layout: Layout) -> Sealed:
        message = await channel.receive(kind)
        if message.ciphertexts != self.key.size(layout).ciphertexts:
            raise channel.breach(f"a {kind.__name__} of the wrong size")
        if self._witness:
            self._witness(Receipt(channel.own, channel.peer, kind, self.key, layout, message.data))
        try:
            return Sealed(await to_thread(self.key.load, message.data, layout), layout)
        except ProtocolError as error:
            raise channel.breach(f"a bad {kind.__name__} ({error})") from None

    async def receive_sum(
        self, channels: Iterable[Channel], kind: type[Encrypted], layout: Layout
    ) -> Sealed:
        first, *others = channels
        total = await self.receive(first, kind, layout)
        for channel in others:
            total = await self.add(total, await self.receive(channel, kind, layout))
        return total
