"""Products of one party's numbers with the other's share, under the other's key.

The share is encrypted once. Each product goes back under masks, and so becomes a pair of shares.
"""

import math
from asyncio import to_thread
from typing import Protocol

import numpy as np

from secure_vfl.arrays import Rows, Words
from secure_vfl.crypto.randomness import fresh_integers
from secure_vfl.crypto.scheme import STATISTICAL_BITS, Integers, Layout
from secure_vfl.net.channel import Channel
from secure_vfl.net.messages import Encrypted
from secure_vfl.protocols.sealed.roles import Party
from secure_vfl.protocols.sealed.shares import signed
from secure_vfl.runtime.cipher import Cipher, Ciphertexts

HEADROOM = STATISTICAL_BITS + 3  # For a mask over either sign, the sum with it, and its sign.
LIMBS, LIMB_BITS = 4, 16
_PLACES = LIMB_BITS * np.arange(LIMBS, dtype=np.uint64)


class Between(Protocol):
    """One end of two parties' products: A's and B's or, in a pass, A's and any partner's."""

    @property
    def me(self) -> Party: ...

    @property
    def other(self) -> str: ...

    async def channel(self) -> Channel: ...


class EncryptedShare(Encrypted, frozen=True):
    """Under its sender's key."""


class MaskedProduct(Encrypted, frozen=True):
    """Under its receiver's key."""


def slot_bits(multipliers: float) -> int:
    """For shares times multipliers whose magnitudes sum to this at most."""
    return 63 + math.ceil(math.log2(multipliers)) + HEADROOM


def layout_for(cipher: Cipher, rows: int, columns: int, bits: int) -> Layout:
    """Padded to whole ciphertexts, so that every slot gets a mask."""
    return Layout(rows, columns + -columns % cipher.slots(bits), bits)


def limbs(multipliers: Words) -> Rows:
    """Each column as signed limbs. Their products take narrower slots, which pack tighter."""
    half = np.uint64(1 << LIMB_BITS - 1)
    digits = (multipliers + (half << _PLACES).sum())[..., None] >> _PLACES
    return signed(digits % (2 * half) - half).reshape(len(multipliers), -1)


def joined(products: Words) -> Words:
    """From a row for each limb, a row for each multiplier."""
    return np.asarray((products.reshape(-1, LIMBS, products.shape[1]) << _PLACES[:, None]).sum(1))


def _words(values: Integers) -> Words:
    return np.asarray((values.astype(object) & (1 << 64) - 1).astype(np.uint64))


async def send_share(pair: Between, share: Words, bits: int) -> None:
    me = pair.me
    layout = layout_for(cipher := me.cipher_of(me.name), len(share), share.shape[1], bits)
    padded = np.pad(signed(share), ((0, 0), (0, layout.columns - share.shape[1])))
    encrypted = await cipher.encrypt(padded, bits, me.secret.encrypt)
    await cipher.send([await pair.channel()], EncryptedShare, encrypted)


async def receive_share(pair: Between, shape: tuple[int, ...], bits: int) -> Ciphertexts:
    layout = layout_for(cipher := pair.me.cipher_of(pair.other), shape[0], shape[1], bits)
    return await cipher.receive(await pair.channel(), EncryptedShare, layout)


async def send_product(pair: Between, product: Ciphertexts, columns: int) -> Words:
    """Gives its share of the first columns. A mask of only 64 bits would show the multipliers."""
    rows, slots, bits = product.layout
    masks = await to_thread(fresh_integers, bits - 2, rows, slots)
    message = await pair.me.cipher_of(pair.other).concealed(MaskedProduct, product, masks)
    await (await pair.channel()).send(message)
    return -await to_thread(_words, masks[:, :columns])


async def receive_product(pair: Between, rows: int, columns: int, bits: int, what: str) -> Words:
    me = pair.me
    layout = layout_for(cipher := me.cipher_of(me.name), rows, columns, bits)
    masked = await cipher.receive(await pair.channel(), MaskedProduct, layout)
    values = (await to_thread(me.secret.decrypt, masked.value))[:, :columns]
    me.holds(what, values)
    return await to_thread(_words, values)
