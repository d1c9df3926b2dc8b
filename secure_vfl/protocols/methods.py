"""What the rest of the product asks of a protocol or a sampler, whichever program runs it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, cast

from numpy.typing import ArrayLike

from secure_vfl.agreed.settings import Settings
from secure_vfl.coresets.outside import as_score
from secure_vfl.coresets.scores import Score
from secure_vfl.models.families import Family
from secure_vfl.programs import MEDIATED
from secure_vfl.registry import Registry, defined_in

PAPERS = "paper"
"""As a sampler's name, the coreset paper's for the model."""


@dataclass(frozen=True, kw_only=True)
class Sampling:
    name: str = ""
    score: Score | None = None
    """If rows are drawn in proportion to it."""
    fewest_draws: int = 2
    oblivious: bool = False
    """Whether the data has no say in it, as differential privacy needs."""
    needs_classes: bool = False
    """Whether every party must know the labels, as only in a benchmark."""
    shows_labels: bool = False
    """Whether the draw follows the labels so closely that it must stay hidden."""


@dataclass(frozen=True, kw_only=True)
class Method:
    """A choice of `--protocol`."""

    name: str = ""
    program: str = MEDIATED
    supports: Callable[[Family], object] = lambda family: family.quadratic
    fits: str = "squared losses and surrogates"
    """`supports`, in words."""
    draws_by: Callable[[Sampling], object] = lambda sampling: not sampling.shows_labels
    true_loss: bool = False
    """Whether it minimises a family's `loss`, and not its `quadratic`."""
    rounds: Callable[[int], int] | None = None
    """How many to expect for so many features. None for a single pass."""
    tolerance: float = 1e-12
    tolerance_for_squares: float | None = None
    """In its place, where the loss is a square."""
    penalties: tuple[str, ...] = ("l1", "l2")
    takes_l1: Callable[[Family], object] = lambda family: True
    """If that is among them."""
    penalty: str | None = None
    """Its default, where a family allows it. With none, the family's."""
    refines: bool = False
    """Whether passes follow a coreset whose size the user has not given."""
    sampler: str | None = None
    """Its default. With none it trains on all rows, unless the user names one."""
    fewest_draws: int = 0
    options: tuple[str, ...] = ()
    """Those that it takes, of the options that have a `refusal`."""
    private: "Method | None" = None
    """What runs in its place under differential privacy."""


def from_function(name: str, function: Callable[..., ArrayLike]) -> Sampling:
    """A sampler from outside is just a scoring function."""
    return Sampling(name=name, score=as_score(name, function))


def _adopt(name: str, found: Any) -> Method:
    if not isinstance(found, Method):
        raise TypeError("it is no Trainer")
    return replace(found, name=name)


def _ours(folder: str, kind: type[Any]) -> dict[str, object]:
    """A module that defines a named one is found without being listed."""
    mediated, sealed = (f"{__package__}.{x}" for x in (f"mediated.{folder}", "sealed"))
    return defined_in(mediated, kind) | defined_in(sealed, kind)


SAMPLERS = Registry(
    "sampler", "secure_vfl.samplers", partial(_ours, "samplers", Sampling), from_function
)
METHODS = Registry("protocol", "secure_vfl.trainers", partial(_ours, "trainers", Method), _adopt)


def sampling_for(settings: Settings) -> Sampling:
    """Of a job that has a coreset."""
    return SAMPLERS[cast(str, settings.sampler)]


def drawn_by_the_data(settings: Settings) -> bool:
    return settings.coreset != "none" and not sampling_for(settings).oblivious


def method_for(settings: Settings) -> Method:
    method = METHODS[settings.protocol]
    return method.private if settings.private and method.private else method
