"""The test rows, which all parties hold out alike, and the sizes that they tell each other."""

from typing import Annotated, NamedTuple

import numpy as np
from msgspec import Meta

from secure_vfl.agreed.settings import Settings
from secure_vfl.arrays import Rows
from secure_vfl.crypto.randomness import KEY_BYTES, Stream, key_from_seed
from secure_vfl.errors import DataError, ProtocolError
from secure_vfl.net.messages import Message
from secure_vfl.protocols.listener import announced, collected
from secure_vfl.protocols.roles import BaseRole
from secure_vfl.protocols.sizes import MAX_FEATURES, RowCount, Width
from secure_vfl.runtime.costs import Costs
from secure_vfl.runtime.views import Declaration, Leak, Stake, When, Who
from secure_vfl.tables.cells import Flags
from secure_vfl.tables.columns.labels import Labels

VALIDATION_FRACTION = 0.2  # Of the rows that are no test rows.
StreamKey = Annotated[bytes, Meta(min_length=KEY_BYTES, max_length=KEY_BYTES)]


class OwnRows(Message, frozen=True):
    count: RowCount


class Split(Message, frozen=True):
    key: StreamKey


class TestRows(Message, frozen=True):
    bits: bytes
    """One for each common row."""


class OwnWidth(Message, frozen=True):
    columns: Width


SIZES = Leak(
    "sizes",
    Who.EVERYONE,
    Stake.SIZES,
    "the number of rows, of each party's columns, and of rounds and passes",
    worst="How many of each party's columns and levels are too rare to be used.",
)
OUT_OF_TIME = Declaration(
    {Who.SERVER | Who.FEATURE_PARTY: (TestRows,)},
    Leak(
        "test-period",
        Who.FEATURE_PARTY,
        Stake.ROWS,
        "for each common row, whether the label party dates it after the cut-off; not the date",
        brief="which of the common people came after some date",
        worst="That a named person is a recent customer of the label party. If the date follows "
        "from the outcome, as that of a default does, it shows the label too.",
        remedy="Cut by a date that was fixed before the outcome, or leave out --test-after.",
        metrics=("auc",),
    ),
    when=When("--test-after", lambda job: job.settings.out_of_time),
)


def check_width(columns: int) -> None:
    if columns > MAX_FEATURES + 1:
        raise DataError(
            f"the parties have {columns - 1:,} features, and the limit is {MAX_FEATURES:,}",
            "leave some columns out with ⟨drop⟩",
        )


def held_out(rows: int, fraction: float) -> int:
    count = round(rows * fraction)
    if rows - count < 2:
        raise DataError(
            f"{rows} common row(s) leave fewer than two to train on",
            "check the IDs, or lower ⟨test_fraction⟩",
        )
    return count


def apart(rows: int, settings: Settings, later: Flags | None = None) -> tuple[int, int]:
    """Of all the common rows, how many choose λ, and how many are test rows."""
    test = held_out(rows, settings.test_fraction) if later is None else int(later.sum())
    return max(1, held_out(rows - test, VALIDATION_FRACTION)) if settings.lambdas else 0, test


def split_rows(rows: int, fraction: float, key: bytes) -> tuple[Rows, Rows]:
    """The training rows and the test rows."""
    count, words = held_out(rows, fraction), Stream(key).words(rows)
    test = words < np.partition(words, count)[count]
    return np.flatnonzero(~test), np.flatnonzero(test)


class Partition(NamedTuple):
    train: Rows
    validation: Rows
    test: Rows

    @classmethod
    def out_of_time(
        cls, later: Flags, settings: Settings, key: bytes, people: Rows | None
    ) -> "Partition":
        """The rows that choose λ are drawn from the earlier ones, person by person."""
        earlier, count = np.flatnonzero(~later), apart(len(later), settings, later)[0]
        each = earlier if people is None else people[earlier]
        order = earlier[
            np.argsort(Stream(key).permutation(int(each.max()) + 1)[each], kind="stable")
        ]
        return cls(np.sort(order[count:]), np.sort(order[:count]), np.flatnonzero(later))

    @classmethod
    def of(
        cls, rows: int, settings: Settings, key: bytes, people: Rows | None = None
    ) -> "Partition":
        """The test rows are the same whether or not λ is a list."""
        if people is not None:
            # Each person's rows stay together, but for the one at whom a part's share ends.
            order = np.argsort(
                Stream(key).permutation(int(people.max()) + 1)[people], kind="stable"
            )
            test, validation, train = map(
                np.sort, np.split(order, np.cumsum(apart(rows, settings)[::-1]))
            )
            return cls(train, validation, test)
        (train, test), (count, _) = (
            split_rows(rows, settings.test_fraction, key),
            apart(rows, settings),
        )
        if not count:
            return cls(train, train[:0], test)
        chosen = Stream(key, nonce=1).permutation(len(train))[:count]
        return cls(np.delete(train, chosen), np.sort(train[chosen]), test)


async def count_rows(me: BaseRole, rows: int | None = None) -> int:
    """The number of aligned rows. The listener goes on only if every party has as many."""
    counts = await collected(me, OwnRows, None if rows is None else OwnRows(rows))
    if len(set(counts)) > 1:
        raise ProtocolError("the parties hold different numbers of rows", "align their IDs first")
    return counts[0].count if counts else rows or 0


async def split_key(me: BaseRole, rows: int | None = None) -> tuple[int, bytes]:
    """The number of rows, and the key by which every party holds out the same."""
    # 1. Count
    rows, chosen = await count_rows(me, rows), None
    # 2. Split
    if me.listens:
        if not me.settings.out_of_time:
            apart(rows, me.settings)  # It refuses too few.
        saved = me.context.checkpoint.state
        saved.split_key = saved.split_key or key_from_seed(me.settings.seed, "split")
        chosen = Split(saved.split_key)
    return rows, (await announced(me, Split, chosen)).key


async def later_rows(me: BaseRole, rows: int, labels: Labels | None = None) -> Flags | None:
    """If the test is out of time, the label party tells the others its rows."""
    if not me.settings.out_of_time:
        return None
    if labels and labels.later is not None:
        if not 0 < (count := int(labels.later.sum())) < rows - 1:
            cause = f"{count:,} of the {rows:,} common rows are after the date of ⟨test_after⟩"
            raise DataError(cause, "choose one that leaves rows on both sides")
        for channel in me.onward:
            await channel.send(TestRows(np.packbits(labels.later).tobytes()))
        return labels.later
    *partners, source = me.onward
    message = await source.receive(TestRows)
    later = np.unpackbits(np.frombuffer(message.bits, np.uint8)).view(bool)[:rows]
    if len(message.bits) != -(-rows // 8) or later.sum() > rows - 2:
        raise source.breach("test rows that do not fit the common rows")
    for channel in partners:
        await channel.send(message)
    return later


def split_cost(costs: Costs, rows: int, senders: int) -> None:
    if costs.settings.out_of_time:
        costs.note(TestRows(bytes(-(-rows // 8))), senders)
    costs.note(OwnRows(rows), senders)
    costs.note(Split(bytes(KEY_BYTES)), senders)
    costs.wait(2)
