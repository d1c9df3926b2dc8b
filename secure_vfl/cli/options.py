"""Options that several commands share."""

import os
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import click

from secure_vfl import workers
from secure_vfl.errors import require
from secure_vfl.models.families import FAMILIES
from secure_vfl.protocols.methods import METHODS, SAMPLERS
from secure_vfl.settings import ALIGNMENTS, PENALTIES, ROUND_FORMS, Schema
from secure_vfl.tables.schema import read_schema

F = TypeVar("F", bound=Callable[..., Any])
PATH = click.Path(path_type=Path, readable=False)


class NameIn(click.Choice[str]):
    """Whatever is installed when the command runs."""

    def __init__(self, registry: Iterable[str]) -> None:
        self._registry, self.case_sensitive = registry, True

    @property
    def choices(self) -> Sequence[str]:  # type: ignore[override]
        return tuple(self._registry)


def together(*options: Callable[[F], F]) -> Callable[[F], F]:
    def decorate(function: F) -> F:
        for option in reversed(options):
            function = option(function)
        return function

    return decorate


def _pairs(_: click.Context, option: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    values = {}
    for pair in pairs:
        name, _equals, value = pair.partition("=")
        flag = option.opts[0]
        require(bool(name and value), f"{flag} {pair} is not {option.metavar}", "add the =")
        require(name not in values, f"{flag} names {name!r} twice", "give each its own name")
        values[name] = value
    return values


def _party_files(
    ctx: click.Context, option: click.Parameter, pairs: tuple[str, ...]
) -> dict[str, Path]:
    # A shell leaves a tilde after = alone.
    return {name: Path(file).expanduser() for name, file in _pairs(ctx, option, pairs).items()}


def _schema(_: click.Context, __: click.Parameter, path: Path | None) -> Schema | None:
    return read_schema(path) if path else None


def _use_dask(_: click.Context, __: click.Parameter, address: str | None) -> None:
    if address:
        os.environ[workers.DASK] = address
        workers.worker_count()  # Refuses a scheduler that does not answer.


def _coreset_size(_: click.Context, __: click.Parameter, text: str | None) -> int | str | None:
    if text is None or text.lower() in ("none", "auto"):
        return text and text.lower()
    require(text.isdecimal(), f"--coreset {text} is not a size", "give a whole number, or none")
    return int(text)


def _strengths(
    _: click.Context, __: click.Parameter, text: str | None
) -> float | list[float] | None:
    if text is None:
        return None
    # 0,5 is how much of the world writes a half.
    unclear = f"--lambda {text} could be one number or two"
    remedy = "write a decimal with a point and no grouping, and a list as 1.0,10"
    require(not re.fullmatch(r"0,\d+|\d+,0\d+", text.strip()), unclear, remedy)
    try:
        listed = [float(own) for own in text.split(",")]
    except ValueError:
        raise click.BadParameter(f"{text!r} is not a number, or a list such as 0.1,1,10") from None
    return listed if len(listed) > 1 else listed[0]


def party_files(required: bool = True) -> Callable[[F], F]:
    return click.option(
        "--party",
        "files",
        multiple=True,
        required=required,
        metavar="NAME=FILE",
        callback=_party_files,
        help="A party and its CSV, TSV, Excel or Parquet data. Give two or more.",
    )


as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
operators = click.option(
    "--operator",
    "operators",
    multiple=True,
    metavar="ROLE=ORGANISATION",
    callback=_pairs,
    help="Who runs a role, as in server=bank. [each its own]",
)
align = click.option(
    "--align", type=click.Choice(ALIGNMENTS), help="Join IDs here, or by set intersection. [local]"
)
dask = click.option(
    "--dask",
    metavar="ADDRESS",
    expose_value=False,
    callback=_use_dask,
    help="Compute on your own Dask cluster, through its scheduler.",
)


repeated_ids = click.option(
    "--repeated-ids", is_flag=True, help="The label party may have several rows for one ID."
)
test_fraction = click.option("--test-fraction", type=float, help="The share held out. [0.2]")
key_options = together(
    click.option("--scheme", metavar="NAME", help="See `secure-vfl schemes`. [paillier]"),
    click.option("--key-bits", type=int, help="2048, 3072 or 4096. [2048]"),
    click.option("--insecure-short-key", is_flag=True, help="Allow a key that can be broken."),
)
_hidden = [own.name for own in SAMPLERS.own() if own.needs_classes]
_samplers = ", ".join(name for name in SAMPLERS if name not in _hidden)
protocol_options = together(
    click.option(
        "--coreset", metavar="M|none", callback=_coreset_size, help="[1000 + 50 a feature]"
    ),
    click.option(
        "--sampler",
        metavar="NAME",
        help=f"{_samplers}. [aug-lewis; ridge-leverage for ridge; guided if sealed]",
    ),
    click.option(
        "--protocol",
        type=NameIn(METHODS),
        help="sealed needs only the parties; the others, a server and a key holder too. "
        "[shuffled; gram for ridge]",
    ),
    key_options,
    click.option("--sum-scheme", metavar="NAME", help="For the secure sums. [as --scheme]"),
    click.option(
        "--margin-step",
        type=float,
        metavar="X",
        help="Round the margins that shuffled shows the key holder, as to 0.0625. [0: exact]",
    ),
    click.option(
        "--round-form",
        type=click.Choice(ROUND_FORMS),
        help="Whether shuffled's rounds run on shares, or on ciphertexts. [auto: the cheaper]",
    ),
)


def score_step(default: str = "0: exact; 0.0625 if sealed") -> Callable[[F], F]:
    rounding = "Round each party's part of a score to a multiple of X, such as 0.0625."
    return click.option("--score-step", type=float, metavar="X", help=f"{rounding} [{default}]")


settings_options = together(
    click.option("--model", required=True, type=NameIn(FAMILIES)),
    click.option(
        "--lambda",
        "lambda",
        metavar="X[,X...]",
        callback=_strengths,
        help="The penalty, beside a sum of losses. Of a list, the best is kept. [1]",
    ),
    click.option(
        "--penalty", type=click.Choice(PENALTIES), help="[l1; l2 for ridge, or if sealed]"
    ),
    protocol_options,
    test_fraction,
    score_step(),
    click.option("--min-support", type=int, help="Leave out columns that vary in fewer rows. [5]"),
    click.option(
        "--tol",
        type=float,
        help="Relative to the objective. [1e-3; gradient 1e-12; sealed ridge 1e-10]",
    ),
    click.option("--max-rounds", type=int, help="[200]"),
    click.option("--seed", type=int, help="Fixes the test split and the draw, never a key."),
    click.option("--epsilon", type=float, help="Train with differential privacy."),
    click.option("--delta", type=float, help="Goes with --epsilon."),
    click.option(
        "--schema",
        type=PATH,
        metavar="FILE",
        callback=_schema,
        help="Public ranges, for --epsilon.",
    ),
)


refine = click.option(
    "--refine",
    type=int,
    metavar="K",
    help="Go on for up to K passes over all rows. 1 only checks. For sealed and shuffled.",
)
model_options = together(
    refine,
    repeated_ids,
    click.option("--bins", type=int, metavar="K", help="Cut numeric columns at K quantiles."),
    click.option(
        "--class-weight", type=click.Choice(["balanced"]), help="Give both classes equal weight."
    ),
)


def given(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}
