"""What a program's roles are given, and what they end with."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from secure_vfl.agreed.job import Job
from secure_vfl.agreed.settings import Settings
from secure_vfl.arrays import Floats, Rows
from secure_vfl.coresets.draw import Coreset
from secure_vfl.models.metrics import Metrics
from secure_vfl.models.optimisers import Optimiser, ScaledBfgs, Verdict
from secure_vfl.protocols.assessment import Assessment, Earlier
from secure_vfl.protocols.sizes import Sizes, Workload
from secure_vfl.protocols.split import Partition
from secure_vfl.runtime.context import RoleFunction
from secure_vfl.runtime.costs import Costs
from secure_vfl.runtime.views import Declaration
from secure_vfl.stores.linear import Linear
from secure_vfl.stores.parts import ModelPart
from secure_vfl.tables.cells import Text
from secure_vfl.tables.features.local_data import LocalData
from secure_vfl.tables.table import Table

Prepare: TypeAlias = Callable[[Table, str, Settings], LocalData]
Draws: TypeAlias = Callable[[Job, Sizes], int | None]
"""From the sizes before sampling to the coreset's size m, or None if all rows are used."""


class PartyInput(NamedTuple):
    table: Table
    id_column: str
    """For a table that does not name its own."""
    prepare: Prepare = LocalData
    keeps_own_model: bool = False
    """Whether the label party's part gets a model of its columns alone."""
    accepts_exposure: bool = True
    """At a partner: see `exposure.py`. In one process nothing leaves the machine."""
    in_use: ModelPart | None = None
    """Between programs, its part of the model that a new one would replace."""


class Counts(NamedTuple):
    """Every role knows these at the end."""

    rows: int
    test_rows: int
    coreset_rows: int


class Fit(NamedTuple):
    coefficients: Floats
    rounds: int = 1
    converged: bool = True
    optimiser: Optimiser | None = None
    """From which another fit may go on."""
    noise: float = 0
    """Its standard deviation, under differential privacy."""
    passes: int = 0
    gap: float | None = None
    anchoring: int = 0
    """Those of its rounds that went to follow the gradient of all rows."""

    @property
    def verdict(self) -> Verdict:
        return Verdict(self.rounds, bool(self.converged), self.passes, self.gap)

    def refined(self, optimiser: ScaledBfgs, passes: int, most: int) -> "Fit":
        """A single pass only checks, so it has no say in whether the fit converged."""
        converged = self.converged if most == 1 else bool(optimiser.converged)
        q, gap = optimiser.best, optimiser.gap
        return self._replace(coefficients=q, converged=converged, passes=passes, gap=gap)


class Trained(NamedTuple):
    """What the role that steers training ends with."""

    workload: Workload
    coreset: Coreset | None
    """None if it is hidden."""
    fit: Fit
    """With `coreset`, the returned model's or, of several classes, its first class's."""
    every: Sequence[Fit] = ()
    """As `Workload.every` has them."""
    choice: int = 0
    """The returned model's place among the values of λ."""
    computed_bytes: tuple[int, int] | None = None
    """With a hidden coreset: the job's traffic, and that of one with as many rounds on all rows."""

    def returned(self, settings: Settings) -> Sequence[Fit]:
        return self.every[self.choice :: len(settings.strengths)] or [self.fit]

    def verdict(self, settings: Settings) -> Verdict:
        each = [fit.verdict for fit in self.returned(settings)]
        return Verdict.together(each, settings.max_rounds, settings.passes(self.sizes.rows))

    @property
    def sizes(self) -> Sizes:
        return self.workload.final.sizes

    @property
    def counts(self) -> Counts:
        return Counts(self.sizes.rows, self.workload.test_rows, self.sizes.sampled)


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


class Local(NamedTuple):
    """What a party worked with."""

    data: LocalData
    rows: Aligned
    every: list[Linear]
    """Its part of each fit: class by class, and for each the largest λ first."""
    alone: list[Linear]
    """At the label party, the model of its own columns, if it needed one."""


class PartyResult(NamedTuple):
    part: ModelPart
    constant: list[str]
    left_out: list[str]
    notes: list[str]
    warnings: list[str]
    local: Local
    assessment: Assessment | None
    """At the label party, if there are enough test rows."""
    validation: Sequence[Metrics]
    """There too, for each λ of a list."""
    on_shares: Assessment | None = None
    """In one process, what the label party's role got. The `assessment` is then exact."""
    in_use: Earlier | None = None
    """At the label party, the model in use on the same test rows, if it could score them."""

    @property
    def test(self) -> Metrics:
        return self.assessment.metrics[0] if self.assessment else {}


class Result(NamedTuple):
    run: str
    counts: Counts
    trained: Trained | None = None
    party: PartyResult | None = None
    verdict: Verdict | None = None
    """At a label party that does not steer."""


class Predictions(NamedTuple):
    run: str
    scored: int
    rows: Rows | None = None
    """At a party, those of its table that were scored, if it knows them."""
    scores: Floats | None = None
    """At the label party alone."""
    notes: Sequence[str] = ()
    warnings: Sequence[str] = ()
    concerns: Sequence[str] = ()
    """Those of the warnings that are about its own rows, or its own part."""
    flags: Mapping[str, list[str]] = {}
    """At the label party, what each partner found wrong with its rows."""
    part: ModelPart | None = None
    """A party's. The label party's has its coefficients, if any row was scored."""
    stability: Mapping[str, float] = {}
    """The population stability index of each of its columns."""


class Workflow(NamedTuple):
    """A program's two jobs. Each takes the inputs of the parties that run here."""

    train: Callable[[Mapping[str, PartyInput]], dict[str, RoleFunction]]
    predict: Callable[[Mapping[str, tuple[ModelPart, Table]]], dict[str, RoleFunction]]
    training_view: Callable[[Job, bool, bool], list[Declaration]]
    """Given whether a sample is drawn, and whether any row is scored."""
    prediction_view: Callable[[Job], list[Declaration]]
    cost: Callable[[Costs, Workload], None]
    draws: Draws
    expected: Callable[[Settings, int, int], tuple[int, int]] = lambda _, rows, draws: (draws, 0)
    """For so many rows and draws, how many rows the fit has, and how many a pilot."""
    align: Callable[[Mapping[str, Text]], dict[str, RoleFunction]] | None = None
    """Alignment alone, for a benchmark. The listener ends with a workload's `blinded_ids`."""
