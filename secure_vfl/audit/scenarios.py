"""The whole audit: the job as given, then the same job under other arrangements."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace

from msgspec import structs

from secure_vfl.audit import attacks
from secure_vfl.audit.recording import Finding, Recording, record
from secure_vfl.coresets.samplers import PAPERS_SAMPLERS, SCORERS
from secure_vfl.crypto.registry import PLAIN
from secure_vfl.parties.table import Table
from secure_vfl.settings import Job, Roster, Settings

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


def _regrouped(job: Job, tables: Mapping[str, Table]) -> tuple[Roster, dict[str, Table]] | None:
    """The same columns with two parties if there were more, and with three if there were two."""
    *others, label_party = job.roster.order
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


def comparisons(seen: Recording, progress: Progress = None) -> Iterator[Finding]:
    job, settings, parties = seen.job, seen.job.settings, len(seen.tables)
    yield from _labelled(
        attacks.as_host(seen), f"if one of the T = {parties} parties ran the server"
    )
    if not settings.private and (other := _regrouped(job, seen.tables)):
        roster, tables = other
        contrast = record(Job(settings=_unencrypted(settings), roster=roster), tables, progress)
        yield from _labelled(
            attacks.features_from_scores(contrast), f"regrouped into T = {len(tables)} parties"
        )
        yield from _labelled(
            attacks.as_host(contrast), f"if one of those T = {len(tables)} ran the server"
        )

    sampler = settings.sampler if settings.sampler in SCORERS else PAPERS_SAMPLERS[settings.model]
    rows, drawn = seen.run.server.sizes.rows, len(seen.sample)
    bare = _unencrypted(
        settings,
        **dict.fromkeys(["epsilon", "delta", "schema"]),
        coreset=drawn if drawn < rows else max(2, min(2500, rows // 2)),
        sampler=sampler,
        protocol="gradient",
        max_rounds=1,
    )
    exposed = record(Job(settings=bare, roster=job.roster), seen.tables, progress, readable=True)
    for attack, scenario in [
        (attacks.scores_in_the_clear, "the paper's Algorithm 3 in the clear"),
        (attacks.residuals_in_the_clear, "training with residuals in the clear"),
    ]:
        yield from _labelled(attack(seen), f"as run, unlike {scenario}")
        yield from _labelled(attack(exposed), scenario)
