"""Every role's key in one hand, to check or time a scheme on made-up values."""

from collections.abc import Callable
from functools import reduce
from typing import Any, cast

from secure_vfl.crypto.scheme import BaseScheme, Integers, Layout, LinearKey, PublicKey, SecretKey


class KeySet:
    def __init__(self, scheme: BaseScheme, parties: int = 3) -> None:
        self.scheme = scheme
        self.secret: SecretKey[Any] = scheme.generate()
        published = self.secret.public.to_bytes()
        keys: list[PublicKey[Any]] = [scheme.load_public(published) for _ in range(parties + 1)]
        self.server, *self.parties = keys
        introductions = [key.introduce() for key in self.parties]
        for key in (self.secret.public, self.server, *self.parties):
            key.meet(introductions)

    @property
    def linear(self) -> LinearKey[Any]:
        return cast(LinearKey[Any], self.server)

    def sent(self, shares: list[Integers], bits: int) -> list[bytes]:
        pairs = zip(self.parties, shares, strict=True)
        return [key.export(key.encrypt(share, bits)) for key, share in pairs]

    def added(self, messages: list[bytes], layout: Layout) -> Any:
        return reduce(self.server.add, [self.server.load(data, layout) for data in messages])

    def total(self, shares: list[Integers], bits: int) -> Any:
        """The encrypted sum, as the server holds it."""
        return self.added(self.sent(shares, bits), layout_of(shares[0], bits))

    def masked_by_a_party(
        self, shares: list[Integers], bits: int
    ) -> tuple[Any, Callable[[bytes], Integers]]:
        """The same under the last party's mask, and that party's way to take it off."""
        parts = [key.encrypt(x, bits) for key, x in zip(self.parties, shares, strict=True)]
        parts[-1], unmask = self.parties[-1].mask(parts[-1])
        messages = [key.export(part) for key, part in zip(self.parties, parts, strict=True)]
        return self.added(messages, layout_of(shares[0], bits)), unmask

    def delivered(self, encrypted: Any, layout: Layout) -> Any:
        """The same matrix, as the key holder holds it."""
        return self.secret.public.load(self.server.export(encrypted), layout)

    def revealed(self, encrypted: Any, layout: Layout) -> Integers:
        masked, unmask = self.server.mask(encrypted)
        return unmask(self.secret.open(self.delivered(masked, layout)))


def layout_of(values: Integers, bits: int) -> Layout:
    return Layout(values.shape[0], values.shape[1], bits)
