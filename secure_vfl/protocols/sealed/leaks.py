"""What sealed training sends each party, and what that party learns from it."""

from secure_vfl.mpc.messages import (
    PRODUCTS,
    BaseTransfers,
    Choices,
    EncryptedShare,
    MaskedProduct,
    Offers,
    Shares,
)
from secure_vfl.net.messages import Message
from secure_vfl.protocols.intersection import PRIVATELY
from secure_vfl.protocols.results import LABEL_PARTYS_COEFFICIENTS, OWN_COEFFICIENTS
from secure_vfl.protocols.sealed.roles import has_cipher
from secure_vfl.protocols.several_fits import FEWER, SEVERAL
from secure_vfl.runtime.views import Declaration, Leak, Receives, Stake, When, Who


class NextRound(Message, frozen=True):
    another: bool


class NextPass(Message, frozen=True):
    another: bool


class Withholding(Message, frozen=True):
    withheld: bool


FRESH_SPLIT = 0.05  # With fewer test rows, two runs' training rows differ in too few.
FIXED_SPLIT = When(
    f"--seed, --test-after, or a --test-fraction below {FRESH_SPLIT}",
    lambda job: (
        job.settings.seed is not None
        or job.settings.out_of_time
        or job.settings.test_fraction < FRESH_SPLIT
    ),
)

