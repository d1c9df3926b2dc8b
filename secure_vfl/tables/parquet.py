"""Reads a Parquet file, or a folder of them, and keeps each column's type."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import duckdb
import numpy as np
from numpy.typing import NDArray

from secure_vfl.arrays import blocks, span
from secure_vfl.errors import DataError
from secure_vfl.tables.cells import TEXT, Cells, Stored, Text, as_text
from secure_vfl.tables.database import FAILURES, cursor, literally
from secure_vfl.tables.frame_notes import frame_notes
from secure_vfl.tables.headers import Anchor
from secure_vfl.tables.sheets import Sheet, check_size, places_of
from secure_vfl.tables.stamps import Stamped

SUFFIXES = ".parquet", ".pq", ".parq"
MEMORY_CELLS = 10_000_000  # A larger table is trained on from disk.
PARQUET_ROWS = 1 << 19
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"


class _Type(NamedTuple):
    stored: Stored | None
    value: str = ""
    """As SQL, of the column {}."""
    floats: bool = False


def _type_of(kind: str) -> _Type:
    if kind in ("float", "double"):
        return _Type("number", "{}", floats=True)
    if kind == "decimal" or kind.endswith(("int", "integer")):
        return _Type("number", "{}")
    if kind == "date" or kind.startswith("timestamp"):
        return _Type("date", "epoch({}) / 86400")
    others = {"interval": _Type("number", "epoch({}) / 86400"), "boolean": _Type("flag", "{}")}
    return others.get(kind, _Type(None))


def _table(path: Path, **options: Any) -> duckdb.DuckDBPyRelation:
    return cursor().read_parquet(literally(path), hive_partitioning=False, **options)


class _Part(NamedTuple):
    file: Stamped
    rows: slice
    """Of the whole table."""
    places: list[int]
    """Where it has each of the table's columns."""
    types: list[_Type]


@dataclass(frozen=True)
class ParquetFiles:
    parts: list[_Part]

    def read(self, indices: list[int], rows: slice, numeric: bool) -> list[NDArray[Any]]:
        columns = [np.empty(span(rows), float if numeric else TEXT) for _ in indices]
        for part in self.parts if indices else ():
            start, stop = max(rows.start, part.rows.start), min(rows.stop, part.rows.stop)
            for block in blocks(max(0, stop - start), PARQUET_ROWS):
                first, at = (start + block.start - own.start for own in (part.rows, rows))
                read = _read_block(part, indices, slice(first, first + span(block)), numeric)
                for column, cells in zip(columns, read, strict=True):
                    column[at : at + span(block)] = cells
        return columns

    def holds_row_numbers(self, index: int) -> bool:
        (values,) = self.read([index], slice(0, self.parts[-1].rows.stop), True)
        return bool((values % 1 == 0).all()) and len(np.unique(values)) == len(values)

    def spell(self, index: int) -> Text:
        return np.strings.strip(self.read([index], slice(0, self.parts[-1].rows.stop), False)[0])


def _read_block(part: _Part, indices: list[int], rows: slice, numeric: bool) -> list[Any]:
    def wanted(index: int) -> str:
        cell = f"#{part.places[index] + 1}"  # By position, so that no name enters a query.
        if not numeric:
            return f"coalesce({cell}::VARCHAR, '')"
        value = part.types[index].value.format(cell) or "NULL"
        return f"coalesce(({value})::DOUBLE, 'nan'::DOUBLE)"

    try:
        table = _table(part.file.path, file_row_number=True)
        table = table.filter(f"file_row_number BETWEEN {rows.start} AND {rows.stop - 1}")
        read = [
            *table.project(", ".join(f"{wanted(k)} AS c{k}" for k in indices)).fetchnumpy().values()
        ]
    except FAILURES:
        read = []
    part.file.check()
    if {*map(len, read)} != {span(rows)}:
        raise DataError(f"{part.file.path}: it is damaged", "save it again")
    return read


def _is_parquet(path: Path) -> bool:
    with path.open("rb") as file:  # Hive gives its files no suffix.
        return path.suffix.lower() in SUFFIXES or file.read(4) == b"PAR1"


def _files(path: Path) -> list[Path]:
    """As Spark and Arrow do, it passes over names that begin with a dot or an underscore."""
    if not path.is_dir():
        return [path]
    found = [
        own
        for own in sorted(path.rglob("*"))
        if own.is_file() and not any(x[0] in "._" for x in own.relative_to(path).parts)
    ]
    if not (files := [*filter(_is_parquet, found)]):
        raise DataError(f"{path}: it is a folder with no Parquet files", "name a file")
    return files


