"""The true logistic loss. The key holder evaluates it on margins that are shuffled and flipped.

The loss is log(2·cosh(v/2)) - (y - ½)·v. The first term is even and its slope σ(v) - ½ is odd,
so a random sign can be taken off under encryption. The second term comes from one Gram pass.
"""

import secrets
from asyncio import to_thread
from typing import Any, cast

import numpy as np

from secure_vfl.arrays import Floats, Rows, span
from secure_vfl.crypto.fixed_point import bits_for, dequantise, quantise
from secure_vfl.crypto.randomness import KEY_BYTES, Stream, fresh_key
from secure_vfl.crypto.scheme import Integers, Layout
from secure_vfl.models.bulk import halvings_to_bulk
from secure_vfl.models.optimisers import COEFFICIENT_CAP, ScaledBfgs
from secure_vfl.net.messages import Encrypted, Message
from secure_vfl.protocols.mediated import trainers
from secure_vfl.protocols.mediated.roles import KeyHolder, Party, Server
from secure_vfl.protocols.mediated.secure_sum import SecureSum
from secure_vfl.protocols.mediated.trainers import Trainer, gram_pass, iteration
from secure_vfl.protocols.mediated.trainers.iteration import GradientPart, WeightedResiduals
from secure_vfl.protocols.scores import COARSE_STEP
from secure_vfl.protocols.sizes import Sizes
from secure_vfl.protocols.split import StreamKey
from secure_vfl.protocols.workflow import Fit
from secure_vfl.runtime.costs import Costs
from secure_vfl.runtime.views import Declaration, Leak, Stake, When, Who
from secure_vfl.settings import Settings

FEATURE_BITS, MARGIN_BITS, SLOPE_BITS = 16, 26, 26
HIDING_BITS = 64  # Noise this much wider than a value leaves a statistical distance of 2^-64.
SLOPE, LOSS = 0, 1  # The two columns of the key holder's reply.


class Shuffle(Message, frozen=True):
    key: StreamKey


class Bulks(Message, frozen=True):
    halvings: bytes
    """One for each of a party's columns: see `halvings_to_bulk`."""


class ShuffledMargins(Encrypted, frozen=True):
    """Margins in this round's order, with this round's signs."""


class SlopesAndLosses(Encrypted, frozen=True):
    """[[ℓ′(v), ℓ(v)]] for each of those margins."""


EXACT = When(
    "no --margin-step of 0.0625 or more", lambda job: (job.settings.margin_step or 0) < COARSE_STEP
)
DECLARATION = Declaration(
    {
        Who.PARTY: (Shuffle,),
        Who.SERVER: (Bulks, ShuffledMargins, SlopesAndLosses),
        Who.KEY_HOLDER: (ShuffledMargins,),
    },
    Leak(
        "losses",
        Who.SERVER,
        Stake.TOTALS,
        "the loss and its gradient in every round",
        worst="More sums over the rows, in which a row that the model fits badly stands out.",
        remedy="Use --protocol gram, which makes a single pass.",
    ),
    Leak(
        "extreme-columns",
        Who.SERVER,
        Stake.TOTALS,
        "which columns owe nearly all their spread to a few extreme values, and roughly how much",
        worst="That some of the rows trained on have such a value, but not which rows.",
        remedy="Use --bins, or cap the extreme values.",
    ),
    Leak(
        "margins",
        Who.KEY_HOLDER,
        Stake.ROWS,
        "in every round, the size of each row's margin (its score under that round's model), with "
        "no sign and in a fresh order",
        worst="It can follow a row from one round to the next once the model moves little, and "
        "equal sizes show how many rows are alike. It does not learn whose rows they are.",
        remedy="Use --protocol gram. --margin-step blurs the sizes, and a looser --tol stops "
        "sooner.",
        metrics=("share_linked",),
    ),
    Leak(
        "exact-margins",
        Who.KEY_HOLDER,
        Stake.RECORDS,
        "the margins' sizes so precisely that it can work out which categories went into each",
        worst="Where the columns are categories, or numbers whose values often repeat, most of "
        "the rows trained on, without IDs or labels. It takes some knowledge of the table to name "
        "the columns and levels.",
        remedy="Use --margin-step 0.0625, which rounds each party's part of a margin.",
        when=EXACT,
        metrics=("records_from_margins",),
    ),
    when=When("--protocol shuffled"),
)


def margin_sum(settings: Settings, sizes: Sizes) -> SecureSum:
    bound, step = sizes.peak * COEFFICIENT_CAP, settings.margin_step or 0
    return SecureSum(ShuffledMargins, sizes.sampled, bound, MARGIN_BITS, step)


