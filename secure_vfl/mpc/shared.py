"""Secret numbers. Each carries its scale and a public bound, which every operation derives."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, NoReturn

import numpy as np

from secure_vfl.arrays import Floats, Planes, Rows, Words
from secure_vfl.crypto.fixed_point import quantise
from secure_vfl.errors import CapacityError, ProtocolError
from secure_vfl.mpc.pair import Pair, nothing


class Input(NamedTuple):
    """What everyone knows of one party's array."""

    owner: str
    shape: tuple[int, ...]
    bound: float
    """On the magnitude of every value."""
    bits: int = 0
    """It is rounded to so many fraction bits."""

    @property
    def largest(self) -> float:
        """Once it is rounded."""
        return math.ldexp(math.ceil(math.ldexp(self.bound, self.bits)), -self.bits)

    def words(self, values: Floats) -> Words:
        """At the owner, which must keep to what it declared."""
        if not np.abs(values).max(initial=0) <= self.bound:
            cause = f"an input of {self.owner} is beyond its public bound, {self.bound:g}"
            raise CapacityError(cause, "clip it, or raise the bound")
        check_room(self.largest, self.bits, 63)
        return quantise(values, self.bits).view(np.uint64)


def whole_bits(bound: float, bits: int) -> int:
    """Every magnitude within the bound, as a whole number, is below 2 to this power."""
    return int(math.ldexp(bound, bits)).bit_length()


def signed_bits(bound: float, bits: int) -> int:
    """The bits of a word that such a number takes, with its sign."""
    return min(64, whole_bits(bound, bits) + 1)


def check_room(bound: float, bits: int, most: int) -> None:
    if not math.ldexp(bound, bits) < 2.0**most:
        cause = f"values up to {bound:.3g} with {bits} fraction bits could wrap modulo 2⁶⁴"
        raise CapacityError(cause, "truncate earlier, or state a tighter bound with `within`")


@dataclass(frozen=True, eq=False)
class Shared:
    """Two parties' `words` add, modulo 2⁶⁴, to an array's values times 2^bits.

    Sums may wrap on the way, and still come right. So only reading a value checks its bound.
    """

    words: Words
    bits: int
    bound: float
    pair: Pair
    owner: str | None = None
    """The holder that has the whole of it, if one does. That makes products cheaper."""

    __array_ufunc__ = None  # So that an array on the left defers to these operators.

    def __repr__(self) -> str:
        return f"<Shared {self.shape}, {self.bits} fraction bits, within {self.bound:g}>"

    def __bool__(self) -> NoReturn:
        raise TypeError("a shared value is secret, so nothing can branch on it")

    @property
    def shape(self) -> tuple[int, ...]:
        return self.words.shape

    def __len__(self) -> int:
        return len(self.words)

    def __getitem__(self, index: Any) -> "Shared":
        return replace(self, words=np.asarray(self.words[index]))

    @property
    def T(self) -> "Shared":  # noqa: N802
        return replace(self, words=self.words.T)

    def reshape(self, *shape: int) -> "Shared":
        return replace(self, words=self.words.reshape(shape))

    def mapped(self, function: Callable[[Words], Any], **changes: Any) -> "Shared":
        """Each holder applies a function to each of its words."""
        words = self.pair.local(self.shape, lambda: np.asarray(function(self.words)))
        return replace(self, words=words, **changes)

    def finer(self, bits: int) -> "Shared":
        """The same values with at least so many fraction bits."""
        if bits <= self.bits:
            return self
        return self.mapped(lambda words: words << bits - self.bits, bits=bits)

    def doubled(self, times: int) -> "Shared":
        """Times 2^times, which may be negative. Only the scale changes."""
        return replace(self, bits=self.bits - times, bound=math.ldexp(self.bound, times))

    def constant(self, value: float | Floats) -> "Shared":
        """Public numbers on this one's scale, at the same holders."""
        return constant(self.pair, value, self.bits, self.owner)

    def __add__(self, other: "Shared | float | Floats") -> "Shared":
        """A public number is rounded to this one's scale."""
        left, right = aligned([self, other if isinstance(other, Shared) else self.constant(other)])
        shape = np.broadcast_shapes(left.shape, right.shape)
        words = self.pair.local(shape, lambda: np.asarray(np.add(left.words, right.words)))
        return Shared(words, left.bits, left.bound + right.bound, self.pair, _owner([left, right]))

    __radd__ = __add__

    def __neg__(self) -> "Shared":
        return self.mapped(np.negative)

    def __sub__(self, other: "Shared | float | Floats") -> "Shared":
        return self + -other

    def __rsub__(self, other: float | Floats) -> "Shared":
        return -self + other

    def __mul__(self, factor: int) -> "Shared":
        """By a public whole number."""
        if not isinstance(factor, int | np.integer):
            return NotImplemented
        word = np.uint64(int(factor) % (1 << 64))
        return self.mapped(lambda x: np.multiply(x, word), bound=self.bound * abs(int(factor)))

    __rmul__ = __mul__

    def sum(self, axis: int = 0) -> "Shared":
        shape = np.delete(self.shape, axis).tolist()
        words = self.pair.local(shape, lambda: np.asarray(self.words.sum(axis)))
        return replace(self, words=words, bound=self.bound * self.shape[axis])

    def cumsum(self, axis: int = 0) -> "Shared":
        return self.mapped(lambda words: words.cumsum(axis), bound=self.bound * self.shape[axis])

    def sums_by(self, groups: Rows, count: int) -> "Shared":
        """The sum of each of so many public groups of its rows."""

        def sums() -> Words:
            return np.stack([self.words[groups == k].sum(0) for k in range(count)])

        words = self.pair.local((count, *self.shape[1:]), sums)
        return replace(self, words=words, bound=self.bound * len(self))

    def times(self, factors: float | Floats, bits: int) -> "Shared":
        """By public numbers, which are rounded to so many fraction bits. It gains those."""
        whole = np.asarray(quantise(np.asarray(factors, np.float64), bits))
        shape, most = np.broadcast_shapes(self.shape, whole.shape), np.abs(whole).max(initial=0)
        words = self.pair.local(shape, lambda: np.asarray(self.words * whole.view(np.uint64)))
        bound = self.bound * math.ldexp(most, -bits)
        return replace(self, words=words, bits=self.bits + bits, bound=bound)


