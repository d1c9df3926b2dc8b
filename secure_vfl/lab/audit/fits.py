"""Cuts the recording of a job into one for each fit, as if that had been a job of its own.

A job has a fit for each class and each λ. Under a mediated protocol, the passes that follow a fit
show the same kinds of thing as its rounds, so they make a recording too.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product

import numpy as np
from msgspec import structs

from secure_vfl.coresets.draw import Coreset
from secure_vfl.lab.audit.findings import Finding
from secure_vfl.lab.audit.recording import Recording, View
from secure_vfl.programs import SERVER
from secure_vfl.protocols.mediated.fits import FITTED
from secure_vfl.protocols.mediated.prediction import PartialMargins
from secure_vfl.protocols.sealed.fits import groups_of
from secure_vfl.protocols.sizes import FitWorkload
from secure_vfl.protocols.workflow import Trained
from secure_vfl.runtime.transcript import Decryption
from secure_vfl.stores.linear import Linear
from secure_vfl.stores.parts import joined


def _alone(
    seen: Recording,
    target: int,
    strength: float,
    trained: Trained,
    fits: Mapping[str, Linear],
    views: dict[str, View],
) -> Recording:
    job = seen.job.changed(strength=strength, lambdas=None, classes=None)
    local, parties = {name: data.of_target(target) for name, data in seen.local.items()}, {}
    for name, result in seen.run.parties.items():
        own = {"job": job, "target": local[name].target, "further_classes": (), "alone": ()}
        part = structs.replace(result.part, **own, **structs.asdict(fits[name]))
        parties[name] = result._replace(part=part)
    run = replace(seen.run, job=job, result=trained, parties=parties)
    return Recording(job, run, views, local)


def _sealed(seen: Recording) -> Iterator[Recording]:
    settings, trained = seen.job.settings, seen.run.result
    every = joined({name: result.local.every for name, result in seen.run.parties.items()})
    groups = product(range(settings.targets), groups_of(settings.strengths))
    each = [(k, target, group, x) for k, (target, group) in enumerate(groups) for x in group]
    for place, (draw, target, group, strength) in enumerate(each):
        views = {}
        for name, view in seen.views.items():
            prepared = view.held["prepared"][draw]
            roots = prepared.roots * math.sqrt(strength / (group[0] or 1))
            own = {
                "prepared": [replace(prepared, roots=roots)],
                "draw": view.held.get("draw", [])[draw:],
                "rotation": view.held.get("rotation", [])[place:],
            }
            views[name] = replace(view, held=view.held | own)
        fits = {name: own[place] for name, own in every.items()}
        yield _alone(
            seen, target, strength, trained._replace(fit=trained.every[place]), fits, views
        )


def _mediated(seen: Recording, passes: bool) -> Iterator[Recording]:
    settings, whole, holder = seen.job.settings, seen.run.result, seen.job.roster.label_party
    tested = seen.views[holder].opened(PartialMargins)[-1].reshape(-1, settings.targets)
    for place, stage in enumerate(seen.views[SERVER].held[FITTED]):
        if bool(stage.workload.passes) != passes:
            continue
        final, fit, coreset, views = stage.workload, stage.fit, stage.coreset, seen.stages[place]
        if passes:
            final, fit = FitWorkload(final.refined, final.passes), fit._replace(rounds=fit.passes)
            coreset = Coreset(np.arange(final.sizes.rows), np.ones(final.sizes.rows))
        if stage.fit is whole.returned(settings)[stage.target]:
            scores = Decryption(holder, PartialMargins, tested[:, stage.target])
            own = replace(views[holder], decryptions=[*views[holder].decryptions, scores])
            views = views | {holder: own}
        workload = whole.workload._replace(pilot=stage.pilot, final=final, every=())
        fits = {name: seen.views[name].held[FITTED][place] for name in seen.run.parties}
        trained = Trained(workload, coreset, fit)
        yield _alone(seen, stage.target, stage.strength, trained, fits, views)


def each_fit(seen: Recording) -> list[Recording]:
    """Class by class, and for each the largest λ first."""
    return [*(_sealed(seen) if seen.sealed else _mediated(seen, passes=False))]


def each_refinement(seen: Recording) -> list[Recording]:
    return [] if seen.sealed else [*_mediated(seen, passes=True)]


def returned_fits(seen: Recording) -> list[Recording]:
    """Those of the model."""
    fits = each_refinement(seen) or each_fit(seen)
    return fits[seen.run.result.choice :: len(seen.job.settings.strengths)]


def at_worst(
    fits: Sequence[Recording], *attacks: Callable[[Recording], Iterable[Finding]]
) -> list[Finding]:
    """Each finding, from the fit in which it gains most."""
    alike: dict[tuple[str, int], list[Finding]] = {}
    for seen in fits:
        counts = Counter[str]()  # Two roles may have one target.
        for finding in (finding for attack in attacks for finding in attack(seen)):
            counts[finding.target] += 1
            alike.setdefault((finding.target, counts[finding.target]), []).append(finding)
    return [max(own, key=lambda x: x.value - x.baseline) for own in alike.values()]