def _fraction_bits(sizes: Sizes) -> int:
    return FEATURE_BITS + SLOPE_BITS + sizes.weight_bits


def _product_bits(sizes: Sizes) -> int:
    # A row's loss is below 1 + |v|, and v is a combination of columns within the cap.
    return bits_for(sizes.product_bound * (COEFFICIENT_CAP + 2), _fraction_bits(sizes))


def layout(sizes: Sizes, rows: int) -> Layout:
    return Layout(rows, 2, _product_bits(sizes) + HIDING_BITS + 2)


def product_layouts(sizes: Sizes) -> list[Layout]:
    """The label party has one more row, for the loss."""
    return [layout(sizes, rows) for rows in (*sizes.widths[:-1], sizes.widths[-1] + 1)]


def order_and_signs(key: bytes, rows: int) -> tuple[Rows, Integers]:
    stream = Stream(key)
    return stream.permutation(rows), stream.signs(rows)


def _hiding_noise(sizes: Sizes, rows: int, has_label: bool) -> Integers:
    """Covers the half of each product row that the server has no need of."""
    noise, width = np.zeros((rows, 2), object), _product_bits(sizes) + HIDING_BITS
    noise[:, LOSS] = [secrets.randbits(width) for _ in range(rows)]
    if has_label:
        noise[-1] = noise[-1, ::-1].copy()
    return noise


def rounding_noise(me: Server) -> float:
    return me.party_count * (me.settings.margin_step or 0) ** 2 / 24  # Half its variance.


async def server_rounds(
    me: Server, sizes: Sizes, weights: Integers, linear: Floats, optimiser: ScaledBfgs
) -> Fit:
    """Chooses each round's order and signs, opens the loss and the gradient, and takes a step.

    For the logistic loss, `linear` is -XᵀW(y - ½).
    """
    cipher = me.cipher

    async def evaluate() -> tuple[float, Floats]:
        # 1. Shuffle
        await me.tell_parties(shuffle := Shuffle(fresh_key()))
        order, signs = order_and_signs(shuffle.key, sizes.sampled)
        signed_weights = signs * weights[order]
        # 2. Margins
        await margin_sum(me.settings, sizes).forward(me)
        for rows in sizes.blocks:
            reply = await cipher.receive(me.key_holder, SlopesAndLosses, layout(sizes, span(rows)))
            # 4. Weigh
            weighted = await cipher.scale_rows(signed_weights[rows], reply)
            await cipher.send(me.parties, WeightedResiduals, weighted)
        # 6. Open
        values = await iteration.collect_products(me, product_layouts(sizes), _fraction_bits(sizes))
        gradient = values[:-1, SLOPE] + linear
        # With rounded margins the key holder sent each tangent's height at zero: add its rise.
        rise = gradient if me.settings.margin_step else linear
        return values[-1, LOSS] + rise @ optimiser.point, gradient

    return await iteration.optimise(me, sizes, optimiser, evaluate)


async def server(me: Server, sizes: Sizes, weights: Integers) -> Fit:
    """Starts from the loss's expansion at zero, which the Gram matrix gives."""
    # 0. Gram pass
    matrix = await gram_pass.open_gram(me, gram_pass.Pass(sizes, FEATURE_BITS), weights)
    at_zero, linear, hessian = gram_pass.expand_at_zero(matrix, trainers.squared_loss(me.settings))
    penalty = trainers.penalty_for(me.settings, sizes)
    optimiser = ScaledBfgs(at_zero, linear, hessian, penalty, me.settings.tol, rounding_noise(me))
    optimiser.bulk = await receive_bulks(me, sizes)
    if start := me.saved.start:
        optimiser.point = np.array(start)
    fit = await server_rounds(me, sizes, weights, linear, optimiser)
    checked = me.settings.refine and sizes.sampled == sizes.rows  # Every round was a pass.
    return fit._replace(gap=optimiser.gap) if checked else fit


async def receive_bulks(me: Server, sizes: Sizes) -> Floats:
    """For each column, the share of its spread that is not due to its most extreme values."""
    found: list[int] = []
    for channel, width in zip(me.parties, sizes.widths, strict=True):
        if len(halvings := (await channel.receive(Bulks)).halvings) != width:
            raise channel.breach("the wrong number of bulks")
        found += halvings
    return np.exp2(-np.array(found, np.float64))


