"""Fits each column as if it were uncorrelated with the others, like naive Bayes.

The server learns only XᵀWt, for the target t, and not the Gram matrix. The price is a model that
counts correlated columns twice, and that is exact only if there are none.
"""

import numpy as np

from secure_vfl import plugins
from secure_vfl.plugins import Declaration, Encrypted, Leak, Stake, Who, dequantise, quantise

BITS = 20  # Fractional bits of a cell.


class Targets(Encrypted, frozen=True):
    """[[t]] to the server, and [[W·t]] from it."""


class Correlations(Encrypted, frozen=True):
    """X_jᵀ·[[W·t]]."""


LEAK = Leak(
    "correlations",
    Who.SERVER,
    Stake.TOTALS,
    "how each column correlates with the label",
    worst="Which columns matter. A column that marks a few rows shows their mean label.",
)
VIEW = Declaration({Who.SERVER: (Targets, Correlations), Who.PARTY: (Targets,)}, LEAK)


def layout(sizes, rows):
    """One column of integers, wide enough for any weighted sum of products."""
    bits = plugins.bits_for(sizes.product_bound, 2 * BITS + sizes.weight_bits)
    return plugins.Layout(rows, 1, bits)


async def server(me, sizes, weights):
    """Weighs the encrypted targets, opens each party's product, and solves a diagonal system."""
    cipher, parts = me.cipher, []
    for rows in sizes.blocks:
        t = await cipher.receive(me.parties[-1], Targets, layout(sizes, rows.stop - rows.start))
        await cipher.send(me.parties, Targets, await cipher.scale_rows(weights[rows], t))
    for channel, width in zip(me.parties, sizes.widths, strict=True):
        product = await cipher.receive(channel, Correlations, layout(sizes, width))
        parts.append(await plugins.reveal(me, cipher, product))
    sums = dequantise(np.concatenate(parts)[:, 0], 2 * BITS + sizes.weight_bits)
    total, c = dequantise(weights, sizes.weight_bits).sum(), me.settings.family.quadratic.curvature
    hessian, gradient = c * total * np.eye(sizes.columns), -c * me.decrypted(Correlations, sums)
    penalty = plugins.penalty_for(me.settings, sizes)
    return plugins.Fit(plugins.minimise_quadratic(hessian, gradient, 0 * gradient, penalty))


async def party(me, sizes, block):
    """Multiplies its columns by the weighted targets. The label party's last column is t."""
    cipher, z, product = me.cipher, quantise(block, BITS), None
    for rows in sizes.blocks:
        shape = layout(sizes, rows.stop - rows.start)
        if me.has_label:
            await cipher.send([me.server], Targets, await cipher.encrypt(z[rows, -1:], shape.bits))
        weighted = await cipher.receive(me.server, Targets, shape)
        own = await cipher.tdot(z[rows, : sizes.widths[me.place]], weighted)
        product = await cipher.add(product, own)
    await cipher.send([me.server], Correlations, product)


async def key_holder(me, sizes):
    """Decrypts each product under the server's mask."""
    for width in sizes.widths:
        await plugins.open_masked(me, me.cipher, layout(sizes, width))


def cost(costs, sizes, rounds):
    """The same steps from public numbers, for `plan` and `bench`."""
    for rows in sizes.blocks:
        block = layout(sizes, rows.stop - rows.start)
        costs.work(costs.cipher, "encrypt", block)
        costs.weigh(block, sizes.weight_bits, sizes.rows / sizes.sampled)
        costs.send(costs.cipher, Targets, block, copies=1 + costs.parties)
        costs.multiply(block, sizes.columns, BITS)
        costs.wait(2)
    for width in sizes.widths:
        costs.work(costs.cipher, "conceal", layout(sizes, width))
        costs.send(costs.cipher, Correlations, layout(sizes, width))
        plugins.reveal_cost(costs, costs.cipher, layout(sizes, width), "encrypt")


TRAINER = plugins.Trainer(server, party, key_holder, cost, [VIEW])
