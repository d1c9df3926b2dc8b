"""What sealed training sends each party, and what that party learns from it."""

from secure_vfl.agreed.job import Job
from secure_vfl.agreed.settings import Settings
from secure_vfl.errors import spell
from secure_vfl.mpc.messages import PRODUCTS, BaseTransfers, Choices, Offers, Shares
from secure_vfl.net.messages import Message
from secure_vfl.protocols.methods import sampling_for
from secure_vfl.protocols.results import OWN_COEFFICIENTS
from secure_vfl.protocols.sealed.ranges import SPREAD, Ranges, partner_picks
from secure_vfl.protocols.sealed.roles import has_cipher
from secure_vfl.protocols.several_fits import FEWER, SEVERAL
from secure_vfl.runtime.cases import REFINED
from secure_vfl.runtime.views import Declaration, Leak, Stake, When, Who


class NextRound(Message, frozen=True):
    another: bool


class NextPass(Message, frozen=True):
    another: bool


GATHER = Declaration(
    {Who.PARTY: (Choices, Offers)},
    Leak(
        "own-picks",
        Who.FEATURE_PARTY,
        Stake.LABELS,
        "from its coefficients and its own draw, the labels in a group of which it drew few rows",
        worst="The label of the only person whom it drew from a rare level.",
        remedy="No option removes it. --sampler guided with the default --coreset draws several "
        "rows from each level, and the label party is warned if a draw is thinner.",
        metrics=("auc",),
    ),
    Leak(
        "seeded-picks",
        Who.PARTY,
        Stake.ROWS,
        "with --seed, every party's random numbers for the draw",
        worst="Which rows the others drew, as far as it can guess their sampling scores.",
        remedy="Leave out --seed. It is for trials.",
        when=When("--seed in one process", lambda job: job.draw_seed is not None),
    ),
    linear=True,
)
_CIPHER = When("a cipher", has_cipher)
BASE_TRANSFERS = Declaration({Who.PAIR: (BaseTransfers,)}, when=_CIPHER)
GATHER_BASE_TRANSFERS = Declaration({Who.PARTY: (BaseTransfers,)}, when=_CIPHER)
ROTATED_GRADIENTS = Leak(
    "rotated-gradients",
    Who.LABEL_PARTY,
    Stake.TOTALS,
    "each round's loss, and its gradient in a random basis that it does not know",
    worst="How much the partners' columns improve the model, and how closely they follow its own.",
    metrics=("explained",),
    assumes=(
        "Oblivious transfer rests on Diffie–Hellman on Curve25519 and on AES, at about 128 bits.",
    ),
)
TRAINING = Declaration(
    {
        Who.PAIR: (Choices, Offers, *PRODUCTS),
        Who.FIRST_PARTNER: (NextRound,),
        Who.PARTY: (Shares,),
    },
    Leak(
        "timing",
        Who.PARTY,
        Stake.SIZES,
        "how long each step takes the others, and whether one of them stops the job",
        worst="That a party's data was refused.",
    ),
    ROTATED_GRADIENTS,
    Leak(
        "rotated-gram",
        Who.LABEL_PARTY,
        Stake.TOTALS,
        "from those gradients' lengths and angles, the Gram matrix up to a rotation of each side: "
        "how the two sides' columns are correlated as wholes, but not column by column",
        worst="How strongly the two sides' columns are correlated, and how the partners' part of "
        "the score follows its own columns. If the partners have one column in all, that is its "
        "correlation with each of the label party's.",
        remedy="No option removes it. Fewer rounds, through a looser --tol, show less of it.",
        metrics=("closeness",),
        assumes=(
            "The rotation hides the rest of the Gram matrix. That was checked for ridge on all "
            "rows, and is not proved in general.",
        ),
    ),
    OWN_COEFFICIENTS,
    linear=True,
)
PASS_GRADIENTS = Leak(
    "passes",
    Who.LABEL_PARTY,
    Stake.TOTALS,
    "each pass's loss over all training rows, and its gradient in the same unknown basis",
    worst="What rounds on all rows would show it, and how far the coreset's model was off.",
    remedy="Leave out --refine, or lower it.",
)
PASSES = Declaration(
    {Who.FEATURE_PARTY: (NextPass,), Who.PARTY: (*PRODUCTS, Shares)},
    PASS_GRADIENTS,
    Leak(
        "refined-coefficients",
        Who.FEATURE_PARTY,
        Stake.LABELS,
        "how many passes there are. After two or more, its coefficients fit all rows and not a "
        "hidden sample",
        worst="As without a coreset: equations in all the residuals, with no sampling noise.",
        remedy="--refine 1 only checks the coreset's model, and leaves it as it is.",
    ),
    when=REFINED,
)
ROTATIONS = Declaration(
    {},
    Leak(
        "several-rotations",
        Who.LABEL_PARTY,
        Stake.TOTALS,
        "like objectives in several random bases, one for each fit",
        worst="With many rounds it can match the bases by their curvature. Each fit then gives it "
        "one more equation in its own block of the rotation, and so more of the Gram matrix.",
        remedy=FEWER,
    ),
    when=SEVERAL,
)

SHARES_OF_OTHERS = "shares-of-others"
FURTHER_PARTIES = Declaration(
    {},
    Leak(
        SHARES_OF_OTHERS,
        Who.PAIR,
        Stake.SIZES,
        "one random share each of some of the other partners' rows, which says nothing alone",
        worst="Nothing alone. If these two collude, they can read the other partners' sampled "
        "rows, which may be most of their tables.",
        remedy="Name as --first-partner one that the others trust not to collude with the label "
        "party.",
        assumes=(
            "The label party and the first partner do not collude: together they can read the "
            "other partners' sampled rows, which without a coreset are all their rows. With any "
            "partner, the label party could take that one's part out of the scores.",
        ),
    ),
    when=When("three parties or more", lambda job: len(job.roster.parties) > 2),
)


def _thin_draw(settings: Settings) -> tuple[int, str]:
    """The picks that a partner needs for each column, and what to say if it has fewer.

    A level has a leverage of one, and so one column's picks. Under `uniform` it can count only on
    the floor's share of those.
    """
    oblivious = sampling_for(settings).oblivious
    harm = "its coefficient for a rare level can show it one person's label; raise ⟨coreset⟩"
    if oblivious:
        harm += ", or use ⟨sampler=guided⟩"
    return settings.min_support * (SPREAD if oblivious else 1), spell(harm)


def thin_draws(job: Job, ranges: Ranges) -> list[str]:
    """Warnings for the label party."""
    needed, harm = _thin_draw(job.settings)
    partners = zip(job.roster.order[:-1], ranges.counts, ranges.sizes.widths, strict=False)
    return [
        f"{name} draws only {count:,} rows for its {width:,} columns, so {harm}"
        for name, count, width in partners
        if ranges.drawn and count < needed * width
    ]


def draw_notes(job: Job) -> list[str]:
    """The same before a run, when no width is known. The default size grows with the widths."""
    if isinstance(size := job.settings.coreset, str) or not job.settings.min_support:
        return []
    needed, harm = _thin_draw(job.settings)
    count = partner_picks(size, len(job.roster.parties) - 1)
    return [
        f"A partner draws {count:,} rows. If it has more than {count // needed:,} column(s), with "
        f"one for each level, {harm}."
    ]
