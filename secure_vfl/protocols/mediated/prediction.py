"""Joint prediction: one secure sum of partial margins, which only the label party can read."""

from secure_vfl.agreed.settings import Settings
from secure_vfl.arrays import Floats
from secure_vfl.net.messages import Encrypted, Message
from secure_vfl.protocols.mediated.roles import KeyHolder, Party, Server
from secure_vfl.protocols.mediated.secure_sum import SecureSum
from secure_vfl.protocols.scores import EXACT, STEP_REMEDY
from secure_vfl.protocols.sizes import RowCount
from secure_vfl.runtime import cases
from secure_vfl.runtime.costs import Costs
from secure_vfl.runtime.views import Declaration, Leak, Stake, Who
from secure_vfl.tables.sheets import MAX_ROWS

MARGIN_BOUND, MARGIN_BITS = 2.0**40, 32


class RowsToScore(Message, frozen=True):
    count: RowCount


class PartialMargins(Encrypted, frozen=True):
    """A party's part of each row's margin."""


DECLARATION = Declaration(
    {Who.SERVER: (PartialMargins,), Who.KEY_HOLDER: (RowsToScore,)},
    Leak(
        "exact-scores-and-model",
        Who.HOST,
        Stake.RECORDS,
        "exact scores together with the other parties' coefficients",
        brief="people's whole records, from exact scores",
        worst="Where the others' columns are categories, the whole record of nearly every scored "
        "person. It need know only the columns' levels, and no record.",
        remedy=STEP_REMEDY,
        when=EXACT & cases.LABEL_PARTY_HOSTS,
        metrics=("records_from_the_model",),
    ),
)


def margin_sum(settings: Settings, rows: int) -> SecureSum:
    return SecureSum(PartialMargins, rows, MARGIN_BOUND, MARGIN_BITS, settings.score_step or 0)


async def server(me: Server, rows: int, fits: int = 1) -> None:
    """Relays the margins of so many rows, under each of so many fits, to the label party."""
    if rows:
        me.meter.enter("predict", f"scoring {rows:,} rows")
    # 2. Count
    await me.key_holder.send(RowsToScore(rows))
    # 3. Sum
    await margin_sum(me.settings, rows * fits).relay(me)


async def party(me: Party, margins: Floats) -> Floats | None:
    """Adds its part of each margin. The label party gets the whole margins, and the others None."""
    # 3. Sum
    total = margin_sum(me.settings, len(margins))
    if me.has_label:
        return await total.contribute_and_learn(me, margins)
    await total.contribute(me, margins)
    return None


async def key_holder(me: KeyHolder, most: float = MAX_ROWS, fits: int = 1) -> int:
    """Opens the masked margins of at `most` so many rows, and gives their number."""
    # 2. Count
    rows = (await me.server.receive(RowsToScore)).count
    if rows > most:
        raise me.server.breach("more rows to score than the job has")
    # 3. Sum
    await margin_sum(me.settings, rows * fits).open(me)
    return rows


def cost(costs: Costs, rows: int, fits: int) -> None:
    costs.note(RowsToScore(rows))
    margin_sum(costs.settings, rows * fits).cost(costs, Who.LABEL_PARTY)
