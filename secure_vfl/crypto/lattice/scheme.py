"""Keys, ciphertexts and replies. A ciphertext of m is (a, b) with b + a·s = 2^144·m + noise.

So m is in the top 64 bits, where it wraps as shares do, and a product needs no wide mask.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias
from weakref import WeakSet

import numpy as np

from secure_vfl.arrays import Rows, Words, blocks
from secure_vfl.crypto.lattice import ring
from secure_vfl.crypto.lattice.ring import DEGREE, LIMB_BITS, LIMBS, Limbs, Spectra
from secure_vfl.crypto.lattice.windows import HALF_BITS, KEPT_LIMBS, Windows, cut, windows_for
from secure_vfl.crypto.products.contract import (
    ProductKey,
    ProductScheme,
    ProductSecret,
    Shape,
    Traffic,
    check_length,
    digits,
    joined,
)
from secure_vfl.crypto.randomness import KEY_BYTES, Stream, fresh_key
from secure_vfl.crypto.scheme import check_range
from secure_vfl.errors import CapacityError
from secure_vfl.workers import cluster_address, each, in_threads

VALUE_LIMBS = 4
FLOOD_BITS = 141  # Decryption bears 2^143, and dropping a's low limbs costs at most 2^140.
HIDING_BITS = 40  # The noise in all a key's replies is within 2^-40 of the flood alone.
AT_ONCE = 8  # Polynomials in a task: 14 MB of spectra.
SUMMED = 32  # Ciphertexts in one matrix product of spectra.
CACHE_BYTES = 1 << 28  # Of spectra under one key. They are eight times a ciphertext's size.
PUBLIC_BYTES = KEY_BYTES + 2 * LIMBS * DEGREE
_SPECTRA_BYTES = 2 * LIMBS * DEGREE * 8

Row: TypeAlias = list[Spectra | Callable[[], Spectra]]
"""One row of windows, in runs of ciphertexts: transformed, or yet to be."""


def _mask(seed: bytes, number: int) -> Limbs:
    """The a of a fresh ciphertext, which travels as its seed."""
    return ring.uniform(Stream(seed, number), LIMBS, DEGREE)


def _value_limbs(words: Words) -> Rows:
    return digits(words.view(np.int64), LIMB_BITS, VALUE_LIMBS)


def _encrypted(
    secret: Spectra, seed: bytes, first: int, cells: Words, windows: Windows, key: bytes
) -> bytes:
    found, coins, places = [], Stream(key), windows.cell_places()
    for number, window in enumerate(cells, first):
        b = -ring.coefficients(ring.spectra(_mask(seed, number)) * secret, slice(windows.sent))
        b[0] += ring.noise(coins, 1)[0, : windows.sent]
        b[-VALUE_LIMBS:, places] += _value_limbs(window.ravel())
        found.append(ring.carried(b).tobytes())
    return b"".join(found)


def _spectra(seed: bytes, first: int, bodies: Limbs) -> Spectra:
    """Of some ciphertexts: by root, by limb of a and of b, and by ciphertext."""
    found = np.empty((DEGREE // 2, len(bodies), LIMBS * 2), np.complex128)
    both = np.zeros((LIMBS, 2, DEGREE), np.int16)
    for place, b in enumerate(bodies):
        both[:, 0], both[:, 1, : b.shape[-1]] = _mask(seed, first + place), b
        found[:, place] = ring.spectra(both).reshape(LIMBS * 2, -1).T
    return found


def _products(row: Row, multipliers: Rows, windows: Windows) -> Spectra:
    """Σ ciphertext·multipliers over one row of windows: by reply, limb, a or b, and root."""
    limbs, _, count, *_ = multipliers.shape
    places, start = windows.multiplier_places(), 0
    sums: Spectra | int = 0
    for run in row:
        ciphertexts = run() if callable(run) else run
        some = multipliers[:, start : (start := start + ciphertexts.shape[1])].swapaxes(1, 2)
        polynomials = np.zeros((*some.shape[:3], DEGREE), np.int32)
        polynomials[..., places] = some * np.where(places < 0, -1, 1)
        by_root = ring.spectra(polynomials).reshape(limbs * count, -1, DEGREE // 2)
        product = np.ascontiguousarray(by_root.transpose(2, 0, 1)) @ ciphertexts
        sums = product if isinstance(sums, int) else sums + product
    by_limb = np.reshape(sums, (-1, limbs, count, LIMBS, 2))
    for limb in range(1, limbs):
        by_limb[:, 0, :, limb:] += by_limb[:, limb, :, :-limb]
    return by_limb[:, 0].transpose(1, 2, 3, 0)


def _flood(coins: Stream, count: int) -> Rows:
    """Uniform over an interval of 2^142 around zero, in the limbs below the value."""
    limbs = ring.uniform(coins, LIMBS - VALUE_LIMBS, count).astype(np.int64)
    limbs[-1] >>= LIMB_BITS * (LIMBS - VALUE_LIMBS) - 1 - FLOOD_BITS
    return limbs


def _concealed(
    product: Spectra, public: Spectra, wanted: slice, coins: Stream
) -> tuple[bytes, Words]:
    """A fresh zero hides the multipliers in a, and the flood hides them in b's noise."""
    total = public * ring.spectra(ring.ternary(coins, 1))
    total += product
    a, b = ring.coefficients(total).swapaxes(0, 1)
    a[0] += ring.noise(coins, 1)[0]
    b = b[:, wanted]  # The others hold partial sums, and are never sent.
    b[:-VALUE_LIMBS] += _flood(coins, b.shape[1])
    b[-VALUE_LIMBS:] += _value_limbs(masks := coins.words(b.shape[1]))
    return np.hstack([ring.carried(x)[-KEPT_LIMBS:] for x in (a, b)]).tobytes(), -masks


