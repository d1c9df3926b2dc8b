"""Trains and predicts with every role in this process."""

from collections.abc import Mapping

from msgspec import to_builtins

from secure_vfl.agreed.job import Job
from secure_vfl.agreed.settings import Settings
from secure_vfl.arrays import Floats
from secure_vfl.jobs.catalogue import workflow_for
from secure_vfl.jobs.whole_model import whole
from secure_vfl.net.pacing import LinkSpeed
from secure_vfl.protocols.workflow import PartyInput, PartyResult, Predictions, Prepare, Trained
from secure_vfl.runtime.context import UNOBSERVED, Observers
from secure_vfl.runtime.one_process import Outcome, run_roles
from secure_vfl.stores.parts import ModelPart
from secure_vfl.tables.features.local_data import LocalData
from secure_vfl.tables.table import Table


def train(
    job: Job,
    tables: Mapping[str, Table],
    id_column: str,
    observers: Observers = UNOBSERVED,
    prepare: Prepare = LocalData,
    keeps_own_model: bool = False,
    speed: LinkSpeed | None = None,
) -> Outcome[Trained, PartyResult]:
    """Unless the job aligns them, the tables hold the same people in the same order."""
    workflow = workflow_for(job)
    inputs = {x: PartyInput(own, id_column, prepare, keeps_own_model) for x, own in tables.items()}
    roles = workflow.train(inputs)
    run = run_roles(job, workflow.training_view(job, True, True), roles, observers, speed)
    parties = {name: own.party for name, own in run.parties.items()}
    return Outcome(job, run.result.trained, whole(job, parties), run.meter)


def predict(
    parts: Mapping[str, ModelPart],
    tables: Mapping[str, Table],
    observers: Observers = UNOBSERVED,
    score_step: float | None = None,
) -> Outcome[Predictions, Predictions]:
    """The tables hold the same people in the same order. The step is the model's, unless given."""
    trained = next(iter(parts.values())).job
    changes = {"align": "local"} | ({} if score_step is None else {"score_step": score_step})
    settings = Settings.parse(to_builtins(trained.settings) | changes)
    workflow = workflow_for(job := Job(settings=settings, roster=trained.roster))
    roles = workflow.predict({name: (part, tables[name]) for name, part in parts.items()})
    return run_roles(job, workflow.prediction_view(job), roles, observers)


def scores(run: Outcome[Predictions, Predictions]) -> Floats:
    """What the label party learned from `predict`."""
    return next(own.scores for own in run.parties.values() if own.scores is not None)
