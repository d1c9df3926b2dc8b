"""The options that say how a party's file is read, and what they come to."""

from collections.abc import Callable, Collection
from typing import Any

import click

from secure_vfl.cli.options import F, given, together
from secure_vfl.errors import as_flag
from secure_vfl.jobs.catalogue import settings_from
from secure_vfl.settings import Settings
from secure_vfl.tables.dates import ORDERS
from secure_vfl.tables.numbers import MARKS
from secure_vfl.tables.reading import LISTS, PER_PARTY, Reading


def _for_a_party(name: str, metavar: str, text: str) -> Callable[[F], F]:
    """With several files, PARTY= before the value gives it to that party alone."""
    return click.option(name, multiple=True, metavar=metavar, help=text)


conventions = together(
    _for_a_party("--decimal-mark", "[.|,]", "If 1,234 or 4.500 is ambiguous."),
    _for_a_party("--date-order", f"[{'|'.join(ORDERS)}]", "If 01/02/2024 is ambiguous."),
    _for_a_party("--first-year", "YEAR", "The earliest that a two-digit year can be."),
)
file_options = together(
    _for_a_party("--sheet", "NAME", "Of a workbook. [the first visible one that fits]"),
    _for_a_party("--encoding", "NAME", "Of text that is not UTF-8, such as cp1252."),
    click.option("--no-header", is_flag=True, help="The first row is data. Name columns as @3."),
)
column_options = together(
    _for_a_party("--categorical", "COLUMN", "Read it as categories."),
    _for_a_party("--date", "COLUMN", "Read it as dates."),
    _for_a_party("--drop", "COLUMN", "Leave it out."),
    conventions,
    file_options,
)


def id_columns(text: str, required: bool = False) -> Callable[[F], F]:
    text = f"{text} Repeat it for a key of several columns."
    return click.option("--id", multiple=True, required=required, metavar="COLUMN", help=text)


score_unmatched = click.option(
    "--score-unmatched",
    is_flag=True,
    help="Score rows that a partner lacks by the label party's own columns, marked as such.",
)
positive = click.option("--positive", metavar="VALUE", help="The positive class. [the later]")
threshold = click.option(
    "--threshold",
    type=float,
    metavar="P",
    help="Predict the positive class above this probability. [0.5, or as in training]",
)
label_options = together(
    threshold,
    click.option("--weight", metavar="COLUMN", help="Each row's weight, beside the label."),
    click.option("--exposure", metavar="COLUMN", help="What each count is out of, such as years."),
)
reading_options = together(
    id_columns("The column that names a row, or PARTY=COLUMN for one party's.", required=True),
    click.option(
        "--label", required=True, metavar="COLUMN", help="The column to predict. @3 is the third."
    ),
    positive,
    column_options,
)


def _typed(name: str, values: list[str]) -> object:
    """The last counts, unless the option lists columns."""
    if name in ("id", *LISTS):
        return [*dict.fromkeys(values)]
    kinds: dict[str, Any] = {
        "decimal_mark": click.Choice(MARKS),
        "date_order": click.Choice(ORDERS),
    }
    kinds["first_year"] = click.INT
    try:
        return kinds[name].convert(values[-1], None, None) if name in kinds else values[-1]
    except click.BadParameter as error:
        raise click.BadParameter(error.message, param_hint=f"'{as_flag(name, '')}'") from None


def reading_fields(options: dict[str, Any], parties: Collection[str] = ()) -> dict[str, Any]:
    """Takes out the options of a `Reading` that were given. Some may begin with PARTY=."""
    fields = {name: options.pop(name, None) for name in Reading.__struct_fields__}
    fields = {x: own for x, own in given(fields).items() if own is not False and own != ()}
    for name in (x for x in PER_PARTY if isinstance(fields.get(x), str | tuple)):
        by_party: dict[str, list[str]] = {}
        for text in [fields[name]] if isinstance(fields[name], str) else fields[name]:
            party, equals, value = text.partition("=")
            party, value = (party, value) if equals and party in parties else ("", text)
            by_party.setdefault(party, []).append(value)
        fields[name] = {party: _typed(name, values) for party, values in by_party.items()}
    return fields


def take_reading(options: dict[str, Any], parties: Collection[str] = ()) -> Reading:
    return Reading.parse(reading_fields(options, parties))


def reading_and_settings(
    options: dict[str, Any], parties: Collection[str]
) -> tuple[Reading, Settings]:
    return take_reading(options, parties), settings_from(options)
