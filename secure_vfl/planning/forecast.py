"""Turns a job's public numbers into traffic, time and memory."""

import math
from typing import NamedTuple, cast

from secure_vfl.coresets import second_stage
from secure_vfl.coresets.samplers import TWO_STAGE, UNIFORM
from secure_vfl.parties.dealing import even_hands
from secure_vfl.planning.unit_costs import TimedCipher, clear_seconds, timed_cipher
from secure_vfl.protocols import training
from secure_vfl.protocols.bill import Bill, Charges
from secure_vfl.protocols.sizes import BLOCK_ROWS, Sizes
from secure_vfl.protocols.trainers import Course
from secure_vfl.protocols.training import Extent
from secure_vfl.settings import AnyJob, Job

SHUFFLED_ROUNDS = 15
PROGRAM_BYTES, TABLE_BYTES = 110e6, 120e6


class Network(NamedTuple):
    """The server's link, through which everything passes."""

    megabits: float
    round_trip_ms: float

    def seconds(self, charges: Charges) -> float:
        return 8e-6 * charges.bytes / self.megabits + charges.hops * self.round_trip_ms / 2000


LAN, WAN = Network(1000, 0.5), Network(100, 50)


def empty_bill(job: AnyJob) -> Bill:
    names = job.settings.schemes(linear=True)
    return Bill(job, [timed_cipher(name, job.settings.key_bits) for name in names])


def bill_for(job: Job, extent: Extent) -> Bill:
    training.cost(bill := empty_bill(job), extent)
    return bill


def compute_seconds(bill: Bill) -> dict[str, float]:
    """By phase, with every role taking turns on this machine's cores."""
    seconds = {
        phase: sum(n * cast(TimedCipher, work.cipher).seconds(work) for work, n in own.work.items())
        + sum(count * clear_seconds(what) for what, count in own.in_the_clear.items())
        for phase, own in bill.phases.items()
    }
    seconds["setup"] += sum(cast(TimedCipher, cipher).setup_seconds for cipher in bill.ciphers)
    return seconds


def network_seconds(bill: Bill, network: Network) -> float:
    return sum(map(network.seconds, bill.phases.values()))


def memory_bytes(bill: Bill, extent: Extent) -> float:
    """The peak of a run in one process: the tables, the matrices made from them, and buffers."""
    offered, sizes = extent.offered, extent.final.sizes
    cells = (offered.rows + extent.test_rows) * (3 * offered.columns + 6 * bill.parties)
    largest = max(work.exported_bytes for own in bill.phases.values() for work in own.work)
    planning = 100 * min(sizes.sampled, BLOCK_ROWS) * sizes.columns  # Of a product's buckets.
    arrays = 8 * (cells + 4 * sizes.sampled * sizes.columns)
    return PROGRAM_BYTES + TABLE_BYTES + arrays + planning + (6 + 4 * bill.parties) * largest


def expected_rounds(protocol: str, columns: int) -> int:
    return {"gram": 1, "gradient": columns + 3, "shuffled": SHUFFLED_ROUNDS}[protocol]


def expected_extent(
    job: Job, rows: int, columns: int, rounds: int, distinct: int | None = None
) -> Extent:
    """For `rows` training rows, and `columns` features dealt out evenly."""
    settings, parties = job.settings, len(job.roster.parties)
    first, *others = map(len, even_hands(list(range(columns)), parties))
    widths = [*others, first + 1]  # As `split` deals them: the first party has the label.

    def course(sampled: int) -> Course:
        return Course(Sizes(rows, sampled, tuple(widths)), rounds)

    def distinct_among(draws: int) -> int:  # If all scores are equal. Uneven ones give fewer.
        return round(-rows * math.expm1(draws * math.log1p(-1 / rows)))

    draws, pilot = settings.draws(rows, columns), None
    sampled = draws or rows
    if draws and settings.sampler == TWO_STAGE:
        pilot = course(min(distinct_among(second_stage.pilot_draws(draws)), distinct or rows))
    elif draws and settings.sampler != UNIFORM:
        sampled = distinct_among(draws)
    test_rows = round(rows * settings.test_fraction / (1 - settings.test_fraction))
    final = course(distinct if draws and distinct else sampled)
    return Extent(course(rows).sizes, pilot, final, test_rows, [rows + test_rows] * parties)
