"""Products of matrices. (a + b)·(c + d) has two terms that one holder cannot work out alone.

For each, one holder encrypts its share of the left matrix, once. The other multiplies that by its
share of the right one, and returns it under masks.
"""

import math
from asyncio import to_thread
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from secure_vfl.arrays import Words, signed
from secure_vfl.crypto.products.contract import Shape
from secure_vfl.errors import ProtocolError
from secure_vfl.mpc.messages import EncryptedShare, MaskedProduct
from secure_vfl.mpc.pair import nothing
from secure_vfl.mpc.post import Step
from secure_vfl.mpc.shared import Input, Shared, same_pair, signed_bits


class ProductWork(NamedTuple):
    """What a count notes, for a forecast to time."""

    shape: Shape
    is_use: bool


@dataclass(frozen=True, repr=False)
class Held:
    """A matrix that is ready to be multiplied from the right, many times."""

    matrix: Shared
    shape: Shape
    multiplier: str | None
    """The owner of what will multiply it, if that has one."""
    encrypted: dict[str, Any]
    """By the holder whose share it is. Only the other holder has it."""


def _columns(shape: tuple[int, ...]) -> int:
    return math.prod(shape[1:])


async def hold(left: Shared, right: Input | tuple[int, ...], uses: int = 1) -> Held:
    """For products with such an input, or with shared arrays of such a shape."""
    pair, post, inner = left.pair, left.pair.post, left.shape[-1]
    owner, bits, other = None, 64, right
    if isinstance(right, Input):
        owner, bits, other = right.owner, signed_bits(right.largest, right.bits), right.shape
    if other[0] != inner:
        cause = f"arrays of shapes {left.shape} and {other} have no product"
        raise ProtocolError(cause, "transpose one of them")
    shape = Shape(math.prod(left.shape[:-1]), inner, _columns(other), bits, uses)
    secret: Any = pair.keys.secret

    async def send(sender: str) -> Any:
        key, words = pair.keys.public[sender], left.words.reshape(shape[:2])
        ciphertexts, length = key.traffic(shape)[0]
        post.work(ProductWork(shape, is_use=False), 1)
        step = Step(EncryptedShare, sender, pair.other(sender), length, ciphertexts)
        return await post.send(
            step, lambda: (secret.encrypt(words, shape), None), lambda data: key.load(data, shape)
        )

    senders = [x for x in pair.holders if x != owner and left.owner in (None, x) and all(shape[:3])]
    loaded = await post.turns.together(*map(send, senders))
    return Held(left, shape, owner, dict(zip(senders, loaded, strict=True)))


async def _times(held: Held, right: Shared) -> Shared:
    left, shape = held.matrix, held.shape
    pair, post = same_pair([left, right]), left.pair.post
    fits = (len(right), _columns(right.shape)) == shape[1:3]
    short = signed_bits(right.bound, right.bits) <= shape.bits
    if not (fits and short and held.multiplier in (None, right.owner)):
        raise ProtocolError("a matrix was held for another multiplier", "`hold` it for this one")
    ours, multipliers = left.words.reshape(shape[:2]), right.words.reshape(shape[1:3])
    secret: Any = pair.keys.secret

    async def crossed(owner: str) -> Words:
        key = pair.keys.public[owner]
        ciphertexts, length = key.traffic(shape)[1]
        post.work(ProductWork(shape, is_use=True), 1)
        share = await post.send(
            Step(MaskedProduct, pair.other(owner), owner, length, ciphertexts),
            lambda: key.multiply(held.encrypted[owner], signed(multipliers), shape),
            lambda reply: secret.decrypt(reply, shape),
        )
        if post.name == owner:
            post.watch(f"products with {pair.other(owner)}", (ours, share))
        elif share is not None:
            post.watch(f"multipliers for {owner}", multipliers)
        return nothing(shape.rows, shape.columns) if share is None else share

    terms = await post.turns.together(*map(crossed, held.encrypted))
    if pair.is_mine and {left.owner, right.owner} <= {None, post.name}:
        terms.append(await to_thread(np.matmul, ours, multipliers))
    zeros = nothing(shape.rows, shape.columns)
    words = pair.local(zeros.shape, lambda: sum(terms, zeros))
    bound, owner = shape.inner * left.bound * right.bound, None if held.encrypted else left.owner
    words = words.reshape((*left.shape[:-1], *right.shape[1:]))
    return Shared(words, left.bits + right.bits, bound, pair, owner)


async def product(left: Shared | Held, right: Shared) -> Shared:
    """left @ right, for vectors and matrices."""
    if isinstance(left, Held):
        return await _times(left, right)
    # What an owner knows is short, and makes the cheaper multiplier. Of two, the larger does.
    if left.owner and (not right.owner or left.words.size > right.words.size):
        return (await product(right.T, left.T)).T
    like = Input(right.owner, right.shape, right.bound, right.bits) if right.owner else right.shape
    return await _times(await hold(left, like), right)
