"""The whole audit: the job as given, then the same job under other arrangements."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace

import numpy as np
from msgspec import UNSET, structs

from secure_vfl.audit import attacks, scores
from secure_vfl.audit.findings import AS_RUN, Finding
from secure_vfl.audit.recording import Recording, record
from secure_vfl.coresets.samplers import PAPERS_SAMPLERS, SCORERS
from secure_vfl.crypto.registry import PLAIN
from secure_vfl.errors import DataError
from secure_vfl.federation import one_process
from secure_vfl.parties.table import Table
from secure_vfl.settings import SERVER, Job, Roster, Settings

RETRAININGS, MOST_SCORED = 3, 20_000
_optional = contextlib.suppress(DataError)  # A further run on a tiny table may draw just one class.
CAVEAT = (
    "These are lower bounds from simple attacks, not proofs. A figure at its baseline means that "
    "this attack failed, and a better one may not. Of several parties, the one that gains most "
    "is shown."
)
Progress = Callable[[str], None] | None


def _labelled(findings: Iterable[Finding], scenario: str) -> Iterator[Finding]:
    return (finding._replace(scenario=scenario) for finding in findings)


def as_run(seen: Recording) -> list[Finding]:
    return [finding for attack in attacks.ON_EVERY_RUN for finding in attack(seen)]


def _unencrypted(settings: Settings, **changes: object) -> Settings:
    """A role decrypts the same values under every scheme, so the comparisons need no cipher."""
    return structs.replace(settings, scheme=PLAIN, sum_scheme=PLAIN, **changes)


def _regrouped(seen: Recording) -> tuple[Roster, dict[str, Table]] | None:
    """The same columns with two parties if there were more, and with three if there were two."""
    tables, (*others, label_party) = seen.tables, seen.job.roster.order
    columns = [
        (f"{n}.{name}", column) for n in others for name, column in tables[n].columns.items()
    ]
    hands = [columns] if len(others) > 1 else [columns[0::2], columns[1::2]]
    if not all(hands):
        return None
    regrouped = {
        f"partner {k}": replace(tables[others[0]], columns=dict(hand))
        for k, hand in enumerate(hands, 1)
    }
    regrouped["label party"] = tables[label_party]
    return Roster(parties=tuple(regrouped), label_party="label party"), regrouped


def _with_other_parties(seen: Recording, progress: Progress) -> Iterator[Finding]:
    if not seen.job.settings.private and (other := _regrouped(seen)):
        roster, tables = other
        job = Job(settings=_unencrypted(seen.job.settings), roster=roster)
        contrast, count = record(job, tables, progress), f"T = {len(tables)}"
        yield from _labelled(
            attacks.features_from_scores(contrast), f"regrouped into {count} parties"
        )
        yield from _labelled(attacks.as_host(contrast), f"if one of those {count} ran the server")


def _first_rows(tables: Mapping[str, Table], count: int) -> dict[str, Table]:
    return {name: table.take(np.arange(min(count, len(table)))) for name, table in tables.items()}


def _in_use(seen: Recording) -> Iterator[Finding]:
    """For a job with no test rows: its model scores the rows that it was trained on."""
    job = structs.replace(seen.job, settings=_unencrypted(seen.job.settings))
    parts = {name: structs.replace(own.part, job=job) for name, own in seen.run.parties.items()}
    tables, target = _first_rows(seen.tables, MOST_SCORED), parts[job.roster.label_party].target
    offset, factor = target.margin_units if target else (0, 1)
    totals = (one_process.scores(one_process.predict(parts, tables)) - offset) / factor
    return attacks.records_from_scores(seen, scores.scored(seen, tables, totals))


def _retrained(seen: Recording, progress: Progress) -> Iterator[Finding]:
    """The job's own run is the last of several, each on one row more than the one before."""
    settings, rows = seen.job.settings, len(next(iter(seen.tables.values())))
    rounds = settings.max_rounds if settings.protocol == "gradient" else 1  # For the Gram matrix.
    job, runs = (
        structs.replace(seen.job, settings=_unencrypted(settings, max_rounds=rounds)),
        [seen],
    )
    for fewer in range(1, RETRAININGS + 1):
        runs.insert(0, record(job, _first_rows(seen.tables, rows - fewer), progress))
    return attacks.records_from_retraining(runs)


def _exposed(seen: Recording, progress: Progress) -> Recording:
    settings, rows, drawn = seen.job.settings, seen.run.server.sizes.rows, len(seen.sample)
    bare = _unencrypted(
        settings,
        **dict.fromkeys(["epsilon", "delta", "schema"]),
        coreset=drawn if drawn < rows else max(2, min(2500, rows // 2)),
        sampler=settings.sampler
        if settings.sampler in SCORERS
        else PAPERS_SAMPLERS[settings.model],
        protocol="gradient",
        margin_step=UNSET,
        max_rounds=1,
    )
    return record(Job(settings=bare, roster=seen.job.roster), seen.tables, progress, readable=True)


def findings(seen: Recording, progress: Progress = None) -> Iterator[Finding]:
    """`seen` must be `readable`."""
    yield from as_run(seen)
    yield from (finding for attack in attacks.ON_THE_CIPHER for finding in attack(seen))
    if not scores.tested(seen):
        yield from _labelled(_in_use(seen), "if the model then scored these rows")
    with _optional:
        yield from _labelled(_retrained(seen, progress), "if it were retrained with one more row")
    if not seen.side(SERVER):
        hosted = f"if one of the T = {len(seen.tables)} parties ran the server"
        yield from _labelled(attacks.as_host(seen), hosted)
    with _optional:
        yield from _with_other_parties(seen, progress)
    for scenario, attack in attacks.BESIDE_NO_CIPHER.items():
        yield from _labelled(attack(seen), f"{AS_RUN}, unlike {scenario}")
    with _optional:
        exposed = _exposed(seen, progress)
        for scenario, attack in attacks.BESIDE_NO_CIPHER.items():
            yield from _labelled(attack(exposed), scenario)
