"""The `encrypted` form of a `shuffled` round: a ciphertext for each row, and nothing kept."""

import secrets
from dataclasses import dataclass
from typing import Self

import numpy as np

from secure_vfl.arrays import Floats, span
from secure_vfl.crypto.fixed_point import bits_for, quantise
from secure_vfl.crypto.scheme import STATISTICAL_BITS, Integers, Layout
from secure_vfl.models.optimisers import COEFFICIENT_CAP
from secure_vfl.net.messages import Encrypted
from secure_vfl.protocols.mediated.roles import KeyHolder, Party, Server
from secure_vfl.protocols.mediated.trainers import iteration
from secure_vfl.protocols.mediated.trainers.iteration import GradientPart, WeightedResiduals
from secure_vfl.protocols.mediated.trainers.margins import (
    FEATURE_BITS,
    LOSS,
    SLOPE,
    ShuffledMargins,
    Shuffling,
    fraction_bits,
    margin_sum,
    slopes_and_losses,
)
from secure_vfl.protocols.sizes import Sizes
from secure_vfl.runtime.costs import Costs
from secure_vfl.runtime.views import Declaration, When, Who


class SlopesAndLosses(Encrypted, frozen=True):
    """[[ℓ′(v), ℓ(v)]] for each shuffled margin."""


class Targets(Encrypted, frozen=True):
    """[[t]], for every row's target of ±2."""


DECLARATION = Declaration(
    {Who.SERVER: (ShuffledMargins, SlopesAndLosses), Who.KEY_HOLDER: (ShuffledMargins,)},
    when=When("encrypted rounds", lambda job: job.settings.round_form != "lean"),
)


def _product_bits(sizes: Sizes) -> int:
    # A row's loss is below 1 + |v|, and v is a combination of columns within the cap.
    return bits_for(sizes.product_bound * (COEFFICIENT_CAP + 2), fraction_bits(sizes))


def layout(sizes: Sizes, rows: int) -> Layout:
    return Layout(rows, 2, _product_bits(sizes) + STATISTICAL_BITS + 2)


def _product_layouts(sizes: Sizes) -> list[Layout]:
    """The label party has one more row, for the loss."""
    return [layout(sizes, rows) for rows in (*sizes.widths[:-1], sizes.widths[-1] + 1)]


def _target_layout(sizes: Sizes, rows: int) -> Layout:
    return Layout(rows, 1, bits_for(sizes.product_bound, FEATURE_BITS + sizes.weight_bits))


def _target_products(sizes: Sizes) -> list[Layout]:
    return [_target_layout(sizes, width) for width in sizes.widths]


def _hiding_noise(sizes: Sizes, rows: int, has_label: bool) -> Integers:
    """Covers the half of each product row that the server has no need of."""
    noise, width = np.zeros((rows, 2), object), _product_bits(sizes) + STATISTICAL_BITS
    noise[:, LOSS] = [secrets.randbits(width) for _ in range(rows)]
    if has_label:
        noise[-1] = noise[-1, ::-1].copy()
    return noise


@dataclass(frozen=True)
class AtServer:
    me: Server
    sizes: Sizes
    weights: Integers

    @classmethod
    async def start(cls, me: Server, sizes: Sizes, weights: Integers) -> Self:
        """This form sends nothing before its rounds."""
        return cls(me, sizes, weights)

    async def round(self, shuffling: Shuffling) -> tuple[float, Floats]:
        """Gives Σ w·ℓ(v) and XᵀW·ℓ′(v)."""
        me, sizes, cipher = self.me, self.sizes, self.me.cipher
        signed_weights = shuffling.signs * self.weights[shuffling.order]
        # 2. Margins
        await margin_sum(me.settings, sizes).forward(me)
        for rows in sizes.blocks:
            reply = await cipher.receive(me.key_holder, SlopesAndLosses, layout(sizes, span(rows)))
            # 4. Weigh
            weighted = await cipher.scale_rows(signed_weights[rows], reply)
            await cipher.send(me.parties, WeightedResiduals, weighted)
        # 6. Open
        values = await iteration.collect_products(me, _product_layouts(sizes), fraction_bits(sizes))
        return values[-1, LOSS], values[:-1, SLOPE]

    async def targets(self) -> Floats:
        """Gives XᵀW·t, where no Gram pass has."""
        me, sizes, cipher = self.me, self.sizes, self.me.cipher
        for rows in sizes.blocks:
            sent = await cipher.receive(me.parties[-1], Targets, _target_layout(sizes, span(rows)))
            weighted = await cipher.scale_rows(self.weights[rows], sent)
            await cipher.send(me.parties, WeightedResiduals, weighted)
        bits = FEATURE_BITS + sizes.weight_bits
        return (await iteration.collect_products(me, _target_products(sizes), bits))[:, 0]


