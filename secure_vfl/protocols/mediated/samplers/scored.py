"""The coreset in three secure sums: the total score, the draw, and the drawn rows' scores."""

from asyncio import to_thread

import numpy as np

from secure_vfl.arrays import Floats, Rows
from secure_vfl.coresets import draw
from secure_vfl.coresets.draw import Coreset
from secure_vfl.coresets.scores import LARGEST_SCORE, Score
from secure_vfl.errors import ProtocolError
from secure_vfl.net.messages import Encrypted, Message
from secure_vfl.protocols.mediated.roles import KeyHolder, Party, Server
from secure_vfl.protocols.mediated.samplers import Sample, Sampler, receive_sample
from secure_vfl.protocols.mediated.secure_sum import SecureSum
from secure_vfl.protocols.sizes import RowCount, Sizes, Workload
from secure_vfl.runtime import cases
from secure_vfl.runtime.costs import Costs
from secure_vfl.runtime.views import Declaration, Leak, Stake, When, Who
from secure_vfl.tables.features.local_data import LocalData

SCORE_BITS = 48


class ScoreTotal(Encrypted, frozen=True):
    """The sum of a party's sampling scores."""


class Total(Message, frozen=True):
    score: float


class Nominations(Encrypted, frozen=True):
    """A party's table of the rows that it puts forward."""


class SampleSize(Message, frozen=True):
    count: RowCount


class SampleScores(Encrypted, frozen=True):
    """A party's sampling scores of the drawn rows."""


UNIFORM_REMEDY = "Use --sampler uniform, or --coreset none."
DECLARATION = Declaration(
    {
        Who.SERVER: (ScoreTotal, Nominations, SampleScores),
        Who.PARTY: (Total, Sample),
        Who.KEY_HOLDER: (SampleSize,),
    },
    Leak(
        "sample",
        Who.SERVER | Who.PARTY,
        Stake.LABELS,
        "which rows are in the coreset, and the total of the sampling scores by which they were "
        "drawn",
        brief="who is sampled, which hints at their outcomes",
        worst="Unusual rows are the likeliest to be drawn. So a person in the coreset is more "
        "likely to be in a rare class or, for ridge, to have an extreme label. If only two "
        "parties have columns, each can tell which rows the other drew.",
        remedy=UNIFORM_REMEDY,
        metrics=("precision",),
    ),
    Leak(
        "weights",
        Who.SERVER,
        Stake.LABELS,
        "each coreset row's summed sampling score and weight, and how often it was drawn; also "
        "spare draws that were not used, some of them only as the sum of two rows' numbers",
        brief="often the sampled people's outcomes",
        worst="If people in the rarer class also have unusual data, the weights give away most of "
        "their labels. Equal weights show which rows are alike.",
        remedy=UNIFORM_REMEDY,
        metrics=("auc",),
    ),
    Leak(
        "ridge-weights",
        Who.SERVER,
        Stake.LABELS,
        "from the weights, how far each coreset row's label is from the mean, because the label "
        "party's sampling score includes the label",
        brief="often the sampled people's outcomes",
        worst="It ranks the sampled rows by that distance, and best where the label party has few "
        "other columns.",
        remedy=UNIFORM_REMEDY,
        when=cases.NUMBERS,
        metrics=("label_rank",),
    ),
    Leak(
        "nominations",
        Who.PARTY,
        Stake.ROWS,
        "the other party's total sampling score, and the rows it nominated for the coreset",
        brief="who looks unusual to the others",
        worst="Which people are likely to be unusual in the other party's columns.",
        remedy=UNIFORM_REMEDY,
        when=cases.TWO_PARTIES,
    ),
    Leak(
        "partner-scores",
        Who.HOST,
        Stake.ROWS,
        "the other parties' summed sampling score for each coreset row",
        brief="who looks unusual to the others",
        worst="With one other party that is its exact sampling score, against which a guess "
        "at a person's record can be checked.",
        remedy="Use --sampler uniform, or an independent server.",
        metrics=("share_exact",),
    ),
    Leak(
        "ridge-labels",
        Who.HOST,
        Stake.LABELS,
        "from the others' sampling scores, each coreset row's label, but not on which side of the "
        "mean it lies",
        brief="often the sampled people's outcomes",
        worst="If the only other party holds nothing but the label, its sampling score is the "
        "label's square, and every sampled person's label follows up to its sign.",
        remedy="Use --sampler uniform, or an independent server.",
        when=cases.NUMBERS & cases.PARTNER_HOSTS,
        metrics=("labels_up_to_sign", "label_rank"),
    ),
    Leak(
        "seeded-draw",
        Who.SERVER | Who.PARTY,
        Stake.ROWS,
        "with --seed, every party's random numbers for the draw",
        brief="who is sampled",
        worst="Each drawn row then shows the running total of a party's sampling scores up to "
        "that row.",
        remedy="Leave out --seed. It is for trials.",
        when=When("--seed in one process", lambda job: job.draw_seed is not None),
    ),
    when=When("a sampler other than uniform"),
)


