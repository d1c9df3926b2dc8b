"""The true logistic loss. The key holder evaluates it on margins that are shuffled and flipped.

The loss is log(2·cosh(v/2)) - (y - ½)·v. The first term is even and its slope σ(v) - ½ is odd,
so a random sign can be taken off under encryption. The second term comes from one Gram pass.
"""

from asyncio import to_thread
from types import ModuleType

import numpy as np

from secure_vfl.agreed.settings import COARSE_STEP, Settings
from secure_vfl.arrays import Floats
from secure_vfl.crypto.fixed_point import dequantise, quantise
from secure_vfl.crypto.randomness import KEY_BYTES, fresh_key
from secure_vfl.crypto.scheme import Integers
from secure_vfl.models.bulk import halvings_to_bulk
from secure_vfl.models.optimisers import ScaledBfgs
from secure_vfl.net.messages import Message
from secure_vfl.protocols.mediated import trainers
from secure_vfl.protocols.mediated.roles import KeyHolder, Party, Server
from secure_vfl.protocols.mediated.trainers import (
    Trainer,
    encrypted_round,
    gram_pass,
    iteration,
    lean_round,
)
from secure_vfl.protocols.mediated.trainers.margins import (
    FEATURE_BITS,
    Shuffle,
    Shuffling,
    computed,
)
from secure_vfl.protocols.sizes import Sizes
from secure_vfl.protocols.workflow import Fit
from secure_vfl.runtime.costs import Costs
from secure_vfl.runtime.views import Declaration, Leak, Stake, When, Who

USUAL_ROUNDS, MOST_KEPT_BYTES = 15, 1 << 32
FORMS = {"lean": lean_round, "encrypted": encrypted_round}
AtServer = lean_round.AtServer | encrypted_round.AtServer
AtParty = lean_round.AtParty | encrypted_round.AtParty
AtKeyHolder = lean_round.AtKeyHolder | encrypted_round.AtKeyHolder


class Bulks(Message, frozen=True):
    halvings: bytes
    """One for each of a party's columns: see `halvings_to_bulk`."""


EXACT = When(
    "--margin-step below 0.0625", lambda job: (job.settings.margin_step or 0) < COARSE_STEP
)
DECLARATION = Declaration(
    {Who.PARTY: (Shuffle,), Who.SERVER: (Bulks,)},
    Leak(
        "losses",
        Who.SERVER,
        Stake.TOTALS,
        "the loss and its gradient in every round",
        worst="More sums over the rows, in which a row that the model fits badly stands out.",
        remedy="Use --protocol gram, which makes a single pass.",
    ),
    Leak(
        "extreme-columns",
        Who.SERVER,
        Stake.TOTALS,
        "which columns owe nearly all their spread to a few extreme values, and roughly how much",
        worst="That some of the rows trained on have such a value, but not which rows.",
        remedy="Use --bins, or cap the extreme values.",
    ),
    Leak(
        "margins",
        Who.KEY_HOLDER,
        Stake.ROWS,
        "in every round, the size of each row's margin (its score under that round's model), with "
        "no sign and in a fresh order",
        brief="how large the scores are, but not whose",
        worst="It can follow a row from one round to the next once the model moves little, and "
        "equal sizes show how many rows are alike. It does not learn whose rows they are.",
        remedy="Use --protocol gram. --margin-step blurs the sizes, and a looser --tol stops "
        "sooner.",
        metrics=("share_linked",),
    ),
    Leak(
        "exact-margins",
        Who.KEY_HOLDER,
        Stake.RECORDS,
        "the margins' sizes so precisely that it can work out which categories went into each",
        brief="whole records without names, from exact scores",
        worst="Where the columns are categories, or numbers whose values often repeat, most of "
        "the rows trained on, without IDs or labels. It takes some knowledge of the table to name "
        "the columns and levels.",
        remedy="Use --margin-step 0.0625, the default, which rounds each party's part of a margin.",
        when=EXACT,
        metrics=("records_from_margins",),
    ),
    when=When("--protocol shuffled"),
)


def form_for(settings: Settings, sizes: Sizes, rounds: int = USUAL_ROUNDS) -> ModuleType:
    """The lean form sends the columns once. That must fit memory, and repay its traffic."""
    if settings.round_form:
        return FORMS[settings.round_form]
    parties, width = len(sizes.widths), lean_round.share_width(sizes)
    rounds = min(rounds, USUAL_ROUNDS)
    # Bytes a row. A ciphertext counts as Paillier's, so that every scheme takes the same steps.
    lean = width * (parties * sizes.columns + rounds * (parties + 5))
    encrypted = rounds * (parties + 1) * settings.key_bits // 4
    fitting = lean_round.kept_bytes(sizes) <= MOST_KEPT_BYTES
    return lean_round if fitting and lean <= encrypted else encrypted_round


def rounding_noise(me: Server) -> float:
    return me.party_count * (me.settings.margin_step or 0) ** 2 / 24  # Half its variance.