def _replies(
    row: Row, multipliers: Rows, public: Spectra, windows: Windows, key: bytes
) -> list[tuple[bytes, Words]]:
    coins = Stream(key)
    return [
        _concealed(x, public, windows.entries, coins) for x in _products(row, multipliers, windows)
    ]


def _phases(secret: Spectra, replies: Limbs, wanted: slice) -> Limbs:
    """b + a·s, by limb, reply and entry. The lowest limb is noise."""
    a, b = replies[..., :DEGREE], replies[..., DEGREE:]
    return ring.carried((b + ring.coefficients(ring.spectra(a) * secret, wanted)).swapaxes(0, 1))


def _share(entries: Words, windows: Windows) -> Words:
    """From each reply's entries to E·M."""
    (down, _, across), (rows, _, columns, *_) = windows.blocks, windows.shape
    matrix = entries.reshape(down, across, windows.rows, windows.columns).swapaxes(1, 2)
    matrix = matrix.reshape(down * windows.rows, -1)[:rows, : windows.halves * columns]
    return joined(matrix.reshape(rows, windows.halves, columns).swapaxes(0, 1), HALF_BITS)


@dataclass(eq=False, repr=False)
class Loaded:
    seed: bytes
    bodies: Limbs
    """Each b, by row of windows, window, limb and coefficient."""
    cached: list[Row] | None = None

    def row(self, place: int, reused: bool = True) -> Row:
        if self.cached:
            return self.cached[place]
        count = self.bodies.shape[1]
        runs = blocks(count, SUMMED)
        tasks = [(self.seed, place * count + x.start, self.bodies[place, x]) for x in runs]
        if not reused:  # Then only one run's spectra are in memory at a time.
            return [partial(_spectra, *task) for task in tasks]
        return [*in_threads(_spectra, tasks)]

    @property
    def spectra_bytes(self) -> int:
        return int(len(self.bodies) * self.bodies.shape[1] * _SPECTRA_BYTES)


