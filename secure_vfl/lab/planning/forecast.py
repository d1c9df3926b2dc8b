"""Turns a job's public numbers into traffic, time and memory."""

from typing import Any, cast

from secure_vfl.agreed.job import AnyJob, Job
from secure_vfl.jobs.catalogue import workflow_for
from secure_vfl.lab.planning.session_costs import TimedProducts, timed_products
from secure_vfl.lab.planning.unit_costs import TimedCipher, clear_seconds, timed_cipher
from secure_vfl.mpc.products import ProductWork
from secure_vfl.net.pacing import LinkSpeed
from secure_vfl.protocols.coreset_size import USUAL_PASSES
from secure_vfl.protocols.sizes import BLOCK_ROWS, FitWorkload, Sizes, Workload
from secure_vfl.runtime.costs import Costs
from secure_vfl.tables.partition import even_split

PROGRAM_BYTES, TABLE_BYTES = 110e6, 120e6
USUAL_SPREAD = 16  # The largest weight or count over their mean. Traffic grows with its logarithm.
OVERLAP = 1 / 3  # Of the shorter of computing and sending. Our protocols measure 0 to 3/4.
HANDOVER = 0.002  # Seconds for each message that is waited for, between threads and the event loop.


def _products(job: AnyJob) -> TimedProducts:
    return timed_products(job.settings.scheme, job.settings.key_bits)


def no_costs(job: AnyJob) -> Costs:
    if job.roster.program.paired:
        return Costs(job, [], _products(job).key)
    names = job.settings.schemes(linear=True)
    return Costs(job, [timed_cipher(name, job.settings.key_bits) for name in names])


def costs_of(job: Job, workload: Workload) -> Costs:
    workflow_for(job).cost(costs := no_costs(job), workload)
    return costs


def compute_seconds(costs: Costs) -> dict[str, float]:
    """By phase, with every role taking turns on this machine's cores."""

    def unit(what: Any) -> float:
        return (
            _products(costs.job).seconds(what)
            if isinstance(what, ProductWork)
            else clear_seconds(what)
        )

    seconds = {
        name: sum(
            n * cast(TimedCipher, work.cipher).seconds(work)
            for work, n in phase.cipher_work.items()
        )
        + sum(count * unit(what) for what, count in phase.work.items())
        for name, phase in costs.phases.items()
    }
    seconds["setup"] += sum(cast(TimedCipher, cipher).setup_seconds for cipher in costs.ciphers)
    if costs.product_key:
        seconds["setup"] += costs.parties * _products(costs.job).setup_seconds
    return seconds


def network_seconds(costs: Costs, link: LinkSpeed) -> dict[str, float]:
    """By phase, what the link adds to the computing."""
    seconds = {}
    for name, computing in compute_seconds(costs).items():
        phase = costs.phases[name]
        sending = link.sending(phase.bytes - phase.crossing)
        hidden = OVERLAP * min(sending, computing)
        seconds[name] = sending - hidden + phase.hops * (link.one_way + HANDOVER)
    return seconds


def memory_bytes(costs: Costs, workload: Workload) -> float:
    """The peak of a run in one process: the tables, the matrices made from them, and buffers."""
    offered, sizes = workload.offered, workload.final.sizes
    cells = (offered.rows + workload.test_rows) * (3 * offered.columns + 6 * costs.parties)
    largest = max(
        [0, *(work.exported_bytes for x in costs.phases.values() for work in x.cipher_work)]
    )
    planning = 100 * min(sizes.sampled, BLOCK_ROWS) * sizes.columns  # Of a product's buckets.
    arrays = 8 * (cells + 4 * sizes.sampled * sizes.columns)
    buffers = planning + (6 + 4 * costs.parties) * largest + costs.kept_bytes
    return PROGRAM_BYTES + TABLE_BYTES * costs.key_makers + arrays + buffers


def expected_workload(
    job: Job, rows: int, columns: int, rounds: int, distinct: int | None = None
) -> Workload:
    """For `rows` training rows, and `columns` features dealt out evenly."""
    settings, parties = job.settings, len(job.roster.parties)
    first, *others = map(len, even_split(list(range(columns)), parties))
    widths = [*others, first + 1]  # As `split` deals them: the first party has the label.

    def workload(sampled: int) -> FitWorkload:
        spread = USUAL_SPREAD * (settings.weighs or settings.family.counts)
        return FitWorkload(Sizes(rows, sampled, tuple(widths), spread), rounds)

    draws = workflow_for(job).draws(job, workload(rows).sizes)
    sampled, first = workflow_for(job).expected(settings, rows, draws) if draws else (rows, 0)
    pilot = workload(min(first, distinct or rows)) if first else None
    test_rows = round(rows * settings.test_fraction / (1 - settings.test_fraction))
    final = workload(distinct if draws and distinct else sampled)
    passes = settings.passes(rows)
    passes = min(passes, USUAL_PASSES) if settings.refine == "auto" else passes
    final = final._replace(passes=passes if draws else 0)
    return Workload(workload(rows).sizes, pilot, final, test_rows, [rows + test_rows] * parties)
