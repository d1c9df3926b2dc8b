"""The coreset in three secure sums: the total score, the draw, and the drawn rows' scores."""

from typing import NamedTuple

import numpy as np

from secure_vfl.arrays import Floats, Rows
from secure_vfl.coresets import draw
from secure_vfl.coresets.samplers import LARGEST_SCORE, UNIFORM
from secure_vfl.crypto.randomness import Stream, key_from_seed
from secure_vfl.errors import ProtocolError
from secure_vfl.net.channel import Channel
from secure_vfl.net.messages import Encrypted, Message
from secure_vfl.protocols.bill import Bill
from secure_vfl.protocols.roles import KeyHolder, Party, Role, Server
from secure_vfl.protocols.secure_sum import SecureSum
from secure_vfl.protocols.sizes import RowCount
from secure_vfl.protocols.views import (
    PARTNER_HOSTS,
    RIDGE,
    TWO_PARTIES,
    Declaration,
    Leak,
    Stake,
    When,
    Who,
)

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


UNIFORM_REMEDY = "Use --sampler uniform, or --coreset none."
UNIFORM_DECLARATION = Declaration(
    {Who.PARTY: (Sample,)},
    (
        Leak(
            "uniform-sample",
            Who.SERVER | Who.PARTY,
            Stake.SIZES,
            "which rows are in the sample; the data has no say in that",
            worst="Nothing about any row's values.",
            when=When("--sampler uniform"),
        ),
    ),
)
SCORED = When(
    "a scored coreset",
    lambda job: job.settings.sampler != UNIFORM and job.settings.coreset != "none",
)
DECLARATION = Declaration(
    {
        Who.SERVER: (ScoreTotal, Nominations, SampleScores),
        Who.PARTY: (Total, Sample),
        Who.KEY_HOLDER: (SampleSize,),
    },
    (
        Leak(
            "sample",
            Who.SERVER | Who.PARTY,
            Stake.LABELS,
            "which rows are in the coreset, and the total of the scores by which they were drawn",
            worst="Unusual rows are the likeliest to be drawn. So a person in the coreset is more "
            "likely to be in a rare class or, for ridge, to have an extreme label. If only "
            "two parties have columns, each can tell which rows the other drew.",
            remedy=UNIFORM_REMEDY,
            when=SCORED,
            metrics=("precision",),
        ),
        Leak(
            "weights",
            Who.SERVER,
            Stake.LABELS,
            "each coreset row's summed score and weight, and how often it was drawn; also rows "
            "that were drawn but not needed, and sums of row numbers where two draws collided",
            worst="If people in the rarer class also have unusual data, the weights give away most "
            "of their labels. Equal scores show which rows are alike.",
            remedy=UNIFORM_REMEDY,
            when=SCORED,
            metrics=("auc",),
        ),
        Leak(
            "ridge-weights",
            Who.SERVER,
            Stake.LABELS,
            "from the weights, how far each coreset row's label is from the mean, because the "
            "label party's score includes the label",
            worst="It ranks the sampled rows by that distance, and best where the label party has "
            "few other columns.",
            remedy=UNIFORM_REMEDY,
            when=SCORED & RIDGE,
            metrics=("label_rank",),
        ),
        Leak(
            "nominations",
            Who.PARTY,
            Stake.ROWS,
            "the other party's total score, and the rows it nominated for the coreset",
            worst="Which people are likely to be unusual in the other party's columns.",
            remedy=UNIFORM_REMEDY,
            when=SCORED & TWO_PARTIES,
        ),
        Leak(
            "partner-scores",
            Who.HOST,
            Stake.ROWS,
            "the other parties' summed score for each coreset row",
            worst="With one other party that is its exact score, a fingerprint against which a "
            "guess at a person's record can be checked.",
            remedy="Use --sampler uniform, or an independent server.",
            when=SCORED,
            metrics=("share_exact",),
        ),
        Leak(
            "ridge-labels",
            Who.HOST,
            Stake.LABELS,
            "from the others' scores, each coreset row's label, but not on which side of the mean "
            "it lies",
            worst="If the only other party holds nothing but the label, its score is the label's "
            "square, and every sampled person's label follows up to its sign.",
            remedy="Use --sampler uniform, or an independent server.",
            when=SCORED & RIDGE & PARTNER_HOSTS,
            metrics=("labels_up_to_sign", "label_rank"),
        ),
        Leak(
            "seeded-draw",
            Who.SERVER | Who.PARTY,
            Stake.ROWS,
            "with --seed, every party's random numbers for the draw",
            worst="Each drawn row then shows how its party's scores add up as far as that row.",
            remedy="Leave out --seed. It is for trials.",
            when=SCORED & When("--seed in one process", lambda job: job.draw_seed is not None),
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