async def server_rounds(form: AtServer, linear: Floats, optimiser: ScaledBfgs) -> Fit:
    """Chooses each round's order and signs, gets the loss and the gradient, and takes a step.

    For the logistic loss, `linear` is -XᵀW(y - ½).
    """
    me, sizes = form.me, form.sizes

    async def evaluate() -> tuple[float, Floats]:
        # 1. Shuffle
        await me.tell_parties(shuffle := Shuffle(fresh_key()))
        even, slopes = await form.round(
            await computed(sizes, Shuffling.of, shuffle.key, sizes.sampled)
        )
        gradient = slopes + linear
        # With rounded margins the key holder sent each tangent's height at zero: add its rise.
        rise = gradient if me.settings.margin_step else linear
        return even + float(rise @ optimiser.point), gradient

    return await iteration.optimise(me, sizes, optimiser, evaluate)


async def server(me: Server, sizes: Sizes, weights: Integers) -> Fit:
    """Starts from the loss's expansion at zero, which the Gram matrix gives."""
    # 0. Gram pass
    matrix = await gram_pass.open_gram(me, gram_pass.Pass(sizes, FEATURE_BITS), weights)
    at_zero, linear, hessian = gram_pass.expand_at_zero(matrix, trainers.squared_loss(me.settings))
    penalty = trainers.penalty_for(me.settings, sizes)
    optimiser = ScaledBfgs(at_zero, linear, hessian, penalty, me.settings.tol, rounding_noise(me))
    form = await form_for(me.settings, sizes).AtServer.start(me, sizes, weights)
    optimiser.bulk = await receive_bulks(me, sizes)
    if start := me.saved.start:
        optimiser.point = np.array(start)
    fit = await server_rounds(form, linear, optimiser)
    checked = me.settings.refine and sizes.sampled == sizes.rows  # Every round was a pass.
    return fit._replace(gap=optimiser.gap) if checked else fit


async def receive_bulks(me: Server, sizes: Sizes) -> Floats:
    """For each column, the share of its spread that is not due to its most extreme values."""
    found: list[int] = []
    for channel, width in zip(me.parties, sizes.widths, strict=True):
        if len(halvings := (await channel.receive(Bulks)).halvings) != width:
            raise channel.breach("the wrong number of bulks")
        found += halvings
    return np.exp2(-np.array(found, np.float64))


async def party(me: Party, sizes: Sizes, block: Floats) -> None:
    """Puts its columns into the Gram pass, and then into each round."""
    # 0. Gram pass
    await gram_pass.contribute(me, gram_pass.Pass(sizes, FEATURE_BITS), block)
    await party_rounds(await party_start(form_for(me.settings, sizes), me, sizes, block), block)


async def party_start(form: ModuleType, me: Party, sizes: Sizes, block: Floats) -> AtParty:
    """Sends whatever the form of the rounds needs beforehand."""
    x = await to_thread(quantise, block[:, : sizes.widths[me.place]], FEATURE_BITS)
    started: AtParty = await form.AtParty.start(me, sizes, x)
    return started


async def party_rounds(form: AtParty, block: Floats) -> None:
    """Works out its part of the margins at each point that the server announces."""
    me, sizes = form.me, form.sizes
    columns = block[:, : sizes.widths[me.place]]
    await me.server.send(Bulks(bytes(await to_thread(lambda: [*map(halvings_to_bulk, columns.T)]))))
    x = dequantise(quantise(columns, FEATURE_BITS), FEATURE_BITS)
    # 1. Shuffle
    async for q in iteration.points(me, sizes):
        key = (await me.server.receive(Shuffle)).key
        await form.round(await computed(sizes, Shuffling.of, key, sizes.sampled), x @ q)


async def key_holder(me: KeyHolder, sizes: Sizes) -> None:
    """Decrypts the Gram matrix under the server's masks, and then serves each round."""
    # 0. Gram pass
    await gram_pass.decrypt(me, gram_pass.Pass(sizes, FEATURE_BITS))
    await key_holder_rounds(await form_for(me.settings, sizes).AtKeyHolder.start(me, sizes))


async def key_holder_rounds(form: AtKeyHolder) -> None:
    async for _ in iteration.rounds(form.me):
        await form.round()


def cost(costs: Costs, sizes: Sizes, rounds: int) -> None:
    gram_pass.pass_cost(costs, gram_pass.Pass(sizes, FEATURE_BITS))
    rounds_cost(form_for(costs.settings, sizes), costs, sizes, rounds)


def rounds_cost(form: ModuleType, costs: Costs, sizes: Sizes, rounds: int) -> None:
    form.start_cost(costs, sizes)
    for width in sizes.widths:
        costs.note(Bulks(bytes(width)))
    with iteration.each_round(costs, sizes, rounds):
        costs.note(Shuffle(bytes(KEY_BYTES)), costs.parties)
        form.round_cost(costs, sizes)


TRAINER = Trainer(
    server,
    party,
    key_holder,
    cost,
    [own.DECLARATION for own in (gram_pass, iteration, *FORMS.values())] + [DECLARATION],
    name="shuffled",
    supports=lambda family: family.quadratic and family.even_part,
    fits="the logistic loss, and others with its symmetry",
    true_loss=True,
    rounds=lambda _: USUAL_ROUNDS,
    tolerance=1e-3,  # Loose on purpose: once the model stands still, the key holder can link rows.
    pilot_tolerance=1e-2,
    starts_warm=True,
    options=("margin_step", "refine", "round_form"),
    feature_bits=FEATURE_BITS,
)
