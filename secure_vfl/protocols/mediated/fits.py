"""All the fits of a job. Each class has a sample, whose Gram matrix serves every λ."""

from dataclasses import replace
from typing import NamedTuple

from secure_vfl.agreed.job import Job
from secure_vfl.agreed.settings import Settings
from secure_vfl.coresets.draw import Coreset
from secure_vfl.errors import spell
from secure_vfl.models.row_weights import too_light
from secure_vfl.protocols.coreset_size import saves_traffic
from secure_vfl.protocols.mediated import refinement, samplers, trainers
from secure_vfl.protocols.mediated.roles import KeyHolder, Party, Server
from secure_vfl.protocols.mediated.trainers import trainer_for
from secure_vfl.protocols.sizes import WEIGHT_BITS, FitWorkload, Sizes, Workload
from secure_vfl.protocols.workflow import Fit
from secure_vfl.runtime.costs import Costs
from secure_vfl.stores.checkpoint import fit_name
from secure_vfl.stores.linear import Linear
from secure_vfl.tables.features.local_data import LocalData

RARE, ENOUGH = 0.05, 100  # A class with under that share of the rows needs this many in a sample.
DRAWING, FITTED = "drawing", "fitted"  # By these an audit tells a job's fits apart.


class Stage(NamedTuple):
    """A fit as it stood after its rounds, or after its passes."""

    target: int
    strength: float
    coreset: Coreset
    pilot: FitWorkload | None
    workload: FitWorkload
    fit: Fit


class Served(NamedTuple):
    """What the server ends with. The coreset and the pilot are the first class's."""

    offered: Sizes
    coreset: Coreset
    pilot: FitWorkload | None
    workloads: list[FitWorkload]
    fits: list[Fit]


def draws(job: Job, offered: Sizes) -> int | None:
    size = samplers.as_asked(job, offered)
    if not size or job.settings.coreset != "auto":
        return size
    sampled, pilot = samplers.sampler_for(job.settings).expected(offered.rows, size)
    return size if saves_traffic(job, cost, offered, sampled, pilot) else None


def _refines(settings: Settings, sampled: int, rows: int) -> bool:
    return bool(settings.refine) and sampled < rows


async def server(me: Server, rows: int) -> Served:
    """Draws and fits, class by class. Where the trainer can, each λ goes on from the last."""
    samples, workloads, fits = [], [], list[Fit]()
    for target in range(me.settings.targets):
        me.holds(DRAWING, target)
        first, earlier = fit_name(len(fits)), None
        samples.append(drawn := await samplers.server(me, rows, first, draws))
        _, coreset, pilot = drawn
        for strength in me.settings.strengths:
            me.meter.enter("train", f"on {len(coreset.rows):,} rows")
            own, name = (
                replace(me, earlier=earlier).with_settings(strength=strength),
                fit_name(len(fits)),
            )
            gram, piloted = me.context.checkpoint.named(first).gram, bool(pilot) and name == first
            workload, fit = await trainers.server(
                own, rows, coreset, name, piloted, gram * (name != first)
            )
            me.holds(FITTED, Stage(target, strength, coreset, pilot, workload, fit))
            earlier = fit.optimiser if trainer_for(me.settings).starts_warm else None
            if _refines(me.settings, len(coreset.rows), rows):
                workload, fit = await refinement.server(own, workload, fit, name)
                me.holds(FITTED, Stage(target, strength, coreset, pilot, workload, fit))
            workloads.append(workload)
            fits.append(fit)
    return Served(*samples[0], workloads, fits)


async def party(me: Party, data: LocalData) -> tuple[list[Linear], int, list[str]]:
    """Gives its part of every fit, the size of the first sample, and any warnings."""
    fits, sizes, warnings = [], [], []
    for own in map(data.of_target, range(me.settings.targets)):
        sample, pilot = await samplers.party(me, own, draws)
        for strength in me.settings.strengths:
            role = me.with_settings(strength=strength)
            fit, pilot = await trainers.party(role, own, sample, pilot), None
            me.holds(FITTED, fit)
            if _refines(me.settings, len(sample), len(own.table)):
                fit = await refinement.party(role, own, fit)
                me.holds(FITTED, fit)
            fits.append(fit)
        sizes.append(len(sample))
        warnings += _thin_class(me.settings, own, own.rarer_class(sample))
        warnings += too_light(own.weights(), WEIGHT_BITS)
    return fits, sizes[0], [*dict.fromkeys(warnings)]


async def key_holder(me: KeyHolder) -> tuple[int, int]:
    """Serves just the agreed fits. It gives the number of rows, and the first sample's size."""
    sizes = []
    for _ in range(me.settings.targets):
        offered, most = await samplers.key_holder(me, draws)
        for strength in me.settings.strengths:
            role = me.with_settings(strength=strength)
            sizes.append(fitted := await trainers.key_holder(role, offered, most))
            if _refines(me.settings, fitted.sampled, fitted.rows):
                await refinement.key_holder(role, offered)
    return sizes[0].rows, sizes[0].sampled


def _thin_class(settings: Settings, data: LocalData, drawn: int | None) -> list[str]:
    if drawn is None or not data.target:
        return []
    whole, warnings = data.rarer_class(slice(None)) or 0, []
    which = f"the class {data.target.classes[1]!r}" if settings.classes else "the rarer class"
    if drawn < settings.min_support:
        seen = "so the server sees little more than those records themselves; raise ⟨coreset⟩"
        warnings.append(f"only {drawn} of the rows trained on are in {which}, {seen}")
    if whole < RARE * len(data.table) and drawn < min(ENOUGH, 0.9 * whole):
        warnings.append(
            f"the coreset has only {drawn} of the {whole:,} rows of {which}, so its model may be "
            "poor; use ⟨protocol=sealed⟩, whose hidden draw follows the labels"
        )
    return [*map(spell, warnings)]


def cost(costs: Costs, workload: Workload) -> None:
    for number, fit in enumerate(workload.fits):
        if first := not number % len(costs.settings.strengths):
            samplers.cost(costs, workload._replace(final=fit))
        costs.phase, costs.has_gram = "train", not first
        trainers.cost(costs, fit, piloted=bool(workload.pilot) and first)
        costs.has_gram = False
        if fit.passes:
            costs.phase = "refine"
            refinement.cost(costs, fit)
