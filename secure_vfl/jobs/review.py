"""A new model goes into use only if it beats chance, and is not clearly worse than the last."""

import math
from collections.abc import Mapping
from typing import cast

import numpy as np

from secure_vfl.agreed.job import Job
from secure_vfl.models.row_weights import people_in
from secure_vfl.protocols import results
from secure_vfl.protocols.assessment import Assessment, Earlier
from secure_vfl.protocols.review import can_score
from secure_vfl.protocols.sealed.held_out import FEWEST_OF_A_CLASS, FEWEST_PEOPLE
from secure_vfl.protocols.workflow import PartyResult
from secure_vfl.stores.parts import ModelPart
from secure_vfl.tables.columns.labels import Labels
from secure_vfl.tables.features.target import Target
from secure_vfl.tables.table import Table

DEVIATIONS = 2.6  # A model that has learned nothing gets so far once in 200 times.
IMMATERIAL = 0.01  # Of the loss.
_LOSSES = "log_loss", "deviance", "rmse"


def _people(test: Table) -> list[float]:
    """In effect, how many there are: of each class, or in all."""
    labels = cast(Labels, test.labels)
    weights = np.ones(len(test)) if labels.weights is None else labels.weights
    groups = [labels.values == k for k in range(len(labels.classes))] or [True]
    return [people_in(weights * group, test.people) for group in groups]


def _needed(people: list[float]) -> float | None:
    """The AUC, or the explained share, that chance rarely reaches. None if there are too few."""
    if sum(people) < FEWEST_PEOPLE:
        return None
    if len(people) == 1:  # By chance it is at most the square of a correlation.
        return DEVIATIONS**2 / people[0]
    if len(common := [count for count in people if count >= FEWEST_OF_A_CLASS]) < 2:
        return None
    # Mann and Whitney's deviation, for each class against the rest.
    each = [math.sqrt((1 / count + 1 / (sum(common) - count)) / 12) for count in common]
    return 0.5 + DEVIATIONS * sum(each) / len(each)


def _against_chance(found: Assessment, needed: float) -> str:
    metrics = found.metrics[0]
    name = next((name for name in ("auc", "d2", "r2") if name in metrics), "")
    if (value := metrics.get(name)) is None or value > needed:
        return ""
    return f"it does not beat chance: its test {name} is {value:.3f}, and needs to be {needed:.3f}"


def _against(found: Assessment, in_use: Assessment, columns_a_row: float) -> str:
    """Each has an interval for its loss less that of the same baseline."""
    if not (name := next((name for name in _LOSSES if name in found.metrics[0]), "")):
        return ""
    each = [[*own.differences[name].values(), own.metrics[0][name]] for own in (found, in_use)]
    (ours, _, our_high, new), (theirs, _, their_high, old) = np.array(each, float)
    # The baseline's error is in both, so they go together, and this is wider than it need be.
    reach = math.hypot(our_high - ours, their_high - theirs)
    # It may have trained on today's test rows, which flatters it by about Akaike's d/n.
    flattery = 2 * columns_a_row * {"log_loss": 1, "deviance": 2 * old, "rmse": old}[name]
    if not ours - theirs > reach + flattery + IMMATERIAL * old:  # Or a figure is undefined.
        return ""
    return f"it is clearly worse than the model in use: test {name} {new:.4g} against {old:.4g}"


def objection(result: PartyResult) -> tuple[str, list[str]]:
    """At the label party, any reason to keep its new model aside; and notes on the review."""
    found = result.assessment
    if not found or (needed := _needed(_people(result.local.rows.test))) is None:
        return "", ["There are too few test rows to review the model, so it goes into use."]
    if reason := _against_chance(found, needed):
        return reason, []
    if not result.in_use:
        return "", ["The model beats chance. No model in use was tested beside it."]
    reason = _against(found, *result.in_use)
    passed = "The model beats chance, and is not clearly worse than the one that it replaces."
    return reason, [] if reason else [passed]


def with_the_model_in_use(
    job: Job, parties: Mapping[str, PartyResult], in_use: Mapping[str, ModelPart]
) -> PartyResult:
    """The label party's result, for whoever holds every file."""
    result = parties[job.roster.label_party]
    usable = all(
        can_score(part, job, parties[name].local.data.table) for name, part in in_use.items()
    )
    if not (usable and result.assessment):
        return result
    margins = np.add.reduce(
        [x.margins(parties[name].local.rows.test) for name, x in in_use.items()]
    )
    then, now = (cast(Target, x.target) for x in (in_use[result.part.party], result.part))
    tested = results.tested(result.local, job.settings, now.margins(then.scores(margins)))
    columns = sum(len(part.encoding.features) for part in in_use.values()) + 1
    rows = in_use[result.part.party].rows or len(result.local.data.table)
    return result._replace(in_use=Earlier(tested, columns / rows))


def kept_aside(reason: str, place: object, promote: str) -> str:
    return (
        f"the new model is not put in use, since {reason}. It is kept in {place}; check the data "
        f"or, to use it all the same, {promote}"
    )
