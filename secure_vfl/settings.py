"""What every role must agree on before a job starts."""

import math
import re
from collections.abc import Collection, Mapping
from typing import Any, Generic, Literal, Self, TypeAlias, TypeVar

import msgspec
import numpy as np
from msgspec import UNSET, UnsetType
from msgspec.structs import force_setattr

from secure_vfl.coresets.pruning import CENTRES, PRUNERS
from secure_vfl.coresets.samplers import PAPERS_SAMPLERS, SAMPLER_NAMES, TWO_STAGE, UNIFORM
from secure_vfl.crypto.registry import find_scheme
from secure_vfl.crypto.scheme import Scheme
from secure_vfl.errors import SettingsError
from secure_vfl.names import fold

T = TypeVar("T")

MODELS, PENALTIES = ("logistic", "ridge"), ("l1", "l2")
PROTOCOLS, ALIGNMENTS = ("gram", "gradient", "shuffled"), ("local", "private")
KEY_BITS, SHORTEST_KEY = (2048, 3072, 4096), 512
SERVER, KEY_HOLDER, MAX_PARTIES = "server", "key-holder", 64

Schema: TypeAlias = dict[str, dict[str, list[float | str]]]
"""For each party and column, a range of two numbers or a list of categories."""

_DEFAULTS = {
    "logistic": {"penalty": "l1", "protocol": "shuffled"},
    "ridge": {"penalty": "l2", "protocol": "gram"},
}
_PRIVATE_DEFAULTS = {"sampler": UNIFORM, "protocol": "gram"}
# `shuffled` stops early on purpose: once the model stands still, the key holder can link rows.
_DEFAULT_TOLERANCES = {"gram": 1e-12, "gradient": 1e-12, "shuffled": 1e-3}


def require(holds: bool, cause: str, remedy: str) -> None:
    if not holds:
        raise SettingsError(cause, remedy)


def require_choice(what: str, value: str, choices: Collection[str]) -> None:
    require(value in choices, f"there is no {what} {value!r}", f"choose from {', '.join(choices)}")


def require_range(option: str, holds: bool, wanted: str) -> None:
    require(holds, f"--{option} is out of range", f"give a number {wanted}")


def convert(fields: Any, kind: type[T]) -> T:
    try:
        return msgspec.convert(fields, kind)
    except msgspec.ValidationError as error:
        raise SettingsError(str(error).replace("`$.", "`")) from None


