"""The conformance kit's checks of products on shares. A linear scheme meets them by the adapter."""

from collections.abc import Callable
from typing import Any

import numpy as np

from secure_vfl.arrays import Rows, Words
from secure_vfl.crypto import wide
from secure_vfl.crypto.expectations import DRAWS, differ, expect, refusal, stays_put, tell_apart
from secure_vfl.crypto.products.contract import ProductScheme, Shape
from secure_vfl.errors import ProtocolError

SHAPES = Shape(1, 1, 1), Shape(5, 7, 3, 22, 9), Shape(1, 40, 2), Shape(1, 2, 40, 30), Shape(3, 4, 2)
SMALL = Shape(3, 2, 1, 20)


class Trial:
    """Both parties in one hand."""

    def __init__(self, scheme: ProductScheme) -> None:
        self.scheme, self.secret = scheme, scheme.generate()
        self.key = scheme.load_public(self.secret.public.to_bytes())

    def held(self, words: Words, shape: Shape) -> Any:
        return self.key.load(self.secret.encrypt(words, shape), shape)


def _extremes(shape: Shape) -> tuple[Words, Rows]:
    """Side by side with random values, so that a carry into a neighbour shows."""
    rng, top = np.random.default_rng(0), (1 << shape.bits - 1) - 1
    words = rng.integers(1 << 64, size=shape[:2], dtype=np.uint64)
    multipliers = rng.integers(-top, top, shape[1:3])
    words.flat[::2], words.flat[::3] = (1 << 64) - 1, 1 << 63
    multipliers.flat[::2], multipliers.flat[::3] = top, -top
    return words, multipliers


def shares_add_to_the_product(trial: Trial) -> None:
    for shape in SHAPES:
        words, multipliers = _extremes(shape)
        held = trial.held(words, shape)
        for matrix in (multipliers, -multipliers, 0 * multipliers):
            reply, share = trial.key.multiply(held, matrix, shape)
            total = share + trial.secret.decrypt(reply, shape)
            expect(
                np.array_equal(total, words @ matrix.view(np.uint64)), f"it is wrong for {shape}"
            )


def traffic_is_as_stated(trial: Trial) -> None:
    for shape in SHAPES:
        words, multipliers = _extremes(shape)
        data = trial.secret.encrypt(words, shape)
        reply, _ = trial.key.multiply(trial.key.load(data, shape), multipliers, shape)
        stated = [message.length for message in trial.key.traffic(shape)]
        expect([len(data), len(reply)] == stated, "`traffic` misstates a length")


def shares_and_replies_are_fresh(trial: Trial) -> None:
    words, multipliers = _extremes(SMALL)
    expect(differ(*(trial.secret.encrypt(words, SMALL) for _ in "12")), "`encrypt` repeats")
    held = trial.held(words, SMALL)
    replies = (trial.key.multiply(held, 0 * multipliers, SMALL)[0] for _ in "12")
    expect(differ(*replies), "`multiply` repeats")


def a_reply_hides_the_multipliers(trial: Trial) -> None:
    """The two products differ in their low bits, and above the 64 that a share has."""
    held = trial.held(np.full(SMALL[:2], (1 << 62) + 1, np.uint64), SMALL)

    def readings(first: int) -> list[Any]:
        replies = (
            trial.key.multiply(held, np.array([[first], [0]]), SMALL)[0] for _ in range(DRAWS)
        )
        slots = (trial.secret.readable(reply, SMALL).astype(object) for reply in replies)
        return [
            wide.to_words(values, wide.word_count(1024)).view(np.uint8).ravel() for values in slots
        ]

    expect(
        not tell_apart(readings(0), readings(-255)), "the key's owner can read bits of a product"
    )


def malformed_shares_and_replies_are_refused(trial: Trial) -> None:
    words, multipliers = _extremes(SMALL)
    data = trial.secret.encrypt(words, SMALL)
    reply, _ = trial.key.multiply(trial.key.load(data, SMALL), multipliers, SMALL)
    for read, good in [(trial.key.load, data), (trial.secret.decrypt, reply)]:
        for bad in (b"", good[:-1], good + b"\0", good * 2):
            with refusal(ProtocolError, "reading bytes of the wrong length"):
                read(bad, SMALL)
    for bad in (b"\1", trial.key.to_bytes() + b"\1"):
        with refusal(ProtocolError, "loading a malformed public key"):
            trial.scheme.load_public(bad)


def the_key_for_products_stays_put(trial: Trial) -> None:
    stays_put(trial.secret)


def checks_for(is_cipher: bool) -> list[Callable[[Trial], None]]:
    return [
        shares_add_to_the_product,
        traffic_is_as_stated,
        *([shares_and_replies_are_fresh, a_reply_hides_the_multipliers] if is_cipher else []),
        malformed_shares_and_replies_are_refused,
        the_key_for_products_stays_put,
    ]
