"""A role that runs the real protocol, but rewrites some of its messages on their way out."""

import asyncio
import itertools

import msgspec
from msgspec import structs

from secure_vfl.runtime import one_process

PATIENCE = 20  # Seconds. Without its guard, a role may wait for ever.


class Rewriting:
    def __init__(self, link, kind, rewrite, nth):
        self.read, self._link, self._kind, self._rewrite = link.read, link, kind, rewrite
        self._nth, self._count = nth, itertools.count()

    async def write(self, payload):
        if msgspec.msgpack.decode(payload)[0] == self._kind.__name__:
            message = msgspec.msgpack.decode(payload, type=self._kind)
            if self._nth in (None, next(self._count)):
                payload = msgspec.msgpack.encode(self._rewrite(message))
        await self._link.write(payload)


def misbehave(monkeypatch, sender, kind, script, to="", nth=None):
    """`script` takes a message and its sender's context, and gives the fields to replace.

    It applies to every role whose name starts with `sender`, towards those that start with `to`.
    """
    context_for, run_blocking = one_process.context_for, one_process.run_blocking

    def seated(job, declarations, name, links, *rest):
        def rewrite(message):
            return structs.replace(message, **script(message, context))

        for peer in links if name.startswith(sender) else ():
            links[peer] = (
                Rewriting(links[peer], kind, rewrite, nth) if peer.startswith(to) else links[peer]
            )
        context = context_for(job, declarations, name, links, *rest)
        return context

    monkeypatch.setattr(one_process, "context_for", seated)
    monkeypatch.setattr(
        one_process, "run_blocking", lambda x: run_blocking(asyncio.wait_for(x, PATIENCE))
    )
