"""Reads CSV, TSV, xlsx and Parquet files into named columns of cells."""

import csv
import glob
import gzip
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cache, partial
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any, NamedTuple

import duckdb
import numpy as np
from python_calamine import CalamineError, CalamineWorkbook

from secure_vfl.arrays import blocks, span
from secure_vfl.errors import DataError
from secure_vfl.names import fold
from secure_vfl.tables.sheets import MAX_CELLS, TEXT, Cells, Sheet, cell_text, is_header, suggestion

MAX_COLUMNS, MAX_TEXT_BYTES, MAX_LINE = 2_000, 1 << 30, 1 << 20
HEADER_SEARCH_LINES, SEPARATORS, BLOCK_CELLS = 50, ",;\t|", 200_000
MEMORY_CELLS = 10_000_000  # A larger Parquet file is trained on from disk.
PARQUET_ROWS = 1 << 19
_PARQUET_NUMBERS = ("int", "float", "double", "decimal")
_SAVE_AGAIN = "save it again as CSV (UTF-8), xlsx or Parquet"


class _Row(NamedTuple):
    line: int
    cells: list[str]


def _no_header(path: Path, anchor: str, seen: Iterable[str]) -> DataError:
    return DataError(
        f"{path}: no header has a column {anchor!r}{suggestion(anchor, seen)}",
        f"check that name, and that the header is within the first {HEADER_SEARCH_LINES} lines",
    )


def _check_size(path: Path, columns: int = 0, rows: int = 0, text_bytes: int = 0) -> None:
    if columns > MAX_COLUMNS:
        raise DataError(f"{path}: it has over {MAX_COLUMNS:,} columns", "keep fewer")
    if columns * rows > MAX_CELLS:
        raise DataError(f"{path}: it has over {MAX_CELLS:,} cells", "keep fewer rows or columns")
    if text_bytes > MAX_TEXT_BYTES:
        raise DataError(f"{path}: it holds over {MAX_TEXT_BYTES >> 30} GiB", "save it as Parquet")


