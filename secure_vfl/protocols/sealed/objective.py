"""The coreset's objective as A and B hold it: in shares, and in a basis that only B knows."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, cast

import numpy as np

from secure_vfl.arrays import Floats, span
from secure_vfl.crypto.randomness import Stream
from secure_vfl.mpc import Input, Session, Shared
from secure_vfl.mpc.products import Held
from secure_vfl.protocols.sealed import weights
from secure_vfl.protocols.sealed.lasso import Lasso
from secure_vfl.protocols.sealed.ranges import LEEWAY, POINT, REACH, ROTATION, ROW, SLACK, Ranges
from secure_vfl.protocols.sealed.sample import Sample, Source

BLOCK_ROWS, BLOCK_CELLS = 8192, 1 << 20
USUAL_ROUNDS = 15  # It guides how the scheme packs what serves every round.


def rotation_from(key: bytes, size: int) -> Floats:
    """Uniform among orthogonal matrices: Q of a Gaussian matrix, with the signs that QR fixes."""
    q, r = np.linalg.qr(Stream(key).normal(size * size).reshape(size, size))
    return np.asarray(q * np.sign(r.diagonal()))


class Residuals(NamedTuple):
    r: Shared
    rests: Shared | None
    """With a curve, H of each data row."""
    penalty: Shared | float
    """With a curve, the loss less Σ r·z over the penalty's rows."""


async def residuals(
    session: Session, ranges: Ranges, lasso: Lasso | None, z: Shared, labels: Shared
) -> Residuals:
    """The rows that have labels come first, and pass through the curve."""
    bits, z = ranges.residual_bits, session.within(z, SLACK * ranges.margin, "‖t‖ ≤ REACH")
    if not ranges.linked:
        return Residuals(await session.truncate(z, bits), None, 0.0)

    async def of_data() -> list[Shared | None]:
        if not len(labels):
            return [None, None]
        mean, rest = await session.curve(z[: len(labels)], ranges.curve, bits)
        return [mean - labels[:, 0], rest - labels[:, 1] if ranges.exponential else rest]

    async def of_penalty() -> tuple[Shared | None, Shared | float]:
        if not len(margins := z[len(labels) :]):
            return None, 0.0
        if lasso:
            r, rest = await lasso.residuals(session, margins, ranges)
            return r, rest
        r, short = await session.together(
            *(session.truncate(margins, x) for x in (bits, ranges.root_bits))
        )
        return r, -(await session.multiply(short, short)).sum().doubled(-1)

    (first, rests), (last, penalty) = await session.together(of_data(), of_penalty())
    return Residuals(
        session.concatenate([x for x in (first, last) if x is not None]), rests, penalty
    )


class Block(NamedTuple):
    offsets: Shared
    labels: Shared
    rows: Held
    """R·x."""
    weighted: Held
    """By column: w·R·x and, with a curve, w·offset."""
    weights: Held | None = None
    """With a curve, the w of its data rows, unless all are one."""


