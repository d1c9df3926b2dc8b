"""One run of federated averaging with pruning. It has no cipher; its bytes are computed."""

from functools import lru_cache
from typing import Any

import msgspec
from msgspec import structs

from secure_vfl.crypto.registry import PLAIN
from secure_vfl.horizontal import protocol
from secure_vfl.horizontal.examples import Examples, examples_in
from secure_vfl.horizontal.runner import train
from secure_vfl.horizontal.settings import Dealing, HorizontalSettings
from secure_vfl.lab.bench.cells import Cell, Row
from secure_vfl.lab.bench.sources import Source
from secure_vfl.lab.planning.forecast import no_costs

TUNING = "beta", "warmup_rounds", "warmup_epochs", "learning_rate"


@lru_cache(maxsize=1)
def _examples(encoded: bytes) -> tuple[list[Examples], list[str], list[str]]:
    source = msgspec.msgpack.decode(encoded, type=Source)
    return examples_in([source.sheet()], source.reading)


class HorizontalCell(Cell, frozen=True, kw_only=True):
    source: Source
    options: dict[str, Any]
    clients: int = Dealing().clients
    alpha: float = Dealing().alpha
    target: float = 0.9
    """The accuracy whose cost in bytes is reported."""

    @property
    def group(self) -> tuple[str, int]:
        return self.source.name, 0

    def settings(self) -> HorizontalSettings:
        return HorizontalSettings.parse({**self.options, "seed": self.repeat})

    def labels(self) -> Row:
        settings = self.settings()
        shown = "pf", "pl", "centres", "hidden", "rounds", "epochs", "scheme", "key_bits"
        return {
            "kind": "horizontal",
            "data": self.source.name,
            "method": settings.prune,
            **{name: getattr(settings, name) for name in shown},
            **{name: self.options.get(name) for name in TUNING},
            **{name: getattr(self, name) for name in ("clients", "alpha", "target")},
            "basis": "computed",
        }

    def run(self) -> Row:
        tables, classes, _ = _examples(msgspec.msgpack.encode(self.source))
        plain = structs.replace(settings := self.settings(), scheme=PLAIN)
        run = train(tables, len(classes), plain, Dealing(clients=self.clients, alpha=self.alpha))
        result, plan = run.summary, protocol.Plan(settings, run.model.network)

        def bytes_after(rounds: int) -> int:
            protocol.cost(costs := no_costs(run.job.changed(scheme=settings.scheme)), plan, rounds)
            return costs.bytes

        reached = [k for k, x in enumerate(result["accuracy_by_round"], 1) if x >= self.target]
        kept = "accuracy", "kept_fraction", "local_gradients", "parameters"
        return {
            **{name: result[name] for name in kept},
            **{f"class_skew_{when}": skew for when, skew in result["class_skew"].items()},
            "bytes": bytes_after(len(run.model.history)),
            "reached_target": bool(reached),
            "bytes_to_target": bytes_after(reached[0]) if reached else None,
        }