@dataclass(frozen=True, eq=False, repr=False)
class Bits:
    """Numbers from zero to `bound`, with each bit in XOR shares. A flag has one bit."""

    planes: Planes
    pair: Pair
    bits: int = 0
    bound: float = 1

    def __bool__(self) -> NoReturn:
        raise TypeError("a shared value is secret, so nothing can branch on it")

    @property
    def shape(self) -> tuple[int, ...]:
        return self.planes.shape[1:]


def constant(pair: Pair, value: float | Floats, bits: int, owner: str | None = None) -> Shared:
    values, owner = np.asarray(value, np.float64), owner or pair.first
    public = Input(owner, values.shape, float(np.abs(values).max(initial=0)), bits)
    words = np.asarray(public.words(values)) if pair.post.name == owner else nothing(*values.shape)
    return Shared(words, bits, public.largest, pair, owner)


def same_pair(values: Sequence[Shared | Bits]) -> Pair:
    if any(value.pair is not values[0].pair for value in values):
        raise ProtocolError("different parties hold these shares", "`move` them to one pair first")
    return values[0].pair


def aligned(values: Sequence[Shared]) -> list[Shared]:
    """On the finest of their scales."""
    same_pair(values)
    return [value.finer(max(x.bits for x in values)) for value in values]


def _owner(values: Sequence[Shared]) -> str | None:
    return values[0].owner if len({value.owner for value in values}) == 1 else None


def concatenate(values: Sequence[Shared], axis: int = 0) -> Shared:
    values, shape = aligned(values), list(values[0].shape)
    shape[axis] = sum(value.shape[axis] for value in values)
    words = values[0].pair.local(shape, lambda: np.concatenate([x.words for x in values], axis))
    return replace(values[0], words=words, bound=max(x.bound for x in values), owner=_owner(values))


def within(value: Shared, bound: float, why: str) -> Shared:
    """States a bound that is tighter than the derived one. Nothing can check it on shares.

    So a test should: `Outcome.check_bounds` adds up the shares of every value that has one.
    """
    if value.pair.is_mine:
        value.pair.post.watch("bound", (why, replace(value, bound=bound)))
    return replace(value, bound=min(bound, value.bound))
