"""One fit for each class and each λ. Those of one class with like λ share a draw."""

import hashlib
import math
from asyncio import to_thread
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from secure_vfl.arrays import Floats, Rows
from secure_vfl.crypto.randomness import Stream, fresh_key
from secure_vfl.protocols.sealed import agreement, gather, objective, prepare, rounds, weights
from secure_vfl.protocols.sealed.gather import Sample
from secure_vfl.protocols.sealed.pair import Pair
from secure_vfl.protocols.sealed.passes import Passes
from secure_vfl.protocols.sealed.prepare import Prepared
from secure_vfl.protocols.sealed.ranges import Ranges
from secure_vfl.protocols.sealed.roles import Party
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
    _pair: Pair | None = None
    _halvings: int | None = None
    _fits: list[Fit] = field(default_factory=list)

    async def _draw(
        self, data: LocalData, own: Prepared, name: str, key: bytes
    ) -> tuple[Rows, Rows]:
        me, ranges = self.me, self.ranges
        me.context.meter.enter(
            "coreset", f"drawing {ranges.sizes.sampled:,} of {len(own.x):,} rows"
        )
        levels, picks = await to_thread(prepare.draw, own, data, me.settings, ranges, me.place, key)
        saved = me.context.checkpoint.named(name)
        saved.rows = saved.rows or picks.tolist()
        picks = np.array(saved.rows, np.int64)
        data.check_classes(picks, "its own draw has", "raise ⟨coreset⟩, or use ⟨sampler=guided⟩")
        me.holds("draw", (levels, picks))
        return levels, picks

    def _with_weights(self, own: Prepared, ranges: Ranges, key: bytes) -> Prepared:
        if not isinstance(own.weights, np.ndarray):
            return own
        dithers = Stream(key, nonce=2).uniform(len(own.weights))
        return replace(own, rounded_weights=weights.rounded(ranges, own.weights, dithers))

    async def _sample(
        self, data: LocalData, strength: float, name: str, key: bytes
    ) -> tuple[Prepared, Sample | None]:
        me, ranges, settings = self.me, self.ranges, self.me.settings
        # 5. Prepare
        chosen = settings.min_support, settings.model, strength, self.scale, ranges
        own = await to_thread(lambda: data.once(prepare.prepared, *chosen))
        await to_thread(prepare.check_bounds, own, ranges, me.place)
        me.holds("prepared", own)
        if self._halvings is None:
            self._halvings = await agreement.extremes(me, own.x)
        if not (self._pair or me.name in me.other_partners):
            self._pair = Pair(me)
            await self._pair.connect()
        # 6. Draw
        drawn = await self._draw(data, own, name, key) if ranges.drawn else None
        await to_thread(me.context.checkpoint.save)
        own = self._with_weights(own, ranges, key)
        return own, await gather.sample(me, self._pair, ranges, own, drawn)

    async def _fit(
        self, own: Prepared, picks: Sample | None, name: str, key: bytes
    ) -> tuple[Floats, Fit | None]:
        """Its block of Rᵀt and, at the label party, how the fit went."""
        me, ranges, sizes, rotation = self.me, self.ranges, self.ranges.sizes, rounds.NOTHING
        sample, sealed, passes = await gather.penalised(me, ranges, own, picks), None, None
        me.context.meter.enter("train", f"on {sizes.sampled:,} rows")
        if me.is_first_partner:
            rotation = objective.rotation_from(self.secrets.rotation_key, sizes.columns)
            me.holds("rotation", rotation)
        if self._pair and sample:
            dithers = Stream(key, nonce=1).uniform(sizes.sampled * (me.party_count - 1))
            dithers = dithers.reshape(sizes.sampled, -1)
            sealed = await objective.seal(self._pair, ranges, sample, rotation, dithers)
        if ranges.drawn and me.settings.refine:
            every = ranges.of_a_pass
            passes = Passes(me, every, self._with_weights(own, every, key), sealed, rotation)
        if sealed and me.has_label:
            fit = await rounds.steer(me, sealed, own, passes, name)
            return await rounds.label_party_releases(me, sealed, fit.coefficients), fit
        if sealed:
            await rounds.serve(me, sealed)
        if passes:
            await rounds.serve_passes(me, passes)
        if sealed:
            return await rounds.first_partner_releases(me, sealed, rotation), None
        return await rounds.other_partner_receives(me, sizes.widths[me.place]), None

    def _flattest(self, own: Prepared, strength: float) -> float:
        if not self._halvings:
            return math.inf
        bulk = own.curvature * self.ranges.sizes.rows / 4.0**self._halvings
        return bulk + math.ldexp(2 * strength, -self.scale)

    def _keep(self, q: Floats, fit: Fit | None) -> None:
        """The next fit gets a rotation of its own."""
        secrets = self.secrets
        secrets.released.append(q.tolist())
        if fit:
            secrets.verdicts.append(fit.verdict)
            self._fits.append(fit)
        secrets.rotation_key = secrets.rotation_key and fresh_key()

    async def _group(self, data: LocalData, strengths: list[float], first: int) -> None:
        """Those of its fits that no broken run has finished."""
        if (done := len(self.secrets.released) - first) >= len(strengths):
            return
        key = self.secrets.draw_key
        key = hashlib.sha256(key + fit_name(first).encode()).digest() if first else key
        own, picks = await self._sample(data, strengths[0], fit_name(first), key)
        for place, strength in [*enumerate(strengths)][done:]:
            lighter = replace(own, roots=own.roots * math.sqrt(strength / (strengths[0] or 1)))
            lighter = replace(lighter, flattest=self._flattest(own, strength))
            block, fit = await self._fit(lighter, picks, fit_name(first + place), key)
            self._keep(own.start + own.basis @ block, fit)
            await to_thread(self.me.context.checkpoint.save)

    async def run(self, data: LocalData) -> tuple[list[Floats], list[Fit]]:
        """Its coefficients of every fit and, at the label party, how each went."""
        settings, count = self.me.settings, 0
        for x in self.secrets.verdicts:  # Released before a break, so t is gone.
            self._fits.append(Fit(np.empty(0), x.rounds, x.converged, passes=x.passes, gap=x.gap))
        for target in range(settings.targets):
            own = data.of_target(target)
            for strengths in groups_of(settings.strengths):
                await self._group(own, strengths, count)
                count += len(strengths)
        return [np.array(q) for q in self.secrets.released], self._fits
