"""Runs a horizontal federation in this process, and measures it on rows that were held out."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from secure_vfl.agreed.job import Agreement
from secure_vfl.agreed.roster import Roster
from secure_vfl.crypto.randomness import Stream, key_from_seed
from secure_vfl.errors import DataError
from secure_vfl.horizontal import protocol
from secure_vfl.horizontal.examples import Examples
from secure_vfl.horizontal.network import Network
from secure_vfl.horizontal.protocol import Model, Plan
from secure_vfl.horizontal.settings import Dealing, HorizontalSettings
from secure_vfl.jobs import summary
from secure_vfl.protocols.mediated.keys import after_keys
from secure_vfl.runtime.context import UNOBSERVED, Observers
from secure_vfl.runtime.one_process import run_roles
from secure_vfl.stores.record import Summary
from secure_vfl.tables.partition import dirichlet_split

MAX_PARAMETERS = 500_000
NOTE = "All roles ran in one process. The held-out rows were pooled to measure accuracy."


@dataclass(frozen=True)
class HorizontalRun:
    job: Agreement[HorizontalSettings]
    model: Model
    summary: Summary


def _hold_out(examples: Examples, settings: HorizontalSettings, name: str) -> list[Examples]:
    order = Stream(key_from_seed(settings.seed, f"split/{name}")).permutation(len(examples.y))
    cut = len(order) - round(len(order) * settings.test_fraction)
    return [examples.take(np.sort(rows)) for rows in np.split(order, [cut])]


def _skew(labels: list[np.ndarray], classes: int) -> float:
    """The total-variation distance from a client's classes to everyone's, on average over rows."""
    counts = np.array([np.bincount(own, minlength=classes) for own in labels])
    even = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
    return float(np.abs(counts - even).sum() / counts.sum() / 2)


def train(
    tables: list[Examples],
    classes: int,
    settings: HorizontalSettings,
    dealing: Dealing,
    observers: Observers = UNOBSERVED,
) -> HorizontalRun:
    """One table is dealt out by a Dirichlet split. Several are the clients."""
    held, tests = zip(*(_hold_out(t, settings, str(k)) for k, t in enumerate(tables)), strict=True)
    if len(tables) == 1:
        rng = np.random.default_rng(settings.seed)
        hands = dirichlet_split(held[0].y, dealing.clients, dealing.alpha, rng)
        held = tuple(map(held[0].take, hands))
    plan = Plan(settings, network := Network(tables[0].x.shape[1], settings.hidden, classes))
    if len(np.unique(np.concatenate([own.y for own in held]))) < 2 or not network.inputs:
        raise DataError("training needs two classes and one other column", "check the label")
    if network.size > MAX_PARAMETERS:
        raise DataError(f"the model has over {MAX_PARAMETERS:,} parameters", "lower ⟨hidden⟩")

    named = {f"client{k}": own for k, own in enumerate(held, 1)}
    job = Agreement(settings=settings, roster=Roster(parties=tuple(named)))
    roles = {n: partial(protocol.client, plan=plan, x=x, y=y) for n, (x, y) in named.items()}
    server, holder = (partial(role, plan=plan) for role in (protocol.server, protocol.key_holder))
    run = run_roles(job, protocol.DECLARATIONS, after_keys(server, holder, roles), observers)
    model, test = run.result, Examples(*map(np.concatenate, zip(*tests, strict=True)))
    x, rounds = model.scaled(test.x), model.history if len(test.y) else []
    accuracy = [float((network.predict(flat, x) == test.y).mean()) for flat in rounds]
    before = [own.y for own in held]
    after = [own.y[run.parties[name].kept] for name, own in named.items()]
    result = {
        "accuracy": accuracy[-1] if accuracy else None,
        "kept_fraction": sum(map(len, after)) / sum(map(len, before)),
        "rows": sum(map(len, before)),
        "test_rows": len(test.y),
        "parameters": network.size,
        "local_gradients": sum(own.gradients for own in run.parties.values()),
        "class_skew": {"before": _skew(before, classes), "after": _skew(after, classes)},
        "clients": {
            n: {"rows": len(x.y), "kept": len(run.parties[n].kept)} for n, x in named.items()
        },
        "accuracy_by_round": accuracy,
        **summary.of_run(job, protocol.DECLARATIONS, run.meter),
        "notes": [NOTE],
    }
    if sum(map(bool, map(len, before))) < min(3, len(before)):
        result["warnings"] = ["at most two clients hold rows, so a sum hides little of either"]
    return HorizontalRun(job, model, result)
