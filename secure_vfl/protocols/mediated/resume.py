"""Going on after a break. Only the server keeps state; keys, masks and shuffles are all new."""

import hashlib
from asyncio import to_thread

import msgspec

from secure_vfl.net.messages import Message
from secure_vfl.protocols.mediated.roles import Client, Party, Server
from secure_vfl.runtime.cases import BETWEEN_PROGRAMS
from secure_vfl.runtime.costs import Costs
from secure_vfl.runtime.views import Declaration, Leak, Stake, Who
from secure_vfl.tables.table import Table


class Fingerprint(Message, frozen=True):
    digest: bytes


class Step(Message, frozen=True):
    needed: bool


FINGERPRINTS = Declaration(
    {Who.SERVER: (Fingerprint,)},
    Leak(
        "fingerprints",
        Who.SERVER,
        Stake.SIZES,
        "whether each party's data is the same as in an earlier run",
        worst="That a party's data has changed, but not how.",
    ),
    when=BETWEEN_PROGRAMS,
)
STEPS = Declaration({Who.PARTY | Who.KEY_HOLDER: (Step,)})


async def server(me: Server) -> None:
    """Takes up its checkpoint if the job and every party's fingerprint are as they were."""
    digests = [(await channel.receive(Fingerprint)).digest for channel in me.parties]
    inputs = msgspec.msgpack.encode([me.job, digests], order="deterministic")
    me.context.checkpoint.open(hashlib.sha256(inputs).digest())
    if note := me.context.checkpoint.note:
        me.meter.note(f"checkpoint: {note}")


async def party(me: Party, table: Table) -> None:
    """Sends a fingerprint, which shows only whether its data has changed."""
    # Ed25519 is deterministic, so this repeats. Without the party's key no guess can be tested.
    signature = me.context.credentials.sign(b"fingerprint/" + await to_thread(table.digest))
    await me.server.send(Fingerprint(hashlib.sha256(signature).digest()))


async def announce_step(me: Server, needed: bool) -> bool:
    """Tells everyone whether the next step must run, or is in the checkpoint."""
    await me.tell_everyone(Step(needed))
    return needed


async def step_is_needed(me: Client) -> bool:
    """The others' side of `announce_step`."""
    return (await me.server.receive(Step)).needed


def step_cost(costs: Costs) -> None:
    costs.note(Step(needed=True), costs.parties + 1)
