"""Solves a squared loss, or a surrogate, from the Gram matrix alone."""

from secure_vfl.arrays import Floats
from secure_vfl.crypto.scheme import Integers
from secure_vfl.protocols.mediated.roles import KeyHolder, Party, Server
from secure_vfl.protocols.mediated.trainers import Trainer, gram_pass, noisy_gram
from secure_vfl.protocols.sizes import Sizes
from secure_vfl.protocols.workflow import Fit
from secure_vfl.runtime.costs import Costs


async def server(me: Server, sizes: Sizes, weights: Integers) -> Fit:
    """Opens the Gram matrix under these weights, and solves for the model."""
    return await gram_pass.solve(
        me, sizes, await gram_pass.open_gram(me, gram_pass.Pass(sizes), weights)
    )


async def party(me: Party, sizes: Sizes, block: Floats) -> None:
    """Puts its columns of the sample into the Gram pass."""
    await gram_pass.contribute(me, gram_pass.Pass(sizes), block)


async def key_holder(me: KeyHolder, sizes: Sizes) -> None:
    """Decrypts the matrix under the server's masks."""
    await gram_pass.decrypt(me, gram_pass.Pass(sizes))


def cost(costs: Costs, sizes: Sizes, rounds: int) -> None:
    gram_pass.pass_cost(costs, gram_pass.Pass(sizes))


TRAINER = Trainer(
    server,
    party,
    key_holder,
    cost,
    [gram_pass.DECLARATION],
    name="gram",
    private=noisy_gram.TRAINER,
)