@dataclass
class Objective:
    session: Session
    ranges: Ranges
    rotation: Shared
    lasso: Lasso | None
    blocks: dict[int, Block] = field(default_factory=dict)
    """By their first rows."""

    @property
    def point(self) -> Input:
        return Input(self.session.hub, (self.ranges.sizes.columns,), REACH, POINT)

    def _runs(self) -> Iterator[slice]:
        """Of the sample's m rows, followed by the penalty's d."""
        m, d = self.ranges.sizes.sampled, self.ranges.sizes.columns
        return self.session.blocks(m + d, min(BLOCK_ROWS, BLOCK_CELLS // d), alike=m)

    async def rotated(self, columns: list[Shared], bound: float, why: str) -> Shared:
        """⟨R·x⟩ for each row, given each party's columns. B multiplies what only it holds alone."""
        session, sizes, terms = self.session, self.ranges.sizes, []
        for at_b in (True, False):
            places = [k for k, x in enumerate(columns) if (x.owner == session.partner) == at_b]
            if places:
                x = session.concatenate([columns[place] for place in places], -1)
                turning = session.concatenate([self.rotation.T[sizes.own(k)] for k in places])
                terms.append(await session.product(x, turning))
        turned = session.within(sum(terms[1:], terms[0]), SLACK * bound, why)
        return await session.truncate(turned, turned.bits - ROTATION)

    async def turned_back(self, t: Floats | None) -> Shared:
        """⟨Rᵀt⟩, exactly."""
        s = await self.session.product(self.rotation.T, await self.session.input(self.point, t))
        return self.session.within(s, SLACK * REACH, "R keeps lengths")

    async def _sealed(self, sample: Sample, dithers: Floats) -> Block:
        session, ranges, count = self.session, self.ranges, len(sample.labels)
        # 9. Rotate
        rows = await self.rotated(sample.columns, ranges.longest_row, "R keeps lengths")
        # 10. Weigh
        terms = session.concatenate([rows, sample.offsets], 1) if ranges.linked else rows
        data, penalty = terms[:count], terms[count:]
        uneven = ranges.linked and count > 0 and (ranges.drawn or ranges.sizes.spread > 0)
        if uneven:  # A column of ones gives w itself, which H needs.
            data = session.concatenate([data, session.constant(np.ones((count, 1)))], 1)
        data, penalty = await session.together(
            weights.weighted(session, ranges, sample, data, dithers),
            session.truncate(penalty, ranges.weighted_bits),
        )
        weighted = session.concatenate([data[:, : terms.shape[1]], penalty])
        # 11. Exchange
        holding = [
            session.hold(rows, self.point, USUAL_ROUNDS),
            session.hold(weighted.T, (len(rows),), USUAL_ROUNDS),
        ]
        if uneven:
            holding.append(session.hold(data[:, -1], (count,), USUAL_ROUNDS))
        return Block(sample.offsets[:, 0], sample.labels, *await session.together(*holding))

    async def seal(self, source: Source, picks: Sample | None, dithers: Floats) -> None:
        """Rotates and weighs the sample, and exchanges the shares that the rounds multiply."""
        n, m, d = self.ranges.sizes.rows, self.ranges.sizes.sampled, self.ranges.sizes.columns
        for run in self._runs():
            self.session.report(f"sealing {span(run):,} rows, from {run.start + 1:,} of {m + d:,}")
            if picks is None:
                sample = await source.rows(run, ROW)
            else:
                # 8. Penalty
                penalty = slice(n + max(run.start - m, 0), n + max(run.stop - m, 0))
                sample = picks.part(run).followed_by(await source.rows(penalty, ROW))
            self.blocks[run.start] = await self._sealed(sample, dithers[run])

    async def _sums(self, block: Block, t: Shared) -> Shared:
        session, d = self.session, self.ranges.sizes.columns
        # 12. Margins
        z = await session.product(block.rows, t) + block.offsets
        # 13. Sigmoid
        r, rests, penalty = await residuals(session, self.ranges, self.lasso, z, block.labels)
        # 14. Gradient
        products = [session.product(block.weighted, r)]
        if rests is not None and block.weights:
            products.append(session.product(block.weights, rests))
        sums, *weighted_rests = await session.together(*products)
        if not self.ranges.linked:
            return cast(Shared, sums)
        # A row's loss is r·z + H, and likewise a penalty row's. The terms are opened as one sum.
        loss = sums[d:] + penalty
        if rests is not None:
            loss += weighted_rests[0] if weighted_rests else rests.sum()
        return session.concatenate([sums[:d], loss])

    async def at(self, t: Floats | None) -> Shared:
        """⟨The gradient⟩, then with a curve ⟨the loss less t·gradient⟩. Only A has `t`."""
        point = await self.session.input(self.point, t)
        first, *others = [await self._sums(self.blocks[run.start], point) for run in self._runs()]
        return self.session.within(sum(others, first), SLACK * self.ranges.total, "Cauchy–Schwarz")


async def unsealed(
    session: Session, ranges: Ranges, rotation: Floats | None, lasso: Lasso | None
) -> Objective:
    """With no rows yet. Only B has the `rotation`."""
    declared = Input(session.partner, (ranges.sizes.columns,) * 2, LEEWAY, ROTATION)
    return Objective(session, ranges, await session.input(declared, rotation), lasso)
