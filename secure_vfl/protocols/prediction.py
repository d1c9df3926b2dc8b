"""Joint prediction: one secure sum of partial margins, which only the label party can read."""

from secure_vfl.arrays import Floats
from secure_vfl.net.messages import Encrypted, Message
from secure_vfl.protocols.bill import Bill
from secure_vfl.protocols.roles import KeyHolder, Party, Server
from secure_vfl.protocols.secure_sum import SecureSum
from secure_vfl.protocols.sizes import MAX_ROWS, RowCount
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
        Leak(
            Who.LABEL_PARTY,
            "one score for each test row or predicted row; less its own part, that tracks the "
            "other parties' strongest columns",
        ),
        Leak(
            Who.LABEL_PARTY,
            "the other party's own part of each score",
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


async def key_holder(me: KeyHolder, most: float = MAX_ROWS) -> None:
    rows = (await me.server.receive(RowsToScore)).count
    if rows > most:
        raise me.server.breach("more rows to score than the job has")
    await margin_sum(rows).open(me)


def cost(bill: Bill, rows: int) -> None:
    bill.note(RowsToScore(rows))
    margin_sum(rows).cost(bill, Who.LABEL_PARTY)
