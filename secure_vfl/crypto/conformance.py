"""The conformance kit: what the protocols rely on in a scheme. It proves no security."""

import bisect
import contextlib
import random
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from secure_vfl.crypto import wide
from secure_vfl.crypto.expectations import (
    DRAWS,
    NonconformanceError,
    differ,
    expect,
    refusal,
    stays_put,
    tell_apart,
)
from secure_vfl.crypto.keyset import KeySet, layout_of
from secure_vfl.crypto.products import conformance as products
from secure_vfl.crypto.products.contract import ProductSecret
from secure_vfl.crypto.registry import products_of
from secure_vfl.crypto.scheme import REFUSALS, BaseScheme, Integers, Layout, LinearKey, SecretKey
from secure_vfl.errors import CapacityError, ProtocolError

WIDTHS = 8, 40, 63, 64, 65, 83
MOST_SLOTS = 1 << 16
PRODUCT_BITS = 176  # A linear key that holds fewer cannot serve sealed.


def _narrowed(values: Integers, bits: int) -> Integers:
    return values.astype(np.int64) if bits <= 64 else values


def _edges(bits: int) -> Integers:
    """Extremes side by side, so that a carry into a neighbour shows."""
    top, source = (1 << bits - 1) - 1, random.Random(bits)
    values = [top, -top, 0, -1, 1, top, top, -top, *(source.randint(-top, top) for _ in range(2))]
    return np.array(values, object).reshape(2, 5)