GATHER = Declaration(
    {Who.PARTY: (Choices, Offers)},
    Leak(
        "seeded-picks",
        Who.PARTY,
        Stake.ROWS,
        "with --seed, every party's random numbers for the draw",
        brief="who is sampled",
        worst="Which rows the others drew, as far as it can guess their sampling scores.",
        remedy="Leave out --seed. It is for trials.",
        when=When("--seed in one process", lambda job: job.draw_seed is not None),
    ),
    linear=True,
)
_FOR_MARGINS: Receives = {
    Who.FEATURE_PARTY: (BaseTransfers, EncryptedShare, Offers),
    Who.LABEL_PARTY: (BaseTransfers, MaskedProduct, Choices, Shares),
}
_CIPHER = When("a cipher", has_cipher)
BASE_TRANSFERS = Declaration({Who.PAIR: (BaseTransfers,)}, when=_CIPHER)
GATHER_BASE_TRANSFERS = Declaration({Who.PARTY: (BaseTransfers,)}, when=_CIPHER)
ROTATED_GRADIENTS = Leak(
    "rotated-gradients",
    Who.LABEL_PARTY,
    Stake.TOTALS,
    "each round's loss, and its gradient in a random basis that it does not know",
    worst="How much the partners' columns improve the model, and how closely they follow its own. "
    "Its length is a sum to which extreme labels add most. Between programs, a job stops if that "
    "sum would be nearly all one person's, or if a partner has little but a rare flag, whose "
    "people could be searched for, and has not accepted that.",
    metrics=("explained",),
    assumes=(
        "The label party does not already know nearly all that a partner's columns hold. If it "
        "did, it could search for the rest with a gradient's length.",
        "Oblivious transfer rests on Diffie–Hellman on Curve25519 and on AES, at about 128 bits.",
    ),
)
TRAINING = Declaration(
    {
        Who.PAIR: (Choices, Offers, Shares, *PRODUCTS),
        Who.FEATURE_PARTY: (NextRound,),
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
        "the score follows its own columns.",
        remedy="No option removes it. Fewer rounds, through a looser --tol, show less of it.",
        metrics=("closeness",),
        assumes=(
            "The rotation hides the rest of the Gram matrix. That was checked for ridge on all "
            "rows, and is not proved in general.",
        ),
    ),
    Leak(
        "repeated-training",
        Who.LABEL_PARTY,
        Stake.ROWS,
        "if the job is run again with the same training rows but for a few, the difference between "
        "two sums over all rows",
        brief="a person's value at a partner, if the job is repeated with just them added",
        worst="If the rows differ by one person and the partner has one column, that person's "
        "value in it. With more columns, one sum over their record.",
        remedy="Leave out --seed and --test-after, and keep test rows. Each run then trains on "
        "other rows.",
        when=FIXED_SPLIT,
        metrics=("value_from_retraining",),
    ),
    linear=True,
)
ANCHOR = Leak(
    "anchor",
    Who.LABEL_PARTY,
    Stake.TOTALS,
    "with a coreset, the gradient over all training rows at its own model, in the same unknown "
    "basis",
    worst="What a first round on all rows would show it, and how far the coreset is off there.",
)
ANCHORING = Declaration({Who.FEATURE_PARTY: (NextPass, EncryptedShare)}, ANCHOR)
PASS_GRADIENTS = Leak(
    "passes",
    Who.LABEL_PARTY,
    Stake.TOTALS,
    "each pass's loss over all training rows, and its gradient in the same unknown basis",
    worst="What rounds on all rows would show it, and how far the coreset's model was off.",
    remedy="Give --coreset a size, or use --refine 0.",
)
PASSES = Declaration(
    {Who.FEATURE_PARTY: PRODUCTS},
    PASS_GRADIENTS,
    when=When("passes follow the coreset", lambda job: job.settings.refine),
)
TEST_FIGURES = Leak(
    "test-figures",
    Who.LABEL_PARTY,
    Stake.TOTALS,
    "the model's figures on the test rows, their intervals, up to ten groups' means for the plots, "
    "up to 40 quantiles of the scores and, with a list, each λ's loss. "
    "Each is a rounded sum over many people",
    brief="how good the model is",
    worst="How much the partners' columns add. A rare class, and anyone whose label would make up "
    "a fifth of a sum, is left out. If a partner's columns get someone very wrong, the loss shows "
    "that, but not whom.",
    remedy="None in practice: a job with no test rows would disclose more.",
    metrics=("parts_from_figures",),
)
TESTING = Declaration(_FOR_MARGINS, TEST_FIGURES)
SCORING = Declaration({Who.LABEL_PARTY: (Shares,)}, LABEL_PARTYS_COEFFICIENTS)
SCORING_ON_SHARES = Declaration(
    _FOR_MARGINS,
    when=PRIVATELY,
    linear=True,
)
RELEASE = Declaration(
    {Who.PARTY: (Withholding,), Who.FEATURE_PARTY: (Shares,)},
    OWN_COEFFICIENTS,
    LABEL_PARTYS_COEFFICIENTS,
    Leak(
        "withheld",
        Who.PARTY,
        Stake.SIZES,
        "whether a partner's coefficients are withheld; only that partner and the label party hear",
        worst="That some row stands out in that partner's columns, or that a class is rare or some "
        "labels are extreme; but not which rows.",
    ),
    Leak(
        "own-picks",
        Who.FEATURE_PARTY,
        Stake.LABELS,
        "from its coefficients and its own draw, the labels in a group of which it drew few rows",
        brief="how the model weighs its columns, which hints at people's outcomes",
        worst="The label of the only person whom it drew from a rare level. Its coefficients are "
        "withheld if it drew fewer than --min-support rows for each column.",
        remedy="Use --coreset none, so that nothing is drawn.",
        when=When("a coreset", lambda job: job.settings.coreset != "none"),
        metrics=("auc",),
    ),
    Leak(
        "refined-coefficients",
        Who.FEATURE_PARTY,
        Stake.LABELS,
        "after two passes or more, coefficients that fit all rows and not a hidden sample",
        brief="how the model weighs its columns, which hints at people's outcomes",
        worst="As without a coreset: equations in all the residuals, with no sampling noise.",
        remedy="--refine 1 only checks the coreset's model, and leaves it as it is.",
        when=PASSES.when,
    ),
    when=When("--release-coefficients", lambda job: job.settings.release_coefficients),
)
SPECTRA = Leak(
    "hessian-spectra",
    Who.LABEL_PARTY,
    Stake.TOTALS,
    "the Hessian over all rows, and the Gram matrix, each in a fresh basis that it does not know, "
    "and so their eigenvalues; for ridge also the sum of the squared residuals",
    brief="how nearly the others' columns repeat its own",
    worst="How nearly some columns repeat others, but not which.",
    remedy="Leave out --standard-errors.",
)
OWN_ERRORS = Leak(
    "standard-errors",
    Who.PARTY,
    Stake.LABELS,
    "with its coefficients, their variances, their covariances within each category, and each of "
    "its columns' variance inflation across all parties",
    brief="how sure those weights are, and whether others' columns repeat its own",
    worst="A rare level's variance shows how likely the model finds the outcome for those people. "
    "An inflation of thousands shows that the others hold that column too. They are withheld "
    "whenever the coefficients are.",
    remedy="Leave out --standard-errors. A higher --min-support protects small groups.",
)
STANDARD_ERRORS = Declaration(
    _FOR_MARGINS | {Who.PARTY: (*PRODUCTS, Choices, Offers, Shares)},
    SPECTRA,
    OWN_ERRORS,
    when=When("--standard-errors", lambda job: job.settings.standard_errors),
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
