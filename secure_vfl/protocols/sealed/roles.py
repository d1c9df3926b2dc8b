"""What a party has in hand, and how it reaches the others through the label party."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from secure_vfl.arrays import Words, views
from secure_vfl.crypto.randomness import Stream
from secure_vfl.crypto.scheme import SecretKey
from secure_vfl.net.channel import Channel
from secure_vfl.net.messages import Message
from secure_vfl.protocols.roles import BaseRole
from secure_vfl.runtime.cipher import Cipher
from secure_vfl.runtime.context import Context
from secure_vfl.runtime.transcript import Held

M = TypeVar("M", bound=Message)
BLOCK_WORDS = 1 << 21


class Shares(Message, frozen=True):
    """Integers modulo 2⁶⁴."""

    words: bytes


@dataclass(frozen=True)
class Party(BaseRole):
    """Its `ciphers` are every party's, in the order of the columns."""

    secrets: list[SecretKey[Any]]
    """Its own key, if the job needs any."""
    pads: Mapping[str, Stream] = field(repr=False)
    """At a partner, a stream that it shares with each other partner. Both read it in step."""

    @property
    def order(self) -> list[str]:
        return self.job.roster.order

    @property
    def place(self) -> int:
        return self.order.index(self.name)

    @property
    def has_label(self) -> bool:
        return self.name == self.order[-1]

    @property
    def is_first_partner(self) -> bool:
        return self.name == self.job.first_partner

    @property
    def other_partners(self) -> list[str]:
        """Those that hold no shares."""
        return [name for name in self.order[:-1] if name != self.job.first_partner]

    @property
    def secret(self) -> SecretKey[Any]:
        return self.secrets[0]

    def cipher_of(self, name: str) -> Cipher:
        return self.ciphers[self.order.index(name)]

    def towards(self, name: str) -> Channel:
        """The channel on which that party's messages come and go."""
        return self.context.channels[name if self.has_label else self.order[-1]]

    @property
    def label_party(self) -> Channel:
        return self.context.channels[self.order[-1]]

    def holds(self, what: str, values: Any) -> None:
        """Tells an audit, if one is running."""
        if self.context.transcript:
            self.context.transcript(Held(self.name, what, values))


async def exchange(context: Context, kind: type[M], own: M | Mapping[str, M]) -> dict[str, M]:
    """Every party sends the others one message, or one each. Gives those that came, by sender."""
    (*partners, label_party), me = context.job.roster.order, context.name
    order, same = [*partners, label_party], not isinstance(own, Mapping)
    others = {name: [x for x in order if x != name] for name in order}
    outgoing = own if isinstance(own, Mapping) else dict.fromkeys(others[me], own)
    if me != label_party:
        channel = context.channels[label_party]
        for name in others[me][: 1 if same else None]:
            await channel.send(outgoing[name])
        return {name: await channel.receive(kind) for name in others[me]}
    sent = {me: outgoing}
    for name in partners:
        came = [
            await context.channels[name].receive(kind) for _ in others[name][: 1 if same else None]
        ]
        sent[name] = dict(zip(others[name], came * len(order), strict=False))
    for name in partners:
        for sender in others[name]:
            await context.channels[name].send(sent[sender][name])
    return {name: sent[name][me] for name in partners}


async def from_everyone(context: Context, own: M) -> list[M]:
    """In the order of the columns, with its own."""
    came = await exchange(context, type(own), own)
    return [came.get(name, own) for name in context.job.roster.order]


async def send_words(channel: Channel, words: Words) -> None:
    for block in views(words.ravel(), BLOCK_WORDS):
        await channel.send(Shares(block.tobytes()))


async def receive_words(channel: Channel, count: int) -> Words:
    words = np.empty(count, np.uint64)
    for block in views(words, BLOCK_WORDS):
        data = (await channel.receive(Shares)).words
        if len(data) != block.nbytes:
            raise channel.breach("the wrong number of shares")
        block[:] = np.frombuffer(data, np.uint64)
    return words
