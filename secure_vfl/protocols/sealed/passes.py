"""A pass: the objective over all rows, in which each party multiplies only its own columns.

The point s = Rᵀt stays in shares, so nobody sees coefficients or an unrotated gradient. A further
partner stands in for B in the products with its own columns.
"""

import math
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

import numpy as np

from secure_vfl.arrays import Floats, span
from secure_vfl.mpc import Input, Session, Shared
from secure_vfl.mpc.post import block_size
from secure_vfl.mpc.products import Held
from secure_vfl.protocols.sealed import objective
from secure_vfl.protocols.sealed.objective import Objective
from secure_vfl.protocols.sealed.ranges import MARGIN, SLACK
from secure_vfl.protocols.sealed.sample import Sample, Source

BLOCK_ROWS, BLOCK_CELLS = 1 << 16, 1 << 21
BLURRED_BITS = 4  # Of the opened gradient, so that it is no exact sum over R.


def helper(session: Session, owner: str) -> str:
    """The partner who, with A, holds the shares that this party's columns multiply."""
    return session.partner if owner == session.hub else owner


@dataclass(frozen=True)
class Passes:
    source: Source
    """With the ranges of a pass."""
    sealed: Objective

    async def _held_points(self, s: Shared, rows: int, blocks: int) -> list[Held]:
        """Each party's block of s, ready for so many of its rows at a time."""
        session, ranges = self.source.session, self.source.ranges

        async def held(place: int, declared: Input) -> Held:
            point = await session.move(s[ranges.sizes.own(place)], helper(session, declared.owner))
            return await session.hold(point, declared._replace(shape=(len(point), rows)), blocks)

        columns = self.source.inputs(rows, 1, ranges.weighted_bits)[: len(session.parties)]
        return await session.together(*map(held, range(len(columns)), columns))

    async def _margins(self, points: list[Held], sample: Sample) -> Shared:
        session = self.source.session

        async def part(point: Held, columns: Shared) -> Shared:
            zeros = np.zeros((point.shape.columns - len(columns), columns.shape[1]))
            filled = session.concatenate([columns, columns.constant(zeros)])
            return await session.move((await session.product(point, filled.T))[: len(columns)])

        parts = await session.together(*map(part, points, sample.columns))
        return sum(parts, sample.offsets[:, 0])

    async def _weighted(self, values: Shared, sample: Sample) -> Shared:
        """By ω, where they are those of data rows."""
        session, ranges, count = self.source.session, self.source.ranges, len(sample.weights)
        if not (ranges.sizes.spread and count):
            return values
        product = await session.multiply(values[:count], sample.weights[:, 0])
        return session.concatenate([await session.truncate(product, values.bits), values[count:]])

    async def _gradient(self, r: Shared, sample: Sample) -> Shared:
        """⟨Σ r·x⟩ over these rows, with ⟨Σ r·offset⟩ last."""
        session = self.source.session

        async def part(owner: str, columns: Shared) -> Shared:
            ours = await session.move(r, helper(session, owner))
            return await session.move(await session.product(ours, columns))

        *partners, label_party = sample.columns
        columns = *partners, session.concatenate([label_party, sample.offsets], 1)
        return session.concatenate(await session.together(*map(part, session.parties, columns)))

    async def _sums(self, points: list[Held], sample: Sample) -> Shared:
        """⟨These rows' gradient⟩, with ⟨the loss less s·gradient⟩ last."""
        session, ranges = self.source.session, self.source.ranges
        z, lasso = await self._margins(points, sample), self.sealed.lasso
        r, rests, penalty = await objective.residuals(session, ranges, lasso, z, sample.labels)
        r, *weighted = await session.together(
            *(self._weighted(x, sample) for x in (r, rests) if x is not None)
        )
        sums = await self._gradient(r, sample)
        loss = sum((rests.sum() for rests in weighted), sums[-1:] + penalty)
        return session.concatenate([sums[:-1], loss])

    @property
    def _block_rows(self) -> int:
        n, d = self.source.ranges.sizes.rows, self.source.ranges.sizes.columns
        return block_size(n + d, min(BLOCK_ROWS, BLOCK_CELLS // d))

    async def _over_all_rows(
        self, of_block: Callable[[slice, Sample], Awaitable[Shared]]
    ) -> Shared:
        """Adds up the blocks' sums, and rotates all but the last."""
        session, ranges, sums = self.source.session, self.source.ranges, []
        n, d = ranges.sizes.rows, ranges.sizes.columns
        for run in session.blocks(n + d, self._block_rows, alike=n):
            session.report(f"passing over {span(run):,} rows, from {run.start + 1:,} of {n + d:,}")
            sample = await self.source.rows(run, ranges.weighted_bits, at_owners=True)
            sums.append(await of_block(run, sample))
        why = "Cauchy–Schwarz"
        total = session.within(sum(sums[1:], sums[0]), SLACK * ranges.total, why)
        total = await session.truncate(total, ranges.gradient_bits)
        parts = [total[ranges.sizes.own(place)] for place in range(len(session.parties))]
        turned = session.concatenate(
            [await self.sealed.rotated(parts, ranges.total, why), total[-1:]]
        )
        return session.blur(turned, turned.bits - BLURRED_BITS)

    async def at(self, t: Floats | None) -> Shared:
        """⟨R·gradient⟩ and ⟨the rest of the loss⟩. Only A has `t`."""
        session, ranges, most = self.source.session, self.source.ranges, self._block_rows
        # 15. Pass
        s = await session.truncate(await self.sealed.turned_back(t), MARGIN - ranges.weighted_bits)
        blocks = math.ceil((ranges.sizes.rows + ranges.sizes.columns) / most)
        points = await self._held_points(s, most, blocks)
        return await self._over_all_rows(lambda _, sample: self._sums(points, sample))

    async def anchor(self, residuals: Floats | None) -> Shared:
        """The same at t = 0, where A has every row's residual in the clear, the penalty's last."""
        session, ranges = self.source.session, self.source.ranges

        async def of_block(run: slice, sample: Sample) -> Shared:
            declared = Input(session.hub, (span(run),), ranges.first_residual, ranges.residual_bits)
            r = await session.input(declared, None if residuals is None else residuals[run])
            return await self._gradient(r, sample)

        return await self._over_all_rows(of_block)