class Record(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Typed fields that can be written to a file or a message, and checked when read back."""


class CommonSettings(Record, frozen=True, kw_only=True):
    """Those of every job, whether it splits a table by columns or by rows."""

    scheme: str = "paillier"
    key_bits: int = 2048
    insecure_short_key: bool = False
    test_fraction: float = 0.2
    seed: int | None = None

    @classmethod
    def parse(cls, options: Mapping[str, Any]) -> Self:
        """Takes the names of the command line, with underscores. None means the default."""
        given = {
            name: value.item() if isinstance(value, np.generic) else value
            for name, value in options.items()
            if value is not None
        }
        return convert(given, cls)

    def __post_init__(self) -> None:
        require_range("test-fraction", 0 <= self.test_fraction < 1, "from 0 to below 1")
        require_range("seed", 0 <= (self.seed or 0) < 1 << 63, "from 0 to below 2^63")
        short = SHORTEST_KEY <= self.key_bits < KEY_BITS[0] and self.key_bits % 64 == 0
        require(
            self.key_bits in KEY_BITS or (short and self.insecure_short_key),
            f"a key of {self.key_bits} bits is not offered",
            f"use 2048, 3072 or 4096, or --insecure-short-key with a multiple of 64 "
            f"from {SHORTEST_KEY}",
        )
        self.schemes(linear=True)

    @property
    def warnings(self) -> list[str]:
        """About settings that are allowed, but are seldom what was meant."""
        return []

    def _scheme_names(self) -> list[str]:
        return [self.scheme]

    def schemes(self, linear: bool) -> dict[str, Scheme]:
        """The first serves the secure sums and, if there is training, the last serves that."""
        names = self._scheme_names()[: 1 + linear]
        return {name: find_scheme(name)(self.key_bits) for name in names}


class Settings(CommonSettings, frozen=True, kw_only=True):
    """An empty name or a zero tolerance asks for the default, which is filled in at once."""

    model: str
    strength: float = msgspec.field(name="lambda", default=1.0)
    penalty: str = ""
    coreset: int | Literal["auto", "none"] = "auto"
    sampler: str = ""
    protocol: str = ""
    sum_scheme: str = ""
    align: str = "local"
    min_support: int = 5
    tol: float = 0.0
    max_rounds: int = 200
    epsilon: float | None = None
    delta: float | None = None
    schema: Schema | None = None
    # Settings that version 1 of the formats lacks are left out of every file and digest until
    # they are set. So a stored checkpoint still matches its job.
    score_step: float | UnsetType = UNSET
    margin_step: float | UnsetType = UNSET

    @property
    def private(self) -> bool:
        """Whether the job is differentially private."""
        return self.epsilon is not None

    @property
    def warnings(self) -> list[str]:
        steps = [
            ("score-step", self.score_step, 1, "blurs the predictions badly"),
            ("margin-step", self.margin_step, 0.25, "may keep training from converging"),
        ]
        return [
            f"--{option} {step:g} is so coarse that it {harm}; 0.0625 is usual"
            for option, step, most, harm in steps
            if (step or 0) > most
        ]

    def _scheme_names(self) -> list[str]:
        return [self.sum_scheme, self.scheme]

    def __post_init__(self) -> None:
        require_choice("model", self.model, MODELS)
        defaults = {"sampler": PAPERS_SAMPLERS[self.model], "sum_scheme": self.scheme}
        defaults |= _DEFAULTS[self.model] | (_PRIVATE_DEFAULTS if self.private else {})
        for name, default in defaults.items():
            force_setattr(self, name, getattr(self, name) or default)
        super().__post_init__()
        require_choice("penalty", self.penalty, PENALTIES)
        require_choice("sampler", self.sampler, SAMPLER_NAMES)
        require_choice("protocol", self.protocol, PROTOCOLS)
        require_choice("alignment", self.align, ALIGNMENTS)
        force_setattr(self, "tol", self.tol or _DEFAULT_TOLERANCES[self.protocol])
        require(
            find_scheme(self.scheme).tier == "linear",
            f"the scheme {self.scheme} only makes sums, and training needs the linear tier",
            f"use --sum-scheme {self.scheme}, beside a linear --scheme such as paillier",
        )
        if self.model == "ridge":
            require(self.penalty == "l2", "ridge has an l2 penalty", "leave out --penalty")
            require(
                self.protocol != "shuffled",
                "the shuffled protocol fits only the logistic loss",
                "use gram or gradient for ridge",
            )
        require_range("lambda", 0 <= self.strength <= 1e100, "from 0 to 1e100")
        rows = math.inf if isinstance(self.coreset, str) else self.coreset
        least = 3 if self.sampler == TWO_STAGE else 2
        require_range("coreset", rows >= least, f"of {least} or more, or none")
        require_range("min-support", self.min_support >= 0, "of 0 or more")
        require_range("tol", 0 < self.tol < math.inf, "above 0")
        require_range("max-rounds", self.max_rounds >= 1, "of 1 or more")
        for option, step in [("score-step", self.score_step), ("margin-step", self.margin_step)]:
            require_range(option, not step or 1e-6 <= step <= 16, "from 1e-6 to 16, or 0 for exact")
        require(
            not self.margin_step or self.protocol == "shuffled",
            f"the protocol {self.protocol} shows the key holder no margins to round",
            "leave out --margin-step",
        )
        if self.private or self.delta is not None or self.schema is not None:
            self._check_privacy()

    def _check_privacy(self) -> None:
        require(
            self.epsilon is not None and self.delta is not None,
            "differential privacy needs both --epsilon and --delta",
            "give both, with a delta well below one in the number of rows",
        )
        require_range("epsilon", 1e-3 <= (self.epsilon or 0) <= 1e3, "from 0.001 to 1000")
        require_range("delta", 1e-100 <= (self.delta or 0) < 1, "from 1e-100 to below 1")
        require(
            self.schema is not None,
            "differential privacy needs public ranges and categories, because those read from "
            "the data would leak it",
            "give them with --schema FILE",
        )
        require(
            self.sampler == UNIFORM,
            f"the sampler {self.sampler} picks rows by their data, so the sample itself would "
            "break differential privacy",
            "use --sampler uniform",
        )
        require(
            self.protocol == "gram",
            f"the protocol {self.protocol} opens values without noise",
            "use --protocol gram with --epsilon",
        )
        if self.coreset == "auto":  # Sampling buys no privacy here, and makes the noise weigh more.
            force_setattr(self, "coreset", "none")

    def draws(self, rows: int, columns: int) -> int | None:
        """The coreset's size m, or None if every row is used."""
        if self.coreset == "none":
            return None
        size = 1000 + 50 * columns if self.coreset == "auto" else self.coreset
        return size if size < rows else None


class Roster(Record, frozen=True, kw_only=True):
    """Who takes part."""

    parties: tuple[str, ...]
    label_party: str = ""
    """Empty if the parties hold rows, each with their labels."""
    operators: dict[str, str] = msgspec.field(default_factory=dict)
    """The organisation that runs a role. One that is not listed is its own."""

    def __post_init__(self) -> None:
        check_party_names(self.parties)
        require_choice("party", self.label_party or self.parties[0], self.parties)
        for role in self.operators:
            require_choice("role", role, self.roles)
        require(
            not (allies := self.allies(KEY_HOLDER)),
            f"the key holder shares its operator with {', '.join(allies)}, and together they "
            "could undo the encryption or the shuffle",
            "have an independent organisation hold the key",
        )

    @property
    def roles(self) -> tuple[str, ...]:
        return SERVER, KEY_HOLDER, *self.parties

    @property
    def order(self) -> list[str]:
        """The order of the joint matrix's columns: the label party's come last."""
        return sorted(self.parties, key=lambda name: (name == self.label_party, name))

    def operator(self, role: str) -> str:
        return fold(self.operators.get(role, role))

    def allies(self, role: str) -> list[str]:
        """The other roles of the same operator."""
        return [r for r in self.roles if r != role and self.operator(r) == self.operator(role)]


class HorizontalSettings(CommonSettings, frozen=True, kw_only=True):
    """For clients that hold different rows with the same columns."""

    prune: str = "fedcs"
    pf: float = 0.5
    pl: float = 0.1
    beta: float = 0.5
    centres: str = "mean"
    hidden: int = 64
    """Zero makes the model softmax regression."""
    warmup_rounds: int = 4
    warmup_epochs: int = 5
    rounds: int = 50
    """After the warm-up."""
    epochs: int = 2
    learning_rate: float = 0.1

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("pruning method", self.prune, PRUNERS)
        require_choice("kind of centre", self.centres, CENTRES)
        for name in ("pf", "pl"):
            require_range(name, 0 <= getattr(self, name) < 1, "from 0 to below 1")
        require_range("beta", 0 <= self.beta <= 1, "from 0 to 1")
        require_range("learning-rate", 0 < self.learning_rate <= 100, "above 0, up to 100")
        require_range("hidden", 0 <= self.hidden <= 4096, "from 0 to 4096")
        for name in ("warmup_rounds", "warmup_epochs", "rounds", "epochs"):
            holds = 1 <= getattr(self, name) <= 10_000
            require_range(name.replace("_", "-"), holds, "from 1 to 10,000")


def check_role_name(name: str) -> None:
    require(  # A name becomes a file's name.
        re.fullmatch(r"\w([\w .-]{0,38}\w)?", name) is not None,
        f"{name!r} cannot name a party",
        "use up to 40 letters, digits, dashes and underscores",
    )


def check_party_names(names: Collection[str]) -> None:
    require(
        2 <= len(names) <= MAX_PARTIES,
        f"a federation has 2 to {MAX_PARTIES} parties, not {len(names)}",
        "give one --party NAME=FILE for each",
    )
    for name in names:
        check_role_name(name)
    folded = [name.casefold() for name in (*names, SERVER, KEY_HOLDER)]
    require(
        len(set(folded)) == len(folded),
        "two roles have the same name",
        f"give each party a name of its own, other than {SERVER} and {KEY_HOLDER}",
    )


S = TypeVar("S", bound=CommonSettings)


class Agreement(Record, Generic[S], frozen=True, kw_only=True):
    settings: S
    roster: Roster
    networked: bool = False
    """Whether the roles are separate programs."""

    @property
    def draw_seed(self) -> int | None:
        """Between real parties a shared seed would expose each one's draw."""
        return None if self.networked else self.settings.seed


Job: TypeAlias = Agreement[Settings]
AnyJob: TypeAlias = Agreement[Any]
