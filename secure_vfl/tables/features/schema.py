"""Public ranges and categories. With them no encoding depends on the data, and rows are bounded.

A number maps to [-1, 1] and a category to one indicator, so each column adds at most 1 to ‖z‖².
"""

import math
from pathlib import Path

from msgspec import structs

from secure_vfl.agreed.settings import Schema, Settings
from secure_vfl.errors import DataError, require
from secure_vfl.files import read_record
from secure_vfl.migrations import UNCHANGED
from secure_vfl.models.families import CLASS_TARGET
from secure_vfl.names import fold
from secure_vfl.tables.columns.column import LARGEST_NUMBER, MAX_LEVELS
from secure_vfl.tables.features.encoders import Category, Quantity
from secure_vfl.tables.features.encoding import Encoding
from secure_vfl.tables.features.target import Target
from secure_vfl.tables.options import Reading
from secure_vfl.tables.remembered import Style
from secure_vfl.tables.spelling.levels import level_key
from secure_vfl.tables.table import Table
from secure_vfl.typed import Record


class SchemaFile(Record, frozen=True, kw_only=True):
    version: int = UNCHANGED.version
    parties: Schema


def read_schema(path: Path) -> Schema:
    remedy = "check ⟨schema⟩ against the example in docs/security.md"
    return checked(read_record(path, SchemaFile, UNCHANGED, remedy).parties, str(path))


def checked(schema: Schema, source: str) -> Schema:
    for party, columns in schema.items():
        for name, spec in columns.items():
            if not _encoder(name, spec):
                raise DataError(
                    f"{source}: {name!r} of {party} is neither a range nor a list of categories",
                    f"give two rising numbers, or 2 to {MAX_LEVELS} different texts in quotes",
                )
    return schema


def _encoder(name: str, spec: list[float | str]) -> Quantity | Category | None:
    texts = [value for value in spec if isinstance(value, str)]
    if 2 <= len({*map(level_key, texts)}) == len(spec) <= MAX_LEVELS:
        shares = dict.fromkeys(texts, 0.5)  # Two levels become ±1, and more become 0 or 1.
        return Category(column=name, common=texts[0], shares=shares, standardised=len(texts) == 2)
    low, high = map(float, spec) if len(spec) == 2 and not texts else (math.nan, math.nan)
    if not -LARGEST_NUMBER <= low < high <= LARGEST_NUMBER:
        return None
    middle, half = (low + high) / 2, (high - low) / 2
    return Quantity(column=name, kind="number", fill=middle, mean=middle, scale=half, clipped=True)


def squared_norm(settings: Settings) -> int:
    """B²: one for each listed column. The intercept takes the label's, and the target is extra."""
    listed = sum(map(len, (settings.schema or {}).values()))
    return listed + (int(CLASS_TARGET**2) if settings.family.binary else 1)


def under_schema(reading: Reading, settings: Settings, party: str) -> Reading:
    """No row may sway how another is read, and codes that are listed as texts are categories."""
    if settings.schema is None:
        return reading
    columns = settings.schema.get(party, {})
    listed = [name for name, spec in columns.items() if isinstance(spec[0], str)]
    listed = [name for name in listed if fold(name) != fold(reading.label or "")]
    categorical, mark = (*reading.categorical, *listed), reading.decimal_mark or "."
    return structs.replace(reading, categorical=categorical, decimal_mark=mark, strict=True)


def public_encoding(schema: Schema, party: str, table: Table) -> tuple[Encoding, Target | None]:
    own = {fold(name): spec for name, spec in schema.get(party, {}).items()}
    label = [table.labels.name] if table.labels else []
    encoders = {}
    for name in [*table.columns, *label]:
        encoder = _encoder(name, own.get(fold(name), []))
        if not encoder:
            raise DataError(
                f"{table.source}: the schema has no range or categories for {name!r}",
                f"list it under [parties.{party}], or leave it out with ⟨drop⟩",
            )
        if isinstance(encoder, Quantity) and name in table.columns:
            own_style = table.columns[name].style or Style()  # The rest of it follows the values.
            style = Style(decimal_mark=own_style.decimal_mark, unit=own_style.unit)
            encoder = structs.replace(encoder, style=style)
        encoders[name] = encoder
        if name in table.columns and table.columns[name].kind != encoder.kind:
            raise DataError(
                f"{table.source}: column {name!r} is a {table.columns[name].kind}, but the "
                f"schema makes it a {encoder.kind}",
                "correct the schema, or leave the column out with ⟨drop⟩",
            )
    target = None
    if table.labels:
        listed, target = encoders.pop(table.labels.name), Target.fit(table.labels)
        if target.classes:  # Which of the two is positive then follows from the schema alone.
            public = {level_key(str(value)) for value in own[fold(target.name)]}
            if public != {*map(level_key, target.classes)}:
                cause = f"{table.source}: the classes of {target.name!r} are not the schema's two"
                raise DataError(cause, "correct the label or the schema")
        else:
            require(listed.kind == "number", "a numeric label needs a range", "correct the schema")
            _, mean, scale = listed.features[0]
            target = structs.replace(target, mean=mean, scale=scale, clipped=True)
    return Encoding(encoders=list(encoders.values())), target
