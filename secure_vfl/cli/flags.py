"""Makes a command's flags from the options' declarations."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar, get_origin

import click

from secure_vfl.agreed.settings import Schema
from secure_vfl.errors import as_flag, require
from secure_vfl.models.families import FAMILIES
from secure_vfl.options import Declared, Options
from secure_vfl.programs import MEDIATED
from secure_vfl.protocols.methods import METHODS, PAPERS, SAMPLERS
from secure_vfl.tables.cuts import split_bins
from secure_vfl.tables.features.schema import read_schema
from secure_vfl.tables.options import PER_PARTY, Reading

F = TypeVar("F", bound=Callable[..., Any])
PATH = click.Path(path_type=Path, readable=False)
_HELP_ALL = "help_all"


class NameIn(click.Choice[str]):
    """Whatever is installed when the command runs."""

    def __init__(self, *registries: Iterable[str]) -> None:
        self._registries, self.case_sensitive = registries, True

    @property
    def choices(self) -> Sequence[str]:  # type: ignore[override]
        return tuple(name for registry in self._registries for name in registry)


class Rare(click.Option):
    """A command that has `--help-all` leaves it out of `--help`."""

    def get_help_record(self, ctx: click.Context) -> tuple[str, str] | None:
        brief = any(flag.name == _HELP_ALL for flag in ctx.command.params)
        return None if brief and _HELP_ALL not in ctx.meta else super().get_help_record(ctx)


def _show_all(ctx: click.Context, _: click.Parameter, wanted: bool) -> None:
    if wanted:
        ctx.meta[_HELP_ALL] = True
        click.echo(ctx.get_help())
        ctx.exit()


help_all = click.option(
    "--help-all",
    is_flag=True,
    is_eager=True,
    expose_value=False,
    callback=_show_all,
    help="Show every option and exit.",
)


def _schema(path: str) -> Schema:
    return read_schema(Path(path))


def _passes(text: str) -> int | str:
    whole: click.ParamType[Any] = click.INT
    return "auto" if text.lower() == "auto" else int(whole.convert(text, None, None))


def _coreset_size(text: str) -> int | str:
    if text.lower() in ("none", "auto"):
        return text.lower()
    require(text.isdecimal(), f"--coreset {text} is not a size", "give a whole number, or none")
    return int(text)


def _strengths(text: str) -> float | list[float]:
    # 0,5 is how much of the world writes a half.
    unclear = f"--lambda {text} could be one number or two"
    remedy = "write a decimal with a point and no grouping, and a list as 1.0,10"
    require(not re.fullmatch(r"0,\d+|\d+,0\d+", text.strip()), unclear, remedy)
    try:
        listed = [float(part) for part in text.split(",")]
    except ValueError:
        raise click.BadParameter(f"{text!r} is not a number, or a list such as 0.1,1,10") from None
    return listed if len(listed) > 1 else listed[0]


def _points(text: str) -> list[float]:
    parts = text.split(",")
    if len(parts) != 3 or not all(re.fullmatch(r" *-?\d+(\.\d+)? *", part) for part in parts):
        raise click.BadParameter(f"{text!r} is not three numbers, such as 600,50,20")
    return [*map(float, parts)]


_READERS: dict[str, Callable[[str], object]] = {
    "schema": _schema,
    "coreset": _coreset_size,
    "refine": _passes,
    "lambda": _strengths,
    "points": _points,
}
"""For the options whose text is more than a name or a number."""
_INSTALLED = {"model": NameIn(FAMILIES), "protocol": NameIn(METHODS, [MEDIATED])}


def _type_of(declared: Declared) -> click.ParamType[Any]:
    if declared.name in _INSTALLED:
        return _INSTALLED[declared.name]
    if declared.option.choices:
        return click.Choice([*declared.option.choices])
    numbers: dict[Any, click.ParamType[Any]] = {int: click.INT, float: click.FLOAT}
    return numbers.get(declared.types[0], click.STRING)


def _help(declared: Declared) -> str:
    text = declared.option.help
    if declared.name == "sampler":
        offered = [x for x in SAMPLERS if x in SAMPLERS.plug_ins or not SAMPLERS[x].needs_classes]
        text += f" One of {', '.join([PAPERS, *offered])}."
    return f"{text} [{words}]" if (words := declared.default_in_words) else text


def flag(declared: Declared, **changes: Any) -> Callable[[F], F]:
    """Its value is None, False or empty unless the user gives one."""
    name, option = declared.name, declared.option
    how: dict[str, Any] = {"help": _help(declared), "metavar": option.metavar or None}
    if declared.types == (bool,):
        how["is_flag"] = True
    elif name in PER_PARTY:  # PARTY= may come first, so `take_reading` gives it its type.
        how |= {"multiple": True, "metavar": option.metavar or f"[{'|'.join(option.choices)}]"}
    elif name in ("bins", "monotonic"):
        how["multiple"] = True
    elif reader := _READERS.get(name):
        how["callback"] = lambda _, __, text: None if text is None else reader(text)
    else:
        how["type"] = _type_of(declared)
    how["cls"] = click.Option if option.common else Rare
    return click.option(as_flag(name, ""), name, **how | changes)


def flags(
    declared: Mapping[str, Declared], without: Collection[str] = (), **changes: dict[str, Any]
) -> Callable[[F], F]:
    """`changes` are click's arguments for some of them, such as `REQUIRED`."""

    def decorate(command: F) -> F:
        for name in reversed([name for name in declared if name not in without]):
            command = flag(declared[name], **changes.get(name, {}))(command)
        return command

    return decorate


REQUIRED = {"required": True}


def take(values: dict[str, Any], record: type[Options]) -> dict[str, Any]:
    """Takes the record's options out of a command's values, and gives those that the user gave."""
    taken = {name: values.pop(name, None) for name in record.declared()}
    return {name: x for name, x in taken.items() if x is not None and x is not False and x != ()}


def _for_one_party(declared: Declared, texts: list[str]) -> object:
    """The last counts, unless the option lists columns."""
    if any(get_origin(kind) is tuple for kind in declared.types):
        return [*dict.fromkeys(texts)]
    try:
        return _type_of(declared).convert(texts[-1], None, None)
    except click.BadParameter as error:
        hint = f"'{as_flag(declared.name, '')}'"
        raise click.BadParameter(error.message, param_hint=hint) from None


def reading_fields(values: dict[str, Any], parties: Collection[str] = ()) -> dict[str, Any]:
    """With several files, PARTY= before a value gives it to that party alone."""
    fields = take(values, Reading)
    if "bins" in values:  # Its number is for all to agree on, and its edges are one party's own.
        values["bins"], fields["edges"] = split_bins(values["bins"])
    for name in (name for name in PER_PARTY if isinstance(fields.get(name), tuple)):
        by_party: dict[str, list[str]] = {}
        for text in fields[name]:
            party, equals, value = text.partition("=")
            party, value = (party, value) if equals and party in parties else ("", text)
            by_party.setdefault(party, []).append(value)
        declared = Reading.declared()[name]
        fields[name] = {party: _for_one_party(declared, x) for party, x in by_party.items()}
    return fields


def take_reading(values: dict[str, Any], parties: Collection[str] = ()) -> Reading:
    return Reading.parse(reading_fields(values, parties))
