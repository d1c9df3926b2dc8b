"""The options of a job. `jobs/defaults.py` fills in those whose default `follows` from others."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self, TypeAlias

import msgspec
import numpy as np
from msgspec.structs import force_setattr

from secure_vfl.crypto.registry import PAILLIER, SCHEMES
from secure_vfl.crypto.scheme import SECURITY, BaseScheme
from secure_vfl.errors import require, spell
from secure_vfl.models.families import FAMILIES, Family
from secure_vfl.options import Option, Options, Range
from secure_vfl.typed import convert

KEY_BITS, SHORTEST_KEY = (2048, 3072, 4096), 512
MOST_STRENGTHS, MOST_CLASSES, LARGEST_STRENGTH = 12, 50, 1e100
COARSE_STEP = 0.0625  # Sums of coefficients that are rounded more finely can still be decoded.
PASSED_ROWS = 2_000_000  # By default, in all the passes of a job together.
_STEPS = Range(1e-6, 16, zero="exact")

FITS, OF_THE_LABEL = "fits", "label"
"""Topics: options that make a job more than one plain fit, and those that the label's file sets."""

Schema: TypeAlias = dict[str, dict[str, list[float | str]]]
"""For each party and column, a range of two numbers or a list of categories."""


class CommonSettings(Options, frozen=True, kw_only=True):
    """Those of every job, whether it splits a table by columns or by rows."""

    scheme: Annotated[
        str, Option("The cipher. `secure-vfl schemes` lists them.", "NAME", page="schemes.md")
    ] = PAILLIER
    key_bits: Annotated[int, Option("The key's length: 2048, 3072 or 4096.", "N")] = 2048
    insecure_short_key: Annotated[bool, Option("Allow a key that can be broken.")] = False
    test_fraction: Annotated[
        float,
        Option(
            "The share of the rows that is held out to test the model.",
            "X",
            within=Range(0, 1, below=True),
            page="judging.md#the-baseline",
        ),
    ] = 0.2
    seed: Annotated[
        int | None,
        Option(
            "Fixes the test split and, in one process, the draw; never a key, mask or rotation.",
            "N",
            within=Range(0, 1 << 63, below=True),
        ),
    ] = None

    def __post_init__(self) -> None:
        super().__post_init__()
        short = SHORTEST_KEY <= self.key_bits < KEY_BITS[0] and self.key_bits % 64 == 0
        require(
            self.key_bits in KEY_BITS or (short and self.insecure_short_key),
            f"a key of {self.key_bits} bits is not offered",
            f"use 2048, 3072 or 4096, or ⟨insecure_short_key⟩ with a multiple of 64 "
            f"from {SHORTEST_KEY}",
        )
        self._check_schemes()

    def _check_schemes(self) -> None:
        require(
            SCHEMES[self.scheme].tier != "products",
            f"the scheme {self.scheme} only multiplies shares, and makes no sums",
            f"use ⟨scheme={PAILLIER}⟩",
        )

    @property
    def warnings(self) -> list[str]:
        """About settings that are allowed, but are seldom what was meant."""
        return []

    def _scheme_names(self) -> list[str]:
        return [self.scheme]

    def schemes(self, linear: bool) -> dict[str, BaseScheme]:
        """The first serves the secure sums and, if there is training, the last serves that."""
        names = self._scheme_names()[: 1 + linear]
        return {name: SCHEMES[name](self.key_bits) for name in names}