async def party(me: Party, sizes: Sizes, block: Floats) -> None:
    """Puts its columns into the Gram pass, and then into each round."""
    # 0. Gram pass
    await gram_pass.contribute(me, gram_pass.Pass(sizes, FEATURE_BITS), block)
    await party_rounds(me, sizes, block)


async def party_rounds(me: Party, sizes: Sizes, block: Floats) -> None:
    """Adds its part of the shuffled margins, and multiplies the slopes by its columns."""
    columns = block[:, : sizes.widths[me.place]]
    await me.server.send(Bulks(bytes(await to_thread(lambda: [*map(halvings_to_bulk, columns.T)]))))
    cipher, x = me.cipher, quantise(columns, FEATURE_BITS)
    # 1. Shuffle
    async for q in iteration.points(me, sizes):
        order, signs = order_and_signs((await me.server.receive(Shuffle)).key, sizes.sampled)
        margins = dequantise(x, FEATURE_BITS) @ q
        # 2. Margins
        await margin_sum(me.settings, sizes).contribute(me, signs * margins[order])
        # 5. Multiply
        # The server's weights carry the signs. A column of signs takes them off the losses again.
        factors = np.column_stack([x[order], signs << FEATURE_BITS]) if me.has_label else x[order]
        noise = _hiding_noise(sizes, factors.shape[1], me.has_label)
        product = await cipher.encrypt(noise, layout(sizes, 0).bits)
        for rows in sizes.blocks:
            weighted = await cipher.receive(me.server, WeightedResiduals, layout(sizes, span(rows)))
            product = await cipher.add(product, await cipher.tdot(factors[rows], weighted))
        await cipher.send([me.server], GradientPart, product)


async def key_holder(me: KeyHolder, sizes: Sizes) -> None:
    """Decrypts the Gram matrix under the server's masks, and then serves each round."""
    # 0. Gram pass
    await gram_pass.decrypt(me, gram_pass.Pass(sizes, FEATURE_BITS))
    await key_holder_rounds(me, sizes)


async def key_holder_rounds(me: KeyHolder, sizes: Sizes) -> None:
    """Evaluates the even part of the loss on margins whose rows and signs it does not know."""
    encrypt, even_part = me.secret(me.cipher).encrypt, cast(Any, me.settings.family.even_part)
    async for _ in iteration.rounds(me):
        # 2. Margins
        v = await margin_sum(me.settings, sizes).decrypt(me)
        # 3. Slopes
        losses, slopes = even_part(v)
        if me.settings.margin_step:  # The tangent at a rounded margin is off by the error squared.
            losses = losses - slopes * v
        reply = quantise(np.column_stack([slopes, losses]), SLOPE_BITS)
        for rows in sizes.blocks:
            encrypted = await me.cipher.encrypt(reply[rows], layout(sizes, 0).bits, encrypt)
            await me.cipher.send([me.server], SlopesAndLosses, encrypted)
        # 6. Open
        await iteration.open_products(me, product_layouts(sizes))


def cost(costs: Costs, sizes: Sizes, rounds: int) -> None:
    gram_pass.pass_cost(costs, gram_pass.Pass(sizes, FEATURE_BITS))
    rounds_cost(costs, sizes, rounds)


def rounds_cost(costs: Costs, sizes: Sizes, rounds: int) -> None:
    for width in sizes.widths:
        costs.note(Bulks(bytes(width)))
    with iteration.each_round(costs, sizes, rounds):
        costs.note(Shuffle(bytes(KEY_BYTES)), costs.parties)
        margin_sum(costs.settings, sizes).cost(costs, Who.KEY_HOLDER)
        costs.wait(1)
        for rows in sizes.blocks:
            block = layout(sizes, span(rows))
            costs.work(costs.cipher, "encrypt-as-owner", block)
            costs.send(costs.cipher, SlopesAndLosses, block)
            costs.work(costs.cipher, "scale", block, bits=0)  # The signs.
            iteration.block_cost(costs, sizes, block, product_layouts(sizes), FEATURE_BITS)
        iteration.products_cost(costs, product_layouts(sizes))


TRAINER = Trainer(
    server,
    party,
    key_holder,
    cost,
    [gram_pass.DECLARATION, iteration.DECLARATION, DECLARATION],
    name="shuffled",
    supports=lambda family: family.quadratic and family.even_part,
    fits="the logistic loss, and others with its symmetry",
    true_loss=True,
    rounds=lambda _: 15,
    tolerance=1e-3,  # Loose on purpose: once the model stands still, the key holder can link rows.
    pilot_tolerance=1e-2,
    starts_warm=True,
    options=("margin_step", "refine"),
    feature_bits=FEATURE_BITS,
)
