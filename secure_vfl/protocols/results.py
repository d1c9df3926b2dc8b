"""What a party makes of a finished job, under either program."""

from secure_vfl.arrays import Floats, Rows
from secure_vfl.errors import DataError
from secure_vfl.net.messages import Message
from secure_vfl.protocols.scores import decoding_warnings
from secure_vfl.protocols.workflow import PartyInput, PartyResult, Predictions
from secure_vfl.runtime.context import Context
from secure_vfl.runtime.views import Leak, Stake, Who
from secure_vfl.settings import Job
from secure_vfl.stores.model_part import ModelPart
from secure_vfl.tables.encoding import Encoding
from secure_vfl.tables.local_data import LocalData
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


def model_part(
    context: Context,
    run: str,
    own: PartyInput,
    data: LocalData,
    encoding: Encoding,
    coefficients: list[float],
    intercept: float,
) -> ModelPart:
    return ModelPart(
        run=run,
        party=context.name,
        job=context.job,
        id_column=own.id_column,
        encoding=encoding,
        coefficients=coefficients,
        intercept=intercept,
        target=data.target,
    )


def of_training(
    part: ModelPart,
    data: LocalData,
    table: Table,
    test: Table,
    margins: Floats | None,
    warnings: list[str],
) -> PartyResult:
    """`table` has all its aligned rows, and `margins` are the test rows' joint ones."""
    full = data.encoding
    constant = [name for name in table.columns if name not in full.kinds]
    notes = [*table.notes, *full.notes(table)]
    notes += [f"left out constant columns: {', '.join(constant)}"] if constant else []
    warnings = warnings + decoding_warnings(part.job, part.party, part.encoding, data.table)
    warnings += full.warnings(table)
    quality = {}
    if margins is not None and len(margins) and part.target and test.labels:
        quality = part.job.settings.family.measure(test.labels.values, part.target.scores(margins))
    return PartyResult(part, constant, full.left_out(part.encoding), notes, warnings, quality)


def of_prediction(
    job: Job, run: str, part: ModelPart, table: Table, rows: Rows, margins: Floats | None
) -> Predictions:
    scores = part.target.scores(margins) if part.target and margins is not None else None
    warnings = decoding_warnings(job, part.party, part.encoding, table)
    warnings += part.encoding.warnings(table)
    notes = [*table.notes, *part.encoding.notes(table)]
    return Predictions(run, len(rows), rows, scores, notes, warnings)
