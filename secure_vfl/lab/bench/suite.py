"""Reads a suite, and expands its sweeps into cells. Every mistake shows before a cell runs."""

from collections.abc import Callable, Iterator, Mapping
from itertools import product
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import msgspec
from msgspec import structs

from secure_vfl.crypto.registry import SCHEMES
from secure_vfl.errors import SettingsError, as_key, require, require_choice, spelled
from secure_vfl.files import read_record, upgraded
from secure_vfl.horizontal.examples import ROW
from secure_vfl.jobs.defaults import completed
from secure_vfl.lab.bench.cells import Cell
from secure_vfl.lab.bench.horizontal_cell import HorizontalCell
from secure_vfl.lab.bench.primitives_cell import PrimitivesCell
from secure_vfl.lab.bench.sources import Source, of_the_label
from secure_vfl.lab.bench.training_cell import (
    ALL_ROWS,
    FIXED_BY_THE_RUNNER,
    MINI_BATCH,
    UNIFORM,
    TrainingCell,
    sampler_of,
    settings_of_a_run,
)
from secure_vfl.lab.datasets import CATALOGUE
from secure_vfl.migrations import RUN_OF_A_SWEEP, SUITE
from secure_vfl.models.families import FAMILIES, Family
from secure_vfl.net.pacing import LinkSpeed
from secure_vfl.programs import MAX_PARTIES, MEDIATED, PROGRAMS, SEALED
from secure_vfl.protocols.methods import METHODS, SAMPLERS, method_for
from secure_vfl.registry import Registry
from secure_vfl.tables.options import Reading
from secure_vfl.typed import Record, convert

MAX_CELLS = 100_000
BUILT_IN = {path.stem: path for path in sorted(Path(__file__).with_name("suites").glob("*.toml"))}
BASELINES = ALL_ROWS, UNIFORM, MINI_BATCH


class Published(Record, frozen=True, kw_only=True):
    """Someone's figures for the sweep of this name on this data."""

    name: str
    data: str
    measure: Literal["auc", "f1", "balanced_accuracy", "rmse", "closeness"]
    coreset: list[int]
    figures: dict[str, list[float]]
    """For each sampler, one for each size."""
    note: str = ""

    def __post_init__(self) -> None:
        even = all(len(own) == len(self.coreset) for own in self.figures.values())
        require(even, "published `figures` do not match `coreset`", "give one for each size")


class SuiteFile(Record, frozen=True, kw_only=True):
    version: int = SUITE.version
    title: str = ""
    about: str = ""
    repeats: int = 5
    headline: str = ""
    """The name of the sweeps whose savings at equal quality open the report."""
    measure: Annotated[float, msgspec.Meta(ge=0)] = 0
    """The seconds that may be spent on real runs of the frontiers' choices."""
    unpriced: dict[str, str] = msgspec.field(default_factory=dict)
    """The schemes under which a frontier's choices are not priced, each with the reason."""
    published: list[Published] = msgspec.field(default_factory=list)
    data: list[dict[str, Any]] = msgspec.field(default_factory=list)
    sweep: list[dict[str, Any]] = msgspec.field(default_factory=list)
    horizontal: list[dict[str, Any]] = msgspec.field(default_factory=list)
    primitives: list[dict[str, Any]] = msgspec.field(default_factory=list)


class Suite(NamedTuple):
    title: str
    file: SuiteFile
    sources: dict[str, Source]
    cells: list[tuple[str, Cell]]
    """Each under the name of its experiment."""
    notes: list[str]
    """Of what was left out, which the user may not expect."""
    missing: dict[str, list[str]]
    """By data set, every reason why a combination that a sweep lists did not run."""


def _take(fields: dict[str, Any], *names: str) -> dict[str, Any]:
    return {name: fields.pop(name) for name in names if name in fields}


