"""What sealed training sends each party, and what that party learns from it."""

from secure_vfl.errors import spell
from secure_vfl.protocols.methods import SAMPLERS
from secure_vfl.protocols.results import OWN_COEFFICIENTS
from secure_vfl.protocols.sealed.gather import AllRows, MaskedPicks
from secure_vfl.protocols.sealed.pair import SeedReply, SeedRequest, Transfers
from secure_vfl.protocols.sealed.products import EncryptedShare, MaskedProduct
from secure_vfl.protocols.sealed.ranges import SPREAD, Ranges
from secure_vfl.protocols.sealed.roles import Shares
from secure_vfl.protocols.sealed.rounds import NextRound
from secure_vfl.runtime.views import Declaration, Leak, Stake, When, Who
from secure_vfl.settings import Job

GATHER = Declaration(
    {Who.PARTY: (AllRows, MaskedPicks)},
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
BASE_TRANSFERS = Declaration(
    {Who.PAIR: (SeedRequest, SeedReply)},
    when=When(
        "a cipher", lambda job: all(x.assumption for x in job.settings.schemes(True).values())
    ),
)
TRAINING = Declaration(
    {
        Who.PAIR: (Transfers, EncryptedShare, MaskedProduct),
        Who.FIRST_PARTNER: (NextRound,),
        Who.PARTY: (Shares,),
    },
    Leak(
        "timing",
        Who.PARTY,
        Stake.SIZES,
        "how long each step takes the others, and whether one of them stops the job",
        worst="That a party's data was refused, or that the model outgrew its range.",
    ),
    Leak(
        "rotated-gradients",
        Who.LABEL_PARTY,
        Stake.TOTALS,
        "each round's loss, and its gradient in a random basis that it does not know",
        worst="How much the partners' columns improve the model, and the next entry.",
        metrics=("explained",),
    ),
    Leak(
        "rotated-gram",
        Who.LABEL_PARTY,
        Stake.TOTALS,
        "from those gradients' lengths and angles, the Gram matrix up to a rotation of each side",
        worst="How strongly the two sides' columns are correlated, and how the partners' part of "
        "the score follows its own columns. If the partners have one column in all, that is its "
        "correlation with each of the label party's.",
        remedy="No option removes it. Fewer rounds, through a looser --tol, show less of it.",
        metrics=("canonical_correlation",),
        assumes=(
            "The rotation hides the rest of the Gram matrix. That was checked for ridge on all "
            "rows, and is not proved in general.",
        ),
    ),
    OWN_COEFFICIENTS,
    linear=True,
)


FURTHER_PARTIES = Declaration(
    {},
    Leak(
        "shares-of-others",
        Who.PAIR,
        Stake.SIZES,
        "one random share each of some of the other partners' rows, which says nothing alone",
        worst="Nothing, unless these two put their shares together.",
        remedy="List first a partner that the others trust not to collude with the label party.",
        assumes=(
            "The label party and the first partner do not collude: together they can read the "
            "other partners' draws, their sampled rows, and the rows that are packed with those, "
            "which can be most of a table. With any partner, the label party could take that "
            "one's part out of the scores, and see which partners hold each of its IDs.",
        ),
    ),
    when=When("three parties or more", lambda job: len(job.roster.parties) > 2),
)


def thin_draws(job: Job, ranges: Ranges) -> list[str]:
    """Warnings for the label party. A level has a leverage of one, and so one column's picks.

    Under `uniform` it can count only on the floor's share of those.
    """
    needed = job.settings.min_support * (SPREAD if SAMPLERS[job.settings.sampler].oblivious else 1)
    partners = zip(job.roster.order[:-1], ranges.counts, ranges.sizes.widths, strict=False)
    remedy = spell("raise ⟨coreset⟩, and use ⟨sampler=guided⟩")
    return [
        f"{name} draws only {count:,} rows for its {width:,} columns, so its coefficient for a "
        f"rare level can show it one person's label; {remedy}"
        for name, count, width in partners
        if ranges.drawn and count < needed * width
    ]
