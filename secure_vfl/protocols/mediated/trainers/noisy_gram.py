"""The differentially private mode: one unweighted Gram pass, with noise from the key holder."""

import math
from asyncio import to_thread

import numpy as np

from secure_vfl.agreed.settings import Settings
from secure_vfl.arrays import Floats
from secure_vfl.crypto.privacy import discrete_gaussian, gram_variance
from secure_vfl.crypto.scheme import Integers
from secure_vfl.models.families import CLASS_TARGET
from secure_vfl.protocols.mediated.roles import KeyHolder, Party, Server
from secure_vfl.protocols.mediated.trainers import Trainer, gram_pass
from secure_vfl.protocols.sizes import Sizes
from secure_vfl.protocols.workflow import Fit
from secure_vfl.runtime.costs import Costs
from secure_vfl.runtime.views import Declaration, Leak, Stake, When, Who
from secure_vfl.tables.features.schema import squared_norm

FEATURE_BITS = 16  # Far finer than the noise.
TAIL = 40  # A sample is beyond this many deviations once in e^800 times.

DECLARATION = Declaration(
    {},
    Leak(
        "schema",
        Who.EVERYONE,
        Stake.SIZES,
        "the schema: every column's name, and its range or categories",
        worst="What kinds of data each party holds.",
        remedy="Give the columns neutral names.",
    ),
    Leak(
        "noisy-gram",
        Who.SERVER,
        Stake.TOTALS,
        "the Gram matrix with discrete Gaussian noise; it and the model are differentially "
        "private for each training row, at the stated epsilon and delta",
        worst="What that epsilon and delta allow. They add up over retrainings.",
        remedy="Lower --epsilon.",
        metrics=("gram_recovered",),
        assumes=(
            "The schema was written without looking at the data. Each run spends the budget anew.",
            "Differential privacy covers neither the number of rows, nor whose rows they are, nor "
            "the scores of test rows and predicted rows.",
        ),
    ),
    when=When("--epsilon"),
)


def variance(settings: Settings) -> int:
    """In units of the integers that are encrypted."""
    bound = squared_norm(settings) << 2 * FEATURE_BITS
    return gram_variance(bound, settings.epsilon or 0, settings.delta or 0)


def deviation(settings: Settings) -> float:
    return math.ldexp(math.sqrt(variance(settings)), -2 * FEATURE_BITS)


def _pass(settings: Settings, sizes: Sizes) -> gram_pass.Pass:
    unweighted = Sizes(sizes.sampled, sizes.sampled, sizes.widths)
    return gram_pass.Pass(unweighted, FEATURE_BITS, TAIL * deviation(settings))


def symmetric_noise(size: int, variance: int) -> Integers:
    """Mirrored entries get the same noise, so that only one triangle is ever opened."""
    noise = np.zeros((size, size), object)
    for i, j in zip(*np.triu_indices(size), strict=True):
        noise[i, j] = noise[j, i] = discrete_gaussian(variance)
    return noise


def repaired(noisy: Floats, rows: int, deviation: float) -> Floats:
    """Raises the covariance's eigenvalues to the noise's size, below which they mean nothing.

    The intercept's own entry is public. Centring on it keeps the labels' mean unshrunk.
    """
    means = noisy[-2] / rows
    means[-2] = 1
    scatter = noisy - rows * np.outer(means, means)
    scatter[-2] = scatter[:, -2] = 0
    values, vectors = np.linalg.eigh(scatter[:-2, :-2])
    floor = 2 * deviation * math.sqrt(len(values)) * (1 + np.abs(means[:-2]).max(initial=0))
    scatter[:-2, :-2] = vectors * np.maximum(values, floor) @ vectors.T
    means = means.clip(-CLASS_TARGET, CLASS_TARGET)  # No cell is larger.
    return np.asarray(scatter + rows * np.outer(means, means))


async def server(me: Server, sizes: Sizes, weights: Integers) -> Fit:
    """Opens the unweighted matrix with its noise, repairs it, and solves for the model."""
    noisy = await gram_pass.open_gram(me, _pass(me.settings, sizes), np.ones_like(weights))
    matrix = repaired(noisy, sizes.sampled, deviation(me.settings))
    fit = await gram_pass.solve(me, sizes, matrix * sizes.rows / sizes.sampled)
    return fit._replace(noise=deviation(me.settings))


async def party(me: Party, sizes: Sizes, block: Floats) -> None:
    """Puts in its columns, which the schema has bounded."""
    await gram_pass.contribute(me, _pass(me.settings, sizes), block)


async def key_holder(me: KeyHolder, sizes: Sizes) -> None:
    """Adds noise that it alone knows to each entry before it decrypts."""
    noise = await to_thread(symmetric_noise, sizes.columns + 1, variance(me.settings))
    await gram_pass.decrypt(me, _pass(me.settings, sizes), noise)


def cost(costs: Costs, sizes: Sizes, rounds: int) -> None:
    gram_pass.pass_cost(costs, _pass(costs.settings, sizes))


TRAINER = Trainer(
    server,
    party,
    key_holder,
    cost,
    [gram_pass.DECLARATION, DECLARATION],
)