def _shares(total: Integers, bits: int) -> list[Integers]:
    return [_narrowed(x, bits) for x in (total // 2, total // 3, total - total // 2 - total // 3)]


def _widths(trial: KeySet) -> list[int]:
    capacity = trial.server.capacity_bits
    return [bits for bits in (*WIDTHS, capacity // 2) if bits < capacity] + [capacity]


def sums_are_exact(trial: KeySet) -> None:
    for bits in _widths(trial):
        values, where = _edges(bits), f"at the edge of {bits} bits"
        layout, total = layout_of(values, bits), trial.total(_shares(values, bits), bits)
        expect(np.array_equal(trial.revealed(total, layout), values), f"a sum is wrong {where}")
        decrypted = trial.secret.decrypt(trial.delivered(total, layout))
        expect(np.array_equal(decrypted, values), f"`decrypt` is wrong {where}")


def long_vectors_are_exact(trial: KeySet) -> None:
    # Several ciphertexts' worth, however many values one holds.
    length, one = 7, trial.server.size(Layout(1, 1, 20)).ciphertexts
    while length < 10_000 and trial.server.size(Layout(1, length, 20)).ciphertexts <= 2 * one:
        length = 2 * length + 1
    values = np.random.default_rng(0).integers(1 - 2**19, 2**19, (1, length))
    total = trial.total(_shares(values, 20), 20)
    expect(np.array_equal(trial.revealed(total, layout_of(values, 20)), values), "a sum is wrong")


def a_partys_mask_survives_the_sum(trial: KeySet) -> None:
    values = _edges(40)
    total, unmask = trial.masked_by_a_party(_shares(values, 40), 40)
    opened = trial.secret.open(trial.delivered(total, layout_of(values, 40)))
    expect(np.array_equal(unmask(opened), values), "a sum with one masked part is wrong")


def values_beyond_capacity_are_refused(trial: KeySet) -> None:
    key = trial.parties[0]
    for bits in _widths(trial):
        for value in (1 << bits - 1, -(1 << bits - 1) - 1, 1 << bits + 70):
            with refusal(CapacityError, f"encrypting a value beyond {bits} bits"):
                key.encrypt(np.array([[value]], object), bits)
    with refusal(CapacityError, "a layout wider than `capacity_bits`"):
        key.encrypt(np.zeros((1, 1), np.int64), key.capacity_bits + 1)


def encryption_is_fresh(trial: KeySet) -> None:
    shares = [np.full((3, 8), 7)] * 3
    expect(differ(trial.sent(shares, 64)[0], trial.sent(shares, 64)[0]), "`encrypt` repeats")


def export_is_fresh(trial: KeySet) -> None:
    key, values = trial.server, np.full((3, 8), 7)
    computed = {"a sum": trial.total([values] * 3, 64)}
    if isinstance(key, LinearKey):
        computed["`scale_rows`"] = key.scale_rows(np.full(3, 2), computed["a sum"])
        computed["`tdot`"] = key.tdot(np.ones((3, 1), np.int64), computed["a sum"])
    for what, encrypted in computed.items():
        expect(differ(key.export(encrypted), key.export(encrypted)), f"`export` repeats {what}")


def masks_are_fresh(trial: KeySet) -> None:
    total, layout = trial.total([np.full((3, 8), 7)] * 3, 64), Layout(3, 8, 64)
    opened = [trial.secret.open(trial.delivered(trial.server.mask(total)[0], layout)) for _ in "12"]
    expect(opened[0] != opened[1], "the key holder opens the same bytes twice")


def _widest(trial: KeySet, layout: Layout) -> Layout:
    """The layout with the most columns that takes the same bytes, and so has no spare slots."""

    def length(columns: int) -> int:
        return trial.server.size(layout._replace(columns=columns)).exported_bytes

    columns = bisect.bisect_right(range(1, MOST_SLOTS + 1), length(layout.columns), key=length)
    return layout._replace(columns=columns)


def _all_it_can_decrypt(trial: KeySet, encrypted: Any, layout: Layout) -> list[Integers]:
    """Bytes from each way in which the key holder can read one message."""
    data, secret, readings = trial.server.export(encrypted), trial.secret, []
    for shape in (layout, _widest(trial, layout)):
        opened = slots = b""
        with contextlib.suppress(*REFUSALS):
            loaded = secret.public.load(data, shape)
            slots = wide.to_words(secret.every_slot(loaded), wide.word_count(shape.bits)).tobytes()
            opened = secret.open(loaded)
        readings += [np.frombuffer(data, np.uint8) for data in (slots, opened)]
    return readings


def _told_apart(trial: KeySet, layout: Layout, make: Callable[[int], Any]) -> bool:
    """Whether some bit that the key holder can read always says if `make` was given 0 or 1."""
    first, second = (
        zip(*(_all_it_can_decrypt(trial, make(k), layout) for _ in range(DRAWS)), strict=True)
        for k in (0, 1)
    )
    return any(map(tell_apart, first, second))


def _opposites(bits: int) -> list[Integers]:
    """Two short vectors that differ in every bit of every value."""
    values = np.array([[(1 << bits - 2) - 1, 5, -3]], object)
    return [values, ~values]


def masks_hide_every_slot(trial: KeySet) -> None:
    def hides(bits: int, masked: Callable[[list[Integers], int], Any]) -> bool:
        shares = [_shares(values, bits) for values in _opposites(bits)]
        return not _told_apart(trial, Layout(1, 3, bits), lambda k: masked(shares[k], bits))

    def by_the_server(shares: list[Integers], bits: int) -> Any:
        return trial.server.mask(trial.total(shares, bits))[0]

    def by_a_party(shares: list[Integers], bits: int) -> Any:
        return trial.masked_by_a_party(shares, bits)[0]

    shown = "mask leaves bits of the values, or of copies in spare slots, for the key holder"
    expect(hides(trial.server.capacity_bits, by_the_server), f"the server's {shown}")
    expect(hides(min(40, trial.server.capacity_bits), by_a_party), f"a party's {shown}")


def a_sum_shows_only_its_total(trial: KeySet) -> None:
    values = _opposites(bits := min(40, trial.server.capacity_bits))[0]
    parts = [[0 * values, 0 * values, values], [values, ~values, values + 1]]
    shares = [[_narrowed(part, bits) for part in own] for own in parts]
    told = _told_apart(trial, Layout(1, 3, bits), lambda k: trial.total(shares[k], bits))
    expect(not told, "the key holder can tell two sums with one total apart")


def sizes_are_as_stated(trial: KeySet) -> None:
    for bits in (WIDTHS[0], trial.server.capacity_bits):
        values = _edges(bits)
        layout, messages = layout_of(values, bits), trial.sent(_shares(values, bits), bits)
        masked, size = (
            trial.server.mask(trial.added(messages, layout))[0],
            trial.server.size(layout),
        )
        opened = trial.secret.open(trial.delivered(masked, layout))
        expect((len(messages[0]), len(opened)) == size[1:], "`size` misstates a length")


def malformed_bytes_are_refused(trial: KeySet) -> None:
    key, layout = trial.server, Layout(2, 5, 40)
    messages = trial.sent(_shares(_edges(40), 40), 40)
    for bad in (b"", messages[0][:-1], messages[0] + b"\0", messages[0] * 2):
        with refusal(ProtocolError, "loading bytes of the wrong length"):
            key.load(bad, layout)
    for byte in (b"\0", b"\xff"):  # In some schemes any bytes are a ciphertext.
        with contextlib.suppress(ProtocolError):
            key.load(byte * len(messages[0]), layout)
    with refusal(ProtocolError, "unmasking a short reply"):
        key.mask(trial.added(messages, layout))[1](b"\1")
    for bad in (b"\1", key.to_bytes() + b"\1"):
        with refusal(ProtocolError, "loading a malformed public key"):
            trial.scheme.load_public(bad)


def the_secret_key_stays_put(trial: KeySet) -> None:
    stays_put(trial.secret)


def products_are_exact(trial: KeySet) -> None:
    expect(isinstance(trial.server, LinearKey), "the public key is no LinearKey")
    key, rng = trial.linear, np.random.default_rng(0)
    for bits in (100, key.capacity_bits):
        values = _edges(bits - 64).T
        weights, matrix = np.array([1, -1, 0, 2**20, -3]), rng.integers(-(2**40), 2**40, (5, 3))
        matrix[:, 1] = 0
        data = trial.secret.public.export(trial.secret.encrypt(values, bits))
        product = key.tdot(matrix, key.scale_rows(weights, key.load(data, layout_of(values, bits))))
        expected = matrix.T.astype(object) @ (weights[:, None] * values)
        opened = trial.revealed(product, layout_of(expected, bits))
        expect(np.array_equal(opened, expected), f"a product is wrong at {bits} bits")


def _concealed(trial: KeySet, product: Any, expected: Integers, bits: int) -> bytes:
    masks, layout = np.full(expected.shape, 1 << bits - 3, object), layout_of(expected, bits)
    data = trial.linear.conceal(product, masks, bits)
    found = trial.secret.decrypt(trial.secret.public.load(data, layout))
    expect(np.array_equal(found, expected + masks), "`conceal` gives a wrong sum")
    return data


def wide_products_and_concealing_are_exact(trial: KeySet) -> None:
    key, bits = trial.linear, 140
    if key.capacity_bits < bits:  # Sealed would refuse the key.
        return
    values, short = _edges(64).T, _edges(64).T >> 35
    data = trial.secret.public.export(trial.secret.encrypt(values, bits))
    product = key.wide_tdot(short.astype(np.int64), key.load(data, layout_of(values, bits)), 30)
    opened = trial.revealed(product, layout_of(expected := short.T @ values, bits))
    expect(np.array_equal(opened, expected), "`wide_tdot` is wrong")
    first, second = (_concealed(trial, product, expected, bits) for _ in "12")
    expect(differ(first, second) or not trial.scheme.assumption, "`conceal` repeats")


def blind_spot(scheme: BaseScheme) -> str:
    """What the kit cannot look at in this scheme, if anything."""
    if scheme.tier == "products":
        reads_more = type(scheme.generate()).readable is not ProductSecret.readable
        why = "whatever a reply holds beside the share; define `readable` on the secret key"
        return "" if reads_more or not scheme.assumption else why
    trial, layout = KeySet(scheme), Layout(1, 3, 40)
    if scheme.assumption and type(trial.secret).every_slot is SecretKey.every_slot:
        data = trial.server.export(trial.total(_shares(_opposites(40)[0], 40), 40))
        try:
            trial.secret.public.load(data, _widest(trial, layout))
        except REFUSALS:
            return (
                "its ciphertexts have spare slots that the kit cannot read, so it cannot tell "
                "whether masks cover them; define `every_slot` on the secret key"
            )
    return ""


def checks_for(scheme: BaseScheme) -> list[Callable[[KeySet], None]]:
    hiding = [encryption_is_fresh, export_is_fresh, masks_are_fresh]
    hiding += [masks_hide_every_slot, a_sum_shows_only_its_total]
    return [
        sums_are_exact,
        long_vectors_are_exact,
        a_partys_mask_survives_the_sum,
        *(
            [products_are_exact, wide_products_and_concealing_are_exact]
            if scheme.tier == "linear"
            else []
        ),
        values_beyond_capacity_are_refused,
        *(hiding if scheme.assumption else []),
        sizes_are_as_stated,
        malformed_bytes_are_refused,
        the_secret_key_stays_put,
    ]


def _makes_products(scheme: BaseScheme) -> bool:
    if scheme.tier != "linear":
        return scheme.tier == "products"
    with contextlib.suppress(Exception):  # Its own checks say what is wrong with it.
        return bool(scheme.generate().public.capacity_bits >= PRODUCT_BITS)
    return False


def results(scheme: BaseScheme) -> Iterator[tuple[str, str]]:
    """Each check's name, and why it failed or an empty string. Each gets keys of its own."""
    checks: list[tuple[Any, Callable[[], object]]] = []
    if scheme.tier != "products":
        checks += [(check, partial(KeySet, scheme)) for check in checks_for(scheme)]
    if _makes_products(scheme):
        keys = partial(products.Trial, products_of(scheme))
        checks += [(check, keys) for check in products.checks_for(bool(scheme.assumption))]
    for check, trial in checks:
        name = check.__name__.replace("_", " ").replace("partys", "party's")
        try:
            check(trial())
        except NonconformanceError as failure:
            yield name, str(failure)
        except Exception as error:
            yield name, f"{type(error).__name__}: {error}"
        else:
            yield name, ""


def check_scheme(scheme: BaseScheme) -> None:
    """Raises an `AssertionError` that lists every check the scheme fails, and warns of any that
    cannot be made."""
    failures = [f"{name}: {why}" for name, why in results(scheme) if why]
    expect(not failures, "; ".join(failures))
    if unchecked := blind_spot(scheme):
        warnings.warn(f"NOT CHECKED: {unchecked}", stacklevel=2)
