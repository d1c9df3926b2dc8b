"""What every role must agree on before a job starts."""

import difflib
import math
import re
from collections.abc import Collection, Mapping
from typing import Any, Generic, Literal, Self, TypeAlias, TypeVar

import msgspec
import numpy as np
from msgspec import UNSET, UnsetType, structs
from msgspec.structs import force_setattr

from secure_vfl.crypto.registry import PLAIN, SCHEMES
from secure_vfl.crypto.scheme import Scheme
from secure_vfl.errors import (
    SecureVflError,
    SettingsError,
    require,
    require_choice,
    require_range,
    spell,
)
from secure_vfl.models.families import FAMILIES, Family
from secure_vfl.names import fold
from secure_vfl.programs import HELPERS, MAX_PARTIES, MEDIATED, PROGRAMS, Program

T = TypeVar("T")

PENALTIES, ALIGNMENTS = ("l1", "l2"), ("local", "private")
ROUND_FORMS = "auto", "lean", "encrypted"
KEY_BITS, SHORTEST_KEY = (2048, 3072, 4096), 512
MOST_STRENGTHS, MOST_CLASSES, MOST_BINS, LARGEST_STRENGTH = 12, 50, 100, 1e100

Schema: TypeAlias = dict[str, dict[str, list[float | str]]]
"""For each party and column, a range of two numbers or a list of categories."""


def convert(fields: Any, kind: type[T]) -> T:
    try:
        return msgspec.convert(fields, kind)
    except msgspec.ValidationError as error:
        if isinstance(error.__cause__, SecureVflError):  # From a `__post_init__`.
            raise SettingsError(error.__cause__.template) from None
        raise SettingsError(
            re.sub(r"`\$\.(\w+)`", r"⟨\1⟩", str(error)).replace("`$.", "`")
        ) from None


