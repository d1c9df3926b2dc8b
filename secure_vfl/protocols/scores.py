"""What joint scores show the label party, under either program."""

from secure_vfl.agreed.job import AnyJob
from secure_vfl.agreed.settings import COARSE_STEP
from secure_vfl.errors import spell
from secure_vfl.runtime import cases
from secure_vfl.runtime.views import Declaration, Leak, Stake, When, Who
from secure_vfl.tables.features.encoding import Encoding
from secure_vfl.tables.table import Table

EXACT = When("--score-step below 0.0625", lambda job: job.settings.score_step < COARSE_STEP)
STEP_REMEDY = "Use --score-step 0.0625, the default, which rounds each party's part of a score."
SCORES = Leak(
    "scores",
    Who.LABEL_PARTY,
    Stake.RECORDS,
    "the score of each row that is scored and, by taking its own part away, the other parties' "
    "summed part",
    brief="each scored person's score, and what the others' data added to it",
    worst="That part mostly reflects their most influential columns. If many people have the "
    "same values there, even a rounded score lets it guess many records, and the scores of "
    "several models tell it more. If only one other party has columns in the model, the part "
    "is that party's own.",
    remedy="No option removes it, since the scores are the product. A larger --score-step "
    "blurs them.",
    metrics=("correlation", "records_guessed"),
)
DECLARATION = Declaration(
    {},
    Leak(
        "rows-scored",
        Who.EVERYONE,
        Stake.SIZES,
        "how many rows are scored, or asked about",
        worst="How much the model is used.",
    ),
    SCORES,
    Leak(
        "partner-part",
        Who.LABEL_PARTY,
        Stake.ROWS,
        "the other party's own part of each score",
        brief="each scored person's score, and what the others' data added to it",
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
        brief="people's whole records, from exact scores",
        worst="Where the others' columns are categories, or numbers whose values often repeat, "
        "the whole record of nearly every scored person, once it knows the records of a few.",
        remedy=STEP_REMEDY,
        when=EXACT,
        metrics=("records_from_scores",),
    ),
)


WHO_IS_SCORED = Declaration(
    {},
    Leak(
        "who-is-scored",
        Who.FEATURE_PARTY,
        Stake.ROWS,
        "when new rows are scored by a mediated protocol, or in one process, which of its own "
        "people the label party asks about",
        brief="which of its people are scored",
        worst="That a named person has, say, applied for a loan.",
        remedy="Use sealed, which between programs names nobody.",
    ),
)


def is_outsider(job: AnyJob, party: str) -> bool:
    """Whether the label party is run by another organisation than this party."""
    return party not in (job.roster.label_party, *job.roster.allies(job.roster.label_party))


def decoding_warnings(job: AnyJob, party: str, encoding: Encoding, table: Table) -> list[str]:
    """For a party whose records the label party could decode. Only it knows its columns."""
    label_party = job.roster.label_party
    if not (EXACT.holds(job) and is_outsider(job, party)):
        return []
    remedy = spell("use ⟨score_step=0.0625⟩ or more")
    return [
        f"{party} has categorical columns, such as {column!r}, and from exact scores {label_party} "
        f"can decode their values for the people it scores; {remedy}"
        for column in encoding.categorical(table)[:1]
    ]
