"""The `lean` form of a `shuffled` round: additive shares, with the key holder as their dealer.

Each party j sends its columns once, as D_j = X_j - R_j. In a round the server comes to hold
e = r - Σ f_j, for the weighted slopes r. Then, for a mask ρ that the key holder does not know,

    Xᵀr  =  Dᵀe  +  Σ (Dᵀf_j + R_jᵀρ)  +  Rᵀ(e - ρ + Σ f_j)
          server       each party            key holder

All is exact, modulo a power of two that is beyond any result.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import reduce
from itertools import count
from operator import add
from typing import NamedTuple, Self

import numpy as np

from secure_vfl.agreed.job import AnyJob
from secure_vfl.agreed.settings import Settings
from secure_vfl.arrays import Floats, blocks, span
from secure_vfl.crypto.fixed_point import bits_for, dequantise, quantise
from secure_vfl.crypto.modular import Cells, Modular, joined, random_cells, tdot
from secure_vfl.crypto.randomness import KEY_BYTES, Stream, fresh_key
from secure_vfl.crypto.scheme import Integers
from secure_vfl.net.messages import Padded
from secure_vfl.programs import SERVER
from secure_vfl.protocols.mediated import seeds
from secure_vfl.protocols.mediated.roles import KeyHolder, Party, Role, Server
from secure_vfl.protocols.mediated.seeds import receive_cells, receive_sum, send, send_cost
from secure_vfl.protocols.mediated.trainers.iteration import GradientPart
from secure_vfl.protocols.mediated.trainers.margins import (
    FEATURE_BITS,
    LOSS,
    SLOPE,
    Shuffle,
    Shuffling,
    computed,
    fraction_bits,
    margin_sum,
    slopes_and_losses,
)
from secure_vfl.protocols.sizes import WEIGHT_SLACK, Sizes
from secure_vfl.runtime import cases
from secure_vfl.runtime.costs import Costs
from secure_vfl.runtime.views import Declaration, Leak, Stake, When, Who

BLOCK_CELLS = 1 << 16


class MaskedColumns(Padded, frozen=True):
    """D_j = X_j - R_j."""


class MaskedWeights(Padded, frozen=True):
    """ŵ = w - γ, in this round's order."""


class CrossTerms(Padded, frozen=True):
    """ŵ·a - c, for a = Σ a_j and c = Σ c_j."""


class PaddedMargins(Padded, frozen=True):
    """A party's part of the shuffled margins plus p_j, or the sum of all those."""


class SlopeShares(Padded, frozen=True):
    """ℓ′(v) - a beside ℓ(v) - g."""


class TargetShares(Padded, frozen=True):
    """A party's part of the same, with the shuffled targets for slopes, and no loss."""


class ResidualShares(Padded, frozen=True):
    """From a party, its share of r less f_j. From the server, e - ρ."""


class ProductShares(Padded, frozen=True):
    """A share of the gradient and the loss, padded by z_j or, at the key holder, by -Σ z_j."""


def _one_operator(job: AnyJob) -> bool:
    return {*job.roster.parties} <= {*job.roster.allies(SERVER)}


DECLARATION = Declaration(
    {
        Who.SERVER | Who.KEY_HOLDER: (
            seeds.Seed,
            seeds.SeedSignature,
            PaddedMargins,
            ResidualShares,
        ),
        Who.SERVER | Who.PARTY: (MaskedColumns,),
        Who.SERVER: (CrossTerms, SlopeShares, ProductShares),
        Who.KEY_HOLDER: (MaskedWeights,),
    },
    Leak(
        "slopes",
        Who.HOST,
        Stake.ROWS,
        "in every round, each row's slope, by adding up all its shares",
        brief="each person's score",
        worst="Each row's score under that round's model, which an operator with every column "
        "could work out anyway.",
        remedy=cases.INDEPENDENT_SERVER,
        when=When("one operator runs the server and every party", _one_operator),
        assumes=(
            "Lean rounds hide columns, weights and slopes by ChaCha20 pads, whose seeds travel "
            "under the scheme. The slopes stay hidden unless the server and all the parties "
            "collude. The key holder with any other role could read all the rows trained on.",
        ),
    ),
    when=When("lean rounds", lambda job: job.settings.round_form != "encrypted"),
)


