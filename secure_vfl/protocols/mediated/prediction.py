"""Joint prediction: one secure sum of partial margins, which only the label party can read."""

from secure_vfl.arrays import Floats
from secure_vfl.errors import spell
from secure_vfl.net.messages import Encrypted, Message
from secure_vfl.protocols.mediated.roles import KeyHolder, Party, Server
from secure_vfl.protocols.mediated.secure_sum import COARSE_STEP, SecureSum
from secure_vfl.protocols.sizes import MAX_ROWS, RowCount
from secure_vfl.runtime import cases
from secure_vfl.runtime.costs import Costs
from secure_vfl.runtime.views import Declaration, Leak, Stake, When, Who
from secure_vfl.settings import AnyJob, Settings
from secure_vfl.tables.encoding import Encoding
from secure_vfl.tables.table import Table

MARGIN_BOUND, MARGIN_BITS = 2.0**40, 32


class RowsToScore(Message, frozen=True):
    count: RowCount


class PartialMargins(Encrypted, frozen=True):
    """A party's part of each row's margin."""


EXACT = When(
    "no --score-step of 0.0625 or more", lambda job: (job.settings.score_step or 0) < COARSE_STEP
)
STEP_REMEDY = "Use --score-step 0.0625, which rounds each party's part of a score."
DECLARATION = Declaration(
    {Who.SERVER: (PartialMargins,), Who.KEY_HOLDER: (RowsToScore,)},
    Leak(
        "rows-scored",
        Who.EVERYONE,
        Stake.SIZES,
        "how many rows are scored",
        worst="How much the model is used.",
    ),
    Leak(
        "scores",
        Who.LABEL_PARTY,
        Stake.RECORDS,
        "one score for each test row or predicted row and, by taking its own part away, the other "
        "parties' summed part",
        worst="That part mostly reflects their most influential columns. If many people have the "
        "same values there, even a rounded score lets it guess many records, and the scores of "
        "several models tell it more. If only one other party has columns in the model, the part "
        "is that party's own.",
        remedy="No option removes it, since the scores are the product. A larger --score-step "
        "blurs them.",
        metrics=("correlation", "records_guessed"),
    ),
    Leak(
        "partner-part",
        Who.LABEL_PARTY,
        Stake.ROWS,
        "the other party's own part of each score",
        worst="If that party has one column, each scored person's value in it, apart from its "
        "scale.",
        remedy=cases.THIRD_PARTY,
        when=cases.TWO_PARTIES,
        metrics=("correlation",),
    ),
    Leak(
        "exact-scores",
        Who.LABEL_PARTY,
        Stake.RECORDS,
        "the scores so precisely that it can work out which categories went into each",
        worst="Where the others' columns are categories, or numbers whose values often repeat, "
        "the whole record of nearly every scored person, once it knows the records of a few.",
        remedy=STEP_REMEDY,
        when=EXACT,
        metrics=("records_from_scores",),
    ),
    Leak(
        "exact-scores-and-model",
        Who.HOST,
        Stake.RECORDS,
        "exact scores together with the other parties' coefficients",
        worst="Where the others' columns are categories, the whole record of nearly every scored "
        "person. It need know only the columns' levels, and no record.",
        remedy=STEP_REMEDY,
        when=EXACT & cases.LABEL_PARTY_HOSTS,
        metrics=("records_from_the_model",),
    ),
)


def margin_sum(settings: Settings, rows: int) -> SecureSum:
    return SecureSum(PartialMargins, rows, MARGIN_BOUND, MARGIN_BITS, settings.score_step or 0)


def decoding_warnings(job: AnyJob, party: str, encoding: Encoding, table: Table) -> list[str]:
    """For a party whose records the label party could decode. Only it knows its columns."""
    label_party = job.roster.label_party
    if not EXACT.holds(job) or party in (label_party, *job.roster.allies(label_party)):
        return []
    remedy = spell("use ⟨score_step=0.0625⟩ or more")
    return [
        f"{party} has categorical columns, such as {column!r}, and from exact scores {label_party} "
        f"can decode their values for the people it scores; {remedy}"
        for column in encoding.categorical(table)[:1]
    ]


async def server(me: Server, rows: int) -> None:
    """Relays the margins of so many rows to the label party."""
    if rows:
        me.meter.enter("predict", f"scoring {rows:,} rows")
    # 2. Count
    await me.key_holder.send(RowsToScore(rows))
    # 3. Sum
    await margin_sum(me.settings, rows).relay(me)


async def party(me: Party, margins: Floats) -> Floats | None:
    """Adds its part of each margin. The label party gets the whole margins, and the others None."""
    # 3. Sum
    total = margin_sum(me.settings, len(margins))
    if me.has_label:
        return await total.contribute_and_learn(me, margins)
    await total.contribute(me, margins)
    return None


async def key_holder(me: KeyHolder, most: float = MAX_ROWS) -> int:
    """Opens at `most` so many masked margins, and gives their number."""
    # 2. Count
    rows = (await me.server.receive(RowsToScore)).count
    if rows > most:
        raise me.server.breach("more rows to score than the job has")
    # 3. Sum
    await margin_sum(me.settings, rows).open(me)
    return rows


def cost(costs: Costs, rows: int) -> None:
    costs.note(RowsToScore(rows))
    margin_sum(costs.settings, rows).cost(costs, Who.LABEL_PARTY)