@dataclass(frozen=True)
class AtParty:
    me: Party
    sizes: Sizes
    x: Integers

    @classmethod
    async def start(cls, me: Party, sizes: Sizes, x: Integers) -> Self:
        """This form sends nothing before its rounds."""
        return cls(me, sizes, x)

    async def round(self, shuffling: Shuffling, margins: Floats) -> None:
        """Adds its part of the shuffled margins, and multiplies the slopes by its columns."""
        me, sizes, cipher, x = self.me, self.sizes, self.me.cipher, self.x[shuffling.order]
        # 2. Margins
        await margin_sum(me.settings, sizes).contribute(me, shuffling.applied(margins))
        # 5. Multiply
        # The server's weights carry the signs. A column of signs takes them off the losses again.
        factors = np.column_stack([x, shuffling.signs << FEATURE_BITS]) if me.has_label else x
        noise = _hiding_noise(sizes, factors.shape[1], me.has_label)
        product = await cipher.encrypt(noise, layout(sizes, 0).bits)
        for rows in sizes.blocks:
            weighted = await cipher.receive(me.server, WeightedResiduals, layout(sizes, span(rows)))
            product = await cipher.add(product, await cipher.tdot(factors[rows], weighted))
        await cipher.send([me.server], GradientPart, product)

    async def targets(self, t: Floats) -> None:
        """`t` is zero at all but the label party."""
        me, sizes, cipher, product = self.me, self.sizes, self.me.cipher, None
        for rows in sizes.blocks:
            block = _target_layout(sizes, span(rows))
            if me.has_label:
                encrypted = await cipher.encrypt(quantise(t[rows, None], 0), block.bits)
                await cipher.send([me.server], Targets, encrypted)
            weighted = await cipher.receive(me.server, WeightedResiduals, block)
            product = await cipher.add(product, await cipher.tdot(self.x[rows], weighted))
            if rows.stop == sizes.sampled:
                await cipher.send([me.server], GradientPart, product)


@dataclass(frozen=True)
class AtKeyHolder:
    me: KeyHolder
    sizes: Sizes

    @classmethod
    async def start(cls, me: KeyHolder, sizes: Sizes) -> Self:
        """This form sends nothing before its rounds."""
        return cls(me, sizes)

    async def round(self) -> None:
        """Evaluates the even part of the loss on margins whose rows and signs it does not know."""
        me, sizes, encrypt = self.me, self.sizes, self.me.secret(self.me.cipher).encrypt
        # 2. Margins
        v = await margin_sum(me.settings, sizes).decrypt(me)
        # 3. Slopes
        reply = slopes_and_losses(me.settings, v)
        for rows in sizes.blocks:
            encrypted = await me.cipher.encrypt(reply[rows], layout(sizes, 0).bits, encrypt)
            await me.cipher.send([me.server], SlopesAndLosses, encrypted)
        # 6. Open
        await iteration.open_products(me, _product_layouts(sizes))

    async def targets(self) -> None:
        await iteration.open_products(self.me, _target_products(self.sizes))


def start_cost(costs: Costs, sizes: Sizes) -> None:
    """This form sends nothing before its rounds."""


def round_cost(costs: Costs, sizes: Sizes) -> None:
    margin_sum(costs.settings, sizes).cost(costs, Who.KEY_HOLDER)
    costs.wait(1)
    for rows in sizes.blocks:
        block = layout(sizes, span(rows))
        costs.work(costs.cipher, "encrypt-as-owner", block)
        costs.send(costs.cipher, SlopesAndLosses, block)
        costs.work(costs.cipher, "scale", block, bits=0)  # The signs.
        iteration.block_cost(costs, sizes, block, _product_layouts(sizes), FEATURE_BITS)
    iteration.products_cost(costs, _product_layouts(sizes))


def targets_cost(costs: Costs, sizes: Sizes) -> None:
    for rows in sizes.blocks:
        costs.work(costs.cipher, "encrypt", block := _target_layout(sizes, span(rows)))
        costs.send(costs.cipher, Targets, block)
        iteration.block_cost(costs, sizes, block, _target_products(sizes), FEATURE_BITS)
    iteration.products_cost(costs, _target_products(sizes))
