"""Federated averaging with FedCS pruning, for clients that hold different rows."""

import threading
import warnings
from asyncio import to_thread
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from secure_vfl.agreed.job import AnyJob
from secure_vfl.arrays import Floats, Rows
from secure_vfl.errors import DataError
from secure_vfl.horizontal import pruning
from secure_vfl.horizontal.network import Network
from secure_vfl.horizontal.settings import HorizontalSettings
from secure_vfl.net.channel import Channel
from secure_vfl.net.messages import Encrypted, Message
from secure_vfl.protocols.mediated import keys, secure_sum
from secure_vfl.protocols.mediated.roles import KeyHolder, Party, Role, Server
from secure_vfl.protocols.mediated.secure_sum import SecureSum
from secure_vfl.runtime import cases
from secure_vfl.runtime.costs import Costs
from secure_vfl.runtime.views import Declaration, Leak, Stake, When, Who
from secure_vfl.tables.sheets import MAX_ROWS

UPDATE_BOUND, UPDATE_BITS = 100.0, 24
_ONE_AT_A_TIME = threading.Lock()  # Clients in one process would only fight over the GIL.


class Moments(Encrypted, frozen=True):
    """A client's counts and totals of each column, or its squared deviations."""


class RowTotal(Encrypted, frozen=True):
    """A client's number of rows."""


class Update(Encrypted, frozen=True):
    """A client's change to the model, times its share of the rows."""


class ClassSums(Encrypted, frozen=True):
    """A client's count and total of features in each class."""


class Numbers(Message, frozen=True):
    """Whatever the server announces at this step."""

    data: bytes


class OwnCentres(Message, frozen=True):
    data: bytes


def _centres(job: AnyJob) -> str:
    return str(job.settings.centres) if job.settings.prune == "fedcs" else ""


NO_CENTRES = "Use another --prune."
DECLARATION = Declaration(
    {Who.SERVER: (Moments, RowTotal, Update, ClassSums, OwnCentres), Who.PARTY: (Numbers,)},
    Leak(
        "horizontal-sizes",
        Who.EVERYONE,
        Stake.SIZES,
        "the columns, the classes, the model's size and the rounds",
        worst="What kinds of data the clients hold.",
    ),
    Leak(
        "filled-cells",
        Who.SERVER,
        Stake.SIZES,
        "how many cells of each column are filled, over all clients",
        worst="How complete the data is.",
    ),
    Leak(
        "moments",
        Who.SERVER | Who.PARTY,
        Stake.TOTALS,
        "each column's mean and spread, and the rows before and after pruning, over all clients",
        worst="If a column has only one or two filled cells, their values.",
    ),
    Leak(
        "averaged-models",
        Who.SERVER | Who.PARTY,
        Stake.RECORDS,
        "the averaged model after every round",
        worst="A model's changes can show much about the rows, most of all about a class that has "
        "few rows or that only one client holds.",
    ),
    Leak(
        "other-client",
        Who.PARTY,
        Stake.RECORDS,
        "the other client's own part of every sum and of every round's model",
        worst="What the other entries allow, known to be about that client's rows.",
        remedy="No option removes it. It takes a third client.",
        when=cases.TWO_PARTIES,
    ),
    Leak(
        "class-sizes",
        Who.SERVER,
        Stake.SIZES,
        "each class's size",
        worst="How rare each class is.",
        remedy=NO_CENTRES,
        when=When("--prune fedcs with --centres mean", lambda job: _centres(job) == "mean"),
    ),
    Leak(
        "class-centres",
        Who.SERVER | Who.PARTY,
        Stake.RECORDS,
        "each class's centre over all clients",
        worst="If one client holds the class, the centre is that client's own. If one row does, "
        "it is that row's features.",
        remedy=NO_CENTRES,
        when=When("--prune fedcs", _centres),
    ),
    Leak(
        "client-centres",
        Who.SERVER,
        Stake.RECORDS,
        "EACH CLIENT'S CLASS CENTRES, and so which classes it holds",
        worst="Where a client has one row of a class, that row's features.",
        remedy="Use --centres mean.",
        when=When("--prune fedcs with --centres median", lambda job: _centres(job) == "median"),
    ),
)
DECLARATIONS = [keys.DECLARATION, secure_sum.DECLARATION, DECLARATION]


