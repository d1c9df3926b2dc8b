"""What every role must agree on before a job starts."""

import math
import re
from collections.abc import Collection, Mapping
from typing import Any, Literal

import msgspec
import numpy as np
from msgspec.structs import force_setattr

from secure_vfl.coresets.samplers import SAMPLER_NAMES
from secure_vfl.crypto.registry import find_scheme
from secure_vfl.errors import SettingsError

MODELS, PENALTIES = ("logistic", "ridge"), ("l1", "l2")
PROTOCOLS = ("gram", "gradient", "shuffled")
KEY_BITS, SHORTEST_KEY = (2048, 3072, 4096), 512
SERVER, KEY_HOLDER, MAX_PARTIES = "server", "key-holder", 64

_DEFAULTS = {
    "logistic": {"penalty": "l1", "sampler": "aug-lewis", "protocol": "shuffled"},
    "ridge": {"penalty": "l2", "sampler": "ridge-leverage", "protocol": "gram"},
}
# `shuffled` stops early on purpose: once the model stands still, the key holder can link rows.
_DEFAULT_TOLERANCES = {"gram": 1e-12, "gradient": 1e-12, "shuffled": 1e-3}


def require(holds: bool, cause: str, remedy: str) -> None:
    if not holds:
        raise SettingsError(cause, remedy)


def require_choice(what: str, value: str, choices: Collection[str]) -> None:
    require(value in choices, f"there is no {what} {value!r}", f"choose from {', '.join(choices)}")


class Record(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Typed fields that can be written to a file or a message, and checked when read back."""


class Settings(Record, frozen=True, kw_only=True):
    """An empty name or a zero tolerance asks for the default, which is filled in at once."""

    model: str
    strength: float = msgspec.field(name="lambda", default=1.0)
    penalty: str = ""
    coreset: int | Literal["auto", "none"] = "auto"
    sampler: str = ""
    protocol: str = ""
    scheme: str = "paillier"
    key_bits: int = 2048
    insecure_short_key: bool = False
    test_fraction: float = 0.2
    min_support: int = 5
    tol: float = 0.0
    max_rounds: int = 200
    seed: int | None = None

    @classmethod
    def parse(cls, options: Mapping[str, Any]) -> "Settings":
        """Takes the names of the command line, with underscores. None means the default."""
        given = {
            name: value.item() if isinstance(value, np.generic) else value
            for name, value in options.items()
            if value is not None
        }
        try:
            return msgspec.convert(given, cls)
        except msgspec.ValidationError as error:
            raise SettingsError(str(error).replace("`$.", "`")) from None

    def __post_init__(self) -> None:
        require_choice("model", self.model, MODELS)
        for name, default in _DEFAULTS[self.model].items():
            force_setattr(self, name, getattr(self, name) or default)
        require_choice("penalty", self.penalty, PENALTIES)
        require_choice("sampler", self.sampler, SAMPLER_NAMES)
        require_choice("protocol", self.protocol, PROTOCOLS)
        force_setattr(self, "tol", self.tol or _DEFAULT_TOLERANCES[self.protocol])
        if self.model == "ridge":
            require(self.penalty == "l2", "ridge has an l2 penalty", "leave out --penalty")
            require(
                self.protocol != "shuffled",
                "the shuffled protocol fits only the logistic loss",
                "use gram or gradient for ridge",
            )
        self._check_numbers()
        self._check_key()

    def _check_numbers(self) -> None:
        rows = 2 if isinstance(self.coreset, str) else self.coreset
        for option, holds, wanted in [
            ("lambda", 0 <= self.strength <= 1e100, "from 0 to 1e100"),
            ("coreset", rows >= 2, "of 2 or more, or none"),
            ("test-fraction", 0 <= self.test_fraction < 1, "from 0 to below 1"),
            ("min-support", self.min_support >= 0, "of 0 or more"),
            ("tol", 0 < self.tol < math.inf, "above 0"),
            ("max-rounds", self.max_rounds >= 1, "of 1 or more"),
            ("seed", 0 <= (self.seed or 0) < 1 << 63, "from 0 to below 2^63"),
        ]:
            require(holds, f"--{option} is out of range", f"give a number {wanted}")

    def _check_key(self) -> None:
        find_scheme(self.scheme)
        short = SHORTEST_KEY <= self.key_bits < KEY_BITS[0] and self.key_bits % 64 == 0
        require(
            self.key_bits in KEY_BITS or (short and self.insecure_short_key),
            f"a key of {self.key_bits} bits is not offered",
            f"use 2048, 3072 or 4096, or --insecure-short-key with a multiple of 64 "
            f"from {SHORTEST_KEY}",
        )

    def draws(self, rows: int, columns: int) -> int | None:
        """The coreset's size m, or None if every row is used."""
        if self.coreset == "none":
            return None
        size = 1000 + 50 * columns if self.coreset == "auto" else self.coreset
        return size if size < rows else None


class Roster(Record, frozen=True, kw_only=True):
    """Who takes part."""

    parties: tuple[str, ...]
    label_party: str

    def __post_init__(self) -> None:
        check_party_names(self.parties)
        require_choice("party", self.label_party, self.parties)

    @property
    def order(self) -> list[str]:
        """The order of the joint matrix's columns: the label party's come last."""
        return sorted(self.parties, key=lambda name: (name == self.label_party, name))


def check_party_names(names: Collection[str]) -> None:
    require(
        2 <= len(names) <= MAX_PARTIES,
        f"a federation has 2 to {MAX_PARTIES} parties, not {len(names)}",
        "give one --party NAME=FILE for each",
    )
    for name in names:  # A name becomes a file's name.
        require(
            re.fullmatch(r"\w([\w .-]{0,38}\w)?", name) is not None,
            f"{name!r} cannot name a party",
            "use up to 40 letters, digits, dashes and underscores",
        )
    folded = [name.casefold() for name in (*names, SERVER, KEY_HOLDER)]
    require(
        len(set(folded)) == len(folded),
        "two roles have the same name",
        f"give each party a name of its own, other than {SERVER} and {KEY_HOLDER}",
    )


class Job(Record, frozen=True, kw_only=True):
    settings: Settings
    roster: Roster
