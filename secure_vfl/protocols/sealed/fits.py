"""One fit for each class and each λ. Those of one class with like λ share a draw."""

import hashlib
import math
from asyncio import to_thread
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import cast

import numpy as np

from secure_vfl.arrays import Floats, Rows
from secure_vfl.crypto.randomness import Stream, fresh_key
from secure_vfl.protocols.sealed import agreement, descent, objective, prepare, rounds, weights
from secure_vfl.protocols.sealed.passes import Passes
from secure_vfl.protocols.sealed.prepare import Prepared
from secure_vfl.protocols.sealed.ranges import Ranges
from secure_vfl.protocols.sealed.roles import Party
from secure_vfl.protocols.sealed.sample import Sample, Source
from secure_vfl.protocols.workflow import Fit
from secure_vfl.stores.checkpoint import SealedState, fit_name
from secure_vfl.tables.features.local_data import LocalData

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
    _halvings: int | None = None
    _fits: list[Fit] = field(default_factory=list)

    async def _prepared(self, data: LocalData, strength: float) -> Prepared:
        me, ranges, settings = self.me, self.ranges, self.me.settings
        # 5. Prepare
        chosen = settings.min_support, settings.model, strength, self.scale, ranges
        prepared: Prepared = await to_thread(lambda: data.once(prepare.prepared, *chosen))
        await to_thread(prepare.check_bounds, prepared, ranges, me.place)
        me.session.post.watch("prepared", prepared)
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
        self, prepared: Prepared, picks: Sample | None, name: str, key: bytes
    ) -> tuple[Floats, Fit | None]:
        """Its block of Rᵀt and, at the label party, how the fit went."""
        me, ranges, sizes = self.me, self.ranges, self.ranges.sizes
        me.context.meter.enter("train", f"on {sizes.sampled:,} rows")
        rotation, passes, fit = None, None, None
        if me.is_first_partner:
            rotation = await to_thread(
                objective.rotation_from, self.secrets.rotation_key, sizes.columns
            )
            me.session.post.watch("rotation", rotation)
        sealed = await objective.unsealed(me.session, ranges, rotation)
        dithers = Stream(key, nonce=1).uniform(sizes.sampled * (me.party_count - 1))
        await sealed.seal(
            self._source(prepared, ranges, key), picks, dithers.reshape(sizes.sampled, -1)
        )
        if ranges.drawn and me.settings.refine:
            passes = Passes(self._source(prepared, ranges.of_a_pass, key), sealed)
        if me.has_label:
            fit = await rounds.steer(me, sealed, prepared, passes, name)
        else:
            await rounds.serve(me, sealed, passes)
        if me.is_first_partner:  # After several releases under one R, A would know its block of it.
            me.context.checkpoint.discard()
        block = await rounds.release(sealed, descent.allowed(fit.coefficients) if fit else None)
        return cast(Floats, block), fit

    def _flattest(self, prepared: Prepared, strength: float) -> float:
        if not self._halvings:
            return math.inf
        bulk = prepared.curvature * self.ranges.sizes.rows / 4.0**self._halvings
        return bulk + math.ldexp(2 * strength, -self.scale)

    def _keep(self, q: Floats, fit: Fit | None) -> None:
        """The next fit gets a rotation of its own."""
        secrets = self.secrets
        secrets.released.append(q.tolist())
        if fit:
            secrets.verdicts.append(fit.verdict)
            self._fits.append(fit)
        if secrets.rotation_key:
            secrets.rotation_key = fresh_key()

    async def _group(self, data: LocalData, strengths: list[float], first: int) -> None:
        """Those of its fits that no broken run has finished."""
        if (done := len(self.secrets.released) - first) >= len(strengths):
            return
        key, checkpoint = self.secrets.draw_key, self.me.context.checkpoint
        key = hashlib.sha256(key + fit_name(first).encode()).digest() if first else key
        prepared = await self._prepared(data, strengths[0])
        drawn = (
            await self._draw(data, prepared, fit_name(first), key) if self.ranges.drawn else None
        )
        await to_thread(checkpoint.save)
        picks = await self._source(prepared, self.ranges, key).picks(*drawn) if drawn else None
        for place, strength in [*enumerate(strengths)][done:]:
            roots = prepared.roots * math.sqrt(strength / (strengths[0] or 1))
            lighter = replace(prepared, roots=roots, flattest=self._flattest(prepared, strength))
            block, fit = await self._fit(lighter, picks, fit_name(first + place), key)
            self._keep(prepared.start + prepared.basis @ block, fit)
            await to_thread(checkpoint.save)

    async def run(self, data: LocalData) -> tuple[list[Floats], list[Fit]]:
        """Its coefficients of every fit and, at the label party, how each went."""
        settings, count = self.me.settings, 0
        for x in self.secrets.verdicts:  # Released before a break, so t is gone.
            self._fits.append(Fit(np.empty(0), x.rounds, x.converged, passes=x.passes, gap=x.gap))
        for target in range(settings.targets):
            of_target = data.of_target(target)
            for strengths in groups_of(settings.strengths):
                await self._group(of_target, strengths, count)
                count += len(strengths)
        return [np.array(q) for q in self.secrets.released], self._fits