class Plan(NamedTuple):
    """The public numbers, and the sums that follow from them."""

    settings: HorizontalSettings
    network: Network

    @property
    def centres_shape(self) -> tuple[int, int]:
        return self.network.classes, self.network.hidden or self.network.inputs

    @property
    def totals(self) -> SecureSum:
        return SecureSum(Moments, 2 * self.network.inputs, 2.0**60, 40)

    @property
    def squares(self) -> SecureSum:
        return SecureSum(Moments, self.network.inputs, 2.0**76, 32)

    @property
    def rows(self) -> SecureSum:
        return SecureSum(RowTotal, 1, MAX_ROWS, 0)

    @property
    def update(self) -> SecureSum:
        return SecureSum(Update, self.network.size, UPDATE_BOUND, UPDATE_BITS)

    @property
    def class_sums(self) -> SecureSum:
        classes, width = self.centres_shape
        return SecureSum(ClassSums, classes * (width + 1), 2.0**40, 24)

    @property
    def centres(self) -> str:
        return self.settings.centres if self.settings.prune == "fedcs" else ""


class Model(NamedTuple):
    network: Network
    mean: Floats
    scale: Floats
    history: list[Floats]
    """The parameters after each round, the warm-up included."""

    def scaled(self, x: Floats) -> Floats:
        return _scaled(x, self.mean, self.scale)

    def predict(self, x: Floats) -> Rows:
        return self.network.predict(self.history[-1], self.scaled(x))


class Effort(NamedTuple):
    kept: Rows
    gradients: int
    """How many times it took one row's gradient."""


def _scaled(x: Floats, mean: Floats, scale: Floats) -> Floats:
    return np.nan_to_num((x - mean) / scale)  # An empty cell gets its column's mean.


def _generator(me: Role) -> np.random.Generator:
    return np.random.default_rng(me.stream("training").words(4))


async def _announce(me: Server, values: Floats, precision: str = "<f8") -> Floats:
    await me.tell_parties(Numbers(values.astype(precision).tobytes()))
    return values


async def _receive(
    channel: Channel, count: int, precision: str = "<f8", kind: type[Numbers | OwnCentres] = Numbers
) -> Floats:
    data = (await channel.receive(kind)).data
    if len(data) != count * np.dtype(precision).itemsize:
        raise channel.breach("a vector of the wrong length")
    return np.frombuffer(data, precision).astype(float)


async def _server_centres(me: Server, plan: Plan) -> Floats:
    classes, width = plan.centres_shape
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # No rows: NaN.
        if plan.centres == "median":
            own = [await _receive(c, classes * width, kind=OwnCentres) for c in me.parties]
            return np.asarray(np.nanmedian(own, axis=0))
    sums = (await plan.class_sums.collect(me)).reshape(classes, -1)
    return np.asarray(sums[:, 1:] / np.where(sums[:, :1] > 0, sums[:, :1], np.nan))


async def server(me: Server, plan: Plan) -> Model:
    """Averages the clients' updates round by round, and ends with the model."""
    me.meter.enter("scaling", "means and spreads")
    # 1. Scaling
    filled, sums = (await plan.totals.collect(me)).reshape(2, -1)
    mean = await _announce(me, sums / np.maximum(filled, 1))
    spread = np.sqrt(await plan.squares.collect(me) / np.maximum(filled, 1))
    scale = await _announce(me, np.where(spread > 0, spread, 1))
    history = [plan.network.initial(_generator(me))]

    async def average(phase: str, rounds: int) -> None:
        me.meter.enter(phase, "counting rows")
        await _announce(me, await plan.rows.collect(me))
        for number in range(rounds):
            me.meter.report(f"round {number + 1} of {rounds}")
            await _announce(me, history[-1], "<f4")
            history.append((history[-1] + await plan.update.collect(me)).astype(np.float32))

    # 2. Warm-up
    await average("warm-up", plan.settings.warmup_rounds)
    me.meter.enter("prune", "scoring rows")
    await _announce(me, history[-1], "<f4")
    if plan.centres:
        # 3. Centres
        await _announce(me, await _server_centres(me, plan))
    # 5. Training
    await average("train", plan.settings.rounds)
    await _announce(me, history[-1], "<f4")
    return Model(plan.network, mean, scale, history[1:])