def source_from(fields: Mapping[str, Any], folder: Path) -> Source:
    own = {"id": ROW, **fields}
    reading = Reading.parse(_take(own, *Reading.declared(), "edges"))
    source = convert({**own, "reading": msgspec.to_builtins(reading)}, Source)
    require(
        any(reading.of(x).label for x in ("", *source.parties)),
        f"the data set {source.name} has no `label`",
        "add it",
    )
    paths = {name: str(folder / path) for name in ("file", "schema") if (path := own.get(name))}
    parties = {name: str(folder / path) for name, path in source.parties.items()}
    return structs.replace(source, parties=parties, **paths)


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _grid(sweep: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    size = 1
    for name, values in sweep.items():
        require(values != [], f"`{name}` lists nothing", "give it a value, or leave it out")
        size *= len(_listed(values))
    require(size <= MAX_CELLS, f"a sweep has over {MAX_CELLS:,} cells", "list fewer values")
    return (dict(zip(sweep, each, strict=True)) for each in product(*map(_listed, sweep.values())))


def _keep_what_fits(sweep: dict[str, Any], family: Family, missing: list[str]) -> None:
    """So that one sweep may serve several models."""

    def why_unfit(key: str, name: Any) -> str:
        if key == "protocol" and name in METHODS and not METHODS[name].supports(family):
            return f"`--protocol {name}` fits only {METHODS[name].fits}."
        if key == "sampler" and name in SAMPLERS and SAMPLERS[name].needs_classes:
            return "" if family.binary else f"`--sampler {name}` is only for classes."
        return ""

    for key in ("protocol", "sampler"):
        listed = _listed(sweep.get(key, []))
        if fitting := [name for name in listed if not why_unfit(key, name)]:
            missing.extend(why_unfit(key, name) for name in listed if name not in fitting)
            sweep[key] = fitting
    _take(sweep, *["penalty"] * (len(family.penalties) == 1))
    _take(sweep, *["margin_step", "round_form"] * (not family.even_part))


def _clash(sweep: dict[str, Any], options: dict[str, Any], model: str) -> str:
    """So that one sweep may list samplers that only some of its protocols can use."""
    if (name := options.get("sampler", "")) not in SAMPLERS or "protocol" not in sweep:
        return ""

    def able(protocol: Any) -> object:
        method = method_for(completed({"model": model, "protocol": protocol}))
        return method.draws_by(SAMPLERS[name])

    if able(options["protocol"]) or not any(map(able, _listed(sweep["protocol"]))):
        return ""
    if SAMPLERS[name].shows_labels:
        return f"`--sampler {name}` follows the labels, so no server may see its draw."
    return f"`--protocol {options['protocol']}` cannot draw by `--sampler {name}`."


def _cell(source: Source, options: dict[str, Any]) -> TrainingCell:
    """It names its protocol and its sampler, so that its baselines run under the same."""
    options = {**options}
    shape = _take(options, "rows", "parties", "reverse", "encrypt", "audit")
    if LinkSpeed.taken_from({**options}):
        shape.setdefault("encrypt", True)
    method = convert(options.pop("sampler", ""), str)
    fields = {"source": msgspec.to_builtins(source), "options": options, "method": method}
    cell = convert(shape | fields, TrainingCell)
    parties = cell.parties == 0 or 2 <= cell.parties <= MAX_PARTIES
    require(parties, "`parties` is out of range", f"give 2 to {MAX_PARTIES}")
    require(cell.rows == 0 or cell.rows >= 10, "`rows` is out of range", "give 10 or more")
    if method == MINI_BATCH:
        options.setdefault("protocol", MEDIATED)
    settings = settings_of_a_run(source, options | {"sampler": sampler_of(method)}, cell.parties)
    several = settings.classes or settings.lambdas
    if several and (
        method == MINI_BATCH or (method in SAMPLERS and SAMPLERS[method].needs_classes)
    ):
        raise SettingsError(
            f"{method} is for one fit", "leave it out, or give two classes and one λ"
        )
    options["protocol"] = settings.protocol
    return structs.replace(cell, options=options, method=method or settings.sampler or ALL_ROWS)


def _is_mediated(cell: TrainingCell) -> bool:
    return METHODS[cell.options["protocol"]].program == MEDIATED


def _with_baselines(cell: TrainingCell, baselines: list[str], repeats: int) -> Iterator[Cell]:
    settings = cell.settings()
    real = cell.encrypt or cell.audit or settings.private
    if cell.method == MINI_BATCH:
        require(not real, "mini-batch is only computed", "drop it")
        require(_is_mediated(cell), "sealed has no mini-batches", "drop it")
    if real or not _is_mediated(cell) or settings.classes or settings.lambdas:
        baselines = [name for name in baselines if name != MINI_BATCH]
    for name in [cell.method, *baselines]:
        whole = name == ALL_ROWS or settings.coreset == "none"
        changes: dict[str, Any] = {"method": ALL_ROWS if whole else name}
        changes |= {"options": cell.options | {"coreset": "none"}} if whole else {}
        for repeat in range(1 if whole and not settings.private else repeats):
            yield structs.replace(cell, repeat=repeat, **changes)


class _Expansion(NamedTuple):
    """Of one suite's sweeps."""

    suite: Suite
    given: dict[str, Any]
    """Options of the user's job, in place of any sweep's."""
    lenient: bool
    """Whether the suite was written for another job, so that some of its runs may not fit."""
    of_the_label: dict[tuple[str, bool], dict[str, Any]]

    def _cells(self, source: Source, runs: list[dict[str, Any]]) -> list[TrainingCell]:
        cells = []
        for run in runs:
            if (key := (source.name, run.get("repeated_ids") is True)) not in self.of_the_label:
                source.stamps()  # It refuses files that are not there.
                self.of_the_label[key] = of_the_label(source, key[1])
            try:
                cells.append(_cell(source, run | self.of_the_label[key]))
            except SettingsError as error:
                if not self.lenient:
                    raise
                note = f"Some runs were left out, since {str(error).partition(';')[0]}."
                self.suite.notes.append(note)
        return cells

    def training(self, sweep: dict[str, Any], source: Source, repeats: int) -> Iterator[Cell]:
        baselines = _listed(sweep.pop("baselines", [*BASELINES]))
        for name in baselines:
            require_choice("baseline", str(name), BASELINES)
        for name in _take(sweep, *FIXED_BY_THE_RUNNER):
            raise SettingsError(f"a sweep cannot set `{name}`", "see docs/bench.md for its keys")
        missing = self.suite.missing.setdefault(source.name, [])
        sweep |= {name: [value] for name, value in self.given.items()}
        _keep_what_fits(sweep, FAMILIES[source.family], missing)
        if (count := sweep.pop("deal_to", 0)) and source.file:
            sweep.setdefault("parties", count)
        runs = []
        for run in _grid(sweep):
            run = upgraded(run, RUN_OF_A_SWEEP, "a sweep", "leave out `version`")
            run.pop("version", None)
            if clash := _clash(sweep, run, source.family):
                missing.append(clash)
            else:
                runs.append(run)
        cells = self._cells(source, runs)
        if any(map(_is_mediated, cells)):  # A sweep compares like with like.
            cells = self._cells(source, [{"protocol": MEDIATED} | run for run in runs])
        for cell in cells:
            yield from _with_baselines(cell, baselines, repeats)


def _horizontal_cells(sweep: dict[str, Any], source: Source, repeats: int) -> Iterator[Cell]:
    require(bool(source.file), f"{source.name} is split by columns", "give `file` for horizontal")
    for options, repeat in product(_grid(sweep), range(repeats)):
        own = _take(options := {**options}, "clients", "alpha", "target")
        options |= {"pf": 0.0, "pl": 0.0} if options.get("prune") == "none" else {}
        fields = {"source": msgspec.to_builtins(source), "options": options, "repeat": repeat}
        yield convert(own | fields, HorizontalCell)


def _real_schemes() -> tuple[list[str], list[str]]:
    """Of those that are installed, the ones that can train, and the ones that can add."""
    sweep: dict[str, Any] = {"scheme": "all", "sum_scheme": "all", "data": [], "protocol": SEALED}
    _available(sweep, [])
    return sweep["scheme"], sweep["sum_scheme"]


def schemes_to_train_with(suite: Suite) -> list[str]:
    return [name for name in _real_schemes()[0] if name not in suite.file.unpriced]


def _limits_of_schemes(file: SuiteFile) -> list[str]:
    """Why a frontier lacks a scheme, in all of its rows or in some."""
    train, add = _real_schemes()
    return [
        *(
            f"`--scheme {name}` can only add, and so cannot train."
            for name in add
            if name not in train
        ),
        *(f"`--scheme {name}` serves only `{SEALED}`." for name in train if name not in add),
        *(f"`--scheme {name}` is left out: {why}." for name, why in file.unpriced.items()),
    ]


def _available(sweep: dict[str, Any], notes: list[str]) -> None:
    """`all` stands for every one that is installed, and that a real job could use there."""
    tiers = ["linear"] if "data" in sweep else ["linear", "sums"]
    if any(x.name == sweep.get("protocol") and PROGRAMS[x.program].paired for x in METHODS.own()):
        tiers.append("products")
    choices: dict[str, tuple[Registry[Any], Callable[[Any], object]]] = {
        "scheme": (SCHEMES, lambda scheme: scheme.assumption and scheme.tier in tiers),
        "sum_scheme": (SCHEMES, lambda scheme: scheme.assumption and scheme.tier != "products"),
        "protocol": (METHODS, lambda method: True),
        "sampler": (SAMPLERS, lambda sampler: not sampler.needs_classes),
    }
    for key in [key for key in choices if sweep.get(key) == "all"]:
        (registry, usable), sweep[key] = choices[key], []
        for name in registry:
            try:
                sweep[key] += [name] if usable(registry[name]) else []
            except SettingsError as error:
                notes.append(f"Left out: {error}.")


def _expand(
    file: SuiteFile, folder: Path, data: Path | None, own: Source | None, given: dict[str, Any]
) -> Suite:
    declared = {source.name: source for source in (source_from(x, folder) for x in file.data)}
    suite = Suite(file.title, file, {}, [], [], {})
    expansion = _Expansion(suite, given, bool(own or given.keys() - LinkSpeed.declared()), {})
    cause = "it has no [[sweep]], which alone takes a link or the options of training"
    require(bool(file.sweep or not given), cause, "leave those out")

    def source_named(name: str) -> Source:
        require_choice("data set", name, [*declared, *CATALOGUE])
        return declared.get(name) or Source.from_catalogue(name, data)

    kinds = [("sweep", expansion.training), ("horizontal", _horizontal_cells), ("primitives", None)]
    for kind, expand in kinds:
        for sweep in map(dict, getattr(file, kind)):
            title = convert(sweep.pop("name", kind), str)
            repeats = convert(sweep.pop("repeats", file.repeats), int)
            require(1 <= repeats <= 1000, "`repeats` is out of range", "give 1 to 1,000")
            if not expand:
                _available(sweep, suite.notes)
                suite.cells.extend((title, convert(x, PrimitivesCell)) for x in _grid(sweep))
                continue
            sweep.setdefault("data", list(declared))
            _available(sweep, suite.notes)
            names = _listed(sweep.pop("data"))
            for source in [own] if own else [source_named(str(name)) for name in names]:
                suite.sources[source.name] = source
                if own and "rows" in sweep:  # They were chosen for other data.
                    sweep["rows"] = [x for x in _listed(sweep["rows"]) if not x] or 0
                suite.cells.extend((title, cell) for cell in expand({**sweep}, source, repeats))
                require(
                    len(suite.cells) <= MAX_CELLS, f"it has over {MAX_CELLS:,} cells", "list fewer"
                )
    if suite.notes and not suite.cells:
        raise SettingsError(f"none of its runs fits this job. {suite.notes[0][:-1]}", "change that")
    require(bool(suite.cells), "it has nothing to run", "add a [[sweep]] that names its `data`")
    unique: dict[bytes, tuple[str, Cell]] = {}
    for title, cell in suite.cells:  # Two sweeps may spell one setting in different ways.
        setting = title, cell.labels(), cell.repeat, getattr(cell, "audit", False)
        unique.setdefault(msgspec.json.encode(setting, order="sorted"), (title, cell))
    notes, missing = [*dict.fromkeys(suite.notes)], suite.missing
    general = [*notes, *(_limits_of_schemes(file) if file.measure else ())]
    missing = {name: [*dict.fromkeys([*own, *general])] for name, own in missing.items()}
    return suite._replace(cells=[*unique.values()], notes=notes, missing=missing)


def read_suite(
    name: str, data: Path | None = None, own: Source | None = None, given: Mapping[str, Any] = {}
) -> Suite:
    """`own` takes the place of every data set that it names, and `given` that of those options."""
    path = BUILT_IN.get(name, Path(name))
    require(
        path.suffix.lower() == ".toml",
        f"there is no suite {name!r}",
        f"give a .toml file, or one of {', '.join(BUILT_IN)}",
    )
    file = read_record(path, SuiteFile, SUITE, "see docs/bench.md for the format")
    try:
        suite = _expand(file, path.parent, data, own, {**given})
    except SettingsError as error:
        with spelled(as_key):
            cause, *choices = error.template.rsplit("\n  ", error.choice_count)
            raise SettingsError(f"{name}: {cause}", choices=choices) from None
    return suite._replace(title=suite.title or path.stem)
