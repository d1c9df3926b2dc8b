"""Plain gradient descent on encrypted residuals: a baseline for the built-in BFGS."""

import numpy as np

from secure_vfl import plugins
from secure_vfl.plugins import Declaration, Leak, Stake, Who, dequantise, iteration, quantise

BITS = 24  # Fractional bits of a cell, and of a residual.


class Residuals(plugins.Encrypted, frozen=True):
    """[[X_j·q_j]], less the target at the label party."""


WHAT = "the gradient in every round, and so the columns' weighted Gram matrix"
WORST = "The whole record of anyone who stands out in a column, as under --protocol gram."
LEAK = Leak("descent-gradients", Who.SERVER, Stake.RECORDS, WHAT, worst=WORST)
VIEW = [iteration.DECLARATION, Declaration({Who.SERVER: (Residuals,)}, LEAK)]


class Descent:
    """An optimiser: `point` is evaluated next, and `best` is what training returns."""

    def __init__(self, size, rate, penalty, tolerance):
        self.point = self.best = np.zeros(size)
        self.rate, self.penalty, self.tolerance, self.converged = rate, penalty, tolerance, False

    def tell(self, loss, gradient):
        moved, (l1, l2) = self.point - self.rate * gradient, (self.penalty.l1, self.penalty.l2)
        q = np.sign(moved) * np.maximum(abs(moved) - self.rate * l1, 0) / (1 + 2 * self.rate * l2)
        self.converged = abs(q - self.point).max() < self.tolerance
        self.point = self.best = q


def layout(sizes, rows):
    bound = sizes.product_bound * (plugins.COEFFICIENT_CAP + 2)
    return plugins.Layout(rows, 1, plugins.bits_for(bound, 2 * BITS + sizes.weight_bits))


def products(sizes):
    return [layout(sizes, width) for width in sizes.widths]


async def server(me, sizes, weights):
    """Weighs each round's residuals, opens the gradient, and steps against it."""
    curvature, bits = me.settings.family.quadratic.curvature, 2 * BITS + sizes.weight_bits

    async def evaluate():  # The loss and the gradient, both without the penalty.
        for rows in sizes.blocks:
            shape = layout(sizes, rows.stop - rows.start)
            r = await me.cipher.receive_sum(me.parties, Residuals, shape)
            weighted = await me.cipher.scale_rows(weights[rows], r)
            await me.cipher.send(me.parties, iteration.WeightedResiduals, weighted)
        return 0, curvature * (await iteration.collect_products(me, products(sizes), bits))[:, 0]

    # Standardised columns keep the Hessian's trace near this, so the step is not too long.
    trace = curvature * dequantise(weights, sizes.weight_bits).sum() * sizes.columns
    penalty = plugins.penalty_for(me.settings, sizes)
    descent = Descent(sizes.columns, 1 / trace, penalty, me.settings.tol)
    return await iteration.optimise(me, sizes, descent, evaluate)


async def party(me, sizes, block):
    """Adds its part of the residuals, and multiplies their weighted sum by its columns."""
    cipher, x = me.cipher, block[:, : sizes.widths[me.place]]
    async for q in iteration.points(me, sizes):
        r, total = quantise(x @ q - me.has_label * block[:, -1:].sum(axis=1), BITS)[:, None], None
        for rows in sizes.blocks:
            shape = layout(sizes, rows.stop - rows.start)
            await cipher.send([me.server], Residuals, await cipher.encrypt(r[rows], shape.bits))
            weighted = await cipher.receive(me.server, iteration.WeightedResiduals, shape)
            total = await cipher.add(total, await cipher.tdot(quantise(x[rows], BITS), weighted))
        await cipher.send([me.server], iteration.GradientPart, total)


async def key_holder(me, sizes):
    """Decrypts each round's gradient under the server's mask."""
    async for _ in iteration.rounds(me):
        await iteration.open_products(me, products(sizes))


def cost(costs, sizes, rounds):
    with iteration.each_round(costs, sizes, rounds):
        for rows in sizes.blocks:
            block = layout(sizes, rows.stop - rows.start)
            costs.work(costs.cipher, "encrypt", block, costs.parties)
            costs.send(costs.cipher, Residuals, block, costs.parties)
            iteration.block_cost(costs, sizes, block, products(sizes), BITS)
        iteration.products_cost(costs, products(sizes))


TRAINER = plugins.Trainer(
    server, party, key_holder, cost, VIEW, rounds=lambda features: 20 * features, tolerance=1e-4
)