def total_sum(rows: int) -> SecureSum:
    return SecureSum(ScoreTotal, 1, LARGEST_SCORE * rows, SCORE_BITS)


def draw_sum(rows: int, draws: int, parties: int) -> SecureSum:
    return SecureSum(Nominations, draw.slot_count(draws), draw.largest_entry(rows, parties), 0)


def score_sum(sampled: int) -> SecureSum:
    return SecureSum(SampleScores, sampled, LARGEST_SCORE, SCORE_BITS)


async def server_total(me: Server, rows: int) -> float:
    """Learns G, the sum of all parties' scores, and announces it."""
    # 1. Total
    total = float((await total_sum(rows).collect(me))[0])
    await me.tell_parties(Total(total))
    return total


async def party_total(me: Party, scores: Floats) -> float:
    """Adds its own scores' sum, and is told G."""
    # 1. Total
    await total_sum(len(scores)).contribute(me, scores.sum(keepdims=True))
    total = (await me.server.receive(Total)).score
    if not 0 < total <= LARGEST_SCORE * len(scores) * me.party_count:
        raise me.server.breach("an impossible total score")
    return total


async def announce(me: Server, sample: Rows, new: Rows) -> None:
    """Tells the parties the `new` rows, and the key holder only the size of the whole sample."""
    await me.tell_parties(Sample.of(new))
    await me.key_holder.send(SampleSize(len(sample)))


async def sample_size(me: KeyHolder, draws: int) -> int:
    """The key holder's side of `announce`."""
    sampled = (await me.server.receive(SampleSize)).count
    if sampled > draws:
        raise me.server.breach("a sample larger than the agreed coreset")
    return sampled


def announce_cost(costs: Costs, sampled: int, new: int) -> None:
    costs.note(Sample(b""), costs.parties, payload=4 * new)
    costs.note(SampleSize(sampled))
    costs.wait(1)


async def server_draw(me: Server, rows: int, draws: int, total: float) -> Coreset:
    """Draws rows in proportion to their summed scores, and learns their weights."""
    # 2. Draw
    table = await draw_sum(rows, draws, me.party_count).collect(me)
    drawn = draw.accepted(table.astype(np.int64), me.party_count, draws)
    sample, multiplicities = np.unique(drawn, return_counts=True)
    await announce(me, sample, sample)
    # 3. Weights
    scores = await score_sum(len(sample)).collect(me)
    if not (len(sample) and (scores > 0).all()):
        raise ProtocolError("the draw gave no rows, or a row with no score", "run again")
    return Coreset(sample, draw.importance_weights(multiplicities, scores, total))


async def party_draw(me: Party, scores: Floats, draws: int, total: float) -> Rows:
    """Nominates rows by its scores, is told the sample, and adds its scores of those rows."""
    # 2. Draw
    table = draw_sum(len(scores), draws, me.party_count)
    uniform = me.stream("draw").uniform(2 * table.length)
    await table.contribute(me, draw.nominate(scores, total, me.party_count, uniform).astype(float))
    sample = await receive_sample(me.server, len(scores))
    # 3. Weights
    await score_sum(len(sample)).contribute(me, scores[sample])
    return sample


async def key_holder_draw(me: KeyHolder, offered: Sizes, draws: int) -> None:
    """Opens the three sums under the server's masks."""
    # 1. Total
    await total_sum(offered.rows).open(me)
    # 2. Draw
    await draw_sum(offered.rows, draws, me.party_count).open(me)
    # 3. Weights
    await score_sum(await sample_size(me, draws)).open(me)


def draw_cost(costs: Costs, rows: int, draws: int, sampled: int) -> None:
    total_sum(rows).cost(costs)
    costs.note(Total(1.0), costs.parties)
    costs.wait(1)
    draw_sum(rows, draws, costs.parties).cost(costs)
    announce_cost(costs, sampled, sampled)
    score_sum(sampled).cost(costs)


def _expected(rows: int, draws: int) -> tuple[int, int]:
    return draw.distinct(rows, draws), 0


def by_scores(name: str, score: Score) -> Sampler:
    """The sampler that draws rows in proportion to the sum of the parties' scores."""

    async def server(me: Server, rows: int, draws: int) -> tuple[Coreset, None]:
        """Learns the total, then the sample and its weights."""
        return await server_draw(me, rows, draws, await server_total(me, rows)), None

    async def party(me: Party, data: LocalData, draws: int) -> tuple[Rows, None]:
        """Scores its own rows in the clear, and gives the sample."""
        scores = await to_thread(data.scores, score, me.settings.strength)
        return await party_draw(me, scores, draws, await party_total(me, scores)), None

    def cost(costs: Costs, workload: Workload, draws: int) -> None:
        costs.compute(score, workload.offered.rows * workload.offered.columns)
        draw_cost(costs, workload.offered.rows, draws, workload.final.sizes.sampled)

    return Sampler(
        server,
        party,
        key_holder_draw,
        cost,
        [DECLARATION],
        name=name,
        score=score,
        expected=_expected,
    )