def _parts(path: Path, files: list[Path], in_days: bool) -> tuple[list[str], list[_Part]]:
    names, parts, count = list[str](), list[_Part](), 0
    for file in files:
        stamped, table = Stamped.of(file), _table(file)
        names, [(rows,)] = names or table.columns, table.aggregate("count(*)").fetchall()
        check_size(path, rows=(count := count + rows))
        if sorted(table.columns) != sorted(names):
            raise DataError(
                f"{file}: its columns differ from those of {files[0]}", "keep one table"
            )
        places = {name: place for place, name in enumerate(table.columns)}
        types, days = [_type_of(kind.id) for kind in table.types], frame_notes(file).ticks_a_day
        for name in days.keys() & places if in_days else ():
            types[places[name]] = _Type("number", f"{{}} / {days[name]}", floats=True)
        order = [places[name] for name in names]
        parts.append(_Part(stamped, slice(count - rows, count), order, [types[k] for k in order]))
    return names, parts


def _common_type(path: Path, name: str, index: int, parts: list[_Part]) -> _Type:
    """A file in which the column is empty may give it any type."""

    def is_used(part: _Part) -> bool:
        counted = _table(part.file.path).aggregate(f"count(#{part.places[index] + 1})")
        return bool(counted.fetchall()[0][0])

    types = {part.types[index] for part in parts}
    if len({own.stored for own in types}) > 1:
        types = {part.types[index] for part in filter(is_used, parts)} or {_Type(None)}
    if len({own.stored for own in types}) > 1:
        cause = f"{path}: column {name!r} has another type in some of its files"
        raise DataError(cause, "save them all with one schema")
    return max(types, key=lambda own: own.floats)


def _partitions(path: Path, files: list[Path], parts: list[_Part]) -> Iterator[tuple[str, Cells]]:
    """A folder such as `region=north` gives its rows a column."""
    folders = [file.relative_to(path).parts[:-1] for file in files]
    pairs = [[name.split("=", 1) for name in own if "=" in name] for own in folders]
    keys = [{unquote(key): unquote(value) for key, value in own} for own in pairs]
    for name in dict.fromkeys(key for own in keys for key in own):
        texts = np.array([own.get(name, "").replace(_NO_VALUE, "") for own in keys], TEXT)
        yield name, Cells.of_text(np.repeat(texts, [span(part.rows) for part in parts]))


def _columns(
    files: ParquetFiles, types: Mapping[int, _Type], codes: Collection[int]
) -> dict[int, Cells]:
    """In two queries, since each has to read the description of every column."""
    rows = slice(0, files.parts[-1].rows.stop)
    typed = [k for k, kind in types.items() if kind.stored and (kind.floats or k not in codes)]
    texts = [k for k in types if k not in typed]
    columns = {
        k: Cells.of_text(np.strings.strip(own))
        for k, own in zip(texts, files.read(texts, rows, False), strict=True)
    }
    for k, values in zip(typed, files.read(typed, rows, True), strict=True):
        spell = partial(as_text, values) if types[k].floats else partial(files.spell, k)
        columns[k] = Cells(spell, values, types[k].stored or "number", floats=types[k].floats)
    return columns


def read_parquet(
    path: Path,
    anchor: Anchor,
    as_text: Collection[str],
    needed: Collection[str] | None,
    in_days: bool = True,
) -> Sheet:
    """If `needed` is given, the other numeric columns of a large table stay on disk."""
    stored, parts = _parts(path, files := _files(path), in_days)
    check_size(path, len(stored))
    notes = frame_notes(files[0])
    extra = [
        *_partitions(path, files, parts),
        *(notes.ranges(parts[0].rows.stop) if len(files) == 1 else ()),
    ]
    added = {name: own for name, own in extra if not places_of(name, stored)}
    names, count = [name.strip() for name in (*stored, *added)], parts[-1].rows.stop
    if not places_of(anchor.name, names):
        raise anchor.missing(path, names)
    if not count:
        raise DataError(f"{path}: it has no rows", "export the rows too")
    types = [_common_type(path, name, k, parts) for k, name in enumerate(stored)]
    source, index = ParquetFiles(parts), notes.index_names
    codes, held = ({k for x in own for k in places_of(x, names)} for own in (as_text, needed or ()))
    large = needed is not None and count * len(names) > MEMORY_CELLS
    numeric = {k for k, kind in enumerate(types) if kind.stored == "number"}
    on_disk = dict.fromkeys(numeric - codes - held if large else (), source)
    check_size(path, len(names) - len(on_disk), count)
    read = _columns(source, {k: kind for k, kind in enumerate(types) if k not in on_disk}, codes)
    columns = [read.get(k, Cells.of_floats(np.empty(0))) for k in range(len(types))]
    return Sheet(
        str(path),
        names,
        [*columns, *added.values()],
        np.arange(1, count + 1),
        "row",
        row_labels=frozenset(k for k, name in enumerate((*stored, *added)) if name in index),
        on_disk=on_disk,
    )
