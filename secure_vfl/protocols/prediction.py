"""Joint prediction: one secure sum of partial margins, which only the label party can read."""

from secure_vfl.arrays import Floats
from secure_vfl.net.messages import Encrypted, Message
from secure_vfl.protocols.roles import KeyHolder, Party, Server
from secure_vfl.protocols.secure_sum import SecureSum
from secure_vfl.protocols.sizes import RowCount
from secure_vfl.protocols.views import Declaration, Leak, Who, two_parties

MARGIN_BOUND, MARGIN_BITS = 2.0**40, 32


class RowsToScore(Message, frozen=True):
    count: RowCount


class PartialMargins(Encrypted, frozen=True):
    pass


DECLARATION = Declaration(
    {Who.SERVER: (PartialMargins,), Who.KEY_HOLDER: (RowsToScore,)},
    (
        Leak(Who.EVERYONE, "how many rows are scored"),
        Leak(Who.LABEL_PARTY, "one score for each test row or predicted row"),
        Leak(
            Who.LABEL_PARTY,
            "the other party's own part of each score, which tracks its strongest columns",
            two_parties,
        ),
    ),
)


def margin_sum(rows: int) -> SecureSum:
    return SecureSum(PartialMargins, rows, MARGIN_BOUND, MARGIN_BITS)


async def server(me: Server, rows: int) -> None:
    if rows:
        me.meter.enter("predict", f"scoring {rows:,} rows")
    await me.key_holder.send(RowsToScore(rows))
    await margin_sum(rows).relay(me)


async def party(me: Party, margins: Floats) -> Floats | None:
    """The whole margins at the label party, and nothing elsewhere."""
    if me.has_label:
        return await margin_sum(len(margins)).contribute_and_learn(me, margins)
    await margin_sum(len(margins)).contribute(me, margins)
    return None


async def key_holder(me: KeyHolder) -> None:
    await margin_sum((await me.server.receive(RowsToScore)).count).open(me)
