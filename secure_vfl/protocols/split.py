"""The parties hold out the same test rows, from a key that the server announces."""

from typing import Annotated

import numpy as np
from msgspec import Meta

from secure_vfl.arrays import Rows
from secure_vfl.crypto.randomness import KEY_BYTES, Stream, key_from_seed
from secure_vfl.errors import DataError, ProtocolError
from secure_vfl.net.messages import Message
from secure_vfl.protocols.bill import Bill
from secure_vfl.protocols.roles import Party, Server
from secure_vfl.protocols.sizes import RowCount
from secure_vfl.protocols.views import Declaration, Who

StreamKey = Annotated[bytes, Meta(min_length=KEY_BYTES, max_length=KEY_BYTES)]


class OwnRows(Message, frozen=True):
    count: RowCount


class Split(Message, frozen=True):
    key: StreamKey


DECLARATION = Declaration({Who.SERVER: (OwnRows,), Who.PARTY: (Split,)})


def held_out(rows: int, fraction: float) -> int:
    count = round(rows * fraction)
    if rows - count < 2:
        raise DataError(
            f"{rows} common row(s) leave fewer than two to train on",
            "check the IDs, or lower --test-fraction",
        )
    return count


def split_rows(rows: int, fraction: float, key: bytes) -> tuple[Rows, Rows]:
    """The training rows and the test rows."""
    count = held_out(rows, fraction)
    test, train = np.split(Stream(key).permutation(rows) if count else np.arange(rows), [count])
    return np.sort(train), np.sort(test)


async def count_rows(me: Server) -> int:
    counts = {(await channel.receive(OwnRows)).count for channel in me.parties}
    if len(counts) > 1:
        raise ProtocolError("the parties hold different numbers of rows", "align their IDs first")
    return counts.pop()


async def server(me: Server) -> tuple[int, int]:
    """The numbers of training and test rows."""
    rows = await count_rows(me)
    test_rows = held_out(rows, me.settings.test_fraction)
    saved = me.seat.checkpoint.state
    saved.split_key = saved.split_key or key_from_seed(me.settings.seed, "split")
    await me.tell_parties(Split(saved.split_key))
    return rows - test_rows, test_rows


async def party(me: Party, rows: int) -> tuple[Rows, Rows]:
    await me.server.send(OwnRows(rows))
    return split_rows(rows, me.settings.test_fraction, (await me.server.receive(Split)).key)


def cost(bill: Bill, rows: int) -> None:
    bill.note(OwnRows(rows), bill.parties)
    bill.note(Split(bytes(KEY_BYTES)), bill.parties)
    bill.wait(2)
