"""Options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from secure_vfl.coresets.samplers import BY_CLASS, SAMPLER_NAMES
from secure_vfl.parties.dates import ORDERS
from secure_vfl.parties.table import Reading
from secure_vfl.settings import MODELS, PENALTIES, PROTOCOLS, Settings, require

F = TypeVar("F", bound=Callable[..., Any])
PATH = click.Path(path_type=Path, readable=False)


def together(*options: Callable[[F], F]) -> Callable[[F], F]:
    def decorate(function: F) -> F:
        for option in reversed(options):
            function = option(function)
        return function

    return decorate


def _party_files(_: click.Context, __: click.Parameter, pairs: tuple[str, ...]) -> dict[str, Path]:
    files = {}
    for pair in pairs:
        name, _equals, file = pair.partition("=")
        require(bool(name and file), f"--party {pair} is not NAME=FILE", "write bank=bank.csv")
        require(name not in files, f"two parties are called {name!r}", "give each its own name")
        files[name] = Path(file).expanduser()  # A shell leaves a tilde after = alone.
    return files


def _coreset_size(_: click.Context, __: click.Parameter, text: str | None) -> int | str | None:
    if text is None or text.lower() in ("none", "auto"):
        return text and text.lower()
    require(text.isdecimal(), f"--coreset {text} is not a size", "give a whole number, or none")
    return int(text)


def party_files(required: bool = True) -> Callable[[F], F]:
    return click.option(
        "--party",
        "files",
        multiple=True,
        required=required,
        metavar="NAME=FILE",
        callback=_party_files,
        help="A party and its CSV, TSV, xlsx or Parquet file. Give two or more.",
    )


as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
conventions = together(
    click.option("--decimal-mark", type=click.Choice([".", ","]), help="If 1,234 is ambiguous."),
    click.option("--date-order", type=click.Choice(ORDERS), help="If 01/02/2024 is ambiguous."),
)
column_options = together(
    click.option("--positive", metavar="VALUE", help="The positive class. [the larger or later]"),
    click.option("--categorical", multiple=True, metavar="COLUMN", help="Read it as categories."),
    click.option("--drop", multiple=True, metavar="COLUMN", help="Leave it out."),
    conventions,
)
reading_options = together(
    click.option("--id", required=True, metavar="COLUMN", help="The column that names a row."),
    click.option("--label", required=True, metavar="COLUMN", help="The column to predict."),
    column_options,
)
key_options = together(
    click.option("--scheme", metavar="NAME", help="The cryptographic scheme. [paillier]"),
    click.option("--key-bits", type=int, help="2048, 3072 or 4096. [2048]"),
    click.option("--insecure-short-key", is_flag=True, help="Allow a key that can be broken."),
)
_samplers = ", ".join(name for name in SAMPLER_NAMES if name != BY_CLASS)
settings_options = together(
    click.option("--model", required=True, type=click.Choice(MODELS)),
    click.option("--lambda", "lambda", type=float, help="The penalty, beside a sum of losses. [1]"),
    click.option("--penalty", type=click.Choice(PENALTIES), help="[l1; l2 for ridge]"),
    click.option(
        "--coreset", metavar="M|none", callback=_coreset_size, help="[1000 + 50 a feature]"
    ),
    click.option("--sampler", metavar="NAME", help=f"{_samplers}. [the first; second for ridge]"),
    click.option("--protocol", type=click.Choice(PROTOCOLS), help="[shuffled; gram for ridge]"),
    key_options,
    click.option("--test-fraction", type=float, help="The share of rows held out. [0.2]"),
    click.option(
        "--min-support", type=int, help="Leave out columns that vary in fewer coreset rows. [5]"
    ),
    click.option("--tol", type=float, help="Relative to the objective. [1e-3; gradient 1e-12]"),
    click.option("--max-rounds", type=int, help="[200]"),
    click.option("--seed", type=int, help="Fixes the test split and the draw, never a key."),
)


def given(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def reading_and_settings(options: dict[str, Any]) -> tuple[Reading, Settings]:
    own = {name: options.pop(name, None) for name in Reading.__struct_fields__}
    reading, settings = Reading(**given(own)), Settings.parse(options)
    require(
        settings.sampler != BY_CLASS,
        f"the sampler {BY_CLASS} needs the labels at every party, so it is benchmark-only",
        "use sqrt-leverage",
    )
    require(
        not reading.positive or settings.model == "logistic",
        "ridge has no positive class",
        "leave out --positive",
    )
    return reading, settings
