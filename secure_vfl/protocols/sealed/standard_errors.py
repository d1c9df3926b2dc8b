"""Standard errors and variance inflation, from two Hessians over all rows.

A inverts each in a fresh basis that only B knows. The inverse's blocks stay in shares.
"""

import math
from asyncio import to_thread
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import cast

import numpy as np

from secure_vfl.arrays import Floats, span
from secure_vfl.crypto.randomness import fresh_key
from secure_vfl.errors import CapacityError
from secure_vfl.mpc import Input, Session, Shared
from secure_vfl.mpc.curves import CEILING, EXPONENTIAL, SLOPE
from secure_vfl.mpc.gram import gram
from secure_vfl.protocols.sealed.leaks import SPECTRA
from secure_vfl.protocols.sealed.model import block_of
from secure_vfl.protocols.sealed.objective import rotation_from
from secure_vfl.protocols.sealed.passes import helper
from secure_vfl.protocols.sealed.ranges import LEEWAY, ROTATION, SLACK, WEIGHT, Ranges, whole_bits
from secure_vfl.protocols.sealed.sample import Sample, Source
from secure_vfl.stores.linear import Linear
from secure_vfl.stores.uncertainty import SPREAD_BITS, Spread, to_coefficients, wanted

MOST_COLUMNS, BLOCK_ROWS, BLOCK_PAIRS = 300, 1 << 15, 1 << 22
MOST_CELL_BITS, FEWEST_CELL_BITS, MOST_CURVATURE_BITS, FEWEST_CURVATURE_BITS = 12, 7, 20, 12
ROOT_BITS, LARGEST_ROOT = 24, 2.0**12  # Of L. A direction that is flatter counts as that flat.


