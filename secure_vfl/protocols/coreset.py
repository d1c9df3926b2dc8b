"""The coreset in three secure sums: the total score, the draw, and the drawn rows' scores."""

from typing import NamedTuple

import numpy as np

from secure_vfl.arrays import Floats, Rows
from secure_vfl.coresets import draw
from secure_vfl.coresets.samplers import LARGEST_SCORE
from secure_vfl.crypto.randomness import Stream, key_from_seed
from secure_vfl.errors import ProtocolError
from secure_vfl.net.channel import Channel
from secure_vfl.net.messages import Encrypted, Message
from secure_vfl.protocols.bill import Bill
from secure_vfl.protocols.roles import KeyHolder, Party, Role, Server
from secure_vfl.protocols.secure_sum import SecureSum
from secure_vfl.protocols.sizes import RowCount
from secure_vfl.protocols.views import Declaration, Leak, Who, two_parties
from secure_vfl.settings import AnyJob

SCORE_BITS = 48


class ScoreTotal(Encrypted, frozen=True):
    pass


class Total(Message, frozen=True):
    score: float


class Nominations(Encrypted, frozen=True):
    pass


class Sample(Message, frozen=True):
    rows: bytes

    @classmethod
    def of(cls, rows: Rows) -> "Sample":
        return cls(rows.astype("<u4").tobytes())


class SampleSize(Message, frozen=True):
    count: RowCount


class SampleScores(Encrypted, frozen=True):
    pass


class Coreset(NamedTuple):
    rows: Rows
    """Distinct and ascending."""
    weights: Floats


def _seeded(job: AnyJob) -> bool:
    return job.draw_seed is not None


UNIFORM_DECLARATION = Declaration(
    {Who.PARTY: (Sample,)},
    (Leak(Who.SERVER | Who.PARTY, "which rows are in the sample; the data has no say in that"),),
)
DECLARATION = Declaration(
    {
        Who.SERVER: (ScoreTotal, Nominations, SampleScores),
        Who.PARTY: (Total, Sample),
        Who.KEY_HOLDER: (SampleSize,),
    },
    (
        Leak(
            Who.SERVER | Who.PARTY,
            "the total of all scores, and which rows are in the coreset; unusual rows, and so "
            "often those of a rare class, are the likeliest to be there",
        ),
        Leak(
            Who.SERVER,
            "each coreset row's summed score and weight, which can give away the labels of a rare "
            "class; also how often it was drawn, the draw's surplus rows and, in collided slots, "
            "sums of row numbers",
        ),
        Leak(Who.PARTY, "the other party's total score, and the rows it nominated", two_parties),
        Leak(
            Who.HOST,
            "the other parties' summed score for each coreset row; with one other party that "
            "is its exact score, which fingerprints the record",
        ),
        Leak(
            Who.SERVER | Who.PARTY,
            "with --seed, every party's random numbers for the draw, and through the drawn rows "
            "more about its scores: use a seed for trials only",
            _seeded,
        ),
    ),
)


def total_sum(rows: int) -> SecureSum:
    return SecureSum(ScoreTotal, 1, LARGEST_SCORE * rows, SCORE_BITS)


def draw_sum(rows: int, draws: int, parties: int) -> SecureSum:
    return SecureSum(Nominations, draw.slot_count(draws), draw.largest_entry(rows, parties), 0)


def score_sum(sampled: int) -> SecureSum:
    return SecureSum(SampleScores, sampled, LARGEST_SCORE, SCORE_BITS)


def draw_stream(me: Role, purpose: str = "draw") -> Stream:
    return Stream(key_from_seed(me.seat.job.draw_seed, f"{purpose}/{me.seat.name}"))


async def receive_sample(channel: Channel, rows: int) -> Rows:
    data = (await channel.receive(Sample)).rows
    sample = np.frombuffer(data, "<u4", len(data) // 4).astype(np.int64)
    if len(data) % 4 or not (np.diff(sample, prepend=-1, append=rows) > 0).all():
        raise channel.breach("a sample that is no ascending list of rows")
    return sample


async def server_total(me: Server, rows: int) -> float:
    total = float((await total_sum(rows).collect(me))[0])  # 1. G
    await me.tell_parties(Total(total))
    return total


async def party_total(me: Party, scores: Floats) -> float:
    await total_sum(len(scores)).contribute(me, scores.sum(keepdims=True))  # 1.
    total = (await me.server.receive(Total)).score
    if not 0 < total <= LARGEST_SCORE * len(scores) * me.party_count:
        raise me.server.breach("an impossible total score")
    return total


async def announce(me: Server, sample: Rows, new: Rows) -> None:
    await me.tell_parties(Sample.of(new))
    await me.key_holder.send(SampleSize(len(sample)))


async def sample_size(me: KeyHolder, draws: int) -> int:
    sampled = (await me.server.receive(SampleSize)).count
    if sampled > draws:
        raise me.server.breach("a sample larger than the agreed coreset")
    return sampled


def announce_cost(bill: Bill, sampled: int, new: int) -> None:
    bill.note(Sample(b""), bill.parties, payload=4 * new)
    bill.note(SampleSize(sampled))
    bill.wait(1)


async def server_draw(me: Server, rows: int, draws: int, total: float) -> Coreset:
    table = await draw_sum(rows, draws, me.party_count).collect(me)  # 2.
    drawn = draw.accepted(table.astype(np.int64), me.party_count, draws)
    sample, multiplicities = np.unique(drawn, return_counts=True)
    await announce(me, sample, sample)
    scores = await score_sum(len(sample)).collect(me)  # 3.
    if not (len(sample) and (scores > 0).all()):
        raise ProtocolError("the draw gave no rows, or a row with no score", "run again")
    return Coreset(sample, draw.importance_weights(multiplicities, scores, total))


async def party_draw(me: Party, scores: Floats, draws: int, total: float) -> Rows:
    table = draw_sum(len(scores), draws, me.party_count)  # 2.
    uniform = draw_stream(me).uniform(2 * table.length)
    await table.contribute(me, draw.nominate(scores, total, me.party_count, uniform).astype(float))
    sample = await receive_sample(me.server, len(scores))
    await score_sum(len(sample)).contribute(me, scores[sample])  # 3.
    return sample


async def key_holder(me: KeyHolder, rows: int, draws: int) -> None:
    await total_sum(rows).open(me)  # 1.
    await draw_sum(rows, draws, me.party_count).open(me)  # 2.
    await score_sum(await sample_size(me, draws)).open(me)  # 3.


def cost(bill: Bill, rows: int, draws: int, sampled: int) -> None:
    total_sum(rows).cost(bill)
    bill.note(Total(1.0), bill.parties)
    bill.wait(1)
    draw_sum(rows, draws, bill.parties).cost(bill)
    announce_cost(bill, sampled, sampled)
    score_sum(sampled).cost(bill)


async def server_uniform(me: Server, rows: int, draws: int) -> Coreset:
    """Needs no scores, so the server draws alone, and without replacement."""
    sample = np.sort(draw_stream(me).permutation(rows)[:draws])
    await me.tell_parties(Sample.of(sample))
    return Coreset(sample, np.full(draws, rows / draws))
