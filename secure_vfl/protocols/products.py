"""The second half of a round: each party multiplies an encrypted vector by its own columns."""

import numpy as np

from secure_vfl.arrays import Floats
from secure_vfl.crypto.fixed_point import dequantise
from secure_vfl.crypto.scheme import Layout
from secure_vfl.net.messages import Encrypted
from secure_vfl.protocols.bill import Bill
from secure_vfl.protocols.roles import KeyHolder, Server
from secure_vfl.protocols.secure_sum import open_masked, reveal, reveal_cost
from secure_vfl.protocols.sizes import Sizes
from secure_vfl.protocols.views import Declaration, Who


class WeightedResiduals(Encrypted, frozen=True):
    pass


class GradientPart(Encrypted, frozen=True):
    pass


DECLARATION = Declaration({Who.PARTY: (WeightedResiduals,), Who.SERVER: (GradientPart,)})


async def collect(me: Server, layouts: list[Layout], fraction_bits: int) -> Floats:
    """Opens each party's product, and stacks them."""
    parts = [
        await reveal(me, me.cipher, await me.cipher.receive(channel, GradientPart, layout))
        for channel, layout in zip(me.parties, layouts, strict=True)
    ]
    return me.sees(GradientPart, dequantise(np.concatenate(parts), fraction_bits))


async def open_all(me: KeyHolder, layouts: list[Layout]) -> None:
    for layout in layouts:
        await open_masked(me, me.cipher, layout)


def block_cost(bill: Bill, sizes: Sizes, block: Layout, layouts: list[Layout], bits: int) -> None:
    """Weighing one block of rows, sending it on, and multiplying it by factors of `bits` bits."""
    bill.weigh(block, sizes.weight_bits, sizes.rows / sizes.sampled)
    bill.send(bill.cipher, WeightedResiduals, block, bill.parties)
    for layout in layouts:
        bill.multiply(block, layout.rows, bits)
    bill.wait(1)


def cost(bill: Bill, layouts: list[Layout]) -> None:
    bill.wait(1)
    for layout in layouts:
        bill.work(bill.cipher, "conceal", layout)
        bill.send(bill.cipher, GradientPart, layout)
        reveal_cost(bill, bill.cipher, layout, "encrypt")
