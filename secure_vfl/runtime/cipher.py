"""A key as roles use it: arithmetic off the event loop, ciphertexts in and out of messages."""

from asyncio import to_thread
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeVar, cast

from secure_vfl.crypto.scheme import Integers, Layout, LinearKey, PublicKey
from secure_vfl.errors import ProtocolError
from secure_vfl.net.channel import Channel
from secure_vfl.net.messages import Encrypted
from secure_vfl.runtime.transcript import Receipt, Transcript

E = TypeVar("E", bound=Encrypted)


class Ciphertexts(NamedTuple):
    """An encrypted matrix in the scheme's own form."""

    value: Any
    layout: Layout


class Cipher:
    def __init__(self, key: PublicKey[Any], transcript: Transcript | None = None) -> None:
        self.key, self._transcript = key, transcript
        self._linear = cast(LinearKey[Any], key)  # The settings have checked the scheme's tier.

    def slots(self, bits: int) -> int:
        return self._linear.slots(bits)

    async def encrypt(
        self, values: Integers, bits: int, encrypt: Callable[[Integers, int], Any] | None = None
    ) -> Ciphertexts:
        value = await to_thread(encrypt or self.key.encrypt, values, bits)
        return Ciphertexts(value, Layout(values.shape[0], values.shape[1], bits))

    async def add(self, left: Ciphertexts | None, right: Ciphertexts) -> Ciphertexts:
        if left is None:
            return right
        return Ciphertexts(await to_thread(self.key.add, left.value, right.value), right.layout)

    async def scale_rows(self, weights: Integers, encrypted: Ciphertexts) -> Ciphertexts:
        if (weights == 1).all():
            return encrypted
        return Ciphertexts(
            await to_thread(self._linear.scale_rows, weights, encrypted.value), encrypted.layout
        )

    async def tdot(self, matrix: Integers, encrypted: Ciphertexts) -> Ciphertexts:
        value = await to_thread(self._linear.tdot, matrix, encrypted.value)
        return Ciphertexts(value, encrypted.layout._replace(rows=matrix.shape[1]))

    async def mask(self, encrypted: Ciphertexts) -> tuple[Ciphertexts, Callable[[bytes], Integers]]:
        value, unmask = await to_thread(self.key.mask, encrypted.value)
        return Ciphertexts(value, encrypted.layout), unmask

    async def message(self, kind: type[E], encrypted: Ciphertexts) -> E:
        data = await to_thread(self.key.export, encrypted.value)
        return kind(self.key.size(encrypted.layout).ciphertexts, data)

    async def send(
        self, channels: Iterable[Channel], kind: type[Encrypted], encrypted: Ciphertexts
    ) -> None:
        message = await self.message(kind, encrypted)
        for channel in channels:
            await channel.send(message)

    async def receive(self, channel: Channel, kind: type[Encrypted], layout: Layout) -> Ciphertexts:
        return await self.load(channel, await channel.receive(kind), layout, channel.peer)

    async def load(
        self, channel: Channel, message: Encrypted, layout: Layout, sender: str
    ) -> Ciphertexts:
        """The channel's peer sent it, or passed it on."""
        kind = type(message)
        if message.ciphertexts != self.key.size(layout).ciphertexts:
            raise channel.breach(f"a {kind.__name__} of the wrong size")
        if self._transcript:
            self._transcript(Receipt(channel.own, sender, kind, self.key, layout, message.data))
        try:
            return Ciphertexts(await to_thread(self.key.load, message.data, layout), layout)
        except ProtocolError as error:
            raise channel.breach(f"a bad {kind.__name__} ({error})") from None

    async def receive_sum(
        self, channels: Iterable[Channel], kind: type[Encrypted], layout: Layout
    ) -> Ciphertexts:
        first, *others = channels
        total = await self.receive(first, kind, layout)
        for channel in others:
            total = await self.add(total, await self.receive(channel, kind, layout))
        return total
