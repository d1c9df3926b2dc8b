"""One fit for each class and each λ. Those of one class with like λ share a draw."""

import hashlib
import math
from asyncio import to_thread
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from msgspec import structs

from secure_vfl.arrays import Rows
from secure_vfl.crypto.randomness import Stream, fresh_key
from secure_vfl.errors import DataError
from secure_vfl.models.row_weights import people_in
from secure_vfl.protocols.sealed import (
    agreement,
    descent,
    model,
    objective,
    prepare,
    rounds,
    weights,
)
from secure_vfl.protocols.sealed.lasso import LEAST_COEFFICIENT, Lasso
from secure_vfl.protocols.sealed.passes import Passes
from secure_vfl.protocols.sealed.prepare import Prepared
from secure_vfl.protocols.sealed.ranges import Ranges
from secure_vfl.protocols.sealed.roles import Party
from secure_vfl.protocols.sealed.sample import Sample, Source
from secure_vfl.protocols.sealed.standard_errors import Hessians
from secure_vfl.protocols.workflow import Fit
from secure_vfl.stores.checkpoint import SealedState, fit_name
from secure_vfl.stores.linear import Hidden, Linear
from secure_vfl.tables.features.local_data import LocalData

FEWEST_MISFITS = 1.25  # One person then has about nine tenths of the squared residuals.
ALIKE = 16  # Whitened for one λ, a fit is still quick and within range for one this much smaller.


def groups_of(strengths: Sequence[float]) -> list[list[float]]:
    """From the largest λ down."""
    groups: list[list[float]] = []
    for strength in strengths:
        if not groups or strength * ALIKE < groups[-1][0]:
            groups.append([])
        groups[-1].append(strength)
    return groups


