"""From each party's own rows to shares: of the picks, of all rows, and of the penalty's rows."""

from asyncio import to_thread
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from secure_vfl.arrays import Floats, Rows, span
from secure_vfl.mpc import Input, Session, Shared
from secure_vfl.protocols.sealed.prepare import Prepared
from secure_vfl.protocols.sealed.ranges import GATHERED, LEEWAY, WEIGHT, Ranges


class Sample(NamedTuple):
    """Matrices with a row for each row. Any of the penalty's come last, in the first two only."""

    columns: list[Shared]
    """Each party's, whitened."""
    offsets: Shared
    labels: Shared
    """A class, a count's two terms, or nothing."""
    weights: Shared
    """ω as `weights.rounded` gives it, or nothing."""
    levels: list[Shared]
    """For picks, that of each party's π."""

    @classmethod
    def of(cls, shared: Sequence[Shared], parties: int) -> "Sample":
        offsets, labels, weights, *levels = shared[parties:]
        return cls([*shared[:parties]], offsets, labels, weights, levels)

    def part(self, rows: slice) -> "Sample":
        every = *self.columns, self.offsets, self.labels, self.weights, *self.levels
        return Sample.of([matrix[rows] for matrix in every], len(self.columns))

    def followed_by(self, penalty: "Sample") -> "Sample":
        pairs = zip((*self.columns, self.offsets), (*penalty.columns, penalty.offsets), strict=True)
        *columns, offsets = (Session.concatenate(pair) for pair in pairs)
        return self._replace(columns=columns, offsets=offsets)


@dataclass(frozen=True)
class Source:
    """Every party's n training rows, and then the d rows of the penalty. A count has no data."""

    session: Session
    ranges: Ranges
    prepared: Prepared | None

    def inputs(self, rows: int, penalised: int, bits: int) -> list[Input]:
        """What is public of a `Sample`, but for its levels."""
        ranges, parties, a = self.ranges, self.session.parties, self.session.hub
        norm, start = ranges.penalty if penalised else (0, 0)
        found = [
            Input(name, (rows + penalised, width), LEEWAY * max(bound.peak, norm), bits)
            for name, width, bound in zip(parties, ranges.sizes.widths, ranges.columns, strict=True)
        ]
        found.append(
            Input(a, (rows + penalised, 1), LEEWAY * max(ranges.offsets.peak, start), bits)
        )
        found.append(Input(a, (rows, ranges.label_terms), LEEWAY, ranges.label_bits))
        shape = rows, 1 if ranges.sizes.spread else 0
        if ranges.drawn and ranges.sizes.spread:
            return [*found, Input(a, shape, ranges.weight_levels[1])]
        return [*found, Input(a, shape, ranges.heaviest, WEIGHT)]

    def cells(self, prepared: Prepared, rows: Any, penalised: slice = slice(0)) -> list[Floats]:
        """This party's own matrices among those."""
        sizes, place = self.ranges.sizes, self.session.parties.index(self.session.name)
        penalty = np.zeros((sizes.columns if penalised.stop else 0, sizes.widths[place] + 1))
        if len(penalty):
            penalty[sizes.own(place)] = prepared.penalty_rows
        columns = np.concatenate([prepared.x[rows] @ prepared.basis, penalty[penalised, :-1]])
        if self.session.name != self.session.hub:
            return [columns]
        offsets = np.concatenate([prepared.offsets[rows], penalty[penalised, -1]])[:, None]
        extras = (
            x.reshape(sizes.rows, -1)[rows] for x in (prepared.labels, prepared.rounded_weights)
        )
        return [columns, offsets, *extras]

    async def rows(self, block: slice, bits: int, at_owners: bool = False) -> Sample:
        """With `at_owners`, a further partner keeps its columns, and A has a share of zero."""
        session, n = self.session, self.ranges.sizes.rows
        rows = slice(min(block.start, n), min(block.stop, n))
        penalised = slice(max(block.start - n, 0), max(block.stop - n, 0))
        cells = await to_thread(self.cells, self.prepared, rows, penalised) if self.prepared else []
        shared = []
        for declared in self.inputs(span(rows), span(penalised), bits):
            values = cells.pop(0) if declared.owner == session.name else None
            partner = declared.owner if at_owners and declared.owner != session.hub else ""
            shared.append(await session.input(declared, values, partner))
        return Sample.of(shared, len(session.parties))

    async def picks(self, levels: Rows, picks: Rows) -> Sample:
        """Given every row's level at this party, and the rows that it drew."""
        session, ranges, prepared = self.session, self.ranges, self.prepared
        n, places = ranges.sizes.rows, enumerate(session.parties)
        inputs = self.inputs(n, 0, GATHERED)
        inputs += [Input(name, (n, 1), ranges.top_level(place)) for place, name in places]

        def cells(rows: Any) -> list[Floats]:
            return (
                [*self.cells(prepared, rows), levels[rows, None].astype(float)] if prepared else []
            )

        counts = dict(zip(session.parties, ranges.counts, strict=True))
        # 7. Gather
        return Sample.of(await session.gather(inputs, cells, counts, picks), len(counts))
