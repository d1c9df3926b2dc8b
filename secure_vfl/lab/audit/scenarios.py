"""The whole audit: the job as given, then the same job under other arrangements."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import cast

import numpy as np
from msgspec import structs

from secure_vfl.agreed.job import Job
from secure_vfl.errors import DataError
from secure_vfl.jobs import one_process
from secure_vfl.jobs.catalogue import job_for
from secure_vfl.lab.audit import (
    attacks,
    coefficients,
    gram,
    hosts,
    labels,
    queries,
    scores,
    sealed_outputs,
    sealed_sums,
    sealed_wire,
    wire,
)
from secure_vfl.lab.audit.findings import AS_RUN, Finding
from secure_vfl.lab.audit.fits import at_worst, each_fit, each_refinement, returned_fits
from secure_vfl.lab.audit.recording import Recording, record
from secure_vfl.programs import SERVER
from secure_vfl.protocols.methods import SAMPLERS
from secure_vfl.protocols.sealed import leaks
from secure_vfl.tables.columns.labels import Labels
from secure_vfl.tables.features.target import Target
from secure_vfl.tables.table import Table

RETRAININGS, MOST_SCORED = 3, 20_000
SEALED_RETRAININGS, MOST_RETRAINED = 8, 2_000
RETRAINED = "if it were retrained with one more row"
IN_THE_PASSES, CHOOSING = f"{AS_RUN}, in the passes", f"{AS_RUN}, on the rows that choose λ"
_SHORT = {"max_rounds": 1, "refine": 0, "standard_errors": False, "open_test_scores": True}
"""For a further run under sealed. To open its test scores only saves time."""
_optional = contextlib.suppress(DataError)  # A further run on a tiny table may draw just one class.
CAVEAT = (
    "These are lower bounds from simple attacks, not proofs. A figure at its baseline means that "
    "this attack failed, and a better one may not. Of several parties, the one that gains most "
    "is shown, and of several fits the one that gives most away."
)
UNKNOWN_STEPS = (
    "the attacks know only the built-in protocols' messages, so they do not measure what the "
    "steps of {} open"
)
Progress = Callable[[str], None] | None


def _labelled(findings: Iterable[Finding], scenario: str) -> Iterator[Finding]:
    return (finding._replace(scenario=scenario) for finding in findings)


def as_run(seen: Recording) -> list[Finding]:
    on_the_job: list[attacks.Attack] = [*attacks.ON_SCORES, labels.labels_from_alignment]
    if seen.sealed:
        found = at_worst(each_fit(seen), sealed_outputs.from_gradients)
        found += at_worst(returned_fits(seen), *attacks.ON_COEFFICIENTS)
        return found + at_worst([seen], *on_the_job, *attacks.ON_A_SEALED_TEST)
    found = at_worst(each_fit(seen), *attacks.ON_A_MEDIATED_FIT) + at_worst([seen], *on_the_job)
    found += _labelled(at_worst(each_refinement(seen), *attacks.ON_ROUNDS), IN_THE_PASSES)
    if rows := scores.validated(seen):
        found += _labelled(
            (x for attack in attacks.ON_SCORES for x in attack(seen, rows)), CHOOSING
        )
    return found


def _regrouped(seen: Recording) -> dict[str, Table] | None:
    """The same columns with two parties if there were more, and with three if there were two."""
    tables, (*others, label_party) = seen.tables, seen.job.roster.order
    columns = [
        (f"{n}.{name}", column) for n in others for name, column in tables[n].columns.items()
    ]
    groups = [columns] if len(others) > 1 else [columns[0::2], columns[1::2]]
    if not all(groups):
        return None
    edges = {f"{n}.{name}": own for n in others for name, own in tables[n].edges.items()}
    regrouped = {
        f"partner {k}": replace(tables[others[0]], columns=dict(group), edges=edges)
        for k, group in enumerate(groups, 1)
    }
    regrouped["label party"] = tables[label_party]
    return regrouped


def _with_other_parties(seen: Recording, progress: Progress) -> Iterator[Finding]:
    if not seen.job.settings.private and (tables := _regrouped(seen)):
        job = job_for(seen.variant(refine=None).settings, tables, "label party")
        contrast, count = record(job, tables, progress), f"T = {len(tables)}"
        hosted = at_worst(each_fit(contrast), hosts.as_host)
        yield from _labelled(
            scores.features_from_scores(contrast), f"regrouped into {count} parties"
        )
        yield from _labelled(hosted, f"if one of those {count} ran the server")


def _first_rows(tables: Mapping[str, Table], count: int) -> dict[str, Table]:
    return {name: table.take(np.arange(min(count, len(table)))) for name, table in tables.items()}


def _first_class(
    job: Job, tables: Mapping[str, Table], progress: Progress, readable: bool = True
) -> Recording:
    """A further run, of which only the first fit is attacked. So other classes are left out."""
    if job.settings.classes:
        table = tables[holder := job.roster.label_party]
        labels = cast(Labels, table.labels).against_the_rest(0)
        job, tables = job.changed(classes=None), {**tables, holder: replace(table, labels=labels)}
    return record(job, tables, progress, readable)


def in_use(seen: Recording) -> Iterator[Finding]:
    """For a job that opens no test scores: its model scores the rows of the table."""
    job = seen.variant()
    parts = {name: structs.replace(own.part, job=job) for name, own in seen.run.parties.items()}
    tables, target = _first_rows(seen.tables, MOST_SCORED), parts[job.roster.label_party].target
    totals = cast(Target, target).margins(one_process.scores(one_process.predict(parts, tables)))
    rows = scores.scored(seen, tables, totals)
    yield from scores.features_from_scores(seen, rows)
    yield from scores.records_from_scores(seen, rows)
    if not seen.has_coefficients(job.roster.label_party):
        yield from at_worst(returned_fits(seen), partial(coefficients.flags_found, granted=True))


def _retrained(seen: Recording, progress: Progress) -> Iterator[Finding]:
    """The job's own run is the last of several, each on one row more than the one before."""
    settings, rows = seen.job.settings, len(next(iter(seen.tables.values())))
    rounds = settings.max_rounds if seen.from_gradients else 1  # For the Gram matrix.
    job, runs = seen.variant(max_rounds=rounds, refine=None), [seen]
    for fewer in range(1, RETRAININGS + 1):
        runs.insert(0, _first_class(job, _first_rows(seen.tables, rows - fewer), progress, False))
    return gram.records_from_retraining([each_fit(run)[0] for run in runs])


