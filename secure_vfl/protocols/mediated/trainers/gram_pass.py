"""One pass that opens ZᵀWZ to the server, for Z = (features, 1, target).

Columns travel in chunks of one ciphertext a row, and only the lower triangle is computed.
"""

from asyncio import to_thread
from itertools import pairwise, starmap
from typing import NamedTuple

import numpy as np

from secure_vfl.arrays import Floats, span
from secure_vfl.crypto.fixed_point import bits_for, dequantise, quantise
from secure_vfl.crypto.scheme import Integers, Layout
from secure_vfl.models.objective import SquaredLoss
from secure_vfl.models.quadratic import minimise_quadratic
from secure_vfl.net.messages import Encrypted
from secure_vfl.protocols.mediated import resume, samplers
from secure_vfl.protocols.mediated.roles import KeyHolder, Party, Server
from secure_vfl.protocols.mediated.secure_sum import open_masked, reveal, reveal_cost
from secure_vfl.protocols.mediated.trainers import FEATURE_BITS, penalty_for, squared_loss
from secure_vfl.protocols.sizes import Sizes
from secure_vfl.protocols.workflow import Fit
from secure_vfl.runtime import cases
from secure_vfl.runtime.cipher import Cipher
from secure_vfl.runtime.costs import Costs
from secure_vfl.runtime.views import Declaration, Leak, Stake, When, Who


class RowParts(Encrypted, frozen=True):
    """[[Z]], with zeros for the other parties' columns."""


class WeightedRows(Encrypted, frozen=True):
    """[[W·Z]]."""


class GramRows(Encrypted, frozen=True):
    """Z_jᵀ·[[W·Z]]."""


EXACT = When("without --epsilon", lambda job: not job.settings.private)
# What follows from the matrix, whichever protocol gave it to the server.
INFERENCES = (
    Leak(
        "lone-records",
        Who.SERVER,
        Stake.RECORDS,
        "from the Gram matrix, any record that alone differs from the rest in one column, or in "
        "one party's 0/1 columns taken together",
        brief="the whole record of anyone who stands out",
        worst="That person's whole record at every party, with the label, in standardised units.",
        remedy="Set --min-support to 2 or more. The default is 5.",
        when=EXACT & When("--min-support below 2", lambda job: job.settings.min_support < 2),
        metrics=("records_recovered",),
    ),
    Leak(
        "records-that-stand-out",
        Who.SERVER,
        Stake.RECORDS,
        "from the Gram matrix, a record that is unique in a way that the check for small groups "
        "(--min-support) misses",
        brief="the whole record of anyone who stands out",
        worst="One person's whole record and label, in three cases: two columns are equal for "
        "everyone else; a category's 0/1 columns lie at several parties, and only this person has "
        "none of them; or nobody else is in this person's class. An extreme value shows it "
        "roughly.",
        remedy="Add noise with --epsilon. Otherwise drop near-copies of a column, keep each "
        "category at one party, and clip extreme values.",
        when=EXACT,
        metrics=("records_by_differencing", "records_recovered"),
    ),
    Leak(
        "retraining",
        Who.SERVER,
        Stake.RECORDS,
        "if the job is run again, the difference between the two Gram matrices",
        brief="a person's whole record, if the job is repeated with just them added",
        worst="If the rows trained on differ by one person, that person's whole record and label. "
        "If they differ by a few, statistics of just those few.",
        remedy="Add noise with --epsilon, whose budget adds up over the runs. Otherwise retrain "
        "on a fresh draw (a coreset, and no --seed), or only once many rows have changed.",
        when=EXACT,
        metrics=("records_from_retraining",),
    ),
    Leak(
        "rows-identified",
        Who.SERVER,
        Stake.ROWS,
        "from the Gram matrix and the weights, which row it is, if only one sampled row has some "
        "pair of levels, such as a smoker in the north",
        brief="facts about a sampled person who stands out",
        worst="Two facts about one row of the sample.",
        remedy="Use --sampler uniform, whose weights are all equal.",
        when=samplers.BY_THE_DATA,
        metrics=("rows_identified",),
    ),
    Leak(
        "label-regression",
        Who.HOST,
        Stake.LABELS,
        "how to estimate the label from its own columns",
        brief="an estimate of each person's outcome",
        worst="An estimate of each named person's label.",
        remedy=cases.INDEPENDENT_SERVER,
        when=cases.PARTNER_HOSTS,
        metrics=("auc",),
    ),
    Leak(
        "regressions",
        Who.HOST,
        Stake.ROWS,
        "how to estimate the other parties' columns from its own",
        brief="an estimate of each person's values at the others",
        worst="An estimate of each named person's values in those columns.",
        remedy=cases.INDEPENDENT_SERVER,
        metrics=("correlation",),
    ),
)
DECLARATION = Declaration(
    {Who.SERVER: (RowParts, GramRows), Who.PARTY: (WeightedRows,)},
    Leak(
        "gram",
        Who.SERVER,
        Stake.TOTALS,
        "the weighted Gram matrix: how every column, the label too, correlates with every other "
        "on the rows trained on",
        worst="It can fit any linear model among the columns. Other entries say when single "
        "records follow.",
        remedy="Use --epsilon, which adds noise to the matrix and runs --protocol gram.",
        when=EXACT,
        metrics=("gram_recovered",),
    ),
    *INFERENCES,
)


