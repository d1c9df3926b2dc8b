"""What a party makes of a finished job, under either program."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from msgspec import structs

from secure_vfl.agreed.settings import Settings
from secure_vfl.arrays import Floats, Rows
from secure_vfl.errors import DataError
from secure_vfl.models.metrics import Metrics
from secure_vfl.net.messages import Message
from secure_vfl.protocols.assessment import Assessment, assess, own_model
from secure_vfl.protocols.exposure import is_exposed
from secure_vfl.protocols.flags import DataFlags, warnings_of
from secure_vfl.protocols.roles import BaseRole
from secure_vfl.protocols.scores import decoding_warnings
from secure_vfl.protocols.workflow import Aligned, Local, PartyInput, PartyResult, Predictions
from secure_vfl.runtime.views import Leak, Stake, When, Who
from secure_vfl.stores.linear import Linear
from secure_vfl.stores.parts import ModelPart
from secure_vfl.tables.features.drift import Watched
from secure_vfl.tables.features.encoding import Encoding
from secure_vfl.tables.features.local_data import LocalData
from secure_vfl.tables.spelling.ids import loosest, stand_ins
from secure_vfl.tables.table import Table

OWN_COEFFICIENTS = Leak(
    "own-coefficients",
    Who.PARTY,
    Stake.LABELS,
    "its own coefficients, which show how its columns relate to the label",
    brief="how the model weighs its columns, which hints at people's outcomes",
    worst="It can guess each person's label as well as its own columns allow. A level that few "
    "people have points to their labels. If its columns single a person out, or are many for the "
    "rows or for a rare class, it can read labels outright; sealed withholds a partner's "
    "coefficients in the clear cases.",
    remedy="Use sealed without --release-coefficients. A higher --min-support protects small "
    "groups.",
    metrics=("auc", "labels_read"),
)
LABEL_PARTYS_COEFFICIENTS = Leak(
    "label-party-coefficients",
    Who.LABEL_PARTY,
    Stake.ROWS,
    "its own coefficients, each of which is an equation in the partners' parts of the training "
    "rows' scores",
    brief="how the model weighs its columns; with few people, that can show who has a rare trait "
    "at a partner",
    worst="If it has many columns for the rows, it can solve for who has a rare flag at a partner. "
    "If the partners have one column in all, it has that column's correlation with each of "
    "its own.",
    remedy="No option removes it once rows are scored, since the scores would give the "
    "coefficients away. Many more rows than columns make the equations too few.",
    when=When("without --epsilon", lambda job: not job.settings.private),
    metrics=("flags_found",),
)


class ModelName(Message, frozen=True):
    run: str


def check_one_model(names: list[str]) -> None:
    if len(set(names)) > 1:
        raise DataError("the model's parts come from different runs", "use the parts of one run")


def own_fits(data: LocalData, settings: Settings, given: PartyInput, rows: Aligned) -> list[Linear]:
    """The model of the label party's columns alone, if rows are held out or it is to be kept."""
    needed = len(rows.partition.train) < len(rows.table) or _keeps_own_model(given, settings)
    return own_model(data, settings, rows.validation) if data.target and needed else []


def _keeps_own_model(given: PartyInput, settings: Settings) -> bool:
    return given.keeps_own_model and not settings.private  # It has no noise.


def tested(local: Local, settings: Settings, margins: Floats) -> Assessment:
    """From the test rows' whole margins."""
    data, rows, _, alone = local
    return assess(data, settings, alone, rows.test, rows.places[rows.partition.test], margins)


def _for_lookups(part: ModelPart, whole: Table) -> ModelPart:
    """With what scoring needs to know of the `whole` file, once rows are no longer aligned."""
    if part.target:
        return structs.replace(
            part, id_strictness=loosest(whole.ids)[0], id_stand_ins=stand_ins(whole.ids)
        )
    used = {name: whole.columns[name] for name in part.widest.kinds}
    return structs.replace(part, population=Encoding.fit(replace(whole, columns=used, edges={})))


def model_part(
    me: BaseRole,
    given: PartyInput,
    local: Local,
    fits: Sequence[Linear],
    choice: int,
    assessment: Assessment | None,
) -> ModelPart:
    """`fits` are those with the chosen λ."""
    first, *further = fits
    part = ModelPart(
        run=me.run,
        party=me.name,
        job=me.job.changed(strength=me.settings.strengths[choice]),
        id_column=key if len(key := given.table.key) > 1 else "".join(key) or given.id_column,
        layout=given.table.layout,
        rows=len(local.data.table),
        **structs.asdict(first),
        target=local.data.target,
        further_classes=tuple(further),
        alone=tuple(local.alone) if _keeps_own_model(given, me.settings) else (),
    )
    if assessment and not me.settings.private:
        part = structs.replace(part, score_profiles=tuple(assessment.profiles))
    if me.job.networked and me.job.roster.program.paired:
        part = _for_lookups(part, given.table)
    return structs.replace(part, exposed=is_exposed(me.job, me.name, part.widest, local.data.table))


def of_training(
    part: ModelPart,
    local: Local,
    warnings: list[str],
    assessment: Assessment | None,
    validation: Sequence[Metrics],
) -> PartyResult:
    full, table = local.data.encoding, local.rows.table
    constant = [name for name in table.columns if name not in full.kinds]
    notes = [*table.notes, *full.notes(table)]
    notes += [f"left out constant columns: {', '.join(constant)}"] if constant else []
    warnings = warnings + decoding_warnings(part.job, part.party, part.widest, local.data.table)
    warnings += [*table.warnings, *full.warnings(table)]
    left_out = [*dict.fromkeys(x for fit in part.fits for x in full.left_out(fit.encoding))]
    return PartyResult(part, constant, left_out, notes, warnings, local, assessment, validation)


def of_prediction(
    me: BaseRole,
    part: ModelPart,
    table: Table,
    rows: Rows | None,
    margins: Floats | None,
    watched: Watched,
    heard: Mapping[str, DataFlags],
) -> Predictions:
    """It has `watched` its own rows, and the label party has `heard` its partners' flags."""
    scores = part.target.scores(margins) if part.target and margins is not None else None
    raised = {party: flags.raised for party, flags in heard.items()}
    warnings = decoding_warnings(me.job, part.party, part.widest, table)
    texts = [concern.text for concern in watched.concerns]
    if part.caveat:
        texts.append(part.caveat)
    warnings += [*table.warnings, *texts, *warnings_of(raised)]
    notes = [*table.notes, *part.widest.notes(table)]
    return Predictions(
        me.run, len(table), rows, scores, notes, warnings, texts, raised, part, watched.stability
    )