class LatticeKey(ProductKey[Loaded]):
    """The public key is a ciphertext of zero."""

    def __init__(self, data: bytes) -> None:
        check_length(data, PUBLIC_BYTES)
        b = np.frombuffer(data, "<i2", offset=KEY_BYTES).reshape(LIMBS, DEGREE)
        self._data, self._zero = data, ring.spectra(np.stack([_mask(data[:KEY_BYTES], 0), b], 1))
        self._cached: WeakSet[Loaded] = WeakSet()
        self._noise = 0
        """The most that all its replies so far have had to hide."""

    def to_bytes(self) -> bytes:
        return self._data

    def traffic(self, shape: Shape) -> tuple[Traffic, Traffic]:
        windows = windows_for(shape)
        encrypted, replies = map(int, windows.lengths)
        return Traffic(windows.ciphertexts, KEY_BYTES + encrypted), Traffic(
            windows.replies, replies
        )

    def load(self, data: bytes, shape: Shape) -> Loaded:
        check_length(data, self.traffic(shape)[0].length)
        down, across, _ = windows_for(shape).blocks
        bodies = np.frombuffer(data, "<i2", offset=KEY_BYTES).reshape(down, across, LIMBS, -1)
        loaded = Loaded(data[:KEY_BYTES], bodies)
        if shape.uses > 1 and sum(x.spectra_bytes for x in (loaded, *self._cached)) <= CACHE_BYTES:
            loaded.cached = [loaded.row(place) for place in range(down)]
            self._cached.add(loaded)
        return loaded

    def multiply(self, encrypted: Loaded, multipliers: Rows, shape: Shape) -> tuple[bytes, Words]:
        if shape.bits < 64:
            check_range(multipliers, shape.bits)
        windows = windows_for(shape)
        self._noise += windows.noise
        if self._noise > 1 << FLOOD_BITS + 1 - HIDING_BITS:
            cause = "one key's replies can hide no more products"
            raise CapacityError(cause, "run fewer fits or rounds in one job")
        columns = np.hstack([*digits(multipliers, HALF_BITS, windows.halves)])
        limbs = cut(digits(columns, LIMB_BITS, windows.limbs), windows.inner, windows.columns)
        runs = blocks(windows.blocks[2], AT_ONCE)
        remote = cluster_address() and not encrypted.cached  # Spectra are too large to send.
        tasks = (
            (row, limbs[:, :, run], self._zero, windows, fresh_key())
            for row in (
                encrypted.row(place, len(runs) > 1 and not remote)
                for place in range(windows.blocks[0])
            )
            for run in runs
        )
        made = each(_replies, tasks, holds_gil=False) if remote else in_threads(_replies, tasks)
        found = [reply for some in made for reply in some]
        return b"".join(data for data, _ in found), _share(np.stack([x for _, x in found]), windows)


class LatticeSecret(ProductSecret):
    def __init__(self) -> None:
        self._secret = ring.spectra(ring.ternary(Stream(fresh_key()), 1)[0])
        whole = Windows(Shape(1, DEGREE, 1), 1, 1, DEGREE, 1)
        self.public = LatticeKey(self._encrypt(np.zeros((1, DEGREE), np.uint64), whole))

    def _encrypt(self, words: Words, windows: Windows) -> bytes:
        seed = fresh_key()
        cells = cut(words, windows.rows, windows.inner).reshape(windows.ciphertexts, -1)
        runs = blocks(len(cells), AT_ONCE)
        tasks = [(self._secret, seed, x.start, cells[x], windows, fresh_key()) for x in runs]
        return b"".join([seed, *each(_encrypted, tasks, holds_gil=False)])

    def encrypt(self, words: Words, shape: Shape) -> bytes:
        return self._encrypt(words, windows_for(shape))

    def readable(self, reply: bytes, shape: Shape) -> Limbs:
        """By limb, reply and entry: one limb of noise, and four of value."""
        windows = windows_for(shape)
        check_length(reply, windows.lengths[1])
        replies = np.frombuffer(reply, "<i2").reshape(windows.replies, KEPT_LIMBS, -1)
        tasks = [(self._secret, replies[x], windows.entries) for x in blocks(len(replies), AT_ONCE)]
        return np.concatenate([*each(_phases, tasks, holds_gil=False)], 1)

    def decrypt(self, reply: bytes, shape: Shape) -> Words:
        limbs = self.readable(reply, shape)[-VALUE_LIMBS:].astype(np.int64).view(np.uint64)
        return _share(joined(limbs, LIMB_BITS), windows_for(shape))


class Lattice(ProductScheme):
    assumption = "ring learning with errors"

    @property
    def security_bits(self) -> int:
        return 128

    def generate(self) -> LatticeSecret:
        return LatticeSecret()

    def load_public(self, data: bytes) -> LatticeKey:
        return LatticeKey(data)