@dataclass(frozen=True)
class Scales:
    """Bounds and fraction bits, from the ranges of a pass."""

    ranges: Ranges

    def __post_init__(self) -> None:
        if (columns := self.ranges.sizes.columns - 1) > MOST_COLUMNS:
            cause = f"standard errors take up to {MOST_COLUMNS} features, not {columns:,}"
            raise CapacityError(cause, "use fewer, or leave out ⟨standard_errors⟩")
        if self.cell_bits < FEWEST_CELL_BITS:
            cause = "with weights or counts so uneven, the Hessian would not fit 64 bits"
            raise CapacityError(cause, "cap the largest, or leave out ⟨standard_errors⟩")

    @property
    def curvature(self) -> float:
        """With its weight."""
        most = 1.1 * math.exp(CEILING) if self.ranges.exponential else 1
        return most * self.ranges.heaviest

    @property
    def trace(self) -> float:
        """Over n, of either matrix with the penalty."""
        ranges = self.ranges
        return self.curvature * sum(x.mean_square for x in ranges.columns) + ranges.sizes.columns

    @cached_property
    def _spare_bits(self) -> int:
        return 62 - whole_bits(self.ranges.sizes.rows * self.trace)

    @property
    def cell_bits(self) -> int:
        return min(MOST_CELL_BITS, (self._spare_bits - FEWEST_CURVATURE_BITS) // 2)

    @property
    def curvature_bits(self) -> int:
        return min(MOST_CURVATURE_BITS, self._spare_bits - 2 * self.cell_bits)

    @property
    def turned_bits(self) -> int:
        """Of a matrix over n, while R multiplies it."""
        return 62 - ROTATION - whole_bits(SLACK**2 * self.trace)

    @property
    def squares(self) -> float:
        """For ridge, on the residuals' weighted sum. The fit is no worse than its start."""
        ranges = self.ranges
        return 2 * ranges.sizes.rows * (ranges.heaviest * ranges.offsets.mean_square + 1)


@dataclass(frozen=True)
class Hessians:
    """At a fit whose blocks are in shares. A count has no fit, and its source no data."""

    source: Source
    """With the ranges of a pass."""
    fit: Linear | None

    @property
    def session(self) -> Session:
        return self.source.session

    @cached_property
    def scales(self) -> Scales:
        return Scales(self.source.ranges)

    async def _margins(self, sample: Sample) -> Shared:
        session = self.session

        async def part(owner: str, columns: Shared) -> Shared:
            block = block_of(session, owner, columns.shape[1], self.fit)
            return await session.move(await session.product(block, columns.T))

        parts = await session.together(*map(part, session.parties, sample.columns))
        z = sum(parts, sample.offsets[:, 0])
        return session.within(z, SLACK * self.source.ranges.margin, "‖t‖ ≤ REACH")

    async def _weighted(self, values: Shared, sample: Sample) -> Shared:
        if not self.source.ranges.sizes.spread:
            return values
        return await self.session.multiply(values, sample.weights[:, 0])

    async def _of_a_block(self, sample: Sample) -> list[Shared]:
        """The Hessian's sum and the Gram matrix's. For ridge, then the squared residuals'."""
        session, ranges, scales = self.session, self.source.ranges, self.scales
        z, plain = await self._margins(sample), await gram(session, None, sample.columns)
        if ranges.linked:
            curve = EXPONENTIAL if ranges.exponential else SLOPE
            each, *_ = await session.curve(z, curve, MOST_CURVATURE_BITS)
            each = session.within(await self._weighted(each, sample), scales.curvature, "the curve")
            each = await session.truncate(each, scales.curvature_bits)
            return [await gram(session, each, sample.columns), plain]
        z = await session.truncate(z, min(z.bits, (62 - WEIGHT - whole_bits(scales.squares)) // 2))
        squares = await session.product(await self._weighted(z, sample), z)
        weights = sample.weights[:, 0] if ranges.sizes.spread else None
        return [
            plain if weights is None else await gram(session, weights, sample.columns),
            plain,
            squares,
        ]

    async def _penalty(self, like: Shared) -> Shared:
        session, sizes, prepared = self.session, self.source.ranges.sizes, self.source.prepared

        async def rows(place: int, owner: str) -> Shared:
            values = None
            if prepared and owner == session.name:
                roots, values = (
                    prepared.penalty_rows[:, :-1],
                    np.zeros((sizes.widths[place], sizes.columns)),
                )
                values[:, sizes.own(place)] = roots.T @ roots
            shape, bound = (sizes.widths[place], sizes.columns), SLACK * sizes.rows
            return await session.input(Input(owner, shape, bound, like.bits), values)

        return session.concatenate(
            await session.together(*map(rows, range(len(sizes.widths)), session.parties))
        )

    async def _sums(self) -> list[Shared]:
        session, sizes, totals = self.session, self.source.ranges.sizes, list[Shared]()
        for run in session.blocks(
            sizes.rows, min(BLOCK_ROWS, BLOCK_PAIRS // max(sizes.widths) ** 2)
        ):
            session.report(
                f"the Hessian of {span(run):,} rows, from {run.start + 1:,} of {sizes.rows:,}"
            )
            sample = await self.source.rows(run, self.scales.cell_bits, at_owners=True)
            found = await self._of_a_block(sample)
            totals = [x + y for x, y in zip(totals, found, strict=True)] if totals else found
        return [totals[0] + await self._penalty(totals[0]), *totals[1:]]

    async def _turned(self, rotation: Shared, matrix: Shared) -> Floats | None:
        """A gets R·matrix·Rᵀ over n."""
        session, scales, n = self.session, self.scales, self.source.ranges.sizes.rows
        halvings, why = math.ceil(math.log2(n)), "no entry is above the trace"
        matrix = session.within(matrix, SLACK * n * scales.trace, why).doubled(-halvings)
        for _ in range(2):
            matrix = await session.truncate(matrix, scales.turned_bits)
            matrix = session.within(
                await session.product(matrix, rotation.T), SLACK**2 * scales.trace, why
            ).T
        opened = await session.open(
            await session.truncate(matrix, scales.turned_bits), session.hub, SPECTRA.name
        )
        return None if opened is None else np.ldexp(opened + opened.T, halvings - 1) / n

    def _root(self, matrix: Floats, variance: float) -> Floats:
        """L, with L·Lᵀ the inverse times the variance."""
        values, vectors = np.linalg.eigh(matrix)
        noise = math.ldexp(math.sqrt(len(matrix)), 1 - self.scales.turned_bits)
        return np.asarray(
            vectors * np.sqrt(variance / values.clip(min=noise)).clip(max=LARGEST_ROOT)
        )

    async def _blocks(self, roots: Shared, owner: str) -> Shared:
        """From that owner's rows of Rᵀ·L, what it may be shown of their products."""
        session, fit, prepared, width = self.session, self.fit, self.source.prepared, len(roots)
        partner, rows, marks = helper(session, owner), None, None
        if fit and prepared and owner == session.name:
            rows, marks = (
                to_coefficients(fit.encoding, prepared.basis)[0],
                wanted(fit.encoding, width),
            )
        await (roots := await session.move(roots, partner)).pair.connect()
        turning = await session.input(
            Input(owner, (width, width), LEEWAY, ROOT_BITS), rows, partner
        )
        vectors = session.within(
            await session.product(turning, roots), SLACK * LARGEST_ROOT, "a row has length one"
        )
        vectors = await session.truncate(vectors, SPREAD_BITS // 2)
        products = session.within(
            await session.product(vectors, vectors.T), (SLACK * LARGEST_ROOT) ** 2, "Cauchy–Schwarz"
        )
        return await session.multiply(
            products, await session.input(Input(owner, (width, width), 1), marks, partner)
        )

    async def _inverse(self, matrix: Shared, variance: float) -> Sequence[Shared]:
        """Each owner's block."""
        session, sizes = self.session, self.source.ranges.sizes
        shape, turning, root = (sizes.columns,) * 2, None, None
        if session.name == session.partner:
            turning = await to_thread(rotation_from, fresh_key(), sizes.columns)
        rotation = await session.input(Input(session.partner, shape, LEEWAY, ROTATION), turning)
        if (opened := await self._turned(rotation, matrix)) is not None:
            root = await to_thread(self._root, opened, variance)
        given = await session.input(
            Input(session.hub, shape, LEEWAY * LARGEST_ROOT, ROOT_BITS), root
        )
        roots = session.within(
            await session.product(rotation.T, given), SLACK * LARGEST_ROOT, "R keeps lengths"
        )
        roots = await session.truncate(roots, ROOT_BITS)
        return [await self._blocks(roots[sizes.own(k)], x) for k, x in enumerate(session.parties)]

    async def spread(self, scale: int) -> Spread:
        """The objective is over 2^scale: see `prepare.prepared`."""
        session, ranges = self.session, self.source.ranges
        n, variance = ranges.sizes.rows, 1.0
        freedom = None if ranges.linked else max(n - ranges.sizes.columns, 1)
        session.post.meter.enter("errors", f"standard errors, on all {n:,} rows")
        # 20. Errors
        hessian, plain, *squares = await self._sums()
        if freedom:
            total = session.within(
                squares[0], self.scales.squares, "the fit is no worse than its start"
            )
            opened = await session.open(total, session.hub, SPECTRA.name)
            variance = max(float(cast(Floats, 0 if opened is None else opened)), 0) / freedom
        both = await self._inverse(hessian, variance), await self._inverse(plain, 1)
        shares = {
            owner: session.concatenate(blocks).words.astype("<u8").tobytes()
            for owner, *blocks in zip(session.parties, *both, strict=True)
            if blocks[0].pair.is_mine
        }
        return Spread(
            shares=shares, unit=math.ldexp(1 / n, 0 if freedom else -scale), freedom=freedom
        )