class Record(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Typed fields that can be written to a file or a message, and checked when read back."""

    @classmethod
    def parse(cls, options: Mapping[str, Any]) -> Self:
        """Takes the names of the command line, with underscores. None means the default."""
        given = {
            name: value.item() if isinstance(value, np.generic) else value
            for name, value in options.items()
            if value is not None
        }
        for name in (name for name in given if name not in cls.__struct_encode_fields__):
            close = difflib.get_close_matches(name, cls.__struct_encode_fields__, 1)
            hint = f"did you mean ⟨{close[0]}⟩?" if close else "check its spelling"
            raise SettingsError(f"there is no setting `{name}`", hint)
        return convert(given, cls)


class CommonSettings(Record, frozen=True, kw_only=True):
    """Those of every job, whether it splits a table by columns or by rows."""

    scheme: str = "paillier"
    key_bits: int = 2048
    insecure_short_key: bool = False
    test_fraction: float = 0.2
    seed: int | None = None

    def __post_init__(self) -> None:
        require_range("test_fraction", 0 <= self.test_fraction < 1, "from 0 to below 1")
        require_range("seed", 0 <= (self.seed or 0) < 1 << 63, "from 0 to below 2^63")
        short = SHORTEST_KEY <= self.key_bits < KEY_BITS[0] and self.key_bits % 64 == 0
        require(
            self.key_bits in KEY_BITS or (short and self.insecure_short_key),
            f"a key of {self.key_bits} bits is not offered",
            f"use 2048, 3072 or 4096, or ⟨insecure_short_key⟩ with a multiple of 64 "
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
        return {name: SCHEMES[name](self.key_bits) for name in names}


class Settings(CommonSettings, frozen=True, kw_only=True):
    """An empty name or a zero tolerance asks for the default, which `jobs.catalogue` fills in.

    No sampler, trainer or family is looked up here, so a stored model outlives its plug-ins.
    """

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
    lambdas: tuple[float, ...] | UnsetType = UNSET
    """Those to compare. `strength` is then the middle one or, in a model, the one chosen."""
    refine: int | UnsetType = UNSET
    round_form: str | UnsetType = UNSET
    """Unset, the cheaper one for the job's sizes."""
    bins: int | UnsetType = UNSET
    class_weight: Literal["balanced"] | UnsetType = UNSET
    repeated_ids: bool | UnsetType = UNSET
    """Whether the label party may have several rows for one ID."""
    # These two follow from the label party's file. They are here so that all agree to them.
    weighted: bool | UnsetType = UNSET
    classes: int | UnsetType = UNSET
    """How many there are, if more than two."""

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
            spell(f"⟨{option}={step:g}⟩ is so coarse that it {harm}; 0.0625 is usual")
            for option, step, most, harm in steps
            if (step or 0) > most
        ]

    def _scheme_names(self) -> list[str]:
        return [self.sum_scheme, self.scheme]

    def __post_init__(self) -> None:
        force_setattr(self, "sum_scheme", self.sum_scheme or self.scheme)
        super().__post_init__()
        require_choice("penalty", self.penalty or PENALTIES[0], PENALTIES)
        if self.round_form is not UNSET:
            require_choice("round form", self.round_form, ROUND_FORMS)
        require_choice("alignment", self.align, ALIGNMENTS)
        require(
            SCHEMES[self.scheme].tier == "linear",
            f"the scheme {self.scheme} only makes sums, and training needs the linear tier",
            f"use ⟨sum_scheme={self.scheme}⟩, beside a linear ⟨scheme⟩ such as paillier",
        )
        for strength in (self.strength, *self.strengths):
            require_range("lambda", 0 <= strength <= LARGEST_STRENGTH, "from 0 to 1e100")
        self._check_fits()
        require_range("min_support", self.min_support >= 0, "of 0 or more")
        require_range("tol", 0 <= self.tol < math.inf, "above 0")
        require_range("max_rounds", self.max_rounds >= 1, "of 1 or more")
        for option, step in [("score_step", self.score_step), ("margin_step", self.margin_step)]:
            require_range(option, not step or 1e-6 <= step <= 16, "from 1e-6 to 16, or 0 for exact")
        if self.private or self.delta is not None or self.schema is not None:
            self._check_privacy()

    def _check_fits(self) -> None:
        if len(self.strengths) == 1:
            force_setattr(self, "strength", self.strengths[0])
            force_setattr(self, "lambdas", UNSET)
        usual = {"refine": 0, "bins": 0, "weighted": False, "repeated_ids": False, "classes": 2}
        for option, plain in (usual | {"round_form": ROUND_FORMS[0]}).items():
            if getattr(self, option) == plain:
                force_setattr(self, option, UNSET)
        few = len(self.strengths) <= MOST_STRENGTHS
        require(few, f"⟨lambda⟩ lists over {MOST_STRENGTHS} values", "give fewer")
        require_range("refine", (self.refine or 0) >= 0, "of 1 or more")
        for option, most in [("bins", MOST_BINS), ("classes", MOST_CLASSES)]:
            count = getattr(self, option)
            require_range(option, count is UNSET or 2 <= count <= most, f"from 2 to {most}")

    def _check_privacy(self) -> None:
        unfit = [
            (self.lambdas, "a list for ⟨lambda⟩", "give one value"),
            (self.classes, "several classes", "fit one against the rest with ⟨positive⟩"),
            (self.weighs, "weights", "leave them out"),
            (self.repeated_ids, "several rows for one ID", "keep one"),
            (self.bins, "⟨bins⟩, whose edges come from the data", "leave it out"),
        ]
        for asked, what, remedy in unfit:
            require(not asked, f"differential privacy here does not cover {what}", remedy)
        require(
            self.epsilon is not None and self.delta is not None,
            "differential privacy needs both ⟨epsilon⟩ and ⟨delta⟩",
            "give both, with a delta well below one in the number of rows",
        )
        require_range("epsilon", 1e-3 <= (self.epsilon or 0) <= 1e3, "from 0.001 to 1000")
        require_range("delta", 1e-100 <= (self.delta or 0) < 1, "from 1e-100 to below 1")
        require(
            self.schema is not None,
            "differential privacy needs public ranges and categories, because those read from "
            "the data would leak it",
            "give them with ⟨schema⟩",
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
    program_name: str | UnsetType = msgspec.field(name="program", default=UNSET)
    """Left out for the mediated program, as in version 1 of the formats."""

    def __post_init__(self) -> None:
        check_party_names(self.parties)
        require_choice("program", self.program_name or MEDIATED, PROGRAMS)
        require(
            len(self.parties) <= (most := self.program.most_parties),
            f"the {self.program_name} protocol takes up to {most} parties, not {len(self.parties)}",
            "use another ⟨protocol⟩",
        )
        require_choice("party", self.label_party or self.parties[0], self.parties)
        for role in self.operators:
            require_choice("role", role, self.roles)
        require(
            not (allies := self.allies(self.program.key_maker)),
            f"the key holder shares its operator with {', '.join(allies)}, and together they "
            "could undo the encryption or the shuffle",
            "have an independent organisation hold the key",
        )

    @property
    def program(self) -> Program:
        return PROGRAMS[self.program_name or MEDIATED]

    @property
    def roles(self) -> tuple[str, ...]:
        return *self.program.helpers, *self.parties

    @property
    def listener(self) -> str:
        return self.program.listener or self.label_party

    @property
    def first_partner(self) -> str:
        """The first that is listed, and is not run by the label party's operator if any is not."""
        partners = [name for name in self.parties if name != self.label_party]
        return min(partners, key=lambda name: name in self.allies(self.label_party))

    def peers(self, role: str) -> list[str]:
        """The roles that it has a link to."""
        return [
            other for other in self.roles if (other == self.listener) != (role == self.listener)
        ]

    def title(self, role: str) -> str:
        return role if role in self.parties else f"the {role}"

    @property
    def order(self) -> list[str]:
        """The order of the joint matrix's columns: the label party's come last."""
        return sorted(self.parties, key=lambda name: (name == self.label_party, name))

    def operator(self, role: str) -> str:
        return fold(self.operators.get(role, role))

    def allies(self, role: str) -> list[str]:
        """The other roles of the same operator."""
        same = [r for r in self.roles if self.operator(r) == self.operator(role)]
        return [other for other in same if other != role and role in same]


def check_role_name(name: str) -> None:
    require(  # A name becomes a file's name.
        isinstance(name, str) and re.fullmatch(r"\w([\w .-]{0,38}\w)?", name) is not None,
        f"{name!r} cannot name a party",
        "use up to 40 letters, digits, dashes and underscores",
    )


def check_party_names(names: Collection[str]) -> None:
    bound = "at least 2" if len(names) < 2 else f"at most {MAX_PARTIES}"
    require(
        2 <= len(names) <= MAX_PARTIES,
        f"a federation has {bound} parties, not {len(names)}",
        "name each with ⟨party⟩",
    )
    for name in names:
        check_role_name(name)
    folded = [name.casefold() for name in (*names, *HELPERS)]
    require(
        len(set(folded)) == len(folded),
        "two roles have the same name",
        f"give each party a name of its own, other than {' and '.join(HELPERS)}",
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

    def changed(self, **settings: Any) -> Self:
        return structs.replace(self, settings=structs.replace(self.settings, **settings))

    def unencrypted(self, **settings: Any) -> Self:
        """A role decrypts the same values under every scheme, so a study of them needs none."""
        return self.changed(scheme=PLAIN, sum_scheme=PLAIN, **settings)


Job: TypeAlias = Agreement[Settings]
AnyJob: TypeAlias = Agreement[Any]