@dataclass
class Fits:
    me: Party
    ranges: Ranges
    scale: int
    """See `prepare.prepared`."""
    secrets: SealedState
    misfits: float = math.inf
    """At A, in effect how many people its own model gets wrong, for the class with the fewest."""
    _halvings: int | None = None
    _fits: list[Fit] = field(default_factory=list)

    async def _prepared(self, data: LocalData, strength: float) -> Prepared:
        me, ranges, settings = self.me, self.ranges, self.me.settings
        # 5. Prepare
        chosen = settings.min_support, settings.model, strength, self.scale, ranges
        prepared: Prepared = await to_thread(lambda: data.once(prepare.prepared, *chosen))
        await to_thread(prepare.check_bounds, prepared, ranges, me.place)
        me.session.post.watch("prepared", prepared)
        if me.has_label:
            squares = (prepared.weights * prepared.misfit) ** 2
            self.misfits = min(self.misfits, people_in(squares, data.table.people))
        if me.job.networked and self.misfits < FEWEST_MISFITS:
            raise DataError(
                f"{data.table.source}: one person makes up nearly all that its own columns get "
                "wrong, so a gradient would show it that person's values at the others",
                "look for a label or a weight that is far from all the rest, and cap or correct it",
            )
        if self._halvings is None:
            self._halvings = await agreement.extremes(me, prepared.x)
        await me.session.pair.connect()
        return prepared

    async def _draw(
        self, data: LocalData, prepared: Prepared, name: str, key: bytes
    ) -> tuple[Rows, Rows]:
        me, ranges, sizes = self.me, self.ranges, self.ranges.sizes
        me.context.meter.enter("coreset", f"drawing {sizes.sampled:,} of {sizes.rows:,} rows")
        # 6. Draw
        levels, picks = await to_thread(
            prepare.draw, prepared, data, me.settings, ranges, me.place, key
        )
        saved = me.context.checkpoint.named(name)
        saved.rows = saved.rows or picks.tolist()
        picks = np.array(saved.rows, np.int64)
        data.check_classes(picks, "its own draw has", "raise ⟨coreset⟩, or use ⟨sampler=guided⟩")
        me.session.post.watch("draw", (levels, picks))
        return levels, picks

    def _source(self, prepared: Prepared, ranges: Ranges, key: bytes) -> Source:
        if isinstance(prepared.weights, np.ndarray):
            dithers = Stream(key, nonce=2).uniform(len(prepared.weights))
            prepared = replace(
                prepared, rounded_weights=weights.rounded(ranges, prepared.weights, dithers)
            )
        return Source(self.me.session, ranges, prepared)

    async def _fit(
        self, prepared: Prepared, lasso: Lasso | None, picks: Sample | None, name: str, key: bytes
    ) -> tuple[dict[str, bytes], Fit | None]:
        """Its shares of Rᵀt and, at the label party, how the fit went."""
        me, ranges, sizes = self.me, self.ranges, self.ranges.sizes
        me.context.meter.enter("train", f"on {sizes.sampled:,} rows")
        rotation, passes, fit = None, None, None
        if me.is_first_partner:
            rotation = await to_thread(
                objective.rotation_from, self.secrets.rotation_key, sizes.columns
            )
            me.session.post.watch("rotation", rotation)
        sealed = await objective.unsealed(me.session, ranges, rotation, lasso)
        dithers = Stream(key, nonce=1).uniform(sizes.sampled * (me.party_count - 1))
        await sealed.seal(
            self._source(prepared, ranges, key), picks, dithers.reshape(sizes.sampled, -1)
        )
        if ranges.drawn:
            passes = Passes(self._source(prepared, ranges.of_a_pass, key), sealed)
        if me.has_label:
            fit = await rounds.steer(me, sealed, prepared, passes, name)
        else:
            await rounds.serve(me, sealed, passes)
        if me.is_first_partner:  # From several models under one R, A could find its block of it.
            me.context.checkpoint.discard()
        return await model.kept(sealed, descent.allowed(fit.coefficients) if fit else None), fit

    def _flattest(self, prepared: Prepared, strength: float) -> float:
        if not self._halvings:
            return math.inf
        bulk = prepared.curvature * self.ranges.sizes.rows / 4.0**self._halvings
        return bulk + 2 * strength

    def _keep(self, shares: dict[str, bytes], fit: Fit | None) -> None:
        """The next fit gets a rotation of its own."""
        secrets = self.secrets
        secrets.kept.append(shares)
        if fit:
            secrets.verdicts.append(fit.verdict)
            self._fits.append(fit)
        if secrets.rotation_key:
            secrets.rotation_key = fresh_key()

    async def _group(
        self, data: LocalData, prepared: Prepared, strengths: list[float], first: int
    ) -> None:
        """Those of its fits that no broken run has finished. The λ are on the objective's scale."""
        if (done := len(self.secrets.kept) - first) >= len(strengths):
            return
        key, checkpoint = self.secrets.draw_key, self.me.context.checkpoint
        key = hashlib.sha256(key + fit_name(first).encode()).digest() if first else key
        drawn = (
            await self._draw(data, prepared, fit_name(first), key) if self.ranges.drawn else None
        )
        await to_thread(checkpoint.save)
        picks = await self._source(prepared, self.ranges, key).picks(*drawn) if drawn else None
        for place, strength in [*enumerate(strengths)][done:]:
            lasso = Lasso.of(self.ranges, strength)
            like_l2 = lasso.root**2 / 2 if lasso else strength
            roots = prepared.roots * math.sqrt(like_l2 / (strengths[0] or 1))
            lighter = replace(prepared, roots=roots, flattest=self._flattest(prepared, strength))
            self._keep(*await self._fit(lighter, lasso, picks, fit_name(first + place), key))
            await to_thread(checkpoint.save)

    async def with_spread(
        self, data: LocalData, fits: Sequence[Linear], strength: float
    ) -> list[Linear]:
        """The fits of that λ, with the shares from which their standard errors follow."""
        settings, ranges, found = self.me.settings, self.ranges.of_a_pass, []
        first = next(group[0] for group in groups_of(settings.strengths) if strength in group)
        for target, fit in enumerate(fits):
            prepared = await self._prepared(data.of_target(target), first)
            prepared = replace(prepared, roots=prepared.roots * math.sqrt(strength / (first or 1)))
            spread = await Hessians(self._source(prepared, ranges, fresh_key()), fit).spread(
                self.scale
            )
            found.append(structs.replace(fit, spread=spread))
        return found

    async def run(self, data: LocalData) -> tuple[list[Linear], list[Fit]]:
        """Its part of every fit and, at the label party, how each went."""
        settings, ranges, parts = self.me.settings, self.ranges, list[Linear]()
        encoding = data.supported(settings.min_support)
        for x in self.secrets.verdicts:  # Finished before a break, so t is gone.
            self._fits.append(Fit(np.empty(0), x.rounds, x.converged, passes=x.passes, gap=x.gap))
        for target in range(settings.targets):
            of_target = data.of_target(target)
            for group in groups_of(settings.strengths):
                prepared = await self._prepared(of_target, group[0])
                scaled = [min(math.ldexp(x, -self.scale), ranges.strongest) for x in group]
                await self._group(of_target, prepared, scaled, len(parts))
                for strength in scaled:
                    least = LEAST_COEFFICIENT if Lasso.of(ranges, strength) else 0
                    hidden = Hidden.of(prepared.start, prepared.basis, least)
                    shares = self.secrets.kept[len(parts)]
                    parts.append(
                        Linear(encoding=encoding, coefficients=None, hidden=hidden, shares=shares)
                    )
        return parts, self._fits