def _gather(path: Path, unit: str, names: list[str], rows: Iterator[_Row]) -> Sheet:
    _check_size(path, len(names))
    named = max(k + 1 for k, name in enumerate(names) if name.strip())
    notes = []

    def regular() -> Iterator[_Row]:
        for line, cells in rows:
            if not any(map(str.strip, cells)) or cells == names:
                continue
            if len(cells) == 1 < named:
                notes.append(f"left out {unit} {line}, which is no row of the table")
            elif len(cells) < named or any(map(str.strip, cells[len(names) :])):
                raise DataError(
                    f"{path}: {unit} {line} has {len(cells)} cells, but the header has {named}",
                    "complete the row, and quote any cell that holds the separator",
                )
            else:
                yield _Row(line, cells[: len(names)] + [""] * (len(names) - len(cells)))

    lines: list[int] = []
    parts, remaining = [], regular()
    while block := list(islice(remaining, BLOCK_CELLS // len(names))):
        lines += [row.line for row in block]
        _check_size(path, len(names), len(lines))
        parts.append(np.strings.strip(np.array([row.cells for row in block], TEXT)))
    if not lines:
        raise DataError(f"{path}: it has a header but no rows", "export the rows too")
    columns = [np.concatenate([part[:, k] for part in parts]) for k in range(len(names))]
    names = [" ".join(name.split()) for name in names]
    return Sheet(str(path), names, columns, np.array(lines), unit, tuple(notes[:3]))


def _bounded_lines(path: Path, file: IO[str]) -> Iterator[str]:
    total = 0
    while line := file.readline(MAX_LINE + 1):
        total += len(line)
        _check_size(path, text_bytes=total)
        if len(line) > MAX_LINE:
            raise DataError(f"{path}: a line has over {MAX_LINE:,} characters", _SAVE_AGAIN)
        yield line


def _csv_rows(path: Path, lines: Iterable[str], separator: str, skipped: int) -> Iterator[_Row]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    line = skipped + 1
    try:
        for cells in reader:
            yield _Row(line, cells)
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        raise DataError(f"{path}: line {line} is not CSV ({error})", "check its quotes") from None


def _read_text(path: Path, anchor: str) -> Sheet:
    _check_size(path, text_bytes=path.stat().st_size)
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    with opener(path, "rt", encoding="utf-8-sig", newline="") as file:
        lines, seen = _bounded_lines(path, file), list[str]()
        for skipped, line in enumerate(islice(lines, HEADER_SEARCH_LINES)):
            cut = {
                s: next(csv.reader([line], delimiter=s, skipinitialspace=True)) for s in SEPARATORS
            }
            fitting = [s for s in SEPARATORS if is_header(cut[s], anchor)]
            if fitting:
                separator = max(fitting, key=lambda s: len(cut[s]))
                rows = _csv_rows(path, chain([line], lines), separator, skipped)
                return _gather(path, "line", next(rows).cells, rows)
            seen = seen or list(chain(*cut.values()))
    if not seen:
        raise DataError(f"{path}: it is empty", "export the table again")
    raise _no_header(path, anchor, seen)


def _read_workbook(path: Path, anchor: str) -> Sheet:
    """The table is on the first worksheet that has the anchor in a header."""
    with zipfile.ZipFile(path) as archive:
        _check_size(path, text_bytes=sum(entry.file_size for entry in archive.infolist()))
    seen: list[str] = []
    with CalamineWorkbook.from_path(path) as workbook:
        for name in workbook.sheet_names:
            values = workbook.get_sheet_by_name(name).to_python(skip_empty_area=False)
            rows = (_Row(line, [*map(cell_text, row)]) for line, row in enumerate(values, 1))
            for row in islice(rows, HEADER_SEARCH_LINES):
                if is_header(row.cells, anchor):
                    return _gather(path, "row", row.cells, rows)
                seen = seen or row.cells
    raise _no_header(path, anchor, seen)


@cache
def _database() -> duckdb.DuckDBPyConnection:
    offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    return duckdb.connect(config={**offline, "enable_external_file_cache": False})


def _parquet(path: Path, **options: Any) -> duckdb.DuckDBPyRelation:
    cursor = _database().cursor().execute("SET enable_progress_bar = false")
    return cursor.read_parquet(glob.escape(str(path.resolve())), **options)


def parquet_cells(path: Path, indices: list[int], rows: slice, numeric: bool) -> list[Cells]:
    # Columns go by position, so that no name enters a query.
    cell = "coalesce(#{}::DOUBLE, 'nan'::DOUBLE)" if numeric else "coalesce(trim(#{}::VARCHAR), '')"
    wanted = ", ".join(f"{cell.format(index + 1)} AS c{index}" for index in indices)
    columns = [np.empty(span(rows), float if numeric else TEXT) for _ in indices]
    for block in blocks(span(rows), PARQUET_ROWS):
        first, last = rows.start + block.start, rows.start + block.stop - 1
        table = _parquet(path, file_row_number=True)
        table = table.filter(f"file_row_number BETWEEN {first} AND {last}").project(wanted)
        for column, cells in zip(columns, table.fetchnumpy().values(), strict=True):
            column[block] = cells
    return columns


def _read_parquet(path: Path, anchor: str, needed: Collection[str] | None) -> Sheet:
    table = _parquet(path)
    names, [(count,)] = table.columns, table.aggregate("count(*)").fetchall()
    if not is_header(names, anchor):
        raise _no_header(path, anchor, names)
    if not count:
        raise DataError(f"{path}: it has no rows", "export the rows too")
    numeric = {  # Long IDs outgrow a float.
        k
        for k, kind in enumerate(table.types)
        if any(word in kind.id for word in _PARQUET_NUMBERS) and kind.id != "interval"
        if fold(names[k]) != fold(anchor)
    }
    large = needed is not None and count * len(names) > MEMORY_CELLS
    on_disk = {k for k in numeric if large and not is_header([*(needed or ())], names[k])}
    _check_size(path, len(names))
    _check_size(path, len(names) - len(on_disk), count)
    columns = [
        np.empty(0) if k in on_disk else parquet_cells(path, [k], slice(0, count), k in numeric)[0]
        for k in range(len(names))
    ]
    names, lines = [name.strip() for name in names], np.arange(1, count + 1)
    return Sheet(str(path), names, columns, lines, "row", on_disk=frozenset(on_disk))


def read_sheet(path: Path, anchor: str, needed: Collection[str] | None = None) -> Sheet:
    """The header is the first row that names the `anchor` column.

    If `needed` is given, other numeric columns of a large Parquet file stay on disk.
    """
    from_parquet = partial(_read_parquet, needed=needed)
    readers: dict[str, Callable[[Path, str], Sheet]]
    readers = {".parquet": from_parquet, ".pq": from_parquet, ".xlsx": _read_workbook}
    try:
        path.stat()
        return readers.get(path.suffix.lower(), _read_text)(path, anchor)
    except UnicodeDecodeError:
        raise DataError(f"{path}: it is not UTF-8 text", _SAVE_AGAIN) from None
    except (
        CalamineError,
        EOFError,
        csv.Error,
        duckdb.Error,
        gzip.BadGzipFile,
        zipfile.BadZipFile,
        zlib.error,
    ):
        raise DataError(f"{path}: it is damaged, or not what its name says", _SAVE_AGAIN) from None
    except OSError as error:
        raise DataError(f"{path}: {error.strerror}", "check the path") from None