class Settings(CommonSettings, frozen=True, kw_only=True):
    """No sampler, trainer or family is looked up here, so a stored model outlives its plug-ins."""

    scheme: Annotated[
        str,
        Option(
            "The cipher. `secure-vfl schemes` lists them.",
            "NAME",
            follows="lattice under sealed with a key of 2048 or 3072 bits; otherwise paillier",
            page="schemes.md",
        ),
    ]
    model: Annotated[
        str,
        Option(
            "logistic for classes, ridge for a number, poisson for a count, or a plug-in.",
            common=True,
            page="models.md",
        ),
    ]
    strength: Annotated[
        float,
        Option(
            "The strength of the penalty, beside a sum of losses. Of a list, the best is kept.",
            "X[,X...]",
            within=Range(0, LARGEST_STRENGTH),
            common=True,
            page="models.md#a-list-for-λ",
        ),
    ] = msgspec.field(name="lambda", default=1.0)
    lambdas: tuple[float, ...] | None = None
    """Those of a list. `strength` is then the middle one or, in a model, the one chosen."""
    penalty: Annotated[
        str,
        Option(
            "The kind of penalty.",
            choices=("l1", "l2"),
            follows="l2; l1 for logistic under a mediated protocol",
        ),
    ]
    protocol: Annotated[
        str,
        Option(
            "sealed needs only the parties. The others are mediated: they need a server and a "
            "key holder too.",
            follows="sealed, unless another option needs a mediated one",
            common=True,
            page="#which-protocol",
        ),
    ]
    coreset: Annotated[
        int | Literal["auto", "none"],
        Option(
            "How many rows to draw for training, or none for all of them.",
            "M|none",
            follows="1000, and 50 for each feature; all rows where that is cheaper",
            common=True,
            page="#the-coreset",
        ),
    ] = "auto"
    sampler: Annotated[
        str | None,
        Option(
            "How those rows are drawn.",
            "NAME",
            follows="guided; a mediated protocol draws only by one that you name",
            common=True,
            page="#the-coreset",
        ),
    ] = None
    refine: Annotated[
        int | Literal["auto"] | None,
        Option(
            "After the coreset, go on for up to K passes over all rows. 1 only checks.",
            "K",
            within=Range(0),
            follows="under sealed with no --coreset, up to two million rows in all; otherwise 0",
            common=True,
            refusal="makes no passes over all rows",
            page="judging.md#refining",
        ),
    ] = None
    bins: Annotated[
        int | None,
        Option(
            "Cut numeric columns at K quantiles. Or, as age=25,35,50, one at chosen edges.",
            "K",
            within=Range(2, 100),
            off=0,
            topic=FITS,
            page="models.md#bins",
        ),
    ] = None
    points: Annotated[
        tuple[float, float, float] | None,
        Option(
            "Give scores in points too: BASE at odds of ODDS to 1 against the positive class, and "
            "DOUBLING more each time that those double.",
            "BASE,ODDS,DOUBLING",
            topic=FITS,
            page="models.md#points",
        ),
    ] = None
    standard_errors: Annotated[
        bool,
        Option(
            "Add standard errors, p-values and variance inflation, from all rows.",
            refusal="gives no standard errors",
            page="judging.md#standard-errors",
        ),
    ] = False
    class_weight: Annotated[
        str | None,
        Option(
            "Give each class the same total weight.",
            choices=("balanced",),
            topic=FITS,
            page="models.md#weights",
        ),
    ] = None
    repeated_ids: Annotated[
        bool,
        Option(
            "The label party may have several rows for one ID.",
            topic=FITS,
            page="files.md#several-rows-for-one-id",
        ),
    ] = False
    min_support: Annotated[
        int,
        Option(
            "Protects small groups: a level of fewer than N rows counts as the commonest, and a "
            "column that varies in fewer is left out.",
            "N",
            within=Range(0),
            page="../protocols/coreset.md#small-groups",
        ),
    ] = 5
    score_step: Annotated[
        float,
        Option(
            "Partners round their parts of a score to a multiple of X, in log-odds or in standard "
            "deviations of the label.",
            "X",
            within=_STEPS,
            page="security.md#categorical-columns",
        ),
    ] = COARSE_STEP
    release_coefficients: Annotated[
        bool,
        Option(
            "Each party gets its own coefficients. Otherwise the model stays in shares.",
            refusal="always gives each party its coefficients",
            page="security.md#what-a-job-gives-out",
        ),
    ] = False
    open_test_scores: Annotated[
        bool,
        Option(
            "The label party gets each test row's score, and its own coefficients.",
            refusal="always opens the test scores",
            page="security.md#what-a-job-gives-out",
        ),
    ] = False
    margin_step: Annotated[
        float | None,
        Option(
            "Rounds the scores during training, which shuffled shows the key holder.",
            "X",
            within=_STEPS,
            follows=f"{COARSE_STEP} under shuffled",
            refusal="opens no margins to round",
            page="security.md#categorical-columns",
        ),
    ] = None
    first_partner: Annotated[
        str | None,
        Option(
            "Of several partners under sealed, the one that holds shares with the label party. "
            "The others must trust those two not to collude.",
            "NAME",
            follows="in a trial, the first in the alphabet",
            refusal="gives no partner shares to hold",
            page="federation.md#more-parties",
        ),
    ] = None
    round_form: Annotated[
        str | None,
        Option(
            "Whether the rounds of shuffled run on shares or on ciphertexts, to one model.",
            choices=("auto", "lean", "encrypted"),
            off="auto",
            follows="auto: the one that sends less",
            refusal="has only one form",
            page="../protocols/shuffled.md#which-form",
        ),
    ] = None
    sum_scheme: Annotated[
        str,
        Option(
            "The cipher for a mediated protocol's secure sums.",
            "NAME",
            follows="as --scheme",
            page="schemes.md",
        ),
    ]
    align: Annotated[
        str,
        Option(
            "Join the IDs here in the clear, or by private set intersection.",
            choices=("local", "private"),
            page="../protocols/alignment.md",
        ),
    ] = "local"
    tol: Annotated[
        float,
        Option(
            "Stop once less than this share of the objective is left to gain.",
            "X",
            within=Range(0, above=True),
            follows="1e-3; 1e-6 with --standard-errors; 1e-10 for ridge under sealed; 1e-12 under "
            "gradient",
            page="judging.md#convergence",
        ),
    ]
    max_rounds: Annotated[
        int, Option("At this limit you get the model, with a warning.", "N", within=Range(1))
    ] = 200
    epsilon: Annotated[
        float | None,
        Option(
            "Train with differential privacy. Smaller is more private.",
            "X",
            within=Range(1e-3, 1e3),
            page="security.md#differential-privacy",
        ),
    ] = None
    delta: Annotated[
        float | None, Option("Goes with --epsilon.", "X", within=Range(1e-100, 1, below=True))
    ] = None
    schema: Annotated[
        Schema | None, Option("Public ranges and categories, for --epsilon.", "FILE")
    ] = None
    weighted: Annotated[
        bool, Option("The label party has a column of weights.", topic=OF_THE_LABEL)
    ] = False
    out_of_time: Annotated[
        bool,
        Option("The label party chooses the test rows by --test-after.", topic=OF_THE_LABEL),
    ] = False
    classes: Annotated[
        int | None,
        Option(
            "How many classes the label has.",
            "K",
            within=Range(2, MOST_CLASSES),
            off=2,
            follows="2",
            topic=OF_THE_LABEL,
        ),
    ] = None

    @classmethod
    def parse(cls, options: Mapping[str, Any]) -> Self:
        """`lambda` may be a list."""
        if isinstance(given := options.get("lambda"), list | tuple | np.ndarray):
            listed = sorted({*convert(np.ravel(given).tolist(), list[float])})
            require(bool(listed), "⟨lambda⟩ is an empty list", "give a number, or several")
            options = {**options, "lambda": listed[len(listed) // 2], "lambdas": listed}
        return super().parse(options)

    @property
    def strengths(self) -> list[float]:
        """Each λ that is fitted, the largest first."""
        return sorted({*(self.lambdas or [self.strength])}, reverse=True)

    @property
    def targets(self) -> int:
        """How many sets of coefficients a model has."""
        return self.classes or 1

    @property
    def weighs(self) -> bool:
        """Whether the label party gives its rows weights."""
        return bool(self.weighted or self.class_weight)

    @property
    def tests(self) -> bool:
        """Whether any rows are held out for that."""
        return self.out_of_time or self.test_fraction > 0

    @property
    def family(self) -> Family:
        return FAMILIES[self.model]

    @property
    def private(self) -> bool:
        """Whether the job is differentially private."""
        return self.epsilon is not None

    @property
    def warnings(self) -> list[str]:
        steps = [
            ("score_step", self.score_step, 1, "blurs the predictions badly"),
            ("margin_step", self.margin_step, 0.25, "may keep training from converging"),
        ]
        return [
            spell(f"⟨{option}={step:g}⟩ is so coarse that it {harm}; {COARSE_STEP} is usual")
            for option, step, most, harm in steps
            if (step or 0) > most
        ]

    def _scheme_names(self) -> list[str]:
        return [self.sum_scheme, self.scheme]

    def _check_schemes(self) -> None:
        for name, scheme in self.schemes(linear=True).items():
            require(
                scheme.tier != "products"
                or not 0 < scheme.security_bits < SECURITY.get(self.key_bits, 0),
                f"{name} gives {scheme.security_bits} bits of security, less than ⟨key_bits⟩ asks",
                f"leave it out, or use ⟨scheme={PAILLIER}⟩",
            )
        require(
            SCHEMES[self.scheme].tier != "sums",
            f"the scheme {self.scheme} only makes sums, and training needs the linear tier",
            f"use ⟨sum_scheme={self.scheme}⟩, beside a linear ⟨scheme⟩ such as paillier",
        )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.lambdas is not None:
            self._check_strengths()
        if self.points is not None:
            sound = np.isfinite(self.points).all() and min(self.points[1:]) > 0
            require(bool(sound), "⟨points⟩ needs odds and a doubling above 0", "write 600,50,20")
        if self.private or self.delta is not None or self.schema is not None:
            self._check_privacy()

    def _check_strengths(self) -> None:
        few = len(self.strengths) <= MOST_STRENGTHS
        require(few, f"⟨lambda⟩ lists over {MOST_STRENGTHS} values", "give fewer")
        for strength in self.strengths:
            self.declared()["lambda"].checked(strength)
        if len(self.strengths) == 1:
            force_setattr(self, "strength", self.strengths[0])
            force_setattr(self, "lambdas", None)

    def _check_privacy(self) -> None:
        self._require_one_plain_fit()
        require(
            self.epsilon is not None and self.delta is not None,
            "differential privacy needs both ⟨epsilon⟩ and ⟨delta⟩",
            "give both, with a delta well below one in the number of rows",
        )
        require(
            self.schema is not None,
            "differential privacy needs public ranges and categories, because those read from "
            "the data would leak it",
            "give them with ⟨schema⟩",
        )

    def _require_one_plain_fit(self) -> None:
        unfit = [
            (self.lambdas, "a list for ⟨lambda⟩", "give one value"),
            (self.classes, "several classes", "fit one against the rest with ⟨positive⟩"),
            (self.weighs, "weights", "leave them out"),
            (self.repeated_ids, "several rows for one ID", "keep one"),
            (self.bins, "⟨bins⟩", "leave it out"),
            (self.out_of_time, "⟨test_after⟩", "leave it out"),
        ]
        for asked, what, remedy in unfit:
            require(not asked, f"differential privacy here does not cover {what}", remedy)

    def passes(self, rows: int) -> int:
        """The most that each fit may make over so many rows."""
        if self.refine != "auto":
            return self.refine or 0
        return min(PASSED_ROWS // (rows * self.targets * len(self.strengths)), self.max_rounds)

    def draws(self, rows: int, columns: int) -> int | None:
        """The size m that it asks of a coreset, or None if that leaves out no row."""
        if self.coreset == "none":
            return None
        size = 1000 + 50 * columns if self.coreset == "auto" else self.coreset
        return size if size < rows else None
