"""What a party makes of a finished job, under either program."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec import structs

from secure_vfl.arrays import Floats, Rows
from secure_vfl.errors import DataError
from secure_vfl.net.messages import Message
from secure_vfl.protocols.assessment import assess, own_model
from secure_vfl.protocols.flags import DataFlags, warnings_of
from secure_vfl.protocols.roles import BaseRole
from secure_vfl.protocols.scores import decoding_warnings
from secure_vfl.protocols.split import Partition
from secure_vfl.protocols.workflow import PartyInput, PartyResult, Predictions
from secure_vfl.runtime.views import Leak, Stake, Who
from secure_vfl.stores.parts import Linear, ModelPart
from secure_vfl.tables.features.drift import Concern
from secure_vfl.tables.features.local_data import LocalData
from secure_vfl.tables.table import Table

OWN_COEFFICIENTS = Leak(
    "own-coefficients",
    Who.PARTY,
    Stake.LABELS,
    "its own coefficients, which show how its columns relate to the label",
    worst="It can guess each person's label as well as its own columns allow. A level that "
    "few people have points to their labels.",
    remedy="No option removes it. A higher --min-support protects small groups.",
    metrics=("auc",),
)


class ModelName(Message, frozen=True):
    run: str


def check_one_model(names: list[str]) -> None:
    if len(set(names)) > 1:
        raise DataError("the model's parts come from different runs", "use the parts of one run")


class Aligned(NamedTuple):
    """A party's common rows, and how they are split."""

    table: Table
    places: Rows
    """In the table that it was given."""
    partition: Partition

    @property
    def validation(self) -> Table:
        return self.table.take(self.partition.validation)

    @property
    def test(self) -> Table:
        return self.table.take(self.partition.test)


def model_part(
    me: BaseRole, given: PartyInput, data: LocalData, fits: Sequence[Linear], choice: int
) -> ModelPart:
    """Of the fits for every class and λ, it keeps those with the chosen λ."""
    strengths = me.settings.strengths
    first, *further = fits[choice :: len(strengths)]
    return ModelPart(
        run=me.run,
        party=me.name,
        job=me.job.changed(strength=strengths[choice]),
        id_column=key if len(key := given.table.key) > 1 else "".join(key) or given.id_column,
        layout=given.table.layout,
        **structs.asdict(first),
        target=data.target,
        further_classes=tuple(further),
    )


def of_training(
    part: ModelPart,
    data: LocalData,
    rows: Aligned,
    margins: Floats | None,
    warnings: list[str],
    keeps_own_model: bool = False,
) -> PartyResult:
    """`margins` are the test rows' joint ones."""
    full, table = data.encoding, rows.table
    constant = [name for name in table.columns if name not in full.kinds]
    notes = [*table.notes, *full.notes(table)]
    notes += [f"left out constant columns: {', '.join(constant)}"] if constant else []
    warnings = warnings + decoding_warnings(part.job, part.party, part.widest, data.table)
    warnings += [*table.warnings, *full.warnings(table)]
    left_out = [*dict.fromkeys(x for fit in part.fits for x in full.left_out(fit.encoding))]
    result = PartyResult(part, constant, left_out, notes, warnings, {})
    settings, tested = part.job.settings, margins is not None and len(margins)
    kept = keeps_own_model and not settings.private  # It has no noise.
    if not (part.target and (tested or kept)):
        return result
    alone = own_model(data, settings, rows.validation)
    result = result._replace(part=structs.replace(part, alone=tuple(alone) if kept else ()))
    if margins is None or not tested:
        return result
    found = assess(data, settings, alone, rows.test, rows.places[rows.partition.test], margins)
    return result._replace(test=found.metrics[0], assessment=found)


def of_prediction(
    me: BaseRole,
    part: ModelPart,
    table: Table,
    rows: Rows,
    margins: Floats | None,
    concerns: Sequence[Concern],
    heard: Mapping[str, DataFlags],
) -> Predictions:
    """`concerns` are about its own rows, and the label party has `heard` its partners' flags."""
    scores = part.target.scores(margins) if part.target and margins is not None else None
    raised = {party: flags.raised for party, flags in heard.items()}
    warnings = decoding_warnings(me.job, part.party, part.widest, table)
    texts = [concern.text for concern in concerns]
    if part.caveat:
        texts.append(part.caveat)
    warnings += [*table.warnings, *texts, *warnings_of(raised)]
    notes = [*table.notes, *part.widest.notes(table)]
    return Predictions(me.run, len(rows), rows, scores, notes, warnings, texts, raised)
