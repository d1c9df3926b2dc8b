"""One party's part of one fit: its coefficients, or what it holds of them in shares."""

from collections.abc import Iterable, Sequence

import numpy as np
from msgspec import field, structs

from secure_vfl.arrays import Floats, Words, signed
from secure_vfl.crypto.fixed_point import dequantise
from secure_vfl.errors import DataError
from secure_vfl.stores.uncertainty import SPREAD_BITS, Errors, Spread, shortest
from secure_vfl.tables.features.encoders import Category
from secure_vfl.tables.features.encoding import Encoding
from secure_vfl.tables.table import Table
from secure_vfl.typed import Record

SHARE_BITS = 18
"""The fraction bits of a stored share. From exact sums over R, B could find the whole model."""


class Hidden(Record, frozen=True, kw_only=True):
    """The owner's coefficients are `start + basis @ s`, for a block s that is in shares."""

    start: list[float]
    """The label party's ends with the intercept."""
    basis: bytes
    """Row by row, as little-endian 64-bit floats."""
    least: float = 0.0
    """Under an L1 penalty, a smaller coefficient is zero."""

    @classmethod
    def of(cls, start: Floats, basis: Floats, least: float) -> "Hidden":
        return cls(start=start.tolist(), basis=basis.astype("<f8").tobytes(), least=least)

    @property
    def matrix(self) -> Floats:
        return np.frombuffer(self.basis, "<f8").reshape(len(self.start), len(self.start))


class Linear(Record, frozen=True, kw_only=True):
    encoding: Encoding
    """The columns that had support."""
    coefficients: list[float] | None
    """One for each standardised feature. None while they are `hidden`."""
    intercept: float = 0.0
    hidden: Hidden | None = None
    shares: dict[str, bytes] = field(default_factory=dict)
    """By owner, this party's share of each block that it helps to hold, as 64-bit words."""
    spread: Spread | None = None
    """With standard errors, likewise what those follow from, until they are `errors`."""
    errors: Errors | None = None

    @classmethod
    def of(cls, encoding: Encoding, q: Floats) -> "Linear":
        """The label party's `q` ends with the intercept."""
        count = len(encoding.features)
        own, rest = q[:count].tolist(), float(q[count:].sum())
        return cls(encoding=encoding, coefficients=own, intercept=rest)

    def __post_init__(self) -> None:
        count, hidden = len(self.encoding.features), self.hidden
        if hidden and self.coefficients is None:
            width = len(hidden.start)
            whole = width - count in (0, 1) and len(hidden.basis) == 8 * width**2
        else:
            whole = not hidden and self.coefficients is not None and len(self.coefficients) == count
        if self.errors and {len(self.errors.standard), len(self.errors.p_values)} != {count}:
            whole = False
        if self.spread and {x: len(y) for x, y in self.spread.shares.items()} != {
            x: len(y) ** 2 // 4 for x, y in self.shares.items()
        }:
            whole = False
        if not whole or any(len(words) % 8 for words in self.shares.values()):
            raise DataError("the coefficients do not match the columns")

    @property
    def plain(self) -> list[float]:
        if self.coefficients is None:
            raise DataError("this party's coefficients are in shares", "use every party's part")
        return self.coefficients

    def words(self, owner: str) -> Words:
        return np.frombuffer(self.shares[owner], "<u8")

    def without(self, owner: str) -> "Linear":
        """Once that party has its coefficients."""
        shares, spread = {x: y for x, y in self.shares.items() if x != owner}, self.spread
        if spread:
            spread = structs.replace(spread, shares={x: spread.shares[x] for x in shares})
        return structs.replace(self, shares=shares, spread=spread if shares else None)

    def opened(self, owner: str, block: Floats, spread: Floats | None = None) -> "Linear":
        """At the owner, given its block of the model, and any of the spread."""
        if not (hidden := self.hidden):
            return self
        q = hidden.start + hidden.matrix @ block
        slopes = q[: len(self.encoding.features)]
        slopes[np.abs(slopes) < hidden.least] = 0
        rest, errors = self.without(owner), None
        if self.spread and spread is not None:
            slopes[:] = shortest(self.encoding, slopes)  # A level's p-value is against the mean.
            errors = Errors.of(self.encoding, slopes, hidden.matrix, spread, self.spread)
        plain = Linear.of(self.encoding, q)
        return structs.replace(plain, shares=rest.shares, spread=rest.spread, errors=errors)

    def joined(self, owner: str, everyones: Iterable["Linear"]) -> "Linear":
        """For whoever has every party's part of this fit."""
        whole = self
        if self.hidden:
            holders = [fit for fit in everyones if owner in fit.shares]
            held, spread = [fit.words(owner) for fit in holders], None
            if [len(words) for words in held] != [len(self.hidden.start)] * 2:
                raise DataError(f"the shares of {owner}'s coefficients are damaged", "train again")
            if spreads := [fit.spread.words(owner) for fit in holders if fit.spread]:
                spread = dequantise(signed(np.add(*spreads)), SPREAD_BITS)
            whole = self.opened(owner, dequantise(signed(np.add(*held)), SHARE_BITS), spread)
        return structs.replace(whole, shares={}, spread=None)

    def margins(self, table: Table) -> Floats:
        """This party's share of each row's margin."""
        offsets = 0 if table.offsets is None else table.offsets
        return self.encoding.margins(table, self.plain) + self.intercept + offsets

    def in_own_units(self) -> tuple[dict[str, float], float]:
        """Coefficients for the columns as the file has them, and this part of the intercept."""
        pairs = list(zip(self.encoding.features, self.plain, strict=True))
        shift = sum(q * feature.mean / feature.scale for feature, q in pairs)
        values = (q / feature.scale for feature, q in pairs)
        return self.encoding.by_name(values, 0.0), self.intercept - shift

    def importance(self) -> dict[str, float]:
        """For each column, the standard deviation of its term in the margin, in training."""
        found, each = {}, iter(self.plain)
        for encoder in self.encoding.encoders:
            terms = np.array([next(each) for _ in encoder.features])
            variance = terms @ terms
            if isinstance(encoder, Category):
                values = terms / [feature.scale for feature in encoder.features]
                shares = np.array([*encoder.shares.values()])[-len(terms) :]
                variance = shares @ values**2 - (shares @ values) ** 2
            found[encoder.column] = float(np.sqrt(max(variance, 0)))
        return found


def margins_of(fits: Sequence[Linear], table: Table) -> Floats:
    """With several fits, a column for each."""
    each = [fit.margins(table) for fit in fits]
    return np.column_stack(each) if len(each) > 1 else each[0]