async def _client_centres(me: Party, plan: Plan, features: Floats, y: Rows) -> Floats:
    classes, width = plan.centres_shape
    own = pruning.class_centres(features, y, classes)
    if plan.centres == "median":
        await me.server.send(OwnCentres(own.astype("<f8").tobytes()))
    else:
        counts = np.bincount(y, minlength=classes)[:, None]
        await plan.class_sums.contribute(
            me, np.hstack([counts, counts * np.nan_to_num(own)]).ravel()
        )
    return (await _receive(me.server, classes * width)).reshape(classes, width)


async def client(me: Party, plan: Plan, x: Floats, y: Rows) -> Effort:
    """Trains on its own rows, prunes them once after the warm-up, and says which it kept."""
    settings, network, rng = plan.settings, plan.network, _generator(me)
    # 1. Scaling
    await plan.totals.contribute(me, np.append((~np.isnan(x)).sum(0), np.nansum(x, axis=0)))
    mean = await _receive(me.server, network.inputs)
    await plan.squares.contribute(me, np.nansum((x - mean) ** 2, axis=0))
    x = _scaled(x, mean, await _receive(me.server, network.inputs)).astype(np.float32)
    correct = []

    def local_update(start: Floats, x: Floats, y: Rows, epochs: int, watched: bool) -> Floats:
        flat: NDArray[Any] = start.astype(np.float32)  # As it was sent, and twice as quick.
        with _ONE_AT_A_TIME:
            for _ in range(epochs):
                network.epoch(flat, x, y, settings.learning_rate, rng)
                correct.extend([network.predict(flat, x) == y] if watched else [])
        if not (np.abs(flat - start) <= UPDATE_BOUND).all():
            raise DataError(f"{me.name}: local training diverged", "lower ⟨learning_rate⟩")
        return np.asarray(flat - start)

    async def average(x: Floats, y: Rows, rounds: int, epochs: int, watched: bool) -> None:
        await plan.rows.contribute(me, np.array([float(len(y))]))
        share = len(y) / (await _receive(me.server, 1))[0]
        for _ in range(rounds):
            start = await _receive(me.server, network.size, "<f4")
            update = await to_thread(local_update, start, x, y, epochs, watched)
            await plan.update.contribute(me, share * update)

    # 2. Warm-up
    await average(x, y, settings.warmup_rounds, settings.warmup_epochs, watched=True)
    flat = await _receive(me.server, network.size, "<f4")
    features = network.features(flat, x)
    # 3. Centres
    centres = await _client_centres(me, plan, features, y) if plan.centres else np.empty(0)
    right, luck = np.array(correct, float), rng.random(len(y))
    evidence = pruning.Evidence(features, y, centres, *network.difficulty(flat, x, y), right, luck)
    shares = settings.pf, settings.pl, settings.beta
    # 4. Pruning
    kept = await to_thread(pruning.prune, settings.prune, evidence, *shares)
    # 5. Training
    await average(x[kept], y[kept], settings.rounds, settings.epochs, watched=False)
    await _receive(me.server, network.size, "<f4")
    warm_up = len(y) * settings.warmup_rounds * settings.warmup_epochs
    return Effort(kept, warm_up + len(kept) * settings.rounds * settings.epochs)


def _sums(plan: Plan, rounds: int) -> list[SecureSum]:
    """In order, up to that many rounds, the warm-up included."""
    warm_up = plan.settings.warmup_rounds
    sums = [plan.totals, plan.squares, plan.rows, *[plan.update] * min(rounds, warm_up)]
    if rounds > warm_up:
        sums += [plan.class_sums] * (plan.centres == "mean")
        sums += [plan.rows, *[plan.update] * (rounds - warm_up)]
    return sums


async def key_holder(me: KeyHolder, plan: Plan) -> None:
    """Opens every sum under the server's mask."""
    for each in _sums(plan, plan.settings.warmup_rounds + plan.settings.rounds):
        await each.open(me)


def cost(costs: Costs, plan: Plan, rounds: int) -> None:
    """Until the clients hold the model of that round."""
    keys.cost(costs)
    for each in _sums(plan, rounds):
        each.cost(costs)
    pruned, centres = rounds > plan.settings.warmup_rounds, 8 * int(np.prod(plan.centres_shape))
    announced = [8 * plan.network.inputs] * 2 + [8] * (1 + pruned)
    announced += [4 * plan.network.size] * (rounds + 1 + pruned)
    announced += [centres] * (pruned * {"": 0, "mean": 1, "median": 2}[plan.centres])
    for payload in announced:
        costs.note(Numbers(b""), costs.parties, payload)
