"""What the clients of a horizontal federation must agree on."""

from typing import Annotated

from secure_vfl.agreed.settings import CommonSettings
from secure_vfl.horizontal.pruning import CENTRES, PRUNERS
from secure_vfl.options import Option, Options, Range
from secure_vfl.programs import MAX_PARTIES

_SHARE, _COUNT = Range(0, 1, below=True), Range(1, 10_000)


class Dealing(Options, frozen=True, kw_only=True):
    """How a single table is dealt out for a trial."""

    clients: Annotated[
        int, Option("How many share a single FILE.", "N", within=Range(2, MAX_PARTIES))
    ] = 10
    alpha: Annotated[
        float,
        Option("The Dirichlet split's; lower is more skewed.", "X", within=Range(1e-3, 10**6)),
    ] = 0.1


class HorizontalSettings(CommonSettings, frozen=True, kw_only=True):
    """For clients that hold different rows with the same columns."""

    prune: Annotated[str, Option("How each client thins its rows.", choices=PRUNERS)] = "fedcs"
    pf: Annotated[float, Option("The share dropped from each large class.", "X", within=_SHARE)] = (
        0.5
    )
    pl: Annotated[float, Option("The share then dropped from all.", "X", within=_SHARE)] = 0.1
    beta: Annotated[
        float, Option("A large class has this share of the largest.", "X", within=Range(0, 1))
    ] = 0.5
    centres: Annotated[
        str, Option("The median shows the server each client's.", choices=CENTRES)
    ] = "mean"
    hidden: Annotated[
        int, Option("Hidden units; 0 for softmax regression.", "N", within=Range(0, 4096))
    ] = 64
    warmup_rounds: Annotated[int, Option("Rounds before pruning.", "N", within=_COUNT)] = 4
    warmup_epochs: Annotated[int, Option("Local epochs in each.", "N", within=_COUNT)] = 5
    rounds: Annotated[int, Option("Rounds after pruning.", "N", within=_COUNT)] = 50
    epochs: Annotated[int, Option("Local epochs in each.", "N", within=_COUNT)] = 2
    learning_rate: Annotated[
        float, Option("Of the local steps.", "X", within=Range(0, 100, above=True))
    ] = 0.1
