"""Rounds of encrypted residuals, for ridge and for the logistic loss's Taylor surrogate.

After Hardy et al., "Private federated learning on vertically partitioned data via entity
resolution and additively homomorphic encryption".
"""

from secure_vfl.arrays import Floats, span
from secure_vfl.crypto.fixed_point import bits_for, dequantise, quantise
from secure_vfl.crypto.scheme import Integers, Layout
from secure_vfl.models.families import CLASS_TARGET
from secure_vfl.models.optimisers import COEFFICIENT_CAP, QuadraticBfgs
from secure_vfl.net.messages import Encrypted
from secure_vfl.protocols.mediated import trainers
from secure_vfl.protocols.mediated.roles import KeyHolder, Party, Server
from secure_vfl.protocols.mediated.trainers import FEATURE_BITS, Trainer, gram_pass, iteration
from secure_vfl.protocols.mediated.trainers.iteration import GradientPart, WeightedResiduals
from secure_vfl.protocols.sizes import Sizes
from secure_vfl.protocols.workflow import Fit
from secure_vfl.runtime.costs import Costs
from secure_vfl.runtime.views import Declaration, Leak, Stake, When, Who

RESIDUAL_BITS = 44


class ResidualParts(Encrypted, frozen=True):
    """[[X_j·q_j]], less the target at the label party."""


DECLARATION = Declaration(
    {Who.SERVER: (ResidualParts,)},
    Leak(
        "gradients",
        Who.SERVER,
        Stake.TOTALS,
        "the gradient in every round; the first shows how each column correlates with the label, "
        "and together they give the columns' weighted Gram matrix",
        worst="All that the entries on the Gram matrix allow.",
        remedy="Use --epsilon, with --protocol gram.",
        when=When("--protocol gradient"),
        metrics=("gram_recovered",),
    ),
    *gram_pass.INFERENCES,
)


def _fraction_bits(sizes: Sizes) -> int:
    return FEATURE_BITS + RESIDUAL_BITS + sizes.weight_bits


def layout(sizes: Sizes, rows: int) -> Layout:
    # A residual is a combination of columns whose coefficients sum to at most the cap, plus one.
    bound = sizes.product_bound * (COEFFICIENT_CAP + 2)
    return Layout(rows, 1, bits_for(bound, _fraction_bits(sizes)))


def product_layouts(sizes: Sizes) -> list[Layout]:
    return [layout(sizes, width) for width in sizes.widths]


async def server(me: Server, sizes: Sizes, weights: Integers) -> Fit:
    """Weighs each round's encrypted residuals, opens the gradient, and takes a step."""
    cipher, loss = me.cipher, trainers.squared_loss(me.settings)
    total_weight = float(dequantise(weights, sizes.weight_bits).sum())
    # No round gives the loss. Its value at zero, from the target's spread, scales the tolerance.
    spread = CLASS_TARGET**2 if me.settings.family.binary else 1
    at_zero = loss.at_zero(total_weight, spread * total_weight)

    async def evaluate() -> tuple[float, Floats]:
        for rows in sizes.blocks:
            # 2. Residuals
            r = await cipher.receive_sum(me.parties, ResidualParts, layout(sizes, span(rows)))
            # 3. Weigh
            weighted = await cipher.scale_rows(weights[rows], r)
            await cipher.send(me.parties, WeightedResiduals, weighted)
        # 5. Open
        opened = await iteration.collect_products(me, product_layouts(sizes), _fraction_bits(sizes))
        return at_zero, loss.curvature * opened[:, 0]

    penalty = trainers.penalty_for(me.settings, sizes)
    start = QuadraticBfgs(loss.curvature * total_weight, sizes.columns, penalty, me.settings.tol)
    return await iteration.optimise(me, sizes, start, evaluate)


async def party(me: Party, sizes: Sizes, block: Floats) -> None:
    """Adds its part of the residuals each round, and multiplies the sum by its columns."""
    cipher, z, width = me.cipher, quantise(block, FEATURE_BITS), sizes.widths[me.place]
    x, rounded = z[:, :width], dequantise(z, FEATURE_BITS)
    target = rounded[:, width] if me.has_label else 0
    # 1. Coefficients
    async for q in iteration.points(me, sizes):
        # 2. Residuals
        part = quantise(rounded[:, :width] @ q - target, RESIDUAL_BITS)[:, None]
        product = None
        for rows in sizes.blocks:
            shape = layout(sizes, span(rows))
            encrypted = await cipher.encrypt(part[rows], shape.bits)
            await cipher.send([me.server], ResidualParts, encrypted)
            # 3. Weigh
            weighted = await cipher.receive(me.server, WeightedResiduals, shape)
            # 4. Multiply
            product = await cipher.add(product, await cipher.tdot(x[rows], weighted))
            if rows.stop == sizes.sampled:
                await cipher.send([me.server], GradientPart, product)


async def key_holder(me: KeyHolder, sizes: Sizes) -> None:
    """Opens each round's gradient under the server's mask."""
    async for _ in iteration.rounds(me):
        # 5. Open
        await iteration.open_products(me, product_layouts(sizes))


def cost(costs: Costs, sizes: Sizes, rounds: int) -> None:
    with iteration.each_round(costs, sizes, rounds):
        for rows in sizes.blocks:
            block = layout(sizes, span(rows))
            costs.work(costs.cipher, "encrypt", block, costs.parties)
            costs.send(costs.cipher, ResidualParts, block, costs.parties)
            costs.work(costs.cipher, "add", block, costs.parties - 1)
            costs.wait(1)
            iteration.block_cost(costs, sizes, block, product_layouts(sizes), FEATURE_BITS)
        iteration.products_cost(costs, product_layouts(sizes))


TRAINER = Trainer(
    server,
    party,
    key_holder,
    cost,
    [iteration.DECLARATION, DECLARATION],
    name="gradient",
    rounds=lambda features: features + 3,
    pilot_tolerance=1e-5,
)
