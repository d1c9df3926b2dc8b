"""Before any row is sent: whether to resume, the test rows, and the sizes."""

import hashlib
from asyncio import to_thread

import msgspec

from secure_vfl.arrays import Rows
from secure_vfl.crypto.randomness import fresh_key, key_from_seed
from secure_vfl.net.messages import Message
from secure_vfl.protocols import split
from secure_vfl.protocols.sealed.roles import Party, from_everyone
from secure_vfl.protocols.sizes import Sizes
from secure_vfl.protocols.split import OwnRows, OwnWidth, Split
from secure_vfl.runtime.views import Declaration, Leak, Stake, When, Who
from secure_vfl.stores.checkpoint import SealedState, State
from secure_vfl.tables.table import Table


class SavedFit(Message, frozen=True):
    name: str
    """Empty without a checkpoint of this job on this data."""


DECLARATION = Declaration(
    {Who.PARTY: (OwnRows, OwnWidth), Who.FEATURE_PARTY: (Split,)}, split.SIZES
)
RESUMING = Declaration(
    {Who.PARTY: (SavedFit,)},
    Leak(
        "resumable",
        Who.PARTY,
        Stake.SIZES,
        "after a break, whether each party still has the same data and its checkpoint",
        worst="That a party's data has changed, but not how.",
    ),
    when=When("roles on their own machines", lambda job: job.networked),
)
AFRESH = "Started afresh: some party has other data, or no checkpoint of this fit."
RESUMED = "Resumed, with the same draw."


async def own_secrets(me: Party, table: Table) -> SealedState:
    """Those of the broken fit, if every party has that same one. Otherwise all begin anew."""
    checkpoint = me.context.checkpoint
    if me.job.networked:
        # 3. Resume
        inputs = msgspec.msgpack.encode([me.job, await to_thread(table.digest)], order="sorted")
        checkpoint.open(hashlib.sha256(inputs).digest())
        saved = checkpoint.state.sealed
        fits = await from_everyone(me.context, SavedFit(saved.fit if saved else ""))
        if len({own.name for own in fits}) > 1:
            checkpoint.state, checkpoint.note = State(inputs=checkpoint.state.inputs), AFRESH
        elif saved and not me.has_label:  # Only the label party keeps the rounds.
            checkpoint.note = RESUMED
        if checkpoint.note:
            me.context.meter.note(f"checkpoint: {checkpoint.note}")
    checkpoint.state.sealed = checkpoint.state.sealed or SealedState(
        fit=me.run,
        draw_key=key_from_seed(me.job.draw_seed, f"draw/{me.name}"),
        rotation_key=fresh_key() if me.is_first_partner else b"",
    )
    return checkpoint.state.sealed


async def count_rows(me: Party, rows: int) -> None:
    """Refuses to go on unless every party has as many."""
    split.agreed_rows([own.count for own in await from_everyone(me.context, OwnRows(rows))])


async def split_rows(me: Party, rows: int) -> tuple[Rows, Rows]:
    """Its training rows and its test rows, the same at every party."""
    # 4. Split
    await count_rows(me, rows)
    if me.has_label:
        saved = me.context.checkpoint.state
        key = saved.split_key = saved.split_key or key_from_seed(me.settings.seed, "split")
        for name in me.order[:-1]:
            await me.towards(name).send(Split(key))
    else:
        key = (await me.label_party.receive(Split)).key
    return split.split_rows(rows, me.settings.test_fraction, key)


async def sizes(me: Party, rows: int, width: int) -> Sizes:
    """Tells its width, and gives the numbers from which all bounds follow."""
    widths = tuple(own.columns for own in await from_everyone(me.context, OwnWidth(width)))
    split.check_width(sum(widths))
    return Sizes(rows, me.settings.draws(rows, sum(widths) - 1) or rows, widths)