class Chunk(NamedTuple):
    columns: slice
    bits: int
    inside: dict[int, slice]
    """For each party with columns in the chunk, those columns."""
    below: dict[int, slice]
    """For each party with columns in or after it, those columns."""

    def layout(self, rows: slice) -> Layout:
        return Layout(span(rows), span(self.columns), self.bits)


class Pass(NamedTuple):
    sizes: Sizes
    feature_bits: int = FEATURE_BITS
    noise_bound: float = 0

    @property
    def fraction_bits(self) -> int:
        return 2 * self.feature_bits + self.sizes.weight_bits


def _cuts(owned: list[slice], slots: int) -> list[int]:
    """The fewest chunks. A party that lies across a cut encrypts twice, so cut between two."""
    cuts, total = [0], owned[-1].stop
    for left in reversed(range(-(-total // slots))):
        allowed = range(max(cuts[-1] + 1, total - left * slots), cuts[-1] + slots + 1)
        even = total - (total - cuts[-1]) * left // (left + 1)
        cuts.append(max((own.stop for own in owned if own.stop in allowed), default=even))
    return cuts


def chunks(cipher: Cipher, scales: Pass) -> list[Chunk]:
    sizes = scales.sizes
    bits = bits_for(sizes.product_bound + scales.noise_bound, scales.fraction_bits)
    owned = [sizes.own(place) for place in range(len(sizes.widths))]
    owned[-1] = slice(owned[-1].start, sizes.columns + 1)  # The target.

    def overlaps(start: int, stop: int) -> dict[int, slice]:
        cut = [slice(max(own.start, start), min(own.stop, stop)) for own in owned]
        return {place: part for place, part in enumerate(cut) if span(part) > 0}

    return [
        Chunk(c, bits, overlaps(c.start, c.stop), overlaps(c.start, sizes.columns + 1))
        for c in starmap(slice, pairwise(_cuts(owned, cipher.slots(bits))))
    ]


def _shifted(columns: slice, origin: int) -> slice:
    return slice(columns.start - origin, columns.stop - origin)


async def open_gram(me: Server, scales: Pass, weights: Integers) -> Floats:
    """The weighted Gram matrix, from one pass or from the checkpoint."""
    if await resume.announce_step(me, needed=not me.saved.gram):
        me.saved.gram = (await _collect(me, scales, weights)).astype("<f8").tobytes()
        await to_thread(me.context.checkpoint.save)
    size = scales.sizes.columns + 1
    return me.decrypted(GramRows, np.frombuffer(me.saved.gram, "<f8").reshape(size, size))


async def _collect(me: Server, scales: Pass, weights: Integers) -> Floats:
    cipher, sizes, plan = me.cipher, scales.sizes, chunks(me.cipher, scales)
    gram = np.zeros((sizes.columns + 1, sizes.columns + 1))
    for number, chunk in enumerate(plan, 1):
        me.meter.report(f"Gram matrix of {sizes.sampled:,} rows, part {number} of {len(plan)}")
        senders, receivers = ([me.parties[j] for j in some] for some in (chunk.inside, chunk.below))
        for rows in sizes.blocks:
            # 1. Encrypt rows
            z = await cipher.receive_sum(senders, RowParts, chunk.layout(rows))
            # 2. Weigh
            await cipher.send(receivers, WeightedRows, await cipher.scale_rows(weights[rows], z))
        for channel, own in zip(receivers, chunk.below.values(), strict=True):
            # 3. Multiply
            product = await cipher.receive(channel, GramRows, chunk.layout(own))
            # 4. Open
            opened = await reveal(me, cipher, product)
            gram[own, chunk.columns] = dequantise(opened, scales.fraction_bits)
    return np.tril(gram) + np.tril(gram, -1).T


async def contribute(me: Party, scales: Pass, block: Floats) -> None:
    """Encrypts its columns, and multiplies them by the weighted rows that come back."""
    if not await resume.step_is_needed(me):
        return
    cipher, sizes = me.cipher, scales.sizes
    z, origin = quantise(block, scales.feature_bits), sizes.own(me.place).start
    for chunk in chunks(cipher, scales):
        if me.place not in chunk.below:
            break
        product = None
        for rows in sizes.blocks:
            # 1. Encrypt rows
            if own := chunk.inside.get(me.place):
                part = np.zeros(chunk.layout(rows)[:2], np.int64)
                part[:, _shifted(own, chunk.columns.start)] = z[rows, _shifted(own, origin)]
                await cipher.send([me.server], RowParts, await cipher.encrypt(part, chunk.bits))
            # 2. Weigh
            weighted = await cipher.receive(me.server, WeightedRows, chunk.layout(rows))
            # 3. Multiply
            factors = z[rows, _shifted(chunk.below[me.place], origin)]
            product = await cipher.add(product, await cipher.tdot(factors, weighted))
            if rows.stop == sizes.sampled:
                await cipher.send([me.server], GramRows, product)


async def decrypt(me: KeyHolder, scales: Pass, noise: Integers | None = None) -> None:
    """Opens each part of the triangle under the server's mask, with any `noise` added."""
    if not await resume.step_is_needed(me):
        return
    for chunk in chunks(me.cipher, scales):
        for own in chunk.below.values():
            added = None if noise is None else noise[own, chunk.columns]
            # 4. Open
            await open_masked(me, me.cipher, chunk.layout(own), added)


def pass_cost(costs: Costs, scales: Pass) -> None:
    cipher, sizes = costs.cipher, scales.sizes
    resume.step_cost(costs)
    for chunk in [] if costs.has_gram else chunks(cipher, scales):
        for rows in sizes.blocks:
            block = chunk.layout(rows)
            costs.work(cipher, "encrypt", block, len(chunk.inside))
            costs.send(cipher, RowParts, block, len(chunk.inside))
            costs.work(cipher, "add", block, len(chunk.inside) - 1)
            costs.weigh(block, sizes.weight_bits, sizes.rows / sizes.sampled)
            costs.send(cipher, WeightedRows, block, len(chunk.below))
            for own in chunk.below.values():
                costs.multiply(block, span(own), scales.feature_bits)
            costs.wait(2)
        for own in chunk.below.values():
            costs.work(cipher, "conceal", chunk.layout(own))
            costs.send(cipher, GramRows, chunk.layout(own))
            reveal_cost(costs, cipher, chunk.layout(own), "encrypt")


def expand_at_zero(gram: Floats, loss: SquaredLoss) -> tuple[float, Floats, Floats]:
    """The loss, its gradient and its Hessian at q = 0."""
    at_zero = loss.at_zero(total_weight=gram[-2, -2], target_squares=gram[-1, -1])
    return at_zero, -loss.curvature * gram[-1, :-1], loss.curvature * gram[:-1, :-1]


async def solve(me: Server, sizes: Sizes, gram: Floats) -> Fit:
    """Minimises the penalised squared loss that the matrix describes. No message is sent."""
    _, gradient, hessian = expand_at_zero(gram, squared_loss(me.settings))
    penalty = penalty_for(me.settings, sizes)
    # 5. Solve
    q = await to_thread(minimise_quadratic, hessian, gradient, 0 * gradient, penalty)
    return Fit(q)
