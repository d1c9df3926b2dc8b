"""What the clients of a horizontal federation must agree on."""

from secure_vfl.errors import require_choice, require_range
from secure_vfl.horizontal.pruning import CENTRES, PRUNERS
from secure_vfl.settings import CommonSettings


class HorizontalSettings(CommonSettings, frozen=True, kw_only=True):
    """For clients that hold different rows with the same columns."""

    prune: str = "fedcs"
    pf: float = 0.5
    pl: float = 0.1
    beta: float = 0.5
    centres: str = "mean"
    hidden: int = 64
    """Zero makes the model softmax regression."""
    warmup_rounds: int = 4
    warmup_epochs: int = 5
    rounds: int = 50
    """After the warm-up."""
    epochs: int = 2
    learning_rate: float = 0.1

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("pruning method", self.prune, PRUNERS)
        require_choice("kind of centre", self.centres, CENTRES)
        for name in ("pf", "pl"):
            require_range(name, 0 <= getattr(self, name) < 1, "from 0 to below 1")
        require_range("beta", 0 <= self.beta <= 1, "from 0 to 1")
        require_range("learning_rate", 0 < self.learning_rate <= 100, "above 0, up to 100")
        require_range("hidden", 0 <= self.hidden <= 4096, "from 0 to 4096")
        for name in ("warmup_rounds", "warmup_epochs", "rounds", "epochs"):
            holds = 1 <= getattr(self, name) <= 10_000
            require_range(name, holds, "from 1 to 10,000")