def share_width(sizes: Sizes) -> int:
    """In bytes. A slope is at most 1, and a loss under 3·peak·cap: 16 bits, as a column has."""
    return -(-bits_for(3 * WEIGHT_SLACK * sizes.rows * sizes.peak, fraction_bits(sizes)) // 8)


def _margin_width(settings: Settings, sizes: Sizes) -> int:
    return -(-margin_sum(settings, sizes).bits(len(sizes.widths)) // 8)


def kept_bytes(sizes: Sizes) -> int:
    """The masked columns, which the server and every party keep."""
    return (len(sizes.widths) + 1) * sizes.sampled * sizes.columns * share_width(sizes)


def column_masks(seed: bytes, sizes: Sizes, place: int) -> Iterator[tuple[slice, Cells]]:
    """R_j, a block of rows at a time. Making it again is quicker than it would be to keep."""
    stream, columns = Stream(seed), sizes.widths[place]
    for rows in blocks(sizes.sampled, max(BLOCK_CELLS // (columns or 1), 1)):
        yield rows, random_cells(stream, span(rows), columns, share_width(sizes))


def _masks_times(seed: bytes, sizes: Sizes, place: int, vector: Modular) -> Modular:
    """R_jᵀ · vector."""
    return reduce(add, (tdot(own, vector[rows]) for rows, own in column_masks(seed, sizes, place)))


class Pads(NamedTuple):
    """What a party and the key holder both draw from their seed, afresh for each product."""

    margins: Modular  # p_j
    slopes: Modular  # a_j beside g_j
    cross: Modular  # c_j
    residuals: Modular  # f_j
    product: Modular  # z_j

    @classmethod
    def of(cls, me: Role, sizes: Sizes, seed: bytes, number: int) -> Self:
        stream, width, rows = Stream(seed, number), share_width(sizes), sizes.sampled
        return cls(
            margins=Modular.random(stream, _margin_width(me.settings, sizes), rows),
            slopes=Modular.random(stream, width, rows, 2),
            cross=Modular.random(stream, width, rows),
            residuals=Modular.random(stream, width, rows),
            product=Modular.random(stream, width, sizes.columns + 1),
        )


def _common_masks(shuffling: Shuffling, sizes: Sizes) -> tuple[Modular, Modular]:
    """γ and ρ. All know them but the key holder."""
    masks = Modular.random(Stream(shuffling.key, 1), share_width(sizes), 2, sizes.sampled)
    return masks[0], masks[1]


def _unshuffled(shuffling: Shuffling, shares: Modular) -> Modular:
    places = np.empty_like(shuffling.order)
    places[shuffling.order] = np.arange(len(places))
    return (shares * Modular.of(shuffling.signs, shares.width))[places]


def _columns_times(columns: list[Cells], vector: Modular) -> Modular:
    return joined(*(tdot(own, vector) for own in columns))


@dataclass(frozen=True)
class AtServer:
    me: Server
    sizes: Sizes
    weights: Modular
    columns: list[Cells] = field(repr=False)

    @classmethod
    async def start(cls, me: Server, sizes: Sizes, weights: Integers) -> Self:
        """Passes on each party's seed and masked columns."""
        # 0. Seeds and columns
        await seeds.server(me)
        width, columns = share_width(sizes), []
        for channel, own in zip(me.parties, sizes.widths, strict=True):
            columns.append(await receive_cells(channel, MaskedColumns, sizes.sampled, own, width))
        for sender, cells in zip(me.parties, columns, strict=True):
            for channel in (other for other in me.parties if other is not sender):
                await send(channel, MaskedColumns, cells)
        return cls(me, sizes, Modular.of(weights, width), columns)

    async def round(self, shuffling: Shuffling) -> tuple[float, Floats]:
        """Gives Σ w·ℓ(v) and XᵀW·ℓ′(v)."""
        me, sizes, rows = self.me, self.sizes, self.sizes.sampled
        cross = await self._weigh(shuffling)
        # 3. Margins
        width = _margin_width(me.settings, sizes)
        margins = await receive_sum(me.parties, PaddedMargins, rows, width)
        await send(me.key_holder, PaddedMargins, margins.cells)
        # 4. Slopes
        shares = await receive_sum([me.key_holder], SlopeShares, rows, 2, share_width(sizes))
        sums = dequantise(await self._multiply(shuffling, cross, shares), fraction_bits(sizes))
        sums[-1] *= 1 << FEATURE_BITS  # The losses were multiplied by no column.
        return me.decrypted(GradientPart, sums)[-1], sums[:-1]

    async def targets(self) -> Floats:
        """Gives XᵀW·t, where no Gram pass has."""
        me, sizes = self.me, self.sizes
        await me.tell_parties(shuffle := Shuffle(fresh_key()))
        cross = await self._weigh(shuffling := Shuffling.of(shuffle.key, sizes.sampled))
        shares = await receive_sum(me.parties, TargetShares, sizes.sampled, 2, share_width(sizes))
        sums = (await self._multiply(shuffling, cross, shares))[:-1]
        return me.decrypted(GradientPart, dequantise(sums, FEATURE_BITS + sizes.weight_bits))

    async def _weigh(self, shuffling: Shuffling) -> Modular:
        # 2. Weights
        masked = self.weights[shuffling.order] - _common_masks(shuffling, self.sizes)[0]
        await send(self.me.key_holder, MaskedWeights, masked.cells)
        return await receive_sum([self.me.key_holder], CrossTerms, *masked.cells.shape)

    async def _multiply(self, shuffling: Shuffling, cross: Modular, shares: Modular) -> Integers:
        me, sizes, w = self.me, self.sizes, self.weights[shuffling.order]
        # 5. Residuals
        e = await receive_sum(me.parties, ResidualShares, sizes.sampled, w.width)
        e += await computed(sizes, lambda: _unshuffled(shuffling, w * shares[:, SLOPE] + cross))
        await send(me.key_holder, ResidualShares, (e - _common_masks(shuffling, sizes)[1]).cells)
        # 6. Products
        own = joined(await computed(sizes, _columns_times, self.columns, e), w.dot(shares[:, LOSS]))
        senders = [*me.parties, me.key_holder]
        return (
            own + await receive_sum(senders, ProductShares, sizes.columns + 1, w.width)
        ).signed()


@dataclass(frozen=True)
class AtParty:
    me: Party
    sizes: Sizes
    seed: bytes = field(repr=False)
    columns: list[Cells] = field(repr=False)
    numbers: Iterator[int] = field(default_factory=lambda: count(1))
    """Of the pads. Zero is R_j's."""

    @classmethod
    async def start(cls, me: Party, sizes: Sizes, x: Integers) -> Self:
        """Sends its seed and its masked columns, and keeps the others'."""
        # 0. Seeds and columns
        seed, width = await seeds.party(me), share_width(sizes)

        def masked() -> Iterator[Cells]:
            for rows, masks in column_masks(seed, sizes, me.place):
                yield (Modular.of(x[rows], width) - Modular.from_cells(masks)).cells

        own, columns = await computed(sizes, lambda: np.concatenate([*masked()])), []
        await send(me.server, MaskedColumns, own)
        for place, other in enumerate(sizes.widths):
            shape = sizes.sampled, other, width
            mine = place == me.place
            columns.append(own if mine else await receive_cells(me.server, MaskedColumns, *shape))
        return cls(me, sizes, seed, columns)

    async def round(self, shuffling: Shuffling, margins: Floats) -> None:
        """Sends its part of the shuffled margins, and its shares of what follows from them."""
        me, sizes, pads = self.me, self.sizes, await self._next_pads()
        # 3. Margins
        whole = margin_sum(me.settings, sizes).whole(me, shuffling.applied(margins))
        padded = Modular.of(whole, pads.margins.width) + pads.margins
        await send(me.server, PaddedMargins, padded.cells)
        await self._multiply(shuffling, pads)

    async def targets(self, t: Floats) -> None:
        """`t` is zero at all but the label party."""
        me, pads = self.me, await self._next_pads()
        shuffling = Shuffling.of((await me.server.receive(Shuffle)).key, self.sizes.sampled)
        pairs = quantise(np.column_stack([shuffling.applied(t), 0 * t]), 0)
        shares = Modular.of(pairs, pads.slopes.width) - pads.slopes
        await send(me.server, TargetShares, shares.cells)
        await self._multiply(shuffling, pads)

    async def _next_pads(self) -> Pads:
        return await computed(
            self.sizes, Pads.of, self.me, self.sizes, self.seed, next(self.numbers)
        )

    async def _multiply(self, shuffling: Shuffling, pads: Pads) -> None:
        me, sizes = self.me, self.sizes
        gamma, rho = _common_masks(shuffling, sizes)
        # 5. Residuals
        share = await computed(
            sizes, _unshuffled, shuffling, gamma * pads.slopes[:, SLOPE] + pads.cross
        )
        await send(me.server, ResidualShares, (share - pads.residuals).cells)
        # 6. Products
        parts = await computed(sizes, lambda: [tdot(own, pads.residuals) for own in self.columns])
        parts[me.place] += await computed(sizes, _masks_times, self.seed, sizes, me.place, rho)
        product = joined(*parts, gamma.dot(pads.slopes[:, LOSS]))
        await send(me.server, ProductShares, (product + pads.product).cells)


@dataclass(frozen=True)
class AtKeyHolder:
    me: KeyHolder
    sizes: Sizes
    seeds: list[bytes] = field(repr=False)
    numbers: Iterator[int] = field(default_factory=lambda: count(1))

    @classmethod
    async def start(cls, me: KeyHolder, sizes: Sizes) -> Self:
        """Decrypts each party's seed."""
        # 0. Seeds and columns
        return cls(me, sizes, await seeds.key_holder(me))

    async def round(self) -> None:
        """Evaluates the even part of the loss on margins whose rows and signs it does not know."""
        me, sizes, (pads, loss) = self.me, self.sizes, await self._weigh()
        # 3. Margins
        padded = await receive_sum([me.server], PaddedMargins, sizes.sampled, pads.margins.width)
        v = margin_sum(me.settings, sizes).decoded(me, (padded - pads.margins).signed())
        # 4. Slopes
        pairs = Modular.of(
            await computed(sizes, slopes_and_losses, me.settings, v), pads.slopes.width
        )
        await send(me.server, SlopeShares, (pairs - pads.slopes).cells)
        await self._multiply(pads, loss)

    async def targets(self) -> None:
        await self._multiply(*await self._weigh())

    def _summed_pads(self) -> Pads:
        number = next(self.numbers)
        each = (Pads.of(self.me, self.sizes, seed, number) for seed in self.seeds)
        return reduce(lambda total, own: Pads(*map(add, total, own)), each)

    async def _weigh(self) -> tuple[Pads, Modular]:
        """Gives the sums of the parties' pads, and its own share of the loss."""
        me, pads = self.me, await computed(self.sizes, self._summed_pads)
        # 2. Weights
        masked = await receive_sum([me.server], MaskedWeights, self.sizes.sampled, pads.cross.width)
        await send(me.server, CrossTerms, (masked * pads.slopes[:, SLOPE] - pads.cross).cells)
        return pads, masked.dot(pads.slopes[:, LOSS])

    async def _multiply(self, pads: Pads, loss: Modular) -> None:
        me, sizes = self.me, self.sizes
        # 5. Residuals
        masked = await receive_sum([me.server], ResidualShares, sizes.sampled, loss.width)
        masked += pads.residuals
        # 6. Products
        parts = await computed(
            sizes,
            lambda: [_masks_times(seed, sizes, j, masked) for j, seed in enumerate(self.seeds)],
        )
        await send(me.server, ProductShares, (joined(*parts, loss) - pads.product).cells)


def columns_cost(costs: Costs, sizes: Sizes, rows: int) -> None:
    for own in sizes.widths:
        send_cost(costs, MaskedColumns, rows * own * share_width(sizes), costs.parties)
    costs.compute("masked cell", rows * sizes.columns)


def start_cost(costs: Costs, sizes: Sizes) -> None:
    seeds.cost(costs)
    columns_cost(costs, sizes, sizes.sampled)
    costs.kept_bytes = max(costs.kept_bytes, kept_bytes(sizes))


def _product_cost(costs: Costs, sizes: Sizes) -> None:
    width, everyone = share_width(sizes), costs.parties + 1
    send_cost(costs, MaskedWeights, sizes.sampled * width)
    send_cost(costs, CrossTerms, sizes.sampled * width)
    send_cost(costs, ResidualShares, sizes.sampled * width, everyone)
    send_cost(costs, ProductShares, (sizes.columns + 1) * width, everyone)
    costs.compute("shared row", sizes.sampled * everyone)
    costs.compute("shared cell", sizes.sampled * sizes.columns * (everyone + 2))
    costs.wait(3)


def round_cost(costs: Costs, sizes: Sizes) -> None:
    margins = sizes.sampled * _margin_width(costs.settings, sizes)
    send_cost(costs, PaddedMargins, margins, costs.parties + 1)
    send_cost(costs, SlopeShares, 2 * sizes.sampled * share_width(sizes))
    costs.wait(2)
    _product_cost(costs, sizes)


def targets_cost(costs: Costs, sizes: Sizes) -> None:
    costs.note(Shuffle(bytes(KEY_BYTES)), costs.parties)
    send_cost(costs, TargetShares, 2 * sizes.sampled * share_width(sizes), costs.parties)
    costs.wait(1)
    _product_cost(costs, sizes)