def _exposed(seen: Recording, progress: Progress) -> Recording:
    settings, rows, drawn = seen.job.settings, seen.run.result.sizes.rows, len(seen.sample)
    scored = settings.sampler and SAMPLERS[settings.sampler].score
    bare = seen.variant(
        **dict.fromkeys(["epsilon", "delta", "schema"]),
        coreset=drawn if drawn < rows else max(2, min(2500, rows // 2)),
        sampler=settings.sampler if scored else settings.family.sampler,
        protocol="gradient",
        margin_step=None,
        round_form=None,
        max_rounds=1,
        refine=None,
    )
    return each_fit(_first_class(bare, seen.tables, progress))[0]


def sealed_again(job: Job, tables: Mapping[str, Table], progress: Progress) -> Iterator[Finding]:
    """Short runs, each on one row more."""
    job = job.unencrypted(align="local", **_SHORT)
    rows = min(len(next(iter(tables.values()))), MOST_RETRAINED)
    counts = range(max(rows - SEALED_RETRAININGS, 2), rows + 1)
    runs = [_first_class(job, _first_rows(tables, count), progress) for count in counts]
    return sealed_sums.value_from_retraining(runs)


def _sealed(seen: Recording, progress: Progress) -> Iterator[Finding]:
    yield from (finding for attack in sealed_wire.ATTACKS for finding in attack(seen))
    unrotated = at_worst(each_fit(seen), partial(sealed_outputs.from_gradients, unrotated=True))
    yield from _labelled(unrotated, "if the gradients were not rotated")
    if not all(map(seen.has_coefficients, seen.partners)):
        granted = at_worst(
            returned_fits(seen),
            *(partial(attack, granted=True) for attack in attacks.ON_COEFFICIENTS),
        )
        yield from _labelled(granted, "if every party got its coefficients, and none were withheld")
    yield from queries.asked_found(seen)
    with _optional:
        yield from _labelled(sealed_again(seen.job, seen.tables, progress), RETRAINED)
        if not leaks.FIXED_SPLIT.holds(seen.job):
            fixed = sealed_again(seen.job.changed(seed=0), seen.tables, progress)
            yield from _labelled(fixed, f"{RETRAINED}, and the same --seed")
    with _optional:
        size = seen.run.result.sizes.sampled
        bare = _first_class(seen.variant(coreset=size, **_SHORT), seen.tables, progress)
        for attack in (sealed_wire.rows_drawn, sealed_wire.rows_read, sealed_wire.transfers_read):
            yield from _labelled(attack(bare), "if there were no cipher and no pads")


def findings(seen: Recording, progress: Progress = None) -> Iterator[Finding]:
    """`seen` must be `readable`."""
    yield from as_run(seen)
    if not seen.sealed:
        yield from at_worst(each_fit(seen), *attacks.ON_THE_CIPHER)
        yield from wire.openings_unmasked(seen)
        yield from _labelled(at_worst(each_refinement(seen), wire.columns_unmasked), IN_THE_PASSES)
    if not scores.tested(seen):
        yield from _labelled(in_use(seen), "if the model then scored these rows")
    if seen.sealed:
        yield from _sealed(seen, progress)
        return
    with _optional:
        yield from _labelled(_retrained(seen, progress), RETRAINED)
    if not seen.side(SERVER):
        hosted = f"if one of the T = {len(seen.tables)} parties ran the server"
        yield from _labelled(at_worst(each_fit(seen), hosts.as_host), hosted)
    with _optional:
        yield from _with_other_parties(seen, progress)
    for scenario, attack in attacks.BESIDE_NO_CIPHER.items():
        yield from _labelled(at_worst(each_fit(seen), attack), f"{AS_RUN}, unlike {scenario}")
    with _optional:
        if not seen.job.settings.family.quadratic:  # The comparison trains on a squared loss.
            return
        exposed = _exposed(seen, progress)
        for scenario, attack in attacks.BESIDE_NO_CIPHER.items():
            yield from _labelled(attack(exposed), scenario)
